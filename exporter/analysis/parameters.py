"""The parameters that a term had when it was fitted, which may be fewer than its coefficients.

A plan writes a natural spline as a B-spline, `age ** 2` as a whole quadratic, and grouped levels one by one. Refitting
every coefficient would test a larger model than the one that was fitted.
"""

import json
from math import comb
from typing import Any

import numpy as np
from scipy import interpolate, linalg

from exporter.analysis.bases import Codes, Floats
from rating_engine.plan.schema import BSpline, Model, Term

NOISE = 1e-9  # what recovering a coefficient from a library can leave in place of 0, relative to the others
ROUND_PLACES = 6
MOST_KNOTS = 100
SELECTED = "selected_by_hand"  # a key of Source.details


def _along(values: Any, term: Term, index: int) -> Any:
    """A row for each coefficient of an axis."""
    return np.moveaxis(np.reshape(values, term.shape), index, 0).reshape(term.shape[index], -1)


def level_groups(model: Model, term: Term, index: int) -> Codes:
    """The parameter of each level or bin of an axis. Levels that share an unrounded coefficient share a parameter.

    Equal round numbers come from caps and rounding, and a lasso leaves many levels at 0, so those levels stay apart.
    """
    values = _along(term.coefficients, term, index)
    apart = np.arange(len(values))
    if not values.any() or (term.credibility and not _is_of_groups(model, term)):
        return apart
    marks = np.isin(np.arange(values.size), [*term.blanks, *term.without_data, *term.without_claims])
    estimated = ~_along(marks, term, index).all(axis=1)
    _, first, group = np.unique(values + 0.0, axis=0, return_index=True, return_inverse=True)
    group = group.ravel()
    shared = estimated & (np.bincount(group, estimated)[group] > 1)
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = [np.abs(each - each.round(ROUND_PLACES)) < 1e-12 for each in (values, np.exp(values))]
    tied = shared & ~np.logical_or(*rounded).all(axis=1)
    # A fit with standard errors had no lasso, so unless it had aliased columns, its zeros are its base group.
    plain = (
        bool(term.standard_errors) and len(term.axes) == 1 and not (model.source and "aliased" in model.source.details)
    )
    if tied.any() or plain:
        tied |= shared & ~values.any(axis=1)
    return np.unique(np.where(tied, first[group], apart), return_inverse=True)[1]


def _is_of_groups(model: Model, term: Term) -> bool:
    """Whether a credibility term was grouped or clustered, or lists the parent groups of a later term's levels.

    In any other, levels are equal only by chance, as are two of one size without claims.
    """
    selected = json.loads(model.source.details.get(SELECTED, "[]")) if model.source else []
    alike = [each.name for each in model.terms if each.credibility and each.axes[0].of == term.axes[0].of]
    return term.name in selected or term.name in alike[:-1]


def is_marker(term: Term) -> bool:
    """Whether an export added the term only to note or refuse policies that are unlike any in the data."""
    last = term.axes[-1].levels
    is_condition = bool(last and last.values == ("false", "true"))
    return (
        is_condition and bool(term.blanks or term.without_data) and not any([*term.coefficients, *term.standard_errors])
    )


def is_opaque(term: Term) -> bool:
    """Whether a smooth is written on so many knots, as a thin-plate spline is, that its own basis is lost."""
    return not term.covariance and any(axis.bspline and axis.size > MOST_KNOTS for axis in term.axes)


def curve_directions(term: Term, index: int) -> Floats:
    """A column of the axis's coefficients for each direction in which the fit could move them."""
    axis, values = term.axes[index], _along(term.coefficients, term, index)
    # The covariance of powers far from their centre is too nearly singular to tell.
    if any(term.covariance) and (axis.bspline or (axis.polynomial and axis.polynomial.center and axis.size < 5)):
        both = np.moveaxis(np.reshape(term.covariance, term.shape * 2), (index, index + len(term.axes)), (0, 1))
        covariance = np.einsum("abii->ab", both.reshape(axis.size, axis.size, values.shape[1], -1))
        return _range_of(covariance, 1e-22 if axis.bspline else 0)
    present = values[: axis.basis.size]
    directions: Floats
    if not present.any():
        directions = np.eye(axis.basis.size)[:, bool(axis.polynomial) :]
    elif axis.bspline:
        directions = (
            linalg.orth(present, NOISE) if axis.size > MOST_KNOTS else _spline_directions(axis.bspline, present)
        )
    elif axis.polynomial:
        directions = _powers(axis.polynomial.center, present)
    else:
        directions = np.eye(len(present))[:, present.any(axis=1)]
    return np.asarray(linalg.block_diag(directions, np.eye(axis.size - axis.basis.size)))


def _range_of(covariance: Floats, least_variance: float) -> Floats:
    varies = covariance.diagonal() > least_variance * covariance.diagonal().max()
    errors = np.sqrt(covariance.diagonal()[varies])
    spread, directions = np.linalg.eigh(covariance[np.ix_(varies, varies)] / errors / errors[:, None])
    own = np.eye(len(covariance))[:, varies]
    if spread[0] > 1e-12 * spread[-1]:
        return own
    return np.asarray(own @ np.linalg.qr(errors[:, None] * directions[:, spread > 1e-12 * spread[-1]])[0])


def _powers(center: float, values: Floats) -> Floats:
    """The powers of the variable that the polynomial has, whether it is written about its centre or about 0."""
    size = len(values)

    def shift(by: float) -> Floats:
        return np.array([[comb(k, j) * by ** max(k - j, 0) for k in range(size)] for j in range(size)], float)

    about_zero = (np.abs(shift(-center) @ values) > NOISE * np.abs(shift(-center)) @ np.abs(values)).any(axis=1)
    sizes = np.abs(values).max(axis=1)
    # Noise is judged against the next power, since the variable's units may be anything.
    about_center = sizes > NOISE * np.append(sizes[1:], 0)
    return np.eye(size)[:, about_center] if about_center.sum() <= about_zero.sum() else shift(center)[:, about_zero]


def _spline_directions(spline: BSpline, values: Floats) -> Floats:
    """The splines that meet the same conditions at their ends: natural, cyclic, or zero at the first knot."""
    basis = interpolate.BSpline(np.array(spline.knots), np.eye(spline.size), spline.degree)
    low, high = spline.domain
    conditions = [basis(low)]
    if spline.degree == 3:
        conditions += [basis(low, 2), basis(high, 2)]
    if spline.below == "periodic":
        conditions += [basis(low, order) - basis(high, order) for order in range(spline.degree)]
    rows = [row / np.abs(row).sum() for row in conditions if row.any()]
    met = [row for row in rows if np.abs(row @ values).max() <= NOISE * np.abs(values).max()]
    return np.asarray(linalg.null_space(np.array(met))) if met else np.eye(spline.size)
