import csv
import math
from fractions import Fraction

import openpyxl
import pytest
from scipy.interpolate import BSpline

import exporter
from exporter import ExportError
from tests.exporter.filing.by_hand import Folder, Workbook, printed
from tests.exporter.shaping.plans import MILEAGE_EFFECTS, MILEAGE_KNOTS, book, fleet_plan, plan_of, priced_plan, term


def sheets(plan, tmp_path, **options):
    exporter.manual(plan, tmp_path / "manual.xlsx", **options)
    return printed(tmp_path / "manual.xlsx")


def with_rates(numbers, name="rate"):
    (table,) = (plan := fleet_plan()).tables
    table = table.replace(columns=[table.columns[0].replace(numbers=numbers)])
    return plan.replace(tables=[table, table.replace(name=name)][: 1 + (name != "rate")])


def test_a_model_that_was_not_rounded_is_printed_with_every_digit(tmp_path):
    remarks = exporter.manual(exporter.rebase(priced_plan(), "region", "West"), tmp_path / "manual.xlsx")
    assert remarks == ["Not rounded for filing, and so printed with every digit: m."]
    manual = Workbook(tmp_path / "manual.xlsx")
    price = float(manual.sheets["Models"][0]["Base rate"])
    for name, value in {"age": 22, "region": "South", "mileage": 12}.items():
        price *= float(manual.look_up(f"m_by_{name}", "relativity", **{name: value}))
    curve = BSpline(MILEAGE_KNOTS, MILEAGE_EFFECTS, 2)
    assert price == pytest.approx(math.exp(-2.2 + 0.55 + 0.12 + curve(12)), rel=1e-14)
    assert [float(row["Value"]) for row in manual.sheets["Curves"][2:]] == MILEAGE_KNOTS + MILEAGE_EFFECTS
    assert manual.formulas["premium"] == "round(max(m × 2500, 120) + 25, 2)"
    assert manual.sheets["Selections"][0]["Operation"] == "rebase"


def test_a_line_is_shown_from_a_base_within_its_data(tmp_path):
    bonus = {"type": "integer", "fitted_min": 50, "fitted_max": 150}
    plan = plan_of({"bonus": bonus}, term("bonus", [0, 0.02627], polynomial={"degree": 1}))
    shown = {row["bonus"]: float(row["relativity"]) for row in sheets(plan, tmp_path)["m_by_bonus"]}
    assert (shown["100"], shown["50"]) == (1, pytest.approx(math.exp(-50 * 0.02627)))


@pytest.mark.parametrize("numbers", [[0.1 + 0.2, 1 / 3], [1.23456789, 2], [1e-35, 123456789012.5], [-0.125, 1e15 + 1]])
def test_a_table_is_printed_with_all_the_digits_that_it_charges(tmp_path, numbers):
    found = sheets(with_rates(numbers), tmp_path, csv=tmp_path / "tables")
    for rows in (found["rate"], Folder(tmp_path / "tables").sheets["rate"]):
        assert [Fraction(row["rate"]) for row in rows] == [Fraction(repr(number)) for number in numbers]


def test_rules_and_changes_to_tables_and_steps_are_written(tmp_path):
    new = with_rates([400, 550])
    new = new.replace(steps=[new.steps[0], new.steps[1].replace(formula="sum(cars.car_premium) + 35")])
    found = sheets(new, tmp_path, current=fleet_plan())
    assert list(found["Rules"][0].values()) == ["large", "count(cars) > 2", "decline", "Too many cars."]
    assert list(found["Comparison"][-1].values()) == ["rate", "B", "500", "550", "+10.0%"]
    assert [row["Current"] for row in found["Changed steps"]] == ["sum(cars.car_premium) + 30"]


@pytest.mark.system
def test_postcodes_keep_their_zeros_and_show_their_credibility(tmp_path):
    plan = exporter.credibility(priced_plan(), "postcode", book(), actual="claim_count", k=50)
    first = sheets(plan, tmp_path)["m_by_postcode"][0]
    exposure = book().loc[book()["postcode"] == "01001", "exposure"].sum()
    assert (first["postcode"], first["Z"]) == ("01001", f"{exposure / (exposure + 50):.4f}")


def test_text_stays_text_and_long_names_get_sheets(tmp_path):
    levels = {"values": ["=1+1", "https://example.com", "{=A1}", "01001", 'a,"b"']}
    names = ["long_name_" * 5 + "x", "LONG_NAME_" * 5 + "X"]
    plan = plan_of(dict.fromkeys(names, "text"), *(term(name, [0] * 5, levels=levels) for name in names))
    exporter.manual(exporter.round_relativities(plan), tmp_path / "manual.xlsx", csv=tmp_path / "tables")
    workbook = openpyxl.load_workbook(tmp_path / "manual.xlsx")
    assert not [cell for sheet in workbook for row in sheet for cell in row if cell.data_type == "f"]
    for found in (printed(tmp_path / "manual.xlsx"), Folder(tmp_path / "tables").sheets):
        for name in names:
            (rows,) = (rows for title, rows in found.items() if title == f"m_by_{name[:40].strip('_')}")
            assert [next(iter(row.values())) for row in rows] == ["'=1+1", *levels["values"][1:]]


def test_a_folder_loses_only_the_files_of_an_earlier_manual(tmp_path):
    (tmp_path / "notes.csv").write_text("mine")
    exporter.manual(with_rates([1, 2], "spare"), csv=tmp_path)
    exporter.manual(fleet_plan(), csv=tmp_path)
    with (tmp_path / "contents.csv").open(encoding="utf-8") as file:
        listed = {row["file"] for row in csv.DictReader(file)}
    assert {path.name for path in tmp_path.iterdir()} == {*listed, "notes.csv"}
    with pytest.raises(ExportError, match=r"notes\.csv is not from an earlier"):
        exporter.manual(with_rates([1, 2], "notes"), csv=tmp_path)
    assert (tmp_path / "notes.csv").read_text() == "mine"


def test_current_rates_for_whole_numbers_hold_for_the_fractions_between_them(tmp_path):
    x = {"type": "number", "fitted_min": 1, "fitted_max": 3}
    plan = plan_of({"x": x}, term("x", [0, math.log(2)], polynomial={"degree": 1}), intercept=math.log(50))
    current = exporter.round_relativities(plan, whole=["x"], base={"x": 1})
    selected = exporter.round_relativities(plan, edges={"x": [1, 2.5, 3]}, base={"x": 2.7})
    rows = sheets(selected, tmp_path, current=current)["Comparison"]
    shown = {row["Level"]: (float(row["Current"]), float(row["Current, rebased"])) for row in rows}
    assert (shown["Base rate"], shown["2 to under 2.5"], shown["2.5 to under 3"]) == ((100, 200), (2, 1), (2, 1))


def test_a_table_says_to_choose_its_rows_before_interpolating(tmp_path):
    keys = [
        {"name": "value", "type": "number", "match": "interpolate", "cells": ["1", "9", "1", "9"]},
        {"name": "zone", "type": "text", "cells": ["A", "A", "*", "*"]},
    ]
    rate = {"name": "rate", "keys": keys, "columns": [{"name": "rate", "numbers": [1, 2, 3, 4], "fallback": "5"}]}
    plan = plan_of({"value": "number", "zone": "text"}, tables=[rate], steps=[{"name": "p", "formula": "rate"}])
    exporter.manual(plan, tmp_path / "manual.xlsx")
    note = openpyxl.load_workbook(tmp_path / "manual.xlsx")["rate"]["A2"].value
    assert "first for zone, then value." in note and "above the last, take “Any other”." in note


def test_a_curve_over_a_constant_is_listed_at_that_value(tmp_path):
    x = {"type": "number", "min": 3, "max": 3}
    plan = plan_of({"x": x}, term("x", [0, 0.1], polynomial={"degree": 1}))
    assert [row["x"] for row in sheets(plan, tmp_path)["m_by_x"]] == ["3"]
