"""Finds columns that moved together in the data, as a zone does with its region, so that their effects are arbitrary.

A policy that keeps the relation between them is priced as the data showed. One that breaks it needs a note.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from exporter.expressions import among, build, literal, standardized, summed, tidy, within
from exporter.recovery.terms import Floats, read_by, truth_axis
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.limits import MAX_EXPRESSION_LENGTH
from rating_engine.plan.schema import Axis, Term
from rating_engine.plan.values import READERS, Interval

MAX_CELLS = 1_500  # the work grows with the cube of this
_EXACT = 1e-11  # a combination with less variance than this share of its parts' is a relation
_NEGLIGIBLE = 1e-7


class MainEffect(NamedTuple):
    """A term of one axis, on the rows of the fit."""

    term: Term
    type: str  # of the axis's expression
    matrix: Any  # a row for each policy and a column for each coefficient
    freedom: Floats  # what each of the library's columns adds to those coefficients
    units: tuple[float, float] | None  # in which a polynomial's powers are taken


def can_be_written(axis: Axis) -> bool:
    return bool(axis.levels or axis.bins or axis.polynomial) and axis.missing == "error"


class _Variation:
    """How the effects of different inputs vary together over the rows."""

    def __init__(self, effects: Sequence[MainEffect]) -> None:
        groups: dict[frozenset[str], list[MainEffect]] = defaultdict(list)
        for effect in effects:
            groups[frozenset(read_by(effect.term))].append(effect)
        self.effects = [effect for group in groups.values() for effect in group]
        self.matrix = matrix = sparse.hstack([effect.matrix for effect in self.effects], format="csr")
        means = matrix.mean(axis=0)
        covariance = (matrix.T @ matrix).toarray() / matrix.shape[0] - np.outer(means, means)
        ends = np.cumsum([0, *(sum(effect.matrix.shape[1] for effect in group) for group in groups.values())])
        spans = zip(groups.values(), ends, ends[1:], strict=False)
        bases, self.fixed = zip(*(_basis(group, covariance[a:b, a:b]) for group, a, b in spans), strict=True)
        self.basis = linalg.block_diag(*bases)
        self.variances, self.directions = np.linalg.eigh(self.basis.T @ covariance @ self.basis)


def rules_out_collinearity(sample: Sequence[MainEffect]) -> bool:
    """Whether some of the rows vary every effect, each apart from the others. Then so do all the rows."""
    if not sample:
        return False
    variation = _Variation(sample)
    only_constants = all((np.ptp(fixed, axis=0) < _NEGLIGIBLE).all() for fixed in variation.fixed)
    return only_constants and bool((variation.variances > _NEGLIGIBLE).all())


def collinearity_note(effects: Sequence[MainEffect]) -> Term | None:
    """A term of no effect, which notes a policy that breaks an exact relation between different inputs' effects."""
    if not effects:
        return None
    variation = _Variation(effects)
    effects, matrix, basis = variation.effects, variation.matrix, variation.basis
    if not (relations := variation.directions[:, variation.variances < _EXACT]).size:
        return None
    # A policy that breaks any of the relations breaks a random mixture of them.
    mixture = relations @ (relations.T @ np.random.default_rng(0).normal(size=len(relations)))
    weights = basis @ (mixture / np.abs(mixture).max())
    weights[np.abs(weights) < _NEGLIGIBLE] = 0
    weights = np.array([float(f"{weight:.10g}") for weight in weights])
    parts = np.split(weights, np.cumsum([effect.matrix.shape[1] for effect in effects])[:-1])
    held = matrix @ weights
    formula = summed([part for effect, own in zip(effects, parts, strict=True) for part in _written(effect, own)])
    middle, slack = round(float(np.median(held)), 9), float(f"{max(1e-5, 10 * np.ptp(held)):.1g}")
    if len(is_kept := build("<=", build("abs", build("-", formula, middle)), slack)) > MAX_EXPRESSION_LENGTH:
        return None
    name = f"{', '.join(sorted(names(is_kept)))} (collinear)"
    return Term(name=name, axes=(truth_axis(tidy(is_kept)),), coefficients=(0.0, 0.0), without_data=(0,))


def _basis(group: Sequence[MainEffect], covariance: Floats) -> tuple[Floats, Floats]:
    """What the fit could vary in one input's effects: uncorrelated combinations of variance 1, and those of none."""
    # A polynomial's constant varies nothing, and for a column far from 0, such as a year, would swamp what does.
    freedom = np.vstack([effect.freedom for effect in group])
    starts = np.cumsum([0, *(len(effect.freedom) for effect in group)])
    freedom[[start for start, effect in zip(starts, group, strict=False) if effect.units]] = 0
    freedom = freedom[:, freedom.any(axis=0)]
    span = linalg.orth(freedom / np.linalg.norm(freedom, axis=0), rcond=1e-10) if freedom.size else freedom
    variances, directions = np.linalg.eigh(span.T @ covariance @ span)
    varies = variances > 1e-9
    return span @ directions[:, varies] / np.sqrt(variances[varies]), span @ directions[:, ~varies]


def _written(effect: MainEffect, weights: Floats) -> list[str]:
    """The parts of the sum that weighs the effect's columns."""
    axis = effect.term.axes[0]
    if effect.units:
        x = standardized(axis.of, *effect.units)
        powers = [x, *(build("**", x, power) for power in range(2, len(weights)))]
        return [build("*", weight, power) for weight, power in zip(weights[1:], powers, strict=False) if weight]
    if axis.levels:
        alike, unseen = defaultdict(list), weights[-1] if axis.levels.unseen == "coefficient" else 0
        for level, weight in zip(axis.levels.values, weights, strict=False):
            value = READERS[effect.type](level)
            alike[weight - unseen].append(f"date({level!r})" if effect.type == "date" else repr(value))
        parts: list[str] = [build("*", weight, among(axis.of, levels)) for weight, levels in alike.items() if weight]
        return [literal(unseen), *parts] if unseen else parts
    assert axis.bins
    edges, is_left = [-np.inf, *axis.bins.edges[1:-1], np.inf], axis.bins.closed == "left"
    bands = (Interval(low, high, is_left, not is_left) for low, high in pairwise(edges))
    return [build("*", weight, within(axis.of, band)) for weight, band in zip(weights, bands, strict=True) if weight]
