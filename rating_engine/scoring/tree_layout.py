"""The part of the layout that makes the kernel's tables for forests and networks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.kernel import networks, trees
from rating_engine.scoring.kernel.vectors import LANES, UNITS
from rating_engine.scoring.numbers import Bytes, Words

MAX_WALKED_CODES = 2**15  # rows times columns
MAX_SWEPT_LEAVES = 256  # a leaf's number is a byte
MAX_BYTE_COLUMNS = 2**15  # 8 MiB for each thread
MAX_SWEPT_LEVELS = 2**27  # counted at each split
FEW_LEVELS = 64  # up to here a byte has a bit for each of 8 levels; beyond, a bit for each of 8 splits
_NEVER = 2**62


class Encoded(NamedTuple):
    routine: str
    tables: tuple[Words, ...]
    scratch: int


def encode(operation: op.Trees | op.Dense) -> Encoded:
    return _forest(operation) if isinstance(operation, op.Trees) else _network(operation)


def _network(network: op.Dense) -> Encoded:
    layers, widest = list[Words](), _rounded_up(len(network.sizes), UNITS)
    for weights, activation in network.layers:
        rows, units = weights.shape
        width = _rounded_up(units, UNITS)
        layers.append(np.array([rows - 1, width, units, networks.ACTIVATIONS.index(activation)]))
        layers.append(np.pad(weights, ((0, 0), (0, width - units))).ravel().view(np.int64))
        widest = max(widest, width)
    header = np.array([*network.sizes, len(network.layers), widest])
    return Encoded("network", (header, *layers), networks.BUFFERS * widest)


def _forest(forest: op.Trees) -> Encoded:
    header, columns = np.zeros(trees.HEADER, np.int64), len(forest.sizes)
    rows = min(trees.WALKERS, MAX_WALKED_CODES // columns)
    scratch, layers = 2 * trees.WALKERS + rows * columns, list(_splits_by_depth(forest))
    header[[trees.TREES, trees.WALK_ROWS, trees.FEWEST_SWEPT]] = len(forest.roots), rows, _NEVER
    arrays = _walk_tables(forest, layers)
    if _can_be_swept(forest):
        sweep = _Sweep(forest, layers)
        if sweep.byte_columns <= MAX_BYTE_COLUMNS:
            arrays += sweep.tables()
            header[[trees.FEWEST_SWEPT, trees.SYMMETRIC]] = sweep.fewest_rows(), sweep.symmetric
            header[trees.RECODING_COUNT] = len(sweep.recodings)
            scratch = max(scratch, (trees.GROUP + sweep.byte_columns) * LANES // 8)
    header[trees.SCRATCH] = scratch = _rounded_up(scratch, 8)
    header[trees.ROOTS :][: len(arrays)] = np.cumsum([trees.HEADER, *map(len, arrays[:-1])])
    return Encoded("forest", (header, *arrays), scratch)


def _rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _splits_by_depth(forest: op.Trees) -> Iterator[Words]:
    splits = forest.roots
    while len(splits):
        yield splits
        children = forest.children[splits].ravel()
        splits = children[children >= 0]


def _split_counts(forest: op.Trees) -> Words:
    return np.diff(forest.roots, append=len(forest.columns))


def _owners(forest: op.Trees) -> Words:
    """Each split's tree."""
    return np.repeat(np.arange(len(forest.roots)), _split_counts(forest))


def _walk_tables(forest: op.Trees, layers: list[Words]) -> list[Words]:
    """Each tree is laid out from the top down: its root, then the two children of each split."""
    owners, order = _owners(forest), np.concatenate(layers)
    order = order[np.argsort(owners[order], kind="stable")]
    lefts, places = np.empty_like(owners), np.empty_like(owners)
    lefts[order] = 2 * np.arange(len(order)) + owners[order] + 1
    children, is_leaf = np.column_stack([lefts, lefts + 1]), forest.children < 0
    places[forest.roots] = lefts[forest.roots] - 1
    places[forest.children[~is_leaf]] = children[~is_leaf]

    # Splits on numbers share one run of zeros and then ones, and each starts as far before the step as its rank says.
    step = _rounded_up(int(forest.sizes.max()), 64)
    lengths = np.where(forest.ranks < 0, forest.sizes[forest.columns], 0)
    firsts = np.where(forest.ranks < 0, 2 * step + np.cumsum(lengths) - lengths, step - 1 - forest.ranks)
    bits = np.full(_rounded_up(2 * step + int(lengths.sum()), 64) // 64, -1)
    bits[: step // 64] = 0
    left = firsts[forest.listed[:, 0]] + forest.listed[:, 1]
    np.bitwise_and.at(bits, left >> 6, ~(1 << (left & 63)))

    nodes = np.empty(len(owners) + len(forest.leaves), np.int64)
    fields = (is_leaf @ [1, 2]) << trees.IS_LEAF | (lefts - places) << trees.CHILD | firsts << trees.FIRST_BIT
    nodes[places] = forest.columns | fields
    nodes[children[is_leaf]] = forest.leaves.view(np.int64)[~forest.children[is_leaf]]
    return [places[forest.roots], nodes, bits]


def _can_be_swept(forest: op.Trees) -> bool:
    levels = forest.sizes[forest.columns[forest.ranks < 0]].sum()
    return bool(_split_counts(forest).max() < MAX_SWEPT_LEAVES and levels <= MAX_SWEPT_LEVELS)


class _Sweep:
    """Recodes the columns as bytes, and each split as tests of them. A row goes right if it passes any of those."""

    def __init__(self, forest: op.Trees, layers: list[Words]) -> None:
        self._forest, self._owners = forest, _owners(forest)
        self.recodings: list[tuple[int, int, Bytes]] = []  # a column, its lowest code, and up to 8 rows of bytes
        self.byte_columns = 0
        self._tests: list[Words] = [np.empty((0, 4), np.int64)]  # a split, a column of bytes, a mask, a byte to exceed
        for column in np.unique(forest.columns).tolist():
            splits = np.flatnonzero(forest.columns == column)
            (self._add_levels if forest.ranks[splits[0]] < 0 else self._add_number)(column, splits)
        self._number_leaves(layers)
        tests = np.vstack(self._tests)
        tests = tests[np.lexsort((self._depths[tests[:, 0]], self._owners[tests[:, 0]]))]
        shared = self._shared_by_depth(tests)
        self.symmetric, self._ordered = shared is not None, tests if shared is None else shared

    def _add_tests(self, splits: Words, columns: Words, masks: Words | Bytes | int, above: Words | int) -> None:
        """`columns` counts from the next column of bytes to be added."""
        self._tests.append(np.column_stack(np.broadcast_arrays(splits, self.byte_columns + columns, masks, above)))

    def _add_bytes(self, column: int, lowest: int, tables: Bytes) -> None:
        """Each row of `tables` makes a column, and has a byte for each code from the lowest."""
        self.recodings += [(column, lowest, tables[first : first + 8]) for first in range(0, len(tables), 8)]
        self.byte_columns += len(tables)

    def _add_number(self, column: int, splits: Words) -> None:
        """A byte tells 255 thresholds apart."""
        windows, ranks = np.divmod(self._forest.ranks[splits], 255)
        used, windows = np.unique(windows, return_inverse=True)
        self._add_tests(splits, windows, 255, ranks)
        for window in used.tolist():
            self._add_bytes(column, 255 * window, np.arange(256).astype(np.uint8)[None])

    def _add_levels(self, column: int, splits: Words) -> None:
        forest, size = self._forest, self._forest.sizes[column]
        listed = forest.listed[forest.columns[forest.listed[:, 0]] == column]
        right = np.ones((len(splits), size), bool)
        right[np.searchsorted(splits, listed[:, 0]), listed[:, 1]] = False
        masks = _packed(right, 1)
        if size <= FEW_LEVELS:
            rows, columns = np.nonzero(masks)
            self._add_tests(splits[rows], columns, masks[rows, columns], 0)
            tables = _packed(np.eye(size, dtype=bool), 0)
        else:
            _, firsts, which = np.unique(masks.view(f"V{masks.shape[1]}").ravel(), True, True)
            firsts, which = np.unique(firsts[which], return_inverse=True)  # in order of use, for the cache
            self._add_tests(splits, which // 8, 1 << which % 8, 0)
            tables = _packed(right[firsts], 0)
        self._add_bytes(column, 0, tables)

    def _number_leaves(self, layers: list[Words]) -> None:
        """From left to right in each tree."""
        children = self._forest.children
        below, self._firsts = np.ones_like(children), np.zeros_like(children)  # for each child: its leaves, its first
        self._depths = np.zeros(len(children), np.int64)
        for splits in reversed(layers):
            below[splits] = np.where(children[splits] < 0, 1, below[children[splits].clip(0)].sum(axis=2))
        for depth, splits in enumerate(layers):
            self._depths[splits] = depth
            self._firsts[splits, 1] = self._firsts[splits, 0] + below[splits, 0]
            inner = children[splits] >= 0
            self._firsts[children[splits][inner], 0] = self._firsts[splits][inner]

    def _shared_by_depth(self, tests: Words) -> Words | None:
        """One of each test, if every tree is full and has the same split all across each depth."""
        heights = np.maximum.reduceat(self._depths, self._forest.roots) + 1
        if heights.max() > 8 or (_split_counts(self._forest) + 1 != 1 << heights).any():
            return None
        splits, columns, masks, above = tests.T
        keys = (self._owners[splits] * 8 + self._depths[splits] << 40) + (columns << 16) + (masks << 8) + above
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        return tests[firsts] if (counts == 1 << self._depths[splits[firsts]]).all() else None

    def fewest_rows(self) -> int:
        """From which a sweep beats a walk: a test of a whole vector takes about as long as two steps of one walker."""
        steps = np.maximum.reduceat(self._depths, self._forest.roots) / 2 + 2
        return 2 + int(2 * len(self._ordered) / steps.sum())

    def tables(self) -> list[Words]:
        forest, count = self._forest, len(self._forest.roots)
        recoded = [(1 << 8 * np.arange(len(tables))) @ tables for _, _, tables in self.recodings]
        recodings = [
            (column, lowest, lowest + tables.shape[1] - 1, start, len(tables))
            for (column, lowest, tables), start in zip(self.recodings, np.cumsum([0, *map(len, recoded)]), strict=False)
        ]

        splits, columns, masks, above = self._ordered.T
        first, first_on_right = self._firsts[splits].T
        tests = masks | above << 8 | first << 16 | (first_on_right - first) << 24 | columns * LANES << 32
        padded = _rounded_up(count, trees.GROUP)
        test_starts = np.searchsorted(self._owners[splits], np.arange(padded + 1))

        leaf_starts = np.append(forest.roots + np.arange(count), np.full(padded - count, len(forest.leaves)))
        leaves, is_leaf = np.zeros(len(forest.leaves) + 1), forest.children < 0
        leaves[(leaf_starts[self._owners, None] + self._firsts)[is_leaf]] = forest.leaves[~forest.children[is_leaf]]
        return [np.ravel(recodings), np.concatenate(recoded), tests, test_starts, leaf_starts, leaves.view(np.int64)]


def _packed(bits: NDArray[np.bool_], axis: int) -> Bytes:
    return np.packbits(bits, axis=axis, bitorder="little")
