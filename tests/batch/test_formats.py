import gzip
import json
from datetime import date, datetime

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from rating_engine.batch.errors import BookError
from rating_engine.batch.reading import read_whole_book
from rating_engine.plan.files import parse_plan
from tests.batch.books import CLEAN, FLEET, POLICIES, home, plan_of, policies, saved

NAMES = ["sum_insured", "postcode", "alarm", "start"]
FRAME = pl.DataFrame(POLICIES, schema=NAMES, orient="row")


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def json_lines(folder, *records):
    lines = [record if isinstance(record, str) else json.dumps(record) for record in records]
    return saved(folder, "\n".join(lines) + "\n", "book.jsonl")


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_ipc_stream", "write_ndjson", "write_csv"])
def test_each_format_is_known_by_its_content(tmp_path, method):
    for rows in (3,) if "json" in method else (3, 0):
        getattr(FRAME.head(rows), method)(tmp_path / "book")
        assert policies(tmp_path / "book") == POLICIES[:rows]


def test_a_compressed_book(tmp_path):
    assert policies(saved(tmp_path, gzip.compress(CLEAN.encode()), "book.csv.gz")) == POLICIES


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc"])
def test_a_cut_off_file_is_named(tmp_path, method):
    getattr(FRAME, method)(tmp_path / "book")
    with pytest.raises(BookError, match="cut cannot be read as"):
        policies(saved(tmp_path, (tmp_path / "book").read_bytes()[:-30], "cut"))


def test_text_columns_of_a_parquet_file_get_the_same_reading(tmp_path):
    texts = FRAME.with_columns(sum_insured=pl.Series(["1,250", "2,000.5", "300"], dtype=pl.Categorical))
    texts.write_parquet(tmp_path / "book.parquet")
    assert policies(tmp_path / "book.parquet") == POLICIES


def test_a_partitioned_folder_keeps_its_zeros(tmp_path):
    pq.write_to_dataset(FRAME.to_arrow(), tmp_path, partition_cols=["postcode", "alarm"])
    saved(tmp_path, "", "_SUCCESS")
    saved(tmp_path, "x", ".part.crc")
    assert set(policies(tmp_path)) == set(POLICIES)
    assert set(policies(tmp_path / "**" / "*.parquet")) == set(POLICIES)


def test_a_glob_is_read_in_natural_order_and_each_file_by_its_own_header(tmp_path):
    for number, row, names in ((1, 0, NAMES), (2, 1, NAMES[::-1]), (10, 2, NAMES)):
        FRAME[row].select(names).write_parquet(tmp_path / f"part-{number}.parquet")
    assert policies(tmp_path / "part-*.parquet") == POLICIES


def test_a_folder_of_versions_is_not_taken_for_one_book(tmp_path):
    saved(tmp_path, "{}", "_delta_log/0.json")
    with pytest.raises(BookError, match="Delta table"):
        policies(tmp_path)


def test_a_missing_book_is_named_with_its_nearest_match(tmp_path):
    saved(tmp_path, CLEAN)
    with pytest.raises(BookError, match=r"no such file \(the nearest is 'book.csv'\)"):
        policies(tmp_path / "books.csv")
    with pytest.raises(BookError, match="no files there"):
        policies(tmp_path / "*.parquet")


def test_kept_parquet_columns_keep_their_types(tmp_path):
    kept = {"small": pa.array([1, None, 3], pa.int8()), "when": pa.array([0, 1, 2], pa.timestamp("us", "Europe/Paris"))}
    table = pa.table(FRAME.to_dict() | kept)
    pq.write_table(table, tmp_path / "book.parquet")
    chunk = read_whole_book(tmp_path / "book.parquet", home(), keep=["small", "when", "postcode"])
    assert chunk.kept.equals(pl.DataFrame(table).select("small", "when", "postcode"))


def test_a_workbook_with_a_title_and_notes(tmp_path):
    rows = [["Home book"], [], [None, *NAMES], *([None, *policy] for policy in POLICIES), [None, " "]]
    assert policies(workbook(tmp_path, Notes=[["Exported in January"]], Book=rows)) == POLICIES


def test_two_sheets_that_could_be_the_book(tmp_path):
    path = workbook(tmp_path, January=[NAMES, POLICIES[0]], February=[NAMES, POLICIES[1]])
    with pytest.raises(BookError, match=r"'January' or 'February'.*--sheet"):
        policies(path)
    assert policies(path, sheet="February") == [POLICIES[1]]
    with pytest.raises(BookError, match="the nearest is 'February'"):
        policies(path, sheet="Febuary")


def test_excel_numbers_keep_every_digit_beside_text(tmp_path):
    path = workbook(tmp_path, Book=[["a"], [1.23456789012345], [1.125], ["2,5"], ["1.250"], ["soon"]])
    assert policies(path, plan_of(a="number")) == [(1.23456789012345,), (1.125,), (2.5,), (1250,), ("soon",)]


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        ((1250, 1001, True, date(2027, 4, 3)), "postcode: 1001 is a number, so it may have lost leading zeros"),
        ((1250, "01001", True, 20270403), "start: 20270403 is not a date"),
        ((1250, "01001", True, datetime(2027, 4, 3, 9)), "start: 2027-04-03 09:00:00 is not a date"),
    ],
)
def test_an_excel_cell_that_would_pass_as_text_is_refused(tmp_path, cells, fault):
    good, bad = policies(workbook(tmp_path, Book=[NAMES, POLICIES[0], cells]))
    assert good == POLICIES[0]
    assert bad.startswith(fault)


def test_kept_excel_columns(tmp_path):
    path = workbook(tmp_path, Book=[["a", "id", "mixed"], [1, 1001, 0.1234567890123], [1, 1002, "x"]])
    kept = read_whole_book(path, plan_of(a="number"), keep=["id", "mixed"]).kept
    assert kept.write_csv() == "id,mixed\n1001,0.1234567890123\n1002,x\n"


def test_a_damaged_workbook_is_named(tmp_path):
    with pytest.raises(BookError, match="the workbook cannot be read"):
        policies(saved(tmp_path, workbook(tmp_path, Book=[NAMES]).read_bytes()[:300], "cut.xlsx"))


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ('{"a": "2.5", "b": 7}', (2.5, "7")),
        ('{"b": "x"}', (None, "x")),
        ('{"a": 1, "a": 2, "b": "x"}', "row: row 2 gives 'a' more than once in one object"),
        ('{"a": 1, "b": "x"', "row: row 2 is cut off: the JSON is unfinished at column 18"),
        ('{"a": 1, "b": "x"} null', "row: row 2 is not valid JSON at column 20: Extra data"),
        ('{"a": 1, "b": "x"} {"a": 1}', "row: row 2 is not valid JSON at column 20: Extra data"),
        ("null", "row: row 2 must hold one JSON object, in { }"),
        ('{"a": true, "b": "x"}', "a: true is not a number"),
        ('{"a": 1, "b": 2.5}', "b: 2.5 is not text"),
        ('{"a": [1], "b": "x"}', "a: [1] is not a number"),
    ],
)
def test_each_json_line_stands_alone(tmp_path, any_blocks, line, outcome):
    path = json_lines(tmp_path, {"a": 1, "b": "x"}, line, "", {"b": "y", "a": 0.1})
    assert policies(path, plan_of(a="number", b="text")) == [(1, "x"), outcome, (0.1, "y")]


def test_a_json_array_is_named_for_what_it_is(tmp_path):
    with pytest.raises(BookError, match="is not JSON Lines"):
        policies(saved(tmp_path, '[\n{"a": 1}\n]', "book.json"), plan_of(a="number"))


def test_a_misspelt_optional_input_refuses_its_record(tmp_path, any_blocks):
    van = {"plate": "V1", "value": 100}
    path = json_lines(
        tmp_path,
        {"id": 1, "discount": 5, "vans": [van]},
        {"id": 2, "vans": []},
        {"id": 3, "discont": 5, "vans": [van]},
        {"id": 4, "discount": None, "vans": [van, van | {"extra": 9}]},
        {"id": 5, "discount": 0, "vans": "none"},
    )
    first, second, *faults = policies(path, parse_plan(FLEET))
    assert (first, second) == ((5, [van | {"extras": None}]), (None, []))
    assert [fault.partition(": ")[0] for fault in faults] == ["discont", "vans[1].extra", "vans"]


def test_a_kept_json_key_has_one_type_for_the_whole_file(tmp_path, any_blocks):
    path = json_lines(tmp_path, {"a": 1, "id": 7, "code": 7, "tags": ["x"]}, {"a": 1, "id": 8, "code": "07", "late": 1})
    kept = read_whole_book(path, plan_of(a="number"), keep=["id", "code", "tags", "late"]).kept
    assert kept.rows() == [(7, "7", '["x"]', None), (8, "07", None, 1)]


def test_a_list_needs_a_format_that_has_lists(tmp_path):
    with pytest.raises(BookError, match="vans is a list, which needs Parquet, Arrow or JSON Lines"):
        policies(saved(tmp_path, "discount,vans\n1,V1\n"), parse_plan(FLEET))


def test_a_json_number_for_a_level_with_leading_zeros_is_refused(tmp_path):
    [fault] = policies(json_lines(tmp_path, dict(zip(NAMES, (1, 1001, True, "2027-01-01"), strict=True))))
    assert "may have lost leading zeros" in fault


def test_a_book_whose_columns_are_all_set_still_has_its_rows(tmp_path):
    for method in ("write_parquet", "write_ipc", "write_ndjson", "write_csv"):
        getattr(FRAME, method)(tmp_path / "book")
        assert policies(tmp_path / "book", plan_of(a="number"), constants={"a": "2"}) == [(2,)] * 3


@pytest.mark.parametrize("window", [2**24, 1], ids=["small row groups", "row groups too large to decode at once"])
def test_a_parquet_file_of_several_row_groups(tmp_path, monkeypatch, window):
    monkeypatch.setattr("rating_engine.batch.sources.columnar.WINDOW_VALUES", window)
    monkeypatch.setattr("rating_engine.batch.sources.columnar.RUN_VALUES", 900)
    plan = plan_of(a="text").replace(inputs=[{"name": "a", "type": "text", "column": "Veh.Gas"}])
    pq.write_table(pa.table({"Veh.Gas": ["x", None, "y", "y"] * 500}), tmp_path / "book", row_group_size=701)
    assert policies(tmp_path / "book", plan) == [("x",), (None,), ("y",), ("y",)] * 500


@pytest.mark.parametrize("kind", ["excel", "json"])
def test_a_number_for_a_prefix_with_a_leading_zero_is_refused(tmp_path, kind):
    key = {"name": "zip", "type": "text", "match": "prefix", "cells": ["01", "10"]}
    table = {"name": "area", "keys": [key], "columns": [{"name": "rate", "numbers": [1, 10]}]}
    inputs, steps = [{"name": "zip", "type": "text"}], [{"name": "premium", "formula": "area"}]
    plan = parse_plan({"format_version": 1, "name": "p", "inputs": inputs, "tables": [table], "steps": steps})
    if kind == "excel":
        path = workbook(tmp_path, Book=[["zip"], [1001], ["01001"]])
    else:
        path = json_lines(tmp_path, {"zip": 1001}, {"zip": "01001"})
    fault, sound = policies(path, plan)
    assert "may have lost leading zeros" in fault
    assert sound == ("01001",)


def test_a_sheet_sorted_with_its_header_stops_the_run(tmp_path):
    with pytest.raises(BookError, match="row 1 looks like a policy, but the header is below it, in row 4"):
        policies(workbook(tmp_path, Book=[*POLICIES, NAMES]))


def test_policies_above_the_header_of_a_joined_file_stop_the_run(tmp_path):
    with pytest.raises(BookError, match="row 2 looks like a policy, but the header is below it, in row 5"):
        policies(saved(tmp_path, CLEAN.replace("postcode", "zip") + CLEAN))


def test_labels_and_totals_above_the_header_are_titles(tmp_path):
    assert policies(saved(tmp_path, f"Ref,Sum (EUR),Area,Alarm,From\nTotal,3550.5,,,\n{CLEAN}")) == POLICIES


def test_a_glob_stays_out_of_working_folders_unless_it_names_them(tmp_path):
    saved(tmp_path, CLEAN, "_books/part-0.csv")
    saved(tmp_path, CLEAN, "_books/_temporary/0/part-0.csv")
    assert policies(tmp_path / "_books/**/*.csv") == POLICIES


def test_a_glob_into_a_delta_table_is_refused(tmp_path):
    saved(tmp_path, CLEAN, "table/year=2027/part-0.csv")
    saved(tmp_path, "{}", "table/_delta_log/0.json")
    with pytest.raises(BookError, match="is a Delta table"):
        policies(tmp_path / "table/*/*.csv")


def test_arrow_streams_joined_end_to_end_are_refused(tmp_path):
    stream = FRAME.write_ipc_stream(None).getvalue()
    with pytest.raises(BookError, match="goes on after its Arrow stream ends"):
        policies(saved(tmp_path, stream * 2, "book.arrows"))


def test_a_whole_book_reads_codes_saved_as_numbers_in_some_files_as_the_engine_would(tmp_path):
    for name, code in (("a", "North"), ("b", 75001.0)):
        FRAME.head(1).with_columns(postcode=pl.lit(code)).write_parquet(tmp_path / f"{name}.parquet")
    assert read_whole_book(tmp_path, plan_of(postcode="text")).policies["postcode"].to_pylist() == ["North", "75001"]
    with pytest.raises(BookError, match="policy 2, postcode: 75001 is a number, so it may have lost leading zeros"):
        read_whole_book(tmp_path, home())


def test_formulas_that_were_never_calculated_are_not_read_as_blank_or_zero(tmp_path):
    row = ["=1000*100", "01001", "no", "2027-01-01"]
    with xlsxwriter.Workbook(tmp_path / "zeros.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, NAMES)
        sheet.write_row(1, 0, row)
    for path in (tmp_path / "zeros.xlsx", workbook(tmp_path, Book=[NAMES, row])):
        with pytest.raises(BookError, match="never calculated"):
            policies(path)
