"""A table's key cells as values that compare as they match, for the checks on its rows."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

from rating_engine.plan.faults import shown
from rating_engine.plan.input_checks import read_cell
from rating_engine.plan.schema import Key, Table
from rating_engine.plan.values import SPACES, WILDCARD, Interval, fold

Span = tuple[float, float]  # the first value inside a range, and the first past it
Cells = Sequence[Any]  # by row: text, a float, a Span, or None for the wildcard
EVERYTHING: Span = (-math.inf, math.inf)
Value = TypeVar("Value", bound=Hashable)


def read_cells(key: Key) -> tuple[Cells, dict[str, str]]:
    """A key's cells, and the cause for each that is unreadable or matches nothing."""
    cells = key.cells
    if key.match == "exact" and key.type == "text":
        if WILDCARD not in cells and all(cell.strip(SPACES) for cell in cells):
            return cells, {}
    elif key.match in ("exact", "interpolate") and key.type in ("integer", "number"):
        digits = "".join(cells)
        if digits.isascii() and digits.isdigit() and all(cells) and max(map(len, cells)) < 16:
            return list(map(float, cells)), {}
    values: dict[str, Any] = {}
    causes = {}
    for cell in set(cells):
        try:
            values[cell] = _read(key, cell)
        except ValueError as error:
            causes[cell] = str(error)
    return list(map(values.get, cells)), causes


def _read(key: Key, cell: str) -> str | float | Span | None:
    if cell == WILDCARD:
        if key.match == "interpolate":
            raise ValueError("cannot stand in an interpolated key")
        return None
    if key.match != "range":
        value = read_cell(cell, "number" if key.match == "interpolate" else key.type)
        return fold(cell) if key.match == "prefix" else value
    try:
        start, stop = Interval.read(cell, key.type).span(key.type)
    except ValueError:
        example = "[2027-01-01,inf)" if key.type == "date" else "[18,25) or (-inf,5]"
        raise ValueError(f"is not a range such as {example}") from None
    if start >= stop:
        raise ValueError(f"holds no {key.type}, so the row can never match")
    return start, stop


def rows_by(values: Iterable[tuple[Value, int]]) -> dict[Value, list[int]]:
    groups = defaultdict(list)
    for value, row in values:
        groups[value].append(row)
    return dict(groups)


def slices(cells: Cells, rows: Iterable[int], within: Span) -> Iterator[tuple[Span, list[int]]]:
    """Cuts a span at every end of these rows' ranges, and gives each piece with the rows that match it."""
    groups = rows_by((cells[row] or EVERYTHING, row) for row in rows)
    waiting = sorted(groups, reverse=True)
    cuts = {end for span in groups for end in span if within[0] < end < within[1]}
    active: list[Span] = []
    for start, stop in pairwise(sorted({*within, *cuts})):
        while waiting and waiting[-1][0] <= start:
            active.append(waiting.pop())
        active = [span for span in active if span[1] > start]
        yield (start, stop), [row for span in active for row in groups[span]]


def title(table: Table) -> str:
    return f"table {table.name} ({table.file})" if table.file else f"table {table.name}"


def described(table: Table, row: int) -> str:
    """A row with its keys, as in `row 7 (age '[18,25)', region '*')`."""
    if not table.keys:
        return table.row_label(row)
    return f"{table.row_label(row)} ({', '.join(f'{key.name} {shown(key.cells[row])}' for key in table.keys)})"
