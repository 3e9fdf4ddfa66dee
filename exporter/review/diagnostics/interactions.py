"""The interactions that a model lacks. A score test screens every pair of variables, and the best are refitted."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from exporter.analysis.bases import Codes, Floats, is_curve
from exporter.analysis.designs import distinct
from exporter.analysis.refitting import Fit
from exporter.analysis.samples import Sample
from exporter.analysis.terms import PlacedTerm
from exporter.errors import ExportError
from exporter.review.diagnostics.significance import PRECISION, TEST_COLUMNS, deviance_test
from exporter.review.grids import ordered_cells
from exporter.review.segments import Factor, banded, equal_groups
from rating_engine.plan.schema import Axis

TOP = 10
MOST_VARIABLES = 25  # those with the widest effects
MOST_LEVELS = 25  # a table with more is put in groups
GROUPS, BANDS = 8, 5
PRIOR_CLAIMS = 2  # the information added to each cell in screening, so that one claim in a tiny cell does not decide


class Pair(NamedTuple):
    first: Factor
    second: Factor
    mean: Floats  # each row's, in the model with both as main effects


class Interactions(NamedTuple):
    frame: pl.DataFrame
    pairs: list[Pair]  # one for each row of the frame
    screened: int


class _Variable(NamedTuple):
    factor: Factor
    inputs: frozenset[str]
    is_whole: bool  # whether the model has each of the factor's levels as a main effect


def ranked_interactions(fit: Fit, top: int = TOP) -> Interactions:
    sample = fit.design.sample
    present = [[_inputs(sample, axis) for axis in term.axes] for term in sample.model.terms]
    pairs = [
        (one, other)
        for one, other in combinations(_variables(fit), 2)
        if not any(one.inputs in axes and other.inputs in axes for axes in present)
    ]
    screened = len(pairs)
    if len(pairs) > top:
        screen = _Screen(fit)
        pairs = sorted(pairs, key=lambda pair: -screen.strength(pair[0].factor, pair[1].factor))[:top]
    tests = [test for one, other in pairs if (test := _tested(fit, one, other))[0]["df"] != 0]
    # Past the smallest p-value that a double holds, the change in AIC decides.
    tests.sort(key=lambda test: (test[0].get("p_value", 2), -test[0].get("aic_change", 0)))
    names = dict.fromkeys(("term", "first", "second"), pl.String)
    frame = pl.DataFrame([row for row, _ in tests], {**names, **TEST_COLUMNS, "note": pl.String})
    frame = frame.with_columns(adjusted_p_value=(pl.col("p_value") * screened).clip(0, 1))
    return Interactions(frame.select(pl.exclude("note"), "note"), [pair for _, pair in tests], screened)


def _inputs(sample: Sample, axis: Axis) -> frozenset[str]:
    return frozenset(sample.analysis.inputs_of(axis.of, sample.model.each))


def _variables(fit: Fit) -> list[_Variable]:
    """One for each set of inputs that a main effect reads: `age` and `log(age)` are one variable."""
    sample = fit.design.sample
    mains = [placed for placed in sample.terms if len(placed.term.axes) == 1]
    if len(mains) > MOST_VARIABLES:
        spread = {each.name: np.std(each.effects_at(sample.positions)) for each in mains}
        mains = sorted(mains, key=lambda each: -spread[each.name])[:MOST_VARIABLES]
    found: dict[frozenset[str], _Variable] = {}
    for placed in mains:
        factor, is_whole = _factor(placed, sample)
        inputs = _inputs(sample, placed.term.axes[0])
        if len(factor.labels) > (len(found[inputs].factor.labels) if inputs in found else 1):
            found[inputs] = _Variable(factor, inputs, is_whole)
    return list(found.values())


def _factor(placed: PlacedTerm, sample: Sample) -> tuple[Factor, bool]:
    axis, name = placed.term.axes[0], placed.term.name
    if is_curve(axis):
        return banded(name, sample.positions[axis], sample.exposure, BANDS, BANDS), False
    cells = sample.positions[axis].astype(np.intp) % (axis.size + 1)
    volume, labels = np.bincount(cells, sample.exposure, axis.size + 1), [*placed.labels(), "(outside the bins)"]
    effects, in_order = np.append(placed.coefficients, 0), placed.kinds[0] not in ("text", "boolean")
    own = ordered_cells(placed, 0)
    order = np.append(own, np.arange(len(own), axis.size + 1))
    order = order[volume[order] > 0]
    groups, names = np.arange(len(order)), [labels[cell] for cell in order]
    if len(order) > MOST_LEVELS:
        order = order if in_order else order[np.argsort(effects[order], kind="stable")]
        groups = equal_groups(volume[order], GROUPS)
        members = [order[groups == group] for group in range(groups.max() + 1)]
        names = [
            f"{labels[each[0]]} to {labels[each[-1]]}" if in_order else f"group {number} ({len(each):,} levels)"
            for number, each in enumerate(members, 1)
        ]
    places = np.zeros(axis.size + 1, np.intp)
    places[order] = groups
    return Factor(name, names, places[cells]), len(names) == len(order)


def _tested(fit: Fit, one: _Variable, other: _Variable) -> tuple[dict[str, Any], Pair]:
    """Both models have the bands as main effects, so that a poor curve is not taken for an interaction."""
    first, second = one.factor, other.factor
    row = {"term": f"{first.name}:{second.name}", "first": first.name, "second": second.name}
    cells = distinct([first.codes, second.codes])[0]
    try:
        design = fit.design.with_factors({" first": first.codes, " second": second.codes, " cells": cells}, fit)
        larger, smaller = design.fit(precision=PRECISION), design.fit([" cells"], PRECISION)
        test = deviance_test(larger, smaller, larger)
    except ExportError as error:
        return {**row, "df": None, "note": f"Not tested: {error}."}, Pair(first, second, fit.mean)
    notes = [f"{each.factor.name} in {len(each.factor.labels)} groups" for each in (one, other) if not each.is_whole]
    note = f"With {' and '.join(notes)}." if notes else ""
    return {**row, **test._asdict(), "note": note}, Pair(first, second, smaller.mean)


def _indicators(codes: Codes, weights: Floats) -> Any:
    """A row for each code, and a column for each entry."""
    return sparse.csc_array((weights, codes, np.arange(len(codes) + 1)))


class _Screen:
    """Rao's score test, which needs no refit."""

    def __init__(self, fit: Fit) -> None:
        design, self.fit = fit.design, fit
        slope = design.link.inverse_derivative(fit.predictor())
        self.scores = np.sign(slope) * np.sqrt(fit.working_weights) * fit.pearson
        columns = sparse.hstack([block.basis[block.codes] for block in design.blocks], "csr")
        self.columns = columns[:, np.flatnonzero(fit.chosen)]
        self.prior = PRIOR_CLAIMS * fit.working_weights.sum() / np.count_nonzero(design.sample.response)

    def strength(self, one: Factor, other: Factor) -> float:
        """The test as a standard normal variable, by Wilson and Hilferty's cube root."""
        fit, (cells, examples) = self.fit, distinct([one.codes, other.codes])
        weighted = sparse.csr_array(_indicators(cells, fit.working_weights))
        cross, own = (weighted @ self.columns).toarray(), weighted.sum(axis=1)
        information, scores = np.diag(own) - cross @ fit.covariance @ cross.T, np.bincount(cells, self.scores)
        mains = np.hstack([np.eye(len(each.labels))[each.codes[examples]] for each in (one, other)])
        spread, turn = np.linalg.eigh(mains.T @ information @ mains)
        mains = mains @ turn[:, spread > 1e-9 * own.sum()] / np.sqrt(spread[spread > 1e-9 * own.sum()])
        explained = information @ mains
        information, scores = information - explained @ explained.T, scores - explained @ (mains.T @ scores)

        spread, turn = np.linalg.eigh(information)
        shares = spread.clip(0) / (spread.clip(0) + self.prior)
        if shares.sum() < 1e-6:
            return -np.inf
        statistic = np.square(turn.T @ scores) @ (1 / (spread.clip(0) + self.prior)) / fit.dispersion
        variance = 2 * (shares @ shares) / (9 * shares.sum() ** 2)
        return float((np.cbrt(statistic / shares.sum()) - 1 + variance) / np.sqrt(variance))
