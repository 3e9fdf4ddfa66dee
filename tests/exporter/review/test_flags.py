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
        "Reversal": "It should never rise as x rises, but x 1000 is rated 10% higher than x 500."
    }


def test_a_curve_that_turns_is_a_reversal():
    parabola = term("x", [0, 0, -0.001], polynomial={"center": 8, "degree": 2}, extra={"direction": "increasing"})
    assert "x 11.2 is rated 1% lower than x 8" in flags(FITTED, parabola)["Reversal"]


def test_only_a_jump_past_the_threshold_is_flagged():
    steps = term("x", np.log([1, 1.25, 2.5]), bins={"edges": [0, 1, 2, 3], "closed": "left"})
    message = "Neighbouring bands are far apart: x [2,3] is rated 2 times as high as x [1,2)."
    assert flags("number", steps) == {"Large jump": message}


def test_a_level_is_thin_by_claims_or_else_by_exposure_or_else_by_its_standard_error():
    levels = term("x", [0, 0, 0], levels={"values": list("abc")}, extra={"standard_errors": [0, 0.4, 0.1]})
    data = pd.DataFrame({"x": ["a"] * 200 + ["b"] * 30 + ["c"] * 2, "n": [0] * 171 + [1] * 61})
    message = "2 of the 3 levels have fewer than 30 policies with claims: c, a."
    assert flags("text", levels, data, "n") == {"Thin level": message}
    assert flags("text", levels, data)["Thin level"].endswith("exposure: c.")
    assert flags("text", levels)["Thin level"].endswith("over double: b.")


@pytest.mark.parametrize(
    ("limits", "tail", "flagged"),
    [({}, "linear", True), ({"max": 11}, "linear", False), ({}, "constant", False), ({}, "error", False)],
)
def test_a_tail_runs_away_only_where_policies_are_priced_on_it(limits, tail, flagged):
    line = term("x", [0, 2], bspline={"degree": 1, "knots": [0, 0, 10, 10], "above": tail})
    found = flags({**FITTED, **limits}, line)
    assert list(found) == ["Runaway tail"] * flagged
    assert not flagged or found["Runaway tail"] == (
        "The data ends at x 10, but higher values are still priced: x 15 is rated 2.7 times as high as x 10."
    )


@pytest.mark.parametrize(
    ("ratio", "words"),
    [
        (21.0796, "21 times as high as"),
        (1.6, "60% higher than"),
        (0.187, "81% lower than"),
        (1e-5, "over 99% lower than"),
        (1e9, "over 1000 times as high as"),
    ],
)
def test_a_ratio_is_worded_as_people_say_it(ratio, words):
    line = term("x", [0, -np.log(ratio) / 18], polynomial={"degree": 1})
    found = flags({"type": "integer", "fitted_min": 18, "fitted_max": 90, "max": 90}, line)
    assert found["Runaway tail"].endswith(f"lower values are still priced: x 0 is rated {words} x 18.")


AGE = {"type": "integer", "fitted_min": 20, "fitted_max": 97, "min": 20, "max": 97}


def aged(ratio, **extra):
    """Level up to 80, from where it climbs to `ratio` at 97."""
    return term("x", [0, 0, np.log(ratio)], bspline={"degree": 1, "knots": [20, 20, 80, 97, 97]}, extra=extra)


def drivers(claims_at_97):
    ages = [20] * 500 + [40] * 2000 + [80] * 500 + [97] * claims_at_97
    return pd.DataFrame({"x": ages, "n": [0, 1] * 1500 + [1] * claims_at_97})


def test_the_end_of_a_curve_that_climbs_on_two_claims_is_thin():
    # The curve passes 1.25 at 80 + 17 log(1.25) / log(4.7) = 82.5.
    comparison = "yet x 97 is rated 4.7 times as high as x 40."
    assert flags(AGE, aged(4.7), drivers(2), "n") == {
        "Thin end": f"Only 2 policies with x of 83 or more have claims, {comparison}"
    }
    assert flags(AGE, aged(4.7), drivers(2)) == {
        "Thin end": f"Only 0.067% of the exposure has x of 83 or more, {comparison}"
    }
    assert flags(AGE, aged(4.7), drivers(0), "n")["Thin end"].startswith("No policy with x of 83 or more has a claim")


def test_an_end_that_is_level_or_has_claims_is_not_thin():
    assert flags(AGE, aged(1.2), drivers(2), "n") == {}
    assert flags(AGE, aged(4.7), drivers(30), "n") == {}


def test_without_data_an_end_is_thin_by_its_interval():
    assert list(flags(AGE, aged(4.7, standard_errors=[0, 0, 0.5]))) == ["Thin end"]
    assert flags(AGE, aged(4.7, standard_errors=[0, 0, 0.2])) == {}
