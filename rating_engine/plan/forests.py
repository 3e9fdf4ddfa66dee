"""A forest's trees joined into arrays, so that a million splits can be checked and compiled at once."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rating_engine.plan.schema import Tree


class Splits:
    """The splits of all the trees, numbered in turn. The lengths of each tree's lists must agree."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.counts = np.array([len(tree.features) for tree in trees], np.int64)
        self.starts = np.cumsum(self.counts) - self.counts
        self.trees = np.repeat(np.arange(len(trees)), self.counts)
        self.features = _joined(tree.features for tree in trees)
        self.thresholds = _joined((tree.thresholds for tree in trees), np.float64)
        self.leaves = _joined((tree.leaves for tree in trees), np.float64)
        # As each tree numbers its own nodes.
        self.children = np.column_stack([_joined(tree.left for tree in trees), _joined(tree.right for tree in trees)])
        self.missing_left = np.zeros(len(self.trees), bool)
        firsts = np.repeat(self.starts, [len(tree.missing_left) for tree in trees])
        self.missing_left[firsts + _joined(tree.missing_left for tree in trees)] = True
        # Each level that goes left, and its split.
        self.levels = _joined(tree.levels for tree in trees)
        level_counts = _joined(tree.level_counts or (0,) * len(tree.features) for tree in trees)
        self.level_splits = np.repeat(np.arange(len(self.trees)), level_counts)

    def joined_children(self) -> NDArray[np.int64]:
        """For each split, its left and right child: a split's number here, or the complement (~) of a leaf's."""
        trees = self.trees[:, None]
        counts, starts = self.counts[trees], self.starts[trees]
        leaves = starts + trees + self.children - counts
        return np.asarray(np.where(self.children < counts, starts + self.children, ~leaves))


def _joined(lists: Iterable[Sequence[float]], kind: Any = np.int64) -> NDArray[Any]:
    return np.fromiter(chain.from_iterable(lists), kind)
