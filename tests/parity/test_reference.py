"""The reference evaluator against libraries that it does not use in the same way."""

from itertools import product
from random import Random

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import BSpline, RegularGridInterpolator

from rating_engine.parity import Reference
from rating_engine.parity.tolerance import link_tolerance, response_tolerance
from tests.parity.plans import curve_plan, plan_of
from tests.parity.random_plans import random_basis


@pytest.mark.parametrize(("tail", "extrapolate"), [("polynomial", True), ("periodic", "periodic")])
def test_splines_are_scipys(tail, extrapolate):
    chance = Random(0)
    for _ in range(30):
        basis = random_basis(chance, "bspline") | {"below": tail, "above": tail}
        knots, degree = basis["knots"], basis["degree"]
        if len(set(knots[degree : degree + 2])) == 1 or len(set(knots[len(knots) - degree - 2 :][:2])) == 1:
            continue  # SciPy extends an end span even if it has no width
        coefficients = [chance.gauss(0, 1) for _ in knots[degree + 1 :]]
        spline = BSpline(knots, coefficients, degree, extrapolate)
        reference = Reference(curve_plan(coefficients, link="identity", bspline=basis))
        for x in (chance.uniform(knots[0] - 1, knots[-1] + 1) for _ in range(20)):
            assert reference.quote({"x": x})["m"] == pytest.approx(spline(x), rel=1e-9, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "distribution"),
    [("logit", "logistic"), ("probit", "norm"), ("cloglog", "gumbel_l"), ("loglog", "gumbel_r"), ("cauchit", "cauchy")],
)
def test_inverse_links_are_distribution_functions(name, distribution):
    reference = Reference(curve_plan([1], link=name, hinges={}))
    for eta in np.linspace(-4, 4, 17):
        assert reference.quote({"x": eta})["m"] == pytest.approx(getattr(stats, distribution).cdf(eta), rel=1e-13)


def test_interpolation_on_a_grid_is_scipys():
    chance, axes = np.random.default_rng(0), {"a": [0, 1, 5], "b": [-2, 0.5], "c": [1, 2, 3, 10]}
    values = chance.normal(size=(3, 2, 4))
    keys = [
        {"name": name, "type": "number", "match": "interpolate", "cells": list(map(str, cells))}
        | {"below": "linear", "above": "linear"}
        for name, cells in zip(axes, zip(*product(*axes.values()), strict=True), strict=True)
    ]
    table = {"name": "grid", "keys": keys, "columns": [{"name": "value", "numbers": values.ravel().tolist()}]}
    reference = Reference(plan_of(dict.fromkeys(axes, "number"), tables=[table], steps={"y": "grid"}))
    expected = RegularGridInterpolator(list(axes.values()), values, bounds_error=False, fill_value=None)
    for point in chance.uniform(-3, 11, (50, 3)):
        assert reference.quote(dict(zip(axes, point, strict=True)))["y"] == pytest.approx(expected(point)[0])


def test_the_parity_rule():
    plan = curve_plan([2, 3], hinges={"knots": [1]}, of="-x")
    contributions = Reference(plan.replace(models=[plan.models[0].replace(intercept=7.0)])).contributions({"x": 3}, "m")
    assert contributions == [7, 0, -6]
    assert link_tolerance([contributions, [0.1, 0, 0.2]]).tolist() == pytest.approx([13e-12, 1e-12], abs=0)
    assert response_tolerance(plan.models[0], contributions) == pytest.approx(np.e * 13e-12, rel=1e-3, abs=0)
