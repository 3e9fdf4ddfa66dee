"""Books with rows that have no exposure, and with rates where totals are wanted."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import exporter
from exporter import ExportError
from tests.exporter.analysis import test_items as fleets
from tests.exporter.review.diagnostics.fits import FAMILIES, LINKS, book, export, glm

pytestmark = pytest.mark.filterwarnings("ignore:.*never used")

OPERATIONS = {
    "credibility": lambda plan, rows: exporter.credibility(plan, "postcode", rows, actual="claims", k=20),
    "iteration": lambda plan, rows: exporter.iterate_territory(plan, "postcode", rows, actual="claims", k=20),
    "group": lambda plan, rows: exporter.group_levels(plan, "region", [["East", "North"]], rows),
    "cluster": lambda plan, rows: exporter.cluster_levels(
        plan, "region", [2, 3], rows, holdout=rows.copy(), actual="claims"
    ),
    "loss ratio": lambda plan, rows: exporter.loss_ratio_relativities(plan, "region", rows, actual="claims", k=50),
}


def coefficients(plan):
    return [plan.models[0].intercept, *(each for term in plan.models[0].terms for each in term.coefficients)]


@pytest.fixture(scope="module")
def frequency():
    return export(glm("claims ~ region + age", book()), book())


@pytest.fixture(scope="module")
def severity():
    rows = book()[book().claims > 0]
    return export(glm("average ~ vehicle_age", rows, FAMILIES.Gamma(LINKS.Log()), var_weights="claims"), rows)


@pytest.mark.parametrize("name", OPERATIONS)
def test_rows_without_exposure_change_nothing(frequency, name):
    cancelled = book().head(4).assign(exposure=0.0, claims=[0, 0, 0, np.nan])
    with_them = OPERATIONS[name](frequency, pd.concat([cancelled, book()]))
    assert coefficients(with_them) == pytest.approx(coefficients(OPERATIONS[name](frequency, book())))
    if name in ("credibility", "iteration"):
        assert "4 rows with no exposure are left out" in with_them.history[-1].description


@pytest.mark.parametrize("name", ["credibility", "iteration", "loss ratio"])
def test_claims_without_exposure_are_not_dropped_from_a_rate(frequency, name):
    with pytest.raises(ExportError, match="row 1 has claims but no exposure"):
        OPERATIONS[name](frequency, pd.concat([book().head(1).assign(exposure=0.0, claims=1), book()]))


def test_an_item_without_exposure_does_not_take_its_policy_with_it(tmp_path):
    plan = fleets.build(tmp_path, bound="years: term", fields=", term: number")
    policies = [
        {"area": "A", "cars": [{"fuel": "diesel", "insured": True, "term": term, "claims": 0} for term in (0.0, 0.5)]}
    ]
    found = fleets.outcomes(plan, pl.DataFrame(policies))
    alone = pd.DataFrame({"area": ["A"], "fuel": ["diesel"]})
    assert found.expected == pytest.approx(fleets.fitted().predict(alone, exposure=0.5).to_numpy())


@pytest.mark.parametrize("method", [exporter.minimum_bias, exporter.sequential_analysis])
@pytest.mark.parametrize(("rates", "totals"), [("frequency", "claims"), ("loss_cost", "paid")])
def test_classical_methods_refuse_rates(method, rates, totals):
    with pytest.raises(ExportError, match=f"column '{rates}' holds rates, not totals"):
        method(book(), ["region"], actual=rates, exposure="exposure")
    assert method(book(), ["region"], actual=totals, exposure="exposure").models


def test_loss_ratios_refuse_rates(frequency):
    with pytest.raises(ExportError, match="holds rates, not totals"):
        exporter.loss_ratios(frequency, "region", book(), actual="frequency")


def test_average_claims_are_not_taken_for_totals(severity):
    with pytest.raises(ExportError, match="holds rates, not totals: it has been divided by 'claims'"):
        exporter.credibility(severity, "region", book(), actual="average", exposure="claims")
    with pytest.raises(ExportError, match="holds rates, not totals"):
        exporter.compare([severity, severity], book(), actual="average", exposure="claims")
