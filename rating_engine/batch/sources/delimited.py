"""CSV and TSV. Polars reads each block that is a regular table; the csv module takes any other row by row."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import polars as pl

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.locations import BookFile
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sniffing import filled, find_dialect, find_header, numbering_fault, sample_rows
from rating_engine.batch.sources.quoted_rows import hides_rows, may_hide_rows
from rating_engine.batch.sources.source import Cells, to_arrow
from rating_engine.batch.sources.text import TextFile
from rating_engine.batch.spellings import number_readings
from rating_engine.errors import Refusal
from rating_engine.plan.garbling import PRINTED_NULLS

_MAX_LINES_IN_CELL = 1_000  # sought past the end of a block before the row-by-row reader takes over
_CACHED_BYTES = 2**18
_THREE_PLACES = re.compile(r" *-?(?:0|[0-9]{4,})\.[0-9]{3} *")


class DelimitedSource:
    def __init__(self, file: BookFile, options: BookOptions, names: Collection[str]) -> None:
        self.text = TextFile(file, options.encoding)
        self.dialect = find_dialect(self.text.sample, names, options.delimiter)
        if not self.dialect.delimiter.isascii() or self.dialect.delimiter in '"\r\n':
            raise BookError(f"{file.place}: {self.dialect.delimiter!r} cannot be a delimiter")
        self.points_are_decimal = self.dialect.delimiter == ","
        rows = sample_rows(self.text.sample, self.dialect)
        if not any(map(filled, rows)):
            raise BookError(f"{file.place} is empty")
        title_rows = find_header(rows, names)
        self.titles, self.headers = rows[:title_rows], rows[title_rows]
        body = [row for row in rows[title_rows + 1 :] if filled(row)]
        self.width = _width(self.headers, body)
        self.first_row = title_rows + 2
        lines = io.StringIO(self.text.sample, newline="")
        list(islice(self.dialect.reader(lines), title_rows + 1))
        self.start = self.text.start + len(self.text.sample[: lines.tell()].encode())
        self.top = body[0] if body else []
        self.last_is_filled = all(row[-1] for row in body)
        self.first_rows = [row for row in body if len(row) == self.width]
        self.named = _named(self.headers)
        # Blank headers at the end stand over a margin, unless most rows fill it with other things than thousands.
        spilt = [row[self.named] for row in self.first_rows if filled(row[self.named :])]
        is_column = 2 * len(spilt) > max(2, len(body)) and "000" not in spilt
        self.margin = range(len(self.headers) if is_column else self.named, self.width)
        self.inputs: dict[Field, int] = {}  # of every pass, so that a survey of a few columns refuses the same rows
        # A program that writes every number to three places shows it in any column, read or not.
        has_three_places = any(map(_THREE_PLACES.fullmatch, chain(*self.first_rows)))
        self.doubts_points = self.points_are_decimal and not (options.decimal or has_three_places)

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        wanted = set(positions.values())
        inputs = {field: position for field, position in positions.items() if field.uses}
        self.inputs |= inputs
        row, top = self.first_row, self.top
        numerals = {cells[at] for field, at in positions.items() if field.is_numeric for cells in self.first_rows}
        doubts_points = self.doubts_points and not any(
            number_readings(one).keys() == {"."} for one in numerals if "." in one
        )

        def numbers() -> set[int]:
            return wanted - {position for field, position in positions.items() if field not in plain}

        def parse(block: bytes) -> tuple[bytes, set[int], Future[pl.DataFrame | None]]:
            as_numbers = set() if doubts_points and _may_part_thousands(block) else numbers()
            return block, numbers(), pool.submit(self._regular_table, block, wanted, as_numbers)

        with self.text.open(self.start) as stream, ThreadPoolExecutor(2) as pool:
            coming = None
            while True:
                block, assumed, parsing = coming or parse(self._whole_records(stream))
                if assumed != numbers():  # the last block changed which columns are known to be plain
                    parsing = parse(block)[2]
                coming, progress = None, self.text.progress(stream)
                # Two blocks at a time keep every core busy. One with quotation marks may run on into the next.
                if progress < 1 and b'"' not in block:
                    coming = parse(self._whole_records(stream))
                frame = parsing.result()
                faults: dict[int, Refusal] = {}
                if frame is None:
                    frame, rows, faults, count = self._row_by_row(block, stream, wanted, inputs, row)
                else:
                    count = frame.height
                    frame, rows = _without_empty_rows(frame, row)
                columns = {field: to_arrow(frame[str(position)]) for field, position in positions.items()}
                progress = progress if coming else self.text.progress(stream)
                if progress == 1 and rows and rows[-1] == row + count - 1 and block[-1:] not in b'\r\n"':
                    faults = self._cut_short(frame, inputs) | faults
                if top and rows:
                    faults, top = faults | numbering_fault(top, rows[0]), []
                yield Cells(columns, rows, faults, progress)
                if progress == 1:
                    return
                row += count

    def _cut_short(self, frame: pl.DataFrame, inputs: Mapping[Field, int]) -> dict[int, Refusal]:
        """For a file whose last line has no end, which is also how a failed copy leaves it."""
        cause = "is only the start of a level, and the file ends there as if cut short. If it is whole, end the line"
        for field, at in inputs.items():
            text = frame[str(at)][-1] if at == self.width - 1 and field.kind == "text" else None
            if text and field.only_begins_level(text) and text not in PRINTED_NULLS:
                return {frame.height - 1: Refusal("wrong_type", field.name, f"{text!r:.60} {cause}")}
        return {}

    def _whole_records(self, stream: BinaryIO) -> bytes:
        """A block that does not end inside a quoted cell, unless its quotation marks are out of place."""
        lines = [self.text.block(stream)]
        quotes = _count_of(lines[0], '"') if b'"' in lines[0] else 0
        while quotes % 2 and len(lines) < _MAX_LINES_IN_CELL and (line := self.text.line(stream)):
            lines.append(line)
            quotes += line.count(b'"')
        return b"".join(lines)

    def _regular_table(self, block: bytes, wanted: set[int], numbers: set[int]) -> pl.DataFrame | None:
        if not self._suits_polars(block):
            return None
        frame = self._table(block, wanted, numbers)
        frame = self._table(block, wanted, set()) if frame is None and numbers else frame
        has_breaks = (
            frame is not None and b'"' in block and _count_of(block, "\n") - block.endswith(b"\n") >= frame.height
        )
        return None if has_breaks and may_hide_rows(block, self.dialect.delimiter, self.width) else frame

    def _suits_polars(self, block: bytes) -> bool:
        """Whether Polars will see the same cells as the csv module, so that a row reads the same in any block."""
        if not block or block.startswith(codecs.BOM_UTF8) or _has_lone_return(block):
            return False
        return b'"' not in block or not (self.dialect.spaced or _has_stray_quote(block, self.dialect.delimiter))

    def _table(self, block: bytes, wanted: set[int], numbers: set[int]) -> pl.DataFrame | None:
        """The block's columns, or None unless each of its rows is empty or has the header's number of cells."""
        quoted = b'"' in block
        # Polars pads a short row, and overlooks a long one when it skips columns. But no row is short if the last
        # column is full, and then the number of delimiters shows whether any is long.
        chosen = wanted | {self.width - 1}
        if self.last_is_filled and not quoted and len(chosen) < self.width:
            frame = self._parse(block, numbers, sorted(chosen))
            if frame is None:
                return None
            if not frame[:, -1].has_nulls() and not _empty_rows(frame).any():
                return frame if self._is_regular(block, frame, frame.height, quoted) else None
        frame = self._parse(block, numbers, None)
        if frame is None or not frame[:, -1].has_nulls():
            return frame
        full_rows = frame.height
        if _empty_rows(frame).any():
            lines = block.splitlines()
            if len(lines) != frame.height:
                return None
            full_rows -= lines.count(b"")
        return frame if self._is_regular(block, frame, full_rows, quoted) else None

    def _parse(self, block: bytes, numbers: set[int], columns: list[int] | None) -> pl.DataFrame | None:
        schema = {str(position): pl.Float64 if position in numbers else pl.String for position in range(self.width)}
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self.dialect.delimiter,
                schema=schema,
                columns=columns,
                null_values="" if b'"' in block else None,
            )
        except (pl.exceptions.PolarsError, OSError):  # Polars takes a block that starts with `x^` for a zlib stream
            return None
        if block.startswith((b"\n", b"\r")) and not _empty_rows(frame.head(1)).any():
            return None  # older Polars drops a block's leading empty lines, which would misnumber its rows
        if self.dialect.spaced:
            frame = frame.with_columns(pl.col(pl.String).str.strip_chars_start(" ").replace("", None))
        if any(frame[str(at)].null_count() < frame.height for at in self.margin if str(at) in frame):
            return None
        return frame

    def _is_regular(self, block: bytes, frame: pl.DataFrame, full_rows: int, quoted: bool) -> bool:
        delimiters = _count_of(block, self.dialect.delimiter)
        if quoted:
            texts = (column for column in frame if column.dtype == pl.String)
            delimiters -= sum(int(text.str.count_matches(self.dialect.delimiter, literal=True).sum()) for text in texts)
        return delimiters == full_rows * (self.width - 1)

    def _row_by_row(
        self, block: bytes, stream: BinaryIO, wanted: set[int], inputs: Mapping[Field, int], first_row: int
    ) -> tuple[pl.DataFrame, Sequence[int], dict[int, Refusal], int]:
        """The block's columns, their row numbers and faults, and the number of rows with the empty ones."""
        lines = io.StringIO(self.text.decode(block, first_row), newline="").readlines()
        later = (self.text.decode(line, first_row + len(lines)) for line in iter(lambda: self.text.line(stream), b""))
        reader = self.dialect.reader(chain(lines, later), strict=True)
        records: list[list[str]] = []
        rows, faults, row = [], {}, first_row - 1
        while (line := reader.line_num) < len(lines):
            row += 1
            try:
                cells = next(reader)
                if not "".join(cells).strip():
                    continue
                if reader.line_num > line + 1 and hides_rows(cells, self.dialect.delimiter, self.width, inputs):
                    raise BookError(
                        f"{self.text.place}, row {row}: a quotation mark opens a cell that runs over "
                        f"{reader.line_num - line} lines, which look like policies. Remove the stray marks"
                    )
                fault = self._shape_fault(cells)
            except csv.Error as error:
                if reader.line_num > line + 1:
                    raise BookError(
                        f"{self.text.place}, row {row}: a quotation mark opens a cell that does not close properly, "
                        f"so the rows after it cannot be told apart ({error})"
                    ) from None
                cells, fault = next(self.dialect.reader([lines[line]])), "has a stray quotation mark"
            if fault:
                faults[len(records)] = Refusal("wrong_type", "row", f"row {row} {fault}")
                cells += [""] * self.width
            records.append(cells)
            rows.append(row)
        columns = [pl.Series(str(at), [cells[at] or None for cells in records], pl.String) for at in wanted]
        return pl.DataFrame(columns), rows, faults, row + 1 - first_row

    def _shape_fault(self, cells: list[str]) -> str:
        """A cell too many or too few may have moved the others, so such a row is not priced."""
        count = len(cells)
        if count != self.width:
            return f"has {count} cell{'s' * (count != 1)} where {self.width} are expected"
        if not (self.margin and filled(cells[self.margin.start :])):
            return ""
        if filled(cells[len(self.headers) :]):
            return "has a cell past the last header"
        if self._may_have_moved(cells):
            return (
                "has a cell under a blank header, so a value may have been split in two. "
                f"Put that value in quotation marks, or give column {self.named + 1} a name"
            )
        return ""

    def _may_have_moved(self, cells: list[str]) -> bool:
        """Or else the margin holds a note. A split that touches any input leaves the last one's value further right."""
        field = max(self.inputs, key=self.inputs.__getitem__, default=None)
        if field is None or self.inputs[field] >= self.named:
            return False
        if self._ends_in_numbers and not number_readings(cells[self.named]):
            return False
        own, after = (cells[self.inputs[field] + step].strip() for step in (0, 1))
        is_unlisted = field.kind == "text" and bool(own) and not field.is_value(own)
        return is_unlisted or (field.is_spelled(after) if after else field.is_optional)

    @cached_property
    def _ends_in_numbers(self) -> bool:
        last = {row[self.named - 1] for row in self.first_rows if not filled(row[self.named :])} - {""}
        return bool(last) and all(map(number_readings, last))


def _named(header: Sequence[str]) -> int:
    """The number of columns up to the last that has a name."""
    return max((position + 1 for position, name in enumerate(header) if name.strip()), default=1)


def _width(header: Sequence[str], body: Sequence[Sequence[str]]) -> int:
    """The header's, unless it and the rows differ only by the delimiters with which some programs end each line."""
    named = _named(header)
    widths = Counter(len(row) for row in body)
    if len(body) > 1 and len(widths) == 1 and len(body[0]) >= named and not any(filled(row[named:]) for row in body):
        return len(body[0])
    return len(header)


def _may_part_thousands(block: bytes) -> bool:
    """Whether a cell may end as `200.000` does. Only its text can show that, so it must not be parsed as a number."""
    if b"." not in block:
        return False
    codes = np.frombuffer(block, np.uint8)
    for start in range(0, len(codes), _CACHED_BYTES):
        part = codes[start : start + _CACHED_BYTES + 3]
        points = start + np.flatnonzero((part[:-3] == ord(".")) & (part[3:] == ord("0")))
        first, second, after = (codes.take(points + step, mode="wrap") - np.uint8(ord("0")) < 10 for step in (1, 2, 4))
        if (first & second & (~after | (points + 4 == len(codes)))).any():
            return True
    return False


def _empty_rows(frame: pl.DataFrame) -> pl.Series:
    """Stops at the first column that rules them all out, and tries the cheap ones first."""
    empty = pl.Series([True])
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):
        blank = column.is_null() if column.dtype != pl.String else (column.str.strip_chars() == "").fill_null(True)
        if not (empty := blank & empty).any():
            break
    return empty


def _without_empty_rows(frame: pl.DataFrame, first_row: int) -> tuple[pl.DataFrame, Sequence[int]]:
    empty = _empty_rows(frame)
    if not empty.any():
        return frame, range(first_row, first_row + frame.height)
    return frame.filter(~empty), ((~empty).arg_true().cast(pl.Int64) + first_row).to_list()


def _count_of(block: bytes, character: str) -> int:
    """Four times as quick as `bytes.count`."""
    codes = np.frombuffer(block, np.uint8)
    starts = range(0, len(codes), _CACHED_BYTES)
    return sum(int(np.count_nonzero(codes[start : start + _CACHED_BYTES] == ord(character))) for start in starts)


def _has_lone_return(block: bytes) -> bool:
    """A carriage return without its line feed ends a row for a spreadsheet, but not for Polars."""
    if b"\r" not in block:
        return False
    codes = np.frombuffer(block, np.uint8)
    return bool((codes.take(np.flatnonzero(codes == ord("\r")) + 1, mode="clip") != ord("\n")).any())


def _has_stray_quote(block: bytes, delimiter: str) -> bool:
    """Whether a quotation mark does not open a cell, close one or stand doubled. Polars would drop it unannounced."""
    codes = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    is_edge = np.zeros(256, bool)
    is_edge[list(f'"\r\n{delimiter}'.encode())] = True
    # At either end of the block, clipping gives the mark itself, which counts as an edge.
    before, after = codes.take(quotes[::2] - 1, mode="clip"), codes.take(quotes[1::2] + 1, mode="clip")
    return bool(len(quotes) % 2 or not is_edge[before].all() or not is_edge[after].all())
