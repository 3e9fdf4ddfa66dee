"""Reads one declared table from its sheet, and reports every cell that cannot be read."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise, product
from typing import NamedTuple, TypeVar

from exporter.tables.bands import Band, to_intervals
from exporter.tables.body import Body, find_body
from exporter.tables.cells import read_decimal
from exporter.tables.columns import KeyCell, Value, damaged_codes, end_reader, key_reader, value_reader
from exporter.tables.layout import CellLayout, KeyLayout, TableLayout, ValueLayout
from exporter.tables.levels import Levels
from exporter.tables.sheets import (
    FormattedCell,
    Row,
    Sheet,
    band_by_format,
    currencies,
    hidden_zeros,
    made_dates,
    unclear,
)
from rating_engine.batch.spellings import date_readings, proven
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.expressions.syntax import identifier
from rating_engine.plan.schema import Column, Key, ScalarType, Table
from rating_engine.plan.values import WILDCARD, fold, spell
from rating_engine.plan.wording import shown

T = TypeVar("T")
MAX_ROWS = 2_000_000  # counting each cell of a grid and each value of a split key
_ADDITIONAL = "additional"  # stands among an interpolated key's points, which are all numbers
_BAND_RULES = "bands: up_to_next, from_previous or as_written"


class Entry(NamedTuple):
    """One row of the plan's table. A grid's row, or a key that lists several values, gives several."""

    row: int
    keys: tuple[KeyCell, ...]
    values: tuple[Value, ...]


class TableReading(NamedTuple):
    """`table` holds the rows that could be read, if any. A fault without a path is in the declaration."""

    table: Table | None
    faults: list[Fault]
    repeated_rows: int = 0


def read_table(
    name: str,
    layout: TableLayout,
    kinds: Mapping[str, ScalarType],
    sheet: Sheet,
    listed: Mapping[str, Collection[str]] = {},
) -> TableReading:
    """`kinds` gives each key's type, and `listed` the values declared for each key that reads an input."""
    faults: list[Fault] = []
    try:
        body = find_body(sheet, layout, wanted_columns(layout), faults)
        reader = _Reader(layout, kinds, listed, body, faults)
        entries = reader.entries()
        first_rows = {entry[1:]: entry for entry in reversed(entries)}
        distinct = [entry for entry in entries if first_rows[entry[1:]] is entry]
        table = reader.table(name, distinct) if distinct else None
    except PlanError as error:
        return TableReading(None, [*error.faults, *faults])
    return TableReading(table, list(dict.fromkeys(faults)), len(entries) - len(distinct))


def _key_columns(name: str, key: KeyLayout) -> list[str]:
    if key.across:
        return []
    return [end for end in (key.low, key.high) if end is not None] or [name if key.column is None else key.column]


def wanted_columns(layout: TableLayout) -> list[str]:
    names = [column for name, key in layout.keys.items() for column in (*_key_columns(name, key), *key.columns)]
    if any(key.across for key in layout.keys.values()):
        return names
    return names + [name if value.column is None else value.column for name, value in layout.values.items()]


class _Reader:
    def __init__(
        self,
        layout: TableLayout,
        kinds: Mapping[str, ScalarType],
        listed: Mapping[str, Collection[str]],
        body: Body,
        faults: list[Fault],
    ) -> None:
        self.read_from_inputs = listed.keys()
        self.listed = {name: set(map(fold, listed.get(name, ()))) for name in layout.keys}
        self.layout, self.kinds, self.body, self.faults = layout, kinds, body, faults
        self.decimal = body.sheet.decimal
        self.across = next((name for name, key in layout.keys.items() if key.across), None)
        self.key_columns = {name: list(map(body.column, _key_columns(name, key))) for name, key in layout.keys.items()}
        self.values = self._value_columns()

    def _value_columns(self) -> dict[str, tuple[ValueLayout, list[int]]]:
        """Each value's settings and column. A grid's one value has many columns."""
        layout, header = self.layout, self.body.header
        taken = {index for indices in self.key_columns.values() for index in indices}
        others = [index for index in range(len(header.cells)) if index not in taken]
        others = [index for index in others if header.cells[index] or any(row.cells[index] for row in self.body.rows)]
        if self.across is not None:
            name, value = next(iter(layout.values.items()), ("value", ValueLayout()))
            found = [
                (name, value, list(map(self.body.column, layout.keys[self.across].columns)) or self._visible(others))
            ]
        elif layout.values:
            found = [
                (name, value, [self.body.column(name if value.column is None else value.column)])
                for name, value in layout.values.items()
            ]
        else:
            others = self._visible(others)
            found = [(identifier(header.cells[index].lower()), ValueLayout(), [index]) for index in others]
            if len({name for name, _, _ in found}) < len(found) or not all(header.cells[index] for index in others):
                raise PlanError([Fault(self.body.place(header), "each column of values needs a header of its own")])
        if not found or not found[0][2]:
            raise PlanError([Fault(self.body.place(header), "has no column of values beside its keys")])
        return {name: (layout.with_defaults(value), indices) for name, value, indices in found}

    def _visible(self, columns: list[int]) -> list[int]:
        """Of columns that the manual does not name, a hidden one is read only under `hidden: read`."""
        body = self.body
        hidden = [column for column in columns if column + body.offset in body.sheet.hidden_columns]
        if hidden and self.layout.hidden is None:
            message = "heads a hidden column, so unhide or delete it"
            self.faults.append(Fault(body.place(body.header, hidden[0]), message, "hidden"))
        columns = [column for column in columns if column not in hidden or self.layout.hidden == "read"]
        self._check_cells([body.header], columns, unclear)
        return columns

    def _read(self, rows: Sequence[Row], column: int, read: Callable[[str], T], bad: set[int]) -> list[T | None]:
        """Reads each distinct text once. A row with a cell that cannot be read joins `bad`."""
        texts = [row.cells[column] for row in rows]
        known: dict[str, T] = {}
        problems: dict[str, str] = {}
        for text in set(texts):
            try:
                known[text] = read(text)
            except ValueError as error:
                problems[text] = f"{shown(text)} {error}" if text else str(error)
        for index, text in enumerate(texts if problems or self.body.sheet.in_workbook else ()):
            if problem := unclear(text) or problems.get(text):
                bad.add(index)
                self.faults.append(Fault(self.body.place(rows[index], column), problem))
        return list(map(known.get, texts))

    def _key_cells(self, name: str, bad: set[int]) -> Sequence[tuple[KeyCell, ...] | None]:
        key, kind, columns = self.layout.keys[name], self.kinds[name], self.key_columns[name]
        rows = _filled_down(self.body.rows, columns[0]) if key.fill_down else self.body.rows
        if kind != "text":
            self._check_currency(self.body.rows, columns)
        elif key.match in ("exact", "prefix"):
            self._check_levels(name, self.body.rows, columns)
        if kind == "date" and not key.date_order:
            texts = {row.cells[column] for row in rows for column in columns}
            key = key.model_copy(update={"date_order": proven(map(date_readings, texts))})
        if key.low is None and key.high is None:
            if key.match != "interpolate" and self.body.sheet.in_workbook:
                self._check_cells(rows, columns, band_by_format)
            if kind == "text" and key.match == "exact" and key.digits is None:
                self._check_codes(columns[0], key.replace)
            read = key_reader(key, kind, self.decimal, self.listed[name])
            labels = {fold(label) for label in key.additional}
            return self._read(
                rows, columns[0], lambda text: (_ADDITIONAL,) if fold(text) in labels else read(text), bad
            )
        ends = [self._read(rows, column, end_reader(key, kind, self.decimal), bad) for column in columns]
        blank: list[Decimal | None] = [None] * len(rows)
        lows, highs = blank if key.low is None else ends[0], blank if key.high is None else ends[-1]
        return [(WILDCARD if ends == (None, None) else Band(*ends),) for ends in zip(lows, highs, strict=True)]

    def _check_codes(self, column: int, replaced: Mapping[str, str]) -> None:
        if problem := damaged_codes({row.cells[column] for row in self.body.rows} - replaced.keys()):
            self.faults.append(Fault(self.body.place(self.body.header, column), problem))

    def _check_cells(self, rows: Sequence[Row], columns: Sequence[int], problem_of: Callable[[str], str]) -> None:
        """Names the first cell with a problem in each column."""
        for column in columns:
            for row in rows:
                if problem := problem_of(row.cells[column]):
                    self.faults.append(Fault(self.body.place(row, column), problem))
                    break

    def _check_currency(self, rows: Sequence[Row], columns: Sequence[int]) -> None:
        seen: list[str] = []

        def other_currency(text: str) -> str:
            seen.extend(sign for sign in currencies(text) if sign not in seen)
            return f"is in {seen.pop()}, but an earlier cell is in {seen[0]}; nothing is converted" if seen[1:] else ""

        self._check_cells(rows, columns, other_currency)

    def _check_text(self, layout: CellLayout, rows: Sequence[Row], columns: Sequence[int]) -> None:
        """Finds text that a spreadsheet took for a number or a date."""
        if layout.digits is None and self.body.sheet.in_workbook:
            self._check_cells(rows, columns, hidden_zeros)
        replaced = set(map(fold, layout.replace))
        dates = made_dates(row.cells[column] for row in rows for column in columns)
        if dates := {text for text in dates if fold(text) not in replaced}:
            cause = "is a date, which a spreadsheet may have made of text such as 1-2; retype it, or use replace"
            self._check_cells(rows, columns, lambda text: f"{shown(text)} {cause}" if text in dates else "")

    def _check_levels(self, name: str, rows: Sequence[Row], columns: Sequence[int]) -> None:
        """Finds cells of a text key that no policy would match."""
        key, listed = self.layout.keys[name], self.listed[name]
        if key.literal:
            return
        self._check_text(key, rows, columns)
        read = key_reader(key, "text", self.decimal, listed)
        cells = {}
        for text in {row.cells[column] for row in rows for column in columns}:
            with suppress(ValueError):  # it is reported when the column is read
                cells[text] = read(text)
        levels = {str(level) for found in cells.values() for level in found}
        fallbacks = (value.fallback is not None for value, _ in self.values.values())
        if name not in self.read_from_inputs and not (WILDCARD in levels or key.match == "prefix" or any(fallbacks)):
            return  # another table may give this very text as the name of a group, and anything else is refused
        judge = Levels(levels, are_codes=key.match == "prefix" or key.digits is not None)
        doubts = {level: doubt for level in levels if (doubt := judge.doubt(level)) and fold(level) not in listed}

        def first_doubt(text: str) -> str:
            return next((f"{shown(str(one))} {doubts[str(one)]}" for one in cells.get(text, ()) if one in doubts), "")

        self._check_cells(rows if doubts else (), columns, first_doubt)

    def _value_cells(self, value: ValueLayout, columns: Sequence[int], bad: set[int]) -> list[list[Value]]:
        rows = self.body.rows
        texts = [row.cells[column] for column in columns for row in rows]
        read = value_reader(value, self.decimal, _plain_limit(texts, self.decimal) if value.scale is None else None)
        if value.type == "number":
            self._check_currency(rows, columns)
        else:
            self._check_text(value, rows, columns)
            if value.digits is None:
                self._check_codes(columns[0], value.replace)
        return [self._read(rows, column, read, bad) for column in columns]

    def entries(self) -> list[Entry]:
        bad: set[int] = set()
        rows, across = self.body.rows, self.across
        keys = {name: self._key_cells(name, bad) for name in self.layout.keys if name != across}
        values = [self._value_cells(value, columns, bad) for value, columns in self.values.values()]
        entries: list[Entry] = []
        columns = next(iter(self.values.values()))[1]
        if across is not None and self.kinds[across] == "text":
            self._check_levels(across, [self.body.header], columns)
        elif across is not None:
            self._check_currency([self.body.header], columns)
        if across is not None and self.layout.keys[across].match != "interpolate":
            self._check_cells([self.body.header], columns, band_by_format)
        for position, column in enumerate(columns):
            if across is not None:
                read = key_reader(self.layout.keys[across], self.kinds[across], self.decimal, self.listed[across])
                keys[across] = self._read([self.body.header], column, read, set()) * len(rows)
            key_rows = zip(*(keys[name] for name in self.layout.keys), strict=True) if keys else [()] * len(rows)
            value_rows = zip(*(cells[position] for cells in values), strict=True)
            for index, (row, choices, cells) in enumerate(zip(rows, key_rows, value_rows, strict=True)):
                if index not in bad and None not in choices:
                    if len(entries) + math.prod(map(len, choices)) > MAX_ROWS:
                        raise PlanError([Fault(self.body.place(row), f"takes the table past {MAX_ROWS:,} rows")])
                    entries += [Entry(row.number, choice, cells) for choice in product(*choices)]
        entries.sort(key=lambda entry: entry.row)
        for position, key in enumerate(self.layout.keys.values()):
            if key.additional:
                entries = list(self._with_additional(entries, position, key))
        return entries

    def _with_additional(self, entries: list[Entry], position: int, key: KeyLayout) -> Iterator[Entry]:
        """Turns "each additional 15,000: 0.03" into one more point, from which the line continues."""
        [(label, step)] = key.additional.items()
        last: dict[tuple[KeyCell, ...], tuple[Decimal, Entry]] = {}
        for entry in entries:
            if (cell := entry.keys[position]) not in (_ADDITIONAL, WILDCARD):
                point, others = Decimal(str(cell)), _without(entry.keys, position)
                if others not in last or point > last[others][0]:
                    last[others] = point, entry
        extended = set()
        for entry in entries:
            if entry.keys[position] != _ADDITIONAL:
                yield entry
                continue
            point, end = last.get(others := _without(entry.keys, position), (step, None))
            extended.add(others)
            if end is None or not all(isinstance(value, float) for value in (*entry.values, *end.values)):
                self.faults.append(Fault(self.body.sheet.place(entry.row), "has no last row of numbers to add to"))
                continue
            sums = (Decimal(repr(one)) + Decimal(repr(two)) for one, two in zip(end.values, entry.values, strict=True))
            keys = (*others[:position], spell(point + step), *others[position:])
            yield Entry(entry.row, keys, tuple(map(float, sums)))
        for others in last.keys() - extended:
            self.faults.append(Fault(self.body.sheet.place(last[others][1].row), f"has no row {shown(label)} after it"))

    def table(self, name: str, entries: list[Entry]) -> Table:
        keys = [
            Key(
                name=key_name,
                type=self.kinds[key_name],
                match=key.match,
                of=key.of,
                cells=self._spelled(entries, position, key_name),
                below=key.below,
                above="linear" if key.additional else key.above,
            )
            for position, (key_name, key) in enumerate(self.layout.keys.items())
        ]
        columns = [
            self._column(column_name, value, [entry.values[position] for entry in entries])
            for position, (column_name, (value, _)) in enumerate(self.values.items())
        ]
        return Table(
            name=name,
            description=self.layout.description,
            keys=tuple(keys),
            columns=tuple(columns),
            file=self.body.sheet.name,
            file_rows=tuple(entry.row for entry in entries),
        )

    def _spelled(self, entries: list[Entry], position: int, name: str) -> tuple[str, ...]:
        """A band's neighbours are the bands of the rows that share its other keys."""
        key, kind = self.layout.keys[name], self.kinds[name]
        cells = [entry.keys[position] for entry in entries]
        runs: dict[tuple[KeyCell, ...], dict[int, Band]] = defaultdict(dict)
        for index, cell in enumerate(cells):
            if isinstance(cell, Band):
                runs[_without(entries[index].keys, position)][index] = cell
        thresholds = (key.low is None) != (key.high is None)
        if key.bands is None and not thresholds and (kind == "number" or (key.scale or 0) > 1):
            doubts = ((at, band.high) for run in runs.values() for at, band in run.items() if band.needs_rule)
            if doubt := next(doubts, None):
                index, high = doubt
                message = f"does not say where a {name} just above {spell(high)} belongs: give the key {_BAND_RULES}"
                raise PlanError([Fault(self.body.sheet.place(entries[index].row), message)])
        for run in runs.values():
            bands = _between(list(run.values()), key.high is None) if thresholds else list(run.values())
            for index, interval in zip(run, to_intervals(bands, key.bands or "as_written"), strict=True):
                cells[index] = interval.spell(kind)
        return tuple(map(str, cells))

    def _column(self, name: str, value: ValueLayout, cells: list[Value]) -> Column:
        fallback = value.fallback
        if fallback is not None and value.type == "number":
            try:
                fallback = spell(value_reader(ValueLayout(), ".")(fallback))
            except ValueError:
                raise PlanError([Fault("", f"the fallback of {name}, {shown(fallback)}, is not a number")]) from None
        blanks = tuple(index for index, cell in enumerate(cells) if cell is None)
        if value.type == "text":
            return Column(name=name, texts=tuple(str(cell or "") for cell in cells), blanks=blanks, fallback=fallback)
        return Column(name=name, numbers=tuple(float(cell or 0) for cell in cells), blanks=blanks, fallback=fallback)


def _without(keys: tuple[KeyCell, ...], position: int) -> tuple[KeyCell, ...]:
    return keys[:position] + keys[position + 1 :]


def _plain_limit(texts: Sequence[str], decimal: str) -> Decimal | None:
    """The largest number without a % that may stand among these cells, or None if none is a percentage.

    In a workbook, 0.1 beside a 0.05 that shows as 5% has only missed its format. 15 has not.
    """
    if not (percentages := [text for text in texts if text.endswith("%")]):
        return None
    if not all(isinstance(text, FormattedCell) for text in percentages):
        return Decimal(0)
    with suppress(ValueError):
        return 3 * max(abs(read_decimal(text, decimal)) for text in set(percentages))
    return Decimal(0)


def _filled_down(rows: Sequence[Row], column: int) -> list[Row]:
    filled, above = [], ""
    for number, cells in rows:
        above = cells[column] or above
        filled.append(Row(number, (*cells[:column], above, *cells[column + 1 :])))
    return filled


def _between(bands: list[Band], lows: bool) -> list[Band]:
    """Completes bands given by their low ends alone, or by their high ends alone."""
    if not lows:
        return [band.mirrored() for band in _between([band.mirrored() for band in bands], True)]
    starts = sorted({band.low for band in bands if band.low is not None})
    following = dict(pairwise(starts))
    return [Band(band.low, None if band.low is None else following.get(band.low), True, False) for band in bands]
