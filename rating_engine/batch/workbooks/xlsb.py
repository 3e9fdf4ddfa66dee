"""The markup of an .xlsb file, whose records are described in Microsoft's [MS-XLSB]."""

from array import array
from collections.abc import Iterator
from struct import iter_unpack, unpack_from

import polars as pl

from rating_engine.batch.workbooks.markup import CELL_SCHEMA, Font, Markup, Run, Style, cut_into_runs
from rating_engine.batch.workbooks.package import Package

_ROW, _SHARED_CELL, _SHARED_STRING, _COLUMNS, _RICH_CELL = 0, 7, 19, 60, 62
_FONT, _FORMAT, _STYLE, _CELL_STYLES = 43, 44, 47, 617
_SHEET, _CALCULATION = 156, 157
_FORMULAS = range(8, 12)
_FILLED_CELLS = {*range(2, 12), _RICH_CELL}


class XlsbMarkup:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.parts: dict[str, str] = {}
        self.results_are_stale = False
        for kind, record in _records(package.read(package.workbook)):
            if kind == _SHEET:
                link, end = _text(record, 8)
                self.parts[_text(record, end)[0]] = link
            elif kind == _CALCULATION:
                self.results_are_stale = bool(record[24] & 1)
        self.fonts: dict[int, Font] = {}
        self.styles: list[Style] = []
        formats: dict[int, str] = {}
        for kind, record in _records(package.shared("styles")):
            if kind == _FORMAT:
                formats[unpack_from("<H", record)[0]] = _text(record, 2)[0]
            elif kind == _FONT:
                self.fonts[len(self.fonts)] = Font(bool(record[2] & 8), record[6] == 1, record[6] == 2)
            elif kind == _CELL_STYLES:
                self.styles.clear()  # those before were named styles, which cells do not refer to
            elif kind == _STYLE:
                number_format, font = unpack_from("<HH", record, 2)
                self.styles.append(Style.from_ids(number_format, font, formats, self.fonts))
        strings = (record for kind, record in _records(package.shared("sharedStrings")) if kind == _SHARED_STRING)
        self.shared_runs = {index: runs for index, record in enumerate(strings) if (runs := self._runs(record))}

    def read(self, sheet: str) -> Markup:
        markup, row = Markup(self.styles), 0
        rows, columns, styles = array("q"), array("q"), array("q")
        for kind, record in _records(self.package.read(self.package.linked(self.parts[sheet]))):
            if kind in _FILLED_CELLS:
                column, style = unpack_from("<II", record)
                rows.append(row)
                columns.append(column)
                styles.append(style & 0xFFFFFF)
                if kind == _SHARED_CELL and (runs := self.shared_runs.get(unpack_from("<I", record, 8)[0])):
                    markup.runs[row, column] = runs
                elif kind == _RICH_CELL:
                    markup.runs[row, column] = self._runs(record[8:])
                elif self.results_are_stale and kind in _FORMULAS:
                    markup.uncalculated = markup.uncalculated or (row, column)
            elif kind == _ROW:
                [row] = unpack_from("<I", record)
                if record[11] & 16:
                    markup.hidden_rows.add(row)
            elif kind == _COLUMNS:
                first, last, width, _, flags = unpack_from("<IIIIH", record)
                if flags & 1 or not width:
                    markup.hide_columns(first, last)
        markup.cells = pl.DataFrame({"row": rows, "column": columns, "style": styles}, schema=CELL_SCHEMA)
        return markup

    def _runs(self, string: bytes) -> list[Run]:
        if not string[0] & 1:
            return []
        text, end = _text(string, 1)
        [count] = unpack_from("<I", string, end)
        return cut_into_runs(text, iter_unpack("<HH", string[end + 4 : end + 4 + 4 * count]), self.fonts)


def _records(part: bytes) -> Iterator[tuple[int, bytes]]:
    """A record starts with its kind and its size, each written seven bits to a byte."""
    at = 0
    while at < len(part):
        kind = part[at]
        if kind & 128:
            at += 1
            kind = kind & 127 | part[at] << 7
        size = 0
        for shift in (0, 7, 14, 21):
            at += 1
            size |= (part[at] & 127) << shift
            if part[at] < 128:
                break
        yield kind, part[at + 1 : at + 1 + size]
        at += 1 + size


def _text(record: bytes, start: int) -> tuple[str, int]:
    """The text, and where it ends."""
    end = start + 4 + 2 * max(0, unpack_from("<i", record, start)[0])
    return record[start + 4 : end].decode("utf-16-le", "replace"), end
