"""A large dict of texts, in a fraction of the memory."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

V = TypeVar("V")

WORTH_PACKING = 100_000  # keys


class PackedDict(Mapping[str, V]):
    """Keeps distinct keys end to end in one string, and finds them by their sorted hashes."""

    def __init__(self, keys: Sequence[str], values: Sequence[V]) -> None:
        self._text, self._values = "".join(keys), values
        self._starts = array("I", accumulate(map(len, keys), initial=0))
        hashes = np.fromiter(map(hash, keys), np.int64, len(keys))
        order = hashes.argsort()
        self._hashes, self._order = array("q", hashes[order].tobytes()), array("I", order.astype(np.uintc).tobytes())

    def __getitem__(self, key: str) -> V:
        wanted = hash(key)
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
