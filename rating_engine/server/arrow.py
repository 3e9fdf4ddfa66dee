"""Reading a caller's Arrow bytes. The kernel reads their buffers in place, so nothing in them is taken on trust."""

import struct

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rating_engine.client.books import from_ipc
from rating_engine.client.errors import ServiceError, bad_request
from rating_engine.client.policies import MAX_DEPTH
from rating_engine.server.settings import MAX_ARROW_ROWS

_MAX_TEXT_BYTES = 256 * 2**20  # in one column, with every repeat spelled out


def read_book(data: bytes) -> pa.Table:
    try:
        if any(map(_is_compressed, pa.ipc.MessageReader.open_stream(data))):
            raise bad_request("arrow", "is compressed, which hides its size; send it uncompressed")
        table = from_ipc(data)
        table.validate()
        _check_rows(table.num_rows)
        for column in table.columns:
            for chunk in column.chunks:
                _check_size(chunk, len(column.chunks))
        table.validate(full=True)
        _check_names(table.column_names)
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise bad_request("arrow", f"is not a valid Arrow IPC stream: {error}") from None
    return table


def _check_names(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise bad_request("arrow", "has two columns or fields of one name")


def _check_rows(rows: int) -> None:
    if rows > MAX_ARROW_ROWS:
        raise ServiceError("RESOURCE_EXHAUSTED", f"the limit for one message is {MAX_ARROW_ROWS:,} rows or list items")


def _check_size(array: pa.Array, chunks: int, depth: int = 1) -> None:
    """Nulls, runs, views and dictionaries let a few bytes stand for any amount of data."""
    if depth > MAX_DEPTH:
        raise bad_request("arrow", f"is nested more than {MAX_DEPTH} deep")
    kind, text_bytes = array.type, 0
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        if len(array.buffers()) > 2:  # otherwise each view holds its own text
            text_bytes = int(np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array))[::4].sum())
    elif pa.types.is_dictionary(kind):
        _check_size(array.dictionary, 1, depth + 1)
        text_bytes = _dictionary_bytes(array)
    elif pa.types.is_struct(kind) or pa.types.is_union(kind):
        for index in range(kind.num_fields):
            _check_size(array.field(index), chunks, depth + 1)
        if pa.types.is_struct(kind):
            _check_names([field.name for field in kind])
        elif kind.mode == "dense":
            _check_unshared(array)
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        _check_rows(len(array.values) * chunks)
        _check_size(array.values, chunks, depth + 1)
    elif pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        raise bad_request("arrow", f"has a column of the type {kind}, which no input takes")
    if text_bytes * chunks > _MAX_TEXT_BYTES:
        raise ServiceError("RESOURCE_EXHAUSTED", f"the limit for a column's text is {_MAX_TEXT_BYTES // 2**20} MiB")


def _check_unshared(array: pa.UnionArray) -> None:
    """A column of mixed types, as pandas can hold, has no need to point twice at one value."""
    codes, offsets = array.type_codes.to_numpy(), array.offsets.to_numpy()
    for code, field in zip(array.type.type_codes, array.type, strict=True):
        if not pa.types.is_null(field.type) and (np.diff(offsets[codes == code]) <= 0).any():
            raise bad_request("arrow", "has a union whose rows share values")


def _dictionary_bytes(array: pa.DictionaryArray) -> int:
    """At most what the array would hold once decoded."""
    values = array.dictionary
    if pa.types.is_nested(values.type):
        raise bad_request("arrow", "has a dictionary of lists or records, which no input takes")
    if pa.types.is_primitive(values.type) or pa.types.is_decimal(values.type) or pa.types.is_null(values.type):
        return 0
    values.validate(full=True)
    return len(array) * int(pc.max(pc.binary_length(values.cast(pa.large_binary()))).as_py() or 0)


def _is_compressed(message: pa.ipc.Message) -> bool:
    """PyArrow inflates a batch as it reads it, and cannot be asked first. The slots are those of Message.fbs."""
    if message.type == "schema":
        return False
    header = message.metadata.to_pybytes()
    batch = _child(header, _child_at(header, 0), 2)  # Message.header
    if message.type == "dictionary":
        batch = _child(header, batch, 1)  # DictionaryBatch.data
    return bool(_child(header, batch, 3))  # RecordBatch.compression


def _child(flatbuffer: bytes, table: int, slot: int) -> int:
    """Where the table in one of a table's slots starts, or 0 if the slot is empty."""
    slots = table - struct.unpack_from("<i", flatbuffer, table)[0]
    if 4 + 2 * slot >= struct.unpack_from("<H", flatbuffer, slots)[0]:
        return 0
    offset = struct.unpack_from("<H", flatbuffer, slots + 4 + 2 * slot)[0]
    return _child_at(flatbuffer, table + offset) if offset else 0


def _child_at(flatbuffer: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", flatbuffer, position)[0])
