"""Faults in the shapes of a model's forests and networks. The kernel trusts whatever passes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rating_engine.errors import Fault
from rating_engine.plan import limits
from rating_engine.plan.forests import Splits
from rating_engine.plan.schema import Forest, Model, Network, Tree
from rating_engine.plan.wording import counted, repeated


def feature_term_faults(model: Model, path: str) -> Iterator[Fault]:
    taken = {term.name for term in model.terms}
    for within, term in model.feature_terms.items():
        place = f"{path}.{within}"
        if not term.name.strip():
            yield Fault(f"{place}.name", "is required")
        elif term.name in taken:
            yield Fault(f"{place}.name", f"{term.name!r} is the name of another term")
        taken.add(term.name)
        if not 1 <= len(term.features) <= limits.MAX_FEATURES:
            cause = f"must hold 1 to {limits.MAX_FEATURES:,} features, not {len(term.features):,}"
            yield Fault(f"{place}.features", cause)
            continue
        for index, feature in enumerate(term.features):
            yield from repeated(f"{place}.features[{index}].levels[{{}}]", feature.levels, "level")
        yield from _forest_faults(term, place) if isinstance(term, Forest) else _network_faults(term, place)


def _forest_faults(forest: Forest, path: str) -> Iterator[Fault]:
    if forest.tolerance < 0:
        yield Fault(f"{path}.tolerance", "cannot be negative")
    if not forest.trees:
        yield Fault(f"{path}.trees", "needs at least one tree")
        return
    lengths = [f for index, tree in enumerate(forest.trees) for f in _length_faults(tree, f"{path}.trees[{index}]")]
    if lengths:
        yield from lengths
    elif fault := next(_split_faults(forest, path), None):  # each test there relies on those before it
        yield fault


def _length_faults(tree: Tree, path: str) -> Iterator[Fault]:
    splits = len(tree.features)
    needs = {"thresholds": splits, "left": splits, "right": splits, "leaves": splits + 1}
    needs |= {"level_counts": splits} if tree.level_counts else {}
    for field, needed in needs.items():
        if (count := len(getattr(tree, field))) != needed:
            cause = f"has {counted(count, 'value')}, but a tree of {counted(splits, 'split')} needs {needed:,}"
            yield Fault(f"{path}.{field}", cause)
    if len(tree.levels) != (needed := sum(tree.level_counts)):
        yield Fault(f"{path}.levels", f"has {counted(len(tree.levels), 'value')}, but level_counts add to {needed:,}")
    if tree.missing_left and (last := max(tree.missing_left)) >= splits:
        yield Fault(f"{path}.missing_left", f"holds {last:,}, but the tree has {counted(splits, 'split')}")
    if len(tree.leaves) > limits.MAX_TREE_LEAVES:
        yield Fault(f"{path}.leaves", f"has {len(tree.leaves):,} leaves; the limit is {limits.MAX_TREE_LEAVES:,}")
    if max(map(abs, tree.leaves), default=0) > limits.MAX_LEAF:
        yield Fault(f"{path}.leaves", f"holds a value beyond the limit of {limits.MAX_LEAF:g} in size")


def _split_faults(forest: Forest, path: str) -> Iterator[Fault]:
    splits = Splits(forest.trees)
    starts, counts = splits.starts[splits.trees], splits.counts[splits.trees]
    own = np.arange(len(starts)) - starts

    def first(wrong: NDArray[np.bool_], field: str, cause: str) -> Iterator[Fault]:
        for split in np.flatnonzero(wrong)[:1]:
            yield Fault(f"{path}.trees[{splits.trees[split]}].{field}[{own[split]}]", cause)

    def marked(chosen: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.bincount(chosen, minlength=len(own)) > 0

    last = len(forest.features) - 1
    yield from first(splits.features > last, "features", f"is past the forest's last feature, which is {last:,}")
    sides = list(zip(("left", "right"), splits.children.T, strict=True))
    for side, child in sides:
        yield from first(child > 2 * counts, side, "is past the tree's last node")
        yield from first(child <= own, side, "must be a later node than its split, so that the tree has no cycle")
    parents = np.bincount((splits.children + 2 * starts[:, None]).ravel())
    for side, child in sides:
        yield from first(parents[child + 2 * starts] > 1, side, "is a node that is a child more than once")
    too_deep = _depths(splits) >= limits.MAX_TREE_DEPTH
    yield from first(too_deep, "features", f"is a split beyond the limit of {limits.MAX_TREE_DEPTH:,} deep")

    levels = np.array([len(feature.levels) for feature in forest.features])[splits.features]
    yield from first((levels > 0) & (splits.thresholds != 0), "thresholds", "must be 0, as its feature has levels")
    unknown = marked(splits.level_splits[splits.levels >= levels[splits.level_splits]])
    yield from first(unknown, "level_counts", "counts a level that the split's feature does not have")
    if (total := int(levels.sum())) > limits.MAX_SPLIT_LEVELS:
        cause = f"part {total:,} levels, counted at each split; the limit is {limits.MAX_SPLIT_LEVELS:,}"
        yield Fault(f"{path}.trees", cause)


def _depths(splits: Splits) -> NDArray[np.int64]:
    """The splits above each, counted at least as far as the limit. Each round doubles how far up a split can see."""
    children, numbers = splits.joined_children(), np.arange(len(splits.trees))
    above = numbers.copy()
    above[children[children >= 0]] = np.nonzero(children >= 0)[0]
    depths: NDArray[np.int64] = (above != numbers).astype(np.int64)
    for _ in range(limits.MAX_TREE_DEPTH.bit_length()):
        depths, above = depths + depths[above], above[above]
    return depths


def _network_faults(network: Network, path: str) -> Iterator[Fault]:
    if not 1 <= (count := len(network.layers)) <= limits.MAX_NETWORK_LAYERS:
        yield Fault(f"{path}.layers", f"must hold 1 to {limits.MAX_NETWORK_LAYERS} layers, not {count:,}")
        return
    inputs = sum(feature.size for feature in network.features)
    for index, layer in enumerate(network.layers):
        place, units = f"{path}.layers[{index}]", len(layer.biases)
        if index == len(network.layers) - 1 and units != 1:
            yield Fault(f"{place}.biases", f"has {counted(units, 'value')}, but the last layer has one unit")
        elif not 1 <= units <= limits.MAX_UNITS:
            yield Fault(f"{place}.biases", f"must hold 1 to {limits.MAX_UNITS:,} values, not {units:,}")
        elif len(layer.weights) != inputs * units:
            needed = f"{counted(inputs, 'input')} to {counted(units, 'unit')} need {inputs * units:,}"
            yield Fault(f"{place}.weights", f"has {counted(len(layer.weights), 'value')}, but {needed}")
        inputs = units
