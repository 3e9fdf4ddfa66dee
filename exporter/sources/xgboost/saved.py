"""XGBoost's model, in JSON or UBJSON. It is read here first, since the library's own reader trusts a damaged file."""

import json
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exporter.errors import ExportError
from exporter.recovery.terms import Floats
from exporter.recovery.trees import Numbers, from_the_top
from exporter.sources.boosters import reading_part
from exporter.sources.xgboost.ubjson import read_ubjson

_MAX_COLUMNS = 1_000_000
_MAX_CODE = 2**24  # XGBoost holds a code in float32
_STRAY_SPLITS = 0.002  # the share of a column's splits that rounding may turn, where no value was missing
_NODE_FIELDS = ("left_children", "right_children", "parents", "split_indices", "default_left", "split_type")


class SavedTree(NamedTuple):
    """Each array has an entry for every node, including any that were pruned."""

    splits: Numbers  # the nodes that can be reached and are not leaves
    left: Numbers
    right: Numbers
    columns: Numbers
    conditions: Floats  # a split's threshold, or a leaf's value
    missing_left: NDArray[np.bool_]
    codes_right: dict[int, list[int]]
    root_weight: float  # the step that the tree would take if it had no split
    longest_step: float  # of any node


class SavedCategories(NamedTuple):
    """Numbers, or else text in UTF-8 with the place at which each category starts."""

    values: list[Any]
    offsets: list[int] | None


class SavedModel:
    def __init__(self, content: bytes) -> None:
        with reading_part("XGBoost", "its encoding"):
            binary = content.startswith(b"{L")
            document = read_ubjson(content) if binary else json.loads(content)
            self.content = content if binary else json.dumps(document, ensure_ascii=False).encode()
        with reading_part("XGBoost", "its heading"):
            model, trees = self._heading(document["learner"])
            estimated = document["learner"]["learner_model_param"].get("boost_from_average") == "1"
            self.base_score_is_mean = estimated and document["version"][0] >= 3
            self.base_score_is_chosen = not estimated and self.base_score not in (0, 0.5, 1)
        with reading_part("XGBoost", "its categories"):
            self.categories = _categories(model.get("cats", {}), self.width)
        self.trees: list[SavedTree] = []
        for number, tree in enumerate(trees):
            with reading_part("XGBoost", f"tree {number}"):
                self.trees.append(_tree(tree, number, self.width, self.categorical))

    def met_missing(self) -> list[int]:
        """The columns that had missing values in fitting. Nearly all of any other's splits send them one way."""
        on = np.concatenate([tree.columns[tree.splits] for tree in self.trees])
        goes_left = np.concatenate([tree.missing_left[tree.splits] for tree in self.trees])
        left, right = (np.bincount(on[side], minlength=self.width) for side in (goes_left, ~goes_left))
        is_mixed = np.minimum(left, right) > _STRAY_SPLITS * (left + right)
        return sorted({*np.flatnonzero(is_mixed).tolist()} - self.categorical)

    def _heading(self, learner: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
        sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
        if booster["name"] == "gblinear":
            raise ExportError("booster='gblinear' makes no trees; refit it as a GLM with glum or scikit-learn")
        if (outputs := max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))) > 1:
            raise ExportError(f"the model has {outputs} classes or targets; fit one model for each, and combine them")
        self.objective, self.width = str(learner["objective"]["name"]), int(sizes["num_feature"])
        power = learner["objective"].get("tweedie_regression_param", {}).get("tweedie_variance_power")
        self.variance_power = float(power) if power else None
        # Poisson's steps are divided by the exponential of this.
        self.damping = float(learner["objective"].get("poisson_regression_param", {}).get("max_delta_step", 0))
        self.base_score = float(np.float32(sizes["base_score"].strip("[]")))
        self.names = list(map(str, learner.get("feature_names", ())))
        types = learner.get("feature_types", ())
        if not 0 < self.width <= _MAX_COLUMNS or {len(self.names), len(types)} - {0, self.width}:
            raise ValueError("num_feature does not count its features")
        self.categorical = {index for index, kind in enumerate(types) if kind == "c"}

        model = booster.get("gbtree", booster)["model"]
        trees, counts = list(model["trees"]), model["gbtree_model_param"]
        self.weights = np.array(booster.get("weight_drop", [1] * len(trees)), np.float32).astype(float)
        if not trees or not len(trees) == int(counts["num_trees"]) == len(self.weights):
            raise ValueError(f"it has {len(trees):,} trees, which is none or not as many as it lists")
        self.trees_a_round = int(counts.get("num_parallel_tree", 1))
        starts = list(range(0, len(trees) + 1, self.trees_a_round))
        if model["tree_info"] != [0] * len(trees) or model.get("iteration_indptr", starts) != starts:
            raise ValueError("tree_info or iteration_indptr does not agree with its trees")
        attributes = learner.get("attributes", {})
        self.rounds, self.from_estimator = len(starts) - 1, "scikit_learn" in attributes
        self.best_rounds = int(attributes.get("best_iteration", self.rounds - 1)) + 1
        if not 0 < self.best_rounds <= self.rounds:
            raise ValueError("best_iteration is not one of its rounds")
        return model, trees


def _categories(saved: dict[str, Any], width: int) -> dict[int, SavedCategories]:
    """XGBoost has kept these since 3.1."""
    found, columns = {}, saved.get("enc") or []
    for index, column in enumerate(columns):
        values, offsets = list(column["values"]), column.get("offsets")
        if offsets and (offsets[0] != 0 or offsets[-1] > len(values) or offsets != sorted(offsets)):
            raise ValueError(f"the offsets of column {index} are out of order")
        if values:
            found[index] = SavedCategories(values if offsets is None else [byte % 256 for byte in values], offsets)
    if columns:
        counts = [len(one["offsets"][1:] if "offsets" in one else one["values"]) for one in columns]
        starts, order = np.cumsum([0, *counts]).tolist(), saved["sorted_idx"]
        if len(columns) != width or saved["feature_segments"] != starts or len(order) != starts[-1]:
            raise ValueError("feature_segments does not count them")
        if any(sorted(order[start:end]) != list(range(end - start)) for start, end in pairwise(starts)):
            raise ValueError("sorted_idx does not put them in an order")
    return found


def _tree(fields: dict[str, Any], number: int, width: int, categorical: set[int]) -> SavedTree:
    sizes = fields["tree_param"]
    count = int(sizes["num_nodes"])
    if fields["id"] != number or int(sizes["size_leaf_vector"]) > 1 or count < 1:
        raise ValueError("its id, num_nodes or size_leaf_vector is wrong")

    def for_each_node(name: str, dtype: Any) -> Any:
        if (values := np.array(fields[name], dtype)).shape != (count,):
            raise ValueError(f"{name} has {values.size:,} values, not {count:,}")
        return values

    left, right, parents, columns, missing_left, kinds = (for_each_node(name, np.int64) for name in _NODE_FIELDS)
    nodes = from_the_top(left, right)
    splits = nodes[left[nodes] >= 0]
    if min(left.min(), right.min()) < -1 or max(left.max(), right.max()) >= count:
        raise ValueError("a split has a child that is not in the tree")
    if ((parents[1:] < 0) | (parents[1:] >= count)).any():
        raise ValueError("a node has a parent that is not in the tree")
    if ((columns[splits] < 0) | (columns[splits] >= width)).any():
        raise ValueError("split_indices names a feature that the model does not have")
    codes, codes_right = fields["categories"], {}
    for node, start, size in zip(*(fields[f"categories_{x}"] for x in ("nodes", "segments", "sizes")), strict=True):
        own = codes_right[node] = codes[start : start + size]
        if start < 0 or len(own) != size or not all(0 <= code < _MAX_CODE for code in own):
            raise ValueError("a split's categories are out of range")
    if fields["categories_nodes"] != np.flatnonzero(kinds).tolist():
        raise ValueError("categories_nodes does not list its categorical splits")
    codes_right = {node: codes_right[node] for node in splits.tolist() if node in codes_right}
    categorical.update(columns[list(codes_right)].tolist())
    conditions, weights = (for_each_node(name, np.float32) for name in ("split_conditions", "base_weights"))
    steps = weights[0], np.abs(weights).max()
    return SavedTree(splits, left, right, columns, conditions.astype(float), missing_left > 0, codes_right, *steps)
