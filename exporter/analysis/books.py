"""The policies behind an operation, from a frame or a file, with the other columns that it reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, count
from numbers import Real
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.items import Items, flat_plan, holders_of, items_in, list_labels, with_fields
from exporter.errors import ExportError
from rating_engine.batch.errors import BookError, nearest_hint
from rating_engine.batch.files import ahead
from rating_engine.batch.locations import book_files, book_paths
from rating_engine.batch.options import BookOptions
from rating_engine.batch.reading import read_book, read_numbers, read_whole_book, source_of
from rating_engine.batch.sources.journal import is_journal
from rating_engine.frames import column_names, to_arrow
from rating_engine.plan.plans import Plan
from rating_engine.plan.strays import header_key, item_labels

Data = Any  # a pandas, Polars or Arrow frame, a path, or a BookFile
Names = Sequence[str | None]
CHUNK_ROWS = 1_000_000


@dataclass(frozen=True)
class BookFile:
    """A book on disk, with the options needed to read it."""

    path: str | PathLike[str]
    options: BookOptions = field(default_factory=BookOptions)


@dataclass(frozen=True)
class Book:
    """A book that was read for the items of a list has an item in each row of `columns`, however they were given."""

    policies: pa.Table
    columns: pl.DataFrame
    nesting: Sequence[Items] = ()  # if the items are inside `policies`
    shared: Collection[str] = ()  # the columns that items took from whatever holds them
    first_row: int = 0  # for a part of a book: the policies before it
    remarks: Sequence[str] = ()  # what the reader has to say, as of hidden rows
    malformed: Mapping[str, int] = field(default_factory=dict)  # a journal's policies that were left out, by code

    def __len__(self) -> int:
        return len(self.nesting[-1].holders) if self.nesting else max(int(self.policies.num_rows), self.columns.height)

    def place(self, row: int) -> str:
        """Where a row of `columns` is in the data."""
        inner = []
        for items in reversed(self.nesting):
            inner.append(items.place(row))
            row = int(items.holders[row])
        return f"row {self.first_row + row + 1}" + (f", {'.'.join(reversed(inner))}" if inner else "")

    def actuals(self, name: str, rows: Codes | None = None) -> Floats:
        """A column of each row's total claims or losses. With `rows`, the others may be blank."""
        if name in self.shared:
            label = self.nesting[-1].label
            raise ExportError(
                f"{name!r} is not a field of {label}, so it cannot be set against what is expected of each one: give "
                f"each of {label} its own, or name a step that adds them up"
            )
        return self.numbers(name, rows, signed=True)

    def numbers(self, name: str, rows: Codes | None = None, *, signed: bool = False) -> Floats:
        rows = np.arange(self.columns.height) if rows is None else rows
        values = self.columns[name].cast(pl.Float64, strict=False).to_numpy()[rows]
        bad = ~np.isfinite(values) | ((values < 0) & (not signed))
        if bad.any():
            row, wanted = int(rows[bad.argmax()]), "a number" if signed else "a number of 0 or more"
            raise ExportError(f"column {name!r}, {self.place(row)}: {self.columns[name][row]!r} is not {wanted}")
        return values

    def unexposed_claims(self, actual: str, exposure: str | None) -> Codes:
        """The rows that have claims or losses, but no exposure."""
        totals = np.nan_to_num(self.columns[actual].cast(pl.Float64, strict=False).to_numpy())
        return np.flatnonzero((self.weights(exposure) == 0) & (totals != 0))

    def refuse_unexposed_claims(self, actual: str, exposure: str | None) -> None:
        """Rates that were set without such rows would leave their losses unpaid for."""
        if len(rows := self.unexposed_claims(actual, exposure)):
            raise ExportError(f"{self.place(int(rows[0]))} has claims but no exposure")

    def amounts(self, name: str) -> Floats:
        """A column of money, of any sign, with NaN for a blank."""
        values = self.columns[name].to_numpy()
        if (bad := np.isinf(values)).any():
            raise ExportError(f"column {name!r}, {self.place(int(bad.argmax()))}: the amount is infinite")
        return values

    def weights(self, name: str | None) -> Floats:
        """A column of exposures; without one, every row counts as 1."""
        weights = self.numbers(name) if name else np.ones(len(self))
        if not weights.any():
            raise ExportError(f"column {name!r} is 0 in every row")
        return weights


def chunks(
    data: Data, plans: Sequence[Plan], numbers: Names = (), labels: Names = (), amounts: Names = ()
) -> Iterator[Book]:
    """The book in parts. `labels` are columns of levels: text from a file, and their own type from a frame.

    `amounts` are numbers that even a frame may hold as people type them, such as `$1,250.00`.
    """
    numbers = [*numbers, *amounts]
    if file := _as_file(data):
        with closing(read_book(file.path, plans, file.options, extra=_kinds(numbers, labels))) as parts:
            first = next(parts)  # on this thread, where Ctrl-C can end a wait for standard input
            with closing(ahead(chain([first], parts))) as ready:
                for chunk in ready:
                    yield Book(chunk.policies, chunk.extra, (), (), chunk.first_row, chunk.remarks, chunk.malformed)
        return
    book = _from_frame(data, plans, list(_kinds(numbers, labels)))
    columns = book.columns.with_columns(read_numbers(book.columns[name]) for name in dict.fromkeys(amounts) if name)
    for start in range(0, max(len(book), 1), CHUNK_ROWS):
        policies = book.policies.slice(start, min(CHUNK_ROWS, len(book) - start))
        yield Book(policies, columns.slice(start, CHUNK_ROWS), first_row=start)


def whole_book(data: Data, plans: Sequence[Plan], numbers: Names = (), labels: Names = (), each: str = "") -> Book:
    """With `each`, the rows are the items of that list, and the plans are those of `ValueReader`s for it."""
    if each:
        with rereadable(data) as data:
            return _book_of_items(data, plans, numbers, labels, each)
    if file := _as_file(data):
        chunk = read_whole_book(file.path, plans, file.options, extra=_kinds(numbers, labels))
        book = Book(chunk.policies, chunk.extra)
    else:
        book = _from_frame(data, plans, list(_kinds(numbers, labels)))
    if not len(book):
        raise ExportError("the data has no rows")
    return book


@contextmanager
def rereadable(data: Data) -> Iterator[Data]:
    """The same data, with standard input or a pipe copied to a file."""
    file = _as_file(data)
    if not file or ((paths := book_paths(file.path)) and paths[0].is_file()):
        yield data
        return
    with TemporaryDirectory(prefix="rating-engine-") as folder:
        (copy,) = book_files(file.path, file.options.format, lambda: Path(folder, "book"))
        yield BookFile(copy.path, replace(file.options, format=copy.format))


def _book_of_items(data: Data, plans: Sequence[Plan], numbers: Names, labels: Names, each: str) -> Book:
    """An item takes a column from its own fields, or else from the nearest item that holds it, or from the policy."""
    lists, kinds = list_labels(plans[0], each), _kinds(numbers, labels)
    present = _columns_present(data, [lists[0], *kinds])
    if lists[0] not in present:
        try:
            return whole_book(data, [flat_plan(plan, each) for plan in plans], numbers, labels)
        except (BookError, ExportError) as error:
            cause = f"the data has no list {lists[0]!r}, so each row is read as one of {lists[-1]}, but {error}"
            raise type(error)(cause) from None
    if _as_file(data):
        plans = [with_fields(plan, each, kinds) for plan in plans]
    numbers, labels = ([name for name in names if name in present] for names in (numbers, labels))
    book = whole_book(data, plans, numbers, labels)
    nesting = items_in(book.policies, lists)
    if not len(nesting[-1].holders):
        raise ExportError(f"no row of the data has any {lists[-1]}")
    columns, shared = [], []
    for name in kinds:
        depth, column = 0, book.columns.get_column(name, default=None)
        for own_depth, items in enumerate(nesting, 1):
            if (cells := items.fields.get(name)) is not None and cells.null_count < len(cells):
                depth, column = own_depth, _field_column(name, cells)
        if column is None:
            hint = nearest_hint(name, list(nesting[-1].fields.keys() - {name}))
            raise ExportError(f"the data has no column {name!r}, and no such field in {lists[-1]}{hint}")
        columns.append(column.gather(holders_of(nesting, depth)))
        shared += [name] * (depth < len(nesting))
    return Book(book.policies, pl.DataFrame(columns), nesting, shared)


def _columns_present(data: Data, names: list[str]) -> list[str]:
    """Those of the names that a book with lists has as columns. A spreadsheet has no lists."""
    if not (file := _as_file(data)):
        return [name for name in names if name in column_names(data)]
    options = file.options
    with TemporaryDirectory(prefix="rating-engine-") as folder:
        scratch = (Path(folder, str(number)) for number in count())
        first = book_files(file.path, options.format, scratch.__next__)[0]
        if first.format in ("csv", "excel"):
            return []
        if is_journal(first):
            return names
        headers = [*source_of(first, options, names).headers, *dict(first.partition)]
    keys = set(map(header_key, chain(headers, options.constants, *options.renames.items())))
    return [name for name in names if header_key(name) in keys]


def _field_column(name: str, cells: pa.Array) -> pl.Series:
    """Records in a pandas frame keep each value's own type, so a field of amounts may hold 0 beside 12.5."""
    if pa.types.is_union(cells.type) and all(isinstance(one, Real | None) for one in cells.to_pylist()):
        return pl.Series(name, cells.to_pylist(), pl.Float64, strict=False)
    _refuse_mixed_types(name, cells)
    return pl.Series(name, cells)


def _refuse_mixed_types(name: str, cells: pa.Array | pa.ChunkedArray) -> None:
    if pa.types.is_union(cells.type):
        raise ExportError(f"column {name!r} mixes types, such as text and numbers")


def book_name(data: Data) -> str:
    """For a page: a file's name without its folders."""
    return Path(file.path).name if (file := _as_file(data)) else "a data frame"


def _kinds(numbers: Names, labels: Names) -> dict[str, Any]:
    return {name: "text" for name in labels if name} | {name: "number" for name in numbers if name}


def _as_file(data: Data) -> BookFile | None:
    return BookFile(data) if isinstance(data, str | PathLike) else data if isinstance(data, BookFile) else None


def _from_frame(frame: Any, plans: Sequence[Plan], extra: list[str]) -> Book:
    inputs = list(dict.fromkeys(each.label for plan in plans for each in plan.inputs))
    present = list(map(str, column_names(frame)))
    if absent := [name for name in (*inputs, *extra) if name not in present]:
        raise ExportError(f"the data has no column {absent[0]!r}{nearest_hint(absent[0], present)}")
    # The engine looks at these for values at the wrong depth.
    strays = dict.fromkeys(name for plan in plans for name in item_labels(plan.inputs))
    inputs += [name for name in strays if present.count(name) == 1 and name not in (*inputs, *extra)]
    table = to_arrow(frame, [*inputs, *extra])
    for name in extra:
        _refuse_mixed_types(name, table[name])
    return Book(table.select(inputs), pl.DataFrame(table.select(extra)) if extra else pl.DataFrame())
