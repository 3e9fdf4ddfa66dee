"""A numeric axis's basis functions in NumPy, from the same polynomial pieces that the engine scores."""

import numpy as np
from numpy.typing import NDArray

from exporter.shaping.terms import Floats
from exporter.shaping.variables import variable_of
from rating_engine.plan.schema import Axis, Bins, BSpline, Hinges, Polynomial
from rating_engine.scoring.compiler import pieces


def _evaluate(axis: Axis, points: Floats) -> tuple[NDArray[np.intp], Floats, NDArray[np.bool_]]:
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


def basis_matrix(axis: Axis, points: Floats) -> Floats:
    """A row of basis functions for each point, with a column for every coefficient of the axis."""
    return curves(axis, np.eye(axis.size), points)


def along(coefficients: Floats, index: int, axis: Axis, points: Floats) -> Floats:
    """Replaces one dimension of a coefficient array by its curve's values at the points, then its missing entry."""
    front = np.moveaxis(coefficients, index, 0)
    flat = front.reshape(len(front), -1)
    values = np.concatenate([curves(axis, flat, points), flat[axis.basis.size :]])
    values[:, np.isnan(flat).all(axis=0)] = np.nan  # another axis has refused these, even in a `zero` tail
    return np.moveaxis(values.reshape(len(values), *front.shape[1:]), 0, index)
