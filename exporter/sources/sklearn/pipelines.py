"""Follows each column of the data through a pipeline's steps."""

from collections.abc import Callable
from typing import Any

from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from exporter.sources.formulas.products import reading_term
from exporter.sources.formulas.scope import Inexact
from exporter.sources.sklearn import arithmetic, encoders, splines
from exporter.sources.sklearn.tracing import Trace
from exporter.sources.sklearn.values import Value

# By exact type, since a subclass may transform in its own way.
STEPS: dict[type, Callable[[Trace, Any, list[Value]], list[Value]]] = {
    preprocessing.OneHotEncoder: encoders.encode,
    preprocessing.OrdinalEncoder: encoders.encode,
    preprocessing.TargetEncoder: encoders.encode,
    preprocessing.KBinsDiscretizer: encoders.discretize,
    preprocessing.SplineTransformer: splines.expand,
    preprocessing.PolynomialFeatures: arithmetic.cross,
    preprocessing.StandardScaler: arithmetic.standardize,
    preprocessing.RobustScaler: arithmetic.standardize,
    preprocessing.MaxAbsScaler: arithmetic.standardize,
    preprocessing.MinMaxScaler: arithmetic.rescale,
    preprocessing.FunctionTransformer: arithmetic.apply,
    SimpleImputer: arithmetic.impute,
}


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
