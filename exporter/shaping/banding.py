"""Curves cut into bands within a stated error, for systems that take only tables."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.polynomial import chebyshev

from exporter.analysis.bases import Floats, basis_matrix, curves, is_curve, knots_of, meets, variable_of
from exporter.analysis.plans import PlanOrPath
from exporter.analysis.ranges import known_range
from exporter.analysis.terms import MARKS, PlacedTerm, find_term, scale_name
from exporter.errors import ExportError
from exporter.shaping.revision import revise_term
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Bins

GRID_STEPS = 20_000  # edges lie on a round grid of at least this many steps
MOST_VALUES = 50_000_000


def band(
    plan: PlanOrPath,
    term: str,
    error: float = 0.01,
    *,
    between: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
) -> Plan:
    """Replaces a term's curves by bins whose relativities are everywhere within `error` of theirs.

    Under a link other than log, `error` bounds the effect itself. `between` is the range to cover, or one for each
    curve's variable. A value outside it is refused, since no band there would be within the error.
    """
    if not 0 < error < math.inf:
        raise ExportError(f"the error must be above 0, such as 0.01 for 1%, not {error!r}")
    placed = find_term(plan, term)
    model, axes, coefficients = placed.model, list(placed.term.axes), placed.coefficients
    if placed.is_table:
        raise ExportError(f"term {placed.name!r} is already a table")
    curved = {index: axis for index, axis in enumerate(axes) if is_curve(axis)}
    if not isinstance(between, Mapping):
        between = {} if between is None else {placed.variables[index]: between for index in curved}
    if strangers := between.keys() - {placed.variables[index] for index in curved}:
        raise ExportError(f"term {placed.name!r} has no curve over {', '.join(sorted(strangers))}")

    grids = {}
    for index, axis in curved.items():
        ends = between.get(placed.variables[index], _own_range(placed, axis))
        if ends is None or len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
            variable = placed.variables[index]
            raise ExportError(f"give the range of {variable} to band as `between`: a lower number, then a higher")
        grids[index] = _Grid(axis, float(ends[0]), float(ends[1]), whole=placed.kinds[index] == "integer")

    tolerance = (math.log1p(error) if model.link == "log" else error) * (1 - 1e-9) / len(grids)
    marks = {mark: placed.marked(mark) for mark in MARKS if getattr(placed.term, mark)}
    layers = np.stack([coefficients, *marks.values()], axis=-1)
    for index, grid in grids.items():
        # An error in these coefficients is multiplied by the bases of the curves that are not yet banded.
        magnified = math.prod(other.magnification() for later, other in grids.items() if later > index)
        front = np.moveaxis(layers, index, 0)
        flat = front.reshape(len(front), -1, front.shape[-1])
        edges, levels = grid.cut(flat, tolerance / magnified)
        levels = np.concatenate([levels, flat[grid.axis.basis.size :]])
        layers = np.moveaxis(levels.reshape(len(levels), *front.shape[1:]), 0, index)
        axes[index] = Axis(of=grid.variable.name, bins=grid.bins(edges), missing=grid.axis.missing)

    carried = {mark: np.flatnonzero(layers[..., layer]).tolist() for layer, mark in enumerate(marks, 1)}
    banded = placed.with_coefficients(layers[..., 0], axes=tuple(axes), credibility=(), **carried)
    extents = " by ".join(
        f"{axes[index].basis.size:,} bands of {grid.variable.name} from {grid.low:g} to {grid.high:g}"
        for index, grid in grids.items()
    )
    bound = f"{error * 100:g}%" if model.link == "log" else f"{error:g}"
    description = f"Banded {placed.name} into {extents}, each {scale_name(model)} within {bound} of the curve's."
    return revise_term(placed, banded, "band", description)


def _own_range(placed: PlacedTerm, axis: Axis) -> Sequence[float] | None:
    """The input's limits, or its fitted range, or the spline's domain; less any values that the curve refuses."""
    ranges = (known_range(placed, axis, fitted=each) for each in (False, True))
    limits, fitted = (ends if np.isfinite(ends).all() else None for ends in ranges)
    if not axis.bspline:
        return limits or fitted
    start, *_, stop = knots_of(axis)
    if variable_of(axis).function:  # the inverse of a logarithm or root may round to just outside the domain
        start, stop = start + abs(start) * 1e-14, stop - abs(stop) * 1e-14
    low, high = limits or fitted or (start, stop)
    if np.isnan(curves(axis, np.zeros((axis.size, 1)), np.array([low]))).any():
        low = start
    if np.isnan(curves(axis, np.zeros((axis.size, 1)), np.array([high]))).any():
        high = stop
    return low, high


class _Grid:
    """The places along a curve where a band may end."""

    def __init__(self, axis: Axis, low: float, high: float, *, whole: bool) -> None:
        self.axis, self.low, self.high = axis, low, high
        self.variable = variable_of(axis)
        self.places = -math.floor(math.log10((high - low) / GRID_STEPS))
        self.exhaustive = whole and self.places >= 0  # the grid holds every value that a policy can have
        if self.exhaustive:
            self.places = 0
        steps = np.arange(math.ceil(low * 10.0**self.places), high * 10.0**self.places) / 10.0**self.places
        steps = steps.round(self.places)
        if self.variable.logarithmic and low > 0 and not self.exhaustive:  # such a curve is steepest near zero
            finer = range(self.places + 1, 4 - math.floor(math.log10(low)))
            steps = np.concatenate([steps, *((np.arange(1, 10_000) / 10.0**places).round(places) for places in finer)])
        self.joints = self._inside(np.array([low, high, *self.variable.at(self._knots())]))
        # A curve may step just after a joint, as where a `zero` tail begins.
        after = np.floor(self.joints) + 1 if self.exhaustive else np.nextafter(self.joints, np.inf)
        self.edges = self._inside(np.concatenate([steps, self.joints, after]))

    def _inside(self, values: Floats) -> Floats:
        return np.unique(values[(values >= self.low) & (values <= self.high)])

    def _on_basis(self, points: Floats) -> Floats:
        self._values(np.zeros((self.axis.size, 1)), points)  # refuses a range that the curve does not cover
        return np.asarray(self.variable.on_basis(points))

    def _knots(self) -> list[float]:
        spline = self.axis.bspline
        if spline is None:
            return list(self.axis.hinges.knots) if self.axis.hinges else []
        start, stop = spline.domain
        knots = [knot for knot in spline.knots if start <= knot <= stop]
        low, high = self._on_basis(np.array([self.low, self.high]))
        first = math.floor((low - start) / (stop - start)) if spline.below == "periodic" else 0
        last = math.floor((high - start) / (stop - start)) if spline.above == "periodic" else 0
        if (last - first) * len(knots) > GRID_STEPS:
            raise ExportError(f"the range of {self.variable.name} spans too many periods to band")
        return [knot + turn * (stop - start) for turn in range(min(first, 0), max(last, 0) + 1) for knot in knots]

    def _turning_points(self, coefficients: Floats) -> Floats:
        """Between joints a curve is a polynomial, so a few of its values give all its peaks and troughs."""
        degree = getattr(self.axis.basis, "degree", 1)
        if degree < 2:
            return np.empty(0)
        nodes = chebyshev.chebpts1(degree + 1)
        joints = self._on_basis(self.joints)
        middles, halves = (joints[1:] + joints[:-1]) / 2, np.diff(joints) / 2
        values = self._values(
            coefficients, np.array(self.variable.at((middles[:, None] + halves[:, None] * nodes).ravel()))
        )
        found = [np.empty(0)]
        for middle, half, piece in zip(middles, halves, values.reshape(len(middles), len(nodes), -1), strict=True):
            for slope in chebyshev.chebder(chebyshev.chebfit(nodes, piece, degree)).T:
                roots = np.real(chebyshev.chebroots(slope))
                found.append(middle + half * roots[np.abs(roots) < 1])
        return np.array(self.variable.at(np.concatenate(found)))

    def _values(self, coefficients: Floats, points: Floats) -> Floats:
        if len(points) * coefficients.shape[1] > MOST_VALUES:
            raise ExportError(f"the term has too many curves over {self.variable.name} to band")
        values = curves(self.axis, coefficients, points)
        if np.isnan(values).any():
            raise ExportError(f"the curve refuses some of {self.variable.name} from {self.low:g} to {self.high:g}")
        return values

    def magnification(self) -> float:
        return max(1.0, float(np.abs(basis_matrix(self.axis, self.edges)).sum(axis=1).max())) * 1.001

    def cut(self, layers: Floats, tolerance: float) -> tuple[list[float], Floats]:
        """The edges of the bands, and each band's layers, for every column of coefficients.

        The first layer is the coefficients. Each other is 1 for those with a mark, and bands end where it changes.
        """
        coefficients = layers[..., 0]
        if self.exhaustive:
            points = self._inside(np.concatenate([np.ceil(self.edges), np.floor(self.edges)]))
        else:
            # The curves only rise or only fall from one point to the next, so these points bound all the others.
            before = np.nextafter(self.edges, -np.inf)
            points = self._inside(np.concatenate([self.edges, before, self._turning_points(coefficients)]))
        marks = [meets(self.axis, layer > 0, points) for layer in np.moveaxis(layers, -1, 0)[1:]]
        values = np.stack([self._values(coefficients, points), *marks], axis=-1)
        spreads = np.array([2 * tolerance, *[0] * len(marks)])
        edges, levels = [self.low], []
        start = 0
        while start < len(points):
            stop = start + run_within(values[start:], spreads)
            if stop < len(points):
                edges.append(self._roundest(edges[-1], points[stop]))
                stop = int(np.searchsorted(points, edges[-1]))
            levels.append((values[start:stop].max(axis=0) + values[start:stop].min(axis=0)) / 2)
            start = stop
        # Where the last value needs a band to itself, that band ends before the next value that a policy can have.
        beyond = self.high + 0.5 if self.exhaustive else math.nextafter(self.high, math.inf)
        return [*edges, self.high if edges[-1] < self.high else beyond], np.array(levels)

    def _roundest(self, start: float, limit: float) -> float:
        """The edge with the fewest digits that gives up no more than a fifth of the widest band."""
        farthest = float(self.edges[np.searchsorted(self.edges, limit, side="right") - 1])
        if farthest <= start:
            raise ExportError(f"the curve is too steep near {self.variable.name} = {start:g} for so small an error")
        for places in range(self.places - 6, self.places + 12):
            edge = round(math.floor(farthest * 10.0**places) / 10.0**places, places)
            if farthest - (farthest - start) / 5 <= edge <= farthest and farthest not in self.joints:
                return edge
        return farthest

    def bins(self, edges: list[float]) -> Bins:
        """An end stays open only where the curve itself is flat beyond it."""
        spline = self.axis.bspline
        below = spline and spline.below == "constant" and self.low <= knots_of(self.axis)[0]
        above = spline and spline.above == "constant" and self.high >= knots_of(self.axis)[-1]
        return Bins(
            edges=tuple(edges),
            closed="left",
            below="constant" if below else "error",
            above="constant" if above else "error",
        )


def run_within(values: Floats, spread: Floats) -> int:
    """How many leading rows stay within `spread` of each other, in every column."""
    reach = 64
    while True:
        window = values[:reach]
        broken = (np.maximum.accumulate(window) - np.minimum.accumulate(window) > spread).any(axis=(1, 2))
        if broken.any():
            return int(broken.argmax())
        if reach >= len(values):
            return len(values)
        reach *= 4
