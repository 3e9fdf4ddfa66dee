"""Continuous effects: a least-squares B-spline in place of a numeric variable's levels or bins."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from exporter.analysis.bases import Floats, basis_matrix, curves, rising, variable_of
from exporter.analysis.books import Data
from exporter.analysis.plans import PlanOrPath, listed
from exporter.analysis.terms import MARKS, PlacedTerm, change_text, find_term, scale_name, shown
from exporter.analysis.values import ValueReader, line_in
from exporter.errors import ExportError
from exporter.shaping.revision import revise, with_model, with_term
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, BSpline
from rating_engine.plan.values import spell

MOST_CHOSEN_KNOTS = 8


def smooth(
    plan: PlanOrPath,
    term: str,
    data: Data,
    degree: int = 2,
    knots: Sequence[float] | int | None = None,
    *,
    exposure: str | None = None,
) -> Plan:
    """Replaces a term by the spline nearest to it over the data, with linear tails.

    `knots` lists the knots, both ends included, or says how many to place at quantiles. Without it their number is
    chosen by generalized cross-validation. Rows count equally unless `exposure` names a column of weights.
    """
    if degree not in (1, 2, 3):
        raise ExportError(f"the degree of a continuous effect is 1, 2 or 3, not {degree!r}")
    placed = find_term(plan, term)
    plan, model, axis = placed.analysis.plan, placed.model, _ordered_axis(placed)
    reader = ValueReader(plan, axes=[line := line_in(axis), axis], each=model.each)
    book = reader.book(data, [exposure])
    read = reader.read(book.policies).complete()
    weights, at = book.weights(exposure)[read.rows], read.positions
    values = variable_of(line).on_basis(at[line])  # bins of a logarithm give a curve in that logarithm
    values, cells, effects = (each[weights > 0] for each in (values, at[axis], placed.effects_at(at)))
    if (unpriced := np.isnan(effects)).any():
        raise ExportError(f"term {placed.name!r} refuses {placed.variables[0]} = {values[unpriced][0]:g} in the data")
    weights = weights[weights > 0]
    if len(np.unique(cells)) < 2:
        raise ExportError(f"the data holds fewer than two levels of {placed.name!r}, so there is no curve to fit")

    # Each level is one point, and each bin one point at its centroid, weighted by the rows that it holds.
    _, first, point = np.unique(cells, return_index=True, return_inverse=True)
    mass = np.bincount(point, weights).astype(float)
    points = np.bincount(point, weights * values) / mass if axis.bins else values[first]
    fit = _Fit(int(degree), points, effects[first], mass)
    if knots is None:
        knots = fit.best_knots()
    elif isinstance(knots, int | Integral):
        knots = fit.quantiles(int(knots))
    chosen = rising(knots, "knots")
    if not (solution := fit.solve(chosen)):
        raise ExportError(
            f"the {len(points)} levels of {placed.name!r} in the data do not determine a spline of degree {degree} "
            f"with knots {', '.join(map(spell, chosen))}: use fewer knots, or a lower degree"
        )
    spline, coefficients, _ = solution

    changes = curves(spline, coefficients[:, None], values)[:, 0] - effects
    worst = int(np.abs(shown(model, changes) - shown(model, 0.0)).argmax())
    smoothed = placed.with_coefficients(
        coefficients, axes=(spline.replace(of=placed.variables[0]),), credibility=(), **dict.fromkeys(MARKS, ())
    )
    description = (
        f"Smoothed {placed.name} with a spline of degree {degree}, knots {', '.join(map(spell, chosen))}, "
        f"{f'weighted by {exposure}' if exposure else 'rows counting equally'}. The largest change in "
        f"{scale_name(model)} is {change_text(model, changes[worst])}, at {placed.variables[0]} = {values[worst]:g}."
    )
    if unsupported := placed.cell_names(sorted({*placed.term.blanks, *placed.term.without_data})):
        description += f" The curve now prices {listed(unsupported)}, which the model's data could not estimate."
    draft = _continuous_input(with_model(plan, with_term(model, smoothed)), placed)
    return revise(plan, draft, "smooth", description)


def _continuous_input(plan: Plan, placed: PlacedTerm) -> Plan:
    """An exported input that was an integer only for the sake of this term's levels now takes any number."""
    name = placed.term.axes[0].of
    if not (placed.model.source and placed.model.source.library) or plan.tables or plan.steps or plan.rules:
        return plan
    terms = [term for model in plan.models for term in model.terms]
    others = [text for model in plan.models for text in (model.offset, *(c.of for c in model.checks)) if text]
    others += [feature.of for model in plan.models for _, _, feature in model.features]
    if sum(name in names(text) for text in (*others, *(axis.of for term in terms for axis in term.axes))) > 1:
        return plan
    freed = (
        i.replace(type="number") if (i.name, i.type, i.values) == (name, "integer", ()) else i for i in plan.inputs
    )
    return plan.replace(inputs=tuple(freed))


def _ordered_axis(placed: PlacedTerm) -> Axis:
    axis, *others = placed.term.axes
    if others:
        cause = "it is an interaction"
    elif placed.kinds[0] not in ("number", "integer"):
        cause = f"{axis.of} is {placed.kinds[0]}, not numeric and ordered"
    elif axis.missing == "coefficient":
        cause = "it has a missing level, which has no place on a curve"
    elif placed.term.without_claims:
        levels = listed(placed.cell_names(placed.term.without_claims))
        cause = f"{levels} had no claims, and would drag the curve towards zero; group or override that first"
    else:
        return axis
    raise ExportError(f"term {placed.name!r} cannot be smoothed: {cause}")


class _Fit:
    """The weighted points that a spline should pass near."""

    def __init__(self, degree: int, points: Floats, effects: Floats, mass: Floats) -> None:
        order = np.argsort(points)
        self.degree = degree
        self.points, self.effects, self.mass = points[order], effects[order], mass[order]

    def solve(self, knots: list[float]) -> tuple[Axis, Floats, float] | None:
        """The axis, its coefficients and the weighted squared error; None if the points do not determine it."""
        clamped = (*[knots[0]] * self.degree, *knots, *[knots[-1]] * self.degree)
        axis = Axis(of="x", bspline=BSpline(degree=self.degree, knots=clamped))
        root = np.sqrt(self.mass)
        design = basis_matrix(axis, self.points) * root[:, None]
        coefficients, _, rank, _ = np.linalg.lstsq(design, self.effects * root, rcond=1e-10)
        error = float(np.square(design @ coefficients - self.effects * root).sum())
        return (axis, coefficients, error) if rank == axis.size else None

    def quantiles(self, count: int) -> list[float]:
        """Knots with equal shares of the data between them, each at a different point."""
        if not 2 <= count <= len(self.points):
            raise ExportError(f"the number of knots must be from 2 to the {len(self.points)} levels in the data")
        shares = (np.cumsum(self.mass) - self.mass / 2) / self.mass.sum()
        nearest = np.interp(np.linspace(0, 1, count), shares, np.arange(len(shares))).round().astype(int)
        spare = np.clip(nearest - np.arange(count), 0, len(shares) - count)
        return [float(self.points[index]) for index in np.maximum.accumulate(spare) + np.arange(count)]

    def best_knots(self) -> list[float]:
        size = len(self.points)
        # A curve with a coefficient for nearly every point would keep the noise that it is meant to remove.
        most = max(2, min(MOST_CHOSEN_KNOTS, 2 * size // 3 - self.degree + 1))
        candidates = [self.quantiles(count) for count in range(2, most + 1)]

        def cross_validated(knots: list[float]) -> float:
            solution = self.solve(knots)
            return solution[2] / max(size - solution[0].size, 1) ** 2 if solution else np.inf

        return min(candidates, key=cross_validated)
