"""Writing results as Parquet, a row group at a time."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rating_engine.batch.errors import BookError
from rating_engine.batch.result_columns import PLAN_COLUMN
from rating_engine.frames import ARROW_RELEASE

_CODED = ("status", "notes", "reasons")
_CODES = pa.dictionary(pa.int32(), pa.large_string())  # of one type, however many texts a frame has
_ROW_GROUP_ROWS = 100_000
_ROW_GROUP_BYTES = 32 * 2**20


def write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO, metadata: Mapping[str, str]) -> None:
    first = next(frames)
    # Dictionary columns are several times quicker to write than text, and give the same bytes. So they are written
    # as they are, and the Arrow schema stored in the file declares them as text.
    coded = [name for name in (*_CODED, PLAN_COLUMN) if isinstance(first.schema.get(name), pl.Enum)]
    stored = first.clear().cast(dict.fromkeys(coded, pl.String)).to_arrow().schema.with_metadata(metadata)
    schema = first.drop(coded).schema
    numeric = [name for name, dtype in first.schema.items() if dtype.is_numeric() or dtype.is_temporal()]
    with pq.ParquetWriter(
        file,
        _to_arrow(first.clear(), coded).schema,
        use_dictionary=[name for name in first.columns if name not in (*numeric, "error")],
        write_statistics=numeric,
        store_schema=False,
        store_decimal_as_integer=True,
    ) as writer:
        for group in _row_groups(_to_arrow(_like(frame, schema), coded) for frame in chain([first], frames)):
            writer.write_table(group)
        writer.add_key_value_metadata({**metadata, "ARROW:schema": b64encode(stored.serialize())})


def _to_arrow(frame: pl.DataFrame, coded: list[str]) -> pa.Table:
    """Plain text is written from Polars' own layout, without a copy, where PyArrow can."""
    levels = {True: pl.CompatLevel.newest(), False: pl.CompatLevel.oldest()}
    columns = {
        column.name: column.to_arrow(compat_level=levels[ARROW_RELEASE >= 21 and column.dtype == pl.String])
        for column in frame
    }
    return pa.table(columns | {name: columns[name].cast(_CODES) for name in coded})


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins small tables, such as those of a folder with many partitions."""
    waiting: list[pa.Table] = []
    rows = size = 0
    for table in tables:
        waiting.append(table)
        rows, size = rows + table.num_rows, size + table.get_total_buffer_size()
        if rows >= _ROW_GROUP_ROWS or size >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, rows, size = [], 0, 0
    if rows:
        yield pa.concat_tables(waiting)


def _like(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """A kept column may have another type in a later file of the book. It takes the first's, if nothing is lost."""
    held = frame.schema
    for column in (frame[name] for name, kind in schema.items() if held[name] != kind):
        with suppress(pl.exceptions.PolarsError):
            changed = column.cast(schema[column.name])
            if column.null_count() == len(column) or changed.cast(column.dtype).equals(column):
                frame = frame.with_columns(changed)
                continue
        raise BookError(
            f"the kept column {column.name} holds {schema[column.name]} in one file of the book and {column.dtype} in "
            "another, but a Parquet column has one type; write CSV, or score the files one by one"
        )
    return frame
