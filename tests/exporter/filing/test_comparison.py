"""The rate manual's exhibits show every change of rates, and none that is only a change of form."""

import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
import rating_engine
from examples.synthetic import motor_book
from tests.exporter.shaping.plans import plan_of, term

BOOK = motor_book(6000, seed=3)
YEARS = {"levels": {"values": ["2025", "2026", "2027"]}}


@cache
def fitted(formula):
    fit = smf.glm(f"claim_count ~ {formula}", BOOK, family=sm.families.Poisson(), exposure=BOOK["exposure"]).fit()
    return exporter.export(fit, BOOK, name="m", exposure="exposure", quiet=True)


@pytest.fixture
def sheet(tmp_path):
    def written(name, plan, **options):
        exporter.manual(plan, csv=tmp_path / "tables", **options)
        return pd.read_csv(tmp_path / "tables" / f"{name}.csv")

    return written


@pytest.fixture
def built(tmp_path):
    def build(text):
        (tmp_path / "plan.yaml").write_text(f"name: test\n{text}", "utf-8")
        return exporter.build(tmp_path)

    return build


FORMS = {
    "as fitted": lambda plan: plan,
    "rounded": lambda plan: exporter.round_relativities(plan, 6),
    "at North": lambda plan: exporter.round_relativities(plan, 6, base={"region": "North", "fuel": "Electric"}),
    "at West": lambda plan: exporter.round_relativities(plan, 6, base={"region": "West"}),
}


@pytest.mark.parametrize("new", FORMS)
@pytest.mark.parametrize("old", FORMS)
def test_the_same_prices_on_other_bases_show_no_change(sheet, old, new):
    current = FORMS[old](fitted("region * fuel"))
    selected = FORMS[new](fitted('C(fuel, Treatment("Petrol")) * C(region, Treatment("South"))'))
    changes = sheet("comparison", selected, current=current)["Change"]
    assert changes.tolist() == [0] * (1 + 5 + 3 + 15)


def test_a_curves_interaction_on_another_base_shows_no_change_and_the_rates_as_filed(sheet):
    bases = {"age": 30, "fuel": "Diesel"}, {"age": 60, "fuel": "Petrol"}
    current, selected = (exporter.round_relativities(fitted("age * fuel"), 6, base=at, whole=["age"]) for at in bases)
    rows = sheet("comparison", selected, current=current)
    assert set(rows["Change"]) == {0}
    filed = next(table for table in current.tables if table.name == "m_by_fuel").columns[0].numbers
    assert rows.loc[rows["Table"] == "m_by_fuel", "Current"].tolist() == list(filed)


def test_an_interaction_of_levels_is_1_along_the_bases_that_were_given(sheet):
    plan = FORMS["at North"](fitted("region * fuel"))
    rows = sheet("m_by_region_and_fuel", plan)
    assert rows.query("region == 'North' or fuel == 'Electric'")["relativity"].tolist() == [1] * 7
    before, after = (rating_engine.load(each).score(BOOK)["m"] for each in (fitted("region * fuel"), plan))
    np.testing.assert_allclose(after, before, rtol=1e-4)


@pytest.mark.parametrize("of", ["2026", "year"])
@pytest.mark.parametrize("form", ["as fitted", "rounded"])
def test_a_pinned_year_is_in_the_base_rate(sheet, form, of):
    def pinned(year):
        steps = [{"name": "year", "formula": year}, {"name": "premium", "formula": "m * 1000"}]
        terms = term("year", [0, 0.1, 0.3], of.replace("2026", year), **YEARS), term("x", [0, 0.2], **levels)
        return FORMS[form](plan_of({"x": "text"}, *terms, steps=steps, outputs=["premium"]))

    levels = {"levels": {"values": ["A", "B"]}}
    rows = sheet("comparison", pinned("2027"), current=pinned("2026"))
    assert rows["Table"].tolist() == ["m_base_rate", "m_by_x", "m_by_x"]
    assert rows.loc[0, ["Current", "Selected"]].tolist() == pytest.approx([math.exp(0.1), math.exp(0.3)], abs=1e-4)
    assert rows["Change"].tolist() == [0.221, 0, 0]


def test_an_interaction_with_a_pinned_year_lists_only_that_year(sheet):
    axes = [{"of": "2026", **YEARS}, {"of": "x", "levels": {"values": ["A", "B"]}}]
    both = {"name": "both", "axes": axes, "coefficients": np.log([1, 1, 1, 1.25, 1, 1.5]).tolist()}
    plan = exporter.round_relativities(plan_of({"x": "text"}, both))
    assert sheet(plan.tables[1].name, plan).values.tolist() == [[2026, "A", 1], [2026, "B", 1.25]]


@pytest.mark.parametrize("rounding", ["", "rounding: 3"])
def test_a_change_of_offset_is_listed(sheet, built, tmp_path, rounding):
    fitted("fuel").save(tmp_path / "m.json")
    text = "inputs: {fuel: text}\nmodels:\n  m: {file: m.json, inputs: {exposure: 1}}\nsteps: {premium: m * 3000}\n"
    current, selected = built(text), built(text.replace("exposure: 1", "exposure: 1.08") + rounding)
    assert sheet("changed_steps", selected, current=current).values.tolist() == [
        ["m", "its tables", "its tables × 1.08"]
    ]


@pytest.mark.parametrize(
    ("was", "now", "name", "words"),
    [
        ("of: age", "of: age - 3", "table f", "a is age - 3."),
        ("above: constant", "above: linear", "table f", "above the last, the line continues"),
        ("30", "35", "default age", "35"),
    ],
)
def test_a_change_to_how_a_table_is_read_is_listed(sheet, built, was, now, name, words):
    text = """\
inputs: {age: {type: integer, default: 30}}
tables:
  f:
    keys: {a: {of: age, match: interpolate, below: constant, above: constant}}
    rows: [[a, f], [20, 1.5], [40, 1]]
steps: {premium: 100 * f}
"""
    ((changed, before, after),) = sheet("changed_steps", built(text.replace(was, now)), current=built(text)).values
    assert (changed, words in str(before), words in str(after)) == (name, False, True)


def test_an_end_band_is_compared_midway_to_its_variables_limit(sheet):
    plan = plan_of({"x": {"type": "number", "min": 0, "max": 40}}, term("x", [0, 0.02], polynomial={"degree": 1}))
    selected = exporter.round_relativities(plan, 4, edges={"x": [0, 4, 10, 40]}, base={"x": 7})
    rows = sheet("comparison", selected, current=plan)[1:]
    assert rows["Level"].tolist() == ["under 4", "4 to under 10", "10 and over"]
    assert rows["Current"].tolist() == pytest.approx(np.exp(0.02 * (np.array([2, 7, 25]) - 7)), abs=1e-4)
