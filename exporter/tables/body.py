"""Finds a table in its sheet: the cells that it covers, and the rows beneath its header."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from openpyxl.utils import range_boundaries

from exporter.tables.headers import filled_width, find_header, positions, require_names
from exporter.tables.layout import TableLayout
from exporter.tables.sheets import Row, Sheet, without_rows
from rating_engine.errors import Fault, FaultCode, PlanError
from rating_engine.plan.wording import counted, shown

_NOTE = re.compile(r"(?:notes?|n\.?b\.?|sources?|see|page|edition|effective)[ :]|[*†‡¹²³]+ ?\w+ ", re.I)


@dataclass(frozen=True)
class Body:
    """The header and rows, all of one width. `offset` counts the sheet's columns to their left.

    `tiers` holds the levels of each key that runs across the header.
    """

    sheet: Sheet
    header: Row
    rows: list[Row]
    offset: int
    tiers: tuple[Row, ...]

    def place(self, row: Row, column: int | None = None) -> str:
        return self.sheet.place(row.number, None if column is None else self.offset + column)

    def column(self, name: str) -> int:
        found = positions(self.header, name)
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
        tiers: tuple[Row, ...] = (header,)
        require_names(sheet, header, names)
        if all(positions(rows[0], name) for name in layout.header):
            raise PlanError([Fault(sheet.place(rows[0].number), "is a header already, so the table needs no other")])
    else:
        header, tiers, rows = find_header(sheet, rows, layout, names)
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
    named = filled_width(header)
    body = []
    for row in rows:
        if sheet.in_workbook:
            row = Row(row.number, row.cells + ("",) * (named - len(row.cells)))
        if row.cells[:named] == header.cells[:named]:
            faults.append(Fault(sheet.place(row.number), "repeats the header", "second_header"))
        elif any(row.cells[named:]) or len(row.cells) > max(usual, width):
            hint = "a comma inside a cell needs quotes around the cell"
            if sheet.in_workbook:
                hint = "every column needs a header of its own"
            count = max(len(row.cells), named) if len(row.cells) > width else filled_width(row)
            faults.append(Fault(sheet.place(row.number), f"has {count} cells, but the header has {named}; {hint}"))
        elif named > 1 and sum(map(bool, row.cells)) == 1 and row.cells[0] and not _may_be_blank(layout):
            code: FaultCode = "note_row" if _NOTE.match(row.cells[0]) else "blank_row"
            faults.append(Fault(sheet.place(row.number), f"has nothing but {shown(row.cells[0])}", code))
        elif len(row.cells) < named:
            message = f"has {counted(len(row.cells), 'cell')}, but the header has {named}"
            faults.append(Fault(sheet.place(row.number), message))
        else:
            body.append(row if len(row.cells) == named else Row(row.number, row.cells[:named]))
    return Body(sheet, Row(header.number, header.cells[:named]), body, offset, tiers)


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
