"""Parquet and Arrow, whose columns reach the engine with the types that they were saved with."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.locations import BookFile
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sources.source import Cells

RUN_ROWS = 2**18
RUN_VALUES = 2**22


@contextmanager
def _reading(file: BookFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise BookError(f"{file.place} cannot be read as {file.format.title()}: {error}") from None


def _runs(
    batches: Iterator[tuple[pa.RecordBatch, float]], schema: pa.Schema, positions: Mapping[Field, int]
) -> Iterator[Cells]:
    row = 1
    for batch, progress in batches:
        columns = {field: batch.column(schema.names[position]) for field, position in positions.items()}
        yield Cells(columns, range(row, row + batch.num_rows), {}, progress)
        row += batch.num_rows
    if row == 1:
        yield Cells({field: pa.nulls(0, schema.types[position]) for field, position in positions.items()}, (), {}, 1)


class ParquetSource:
    points_are_decimal = True

    def __init__(self, file: BookFile, options: BookOptions, names: Collection[str]) -> None:
        self.file = file
        with _reading(file), pq.ParquetFile(file.path) as parquet:
            self.schema, self.metadata = parquet.schema_arrow, parquet.metadata
        self.headers = self.schema.names

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        return _runs(self._batches(positions), self.schema, positions)

    def _batches(self, positions: Mapping[Field, int]) -> Iterator[tuple[pa.RecordBatch, float]]:
        names = {self.headers[position] for position in positions.values()}
        kept = {self.headers[position] for field, position in positions.items() if field.kind == "kept"}
        levels = {self.headers[position] for field, position in positions.items() if field.kind == "text"}
        if not self.metadata.num_row_groups:
            return
        group = self.metadata.row_group(0)
        leaves = [group.column(index) for index in range(group.num_columns)]
        # Levels stay as codes into their dictionary, which saves building and then hashing a string for each row.
        coded = [leaf.path_in_schema for leaf in leaves if leaf.path_in_schema in levels - kept and _is_coded(leaf)]
        used = [leaf for leaf in leaves if leaf.path_in_schema in names or leaf.path_in_schema.split(".")[0] in names]
        values = sum(max(leaf.num_values, leaf.total_uncompressed_size // 16) for leaf in used)
        size = max(1, min(RUN_ROWS, RUN_VALUES * max(1, group.num_rows) // max(1, values)))
        done = 0
        with (
            _reading(self.file),
            pq.ParquetFile(
                self.file.path,
                metadata=self.metadata,
                read_dictionary=coded,
                buffer_size=2**20,
                pre_buffer=False,
                page_checksum_verification=True,
            ) as parquet,
        ):
            for batch in parquet.iter_batches(size, columns=sorted(names)):
                done += batch.num_rows
                yield batch, done / self.metadata.num_rows


def _is_coded(leaf: pq.ColumnChunkMetaData) -> bool:
    """Each row group has a dictionary of its own to be looked up, which pays only while codes take about a byte."""
    is_small = leaf.total_uncompressed_size < 1.25 * leaf.num_values
    return bool(leaf.physical_type == "BYTE_ARRAY" and leaf.has_dictionary_page and is_small)


class ArrowSource:
    """An Arrow IPC file (Feather) or stream."""

    points_are_decimal = True

    def __init__(self, file: BookFile, options: BookOptions, names: Collection[str]) -> None:
        self.file = file
        with _reading(file), pa.OSFile(str(file.path)) as stream:
            self.is_stream = stream.read(6) != b"ARROW1"
            stream.seek(0)
            self.schema = (pa.ipc.open_stream if self.is_stream else pa.ipc.open_file)(stream).schema
        self.headers = self.schema.names

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        return _runs(self._batches(sorted(set(positions.values()))), self.schema, positions)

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
