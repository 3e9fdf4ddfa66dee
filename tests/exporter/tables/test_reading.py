import subprocess
import sys
from datetime import date

import openpyxl
import pytest

from tests.exporter.tables.reader import read_file, rows_of

AGE = "keys: {age: {type: integer, match: range}}"
AGE_ROWS = [("[18,24]", 1.5), ("[25,inf)", 0.875)]


@pytest.fixture
def read(tmp_path):
    def read(text, settings):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_file(tmp_path / "t.csv", settings)

    return read


@pytest.fixture
def rows(read):
    def rows(text, settings):
        table, faults, _ = read(text, settings)
        assert faults == []
        return rows_of(table)

    return rows


@pytest.mark.parametrize(
    "text",
    [
        "age,factor\n18-24,1.5\n25+,0.875",
        "\ufeff Age , Factor \r\n 18-24 , 1.5 \r\n\r\n25+,0.875\r\n,\r\n",
        "Age\nFiled 2027,\n\nAge,Factor\n18-24,1.5\n25+,0.875\n",
        "age;factor\n18-24;1,5\n25+;0,875\n",
        "sep=;\nage;factor\n18-24;1.5\n25+;0.875\n",
        'age,factor\n18-24,"1,5"\n25+,"0,875"\n',
        "age\tfactor\n18-24\t150%\n25+\t87.5%\n".encode("utf-16"),
        "age,factor\n18-24,1.5,\n25+,0.875,\n",
        ",,\n,age,factor\n,18-24,1.5\n,25+,0.875\n",
        "age,factor\n18-24,1.5\n25+,0.875\n18 – 24,1.50\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(rows, text):
    assert rows(text, AGE) == AGE_ROWS


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("18-24,1.5\n25+,0.875", f"{AGE}\nheader: [age, factor]", AGE_ROWS),
        ("x,y,age,f\n1,2,18-24,1.5\n3,4,25+,0.875\n5,6,7,8", f"{AGE}\ncells: C1:D3", AGE_ROWS),
        ("age,f\n18-24,1.5\n25+,0.875\nNote 1: see page 4,\nTotal,2", f"{AGE}\nskip: [Note..., Total]", AGE_ROWS),
        ("age,f\n18 to 24 years,1.5\n25 years+,0.875", AGE.replace("range", "range, unit: years"), AGE_ROWS),
        ('k,v\nNO,"$1,000"\n01001,20K\n2027.10,(5)', "keys: [k]", [("NO", 1000), ("01001", 20000), ("2027.10", -5)]),
        ("k,v\nA,included\nB,$35", "keys: [k]\nreplace: {Included: 0}", [("A", 0), ("B", 35)]),
        ("k,v\n$80,7", "keys: {k: {type: number, scale: 1000}}\nvalues: {v: {scale: 1%}}", [("80000", 0.07)]),
        ("k,v\n1001.0,1\n90210.0,2", "keys: {k: {digits: 5}}", [("01001", 1), ("90210", 2)]),
        ("k,v\n4.0,1", "keys: {k: {type: integer}}", [("4", 1)]),
        ("k,v\nYes,1\nno,2", "keys: {k: {type: boolean}}", [("true", 1), ("false", 2)]),
        ('k,v\n"KY, WV",1', "keys: {k: {split: ','}}", [("KY", 1), ("WV", 1)]),
        ('k,v\nA,1\n"All\n Other",2', "keys: {k: {replace: {All Other: '*'}}}", [("A", 1), ("*", 2)]),
        ("k,v\nSW1*,1\n*,2", "keys: {k: prefix}", [("SW1", 1), ("*", 2)]),
        ("a,b,v\nX,1,1\n,2,2", "keys: {a: {fill_down: true}, b: exact}", [("X", "1", 1), ("X", "2", 2)]),
        ("k,v\nA,North", "keys: [k]\nvalues: {v: {type: text}}", [("A", "North")]),
        ("k;v\nA;1,250", "keys: [k]\ndecimal: ','", [("A", 1.25)]),
        ("k,v\n01/02/2027,1\n31/03/2027,2", "keys: {k: {type: date}}", [("2027-02-01", 1), ("2027-03-31", 2)]),
        ("k,v\n1/2/2027+,1", "keys: {k: {type: date, match: range, date_order: mdy}}", [("[2027-01-02,inf)", 1)]),
        ("Policy Fee\n$50", "{}", [(50,)]),
        (
            "lo,hi,v\n0,9,1\n10,,2",
            "keys: {k: {type: number, match: range, low: lo, high: hi, bands: up_to_next}}",
            [("[0,10)", 1), ("[10,inf)", 2)],
        ),
        ("lo,v\n10,2\n0,1", "keys: {k: {type: number, match: range, low: lo}}", [("[10,inf)", 2), ("[0,10)", 1)]),
        ("hi,v\n5,1\n9,2", "keys: {k: {type: number, match: range, high: hi}}", [("(-inf,5]", 1), ("(5,9]", 2)]),
        (
            "Title,,\n,0-4,5+\nA,1,2\nB,3,4",
            "keys: {k: {column: ''}, age: {across: true, type: integer, match: range}}",
            [("A", "[0,4]", 1), ("A", "[5,inf)", 2), ("B", "[0,4]", 3), ("B", "[5,inf)", 4)],
        ),
        (
            "k,Frame,Masonry,Notes\n1,2,3,new",
            "keys: {k: exact, wall: {across: true, columns: [Frame, Masonry]}}",
            [("1", "Frame", 2), ("1", "Masonry", 3)],
        ),
        (
            "k,v\n1,0.1\n2,0.2\nEach 5 more,0.1",
            "keys: {k: {type: number, match: interpolate, additional: {Each 5 more: 5}}}",
            [("1", 0.1), ("2", 0.2), ("7", 0.3)],
        ),
    ],
)
def test_declared_layouts(rows, text, settings, expected):
    assert rows(text, settings) == expected


@pytest.mark.parametrize(
    ("text", "settings", "fault"),
    [
        ("age,f\n18-24,1.5x", AGE, "t.csv, cell B2: '1.5x' is not a number"),
        ("age,f\n18-24,Included", AGE, "cell B2: 'Included' is not a number; say what it means with replace"),
        ("age,f\n18-24,#N/A", AGE, "cell B2: '#N/A' is a spreadsheet error"),
        ("age,f\n18-24,nan", AGE, "cell B2: 'nan' is not a number"),
        ("age,f\n18-24,1e999", AGE, "cell B2: '1e999' is"),
        ("age,f,g\n18-24,,1", AGE, "cell B2: is blank"),
        ("age,f\n,1", AGE, "cell A2: is blank"),
        ("age,f\n18-24,20%\n25+,15", AGE, "cell B3: '15' has no %"),
        ("age,f\n18-24,20%", f"{AGE}\nvalues: {{f: {{scale: 0.01}}}}", "scale would apply twice"),
        ("age;f\n18-24;1,250", AGE, "cell B2: '1,250' could be 1250 or 1.250"),
        ('age,f\n18-24,"1,250"', AGE, "cell B2: '1,250' could be 1250 or 1.250"),
        ('age,f\n18-24,"1,5"\n25+,0.9', AGE, "cell B2: '1,5' is not a number where the decimal mark is '.'"),
        ("age,f\n18-24,1\n25+,$1,000", AGE, "t.csv, row 3: has 3 cells, but the header has 2"),
        ("age,f,note\n18-24,1,\n25+,$1,000,", f"{AGE}\nvalues: f", "row 3: has 4 cells, but the header has 3"),
        ("age,f,g\n18-24,1,2\n25+,2", f"{AGE}\nvalues: f", "row 3: has 2 cells, but the header has 3"),
        ("age,f\n18-24,1\nSource: filing,", AGE, "row 3: has nothing but 'Source: filing'"),
        ("age,f\n18-24,1\nage,f\n25+,2", AGE, "row 3: repeats the header"),
        ("age,f\n18-24,1", f"{AGE}\nskip: Total", "has no row to skip that starts with 'Total'"),
        ("ages,f\n18-24,1", AGE, "row 1: has no column 'age'; did you mean 'ages'?"),
        ("18-24,1\n25+,2", AGE, "if the file has no header"),
        ("age,f\n18-24,1", f"{AGE}\nheader: [age, f]", "row 1: is a header already"),
        ("age,f,f\n18-24,1,2", f"{AGE}\nvalues: f", "row 1: has 2 columns 'f'"),
        ("age,f\n", AGE, "has no rows under it"),
        (
            "a,b,c,v\n" + ("/".join("x" * 200) + ",") * 3 + "1",
            "keys: {a: &many {split: /}, b: *many, c: *many}",
            "row 2: takes the table past 2,000,000 rows",
        ),
        ("k,v\n01/02/2027,1", "keys: {k: {type: date}}", "cell A2: '01/02/2027' could be 2027-01-02 or 2027-02-01"),
        ("k,v\nNorth\u200b,1", "keys: [k]", "has an invisible character"),
        ("", AGE, "t.csv: is empty"),
        ("age,f\n18-24,1", AGE.replace("integer", "number"), "row 2: does not say where"),
        ("age,f\n18-24,1", AGE.replace("range", "range, scale: 1000"), "just above 24000"),
        ("age,f\n18-24,1", AGE.replace("range", "exact"), "cell A2: '18-24' is a band, which needs match: range"),
        ("k,v\n1001.0,1", "keys: [k]", "cell A1: codes such as '1001.0' were saved as numbers"),
        ("k,v\n1001,1\n90210,2", "keys: [k]", "cell A1: codes such as '1001' may have lost leading zeros"),
        ("k,v\n8.09E+10,1", "keys: {k: {digits: 12}}", "cell A2: '8.09E+10' is a code in scientific notation"),
        ("k,v\n1,1", "keys: {k: {type: number, match: interpolate, additional: {More: 5}}}", "has no row 'More'"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_with_its_place(read, text, settings, fault):
    assert fault in "\n".join(map(str, read(text, settings).faults))


def test_every_bad_cell_is_listed_and_the_good_rows_are_kept(read):
    table, faults, _ = read("Title\nage,f\n18-24,x\nold,2\n25+,3", AGE)
    assert sorted(fault.path for fault in faults) == ["t.csv, cell A4", "t.csv, cell B3"]
    assert table.file_rows == (5,)


def test_refused_cells_and_fallbacks_reach_the_plan(read):
    table, faults, _ = read("k,a,b\nA,N/A,1\nB,2,", "keys: [k]\nrefuse: [n/a, '']\nfallback: 110%")
    assert faults == []
    assert [(column.blanks, column.fallback) for column in table.columns] == [((0,), "1.1"), ((1,), "1.1")]


def test_an_excel_sheet_keeps_its_numbers_and_names_its_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this manual"])
    sheet = book.create_sheet("Zones")
    sheet["B2"] = "Zone factors"
    for row in [["Zone", "Start", "Factor"], [7, date(2027, 1, 1), 1.125], [None, date(2027, 7, 1), 1 / 3]]:
        sheet.append([None, *row])
    sheet.append([None, 8, date(2027, 1, 1), None])
    sheet.append([None, 9, date(2027, 1, 1), "1,250"])
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "t.xlsx")
    table, faults, _ = read_file(tmp_path / "t.xlsx", "keys: {zone: exact, start: {type: date}}")
    assert rows_of(table) == [("7", "2027-01-01", 1.125), ("7", "2027-07-01", 0.333333333333333)]
    assert [fault.path for fault in faults] == ["t.xlsx, sheet Zones, cell D6", "t.xlsx, sheet Zones, cell D7"]


def test_settings_are_built_on_import():
    """Built on first use, they crash Python 3.13.0, which the other tests would show only on that release."""
    script = "from exporter.tables.layout import ValueLayout; assert ValueLayout.__pydantic_complete__"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_workbooks_formats_do_not_hide_zeros_or_a_percentage(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Notes", "Zip", "Load", "Fee"], [None, 1001, 0.05, 5], [None, "*", 0.1, 10]]:
        book.active.append(row)
    for cell, number_format in {"B2": "00000", "C2": "0.0%", "D2": '0"%"'}.items():
        book.active[cell].number_format = number_format
    book.save(path := tmp_path / "t.xlsx")
    _, faults, _ = read_file(path, "{cells: 'B1:D3', keys: [zip], values: {load: {scale: 1%}, fee: {scale: 1%}}}")
    assert [(fault.path[-2:], fault.message.split(",")[0][:23]) for fault in faults] == [
        ("B2", "shows 01001 but holds t"),
        ("C2", "'5%' has a % of its own"),
    ]
    table, faults, _ = read_file(
        path, "{cells: 'B1:D3', keys: {zip: {digits: 5}}, values: {load: {}, fee: {scale: 1%}}}"
    )
    assert (faults, rows_of(table)) == ([], [("01001", 0.05, 0.05), ("*", 0.1, 0.1)])
