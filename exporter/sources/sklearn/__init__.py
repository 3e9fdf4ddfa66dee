"""scikit-learn: a linear model, trees or a network, alone or at the end of a pipeline."""

from collections.abc import Callable, Hashable, Mapping, Sequence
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
from exporter.recovery.inputs import Inputs, narrow_type
from exporter.recovery.terms import Block
from exporter.sources.designs import Transformer, plain_columns, read_matrix
from exporter.sources.designs.units import refuse_wild_slopes
from exporter.sources.formulas.products import Design, Product
from exporter.sources.sklearn import arithmetic, encoders, functions, nonlinear, projections
from exporter.sources.sklearn.tracing import Column, Trace, Value, as_terms
from rating_engine.plan.schema import Link, Source
from rating_engine.plan.values import spell

Steps = Sequence[tuple[str, Any]]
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
    preprocessing.FunctionTransformer: functions.apply,
    SimpleImputer: arithmetic.impute,
    **projections.STEPS,
}


def read(
    fitted: Any,
    data: pd.DataFrame,
    features: Sequence[Hashable] | None = None,
    offset_columns: Sequence[Hashable] = (),
    given: Any = None,
    design: Any = None,
    steps: Steps = (),
) -> Fitted:
    """`steps` are the transformers that feed the model. `given` is the data before it was made a pandas frame."""
    trace = Trace(Inputs(data))
    if type(fitted) in nonlinear.MODELS:
        source = nonlinear.source_of(fitted)
        values, matrix = through_steps(trace, steps, fitted, features, offset_columns, given, design)
        return nonlinear.describe(trace, fitted, source, steps, values, matrix, bool(offset_columns))
    link, source = _family(model := fitted)
    values, matrix = through_steps(trace, steps, model, features, offset_columns, given, design)
    coefficients = np.ravel(model.coef_).astype(float).tolist()
    if len(coefficients) != len(values):
        raise ExportError(
            f"the model has {len(coefficients)} coefficients for {len(values)} columns; a plan holds one response, "
            "and a transformer must be the one that made the model's columns"
        )
    if link == "log" and design is None and not steps:
        columns = getattr(model, "feature_names_in_", [getattr(value, "column", None) for value in values])
        refuse_wild_slopes(data, dict(zip(columns, coefficients, strict=True)))
    constant, terms, mappings = as_terms(list(map(trace.weights, values)), coefficients)
    terms = trace.with_defaults(terms)

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        rows = matrix(frame)
        mean = model.predict_proba(rows)[:, 1] if link == "logit" else np.ravel(model.predict(rows))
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


def through_steps(
    trace: Trace,
    steps: Steps,
    model: Any,
    features: Sequence[Hashable] | None,
    offset_columns: Sequence[Hashable],
    given: Any,
    design: Any,
) -> tuple[list[Value], Callable[[pd.DataFrame], Any]]:
    """What each column that reaches the model holds, and the library's own way to make them from rows of the data."""
    data = trace.inputs.data
    first = next((step for _, step in steps if hasattr(step, "n_features_in_")), model)
    names, count = getattr(first, "feature_names_in_", None), first.n_features_in_
    encoded: Design | None
    if design is not None and names is None and features is None:
        columns, made = list[Hashable](range(count)), list(range(count))
        encoded = read_matrix(trace.inputs, count, None, design)
    else:
        takes_text = bool(steps) or getattr(model, "is_categorical_", None) is not None
        columns = plain_columns(data, names, count, features, offset_columns, numbers=not takes_text)
        made = _made_beforehand(first, columns, trace.inputs, takes_text, design is not None)
        encoded = read_matrix(trace.inputs, len(made), [columns[place] for place in made], design) if made else None

    values: list[Value] = [Column(str(column), column) for column in columns]
    for place, value in zip(made, trace.from_products(encoded.products) if encoded else (), strict=True):
        values[place] = value
    for name, step in steps:
        values = follow(trace, name, step, values)

    def matrix(frame: pd.DataFrame) -> Any:
        rows = _with_own_nulls(frame.reindex(columns=columns), data)
        if encoded:
            own = pd.DataFrame(encoded.matrix(frame), rows.index, rows.columns[made])
            rows = pd.concat([rows.drop(columns=own.columns), own], axis="columns")[columns]
        rows = rows.to_numpy() if names is None else _as_given(rows, given)
        for _, step in steps:
            rows = step.transform(rows)
        return rows

    return values, matrix


def _made_beforehand(first: Any, columns: list[Hashable], inputs: Inputs, has_steps: bool, always: bool) -> list[int]:
    """The places of the columns to read as a design matrix, which is none if the data has all that are used."""
    used = list(range(len(columns)))
    if type(first) is ColumnTransformer:
        parts = (part for part, inner, _ in first.transformers_ if inner != "drop")
        used = sorted({place for part in parts for place in first._transformer_to_input_indices[part]})
    held = [place for place in used if columns[place] in inputs.data.columns]
    text = [place for place in held if not inputs.is_numeric(columns[place])]
    if len(held) == len(used) and not always and (has_steps or not text):
        return []
    # A step may encode text itself.
    return [place for place in used if not (has_steps and type(first) is ColumnTransformer and place in text)]


def transformer_reader(
    steps: Steps, features: Sequence[Hashable] | None, offset_columns: Sequence[Hashable], given: Any, design: Any
) -> Transformer:
    """For a model of another library, whose columns these steps made."""

    def reader(inputs: Inputs, encoders: Mapping[int, Callable[[Hashable], Block]] = {}) -> Design:
        if not any(hasattr(step, "n_features_in_") for _, step in steps):
            raise ExportError("the pipeline's steps are not fitted; fit it first")
        trace, outputs = Trace(inputs), []
        values, matrix = through_steps(trace, steps, None, features, offset_columns, given, design)
        for place, value in enumerate(values):
            if place not in encoders:
                outputs.append(value)
                continue
            with reading_term(value.label):
                if not isinstance(value, Column) or value.fill is not None:
                    raise Inexact("a step makes categories for the model to encode", "End it with a OneHotEncoder")
                block = encoders[place](value.column)
            outputs += trace.from_products([Product(value.label, [block], np.arange(block.matrix.shape[1]))])
        return Design(trace.as_products(outputs), matrix)

    return reader


def _family(model: Any) -> tuple[Link, Source]:
    kind = type(model)
    logistic = kind in (linear_model.LogisticRegression, linear_model.LogisticRegressionCV)
    if not logistic and not (getattr(linear_model, kind.__name__, None) is kind and is_regressor(model)):
        raise ExportError(
            f"a {kind.__name__} cannot be exported: the last step must be a regressor from sklearn.linear_model "
            "or glum, a LogisticRegression, a tree, a random or extra forest, gradient boosting, or an MLP"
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
