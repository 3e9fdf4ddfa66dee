"""The grid of values at which a term is shown, its effects and standard errors there, and the term in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from exporter.analysis.bases import Codes, Floats, Positions, along, basis_matrix, is_curve, knots_of, variable_of
from exporter.analysis.ranges import known_range
from exporter.analysis.terms import MISSING, PlacedTerm
from rating_engine.plan.schema import Axis
from rating_engine.plan.values import spell

MARGIN = 0.12  # how much of a curve's range is shown again beyond each end
DECADE_STEPS: list[Any] = [np.arange(10, 100) / 10, np.arange(2, 20) / 2, (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,)]


@dataclass(frozen=True)
class Extent:
    """The range of a curve that data supports, and the limits that the plan puts on its input."""

    low: float
    high: float
    floor: float = -np.inf
    ceiling: float = np.inf
    whole: bool = False
    known: bool = True
    logarithmic: bool = False

    def widened(self, share: float = MARGIN) -> tuple[float, float]:
        if self.logarithmic:
            factor = min((self.high / self.low) ** share, 2.0)
            return max(self.low / factor, self.floor), min(self.high * factor, self.ceiling)
        margin = (self.high - self.low) * share
        # A variable that the data never shows below zero, such as an age, is not shown there either.
        floor = max(self.floor, 0.0) if self.low >= 0 else self.floor
        return max(self.low - margin, floor), min(self.high + margin, self.ceiling)

    def round_points(self, low: float, high: float, most: int) -> Floats:
        """About `most` round values from `low` to `high`, or fewer."""
        if low >= high:  # a curve over a constant
            return np.array([low], float)
        if self.logarithmic and high > 10 * low > 0:
            decades = np.log10(high / low)
            digits = next((each for each in DECADE_STEPS if len(each) * decades <= most), DECADE_STEPS[-1])
            powers = range(int(np.floor(np.log10(low))), int(np.log10(high)) + 1)
            points = np.array([float(f"{digit:.2g}e{power}") for power in powers for digit in digits])
            return np.asarray(points[(points >= low) & (points <= high) & ((points % 1 == 0) | (not self.whole))])
        places = -int(np.floor(np.log10((high - low) / most)))
        step = next((step for step in (1, 2, 5) if step * 10.0**-places * most >= high - low), 10) * 10.0**-places
        step = max(step, 1.0) if self.whole else step
        points = np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1) * step
        return np.asarray(points.round(max(places, 0)) + 0.0)


def extents_of(placed: PlacedTerm, seen: Positions | None = None) -> dict[int, Extent]:
    """The extent of each curved axis, by its index."""
    curved = {index: axis for index, axis in enumerate(placed.term.axes) if is_curve(axis)}
    return {i: _extent(placed, i, seen[axis] if seen else None) for i, axis in curved.items()}


def _extent(placed: PlacedTerm, index: int, seen: Floats | None) -> Extent:
    """From the fitted range, or else the values `seen` in data, the knots or the input's limits."""
    axis = placed.term.axes[index]
    variable, knots = variable_of(axis), knots_of(axis)
    (floor, ceiling), fitted = (known_range(placed, axis, fitted=each) for each in (False, True))
    limits, ends = (pair if np.isfinite(pair).all() else None for pair in ((floor, ceiling), fitted))
    if ends is None and seen is not None and np.isfinite(seen).any():
        ends = float(np.nanmin(seen)), float(np.nanmax(seen))
    if axis.bspline and axis.bspline.above != "periodic":
        low, high = knots[0], knots[-1]
        ends = (max(low, ends[0]), min(high, ends[1])) if ends and ends[0] < high and low < ends[1] else (low, high)
    ends = ends or limits or ((knots[0], knots[-1]) if axis.bspline else None)
    known = ends is not None and ends[0] < ends[1]
    if ends is None or not known:
        # With no range on record, the curve is shown around its knots or centre, and any one limit that it has.
        marks = knots or variable.at([axis.polynomial.center if axis.polynomial else 0.0])
        points = np.clip([*marks, *filter(np.isfinite, (floor, ceiling))], floor, ceiling)
        first, last = float(points.min()), float(points.max())
        margin = (last - first) / 2 or abs(first) / 2 or 1.0
        lowest = min(first, 0.0) if ceiling < np.inf else -np.inf
        ends = first / 2 if variable.function else max(first - margin, lowest), last + margin
    if floor < ends[1] and ends[0] < ceiling:
        ends = max(ends[0], floor), min(ends[1], ceiling)
    return Extent(*ends, floor, ceiling, placed.kinds[index] == "integer", known, variable.logarithmic and ends[0] > 0)


def tabulate(placed: PlacedTerm, points: list[Floats | None]) -> tuple[list[list[str]], Floats]:
    """Labels for each axis, and the effect in each cell, with each curve read at its points."""
    effects, labels = placed.effects, []
    for index, (axis, values) in enumerate(zip(placed.term.axes, points, strict=True)):
        if values is None:
            labels.append(placed.labels(index))
        else:
            effects = along(effects, index, axis, values)
            labels.append([*map(spell, values.tolist()), *[MISSING] * (axis.missing == "coefficient")])
    return labels, effects


def cell_errors(placed: PlacedTerm) -> Floats | None:
    """The standard error of each coefficient, where the plan has it."""
    term = placed.term
    if term.standard_errors:
        errors = np.array(term.standard_errors)
    elif term.covariance:
        errors = np.sqrt(np.array(term.covariance[:: len(term.coefficients) + 1]).clip(0))
    else:
        return None
    return np.where(placed.marked("blanks").ravel(), np.nan, errors)


def curve_errors(placed: PlacedTerm, points: Floats, base: float) -> Floats | None:
    """The standard error of a curve's effect at each point, less its effect at the base."""
    term = placed.term
    if term.covariance:
        covariance = np.reshape(term.covariance, (len(term.coefficients),) * 2)
    elif np.count_nonzero(term.standard_errors) == 1:  # with one estimate there is no covariance to need
        covariance = np.diag(np.square(term.standard_errors))
    else:
        return None
    basis = basis_matrix(term.axes[0], np.append(points, base))
    contrasts = basis[:-1] - basis[-1]
    return np.asarray(np.sqrt(((contrasts @ covariance) * contrasts).sum(axis=1).clip(0)))


def ordered_cells(placed: PlacedTerm, index: int) -> Codes:
    """An axis's own levels or bins in rising order, without those for missing and unseen values."""
    axis = placed.term.axes[index]
    assert not is_curve(axis)
    if not axis.levels:
        return np.arange(axis.basis.size)
    if placed.kinds[index] == "text":
        return np.arange(len(axis.levels.values))
    return np.argsort(
        np.array(axis.levels.values, dtype=float if placed.kinds[index] in ("number", "integer") else str)
    )


def describe_axis(axis: Axis) -> str:
    """An axis in words, with what it does outside its range."""
    if axis.levels:
        parts = [f"{len(axis.levels.values):,} levels of {axis.of}"]
        parts += ["with one for unseen levels"] * (axis.levels.unseen == "coefficient")
    elif axis.polynomial:
        degree = axis.polynomial.degree
        parts = [f"a straight line in {axis.of}" if degree == 1 else f"a polynomial of degree {degree} in {axis.of}"]
    elif axis.hinges:
        parts = [f"straight lines in {axis.of} with {len(axis.hinges.knots)} hinges"]
    else:
        basis = axis.bins or axis.bspline
        assert basis
        if axis.bspline:
            parts = [f"a spline of degree {axis.bspline.degree} in {axis.of} with {len(knots_of(axis)):,} knots"]
        else:
            parts = [f"{basis.size:,} bins of {axis.of}"]
        below, above = (tail.replace("error", "refused") for tail in (basis.below, basis.above))
        parts.append(f"{below} beyond both ends" if below == above else f"{below} below and {above} above")
    return ", ".join(parts + ["with a level for missing values"] * (axis.missing == "coefficient"))


def describe_term(placed: PlacedTerm) -> str:
    return "; by ".join(map(describe_axis, placed.term.axes))
