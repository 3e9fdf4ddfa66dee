"""Searches, pipelines and target transformers, which may hold a model from another library."""

from typing import Any, NamedTuple

from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from exporter.errors import ExportError


class Unwrapped(NamedTuple):
    steps: list[tuple[str, Any]]  # the transformers of its columns
    model: Any
    target: Any  # the transformer of its response, or None


def unwrapped(fitted: Any, transformer: Any = None) -> Unwrapped:
    """`transformer` is one that was fitted apart, and comes first."""
    steps, target = [], None
    if transformer is not None:
        if not hasattr(transformer, "fit_transform"):
            kind = type(transformer).__name__
            raise ExportError(f"transformer= takes a scikit-learn transformer, not a {kind}; a matrix goes in design=")
        steps = list(transformer.steps) if type(transformer) is Pipeline else [("transformer", transformer)]
        if not any(hasattr(step, "n_features_in_") for _, step in steps):
            raise ExportError("transformer= is not fitted; pass the one that made the model's columns")
    while True:
        if hasattr(fitted, "best_estimator_"):
            fitted = fitted.best_estimator_
        elif hasattr(fitted, "cv_results_"):
            raise ExportError(f"the {type(fitted).__name__} kept no model; run it with refit=True")
        elif type(fitted) is Pipeline:
            *more, (_, fitted) = fitted.steps
            steps += more
        elif type(fitted) is TransformedTargetRegressor and target is None:
            if not hasattr(fitted, "regressor_"):
                raise ExportError("the TransformedTargetRegressor has no regressor; fit it first")
            fitted, target = fitted.regressor_, fitted.transformer_
        else:
            return Unwrapped([step for step in steps if step[1] not in (None, "passthrough")], fitted, target)
