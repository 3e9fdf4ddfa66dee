"""Parquet and Arrow, whose columns reach the engine with the types that they were saved with."""

import mmap
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from functools import cache, partial
from typing import Final

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field, fields_within
from rating_engine.batch.locations import BookFile
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sources.source import Cells, Column, to_arrow, to_polars
from rating_engine.frames import IS_POLARS_1, coded_columns

RUN_ROWS = 2**18
RUN_VALUES = 2**22
WINDOW_VALUES = 2**24  # the most that is decoded at once
_INT96_UNIT: Final = "us"  # of Spark's and Hive's timestamps. In nanoseconds, no date after 2262 can be held
_MAX_DIGITS = 38


@contextmanager
def _reading(file: BookFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise BookError(f"{file.place} cannot be read as {file.format.title()}: {error}") from None


def _column(file: BookFile, field: Field, column: Column) -> Column:
    """A list input goes to the engine as it is. Any other column may pass through Polars."""
    if field.kind == "list":
        return column
    try:
        column = _held_column(column, by_the_clock=field.kind != "kept")
        to_polars(column.slice(0, 0))
    except (pa.ArrowException, pl.exceptions.PolarsError):
        if field.is_row_label:
            return pa.nulls(len(column))
        raise BookError(f"{file.place}: column {field.name} holds {column.type}, which cannot be read") from None
    return column


class _ColumnarSource(ABC):
    file: BookFile
    schema: pa.Schema
    points_are_decimal, doubts_points = True, False
    titles = ()

    @abstractmethod
    def _batches(self, positions: list[int]) -> Iterator[tuple[pa.Table | pa.RecordBatch, float]]:
        """Those columns, a run of rows at a time, with the share of the file that has been read."""

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        file, schema, row = self.file, self.schema, 1
        for field, at in positions.items():
            read = {
                ".".join(names) for names, one in fields_within([field]) if one.kind != "kept" and not one.is_row_label
            }
            for path, cause in coded_columns([schema.field(at).with_name(field.name)]):
                if path in read:
                    raise BookError(f"{file.place}: column {path} {cause}")
        for batch, progress in self._batches(sorted(set(positions.values()))):
            columns = {field: _column(file, field, batch.column(schema.names[at])) for field, at in positions.items()}
            yield Cells(columns, range(row, row + batch.num_rows), {}, progress)
            row += batch.num_rows
        if row == 1:
            columns = {field: _column(file, field, pa.nulls(0, schema.types[at])) for field, at in positions.items()}
            yield Cells(columns, (), {}, 1)


class ParquetSource(_ColumnarSource):
    def __init__(self, file: BookFile, options: BookOptions, names: Collection[str]) -> None:
        self.file = file
        with _reading(file), pq.ParquetFile(file.path, coerce_int96_timestamp_unit=_INT96_UNIT) as parquet:
            self.schema, self.metadata = parquet.schema_arrow, parquet.metadata
            leaves = map(parquet.schema.column, range(self.metadata.num_columns))
            self.int96 = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
        self.headers = self.schema.names
        self._refuse_joined_files()

    def _refuse_joined_files(self) -> None:
        """Of files joined end to end, the last one's footer would be read with the first one's rows."""
        groups = self.metadata.num_row_groups
        last = self.metadata.row_group(groups - 1) if groups else None
        chunks = map(last.column, range(last.num_columns)) if last else ()
        starts = ((chunk.dictionary_page_offset or chunk.data_page_offset, chunk) for chunk in chunks)
        end = max((start + chunk.total_compressed_size for start, chunk in starts), default=0)
        with self.file.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content.find(b"PAR1PAR1", end, len(content) - self.metadata.serialized_size) >= 0:
                raise BookError(f"{self.file.place} is several Parquet files joined end to end; give their folder")

    def _batches(self, positions: list[int]) -> Iterator[tuple[pa.Table | pa.RecordBatch, float]]:
        names = [self.headers[position] for position in positions]
        groups = [self.metadata.row_group(index) for index in range(self.metadata.num_row_groups)]
        sizes = [(group.num_rows, _values(group, names)) for group in groups if group.num_rows]
        # Polars decodes in half of Arrow's time, but only whole row groups.
        if names and self._suits_polars() and all(values <= WINDOW_VALUES for _, values in sizes):
            batches = self._by_windows(positions, sizes)
        else:
            batches = self._by_pages(names, min((RUN_VALUES * rows // values for rows, values in sizes), default=1))
        done = 0
        with _reading(self.file):
            for batch in batches:
                done += batch.num_rows
                yield batch, done / self.metadata.num_rows

    def _suits_polars(self) -> bool:
        """It needs a name of its own and a type that it can hold for every column, even an unused one."""
        if IS_POLARS_1 and (self.int96 or pa.float16() in self.schema.types or any(coded_columns(self.schema))):
            return False  # it cannot be told the unit of the first, widens the second and fails on the third
        named_once = len(set(self.headers)) == len(self.headers)
        return named_once and self.int96 <= set(self.headers) and all(_held_type(t) == t for t in self.schema.types)

    def _by_windows(self, positions: list[int], sizes: list[tuple[int, int]]) -> Iterator[pa.Table]:
        """A query for every few row groups bounds what Polars reads ahead, and the part of the file that it maps."""
        scan = partial(pl.scan_parquet, self.file.path.absolute(), glob=False, hive_partitioning=False)
        schema = scan().collect_schema() if self.int96 else None
        if schema:
            schema.update(
                {name: pl.Datetime(_INT96_UNIT, getattr(schema[name], "time_zone", None)) for name in self.int96}
            )
        book = scan(schema=schema).select(pl.nth(positions))

        def decode(start: int, length: int) -> pa.Table:
            frame = book.slice(start, length).collect()
            columns = [pa.chunked_array([to_arrow(piece) for piece in column.get_chunks()]) for column in frame]
            return pa.Table.from_arrays(columns, frame.columns)

        start = length = held = 0
        decoding: deque[Future[pa.Table]] = deque()
        with ThreadPoolExecutor(2) as pool:  # one query alone leaves a core idle as it starts and ends
            for index, (rows, values) in enumerate(sizes, 1):
                length, held = length + rows, held + values
                if held >= RUN_VALUES or index == len(sizes):
                    decoding.append(pool.submit(decode, start, length))
                    start, length, held = start + length, 0, 0
                while len(decoding) > (index < len(sizes)):
                    yield decoding.popleft().result()

    def _by_pages(self, names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(
            self.file.path,
            metadata=self.metadata,
            buffer_size=2**20,
            pre_buffer=False,
            coerce_int96_timestamp_unit=_INT96_UNIT,
        ) as parquet:
            yield from parquet.iter_batches(max(1, min(rows, RUN_ROWS)), columns=names)


def _values(group: pq.RowGroupMetaData, names: Collection[str]) -> int:
    """How much a row group's columns hold, with each item of a list, or 16 bytes of long text, as one value."""
    leaves = (group.column(index) for index in range(group.num_columns))
    used = (leaf for leaf in leaves if leaf.path_in_schema in names or leaf.path_in_schema.split(".")[0] in names)
    return max(1, sum(max(leaf.num_values, leaf.total_uncompressed_size // 16) for leaf in used))


class ArrowSource(_ColumnarSource):
    """An Arrow IPC file (Feather) or stream."""

    def __init__(self, file: BookFile, options: BookOptions, names: Collection[str]) -> None:
        self.file = file
        with _reading(file), pa.OSFile(str(file.path)) as stream:
            self.is_stream = stream.read(6) != b"ARROW1"
            stream.seek(0)
            self.schema = (pa.ipc.open_stream if self.is_stream else pa.ipc.open_file)(stream).schema
        self.headers = self.schema.names

    def _batches(self, positions: list[int]) -> Iterator[tuple[pa.RecordBatch, float]]:
        only = pa.ipc.IpcReadOptions(included_fields=positions)
        with _reading(self.file), pa.OSFile(str(self.file.path)) as stream:
            if self.is_stream:
                batches = ((batch, stream.tell() / stream.size()) for batch in pa.ipc.open_stream(stream, options=only))
            else:
                reader = pa.ipc.open_file(stream, options=only)
                count = reader.num_record_batches
                batches = ((reader.get_batch(index), (index + 1) / count) for index in range(count))
            for batch, progress in batches:
                # The engine reads these buffers in place, so a damaged offset must not reach it.
                batch.validate(full=True)
                for start in range(0, batch.num_rows, RUN_ROWS):
                    yield batch.slice(start, RUN_ROWS), progress
            if self.is_stream and stream.tell() < stream.size():
                raise BookError(f"{self.file.place} goes on after its Arrow stream ends; give each stream its own file")


def _held_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Polars can hold. A time in a zone such as `+05:30` becomes the same instant in UTC."""
    if pa.types.is_timestamp(kind) and kind.tz and not _is_known_zone(kind.tz):
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= _MAX_DIGITS else pa.string()
    if pa.types.is_dictionary(kind):
        values = _held_type(kind.value_type)
        return kind if values == kind.value_type else values
    inner = [kind.field(index) for index in range(kind.num_fields)]
    held = [field.with_type(_held_type(field.type)) for field in inner]
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        return pa.large_list(held[0])
    if held == inner:
        return kind
    if pa.types.is_map(kind):
        return pa.map_(*held[0].type)
    return pa.struct(held) if pa.types.is_struct(kind) else pa.large_list(held[0])


def _held_column(column: Column, *, by_the_clock: bool) -> Column:
    """`by_the_clock` keeps a time's own date and hour, rather than its instant."""
    if pa.types.is_run_end_encoded(column.type):
        from pyarrow.compute import run_end_decode

        column = run_end_decode(column)
    kind = _held_type(column.type)
    if kind == column.type:
        return column
    if by_the_clock and pa.types.is_timestamp(column.type):
        return _by_the_clock(column)
    return column.cast(kind)


def _by_the_clock(times: Column) -> Column:
    import pyarrow.compute as pc

    unit, zone = times.type.unit, times.type.tz
    if not re.fullmatch(r"[+-]([01][0-9]|2[0-3]):?[0-5][0-9]", zone):
        return pc.local_timestamp(times)
    # Older PyArrow knows zones only by name.
    ahead = pa.scalar(datetime.strptime(zone, "%z").utcoffset(), pa.duration(unit))
    return pc.add_checked(times.cast(pa.timestamp(unit)), ahead)


@cache
def _is_known_zone(zone: str) -> bool:
    try:
        pl.Series(pa.nulls(0, pa.timestamp("us", zone)))
    except pl.exceptions.ComputeError:
        return False
    return True
