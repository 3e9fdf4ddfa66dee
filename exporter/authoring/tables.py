"""A manual's tables, from their files or from rows typed in place."""

from typing import NamedTuple

from exporter.authoring.declarations import Entry, declared
from exporter.authoring.manual import Files, Manual
from exporter.errors import ExportError
from exporter.tables.layout import KeyLayout, TableLayout
from exporter.tables.reading import read_table, wanted_columns
from exporter.tables.sheets import Row, Sheet, read_sheet, tidy
from rating_engine.plan.schema import Input, ScalarType, Table

_REMEDIES = {
    "hidden": "; if it must stay so, give the table hidden: read or hidden: skip",
    "second_header": "; if another table starts here, use cells",
    "note_row": "; if it is a note and no row of the table, name it under skip",
    "blank_row": '; give it a value, or say refuse: [""] if such a policy has no price',
}


class Read(NamedTuple):
    table: Table
    sheet: Sheet
    repeated_rows: int  # left out for repeating another exactly


def read_entry(entry: Entry, manual: Manual, is_part: bool = False) -> Read | None:
    """One file, or rows typed in place. A part of a table need not use all of the table's settings."""
    files, mistakes, line = manual.files, manual.mistakes, entry.node.line
    manual.unusable.add(entry.name)
    if (layout := declared(TableLayout, entry, mistakes)) is None:
        return None
    if any((key.of or name) in manual.unusable - {entry.name} and not key.type for name, key in layout.keys.items()):
        return None  # that key's type is not known, so its cells cannot be judged
    try:
        sheet = (
            _file_sheet(layout, files) if layout.file else _typed_sheet(layout, entry, entry.node.at("rows").line.file)
        )
    except (ExportError, OSError) as error:
        mistakes.add(entry.node.at("file").line, f"{entry.name}: {error}")
        return None
    inputs = {name: manual.input_named(key.of or name) for name, key in layout.keys.items()}
    kinds = {name: _key_type(key, inputs[name]) for name, key in layout.keys.items()}
    table, faults, repeated_rows = read_table(entry.name, layout, kinds, sheet, inputs)
    for fault in (fault for fault in faults if not (is_part and fault.code == "unused")):
        message = fault.message + _REMEDIES.get(fault.code, "")
        if fault.path:
            mistakes.add(line, message, fault.path, files.label(layout.file) if layout.file else "")
        else:
            mistakes.add(line, f"{entry.name}: {message}")
    if table:
        manual.unusable.discard(entry.name)
    return Read(table, sheet, repeated_rows) if table else None


def _file_sheet(layout: TableLayout, files: Files) -> Sheet:
    path = files.find(layout.file)
    options = layout.sheet, layout.delimiter, layout.encoding, layout.decimal or ""
    return read_sheet(path, *options, name=files.label(layout.file), headers=wanted_columns(layout))


def _typed_sheet(layout: TableLayout, entry: Entry, file: str) -> Sheet:
    rows = [Row(entry.node.at("rows", index).line, tuple(map(tidy, row))) for index, row in enumerate(layout.rows)]
    return Sheet(file, rows, layout.decimal or ".", inline=True, parted_by_commas=True)


def _key_type(key: KeyLayout, inputs: list[Input]) -> ScalarType:
    """Unless stated, that of the input which the key reads. The plan's checks refuse a type that does not fit."""
    if key.type:
        return key.type
    kinds = {found.type for found in inputs}
    if len(kinds) == 1 and key.match not in ("interpolate", "layered") and (kind := kinds.pop()) != "list":
        return kind
    return "text" if key.match in ("exact", "prefix") else "number"
