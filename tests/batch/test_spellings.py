from datetime import date

import polars as pl
import pytest

from exporter.tables.sheets import read_sheet
from rating_engine.batch.formula_guard import safe_column, safe_text
from rating_engine.batch.sniffing import find_header
from rating_engine.batch.spellings import date_readings, number_readings, proven
from tests.batch.books import saved


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("1,250", 1250, 1.25),
        ("1,250.00", 1250, None),
        ("1.250,5", None, 1250.5),
        ("0,125", None, 0.125),
        ("1250,000", None, 1250),
        ("12,50,000", 1_250_000, None),
        ("-$1,000.5", -1000.5, None),
        ("(1 000)", -1000, -1000),
        ("1,5e3", None, 1500),
        *((text, None, None) for text in ("1,2,3", "1,25.0", "1 25", "1,000 000", "--1", "(-1)", "5%", "", "1e")),
    ],
)
def test_number_readings(text, point, comma):
    readings = {mark: float(plain) for mark, plain in number_readings(text).items()}
    assert (readings.get("."), readings.get(",")) == (point, comma)


def test_decimal_mark_is_what_the_cells_prove():
    columns = ["1,250", "2,5"], ["1,250", "x"], ["2,5", "2.5"]
    assert [proven(map(number_readings, cells)) for cells in columns] == [",", "", ""]


@pytest.mark.parametrize(
    "text", ["2027/4/3", "20270403", "3rd April 2027", "03APR2027", "Apr 3, 2027", "2027-04-03T00:00:00.000Z"]
)
def test_dates_that_need_no_order(text):
    assert date_readings(text) == {"dmy": date(2027, 4, 3), "mdy": date(2027, 4, 3)}


@pytest.mark.parametrize("text", ["3/4/27", "2027-02-30", "2027-04-03 10:00:00", "3 Foo 2027", "46480"])
def test_dates_with_no_reading(text):
    assert date_readings(text) == {}


def test_formulas_get_an_apostrophe_and_plain_numbers_do_not():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", " =1", "-", "-1\n=1", "\uff1d1"]
    others = ["+4", "-3", "-1,250.00", "-1e-3", "a=b", "", "'=1"]
    expected = [f"'{text}" for text in formulas] + others
    assert [safe_text(text) for text in formulas + others] == expected
    assert safe_column(pl.Series([*formulas, *others, None])).to_list() == [*expected, None]


def test_a_sheet_keeps_every_row_at_its_own_place_and_length(tmp_path):
    sheet = read_sheet(saved(tmp_path, "Age factors, 2027\n\nage;factor\n18;1,5\n25;1,2;x\n30;1\n"))
    rows = [list(row.cells) for row in sheet.rows]
    assert sheet.decimal == ","
    assert rows[:5] == [["Age factors, 2027"], [], ["age", "factor"], ["18", "1,5"], ["25", "1,2", "x"]]
    assert find_header(rows) == 2
