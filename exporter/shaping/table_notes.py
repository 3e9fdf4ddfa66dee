"""The notes that a factor gives a quote, carried over to the table that takes its place."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exporter.analysis.bases import Floats
from exporter.analysis.cells import Cell, Tabulated, cells_of, pieces
from exporter.analysis.factors import Factor
from exporter.analysis.variables import UNBOUNDED
from rating_engine.plan.values import Interval

Marks = dict[tuple[str, str], NDArray[np.bool_]]  # by a note's kind and message, the cells that have it
_SIZES = np.geomspace(1e-9, 1e12, 2101)


def with_spline_ends(factor: Factor, table: Tabulated) -> tuple[Factor, Tabulated]:
    """A spline over `1 / x` or `abs(x)` ends at values of x that only a search can find. The factor gets a break at
    each, and the table's bands are cut there, with the same value on both sides."""
    variables, cells, values = list(factor.variables), list(table.cells), table.values
    for axis, filed in enumerate(table.factor.variables):
        if not (ends := _spline_ends(factor, axis, cells[axis])):
            continue
        variables[axis] = replace(variables[axis], breaks=tuple(sorted({*variables[axis].breaks, *ends})))
        parts = pieces(ends, whole=filed.kind == "integer")
        cut = [
            (at, _shared(c.key, p)) for at, c in enumerate(cells[axis]) if isinstance(c.key, Interval) for p in parts
        ]
        rows = [at for at, band in cut if band] + [at for at, cell in enumerate(cells[axis]) if cell.key is None]
        cells[axis] = cells_of(filed, [band for _, band in cut if band])[: len(rows)]
        values = values.take(rows, axis)
    return replace(factor, variables=tuple(variables)), Tabulated(table.factor, cells, values)


def _spline_ends(factor: Factor, axis: int, cells: list[Cell]) -> list[float]:
    variable = factor.variables[axis]
    if not (variable.curved and any(each.bspline for placed in factor.terms for each in placed.term.axes)):
        return []
    samples = [[cell.sample for cell in cells_of(each)] for each in factor.variables]
    others = tuple(other for other in range(len(samples)) if other != axis)
    is_whole = variable.kind == "integer"

    def is_outside(points: Floats) -> NDArray[np.bool_]:
        samples[axis] = points.tolist()
        outside = np.isnan(factor.at(samples)) | _extrapolated(factor, axis, samples)
        return np.asarray(outside.all(axis=others))

    edges = [end for cell in cells if isinstance(cell.key, Interval) for end in cell.key[:2] if math.isfinite(end)]
    points = np.r_[-_SIZES, 0, _SIZES, variable.breaks, edges, [c.sample for c in cells if c.key is not None]]
    points = np.unique(points.round() if is_whole else points)
    if variable.fitted[0] >= 0 and is_outside(np.zeros(1))[0]:  # the mirror image of the data is no part of its range
        points = points[points >= 0]
    outside, known = is_outside(points), np.isin(points, variable.breaks)
    at = np.flatnonzero((outside[1:] != outside[:-1]) & ~known[1:] & ~known[:-1])
    inner, outer = points[at + outside[at]], points[at + ~outside[at]]
    for _ in range(48 * bool(len(at))):
        middle = ((inner + outer) / 2).round() if is_whole else (inner + outer) / 2
        is_out = is_outside(middle)
        inner, outer = np.where(is_out, inner, middle), np.where(is_out, middle, outer)
    return [float(f"{end:.12g}") for end in inner]


def _shared(one: Interval, other: Interval) -> Interval | None:
    low, is_open = max((band.low, not band.low_closed) for band in (one, other))
    high, is_closed = min((band.high, band.high_closed) for band in (one, other))
    return Interval(low, high, not is_open, is_closed) if (low, is_open) < (high, is_closed) else None


def _extrapolated(factor: Factor, axis: int, samples: list[list[Any]]) -> NDArray[np.bool_]:
    noted = np.zeros(tuple(map(len, samples)), bool)
    for note, at in factor.notes_at(samples).items():
        noted |= at & ((note.kind, note.field) == ("extrapolation", f"x{axis}"))
    return noted


def marked_cells(factor: Factor, table: Tabulated) -> Marks:
    """Where the factor rests on thin data, or on its rule for a missing value or an unlisted level; and any gap
    within a fitted range, such as a spline over `abs(x)` leaves around 0."""
    marks: Marks = {}
    samples = [[cell.sample for cell in own] for own in table.cells]
    for axis in (axis for axis, variable in enumerate(factor.variables) if variable.curved):
        (low, high), points = fitted_range(factor, axis), np.array(samples[axis], float)
        gap = _extrapolated(factor, axis, samples)
        np.moveaxis(gap, axis, 0)[~((low < points) & (points < high))] = False
        marks["extrapolation", f"{factor.variables[axis].name} is in a gap in the fitted range"] = gap
    by_keys = {f"x{axis}" for axis in range(len(samples))}  # a key notes its own variable's extrapolation
    for note, cells in factor.notes_at(samples).items():
        if note.kind != "extrapolation" or note.field not in by_keys:
            marks[note.kind, note.message] = cells | marks.get((note.kind, note.message), False)
    return marks


def merged_by_notes(factor: Factor, table: Tabulated) -> Tabulated:
    """As `merged`, but bands with different notes stay apart."""
    marks = (np.where(np.isnan(table.values), np.nan, cells) for cells in marked_cells(factor, table).values())
    merged = table._replace(values=np.stack([table.values, *marks], axis=-1)).merged()
    return merged._replace(values=merged.values[..., 0])


def fitted_range(factor: Factor, axis: int) -> tuple[float, float]:
    """The range of a variable outside which the factor notes an extrapolation."""
    variable = factor.variables[axis]
    if variable.levels or not variable.breaks:
        return UNBOUNDED
    cells = [cells_of(each) for each in factor.variables]
    samples = [[cell.sample for cell in own] for own in cells]
    noted = _extrapolated(factor, axis, samples)
    outside, priced = (_bands(cells[axis], np.nonzero(at)[axis]) for at in (noted, ~np.isnan(factor.at(samples))))
    if not (inside := [band for band in priced if band not in outside]):
        return variable.fitted
    first, last = inside[0], inside[-1]
    low = first.low if first.low_closed else math.nextafter(first.low, math.inf)
    high = last.high if last.high_closed else math.nextafter(last.high, -math.inf)
    return low if priced[0] != first else -math.inf, high if priced[-1] != last else math.inf


def _bands(cells: list[Cell], places: NDArray[np.intp]) -> list[Interval]:
    return [key for place in np.unique(places) if isinstance(key := cells[place].key, Interval)]
