"""Relativities that follow from each basis's definition, to four places."""

import pytest

from tests.parity.plans import EVALUATORS, curve_plan

BANDS = ([0, 0.12, 0.28], {"bins": {"edges": [0, 5, 10, 15], "closed": "left"}})
PARABOLA_AT_5 = ([0, 0.04, -0.002], {"polynomial": {"center": 5, "degree": 2}})
PARABOLA_AT_10 = ([0, 0.03, -0.001], {"polynomial": {"center": 10, "degree": 2}})
TWO_HINGES = ([0.02, 0.03, 0.09], {"hinges": {"knots": [5, 7]}})
ONE_HINGE = ([0.015, 0.025], {"hinges": {"knots": [4]}})


@pytest.mark.parametrize("evaluator", EVALUATORS)
@pytest.mark.parametrize(
    ("effect", "value", "against", "relativity"),
    [
        (BANDS, 7.2, 3.6, 1.1275),
        (BANDS, 12, 3.6, 1.3231),
        (PARABOLA_AT_5, 2, 5, 0.8711),
        (PARABOLA_AT_5, 8, 5, 1.1074),
        (PARABOLA_AT_5, 8, 2, 1.2712),
        (PARABOLA_AT_10, 14, 6, 1.2712),
        (TWO_HINGES, 8, 5, 1.2712),
        (ONE_HINGE, 8, 2, 1.2092),
    ],
)
def test_relativity(evaluator, effect, value, against, relativity):
    quote = EVALUATORS[evaluator](curve_plan(effect[0], **effect[1])).quote
    assert round(quote({"x": value})["m"] / quote({"x": against})["m"], 4) == relativity


@pytest.mark.parametrize("evaluator", EVALUATORS)
def test_below_its_first_knot_a_hinge_effect_is_the_plain_slope(evaluator):
    plan = curve_plan(TWO_HINGES[0], link="identity", **TWO_HINGES[1])
    assert EVALUATORS[evaluator](plan).quote({"x": 2})["m"] == pytest.approx(0.04, abs=1e-15)
