"""Two versions of a term, read at the same values."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from exporter.analysis.bases import Floats, along, is_curve, knots_of
from exporter.analysis.terms import MISSING, UNSEEN, PlacedTerm
from exporter.review.grids import Extent
from rating_engine.plan.values import Interval, read_ordinal, spell_ordinal


class Grid(NamedTuple):
    labels: list[str]
    points: Floats | None  # None where both versions have levels


def comparable(old: PlacedTerm, new: PlacedTerm) -> bool:
    """Whether both read the same expressions, in ways that one set of values can serve."""
    if old.variables != new.variables:
        return False
    pairs = zip(old.term.axes, new.term.axes, old.kinds, new.kinds, strict=True)
    return all(
        (a.levels and b.levels) or len({x.replace("integer", "number") for x in kinds}) == 1 for a, b, *kinds in pairs
    )


def compare(
    old: PlacedTerm, new: PlacedTerm, extents: list[dict[int, Extent]]
) -> tuple[list[list[str]], Floats, Floats]:
    """Labels for each axis, and both versions' effects. NaN marks a value that a version refuses."""
    before, after, labels = old.effects, new.effects, []
    for index in range(len(old.term.axes)):
        grid = _common_grid((old, new), index, [each[index] for each in extents if index in each])
        before, after = _read(old, before, index, grid), _read(new, after, index, grid)
        labels.append([*grid.labels, MISSING])
    return labels, before, after


def _common_grid(versions: Sequence[PlacedTerm], index: int, extents: list[Extent]) -> Grid:
    axes, kind = [placed.term.axes[index] for placed in versions], versions[-1].kinds[index]
    levels = list(dict.fromkeys(level for axis in axes if axis.levels for level in axis.levels.values))
    if all(axis.levels for axis in axes):
        return Grid([*levels, UNSEEN], None)
    if levels:
        points = np.unique([read_ordinal(level, kind) for level in levels])
    elif not any(map(is_curve, axes)):
        return _common_bins(versions, index)
    else:
        edges = [edge for axis in axes if axis.bins for edge in axis.bins.edges]
        ranges = [extent.widened() for extent in extents]
        low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
        whole = all(extent.whole for extent in extents)
        points = extents[-1].round_points(low, high, 400 if len(versions[0].term.axes) == 1 else 20)
        points = np.union1d(points, [edge for edge in edges if low <= edge <= high and (edge % 1 == 0 or not whole)])
    return Grid([spell_ordinal(point, kind) for point in points.tolist()], points)


def _common_bins(versions: Sequence[PlacedTerm], index: int) -> Grid:
    """The stretches between either version's edges, and beyond them; the edges too, if they are closed differently."""
    bins, kind = [placed.term.axes[index].bins for placed in versions], versions[-1].kinds[index]
    edges = sorted({edge for placed in versions for edge in knots_of(placed.term.axes[index])})
    sides = {(each.closed, each.exclude_lowest, each.exclude_highest) for each in bins if each}
    side = sides.pop()[0] if len(sides) == 1 else ""
    inner = [(Interval(a, b, side == "left", side == "right").spell(kind), (a + b) / 2) for a, b in pairwise(edges)]
    inner += [(spell_ordinal(edge, kind), edge) for edge in edges if not side]
    below = (f"below {spell_ordinal(edges[0], kind)}", np.nextafter(edges[0], -np.inf))
    above = (f"above {spell_ordinal(edges[-1], kind)}", np.nextafter(edges[-1], np.inf))
    labels, points = zip(below, *sorted(inner, key=lambda pair: pair[1]), above, strict=True)
    return Grid(list(labels), np.array(points))


def _read(placed: PlacedTerm, effects: Floats, index: int, grid: Grid) -> Floats:
    """One dimension at the grid's values, and then at a missing value."""
    axis = placed.term.axes[index]
    if axis.levels:
        cells = {label: cell for cell, label in enumerate(placed.labels(index))}
        rows = [*(cells.get(label, cells.get(UNSEEN, -1)) for label in grid.labels), cells.get(MISSING, -1)]
    else:
        assert grid.points is not None
        effects = along(effects, index, axis, grid.points)
        rows = list(range(len(grid.points) + 1))
    refused = np.full_like(effects.take([0], axis=index), np.nan)
    return np.concatenate([effects, refused], axis=index).take(rows, axis=index)
