"""LightGBM's boosters, its scikit-learn estimators, and the text files that it saves."""

import re
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit

from exporter.errors import ExportError
from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import Inputs, narrow_type
from exporter.recovery.split_ranges import refuse_other_codes
from exporter.recovery.trees import Column, FittedTree, fitted_forest
from exporter.sources.boosters import BoosterFile
from exporter.sources.lightgbm.columns import categories_in, data_columns, made_up_data
from exporter.sources.lightgbm.text import DEFAULT_LEFT, NAN_MISSING, ZERO_MISSING, SavedModel, SavedTree
from rating_engine.plan.schema import Feature, Link, Source

# Each objective's link and family.
_OBJECTIVES: dict[str, tuple[Link, str]] = {
    "regression": ("identity", "gaussian"),
    **{name: ("identity", name) for name in ("regression_l1", "huber", "fair", "quantile", "mape")},
    **{name: ("log", name) for name in ("poisson", "gamma", "tweedie")},
    "binary": ("logit", "binomial"),
    "cross_entropy": ("logit", "binomial"),
}
_ZERO = float(np.float32(1e-35))  # LightGBM reads anything up to this size as 0


def read(
    fitted: Any,
    data: pd.DataFrame,
    *,
    features: Sequence[Hashable] | None = None,
    offset_columns: Sequence[Hashable] = (),
) -> Fitted:
    """After early stopping, the trees up to the best iteration, as `predict` uses."""
    if isinstance(fitted, lightgbm.LGBMModel) and not fitted.__sklearn_is_fitted__():
        raise ExportError(f"the {type(fitted).__name__} has not been fitted")
    if not isinstance(booster := getattr(fitted, "booster_", fitted), lightgbm.Booster):
        raise ExportError(f"a {type(fitted).__name__} cannot be exported: give one Booster or fitted estimator")
    details = {"probability_of": str(fitted.classes_[-1])} if hasattr(fitted, "classes_") else {}
    return _describe(SavedModel(booster.model_to_string()), lambda: booster, data, features, offset_columns, details)


def read_file(path: Path) -> BoosterFile:
    try:
        saved = SavedModel(path.read_text("utf-8"))
    except UnicodeDecodeError as error:
        raise ExportError(f"the LightGBM model is not text in UTF-8 (at byte {error.start})") from None

    @cache
    def booster() -> lightgbm.Booster:
        try:
            return lightgbm.Booster(model_str=saved.text)
        except (lightgbm.basic.LightGBMError, ValueError) as error:
            raise ExportError(f"LightGBM cannot read the model: {str(error)[:200]}") from None

    return BoosterFile(partial(made_up_data, saved), partial(_describe, saved, booster, details={}))


def _describe(
    saved: SavedModel,
    booster: Callable[[], lightgbm.Booster],
    data: pd.DataFrame,
    features: Sequence[Hashable] | None,
    offset_columns: Sequence[Hashable],
    details: dict[str, str],
) -> Fitted:
    link, family = _link(saved)
    inputs, names = Inputs(data), data_columns(saved, data, features, offset_columns)
    categories = categories_in(saved, data, names)
    steepness = next((float(one[8:]) for one in saved.settings if re.fullmatch(r"sigmoid:[\d.]+(e-?\d+)?", one)), 1.0)
    scale = steepness / (len(saved.trees) if saved.averaged else 1)
    columns = _Columns(saved, inputs, names, categories)
    trees = [columns.tree(tree, scale) for tree in saved.trees]
    splits = np.array([len(tree.columns) for tree in saved.trees])
    narrow = {index: kind for index, name in enumerate(names) if (kind := narrow_type(data[name]))}

    def as_fitted(frame: pd.DataFrame) -> pd.DataFrame:
        own = {}
        for index, name in enumerate(names):
            if index in categories:
                known = frame[name].astype(object).where(frame[name].isin(categories[index]))
                own[f"column {index}"] = pd.Categorical(known, categories[index])
            else:
                with np.errstate(over="ignore"):
                    own[f"column {index}"] = frame[name].to_numpy(narrow.get(index, float), na_value=np.nan)
        return pd.DataFrame(own)

    def reached(frame: pd.DataFrame, some: range) -> Any:
        leaves = booster().predict(as_fitted(frame), some.start, len(some), pred_leaf=True)
        return np.reshape(leaves, (len(frame), -1)) + splits[some.start : some.stop]

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        if offsets.any() and steepness != 1:
            raise ExportError(f"an offset is scaled by sigmoid={steepness:g} in LightGBM; refit with sigmoid=1")
        if offsets.any() and link == "logit":
            return expit(scale * np.asarray(booster().predict(as_fitted(frame), raw_score=True)) + offsets)
        answers = booster().predict(as_fitted(frame))
        return answers * np.exp(offsets) if link == "log" else answers + offsets

    power = saved.parameters.get("tweedie_variance_power", "") if family == "tweedie" else ""
    source = Source(
        library="lightgbm",
        version=version("lightgbm"),
        family=family,
        variance_power=float(power) if re.fullmatch(r"\d(\.\d+)?", power) else None,
        details=details,
    )
    forest = fitted_forest(trees, dict(sorted(columns.used.items())), reached)
    return Fitted(inputs=inputs, link=link, intercept=0.0, terms=(), forests=(forest,), predict=predict, source=source)


def _link(saved: SavedModel) -> tuple[Link, str]:
    if saved.classes > 1:
        raise ExportError(f"the model has {saved.classes} classes; fit one model for each, and combine them")
    if saved.objective not in _OBJECTIVES or "sqrt" in saved.settings:
        objective = " ".join([saved.objective, *saved.settings])[:100]
        raise ExportError(f"the objective {objective!r} has no known link; refit with one of {', '.join(_OBJECTIVES)}")
    return _OBJECTIVES[saved.objective]


class _Columns:
    """Declares each column when a tree first splits on it."""

    def __init__(
        self, saved: SavedModel, inputs: Inputs, names: Sequence[Hashable], categories: dict[int, list[Any]]
    ) -> None:
        self._saved, self._inputs, self._names, self._categories = saved, inputs, names, categories
        self.used: dict[int, Column] = {}
        self._met_missing = {
            column
            for tree in saved.trees
            for column in tree.columns[tree.decisions >> 2 == NAN_MISSING].tolist()
            if not saved.columns[column].codes  # a categorical split says so for its rare levels too
        }

    def tree(self, tree: SavedTree, scale: float) -> FittedTree:
        count, kinds = len(tree.columns), tree.decisions >> 2 & 3
        by_default = tree.decisions & DEFAULT_LEFT > 0
        missing_left = np.where(kinds > 0, by_default, tree.thresholds >= 0)  # with no rule, NaN is read as 0
        missing_left[list(tree.codes_left)] = False
        near_zero = np.where(tree.thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO)
        thresholds = np.where(np.abs(tree.thresholds) <= _ZERO, near_zero, tree.thresholds)
        codes_left, keys = dict(tree.codes_left), []
        for split, index in enumerate(tree.columns.tolist()):
            zero_is_missing = kinds[split] == ZERO_MISSING and split not in tree.codes_left
            if zero_is_missing and index in self._categories:
                others = [code for code in range(1, len(self._categories[index])) if code <= thresholds[split]]
                codes_left[split], zero_is_missing = [0] * int(by_default[split]) + others, False
            side = 1 + int(by_default[split]) if zero_is_missing else 0
            keys.append(key := index + side * len(self._names))
            if key not in self.used:
                self.used[key] = self._column(index, side)

        def with_leaves(values: Any, filler: Any) -> Any:
            return np.append(values, np.full(count + 1, filler))

        return FittedTree(
            left=with_leaves(np.where(tree.left < 0, count + ~tree.left, tree.left), -1),
            right=with_leaves(np.where(tree.right < 0, count + ~tree.right, tree.right), -1),
            columns=with_leaves(keys, 0),
            thresholds=with_leaves(thresholds, 0),
            values=np.append(np.zeros(count), tree.leaves * scale),
            missing_left=with_leaves(missing_left, False),
            codes_left=codes_left,
        )

    def _column(self, index: int, side: int) -> Column:
        """Where zero counts as missing, `side` is 1 if it goes right and 2 if it goes left."""
        inputs, name, saved = self._inputs, self._names[index], self._saved.columns[index]
        values = inputs.data[name]
        optional = index in self._met_missing or bool(values.isna().any())
        if optional:
            inputs.declare(name, optional=True)
        if index not in self._categories and not saved.codes:
            of = str(inputs.number(name))
            far = np.finfo(float).max * (1 if side == 1 else -1)
            of = f"{of} if abs({of}) > {_ZERO!r} else {float(far)!r}" if side else of
            return Column(Feature(of=of, optional=optional), narrowed_to=narrow_type(values))
        # A category that no split knows and no row of the data has may never have been fitted, so it is left out.
        held = set(values.dropna().unique())
        if index in self._categories:
            split_on = set(saved.codes or range(len(self._categories[index])))
            codes = {one: code for code, one in enumerate(self._categories[index]) if code in split_on or one in held}
        else:
            refuse_other_codes(values, saved.codes)
            codes = {code: code for code in sorted({*saved.codes, *(int(one) for one in held if one % 1 == 0)})}
        axis = inputs.levels(name, codes)
        assert axis.levels
        return Column(Feature(of=axis.of, levels=axis.levels.values, optional=optional), list(codes.values()))
