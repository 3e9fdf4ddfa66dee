"""Edges and knots that a library took from NumPy's logarithm of a value in the data.

On some processors NumPy has its own `log` and `exp`, whose last bit differs from the C library's, which the engine
uses, for one value in five. That value would then fall on the other side of its edge, or off the end of its spline. So
the edge is moved by that bit.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from exporter.recovery.inputs import Inputs
from rating_engine.plan.expressions.syntax import names, parse
from rating_engine.plan.schema import Axis, Term

_FUNCTIONS = ("exp", "expm1", "log", "log1p", "log2", "log10")
_IN_NUMPY = {name: getattr(np, name) for name in _FUNCTIONS}
_IN_C = {name: np.vectorize(getattr(math, name), [float]) for name in _FUNCTIONS}
_EXACT: dict[str, Any] = {"min": np.minimum, "max": np.maximum, "clip": np.clip, "abs": np.abs, "sqrt": np.sqrt}
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def with_engine_edges(terms: Sequence[Term], inputs: Inputs) -> list[Term]:
    return [term.replace(axes=[_moved(axis, inputs) for axis in term.axes]) for term in terms]


def _moved(axis: Axis, inputs: Inputs) -> Axis:
    edges = axis.bins.edges if axis.bins else axis.bspline.knots if axis.bspline else ()
    if not edges or len(read := names(axis.of)) != 1 or not any(f"{name}(" in axis.of for name in _FUNCTIONS):
        return axis
    tree = parse(axis.of)
    try:
        values = np.unique(inputs.fitted_values(inputs.column(*read)).to_numpy(float, na_value=np.nan))
        with np.errstate(all="ignore"):
            theirs = _evaluate(tree, values, _IN_NUMPY)
            on_edge = np.isin(theirs, edges) & np.isfinite(theirs)
            ours = _evaluate(tree, values[on_edge], _IN_C)
    except (KeyError, ValueError):  # not plain arithmetic on a number; the export is verified all the same
        return axis
    moves = dict(zip(theirs[on_edge].tolist(), ours.tolist(), strict=True))
    edges = tuple(moves.get(edge, edge) for edge in edges)
    if axis.bins:
        return axis.replace(bins=axis.bins.replace(edges=edges))
    assert axis.bspline
    return axis.replace(bspline=axis.bspline.replace(knots=edges))


def _evaluate(node: ast.expr, x: Any, functions: Mapping[str, Callable[..., Any]]) -> Any:
    match node:
        case ast.Name():
            return x
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand, x, functions)
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_evaluate(left, x, functions), _evaluate(right, x, functions))
        case ast.Call(ast.Name(name), args):
            return {**_EXACT, **functions}[name](*(_evaluate(one, x, functions) for one in args))
    raise ValueError(ast.unparse(node))
