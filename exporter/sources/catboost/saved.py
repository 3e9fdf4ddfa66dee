"""CatBoost's model, as JSON. It is read here first, since the library's own reader trusts a damaged file."""

import json
from typing import Any, NamedTuple

import numpy as np

from exporter.errors import ExportError
from exporter.recovery.terms import Floats
from exporter.recovery.trees import Numbers
from exporter.sources.boosters import reading_part
from rating_engine.plan.limits import MAX_TREE_LEAVES

_EMPTY_SLOT = 2**64 - 1
_PARTS = ("cat_feature_value", "float_feature", "cat_feature_exact_value")  # in the order in which they are hashed


class SavedColumn(NamedTuple):
    name: str
    categorical: bool
    had_missing: bool = False
    missing_left: bool = True


class Part(NamedTuple):
    """Of a column: its level; or whether it is above a border; or whether its level has this hash."""

    column: int
    border: float | None = None
    level: int | None = None


class Statistic(NamedTuple):
    """A number for each combination of some parts, such as the share of its training rows that had a claim."""

    name: str
    parts: tuple[Part, ...]
    hashes: Any  # of the combinations that were met in fitting, sorted
    values: Floats  # for each of those, and then for any other


class Split(NamedTuple):
    """A row goes right if its number is above the border, or its level has the hash."""

    on: int  # a column, or after those a statistic
    border: float = 0.0
    level: int | None = None


class SavedTree(NamedTuple):
    """Each array has an entry for every node. A leaf's children are negative."""

    left: Numbers
    right: Numbers
    splits: Numbers  # places in the model's list
    values: Floats


class SavedModel:
    def __init__(self, content: bytes) -> None:
        with reading_part("CatBoost", "its encoding"):
            self.document = document = json.loads(content)
        with reading_part("CatBoost", "its heading"):
            settings = document["model_info"].get("params", {})
            loss = settings.get("loss_function", {})
            self.loss, power = str(loss.get("type", "unknown")), dict(loss.get("params", {})).get("variance_power")
            self.variance_power = float(power) if power else None
            scale, biases = document["scale_and_bias"]
            if len(biases := np.ravel(biases)) > 1:
                raise ExportError(f"the model has {len(biases)} classes or targets; fit one model for each")
            self.scale, self.bias = float(scale), float(biases.sum())
            self.symmetric = "oblivious_trees" in document
            trees = list(document["oblivious_trees" if self.symmetric else "trees"])
        with reading_part("CatBoost", "its features"):
            self._features(document["features_info"], document.get("ctr_data", {}))
        self.trees: list[SavedTree] = []
        for number, tree in enumerate(trees):
            with reading_part("CatBoost", f"tree {number}"):
                self.trees.append(own := _symmetric_tree(tree) if self.symmetric else _nested_tree(tree))
                on = own.splits[own.left >= 0]
                if ((on < 0) | (on >= len(self.splits))).any():
                    raise ValueError("split_index names a split that the model does not have")

    def _features(self, about: dict[str, Any], counts: dict[str, Any]) -> None:
        if about.get("text_features") or about.get("embedding_features"):
            raise ExportError("the model has text or embedding features; refit with them as cat_features or numbers")
        numbers, categories = about.get("float_features", []), about.get("categorical_features", [])
        places = [[int(one["flat_feature_index"]) for one in kind] for kind in (numbers, categories)]
        in_order = all(one["feature_index"] == at for kind in (numbers, categories) for at, one in enumerate(kind))
        if not in_order or sorted(places[0] + places[1]) != list(range(len(numbers) + len(categories))):
            raise ValueError("they are not numbered in order")
        columns, self.splits = {}, list[Split]()
        for place, one in zip(places[0], numbers, strict=True):
            goes_right = one["has_nans"] and one["nan_value_treatment"] == "AsTrue"
            columns[place] = SavedColumn(str(one.get("feature_id", "")), False, bool(one["has_nans"]), not goes_right)
            self.splits += [Split(place, _narrow(border)) for border in one.get("borders") or ()]
        for place, one in zip(places[1], categories, strict=True):
            columns[place] = SavedColumn(str(one.get("feature_id", "")), True)
            self.splits += [Split(place, level=signed(level)) for level in one.get("values") or ()]
        self.columns = [columns[place] for place in sorted(columns)]
        self.statistics: list[Statistic] = []
        known = set(self.splits)
        for one in about.get("ctrs", ()):
            elements = sorted(one["elements"], key=lambda element: _PARTS.index(element["combination_element"]))
            parts = tuple(_part(element, *map(dict, map(enumerate, places))) for element in elements)
            asked = {Split(on, border or 0.0, level) for on, border, level in parts if (border, level) != (None, None)}
            if not parts or asked - known:
                raise ValueError("a target statistic reads nothing, or a split that the model does not have")
            self.splits += [Split(len(columns) + len(self.statistics), _narrow(border)) for border in one["borders"]]
            self.statistics.append(Statistic(one["ctr_type"].lower(), parts, *_values(one, counts[one["identifier"]])))


def signed(level_hash: int) -> int:
    """CatBoost writes a level's 32 bits with a sign in some places and without in others."""
    return (int(level_hash) + 2**31) % 2**32 - 2**31


def _narrow(border: float) -> float:
    return float(np.float32(border))


def _part(element: dict[str, Any], numbers: dict[int, int], categories: dict[int, int]) -> Part:
    if element["combination_element"] == "float_feature":
        return Part(numbers[element["float_feature_index"]], border=_narrow(element["border"]))
    level = signed(element["value"]) if "value" in element else None
    return Part(categories[element["cat_feature_index"]], level=level)


def _values(statistic: dict[str, Any], saved: dict[str, Any]) -> tuple[Any, Floats]:
    """Each step is in float32, as CatBoost's are, since a border can lie one float from a value."""
    stride, cells, kind = saved["hash_stride"], saved["hash_map"], statistic["ctr_type"]
    if stride < 2 or len(cells) % stride:
        raise ValueError("hash_stride does not divide hash_map")
    hashes = np.array(list(map(int, cells[::stride])), np.uint64)
    counts = np.array(cells, object).reshape(-1, stride)[:, 1:].astype(float)
    kept = np.argsort(hashes)[: int((hashes != _EMPTY_SLOT).sum())]
    counts, target = np.vstack([counts[kept], np.zeros(stride - 1)]), statistic["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        good, total = counts[:, 0], np.full(len(counts), saved["counter_denominator"])
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        good, total = counts.T
    elif kind in ("Borders", "Buckets") and 0 <= target < stride - 1:
        good, total = (
            counts[:, target] if kind == "Buckets" else counts[:, target + 1 :].sum(axis=1),
            counts.sum(axis=1),
        )
    else:
        raise ValueError("a target statistic has an unknown ctr_type, or a target_border_idx out of range")
    above, below, shift, scale = (
        np.float32(statistic[name]) for name in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    with np.errstate(all="ignore"):
        values = ((good.astype(np.float32) + above) / (total.astype(np.float32) + below) + shift) * scale
    if not np.isfinite(values).all():
        raise ValueError("a target statistic is not a finite number")
    return hashes[kept], values.astype(float)


def _symmetric_tree(tree: dict[str, Any]) -> SavedTree:
    """The last split listed is the highest bit of a leaf's number, so it is put at the root."""
    splits, values = [split["split_index"] for split in tree["splits"] or ()], np.array(tree["leaf_values"], float)
    if values.shape != (2 ** len(splits),) or len(values) > MAX_TREE_LEAVES:
        raise ValueError(f"it has {values.size:,} leaves for a depth of {len(splits):,}")
    on, no_child = np.repeat(np.array(splits[::-1], np.int64), 2 ** np.arange(len(splits))), np.full(len(values), -2)
    left = np.append(2 * np.arange(len(on)) + 1, no_child)
    return SavedTree(left, left + 1, np.append(on, no_child), np.append(np.zeros(len(on)), values))


def _nested_tree(root: dict[str, Any]) -> SavedTree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else -2)
        nodes += [node["left"], node["right"]] if "split" in node else []
    splits = np.array([node["split"]["split_index"] if "split" in node else -1 for node in nodes], np.int64)
    values = np.array([0.0 if "split" in node else float(node["value"]) for node in nodes])
    return SavedTree(np.array(left), np.array(left) + 1, splits, values)
