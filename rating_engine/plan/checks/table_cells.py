"""A table's key cells as values that compare as they match, for the checks on its rows."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from rating_engine.plan.checks.inputs import read_cell
from rating_engine.plan.schema import Key, Table
from rating_engine.plan.values import PLAIN_DECIMAL, SPACES, WILDCARD, Interval, fold, plain_numbers
from rating_engine.plan.wording import shown

Span = tuple[float, float]  # the first value inside a range, and the first past it
Cells = Sequence[Any]  # by row: text, a float, a Span, or None for the wildcard
EVERYTHING: Span = (-math.inf, math.inf)
Value = TypeVar("Value", bound=Hashable)

_PLAIN_RANGE = re.compile(rf"[\[(](?:{PLAIN_DECIMAL}|-inf),(?:{PLAIN_DECIMAL}|inf)[\])]")
_ONLY_ENDS = str.maketrans("[(,)]", "     ")


def read_cells(key: Key) -> tuple[Cells, dict[str, str]]:
    """A key's cells, and the cause for each that is unreadable or matches nothing."""
    cells = key.cells
    if WILDCARD not in cells and (plain := _read_plain(key, cells)):
        return plain, {}
    named = list(set(cells) - {WILDCARD})
    values: dict[str, Any] = dict(zip(named, _read_plain(key, named) or (), strict=False))
    causes = {}
    for cell in set(cells) - values.keys():
        try:
            values[cell] = _read(key, cell)
        except ValueError as error:
            causes[cell] = str(error)
    return list(map(values.get, cells)), causes


def _read_plain(key: Key, cells: Sequence[str]) -> Cells | None:
    """The same as `_read` gives, but all at once, if the cells are all sound and spelled in the usual way."""
    if key.type == "text":
        trimmed = [cell.strip(SPACES) for cell in cells]
        return None if not all(trimmed) else list(map(fold, trimmed)) if key.match == "prefix" else cells
    if key.type not in ("integer", "number"):
        return None
    if key.match != "range":
        return plain_numbers(cells, key.type)
    if not cells or not all(map(_PLAIN_RANGE.fullmatch, cells)):
        return None
    ends = np.array(list(map(float, "".join(cells).translate(_ONLY_ENDS).split()))).reshape(-1, 2) + 0.0
    past = np.array([[cell[0] == "(" for cell in cells], [cell[-1] == "]" for cell in cells]]).T & np.isfinite(ends)
    ends[past] = np.nextafter(ends[past], math.inf)
    starts, stops = (np.ceil(ends) if key.type == "integer" else ends).T
    return list(zip(starts.tolist(), stops.tolist(), strict=True)) if (starts < stops).all() else None


def _read(key: Key, cell: str) -> str | float | Span | None:
    if cell == WILDCARD:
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
