"""A CSV file or Excel sheet as rows of text, with the place of each cell."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from exporter.errors import ExportError
from exporter.tables.workbook_cells import value_text
from rating_engine.batch.errors import BookError
from rating_engine.batch.grids import WORKBOOK_SUFFIXES, Cell, cell_text, read_grid
from rating_engine.batch.spellings import decimal_mark, number_readings
from rating_engine.batch.workbooks.markup import LAST_COLUMN, cell_name
from rating_engine.batch.workbooks.reading import Worksheet, read_worksheet
from rating_engine.batch.workbooks.rich_text import STRUCK_OUT, UnclearCell

_SHAPE = str.maketrans("23456789", "1" * 8)  # cells of one shape prove the same, and there are few shapes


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
    in_workbook: bool = False  # where a row ends at its last filled cell
    hidden_rows: Collection[int] = ()  # by number
    hidden_columns: Collection[int] = ()

    def place(self, row: int, column: int | None = None) -> str:
        if self.inline:
            return f"{self.name}, line {row}"
        if column is None or column > LAST_COLUMN:
            return f"{self.name}, row {row}"
        return f"{self.name}, cell {cell_name(row - 1, column)}"


def read_sheet(
    path: str | PathLike[str],
    sheet: str = "",
    delimiter: str = "",
    encoding: str = "",
    decimal: str = "",
    name: str = "",
    headers: Collection[str] = (),
) -> Sheet:
    """The rows, numbered as a spreadsheet would.

    `name` is what messages call the file. The `headers` expected help to find its delimiter or sheet.
    """
    name = name or Path(path).name
    try:
        if Path(path).suffix.lower() in WORKBOOK_SUFFIXES:
            return _from_worksheet(read_worksheet(path, str(path), sheet or None, headers), name, decimal)
        grid = read_grid(path, encoding=encoding or None, delimiter=delimiter or None, names=headers)
    except BookError as error:
        raise ExportError(str(error)) from error
    rows = [Row(number, tuple(tidy(cell_text(cell)) for cell in row)) for number, row in enumerate(grid.rows, 1)]
    return Sheet(name, rows, decimal or _shown_mark(_typed(grid.rows), grid.delimiter))


def _from_worksheet(sheet: Worksheet, name: str, decimal: str) -> Sheet:
    decimal = decimal or _shown_mark(_typed(sheet.rows), "")
    # A spreadsheet's own numbers are never ambiguous, so they are spelled in a way that cannot be.
    spellings: dict[str, Callable[[Cell], str]] = {".": cell_text, ",": _with_comma, "": _with_fourth_place}
    rows = []
    for index, row in enumerate(sheet.rows):
        cells: list[str] = []
        for at, cell in enumerate(row):
            if isinstance(cell, str):
                cell = cell if isinstance(cell, UnclearCell) else tidy(cell)
            elif cell is not None:
                cell = value_text(cell, sheet.formats.get(at, {}).get(index), spellings[decimal])
            if cell:
                cells += [""] * (sheet.column_indices[at] - len(cells))
                cells.append(cell)
        if cells:
            rows.append(Row(sheet.row_indices[index] + 1, tuple(cells)))
    rows = without_rows(rows, _is_struck_out)
    hidden_rows = {index + 1 for index in sheet.hidden_rows}
    return Sheet(f"{name}, sheet {sheet.name}", rows, decimal, False, True, hidden_rows, sheet.hidden_columns)


def _is_struck_out(row: Row) -> bool:
    """From end to end, as a row that a revision deletes is."""
    return all(isinstance(cell, UnclearCell) and cell.cause == STRUCK_OUT for cell in row.cells if cell)


def without_rows(rows: Sequence[Row], is_unwanted: Callable[[Row], bool]) -> list[Row]:
    """A row stays if the next leaves its first cell blank, since it may label the rows below it."""
    kept: list[Row] = []
    for row in reversed(rows):
        if not is_unwanted(row) or (kept and _indent(kept[-1]) > _indent(row) and sum(map(bool, row.cells)) > 1):
            kept.append(row)
    return kept[::-1]


def _indent(row: Row) -> int:
    return next((at for at, cell in enumerate(row.cells) if cell), 0)


def _typed(rows: Iterable[Iterable[Cell]]) -> set[str]:
    return {cell.strip() for row in rows for cell in row if isinstance(cell, str) and not isinstance(cell, UnclearCell)}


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
