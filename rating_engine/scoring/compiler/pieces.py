"""Cuts each numeric basis into local polynomial pieces, tails included."""

import math
from typing import NamedTuple

import numpy as np

from rating_engine.plan.schema import Bins, BSpline, Hinges, Polynomial
from rating_engine.scoring.numbers import Reals, Words


class Pieces(NamedTuple):
    """Piece p starts at edges[p - 1]. On it, basis function functions[p, j] is the polynomial weights[p, j, :], in
    rising powers of x - origins[p], and every other function is zero."""

    edges: Reals
    origins: Reals
    functions: Words
    weights: Reals

    def without_ends(self, first: int, last: int) -> "Pieces":
        kept = slice(first, -last or None)
        return Pieces(self.edges[kept], self.origins[kept], self.functions[kept], self.weights[kept])


def steps(functions: Words, edges: Reals | None = None) -> Pieces:
    """Constant pieces, one function each; -1 stands for none."""
    weights = (functions >= 0).astype(np.float64).reshape(-1, 1, 1)
    return Pieces(
        np.empty(0) if edges is None else edges, np.zeros(len(functions)), functions.clip(0)[:, None], weights
    )


def limits(basis: Bins | BSpline) -> tuple[float, float]:
    """The least and the greatest double inside the range."""
    if isinstance(basis, BSpline):
        return basis.domain
    low, high = basis.edges[0], basis.edges[-1]
    return (
        math.nextafter(low, math.inf) if basis.exclude_lowest else low,
        math.nextafter(high, -math.inf) if basis.exclude_highest else high,
    )


def _with_tails(inner: Reals, basis: Bins | BSpline) -> Reals:
    low, high = limits(basis)
    # An excluded end can leave its bin empty, and the edges must stay in order.
    return np.maximum.accumulate(np.concatenate(([low], inner, [math.nextafter(high, math.inf)])))


def bin_pieces(bins: Bins) -> Pieces:
    inner = np.array(bins.edges[1:-1])
    first, last = -1 if bins.below == "zero" else 0, -1 if bins.above == "zero" else bins.size - 1
    edges = _with_tails(inner if bins.closed == "left" else np.nextafter(inner, math.inf), bins)
    return steps(np.concatenate(([first], np.arange(bins.size), [last])), edges)


def polynomial_pieces(polynomial: Polynomial) -> Pieces:
    size = polynomial.size
    return Pieces(np.empty(0), np.array([polynomial.center]), np.arange(size)[None], np.eye(size)[None])


def hinge_pieces(hinges: Hinges) -> Pieces:
    knots = np.array(hinges.knots)
    edges = np.unique(knots)
    starts = np.append(-math.inf, edges)
    origins = np.clip(0.0, starts, np.append(edges, math.inf))  # near zero, so that no digits cancel
    active = np.column_stack((np.ones(len(starts)), knots <= starts[:, None]))
    weights = np.stack((active * (origins[:, None] - np.append(0.0, knots)), active), axis=-1)
    return Pieces(edges, origins, np.tile(np.arange(hinges.size), (len(starts), 1)), weights)


def spline_pieces(spline: BSpline) -> Pieces:
    knots, degree = np.array(spline.knots), spline.degree
    spans = degree + np.flatnonzero(np.diff(knots[degree : len(knots) - degree]))
    middles = knots[spans] / 2 + knots[spans + 1] / 2
    # Each tail is the end span's polynomial about the end of the domain, cut to the powers that its rule keeps.
    origins = np.concatenate(([spline.domain[0]], middles, [spline.domain[1]]))
    inner, spans = knots[spans[1:]], np.concatenate((spans[:1], spans, spans[-1:]))
    weights = _cox_de_boor(knots, degree, spans, origins)
    for piece, rule in ((0, spline.below), (-1, spline.above)):
        weights[piece, :, {"zero": 0, "constant": 1, "linear": 2}.get(rule, degree + 1) :] = 0
    return Pieces(_with_tails(inner, spline), origins, spans[:, None] + np.arange(-degree, 1), weights)


def _cox_de_boor(knots: Reals, degree: int, spans: Words, origins: Reals) -> Reals:
    """The recurrence, on polynomials in x - origin instead of on numbers."""
    basis = np.zeros((len(spans), degree + 1, degree + 1))
    basis[:, 0, 0] = 1
    for order in range(1, degree + 1):
        lower, basis = basis, np.zeros_like(basis)
        for j in range(order):
            left, right = knots[spans + j + 1 - order], knots[spans + j + 1]
            share = lower[:, j] / (right - left)[:, None]
            times_x = np.roll(share, 1, axis=1)
            basis[:, j] += share * (right - origins)[:, None] - times_x
            basis[:, j + 1] += share * (origins - left)[:, None] + times_x
    return basis
