"""`TransformedTargetRegressor`: the way back from its regressor's answer to the response."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing

import rating_engine
from exporter.errors import ExportError, Inexact, reading_term
from exporter.expressions import build, standardized, tidy
from exporter.recovery.fitted import Fitted
from exporter.sources.numpy_functions import traced
from exporter.sources.sklearn.encoders import standalone
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Step

_SCALERS = (preprocessing.StandardScaler, preprocessing.RobustScaler, preprocessing.MaxAbsScaler)


def under_log_link(fitted: Fitted, transformer: Any) -> Fitted | None:
    """The model of the response itself, if the regressor is linear in its logarithm."""
    if fitted.link != "identity" or tidy(_inverse(transformer, "x", fitted)) != "exp(x)":
        return None

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        return _restored(transformer, fitted.predict(frame, offsets * 0)) * np.exp(offsets)

    return replace(fitted, link="log", predict=predict)


def with_inverse(plan: Plan, name: str, fitted: Fitted, transformer: Any) -> Plan:
    """Adds the step that undoes the transformer to its regressor's plan, and compares it on the data."""
    (model,) = plan.models
    step = Step(name=name, formula=tidy(_inverse(transformer, model.name, fitted)))
    plan = plan.replace(name=name, steps=(step,), outputs=(name, model.name))
    scored = rating_engine.load(plan).score(fitted.inputs.for_engine(fitted.inputs.data))
    own, actual = scored[[model.name, name]].dropna().to_numpy(float).T
    expected = _restored(transformer, own)
    if not np.allclose(actual, expected, rtol=1e-12, atol=1e-14 * np.abs(expected).max()):
        raise ExportError(f"the target's inverse is not {step.formula}; export regressor_, and undo it in a step")
    return plan


def _restored(transformer: Any, values: Any) -> Any:
    return np.ravel(standalone(transformer).inverse_transform(np.reshape(values, (-1, 1))))


def _inverse(transformer: Any, formula: str, fitted: Fitted) -> str:
    kind = type(transformer)
    if kind in _SCALERS:
        centre = transformer.mean_ if getattr(transformer, "with_mean", 0) else getattr(transformer, "center_", None)
        scaled = formula if transformer.scale_ is None else build("*", formula, float(transformer.scale_[0]))
        return scaled if centre is None else build("+", scaled, float(centre[0]))
    if kind is preprocessing.MinMaxScaler:
        return standardized(formula, float(transformer.min_[0]), float(transformer.scale_[0]))
    with reading_term(f"the target's {kind.__name__}"):
        remedy = "Refit with func=np.log and inverse_func=np.exp, or with other arithmetic"
        if kind is not preprocessing.FunctionTransformer:
            raise Inexact("a plan has nothing that undoes it", remedy)
        if transformer.inverse_func is None:
            return formula
        try:
            return traced(partial(transformer.inverse_func, **(transformer.inv_kw_args or {})), formula, fitted.inputs)
        except Inexact as error:
            raise Inexact("its inverse_func is more than arithmetic", remedy) from error
