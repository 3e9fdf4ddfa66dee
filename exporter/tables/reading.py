"""Reads one declared table from its sheet, and reports every cell that cannot be read."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import product
from typing import Literal, NamedTuple, TypeVar

from exporter.tables.bands import Band, between, from_ends, to_intervals, undecided
from exporter.tables.body import Body, find_body
from exporter.tables.cells import ONE_M, read_decimal, unclear_m
from exporter.tables.columns import (
    NOT_APPLICABLE,
    KeyCell,
    Share,
    Value,
    cleaner,
    damaged_codes,
    damaged_prefixes,
    end_reader,
    key_reader,
    run_of_codes,
    value_reader,
)
from exporter.tables.layers import LayerError, Next, layers_between, stacked
from exporter.tables.layout import CellLayout, KeyLayout, TableLayout, ValueLayout
from exporter.tables.levels import Levels
from exporter.tables.scales import fallback_may_be_scaled, may_hold_points, step_may_be_scaled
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
from exporter.tables.thresholds import Point, nested_runs, out_of_order, threshold
from rating_engine.batch.currencies import other_currency
from rating_engine.batch.spellings import date_readings, proven
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.expressions.syntax import identifier
from rating_engine.plan.schema import Column, Input, Key, ScalarType, Table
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

    def with_key(self, position: int, cell: KeyCell) -> "Entry":
        return self._replace(keys=(*self.keys[:position], cell, *self.keys[position + 1 :]))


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
        entries = reader.entries()
        first_rows = {entry[1:]: entry for entry in reversed(entries)}
        distinct = [entry for entry in entries if first_rows[entry[1:]] is entry]
        table = reader.table(name, distinct) if distinct else None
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
            return self._read(
                rows, columns[0], lambda text: (_ADDITIONAL,) if fold(text) in labels else read(text), bad
            )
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
        if key.match != "exact" or self._has_fallback or WILDCARD in cells:
            self._check_percentages(name, rows, columns)
        if key.match != "exact" and any(map(currencies, set(cells))):
            cause = "is a percentage among amounts, so they are not on one scale; give them a table each"
            self._check_cells(rows, columns, lambda text: f"{shown(text)} {cause}" if "%" in text else "")

    def _check_percentages(self, name: str, rows: Sequence[Row], columns: Sequence[int]) -> None:
        clean, cleaned = cleaner(self.layout.keys[name]), set()
        for text in {row.cells[column] for row in rows for column in columns}:
            with suppress(ValueError):  # it is reported when the column is read
                cleaned.add(clean(text))
        if found := next((one for one in self.inputs[name] if may_hold_points(one, cleaned)), None):
            row, column = next(((row, at) for row in rows for at in columns if "%" in row.cells[at]), (rows[0], None))
            cause = f"has a percentage, and {found.name} may hold 60 for 60%"
            advice = 'if so, give the key unit: "%"; if it holds 0.6, give the key scale: 1% as well'
            self.faults.append(Fault(self.body.place(row, column), f"{cause}; {advice}"))

    def _check_order(self, entries: Sequence[Entry], position: int, name: str) -> None:
        lines: dict[tuple[KeyCell, ...], dict[Decimal, Point]] = defaultdict(dict)
        for row, keys, values in entries:
            if (cell := keys[position]) not in (_ADDITIONAL, WILDCARD):
                at = threshold(cell) if isinstance(cell, Band) else Decimal(str(cell))
                lines[_without(keys, position)].setdefault(at, Point(at, row, values))
        for first, second in out_of_order(list(line.values()) for line in lines.values()):
            step = "turns back" if self.kinds[name] == "date" else f"goes from {spell(first.at)} to {spell(second.at)}"
            cause = f"{name} {step}, against the order of the rest; correct the one that is mistyped, or sort them"
            row = self.body.tiers[self.across.index(name)].number if name in self.across else second.row
            self.faults.append(Fault(self.body.sheet.place(row), cause))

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
        levels = {
            name: self._levels_across(name, tier, columns) for name, tier in zip(across, self.body.tiers, strict=False)
        }
        for position in range(len(columns)):
            keys |= {name: [cells[position]] * len(rows) for name, cells in levels.items()}
            key_rows = zip(*(keys[name] for name in self.layout.keys), strict=True) if keys else [()] * len(rows)
            value_rows = zip(*(cells[position] for cells in values), strict=True)
            for index, (row, choices, cells) in enumerate(zip(rows, key_rows, value_rows, strict=True)):
                if index not in bad and None not in choices:
                    self._check_size(len(entries) + math.prod(map(len, choices)), row)
                    entries += [Entry(row.number, choice, cells) for choice in product(*choices)]
        entries.sort(key=lambda entry: entry.row)
        for position, key in enumerate(self.layout.keys.values()):
            if key.match == "interpolate":
                entries = list(self._without_points(entries, position))
        for position, (name, key) in enumerate(self.layout.keys.items()):
            if key.match == "interpolate" or _has_one_end(key):
                self._check_order(entries, position, name)
        for position, key in enumerate(self.layout.keys.values()):
            if key.additional:
                entries = list(self._with_additional(entries, position, key))
            if key.match == "layered":
                # A layer's place depends on those before it, so one that cannot be read leaves none.
                entries = [] if self.faults else self._with_layers(entries, position, key)
        return entries

    def _levels_across(self, name: str, tier: Row, columns: Sequence[int]) -> list[tuple[KeyCell, ...] | None]:
        key = self.layout.keys[name]
        self._check_key(name, [tier], columns)
        if key.match != "interpolate":
            self._check_cells([tier], columns, band_by_format)
        read = key_reader(key, self.kinds[name], self.decimal, self.listed[name], [tier.cells[at] for at in columns])
        return [self._read([tier], column, read, set())[0] for column in columns]

    def _without_points(self, entries: list[Entry], position: int) -> Iterator[Entry]:
        """`N/A` is any value, in a row whose other keys have no points. Beside points it could mean several things."""
        lines = {_without(entry.keys, position) for entry in entries if entry.keys[position] != NOT_APPLICABLE}
        for entry in entries:
            if entry.keys[position] != NOT_APPLICABLE:
                yield entry
            elif _without(entry.keys, position) not in lines:
                yield entry.with_key(position, WILDCARD)
            else:
                cause = 'has N/A beside points; if it is for values past them, give the key replace: {N/A: "*"}'
                advice = "if it is for a missing value, move its rate to a formula"
                self.faults.append(Fault(self.body.sheet.place(entry.row), f"{cause}; {advice}"))

    def _with_layers(self, entries: list[Entry], position: int, key: KeyLayout) -> list[Entry]:
        """Places the layers of each run of rows that share their other keys."""
        runs: dict[tuple[KeyCell, ...], list[int]] = defaultdict(list)
        for index, entry in enumerate(entries):
            runs[_without(entry.keys, position)].append(index)
        placed = list(entries)
        for run in runs.values():
            layers = [Next(None) if isinstance(cell := entries[at].keys[position], str) else cell for at in run]
            try:
                if _has_one_end(key):
                    layers = list(layers_between(layers, key.high is None))
                for index, layer in zip(run, stacked(layers), strict=True):
                    placed[index] = entries[index].with_key(position, layer)
            except LayerError as error:
                raise PlanError([Fault(self.body.sheet.place(entries[run[error.index]].row), str(error))]) from None
        return placed

    def _with_additional(self, entries: list[Entry], position: int, key: KeyLayout) -> Iterator[Entry]:
        """Turns "each additional 15,000: 0.03" into one more point, from which the line continues."""
        [(label, typed)] = key.additional.items()
        step = read_decimal(typed)
        last: dict[tuple[KeyCell, ...], tuple[Decimal, Entry]] = {}
        for entry in entries:
            if (cell := entry.keys[position]) not in (_ADDITIONAL, WILDCARD):
                point, others = Decimal(str(cell)), _without(entry.keys, position)
                if others not in last or point > last[others][0]:
                    last[others] = point, entry
        if last and step_may_be_scaled(typed, key.scale, max(point for point, _ in last.values())):
            cause = f"the step of {shown(label)}, {typed}, may be written as the points are, but it takes no scale"
            self.faults.append(Fault("", f"{cause}; write it with its own K, M or %, such as 10K"))
        extended = set()
        for entry in entries:
            if entry.keys[position] != _ADDITIONAL:
                yield entry
                continue
            point, end = last.get(others := _without(entry.keys, position), (step, None))
            extended.add(others)
            if end is None or any(isinstance(value, str | Share) for value in (*entry.values, *end.values)):
                self.faults.append(Fault(self.body.sheet.place(entry.row), "has no last row of numbers to add to"))
                continue
            sums = tuple(
                None if one is None or two is None else float(Decimal(repr(one)) + Decimal(repr(two)))
                for one, two in zip(end.values, entry.values, strict=True)
            )
            yield entry.with_key(position, spell(point + step))._replace(values=sums)
        for others in last.keys() - extended:
            self.faults.append(Fault(self.body.sheet.place(last[others][1].row), f"has no row {shown(label)} after it"))

    def table(self, name: str, entries: list[Entry]) -> Table:
        keys = [
            Key(
                name=key_name,
                type=self.kinds[key_name],
                match=_stored_match(key, self.kinds[key_name]),
                layered=key.match == "layered",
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
        asks_shares = any(value.percent_of for value, _ in self.values.values())
        if asks_shares and not self.faults and not any(column.shares for column in columns):
            self.faults.append(Fault("", "has percent_of, but no cell is written with %", "unused"))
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
        one_ended = [
            at for at, one in enumerate(self.layout.keys.values()) if _has_one_end(one) and one.match == "range"
        ]
        thresholds = position in one_ended
        runs = [
            {index: cell for index in run if isinstance(cell := cells[index], Band)}
            for run in nested_runs([entry.keys for entry in entries], position, one_ended if thresholds else ())
        ]
        needs_rule = key.bands is None and not thresholds and (kind == "number" or (key.scale or 0) > 1)
        for run in runs if needs_rule else ():
            if doubts := undecided(list(run.values())):
                index = list(run)[doubts[0]]
                high = run[index].high
                message = f"does not say where a {name} just above {spell(high)} belongs: give the key {_BAND_RULES}"
                raise PlanError([Fault(self.body.sheet.place(entries[index].row), message)])
        for run in runs:
            bands = between(list(run.values()), key.high is None) if thresholds else list(run.values())
            for index, interval in zip(run, to_intervals(bands, key.bands or "as_written"), strict=True):
                cells[index] = interval.spell(kind)
        return tuple(map(str, cells))

    def _column(self, name: str, value: ValueLayout, cells: list[Value]) -> Column:
        fallback = value.fallback
        shares = tuple(index for index, cell in enumerate(cells) if isinstance(cell, Share))
        if value.percent_of and "%" in (fallback or ""):
            raise PlanError([Fault("", f"the fallback of {name} must be an amount; put a percentage in a * row")])
        if fallback is not None and value.type == "number":
            try:
                fallback = spell(value_reader(ValueLayout(), ".")(fallback))
            except ValueError:
                raise PlanError([Fault("", f"the fallback of {name}, {shown(fallback)}, is not a number")]) from None
        blanks = tuple(index for index, cell in enumerate(cells) if cell is None)
        if value.type == "text":
            return Column(name=name, texts=tuple(str(cell or "") for cell in cells), blanks=blanks, fallback=fallback)
        numbers = tuple(cell.fraction if isinstance(cell, Share) else float(cell or 0) for cell in cells)
        if value.fallback and fallback_may_be_scaled(value.fallback, value.scale, numbers):
            cause = f"the fallback of {name}, {value.fallback}, may be written as the cells are, but it takes no scale"
            self.faults.append(Fault("", f"{cause}; write it with its own %, K or M, or put it in a * row"))
        share_of = value.percent_of if shares else ""
        return Column(name=name, numbers=numbers, blanks=blanks, fallback=fallback, shares=shares, share_of=share_of)


def _stored_match(key: KeyLayout, kind: str) -> Literal["exact", "range", "prefix", "interpolate"]:
    """A range of text is stored as its codes."""
    if key.match == "layered":
        return "range"
    return "exact" if key.match == "range" and kind == "text" else key.match


def _has_one_end(key: KeyLayout) -> bool:
    return (key.low is None) != (key.high is None)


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
