"""interpret's Explainable Boosting Machines: every term is already a table over bins and levels."""

from collections.abc import Hashable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from numpy.typing import NDArray

from exporter.errors import ExportError
from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import Inputs, feature_columns
from exporter.recovery.terms import make_term, open_bins
from rating_engine.plan.schema import AbsentRule, Axis, Source, Term
from rating_engine.plan.values import spell

MISSING_CELL = 0  # on each axis of a table; the last cell, for unseen values, is always zero and is never exported


def read(
    fitted: Any, data: pd.DataFrame, features: Sequence[Hashable] | None = None, offset_columns: Sequence[Hashable] = ()
) -> Fitted:
    if type(fitted) not in (ExplainableBoostingRegressor, ExplainableBoostingClassifier):
        raise ExportError(
            f"a {type(fitted).__name__} cannot be exported: use ExplainableBoostingRegressor or "
            "ExplainableBoostingClassifier"
        )
    if not hasattr(fitted, "term_scores_"):
        raise ExportError("the model has not been fitted")
    classes = getattr(fitted, "classes_", None)
    if classes is not None and len(classes) != 2:
        raise ExportError(f"the model has {len(classes)} classes, and a plan holds two; fit one model per class")

    names = fitted.feature_names_in_
    unnamed = names == [f"feature_{place:04}" for place in range(len(names))]
    numbered = names == [str(column) for column in data.columns]
    columns = feature_columns(data, None if unnamed or numbered else names, len(names), features, offset_columns)
    inputs = Inputs(_with_numbers(fitted, data, columns))

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        rows = frame.reindex(columns=columns).set_axis(names, axis=1)
        return fitted.predict(rows, offsets) if classes is None else fitted.predict_proba(rows, offsets)[:, 1]

    return Fitted(
        inputs=inputs,
        link=fitted.link_,
        intercept=np.asarray(fitted.intercept_).item(),
        terms=[_term(fitted, index, inputs, columns) for index in range(len(fitted.term_features_))],
        predict=predict,
        source=_source(fitted, classes),
    )


def _with_numbers(fitted: Any, data: pd.DataFrame, columns: list[Hashable]) -> pd.DataFrame:
    """The library takes text that looks like numbers for a continuous feature, so the plan takes a number."""
    data = data.copy(deep=False)
    for column, kind in zip(columns, fitted.feature_types_in_, strict=True):
        if kind == "continuous" and column in data and not pd.api.types.is_numeric_dtype(data[column]):
            try:
                data[column] = data[column].astype(float)
            except (TypeError, ValueError) as error:
                raise ExportError(f"the model uses column {column!r} as a number: {error}") from None
    return data


def _term(fitted: Any, index: int, inputs: Inputs, columns: list[Hashable]) -> Term:
    used = fitted.term_features_[index]
    axes, cells = [], []
    for place, feature in enumerate(used):
        # Pairs have their own, coarser cuts.
        bins = fitted.bins_[feature][min(len(used), len(fitted.bins_[feature])) - 1]
        # Without missing values in training the cell is zero, which is no price.
        learned = fitted.bin_weights_[index].take(MISSING_CELL, axis=place).any()
        axis, own = _axis(inputs, columns[feature], bins, "coefficient" if learned else "error")
        axes.append(axis)
        cells.append([*own, *[MISSING_CELL] * int(learned)])
    name = ":".join(str(columns[feature]) for feature in used)
    empty = np.flatnonzero(fitted.bin_weights_[index][np.ix_(*cells)] == 0)
    return make_term(name, axes, fitted.term_scores_[index][np.ix_(*cells)]).replace(without_data=empty.tolist())


def _axis(
    inputs: Inputs, column: Hashable, bins: dict[str, int] | NDArray[np.float64], missing: AbsentRule
) -> tuple[Axis, Sequence[int]]:
    """An axis, and the library's cell for each of its levels or bins."""
    name = inputs.declare(column, optional=True) if missing == "coefficient" else inputs.declare(column)
    values = inputs.data[column]
    if isinstance(bins, dict):
        return inputs.levels(column, _typed(list(bins), values), missing=missing), list(bins.values())
    if pd.api.types.is_bool_dtype(values):
        cells = np.searchsorted(bins, [0, 1], side="right") + 1
        return inputs.levels(column, [False, True], missing=missing), cells.tolist()
    inputs.number(column)
    return Axis(of=name, bins=open_bins([-np.inf, *bins, np.inf], "left"), missing=missing), range(1, len(bins) + 2)


def _typed(levels: list[str], values: pd.Series) -> list[Any]:
    """The library keeps every level as text, with booleans as 0 and 1, or in older releases as words."""
    kind = pd.api.types.infer_dtype(values.cat.categories if values.dtype == "category" else values)
    if kind == "boolean":
        return [level in ("1", "True") for level in levels]
    reader = {"integer": int, "floating": float}.get(kind, str)
    try:
        return [reader(level) for level in levels]
    except ValueError:
        raise ExportError(f"column {values.name!r} was text in the fit, but in the data it is {values.dtype}") from None


def _source(fitted: Any, classes: Any) -> Source:
    family, _, settings = fitted.objective.partition(":")
    return Source(
        library="interpret",
        version=version("interpret-core"),
        formula=" + ".join(fitted.term_names_),
        family=family,
        variance_power=float(settings.partition("=")[2]) if settings.startswith("variance_power=") else None,
        details={} if classes is None else {"probability_of": spell(classes[1])},
    )
