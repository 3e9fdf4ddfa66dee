"""Tables whose cells show one thing and hold another, or stand for several levels."""

from datetime import date

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

import exporter
import rating_engine
from tests.batch.workbooks import KINDS, Rich, Styled, save
from tests.exporter.tables.reader import read_file, rows_of


@pytest.fixture(params=KINDS)
def path(request, tmp_path):
    return tmp_path / f"t.{request.param}"


def outcome(path, settings):
    """The table's rows, or else its faults as one text."""
    table, faults, _ = read_file(path, settings)
    return "\n".join(map(str, faults)) or rows_of(table)


def check(found, expected):
    assert expected in found if isinstance(expected, str) else found == expected


def struck(*cells):
    return [Styled(cell, font="struck") for cell in cells]


@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        ([["a", Rich([("$25", ""), ("1", "raised")])]], "", [("a", 25)]),
        ([["a", Rich([("25", "struck"), ("30", "")])]], "", [("a", 30)]),
        ([struck("a", 25), ["a", 30]], "", [("a", 30)]),
        ([["a", 25], ["b", *struck(25)]], "", "cell B3: '25' is struck out"),
        ([["a", 1], struck("b", 2), [None, 3]], "fill_down: true", "cell A3: 'b' is struck out"),
        (
            [[0, 1], [110000.0000000001, 2]],
            "type: number, match: range, low: k",
            [("[0,110000)", 1), ("[110000,inf)", 2)],
        ),
        ([[date(2027, 1, 2), 1], ["13-20", 2], ["*", 3]], "", "cell A2: '2027-01-02' is a date"),
        ([[date(2027, 1, 2), 1]], "replace: {2027-01-02: 1-2}", [("1-2", 1)]),
        ([[Styled(0.02, "0%"), Styled(0.07, "0.0%")]], "", [("2%", 0.07)]),
        ([["a", Styled(0.2, "0%")], ["b", 15]], "", "cell B3: '15' has no %"),
        (
            [["a", Styled(1, '"$"0')], ["b", Styled(1, "[$¥-411]0")]],
            "",
            "cell B3: is in ¥ (JP), but an earlier cell is in $",
        ),
        ([["a", Styled(1, "[$USD] 0")], ["b", "$2"]], "", [("a", 1), ("b", 2)]),
    ],
)
def test_a_workbooks_cells(path, rows, settings, expected):
    check(outcome(save(path, [["k", "v"], *rows]), f"keys: {{k: {{{settings}}}}}"), expected)


@pytest.mark.since("openpyxl", "3.1.3")  # earlier ones cannot write it
def test_rich_text_that_is_saved_inside_its_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["k", "v"])
    book.active.append(["a", CellRichText("$25", TextBlock(InlineFont(vertAlign="superscript"), "1"))])
    book.active.append(
        ["b", CellRichText(TextBlock(InlineFont(strike=True), "25"), TextBlock(InlineFont(u="single"), "30"))]
    )
    book.save(tmp_path / "t.xlsx")
    assert outcome(tmp_path / "t.xlsx", "keys: [k]") == [("a", 25), ("b", 30)]


def test_the_manual_must_say_what_to_do_with_what_is_hidden(path):
    rows = [["k", "old", "new"], ["North", 1, 2], ["Withdrawn", 3, 4]]
    save(path, rows, hidden_rows=[2], hidden_columns=[1])
    assert "row 3: is hidden" in outcome(path, "keys: [k]")
    assert "cell B1: heads a hidden column" in outcome(path, "keys: [k]")
    assert outcome(path, "{keys: [k], hidden: skip}") == [("North", 2)]
    assert outcome(path, "{keys: [k], hidden: read}") == [("North", 1, 2), ("Withdrawn", 3, 4)]
    assert outcome(save(path, rows, hidden_columns=[1]), "{keys: [k], values: new}") == [("North", 2), ("Withdrawn", 4)]


def test_a_table_finds_its_sheet_among_others_but_not_beside_its_double(path):
    sheets = {"Age": [["age", "factor"], [18, 2]], "Zone": [["zone", "factor"], ["A", 3]]}
    assert outcome(save(path, sheets), "keys: [zone]") == [("A", 3)]
    with pytest.raises(exporter.ExportError, match="'Zone' or 'New'"):
        outcome(save(path, sheets | {"New": [["Zones", "factor"], ["A", 4]]}), "keys: [zone]")


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["A, B, and C"], "split: ','", ["A", "B", "C"]),
        (["A, B or C", "D & E"], "split: ','", ["A", "B", "C", "D", "E"]),
        (["Cuba, and Trinidad and Tobago"], "split: ','", ["Cuba", "Trinidad and Tobago"]),
        (["Kent, Essex and Surrey"], "split: ','", "ends with 'Essex and Surrey'"),
        (["Cuba, Trinidad and Tobago"], "split: ',', literal: true", ["Cuba", "Trinidad and Tobago"]),
        (["A, B, etc."], "split: ','", "'etc.' has a remark"),
        (["06001-06003", "AB9 to AB10"], "code_ranges: true", ["06001", "06002", "06003", "AB9", "AB10"]),
        (["A-C, 08"], "code_ranges: true, split: ','", ["A", "B", "C", "08"]),
        (["9-1"], "code_ranges: true", "ends before it starts"),
        (["06001-06099"], "literal: true", ["06001-06099"]),
        (["06001-06099", "*"], "", "cell A2: '06001-06099' is a run of codes"),
        (["90001 to 90099", "*"], "", "is a run of codes"),
        (["101-199", "200"], "", "is a run of codes"),
        (["A-C", "D"], "", "is a run of codes"),
        (["AB10–AB16"], "", "is a run of codes"),
        (["10-14"], "match: prefix", "is a run of codes"),
        (["06001, 06005-06009"], "split: ','", "'06005-06009' is a run of codes"),
        (["KY, WV"], "", "is a list"),
        (["A and B"], "", "is a list"),
        (["101,102", "103"], "", "is a list"),
        (["North; South; East"], "", "is a list"),
        (["Frame¹"], "", "footnote mark"),
        (["2-Jan", "13-20"], "", "'2-Jan' is a date"),
        (["Oct-20", "21-30"], "", "'Oct-20' is a date"),
        *(
            (names, "", names)
            for names in (
                ["17", "18-24", "25+"],
                ["2010-2015", "2016"],
                ["0-9999", "10000-19999", "20000+"],
                ["1,000", "1,001-5,000", "100/300", "1 or 2"],
                ["Masonry, reinforced", "Portland, OR", "B & B", "Fire and Theft", "06001-1234", "100 m²"],
                ["Jan-27", "Feb-27"],
            )
        ),
    ],
)
def test_a_cell_that_stands_for_several_levels(tmp_path, cells, settings, expected):
    (tmp_path / "t.csv").write_text("k,v\n" + "".join(f'"{cell}",1\n' for cell in cells), encoding="utf-8")
    found = outcome(tmp_path / "t.csv", f"keys: {{k: {{{settings}}}}}")
    check(found, expected if isinstance(expected, str) else [(level, 1) for level in expected])


GRID = "keys: {limit: {type: integer}, ded: {type: integer, across: true}}"
GRID_ROWS = [("100000", "500", 1), ("100000", "1000", 0.9)]


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("k,v\nNorth,$100\nEast,¥100", "keys: [k]", "cell B3: is in ¥"),
        ("k,usd,eur\nNorth,$100,€90", "keys: [k]", [("North", 100, 90)]),
        ("Limit,$500,£1000\n100000,1,0.9", GRID, "cell C1: is in £"),
        ("Limit,Deductible,\n,500,1000\n100000,1,0.9", GRID, GRID_ROWS),
        ("Table 4\nLimit,Deductible\nLimit,500,1000\n100000,1,0.9", GRID, GRID_ROWS),
        (",Deductible,\nLimit,500,1000\n100000,1,0.9", GRID, GRID_ROWS),
        ("Limit,,Deductible\n,500,1000\n100000,1,0.9", GRID.replace("true", "true, columns: [500, 1000]"), GRID_ROWS),
        ("Limit,500,1000\n,1,0.9", GRID, "cell A2: is blank"),
        ("Base Rates,\nFire,Theft\n172,5", "{}", [(172, 5)]),
        ("Base Rates\nEdition,2027\n\nFire,Theft,Flood\n172,5,1", "{}", [(172, 5, 1)]),
        ("Fees\nPolicy fee\n$50", "{}", [(50,)]),
        ("Fire,Theft\nIncluded,Included\n1,2", "replace: {Included: 0}", [(0, 0), (1, 2)]),
    ],
)
def test_currencies_captions_and_titles(tmp_path, text, settings, expected):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    check(outcome(tmp_path / "t.csv", settings), expected)


def test_an_inputs_declared_values_settle_what_is_one_level(tmp_path):
    (tmp_path / "plan.yaml").write_text(
        """
name: zones
inputs: {zone: {type: text, values: [Kent, Essex, Surrey, 001-100]}}
tables:
  t: {keys: {zone: {split: ","}}, rows: [[zone, g], ["Kent, Essex and Surrey", 2], [001-100, 3]]}
steps: {y: t}
"""
    )
    engine = rating_engine.load(exporter.build(tmp_path / "plan.yaml"))
    assert [engine.quote({"zone": zone})["y"] for zone in ("Surrey", "001-100")] == [2, 3]


@pytest.mark.parametrize(
    ("row", "hidden", "message"),
    [
        ([date(2027, 1, 2), 2], {}, "row 3: '2027-01-02' is a date"),
        (["#N/A", 2], {}, "is a spreadsheet error"),
        (["South", *struck(2)], {}, "'2' is struck out"),
        (["South", 2], {"hidden_rows": [2]}, "row 3: is hidden"),
        (["South", 2], {"hidden_columns": [1]}, "in a hidden column"),
        (["South", 2], {"hidden_sheets": ["region"]}, "'region' is hidden"),
    ],
)
def test_factor_tables_follow_the_same_rules(path, row, hidden, message):
    save(path, {"Base": [[100]], "region": [["Region", "Factor"], ["North", 1], row]}, **hidden)
    with pytest.raises(exporter.ExportError, match=message):
        exporter.read(path, name="premium", scale="multipliers", quiet=True)


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        ("25M 50M", "", "may mean thousands or millions; give the column unit: M"),
        ("$5M $100M", "", "may mean thousands or millions"),
        ("500 1M", "", "may mean thousands or millions"),
        ("25M 50M", "unit: M, scale: 1000", [25e3, 50e3]),
        ("25M 50M", "unit: M, scale: 1000000", [25e6, 50e6]),
        ("1M 2.5M 25M", "", [1e6, 2.5e6, 25e6]),
        ("500K 100M", "", [5e5, 1e8]),
        ("250000 100M", "", [25e4, 1e8]),
        ("950 200.000", "", "could be 200.000 or 200000"),
        ("0.950 200.000", "", [0.95, 200]),
        ("US$5 C$6", "unit: [US, C]", "is in CA$, but an earlier cell is in US$"),
    ],
)
def test_amounts_in_doubtful_units(tmp_path, cells, settings, expected):
    (path := tmp_path / "t.csv").write_text("k,v\n" + "".join(f"{cell},1\n" for cell in cells.split()))
    found = outcome(path, f"keys: {{k: {{type: number, {settings}}}}}")
    check(found if isinstance(found, str) else [float(key) for key, _ in found], expected)


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        ([10, 27, "*"], "", "'10' may be '010' without its leading zeros"),
        ([10, 27, "*"], "digits: 3", ["010", "027", "*"]),
        ([10, 27, "*"], "digits: 0", ["10", "27", "*"]),
        (["10", "27", "*"], "", ["10", "27", "*"]),
        ([10, 27], "", ["10", "27"]),
        ([900, 901, "*"], "", ["900", "901", "*"]),
    ],
)
def test_prefixes_that_may_all_have_lost_their_zeros(path, cells, settings, expected):
    save(path, {"Rates": [["k", "v"], *([cell, 1] for cell in cells)]})
    found = outcome(path, f"keys: {{k: {{match: prefix, {settings}}}}}")
    check(found if isinstance(found, str) else [key for key, _ in found], expected)
