from datetime import date, datetime
from decimal import Decimal
from random import Random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rating_engine
from rating_engine import PolicyError
from rating_engine.batch.files import score_file
from tests.scoring.plans import FLEET, MOTOR, inputs, level_plan, load, steps

TEXT_TYPES = [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int16(), pa.string())]


def quoted(engine, values):
    """What `quote` gives for each value of x: the result, or the first refusal."""
    for value in values:
        try:
            yield engine.quote({"x": value})["y"], None
        except PolicyError as error:
            yield None, str(error.refusals[0]).partition("; the nearest")[0]


def scored(engine, column):
    result = engine.score(pa.table({"x": column}))
    errors = (error and error.partition("; the nearest")[0] for error in result["error"].to_pylist())
    return list(zip(result["y"].to_pylist(), errors, strict=True))


@pytest.mark.parametrize("kind", TEXT_TYPES, ids=str)
@pytest.mark.parametrize("letters", ["abAB 0\t", "aAßSé\u00a0 "])
@pytest.mark.parametrize("count", [3, 300])
def test_text_in_a_book_is_read_as_in_a_quote(kind, letters, count):
    chance = Random(count)
    words = [
        "".join(chance.choices(letters, k=chance.choice([1, 2, 4, 5, 11, 12, 13, 16, 17, 40]))) for _ in range(900)
    ]
    levels = [word for word in dict.fromkeys(words) if word.strip()][:count]
    engine = load(level_plan(levels))
    values = [None, "", *words, *map(str.upper, levels), *(f" {level}\n" for level in levels), *levels]
    assert scored(engine, pa.array(values, kind)[1:]) == list(quoted(engine, values[1:]))
    assert scored(engine, pa.array(levels, kind)) == [(position, None) for position in range(len(levels))]


@pytest.mark.parametrize("kind", ["number", "integer", "boolean", "date"])
def test_text_for_other_types_is_read_as_in_a_quote(kind):
    chance, engine = Random(1), load({"inputs": inputs(x=kind), "steps": steps(y="x")})
    values = ["".join(chance.choices("0011259.+-eE _,xd", k=chance.randint(0, 5))) for _ in range(3000)]
    values += [None, "inf", "-Infinity", "NaN", "Yes", " false", "2027-02-29", "2028-02-29 ", "20280229", "٤", "0.1"]
    assert scored(engine, pa.array(values)) == list(quoted(engine, values))


@pytest.mark.parametrize(
    "kind", ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"]
)
def test_every_width_of_number_is_read(kind):
    engine = load({"inputs": inputs(x="integer"), "steps": steps(y="x * x * x")})
    column = pa.array(np.array([5, 60, 0, 127], kind), mask=np.array([False, False, True, False]))[1:]
    assert scored(engine, column) == [(216_000, None), (None, "x: is missing"), (2_048_383, None)]


NARROW_DECIMALS = [pa.decimal64(12, 3)] if hasattr(pa, "decimal64") else []  # since PyArrow 19


@pytest.mark.parametrize("kind", [*NARROW_DECIMALS, pa.decimal128(12, 3), pa.decimal128(38, 20), pa.decimal256(50, 3)])
def test_decimals_are_read_as_written(kind):
    engine = load({"inputs": inputs(x="number"), "steps": steps(y="round(x, 2)")})
    column = pa.array([Decimal("1.005"), None, Decimal("-2.675")], kind)
    assert [value for value, _ in scored(engine, column)] == [Decimal("1.01"), None, Decimal("-2.68")]


@pytest.mark.parametrize("kind", ["number", "integer", "text", "boolean", "date"])
def test_a_pandas_column_of_mixed_objects_is_read_value_by_value(kind):
    values = [1, "1", 1.0, 1.5, True, None, "x", Decimal(1), date(2027, 1, 1), datetime(2027, 1, 1, 9), b"1", 2**70]
    engine = load(level_plan(["1"]) if kind == "text" else {"inputs": inputs(x=kind), "steps": steps(y="x")})
    result = engine.score(pd.DataFrame({"x": pd.Series(values, dtype=object)}))
    assert [None if pd.isna(y) else y for y in result["y"]] == [y for y, _ in quoted(engine, values)]


def test_nan_is_the_null_in_pandas_and_refused_elsewhere():
    engine = load({"inputs": inputs(x={"type": "number", "default": "3"}), "steps": steps(y="x")})
    assert engine.score(pd.DataFrame({"x": [1, np.nan]}))["y"].tolist() == [1, 3]
    assert engine.score(pl.DataFrame({"x": [1, np.nan, None]}, strict=False))["y"].to_list() == [1, None, 3]


def test_each_kind_of_frame_comes_back_as_itself():
    engine, book = load(MOTOR), pl.DataFrame({"age": [49, 200], "region": ["South", "North"]})
    labelled = book.to_pandas().astype({"age": "Int16", "region": "category"}).set_axis(["b", "b"])
    assert engine.score(labelled).index.tolist() == ["b", "b"]
    for frame in (book, book.lazy(), book.to_arrow(), book.to_arrow().to_batches()[0], labelled):
        result = engine.score(frame)
        assert type(result) is type(frame)
        result = result.collect() if isinstance(result, pl.LazyFrame) else pl.DataFrame(result)
        assert result.columns == ["frequency", "premium", "status", "error", "notes"]
        assert result.select("premium", "status").rows() == [(Decimal("392.07"), "priced"), (None, "invalid")]
    assert engine.score(book.clear()).schema == engine.score(book).schema


def test_a_lazy_query_can_filter_on_the_results():
    book = pl.LazyFrame({"age": [200, 49, 50], "region": "South"})
    query = load(MOTOR).score(book).filter(pl.col("status") == "priced").select("premium").head(1)
    assert query.collect().item() == Decimal("392.07")


@pytest.mark.parametrize("sizes", [(60_000,), (7, 30_000, 0, 29_993), (100,) * 600])
def test_chunks_and_threads_keep_every_row_in_place(sizes):
    rng = np.random.default_rng(2)
    age, south = rng.integers(10, 100, 60_000), rng.random(60_000) < 0.5
    book = pa.table({"age": age, "region": np.where(south, "South", "north")})
    chunked = pa.concat_tables(book[stop - size : stop] for size, stop in zip(sizes, np.cumsum(sizes), strict=True))
    result = load(MOTOR).score_book(chunked)
    expected = np.where(age < 16, np.nan, np.exp(-2 + (80 - age) / 100 + 0.1 * south))
    np.testing.assert_allclose(result.frame["frequency"].to_numpy(), expected, rtol=1e-14)
    assert result.frame["error"].to_list() == [f"age: {a} is below the minimum, 16" if a < 16 else None for a in age]
    assert (result.frame["notes"].is_not_null().to_numpy() == ((age > 80) | ((age >= 16) & (age < 18)))).all()
    assert result.refusals == {("age", "out_of_range"): (age < 16).sum()}


def test_a_missing_or_repeated_column_stops_the_book():
    engine = load(MOTOR)
    with pytest.raises(PolicyError, match=r"region: there is no such column; did you mean Regoin\?"):
        engine.score(pl.DataFrame({"age": [40], "Regoin": ["North"]}))
    with pytest.raises(PolicyError, match="age: is the name of more than one column"):
        engine.score(pd.DataFrame([[40, 50, "North"]], columns=["age", "age", "region"]))


def test_a_bad_list_refuses_only_its_own_policy():
    one, many = [{"id": "A", "value": 1000.0}], [{"id": str(n), "value": 100.0} for n in range(10_001)]
    book = pl.DataFrame({"vehicles": [one, None, many, many[:1000], [], [*one, {"id": "B", "value": None}], one]})
    for frame in (book, pd.DataFrame(book.to_dicts())):
        result = pl.DataFrame(load(FLEET).score(frame))
        assert result["premium"].to_list() == [15, None, None, 1500, 0, None, 15]
        assert result["each_premium"][-1].to_list() == [{"id": "A", "value": 15}]
        assert result["error"].drop_nulls().to_list() == [
            "vehicles: is missing",
            "vehicles: has 10001 items, and the limit is 10000",
            "vehicles[1].value: is missing",
        ]


def test_a_null_item_refuses_only_its_own_policy():
    rows = [{"vehicles": [{"id": "A", "value": 1000.0}, *more]} for more in ([], [None], [])]
    for frame in (pl.DataFrame(rows), pd.DataFrame(rows)):
        assert pl.DataFrame(load(FLEET).score(frame))["premium"].to_list() == [15, None, 15]


def test_explain_adds_relativities_and_leaves_untaken_steps_blank():
    formulas = steps(loaded="frequency * 2", premium="round(loaded if age < 60 else 1, 2)")
    engine = load(MOTOR, steps=formulas, outputs=["premium"])
    result = engine.score(pl.DataFrame({"age": [49, 70], "region": "South"}), explain=True)
    assert result["frequency.region"].to_list() == [pytest.approx(np.exp(0.1)), None]
    assert result["loaded"].to_list() == [pytest.approx(2 * np.exp(-1.59)), None]


def test_pandas_values_that_are_stored_as_numbers_are_not_priced_as_numbers():
    engine = load({"inputs": inputs(x="number"), "steps": steps(y="x")})
    periods = pd.period_range("2020", periods=1, freq="Y")
    for column in (periods, pd.Categorical(periods), pd.to_timedelta([4], "ns"), pd.cut([1], [0, 2])):
        assert engine.score(pd.DataFrame({"x": column}))["status"].tolist() == ["invalid"]
    with pytest.raises(PolicyError, match="is not a number"):
        engine.quote({"x": np.timedelta64(4, "ns")})


def test_an_input_in_the_pandas_index_is_read():
    engine = load({"inputs": inputs(x={"type": "number", "default": "5"}), "steps": steps(y="x")})
    assert engine.score(pd.DataFrame({"x": [9.0]}).set_index("x"))["y"].tolist() == [9]


def test_a_null_or_misspelt_item_does_not_take_defaults():
    fields = inputs(extras={"type": "number", "default": "5"})
    engine = load({"inputs": inputs(v={"type": "list", "fields": fields}), "steps": steps(y="sum(v.extras)")})
    assert engine.score(pl.DataFrame({"v": [[{"extras": 1}, None], [{"extras": None}]]}))["y"].to_list() == [None, 5]
    assert engine.score(pd.DataFrame({"v": [[{"extras": 1}], [{}]]}))["y"].tolist() == [1, 5]
    with pytest.raises(PolicyError, match=r"v\.extra: is not an input"):
        engine.score(pd.DataFrame({"v": [[{"extras": 1}], [{"extra": 2}]]}))


def test_an_empty_chunk_of_views_is_passed_over():
    book = pa.table({"age": [30.0] * 99, "region": pa.array(["North", None, "South"] * 33, pa.string_view())})[80:]
    assert load(MOTOR).score(pa.concat_tables([book[:4], book[4:4], book[4:]])) == load(MOTOR).score(book)


@pytest.mark.parametrize("odd", [None, np.nan, pd.NA, "\ud800", "x" * 5000, 7])
def test_a_pandas_column_of_python_strings_is_read_as_in_a_quote(odd):
    levels = ["a", "Île de Ré", "a level that is a good deal longer than most are"]
    engine, values = load(level_plan(levels)), [*levels * 50, odd, *levels]
    result = engine.score(pd.DataFrame({"x": pd.Series(values, dtype=object)})[::-1])
    assert result["y"].fillna(-1).tolist() == [2, 1, 0, -1, *[2, 1, 0] * 50]


def test_the_bands_of_a_cut_are_levels_through_every_interface():
    engine, bands = load(level_plan(["(0, 2]", "(2, 4]"])), pd.cut([3, 1], [0, 2, 4])
    assert [engine.quote({"x": band})["y"] for band in bands] == [1, 0]
    for column in (bands, bands.astype(object), pd.IntervalIndex(bands)):
        assert engine.score(pd.DataFrame({"x": column}))["y"].tolist() == [1, 0]


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()], ids=str)
@pytest.mark.parametrize("repeats", [1, 1500])
def test_chunks_may_have_different_dictionaries_with_nulls_in_them(kind, repeats):
    def chunk(*values):
        return pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, None] * repeats, pa.int8()), pa.array(values, kind))

    filler = [f"level {number}" for number in range(200)]  # together, too many for the indices' type
    column = pa.chunked_array([chunk("a", None, "c", *filler[:100]), chunk("b", "a", None, *filler[100:])])
    engine = load(level_plan(["a", "b"]))
    assert scored(engine, column) == list(quoted(engine, column.to_pylist()))


def test_items_may_have_different_dictionaries_with_nulls_in_them():
    def chunk(*ids):
        coded = pa.DictionaryArray.from_arrays([0, 1], pa.array(ids))
        return pa.ListArray.from_arrays([0, 1, 2], pa.StructArray.from_arrays([coded, [1e3, 1e3]], ["id", "value"]))

    result = load(FLEET).score(pa.table({"vehicles": pa.chunked_array([chunk("A", None), chunk("B", "A")])}))
    assert [items and items[0]["id"] for items in result["each_premium"].to_pylist()] == ["A", None, "B", "A"]


@pytest.mark.parametrize("rows", [300, 50_001])
def test_each_row_keeps_its_own_notes_among_very_many_sets(rows, tmp_path):
    names = [f"x{number}" for number in range(70)]  # more than one word of marks
    inputs = [{"name": name, "type": "number", "default": "1"} for name in names]
    steps = [{"name": "total", "formula": " + ".join(names)}]
    engine = rating_engine.load(rating_engine.Plan(format_version=1, name="test", inputs=inputs, steps=steps))
    absent = np.random.default_rng(rows).random((rows, len(names))) < 0.02
    book = pl.DataFrame(np.where(absent, np.nan, 2.0), names).fill_nan(None)
    note = {one.field: str(one) for one in engine.quote({}).notes}
    expected = [{note[names[at]] for at in np.flatnonzero(row)} for row in absent]
    book.write_parquet(tmp_path / "book.parquet")
    summary = score_file(engine, tmp_path / "book.parquet", tmp_path / "scored.parquet")
    for scored in (engine.score(book), pl.read_parquet(tmp_path / "scored.parquet")):
        assert scored["notes"].dtype == pl.String
        assert [set(text.split("; ")) if text else set() for text in scored["notes"]] == expected
    assert {one.field: count for one, count in summary.notes.items()} == dict(zip(names, absent.sum(0), strict=True))
