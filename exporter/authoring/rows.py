"""Tables whose rows come from several places: several files, and a manual's exceptions to them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import NamedTuple

from exporter.authoring.declarations import Entry
from exporter.authoring.document import Node
from exporter.authoring.manual import Manual
from exporter.authoring.mistakes import Line
from exporter.authoring.tables import Read, read_entry
from exporter.tables.sheets import currencies
from rating_engine.batch.currencies import other_currency
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.schema import Column, Key, Table
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import WILDCARD, Interval, fold, spell
from rating_engine.plan.wording import shown

ROW_SETTINGS = ("remove_rows", "replace_rows", "add_rows")  # in the order in which they apply
FILE_SETTINGS = (
    "file",
    "rows",
    "sheet",
    "cells",
    "header",
    "header_rows",
    "skip",
    "hidden",
    "delimiter",
    "encoding",
    "decimal",
)
_WHERE_A_KEY_STANDS = ("column", "across", "columns", "low", "high", "fill_down", "additional")

Settings = Mapping[str, Node]


class _JoinedTable(Table):
    """While the manual is checked, messages name each row's own file. A plan has no place for that."""

    _files: Sequence[str] = ()

    def row_label(self, row: int) -> str:
        return f"{super().row_label(row)} of {self._files[row]}"


def as_stored(table: Table) -> Table:
    return table if type(table) is Table else Table(**vars(table))


@dataclass
class _Row:
    cells: dict[str, str]
    written: dict[str, str]  # the same, before each band grew towards its neighbours
    values: dict[str, tuple[float | str | None, bool]]  # by column, and whether it is a share
    file: str
    number: int
    reading: int  # the rows of one reading already fit their neighbours


class _Units(NamedTuple):
    """What one part's cells show of their units. Within a part, the reader refuses a mixture."""

    file: str
    currencies: set[str]
    has_percentages: bool
    largest: dict[str, float]  # by column

    @classmethod
    def of(cls, part: Read) -> "_Units":
        cells = {cell for row in part.sheet.rows for cell in row.cells}
        return cls(
            part.table.file,
            {sign for cell in cells for sign in currencies(cell)},
            any(cell.endswith("%") and cell[:-1].rstrip()[-1:].isdigit() for cell in cells),
            {one.name: max(map(abs, one.numbers)) for one in part.table.columns if one.numbers and not one.shares},
        )

    def clash(self, other: "_Units") -> str:
        if (
            self.currencies
            and other.currencies
            and all(other_currency(a, [b]) for a in self.currencies for b in other.currencies)
        ):
            return f"{self.file} is in {min(self.currencies)}, but {other.file} is in {min(other.currencies)}"
        for name, largest in self.largest.items() if self.has_percentages and not other.has_percentages else ():
            if 0 < largest <= 1 <= other.largest.get(name, 0) > 3 * largest:
                plain = spell(other.largest[name])
                return f"{self.file} has {name} in percentages, but {other.file} has a plain {plain}; write % in both"
        return ""


def add_rows(entry: Entry, manual: Manual) -> int:
    """Adds a table to the manual, and returns the number of rows left out for repeating another exactly."""
    settings = entry.node.settings
    listed = settings.get("files") or settings.get("file")
    if listed and ("files" in settings or isinstance(listed.value, list)):
        shared = {name: node for name, node in settings.items() if node is not listed}
        files = listed.value if isinstance(listed.value, list) else [listed]
    elif entry.exceptions:
        shared, files = settings, [Node(entry.node.line, {})]
    else:
        if read := read_entry(entry, manual):
            manual.add(read.table, entry)
        return read.repeated_rows if read else 0
    rows = _Rows(entry, shared, manual)
    joined = [rows.join(file) for file in files]  # every file is read, so that all their mistakes are listed
    if joined and all(joined):
        for exceptions in entry.exceptions:
            rows.change(exceptions.settings)
        if rows.rows:
            manual.add(rows.table(), entry)
            manual.unusable.discard(entry.name)
            return rows.repeated
        manual.mistakes.add(entry.exceptions[-1].line, f"{entry.name} has no rows left")
    elif not files:
        manual.mistakes.add(entry.node.line, f"{entry.name} names no file")
    manual.unusable.add(entry.name)
    return rows.repeated


class _Rows:
    def __init__(self, entry: Entry, settings: Settings, manual: Manual) -> None:
        self.name, self.settings, self.manual = entry.name, settings, manual
        self.layouts = _key_layouts(settings.get("keys"))
        self.rows: list[_Row] = []
        self.keys: dict[str, Key] = {}
        self.columns: dict[str, Column] = {}
        self.units: list[_Units] = []
        self.description, self.repeated, self.readings = "", 0, 0

    def join(self, file: Node) -> bool:
        """One more file. It may give a key one value for all of its rows, as in `{file: ca.csv, state: CA}`."""
        own = file.value if isinstance(file.value, dict) else {"file": file}
        fixed = {name: node for name, node in own.items() if name in self.layouts and name not in FILE_SETTINGS}
        if strays := [name for name in own if name not in (*FILE_SETTINGS, *fixed)]:
            hint = suggestion(strays[0], (*FILE_SETTINGS, *self.layouts))
            self._add(file.line, f"{shown(strays[0])} is neither a key nor a setting of one file{hint}")
            return False
        layouts = {name: layout for name, layout in self.layouts.items() if name not in fixed}
        settings = {**self.settings, **{name: node for name, node in own.items() if name not in fixed}}
        rows = self._read(file.line, settings, layouts)
        if rows and fixed:
            rows = [
                replace(row, cells=row.cells | one.cells, written=row.written | one.written)
                for row, one in product(rows, self._key_rows(file.line, fixed))
            ]
        if not rows or not self._has_columns(rows, file.line):
            return False
        self.rows += rows
        return True

    def change(self, exceptions: Settings) -> None:
        is_layered = any(key.layered for key in self.keys.values())
        if is_layered or any("additional" in layout.settings for layout in self.layouts.values()):
            line = next(iter(exceptions.values())).line
            self._add(line, "its rows build on one another, so give the whole table a new file or rows")
            return
        for setting, change in zip(ROW_SETTINGS, (self._remove, self._replace, self._append), strict=True):
            if setting in exceptions:
                change(exceptions[setting])

    def _remove(self, removals: Node) -> None:
        items = removals.value if isinstance(removals.value, list) else [removals]
        for item in items[self._is_header(items[0]) :] if items else ():
            cells = item.value if isinstance(item.value, list) else [item]
            given = item.settings or dict(zip(self.layouts, cells, strict=False))
            if given.keys() - self.layouts.keys() or (not item.settings and len(cells) != len(self.layouts)):
                self._add(item.line, f"a row to remove is given by its keys: {', '.join(self.layouts)}")
                continue
            for gone in self._key_rows(item.line, given):
                kept = [row for row in self.rows if self._identity(row, given) != self._identity(gone, given)]
                if len(kept) == len(self.rows):
                    self._add(item.line, f"there is no row for {_keys(gone)} to remove")
                self.rows = kept

    def _is_header(self, item: Node) -> bool:
        cells = [header_key(str(cell.value)) for cell in item.value] if isinstance(item.value, list) else []
        headers = [(name, str(layout.at("column").value)) for name, layout in self.layouts.items()]
        return len(cells) == len(headers) and all(c in map(header_key, h) for c, h in zip(cells, headers, strict=True))

    def _replace(self, source: Node) -> None:
        present, replaced = {self._identity(row): row for row in self.rows}, set()
        for new in self._exceptions(source):
            place = Line(new.number, new.file) if isinstance(source.value, list) else source.line
            if (row := present.get(identity := self._identity(new))) is None:
                self._add(place, f"there is no row for {_keys(new)} to replace; if it is new, put it under add_rows")
            elif strays := sorted(new.values.keys() - row.values.keys()):
                self._add(source.line, f"there is no column {strays[0]}; it has {', '.join(row.values)}")
            elif identity in replaced:
                self._add(place, f"the row for {_keys(new)} is replaced twice")
            else:
                row.values, row.file, row.number = row.values | new.values, new.file, new.number
                replaced.add(identity)

    def _append(self, source: Node) -> None:
        present = {fold(str(self._identity(row))) for row in self.rows}
        if (rows := self._exceptions(source)) and self._has_columns(rows, source.line):
            for new in rows:
                if fold(str(self._identity(new))) in present:
                    place = Line(new.number, new.file) if isinstance(source.value, list) else source.line
                    self._add(place, f"there is already a row for {_keys(new)}; to change it, use replace_rows")
                else:
                    self.rows.append(new)

    def _exceptions(self, source: Node) -> list[_Row]:
        """Rows that are laid out as the table's own are: typed in place, or in a file."""
        own = source.settings or {"rows" if isinstance(source.value, list) else "file": source}
        settings = {name: node for name, node in self.settings.items() if name not in FILE_SETTINGS}
        return self._read(source.line, {**settings, **own}, self.layouts)

    def _key_rows(self, line: Line, given: Settings) -> list[_Row]:
        """Some keys' cells, read as they would be in the table."""
        layouts = {}
        for name in given:
            layout = self.layouts[name]
            kept = {setting: node for setting, node in layout.settings.items() if setting not in _WHERE_A_KEY_STANDS}
            if end := self._threshold(name):
                kept[end] = Node(line, name)
            layouts[name] = layout if layout.value != "across" and not layout.settings else Node(line, kept)
        header = Node(line, [Node(line, name) for name in (*given, "any value")])
        rows = Node(line, [header, Node(line, [*given.values(), Node(line, "1")])])
        return self._read(line, {"rows": rows}, layouts, has_values=False)

    def _read(self, line: Line, settings: Settings, layouts: Settings, has_values: bool = True) -> list[_Row]:
        def read(layouts: Settings) -> Read | None:
            node = Node(line, {**settings, "keys": Node(line, dict(layouts))})
            return read_entry(Entry(self.name, node), self.manual, is_part=True)

        rule = {"bands": Node(line, "as_written")}
        plain = {name: Node(line, one.settings | rule) for name, one in layouts.items() if "bands" in one.settings}
        if (part := read(layouts)) is None or (as_written := read({**layouts, **plain}) if plain else part) is None:
            return []
        table, written = part.table, as_written.table
        if has_values:
            units = _Units.of(part)
            if cause := next(filter(None, (units.clash(other) or other.clash(units) for other in self.units)), ""):
                self._add(line, cause)
            self.units.append(units)
        self.repeated += part.repeated_rows
        self.readings += 1
        self.description = self.description or table.description
        self.keys = {key.name: key for key in table.keys} | self.keys
        for column in table.columns if has_values else ():
            first = self.columns.setdefault(column.name, column)
            self.columns[column.name] = first if first.share_of or not column.share_of else column
        values = {column.name: list(_values(column)) for column in table.columns}
        return [
            _Row(
                {key.name: key.cells[row] for key in table.keys},
                {key.name: key.cells[row] for key in written.keys},
                {name: cells[row] for name, cells in values.items()},
                table.file,
                number,
                self.readings,
            )
            for row, number in enumerate(table.file_rows)
        ]

    def _has_columns(self, rows: Sequence[_Row], line: Line) -> bool:
        if self.rows and rows[0].values.keys() != (first := self.rows[0]).values.keys():
            theirs, ours = (", ".join(row.values) for row in (rows[0], first))
            self._add(line, f"{rows[0].file} has the columns {theirs}, but {first.file} has {ours}")
            return False
        return True

    def _threshold(self, name: str) -> str:
        """`low` or `high`, for a key whose bands are given by that end alone."""
        ends = [end for end in ("low", "high") if end in self.layouts[name].settings]
        key = self.keys.get(name)
        return ends[0] if len(ends) == 1 and not (key and (key.layered or key.match != "range")) else ""

    def _identity(self, row: _Row, names: Settings | None = None) -> tuple[Hashable, ...]:
        """What an author calls a row. It does not depend on the rows around it."""
        return tuple(
            getattr(Interval.read(row.written[name], self.keys[name].type), end)
            if (end := self._threshold(name)) and row.written[name] != WILDCARD
            else row.written[name]
            for name in (self.layouts if names is None else names)
        )

    def _fit_bands(self, name: str) -> None:
        """A band that runs up to the next, or from the one before, also does so when that one was read apart."""
        kind, end = self.keys[name].type, self._threshold(name)
        rule = {"low": "up_to_next", "high": "from_previous"}.get(end) or self.layouts[name].at("bands").value
        if rule not in ("up_to_next", "from_previous"):
            return
        others = {other: layout for other, layout in self.layouts.items() if other != name}
        runs = defaultdict(list)
        for row in self.rows:
            if row.cells[name] != WILDCARD:
                runs[self._identity(row, others)].append((Interval.read(row.written[name], kind), row))
        for run in runs.values():
            run.sort(key=lambda band: band[0].high if end == "high" else band[0].low)
            for (first, lower), (second, upper) in pairwise(run):
                if lower.reading == upper.reading or not (end or first.low < first.high == second.low < second.high):
                    continue
                below, above = (Interval.read(row.cells[name], kind) for row in (lower, upper))
                if rule == "up_to_next" and below.low < above.low <= below.high:
                    lower.cells[name] = below._replace(high=above.low, high_closed=not above.low_closed).spell(kind)
                elif rule == "from_previous" and above.low <= below.high < above.high:
                    upper.cells[name] = above._replace(low=below.high, low_closed=not below.high_closed).spell(kind)

    def table(self) -> Table:
        rows = self.rows
        for name in self.layouts:
            self._fit_bands(name)
        table = _JoinedTable(
            name=self.name,
            description=self.description,
            keys=tuple(self.keys[name].replace(cells=[row.cells[name] for row in rows]) for name in self.layouts),
            columns=tuple(_column(self.columns[name], [row.values[name] for row in rows]) for name in rows[0].values),
            # Files of rows come last, since a table that ends in a YAML file counts as wholly typed in place.
            file=", ".join(
                sorted({row.file for row in rows}, key=lambda file: (not file.endswith((".yaml", ".yml")), file))
            ),
            file_rows=tuple(row.number for row in rows),
        )
        table._files = [row.file for row in rows]
        return table

    def _add(self, line: Line, message: str) -> None:
        self.manual.mistakes.add(line, f"{self.name}: {message}")


def _key_layouts(keys: Node | None) -> dict[str, Node]:
    if keys is None or keys.value is None or isinstance(keys.value, dict):
        return keys.settings if keys else {}
    return {str(one.plain()): Node(one.line, None) for one in (keys.value if isinstance(keys.value, list) else [keys])}


def _values(column: Column) -> Iterator[tuple[float | str | None, bool]]:
    blanks, shares = set(column.blanks), set(column.shares)
    values: Sequence[float | str] = column.numbers or column.texts
    for row, value in enumerate(values):
        yield None if row in blanks else value, row in shares


def _column(like: Column, cells: Sequence[tuple[float | str | None, bool]]) -> Column:
    shares = [row for row, (_, is_share) in enumerate(cells) if is_share]
    field, blank = ("numbers", 0.0) if like.numbers else ("texts", "")
    return like.replace(
        **{field: [blank if value is None else value for value, _ in cells]},
        blanks=[row for row, (value, _) in enumerate(cells) if value is None],
        shares=shares,
        share_of=like.share_of if shares else "",
    )


def _keys(row: _Row) -> str:
    return ", ".join(f"{name} {shown(cell)}" for name, cell in row.written.items())
