"""Finds the level nearest to one that a plan does not list, at a cost that does not grow with the table."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from rating_engine.plan.values import fold

SEARCHED_WHOLE = 5_000  # levels; among more, only those that start or end as the unknown one does are compared
_NEIGHBOURS = 50  # on each side, in each order


class NearestText:
    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = levels
        if len(levels) <= SEARCHED_WHOLE:
            self._folded = list(map(fold, levels))
        else:
            import polars as pl

            lower = pl.Series(levels, dtype=pl.String).str.to_lowercase()
            self._orders = {1: lower.arg_sort().to_numpy(), -1: lower.str.reverse().arg_sort().to_numpy()}

    def to(self, text: str) -> str:
        from rapidfuzz import fuzz, process

        if len(self._levels) <= SEARCHED_WHOLE:
            levels, folded = self._levels, self._folded
        else:
            levels = [self._levels[index] for index in sorted({*self._beside(text, 1), *self._beside(text, -1)})]
            folded = list(map(fold, levels))
        nearest = process.extractOne(fold(text), folded, scorer=fuzz.ratio)
        return levels[nearest[2] if nearest else 0]

    def _beside(self, text: str, direction: int) -> list[int]:
        order = self._orders[direction]
        at = bisect_left(
            order, text.strip().lower()[::direction], key=lambda row: self._levels[row].lower()[::direction]
        )
        return list(order[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS].tolist())


class NearestNumber:
    def __init__(self, levels: Sequence[str]) -> None:
        numbers = np.array([float(level) if level != "*" else np.inf for level in levels])
        self._levels, self._order = levels, numbers.argsort(kind="stable")
        self._sorted = numbers[self._order]

    def to(self, text: str) -> str:
        number = float(text)
        at = int(self._sorted.searchsorted(number))
        either_side = range(max(at - 1, 0), min(at + 1, len(self._sorted)))
        nearest = min(either_side, key=lambda index: (abs(float(self._sorted[index]) - number), self._order[index]))
        return self._levels[int(self._order[nearest])]
