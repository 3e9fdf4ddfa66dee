"""Faults in the shapes of a plan's models."""

import math
import operator
from collections.abc import Iterator, Sequence

from rating_engine.errors import Fault
from rating_engine.plan import limits
from rating_engine.plan.checks.feature_terms import feature_term_faults
from rating_engine.plan.schema import Axis, Bins, BSpline, Check, Hinges, Levels, PlanFields, Polynomial, Term
from rating_engine.plan.values import spell
from rating_engine.plan.wording import counted, repeated


def model_faults(plan: PlanFields) -> Iterator[Fault]:
    cells = 0
    for index, model in enumerate(plan.models):
        path = f"models[{index}]"
        if model.link == "power" and not (model.power and math.isfinite(1 / model.power)):
            yield Fault(f"{path}.power", "the power link needs a power other than 0; for 0, use the log link")
        if model.link != "power" and model.power is not None:
            yield Fault(f"{path}.power", f"does not apply to the {model.link} link")
        yield from repeated(path + ".terms[{}].name", [term.name for term in model.terms], "term name")
        yield from feature_term_faults(model, path)
        for position, check in enumerate(model.checks):
            yield from _check_faults(check, f"{path}.checks[{position}]")
        for position, term in enumerate(model.terms):
            place = f"{path}.terms[{position}]"
            if not term.name.strip():
                yield Fault(f"{place}.name", "is required")
            if not 1 <= len(term.axes) <= limits.MAX_AXES:
                yield Fault(f"{place}.axes", f"must hold 1 to {limits.MAX_AXES} axes, not {len(term.axes)}")
                continue
            for number, axis in enumerate(term.axes):
                yield from _axis_faults(axis, f"{place}.axes[{number}]")
            if all(len(axis.bases) == 1 and axis.basis.size > 0 for axis in term.axes):
                yield from _count_faults(term, place)
                yield from _mark_faults(term, place)
                yield from _size_faults(term, place)
                cells += min(_cells(term), limits.MAX_TERM_CELLS)
    trees = [tree for model in plan.models for forest in model.forests for tree in forest.trees]
    if len(trees) > limits.MAX_TREES:
        yield Fault("models", f"have {len(trees):,} trees in all; the limit is {limits.MAX_TREES:,}")
    if (leaves := sum(len(tree.leaves) for tree in trees)) > limits.MAX_PLAN_LEAVES:
        yield Fault("models", f"the trees have {leaves:,} leaves in all; the limit is {limits.MAX_PLAN_LEAVES:,}")
    if cells > limits.MAX_PLAN_CELLS:
        yield Fault("models", f"the terms have {cells:,} cells in all; the limit is {limits.MAX_PLAN_CELLS:,}")


def _check_faults(check: Check, path: str) -> Iterator[Fault]:
    if not check.name.strip():
        yield Fault(f"{path}.name", "is required")
    if not (check.ends or check.values):
        yield Fault(path, "needs a min, a max or values")
    if check.ends != sorted(check.ends):
        yield Fault(f"{path}.min", f"{spell(check.ends[0])} is above max, {spell(check.ends[1])}")
    yield from repeated(path + ".values[{}]", check.values, "value")


def _axis_faults(axis: Axis, path: str) -> Iterator[Fault]:
    if len(axis.bases) != 1:
        yield Fault(
            path, f"must have exactly one of levels, bins, polynomial, hinges and bspline, not {len(axis.bases)}"
        )
    if axis.levels:
        if not axis.levels.size:
            yield Fault(f"{path}.levels.values", "needs at least one level")
        yield from repeated(path + ".levels.values[{}]", axis.levels.values, "level")
    if axis.bins:
        if len(axis.bins.edges) < 2:
            yield Fault(f"{path}.bins.edges", "needs at least two edges")
        yield from _order_faults(axis.bins.edges, f"{path}.bins.edges", strictly=True)
    if axis.hinges:
        if (count := len(axis.hinges.knots)) > limits.MAX_HINGES:
            yield Fault(f"{path}.hinges.knots", f"has {count:,} knots; the limit is {limits.MAX_HINGES:,}")
        yield from _order_faults(axis.hinges.knots, f"{path}.hinges.knots", strictly=True)
    for field, curve in (("polynomial", axis.polynomial), ("bspline", axis.bspline)):
        if curve and curve.degree > limits.MAX_DEGREE:
            yield Fault(f"{path}.{field}.degree", f"is {curve.degree}; the limit is {limits.MAX_DEGREE}")
    if axis.bspline:
        yield from _knot_faults(axis.bspline, f"{path}.bspline.knots")


def _knot_faults(spline: BSpline, path: str) -> Iterator[Fault]:
    knots, needed = spline.knots, 2 * spline.degree + 2
    yield from _order_faults(knots, path, strictly=False)
    if len(knots) < needed:
        yield Fault(path, f"a spline of degree {spline.degree} needs at least {needed} knots, not {len(knots)}")
    elif spline.domain[0] == spline.domain[1]:
        yield Fault(path, f"leave the spline no domain: it starts and ends at {spell(spline.domain[0])}")
    elif knots[-1] - knots[0] == math.inf:
        yield Fault(path, "are too far apart: the distance from first to last overflows")


def _order_faults(points: Sequence[float], path: str, strictly: bool) -> Iterator[Fault]:
    in_order = list(map(operator.lt if strictly else operator.le, points, points[1:]))
    if not all(in_order):
        index = in_order.index(False) + 1
        rule = "strictly increasing" if strictly else "increasing"
        found = f"{spell(points[index])} at index {index} follows {spell(points[index - 1])}"
        yield Fault(path, f"must be sorted in {rule} order, but {found}")


def _count_faults(term: Term, path: str) -> Iterator[Fault]:
    size = math.prod(term.shape)
    if len(term.coefficients) != size:
        axes = "its axis needs" if len(term.axes) == 1 else f"its axes ({' × '.join(map(str, term.shape))}) need"
        yield Fault(
            f"{path}.coefficients", f"has {counted(len(term.coefficients), 'coefficient')}, but {axes} {size:,}"
        )
    for field, needed in (("standard_errors", size), ("credibility", size), ("covariance", size * size)):
        if (count := len(getattr(term, field))) not in (0, needed):
            yield Fault(f"{path}.{field}", f"has {counted(count, 'value')}, but needs {needed:,} or none")
    if min(term.standard_errors, default=0) < 0:
        yield Fault(f"{path}.standard_errors", "cannot be negative")
    if term.credibility and not 0 <= min(term.credibility) <= max(term.credibility) <= 1:
        yield Fault(f"{path}.credibility", "must lie between 0 and 1")


def _mark_faults(term: Term, path: str) -> Iterator[Fault]:
    size, earlier = math.prod(term.shape), dict[int, str]()
    for field in ("blanks", "without_data", "without_claims"):
        for position, index in enumerate(getattr(term, field)):
            if index >= size or index in earlier:
                cause = f"the last coefficient is {size - 1:,}" if index >= size else f"{earlier[index]} has it already"
                yield Fault(f"{path}.{field}[{position}]", f"is {index:,}, but {cause}")
                break
            earlier[index] = field


def _size_faults(term: Term, path: str) -> Iterator[Fault]:
    if (order := math.prod(map(_order, term.axes))) > limits.MAX_TENSOR_ORDER:
        message = f"degree + 1, multiplied over its curves, is {order:,}; the limit is {limits.MAX_TENSOR_ORDER:,}"
        yield Fault(f"{path}.axes", message)
    elif (cells := _cells(term)) > limits.MAX_TERM_CELLS:
        yield Fault(f"{path}.axes", f"make {cells:,} cells; the limit for a term is {limits.MAX_TERM_CELLS:,}")


def _order(axis: Axis) -> int:
    """The coefficients in each of an axis's polynomial pieces."""
    basis = axis.basis
    if isinstance(basis, Polynomial | BSpline):
        return basis.degree + 1
    return 2 if isinstance(basis, Hinges) else 1


def _cells(term: Term) -> int:
    """The size of a term once each curve is cut into polynomial pieces, with one for each tail."""
    cells = 1
    for axis in term.axes:
        basis = axis.basis
        if isinstance(basis, BSpline):
            pieces = basis.size - basis.degree + 2
        elif isinstance(basis, Bins):
            pieces = basis.size + 2
        else:
            pieces = basis.size if isinstance(basis, Levels | Hinges) else 1
        cells *= (max(pieces, 1) + (axis.missing == "coefficient")) * _order(axis)
    return cells
