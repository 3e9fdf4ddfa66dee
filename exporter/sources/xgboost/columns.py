"""The columns of an XGBoost model: the categories that its codes stand for, and each one's feature in the plan."""

import sys
from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.inputs import Inputs
from exporter.recovery.trees import Column, FittedTree, highest_on_the_left
from exporter.sources.boosters import as_float32, made_up_rows, spanning
from exporter.sources.xgboost.saved import SavedCategories, SavedModel, SavedTree
from rating_engine.plan.schema import Feature

MADE_UP = "made up"  # among the attributes of rows that say nothing of the training data


class Columns:
    """Declares each column when a tree first splits on it. `missing` is the number that stands for a missing value."""

    def __init__(self, saved: SavedModel, inputs: Inputs, names: Sequence[Hashable], missing: float) -> None:
        self._saved, self._inputs, self._names, self._missing = saved, inputs, names, missing
        self._categories = {
            index: found
            for index in saved.categorical
            if (found := _categories(saved.categories.get(index), inputs.data[names[index]])) is not None
        }
        self._codes = {index: self._held(index) for index in saved.categorical}
        self.used: dict[int, Column] = {}

    def matrix(self, frame: pd.DataFrame) -> Any:
        """Rows like the data's, as the numbers and codes that XGBoost reads."""
        matrix = np.full((len(frame), len(self._names)), np.nan, np.float32)
        for index in {key % len(self._names) for key in self.used}:
            values = frame[self._names[index]]
            matrix[:, index] = as_float32(
                values.astype(object).map(self._codes[index]) if index in self._codes else values
            )
        return matrix

    def tree(self, tree: SavedTree, weight: float) -> FittedTree:
        keys, codes_left = tree.columns.copy(), {}
        for node in tree.splits.tolist():
            index, missing_left = int(keys[node]), bool(tree.missing_left[node])
            if index in self._codes:
                codes = set(self._codes[index].values())
                right = tree.codes_right.get(node, [code for code in codes if code >= tree.conditions[node]])
                left = codes.difference(right, [self._missing])
                codes_left[node] = left | {self._missing} if missing_left else left
            side = 0 if index in self._codes or np.isnan(self._missing) else 1 + missing_left
            keys[node] = key = index + side * len(self._names)
            if key not in self.used:
                self.used[key] = self._column(index, side)
        values = tree.conditions * weight
        return FittedTree(tree.left, tree.right, keys, tree.conditions, values, tree.missing_left, codes_left)

    def _held(self, index: int) -> dict[Any, int]:
        """The code of each level. A category that no row of the data has may never have been fitted."""
        held = set(self._inputs.data[self._names[index]].dropna().unique())
        if index in self._categories:
            return {level: code for code, level in enumerate(self._categories[index]) if level in held}
        return {int(code): int(code) for code in sorted(held) if code % 1 == 0 and code >= 0}

    def _column(self, index: int, side: int) -> Column:
        """Where a number stands for a missing value, `side` is 1 if it goes right and 2 if it goes left."""
        inputs, name = self._inputs, self._names[index]
        if optional := bool(inputs.data[name].isna().any()):
            inputs.declare(name, optional=True)
        if index in self._codes:
            if not (codes := self._codes[index]):
                raise ExportError(f"column {name!r} holds none of the model's categories; give it as it was fitted")
            axis = inputs.levels(name, codes)
            assert axis.levels
            return Column(Feature(of=axis.of, levels=axis.levels.values, optional=optional), list(codes.values()))
        of = str(inputs.number(name))
        if side:
            marker = np.array([np.float32(self._missing)], float)
            below, last = (highest_on_the_left(marker, np.float32, ties).item() for ties in (False, True))
            far = sys.float_info.max if side == 1 else -sys.float_info.max
            of = f"{far!r} if {below!r} < {of} <= {last!r} else {of}"
        return Column(Feature(of=of, optional=optional), narrowed_to=np.float32)


def made_up_data(saved: SavedModel) -> pd.DataFrame:
    """Rows that span what a file says of its columns, for when there is no data."""
    if not saved.names:
        raise ExportError("the file does not name its columns; give a sample with data= (--data)")
    on = np.concatenate([tree.columns[tree.splits] for tree in saved.trees])
    thresholds = np.concatenate([tree.conditions[tree.splits] for tree in saved.trees])
    values = {}
    for index, name in enumerate(saved.names):
        if index not in saved.categorical:
            values[name] = spanning(thresholds[on == index])
        elif index in saved.categories and (levels := _legible(saved.categories[index])):
            values[name] = pd.Categorical(levels, list(dict.fromkeys(levels)))
        else:
            raise ExportError(f"the file does not spell out the categories of {name!r}; give data= (--data)")
    rows = made_up_rows(values)
    rows.attrs[MADE_UP] = True
    return rows


def _legible(saved: SavedCategories) -> list[Any] | None:
    """XGBoost measures pandas' text in characters but stores bytes, so only ASCII is sure to come back whole."""
    if saved.offsets is None:
        return saved.values
    text = bytes(saved.values)
    return [text[start:end].decode() for start, end in pairwise(saved.offsets)] if text.isascii() else None


def _categories(saved: SavedCategories | None, values: pd.Series) -> list[Any] | None:
    """In the order of their codes, or None for a column that holds the codes themselves."""
    if saved is None:
        if values.dtype == "category":
            return list(values.cat.categories)
        if not pd.api.types.is_numeric_dtype(values):
            raise ExportError(
                f"the model keeps only codes for column {values.name!r}; give it as it was fitted, as those codes or "
                "as pandas' categories in the same order"
            )
        return None
    own = list(values.astype("category").cat.categories)
    if saved.offsets is not None:
        texts = list(map(str, own))
        encoded = [text.encode() for text in texts]
        if saved.offsets[1:] in (list(accumulate(map(len, parts))) for parts in (texts, encoded)) and (
            b"".join(encoded).startswith(bytes(saved.values))
        ):
            return own
    if (levels := _legible(saved)) is None:
        raise ExportError(
            f"XGBoost garbles categories that are not ASCII, and column {values.name!r} does not have those of the "
            "fit; give it with the same categories, in the same order"
        )
    return levels
