"""A worksheet's cells as its reader sees them. Calamine gives the values, and the file's markup the rest."""

import io
import os
import struct
import zlib
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from rating_engine.batch.cells import Cell, ErrorCell, cell_text
from rating_engine.batch.errors import BookError, nearest, nearest_hint
from rating_engine.batch.sniffing import MAX_TITLE_ROWS, Rows, filled, find_header, is_blank, names_found
from rating_engine.batch.workbooks.appearance import STRUCK_OUT, NumberFormat, UnclearCell, text_as_seen
from rating_engine.batch.workbooks.markup import Area, Font, Markup, cell_name
from rating_engine.batch.workbooks.package import Package
from rating_engine.batch.workbooks.xls import XlsMarkup
from rating_engine.batch.workbooks.xlsb import XlsbMarkup
from rating_engine.batch.workbooks.xlsx import XlsxMarkup
from rating_engine.plan.strays import header_key

MAX_SHEET_CELLS = 50_000_000
# Calamine holds every cell from A1 to the furthest. A sheet is sparse if that is many, and many for each one filled.
_SMALL_SPAN, _SPAN_PER_CELL = 2_000_000, 30
_DAMAGE = (
    *(CalamineError, BadZipFile, zlib.error, EOFError, ParseError, struct.error),
    *(RuntimeError, ValueError, LookupError, OverflowError, pl.exceptions.PolarsError),
)


@dataclass(frozen=True)
class Worksheet:
    """`rows` are all of one width. A sparse sheet's empty rows and columns are left out of them."""

    name: str
    rows: list[list[Cell]]
    row_indices: Sequence[int]  # where each of `rows` is in the sheet, from 0
    column_indices: Sequence[int]
    formats: dict[int, dict[int, NumberFormat]]  # by column of `rows` and then row, where it adds to a cell's meaning
    merged: Mapping[int, Collection[int]]  # by row of `rows`, the columns that only repeat a cell merged from above
    hidden_rows: Collection[int]  # in the sheet, from 0
    hidden_columns: Collection[int]
    struck_by_rule: Sequence[Area]
    passed_over: Sequence[str]  # the other sheets that hold something, if the user named none


def read_worksheet(path: str | os.PathLike[str], place: str, sheet: str | None, names: Collection[str]) -> Worksheet:
    """`names`, the headers expected, help to find the sheet."""
    with _opened(path, place) as workbook:
        if sheet:
            if sheet not in workbook.hidden:
                raise BookError(f"{place}: there is no sheet {sheet!r}{nearest_hint(sheet, workbook.hidden)}")
            return _Sheet(workbook, sheet).as_seen([])
        sheets = {name: _Sheet(workbook, name) for name in workbook.hidden}
        tops = {name: found.values(MAX_TITLE_ROWS) for name, found in sheets.items()}
        chosen = _choose_sheet(place, tops, [name for name in sheets if workbook.hidden[name]], names)
        return sheets[chosen].as_seen([name for name in sheets if name != chosen and tops[name]])


def worksheet_names(path: str | os.PathLike[str], place: str) -> dict[str, bool]:
    """Each worksheet's name, and whether it is hidden."""
    with _opened(path, place) as workbook:
        return workbook.hidden


@contextmanager
def _opened(path: str | os.PathLike[str], place: str) -> Iterator["_Workbook"]:
    if not (content := Path(path).read_bytes()):
        raise BookError(f"{place} is empty")
    try:
        yield _Workbook(content, place)
    except BookError:
        raise
    except _DAMAGE as error:
        raise BookError(f"{place}: the workbook cannot be read ({error})") from None


class _Workbook:
    def __init__(self, content: bytes, place: str) -> None:
        self.place = place
        self.markup: XlsMarkup | XlsbMarkup | XlsxMarkup
        self.known: dict[str, Markup] = {}
        if not content.startswith(b"PK"):
            self.markup = XlsMarkup(content)
            # Calamine loads all the sheets of an .xls file as it opens it.
            self.known = {name: self.markup.read(name) for name in self.markup.book.sheet_names()}
            for name, markup in self.known.items():
                self.refuse_sparse(name, markup)
        elif "content.xml" in (package := Package(ZipFile(io.BytesIO(content)))):
            raise BookError(
                f"{place}: the formats and hidden rows of an OpenDocument file cannot be read; save it as .xlsx"
            )
        else:
            self.markup = (XlsbMarkup if package.workbook.endswith(".bin") else XlsxMarkup)(package)
        self.values = CalamineWorkbook.from_filelike(io.BytesIO(content))
        self.hidden = {
            about.name: about.visible != SheetVisibleEnum.Visible
            for about in self.values.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet
        }

    def refuse_sparse(self, name: str, markup: Markup) -> None:
        if _is_sparse(*_extent(markup), markup):
            furthest = markup.cells.sort((pl.col("row").cast(pl.Int64) + 1) * (pl.col("column") + 1)).row(-1)
            raise BookError(
                f"{self.place}: sheet {name!r} is nearly empty, but reaches cell {cell_name(*furthest[:2])}; "
                "clear the stray cells, or save it as CSV"
            )


def _extent(markup: Markup) -> tuple[int, int]:
    row, column = markup.cells.select(pl.col("row", "column").max().fill_null(-1)).row(0)
    return row + 1, column + 1


def _is_sparse(height: int, width: int, markup: Markup) -> bool:
    return height * width > max(_SMALL_SPAN, _SPAN_PER_CELL * markup.cells.height)


class _Sheet:
    def __init__(self, workbook: _Workbook, name: str) -> None:
        self.name, self.place = name, workbook.place
        self.markup = markup = workbook.known.get(name) or workbook.markup.read(name)
        height, width = _extent(markup)
        self.row_indices: Sequence[int] = range(height)
        self.column_indices: Sequence[int] = range(width)
        values = workbook.values
        self.compacted = False
        if _is_sparse(height, width, markup):
            rows, columns = (markup.cells[axis].unique().sort().to_list() for axis in ("row", "column"))
            height, width = len(rows), len(columns)
            if not isinstance(workbook.markup, XlsxMarkup) or _is_sparse(height, width, markup):
                workbook.refuse_sparse(name, markup)
            else:
                self.row_indices, self.column_indices, self.compacted = rows, columns, True
                values = CalamineWorkbook.from_filelike(workbook.markup.compacted(name, rows, columns))
        if height * width > MAX_SHEET_CELLS:
            raise BookError(f"{self.place}: sheet {name!r} spans more than {MAX_SHEET_CELLS:,} cells; save it as CSV")
        self.sheet = values.get_sheet_by_name(name, load_merged_cells=True)

    def values(self, count: int | None = None) -> list[list[Any]]:
        return self.sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True, empty_as_none=True)

    def as_seen(self, passed_over: Sequence[str]) -> Worksheet:
        markup = self.markup
        if markup.uncalculated:
            raise BookError(
                f"{self.place}, sheet {self.name}, cell {cell_name(*markup.uncalculated)}: its formula was never "
                "calculated, or is out of date; open the workbook, recalculate it and save it"
            )
        rows = self.values()
        if not self.compacted:
            self.row_indices, self.column_indices = range(len(rows)), range(len(rows[0]) if rows else 0)
        for row in rows:
            # Excel shows and compares 15 digits. What lies beyond them is the noise of its arithmetic.
            row[:] = [float(f"{cell:.15g}") if type(cell) is float and cell % 1 else cell for cell in row]
            if CellError in map(type, row):
                row[:] = [ErrorCell(cell.value) if isinstance(cell, CellError) else cell for cell in row]
        cells = markup.cells
        if self.compacted:
            cells = cells.with_columns(pl.col("row", "column").rank("dense") - 1)
        cells = cells.filter(pl.col("row") < len(rows), pl.col("column") < len(rows[0] if rows else ()))
        self._apply_fonts(rows, cells)
        formats = _formats(cells, markup)
        merged: dict[int, set[int]] = {}
        for (top, left), (bottom, _) in self.sheet.merged_cell_ranges or ():
            for index in range(top + 1, min(bottom + 1, len(rows))):
                rows[index][left : left + 1] = rows[top][left : left + 1]
                merged.setdefault(index, set()).add(left)
                if top in formats.get(left, ()):
                    formats[left][index] = formats[left][top]
        unseen = markup.hidden_rows, markup.hidden_columns, markup.struck_by_rule
        return Worksheet(self.name, rows, self.row_indices, self.column_indices, formats, merged, *unseen, passed_over)

    def _apply_fonts(self, rows: list[list[Cell]], cells: pl.DataFrame) -> None:
        fonts = {index: style.font for index, style in enumerate(self.markup.styles) if style.font != Font()}
        marked = {(row, at): fonts[style] for row, at, style in cells.filter(pl.col("style").is_in(list(fonts))).rows()}
        for (row, column), runs in self.markup.runs.items():
            row, column = bisect_left(self.row_indices, row), bisect_left(self.column_indices, column)
            if any(run.text for run in runs):
                rows[row][column] = text_as_seen(runs, marked.pop((row, column), Font()))
        for (row, column), font in marked.items():
            if font.struck and not is_blank(rows[row][column]):
                rows[row][column] = UnclearCell(cell_text(rows[row][column]), STRUCK_OUT)


def _formats(cells: pl.DataFrame, markup: Markup) -> dict[int, dict[int, NumberFormat]]:
    every = {index: NumberFormat.read(style.number_format) for index, style in enumerate(markup.styles)}
    telling = [index for index, number_format in every.items() if number_format != NumberFormat()]
    formats: dict[int, dict[int, NumberFormat]] = {}
    for (column, style), group in cells.filter(pl.col("style").is_in(telling)).group_by("column", "style"):
        formats.setdefault(column, {}).update(dict.fromkeys(group["row"].to_list(), every[style]))
    return formats


def _choose_sheet(place: str, tops: Mapping[str, Rows], hidden: Collection[str], names: Collection[str]) -> str:
    """The sheet with the table, judged by each one's first rows (`tops`). No other, even if hidden, may come close."""
    tables = {name: rows[find_header(rows, names) :] or [[]] for name, rows in tops.items()}
    scores = {name: (names_found(rows[0], names), min(filled(rows[0]), 2)) for name, rows in tables.items()}
    candidates = [name for name in tables if name not in hidden or scores[name][0]]
    if not candidates:
        raise BookError(f"{place}: the workbook has no visible worksheet")
    best = max(candidates, key=scores.__getitem__)
    rivals = [
        name
        for name in candidates
        if scores[name] == scores[best]
        or _is_alike(tables[name][0], tables[best][0], names)
        or _continues(tops[name], tables[best])
    ]
    if len(rivals) > 1 or best in hidden:
        choices = " or ".join(f"{name!r}{' (hidden)' * (name in hidden)}" for name in rivals)
        raise BookError(f"{place}: the table could be on sheet {choices}; say which (for a book, with --sheet)")
    return best


def _is_alike(header: Sequence[Any], best: Sequence[Any], names: Collection[str]) -> bool:
    """It has most of the columns wanted, however spelled, or has one and is laid out in the same way."""
    texts, best_texts = ({header_key(str(cell)) for cell in row if not is_blank(cell)} for row in (header, best))
    found = sum(nearest(header_key(name), texts, 75) is not None for name in names)
    same_layout = len(texts) == len(best_texts) and 2 * len(texts & best_texts) >= len(texts)
    return found > 0 and len(texts) >= min(2, len(best_texts)) and (2 * found > names_found(best, names) or same_layout)


def _continues(rows: Rows, table: Rows) -> bool:
    """It has no header, and starts with a row like one of the table's."""
    first = _types(next((row for row in rows if filled(row)), []))
    return len(first) > 1 and set(first.values()) != {str} and any(_types(row) == first for row in table[1:])


def _types(row: Sequence[Any]) -> dict[int, type]:
    return {at: float if type(cell) is int else type(cell) for at, cell in enumerate(row) if not is_blank(cell)}
