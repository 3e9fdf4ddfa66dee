"""From any library's trees to a plan's forest, whose splits ask only if a double is at or below a threshold."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from exporter.errors import ExportError
from exporter.recovery.terms import Floats
from rating_engine.plan.limits import MAX_TREE_DEPTH
from rating_engine.plan.schema import Feature, Forest, Tree

Numbers = NDArray[np.int64]
# For a frame like the data and some of the trees: where each row ends in each of them.
Reached = Callable[[pd.DataFrame, range], ArrayLike]


class Column(NamedTuple):
    """One of the columns that a library's trees split on."""

    feature: Feature
    codes: Sequence[float] = ()  # the library's number for each of the feature's levels
    narrowed_to: Any = None  # such as np.float32, if values are rounded before they are compared


@dataclass(frozen=True)
class FittedTree:
    """Each array has an entry for every node, in any order but with the root first. A leaf's `left` is negative."""

    left: ArrayLike
    right: ArrayLike
    columns: ArrayLike
    thresholds: ArrayLike  # on a column with levels, these are compared with the codes
    values: ArrayLike  # a leaf's, on the link scale
    missing_left: ArrayLike = False
    codes_left: Mapping[int, Collection[float]] = field(default_factory=dict)  # by node, in place of a threshold


class FittedForest(NamedTuple):
    forest: Forest
    leaves: Callable[[pd.DataFrame, range], Numbers]  # the library's own, as the forest numbers them
    # For each feature whose last digits are not the library's: how far from a threshold both surely take one side.
    rounded: Mapping[int, float] = {}


def fitted_forest(
    trees: Sequence[FittedTree],
    columns: Mapping[int, Column],
    reached: Reached,
    *,
    ties_go_left: bool = True,
    adds_in_float32: bool = False,
    name: str = "trees",
) -> FittedForest:
    """`columns` holds at least those that are split on. `reached` gives node numbers, and is not called yet."""
    if not columns:
        raise ExportError("no tree has a split, so the model gives every policy the same answer; fit it again")
    made, leaf_numbers = [], []
    for number, tree in enumerate(trees):
        try:
            own, leaves = _tree(tree, columns, ties_go_left)
        except ValueError as error:
            raise ExportError(f"tree {number} cannot be exported: {error}") from None
        made.append(own)
        leaf_numbers.append(leaves)
    starts, numbers = np.cumsum([0, *map(len, leaf_numbers)]), np.concatenate(leaf_numbers)
    forest = Forest(
        name=name,
        features=tuple(column.feature for column in columns.values()),
        trees=tuple(made),
        tolerance=(len(trees) + 4) * 2.0**-24 if adds_in_float32 else 0.0,  # each sum, the offset and the base score
    )

    def leaves_of(frame: pd.DataFrame, some: range) -> Numbers:
        nodes = np.asarray(reached(frame, some), np.int64).reshape(len(frame), len(some))
        return np.asarray(numbers[starts[some.start : some.stop] + nodes])

    return FittedForest(forest, leaves_of)


def _tree(tree: FittedTree, columns: Mapping[int, Column], ties_go_left: bool) -> tuple[Tree, Numbers]:
    """The tree, and each node's number among its leaves."""
    left, right = np.asarray(tree.left, np.int64), np.asarray(tree.right, np.int64)
    nodes = from_the_top(left, right)
    splits, leaves = nodes[left[nodes] >= 0], nodes[left[nodes] < 0]
    numbers = np.full(len(left), -1)
    numbers[np.append(splits, leaves)] = np.arange(len(nodes))
    on, given = np.asarray(tree.columns, np.int64)[splits], np.asarray(tree.thresholds, float)[splits]
    values = np.asarray(tree.values, float)[leaves]
    if not np.isfinite(values).all():
        raise ValueError("a leaf is not a finite number")

    features, thresholds = np.zeros(len(splits), np.int64), np.zeros(len(splits))
    missing_left, levels = np.broadcast_to(tree.missing_left, left.shape)[splits].astype(bool), {}
    positions = {key: position for position, key in enumerate(columns)}
    for key in np.unique(on).tolist():
        if key not in columns:
            raise ValueError(f"it splits on column {key}, which the model does not have")
        column, own = columns[key], np.flatnonzero(on == key)
        features[own] = positions[key]
        missing_left[own] &= column.feature.optional
        limits = highest_on_the_left(given[own], column.narrowed_to, ties_go_left)
        if not column.feature.levels:
            if np.isnan(limits).any() or not tree.codes_left.keys().isdisjoint(splits[own].tolist()):
                raise ValueError(f"a split on the number {column.feature.of} has no threshold")
            thresholds[own] = limits
            continue
        codes = np.asarray(column.codes)
        for split, limit in zip(own.tolist(), limits, strict=True):
            listed = tree.codes_left.get(int(splits[split]))
            levels[split] = np.flatnonzero(codes <= limit if listed is None else np.isin(codes, list(listed))).tolist()
    made = Tree(
        features=features.tolist(),
        thresholds=thresholds.tolist(),
        left=numbers[left[splits]].tolist(),
        right=numbers[right[splits]].tolist(),
        missing_left=tuple(np.flatnonzero(missing_left).tolist()),
        level_counts=tuple(len(levels.get(split, ())) for split in range(len(splits) if levels else 0)),
        levels=tuple(level for split in sorted(levels) for level in levels[split]),
        leaves=values.tolist(),
    )
    return made, numbers - len(splits)


def from_the_top(left: Numbers, right: Numbers) -> Numbers:
    """The nodes that can be reached, parents first."""
    layers, visits = [np.zeros(1, np.int64)], np.zeros(len(left), np.int64)
    while len(nodes := layers[-1]):
        if nodes.min() < 0 or nodes.max() >= len(left):
            raise ValueError("a split has a child that is not in the tree")
        np.add.at(visits, nodes, 1)
        if visits[nodes].max() > 1:
            raise ValueError("it has a cycle, or a node with two parents")
        if len(layers) > MAX_TREE_DEPTH + 1:
            raise ValueError(f"it is deeper than the limit of {MAX_TREE_DEPTH:,}")
        splits = nodes[left[nodes] >= 0]
        layers.append(np.column_stack([left[splits], right[splits]]).ravel())
    return np.concatenate(layers)


def highest_on_the_left(thresholds: Floats, narrowed_to: Any, ties_go_left: bool) -> Floats:
    """Rounding keeps numbers in order, so the doubles that go left always end at one of them."""
    with np.errstate(over="ignore", invalid="ignore"):
        highest = thresholds if ties_go_left else np.nextafter(thresholds, -np.inf)
        if narrowed_to:
            kind = np.dtype(narrowed_to).type
            last = highest.astype(kind)
            last = np.where(last > highest, np.nextafter(last, kind(-np.inf)), last)
            # An infinity takes the place of the first power of two that the type cannot hold.
            end = 2.0 ** np.finfo(kind).maxexp
            below, above = (one.astype(float).clip(-end, end) for one in (last, np.nextafter(last, kind(np.inf))))
            halfway = (below + above) / 2
            rounded = np.where(halfway.astype(kind) == last, halfway, np.nextafter(halfway, -np.inf))
            highest = np.where(last == np.inf, np.inf, rounded)
    return np.asarray(highest.clip(-sys.float_info.max, sys.float_info.max))
