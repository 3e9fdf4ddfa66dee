from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
from exporter import Coordinates, ExportError
from tests.exporter.shaping.plans import area_book, flat_plan, grid_areas, predict, relativities, term_of

AREAS = grid_areas(10)
FORMULA = "n ~ driver + half"


@cache
def confounded():
    """Young drivers live where it is dangerous, so a class plan without a territory blames them for it."""
    data, random = area_book(AREAS, 12_000), np.random.default_rng(1)
    young = random.random(len(data)) < data["truth"] / 2.2
    data["driver"], data["half"] = np.where(young, "young", "old"), np.where(data["lat"] < 42.5, "south", "north")
    data["n"] = random.poisson(0.4 * data["exposure"] * data["truth"] * np.where(young, 1.2, 1))
    fitted = smf.glm(FORMULA, data, family=sm.families.Poisson(), exposure=data["exposure"]).fit()
    return exporter.export(fitted, data, name="m", exposure="exposure", quiet=True), data


@pytest.mark.parametrize("complement", [None, Coordinates(AREAS)], ids=["alone", "spatial"])
def test_neither_the_class_plan_nor_the_territory_would_move_again(complement):
    plan, data = confounded()
    settled = exporter.iterate_territory(plan, "zip", data, actual="n", complement=complement)
    offset = np.log(data["exposure"] * data["zip"].map(relativities(settled, "zip")))
    refit = smf.glm(FORMULA, data, family=sm.families.Poisson(), offset=offset).fit()
    np.testing.assert_allclose(predict(settled, data), refit.fittedvalues, rtol=1e-5)
    again = exporter.credibility(settled, "zip", data, actual="n", complement=complement)
    np.testing.assert_allclose(
        term_of(again, "zip").coefficients, term_of(settled, "zip").coefficients, atol=0.01 if complement else 1e-5
    )

    before, after = (np.exp(np.ptp(term_of(each, "driver").coefficients)) for each in (plan, settled))
    assert before > 1.45 and after == pytest.approx(1.2, abs=0.1)
    assert [change.operation for change in settled.history[len(plan.history) :]] == ["iterate territory"]
    assert settled.history[-1].parent_hash == plan.content_hash


def test_selected_and_held_terms_stay():
    plan, data = confounded()
    selected = exporter.override(plan, "driver", {"young": 1.1})
    settled = exporter.iterate_territory(selected, "zip", data, actual="n")
    assert term_of(settled, "driver") == term_of(selected, "driver")
    assert term_of(exporter.iterate_territory(plan, "zip", data, actual="n", hold="half"), "half") == term_of(
        plan, "half"
    )


def test_refusals():
    plan, data = confounded()
    with pytest.raises(ExportError, match="no term 'age' to hold"):
        exporter.iterate_territory(plan, "zip", data, actual="n", hold=["age"])
    with pytest.raises(ExportError, match="no other term to refit"):
        exporter.iterate_territory(flat_plan(0.4), "zip", data, actual="n", family="poisson")
