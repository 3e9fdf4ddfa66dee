"""Which rows of a table a set of key values selects, and with what weights."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import isinf
from typing import Any, NamedTuple

import numpy as np

from rating_engine.parity.reference.arithmetic import exact
from rating_engine.plan.schema import Key, Table
from rating_engine.plan.values import EPOCH, READERS, WILDCARD, Interval, fold


class Selection(NamedTuple):
    """No weights means that no row matches."""

    weights: dict[int, Fraction]
    extrapolated: frozenset[int] = frozenset()  # the positions of the keys that were past their ends


class _Rows:
    """Rows that agree on the keys before `keys`, grouped by their cell in the first of these."""

    def __init__(self, keys: Sequence[Key], rows: list[int]) -> None:
        self.keys, self.rows = keys, rows

    @cached_property
    def groups(self) -> dict[Any, "_Rows"]:
        key, by_cell = self.keys[0], defaultdict(list)
        for row in self.rows:
            by_cell[_read_cell(key, key.cells[row])].append(row)
        later = self.keys[1:]
        return {cell: _Rows(later, rows) for cell, rows in by_cell.items()}

    @cached_property
    def _ranges(self) -> tuple[list[Interval], Any]:
        ranges = [cell for cell in self.groups if cell is not None]
        return ranges, np.array([(cell.low, cell.high) for cell in ranges]).reshape(-1, 2).T

    def ranges_holding(self, value: Fraction) -> list[Interval]:
        ranges, (lows, highs) = self._ranges
        near = np.flatnonzero((lows <= float(value)) & (float(value) <= highs))
        return [ranges[index] for index in near if _holds(ranges[index], value)]


def _read_cell(key: Key, cell: str) -> Any:
    """None stands for the wildcard."""
    if cell == WILDCARD:
        return None
    if key.match == "range":
        return Interval.read(cell, key.type)
    return fold(cell) if key.match == "prefix" else exact(READERS[key.type](cell))


def _holds(cell: Interval, value: Fraction) -> bool:
    above = isinf(cell.low) or value > exact(cell.low) or (cell.low_closed and value == exact(cell.low))
    below = isinf(cell.high) or value < exact(cell.high) or (cell.high_closed and value == exact(cell.high))
    return bool(above and below)


def _matching_cells(key: Key, candidates: list[_Rows], value: Any) -> Iterator[list[Any]]:
    """Lists of equally specific cells that match, the most specific first."""
    if key.match == "exact":
        yield [value]
    elif key.match == "prefix":
        text = fold(value)
        yield from ([text[:length]] for length in range(len(text), -1, -1))
    else:
        number = Fraction(value.toordinal() - EPOCH if isinstance(value, date) else value)
        yield list(dict.fromkeys(cell for rows in candidates for cell in rows.ranges_holding(number)))
    yield [None]


def _most_specific(candidates: list[_Rows], values: list[Any]) -> list[int]:
    if not values or not candidates:
        return [row for rows in candidates for row in rows.rows]
    for cells in _matching_cells(candidates[0].keys[0], candidates, values[0]):
        narrowed = [rows.groups[cell] for rows in candidates for cell in cells if cell in rows.groups]
        if found := _most_specific(narrowed, values[1:]):
            return found
    return []


def _neighbours(key: Key, points: list[Fraction], value: Fraction) -> dict[Fraction, Fraction]:
    """The points that a value is drawn from, with their weights."""
    after = bisect_left(points, value)
    if after < len(points) and points[after] == value:
        return {value: Fraction(1)}
    if after in (0, len(points)):
        tail, end = (key.above, points[-1]) if after else (key.below, points[0])
        if tail == "error":
            return {}
        if tail == "constant" or len(points) == 1:
            return {end: Fraction(1)}
        after = min(max(after, 1), len(points) - 1)
    left, right = points[after - 1], points[after]
    share = (value - left) / (right - left)
    return {left: 1 - share, right: share}


class TableIndex:
    def __init__(self, table: Table) -> None:
        self.table = table
        self._matched = [position for position, key in enumerate(table.keys) if key.match != "interpolate"]
        self._interpolated = [position for position, key in enumerate(table.keys) if key.match == "interpolate"]
        self._root = _Rows([table.keys[position] for position in self._matched], list(range(table.size)))
        self._layered = next((position for position, key in enumerate(table.keys) if key.layered), None)
        layers = {Interval.read(cell, "number") for key in table.keys if key.layered for cell in key.cells}
        self._edges = sorted({exact(end) for layer in layers for end in layer[:2] if not isinf(end)})
        self._curves: dict[tuple[int, ...], _Rows] = {}
        self._points: dict[_Rows, list[Fraction]] = {}

    def layers(self, values: Sequence[Any]) -> list[tuple[Sequence[Any], Fraction]]:
        """The keys of each rate that a lookup charges, and what it is charged on. A table without layers has one."""
        if self._layered is None:
            return [(values, Fraction(1))]
        amount = values[self._layered]
        tops = [*(edge for edge in self._edges if edge < amount), amount]
        return [
            ([*values[: self._layered], top, *values[self._layered + 1 :]], top - bottom)
            for bottom, top in list(pairwise(tops)) or [(amount, amount)]
        ]

    def select(self, values: Sequence[Any]) -> Selection:
        """`values` has one entry per key, with numbers as fractions."""
        rows = _most_specific([self._root], [values[position] for position in self._matched])
        if not rows:
            return Selection({})
        keys = [self.table.keys[position] for position in self._interpolated]
        return self._interpolate(self._curves.setdefault(tuple(rows), _Rows(keys, rows)), self._interpolated, values)

    def _interpolate(self, rows: _Rows, positions: list[int], values: Sequence[Any]) -> Selection:
        if not positions:
            return Selection({rows.rows[0]: Fraction(1)})
        if rows not in self._points:
            self._points[rows] = sorted(rows.groups.keys() - {None})
        points, value = self._points[rows], values[positions[0]]
        neighbours = _neighbours(rows.keys[0], points, value) if points else {}
        if not neighbours and None in rows.groups:
            return self._interpolate(rows.groups[None], positions[1:], values)
        weights: dict[int, Fraction] = {}
        extrapolated = frozenset(() if points[0] <= value <= points[-1] else positions[:1])
        for point, share in neighbours.items():
            inner = self._interpolate(rows.groups[point], positions[1:], values)
            if not inner.weights:
                return inner
            weights |= {row: share * weight for row, weight in inner.weights.items()}
            extrapolated |= inner.extrapolated
        return Selection(weights, extrapolated)
