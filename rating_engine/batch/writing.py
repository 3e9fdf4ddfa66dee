"""Results as CSV, Parquet or JSON Lines, in a file that appears whole or not at all."""

import io
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from rating_engine.atomic import atomic_path
from rating_engine.batch.errors import BookError
from rating_engine.batch.formula_guard import safe_column, safe_text
from rating_engine.batch.locations import STANDARD_STREAM, book_paths

SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}

# Older Polars has neither, and reads such columns as the types that store them.
_EXTENSION: Any = getattr(pl, "BaseExtension", ())
_MAP: Any = getattr(pl, "Map", ())


def output_format(target: str | os.PathLike[str], format: str | None = None) -> str:
    if os.fspath(target) == STANDARD_STREAM:
        if format == "parquet" and sys.stdout.isatty():
            raise BookError("Parquet is not text, so it cannot go to a terminal; give -o FILE")
        return format or "csv"
    if chosen := format or SUFFIXES.get(Path(target).suffix.lower()):
        return chosen
    raise BookError(f"{target}: end the name in .csv, .tsv, .parquet or .jsonl, or give --output-format")


def refuse_overwriting(target: str | os.PathLike[str], sources: Iterable[str | os.PathLike[str]]) -> None:
    """Compares the files themselves, since a link or a redirected stream can give one file two names."""
    written = _identity(target, sys.stdout.fileno)
    for source in sources if written else ():
        for path in list(map(str, book_paths(source))) or [STANDARD_STREAM]:
            if _identity(path, sys.stdin.fileno) == written:
                name = "standard output" if target == STANDARD_STREAM else target
                raise BookError(f"{name} is also an input, which would be overwritten; write the results elsewhere")


def _identity(path: str | os.PathLike[str], descriptor: Callable[[], int]) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(descriptor() if path == STANDARD_STREAM else path)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def write_results(
    frames: Iterator[pl.DataFrame], target: str | os.PathLike[str], format: str, metadata: Mapping[str, str]
) -> None:
    """`frames` must hold at least one. Only Parquet has a place for `metadata`."""
    with _opened(target) as file:
        if format == "parquet":
            from rating_engine.batch.parquet import write_parquet

            write_parquet(frames, file, metadata)
        elif format == "jsonl":
            for frame in frames:
                _put(pl.DataFrame([_as_json(column) for column in frame]).write_ndjson, file)
        else:
            _write_delimited(frames, file, {"csv": ",", "tsv": "\t"}[format])


@contextmanager
def _opened(target: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    if os.fspath(target) == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with atomic_path(target) as temporary, temporary.open("wb") as file:
        yield file


def _write_delimited(frames: Iterator[pl.DataFrame], file: BinaryIO, delimiter: str) -> None:
    for index, frame in enumerate(frames):
        if not index:
            header = pl.DataFrame([tuple(map(safe_text, frame.columns))], orient="row")
            _put(partial(header.write_csv, include_header=False, separator=delimiter), file)
        cells = pl.DataFrame([_as_cells(column) for column in frame])
        _put(partial(cells.write_csv, include_header=False, separator=delimiter), file)


def _as_cells(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, _EXTENSION):
        return _as_cells(column.ext.storage())
    if column.dtype.is_nested():
        wrapped = _as_json(column.alias("")).to_frame().select(pl.struct(pl.all()).struct.json_encode()).to_series()
        return wrapped.str.strip_prefix('{"":').str.strip_suffix("}").set(column.is_null(), None).alias(column.name)
    if isinstance(column.dtype, pl.Enum) and safe_column(column.dtype.categories).equals(column.dtype.categories):
        return column
    if isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return safe_column(column.cast(pl.String))
    return _as_json(column)


def _as_json(column: pl.Series) -> pl.Series:
    spelled = _spelled(pl.first(), column.dtype)
    return column if spelled is None else column.to_frame().select(spelled).to_series().alias(column.name)


def _spelled(cells: pl.Expr, dtype: object) -> pl.Expr | None:
    """Gives a spelling, at any depth, to the types that Polars writes only to Parquet. None if there are none."""
    match dtype:
        case pl.Binary():
            return cells.bin.encode("hex")
        case pl.Duration():
            return cells.dt.to_string("iso")
        case pl.Array() | pl.List() if (item := _spelled(pl.element(), dtype.inner)) is not None:
            return (cells.arr.to_list() if isinstance(dtype, pl.Array) else cells).list.eval(item)
        case pl.Struct():
            fields = (_spelled(pl.field(field.name), field.dtype) for field in dtype.fields)
            spelled = [field for field in fields if field is not None]
            return cells.struct.with_fields(spelled) if spelled else None
        case _ if isinstance(dtype, _MAP):
            key, value = (_spelled(pl.field(name), getattr(dtype, name)) for name in ("key", "value"))
            if value is not None or dtype.key != pl.String:
                key = (pl.field("key") if key is None else key).cast(pl.String)
                entry = pl.element().struct.with_fields(key, pl.field("value") if value is None else value)
                return cells.map.entries().list.eval(entry).list.to_map()
    return None


def _put(write: Callable[[BinaryIO], object], file: BinaryIO) -> None:
    """Through memory, because Polars reports a closed pipe or a full disk without its error number."""
    buffer = io.BytesIO()
    write(buffer)
    file.write(buffer.getbuffer())
