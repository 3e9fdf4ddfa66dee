"""Turns protobuf's bytes into a policy's dict, and a quote's outputs into bytes, in compiled code.

Going through protobuf's Python objects costs several times what the quote does. Objects are passed by their addresses.
"""

from decimal import Decimal
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.types import ExternalFunction, int32, int64

from rating_engine.scoring.kernel import cpython as py
from rating_engine.scoring.kernel.jit import U, entry, inline, inner, signed
from rating_engine.scoring.kernel.machine import as_word, read_f64, read_i64, read_u8, words_at, write_u8

DONE, IRREGULAR, TOO_DEEP, NO_ROOM = 0, -1, -2, -3
# The first byte of a field: its number and wire type. A map's entry and an ItemValue both have a KEY and a VALUE.
_MEMBER, _KEY, _VALUE, _OUTPUTS = 0x0A, 0x0A, 0x12, 0x2A
_NULL, _NUMBER, _STRING, _BOOL, _STRUCT, _LIST = 0x08, 0x11, 0x1A, 0x20, 0x2A, 0x32  # of a Struct's Value
_DOUBLE, _AMOUNT, _INTEGER, _BOOLEAN, _TEXT, _DATE, _EACH = 0x09, 0x12, 0x18, 0x20, 0x2A, 0x32, 0x3A  # OutputValue
_NINE = ord("9")
_STACK_WORDS = 128
NAMES = 1024  # the places in a list of the field names that were read last
_LONGEST_NAME = 64
_SLACK = 128  # bytes for the tags and lengths around one value, and for those of its holders to grow

_bytes_start = ExternalFunction("PyBytes_AsString", int64(int64))
_bytes_size = ExternalFunction("PyBytes_Size", int64(int64))
_buffer_start = ExternalFunction("PyByteArray_AsString", int64(int64))
_buffer_size = ExternalFunction("PyByteArray_Size", int64(int64))
_new_text = ExternalFunction("PyUnicode_DecodeUTF8", int64(int64, int64, int64))
_text_bytes = ExternalFunction("PyUnicode_AsUTF8AndSize", int64(int64, int64))
_new_list = ExternalFunction("PyList_New", int64(int64))
_append = ExternalFunction("PyList_Append", int32(int64, int64))
_set_item = ExternalFunction("PyList_SetItem", int32(int64, int64, int64))
_next_entry = ExternalFunction("PyDict_Next", int32(int64, int64, int64, int64))
_whole_value = ExternalFunction("PyLong_AsLongLong", int64(int64))
_formatted = ExternalFunction("PyObject_Format", int64(int64, int64))
_printed = ExternalFunction("PyObject_Str", int64(int64))
_new_type = ExternalFunction("PyObject_Type", int64(int64))
_tuple_item = ExternalFunction("PyTuple_GetItem", int64(int64, int64))


class _Unset:
    """A Value with no kind set, which every input refuses. As null, it would silently take the input's default."""

    def __repr__(self) -> str:
        return "a Value with no kind set"


OBJECTS = (False, True, None, _Unset(), float, int, str, Decimal, dict, "f")
_FALSE, _TRUE, _NONE, _UNSET, _FLOAT, _INT, _STR, _DECIMAL, _DICT, _FIXED_POINT = range(len(OBJECTS))


@intrinsic  # type: ignore[untyped-decorator]
def _stack(_: Any) -> Any:
    """The address of some words that are this call's own."""

    def build(context: Any, builder: Any, *_: Any) -> Any:
        word = context.get_value_type(types.int64)
        return builder.ptrtoint(cgutils.alloca_once(builder, word, size=_STACK_WORDS), word)

    return types.int64(), build


@inline
def _field(data: int, at: int, end: int, tag: int) -> tuple[int, int]:
    """Where the content of the field at `at` starts and stops, or -1 twice if it is another field or overruns."""
    if 0 <= at < end and read_u8(data, at) == tag:
        size = 0
        for place in range(min(5, end - at - 1)):
            byte = signed(read_u8(data, at + 1 + place))
            size |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                start = at + 2 + place
                return (start, start + size) if start + size <= end else (-1, -1)
    return -1, -1


@inline
def _constant(objects: int, index: int) -> int:
    value = _tuple_item(objects, index)
    py.keep(value)
    return int(value)


@inline
def _is_varint(data: int, start: int, stop: int) -> bool:
    last = start
    while last < stop and read_u8(data, last) >= 0x80:
        last += 1
    return last == stop - 1 and stop - start <= 10


@inline
def _new_value(data: int, at: int, stop: int, objects: int) -> tuple[int, int]:
    """A Value's object, or 0, and where reading goes on: inside it, if it is a Struct or a list."""
    if at == stop:
        return _constant(objects, signed(_UNSET)), stop
    tag = signed(read_u8(data, at))
    if tag == _NUMBER and stop - at == 9:
        return py.new_float(read_f64(data, at + 1)), stop
    if tag == _BOOL and stop - at == 2 and read_u8(data, at + 1) < 2:
        return _constant(objects, _FALSE + signed(read_u8(data, at + 1))), stop
    if tag == _NULL and _is_varint(data, at + 1, stop):
        return _constant(objects, signed(_NONE)), stop
    start, end = _field(data, at, stop, tag)
    if end == stop and tag == _STRING:
        return _new_text(data + start, end - start, 0), stop
    if end == stop and tag in (_STRUCT, _LIST):
        return py.new_dict() if tag == _STRUCT else _new_list(0), start
    return 0, stop


@inline
def _name(source: int, size: int, names: int, size_at: int) -> int:
    """A field's name, or 0. Policies repeat their names, and a string that is used again is neither made nor hashed."""
    if size > _LONGEST_NAME:
        return int(_new_text(source, size, 0))
    place = size
    for at in range(size):
        place = (33 * place + signed(read_u8(source, at))) & NAMES - 1
    name = py.list_get(names, place)
    held = _text_bytes(name, size_at)
    same = 0 if read_i64(size_at, 0) == size else -1
    while 0 <= same < size and read_u8(held, same) == read_u8(source, same):
        same += 1
    if same == size:
        py.keep(name)
        return int(name)
    made = _new_text(source, size, 0)
    if made:
        py.keep(made)
        _set_item(names, place, made)
    return int(made)


@entry()
def read_struct(given: int, policy: int, objects: int, names: int, max_depth: int) -> int:
    """Fills a dict from a Struct's bytes. It is IRREGULAR unless they are just as protobuf itself would write them."""
    data, own = _bytes_start(given), _stack()
    above = words_at(own + 8, _STACK_WORDS - 1)  # three words for each holder
    holder, at, end, is_list, depth = policy, 0, _bytes_size(given), 0, 0
    while at < end or depth:
        if at == end:
            depth -= 1
            holder, end, is_list = above[U(3 * depth)], above[U(3 * depth + 1)], above[U(3 * depth + 2)]
            continue
        start, stop = _field(data, at, end, signed(_MEMBER))
        name, name_end = (start, start) if is_list else _field(data, start, stop, signed(_KEY))
        start, value_end = (start, stop) if is_list else _field(data, name_end, stop, signed(_VALUE))
        if start < 0 or value_end != stop:
            return IRREGULAR
        value, at = _new_value(data, start, stop, objects)
        if is_list:
            is_held = value != 0 and _append(holder, value) == 0
            py.release(value)
        else:
            key = _name(data + name, name_end - name, names, own) if value else 0
            is_held = py.give(holder if key else 0, key, value)
            py.release(key)
        if not is_held:
            py.clear_error()
            return IRREGULAR
        if start < stop and signed(read_u8(data, start)) in (_STRUCT, _LIST):
            if depth + 1 >= min(max_depth, _STACK_WORDS // 3):
                return TOO_DEEP
            above[U(3 * depth)], above[U(3 * depth + 1)], above[U(3 * depth + 2)] = holder, end, is_list
            holder, end, is_list, depth = value, stop, signed(read_u8(data, start) == _LIST), depth + 1
    return DONE


@inline
def _put_varint(data: int, at: int, number: int) -> int:
    rest = U(number)
    while rest >= 0x80:
        write_u8(data, at, signed(rest) | 0x80)
        at, rest = at + 1, rest >> U(7)
    write_u8(data, at, signed(rest))
    return at + 1


@inline
def _open(data: int, at: int, tag: int) -> int:
    """Starts a field, with one byte left for its length."""
    write_u8(data, at, tag)
    return at + 2


@inline
def _close(data: int, start: int, at: int) -> int:
    size, extra = at - start, 0
    while size >> 7 * (extra + 1):
        extra += 1
    for place in range(at - 1 if extra else start - 1, start - 1, -1):
        write_u8(data, place + extra, signed(read_u8(data, place)))
    _put_varint(data, start - 1, size)
    return at + extra


@inline
def _put_bytes(data: int, at: int, source: int, size: int) -> int:
    for place in range(size):
        write_u8(data, at + place, signed(read_u8(source, place)))
    return at + size


@inline
def _put_text(data: int, at: int, room: int, tag: int, text: int, size_at: int) -> int:
    source = _text_bytes(text, size_at) if text else 0
    if not source:
        py.clear_error()
        return IRREGULAR
    size = read_i64(size_at, 0)
    if at + size > room:
        return NO_ROOM
    write_u8(data, at, tag)
    return _put_bytes(data, _put_varint(data, at + 1, size), source, size)


@inline
def _amount_text(value: int, objects: int, size_at: int) -> int:
    """`str` is the quicker, and right unless it has an exponent."""
    text = _printed(value)
    source = _text_bytes(text, size_at) if text else 0
    for place in range(read_i64(size_at, 0) if source else 0):
        if read_u8(source, place) > _NINE:
            py.release(text)
            return int(_formatted(value, _tuple_item(objects, _FIXED_POINT)))
    return int(text)


@inline
def _put_value(data: int, at: int, room: int, value: int, kind: int, objects: int, size_at: int) -> int:
    is_true = value == _tuple_item(objects, _TRUE)
    if is_true or value == _tuple_item(objects, _FALSE):
        write_u8(data, at, _BOOLEAN)
        return _put_varint(data, at + 1, signed(is_true))
    if kind == _tuple_item(objects, _INT):
        write_u8(data, at, _INTEGER)
        return _put_varint(data, at + 1, _whole_value(value))
    if kind == _tuple_item(objects, _FLOAT):
        write_u8(data, at, _DOUBLE)
        word = as_word(py.float_value(value))
        for place in range(8):
            write_u8(data, at + 1 + place, word >> 8 * place)
        return at + 9
    tag = _AMOUNT if kind == _tuple_item(objects, _DECIMAL) else _TEXT if kind == _tuple_item(objects, _STR) else _DATE
    text = _amount_text(value, objects, size_at) if tag == _AMOUNT else _printed(value)
    at = _put_text(data, at, room, tag, text, size_at)
    py.release(text)
    return at


@inner
def _put_outputs(data: int, at: int, room: int, outputs: int, objects: int) -> int:
    own = _stack()
    words = words_at(own, _STACK_WORDS)  # a place in the dict, a key, a value and a size; then five for each holder
    holder, depth, words[0] = outputs, 0, 0
    while True:
        if _next_entry(holder, own, own + 8, own + 16):
            member = _open(data, at, _MEMBER if depth else _OUTPUTS)
            at = _put_text(data, member, room, signed(_KEY), words[1], own + 24)
            if at < 0:
                return at
            value, kind = _open(data, at, signed(_VALUE)), _new_type(words[2])
            py.release(kind)
            if kind == _tuple_item(objects, _DICT):
                at, depth = _open(data, value, signed(_EACH)), depth + 1
                words[U(5 * depth)], words[U(5 * depth + 1)], words[U(5 * depth + 2)] = holder, words[0], member
                words[U(5 * depth + 3)], words[U(5 * depth + 4)] = value, at
                holder, words[0] = words[2], 0
                continue
            at = _put_value(data, value, room, words[2], kind, objects, own + 24)
            if at < 0:
                return at
        elif depth:
            holder, words[0], member = words[U(5 * depth)], words[U(5 * depth + 1)], words[U(5 * depth + 2)]
            value, at, depth = words[U(5 * depth + 3)], _close(data, words[U(5 * depth + 4)], at), depth - 1
        else:
            return at
        at = _close(data, member, _close(data, value, at))


@entry()
def write_results(results: int, tag: int, buffer: int, objects: int) -> int:
    """Writes QuoteResponses into a bytearray, each as a field if there is a `tag`, and gives the bytes used.

    `results` is a list of pairs: the bytes of the other fields, and the dict of `outputs`.
    """
    data, at, room = _buffer_start(buffer), 0, _buffer_size(buffer) - _SLACK
    for index in range(py.list_size(results)):
        pair = py.list_get(results, index)
        fields = _tuple_item(pair, 0)
        if at + _bytes_size(fields) > room:
            return NO_ROOM
        start = _open(data, at, tag) if tag else at
        at = _put_bytes(data, start, _bytes_start(fields), _bytes_size(fields))
        at = _put_outputs(data, at, room, _tuple_item(pair, 1), objects)
        if at < 0:
            return at
        at = _close(data, start, at) if tag else at
    return at
