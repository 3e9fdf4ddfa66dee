"""Finds rows of a table that match the same value at the same specificity."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from rating_engine.plan.checks.table_cells import EVERYTHING, Cells
from rating_engine.plan.schema import Key
from rating_engine.plan.wording import repeats

Indices = NDArray[np.intp]
_MAX_ROUNDS = 6


def same_rows(cells: Sequence[Cells]) -> Iterator[tuple[int, int]]:
    """Each row whose keys are those of an earlier row, with that row."""
    return repeats(_by_row(cells))


def overlapping_rows(keys: Sequence[Key], cells: Sequence[Cells]) -> Iterator[tuple[int, int]]:
    """Pairs of rows whose ranges meet without being the same, while their other keys agree."""
    ranges = [column for key, column in zip(keys, cells, strict=True) if key.match == "range"]
    if not ranges:
        return
    size = len(ranges[0])
    shared = [column for key, column in zip(keys, cells, strict=True) if key.match in ("exact", "prefix")]
    shared += [[cell is None for cell in column] for column in ranges if None in column]
    groups = _first_alike(shared, size)
    rows = np.flatnonzero(_first_alike([groups.tolist(), *ranges] if shared else ranges, size) == np.arange(size))
    ends = chain.from_iterable(cell or EVERYTHING for column in ranges for cell in column)
    spans = np.fromiter(ends, float).reshape(len(ranges), size, 2)[:, rows]
    ranks = np.unique(spans, return_inverse=True)[1].reshape(spans.shape)
    for one, other in _meeting_boxes(groups[rows], ranks[..., 0], ranks[..., 1]):
        yield int(rows[max(one, other)]), int(rows[min(one, other)])


def _first_alike(cells: Sequence[Cells], size: int) -> Indices:
    """For each row, the first that has the same cells."""
    if not cells:
        return np.zeros(size, np.intp)
    first: dict[Hashable, int] = {}
    return np.fromiter(map(first.setdefault, _by_row(cells), range(size)), np.intp, size)


def _by_row(cells: Sequence[Cells]) -> Cells:
    return cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))


def _meeting_boxes(groups: Indices, starts: Indices, stops: Indices) -> Iterator[tuple[int, int]]:
    """Splits each group wherever one key has a clean break, which leaves nothing of a sound grid to compare."""
    boxes = np.arange(len(groups))
    for _ in range(_MAX_ROUNDS):
        for key in range(len(starts)):
            order, low, high = _in_line(groups, starts[key, boxes], stops[key, boxes])
            groups = np.cumsum(np.append(True, low[1:] >= np.maximum.accumulate(high)[:-1]))
            crowded = np.bincount(groups)[groups] > 1
            boxes, groups = boxes[order][crowded], groups[crowded]
            if not len(boxes):
                return
    lines = (_in_line(groups, start[boxes], stop[boxes]) for start, stop in zip(starts, stops, strict=True))
    sweeps = ((order, np.searchsorted(low, high)) for order, low, high in lines)
    order, ends = min(sweeps, key=lambda sweep: int(sweep[1].sum()))
    boxes = boxes[order]
    starts, stops = starts[:, boxes], stops[:, boxes]
    for index, end in enumerate(ends.tolist()):
        later = slice(index + 1, end)
        meets = ((starts[:, later] < stops[:, index, None]) & (starts[:, index, None] < stops[:, later])).all(axis=0)
        if meets.any():
            yield int(boxes[index]), int(boxes[later][meets.argmax()])


def _in_line(groups: Indices, starts: Indices, stops: Indices) -> tuple[Indices, Indices, Indices]:
    """Lays the groups end to end on one line, and sorts their ranges along it."""
    shift = groups * (stops.max() + 1)
    order = np.argsort(starts + shift, kind="stable")
    return order, (starts + shift)[order], (stops + shift)[order]
