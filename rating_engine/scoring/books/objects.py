"""A quicker way than PyArrow's to read a pandas column of Python strings."""

import numpy as np
import pyarrow as pa

from rating_engine.scoring.kernel.objects import copy_texts


def texts_of(values: np.ndarray) -> pa.Array | None:
    """None unless every value is text or a null. A null becomes empty text, which is missing too."""
    values = np.ascontiguousarray(values)
    offsets, data, row = np.zeros(len(values) + 1, np.int64), np.empty(16 * len(values), np.uint8), 0
    while (row := copy_texts(values.ctypes.data, id(str), row, offsets, data)) < len(values):
        value = values[row]
        if value is None or (type(value) is float and value != value):
            offsets[row + 1], row = offsets[row], row + 1
        elif type(value) is str and offsets[row] + offsets[row + 1] > len(data):
            data = np.append(data, np.empty(len(data) + offsets[row + 1], np.uint8))
        else:
            return None
    return pa.Array.from_buffers(pa.large_string(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(data)])
