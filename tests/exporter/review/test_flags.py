import numpy as np
import pandas as pd
import pytest

from exporter.analysis.terms import find_term
from exporter.review.grids import extents_of
from exporter.review.report.flags import Thresholds, flags_for
from exporter.review.report.observations import observe
from rating_engine.plan.checks.plans import check_plan
from tests.exporter.shaping.plans import plan_of, term

FITTED = {"type": "number", "fitted_min": 0, "fitted_max": 10}


def flags(declared, effect, data=None, actual=None):
    plan = plan_of({"x": declared}, effect)
    analysis = check_plan(plan)
    placed = find_term(plan, "x")
    seen = None if data is None else observe(analysis, data, actual, None, None)["m"]
    found = flags_for(placed, extents_of(placed, seen and seen.positions), seen, Thresholds())
    return {flag.kind: flag.message for flag in found}


def test_a_higher_deductible_that_costs_more_is_a_reversal():
    levels, decreasing = {"values": ["1000", "250", "500"]}, {"direction": "decreasing"}
    assert flags("integer", term("x", [-0.2, 0, -0.1], levels=levels, extra=decreasing)) == {}
    assert flags("integer", term("x", np.log([0.99, 1, 0.9]), levels=levels, extra=decreasing)) == {
        "Reversal": "Declared decreasing, but it rises from 500 to 1000 (+10.00%)."
    }


def test_a_curve_that_turns_is_a_reversal():
    parabola = term("x", [0, 0, -0.001], polynomial={"center": 8, "degree": 2}, extra={"direction": "increasing"})
    assert "falls from 8 to 11.2" in flags(FITTED, parabola)["Reversal"]


def test_only_a_jump_past_the_threshold_is_flagged():
    steps = term("x", np.log([1, 1.25, 2.5]), bins={"edges": [0, 1, 2, 3], "closed": "left"})
    assert flags("number", steps) == {"Large jump": "Crossing an edge of x moves it by +100.00% at 2."}


def test_a_level_is_thin_by_claims_or_else_by_exposure_or_else_by_its_standard_error():
    levels = term("x", [0, 0, 0], levels={"values": list("abc")}, extra={"standard_errors": [0, 0.4, 0.1]})
    data = pd.DataFrame({"x": ["a"] * 200 + ["b"] * 30 + ["c"] * 2, "n": [0] * 171 + [1] * 61})
    assert flags("text", levels, data, "n")["Thin level"].endswith("2 of 3 levels: c, a.")
    assert flags("text", levels, data)["Thin level"].endswith("1 of 3 levels: c.")
    assert flags("text", levels)["Thin level"].endswith("1 of 3 levels: b.")


@pytest.mark.parametrize(
    ("limits", "tail", "flagged"),
    [({}, "linear", True), ({"max": 11}, "linear", False), ({}, "constant", False), ({}, "error", False)],
)
def test_a_tail_runs_away_only_where_policies_are_priced_on_it(limits, tail, flagged):
    line = term("x", [0, 2], bspline={"degree": 1, "knots": [0, 0, 10, 10], "above": tail})
    found = flags({**FITTED, **limits}, line)
    assert list(found) == ["Runaway tail"] * flagged
    assert not flagged or f"{np.e - 1:+.2%} by 15" in found["Runaway tail"]
