"""Lowers the search for a table's row. Each key is read as a small code, and the codes then lead down a trie."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rating_engine.plan.schema import Key
from rating_engine.plan.values import WILDCARD, Interval, fold
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.graph import Graph, Node
from rating_engine.scoring.compiler.texts import ordinals, positions
from rating_engine.scoring.numbers import Reals, Words


class KeyCodes(NamedTuple):
    """A key's cells as codes. Row i matches the codes from first[i] up to stop[i]; a higher rank is more specific."""

    match: str
    texts: tuple[str, ...]  # the codes of a text key
    numbers: Reals  # the values of an exact key, or the edges between a range key's codes
    boundaries: Reals  # the numbers as written, at which the match changes
    first: Words
    stop: Words
    rank: Words

    @property
    def codes(self) -> int:
        return len(self.texts) + len(self.numbers) + 1

    def matched(self) -> Reals:
        """Each code itself, or NaN if no row could match it."""
        depth = np.bincount(self.first, minlength=self.codes + 1) - np.bincount(self.stop, minlength=self.codes + 1)
        return np.where((np.cumsum(depth)[:-1] > 0) | (self.rank == 0).any(), np.arange(self.codes), math.nan)


def key_codes(key: Key) -> KeyCodes:
    cells = tuple(dict.fromkeys(key.cells))
    cell_of_row = positions(key.cells, cells)
    named = [cell for cell in cells if cell != WILDCARD]
    texts: tuple[str, ...] = ()
    numbers = boundaries = np.empty(0)
    rank = np.ones(len(named), np.int64)
    if key.type == "text":
        named = [fold(cell) for cell in named] if key.match == "prefix" else named
        texts = tuple(dict.fromkeys(named))
        first = positions(named, texts)
        rank = np.array([len(cell) for cell in named], np.int64) if key.match == "prefix" else rank
    elif key.match == "range":
        intervals = [Interval.read(cell, key.type) for cell in named]
        spans = np.array([interval.span(key.type) for interval in intervals], np.float64).reshape(-1, 2)
        numbers = np.unique(spans[np.isfinite(spans)])
        boundaries = np.array([interval[:2] for interval in intervals]).ravel() if key.type == "number" else numbers
        first = np.searchsorted(numbers, spans[:, 0], "right")
        stop = np.where(spans[:, 1] == math.inf, len(numbers) + 1, np.searchsorted(numbers, spans[:, 1], "right"))
    else:
        numbers, first = np.unique(ordinals(named, key.type), return_inverse=True)
        boundaries = numbers
    per_cell = [first, stop if key.match == "range" else first + 1, rank]
    if len(named) < len(cells):
        per_cell = [np.insert(values, cells.index(WILDCARD), 0) for values in per_cell]
    return KeyCodes(key.match, texts, numbers, boundaries, *(values[cell_of_row] for values in per_cell))


class Groups(NamedTuple):
    """The sets of rows that the keys can select. `selected` is a set's number, or `sets` for none."""

    selected: Node
    sets: int
    rows: Words  # the members of every set,
    group: Words  # and the set that each is in


def locate(graph: Graph, cell: Node, cells: int, bounds: Words, exact: bool) -> Node:
    """For exact bounds, the cell's position among them or their number; else how many are at or below it."""
    if cells > 8 * len(bounds) + 4096:
        return graph.add((op.Find if exact else op.Search)(bounds.astype(np.float64)), cell)
    if not exact:
        return graph.pick(cell, np.searchsorted(bounds, np.arange(cells), "right"))
    places = np.full(cells, len(bounds))
    places[bounds] = np.arange(len(bounds))
    return graph.pick(cell, places)


def select_rows(graph: Graph, size: int, keys: Sequence[KeyCodes], codes: Sequence[Node]) -> Groups:
    """One trie for each pattern of wildcards and prefix lengths. The most specific gets the lowest set numbers."""
    pattern = np.zeros(size, np.int64)
    for key in keys:
        if key.rank.min() < key.rank.max():
            pattern = np.unique(pattern * (key.rank.max() + 1) + key.rank, return_inverse=True)[1]
    order = np.argsort(-pattern, kind="stable")
    tries = [_trie(graph, rows, keys, codes) for rows in np.split(order, np.flatnonzero(np.diff(pattern[order])) + 1)]
    used = [np.unique(state, return_inverse=True) for _, _, _, state in tries]
    total, start = sum(len(states) for states, _ in used), 0
    selected, groups = None, []
    for (node, count, _, _), (states, group) in zip(tries, used, strict=True):
        numbers = np.full(count, total)
        numbers[states] = start + np.arange(len(states))
        found = graph.pick(node, numbers)
        selected = graph.add(op.MINIMUM, selected, found) if selected else found
        groups.append(start + group)
        start += len(states)
    assert selected
    for key, code in zip(keys, codes, strict=True):
        if not key.rank.any():  # a wildcard still needs a value
            selected = graph.add(op.AFTER, code, selected)
    return Groups(selected, total, np.concatenate([rows for _, _, rows, _ in tries]), np.concatenate(groups))


def _trie(graph: Graph, rows: Words, keys: Sequence[KeyCodes], codes: Sequence[Node]) -> tuple[Node, int, Words, Words]:
    """The node of the final state, the number of states, and each row with its state."""
    node, count, state = None, 1, np.zeros(len(rows), np.int64)
    # Ranges go last: one that spans several of its neighbours' edges is repeated for each.
    for key, code in sorted(zip(keys, codes, strict=True), key=lambda pair: pair[0].match == "range"):
        rank = int(key.rank[rows[0]])
        if not rank:
            continue
        if key.match == "prefix":
            starts = [text[:rank] if len(text) >= rank else "" for text in key.texts]
            code = graph.pick(code, np.append(positions(starts, key.texts), len(key.texts)))
        cell = graph.cell([node, code], [count, key.codes]) if node else code
        first, stop = state * key.codes + key.first[rows], state * key.codes + key.stop[rows]
        exact = key.match != "range"
        bounds = np.unique(first if exact else np.append(first, stop))
        node, count = locate(graph, cell, count * key.codes, bounds, exact), len(bounds) + 1
        state = np.searchsorted(bounds, first, "left" if exact else "right")
        if not exact:
            widths = np.searchsorted(bounds, stop, "right") - state
            graph.reserve(8 * int(widths.sum()))
            rows = np.repeat(rows, widths)
            state = np.repeat(state - (np.cumsum(widths) - widths), widths) + np.arange(len(rows))
    return node or graph.constant(0), count, rows, state
