"""The text of a workbook's cells, which remembers what else the cell showed."""

import re
from collections.abc import Callable, Iterable
from datetime import date, time, timedelta

from rating_engine.batch.grids import Cell, cell_text
from rating_engine.batch.spellings import CURRENCY_SIGNS
from rating_engine.batch.workbooks.number_formats import NumberFormat, percentage
from rating_engine.batch.workbooks.rich_text import UnclearCell
from rating_engine.plan.faults import shown

_SIGN = re.compile(f"[{CURRENCY_SIGNS}]")
_DAY_AND_MONTH = re.compile(r"[0-9]{1,2}-(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)")
_MONTH_AND_YEAR = re.compile(r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)-[0-9]{2}")


class DateCell(str):
    """A date or a time."""


class FormattedCell(str):
    number_format: NumberFormat


def value_text(cell: Cell, number_format: NumberFormat | None, spell: Callable[[Cell], str]) -> str:
    """A cell that holds no text. A percentage is written as one, so that the rules for a typed `5%` apply to it."""
    if isinstance(cell, date | time | timedelta):
        return DateCell(cell_text(cell))
    if number_format is None or isinstance(cell, bool) or not isinstance(cell, int | float):
        return spell(cell)
    text = FormattedCell(f"{spell(percentage(cell))}%" if number_format.percent else spell(cell))
    text.number_format = number_format
    return text


def unclear(text: str) -> str:
    return f"{shown(text)} {text.cause}" if isinstance(text, UnclearCell) else ""


def hidden_zeros(text: str) -> str:
    if not isinstance(text, FormattedCell) or (width := text.number_format.digits) <= len(text):
        return ""
    return f"shows {text.zfill(width)} but holds the number {text}; give the column digits: {width}"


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
    return _SIGN.findall(text)
