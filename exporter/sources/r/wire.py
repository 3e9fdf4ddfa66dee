"""The binary form in which values pass between Python and R; wire.R is its other half."""

import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

NULL, DOUBLES, INTEGERS, LOGICALS, TEXTS, FACTOR, LIST = range(7)
NA_INTEGER = -(2**31)


def put(value: Any, file: BinaryIO) -> None:
    """Writes None, a mapping or list of values, a Categorical, or a scalar or array as a vector."""
    if value is None:
        file.write(struct.pack("<2i", NULL, 0))
    elif isinstance(value, Mapping | list):
        file.write(struct.pack("<2i", LIST, len(value)))
        put(np.array(list(value), dtype=object) if isinstance(value, Mapping) else None, file)
        for item in value.values() if isinstance(value, Mapping) else value:
            put(item, file)
    elif isinstance(value, pd.Categorical):
        file.write(struct.pack("<2i", FACTOR, len(value)))
        file.write(np.where(value.codes < 0, NA_INTEGER, value.codes.astype(np.int64) + 1).astype("<i4").tobytes())
        put(value.categories.to_numpy(object), file)
    elif isinstance(value, pd.arrays.BooleanArray):
        file.write(struct.pack("<2i", LOGICALS, len(value)))
        file.write(value.astype("Int32").to_numpy("<i4", na_value=NA_INTEGER).tobytes())
    elif (vector := np.atleast_1d(value)).dtype.kind in "OU":
        texts = [text.encode() if isinstance(text, str) else None for text in vector.tolist()]
        file.write(struct.pack("<2i", TEXTS, len(texts)))
        file.write(np.array([-1 if text is None else len(text) for text in texts], "<i4").tobytes())
        file.write(b"".join(filter(None, texts)))
    else:
        tag = LOGICALS if vector.dtype.kind == "b" else INTEGERS if vector.dtype == np.int32 else DOUBLES
        file.write(struct.pack("<2i", tag, len(vector)))
        file.write(vector.astype("<f8" if tag == DOUBLES else "<i4").tobytes())


def take(file: BinaryIO) -> Any:
    """Reads one value. Text is a list; integers and logicals are NumPy arrays, or pandas' own where one is NA."""
    tag, size = struct.unpack("<2i", file.read(8))
    if tag == NULL:
        return None
    if tag == LIST:
        names, items = take(file), [take(file) for _ in range(size)]
        return items if names is None else dict(zip(names, items, strict=True))
    if tag == DOUBLES:
        return np.frombuffer(file.read(8 * size), "<f8").copy()
    numbers = np.frombuffer(file.read(4 * size), "<i4").astype(np.int64)
    if tag == TEXTS:
        return [None if length < 0 else file.read(length).decode() for length in numbers.tolist()]
    absent = numbers == NA_INTEGER
    if tag == FACTOR:
        # An NA level, as addNA makes, is a missing value to pandas.
        levels = pd.Categorical(labels := take(file), [label for label in labels if label is not None])
        return levels.take(np.where(absent, -1, numbers - 1), allow_fill=True)
    if tag == LOGICALS:
        return pd.arrays.BooleanArray(numbers != 0, absent) if absent.any() else numbers != 0
    return np.where(absent, np.nan, numbers) if absent.any() else numbers
