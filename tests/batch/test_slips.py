"""Ordinary slips in a book, each of which once gave a wrong price or count without an error."""

import csv
import gzip
import io
import json
import random
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from rating_engine.batch.errors import BookError
from rating_engine.batch.reading import read_whole_book
from rating_engine.batch.sources.text_search import cells_like
from rating_engine.cli.main import main
from rating_engine.plan.plans import parse_plan
from tests.batch.books import FLEET, plan_of, policies, saved

FORMATS = ["csv", "xlsx", "parquet", "arrow", "jsonl"]
HEADER = ["policy", "building", "contents", "region", "alarm"]
NORTH, SOUTH = ["A", 200000, 10000, "North", "no"], ["B", 100000, 30000, "South", "no"]  # 300.00 and 800.00
CSV = "policy,building,contents,region,alarm\nA,200000,10000,North,no\n"


def plan(inputs, formula, **rest):
    steps = [{"name": "premium", "formula": f"round({formula}, 2)"}]
    return parse_plan({"format_version": 1, "name": "p", "inputs": inputs, "steps": steps, **rest})


def home(south="South"):
    inputs = [
        {"name": "building", "type": "number"},
        {"name": "contents", "type": "number"},
        {"name": "region", "type": "text"},
        {"name": "alarm", "type": "boolean", "default": "false"},
    ]
    keys = [{"name": "region", "type": "text", "cells": ["North", south, "*"]}]
    tables = [{"name": "rate", "keys": keys, "columns": [{"name": "v", "numbers": [1, 2, 1.5]}]}]
    return plan(inputs, "(building * 0.001 + contents * 0.01) * rate * (0.8 if alarm else 1)", tables=tables)


PRIOR = plan(
    [{"name": "x", "type": "number"}, {"name": "prior", "type": "text", "optional": True}],
    "x * (1 if missing(prior) else 0.85)",
)
AMOUNT = plan([{"name": "x", "type": "number"}], "x")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(name, header, *rows):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (header, *rows):
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows))
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
    else:
        frame = pl.DataFrame({name: [row[at] for row in rows] for at, name in enumerate(header)}, strict=False)
        (frame.write_parquet if path.suffix == ".parquet" else frame.write_ipc)(path)
    return name


def run(book, *options, plan=None):
    (plan or home()).save("plan.json")
    return CliRunner().invoke(main, ["score", "plan.json", str(book), *options], catch_exceptions=False)


def prices(book, *options, plan=None):
    """Each row's premium, or else its error."""
    result = run(book, *options, plan=plan)
    assert result.exit_code in (0, 1), result.stderr
    return [row["premium"] or row["error"] for row in csv.DictReader(io.StringIO(result.stdout))]


def stop(book, *options, plan=None):
    result = run(book, *options, plan=plan)
    assert result.exit_code == 2
    return result.stderr


@pytest.mark.parametrize("format", FORMATS)
def test_null_markers_in_text_are_missing(format):
    cells = ["Acme", "NA", "\\N", "NULL", " NULL  ", None, "NAB", "Nat"]
    book = write(f"book.{format}", ["x", "prior"], *([100, cell] for cell in cells))
    assert prices(book, plan=PRIOR) == ["85.00", *["100.00"] * 5, "85.00", "85.00"]
    assert read_whole_book(book, PRIOR, keep=["prior"]).kept["prior"].to_list() == cells


@pytest.mark.parametrize("format", FORMATS)
def test_a_marker_that_is_a_level_stays_one(format):
    book = write(f"book.{format}", HEADER, [*NORTH[:3], "NA", "no"], [*NORTH[:3], "NULL", "no"])
    level, marker = prices(book, plan=home("NA"))
    assert (level, marker.startswith("region: ")) == ("600.00", True)
    with pytest.raises(BookError, match="NA is a level in one plan and a missing value in the other"):
        read_whole_book(book, [home("NA"), home()])


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_null_markers_in_each_arrow_layout(kind):
    table = pa.table({"x": [100] * 3, "prior": pa.array(["Acme", "NA", None], kind)})
    with pa.ipc.new_stream("book.arrows", table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    assert prices("book.arrows", plan=PRIOR) == ["85.00", "100.00", "100.00"]


@pytest.mark.parametrize("format", ["parquet", "arrow", "jsonl"])
def test_null_markers_in_the_records_of_a_list(format):
    vans = [[{"plate": plate, "value": 1.0, "extras": 0.0} for plate in plates] for plates in (["V1"], ["NULL", "V2"])]
    book = write(f"book.{format}", ["discount", "vans"], [0, vans[0]], [0, None], [0, vans[1]])
    found = [listed and [van["plate"] for van in listed] for _, listed in policies(book, parse_plan(FLEET))]
    assert found == [["V1"], None, [None, "V2"]]


def test_no_cell_that_starts_with_a_word_is_overlooked():
    words = ["NA", "x", "Évry", "a b", "\\N"]
    for seed in range(50):
        rng = random.Random(seed)
        spellings = [rng.choice([str.upper, str.lower, str])(word) for word in words] + ["other", "z" * 30]
        cells = [rng.choice(["", " ", "\u00a0"]) + rng.choice(spellings) + rng.choice(["", " "]) for _ in range(30)]
        kind, start = rng.choice([pa.string(), pa.string_view()]), rng.randrange(10)
        column = pa.chunked_array([pa.array(cells[:15], kind), pa.array([*cells[15:], None], kind)]).slice(start)
        known = [word.lower() for word in words]
        expected = {(at, cell.strip()) for at, cell in enumerate(cells[start:]) if cell.strip().lower() in known}
        assert expected <= set(cells_like(column, words).rows())


def test_set_follows_the_decimal_mark(folder):
    book = saved(folder, "policy;building;region;alarm\nA;200.000,00;North;no\n")
    assert prices(book, "--decimal", ",", "--set", "contents=10.000") == ["300.00"]
    assert prices(book, "--decimal", ",", "--set", "contents=2,5") == ["200.03"]
    assert prices(book, "--set", "contents=10000") == ["300.00"]
    assert "'1.5' is not a number under --decimal ," in stop(book, "--decimal", ",", "--set", "contents=1.5")
    assert "could be 10.000 or 10000" in stop(book, "--set", "contents=10.000")
    saved(folder, "policy;building;region;alarm\nA;200000;North;no\n")
    assert "could be 10.000 or 10000" in stop(book, "--set", "contents=10.000")
    saved(folder, CSV)
    assert prices(book, "--set", "contents=10.000") == ["200.10"]
    assert prices(book, "--decimal", ".", "--set", "contents=10,000") == ["300.00"]


def test_set_follows_the_order_of_day_and_month(folder):
    found = policies(saved(folder, CSV), plan_of(on="date"), constants={"on": "03/04/2027"}, date_order="mdy")
    assert found == [(date(2027, 3, 4),)]


@pytest.mark.parametrize("format", FORMATS)
def test_two_points_in_one_number_show_that_points_group_thousands(format):
    rows = [["A", "200.000", "10.000", "North", "no"], ["B", "1.200.000", "10.000", "North", "no"]]
    assert prices(write(f"book.{format}", HEADER, *rows)) == ["300.00", "1300.00"]


def test_points_that_were_trusted_in_an_earlier_block_or_another_file_stop_the_run(folder, monkeypatch):
    for doubtful, proof in ("12", "21"):
        write(f"parts/{doubtful}.csv", ["x"], ["200.000"])
        write(f"parts/{proof}.csv", ["x"], ["1.200.000"])
        assert "'200.000' in row 2 could be 200.000 or 200000" in stop("parts", plan=AMOUNT)
    write("parts/2.csv", ["x"], ["200.000"], ["0.5"])
    assert prices("parts", plan=AMOUNT) == ["1200000.00", "200.00", "0.50"]
    monkeypatch.setattr("rating_engine.batch.sources.text.BLOCK_BYTES", 1)
    assert "could be" in stop(write("book.csv", ["x"], ["200.001"], ["1.200.000"]), plan=AMOUNT)
    assert prices(write("book.csv", ["x"], ["200.000"], ["1.200.000"]), plan=AMOUNT) == ["200000.00", "1200000.00"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "second",
    [
        ["policy", "contents", "building", "region", "alarm"],
        ["\ufeffPolicy", " Contents", "BUILDING", "Region", "Alarm"],
        ["policy", "contents_si", "building_si", "region", "alarm"],
        ["building", "policy", "contents", "alarm", "region"],
    ],
)
def test_a_second_header_in_another_order_stops_the_run(any_blocks, format, second):
    assert "is a second header" in stop(write(f"book.{format}", HEADER, NORTH, second, SOUTH))


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_repeated_header_is_refused_alone_even_where_it_would_pass_for_text(any_blocks, format):
    assert prices(write(f"a.{format}", HEADER, NORTH, HEADER, SOUTH)) == [
        "300.00",
        "row 3 repeats the header",
        "800.00",
    ]
    texts = plan_of(make="text", model="text")
    book = write(f"b.{format}", ["make", "model"], ["Ford", "model"], ["Make", "Model"])
    assert policies(book, texts) == [("Ford", "model"), "row: row 3 repeats the header"]
    with pytest.raises(BookError, match="row 3 is a second header, with 'model' where the first has 'make'"):
        policies(write(f"c.{format}", ["make", "model"], ["Ford", "Ka"], ["model", "make"]), texts)


def test_a_second_header_that_shares_one_name_with_the_first():
    assert "row 3 is a second header" in stop(write("a.csv", ["id", "x"], [1, 50], ["x", "ref"], [60, 2]), plan=AMOUNT)


def test_values_that_are_named_like_columns_are_no_header():
    book = write("book.csv", ["a", "b", "y", "n"], ["b", "a", "n", "y"])
    assert policies(book, plan_of(a="text", b="text", y="boolean")) == [("b", "a", False)]
    book = write("book.csv", ["North", *HEADER[1:], "South"], ["South", *NORTH[1:], 1])
    assert prices(book) == ["300.00"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", ["region", "Region"])
def test_a_folder_and_a_column_must_agree(format, name):
    write(
        f"book/region=north/building=2e5/a.{format}", [*HEADER[:3], name, "alarm"], NORTH, [*NORTH[:3], "South", "no"]
    )
    assert prices("book") == [
        "300.00",
        "region: 'South' differs from the folder's name, " + name + "=north; correct one of them",
    ]


def test_folders_that_disagree_or_that_only_group_values():
    assert "both as 'North' and as 'South'" in stop(
        write("region=North/Region=South/a.csv", ["building", "contents", "alarm"], [1, 1, "no"])
    )
    assert prices(write("building=large/policy=other/a.csv", HEADER, NORTH), "--keep", "policy") == ["300.00"]


@pytest.mark.parametrize("format", FORMATS)
def test_two_spellings_of_one_column_must_be_chosen_between(format):
    book = write(f"book.{format}", [*HEADER, "Alarm"], [*NORTH[:4], None, "yes"])
    assert "'alarm' (column 5) and 'Alarm' (column 6); choose one with --map" in stop(book)
    assert prices(book, "--map", "Alarm=alarm") == ["240.00"]
    assert prices(book, "--map", "alarm=alarm") == ["300.00"]


def test_a_second_spelling_late_in_json_lines_refuses_its_record(folder):
    record = dict(zip(HEADER, NORTH, strict=True))
    book = saved(folder, "\n".join(map(json.dumps, [*[record] * 1000, record | {"Alarm": "yes"}])), "book.jsonl")
    assert prices(book)[-2:] == ["300.00", "Alarm: is another spelling of alarm; give only that one"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "label", ["Total", "TOTAL:", "Grand Total", " Subtotal", "Total of 2", "Summe", "All Total", "Mean"]
)
def test_a_totals_row_is_refused(any_blocks, format, label):
    first, second, total = prices(write(f"book.{format}", HEADER, NORTH, SOUTH, [None, 300000, 40000, label, None]))
    assert (first, second, total.endswith("holds totals")) == ("300.00", "800.00", True)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("last", [["Total", 300], ["Total", 150], ["Average", 150], [None, 300]])
def test_a_totals_row_is_known_by_a_column_that_is_no_input(any_blocks, format, last):
    *priced, total = prices(write(f"book.{format}", ["id", "x"], ["A", 100], ["B", 200], last), plan=AMOUNT)
    assert (priced, total.endswith("holds totals")) == (["100.00", "200.00"], True)


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_subtotals_are_refused_and_stop_a_command_that_needs_every_row(any_blocks, format):
    north, south = [None, 400000, 20000, "North Total", None], [None, *SOUTH[1:3], "South Total", None]
    book = write(f"book.{format}", HEADER, NORTH, NORTH, north, SOUTH, south, ["Total", 500000, 50000, "All", "no"])
    totals = [f"row {row} holds totals" for row in (4, 6, 7)]
    assert prices(book) == ["300.00", "300.00", totals[0], "800.00", *totals[1:]]
    with pytest.raises(BookError, match=totals[0]):
        read_whole_book(book, home())


@pytest.mark.parametrize("format", FORMATS)
def test_a_total_at_the_top_is_refused_if_it_adds_up_the_rows_below(any_blocks, format):
    def first(*top):
        return prices(write(f"book.{format}", ["id", "x"], top, ["A", 100], ["B", 200], ["C", 50]), plan=AMOUNT)

    for top in (["Total", 350], ["All", 350], ["North Total", 300]):
        total, *priced = first(*top)
        assert (total.endswith("holds totals"), priced) == (True, ["100.00", "200.00", "50.00"])
    rows = [["Total", 350], ["A", 100], ["B", 200], ["North Total", 300], ["C", 50], ["Subtotal", 50]]
    assert prices(write(f"book.{format}", ["id", "x"], *rows), plan=AMOUNT)[0].endswith("holds totals")
    assert first("Total", 120)[0] == "120.00"
    assert first("Total Energies", 300)[0] == "300.00"


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_subtotal_in_capitals_is_refused(any_blocks, format):
    book = write(f"book.{format}", ["id", "x"], ["A", 100], ["B", 200], ["NORTH TOTAL", 300], ["ELF TOTAL", 5])
    assert prices(book, plan=AMOUNT) == ["100.00", "200.00", "row 4 holds totals", "5.00"]


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_row_that_numbers_the_columns_is_refused(any_blocks, format):
    def below_the_header(*top):
        rows = ([*row, *[None] * 5][:5] for row in ([], top, ["Total", 100], ["A", 100]))
        return prices(write(f"book.{format}", ["id", "x", "c", "d", "e"], *rows), plan=AMOUNT)

    refused = ["row 3 numbers the columns, and is no policy; delete it", "row 4 holds totals", "100.00"]
    for top in (["(1)", "(2)", "(3) = (2) x 2"], [None, "(1)", "(2)"], [-1, -2, -3], [1, 2, 3, 4, 5]):
        assert below_the_header(*top) == refused
    for top, price in ((["A", "(2)", "(3)"], "-2.00"), ([None, "(1)"], "-1.00"), ([1, 2, 3], "2.00")):
        assert below_the_header(*top)[0] == price


@pytest.mark.parametrize("format", FORMATS)
def test_policies_that_only_resemble_totals_are_priced(any_blocks, format):
    rows = [NORTH, ["Total Energies", *NORTH[1:]], ["Total", *NORTH[1:]], ["C", 600000, 30000, "Total", "no"]]
    assert prices(write(f"a.{format}", HEADER, *rows), plan=home("Total")) == [*["300.00"] * 3, "1800.00"]
    assert prices(write(f"b.{format}", ["x"], [1], [2], [3]), plan=AMOUNT) == ["1.00", "2.00", "3.00"]
    book = write(f"c.{format}", ["x", "prior"], [100, "Acme"], [100, None], [200, None])
    assert prices(book, plan=PRIOR) == ["85.00", "100.00", "200.00"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_copied_file_stops_the_run(format):
    original = write(f"book/january.{format}", HEADER, NORTH, SOUTH)
    write(f"book/january (1).{format}", HEADER, ["C", *NORTH[1:]], SOUTH)
    assert len(prices("book")) == 4
    shutil.copy(original, f"book/march.{format}")
    assert f"{original} and book/march.{format} hold the same rows" in stop("book")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.jsonl", "a - Copy.csv", "Copy of a.arrow"])
def test_a_copy_that_was_sorted_or_saved_in_another_format_stops_the_run(name):
    write("book/a.csv", HEADER, NORTH, SOUTH)
    write(f"book/{name}", HEADER, SOUTH, [NORTH[0], 200000.0, *NORTH[2:]])
    assert "hold the same rows" in stop("book")


def test_a_compressed_copy_stops_the_run_but_other_partitions_and_bare_headers_do_not(folder):
    for region in ("North", "South"):
        write(f"book/region={region}/a.csv", ["building", "contents", "alarm"], [200000, 10000, "no"])
    for name in "bc":
        write(f"book/{name}.csv", HEADER)
    assert prices("book") == ["300.00", "600.00"]
    saved(folder, CSV, "book/d.csv")
    saved(folder, gzip.compress(CSV.encode()), "book/e.csv.gz")
    assert "hold the same rows" in stop("book")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("content", ["", "\ufeff \r\n\n"])
def test_an_empty_file_stops_the_run_and_leaves_the_output(folder, format, content):
    saved(folder, "old", "out.csv")
    assert f"empty.{format}" in stop(saved(folder, content, f"empty.{format}"), "-o", "out.csv")
    assert (folder / "out.csv").read_text() == "old"


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_an_empty_part_is_passed_over_only_in_a_folder_that_spark_finished(folder, format):
    saved(folder, "", f"book/part-0.{format}")
    write(f"book/part-1.{format}", HEADER, NORTH)
    assert f"part-0.{format} is empty" in stop("book")
    saved(folder, "", "book/_SUCCESS")
    assert prices("book") == ["300.00"]


def test_a_long_cell_beside_a_ragged_row(folder):
    book = saved(folder, f'x,note\n1,"{"a" * 200_000}"\n2,b,c\n3,{"d" * 200_000}\n')
    assert prices(book, plan=AMOUNT) == ["1.00", "row 3 has 3 cells where 2 are expected", "3.00"]


@pytest.mark.parametrize("window", [2**24, 0], ids=["by row groups", "by pages"])
@pytest.mark.parametrize("nested", [False, True])
def test_sparks_timestamps_keep_dates_after_2262(monkeypatch, window, nested):
    monkeypatch.setattr("rating_engine.batch.sources.columnar.WINDOW_VALUES", window)
    ends = [datetime(9999, 12, 31), datetime(1066, 10, 14)]
    table = pa.table({"end": ends, "kept": [[end] for end in ends] if nested else ends})
    pq.write_table(table, "book.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    years = plan([{"name": "end", "type": "date"}], "year(end)")
    assert run("book.parquet", "--keep", "kept", "-o", "out.parquet", plan=years).exit_code == 0
    found = pq.read_table("out.parquet").to_pydict()
    assert (found["kept"], found["premium"]) == (table["kept"].to_pylist(), [9999, 1066])


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_zone_given_as_an_offset(format):
    instant = datetime(2027, 3, 31, 18, 30, tzinfo=UTC)
    table = pa.table({"on": pa.array([instant], pa.timestamp("us", "+05:30")), "x": [1]})
    if format == "parquet":
        pq.write_table(table, "book")
    else:
        with pa.ipc.new_file("book", table.schema) as writer:
            writer.write_table(table)
    assert prices("book", plan=AMOUNT) == ["1.00"]
    assert prices("book", plan=plan([{"name": "on", "type": "date"}], "month(on)")) == ["4.00"]
    assert read_whole_book("book", AMOUNT, keep=["on"]).kept["on"].to_list() == [instant]


@pytest.mark.parametrize(
    ("cell", "kind", "spelled"),
    [
        ([b"\xff", None], pa.list_(pa.binary()), ["ff", None]),
        ([b"a"], pa.list_(pa.binary(), 1), ["61"]),
        ({"a": [[b"a"]], "b": 1}, None, {"a": [["61"]], "b": 1}),
        ([timedelta(days=1)], None, ["P1D"]),
        (
            [(1, b"a")],
            pa.map_(pa.int8(), pa.binary()),
            {"1": "61"} if hasattr(pl, "Map") else [{"key": 1, "value": "61"}],
        ),
        ([Decimal("1.50")], pa.list_(pa.decimal256(50, 2)), ["1.50"]),
    ],
)
def test_kept_columns_of_nested_types(folder, cell, kind, spelled):
    pq.write_table(pa.table({"x": [1, 2], "kept": pa.array([cell, None], kind)}), "book.parquet")
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        assert run("book.parquet", "--keep", "kept", "-o", name, plan=AMOUNT).exit_code == 0
    assert [json.loads(line)["kept"] for line in (folder / "out.jsonl").read_text().splitlines()] == [spelled, None]
    first, second = pl.read_csv("out.csv")["kept"]
    assert (json.loads(first), second) == (spelled, None)


def test_a_float32_keeps_its_printed_digits_in_a_book_of_several_types():
    for name, kind in (("a", pl.Float32), ("b", pl.Float64)):
        pl.DataFrame({"id": name, "x": [0.1], "paid": [0.7]}).cast({"x": kind, "paid": kind}).write_parquet(
            f"{name}.pq"
        )
    chunk = read_whole_book("*.pq", AMOUNT, extra={"paid": "number"})
    assert (chunk.policies["x"].to_pylist(), chunk.extra["paid"].to_list()) == ([0.1, 0.1], [0.7, 0.7])


@pytest.mark.parametrize("format", FORMATS)
def test_what_programs_print_for_a_missing_value_is_missing(format):
    cells = ["nan", "NaN", "<NA>", "NaT", "null", "None", "N/A", "Nan"]
    book = write(f"book.{format}", ["x", "prior"], *([100, cell] for cell in cells))
    assert prices(book, plan=PRIOR) == [*["100.00"] * 7, "85.00"]
    book = write(f"book.{format}", HEADER, [*NORTH[:3], "nan", "no"], [*NORTH[:3], "None", "no"])
    assert prices(book) == ["region: is missing", "450.00"]


def test_a_constant_may_be_a_null_marker():
    assert prices(write("book.csv", ["x"], [100]), "--set", "prior=NULL", plan=PRIOR) == ["100.00"]
    assert prices(write("book.csv", HEADER, NORTH), "--set", "region=NA", plan=home("NA")) == ["600.00"]


def test_flags_that_pandas_wrote_as_floats_are_read():
    book = write("book.csv", HEADER, *([*NORTH[:4], flag] for flag in ("1.0", "0.0", "")))
    assert prices(book) == ["240.00", "300.00", "300.00"]


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_second_header_with_other_names_stops_the_run(format):
    other = ["Police", "Inhalt", "Haus", "Gebiet", "Melder"]
    book = write(f"book.{format}", HEADER, NORTH, other, ["B", 10000, 200000, "North", "no"])
    assert "row 3 is a second header, with 'Inhalt' where the first has 'building'" in stop(book)
    book = write(
        f"book.{format}", HEADER, ["B", "tbc", "tbc", "East", "tbc"], ["C", "ask", "tbc", "North", "eh"], NORTH
    )
    assert prices(book)[2] == "300.00"


def test_a_margin_called_all_is_refused_only_if_it_adds_up():
    assert prices(write("book.csv", HEADER, NORTH, SOUTH, ["", 300000, 40000, "All", ""]))[2] == "row 4 holds totals"
    assert prices(write("book.csv", HEADER, NORTH, SOUTH, ["C", 200000, 10000, "All", ""]))[2] == "450.00"


def test_parquet_files_joined_end_to_end_are_refused():
    parts = [Path(write("part.parquet", ["x"], [amount])).read_bytes() for amount in (1000, 2000)]
    Path("book.parquet").write_bytes(b"".join(parts))
    assert "several Parquet files joined end to end" in stop("book.parquet", plan=AMOUNT)


def test_every_reader_of_a_workbook_tells_of_hidden_rows(caplog):
    book = openpyxl.load_workbook(write("book.xlsx", HEADER, NORTH, SOUTH))
    book.active.row_dimensions[3].hidden = True
    book.save("book.xlsx")
    assert run("book.xlsx").stderr.count("1 hidden row") == 1
    assert not caplog.messages
    read_whole_book("book.xlsx", home())
    assert caplog.messages == ["book.xlsx: read 1 hidden row with the others"]
