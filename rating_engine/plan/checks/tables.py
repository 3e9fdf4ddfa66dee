"""Faults in a plan's tables."""

import math
from collections.abc import Iterator, Sequence

from rating_engine.errors import Fault
from rating_engine.plan import limits
from rating_engine.plan.checks.inputs import read_cell
from rating_engine.plan.checks.table_cells import Cells, described, read_cells, rows_by, title
from rating_engine.plan.checks.table_overlaps import overlapping_rows, same_rows
from rating_engine.plan.checks.table_shadows import shadowed_rows
from rating_engine.plan.schema import Key, PlanFields, Table
from rating_engine.plan.values import Interval
from rating_engine.plan.wording import capped, counted, repeated, shown

MAX_ROW_FAULTS = 100
_KEY_TYPES = {"range": ("number", "integer", "date"), "prefix": ("text",), "interpolate": ("number", "integer")}


def table_faults(plan: PlanFields) -> Iterator[Fault]:
    for index, table in enumerate(plan.tables):
        path = f"tables[{index}]"
        if not table.columns:
            yield Fault(f"{path}.columns", "a table needs at least one column")
            continue
        yield from _column_faults(table, path)
        yield from _note_faults(table, path)
        yield from (unsound := list(_key_faults(table, path)))
        if table.keys and table.size and not unsound:
            yield from capped(_row_faults(table, path), path, MAX_ROW_FAULTS)


def _column_faults(table: Table, path: str) -> Iterator[Fault]:
    yield from repeated(path + ".columns[{}].name", [column.name for column in table.columns], "column")
    for index, column in enumerate(table.columns):
        place = f"{path}.columns[{index}]"
        if bool(column.numbers) == bool(column.texts):
            yield Fault(place, "must have either numbers or texts, with at least one row")
        elif table.size and column.size != table.size:
            yield Fault(place, f"has {counted(column.size, 'row')}, but the first column has {table.size:,}")
        if column.blanks and max(column.blanks) >= column.size:
            yield Fault(f"{place}.blanks", f"{max(column.blanks)} is past the last row; rows count from 0")
        if bool(column.shares) != bool(column.share_of) or max(column.shares, default=0) >= max(column.size, 1):
            yield Fault(f"{place}.shares", "must be rows of the column, from 0, with share_of to say of what")
        elif column.shares and (column.texts or any(key.layered or key.match == "interpolate" for key in table.keys)):
            yield Fault(f"{place}.shares", "apply only to numbers, in a table with no interpolated or layered key")
        if column.fallback is not None and column.numbers:
            try:
                read_cell(column.fallback, "number")
            except ValueError:
                yield Fault(f"{place}.fallback", f"{shown(column.fallback)} is not a finite number")


def _note_faults(table: Table, path: str) -> Iterator[Fault]:
    if table.notes and any(key.layered or key.match == "interpolate" for key in table.keys):
        yield Fault(f"{path}.notes", "apply only in a table with no interpolated or layered key")
    for index, note in enumerate(table.notes):
        if note.rows and max(note.rows) >= table.size:
            yield Fault(f"{path}.notes[{index}].rows", f"{max(note.rows)} is past the last row; rows count from 0")


def _key_faults(table: Table, path: str) -> Iterator[Fault]:
    keys = table.keys
    if not keys and table.size > 1:
        yield Fault(f"{path}.keys", f"a table without keys has one row, not {table.size:,}")
    if len(keys) > limits.MAX_TABLE_KEYS:
        yield Fault(f"{path}.keys", f"has {len(keys):,} keys; the limit is {limits.MAX_TABLE_KEYS}")
    if (count := sum(key.match == "interpolate" for key in keys)) > limits.MAX_INTERPOLATED_KEYS:
        yield Fault(f"{path}.keys", f"has {count:,} interpolated keys; the limit is {limits.MAX_INTERPOLATED_KEYS}")
    if len(table.file_rows) not in (0, table.size):
        yield Fault(
            f"{path}.file_rows", f"has {counted(len(table.file_rows), 'row')}, but needs {table.size:,} or none"
        )
    yield from repeated(path + ".keys[{}].name", [key.name for key in keys], "key")
    for index, key in enumerate(keys):
        place = f"{path}.keys[{index}]"
        if len(key.cells) != table.size:
            yield Fault(
                f"{place}.cells",
                f"has {counted(len(key.cells), 'cell')}, but the table has {counted(table.size, 'row')}",
            )
        if key.type not in (types := _KEY_TYPES.get(key.match, (key.type,))):
            yield Fault(f"{place}.match", f"{key.match} needs a key of type {' or '.join(types)}, not {key.type}")
        if key.layered and (cause := _layer_fault(table, key)):
            yield Fault(f"{place}.layered", cause)
        if key.fitted_ends and (key.match != "range" or key.type == "date" or key.layered):
            yield Fault(place, "has a fitted range, which applies only to a range key of numbers that is not layered")
        elif key.fitted_ends != sorted(key.fitted_ends):
            yield Fault(f"{place}.fitted_min", "is above fitted_max")
        for side, tail in (("below", key.below), ("above", key.above)):
            if tail != "error" and key.match != "interpolate":
                yield Fault(f"{place}.{side}", "applies only to an interpolated key")


def _layer_fault(table: Table, key: Key) -> str:
    if (
        key.match != "range"
        or key.type != "number"
        or sum(k.layered or k.match == "interpolate" for k in table.keys) > 1
    ):
        return "applies to one range key of type number, in a table with no interpolated key"
    try:
        layers = [Interval.read(cell, "number") for cell in set(key.cells)]
    except (ValueError, IndexError):
        return "needs cells such as [0,10000], (10000,200000] and (200000,inf)"
    if len({end for layer in layers for end in layer[:2]} - {math.inf}) > limits.MAX_LAYERS:
        return f"allows {limits.MAX_LAYERS} edges between layers"
    bottom = min((layer.low for layer in layers), default=0)
    if bottom == -math.inf or any(one[2:] != (one.low == bottom, one.high < math.inf) for one in layers):
        return "needs a first layer that holds both its ends, and others that hold their top: [0,100], (100,500]"
    return ""


def _row_faults(table: Table, path: str) -> Iterator[Fault]:
    cells, unreadable = [], False
    for index, key in enumerate(table.keys):
        values, causes = read_cells(key)
        cells.append(values)
        for row, cell in enumerate(key.cells if causes else ()):
            if cell in causes:
                unreadable = True
                message = f"{title(table)}, {table.row_label(row)}: {key.name} {shown(cell)} {causes[cell]}"
                yield Fault(f"{path}.keys[{index}].cells[{row}]", message, "table_rows", table.name)
    if not unreadable:
        yield from (
            Fault(path, f"{title(table)}, {cause}", "table_rows", table.name) for cause in _clashes(table, cells)
        )


def _clashes(table: Table, cells: Sequence[Cells]) -> Iterator[str]:
    blanks = [set(column.blanks) for column in table.columns]

    def values(row: int) -> list[object]:
        held = (column.numbers or column.texts for column in table.columns)
        return [None if row in blank else own[row : row + 1] for own, blank in zip(held, blanks, strict=True)]

    for row, first in same_rows(cells):
        if values(row) == values(first):
            yield f"{described(table, row)} is a duplicate of {table.row_label(first)}"
        else:
            yield f"{described(table, row)} conflicts with {table.row_label(first)}: same keys, different values"
    for row, other in overlapping_rows(table.keys, cells):
        yield f"{described(table, row)} overlaps {described(table, other)}"
    for row in shadowed_rows(table.keys, cells):
        yield f"{described(table, row)} is unreachable: more specific rows take every value that it matches"
    yield from _lone_points(table, cells)


def _lone_points(table: Table, cells: Sequence[Cells]) -> Iterator[str]:
    """A linear tail continues a line, which takes two points. A `*` needs an end that has no tail."""
    before = [column for key, column in zip(table.keys, cells, strict=True) if key.match != "interpolate"]
    for key, points in zip(table.keys, cells, strict=True):
        if key.match == "interpolate":
            tails = key.below, key.above
            if "linear" in tails or ("error" not in tails and None in points):
                lines = rows_by((tuple(column[row] for column in before), row) for row in range(table.size))
                for rows in lines.values():
                    named = [row for row in rows if points[row] is not None]
                    if "linear" in tails and len({points[row] for row in named}) == 1:
                        yield f"{described(table, named[0])} is the only point of its line; a linear tail needs two"
                    if named and "error" not in tails:
                        for row in (row for row in rows if points[row] is None):
                            yield f"{described(table, row)} is unreachable: below and above take every other value"
            before.append(points)
