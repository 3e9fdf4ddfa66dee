"""The basis functions of an axis, straight from their definitions."""

import math
from bisect import bisect_left, bisect_right
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate

from rating_engine.errors import RefusalCode
from rating_engine.parity.reference.arithmetic import exact
from rating_engine.plan.schema import Axis, Bins, BSpline, Hinges, Levels, Polynomial
from rating_engine.plan.values import READERS


class Row(NamedTuple):
    """The basis functions that may be other than zero at a value, by index, and how they were come by."""

    weights: dict[int, float]
    note: str = ""
    refusal: RefusalCode | None = None
    idle: frozenset[int] = frozenset()  # those among the weights that are zero throughout the value's span or tail


OUT_OF_RANGE = Row({}, refusal="out_of_range")


class AxisBasis:
    """An axis whose expression has the type `kind`."""

    def __init__(self, axis: Axis, kind: str) -> None:
        self.basis = axis.basis
        read = READERS["number" if kind in ("integer", "amount") else kind]
        self._levels = {read(level): index for index, level in enumerate(axis.levels.values if axis.levels else ())}
        self._piece = cache(self._make_piece)
        # Boundary policies differ from each other in one value, so most rows repeat.
        self.row = lru_cache(maxsize=64, typed=True)(self._row)

    def _row(self, x: Any) -> Row:
        if isinstance(x, Fraction):
            x = self._as_double(x)
        match self.basis:
            case Levels() as levels:
                return self._level_row(levels, x)
            case Bins() as bins:
                return _bin_row(bins, float(x))
            case Polynomial(degree=degree, center=center):
                return Row({power: (float(x) - center) ** power for power in range(degree + 1)})
            case Hinges(knots=knots):
                idle = frozenset(index for index, knot in enumerate(knots, start=1) if x < knot)
                return Row(dict(enumerate([float(x), *(max(x - knot, 0.0) for knot in knots)])), idle=idle)
            case BSpline() as spline:
                return self._spline_row(spline, float(x))

    def _as_double(self, value: Fraction) -> float:
        """The nearest, unless that is a level, edge or knot and the exact value is not."""
        x = float(value)
        marks = getattr(self.basis, "edges", None) or getattr(self.basis, "knots", None) or self._levels
        if exact(x) == value or x not in marks:
            return x
        return math.nextafter(x, math.inf if value > exact(x) else -math.inf)

    def _level_row(self, levels: Levels, x: Any) -> Row:
        if x in self._levels:
            return Row({self._levels[x]: 1.0})
        if levels.unseen == "coefficient":
            return Row({len(levels.values): 1.0}, "fallback")
        return Row({}, refusal="unseen_level")

    def _spline_row(self, spline: BSpline, x: float) -> Row:
        low, high = spline.domain
        if low <= x <= high:
            return Row(self._evaluate(spline, x, x))
        end, tail = (low, spline.below) if x < low else (high, spline.above)
        idle: frozenset[int] = frozenset()
        match tail:
            case "error":
                return OUT_OF_RANGE
            case "zero":
                weights = {}
            case "constant":
                weights = self._evaluate(spline, end, end)
                idle = frozenset(index for index in weights if not weights[index])
            case "polynomial":
                weights = self._evaluate(spline, end, x)
            case "periodic":
                wrapped = low + (x - low) % (high - low)
                weights = self._evaluate(spline, wrapped, wrapped)
            case "linear":
                values, slopes = self._evaluate(spline, end, end), self._evaluate(spline, end, end, derivative=1)
                weights = {index: values[index] + slopes[index] * (x - end) for index in values}
                idle = frozenset(index for index in values if not (values[index] or slopes[index]))
        return Row(weights, "extrapolation", idle=idle)

    def _evaluate(self, spline: BSpline, anchor: float, x: float, derivative: int = 0) -> dict[int, float]:
        """At `x`, the polynomials that the basis functions follow on the span that holds `anchor`."""
        high = spline.domain[1]
        span = (bisect_right(spline.knots, anchor) if anchor < high else bisect_left(spline.knots, high)) - 1
        return dict(enumerate(self._piece(span)(x, nu=derivative).tolist(), start=span - spline.degree))

    def _make_piece(self, span: int) -> Any:
        assert isinstance(self.basis, BSpline)
        degree = self.basis.degree
        return interpolate.BSpline(self.basis.knots[span - degree : span + degree + 2], np.eye(degree + 1), degree)


def _bin_row(bins: Bins, x: float) -> Row:
    lowest, highest = bins.edges[0], bins.edges[-1]
    if x < lowest or (x == lowest and bins.exclude_lowest):
        end, tail = 0, bins.below
    elif x > highest or (x == highest and bins.exclude_highest):
        end, tail = bins.size - 1, bins.above
    else:
        search = bisect_right if bins.closed == "left" else bisect_left
        return Row({search(bins.edges[1:-1], x): 1.0})
    if tail == "error":
        return OUT_OF_RANGE
    return Row({} if tail == "zero" else {end: 1.0}, "" if tail == "open" else "extrapolation")
