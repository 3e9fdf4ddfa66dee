import math

import pytest

import exporter
import rating_engine
from exporter import ExportError
from tests.exporter.shaping.plans import fleet_plan, motor_plan, plan_of, term

BINS = term("x", [0, 0.12, 0.28], bins={"edges": [0, 5, 10, 15], "closed": "left"})
PARABOLA = term("x", [0, 0.04, -0.002], polynomial={"center": 5, "degree": 2})


@pytest.mark.parametrize(
    ("effect", "a", "b", "expected"),
    [
        (BINS, 7.2, 3.6, 1.1275),
        (BINS, 12, 3.6, 1.3231),
        (PARABOLA, 2, 5, 0.8711),
        (PARABOLA, 8, 2, 1.2712),
        (term("x", [0.02, 0.03, 0.09], hinges={"knots": [5, 7]}), 8, 5, 1.2712),
        (term("x", [0, 0.5], "log(x)", polynomial={"degree": 1}), 400, 100, 2),
    ],
)
def test_worked_values(effect, a, b, expected):
    assert exporter.relativity(plan_of({"x": "number"}, effect), "x", a, b) == pytest.approx(expected, abs=5e-5)


def test_a_step_or_an_items_field_is_given_directly():
    plan = plan_of({"y": "number"}, BINS, steps=[{"name": "x", "formula": "y / 1000"}])
    assert exporter.relativity(plan, "x", 12, 7) == pytest.approx(math.exp(0.16))
    assert exporter.relativity(fleet_plan(), "years", 3, 1) == pytest.approx(math.exp(-0.2))


def test_an_interaction_takes_a_tuple_or_a_dict():
    axes = [{"of": "b", "levels": {"values": ["x", "y"]}}, {"of": "a", "polynomial": {"degree": 1}}]
    plan = plan_of({"a": "number", "b": "text"}, {"name": "t", "axes": axes, "coefficients": [0, 0.1, 0, 0.3]})
    assert exporter.relativity(plan, "t", ("y", 2), {"a": 1, "b": "x"}) == pytest.approx(math.exp(0.5))
    with pytest.raises(ExportError, match="each of b, a"):
        exporter.relativity(plan, "t", 1, 2)


def test_refusals():
    with pytest.raises(rating_engine.PolicyError, match="region"):
        exporter.relativity(motor_plan(), "region", "Atlantis", "East")
    with pytest.raises(ExportError, match="needs a log link"):
        exporter.relativity(plan_of({"x": "number"}, BINS, link="logit"), "x", 1, 2)
