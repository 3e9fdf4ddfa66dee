"""Finds rows of a table that are never chosen, because more specific rows take everything that they match.

Only a `*` in a range or boolean key can be covered: any other key has values that no row names.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from rating_engine.plan.checks.table_cells import EVERYTHING, Cells, Span, rows_by, slices
from rating_engine.plan.schema import Key

_EFFORT_PER_ROW = 40
_LEAST_EFFORT = 500_000


def shadowed_rows(keys: Sequence[Key], cells: Sequence[Cells]) -> Iterator[int]:
    """Such a row changes no price, so the search gives up on a tangled table rather than take quadratic time."""
    coverable = (key.match == "range" or key.type == "boolean" for key in keys)
    if any(may and None in column for may, column in zip(coverable, cells, strict=True)):
        yield from _Search(keys, cells).run()


class _Search:
    def __init__(self, keys: Sequence[Key], cells: Sequence[Cells]) -> None:
        self.size = len(cells[0])
        self.effort = _LEAST_EFFORT + _EFFORT_PER_ROW * self.size
        self.selecting = [(key, column) for key, column in zip(keys, cells, strict=True) if key.match != "interpolate"]
        self.spanned: list[tuple[Cells, Span]] = []
        self.named: list[tuple[Key, Cells]] = []
        for key, column in self.selecting:
            if key.match == "range":
                self.spanned.append((column, EVERYTHING))
            elif key.type == "boolean":
                self.spanned.append(([None if cell is None else (cell, cell + 1) for cell in column], (0, 2)))
            else:
                self.named.append((key, column))
        self.unreached: set[int] = set()

    def run(self) -> Iterator[int]:
        groups = rows_by((tuple(column[row] for _, column in self.named), row) for row in range(self.size))
        present = [set(column) for _, column in self.named]
        for names, rows in groups.items():
            self.unreached = {row for row in rows if any(column[row] is None for column, _ in self.spanned)}
            if not self.unreached:
                continue
            wider = (_wider(key, name) & own for (key, _), name, own in zip(self.named, names, present, strict=True))
            rivals: list[int] = []
            for other in product(*wider):
                rivals += groups.get(other, ())
                self.effort -= 1
                if self.effort < 0:
                    return
            self._visit(rivals, 0)
            if self.effort < 0:
                return
            yield from sorted(self.unreached)

    def _visit(self, rows: list[int], depth: int) -> None:
        self.effort -= len(rows) + 1
        if self.unreached.isdisjoint(rows):
            return
        if depth == len(self.spanned):
            ranked = rows_by((self._specificity(row), row) for row in rows)
            self.unreached.difference_update(ranked[max(ranked)])
            return
        column, domain = self.spanned[depth]
        for _, matching in slices(column, rows, domain):
            self._visit(matching, depth + 1)
            if self.effort < 0 or not self.unreached:
                return

    def _specificity(self, row: int) -> tuple[int, ...]:
        return tuple(
            0 if column[row] is None else len(column[row]) if key.match == "prefix" else 1
            for key, column in self.selecting
        )


def _wider(key: Key, cell: Any) -> set[Any]:
    """The cells that match everything that this one does."""
    shorter = (cell[:length] for length in range(1, min(len(cell), 100))) if key.match == "prefix" and cell else ()
    return {None, cell, *shorter}
