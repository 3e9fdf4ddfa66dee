"""The notes that a factor gives a quote, carried over to the table that takes its place."""

import math

import numpy as np
from numpy.typing import NDArray

from exporter.analysis.cells import Cell, Tabulated, cells_of
from exporter.analysis.factors import UNBOUNDED, Factor
from rating_engine.plan.values import Interval

Marks = dict[tuple[str, str], NDArray[np.bool_]]  # by a note's kind and message, the cells that have it


def marked_cells(factor: Factor, table: Tabulated) -> Marks:
    """Where the factor rests on thin data, or on its rule for a missing value or an unlisted level."""
    marks: Marks = {}
    for note, cells in factor.notes_at([[cell.sample for cell in own] for own in table.cells]).items():
        if note.kind != "extrapolation":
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
    if variable.levels:
        return UNBOUNDED
    cells = [cells_of(each) for each in factor.variables]
    samples = [[cell.sample for cell in own] for own in cells]
    noted = np.zeros(tuple(map(len, cells)), bool)
    for note, at in factor.notes_at(samples).items():
        noted |= at & ((note.kind, note.field) == ("extrapolation", f"x{axis}"))
    if not variable.breaks:  # as for a spline over 1 / x, whose ends are not known in the variable's own units
        return variable.fitted if any(a.bspline for placed in factor.terms for a in placed.term.axes) else UNBOUNDED
    outside, priced = (_bands(cells[axis], np.nonzero(at)[axis]) for at in (noted, ~np.isnan(factor.at(samples))))
    if not (inside := [band for band in priced if band not in outside]):
        return variable.fitted
    first, last = inside[0], inside[-1]
    low = first.low if first.low_closed else math.nextafter(first.low, math.inf)
    high = last.high if last.high_closed else math.nextafter(last.high, -math.inf)
    return low if priced[0] != first else -math.inf, high if priced[-1] != last else math.inf


def _bands(cells: list[Cell], places: NDArray[np.intp]) -> list[Interval]:
    return [key for place in np.unique(places) if isinstance(key := cells[place].key, Interval)]
