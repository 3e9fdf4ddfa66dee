"""NumPy's functions as a plan's operations, for model formulas and for tracing a user's own function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from exporter.expressions import build, clip, literal
from rating_engine.plan.expressions.functions import MATHS

# Functions are recognised by identity, since a name is no proof of a meaning.
FUNCTIONS: dict[Any, str] = {
    **{getattr(np, name): name for name in (*MATHS, "abs", "floor", "ceil", "square", "exp2", "negative")},
    abs: "abs",
    np.fabs: "abs",
    np.rint: "round_half_even",
    np.power: "**",
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.minimum: "min",
    np.maximum: "max",
}
# NumPy's and narwhals' names for the bounds of `clip`, with pandas' own.
CLIP_BOUNDS = {
    **dict.fromkeys(("min", "a_min", "lower_bound"), "lower"),
    **dict.fromkeys(("max", "a_max", "upper_bound"), "upper"),
}


def traced(function: Callable[[Any], Any], formula: str) -> str:
    """The formula for what a function does to each element of an array. Raises if that is more than arithmetic."""
    return str(function(_Recorder(formula)).formula)


class _Recorder(NDArrayOperatorsMixin):
    """Stands in for an array, and writes down what is done to it."""

    def __init__(self, formula: str) -> None:
        self.formula = formula

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **keywords: Any) -> Any:
        if method != "__call__" or keywords or ufunc not in FUNCTIONS:
            return NotImplemented
        parts = (each.formula if isinstance(each, _Recorder) else literal(each) for each in operands)
        return _Recorder(build(FUNCTIONS[ufunc], *parts))

    def __array_function__(self, function: Any, types: Any, operands: Any, keywords: Any) -> Any:
        return _Recorder.clip(*operands, **keywords) if function is np.clip else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("a recorder has no value to branch on")

    def clip(self, lower: Any = None, upper: Any = None, **others: Any) -> "_Recorder":
        named = {CLIP_BOUNDS.get(name): bound for name, bound in others.items()}
        return _Recorder(clip(self.formula, named.get("lower", lower), named.get("upper", upper)))

    def astype(self, dtype: Any) -> "_Recorder":
        if np.dtype(dtype) != np.float64:
            raise TypeError("only float64 keeps every value")
        return self
