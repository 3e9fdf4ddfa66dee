"""Where to evaluate a library's function along one axis, and how its values there become coefficients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import interpolate, sparse
from scipy.sparse.linalg import splu

from rating_engine.plan.schema import Axis, Bins, BSpline, Hinges, Levels, Polynomial

Floats = NDArray[np.float64]

UNSEEN = "(a level never seen)"


class Probe:
    """The `points` of an axis's expression that determine any function in its basis.

    For levels they are the canonical strings, then `UNSEEN` and None if the axis has those coefficients. Otherwise
    they are floats, then NaN for a missing value. A polynomial needs the `span` of the data, and its centre in it.
    """

    def __init__(self, axis: Axis, span: tuple[float, float] | None = None) -> None:
        self.axis = axis
        self._solve: Callable[[Floats], Floats] = lambda values: values
        points: NDArray[Any]
        match basis := axis.basis:
            case Levels():
                points = np.array([*basis.values, *[UNSEEN] * (basis.unseen == "coefficient")], dtype=object)
            case Bins():
                points = _inside_bins(basis)
            case BSpline():
                points, self._solve = _spline_solver(basis)
            case Polynomial():
                points, self._solve = _polynomial_solver(basis, span or (basis.center - 1, basis.center + 1))
            case Hinges():
                points, self._solve = _hinge_solver(basis)
        self._present = len(points)
        absent = np.array([None if axis.levels else np.nan] * (axis.missing == "coefficient"), dtype=points.dtype)
        self.points: NDArray[Any] = np.concatenate([points, absent])

    def coefficients(self, values: ArrayLike) -> Floats:
        """From a row of values per point, a row of coefficients per basis function."""
        table = np.asarray(values, dtype=float)
        flat = table.reshape(len(self.points), -1)
        solved = np.concatenate([self._solve(flat[: self._present]), flat[self._present :]])
        return solved.reshape(-1, *table.shape[1:])


def first_float(holds: Callable[[float], bool], low: float, high: float) -> float:
    """The least float at which a condition holds, given that it fails at `low` and holds from there to `high`."""
    while math.nextafter(low, high) < high:
        middle = 0.0 if low < 0 < high else low / 2 + high / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _chebyshev(count: int) -> Floats:
    """Points strictly inside (0, 1), on which interpolation is well conditioned."""
    return np.asarray((1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2)


def _inside_bins(bins: Bins) -> Floats:
    edges = np.array(bins.edges)
    low, high = edges[:-1], edges[1:]
    middle = low / 2 + high / 2
    return np.where((low < middle) & (middle < high), middle, low if bins.closed == "left" else high)


def _spline_solver(spline: BSpline) -> tuple[Floats, Callable[[Floats], Floats]]:
    knots, degree = np.array(spline.knots), spline.degree
    breaks = np.unique(knots[degree : len(knots) - degree])
    points = (breaks[:-1, None] + np.diff(breaks)[:, None] * _chebyshev(degree + 1)).ravel()
    design = interpolate.BSpline.design_matrix(points, knots, degree)
    normal = design.T @ design
    # A basis function on repeated knots alone is zero everywhere, and gets the coefficient 0.
    factors = splu(sparse.csc_array(normal + sparse.diags_array((normal.diagonal() == 0).astype(float))))

    def solve(values: Floats) -> Floats:
        first = factors.solve(design.T @ values)
        # One refinement wins back the digits that the normal equations lose.
        return np.asarray(first + factors.solve(design.T @ (values - design @ first)))

    return points, solve


def _polynomial_solver(polynomial: Polynomial, span: tuple[float, float]) -> tuple[Floats, Callable[[Floats], Floats]]:
    low, high = span if span[0] < span[1] else (span[0] - 1, span[0] + 1)
    points = low + (high - low) * _chebyshev(polynomial.size)
    scale = np.abs(points - polynomial.center).max() or 1.0
    powers = np.vander((points - polynomial.center) / scale, increasing=True)
    return points, lambda values: np.linalg.solve(powers, values) / scale ** np.arange(polynomial.size)[:, None]


def _hinge_solver(hinges: Hinges) -> tuple[Floats, Callable[[Floats], Floats]]:
    knots = np.array(hinges.knots)
    breaks = np.unique([0.0, *knots])
    reach = np.ptp(breaks) or 1.0
    points = np.array([breaks[0] - reach, *breaks, breaks[-1] + reach])
    design = np.column_stack([points, np.maximum(points[:, None] - knots, 0)])
    return points, lambda values: np.linalg.pinv(design) @ values
