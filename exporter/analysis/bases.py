"""A term's basis functions in NumPy, from the same polynomial pieces that the engine scores.

A *position* on an axis is the value of a curve's variable, NaN if that is missing, or the index of a level or bin, -1
in a `zero` tail. A curve over `log(density)` has the variable `density`, and is shown, banded and rebased in its terms.
"""

import ast
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from exporter.errors import ExportError
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.expressions.units import RISING
from rating_engine.plan.schema import Axis, Bins, BSpline, Hinges, Polynomial, Term
from rating_engine.scoring.compiler import pieces

Floats = NDArray[np.floating[Any]]
Codes = NDArray[np.intp]
Positions = Mapping[Axis, Floats]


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
        values = np.asarray(values, dtype=float)
        with np.errstate(over="ignore"):
            return list(map(float, RISING[self.function][1](values) if self.function else values))


def is_curve(axis: Axis) -> bool:
    return not (axis.levels or axis.bins)


def variable_of(axis: Axis) -> Variable:
    return _unwrapped(axis.of) if is_curve(axis) else Variable(axis.of)


@lru_cache(maxsize=1024)
def _unwrapped(expression: str) -> Variable:
    match parse(expression):
        case ast.Call(func=ast.Name(id=function), args=[argument]) if function in RISING:
            return Variable(ast.unparse(argument), function)
    return Variable(expression)


def knots_of(axis: Axis) -> list[float]:
    """A spline's knots within its domain, or the hinges or bin edges, in terms of the variable."""
    if axis.bspline:
        low, high = axis.bspline.domain
        return variable_of(axis).at(sorted({knot for knot in axis.bspline.knots if low <= knot <= high}))
    return variable_of(axis).at(axis.hinges.knots if axis.hinges else axis.bins.edges if axis.bins else ())


def _evaluate(axis: Axis, points: Floats) -> tuple[Codes, Floats, NDArray[np.bool_]]:
    """A row for each point: its piece's basis functions, their values (NaN if refused), and which are not zero."""
    basis, x = axis.basis, variable_of(axis).on_basis(points)
    if isinstance(basis, Bins | BSpline):
        cut = pieces.bin_pieces(basis) if isinstance(basis, Bins) else pieces.spline_pieces(basis)
        low, high = pieces.limits(basis)
        for tail, outside in ((basis.below, x < low), (basis.above, x > high)):
            if tail in ("error", "periodic"):
                x[outside] = np.nan if tail == "error" else np.minimum(low + (x[outside] - low) % (high - low), high)
    else:
        assert isinstance(basis, Hinges | Polynomial)
        cut = pieces.hinge_pieces(basis) if isinstance(basis, Hinges) else pieces.polynomial_pieces(basis)
    piece = np.searchsorted(cut.edges, x, side="right")
    distance = (x - cut.origins[piece])[:, None]
    values = 0 * distance
    for weights in np.moveaxis(cut.weights, 2, 0)[::-1]:
        values = values * distance + weights[piece]
    return cut.functions[piece], values, np.asarray(cut.weights.any(axis=2))[piece]


def curves(axis: Axis, coefficients: Floats, points: Floats) -> Floats:
    """The axis at each value of its variable (rows), for each column of coefficients.

    It is NaN where the axis refuses the value, or where the value meets a coefficient that is NaN.
    """
    total = np.zeros((len(points), coefficients.shape[1]))
    for functions, values, met in zip(*(each.T for each in _evaluate(axis, points)), strict=True):
        total += values[:, None] * np.where(met[:, None], coefficients[functions], 0.0)
    return total


def meets(axis: Axis, marked: NDArray[np.bool_], points: Floats) -> NDArray[np.bool_]:
    """Whether each value (rows) meets a marked coefficient, for each column of marks."""
    return np.asarray(np.isnan(curves(axis, np.where(marked, np.nan, 0.0), points)))


def rising(numbers: Any, what: str) -> list[float]:
    """Knots or edges as a user gave them, checked."""
    values = np.asarray(numbers, dtype=float)
    if values.ndim != 1 or len(values) < 2 or not np.isfinite(values).all() or (np.diff(values) <= 0).any():
        raise ExportError(f"{what} must be two or more finite numbers in rising order, not {values.tolist()}")
    return [float(value) for value in values]


def basis_matrix(axis: Axis, points: Floats) -> Floats:
    """A row of basis functions for each point, with a column for every coefficient of the axis."""
    return curves(axis, np.eye(axis.size), points)


def bin_indices(axis: Axis, points: Floats) -> Floats:
    """The position of each point on an axis of bins; NaN where it is refused."""
    return curves(axis, np.arange(1.0, axis.size + 1)[:, None], points)[:, 0] - 1


def design_matrix(term: Term, positions: Positions) -> Any:
    """A sparse row for each policy or item, whose product with the term's coefficients is its effect."""
    size = len(positions[term.axes[0]])
    columns, weights = np.zeros((size, 1), np.intp), np.ones((size, 1))
    for axis in term.axes:
        at = positions[axis]
        if is_curve(axis):
            functions, values, _ = _evaluate(axis, at)
            functions[np.isnan(at)], values[np.isnan(at)] = axis.size - 1, np.eye(1, values.shape[1])
        else:
            functions, values = at.clip(0).astype(np.intp)[:, None], (at[:, None] >= 0) * 1.0
        shape = (size, columns.shape[1] * functions.shape[1])
        columns = (columns[:, :, None] * axis.size + functions[:, None]).reshape(shape)
        weights = (weights[:, :, None] * values[:, None]).reshape(shape)
    starts = np.arange(size + 1) * columns.shape[1]
    matrix = sparse.csr_array((weights.ravel(), columns.ravel(), starts), (size, len(term.coefficients)))
    matrix.eliminate_zeros()
    return matrix


def along(coefficients: Floats, index: int, axis: Axis, points: Floats) -> Floats:
    """Replaces one dimension of a coefficient array by its curve's values at the points, then its missing entry."""
    front = np.moveaxis(coefficients, index, 0)
    flat = front.reshape(len(front), -1)
    values = np.concatenate([curves(axis, flat, points), flat[axis.basis.size :]])
    values[:, np.isnan(flat).all(axis=0)] = np.nan  # another axis has refused these, even in a `zero` tail
    return np.moveaxis(values.reshape(len(values), *front.shape[1:]), 0, index)
