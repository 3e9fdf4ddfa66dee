"""The rate manual's exhibits show every change of rates, and none that is only a change of form."""

import math
from functools import cache
from itertools import permutations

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
BOOK["band"] = pd.cut(BOOK["age"], [17, 25, 40, 60, 99]).astype(str)
BINS = {"edges": [0, 1, 2], "closed": "left"}
YEARS = {"levels": {"values": ["2025", "2026", "2027"]}}


def poisson(formula):
    return smf.glm(f"claim_count ~ {formula}", BOOK, family=sm.families.Poisson(), exposure=BOOK["exposure"]).fit()


@cache
def fitted(formula):
    return exporter.export(poisson(formula), BOOK, name="m", exposure="exposure", quiet=True)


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


def test_an_interaction_with_a_pinned_year_is_in_the_other_variables_table(sheet):
    def pinned(year):
        axes = [{"of": year, **YEARS}, {"of": "x", "levels": {"values": ["A", "B"]}}]
        both = {"name": "both", "axes": axes, "coefficients": np.log([1, 1, 1, 1.25, 1, 1.5]).tolist()}
        return exporter.round_relativities(plan_of({"x": "text"}, both))

    rows = sheet("comparison", pinned("2027"), current=pinned("2026"))
    assert rows.values.tolist()[1:] == [["m_by_x", "A", 1, 1, 0], ["m_by_x", "B", 1.25, 1.5, 0.2]]


@pytest.mark.parametrize("curve", ["np.log(mileage)", "np.sqrt(mileage)", "bs(mileage, df=4)", "mileage"])
def test_a_pinned_curve_in_an_interaction_is_rounded_to_the_librarys_price(built, tmp_path, curve):
    fit = poisson(f"{curve} * fuel")
    exporter.export(fit, BOOK, name="m", exposure="exposure", quiet=True).save(tmp_path / "m.json")
    text = "inputs: {fuel: text}\nmodels:\n  m: {file: m.json, inputs: {exposure: 1, mileage: 8}}\nrounding: 6\n"
    rows = pd.DataFrame({"fuel": ["Diesel", "Electric", "Petrol"]})
    found = rating_engine.load(built(text + "steps: {premium: m}")).score(rows)["premium"]
    np.testing.assert_allclose(found, fit.predict(rows.assign(mileage=8.0)), rtol=1e-4)


@pytest.mark.parametrize("with_x", [False, True])
def test_a_pin_beyond_a_spline_keeps_its_note(with_x):
    axes = [{"of": "12", "bspline": {"degree": 1, "knots": [0, 0, 10, 10], "below": "linear", "above": "linear"}}]
    axes += [{"of": "x", "levels": {"values": ["A"]}}] * with_x
    plan = plan_of({"x": "text"}, {"name": "t", "axes": axes, "coefficients": [0.0, 0.5]})
    quote = rating_engine.load(exporter.round_relativities(plan)).quote({"x": "A"})
    assert float(quote["m"]) == pytest.approx(math.exp(0.6), rel=1e-3)
    assert [note.kind for note in quote.notes] == ["extrapolation"]


def test_a_missing_value_without_a_rate_does_not_take_that_of_unlisted_levels():
    levels = {"values": ["A", "B"], "unseen": "coefficient"}
    own = term("x", [0, 0.3, 0.1, 0], missing="coefficient", extra={"blanks": [3]}, levels=levels)
    plan = plan_of({"x": {"type": "text", "optional": True}}, own, format_version=2)
    scored = rating_engine.load(exporter.round_relativities(plan)).score(pd.DataFrame({"x": ["Z", None]}))
    assert (scored["m"][0], scored["status"][1]) == (1.105, "invalid")


@pytest.mark.parametrize("formula", ["band * np.log(mileage)", "age * fuel", "fuel + age:fuel"])
def test_a_fit_and_its_roundings_differ_by_no_more_than_their_bands(sheet, formula):
    plan = fitted(formula)
    forms = plan, exporter.round_relativities(plan, 5), exporter.round_relativities(plan, 5, data=BOOK)
    for current, selected in permutations(forms, 2):
        assert sheet("comparison", selected, current=current)["Change"].abs().max() < 0.04


def test_a_change_of_link_is_listed(sheet):
    product, total = (plan_of({"x": "number"}, term("x", [0, 1], bins=BINS), link=link) for link in ("log", "identity"))
    rows = sheet("changed_steps", total, current=product)
    assert rows.values.tolist() == [["m", "its tables", "the sum of its tables"]]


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


def test_a_base_that_rounding_chooses_need_not_be_a_level_of_the_interaction():
    x, y = ({"of": name, "levels": {"values": ["A", "B"]}} for name in "xy")
    both = {"name": "both", "axes": [x, y], "coefficients": [0.0, 0.0, 0.0, 0.123456]}
    main = term("x", [0, 2.1, 1.3], levels={"values": ["A", "B", "C"]})
    plan = exporter.round_relativities(plan_of({"x": "text", "y": "text"}, main, both), 6)
    found = rating_engine.load(plan).quote({"x": "B", "y": "B"})["m"]
    assert float(found) == pytest.approx(math.exp(2.223456), rel=1e-4)
