"""Every cell of a small CSV file or of a worksheet, as it was saved."""

import codecs
import csv
import io
import os
import zipfile
import zlib
from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rating_engine.batch.errors import BookError, nearest_hint
from rating_engine.batch.layout import MAX_TITLE_ROWS, filled, find_dialect, find_header, names_found
from rating_engine.plan.values import spell

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls")
MAX_SHEET_CELLS = 50_000_000


class ErrorCell(str):
    """A cell that shows an error, such as `#N/A`."""


Cell = str | float | bool | date | time | timedelta | None


class Grid(NamedTuple):
    """`rows[i]` is what a spreadsheet calls row i + 1. A CSV row keeps its own length; a workbook has no delimiter."""

    rows: list[list[Cell]]
    delimiter: str = ""
    sheet: str = ""


def cell_text(cell: Cell) -> str:
    """A cell as a person would type it, with every digit of a number."""
    if isinstance(cell, time | timedelta) or (isinstance(cell, datetime) and cell.time() != time()):
        return str(cell)
    return "" if cell is None else spell(cell)


def read_grid(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    names: Collection[str] = (),
) -> Grid:
    """Reads a whole file. `names`, the headers expected, help to find the delimiter or the sheet."""
    if Path(path).suffix.lower() in WORKBOOK_SUFFIXES:
        return read_worksheet(path, str(path), sheet, names)
    content = Path(path).read_bytes()
    try:
        text = content.decode(codec_for(content, encoding)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise undecodable(str(path), error, "give its encoding") from None
    dialect = find_dialect(text, names, delimiter)
    lines = io.StringIO(text, newline="")
    rows: list[list[Cell]] = []
    try:
        for row in dialect.reader(lines, strict=True):
            rows.append([cell or None for cell in row])
    except csv.Error as error:
        raise BookError(f"{path}, row {len(rows) + 1}: a quotation mark is out of place ({error})") from None
    if text.lstrip('"').startswith("sep="):
        rows[0] = []
    return Grid(rows, dialect.delimiter)


def codec_for(start: bytes, encoding: str | None) -> str:
    """UTF-8, unless the user or a byte-order mark (as in Excel's "Unicode Text") says otherwise."""
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        "".encode(encoding or "utf-8")
        return codecs.lookup(encoding or "utf-8").name
    except LookupError:
        raise BookError(f"{encoding!r} is not a known encoding") from None


def undecodable(place: str, error: UnicodeDecodeError, remedy: str = "give --encoding") -> BookError:
    near = bytes(error.object[max(0, error.start - 20) : error.end + 20]).decode("ascii", "replace")
    return BookError(
        f"{place}: the text is not {error.encoding.upper()} (near {near!r}). Save it as UTF-8, or {remedy}: "
        "Excel on Western Windows writes cp1252"
    )


def read_worksheet(path: str | os.PathLike[str], place: str, sheet: str | None, names: Collection[str]) -> Grid:
    """Numbers keep every digit, and a cell merged with those below it fills them."""
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            chosen = _choose_sheet(workbook, place, sheet, names)
            rows: list[list[Any]] = _sheet_rows(chosen, place)
        uncalculated = _awaits_calculation(path)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise BookError(f"{place}: the workbook cannot be read ({error})") from None
    if uncalculated:
        raise BookError(f"{place}: a script wrote formulas that were never calculated; open the workbook and save it")
    for row in rows:
        if CellError in map(type, row):
            row[:] = [ErrorCell(cell.value) if isinstance(cell, CellError) else cell for cell in row]
    for (top, left), (bottom, _) in chosen.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return Grid(rows, sheet=chosen.name)


def _awaits_calculation(path: str | os.PathLike[str]) -> bool:
    """openpyxl and XlsxWriter save a formula with a blank or 0 for its result, and ask Excel to work it out on load."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        parts = archive.namelist()
        if "xl/workbook.xml" not in parts or b'fullCalcOnLoad="1"' not in archive.read("xl/workbook.xml"):
            return False
        for part in (part for part in parts if part.startswith("xl/worksheets/")):
            with archive.open(part) as sheet:
                held = b""
                while block := sheet.read(2**20):
                    if b"</f>" in (held := held[-3:] + block):
                        return True
    return False


def _sheet_rows(sheet: "CalamineSheet", place: str, count: int | None = None) -> list[list[Any]]:
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_SHEET_CELLS:
        raise BookError(f"{place}: sheet {sheet.name!r} spans more than {MAX_SHEET_CELLS:,} cells; save it as CSV")
    return sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True, empty_as_none=True)


def _choose_sheet(
    workbook: "CalamineWorkbook", place: str, name: str | None, names: Collection[str]
) -> "CalamineSheet":
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    if name:
        if name not in workbook.sheet_names:
            raise BookError(f"{place}: there is no sheet {name!r}{nearest_hint(name, workbook.sheet_names)}")
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    sheets = [
        workbook.get_sheet_by_name(about.name, load_merged_cells=True)
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    if not sheets:
        raise BookError(f"{place}: the workbook has no visible worksheet")
    scores = []
    for sheet in sheets:
        top = _sheet_rows(sheet, place, MAX_TITLE_ROWS)
        header = top[find_header(top, names)] if top else []
        scores.append((names_found(header, names), min(filled(header), 2)))
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1:
        choices = " or ".join(repr(sheet.name) for sheet in best)
        raise BookError(f"{place}: the table could be on sheet {choices}; say which (for a book, with --sheet)")
    return best[0]
