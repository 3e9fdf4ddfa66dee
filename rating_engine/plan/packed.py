"""The cells of a large table and the dicts that index them, in a fraction of the memory."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

V = TypeVar("V")

WORTH_PACKING = 100_000  # keys


def share_repeats(values: tuple[V, ...]) -> tuple[V, ...]:
    """One object for each distinct value of a long column, where a file's reader makes one for each cell."""
    if len(values) < WORTH_PACKING:
        return values
    first: dict[V, V] = {}
    return tuple([value and first.setdefault(value, value) for value in values])  # -0.0 equals 0.0, and is not it


def distinct(texts: tuple[str, ...], without: str | None = None) -> tuple[str, ...]:
    """In order. If that is all of them, it is the same tuple."""
    found: dict[Any, None] = dict.fromkeys(texts)
    found.pop(without, None)
    return texts if len(found) == len(texts) else tuple(found)


class PackedDict(Mapping[str, V]):
    """Keeps distinct keys end to end in one string, and finds them by their sorted hashes."""

    def __init__(self, keys: Sequence[str], values: Sequence[V]) -> None:
        self._text, self._values = "".join(keys), values
        self._starts = array("I", accumulate(map(len, keys), initial=0))
        hashes = np.fromiter(map(hash, keys), np.int64, len(keys)).astype(np.uintc)
        order = hashes.argsort()
        self._hashes, self._order = array("I", hashes[order].tobytes()), array("I", order.astype(np.uintc).tobytes())

    def __getitem__(self, key: str) -> V:
        wanted = hash(key) & 0xFFFF_FFFF
        for place in range(bisect_left(self._hashes, wanted), len(self._hashes)):
            if self._hashes[place] != wanted:
                break
            row = self._order[place]
            if self._text[self._starts[row] : self._starts[row + 1]] == key:
                return self._values[row]
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return (self._text[start:stop] for start, stop in pairwise(self._starts))

    def __len__(self) -> int:
        return len(self._values)
