"""A curve over `log(density)` is shown, banded and rebased in terms of the density itself."""

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.schema import Axis

INVERSES: dict[str, Callable[[Any], Any]] = {
    "": np.asarray,
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: np.power(10.0, values),
    "log1p": np.expm1,
    "sqrt": lambda values: np.square(np.maximum(values, 0)),
}


class Variable(NamedTuple):
    """What an axis reads, and the rising function of it, if any, that its basis is over."""

    name: str
    function: str = ""

    @property
    def logarithmic(self) -> bool:
        return self.function in ("log", "log2", "log10")

    def on_basis(self, values: Any) -> Any:
        """The places on the basis of these values of the variable; NaN where the function has none."""
        with np.errstate(all="ignore"):
            places = getattr(np, self.function or "asarray")(np.asarray(values, dtype=float))
        return np.where(np.isfinite(places), places, np.nan)

    def at(self, values: Any) -> list[float]:
        """The variable's values at these places on the basis."""
        with np.errstate(over="ignore"):
            return [float(value) for value in INVERSES[self.function](np.asarray(values, dtype=float))]


def variable_of(axis: Axis) -> Variable:
    return Variable(axis.of) if axis.levels or axis.bins else _unwrapped(axis.of)


@lru_cache(maxsize=1024)
def _unwrapped(expression: str) -> Variable:
    match parse(expression):
        case ast.Call(func=ast.Name(id=function), args=[argument]) if function in INVERSES:
            return Variable(ast.unparse(argument), function)
    return Variable(expression)


def knots_of(axis: Axis) -> list[float]:
    """A spline's knots within its domain, or the hinges or bin edges, in terms of the variable."""
    if axis.bspline:
        low, high = axis.bspline.domain
        return variable_of(axis).at(sorted({knot for knot in axis.bspline.knots if low <= knot <= high}))
    return variable_of(axis).at(axis.hinges.knots if axis.hinges else axis.bins.edges if axis.bins else ())
