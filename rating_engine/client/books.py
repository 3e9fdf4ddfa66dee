"""Books as Arrow IPC streams: a frame cut into messages for the Score call, and the replies joined again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine import frames
from rating_engine.client.errors import ReplyTooLargeError, ServiceError
from rating_engine.client.policies import VERSION_OPTIONS, field_head
from rating_engine.client.replies import read_description
from rating_engine.generated import service_pb2 as pb
from rating_engine.plan.schema import Input
from rating_engine.plan.strays import item_labels, twins
from rating_engine.results import STATUSES

Exchange = Callable[[Iterator[bytes]], Iterator[bytes]]
_STATUS = pl.Enum(STATUSES)
_FILL = 0.8  # of a message, since rows differ in size


class _Parts(list[Any]):
    """A file that keeps Arrow's buffers as they are, so that a message is copied only once, when they are joined."""

    closed = False
    write = list.append


def _ipc_parts(table: pa.Table, compression: str | None = None) -> _Parts:
    parts = _Parts()
    with pa.ipc.new_stream(parts, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return parts


def to_ipc(table: pa.Table, compression: str | None = None) -> bytes:
    return b"".join(_ipc_parts(table, compression))


def with_arrow(message: pb.ScoreRequest | pb.ScoreResponse, table: pa.Table) -> bytes:
    """The message's bytes with the table as its `arrow`, which protobuf would copy three more times."""
    parts = _ipc_parts(table)
    head = field_head(message.ARROW_FIELD_NUMBER, sum(map(len, parts)))
    return b"".join([message.SerializeToString(), head, *parts])


def from_ipc(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def column_values(frame: Any, label: str) -> Iterator[Any]:
    for column in frames.to_arrow(frame, [label]).columns:
        for cell in column:
            with suppress(OverflowError, ValueError):  # a time that Python cannot hold
                yield cell.as_py()


def score_remotely(frame: Any, described: pb.DescribePlanResponse, request: pb.ScoreRequest, exchange: Exchange) -> Any:
    """`exchange` takes the bytes of each ScoreRequest, and gives each reply's `arrow`."""
    max_bytes, max_rows = described.limits.max_message_bytes, described.limits.max_arrow_rows
    watched = VERSION_OPTIONS if described.HasField("effective") else ()
    failures: list[Exception] = []

    def messages(rest: pa.Table, rows: int, sent: list[int]) -> Iterator[bytes]:
        # grpcio reads these on a thread of its own, and would only log what they raise.
        try:
            for count, message in _cut(rest, request, max_bytes, rows, book.num_rows - rest.num_rows):
                sent.append(count)
                yield message
        except Exception as error:
            failures.append(error)

    book, parts = _columns_to_send(frame, read_description(described).inputs, watched), list[pl.DataFrame]()
    while True:
        sent, before = list[int](), len(parts)
        try:
            for reply in exchange(messages(book.slice(sum(map(len, parts))), max_rows, sent)):
                parts.append(_scored(reply))
            break
        except ReplyTooLargeError:
            if not (max_rows := sent[len(parts) - before] // 2):
                raise
    if failures:
        raise failures[0]
    return frames.like(frame, pl.concat(parts))


def _columns_to_send(frame: Any, inputs: Sequence[Input], watched: Sequence[str]) -> pa.Table:
    """Other columns' values stay here. The server gets only what it needs to see a slip in a name or a depth.

    `watched` are the columns, other than inputs, that the server must know to be filled.
    """
    names, labels = frames.column_names(frame), [each.label for each in inputs]
    if repeated := [label for label in labels if names.count(label) > 1]:
        raise ServiceError("INVALID_ARGUMENT", "is the name of more than one column", repeated[0])
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    book = frames.to_arrow(frame, labels)
    strays = (
        [str(name) for name in names if name not in labels] if book.num_columns < len(labels) else twins(names, labels)
    )
    of_items = frames.to_arrow(frame, [*item_labels(inputs), *(name for name in watched if name not in labels)])
    for name, column in zip(of_items.column_names, of_items.columns, strict=True):
        filled = np.concatenate([np.empty(0, bool), *(~frames.missing(chunk) for chunk in column.chunks)])
        book = book.append_column(name, pa.array(filled, mask=~filled))
    for name in dict.fromkeys(name for name in strays if name not in of_items.column_names):
        book = book.append_column(name, pa.nulls(book.num_rows))
    return book


def _cut(
    book: pa.Table, request: pb.ScoreRequest, max_bytes: int, max_rows: int, rows_before: int
) -> Iterator[tuple[int, bytes]]:
    """Each message, after its count of rows. Its size says how many the next can hold. An empty book is one message."""
    start, rows = 0, 4096
    while True:
        part = book.slice(start, min(rows, max_rows, book.num_rows - start))
        columns = [pa.chunked_array(map(_compact, column.chunks)) if len(part) else column for column in part]
        message = with_arrow(request, pa.table(columns, part.column_names) if columns else part)
        rows = max(int(len(part) * _FILL * max_bytes / len(message)), 1)
        if len(message) <= max_bytes:
            yield len(part), message
            start += len(part)
            if start == book.num_rows:
                return
        elif len(part) <= 1:
            raise ServiceError(
                "RESOURCE_EXHAUSTED", f"row {rows_before + start + 1} is larger than the server's limit for a message"
            )


def _compact(array: pa.Array) -> pa.Array:
    """Copies out a slice's text. A slice of views or dictionary codes would be sent with the whole column's."""
    if frames.ARROW_RELEASE < 18 and _plain(array.type, False) != array.type:  # which cannot cast views at all
        return pa.array(array.to_pylist(), _plain(array.type, True))
    # Two steps, because Arrow cannot decode a dictionary of views, which is what a Polars categorical is.
    for decoded in (False, True):
        if _plain(array.type, decoded) != array.type:
            # Arrow's cast cuts short a list's field that is of the null type, so that gets another.
            array = array.cast(_plain(array.type, decoded, pa.bool_()))
    return array


def _plain(kind: pa.DataType, decoded: bool, for_null: pa.DataType | None = None) -> pa.DataType:
    if pa.types.is_null(kind) and for_null is not None:
        return for_null
    if pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_dictionary(kind):
        values = _plain(kind.value_type, decoded)
        return values if decoded else pa.dictionary(kind.index_type, values, kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type, decoded, for_null)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_plain(kind.value_type, decoded, for_null))
    return kind


def _scored(reply: bytes) -> pl.DataFrame:
    table = from_ipc(reply)
    if not table.num_rows:
        return pl.DataFrame(table, schema_overrides={"status": _STATUS})
    return pl.DataFrame([_series(name, table[name].chunk(0)) for name in table.column_names])


def _series(name: str, array: pa.Array) -> pl.Series:
    """Polars would convert these two kinds of column a row at a time."""
    if name == "status":
        return pl.Series(name, array.dictionary.to_pylist(), _STATUS).gather(array.indices.to_numpy())
    if pa.types.is_large_string(array.type) and array.null_count == len(array):
        return pl.Series(name, [None], pl.String).new_from_index(0, len(array))
    return frames.from_arrow(array).alias(name)
