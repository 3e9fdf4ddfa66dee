"""Steps that do arithmetic on numbers: scalers, imputers and products."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from exporter.expressions import build, clip, standardized
from exporter.sources.sklearn.encoders import standalone
from exporter.sources.sklearn.tracing import ONE, Column, Expansion, Formula, Lookup, Trace, Value, add, multiply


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
            value = _rewritten(value, partial(standardized, centre=centre, spread=spread), weights)
        outputs.append(
            _clipped(trace, value, -1.0, 1.0) if type(step) is MaxAbsScaler and getattr(step, "clip", False) else value
        )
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
    return _rewritten(value, lambda of: build("+", build("*", of, factor), shift), weights)


def _rewritten(value: Formula | Expansion, rewrite: Callable[[str], str], weights: Any) -> Value:
    """The value after a linear step, given as a change to its formula and as its new weights."""
    if isinstance(value, Formula):
        return replace(value, of=rewrite(value.of), expanded=weights)
    return replace(value, weights=weights)


def _clipped(trace: Trace, value: Value, low: float, high: float) -> Value:
    if isinstance(number := trace.number(value), Formula):
        return Formula(number.label, clip(number.of, low, high), number.nullable)
    return replace(number, values=np.clip(number.values.astype(float), low, high))


def impute(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    marker = None if pd.isna(step.missing_values) else step.missing_values
    kept = [
        value for value, fill in zip(values, step.statistics_, strict=True) if fill == fill or step.keep_empty_features
    ]
    absent = np.full((1, len(values)), step.missing_values, dtype=object if step.statistics_.dtype == object else float)
    fills = standalone(step).transform(absent)[0].tolist()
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
        return Formula(label, build("indicator", trace.is_absent(number, marker)))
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
            nullable = frozenset().union(*(factor.nullable for factor in formulas))
            outputs.append(Formula(label, build("product", *(factor.of for factor in formulas)), nullable, product))
        else:
            outputs.append(Expansion(label, product))
    return outputs
