"""Reading a caller's Arrow bytes. The kernel reads their buffers in place, so nothing in them is taken on trust."""

import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rating_engine.client.books import from_ipc
from rating_engine.client.errors import ServiceError, bad_request
from rating_engine.client.policies import MAX_DEPTH
from rating_engine.server.settings import MAX_ARROW_ROWS

_MAX_TEXT_BYTES = 256 * 2**20  # in one column, with every repeat spelled out
_SLICE_CELLS = 1_500_000
_CELL_BYTES = 64  # about what a value costs, with its share of notes and messages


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


def slices(table: pa.Table, width: int) -> Iterator[pa.Table]:
    """Cuts a book into parts that each take bounded memory, where a row or item has `width` inputs and results."""
    weight = table.num_rows + sum(_weight(chunk) for column in table.columns for chunk in column.chunks)
    if table.num_rows < 2 or weight * width <= _SLICE_CELLS:
        yield table
    else:
        half = table.num_rows // 2
        yield from slices(table.slice(0, half), width)
        yield from slices(table.slice(half, table.num_rows - half), width)


def _weight(array: pa.Array, in_list: bool = False) -> int:
    """What a column adds to its rows: its items, and its text, which each result repeats if it is an item's id."""
    kind = array.type
    if pa.types.is_struct(kind) or pa.types.is_union(kind):
        return sum(_weight(array.field(index), in_list) for index in range(kind.num_fields))
    if pa.types.is_nested(kind):
        items = array.flatten()
        return len(items) + _weight(items, True)
    return (_repeated_text(array) + (int(array.nbytes) if in_list else 0)) // _CELL_BYTES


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
    kind = array.type
    if pa.types.is_dictionary(kind):
        _check_size(array.dictionary, 1, depth + 1)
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
    if _repeated_text(array) * chunks > _MAX_TEXT_BYTES:
        raise ServiceError("RESOURCE_EXHAUSTED", f"the limit for a column's text is {_MAX_TEXT_BYTES // 2**20} MiB")


def _repeated_text(array: pa.Array) -> int:
    """At most the bytes that views or dictionary codes stand for."""
    kind = array.type
    if (pa.types.is_string_view(kind) or pa.types.is_binary_view(kind)) and len(array.buffers()) > 2:
        # With fewer buffers, each view holds its own text.
        return int(np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array), 16 * array.offset)[::4].sum())
    return _dictionary_bytes(array) if pa.types.is_dictionary(kind) else 0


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
