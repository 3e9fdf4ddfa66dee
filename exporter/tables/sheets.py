"""A CSV file or Excel sheet as rows of text, with the place of each cell."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from openpyxl.utils import get_column_letter

from exporter.errors import ExportError
from exporter.tables.formats import Formats, read_formats
from rating_engine.batch.errors import BookError
from rating_engine.batch.grids import Cell, cell_text, read_grid
from rating_engine.batch.spellings import decimal_mark, number_readings

_SHAPE = str.maketrans("23456789", "1" * 8)  # cells of one shape prove the same, and there are few shapes
_LAST_LETTERED = 18_278
_FORMATTED = (".xlsx", ".xlsm")


class Row(NamedTuple):
    number: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Sheet:
    """`decimal` is the decimal mark, or "" if nothing in the sheet shows it. `inline` rows are lines of a text file."""

    name: str
    rows: list[Row]
    decimal: str = "."
    inline: bool = False
    formats: Callable[[], Formats] = dict  # slow to read, and seldom needed

    def place(self, row: int, column: int | None = None) -> str:
        if self.inline:
            return f"{self.name}, line {row}"
        if column is None or column >= _LAST_LETTERED:
            return f"{self.name}, row {row}"
        return f"{self.name}, cell {get_column_letter(column + 1)}{row}"


def read_sheet(
    path: str | PathLike[str],
    sheet: str = "",
    delimiter: str = "",
    encoding: str = "",
    decimal: str = "",
    name: str = "",
    headers: Collection[str] = (),
) -> Sheet:
    """Every row, empty or not, numbered as a spreadsheet would.

    `name` is what messages call the file. The `headers` expected help to find its delimiter or sheet.
    """
    try:
        grid = read_grid(
            path, sheet=sheet or None, encoding=encoding or None, delimiter=delimiter or None, names=headers
        )
    except BookError as error:
        raise ExportError(str(error)) from error
    typed = {cell.strip() for row in grid.rows for cell in row if isinstance(cell, str)}
    decimal = decimal or _shown_mark(typed, grid.delimiter)
    # A spreadsheet's own numbers are never ambiguous, so they are spelled in a way that cannot be.
    spell = {".": cell_text, ",": _with_comma, "": _with_fourth_place}[decimal]
    rows = [
        Row(number, tuple(tidy(cell) if isinstance(cell, str) else spell(cell) for cell in row))
        for number, row in enumerate(grid.rows, 1)
    ]
    name = name or Path(path).name
    if not grid.sheet:
        return Sheet(name, rows, decimal)
    formats = cache(partial(read_formats, path, grid.sheet)) if Path(path).suffix.lower() in _FORMATTED else dict
    return Sheet(f"{name}, sheet {grid.sheet}", rows, decimal, formats=formats)


def tidy(text: str) -> str:
    """Without outer spaces, and on one line."""
    return " ".join(filter(None, map(str.strip, text.splitlines()))) if "\n" in text or "\r" in text else text.strip()


def _shown_mark(texts: Iterable[str], delimiter: str) -> str:
    """A point is taken for granted only in a comma-separated file or a workbook that has no bare `1,250`."""
    marked = {text.rstrip("%kK ").translate(_SHAPE) for text in texts if "," in text or "." in text}
    if delimiter not in (",", ""):
        return decimal_mark(marked) or ""
    if not any("," in text for text in marked) or any(text.startswith(("$", "£")) for text in marked):
        return "."
    doubtful = any(len(number_readings(text)) > 1 for text in marked if "," in text)
    return decimal_mark(marked) or ("" if doubtful else ".")


def _with_comma(cell: Cell) -> str:
    return cell_text(cell).replace(".", ",")


def _with_fourth_place(cell: Cell) -> str:
    text = cell_text(cell)
    return f"{text}0" if re.fullmatch(r"-?[0-9]{1,3}\.[0-9]{3}", text) else text
