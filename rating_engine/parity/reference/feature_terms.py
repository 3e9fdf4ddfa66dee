"""The effect of a forest, by walking down each tree, and of a network, layer by layer."""

import ast
import math
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.special import expit

from rating_engine.parity.reference.arithmetic import exact
from rating_engine.parity.reference.bases import AxisBasis
from rating_engine.parity.reference.outline import Outline
from rating_engine.parity.reference.scope import Scope, every
from rating_engine.plan.schema import Axis, Feature, Forest, Levels, Network

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "logistic": expit,
    "x_log_x": lambda x: x * np.log(np.where(x > 0, x, 1.0)),
}


class _FeatureReader:
    def __init__(self, feature: Feature, each: str, outline: Outline, kind: str) -> None:
        self.of = outline.parse(feature.of)
        self.levels = AxisBasis(Axis(of=feature.of, levels=Levels(values=feature.levels)), kind)
        self.has_levels = bool(feature.levels)
        self.may_be_missing = list(outline.named_routes(self.of, each)) if feature.optional else []

    def value(self, scope: Scope) -> Any:
        """A number, a level's index, or None if it is missing."""
        if missing := scope.absent(self.may_be_missing):
            for name in missing:
                scope.note_input("default", f"took the rule for a missing value in {scope.owner}", name)
            return None
        value = scope.value(self.of)
        if not self.has_levels:
            return value
        row = self.levels.row(value)
        if row.refusal:
            raise scope.refuse(row.refusal, f"{ast.unparse(self.of)} is not a level in {scope.owner}", self.of)
        return next(iter(row.weights))


class FeatureTermReader:
    def __init__(self, term: Forest | Network, each: str, outline: Outline, type_of: Callable[[str, str], str]) -> None:
        self._term = term
        self._features = [_FeatureReader(one, each, outline, type_of(one.of, each)) for one in term.features]
        trees = term.trees if isinstance(term, Forest) else ()
        self._level_starts = cache(lambda tree: [0, *accumulate(trees[tree].level_counts or trees[tree].features)])

    def effect(self, scope: Scope) -> float:
        values = every(lambda feature: feature.value(scope), self._features)
        effect = self._leaves(self._term, values) if isinstance(self._term, Forest) else _last_unit(self._term, values)
        if not math.isfinite(effect):
            read = ast.Tuple([feature.of for feature in self._features])
            raise scope.refuse("undefined", f"term {self._term.name} has no finite value", read)
        return effect

    def _leaves(self, forest: Forest, values: list[Any]) -> float:
        total = 0.0
        for number, tree in enumerate(forest.trees):
            node, splits = 0, len(tree.features)
            while node < splits:
                value = values[tree.features[node]]
                if value is None:
                    left = node in tree.missing_left
                elif forest.features[tree.features[node]].levels:
                    starts = self._level_starts(number)
                    left = value in tree.levels[starts[node] : starts[node + 1]]
                elif isinstance(value, float):  # doubles are in the same order as their shortest decimals
                    left = value <= tree.thresholds[node]
                else:
                    left = exact(value) <= exact(tree.thresholds[node])
                node = tree.left[node] if left else tree.right[node]
            total += tree.leaves[node - splits]
        return total


def _last_unit(network: Network, values: list[Any]) -> float:
    inputs: Any = []
    for feature, value in zip(network.features, values, strict=True):
        if feature.levels:
            inputs += [float(value == index) for index in range(len(feature.levels))]
        else:
            inputs.append(float(value or 0))
        inputs += [float(value is None)] * feature.optional
    with np.errstate(all="ignore"):
        for layer in network.layers:
            sums = np.array(layer.biases)
            for value, weights in zip(inputs, np.reshape(layer.weights, (len(inputs), -1)), strict=True):
                sums = sums + value * weights
            if not np.isfinite(sums).all():
                return math.nan
            inputs = _ACTIVATIONS[layer.activation](sums)
    return float(inputs[0])
