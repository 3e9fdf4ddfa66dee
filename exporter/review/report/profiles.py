"""A term laid out for review: its effects, how well they are known, and the experience under them."""

from dataclasses import dataclass

import numpy as np

from exporter.analysis.bases import Codes, Floats, curves, knots_of
from exporter.analysis.terms import PlacedTerm, flat_cells, shown
from exporter.review.grids import Extent, cell_errors, curve_errors, ordered_cells, tabulate
from exporter.review.performance import Totals
from exporter.review.report.observations import Observed
from exporter.review.segments import largest

MOST_LEVELS = 40  # beyond this, levels are drawn in groups of like relativity
MOST_ORDERED_LEVELS = 150
LEVEL_GROUPS = 15
CURVE_POINTS = 240
CURVE_BUCKETS = 26


@dataclass(frozen=True)
class Curve:
    """Effects are measured from the one at `base`, which is `base_effect`."""

    points: Floats
    effects: Floats
    errors: Floats | None
    extent: Extent
    base: float
    base_effect: float


@dataclass(frozen=True)
class Profile:
    """A main effect as a row of buckets: its levels, groups of levels, or stretches of a curve."""

    labels: list[str]
    positions: Floats
    effects: Floats
    errors: Floats | None = None
    totals: Totals | None = None
    codes: Codes | None = None  # each row's bucket
    curve: Curve | None = None
    level_counts: Floats | None = None  # set where a bucket is a group of levels
    ordered: int = 0  # how many of the buckets, from the first, run in order


@dataclass(frozen=True)
class Cross:
    """An interaction, with its last axis as columns and the others as rows."""

    rows: list[str]
    columns: list[str]
    effects: Floats
    totals: Totals | None
    cut: bool  # whether only some rows or columns are kept


def level_totals(placed: PlacedTerm, seen: Observed) -> tuple[Codes, Totals]:
    """The cell of each row in a table, and the totals of each cell."""
    codes = placed.cells(seen.positions)
    return codes, seen.outcomes.totals(codes, len(placed.term.coefficients))


def table_profile(placed: PlacedTerm, seen: Observed | None) -> Profile:
    effects, labels, errors = placed.effects, placed.labels(), cell_errors(placed)
    in_order = placed.kinds[0] not in ("text", "boolean")
    own = ordered_cells(placed, 0)
    if len(labels) > (MOST_ORDERED_LEVELS if in_order else MOST_LEVELS):
        return _grouped_profile(placed, seen)
    order = np.append(own, np.arange(len(own), len(labels)))
    codes = _regrouped(level_totals(placed, seen)[0], np.argsort(order)) if seen else None
    return Profile(
        [labels[cell] for cell in order],
        np.arange(float(len(order))),
        effects[order],
        None if errors is None else errors[order],
        None if seen is None or codes is None else seen.outcomes.totals(codes, len(order)),
        codes,
        ordered=len(own) * in_order,
    )


def _grouped_profile(placed: PlacedTerm, seen: Observed | None) -> Profile:
    effects = placed.effects
    low, high = np.nanquantile(effects, [0.005, 0.995])
    edges = np.linspace(low, high, LEVEL_GROUPS + 1)[1:-1]
    priced, group = ~np.isnan(effects), np.full(len(effects), -1)
    group[priced] = np.unique(np.searchsorted(edges, effects[priced]), return_inverse=True)[1]
    size = int(group.max()) + 1
    weights, codes, totals = np.ones_like(effects), None, None
    if seen:
        cells, by_level = level_totals(placed, seen)
        weights, codes = by_level.exposure + 1e-9, _regrouped(cells, group)
        totals = seen.outcomes.totals(codes, size)
    means = np.bincount(group[priced], (weights * effects)[priced]) / np.bincount(group[priced], weights[priced])
    labels = [f"{value:#.3g}" for value in shown(placed.model, means)]
    counts = np.bincount(group[priced]).astype(float)
    return Profile(labels, np.arange(float(size)), means, None, totals, codes, level_counts=counts, ordered=size)


def curve_profile(placed: PlacedTerm, extent: Extent, seen: Observed | None) -> Profile:
    axis = placed.term.axes[0]
    low, high = extent.widened()
    values = seen.positions[axis] if seen else np.empty(0)
    present = values[np.isfinite(values)]
    if len(present):
        outer = np.quantile(present, [0.0005, 0.9995])
        low, high = min(low, float(outer[0])), max(high, float(outer[1]))
    buckets = _bucket_points(low, high, extent)
    middle = np.median(present) if len(present) else (extent.low + extent.high) / 2
    candidates = extent.round_points(extent.low, extent.high, 20)
    candidates = candidates[np.isfinite(curves(axis, placed.effects[:, None], candidates)[:, 0])]
    base = float(candidates[np.abs(candidates - middle).argmin()]) if len(candidates) else extent.low

    spaced = np.geomspace if extent.logarithmic else np.linspace
    knots = [knot for knot in knots_of(axis)[:CURVE_POINTS] if low <= knot <= high]
    points = np.unique(np.append(spaced(low, high, CURVE_POINTS), [extent.low, extent.high, base, *knots]))
    effects = curves(axis, placed.effects[:, None], np.concatenate([points, buckets]))[:, 0]
    base_effect = float(effects[np.searchsorted(points, base)])
    along_curve, at_buckets = np.split(effects - base_effect, [len(points)])
    if (priced := np.isfinite(at_buckets)).any():
        buckets, at_buckets = buckets[priced], at_buckets[priced]
    curve = Curve(points, along_curve, curve_errors(placed, points, base), extent, base, base_effect)
    codes = nearest(buckets, values, -1) if seen else None
    totals = None if seen is None or codes is None else seen.outcomes.totals(codes, len(buckets))
    errors = curve_errors(placed, buckets, base)
    return Profile([f"{x:g}" for x in buckets], buckets, at_buckets, errors, totals, codes, curve, ordered=len(buckets))


def cross_profile(placed: PlacedTerm, extents: dict[int, Extent], seen: Observed | None) -> Cross:
    axes = placed.term.axes
    points = [_bucket_points(e.low, e.high, e) if (e := extents.get(index)) else None for index in range(len(axes))]
    labels, effects = tabulate(placed, points)
    matrix = effects.reshape(-1, effects.shape[-1])
    totals, weight = None, np.nan_to_num(np.abs(matrix))
    if seen:
        cells = [
            seen.positions[axis].astype(np.intp) if at is None else nearest(at, seen.positions[axis], len(at))
            for axis, at in zip(axes, points, strict=True)
        ]
        totals = seen.outcomes.totals(flat_cells(cells, effects.shape), effects.size)
        weight = totals.exposure.reshape(matrix.shape)
    rows, columns = (largest(weight.sum(axis=other), MOST_LEVELS) for other in (1, 0))
    row_cells = zip(*np.unravel_index(rows, effects.shape[:-1]), strict=True)
    return Cross(
        [", ".join(labels[axis][cell] for axis, cell in enumerate(cells)) for cells in row_cells],
        [labels[-1][cell] for cell in columns],
        matrix[np.ix_(rows, columns)],
        totals.take(rows[:, None] * matrix.shape[1] + columns) if totals else None,
        matrix.size > len(rows) * len(columns),
    )


def _bucket_points(low: float, high: float, extent: Extent) -> Floats:
    points = extent.round_points(low, high, CURVE_BUCKETS)
    return points if len(points) > 1 else np.array([low, high])


def nearest(points: Floats, values: Floats, missing: int) -> Codes:
    return np.where(np.isnan(values), missing, np.searchsorted((points[1:] + points[:-1]) / 2, values, side="right"))


def _regrouped(cells: Codes, groups: Codes) -> Codes:
    return np.where(cells < 0, -1, groups[cells])
