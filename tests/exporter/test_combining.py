from decimal import Decimal

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
import rating_engine
from exporter import ExportError, builder
from rating_engine import PlanError, PolicyError
from rating_engine.plan.schema import Input
from tests.exporter.sources.conformance import training_rows
from tests.exporter.sources.fits.statsmodels_fits import poisson

DATA = training_rows()
CLAIMS = DATA[DATA.age.between(25, 70) & (DATA.region != "West")]


@pytest.fixture(scope="module")
def fits():
    gamma = sm.families.Gamma(sm.families.links.Log())
    severity = smf.glm("claim_amount ~ region + bs(age, df=4) + year + fuel", CLAIMS, family=gamma).fit()
    return poisson("region + bs(age, df=5) + C(year) + mileage", DATA), severity


@pytest.fixture(scope="module")
def plans(fits):
    return [
        exporter.export(fits[0], DATA, name="frequency", exposure="exposure", quiet=True),
        exporter.export(fits[1], CLAIMS, name="severity", quiet=True),
    ]


@pytest.fixture(scope="module")
def motor(plans):
    return exporter.combine(plans, name="motor", version="2027.01", steps={"cost": "frequency * severity"})


def test_both_models_keep_the_librarys_answers(fits, motor):
    scored = rating_engine.load(motor).score(CLAIMS)
    frequency, severity = fits[0].predict(CLAIMS, exposure=CLAIMS.exposure), fits[1].predict(CLAIMS)
    expected = np.column_stack([frequency, severity, frequency * severity])
    np.testing.assert_allclose(scored[["frequency", "severity", "cost"]], expected, rtol=1e-12)
    assert (motor.name, motor.version) == ("motor", "2027.01")


def test_a_policy_that_either_model_refuses_is_refused(motor):
    for change in ({"region": "West"}, {"age": 20}, {"year": 2024.5}):
        with pytest.raises(PolicyError, match=next(iter(change))):
            rating_engine.load(motor).quote(CLAIMS.iloc[0].to_dict() | change)


@pytest.mark.parametrize("place", [0, 1])
def test_each_models_own_cases_still_guard_it(motor, place):
    models = list(motor.models)
    models[place] = models[place].replace(intercept=models[place].intercept + 1e-9)
    sourced = [case for case in motor.cases if case.origin == "source"]
    with pytest.raises(PlanError, match=models[place].name):
        rating_engine.load(motor.replace(models=models, cases=sourced))


def test_outputs_may_hide_the_models(plans):
    joined = exporter.combine(
        plans, name="motor", steps={"premium": "round(frequency * severity, 2)"}, outputs=["premium"]
    )
    assert isinstance(rating_engine.load(joined).quote(CLAIMS.iloc[0].to_dict())["premium"], Decimal)
    assert any(case.expected for case in joined.cases)


def small(name, effect, **declared):
    inputs = [Input(name="x", type=effect.reads, **declared)] if declared else []
    return builder.plan(name, [effect], link="log", inputs=inputs)


LINE = builder.polynomial("x", [0, 0.1])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (small("b", builder.levels("x", {"A": 0})), "type is 'number' in a but 'text' in b"),
        (small("b", LINE, default="1"), "default is None in a but '1' in b"),
        (small("b", LINE, column="X"), "column is 'x' in a but 'X' in b"),
        (small("b", LINE, min=20.0), "is above max"),
        (small("b", builder.bins("x", [50, 60], [0], closed="left")), "no policy was found that they all accept"),
        (small("a", LINE), "two of the plans define 'a'"),
    ],
)
def test_plans_that_conflict_are_refused(other, message):
    with pytest.raises(ExportError, match=message):
        exporter.combine([small("a", LINE, max=10.0), other], name="both")


def test_levels_that_differ_only_by_case_are_refused():
    upper, lower = (
        small(name, builder.levels("x", {level: 0, "South": 1})) for name, level in (("a", "North"), ("b", "north"))
    )
    with pytest.raises(ExportError, match="'North' in a but 'north' in b"):
        exporter.combine([upper, lower], name="both")


def test_a_date_and_one_output_may_be_plain_text():
    joined = exporter.combine([small("aa", LINE), small("b", LINE)], name="both", effective="2027-01-01", outputs="aa")
    assert (joined.effective.new_business, joined.outputs) == ("2027-01-01", ("aa",))


def test_paths_and_numeric_versions_are_refused():
    with pytest.raises(ExportError, match=r"exporter\.read"):
        exporter.combine(["frequency.json"], name="both")
    with pytest.raises(ExportError, match="version= takes text"):
        exporter.combine([small("a", LINE)], name="both", version=2027.10)
