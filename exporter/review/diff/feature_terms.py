"""What changed between two versions of a forest or network, in a few remarks."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from itertools import islice, takewhile

import numpy as np

from exporter.analysis.plans import listed
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.schema import Forest, Model, Network, Tree
from rating_engine.plan.summary import describe_feature_term
from rating_engine.plan.wording import counted


def remarks_on(old: Forest | Network, new: Forest | Network, had: Collection[str], has: Collection[str]) -> list[str]:
    """`had` and `has` are the inputs that each version reads."""
    before, after = describe_feature_term(old), describe_feature_term(new)
    remarks = [f"was {before}, now {after}"] if before != after else []
    for words, own, others in (("now reads", has, had), ("no longer reads", had, has)):
        if moved := [path for path in own if path not in others]:
            remarks.append(f"{words} {listed(moved)}")
    if set(had) == set(has) and {f.of for f in old.features} != {f.of for f in new.features}:
        remarks.append("its features are worked out differently from the same inputs")
    remarks += _features(old, new)
    if isinstance(old, Forest) and isinstance(new, Forest):
        remarks += _trees(old, new)
    elif isinstance(old, Network) and isinstance(new, Network):
        remarks += _layers(old, new)
    return remarks


def splits_by_input(analysis: Analysis, model: Model, term: Forest | Network) -> dict[str, int]:
    """Every input that the term reads. A split on a feature of several inputs counts for each."""
    trees = term.trees if isinstance(term, Forest) else ()
    splits, counts = Counter(index for tree in trees for index in tree.features), Counter[str]()
    for index, feature in enumerate(term.features):
        for path in analysis.inputs_of(feature.of, model.each):
            counts[path] += splits[index]
    return counts


def _features(old: Forest | Network, new: Forest | Network) -> Iterator[str]:
    before, after = ({feature.of: feature for feature in term.features} for term in (old, new))
    for of, a, b in ((of, before[of], feature) for of, feature in after.items() if of in before):
        if bool(a.levels) != bool(b.levels):
            yield f"{of} is now read as {'levels' if b.levels else 'a number'}"
        else:
            for verb, ours, theirs in (("gains", b, a), ("loses", a, b)):
                if levels := sorted(set(ours.levels) - set(theirs.levels)):
                    yield f"{of} {verb} the levels {listed(levels, 6)}"
        if a.optional != b.optional:
            yield f"a missing {of} is now {'priced' if b.optional else 'refused'}"


def _trees(old: Forest, new: Forest) -> Iterator[str]:
    pairs = list(zip(old.trees, new.trees, strict=False))
    alike = [_splits(old, a) == _splits(new, b) for a, b in pairs]
    same = [splits and a.leaves == b.leaves for splits, (a, b) in zip(alike, pairs, strict=True)]
    if all(same) and len(old.trees) == len(new.trees):
        yield "the trees are the same"
    elif all(same):
        extra = len(new.trees) - len(old.trees)
        yield f"{counted(abs(extra), 'tree')} {'added at' if extra > 0 else 'cut from'} the end, and the rest the same"
    else:
        first = len(list(takewhile(bool, same))) + 1
        yield f"trees that differ: {same.count(False):,} of {len(pairs):,}, starting at tree {first:,}"
        if all(alike):
            largest = max(np.abs(np.subtract(b.leaves, a.leaves)).max() for a, b in pairs)
            yield f"their splits are the same, and a leaf moves by up to {largest:.4g} on the link scale"
    if old.tolerance != new.tolerance:
        yield f"tolerance {old.tolerance:.3g} → {new.tolerance:.3g}"


def _splits(forest: Forest, tree: Tree) -> Hashable:
    """With features and levels by name, since a refit may number them differently."""
    features, levels = [forest.features[index] for index in tree.features], iter(tree.levels)
    counts = tree.level_counts or (0,) * len(features)
    tests = tuple(
        (feature.of, frozenset(feature.levels[at] for at in islice(levels, count)) if feature.levels else threshold)
        for feature, count, threshold in zip(features, counts, tree.thresholds, strict=True)
    )
    return tests, tree.left, tree.right, frozenset(tree.missing_left)


def _layers(old: Network, new: Network) -> Iterator[str]:
    before, after = ([layer.activation for layer in term.layers] for term in (old, new))
    if before != after:
        yield f"activations {', '.join(before)} → {', '.join(after)}"
    if old.features != new.features or describe_feature_term(old) != describe_feature_term(new):
        yield "its inputs or units differ, so the weights cannot be compared"
        return
    a, b = (np.concatenate([layer.weights + layer.biases for layer in term.layers]) for term in (old, new))
    if changed := np.count_nonzero(a != b):
        yield f"weights and biases that differ: {changed:,} of {len(a):,}, by up to {np.abs(b - a).max():.4g}"
