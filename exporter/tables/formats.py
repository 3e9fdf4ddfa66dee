"""What a workbook shows for a number, where that differs from what it holds: 5% for 0.05, or 01001 for 1001."""

import re
import warnings
from contextlib import closing
from os import PathLike

import openpyxl

Formats = dict[tuple[int, int], str]  # by row number, and column counted from 0

_LITERAL = re.compile(r'"[^"]*"|\\.|[_*].|\[[^]]*]')


def read_formats(path: str | PathLike[str], sheet: str) -> Formats:
    """The format of each number, without its literal text. The quick reader of cells does not give formats."""
    with (
        warnings.catch_warnings(action="ignore"),  # about features that openpyxl would lose on saving
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        book[sheet].reset_dimensions()  # some writers record them wrongly
        return {
            (cell.row, cell.column - 1): _LITERAL.sub("", cell.number_format)
            for row in book[sheet].iter_rows()
            for cell in row
            if isinstance(cell.value, int | float)
        }


def scaled_twice(text: str, number_format: str) -> str:
    if "%" not in number_format:
        return ""
    return f"is formatted as a percentage and already holds {text}, so the column's scale would apply twice"


def hidden_zeros(text: str, number_format: str) -> str:
    if set(number_format) != {"0"} or len(number_format) <= len(text):
        return ""
    width = len(number_format)
    return f"shows {text.zfill(width)} but holds the number {text}; give the column digits: {width}"
