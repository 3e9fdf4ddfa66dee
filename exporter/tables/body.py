"""Finds a table in its sheet: the header under any title, and the rows beneath it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise, zip_longest

from openpyxl.utils import range_boundaries

from exporter.tables.cells import read_decimal
from exporter.tables.layout import TableLayout
from exporter.tables.sheets import Row, Sheet, without_rows
from rating_engine.batch.sniffing import MAX_TITLE_ROWS
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import fold
from rating_engine.plan.wording import counted, shown


@dataclass(frozen=True)
class Body:
    """The header and rows, all of one width. `offset` counts the sheet's columns to their left."""

    sheet: Sheet
    header: Row
    rows: list[Row]
    offset: int

    def place(self, row: Row, column: int | None = None) -> str:
        return self.sheet.place(row.number, None if column is None else self.offset + column)

    def column(self, name: str) -> int:
        found = _positions(self.header, name)
        if not name:  # the unnamed corner of a grid, not an empty margin beside it
            found = [index for index in found if any(row.cells[index] for row in self.rows)]
        if len(found) != 1:
            raise PlanError([Fault(self.place(self.header), f"has {counted(len(found), 'column')} {shown(name)}")])
        return found[0]


def find_body(sheet: Sheet, layout: TableLayout, names: Sequence[str], faults: list[Fault]) -> Body:
    """`names` are the columns wanted. A ragged row joins `faults`; with no header or no rows, PlanError is raised."""
    rows, offset = _within(sheet, layout.cells)
    if layout.hidden == "skip":
        rows = without_rows([row for row in rows if any(row.cells)], lambda row: row.number in sheet.hidden_rows)
    rows = _without_skipped(sheet, [row for row in rows if any(row.cells)], layout.skip, faults)
    if not rows:
        raise PlanError([Fault(sheet.name, "is empty")])
    if layout.header:
        header = Row(rows[0].number, layout.header)
        _require_names(sheet, header, names)
        if all(_positions(rows[0], name) for name in layout.header):
            raise PlanError([Fault(sheet.place(rows[0].number), "is a header already, so the table needs no other")])
    else:
        rows = _under_caption(rows, layout, names)
        width = len(layout.keys) + max(len(layout.values), 1)
        index = _header_index(sheet, rows, names, width) if names else _unnamed_header_index(rows, layout)
        header, rows = rows[index], rows[index + 1 :]
    if not rows:
        raise PlanError([Fault(sheet.place(header.number), "the header has no rows under it")])
    if layout.hidden != "read" and (hidden := [row for row in (header, *rows) if row.number in sheet.hidden_rows]):
        others = f" (with {counted(len(hidden) - 1, 'other')})" if hidden[1:] else ""
        fault = Fault(sheet.place(hidden[0].number), f"is hidden{others}, so unhide or delete it", "hidden")
        if layout.hidden:
            fault = Fault(fault.path, "is hidden, but the row below leaves its first cell blank; fill that in")
        faults.append(fault)
    width = len(header.cells)
    # Some programs end every row with a separator. One long row among others is a cell that was split in two.
    lengths = {len(row.cells) for row in rows}
    usual = max(lengths) if len(lengths) == 1 else width
    named = _filled_width(header)
    body = []
    for row in rows:
        if sheet.in_workbook:
            row = Row(row.number, row.cells + ("",) * (named - len(row.cells)))
        if row.cells[:named] == header.cells[:named]:
            faults.append(Fault(sheet.place(row.number), "repeats the header", "second_header"))
        elif any(row.cells[named:]) or len(row.cells) > max(usual, width):
            hint = "a comma inside a cell needs quotes around the cell"
            if sheet.in_workbook:
                hint = "every column needs a header of its own, in that one row"
            count = max(len(row.cells), named) if len(row.cells) > width else _filled_width(row)
            faults.append(Fault(sheet.place(row.number), f"has {count} cells, but the header has {named}; {hint}"))
        elif named > 1 and sum(map(bool, row.cells)) == 1 and row.cells[0] and not _may_be_blank(layout):
            hint = "if it is a note, name it under skip"
            faults.append(Fault(sheet.place(row.number), f"has nothing but {shown(row.cells[0])}; {hint}"))
        elif len(row.cells) < named:
            message = f"has {counted(len(row.cells), 'cell')}, but the header has {named}"
            faults.append(Fault(sheet.place(row.number), message))
        else:
            body.append(row if len(row.cells) == named else Row(row.number, row.cells[:named]))
    return Body(sheet, Row(header.number, header.cells[:named]), body, offset)


def _filled_width(row: Row) -> int:
    return max(index for index, cell in enumerate(row.cells) if cell) + 1


def _may_be_blank(layout: TableLayout) -> bool:
    words = [*layout.replace, *layout.refuse]
    return "" in words or any("" in (*value.replace, *value.refuse) for value in layout.values.values())


def _within(sheet: Sheet, cells: str) -> tuple[list[Row], int]:
    if not cells:
        return sheet.rows, 0
    try:
        left, top, right, bottom = range_boundaries(cells)
    except ValueError:
        raise PlanError([Fault("", f"cells must be a range such as B4:F20, not {shown(cells)}")]) from None
    offset = (left or 1) - 1
    rows = [row for row in sheet.rows if (top or 1) <= row.number <= (bottom or row.number)]
    return [Row(row.number, row.cells[offset:right]) for row in rows], offset


def _without_skipped(sheet: Sheet, rows: list[Row], skip: Iterable[str], faults: list[Fault]) -> list[Row]:
    for text in skip:
        start = text.removesuffix("...")
        firsts = (next(filter(None, row.cells)) for row in rows)
        skipped = [first == text or (start != text and first.startswith(start)) for first in firsts]
        if not any(skipped):
            faults.append(Fault(sheet.name, f"has no row to skip that starts with {shown(text)}"))
        rows = [row for row, is_skipped in zip(rows, skipped, strict=True) if not is_skipped]
    return rows


def _positions(header: Row, name: str) -> list[int]:
    exact = [index for index, cell in enumerate(header.cells) if cell == name]
    key = header_key(name)
    return exact or [index for index, cell in enumerate(header.cells) if key and header_key(cell) == key]


def _header_index(sheet: Sheet, rows: Sequence[Row], names: Sequence[str], width: int) -> int:
    """The first row with the most names. A title may repeat one, so the row must also be wide enough for the table."""

    def merit(index: int) -> tuple[int, bool]:
        row = rows[index]
        return sum(bool(_positions(row, name)) for name in names), sum(map(bool, row.cells)) + ("" in names) >= width

    index = max(range(min(len(rows), MAX_TITLE_ROWS)), key=merit)
    _require_names(sheet, rows[index], names)
    return index


def _unnamed_header_index(rows: Sequence[Row], layout: TableLayout) -> int:
    """A table without keys is a row of names over a row of numbers. Lines of other words above those are titles."""
    words = {fold(word) for word in (*layout.replace, *layout.refuse)}

    def has_values(row: Row) -> bool:
        return any(cell and (_is_number(cell) or fold(cell) in words) for cell in row.cells)

    for index, (row, below) in enumerate(pairwise(rows[:MAX_TITLE_ROWS])):
        is_wide = _filled_width(row) >= _filled_width(below)
        if is_wide and has_values(below) and not has_values(row):
            return index
        if is_wide and index and has_values(row):
            break
    return 0


def _under_caption(rows: list[Row], layout: TableLayout, names: Sequence[str]) -> list[Row]:
    """Joins a grid's header of two rows: its keys' names beside a caption, and under that the levels across."""
    across = next((key for key in layout.keys.values() if key.across), None)
    beside = [name for name in names if name and across and name not in across.columns]
    for index, (row, below) in enumerate(pairwise(rows[:MAX_TITLE_ROWS]) if beside else ()):
        found = [_positions(row, name) for name in beside]
        if not all(found):
            continue
        keys = {positions[0] for positions in found}
        pairs = list(enumerate(zip_longest(row.cells, below.cells, fillvalue="")))
        captions = {upper for at, (upper, _) in pairs if upper and at not in keys}
        levels = [lower for at, (_, lower) in pairs if lower and at not in keys]
        if len(captions) <= 1 < len(levels) and all(lower in ("", upper) for at, (upper, lower) in pairs if at in keys):
            header = Row(below.number, tuple(upper if at in keys else lower for at, (upper, lower) in pairs))
            return [header, *rows[index + 2 :]]
    return rows


def _require_names(sheet: Sheet, header: Row, names: Sequence[str]) -> None:
    faults = []
    for name in names:
        if _positions(header, name):
            continue
        if near := get_close_matches(name, header.cells, 1, 0.7):
            hint = f"did you mean {shown(near[0])}?"
        elif _is_number(header.cells[-1]):
            hint = "if the file has no header, name its columns with header: [...]"
        else:
            hint = f"its columns are {', '.join(map(shown, header.cells[:30]))}"
        faults.append(Fault(sheet.place(header.number), f"has no column {shown(name)}; {hint}"))
    if faults:
        raise PlanError(faults)


def _is_number(text: str) -> bool:
    try:
        read_decimal(text, "," if "," in text[-3:] else ".")
    except ValueError:
        return False
    return True
