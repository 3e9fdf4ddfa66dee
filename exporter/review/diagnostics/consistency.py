"""A model's main effects, refitted in each year or each level of another factor."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from exporter.analysis.bases import Codes, Floats, design_matrix, is_curve
from exporter.analysis.refitting import Design, Fit
from exporter.analysis.terms import MISSING, PlacedTerm, shown
from exporter.errors import ExportError
from exporter.review.grids import Extent, ordered_cells
from exporter.review.performance import Z_95
from exporter.review.segments import column_factor
from rating_engine.plan.values import spell

MOST_GROUPS = 40
BANDS = 4
CURVE_POINTS = 40


class Consistency(NamedTuple):
    frame: pl.DataFrame
    failures: dict[str, str]  # the groups that could not be refitted, and why


class _Contrasts(NamedTuple):
    """A term's levels, or points on its curve, each against the base."""

    placed: PlacedTerm
    labels: list[str]
    values: Floats  # on a curve; otherwise NaN
    base: int
    effects: Floats  # in the plan
    matrix: Any  # times the changes in a design's columns, the changes in those effects
    places: Codes  # each row's level or nearest point; -1 if it has none


def refitted_by(whole: Fit, by: str) -> Consistency:
    design = _with_bases(whole.design)
    groups = column_factor(design.sample.column(by), design.sample.exposure, BANDS, MOST_GROUPS)
    if len(groups.labels) < 2:
        raise ExportError(f"column {by!r} has only one value, so there is nothing to compare")
    terms = [_contrasts(design, index) for index, each in enumerate(design.terms, 1) if len(each.term.axes) == 1]
    if not terms:
        raise ExportError(f"model {design.sample.model.name!r} has no main effects to refit by {by!r}")
    frames, failures = [], {}
    for code, label in enumerate(groups.labels):
        rows = groups.codes == code
        try:
            fit = design.on_rows(rows).fit()
            estimates = [_estimates(fit, term) for term in terms]
        except ExportError as error:
            failures[label] = str(error)
            estimates = [np.full((2, len(term.labels)), np.nan) for term in terms]
        for term, (effects, errors) in zip(terms, estimates, strict=True):
            model, size = design.sample.model, len(term.labels)
            columns = {
                "term": term.placed.term.name,
                "level": term.labels,
                "value": term.values,
                "is_base": np.arange(size) == term.base,
                "group": label,
                "relativity": shown(model, effects),
                "lower": shown(model, effects - Z_95 * errors),
                "upper": shown(model, effects + Z_95 * errors),
                "in_plan": shown(model, term.effects),
                "exposure": np.bincount(term.places[rows] + 1, design.sample.exposure[rows], size + 1)[1:],
                "note": f"Not refitted: {failures[label]}." if label in failures else "",
            }
            frames.append(pl.DataFrame(columns))
    by_term = [frame for first in range(len(terms)) for frame in frames[first :: len(terms)]]
    return Consistency(pl.concat(by_term).fill_nan(None), failures)


def _with_bases(design: Design) -> Design:
    """Holds each interaction that has no cells at 0, since its main effects could then be anything."""
    pairs = zip(design.terms, design.blocks[1:], strict=True)
    free = [each.term.name for each, block in pairs if len(each.term.axes) == 1 or block.at_zero.any()]
    return design if len(free) == len(design.terms) else Design(design.sample, free)


def _contrasts(design: Design, index: int) -> _Contrasts:
    placed, sample = design.terms[index - 1], design.sample
    axis = placed.term.axes[0]
    at = sample.positions[axis]
    if is_curve(axis):
        points = values = _points(placed, at[~np.isnan(at)])
        places = np.where(np.isnan(at), len(points), np.searchsorted((points[1:] + points[:-1]) / 2, at))
        labels = [spell(float(point)) for point in points]
        if np.isnan(at).any():
            points, labels = np.append(points, np.nan), [*labels, MISSING]
            values = points
        volume = np.cumsum(np.bincount(places, sample.exposure))
        base = int(np.searchsorted(volume, volume[-1] / 2))
    else:
        own = ordered_cells(placed, 0)
        cells = np.append(own, np.arange(len(own), axis.size))
        cells = cells[np.isin(cells, at)]
        numbers = np.full(axis.size + 1, -1)
        numbers[cells] = np.arange(len(cells))
        names = placed.labels()
        labels, places = [names[cell] for cell in cells], numbers[at.astype(np.intp)]
        points, values = cells.astype(float), np.full(len(cells), np.nan)
        base = int(np.bincount(places + 1, sample.exposure, len(cells) + 1)[1:].argmax())
    basis = design_matrix(placed.term, {axis: points})
    against_base = basis - basis[np.full(len(points), base)]
    own_columns = sparse.eye_array(len(design.owners), format="csr")[np.flatnonzero(design.owners == index)]
    matrix = sparse.csr_array(against_base @ design.blocks[index].directions @ own_columns)
    return _Contrasts(placed, labels, values, base, against_base @ placed.coefficients, matrix, places)


def _points(placed: PlacedTerm, values: Floats) -> Floats:
    """Round values across the bulk of the data."""
    if len(few := np.unique(values)) <= CURVE_POINTS:
        return few
    low, high = np.quantile(values, [0.001, 0.999])
    low, high = (low, high) if low < high else (few[0], few[-1])
    extent = Extent(low, high, whole=bool((few % 1 == 0).all()), logarithmic=bool(low > 0 and high > 30 * low))
    points = extent.round_points(low, high, CURVE_POINTS)
    return points if len(points) > 1 else np.array([low, high])


def _estimates(fit: Fit, term: _Contrasts) -> Floats:
    """Each contrast and its standard error; NaN for one that depends on a column that the data cannot estimate."""
    own = term.matrix[:, np.flatnonzero(fit.chosen)]
    weighted = own @ fit.covariance
    errors = np.sqrt(fit.dispersion * own.multiply(weighted).sum(axis=1).ravel().clip(0))
    # An interaction's cells at 0 stay there by convention, which is what gives its main effects a meaning.
    open_ = np.flatnonzero(~fit.chosen & ~np.concatenate([block.at_zero for block in fit.design.blocks]))
    left_over = term.matrix[:, open_].toarray() - weighted @ fit.information[np.ix_(fit.chosen, open_)]
    known = np.abs(left_over).max(axis=1, initial=0) <= 1e-6 * abs(term.matrix).sum(axis=1)
    if known.sum() < 2:  # only the base
        known[:] = False
    return np.where(known, [term.effects + term.matrix @ fit.changes, errors], np.nan)
