"""scikit-learn: a linear model, alone or at the end of a pipeline."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import sklearn
from sklearn import linear_model, preprocessing
from sklearn.base import is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from exporter.errors import ExportError, Inexact, reading_term
from exporter.recovery.fitted import Evidence, Fitted
from exporter.recovery.inputs import Inputs, feature_columns, narrow_type
from exporter.sources.sklearn import arithmetic, encoders
from exporter.sources.sklearn.tracing import Column, Trace, Value, as_terms
from rating_engine.plan.schema import Link, Source
from rating_engine.plan.values import spell

FAMILIES = {
    linear_model.PoissonRegressor: ("poisson", 1.0),
    linear_model.GammaRegressor: ("gamma", 2.0),
    linear_model.TweedieRegressor: ("tweedie", None),
}
# By exact type, since a subclass may transform in its own way.
STEPS: dict[type, Callable[[Trace, Any, list[Value]], list[Value]]] = {
    preprocessing.OneHotEncoder: encoders.encode,
    preprocessing.OrdinalEncoder: encoders.encode,
    preprocessing.TargetEncoder: encoders.encode,
    preprocessing.KBinsDiscretizer: encoders.discretize,
    preprocessing.SplineTransformer: encoders.expand,
    preprocessing.PolynomialFeatures: arithmetic.cross,
    preprocessing.StandardScaler: arithmetic.standardize,
    preprocessing.RobustScaler: arithmetic.standardize,
    preprocessing.MaxAbsScaler: arithmetic.standardize,
    preprocessing.MinMaxScaler: arithmetic.rescale,
    preprocessing.FunctionTransformer: arithmetic.apply,
    SimpleImputer: arithmetic.impute,
}


def read(
    fitted: Any,
    data: pd.DataFrame,
    features: Sequence[Hashable] | None = None,
    offset_columns: Sequence[Hashable] = (),
    given: Any = None,
) -> Fitted:
    """`given` is the data before it was made a pandas frame."""
    fitted = getattr(fitted, "best_estimator_", fitted)
    steps, model = _steps(fitted)
    link, source = _family(model)
    # A pipeline asks its first step for these, and "passthrough" has neither.
    first = next((step for _, step in steps if hasattr(step, "n_features_in_")), model)
    names = getattr(first, "feature_names_in_", None)
    columns = feature_columns(data, names, first.n_features_in_, features, offset_columns)

    trace = Trace(Inputs(data))
    values: list[Value] = [Column(str(column), column) for column in columns]
    for name, step in steps:
        values = follow(trace, name, step, values)
    coefficients = np.ravel(model.coef_).astype(float).tolist()
    if len(coefficients) != len(values):
        raise ExportError(
            f"the model has {len(coefficients)} coefficients for {len(values)} columns; a plan holds one response, "
            "and a FunctionTransformer must give one column for each that it takes"
        )
    constant, terms, mappings = as_terms(list(map(trace.weights, values)), coefficients)
    terms = trace.with_defaults(terms)

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        rows = _with_own_nulls(frame.reindex(columns=columns), data)
        rows = rows.to_numpy() if names is None else _as_given(rows, given)
        mean = fitted.predict_proba(rows)[:, 1] if link == "logit" else np.ravel(fitted.predict(rows))
        return mean * np.exp(offsets)

    return Fitted(
        inputs=trace.inputs,
        link=link,
        intercept=float(np.ravel(model.intercept_)[0]) + constant,
        terms=terms,
        predict=predict,
        source=source.replace(formula=" + ".join(term.name for term in terms)),
        # The library takes no offset, but a rate fitted with exposure as its weight may be turned into a count.
        outside_offset="forgotten" if offset_columns and link == "log" else "impossible",
        evidence=_evidence(model, mappings, np.abs(coefficients)),
    )


def _evidence(model: Any, mappings: list[Any], sizes: Any) -> Evidence:
    """A column that no training row held keeps a coefficient of 0. A lasso gives that to others too."""
    if type(model) in (linear_model.LogisticRegression, linear_model.LogisticRegressionCV):
        penalised = model.penalty is not None and bool(np.isfinite(getattr(model, "C_", getattr(model, "C", 1))).all())
        selects = model.solver in ("liblinear", "saga")
    else:
        penalised = bool(np.any(getattr(model, "alpha_", getattr(model, "alpha", 0))))
        plain = (*FAMILIES, linear_model.LinearRegression, linear_model.Ridge, linear_model.RidgeCV)
        selects = type(model) not in plain or getattr(model, "positive", False)
    unused = None if selects else sizes == 0
    return Evidence(penalised, used=sizes > 1e-8 * sizes.max(), unused=unused, mappings=mappings)


def _steps(fitted: Any) -> tuple[list[tuple[str, Any]], Any]:
    """The transformers, and the model that they feed."""
    steps: list[tuple[str, Any]] = []
    while type(fitted) is Pipeline:
        *more, (_, fitted) = fitted.steps
        steps += more
    return steps, fitted


def _family(model: Any) -> tuple[Link, Source]:
    kind = type(model)
    logistic = kind in (linear_model.LogisticRegression, linear_model.LogisticRegressionCV)
    if not logistic and not (getattr(linear_model, kind.__name__, None) is kind and is_regressor(model)):
        raise ExportError(
            f"a {kind.__name__} cannot be exported: the last step must be a regressor from sklearn.linear_model, "
            "or a LogisticRegression"
        )
    if not hasattr(model, "coef_"):
        raise ExportError(f"the {kind.__name__} has no coefficients; fit it first")
    source = Source(library="scikit-learn", version=sklearn.__version__, details={"estimator": kind.__name__})
    if logistic:
        if len(model.classes_) != 2:
            raise ExportError(f"the model has {len(model.classes_)} classes, and a plan holds two; fit one per class")
        details = {**source.details, "probability_of": spell(model.classes_[1])}
        return "logit", source.replace(family="binomial", details=details)
    if kind not in FAMILIES:
        return "identity", source.replace(family="gaussian")
    family, power = FAMILIES[kind]
    source = source.replace(family=family, variance_power=float(power or model.power))
    # Tweedie's link="auto" is the identity at its default power, so only the fitted loss can say.
    return "log" if type(model._base_loss.link).__name__ == "LogLink" else "identity", source


def _as_given(rows: pd.DataFrame, given: Any) -> Any:
    """The library works on pandas' float32 as it is, but widens that of Polars and Arrow, which changes its bands."""
    if not any(narrow_type(values) for _, values in rows.items()):
        return rows
    if isinstance(given, pl.DataFrame):
        return pl.from_pandas(rows)
    return pa.Table.from_pandas(rows, preserve_index=False) if isinstance(given, pa.Table) else rows


def _with_own_nulls(rows: pd.DataFrame, data: pd.DataFrame) -> pd.DataFrame:
    """The library tells None from NaN among objects, so a missing value is written as the data writes it."""
    for column in rows.columns[rows.dtypes == np.dtype(object)].intersection(data.columns):
        nulls = data[column][data[column].isna()]
        if len(set(map(type, nulls))) <= 1:
            cells = rows[column].to_numpy(copy=True)
            cells[pd.isna(cells)] = next(iter(nulls), np.nan)
            rows[column] = pd.Series(cells, rows.index, dtype=object)
    return rows


def follow(trace: Trace, name: str, step: Any, values: list[Value]) -> list[Value]:
    """What a step's output columns hold. `name` is its path, as `set_params` spells it."""
    if step is None or step == "passthrough":
        return values
    if step == "drop" or not values:
        return []
    prefix = f"{name}__" if name else ""
    if type(step) is Pipeline:
        for part, inner in step.steps:
            values = follow(trace, prefix + part, inner, values)
        return values
    if type(step) in (ColumnTransformer, FeatureUnion):
        outputs, weights = [], step.transformer_weights or {}
        for part, inner, *_ in step.transformer_list if type(step) is FeatureUnion else step.transformers_:
            places = range(len(values)) if type(step) is FeatureUnion else step._transformer_to_input_indices[part]
            own = follow(trace, prefix + part, inner, [values[place] for place in places])
            outputs += (
                [arithmetic.scaled(trace, value, float(weights[part])) for value in own] if part in weights else own
            )
        return outputs
    if isinstance(step, SelectorMixin):
        return [values[place] for place in step.get_support(indices=True)]
    with reading_term(f"{name} ({type(step).__name__})"):
        if type(step) not in STEPS:
            labels = ", ".join(list(dict.fromkeys(value.label for value in values))[:5])
            raise Inexact(
                f"a plan has nothing that does what it does to {labels}",
                f"Compute its columns before the pipeline, or use {', '.join(kind.__name__ for kind in STEPS)}",
            )
        return STEPS[type(step)](trace, step, values)
