"""LightGBM's model text. It is read here first, since the library's own reader trusts a damaged file."""

import json
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exporter.errors import ExportError

# A split's `decision_type` holds two flags, then which values count as missing.
CATEGORICAL, DEFAULT_LEFT = 1, 2
NOTHING_MISSING, ZERO_MISSING, NAN_MISSING = range(3)
_SPLIT_FIELDS = ("split_feature", "threshold", "decision_type", "left_child", "right_child")


class SavedTree(NamedTuple):
    """A child is a split's number, or the complement (~) of a leaf's."""

    columns: NDArray[np.int64]
    thresholds: NDArray[np.float64]
    decisions: NDArray[np.int64]
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    leaves: NDArray[np.float64]
    codes_left: dict[int, list[int]]


class SavedColumn(NamedTuple):
    name: str
    span: tuple[float, ...] = ()  # of a number in fitting
    codes: tuple[int, ...] = ()  # of a categorical column: those that were common enough to be split on


class SavedModel:
    def __init__(self, text: str) -> None:
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        body, _, rest = text.partition("\nend of trees\n")
        if "\nend of parameters" not in rest:
            raise ExportError("the LightGBM model is cut off: it lacks 'end of trees' or 'end of parameters'")
        # The library seeks by these sizes, and ends the process if one is wrong. Without them it reads in order.
        self.text = re.sub(r"^tree_sizes=.*\n", "", text, flags=re.MULTILINE)
        head, *blocks = re.split(r"^Tree=.*\n", body, flags=re.MULTILINE)
        self.parameters = dict(re.findall(r"^\[(\w+): (.*)\]$", rest, re.MULTILINE))
        place = "its heading"
        try:
            header = _fields(head)
            self.objective, *self.settings = header.get("objective", "custom").split()
            self.classes, self.averaged = int(header["num_tree_per_iteration"]), "average_output" in header
            self.columns = list(map(_column, header["feature_names"].split(" "), header["feature_infos"].split(" ")))
            if len(self.columns) != int(header["max_feature_idx"]) + 1:
                raise ValueError("max_feature_idx does not count its features")
            if not blocks or len(blocks) != len(header.get("tree_sizes", " x" * len(blocks)).split()):
                raise ValueError(f"it has {len(blocks):,} trees, which is none or not as many as tree_sizes lists")
            place, (_, _, listed) = "pandas_categorical", rest.partition("\npandas_categorical:")
            self.categories: list[list[Any]] = list(map(list, json.loads(listed or "null") or []))
            self.trees: list[SavedTree] = []
            for block in blocks:
                place = f"tree {len(self.trees)}"
                self.trees.append(_tree(_fields(block), len(self.columns)))
        except KeyError as error:
            raise ExportError(f"the LightGBM model is damaged in {place}: it lacks {error.args[0]}") from None
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise ExportError(f"the LightGBM model is damaged in {place}: {str(error)[:200]}") from None


def _fields(block: str) -> dict[str, str]:
    pairs = [line.partition("=")[::2] for line in block.split("\n") if line]
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a line is repeated")
    return fields


def _column(name: str, about: str) -> SavedColumn:
    if about.startswith("["):
        low, high = map(float, about.strip("[]").split(":"))
        return SavedColumn(name, span=(low, high))
    codes = () if about == "none" else map(int, about.split(":"))
    return SavedColumn(name, codes=tuple(sorted(code for code in codes if code >= 0)))


def _tree(fields: dict[str, str], columns: int) -> SavedTree:
    def numbers(name: str, count: int) -> Any:
        values = np.array(fields[name].split() if count else [], float if name in ("threshold", "leaf_value") else int)
        if len(values) != count:
            raise ValueError(f"{name} has {len(values):,} values, not {count:,}")
        return values

    if fields.get("is_linear", "0") != "0":
        raise ExportError("a model with linear_tree=True has a regression in each leaf; refit without it")
    splits, sets = int(fields["num_leaves"]) - 1, int(fields["num_cat"])
    on, thresholds, decisions, left, right = (numbers(name, splits) for name in _SPLIT_FIELDS)
    if ((on < 0) | (on >= columns)).any():
        raise ValueError("split_feature names a feature that the model does not have")
    children = np.sort(np.append(left, right))
    if splits and children.tolist() != [*range(-splits - 1, 0), *range(1, splits)]:
        raise ValueError("its children do not make a tree: one is out of range or repeated, or there is a cycle")
    if any(((side >= 0) & (side <= np.arange(splits))).any() for side in (left, right)):
        raise ValueError("its children do not make a tree: one comes before its parent")
    bounds = numbers("cat_boundaries", sets and sets + 1)
    if sets and (bounds[0] != 0 or (np.diff(bounds) < 0).any()):
        raise ValueError("cat_boundaries are out of order")
    words = numbers("cat_threshold", bounds[-1] if sets else 0).astype("<u4")
    codes_left = {}
    for split in np.flatnonzero(decisions & CATEGORICAL).tolist():
        if not 0 <= (which := int(thresholds[split])) < sets:
            raise ValueError("a split names a set of categories that the tree does not have")
        bits = np.unpackbits(words[bounds[which] : bounds[which + 1]].view(np.uint8), bitorder="little")
        codes_left[split] = np.flatnonzero(bits).tolist()
    return SavedTree(on, thresholds, decisions, left, right, numbers("leaf_value", splits + 1), codes_left)
