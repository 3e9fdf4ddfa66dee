import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import exporter
from examples.motor.book import household_policies
from examples.synthetic import motor_book
from exporter import ExportError
from exporter.analysis import books
from exporter.cli.main import main
from exporter.review.ranges import floored, into_ranges
from rating_engine.plan.schema import Rule
from tests.exporter.shaping.plans import book, plan_of, predict, priced_plan, term
from tests.server.plans import POLICY, motor, write
from tests.server.running import serve


def levels(result, name):
    return {level.name: level[1:] for level in next(each for each in result.mix if each.name == name).levels}


def test_mix_refusals_and_extrapolations_agree_with_pandas_in_any_chunking(monkeypatch, tmp_path):
    monkeypatch.setattr(books, "CHUNK_ROWS", 2500)
    plan = priced_plan().replace(rules=(Rule(name="old", when="age > 80", action="refer", message="Old."),))
    earlier, later = book(), motor_book(3000, seed=2)
    later["mileage"] *= 1.6
    later["region"] = later["region"].astype(str).replace({"East": " south "})
    later.loc[:39, "region"], later.loc[40, "region"] = "Islands", "12 Acacia Avenue"
    result = exporter.drift(plan, earlier, later, by="fuel", page=tmp_path / "drift.html")

    regions = later["region"].replace({" south ": "South", "12 Acacia Avenue": "(other)"})
    counts = pd.concat([earlier["region"].astype(str).value_counts(), regions.value_counts()], axis=1).fillna(0)
    assert levels(result, "region") == {name: tuple(row) for name, row in counts.iterrows()}
    was, now = (counts.replace(0, 0.5) / counts.sum()).to_numpy().T
    assert result.mix[0][::3] == ("region", pytest.approx(((now - was) * np.log(now / was)).sum()))
    assert [each.name for each in result.mix if each.has_moved] == ["region", "mileage"]
    name, last = levels(result, "mileage").popitem()
    assert last == tuple((rows["mileage"] >= float(name.split()[0])).sum() for rows in (earlier, later))
    assert levels(result, "fuel")["Diesel"][1] == (later["fuel"] == "Diesel").sum()

    priced = later.iloc[41:]
    beyond = (priced["mileage"] > 40).sum()
    assert result.refusals == [("region: unseen level", 0, 41)]
    assert result.rules == [("referred by old", (earlier["age"] > 80).sum(), (priced["age"] > 80).sum())]
    assert [count[1:] for count in (result.extrapolated, *result.extrapolations)] == [(0, beyond)] * 2
    assert result.averages[1] == pytest.approx(predict(plan, priced, "premium").mean())
    page = (tmp_path / "drift.html").read_text("utf-8")
    assert ("Islands" in page, "Acacia" in page + json.dumps(result.to_dict())) == (True, False)


def test_a_line_beyond_its_data_is_an_extrapolation_though_the_engine_notes_none():
    age = {"type": "integer", "fitted_min": 18, "fitted_max": 80, "default": "40"}
    plan = plan_of({"age": age}, term("age", [0, 0.01], polynomial={"degree": 1}))
    result = exporter.drift(plan, pl.DataFrame({"age": [18, 80]}), pl.DataFrame({"age": ["17", "97", None, "old"]}))
    assert result.extrapolations == [("age: outside the data that was fitted, 18 to 80", 0, 2)]
    assert (levels(result, "age")["40"], result.fallbacks[0].later) == ((0, 1), 1)
    assert result.mix[0].shift == "within chance"
    with pytest.raises(ExportError, match="the later book has no policies"):
        exporter.drift(plan, pl.DataFrame({"age": [18]}), pl.DataFrame({"age": [18]}).head(0))


def test_items_and_the_variables_that_a_manual_works_out():
    plan = exporter.build(Path(__file__).parents[3] / "examples" / "motor")
    older = pl.element().struct.with_fields(pl.field("birth_date").dt.offset_by("-9y"))
    result = exporter.drift(
        plan, household_policies(600), household_policies(600).with_columns(pl.col("drivers").list.eval(older))
    )
    rows, households = motor_book(600, 0), np.arange(600) * 2 // 3
    name, first = next(iter(levels(result, "driver_age").items()))
    assert first == tuple((rows["age"] + years < int(name.split()[1])).sum() for years in (0, 9))
    assert (
        levels(result, "territory.region")["East"]
        == ((rows["region"].groupby(households).transform("first") == "East").sum(),) * 2
    )
    assert levels(result, "number of vehicles") == {"1": (200, 200), "2": (200, 200)}
    assert result.extrapolated.later == (rows["age"] + 9 > 85).groupby(households).any().sum()
    assert {each.name for each in result.mix}.isdisjoint({"id", "driver", "birth_date", "start_date"})


@pytest.mark.parametrize("seed", range(20))
def test_cutting_values_to_a_few_digits_moves_none_into_another_range(seed):
    random = np.random.default_rng(seed)
    values = (random.normal(random.uniform(-2, 2), 1, 500) * 10.0 ** random.integers(-2, 8)).round(random.integers(4))
    values = np.append(values, [0.29, 0.57, 1.1, 1000])
    counts = Counter(floored(values).tolist())
    names, index = into_ranges(np.array(sorted(counts)), volume := np.array([counts[x] for x in sorted(counts)]))
    edges = [float(name.split()[0].replace(",", "")) for name in names[1:]]
    assert np.bincount(index, volume).tolist() == np.bincount(np.searchsorted(edges, values, "right")).tolist()


def test_a_real_journal_with_its_malformed_quotes(tmp_path):
    plan = write(tmp_path / "plans" / "motor.json", motor("1", 100))
    pl.DataFrame([POLICY] * 5).rename({"age": "Driver"}).write_csv(tmp_path / "book.csv")
    quotes = [POLICY, POLICY | {"age": 3}, POLICY | {"age": "old"}, POLICY | {"fee": 40}]
    with serve(plan.parent, "--journal", tmp_path / "journal") as server:
        server.http("/v1/plans/motor/quote-batch", {"policies": quotes})
    line = [
        "drift",
        plan,
        tmp_path / "book.csv",
        tmp_path / "journal",
        *["--map", "Driver=age", "--set", "fee=", "--json"],
    ]
    found = json.loads(CliRunner().invoke(main, list(map(str, line))).stdout)
    assert (found["policies"]["earlier"], found["policies"]["later"]) == (5, 4)
    assert found["averages"] == [225, (225 + 240) / 2]
    refusals = {each["name"]: each["later"] for each in found["refusals"]}
    assert refusals == {"age: out of range": 1, "malformed when quoted (wrong_type)": 1}


def test_a_rounded_plan_shows_the_variables_that_its_models_read():
    plan = exporter.build(Path(__file__).parents[3] / "examples" / "motor")
    books = household_policies(300), household_policies(200, seed=4)
    fitted, filed = (exporter.drift(each, *books) for each in (plan, exporter.round_relativities(plan)))
    assert levels(filed, "territory.region") == levels(fitted, "territory.region")
    assert {each.name for each in filed.mix} == {each.name for each in fitted.mix}


def test_a_column_that_is_named_twice_is_counted_once():
    result = exporter.drift(priced_plan(), book(), book(), by=["fuel", "fuel"])
    assert levels(result, "fuel")["Diesel"] == ((book()["fuel"] == "Diesel").sum(),) * 2
