"""The range of values that a curve's variable takes, from the ranges of the plan's inputs."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from exporter.analysis.bases import variable_of
from exporter.analysis.terms import PlacedTerm
from exporter.analysis.values import ValueReader
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import NUMERIC, Formula
from rating_engine.plan.schema import Axis
from rating_engine.plan.values import spell

# Operations whose extremes lie where each operand is at one of its own.
MONOTONE = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "min": "minimum", "max": "maximum"}
_RANGE_OF = "fitted range of "


def known_range(placed: PlacedTerm, axis: Axis, *, fitted: bool) -> tuple[float, float]:
    """Over the inputs' fitted ranges, or else over their limits. An open end is infinite."""
    analysis = placed.analysis
    formula = analysis.formula(variable_of(axis).name, placed.model.each)
    details = placed.model.source.details if fitted and placed.model.source else {}
    if (
        formula.op != "input"
        and _recorded(details, formula) is None
        and len(formula.inputs) == 1
        and not placed.model.each
    ):
        # An expression of one input may be anything, such as a table, so it is tried along that input's range.
        source = (at := analysis.space.inputs[formula.inputs[0]]).input
        low, high = (source.fitted_min, source.fitted_max) if fitted else (source.min, source.max)
        if source.type in NUMERIC and not at.parent and low is not None and high is not None:
            points = np.linspace(low, high, 1001)
            column = pa.table({source.label: points.round() if source.type == "integer" else points})
            if len(values := ValueReader(analysis.plan, axes=[axis]).read(column).positions[axis]):
                return float(values.min()), float(values.max())
    return _bounds(analysis, formula, fitted, details)


def range_detail(expression: str, low: float, high: float) -> dict[str, str]:
    """For a model's `source.details`: the fitted range of an input that a manual works out, as `years(...)`."""
    return {_RANGE_OF + expression: f"{spell(low)} to {spell(high)}"}


def _recorded(details: Mapping[str, str], formula: Formula) -> tuple[float, float] | None:
    low, found, high = details.get(_RANGE_OF + formula.text, "").partition(" to ")
    return (float(low), float(high)) if found else None


def _bounds(analysis: Analysis, formula: Formula, fitted: bool, details: Mapping[str, str]) -> tuple[float, float]:
    """Bounds from the inputs' own, which hold through steps, clipping and arithmetic."""
    if recorded := _recorded(details, formula):
        return recorded
    if formula.op == "literal":
        return formula.value, formula.value
    if formula.op == "input":
        source = analysis.space.inputs[formula.value].input
        low, high = (source.fitted_min, source.fitted_max) if fitted else (source.min, source.max)
        return -np.inf if low is None else low, np.inf if high is None else high
    if formula.op == "named" and (result := analysis.space.results[formula.value]):
        return _bounds(analysis, result, fitted, details)
    if formula.op == "over" and formula.value[0] in ("min", "max", "mean"):
        return _bounds(analysis, formula.args[0], fitted, details)
    if formula.op not in (*MONOTONE, "if"):
        return -np.inf, np.inf
    ends: list[Any] = [_bounds(analysis, arg, fitted, details) for arg in formula.args[formula.op == "if" :]]
    if formula.op == "/" and ends[1][0] <= 0 <= ends[1][1]:
        return -np.inf, np.inf
    with np.errstate(all="ignore"):
        corners = np.ravel(ends) if formula.op == "if" else reduce(getattr(np, MONOTONE[formula.op]).outer, ends)
    corners = np.where(np.isnan(corners), 0.0, corners)  # such as 0 times an open end
    return float(corners.min()), float(corners.max())
