"""Review and shaping of a model once a manual has bound its exposure, made it optional or clipped its variables."""

import re
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
from exporter import ExportError
from exporter.review.report.observations import observe
from rating_engine.plan.checks.plans import check_plan
from tests.exporter.shaping.plans import plan_of, term, term_of

pytestmark = pytest.mark.filterwarnings("ignore:.*never used")

random = np.random.default_rng(0)
SIZE = 3000
BOOK = pd.DataFrame(
    {
        "area": random.choice(list("ABC"), SIZE),
        "car_age": random.integers(0, 30, SIZE),
        "years": random.uniform(0.1, 1, SIZE),
        "covered": random.random(SIZE) < 0.5,
    }
)
BOOK["town"] = BOOK.area + random.integers(0, 9, SIZE).astype(str)
BOOK["claims"] = random.poisson(BOOK.years * 0.3)
BOOK["paid"] = BOOK.claims * random.gamma(2, 500, SIZE)
BOOK["months"] = 12
OPTIONAL = BOOK.assign(
    claims=BOOK.claims * BOOK.covered,
    limit=BOOK.covered * 5000,
    excluded=1 - BOOK.covered,
    package=np.where(BOOK.covered, "full", "basic"),
    cars=[[{"insured": False}, {"insured": bool(covered)}] for covered in BOOK.covered],
)


@cache
def fit(formula="claims ~ area", covered_only=False):
    rows = BOOK[BOOK.covered] if covered_only else BOOK
    fitted = smf.glm(formula, rows, family=sm.families.Poisson(), exposure=rows.years).fit()
    return exporter.export(fitted, rows, name="f", exposure="years", quiet=True)


def build(
    folder, model, inputs="area: text", steps="premium: 'round(f * 1000, 2)'", bound="years: 1", name="f", more=""
):
    model.save(folder / "f.json")
    (folder / "plan.yaml").write_text(
        f"name: m\ninputs: {{{inputs}}}\nmodels: {{{name}: {{file: f.json, inputs: {{{bound}}}}}}}\n"
        f"steps: {{{steps}}}\n{more}"
    )
    return exporter.build(folder / "plan.yaml")


def ratio(plan, rows, actual="claims", exposure=None, name="f"):
    """A Poisson fit balances on its own rows, so the right answer is 1."""
    outcomes = observe(check_plan(plan), rows, {name: actual}, exposure, None)[name].outcomes
    return outcomes.actual.sum() / outcomes.expected.sum()


def test_the_report_takes_part_years_and_leaves_out_policies_without_the_cover(tmp_path):
    steps = "premium: 'round(f * 1000 if covered else 0, 2)'"
    plan = build(tmp_path, fit(covered_only=True), "area: text, covered: boolean", steps)
    exporter.report(plan, tmp_path / "report.html", OPTIONAL, actual={"f": "claims"})
    text = re.sub("<[^>]+>", " ", (tmp_path / "report.html").read_text())
    assert re.search(r"Actual / expected\s+([\d.]+)", text)[1] == "1.000"
    assert f"{(~BOOK.covered).sum():,} rows do not have the cover" in text


@pytest.mark.parametrize("bound", ["years: 1", "years: 0.5", "years: months / 24"])
def test_each_rows_exposure_replaces_the_term_that_is_quoted(tmp_path, bound):
    plan = build(tmp_path, fit(), "area: text, months: integer", bound=bound)
    renamed = BOOK.rename(columns={"years": "earned"})
    assert ratio(plan, BOOK) == pytest.approx(1)
    assert ratio(plan, renamed, exposure="earned") == pytest.approx(1)
    assert ratio(plan, renamed, exposure=1) == pytest.approx(BOOK.years.mean(), rel=0.01)
    assert ratio(plan, BOOK, exposure="years", name="premium") == pytest.approx(1e-3, rel=1e-4)
    with pytest.raises(ExportError, match="no column 'years'"):
        ratio(plan, renamed)
    with pytest.raises(ExportError, match="name the column of exposures for 'premium'"):
        ratio(plan, BOOK, name="premium")


@pytest.mark.parametrize("offset", ["log(1)", "0", "log(1) + log(ncd)", "log(365 / 365)"])
def test_a_fixed_exposure_of_no_known_column_is_refused(offset):
    plan, rows = plan_of({"ncd": "number"}, intercept=np.log(0.3), offset=offset), BOOK.assign(ncd=1.0)
    with pytest.raises(ExportError, match="name the column of exposures"):
        ratio(plan, rows, name="m")
    assert ratio(plan, rows, exposure="years", name="m") == pytest.approx(BOOK.claims.sum() / BOOK.years.sum() / 0.3)


@pytest.mark.parametrize(
    ("inputs", "steps"),
    [
        ("covered: boolean", "premium: f * 1000 * covered + 20"),
        ("covered: boolean", "cost: f * 1000, premium: 'max(cost if covered else 0, 250)'"),
        ("covered: boolean", "flag: 1 if covered else 0, cost: f * flag, total: 300 if cost < 1 else cost * 300"),
        ("limit: number", "premium: f * (limit / 1000)"),
        ("limit: number", "premium: 'min(f * 1000, limit)'"),
        ("limit: number", "premium: 0 if limit == 0 else f"),
        ("excluded: integer", "premium: f * (1 - excluded)"),
        ("package: text", "premium: f * share"),
        ("cars: {fields: {insured: boolean}}", "premium: sum(f for car in cars if car.insured)"),
        ("cars: {fields: {insured: boolean}}", "each cars: {cost: f if insured else 0}, premium: sum(cars.cost)"),
        ("cars: {fields: {insured: boolean}}", "each cars: {cost: f * insured}, premium: sum(c.cost for c in cars)"),
        ("cars: {fields: {insured: boolean}}", "each cars: {cost: f * insured}"),
    ],
)
def test_every_way_of_writing_an_optional_cover(tmp_path, inputs, steps):
    table = "tables: {share: {keys: [package], rows: [[package, share], [basic, 0], [full, 1]]}}" * ("share" in steps)
    plan = build(tmp_path, fit(covered_only=True), f"area: text, {inputs}", steps, more=table)
    assert ratio(plan, OPTIONAL) == pytest.approx(1)


def test_a_book_needs_no_column_that_cannot_take_the_cover_away(tmp_path):
    inputs = "area: text, young: boolean, fee: number, load: {type: number, min: 1}"
    plan = build(tmp_path, fit(), inputs, "premium: 'max(f * 2 if young else f, 0.3) * load + fee'")
    assert ratio(plan, BOOK) == pytest.approx(1)


def test_credibility_takes_the_same_exposure_and_cover(tmp_path):
    plan = build(tmp_path, fit(covered_only=True), "area: text, covered: boolean", "premium: f if covered else 0")
    rows = OPTIONAL.assign(town=OPTIONAL.town.where(BOOK.covered))
    built = exporter.credibility(plan, "town", rows, actual="claims", k=20)
    alone = exporter.credibility(fit(covered_only=True), "town", BOOK[BOOK.covered], actual="claims", k=20)
    assert term_of(built, "town").coefficients == pytest.approx(term_of(alone, "town").coefficients)
    assert built.models[0].offset == plan.models[0].offset


@pytest.mark.parametrize("family", ["Gamma", "Gaussian", ""])
def test_a_severity_needs_its_claim_counts(family):
    plan = plan_of(
        {"area": "text"},
        term("area", [0, 0, 0], levels={"values": list("ABC")}),
        intercept=np.log(BOOK.paid.sum() / BOOK.claims.sum()),
    )
    plan = plan.replace(models=[plan.models[0].replace(source={"family": family})])
    assert ratio(plan, BOOK, "paid", "claims", "m") == pytest.approx(1)
    single = BOOK[BOOK.claims == 1]
    assert ratio(plan, single, "paid", 1, "m") == pytest.approx(1, abs=0.05)
    for exposure in (None, "years", 1):
        with pytest.raises(ExportError, match="each row's number of claims"):
            ratio(plan, BOOK, "paid", exposure, "m")


@pytest.mark.parametrize(
    ("formula", "inputs", "bound", "ends"),
    [
        ("np.minimum(car_age, 20)", "car_age: {type: integer, min: 0}", "", (0, 32)),
        ("np.minimum(car_age, 20)", "car_age: integer", "", (0, 32)),
        ("np.clip(car_age, 3, 12)", "car_age: integer", "", (0, 32)),
        ("np.minimum(car_age, 20)", "built: integer", "car_age: 2027 - built", (0, 32)),
        ("car_age", "built: integer, now: integer", "car_age: 'clip(now - built, 2, 25)'", (2, 25)),
        ("car_age", "car_age: {type: integer, min: 0}", "", (0, 32)),
    ],
)
def test_the_manual_lists_a_variable_over_its_real_range(tmp_path, formula, inputs, bound, ends):
    exporter.manual(
        build(tmp_path, fit(f"claims ~ {formula}"), inputs, bound=f"years: 1, {bound}"), tmp_path / "m.xlsx"
    )
    (sheet,) = (sheet for sheet in openpyxl.load_workbook(tmp_path / "m.xlsx") if "car_age" in sheet.title)
    assert [row[0] for row in sheet.values][4:] == list(map(str, range(ends[0], ends[1] + 1)))


@pytest.mark.parametrize("name", [None, "f", "renamed"])
@pytest.mark.filterwarnings("ignore:The levels of")
def test_credibility_respects_a_selection(tmp_path, name):
    plan = exporter.override(fit(), "area", {"B": 1.5})
    plan = build(tmp_path, plan, steps=f"premium: {name}", name=name) if name else plan
    by_town = exporter.credibility(plan, "town", BOOK, actual="claims", complement="area")
    assert exporter.relativity(by_town, "area", "B", "A") == pytest.approx(1.5)
    with pytest.raises(ExportError, match="area, which was selected by hand"):
        exporter.credibility(by_town, "area", BOOK, actual="claims")
    replaced = exporter.credibility(plan, "area", BOOK, actual="claims", replace_selections=True)
    assert "selections in area are discarded" in replaced.history[-1].description
    again = exporter.credibility(replaced, "area", BOOK, actual="claims")
    assert exporter.relativity(again, "area", "B", "A") < 1.2


def test_a_selection_that_only_the_history_records_is_respected():
    for chosen in (exporter.cap(fit(), "area", high=1.01), exporter.group_levels(fit(), "area", [["A", "B"]], BOOK)):
        with pytest.raises(ExportError, match="selected by hand"):
            exporter.credibility(chosen.replace(models=fit().models, cases=()), "area", BOOK, actual="claims")


@pytest.mark.filterwarnings("ignore:The levels of")
def test_a_path_serves_wherever_a_plan_does(tmp_path):
    plan, other = fit("claims ~ area + car_age"), fit()
    plan.save(path := tmp_path / "a.json")
    other.save(second := str(tmp_path / "b.pb"))
    for operation in (
        lambda a, b: exporter.smooth(a, "car_age", BOOK),
        lambda a, b: exporter.band(a, "car_age"),
        lambda a, b: exporter.credibility(a, "town", BOOK, actual="claims", complement=b),
        lambda a, b: exporter.group_levels(b, "area", [["A", "B"]], BOOK),
        lambda a, b: exporter.override(a, "area", {"B": 2}),
        lambda a, b: exporter.cap(a, "area", low=1),
        lambda a, b: exporter.rebase(a, "area", "B"),
        lambda a, b: exporter.rebalance(a, BOOK, b),
        lambda a, b: exporter.relativity(a, "area", "A", "B"),
        lambda a, b: exporter.impact(a, b, BOOK),
        lambda a, b: exporter.report(b, tmp_path / "report.html"),
        lambda a, b: exporter.manual(a, tmp_path / "manual.xlsx"),
        exporter.diff,
    ):
        assert operation(path, second) == operation(plan, other)
    with pytest.raises(ExportError, match="not a DataFrame"):
        exporter.diff(BOOK, plan)


def test_a_rate_is_not_set_against_part_years_until_their_exposure_is_named():
    rows = BOOK.assign(rate=BOOK.claims / BOOK.years)
    rate = smf.glm("rate ~ area", rows, family=sm.families.Poisson(), var_weights=rows.years).fit()
    plan = exporter.export(rate, rows, name="f", quiet=True)
    with pytest.raises(ExportError, match="it may predict a rate"):
        ratio(plan, rows)
    assert ratio(plan, rows, exposure="years") == pytest.approx(1)
    assert ratio(plan, rows, exposure=1) == pytest.approx(rows.years.mean(), rel=0.01)
    counts = smf.glm("claims ~ area", rows, family=sm.families.Poisson()).fit()
    assert ratio(exporter.export(counts, rows, name="f", quiet=True), rows) == pytest.approx(1)


def test_years_are_not_taken_for_claim_counts():
    rows = BOOK[BOOK.claims == 1]
    fitted = smf.glm("paid ~ area", rows, family=sm.families.Gamma(sm.families.links.Log())).fit()
    with pytest.raises(ExportError, match="number of claims"):
        ratio(exporter.export(fitted, rows, name="f", quiet=True), rows, "paid", "years")


def test_a_group_in_a_built_plan_keeps_the_total_of_the_covered_policies(tmp_path):
    plan = build(tmp_path, fit(covered_only=True), "area: text, covered: boolean", "premium: f * covered")
    assert ratio(exporter.group_levels(plan, "area", [["A", "B"]], OPTIONAL), OPTIONAL) == pytest.approx(1)


def test_an_exposure_is_never_counted_twice():
    claims = BOOK.claims.sum()
    assert exporter.impact(fit(), fit(), BOOK, exposure="years").overall.old == pytest.approx(claims)
    assert ratio(exporter.rebalance(fit(), BOOK, 2 * claims, exposure="years"), BOOK) == pytest.approx(0.5)
    priced = exporter.combine([fit()], name="p", steps={"premium": "f * 1000"})
    with pytest.raises(ExportError, match="would count it twice"):
        exporter.impact(priced, priced, BOOK, exposure="years")


def test_a_curve_over_a_step_is_listed_over_the_range_that_it_was_fitted_on(tmp_path):
    steps = "car_age: 'years(made, start)', premium: f * 1000"
    exporter.manual(build(tmp_path, fit("claims ~ car_age"), "made: date, start: date", steps), tmp_path / "m.xlsx")
    listed = [row[0] for row in openpyxl.load_workbook(tmp_path / "m.xlsx")["f_by_car_age"].values]
    assert set(map(str, range(30))) <= set(listed)
    assert "-1" not in listed
