"""Reads one declared table from its sheet, and reports every cell that cannot be read."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import product
from typing import NamedTuple, TypeVar

from exporter.tables.bands import Band, from_ends
from exporter.tables.body import Body, find_body
from exporter.tables.cells import ONE_M, read_decimal, unclear_m
from exporter.tables.columns import (
    KeyCell,
    Value,
    cleaner,
    damaged_codes,
    damaged_prefixes,
    end_reader,
    key_reader,
    run_of_codes,
    value_reader,
)
from exporter.tables.entries import ADDITIONAL, Entry, settled
from exporter.tables.layout import CellLayout, TableLayout, ValueLayout
from exporter.tables.levels import Levels
from exporter.tables.scales import may_hold_points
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
from exporter.tables.spills import spills
from exporter.tables.stored import stored_table
from rating_engine.batch.currencies import other_currency
from rating_engine.batch.spellings import date_readings, proven
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.expressions.syntax import identifier
from rating_engine.plan.schema import Input, ScalarType, Table
from rating_engine.plan.values import WILDCARD, fold
from rating_engine.plan.wording import shown

T = TypeVar("T")
MAX_ROWS = 2_000_000  # counting each cell of a grid and each value of a split key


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
    inputs: Mapping[str, Sequence[Input]] = {},
) -> TableReading:
    """`kinds` gives each key's type, and `inputs` those that it may read."""
    faults: list[Fault] = []
    try:
        body = find_body(sheet, layout, wanted_columns(layout), faults)
        reader = _Reader(layout, kinds, inputs, body, faults)
        entries = settled(reader.entries(), layout, kinds, body, faults)
        first_rows = {entry[1:]: entry for entry in reversed(entries)}
        distinct = [entry for entry in entries if first_rows[entry[1:]] is entry]
        values = {column: value for column, (value, _) in reader.values.items()}
        table = stored_table(name, distinct, layout, kinds, values, body.sheet, faults) if distinct else None
    except PlanError as error:
        return TableReading(None, [*error.faults, *faults])
    return TableReading(table, list(dict.fromkeys(faults)), len(entries) - len(distinct))


def wanted_columns(layout: TableLayout) -> list[str]:
    names = [column for name, key in layout.keys.items() for column in (*key.headers(name), *key.columns)]
    if any(key.across for key in layout.keys.values()):
        return names
    return names + [name if value.column is None else value.column for name, value in layout.values.items()]


class _Reader:
    def __init__(
        self,
        layout: TableLayout,
        kinds: Mapping[str, ScalarType],
        inputs: Mapping[str, Sequence[Input]],
        body: Body,
        faults: list[Fault],
    ) -> None:
        self.inputs = {name: inputs.get(name, ()) for name in layout.keys}
        self.listed = {name: {fold(text) for one in own for text in one.values} for name, own in self.inputs.items()}
        self.layout, self.kinds, self.body, self.faults = layout, kinds, body, faults
        self.decimal = body.sheet.decimal
        self.across = [name for name, key in layout.keys.items() if key.across]
        self.key_columns = {name: list(map(body.column, key.headers(name))) for name, key in layout.keys.items()}
        self.values = self._value_columns()
        self._has_fallback = any(value.fallback is not None for value, _ in self.values.values())

    def _value_columns(self) -> dict[str, tuple[ValueLayout, list[int]]]:
        """Each value's settings and column. A grid's one value has many columns."""
        layout, header = self.layout, self.body.header
        taken = {index for indices in self.key_columns.values() for index in indices}
        others = [index for index in range(len(header.cells)) if index not in taken]
        others = [index for index in others if header.cells[index] or any(row.cells[index] for row in self.body.rows)]
        if self.across:
            name, value = next(iter(layout.values.items()), ("value", ValueLayout()))
            found = [
                (name, value, list(map(self.body.column, layout.keys[self.across[0]].columns)) or self._visible(others))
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
        self._check_key(name, self.body.rows, columns)
        if kind == "date" and not key.date_order:
            texts = {row.cells[column] for row in rows for column in columns}
            key = key.model_copy(update={"date_order": proven(map(date_readings, texts))})
        if key.low is None and key.high is None:
            if key.match != "interpolate" and self.body.sheet.in_workbook:
                self._check_cells(rows, columns, band_by_format)
            if kind == "text" and key.match != "prefix" and key.digits is None:
                self._check_codes(columns[0], key.replace)
            read = key_reader(key, kind, self.decimal, self.listed[name], {row.cells[columns[0]] for row in rows})
            labels = {fold(label) for label in key.additional}
            return self._read(rows, columns[0], lambda text: (ADDITIONAL,) if fold(text) in labels else read(text), bad)
        if kind == "text":
            return self._runs_of_codes(name, rows, bad)
        bands = map(from_ends, self._ends(name, rows, True, bad), self._ends(name, rows, False, bad))
        return [(WILDCARD if band[:2] == (None, None) else band,) for band in bands]

    def _ends(self, name: str, rows: Sequence[Row], is_low: bool, bad: set[int]) -> list[Band]:
        key, column = self.layout.keys[name], self.key_columns[name][0 if is_low else -1]
        if (header := key.low if is_low else key.high) is None:
            return [Band(None, None)] * len(rows)
        try:
            read = end_reader(name, key, self.kinds[name], self.decimal, is_low)
        except ValueError as error:
            raise PlanError([Fault(self.body.place(self.body.header, column), f"{shown(header)} {error}")]) from None
        return [band or Band(None, None) for band in self._read(rows, column, read, bad)]

    def _runs_of_codes(self, name: str, rows: Sequence[Row], bad: set[int]) -> list[tuple[KeyCell, ...] | None]:
        key, columns = self.layout.keys[name], self.key_columns[name]
        if len(columns) < 2:
            raise PlanError([Fault("", f"{name} is text, so its runs of codes need both low and high")])
        if key.digits is None:
            self._check_codes(columns[0], key.replace)
        ends = [self._read(rows, column, str, bad) for column in columns]
        runs: list[tuple[KeyCell, ...] | None] = []
        count = 0
        for row, low, high in zip(rows, *ends, strict=True):
            try:
                runs.append(run := run_of_codes(key, low, high))
            except ValueError as error:
                runs.append(None)
                self.faults.append(Fault(self.body.place(row), f"{shown(low)} to {shown(high)} {error}"))
            else:
                self._check_size(count := count + len(run), row)
        return runs

    def _check_size(self, size: int, row: Row) -> None:
        if size > MAX_ROWS:
            raise PlanError([Fault(self.body.place(row), f"takes the table past {MAX_ROWS:,} rows")])

    def _check_key(self, name: str, rows: Sequence[Row], columns: Sequence[int]) -> None:
        key, cells = self.layout.keys[name], [row.cells[column] for row in rows for column in columns]
        if self.kinds[name] == "text":
            if key.match in ("exact", "prefix") or (key.match == "range" and key.low is None and key.high is None):
                self._check_levels(name, rows, columns)
            has_default = self._has_fallback or WILDCARD in (key.replace.get(cell, cell) for cell in cells)
            if (
                key.match == "prefix"
                and not key.literal
                and (problem := damaged_prefixes(cells, key.digits, has_default))
            ):
                self.faults.append(Fault(self.body.place(self.body.header, columns[0]), problem))
            return
        self._check_amounts(key, rows, columns)
        if key.match != "exact" and any(map(currencies, set(cells))):
            cause = "is a percentage among amounts, so they are not on one scale; give them a table each"
            self._check_cells(rows, columns, lambda text: f"{shown(text)} {cause}" if "%" in text else "")

    def _check_percentages(
        self, name: str, rows: Sequence[Row], columns: Sequence[int], cells: Iterable[KeyCell]
    ) -> None:
        key = self.layout.keys[name]
        is_open = self._has_fallback or key.above != "error" or any(map(_has_no_top, cells))
        if key.match == "exact" and not is_open:
            return
        clean, cleaned = cleaner(key), set()
        for text in {row.cells[column] for row in rows for column in columns}:
            with suppress(ValueError):  # it is reported when the column is read
                cleaned.add(clean(text))
        if found := next((one for one in self.inputs[name] if may_hold_points(one, cleaned, is_open)), None):
            row, column = next(((row, at) for row in rows for at in columns if "%" in row.cells[at]), (rows[0], None))
            cause = f"has a percentage, and {found.name} may hold 60 for 60%"
            advice = 'if so, give the key unit: "%"; if it holds 0.6, give the key scale: 1% as well'
            self.faults.append(Fault(self.body.place(row, column), f"{cause}; {advice}"))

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

    def _check_amounts(self, layout: CellLayout, rows: Sequence[Row], columns: Sequence[int]) -> None:
        seen: dict[str, None] = {}

        def second_currency(text: str) -> str:
            for sign in currencies(text):
                if other := other_currency(sign, seen):
                    return f"is in {sign}, but an earlier cell is in {other}; nothing is converted"
                seen[sign] = None
            return ""

        self._check_cells(rows, columns, second_currency)
        replaced = set(map(fold, layout.replace))
        texts = {row.cells[column] for row in rows for column in columns}
        with_m = {text for text in texts if "M" in text and ONE_M.search(text) and fold(text) not in replaced}
        if with_m and "m" not in map(fold, layout.unit) and (cause := unclear_m(with_m, texts)):
            self._check_cells(rows, columns, lambda text: f"{shown(text)} {cause}" if text in with_m else "")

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
        has_default = WILDCARD in levels or self._has_fallback
        is_input = bool(self.inputs[name])
        if not (is_input or has_default or key.match == "prefix"):
            return  # another table may give this very text as the name of a group, and anything else is refused
        are_codes = key.match == "prefix" or key.digits is not None
        judge = Levels(name, levels, are_codes, has_default and is_input, bool(listed))
        doubts = {level: doubt for level in levels if (doubt := judge.doubt(level)) and fold(level) not in listed}

        def first_doubt(text: str) -> str:
            return next((f"{shown(str(one))} {doubts[str(one)]}" for one in cells.get(text, ()) if one in doubts), "")

        self._check_cells(rows if doubts else (), columns, first_doubt)

    def _value_cells(self, value: ValueLayout, columns: Sequence[int], bad: set[int]) -> list[list[Value]]:
        rows = self.body.rows
        texts = [row.cells[column] for column in columns for row in rows]
        read = value_reader(value, self.decimal, _plain_limit(texts, self.decimal) if value.scale is None else None)
        if value.type == "number":
            self._check_amounts(value, rows, columns)
        else:
            self._check_text(value, rows, columns)
            if value.digits is None:
                self._check_codes(columns[0], value.replace)
        return [self._read(rows, column, read, bad) for column in columns]

    def entries(self) -> list[Entry]:
        bad: set[int] = set()
        rows, across = self.body.rows, self.across
        used = (*self.key_columns.values(), *(columns for _, columns in self.values.values()))
        self.faults += spills(self.body, {column for columns in used for column in columns})
        keys = {name: self._key_cells(name, bad) for name in self.layout.keys if name not in across}
        values = [self._value_cells(value, columns, bad) for value, columns in self.values.values()]
        entries: list[Entry] = []
        columns = next(iter(self.values.values()))[1]
        tiers = dict(zip(across, self.body.tiers, strict=False))
        levels = {name: self._levels_across(name, tier, columns) for name, tier in tiers.items()}
        for position in range(len(columns)):
            keys |= {name: [cells[position]] * len(rows) for name, cells in levels.items()}
            key_rows = zip(*(keys[name] for name in self.layout.keys), strict=True) if keys else [()] * len(rows)
            value_rows = zip(*(cells[position] for cells in values), strict=True)
            for index, (row, choices, cells) in enumerate(zip(rows, key_rows, value_rows, strict=True)):
                if index not in bad and None not in choices:
                    self._check_size(len(entries) + math.prod(map(len, choices)), row)
                    entries += [Entry(row.number, choice, cells) for choice in product(*choices)]
        for position, name in enumerate(self.layout.keys):
            if self.kinds[name] != "text":
                own = ([tiers[name]], columns) if name in tiers else (rows, self.key_columns[name])
                self._check_percentages(name, *own, (entry.keys[position] for entry in entries))
        return sorted(entries, key=lambda entry: entry.row)

    def _levels_across(self, name: str, tier: Row, columns: Sequence[int]) -> list[tuple[KeyCell, ...] | None]:
        key = self.layout.keys[name]
        self._check_key(name, [tier], columns)
        if key.match != "interpolate":
            self._check_cells([tier], columns, band_by_format)
        read = key_reader(key, self.kinds[name], self.decimal, self.listed[name], [tier.cells[at] for at in columns])
        return [self._read([tier], column, read, set())[0] for column in columns]


def _has_no_top(cell: KeyCell) -> bool:
    if isinstance(cell, str):
        return cell in (WILDCARD, ADDITIONAL)
    return (cell.high if isinstance(cell, Band) else cell.size) is None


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
