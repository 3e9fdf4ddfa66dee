"""Faults in a plan's tables."""

from collections.abc import Iterator

from rating_engine.errors import Fault
from rating_engine.plan import limits
from rating_engine.plan.faults import counted, repeated, shown
from rating_engine.plan.input_checks import read_cell
from rating_engine.plan.schema import Plan, Table

_KEY_TYPES = {"range": ("number", "integer", "date"), "prefix": ("text",), "interpolate": ("number", "integer")}


def table_faults(plan: Plan) -> Iterator[Fault]:
    for index, table in enumerate(plan.tables):
        path = f"tables[{index}]"
        if not table.columns:
            yield Fault(f"{path}.columns", "a table needs at least one column")
            continue
        yield from _column_faults(table, path)
        yield from _key_faults(table, path)


def _column_faults(table: Table, path: str) -> Iterator[Fault]:
    yield from repeated(path + ".columns[{}].name", [column.name for column in table.columns], "column")
    interpolated = any(key.match == "interpolate" for key in table.keys)
    for index, column in enumerate(table.columns):
        place = f"{path}.columns[{index}]"
        if bool(column.numbers) == bool(column.texts):
            yield Fault(place, "must have either numbers or texts, with at least one row")
        elif table.size and column.size != table.size:
            yield Fault(place, f"has {counted(column.size, 'row')}, but the first column has {table.size:,}")
        if column.texts and interpolated:
            yield Fault(f"{place}.texts", "text cannot be interpolated: move this column to a table of its own")
        if column.blanks and max(column.blanks) >= column.size:
            yield Fault(f"{place}.blanks", f"{max(column.blanks)} is past the last row; rows count from 0")
        if column.fallback is not None and column.numbers:
            try:
                read_cell(column.fallback, "number")
            except ValueError:
                yield Fault(f"{place}.fallback", f"{shown(column.fallback)} is not a finite number")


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
        for side, tail in (("below", key.below), ("above", key.above)):
            if tail != "error" and key.match != "interpolate":
                yield Fault(f"{place}.{side}", "applies only to an interpolated key")
