"""Sheets of rows written to Excel, behind a page of contents."""

import re
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from xlsxwriter import Workbook

from exporter.errors import ExportError
from exporter.review.listings import Listing
from rating_engine.atomic import atomic_path
from rating_engine.batch.formula_guard import safe_text

EXCEL_ROWS, EXCEL_TEXT, EXCEL_NAME = 1_048_576, 32_767, 31
FIRST_ROW = 3  # under the title and its note


class Sheet(NamedTuple):
    title: str
    note: str
    listing: Listing


def write_workbook(path: str | PathLike[str], contents: Sheet, sheets: list[Sheet]) -> None:
    names = _sheet_names(["Contents", *(sheet.title for sheet in sheets)])
    with atomic_path(path) as temporary, Workbook(temporary) as workbook:
        pages = [_write(workbook, name, sheet) for name, sheet in zip(names, [contents, *sheets], strict=True)]
        for row, (name, sheet) in enumerate(zip(names[1:], sheets, strict=True), FIRST_ROW + 1):
            pages[0].write_url(row, 0, f"internal:'{name}'!A1", string=safe_text(sheet.title))


def _sheet_names(titles: list[str]) -> list[str]:
    """Excel's names are short, unique in any letter case, and free of some marks; it keeps `History` for itself."""
    names, taken = [], {"history"}
    for title in titles:
        name = stem = re.sub(r"[^\w .,()+-]", "_", "Changes" if title == "History" else title)[:EXCEL_NAME]
        count = 1
        while name.casefold() in taken:
            count += 1
            name = f"{stem[: EXCEL_NAME - 5]} {count}"
        taken.add(name.casefold())
        names.append(name)
    return names


def _write(workbook: Workbook, name: str, sheet: Sheet) -> Any:
    listing = sheet.listing
    if len(listing.rows) + FIRST_ROW + 1 > EXCEL_ROWS:
        raise ExportError(f"{sheet.title} has {len(listing.rows):,} rows, more than an Excel sheet can hold")
    page = workbook.add_worksheet(name)
    page.write_string(0, 0, safe_text(sheet.title), workbook.add_format({"bold": True, "font_size": 14}))
    page.write_string(1, 0, safe_text(sheet.note), workbook.add_format({"font_color": "#5C6773"}))
    for column, heading in enumerate(listing.headings):
        cells = [row[column] for row in listing.rows]
        numeric = isinstance(cells[0], float | int) if cells else False
        header = {"bold": True, "font_color": "white", "bg_color": "#1F5F99", "align": "right" if numeric else "left"}
        page.write_string(FIRST_ROW, column, safe_text(heading), workbook.add_format(header))
        width = max([len(heading), *(len(cell) for cell in cells if isinstance(cell, str))])
        style = {"num_format": listing.formats.get(heading) or "General", "valign": "top", "text_wrap": width > 90}
        page.set_column(column, column, min(max(width + 2, 12), 90), workbook.add_format(style))
        for row, cell in enumerate(cells, FIRST_ROW + 1):
            if isinstance(cell, str) and len(cell) >= EXCEL_TEXT:
                raise ExportError(f"{sheet.title} has text of {len(cell):,} characters, more than a cell can hold")
            if isinstance(cell, str):
                page.write_string(row, column, safe_text(cell))
            elif cell is not None and np.isfinite(cell):
                page.write_number(row, column, cell)
    page.freeze_panes(FIRST_ROW + 1, 0)
    page.repeat_rows(FIRST_ROW)
    page.fit_to_pages(1, 0)
    return page
