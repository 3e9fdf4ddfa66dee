"""Arrays as long as a book, from Arrow's pool. NumPy's own go back to the system, and every page is then a fault."""

from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_FEW = 8192

Number = TypeVar("Number", bound=np.generic)


def empty(size: int, kind: type[Number]) -> NDArray[Number]:
    if size < _FEW:
        return np.empty(size, kind)
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(kind).itemsize), kind)


def zeros(size: int, kind: type[Number]) -> NDArray[Number]:
    array: NDArray[Any] = empty(size, kind)
    array.fill(0)
    return array
