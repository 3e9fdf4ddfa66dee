"""Universal Binary JSON, as far as XGBoost writes it."""

from typing import Any

import numpy as np

_NUMBERS = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def read_ubjson(content: bytes) -> Any:
    """Raises ValueError for anything else."""
    reader = _Reader(content)
    return reader.value(reader.take(1))


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0

    def take(self, count: int) -> bytes:
        start, self._at = self._at, self._at + count
        if count < 0 or self._at > len(self._content):
            raise ValueError("it is cut off")
        return self._content[start : self._at]

    def value(self, kind: bytes) -> Any:
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind == b"S":
            return self._text()
        if kind == b"[":
            return self._array()
        if kind != b"{":
            return self._numbers(kind, 1)[0]
        fields = {}
        while not self._skips(b"}"):
            name = self._text()
            fields[name] = self.value(self.take(1))
        return fields

    def _array(self) -> list[Any]:
        kind = self.take(1) if self._skips(b"$") else b""
        if self._skips(b"#"):
            count = self._length()
            return self._numbers(kind, count) if kind else [self.value(self.take(1)) for _ in range(count)]
        items = []
        while not self._skips(b"]"):
            items.append(self.value(self.take(1)))
        return items

    def _skips(self, mark: bytes) -> bool:
        found = self._content.startswith(mark, self._at)
        self._at += found
        return found

    def _numbers(self, kind: bytes, count: int) -> list[Any]:
        if kind not in _NUMBERS:
            raise ValueError(f"there is an unknown type before byte {self._at:,}")
        dtype = np.dtype(_NUMBERS[kind])
        return list(np.frombuffer(self.take(count * dtype.itemsize), dtype).tolist())

    def _length(self) -> int:
        return int(self._numbers(self.take(1), 1)[0])

    def _text(self) -> str:
        return self.take(self._length()).decode()
