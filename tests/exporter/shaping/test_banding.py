import numpy as np
import pandas as pd
import pytest

import exporter
import rating_engine
from exporter import ExportError
from tests.exporter.shaping.plans import motor_plan, plan_of, predict, term, term_of


def spline(degree, inner, **tails):
    return {"bspline": {"degree": degree, "knots": [0] * (degree + 1) + inner + [10] * (degree + 1), **tails}}


CURVES = {
    "cubic": (spline(3, [2, 2.5, 7]), 7),
    "with a step": (spline(1, [1 / 3, 1 / 3]), 4),
    "narrow spike": (spline(2, [5, 5.05, 5.1, 5.15]), 7),
    "periodic": (spline(2, [4], below="periodic", above="periodic"), 4),
    "zero tails": (spline(2, [4], below="zero", above="zero"), 4),
    "hinges": ({"hinges": {"knots": [np.pi, 6]}}, 3),
    "polynomial": ({"polynomial": {"center": 5, "degree": 2}}, 3),
}


@pytest.mark.parametrize("name", CURVES)
def test_no_value_in_the_range_is_off_by_more_than_the_error(name):
    basis, size = CURVES[name]
    random = np.random.default_rng(size)
    plan = plan_of({"x": "number"}, term("x", random.normal(0, 0.3 if "bspline" in basis else 0.03, size), **basis))
    banded = exporter.band(plan, "x", 0.02, between=(-2, 13))
    edges = np.array(term_of(banded, "x").axes[0].bins.edges)
    x = np.concatenate([random.uniform(-2, 13, 50_000), edges, np.nextafter(edges[1:], -np.inf)])
    errors = np.abs(predict(banded, pd.DataFrame({"x": x})) / predict(plan, pd.DataFrame({"x": x})) - 1)
    assert 0.015 < errors.max() <= 0.02


def test_a_curve_over_a_logarithm_is_banded_by_the_variable_itself():
    curve = term("x", [0.3, -0.4, 0.5, 0.1], "log(x)", **spline(2, [3]))
    plan = plan_of({"x": {"type": "number", "fitted_min": 0.2, "fitted_max": 27_000}}, curve)
    banded, rows = exporter.band(plan, "x", 0.01), pd.DataFrame({"x": np.geomspace(0.2, 27_000, 50_000)})
    axis = term_of(banded, "x").axes[0]
    assert (axis.of, axis.bins.edges[0], axis.bins.edges[-1]) == ("x", 0.2, 27_000)
    np.testing.assert_allclose(predict(banded, rows), predict(plan, rows), rtol=0.01)


def test_a_line_takes_little_more_than_the_fewest_bands_possible():
    plan = plan_of({"x": "number"}, term("x", [0, 1], polynomial={"degree": 1}), link="identity")
    assert 50 <= len(term_of(exporter.band(plan, "x", 1, between=(0, 100)), "x").coefficients) <= 60


@pytest.mark.parametrize("slope", [0.004, 0.1])
def test_whole_numbers_get_whole_edges(slope):
    plan = plan_of({"x": {"type": "integer", "min": 18, "max": 40}}, term("x", [0, slope], polynomial={"degree": 1}))
    banded, ages = exporter.band(plan, "x", 0.01), pd.DataFrame({"x": range(18, 41)})
    assert all(edge % 1 == 0 for edge in term_of(banded, "x").axes[0].bins.edges[:-1])
    np.testing.assert_allclose(predict(banded, ages), np.exp(slope * ages["x"]), rtol=0.01)


def test_beyond_the_fitted_range_a_policy_is_refused_rather_than_priced_outside_the_error():
    engine = rating_engine.load(exporter.band(motor_plan(), "mileage"))
    policy = {"age": 40, "region": "East", "exposure": 1}
    assert engine.quote({**policy, "mileage": 40})["m"] > 0
    with pytest.raises(rating_engine.PolicyError, match="mileage"):
        engine.quote({**policy, "mileage": 41})


@pytest.mark.system
def test_a_surface_by_level_with_a_missing_value():
    random = np.random.default_rng(0)
    axes = [
        {"of": "log(x)", "polynomial": {"degree": 1}},
        {"of": "kind", "levels": {"values": ["a", "b"]}},
        {"of": "y", "missing": "coefficient", **spline(2, [5])},
    ]
    inputs = {"x": {"type": "number", "min": 1, "max": 9}, "kind": "text", "y": {"type": "number", "optional": True}}
    plan = plan_of(inputs, {"name": "t", "axes": axes, "coefficients": random.normal(0, 0.1, 20).tolist()})
    rows = pd.DataFrame({"x": random.uniform(1, 9, 9999), "kind": list("abb") * 3333, "y": random.uniform(0, 10, 9999)})
    rows.loc[::10, "y"] = None
    np.testing.assert_allclose(predict(exporter.band(plan, "t", 0.03), rows), predict(plan, rows), rtol=0.03)


def test_refusals():
    line = plan_of({"x": "number"}, term("x", [0, 1], polynomial={"degree": 1}))
    for call, message in [
        (lambda: exporter.band(motor_plan(), "age"), "already a table"),
        (lambda: exporter.band(motor_plan(), "mileage", 0), "above 0"),
        (lambda: exporter.band(line, "x"), "give the range of x"),
        (lambda: exporter.band(line, "x", between={"y": (0, 1)}), "no curve over y"),
        (lambda: exporter.band(line, "x", 1e-9, between=(0, 1)), "too steep"),
    ]:
        with pytest.raises(ExportError, match=message):
            call()
