"""Steps that do arithmetic on numbers: scalers, imputers, products and functions."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from exporter.sources.formulas.scope import Inexact
from exporter.sources.formulas.translation import FUNCTIONS, literal
from exporter.sources.sklearn.tracing import Trace, detached
from exporter.sources.sklearn.values import Column, Expansion, Formula, Lookup, Value, Weights, add, multiply

ONE: Weights = {(): 1.0}


def standardize(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """StandardScaler, RobustScaler and MaxAbsScaler subtract, then divide."""
    centres = step.mean_ if type(step) is StandardScaler and step.with_mean else getattr(step, "center_", None)
    outputs = []
    for place, value in enumerate(values):
        centre = 0.0 if centres is None else float(centres[place])
        spread = 1.0 if step.scale_ is None else float(step.scale_[place])
        value = trace.number(value) if isinstance(value, Column) else value
        if isinstance(value, Lookup):
            value = replace(value, values=(value.values - centre) / spread)
        else:
            bare = isinstance(value, Formula) and value.expanded is None
            parts = [(1 / spread, trace.power(value, centre))] if isinstance(value, Formula) and bare else None
            weights = add(parts or [(1 / spread, trace.weights(value)), (-centre / spread, ONE)])
            centred = f"({{}} - {centre!r})" if centre else "{}"
            value = _rewritten(value, f"({centred} / {spread!r})", weights)
        outputs.append(_clipped(trace, value, -1.0, 1.0) if type(step) is MaxAbsScaler and step.clip else value)
    return outputs


def rescale(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """MinMaxScaler multiplies, then adds."""
    outputs = [
        scaled(trace, value, factor, shift)
        for value, factor, shift in zip(values, step.scale_.tolist(), step.min_.tolist(), strict=True)
    ]
    return [_clipped(trace, value, *map(float, step.feature_range)) for value in outputs] if step.clip else outputs


def scaled(trace: Trace, value: Value, factor: float, shift: float = 0.0) -> Value:
    value = trace.number(value) if isinstance(value, Column) else value
    if isinstance(value, Lookup):
        return replace(value, values=value.values * factor + shift)
    bare = isinstance(value, Formula) and value.expanded is None
    weights = None if bare else add([(factor, trace.weights(value)), (shift, ONE)])
    return _rewritten(value, f"({{}} * {factor!r} + {shift!r})", weights)


def _rewritten(value: Formula | Expansion, template: str, weights: Any) -> Value:
    if isinstance(value, Formula):
        return replace(value, of=template.format(value.of), expanded=weights)
    return replace(value, weights=weights)


def _clipped(trace: Trace, value: Value, low: float, high: float) -> Value:
    return _applied(trace, value, lambda number: np.clip(number, low, high))


def impute(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    marker = None if pd.isna(step.missing_values) else step.missing_values
    kept = [
        value for value, fill in zip(values, step.statistics_, strict=True) if fill == fill or step.keep_empty_features
    ]
    absent = np.full((1, len(values)), step.missing_values, dtype=object if step.statistics_.dtype == object else float)
    fills = detached(step).transform(absent)[0].tolist()
    outputs = [_filled(trace, value, fill, marker) for value, fill in zip(kept, fills, strict=False)]
    flagged = step.indicator_.features_ if step.add_indicator else []
    return outputs + [_flag(trace, values[place], marker) for place in flagged]


def _filled(trace: Trace, value: Value, fill: Any, marker: Any) -> Value:
    if isinstance(value, Column) and value.fill is None:
        return replace(value, fill=fill, marker=marker)
    if isinstance(value, Expansion) and marker is None:
        return value
    if isinstance(number := trace.number(value), Formula):
        return trace.filled(number, fill, marker)
    return replace(number, values=np.where(_is_marked(number, marker), fill, number.values))


def _flag(trace: Trace, value: Value, marker: Any) -> Value:
    label = f"{value.label} missing"
    if isinstance(value, Column) and value.fill is None:
        # Not through `number`, since the column may be text.
        value = Formula(label, trace.inputs.declare(value.column), frozenset([value.column]))
    if isinstance(number := trace.number(value), Formula):
        return Formula(label, f"(1 if {trace.is_absent(number, marker)} else 0)")
    return replace(number, values=_is_marked(number, marker).astype(float))


def _is_marked(value: Lookup, marker: Any) -> Any:
    return pd.isna(value.values) if marker is None else value.values == marker


def cross(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """PolynomialFeatures."""
    values = [trace.number(value) if isinstance(value, Column) else value for value in values]
    weights = [trace.weights(value) for value in values]
    outputs: list[Value] = []
    for powers in step.powers_:
        places = np.repeat(np.arange(len(values)), powers).tolist()
        factors = [values[place] for place in places]
        label = ":".join(dict.fromkeys(factor.label for factor in factors))
        product = reduce(multiply, (weights[place] for place in places), ONE)
        formulas = [factor for factor in factors if isinstance(factor, Formula)]
        if len(factors) == 1:
            outputs += factors
        elif formulas and len(formulas) == len(factors):
            gaps = frozenset().union(*(factor.gaps for factor in formulas))
            outputs.append(Formula(label, f"({' * '.join(factor.of for factor in formulas)})", gaps, product))
        else:
            outputs.append(Expansion(label, product))
    return outputs


def apply(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """FunctionTransformer, which is also what "passthrough" becomes."""
    if step.func is None:
        return values
    return [_applied(trace, value, lambda number: step.func(number, **(step.kw_args or {}))) for value in values]


def _applied(trace: Trace, value: Value, function: Any) -> Value:
    number = trace.number(value)
    try:
        text = function(_Recorder(number.of if isinstance(number, Formula) else "x")).text
    except Exception as error:  # the user's function may fail in any way when it is handed a recorder
        raise Inexact(
            f"its function does more to {value.label} than arithmetic, clips and NumPy's log, exp, sqrt and the like",
            "Compute the column before the pipeline, so that it becomes an input of the plan",
        ) from error
    if isinstance(number, Formula):
        return Formula(number.label, text, number.gaps)
    return replace(number, values=np.asarray(function(number.values.astype(float))))


class _Recorder(NDArrayOperatorsMixin):
    """Stands in for an array, and writes down the arithmetic done to each element. Anything else raises."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **keywords: Any) -> Any:
        if method != "__call__" or keywords or ufunc not in FUNCTIONS:
            return NotImplemented
        texts = (each.text if isinstance(each, _Recorder) else literal(each).text for each in operands)
        return _Recorder(FUNCTIONS[ufunc].format(*texts))

    def __array_function__(self, function: Any, types: Any, operands: Any, keywords: Any) -> Any:
        return _Recorder.clip(*operands, **keywords) if function is np.clip else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("a recorder has no value to branch on")

    def clip(self, lower: Any = None, upper: Any = None, **bounds: Any) -> Any:
        clipped: Any = self
        for bound, side, limit in ((lower, "min", np.maximum), (upper, "max", np.minimum)):
            bound = bounds.get(side, bounds.get(f"a_{side}", bound))
            if bound is not None and np.isfinite(bound):
                clipped = limit(clipped, bound)
        return clipped

    def astype(self, dtype: Any) -> "_Recorder":
        if np.dtype(dtype) != np.float64:
            raise TypeError("only float64 keeps every value")
        return self
