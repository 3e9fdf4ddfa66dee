"""Counts in memory that the workers share, so that any of them can report the totals.

They are in no file, which could fill up or be cleaned away. Each worker writes one block and reads them all. A worker
that replaces a dead one goes on with its block.
"""

import threading
from collections import Counter
from collections.abc import Sequence
from multiprocessing.sharedctypes import RawArray
from typing import Any, NamedTuple, Self

import orjson

from rating_engine.server.logs import log

Series = tuple[str, ...]  # a metric's name and its labels' values

_MAX_SERIES = 16_384
_NAME_BYTES = 2**20


class Block(NamedTuple):
    names: Any  # a line of JSON for each series
    values: Any  # in the same order

    @classmethod
    def allocate(cls) -> Self:
        return cls(RawArray("c", _NAME_BYTES), RawArray("d", _MAX_SERIES))

    def lines(self) -> list[bytes]:
        """Without one that is still being written."""
        return list(self.names.value.split(b"\n")[:-1])


class Counts:
    def __init__(self, blocks: Sequence[Block], own: int) -> None:
        self._blocks, self._own = blocks, blocks[own]
        self._values = self._own.values
        lines = self._own.lines()
        self._indexes = {tuple(orjson.loads(line)): index for index, line in enumerate(lines)}
        self._end = sum(len(line) + 1 for line in lines)
        self._own.names[self._end :] = bytes(_NAME_BYTES - self._end)
        self._full = False
        self._lock = threading.Lock()

    def add(self, series: Series, amount: float = 1) -> None:
        with self._lock:
            if series in self._indexes or self._register(series):
                self._values[self._indexes[series]] += amount

    def _register(self, series: Series) -> bool:
        line = orjson.dumps(series, option=orjson.OPT_APPEND_NEWLINE)
        if len(self._indexes) == _MAX_SERIES or self._end + len(line) > _NAME_BYTES:
            if not self._full:
                log("warning", "metrics_full", reason="new series are left out until the next restart")
            self._full = True
            return False
        self._own.names[self._end : self._end + len(line)] = line
        self._end += len(line)
        self._indexes[series] = len(self._indexes)
        return True

    def totals(self) -> Counter[Series]:
        totals = Counter[Series]()
        for block in self._blocks:
            for index, line in enumerate(block.lines()):
                totals[tuple(orjson.loads(line))] += block.values[index]
        return totals
