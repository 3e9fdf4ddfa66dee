"""Describes an Arrow column to the kernel: in place where it can read the type, else decoded first."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from rating_engine.plan.values import SPACES
from rating_engine.scoring.kernel import loading as kinds
from rating_engine.scoring.numbers import Reals
from rating_engine.scoring.slots import MISSING, UNREADABLE, Slot

_NUMBERS = {
    pa.float64().id: kinds.FLOAT64,
    pa.int64().id: kinds.INT64,
    pa.int32().id: kinds.INT32,
    pa.uint8().id: kinds.UINT8,
}
_TEXT = {pa.string_view().id: kinds.VIEWS, pa.string().id: kinds.STRINGS, pa.large_string().id: kinds.LARGE_STRINGS}
_NARROW = {pa.float32().id: np.float32, pa.float16().id: np.float16}
_INDICES = {**_NUMBERS, pa.uint32().id: kinds.INT32, pa.int8().id: kinds.UINT8}
_IN_PLACE = {
    "number": {**_NUMBERS, pa.float32().id: kinds.FLOAT32},
    "integer": {**_NUMBERS, pa.float32().id: kinds.FLOAT32},
    "list": _NUMBERS,
    "boolean": {**_NUMBERS, pa.bool_().id: kinds.BITS},
    "date": {pa.date32().id: kinds.INT32},
    "text": _TEXT,
}


# The first six words of a column's description, and whatever owns the memory that they point to.
Described = tuple[tuple[int, int, int, int, int, int], object]


def describe(array: pa.Array, slot: Slot) -> Described:
    kind = _IN_PLACE[slot.at.input.type].get(array.type.id)
    words, owner = _converted(array, slot) if kind is None else _in_place(array, kind)
    return (kinds.NEARLY_WHOLE, *words[1:]) if slot.whole and words[0] == kinds.FLOAT64 else words, owner


def _converted(array: pa.Array, slot: Slot) -> Described:
    wanted, given = slot.at.input.type, array.type
    if wanted in ("number", "integer"):
        if pa.types.is_integer(given):
            return _in_place(array.cast(pa.float64(), safe=False), kinds.FLOAT64)
        if pa.types.is_decimal(given):
            return _decimals(array)
        if given.id in _TEXT:
            return _numerals(array)
    return read_in_python(array, slot)


def _in_place(array: pa.Array, kind: int, codes: Reals | None = None) -> Described:
    valid, data, *rest = array.buffers()
    extra, size, owner = 0, 0, codes
    if kind == kinds.VIEWS and rest:
        owner = np.array([buffer.address if buffer is not None else 0 for buffer in rest], np.int64)
    elif rest and rest[0] is not None:
        extra, size = rest[0].address, rest[0].size
    if owner is not None:
        extra, size = owner.ctypes.data, len(owner) - 1
    nulls = valid.address if valid is not None and array.null_count else 0
    return (kind, data.address if data is not None else 0, nulls, array.offset, extra, size), (array, owner)


def of_numbers(numbers: Reals) -> Described:
    return (kinds.FLOAT64, numbers.ctypes.data, 0, 0, 0, 0), numbers


def _decimals(array: pa.Array) -> Described:
    if pa.types.is_decimal128(array.type) and 0 <= array.type.scale <= 22:
        words = np.frombuffer(array.buffers()[1], np.int64, 2 * len(array), 16 * array.offset)
        low, high = words[::2], words[1::2]
        # Both sides of this division are exact, so it gives the nearest double. Arrow's own cast may not.
        if (high == low >> 63).all() and low.min(initial=0) > -(2**53) and low.max(initial=0) < 2**53:
            numbers = low / float(10**array.type.scale)
            if array.null_count:
                numbers[array.is_null().to_numpy(zero_copy_only=False)] = MISSING
            return of_numbers(numbers)
    return _numerals(array.cast(pa.string()))


def _numerals(array: pa.Array) -> Described:
    """`values.read_number` over a column of text."""
    texts = pl.Series(array)
    parsed = texts.cast(pl.Float64, strict=False)
    if parsed.null_count() == texts.null_count():
        return _in_place(parsed.to_arrow(), kinds.FLOAT64)
    lengths, texts = texts.str.len_bytes(), texts.str.strip_chars(SPACES)
    if not lengths.equals(texts.str.len_bytes()):
        parsed = texts.cast(pl.Float64, strict=False)
    numbers = parsed.to_numpy(writable=True)
    numbers[parsed.is_null().to_numpy()] = UNREADABLE
    numbers[(texts.str.len_bytes().fill_null(0) == 0).to_numpy()] = MISSING
    return of_numbers(numbers)


def read_in_python(array: pa.Array, slot: Slot) -> Described:
    """Reads each distinct value once, by the same rule as a quote."""
    if slot.numeric and pa.types.is_float32(array.type):  # far quicker, where most values are distinct
        return _in_place(pl.Series(array).cast(pl.String).cast(pl.Float64).to_arrow(), kinds.FLOAT64)
    if pa.types.is_float16(array.type):  # Arrow would encode these as the integers that store them
        bits = pc.dictionary_encode(array.view(pa.uint16()))
        array = pa.DictionaryArray.from_arrays(bits.indices, bits.dictionary.view(pa.float16()))
    if not pa.types.is_dictionary(array.type):
        try:
            array = pc.dictionary_encode(array)
        except pa.ArrowNotImplementedError:
            return of_numbers(np.fromiter(map(slot.read, python_values(array)), np.float64, len(array)))
    indices, values = array.indices, array.dictionary
    if indices.type.id not in _INDICES:
        indices = indices.cast(pa.int32())
    known = slot.last_dictionary
    if known is None or not known[0].equals(values):
        if len(values) > 16 * len(array):  # a few rows of a large dictionary
            found = [None if index is None else _python_value(values[index]) for index in indices.to_pylist()]
            return of_numbers(np.fromiter(map(slot.read, found), np.float64, len(array)))
        known = slot.last_dictionary = values, np.array([*map(slot.read, python_values(values)), MISSING], np.float64)
    return _in_place(indices, _INDICES[indices.type.id], known[1])


def python_values(array: pa.Array) -> list[Any]:
    """Narrow floats come as NumPy's, since Python's own would hide what they were."""
    if not _holds_narrow_floats(array.type):
        with suppress(OverflowError, ValueError):  # a time that Python cannot hold
            return list(array.to_pylist())
    return [_python_value(scalar) for scalar in array]


def _holds_narrow_floats(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _holds_narrow_floats(kind.value_type)
    return kind.id in _NARROW or any(_holds_narrow_floats(kind.field(at).type) for at in range(kind.num_fields))


def _python_value(scalar: pa.Scalar) -> Any:
    if not scalar.is_valid:
        return None
    if scalar.type.id in _NARROW:
        return _NARROW[scalar.type.id](scalar.as_py())
    if isinstance(scalar, pa.DictionaryScalar | pa.UnionScalar | pa.RunEndEncodedScalar):
        return _python_value(scalar.value)
    if isinstance(scalar, pa.StructScalar):
        return {name: _python_value(value) for name, value in scalar.items()}
    if isinstance(scalar, pa.ListScalar):
        return python_values(scalar.values)
    try:
        return scalar.as_py()
    except (OverflowError, ValueError):
        return b"out of range"
