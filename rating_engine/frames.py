"""Polars, pandas and Arrow frames in, and the same kind out."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine.errors import RatingError
from rating_engine.forks import refuse_if_forked
from rating_engine.libraries import refuse_old, release
from rating_engine.plan.values import SPACES, is_missing, is_records

refuse_old(("polars", "pyarrow"))

IS_POLARS_1 = release(pl.__version__) < (2,)
ARROW_RELEASE = release(pa.__version__)[0]  # string views came to its functions one by one
KEY_SETS = b"key sets"  # in a struct field's metadata: the different keys that its dicts had, as JSON
ReadTexts = Callable[[np.ndarray], pa.Array | None]  # None if the objects are not all text
_NOT_IN_ARROW = frozenset(("Object", "Int128", "UInt128"))  # by name, since older Polars lacks the last two


def _is_pandas(frame: Any) -> bool:
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


def column_names(frame: Any) -> list[Any]:
    refuse_if_forked()  # before anything asks Polars for work
    if isinstance(frame, pl.LazyFrame):
        return frame.collect_schema().names()
    if isinstance(frame, pl.DataFrame):
        return frame.columns
    if _is_pandas(frame):
        return [*frame.columns, *(name for name in frame.index.names if name is not None and name not in frame)]
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return list(frame.schema.names)
    raise RatingError(f"a book is a Polars, pandas or Arrow frame, not a {type(frame).__name__}")


def transform(
    frame: Any,
    labels: Sequence[str],
    check: Callable[[list[Any]], None],
    score: Callable[[pa.Table], pl.DataFrame],
    read_texts: ReadTexts | None,
) -> Any:
    """Scores the labelled columns. A lazy frame stays lazy."""
    check(column_names(frame))
    if not isinstance(frame, pl.LazyFrame):
        return like(frame, score(to_arrow(frame, labels, read_texts)))
    schema = score(to_arrow(frame.clear().collect(), labels)).schema
    return frame.map_batches(
        lambda batch: score(to_arrow(batch, labels)),
        schema=schema,
        streamable=True,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def to_arrow(frame: Any, labels: Sequence[str], read_texts: ReadTexts | None = None) -> pa.Table:
    """The labelled columns that a frame has, without copying where that can be done."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    names = column_names(frame)
    known = set(names)
    present = [label for label in dict.fromkeys(labels) if label in known]
    if not present:
        return pa.table({"": pa.nulls(len(frame))}).select([])
    if _is_pandas(frame):
        held = (frame[label] if label in frame else frame.index.get_level_values(label) for label in present)
        return pa.Table.from_arrays([_from_pandas(column, read_texts or _texts_by_arrow) for column in held], present)
    if not isinstance(frame, pl.DataFrame):
        return pa.table(frame.select(present))
    frame = frame if names == present else frame[present]
    foreign = [type(kind).__name__ in _NOT_IN_ARROW for kind in frame.dtypes]
    if not any(foreign):
        return pa.RecordBatchReader.from_stream(frame).read_all()
    columns = [
        from_objects(one.to_list()) if is_foreign else pa.chunked_array(one)
        for one, is_foreign in zip(frame, foreign, strict=True)
    ]
    return pa.Table.from_arrays(columns, present)


def coded_columns(fields: Iterable[pa.Field], holder: str = "") -> Iterator[tuple[str, str]]:
    """The path of each column or item's field whose numbers are only a code, and why it cannot be read.

    pandas stores the period January 2027 as 684, and names the type in a way that Arrow may not know.
    """
    for field in fields:
        kind, name = field.type, (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
        if isinstance(kind, pa.DictionaryType):
            kind = kind.value_type
        if isinstance(kind, pa.BaseExtensionType):
            kind, name = kind.storage_type, kind.extension_name
        if name and name != "arrow.bool8" and pa.types.is_primitive(kind):
            yield holder + field.name, f"holds {name[:60]}, which is stored as a code; make it dates, text or numbers"
        elif kind.num_fields == 1 and pa.types.is_struct(items := kind.field(0).type):
            yield from coded_columns(items, f"{holder}{field.name}.")


def _texts_by_arrow(values: np.ndarray) -> pa.Array | None:
    if sys.modules["pandas"].api.types.infer_dtype(values) == "string":
        with suppress(pa.ArrowException, UnicodeError):
            return pa.array(values, pa.large_string(), from_pandas=True)
    return None


def _from_pandas(column: Any, read_texts: ReadTexts) -> pa.Array | pa.ChunkedArray:
    if column.dtype.name == "category" and column.cat.categories.dtype.name == "interval":
        column = column.cat.rename_categories(str)  # the bands of `pd.cut` are levels, named as pandas prints them
    if not isinstance(column.dtype, np.dtype):
        # Arrow would give a period or an interval as the numbers that store it.
        if not str(getattr(column.dtype, "categories", column).dtype).startswith(("period", "interval")):
            with suppress(pa.ArrowException, TypeError):  # such as categories of mixed types
                return pa.array(column.array, from_pandas=True)
        return from_objects(list(column.array), nan_is_null=True)
    values = column.to_numpy()
    if values.dtype.kind in "iubfM" and values.dtype.itemsize <= 8:
        # One quick pass says whether the slow search for NaN is needed at all.
        return pa.array(values, from_pandas=values.dtype.kind == "f" and bool(np.isnan(values.max(initial=0))))
    if values.dtype == object and (texts := read_texts(values)) is not None:
        return texts
    return from_objects(column.tolist(), nan_is_null=True)


def from_objects(values: list[Any], nan_is_null: bool = False) -> pa.Array:
    """Python values with their types kept apart, since Arrow would make True a number or 7 a text."""
    groups: dict[type, list[int]] = {}
    for row, value in enumerate(values):
        null = value is None or type(value).__name__ in ("NAType", "NaTType")
        null = null or (nan_is_null and isinstance(value, float | np.floating) and value != value)
        groups.setdefault(type(None) if null else Sequence if is_records(value) else type(value), []).append(row)
    nulls = groups.pop(type(None), [])
    parts = [_of_one_type([values[row] for row in rows], nan_is_null) for rows in groups.values()]
    kinds, places = np.full(len(values), len(parts), np.int8), np.zeros(len(values), np.int32)
    for kind, rows in enumerate(groups.values()):
        kinds[rows], places[rows] = kind, np.arange(len(rows))
    if len(parts) == 1:
        return parts[0].take(pa.array(places, mask=kinds == 1)) if nulls else parts[0]
    if not parts:
        return pa.nulls(len(values))
    return pa.UnionArray.from_dense(pa.array(kinds), pa.array(places), [*parts, pa.nulls(1)])


def _of_one_type(values: list[Any], nan_is_null: bool) -> pa.Array:
    if is_records(values[0]):
        items = [item for value in values for item in value]
        names = list(dict.fromkeys(name for item in items for name in item))
        fields = [from_objects([item.get(name) for item in items], nan_is_null) for name in names]
        key_sets = {KEY_SETS: json.dumps([list(map(str, keys)) for keys in dict.fromkeys(map(tuple, items))])}
        described = [pa.field(str(name), own.type, metadata=key_sets) for name, own in zip(names, fields, strict=True)]
        records = pa.StructArray.from_arrays(fields, fields=described) if names else pa.array(items, pa.struct([]))
        return pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, values)]), records)
    try:
        # A time zone is dropped: Arrow would move every timestamp to the first one's.
        return pa.array([value.replace(tzinfo=None) if getattr(value, "tzinfo", None) else value for value in values])
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        # Huge integers, odd decimals and bands read the same from their text. Bytes are no type's value.
        as_text = type(values[0]).__name__ in ("int", "Decimal", "Fraction", "str", "Interval")
        texts = [str(value).encode(errors="replace") for value in values]
        return pa.array(texts, pa.large_binary()).cast(pa.large_string() if as_text else pa.large_binary())


def from_arrow(column: pa.Array | pa.ChunkedArray) -> pl.Series:
    if IS_POLARS_1 and pa.types.is_large_list(column.type):  # it mislabels the text in one, and panics later
        column = column.cast(pa.list_(column.type.value_field))
    return pl.Series(column)


def missing(array: pa.Array) -> np.ndarray:
    """`values.is_missing` over a column."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        indices = np.asarray(array.indices.cast(pa.int64()).fill_null(-1))
        return np.asarray(np.append(missing(array.dictionary), True)[indices])
    if pa.types.is_union(kind):
        return np.fromiter(map(is_missing, array.to_pylist()), bool, len(array))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return (pl.Series(array).str.strip_chars(SPACES) == "").fill_null(True).to_numpy()
    return np.asarray(array.is_null())


def like(frame: Any, result: pl.DataFrame) -> Any:
    """A result as the same kind of frame as the book."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return result if isinstance(frame, pl.DataFrame) else result.lazy()
    if _is_pandas(frame):
        columns = {column.name: _to_pandas(column) for column in result}
        return sys.modules["pandas"].DataFrame(columns, index=frame.index, copy=False)
    columns = {column.name: _to_arrow(column) for column in result}
    return pa.record_batch(columns) if isinstance(frame, pa.RecordBatch) else pa.table(columns)


def _to_arrow(column: pl.Series) -> pa.Array:
    if column.dtype == pl.String and column.null_count() == len(column):
        zeros = pa.py_buffer(np.zeros(len(column) + 1, np.int64))  # untouched zeros cost no memory
        return pa.Array.from_buffers(pa.large_string(), len(column), [zeros, zeros, zeros], len(column))
    if isinstance(column.dtype, pl.Enum):
        codes = column.to_physical().cast(pl.Int8).to_arrow()
        return pa.DictionaryArray.from_arrays(codes, column.dtype.categories.to_list(), safe=False)
    return column.to_arrow()


def _to_pandas(column: pl.Series) -> Any:
    pandas = sys.modules["pandas"]
    if column.dtype == pl.Float64:
        return column.to_numpy(writable=True)
    if isinstance(column.dtype, pl.Enum):
        return pandas.Categorical.from_codes(
            column.to_physical().to_numpy(), column.dtype.categories.to_list(), validate=False
        )
    if column.dtype == pl.String:
        return _pandas_text().__from_arrow__(_to_arrow(column))
    return pandas.arrays.ArrowExtensionArray(_to_arrow(column))


@cache
def _pandas_text() -> Any:
    """Text held by Arrow, with NaN where it is missing: pandas 3's `str`, which 2.2 has under another name."""
    pandas = sys.modules["pandas"]
    refuse_old(("pandas",))
    if release(pandas.__version__) < (2, 3):
        return pandas.StringDtype("pyarrow_numpy")
    return pandas.StringDtype("pyarrow", np.nan)
