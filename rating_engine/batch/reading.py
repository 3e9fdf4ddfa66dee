"""The one reader of books, for `score`, `parity`, `impact` and `report`."""

import logging
import os
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from rating_engine.batch.constant_inputs import (
    constant_column,
    read_constants,
    refuse_ambiguous_constants,
    with_constants,
)
from rating_engine.batch.conventions import Conventions, OneCurrency
from rating_engine.batch.copies import refuse_copies
from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field, columns_named, find_columns, input_fields
from rating_engine.batch.locations import BookFile, book_files
from rating_engine.batch.misplaced_headers import SecondHeaders, refuse_policies_above
from rating_engine.batch.options import BookOptions
from rating_engine.batch.short_codes import refuse_short_codes
from rating_engine.batch.sources.journal import is_journal, policies_of
from rating_engine.batch.sources.misplaced_inputs import MisplacedInputs
from rating_engine.batch.sources.mixed_cells import input_column
from rating_engine.batch.sources.partition import PartitionedSource, refuse_contradictions
from rating_engine.batch.sources.source import Cells, Column, Source, to_arrow, to_polars
from rating_engine.batch.totals import Totals, row_labels
from rating_engine.errors import Refusal
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import ScalarType
from rating_engine.plan.values import READERS, TYPE_NAMES, is_missing, spell

SOURCES = {
    "csv": "delimited.DelimitedSource",
    "parquet": "columnar.ParquetSource",
    "arrow": "columnar.ArrowSource",
    "jsonl": "json_lines.JsonLinesSource",
    "excel": "workbook.WorkbookSource",
}
_EXTRA_TYPES = {"number": pl.Float64, "integer": pl.Int64, "text": pl.String, "boolean": pl.Boolean, "date": pl.Date}


class Chunk(NamedTuple):
    """A run of a book's policies, in order."""

    policies: pa.Table  # a column for each input, under the name that callers use
    extra: pl.DataFrame
    kept: pl.DataFrame
    first_row: int  # the number of policies before it
    faults: Mapping[int, Refusal]  # the rows that could not be read, by position; their cells must not be priced
    progress: float
    remarks: Sequence[str] = ()  # what the user may not expect of how the book was read
    malformed: Mapping[str, int] = {}  # a journal's policies that were refused for their form and left out, by code


def read_book(
    source: str | os.PathLike[str],
    plans: Plan | Sequence[Plan],
    options: BookOptions | None = None,
    *,
    extra: Mapping[str, ScalarType] | None = None,
    keep: Sequence[str] = (),
    carry_faults: bool = False,
) -> Generator[Chunk]:
    """Streams a file, a glob, a folder or `-`, giving at least one chunk.

    `extra` names more columns to read by type, and `keep` those to pass on untouched. A row that cannot be read, such
    as one with a cell too many, raises a BookError, and each remark is logged as a warning, unless the caller takes
    both on with `carry_faults`.
    """
    options = options or BookOptions()
    plans = [plans] if isinstance(plans, Plan) else plans
    inputs = input_fields(plans)
    extras = [Field(name, kind) for name, kind in (extra or {}).items()]
    kept = [Field(name, "kept") for name in dict.fromkeys(keep)]
    constants = read_constants(options, [*inputs, *extras])
    renamed = columns_named(options.renames, [*inputs, *extras, *kept])
    wanted = {field: renamed.get(field.name, field.name) for field in (*inputs, *extras, *kept)}
    wanted = {field: column for field, column in wanted.items() if field not in constants}
    first_row = 0
    with ExitStack() as cleanup:

        def scratch() -> Path:
            return Path(cleanup.enter_context(TemporaryDirectory(prefix="rating-engine-")), "book")

        files = book_files(source, options.format, scratch)
        remarks: list[str] = []
        malformed: Mapping[str, int] = {}
        if any(map(is_journal, files)):
            book, remarks, malformed = policies_of(files, os.fspath(source), {plan.name for plan in plans}, wanted)
            files = [book]
        for file, cells in _cells(files, wanted, renamed, [*inputs, *extras], options):
            if cells.faults and not carry_faults:
                position, fault = min(cells.faults.items())
                where = "" if fault.field == "row" else f"row {cells.rows[position]}, {fault.field}: "
                raise BookError(f"{file.place}: {where}{fault.message}")
            for remark in () if carry_faults else cells.remarks:
                logging.getLogger(__name__).warning("%s", remark)
            count = len(cells.rows)
            columns = {field: with_constants(column, field, constants) for field, column in cells.columns.items()}
            columns |= {field: constant_column(text, field, count) for field, text in constants.items()}
            # The first column only gives the table its length, for a plan without inputs.
            policies = pa.Table.from_arrays(
                [pa.nulls(count), *(columns[field] for field in inputs)], ["", *(field.name for field in inputs)]
            ).remove_column(0)
            yield Chunk(
                policies,
                pl.DataFrame([_typed(columns[field], field, file.place, cells.rows) for field in extras]),
                pl.DataFrame([to_polars(columns[field]).alias(field.name) for field in kept]),
                first_row,
                cells.faults,
                cells.progress,
                (*remarks, *cells.remarks),
                malformed,
            )
            remarks, malformed = [], {}
            first_row += count


def read_whole_book(
    source: str | os.PathLike[str],
    plans: Plan | Sequence[Plan],
    options: BookOptions | None = None,
    *,
    extra: Mapping[str, ScalarType] | None = None,
    keep: Sequence[str] = (),
) -> Chunk:
    """`read_book` as one chunk, in memory."""
    chunks = list(read_book(source, plans, options, extra=extra, keep=keep))
    if len(chunks) == 1:
        return chunks[0]
    tables = [chunk.policies for chunk in chunks]
    if all(table.schema == tables[0].schema for table in tables):
        policies = pa.concat_tables(tables)
    else:
        # A column with a bad cell is text in that chunk. The others become text too, with every digit.
        inputs = input_fields([plans] if isinstance(plans, Plan) else plans)
        frames = [_with_text_spelled(chunk, inputs, os.fspath(source)) for chunk in chunks]
        policies = pl.concat(frames, how="vertical_relaxed").to_arrow()
    extras = pl.concat([chunk.extra for chunk in chunks])
    return Chunk(policies, extras, pl.concat([chunk.kept for chunk in chunks], how="vertical_relaxed"), 0, {}, 1)


def read_numbers(cells: pl.Series) -> pl.Series:
    """A frame's column as numbers, by the rules for a CSV file's."""
    field, place, rows = Field(cells.name, "number"), "the data", range(1, len(cells) + 1)
    conventions = Conventions(place, _OneColumn(cells), {field: 0}, BookOptions(), OneCurrency())
    (read,) = conventions.read()
    if read.faults:
        position, fault = min(read.faults.items())
        raise BookError(f"{place}: row {rows[position]}, {fault}")
    return _typed(read.columns[field], field, place, rows)


class _OneColumn:
    """A column in memory, as a source."""

    points_are_decimal, doubts_points, titles = True, True, ()

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells
        self.headers: Sequence[str] = [cells.name]

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        yield Cells(dict.fromkeys(positions, to_arrow(self.cells)), range(1, len(self.cells) + 1), {}, 1)


def _with_text_spelled(chunk: Chunk, inputs: Sequence[Field], place: str) -> pl.DataFrame:
    """A plain cast would spell the level 75001 as `75001.0`, and hide that 1001 has lost its zero."""
    frame = pl.DataFrame(chunk.policies)
    faults: dict[int, Refusal] = {}
    for field in inputs:
        frame = frame.with_columns(_widened(frame[field.name]))
        if field.kind == "text" and frame[field.name].dtype != pl.String:
            texts = input_column(frame[field.name].to_list(), field, faults, typed=True)
            frame = frame.with_columns(texts.alias(field.name))
    if faults:
        position, fault = min(faults.items())
        raise BookError(f"{place}: policy {chunk.first_row + position + 1}, {fault}")
    return frame


def source_of(file: BookFile, options: BookOptions, columns: Collection[str]) -> Source:
    module, _, name = SOURCES[file.format].partition(".")
    opener = getattr(import_module(f"rating_engine.batch.sources.{module}"), name)
    source: Source = opener(file, options, set(columns) - {name for name, _ in file.partition})
    return source


def _cells(
    files: Sequence[BookFile],
    wanted: Mapping[Field, str],
    mapped: Collection[str],
    fields: Sequence[Field],
    options: BookOptions,
) -> Iterator[tuple[BookFile, Cells]]:
    def open_source(file: BookFile) -> Source:
        return source_of(file, options, wanted.values())

    def reader(file: BookFile) -> _FileReader:
        return _FileReader(file, open_source(file), wanted, mapped, options, currency)

    currency = OneCurrency()
    refuse_copies(files, open_source)
    sizes = [max(1, file.path.stat().st_size) for file in files]
    done, total = 0, sum(sizes)
    read_on_trust: list[BookFile] = []  # those in which nothing raised the question of the decimal mark
    with_commas = ""
    for file, size in zip(files, sizes, strict=True):
        conventions = (current := reader(file)).conventions
        for cells in current.read():
            if conventions.has_decimal_commas and not with_commas:
                with_commas = f"{file.place} has decimal commas"
                refuse_ambiguous_constants(options, fields, with_commas)
            yield file, cells._replace(progress=(done + cells.progress * size) / total)
        done += size
        if conventions.marks is None and conventions.trusts_points:
            read_on_trust.append(file)
        elif conventions.marks is None and file.format == "csv":
            refuse_ambiguous_constants(options, fields, f"{file.place} is not comma-separated")
        while with_commas and read_on_trust:
            try:
                reader(read_on_trust.pop()).conventions.prove_points()
            except BookError as error:
                raise BookError(f"{with_commas}, and in {error}") from None


def _widened(cells: pl.Series) -> pl.Series:
    """A plain cast would turn the float32 that every tool prints as 0.1 into 0.10000000149."""
    return cells.cast(pl.String).cast(pl.Float64) if cells.dtype == pl.Float32 else cells


def _typed(column: Column, field: Field, place: str, rows: Sequence[int]) -> pl.Series:
    """An extra column in its type, read by the rules for inputs."""
    cells, dtype = _widened(to_polars(column)).alias(field.name), _EXTRA_TYPES[field.kind]
    if cells.dtype == pl.Null or (cells.dtype == dtype and field.kind != "text"):
        return cells.cast(dtype)
    if field.kind == "number" and (cells.dtype.is_float() or cells.dtype.is_integer()):
        return cells.cast(dtype)
    if cells.dtype.is_nested():
        raise BookError(f"{place}: column {field.name} holds {cells.dtype}, which is not {TYPE_NAMES[field.kind]}")
    if field.kind == "number" and (words := cells.cast(pl.String).str.to_lowercase()).is_in(["true", "false"]).all():
        return (words == "true").cast(dtype)  # an outcome, such as whether a quote was taken up
    if field.kind == "text" and not cells.dtype.is_float():
        texts = cells.cast(pl.String)
        return texts.set(texts.str.strip_chars() == "", None)
    distinct = cells.drop_nulls().unique(maintain_order=True)
    values = []
    for cell in distinct:
        try:
            values.append(
                None if is_missing(cell) else spell(cell) if field.kind == "text" else READERS[field.kind](cell)
            )
        except ValueError:
            row = rows[(cells == cell).arg_true()[0]]
            raise BookError(f"{place}: row {row}, {field.name}: {cell!r} is not {TYPE_NAMES[field.kind]}") from None
    return cells.replace_strict(distinct, pl.Series(values, dtype=dtype), default=None, return_dtype=dtype)


class _FileReader:
    """One file of a book: where its columns are, and which of its rows are not policies."""

    def __init__(
        self,
        file: BookFile,
        source: Source,
        wanted: Mapping[Field, str],
        mapped: Collection[str],
        options: BookOptions,
        currency: OneCurrency,
    ) -> None:
        self.file, self.source, self.headers = file, source, source.headers
        if file.partition:
            source = PartitionedSource(source, file)
        positions = find_columns(file.place, source.headers, wanted, mapped=mapped)
        own = {field: at for field, at in positions.items() if at < len(self.headers)}
        refuse_policies_above(file.place, source.titles, own)
        is_spreadsheet = file.format in ("csv", "excel")
        if is_spreadsheet and (listed := next((field for field in own if field.kind == "list"), None)):
            raise BookError(f"{file.place}: {listed.name} is a list, which needs Parquet, Arrow or JSON Lines")
        self.labels = row_labels(self.headers, own, typed_by_people=is_spreadsheet)
        self.own = own | self.labels
        self.misplaced = MisplacedInputs(positions)
        inputs = [at for field, at in own.items() if field.uses]
        is_columnar = file.format in ("parquet", "arrow")
        self.watched = self.misplaced.columns_to_watch(self.headers, inputs) if is_columnar else {}
        self.new_conventions = partial(
            Conventions, file.place, source, positions | self.labels | self.watched, options, currency
        )
        self.conventions = self.new_conventions()

    def read(self) -> Iterator[Cells]:
        second_headers = SecondHeaders(self.file, self.source, self.own)
        totals = Totals(self.own, lambda: self.new_conventions().read())
        headers = {field: self.headers[at] for field, at in self.own.items()}
        labels = {field.name for field in self.labels}
        for cells in self.conventions.read():
            for at in [at for at, fault in cells.faults.items() if fault.field in labels]:
                del cells.faults[at]  # no price rests on that cell
            if self.watched:
                self.misplaced.in_columns(cells, self.watched)
            second_headers.check(cells)
            totals.check(cells)
            refuse_short_codes(cells)
            refuse_contradictions(self.file, headers, cells)
            yield cells
