"""Every cell of a small CSV file as it was saved, and the kinds of cell that a worksheet adds."""

import codecs
import csv
import io
import os
from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

from rating_engine.batch.errors import BookError
from rating_engine.batch.layout import find_dialect
from rating_engine.plan.values import spell

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls")


class ErrorCell(str):
    """A cell that shows an error, such as `#N/A`."""


Cell = str | float | bool | date | time | timedelta | None


class Grid(NamedTuple):
    """`rows[i]` is what a spreadsheet calls row i + 1. Each keeps its own length."""

    rows: list[list[Cell]]
    delimiter: str


def cell_text(cell: Cell) -> str:
    """A cell as a person would type it, with every digit of a number."""
    if isinstance(cell, time | timedelta) or (isinstance(cell, datetime) and cell.time() != time()):
        return str(cell)
    return "" if cell is None else spell(cell)


def read_grid(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    names: Collection[str] = (),
) -> Grid:
    """Reads a whole file. `names`, the headers expected, help to find the delimiter."""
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
