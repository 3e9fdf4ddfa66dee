"""Copies a NumPy array of Python strings into Arrow's layout, through CPython's own calls. The GIL must be held."""

from numba.types import ExternalFunction, int64

from rating_engine.scoring.kernel.cpython import clear_error, type_of
from rating_engine.scoring.kernel.jit import U, entry, signed
from rating_engine.scoring.kernel.machine import read_i64, read_u8
from rating_engine.scoring.numbers import Bytes, Words

_utf8 = ExternalFunction("PyUnicode_AsUTF8AndSize", int64(int64, int64))


@entry()
def copy_texts(objects: int, text_type: int, start: int, offsets: Words, data: Bytes) -> int:
    """Gives the row at which it stopped: the end, one that is not sound text, or one for which `data` has no room."""
    for row in range(start, len(offsets) - 1):
        value = read_i64(objects, 8 * row)
        if type_of(value) != text_type:
            return row
        source = _utf8(value, signed(offsets.ctypes.data) + 8 * (row + 1))  # which is given the length
        if not source:
            clear_error()
            return row
        end, length = offsets[U(row)], offsets[U(row + 1)]
        if end + length > len(data):
            return row
        for byte in range(length):
            data[U(end + byte)] = read_u8(source, byte)
        offsets[U(row + 1)] = end + length
    return len(offsets) - 1
