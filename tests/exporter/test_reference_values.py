"""An export's typical values, and how they follow the plan."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
import rating_engine
from exporter.shaping.revision import revise
from rating_engine.parity.cases import typical_case, typical_values
from rating_engine.plan.plans import parse_plan

# Most rows are young and in the North, but most of the exposure is at 50 and in the South.
DATA = pd.DataFrame(
    {
        "age": [20, 25, 30, 35, 50, 60] * 20,
        "region": (["North"] * 4 + ["South"] * 2) * 20,
        "doors": [3, 5, 5] * 40,
        "exposure": [0.1, 0.1, 0.1, 0.1, 1.0, 0.5] * 20,
        "claims": np.random.default_rng(0).poisson(1, 120),
    }
)


@pytest.fixture(scope="module")
def fitted():
    return smf.glm("claims ~ age + region", DATA, family=sm.families.Poisson(), exposure=DATA["exposure"]).fit()


@pytest.fixture(scope="module")
def plan(fitted):
    return exporter.export(fitted, DATA, name="frequency", exposure="exposure", quiet=True)


def test_an_export_is_explained_against_values_weighted_by_exposure(fitted, plan):
    typical = {"age": 50, "region": "South", "exposure": 1}
    assert (typical_values(plan), plan.cases[-1].origin, plan.format_version) == (typical, "source", 1)
    found = rating_engine.load(plan).breakdown(typical | {"age": 20})
    young, usual = fitted.predict(pd.DataFrame([typical | {"age": 20}, typical]))
    assert {path: float(part) for path, part in found.parts.items()} == {"age": pytest.approx(young - usual)}


def test_shaping_keeps_them(plan):
    raised = plan.replace(models=(plan.models[0].replace(intercept=1.0),))
    assert typical_values(revise(plan, raised, "override", "Raised")) == typical_values(plan)


def test_combining_takes_each_from_the_first_plan_that_has_it(plan):
    other = exporter.export(smf.ols("claims ~ age + C(doors)", DATA).fit(), DATA, name="severity", quiet=True)
    assert typical_values(other) == {"age": 30, "doors": 5}
    assert typical_values(exporter.combine([plan, other], name="both")) == typical_values(plan) | {"doors": 5}


def test_an_input_without_a_typical_value_is_left_alone(plan):
    fee = {"inputs": [{"name": "fee", "type": "number"}], "steps": [{"name": "charge", "formula": "fee"}]}
    other = parse_plan({"format_version": 1, "name": "fees"} | fee)
    joined = exporter.combine([plan, other], name="both", steps={"premium": "round(100 * frequency + charge, 2)"})
    assert list(rating_engine.load(joined).breakdown(typical_values(plan) | {"age": 20, "fee": 7}).parts) == ["age"]


def test_a_value_that_has_no_price_gives_way(plan):
    case = typical_case(plan, {"age": 50, "region": "West", "exposure": 1})
    assert (case.status, case.policy["age"], case.policy["region"] in ("North", "South")) == ("priced", 50, True)
