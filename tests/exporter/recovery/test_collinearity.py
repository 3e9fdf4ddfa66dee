import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import exporter
import rating_engine
from tests.exporter.sources.library_parity import assert_same_prices

pytestmark = pytest.mark.filterwarnings("ignore")

CHANCE = np.random.default_rng(0)
BOOK = pd.DataFrame(
    {
        "zone": CHANCE.choice(["N1", "N2", "S1", "S2"], 1500),
        "passed": CHANCE.integers(17, 30, 1500),
        "held": CHANCE.integers(0, 40, 1500),
        "n": CHANCE.poisson(0.5, 1500),
    }
)
BOOK = BOOK.assign(
    region=BOOK.zone.str[0],
    age=BOOK.passed + BOOK.held,
    passed_in=2027 - BOOK.held,
    zone_number=BOOK.zone.map({"N1": 101, "N2": 102, "S1": 103, "S2": 104}),
    young=BOOK.passed + BOOK.held < 25,
    density=BOOK.zone.map({"N1": 10.5, "N2": 300, "S1": 45, "S2": 2000}),
)


def check(plan, predict, broken):
    """No row of the data has a note, and a policy that breaks the relation has one with the library's price."""
    engine, odd = rating_engine.load(plan), BOOK.head(40).assign(**broken)
    assert engine.score(BOOK)["notes"].isna().all()
    is_changed = (odd != BOOK.head(40)).any(axis=1)
    assert engine.score(odd)["notes"].str.contains("collinear", na=False).tolist() == is_changed.tolist()
    assert_same_prices(plan, odd, predict(odd))


@pytest.mark.parametrize(
    ("formula", "broken"),
    [
        ("zone + region + age", {"region": "N"}),
        ("age + passed + held + zone", {"held": 5}),
        ("zone + np.log(density)", {"density": 300}),
        ("passed_in + held", {"passed_in": 2020}),
        ("zone + zone_number", {"zone_number": 101}),
        ("young + pd.cut(age, [0, 24.5, 50, 99])", {"young": True}),
        ("zone + region + age + I(age**2) + passed + held", {"region": "S", "passed": 20}),
    ],
)
def test_a_policy_that_breaks_a_relation_between_columns_is_noted(formula, broken):
    # Older statsmodels' default solver can give collinear columns coefficients of 1e12, which overflow once they part.
    fit = smf.glm(f"n ~ {formula}", BOOK, family=sm.families.Poisson()).fit(wls_method="pinv")
    check(exporter.export(fit, BOOK, quiet=True), fit.predict, broken)


def test_a_penalty_does_not_hide_the_relation():
    columns = ["zone", "region"]
    pipeline = make_pipeline(OneHotEncoder(), PoissonRegressor(alpha=1e-3)).fit(BOOK[columns], BOOK.n)
    check(exporter.export(pipeline, BOOK, quiet=True), lambda rows: pipeline.predict(rows[columns]), {"region": "N"})
    model = GeneralizedLinearRegressor(family="poisson", alpha=1e-3, formula="n ~ age + passed + held").fit(BOOK)
    check(exporter.export(model, BOOK, exposure=None, quiet=True), model.predict, {"age": 40})


@pytest.mark.parametrize("formula", ["zone + age + held", "age + I(2 * age) + zone", "region + np.log(density)"])
def test_no_term_is_added_where_no_policy_could_break_one(formula):
    plan = exporter.export(smf.glm(f"n ~ {formula}", BOOK, family=sm.families.Poisson()).fit(), BOOK, quiet=True)
    assert not any("collinear" in term.name for term in plan.models[0].terms)


@pytest.mark.parametrize("rows", [[1, 3, 5], slice(0, None, 7)], ids=["rare", "common"])
def test_a_relation_is_found_in_a_large_book_however_few_rows_show_it(rows):
    book = pd.concat([BOOK] * 30, ignore_index=True).assign(make="Other", fuel="Petrol")
    book.loc[book.index[rows], ["make", "fuel", "n"]] = "Volt", "Electric", 1
    fit = smf.glm("n ~ make + fuel + age", book, family=sm.families.Poisson()).fit()
    engine = rating_engine.load(exporter.export(fit, book, quiet=True))
    notes = engine.score(pd.DataFrame({"make": "Volt", "fuel": ["Electric", "Petrol"], "age": 40}))["notes"]
    assert notes.str.contains("collinear", na=False).tolist() == [False, True]
