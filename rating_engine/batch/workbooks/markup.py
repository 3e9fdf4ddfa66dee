"""What a worksheet says of its cells besides their values. Rows and columns are counted from 0."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import polars as pl

Position = tuple[int, int]
CELL_SCHEMA = {"row": pl.Int32, "column": pl.Int32, "style": pl.Int32}
LAST_COLUMN = 16_383
_BUILT_IN_FORMATS = {9: "0%", 10: "0.00%"}  # no other built-in format changes how a number is read


class Font(NamedTuple):
    struck: bool = False
    raised: bool = False
    lowered: bool = False


class Style(NamedTuple):
    number_format: str
    font: Font

    @classmethod
    def from_ids(cls, format_id: int, font_id: int, formats: Mapping[int, str], fonts: Mapping[int, Font]) -> "Style":
        return cls(formats.get(format_id, _BUILT_IN_FORMATS.get(format_id, "")), fonts.get(font_id, Font()))


class Run(NamedTuple):
    """A stretch of a cell's text. Without a font of its own it has the cell's."""

    text: str
    font: Font | None


class Area(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    def holds(self, row: int, column: int) -> bool:
        return self.top <= row <= self.bottom and self.left <= column <= self.right


@dataclass
class Markup:
    styles: Sequence[Style]
    cells: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=CELL_SCHEMA))  # those that hold something
    runs: dict[Position, list[Run]] = field(default_factory=dict)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    uncalculated: Position | None = None  # the first formula that has no result to trust
    struck_by_rule: list[Area] = field(default_factory=list)  # where a conditional format may strike cells out

    def hide_columns(self, first: int, last: int) -> None:
        self.hidden_columns.update(range(first, min(last, LAST_COLUMN) + 1))


def cut_into_runs(text: str, changes: Iterable[tuple[int, int]], fonts: Mapping[int, Font]) -> list[Run]:
    """The binary formats list where each font starts, in UTF-16 units."""
    units = text.encode("utf-16-le", "replace")
    starts = [(0, None), *((2 * start, fonts[font]) for start, font in changes), (len(units), None)]
    return [Run(units[start:end].decode("utf-16-le", "replace"), font) for (start, font), (end, _) in pairwise(starts)]


def column_letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)


def column_index(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper()))) - 1


def cell_name(row: int, column: int) -> str:
    return f"{column_letters(column)}{row + 1}"
