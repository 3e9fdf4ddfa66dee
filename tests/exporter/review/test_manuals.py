import math

import openpyxl
import pytest
from scipy.interpolate import BSpline

import exporter
from tests.exporter.shaping.plans import MILEAGE_EFFECTS, MILEAGE_KNOTS, book, fleet_plan, plan_of, priced_plan, term


def sheets(plan, tmp_path):
    exporter.manual(plan, tmp_path / "manual.xlsx")
    return openpyxl.load_workbook(tmp_path / "manual.xlsx")


def rows(sheet):
    return list(sheet.iter_rows(min_row=5, values_only=True))


def test_a_policy_can_be_priced_from_the_manual_alone(tmp_path):
    workbook = sheets(exporter.rebase(priced_plan(), "region", "West"), tmp_path)
    factors = {name: {row[0]: row[1] for row in rows(workbook[f"m.{name}"])} for name in ("age", "region", "mileage")}
    base_rate = rows(workbook["Models"])[0][3]
    curve = BSpline(MILEAGE_KNOTS, MILEAGE_EFFECTS, 2)
    price = base_rate * factors["age"]["[21,25)"] * factors["region"]["South"] * factors["mileage"][12]
    assert price == pytest.approx(math.exp(-2.2 + 0.55 + 0.12 + curve(12)), rel=1e-14)
    assert [row[3] for row in rows(workbook["Curves"])] == MILEAGE_KNOTS + MILEAGE_EFFECTS
    assert rows(workbook["Steps"])[0][1] == "round(max(m * 2500, 120) + 25, 2)"
    assert rows(workbook["Changes"])[0][0] == "rebase"


def test_tables_and_rules_are_written(tmp_path):
    workbook = sheets(fleet_plan(), tmp_path)
    assert rows(workbook["rate"]) == [("A", 400), ("B", 500)]
    assert rows(workbook["Rules"]) == [("large", "count(cars) > 2", "decline", "Too many cars.")]


@pytest.mark.system
def test_postcodes_keep_their_zeros_and_show_their_credibility(tmp_path):
    plan = exporter.credibility(priced_plan(), "postcode", book(), actual="claim_count", k=50)
    postcode, _, _, z = rows(sheets(plan, tmp_path)["m.postcode"])[0]
    exposure = book().loc[book()["postcode"] == "01001", "exposure"].sum()
    assert (postcode, z) == ("01001", pytest.approx(exposure / (exposure + 50)))


def test_text_never_becomes_a_formula_and_awkward_names_get_sheets(tmp_path):
    levels = {"values": ["=1+1", "https://example.com", "{=A1}"]}
    names = ["a[b]:c/d'" * 5 + "1", "A[B]:C/D'" * 5 + "2"]
    workbook = sheets(plan_of({"x": "text"}, *(term(n, [0, 0, 0], "x", levels=levels) for n in names)), tmp_path)
    assert len(workbook.sheetnames) == 5
    assert not [cell for sheet in workbook for row in sheet for cell in row if cell.data_type == "f"]
    assert rows(workbook.worksheets[-1])[0][0] == "'=1+1"
