"""Sheets of rows written to Excel, behind a page of contents, and set up to print."""

import math
import re
import textwrap
from decimal import Decimal
from functools import cache
from os import PathLike
from typing import Any

from xlsxwriter import Workbook

from exporter.errors import ExportError
from exporter.review.listings import Listing
from exporter.review.manual.sheets import EXCEL_DIGITS, Percent, Sheet, unique_names
from rating_engine.atomic import atomic_path
from rating_engine.batch.formula_guard import safe_text

EXCEL_ROWS, EXCEL_TEXT, EXCEL_NAME, EXCEL_PLACES = 1_048_576, 32_767, 31, 30
FIRST_ROW = 3  # under the title and its note
PORTRAIT, LANDSCAPE, LEAST_NOTE = 120, 140, 80  # widths, in characters
LINE, TALLEST = 15, 409  # points


def write_workbook(path: str | PathLike[str], cover: Sheet, sheets: list[Sheet], heading: str) -> None:
    """`heading` is printed at the top of every page."""
    stems = [re.sub(r"[^\w .,()×+-]", "_", sheet.title) for sheet in sheets]
    names = unique_names(sheets, stems, EXCEL_NAME, ["contents", "history"])  # Excel keeps the second for itself
    rows = [[sheet.title, len(sheet.listing.rows), sheet.note.partition(". ")[0].rstrip(".")] for sheet in sheets]
    with atomic_path(path) as temporary, Workbook(temporary) as workbook:
        writer = _Writer(workbook, heading)
        contents = writer.write("Contents", cover._replace(listing=Listing(["Sheet", "Rows", "About"], rows)))
        link = writer.style(font_color="#1F5F99", underline=1, valign="top", indent=1, bottom=1, bottom_color="#D9DEE3")
        for row, (name, sheet) in enumerate(zip(names, sheets, strict=True), FIRST_ROW + 1):
            writer.write(name, sheet)
            contents.write_url(row, 0, f"internal:'{name}'!A1", link, safe_text(sheet.title))


class _Writer:
    def __init__(self, workbook: Workbook, heading: str) -> None:
        self.workbook, self.heading = workbook, heading
        self.style = cache(lambda **settings: workbook.add_format(settings))

    def write(self, name: str, sheet: Sheet) -> Any:
        listing = sheet.listing
        if len(listing.rows) + FIRST_ROW + 1 > EXCEL_ROWS:
            raise ExportError(f"{sheet.title} has {len(listing.rows):,} rows, more than an Excel sheet can hold")
        page = self.workbook.add_worksheet(name)
        columns = list(zip(*listing.rows, strict=True))
        widths = _widths(listing.headings, columns)
        for column, (heading, cells) in enumerate(zip(listing.headings, columns, strict=True)):
            page.set_column(column, column, widths[column])
            align = "right" if any(isinstance(cell, Decimal | int) for cell in cells) else "left"
            shape = {"align": align, "indent": 1, "text_wrap": True, "valign": "top"}
            style = self.style(bold=True, font_color="white", bg_color="#1F5F99", **shape)
            page.write_string(FIRST_ROW, column, safe_text(heading), style)
            for row, cell in enumerate(cells):
                if isinstance(cell, str) and len(cell) >= EXCEL_TEXT:
                    raise ExportError(f"{sheet.title} has text of {len(cell):,} characters, more than a cell can hold")
                look = {**shape, "bold": row in sheet.stressed, "bottom": 1, "bottom_color": "#D9DEE3"}
                self._cell(page, FIRST_ROW + 1 + row, column, cell, look)
        # A spreadsheet program does not always make room for wrapped text by itself.
        for row, texts in enumerate([listing.headings, *listing.rows], FIRST_ROW):
            lines = max(_lines(_shown(cell), width - 3) for cell, width in zip(texts, widths, strict=True))
            if lines > 1:
                page.set_row(row, min(LINE * lines, TALLEST))
        self._set_up(page, sheet, widths)
        return page

    def _cell(self, page: Any, row: int, column: int, cell: Any, look: dict[str, Any]) -> None:
        """A number with more digits than Excel can show is written as text, so that none is lost."""
        if isinstance(cell, Percent):
            page.write_number(row, column, cell, self.style(num_format="+0.0%;-0.0%;0.0%", **look))
        elif isinstance(cell, Decimal | int):
            _, digits, exponent = Decimal(cell).as_tuple()
            places = max(-int(exponent), 0)
            if len(digits) > EXCEL_DIGITS or places > EXCEL_PLACES:
                page.write_string(row, column, _shown(cell), self.style(**look))
            else:
                page.write_number(row, column, cell, self.style(num_format=f"{0:.{places}f}", **look))
        elif cell:
            page.write_string(row, column, safe_text(cell), self.style(**look))
        else:
            page.write_blank(row, column, None, self.style(**look))

    def _set_up(self, page: Any, sheet: Sheet, widths: list[int]) -> None:
        if (spare := LEAST_NOTE - sum(widths)) > 0:  # an empty column, so that the note of a narrow table has room
            page.set_column(len(widths), len(widths), spare)
            widths = [*widths, spare]
        last = max(count for count in range(len(widths)) if not count or sum(widths[: count + 1]) <= 1.25 * LANDSCAPE)
        page.write_string(0, 0, safe_text(sheet.title), self.style(bold=True, font_size=14))
        style = self.style(font_color="#444C55", text_wrap=True, valign="top")
        if last:
            page.merge_range(1, 0, 1, last, "", style)
        page.write_string(1, 0, safe_text(sheet.note), style)
        page.set_row(1, min(LINE * _lines(sheet.note, sum(widths[: last + 1])) + 3, TALLEST))
        page.set_row(2, 6)
        page.freeze_panes(FIRST_ROW + 1, 0)
        page.hide_gridlines(2)
        page.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})

        # A wide table runs on to further pages, each with its first column, before its type gets too small to read.
        page.fit_to_pages(math.ceil(sum(widths) / (1.25 * LANDSCAPE)), 0)
        if sum(widths) > PORTRAIT:
            page.set_landscape()
        page.repeat_rows(FIRST_ROW)
        page.repeat_columns(0)
        page.set_margins(0.5, 0.5, 0.8, 0.7)
        page.set_header(f"&L&9 {_in_margin(self.heading)}")
        page.set_footer(f"&L&9 {_in_margin(sheet.title)}&R&9 Page &P of &N")


def _lines(text: str, width: int) -> int:
    return sum(len(textwrap.wrap(line, width)) if len(line) > width else 1 for line in text.split("\n"))


def _in_margin(text: str) -> str:
    """In a header, & starts a command."""
    return text[:110].replace("&", "&&")


def _shown(cell: Any) -> str:
    return f"{cell:f}" if isinstance(cell, Decimal) else "" if cell is None else str(cell)


def _widths(headings: list[str], columns: list[tuple[Any, ...]]) -> list[int]:
    """Long text wraps, so that a sheet fits the width of a page. A number or a single word is never cut."""
    wanted, least = [], []
    for heading, cells in zip(headings, columns, strict=True):
        texts = {heading, *map(_shown, cells)}
        wanted.append(max(len(line) for text in texts for line in text.split("\n")) + 4)
        least.append(min(max(len(word) for text in texts for word in text.split(" ")), 44) + 4)
    for most in range(min(max(wanted), 110), 11, -1):
        widths = [max(min(width, most), floor) for width, floor in zip(wanted, least, strict=True)]
        if sum(widths) <= LANDSCAPE:
            return widths
    return [max(min(width, 20), floor) for width, floor in zip(wanted, least, strict=True)]
