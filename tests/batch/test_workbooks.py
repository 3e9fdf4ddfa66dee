import csv
import random
import subprocess
import sys
import zipfile
from datetime import date

import openpyxl
import pytest

import rating_engine
from rating_engine.batch.errors import BookError
from rating_engine.batch.files import score_file
from rating_engine.batch.options import BookOptions
from rating_engine.batch.workbooks import xlsx
from rating_engine.batch.workbooks.reading import read_worksheet
from rating_engine.plan.plans import parse_plan
from tests.batch.books import plan_of, policies, saved
from tests.batch.workbooks import KINDS, Rich, Styled, rewritten, save

SHEET = "xl/worksheets/sheet1.xml"
HEADER = ["policy", "building", "contents", "region", "alarm"]
POLICY = ["A", 200_000, 10_000, "North", "no"]
HOME = plan_of(building="number", contents="number", region="text", alarm="boolean")
READ = (200_000, 10_000, "North", False)


@pytest.fixture(params=KINDS)
def path(request, tmp_path):
    return tmp_path / f"book.{request.param}"


def one_input(formula="rate", cells=(), match="exact", **declared):
    declared = {"name": "x", "type": "number", **declared}
    key = {"name": declared["name"], "type": declared["type"], "match": match, "cells": list(cells)}
    column = {"name": "v", "numbers": [100 * (at + 1) for at in range(len(cells))]}
    tables = [{"name": "rate", "keys": [key], "columns": [column]}] if cells else []
    steps = [{"name": "premium", "formula": f"round({formula}, 2)"}]
    return parse_plan({"format_version": 1, "name": "p", "inputs": [declared], "tables": tables, "steps": steps})


def premiums(path, plan, **options):
    """Each row's premium, or else its error."""
    score_file(rating_engine.load(plan), path, path.with_name("out.csv"), BookOptions(**options))
    with path.with_name("out.csv").open(encoding="utf-8") as results:
        return [row["premium"] or row["error"] for row in csv.DictReader(results)]


def test_the_noise_of_a_formula_does_not_cross_an_edge(path):
    plan = one_input(cells=["[0,110000]", "(110000,inf)"], match="range")
    assert premiums(save(path, [["x"], [110000.0000000001], [110000.000000001]]), plan) == ["100.00", "200.00"]


def test_a_level_that_became_a_date_is_refused_unless_the_plan_lists_that_date(path):
    plan = one_input(type="text", cells=["1-2", "2027-07-01", "*"])
    damaged, listed = premiums(save(path, [["x"], [date(2027, 1, 2)], [date(2027, 7, 1)]]), plan)
    assert "2027-01-02 is a date" in damaged
    assert listed == "200.00"


@pytest.mark.parametrize(
    ("declared", "option", "expected"),
    [
        ({"name": "ncd_percent", "max": 100}, None, "30.00"),
        ({"type": "integer"}, None, "30.00"),
        ({"max": 1}, None, "0.30"),
        ({}, "fraction", "0.30"),
        ({}, "points", "30.00"),
        ({}, None, "x: 30% could be 0.3 or 30; give --percent"),
        ({"max": 100}, None, "x: 30% could be"),
        ({"name": "load_pct", "max": 1}, None, "load_pct: 30% could be"),
    ],
)
def test_a_percentage_is_read_in_the_inputs_unit_or_refused(path, declared, option, expected):
    name = declared.get("name", "x")
    save(path, [[name], [Styled(0.3, "0%")], [Styled(0, "0%")], [Styled(1, '0"%"')]])
    shown, *others = premiums(path, one_input(name, **declared), percent=option)
    assert shown.startswith(expected)
    assert others == ["0.00", "1.00"]


def test_a_level_is_what_its_format_shows(path):
    plan = one_input(type="text", cells=["2%", "2.50%", "01001", "*"])
    save(path, [["x"], [Styled(0.02, "0.0%")], [Styled(0.025, "0%")], [Styled(1001, "00000")]])
    assert premiums(path, plan) == ["100.00", "200.00", "300.00"]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([("$25", ""), ("1", "raised")], "$25"),
        ([("25", "struck"), ("30", "")], "30"),
        ([("Frame", ""), ("(2)", "raised"), (" wall", "")], "Frame wall"),
        ([("a", "raised"), ("1.25", "")], "1.25"),
        ([("1", ""), ("st", "raised"), (" floor", "")], "1st floor"),
        ([("100 m", ""), ("2", "raised")], "100 m2"),
        ([("CO", ""), ("2", "lowered")], "CO2"),
        ([("10", ""), ("3", "raised")], "x: '103' has a raised '3'"),
        ([("$25", ""), ("50", "raised")], "x: '$2550' has a raised '50'"),
        ([("Zone A", ""), ("1", "raised")], "x: 'Zone A1' has a raised '1'"),
        ([("2", ""), ("1", "raised"), ("/2", "")], "x: '21/2' has a raised '1'"),
        ([("25", ""), ("1", "lowered")], "x: '251' has a lowered '1'"),
        ([("25", "struck"), ("30", "struck")], "x: '2530' is struck out"),
    ],
)
def test_struck_and_raised_text(path, runs, expected):
    [read] = policies(save(path, [["x"], [Rich(runs)]]), plan_of(x="text"))
    assert read.startswith(expected) if expected.startswith("x:") else read == (expected,)


def test_a_struck_out_number_refuses_its_row(path):
    save(path, [["x"], [Styled(5, font="struck")], [6]])
    assert policies(path, plan_of(x="number")) == ["x: '5' is struck out", (6,)]


def test_hidden_rows_are_priced_and_the_summary_says_what_was_not_in_sight(path):
    save(path, {"Book": [HEADER, POLICY, POLICY], "Notes": [["Sent in May"]]}, hidden_rows=[2], hidden_columns=[2])
    summary = score_file(rating_engine.load(HOME), path, path.with_name("out.csv"))
    assert summary.statuses == {"priced": 2}
    assert [line.split(": ")[-1] for line in str(summary).splitlines()[1:]] == [
        "read sheet 'Book', and not 'Notes'",
        "read 1 hidden row with the others",
        "read the hidden column 'contents'",
    ]


@pytest.mark.parametrize(
    ("other", "hidden"),
    [([[*HEADER[:4], "alarm fitted"], POLICY], []), ([POLICY, POLICY], []), ([HEADER, POLICY], ["More"])],
)
def test_a_sheet_that_may_hold_more_policies_is_not_passed_over(path, other, hidden):
    save(path, {"Book": [HEADER, POLICY], "More": other}, hidden_sheets=hidden)
    with pytest.raises(BookError, match="'Book' or 'More'"):
        policies(path, HOME)
    assert policies(path, HOME, sheet="Book") == [READ]


def test_lookup_sheets_are_no_rivals(path):
    lookups = {"Regions": [["region", "factor"], ["North", 1]], "Lists": [["alarm"], ["no"]]}
    assert policies(save(path, {"Book": [HEADER, POLICY], **lookups}, hidden_sheets=["Lists"]), HOME) == [READ]


def test_a_scripts_formula_is_named(path):
    with pytest.raises(BookError, match="cell E2: its formula was never calculated"):
        policies(save(path, [HEADER, [*POLICY[:4], "=B2>100"]]), HOME)


@pytest.mark.parametrize(
    ("cell", "settings", "expected"),
    [
        ("><f>A2</f><v />", "", None),
        ('><f t="shared" si="0"/>', "", None),
        (' t="str"><f>A2</f>', "", None),
        ("><f>A2</f><v>1</v>", 'calcMode="manual" calcCompleted="0"', None),
        ("><f>A2</f><v>1</v>", 'fullCalcOnLoad="true"', None),
        ("><f>A2</f><v>7</v>", "", (1, 7)),
        (' t="str"><f>""</f><v></v>', "", (1, None)),
    ],
)
def test_a_formula_needs_a_result_that_is_up_to_date(tmp_path, cell, settings, expected):
    path = save(tmp_path / "book.xlsm", [["a", "b"], [1, 2]])
    rewritten(path, "xl/workbook.xml", 'fullCalcOnLoad="1"', settings)
    rewritten(path, SHEET, '<c r="B2".*?</c>', f'<c r="B2"{cell}</c>')
    if expected:
        assert policies(path, plan_of(a="number", b="number")) == [expected]
    else:
        with pytest.raises(BookError, match="cell B2: its formula was never calculated"):
            policies(path, plan_of(a="number", b="number"))


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#SPILL!", "#FIELD!"])
@pytest.mark.parametrize("kind", ["number", "text", "boolean", "date"])
def test_an_error_is_never_missing(tmp_path, error, kind):
    path = rewritten(
        save(tmp_path / "b.xlsx", [["x"], [1]]), SHEET, '<c r="A2".*?</c>', f'<c r="A2" t="e"><v>{error}</v></c>'
    )
    [outcome] = premiums(path, one_input("1", type=kind, optional=True))
    assert outcome.startswith("x: ")
    assert policies(path, plan_of(x=kind)) == [(error,)]


def test_two_currencies_stop_the_run(path):
    plan = plan_of(a="number", b="number")
    dollars, padded, euros = Styled(1, '"$"#,##0'), Styled(2, "[$-409]#,##0_€"), Styled(3, "#,##0 [$€-407]")
    assert policies(save(path, [["a", "b"], [dollars, padded], ["$5", 6]]), plan) == [(1, 2), (5, 6)]
    for other in (euros, "3 €"):
        with pytest.raises(BookError, match=r"row 3, a is in €, but row 2, a is in \$"):
            policies(save(path, [["a", "b"], [dollars, 1], [other, 1]]), plan)


def test_two_currencies_in_text_files(tmp_path, any_blocks):
    with pytest.raises(BookError, match=r"row 3, a is in ¥, but row 2, a is in \$"):
        policies(saved(tmp_path, "a\n$200000\n¥200000\n200000 €\n"), plan_of(a="number"))
    for name, cell in (("a", "$1"), ("b", "£1")):
        saved(tmp_path, f"a\n{cell}\n", f"parts/{name}.csv")
    with pytest.raises(BookError, match=r"b.csv: row 2, a is in £, but .*a.csv: row 2, a is in \$"):
        policies(tmp_path / "parts", plan_of(a="number"))


def test_a_far_cell_costs_little(tmp_path):
    book = openpyxl.Workbook()
    for cell, value in {"A1": "x", "A5": 0.5, "XFD1048576": "stray"}.items():
        book.active[cell] = value
    book.active["A5"].number_format = book.active["C900"].number_format = "0%"
    book.active.merge_cells("A5:A6")
    book.save(tmp_path / "far.xlsx")
    script = (
        "import sys, resource; from rating_engine.batch.workbooks.reading import read_worksheet as read;"
        "peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss; before = peak();"
        "read(sys.argv[1], '', None, ['x']); assert peak() < 1.5 * before + 100_000"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "far.xlsx"], check=True)
    assert policies(tmp_path / "far.xlsx", plan_of(x="number"), percent="points") == [(50,), (None,)]


@pytest.mark.parametrize("kind", ["xls", "xlsb"])
def test_a_far_cell_in_a_binary_workbook_is_named(tmp_path, kind):
    with pytest.raises(BookError, match="reaches cell GS60001"):
        policies(save(tmp_path / f"far.{kind}", [["x"], *[[]] * 59_999, [None] * 200 + [1]]), plan_of(x="number"))


def test_an_opendocument_file_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as archive:
        archive.writestr("content.xml", "<document-content/>")
    with pytest.raises(BookError, match=r"save it as \.xlsx"):
        policies(tmp_path / "book.ods")


@pytest.mark.parametrize(
    "edits",
    [
        [],
        [(' r="[A-Z]*[0-9]+"', "")],
        [(r'<c (r="\w+") (s="\d+")', r"<c\n\2 \1"), ('"', "'")],
        [(r"<(/?)(?=\w)", r"<\1x:"), ("xmlns=", "xmlns:x=")],
    ],
)
def test_formats_and_hidden_rows_are_found_however_the_xml_is_written(tmp_path, monkeypatch, edits):
    monkeypatch.setattr(xlsx, "_BLOCK", 700)
    chance = random.Random(1)
    rows = [[Styled(chance.random(), chance.choice(["0%", "0.0"])) for _ in range(4)] for _ in range(30)]
    hidden = set(chance.sample(range(30), 7))
    path = save(tmp_path / "book.xlsx", rows, hidden_rows=hidden, hidden_columns=[1])
    for edit in edits:
        rewritten(path, SHEET, *edit)
    sheet = read_worksheet(path, "book", None, ())
    percentages = {(r, c) for r, row in enumerate(rows) for c, cell in enumerate(row) if cell.number_format == "0%"}
    assert {(row, column) for column, found in sheet.formats.items() for row in found} == percentages
    assert (sheet.hidden_rows, sheet.hidden_columns) == (hidden, {1})


def test_a_damaged_part_is_read_or_named(path):
    save(path, [["x"], [Rich([("25", "struck"), ("30", "")])], [Styled(1, "0%")]], hidden_rows=[1])
    chance, whole, refused = random.Random(4), path.read_bytes(), 0
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        path.write_bytes(damaged[: chance.choice([len(whole), len(whole) // 2])])
        try:
            read_worksheet(path, "book", None, ["x"])
        except BookError:
            refused += 1
    assert refused


@pytest.mark.parametrize("text", ["13/04/2027", "4-13-2027", "13/04/27", "13/04/2027 00:00"])
@pytest.mark.parametrize("order", [None, "dmy"])
def test_dates_that_excel_half_converted_stop_the_run(path, text, order):
    save(path, [["on"], [date(2027, 5, 5)], [date(2027, 4, 3)], ["00/00/0000"], [text]])
    with pytest.raises(BookError, match=f"column on: '{text}' in row 5 is text, .* of 2027-04-03 in row 3"):
        policies(path, plan_of(on="date"), date_order=order)


@pytest.mark.parametrize(
    ("dates", "texts"),
    [
        ([date(2027, 4, 3), date(2027, 4, 20)], {"13/04/2027": date(2027, 4, 13)}),
        ([date(2027, 4, 3)], {"13/04/2027": date(2027, 4, 13), "02/04/2027": date(2027, 4, 2)}),
        ([date(2027, 4, 3)], {"2027-04-13": date(2027, 4, 13), "14 Apr 2027": date(2027, 4, 14)}),
        ([date(2027, 4, 3)], {"31/02/2027": "31/02/2027"}),
        ([date(2027, 4, 4)], {"13/04/2027": date(2027, 4, 13)}),
    ],
)
def test_other_mixtures_of_dates_and_text_are_read(path, dates, texts):
    save(path, [["on"], *([cell] for cell in (*dates, *texts))])
    assert policies(path, plan_of(on="date")) == [(one,) for one in (*dates, *texts.values())]


@pytest.mark.parametrize(
    ("merged", "second", "expected"),
    [
        ("ABC", [], []),
        ("AB", [], []),
        ("ABC", [None, None, None, "and a shed"], ["row: row 3 is merged with the row above"]),
        ("AB", [None, None, 2], [(250, 2)]),
        ("BC", ["A2"], [(250, 1)]),
    ],
    ids=["whole", "in part", "notes", "an input of its own", "a name of its own"],
)
def test_a_policy_merged_over_two_rows_is_one_policy(tmp_path, merged, second, expected):
    book = openpyxl.Workbook()
    for row in (["id", "si", "k", "notes"], ["A", 250, 1, "a house"], second, ["B", 100, 1]):
        book.active.append(row)
    for column in merged:
        book.active.merge_cells(f"{column}2:{column}3")
    book.save(tmp_path / "book.xlsx")
    found = policies(tmp_path / "book.xlsx", plan_of(si="number", k="number"))
    assert [row.split(",")[0] if isinstance(row, str) else row for row in found] == [(250, 1), *expected, (100, 1)]
