"""A CSV file or Excel sheet as rows of text. Each cell has its place, and remembers any format that it was shown in."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from exporter.errors import ExportError
from rating_engine.batch.cells import Cell, cell_text
from rating_engine.batch.currencies import typed_currencies
from rating_engine.batch.errors import BookError
from rating_engine.batch.sniffing import WORKBOOK_SUFFIXES, codec_for, find_dialect, undecodable
from rating_engine.batch.spellings import number_readings, proven
from rating_engine.batch.workbooks.appearance import STRUCK_OUT, NumberFormat, UnclearCell, percentage
from rating_engine.batch.workbooks.markup import LAST_COLUMN, cell_name
from rating_engine.batch.workbooks.reading import Worksheet, read_worksheet
from rating_engine.plan.wording import shown

_SHAPE = str.maketrans("23456789", "1" * 8)  # cells of one shape prove the same, and there are few shapes
_STRUCK_BY_RULE = "may be struck out by a conditional format; remove that rule, and any rows that it withdraws"
_ROUND_THOUSANDS = re.compile(r"(?<![0-9.,])[1-9][0-9]{1,2}\.000(?![0-9%])")
_DAY_AND_MONTH = re.compile(r"[0-9]{1,2}-(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)")
_MONTH_AND_YEAR = re.compile(r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)-[0-9]{2}")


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
    parted_by_commas: bool = False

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
        saved, delimiter = _csv_rows(path, encoding, delimiter, headers)
    except BookError as error:
        raise ExportError(str(error)) from error
    rows = [Row(number, tuple(map(tidy, row))) for number, row in enumerate(saved, 1)]
    return Sheet(name, rows, decimal or _decimal_mark(saved, delimiter), parted_by_commas=delimiter == ",")


def _csv_rows(
    path: str | PathLike[str], encoding: str, delimiter: str, headers: Collection[str]
) -> tuple[list[list[str]], str]:
    """Every row at its own length, and the delimiter."""
    content = Path(path).read_bytes()
    try:
        text = content.decode(codec_for(content, encoding)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise undecodable(str(path), error, "give its encoding") from None
    dialect = find_dialect(text, headers, delimiter)
    rows: list[list[str]] = []
    try:
        rows.extend(dialect.reader(io.StringIO(text, newline=""), strict=True))
    except csv.Error as error:
        raise BookError(f"{path}, row {len(rows) + 1}: a quotation mark is out of place ({error})") from None
    if text.lstrip('"').startswith("sep="):
        rows[0] = []
    return rows, dialect.delimiter


def _from_worksheet(sheet: Worksheet, name: str, decimal: str) -> Sheet:
    decimal = decimal or _decimal_mark(sheet.rows, "")
    rows = []
    for index, row in enumerate(sheet.rows):
        cells: list[str] = []
        for at, cell in enumerate(row):
            if isinstance(cell, str):
                cell = cell if isinstance(cell, UnclearCell) else tidy(cell)
            elif cell is not None:
                cell = _value_text(cell, sheet.formats.get(at, {}).get(index), decimal)
            if cell:
                if any(area.holds(sheet.row_indices[index], sheet.column_indices[at]) for area in sheet.struck_by_rule):
                    cell = UnclearCell(cell, _STRUCK_BY_RULE)
                cells += [""] * (sheet.column_indices[at] - len(cells))
                cells.append(cell)
        if cells:
            rows.append(Row(sheet.row_indices[index] + 1, tuple(cells)))
    rows = without_rows(rows, _is_struck_out)
    hidden_rows = {index + 1 for index in sheet.hidden_rows}
    return Sheet(f"{name}, sheet {sheet.name}", rows, decimal, False, True, hidden_rows, sheet.hidden_columns)


def _is_struck_out(row: Row) -> bool:
    """Whether every cell is, which is how a revision deletes a row."""
    return all(isinstance(cell, UnclearCell) and cell.cause == STRUCK_OUT for cell in row.cells if cell)


def without_rows(rows: Sequence[Row], is_unwanted: Callable[[Row], bool]) -> list[Row]:
    """A row stays if the next leaves its first cell blank, since it may label the rows below it."""
    kept: list[Row] = []
    for row in reversed(rows):
        if not is_unwanted(row) or (kept and indent(kept[-1]) > indent(row) and sum(map(bool, row.cells)) > 1):
            kept.append(row)
    return kept[::-1]


def indent(row: Row) -> int:
    return next((at for at, cell in enumerate(row.cells) if cell), 0)


def tidy(text: str) -> str:
    """Without outer spaces, and on one line."""
    return " ".join(filter(None, map(str.strip, text.splitlines()))) if "\n" in text or "\r" in text else text.strip()


def _decimal_mark(rows: Iterable[Iterable[Cell]], delimiter: str) -> str:
    """A point is taken for granted only in a comma-separated file or a workbook with no bare `1,250` or `200.000`."""
    texts = {one.strip() for row in rows for one in row if isinstance(one, str) and not isinstance(one, UnclearCell)}
    marked = {text.rstrip("%kKM ").translate(_SHAPE) for text in texts if "," in text or "." in text}
    if delimiter not in (",", ""):
        return proven(map(number_readings, marked))
    if any(text.startswith(("$", "£")) for text in marked):
        return "."
    if any(_ROUND_THOUSANDS.search(text) for text in texts if ".000" in text):
        return proven(map(number_readings, marked))
    if not any("," in text for text in marked):
        return "."
    doubtful = any(len(number_readings(text)) > 1 for text in marked if "," in text)
    return proven(map(number_readings, marked)) or ("" if doubtful else ".")


def _spelled(cell: Cell, decimal: str) -> str:
    """A workbook's number in the sheet's decimal mark. Where that is not known, 1.125 is written 1.1250 to be clear."""
    text = cell_text(cell)
    if decimal:
        return text.replace(".", decimal)
    return f"{text}0" if re.fullmatch(r"-?[0-9]{1,3}\.[0-9]{3}", text) else text


class DateCell(str):
    """A date or a time."""


class NumberCell(str):
    """A workbook's number, which cannot hold leading zeros."""


class FormattedCell(NumberCell):
    number_format: NumberFormat


def _value_text(cell: Cell, number_format: NumberFormat | None, decimal: str) -> str:
    """A cell that holds no text. A percentage is written as one, so that the rules for a typed `5%` apply to it."""
    if isinstance(cell, date | time | timedelta):
        return DateCell(cell_text(cell))
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return _spelled(cell, decimal)
    if number_format is None:
        return NumberCell(_spelled(cell, decimal))
    text = FormattedCell(
        f"{_spelled(percentage(cell), decimal)}%" if number_format.percent else _spelled(cell, decimal)
    )
    text.number_format = number_format
    return text


def unclear(text: str) -> str:
    return f"{shown(text)} {text.cause}" if isinstance(text, UnclearCell) else ""


def hidden_zeros(text: str, *, with_remedy: bool = True) -> str:
    if not isinstance(text, FormattedCell) or (width := text.number_format.digits) <= len(text):
        return ""
    remedy = f"; give the column digits: {width}" if with_remedy else ""
    return f"shows {text.zfill(width)} but holds the number {text}{remedy}"


def band_by_format(text: str) -> str:
    if not isinstance(text, FormattedCell) or not text.number_format.band:
        return ""
    return f"holds the number {text}, which its format may show as a band such as {text}+; type it as it shows"


def made_dates(levels: Iterable[str]) -> set[str]:
    """The levels that look like a spreadsheet's dates: it turns `1-2` into one, and saves that in CSV as `2-Jan`."""
    levels = list(levels)
    has_bands = any(re.fullmatch(r"[0-9]+(?: ?- ?[0-9]+|\+)", level) for level in set(levels))
    patterns = (_DAY_AND_MONTH, _MONTH_AND_YEAR) if has_bands else (_DAY_AND_MONTH,)
    typed = {level for level in set(levels) if any(pattern.fullmatch(level) for pattern in patterns)}
    return typed | {level for level in levels if isinstance(level, DateCell)}


def currencies(text: str) -> list[str]:
    """Those typed in the cell, or shown by its format."""
    if isinstance(text, FormattedCell):
        return [text.number_format.currency] if text.number_format.currency else []
    return typed_currencies(text)
