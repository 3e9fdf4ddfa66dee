"""A factor as a table: the levels or bands of each variable, the value in each cell, and a sensible base."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.factors import Factor
from exporter.analysis.variables import Variable
from exporter.errors import ExportError
from rating_engine.plan.values import READERS, WILDCARD, Interval, fold, read_ordinal, spell, spell_ordinal

ANY_OTHER = "Any other"
_UNLISTED = {"text": "an unlisted level", "date": "9999-12-30", "integer": "987654321", "number": "987654321.5"}


class Cell(NamedTuple):
    """A level, `*` for unlisted ones, a band, or None for a missing value; and a value that lies in it."""

    key: str | Interval | None
    sample: Any


class Tabulated(NamedTuple):
    factor: Factor
    cells: list[list[Cell]]  # for each variable
    values: Floats  # NaN where a policy is refused

    def label(self, place: Sequence[int]) -> str:
        found = zip(self.cells, place, self.factor.variables, strict=True)
        return " × ".join(in_words(cells[index].key, variable.kind) for cells, index, variable in found)

    def merged(self) -> "Tabulated":
        """Neighbouring bands with the same values become one. Cells with no value are left out, but for a listed
        level, which would otherwise pass for an unlisted one."""
        values, merged = self.values, []
        for axis, cells in enumerate(self.cells):
            front, kept, rows = np.moveaxis(values, axis, 0), [], []
            kinds = (Interval if isinstance(cell.key, Interval) else cell.key for cell in cells)
            alike = list(zip(kinds, (np.nan_to_num(row, nan=math.inf).tobytes() for row in front), strict=True))
            for _, group in groupby(range(len(cells)), alike.__getitem__):
                run = list(group)
                key = cells[run[0]].key
                if (isinstance(key, str) and key != WILDCARD) or not np.isnan(front[run[0]]).all():
                    kept.append(joined([cells[index] for index in run]))
                    rows.append(run[0])
            values = np.moveaxis(front[rows], 0, axis)
            merged.append(kept)
        return Tabulated(self.factor, merged, values)


def tabulated(factor: Factor, cells: list[list[Cell]]) -> Tabulated:
    return Tabulated(factor, cells, factor.at([[cell.sample for cell in own] for own in cells]))


def joined(run: Sequence[Cell]) -> Cell:
    first, last = run[0].key, run[-1].key
    if not (isinstance(first, Interval) and isinstance(last, Interval)):
        return run[0]
    return Cell(first._replace(high=last.high, high_closed=last.high_closed), run[len(run) // 2].sample)


def cells_of(variable: Variable, bands: Iterable[Interval] | None = None) -> list[Cell]:
    """Its levels, or else `bands`, or the pieces between its breaks; then any cell for a missing value."""
    kind = variable.kind
    if variable.levels:
        cells = [Cell(level, READERS[kind](level)) for level in variable.levels]
        if variable.unseen and kind == "boolean":
            cells += [Cell(spell(truth), truth) for truth in {False, True} - {cell.sample for cell in cells}]
        elif variable.unseen:
            cells.append(Cell(WILDCARD, READERS[kind](_UNLISTED[kind])))
    else:
        whole = kind == "integer"
        cells = [
            Cell(band, _middle(_within(band, variable.limits, whole), whole))
            for band in bands or pieces(variable.breaks, whole=whole)
        ]
    return cells + [Cell(None, None)] * bool(variable.missing)


def pieces(breaks: Iterable[float], edges: Iterable[float] = (), *, whole: bool) -> list[Interval]:
    """Every number, cut so that each break stands alone and each edge starts a piece."""
    alone = set(breaks)
    if whole:
        starts = sorted({*map(math.ceil, (*alone, *edges)), *(math.floor(each) + 1 for each in alone)})
        runs = pairwise([-math.inf, *map(float, starts), math.inf])
        return [Interval(low, stop - 1, low > -math.inf, stop < math.inf) for low, stop in runs]
    found = []
    for low, high in pairwise([-math.inf, *sorted({*alone, *edges}), math.inf]):
        found += [Interval(low, low, True, True)] * (low in alone)
        found.append(Interval(low, high, low > -math.inf and low not in alone, False))
    return found


def _within(band: Interval, limits: tuple[float, float], whole: bool) -> Interval:
    """An open band ends where its variable does."""
    low, high = (np.ceil(limits[0]), np.floor(limits[1])) if whole else limits
    return band._replace(
        low=low if band.low == -math.inf and low < band.high else band.low,
        high=high if band.high == math.inf and high > band.low else band.high,
    )


def _middle(band: Interval, whole: bool) -> float:
    """For a band with an open end, a value just inside its other."""
    low, high = band.low, band.high
    if math.isinf(low) and math.isinf(high):
        return 0.0
    if math.isinf(low):
        return high if band.high_closed else high - max(abs(high), 1) * 1e-9
    if math.isinf(high):
        return low if band.low_closed else low + max(abs(low), 1) * 1e-9
    return float((low + high) // 2 if whole else (low + high) / 2)


def in_words(key: str | Interval | None, kind: str) -> str:
    """A level or band as a manual prints it: `18 to 24`, `0.5 to under 1`, `85 and over`."""
    if key is None:
        return "Missing"
    if isinstance(key, str):
        return ANY_OTHER if key == WILDCARD else {"true": "Yes", "false": "No"}[key] if kind == "boolean" else key
    key = inclusive(key, kind)
    low, high = (plain(end, kind) for end in key[:2])
    if math.isinf(key.low) and math.isinf(key.high):
        return "Any"
    if math.isinf(key.low):
        return f"{high} and {'before' if kind == 'date' else 'under'}" if key.high_closed else f"under {high}"
    if math.isinf(key.high):
        return f"{low} and {'after' if kind == 'date' else 'over'}" if key.low_closed else f"over {low}"
    return low if low == high else f"{'over ' * (not key.low_closed)}{low} to {'under ' * (not key.high_closed)}{high}"


def inclusive(band: Interval, kind: str) -> Interval:
    """A band of whole numbers or dates, from its first to its last."""
    if kind == "number":
        return band
    start, stop = band.span(kind)
    return Interval(float(start), float(stop) - 1, math.isfinite(start), math.isfinite(stop))


def plain(value: float, kind: str) -> str:
    return spell_ordinal(value, kind) if kind == "date" else np.format_float_positional(value + 0.0, trim="-")


def place_of(value: Any, cells: Sequence[Cell], variable: Variable) -> int | None:
    """The cell that holds a value."""
    with suppress(ValueError, StopIteration):
        if variable.levels:
            level = fold(spell(READERS[variable.kind](value)))
            return next(i for i, cell in enumerate(cells) if cell.key and fold(spell(cell.sample)) == level)
        number = read_ordinal(value, "number")
        spans = (cell.key.span("number") if isinstance(cell.key, Interval) else (0, 0) for cell in cells)
        return next(index for index, (start, stop) in enumerate(spans) if start <= number < stop)
    return None


def base_places(table: Tabulated, values: Floats, added: bool) -> list[tuple[int, ...]]:
    """The cells with a relativity of 1, and first the one that a rounded table names as its base."""
    stated = "".join(own.description for own in table.factor.plan.tables)
    places = map(tuple, np.argwhere(abs(values - float(not added)) < 1e-12))
    return sorted(places, key=lambda place: not stated.endswith(f" is {table.label(place)}."))


class Bases:
    """Chooses a base for each table in turn, and keeps to the same one for a variable that comes again."""

    def __init__(self, given: Mapping[str, Any] | None = None) -> None:
        self.given, self.chosen = given or {}, dict[str, Any]()

    def rebased(self, table: Tabulated, added: bool, settled: Collection[str] = ()) -> tuple[Tabulated, float]:
        """The table with a relativity of 1 at its base, and what that moves into the base rate.

        A table of a `settled` variable takes the base that was chosen for it, even if it has one of its own.
        """
        neutral, place = float(not added), self._place(table, added, settled)
        if place is None:
            return table, neutral
        for variable, cells, index in zip(table.factor.variables, table.cells, place, strict=True):
            self.chosen.setdefault(variable.name, cells[index].sample)
        moved = float(table.values[place])
        return table._replace(values=table.values - moved if added else table.values / moved), moved

    def base_of(self, table: Tabulated, added: bool) -> str:
        """The base of a table in words, or nothing if it has none."""
        found = zip(table.factor.variables, table.cells, strict=True)
        place = [place_of(self.chosen.get(variable.name), cells, variable) for variable, cells in found]
        neutral = np.argwhere(abs(table.values - float(not added)) < 1e-12).tolist()
        return table.label(next((each for each in neutral if each == place), neutral[0])) if neutral else ""

    def _place(self, table: Tabulated, added: bool, settled: Collection[str]) -> tuple[int, ...] | None:
        variables, values, neutral = table.factor.variables, table.values, float(not added)
        if values.size == 1:
            return (0,) * values.ndim
        if not any(variable.name in self.given or variable.name in settled for variable in variables):
            nearest = tuple(map(int, np.unravel_index(np.nanargmin(abs(values - neutral)), values.shape)))
            is_curve, has_base = any(variable.curved for variable in variables), abs(values[nearest] - neutral) < 1e-12
            if table.factor.is_chosen:
                return nearest if is_curve or has_base else None
            # A table keeps its own base if that is near its middle, or if its relativities were typed.
            typed = np.allclose(values, values.round(4), 1e-12, 0, equal_nan=True)
            if not is_curve and (typed or (has_base and (added or 0.5 <= np.nanmedian(values) <= 2))):
                return nearest if has_base else None
        place = tuple(self._index(table, axis) for axis in range(len(variables)))
        if not np.isnan(values[place]):
            return place
        if all(variable.name in self.given for variable in variables):
            raise ExportError(f"{table.label(place)} cannot be the base of {table.factor.name}: it has no rate")
        return tuple(map(int, np.unravel_index(_median_place(values.ravel()), values.shape)))

    def _index(self, table: Tabulated, axis: int) -> int:
        variable, cells = table.factor.variables[axis], table.cells[axis]
        if variable.name in self.given:
            if (index := place_of(self.given[variable.name], cells, variable)) is None:
                raise ExportError(f"the base {self.given[variable.name]!r} is not a rated value of {variable.name}")
            return index
        for value in (self.chosen.get(variable.name), variable.typical, middle_of(variable)):
            if value is not None and (index := place_of(value, cells, variable)) is not None:
                return index
        if not variable.levels:
            return len(cells) // 2
        rows = np.ma.masked_invalid(np.moveaxis(table.values, axis, 0).reshape(len(cells), -1))
        return _median_place(rows.mean(axis=1).filled(np.nan))


def middle_of(variable: Variable) -> float | None:
    """A round value in the middle of the fitted range, if that is known."""
    low, high = variable.fitted
    if not math.isfinite(low + high):
        return None
    middle = math.sqrt(low * high) if 0 < 20 * low < high else (low + high) / 2
    rounder = (float(f"{middle:.{digits}g}") for digits in range(1, 5))
    middle = next((each for each in rounder if abs(each - middle) < (high - low) / 8), middle)
    return float(round(middle)) if variable.kind == "integer" else middle


def _median_place(values: Floats) -> int:
    return int(np.argsort(values)[np.count_nonzero(~np.isnan(values)) // 2])
