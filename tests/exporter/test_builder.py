import math

import numpy as np
import pytest
from scipy import interpolate

import rating_engine
from exporter import ExportError, builder
from rating_engine import PolicyError
from rating_engine.plan.schema import Input


def curve(effect):
    engine = rating_engine.load(builder.plan("effect", [effect], link="identity"))
    return lambda x: engine.quote({"x": x})["effect"]


def test_a_model_from_bare_numbers():
    plan = builder.plan(
        "frequency",
        [
            builder.bins("mileage", [0, 5, 10, math.inf], [0, 0.12, 0.28], closed="left"),
            builder.levels("region", {"North": 0, "South": 0.1}, unseen=0.3),
            builder.levels("power", {4: 0, 5: 0.2}),
            builder.polynomial("log(density)", np.array([0, 0.04, -0.002]), center=5),
            builder.hinges("age", [25], [-0.02, 0.03]),
        ],
        link="log",
        intercept=-2,
        offset="log(exposure)",
        inputs=[Input(name="exposure", type="number", default="1")],
    )
    policy = {"mileage": 500, "region": "East", "power": "5", "density": math.exp(7), "age": 35}
    expected = math.exp(-2 + 0.28 + 0.3 + 0.2 + (0.08 - 0.008) + (-0.7 + 0.3))
    assert rating_engine.load(plan).quote(policy)["frequency"] == pytest.approx(expected, rel=1e-14)
    assert [term.name for term in plan.models[0].terms] == ["mileage", "region", "power", "density", "age"]
    assert plan.cases


def test_a_scipy_spline_loses_its_padding_and_goes_on_in_a_straight_line():
    points = np.linspace(0, 10, 9)
    spline = interpolate.BSpline(*interpolate.splrep(points, np.sin(points)))
    effect = curve(builder.scipy_spline("x", spline))
    assert effect(3.3) == pytest.approx(spline(3.3), rel=1e-13)
    assert effect(12) == pytest.approx(spline(10) + 2 * spline(10, nu=1), rel=1e-13)


def test_a_scipy_spline_keeps_a_tail_rule_that_was_chosen_for_it():
    periodic, bounded = (interpolate.BSpline([0, 0, 1, 2, 2], [1, 3, 1], 1, rule) for rule in ("periodic", False))
    assert curve(builder.scipy_spline("x", periodic))(2.5) == periodic(2.5)
    with pytest.raises(PolicyError):
        curve(builder.scipy_spline("x", bounded))(2.5)


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        (lambda: builder.spline("x", [0, 0, 1, 1], [1, 2, 0, 0], 1), "has 4 coefficients, but its axis needs 2"),
        (lambda: builder.bins("x", [0, 9, 5], [1, 2], closed="left"), "sorted"),
        (lambda: builder.bins("x", [0, 5], [1], closed="both"), "closed"),
        (lambda: builder.polynomial("x", [1, math.nan]), "finite"),
        (lambda: builder.polynomial("x ^ 2", [1, 2]), r"a power is \*\*"),
    ],
)
def test_mistakes_are_explained(effect, message):
    with pytest.raises(ExportError, match=message):
        curve(effect())
