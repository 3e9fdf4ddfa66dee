"""Lowers an axis: which of its pieces a policy is in, what refuses it, and what is worth a note."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.expressions.units import Units, units_of
from rating_engine.plan.schema import Axis, Bins, BSpline, Hinges, Levels, Polynomial, Term
from rating_engine.plan.values import Interval, spell
from rating_engine.results import Note
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler import pieces
from rating_engine.scoring.compiler.context import Context
from rating_engine.scoring.compiler.formulas import Formulas
from rating_engine.scoring.compiler.graph import LARGEST, Node
from rating_engine.scoring.compiler.pieces import Pieces

_TAILS = {
    "constant": "held constant",
    "linear": "continued in a straight line",
    "polynomial": "continued with its end polynomial",
    "periodic": "wrapped around",
    "zero": "taken as zero",
}


@dataclass
class Cut:
    formula: Formula
    value: Node
    pieces: Pieces
    piece: Node
    x: Node
    describe: Callable[[int], str]
    notes: list[tuple[Note, Node, float, float]] = field(default_factory=list)  # made where the node is out of range


def axis_units(context: Context, formula: Formula, basis: object) -> Units:
    """Levels are those of the expression itself."""
    if isinstance(basis, Levels):
        return Units(context.as_written(formula))
    outer = units_of(formula)
    inner = units_of(context.model_input(outer.variable))
    is_rescaled = inner.changes and inner.variable.op in ("input", "named")
    return outer.through(inner) if is_rescaled else outer._replace(variable=context.as_written(outer.variable))


def lower_smooth(formulas: Formulas, formula: Formula) -> Node:
    """For a value that meets no edge, whose last bit cannot matter: the kernel's own logarithm is faster."""
    if formula.op != "log":
        return formulas.lower(formula)
    x = formulas.as_double(formulas.lower(formula.args[0]))
    return formulas.context.graph.add(op.LOG, x, site=formulas.undefined(formula))


def cut_axis(formulas: Formulas, term: Term, axis: Axis) -> Cut:
    graph, basis = formulas.context.graph, axis.basis
    formula = formulas.context.analysis.formula(axis.of, formulas.each)
    if isinstance(basis, Polynomial | Hinges):
        value = lower_smooth(formulas, formula)
        cut = pieces.hinge_pieces(basis) if isinstance(basis, Hinges) else pieces.polynomial_pieces(basis)
        piece = graph.add(op.Search(cut.edges), value) if len(cut.edges) else graph.constant(0)
        lowered = Cut(formula, value, cut, piece, value, lambda _: "")
    elif isinstance(basis, Levels):
        lowered = _levels(formulas, formula, term, basis)
    else:
        lowered = _ranged(formulas, formula, term, basis)
    return _with_missing(formulas, lowered, term, axis) if axis.missing == "coefficient" else lowered


def _levels(formulas: Formulas, formula: Formula, term: Term, levels: Levels) -> Cut:
    context, graph, value = formulas.context, formulas.context.graph, formulas.lower(formula)
    count = len(levels.values)
    piece = formulas.position_among(formula, levels.values)
    steps = pieces.steps(np.arange(levels.size))
    cut = Cut(formula, value, steps, piece, piece, lambda i: levels.values[i] if i < count else "unseen")
    if levels.unseen == "coefficient":
        used = "complement" if term.credibility else "rule for unseen levels"
        message = f"not a level of term {term.name}, so its {used} was used"
        cut.notes.append((Note("fallback", context.field_of(formula), message), piece, 0, count - 1))
    else:
        site = context.site(formula, "unseen_level", f"is not a level of term {term.name}", levels.values)
        cut.piece = graph.pick(piece, np.append(np.arange(count), math.nan), site, value)
    return cut


def _ranged(formulas: Formulas, formula: Formula, term: Term, basis: Bins | BSpline) -> Cut:
    context, graph, value = formulas.context, formulas.context.graph, formulas.lower(formula)
    written = np.array(basis.edges) if isinstance(basis, Bins) else np.unique(np.clip(basis.knots, *basis.domain))
    cut = pieces.bin_pieces(basis) if isinstance(basis, Bins) else pieces.spline_pieces(basis)
    x = given = graph.add(op.Beside(written), value)
    (low, high), units = pieces.limits(basis), axis_units(context, formula, basis)
    if "error" in (basis.below, basis.above):
        allowed = _interval(basis, written, 0, len(written) - 1).spell().replace(",", ", ")
        site = context.site(formula, "out_of_range", f"is outside {allowed}, the range of term {term.name}")
        site.limits = {"min": written[0]} if basis.below == "error" else {}
        site.limits |= {"max": written[-1]} if basis.above == "error" else {}
        site.units = units if units.changes else None
        site.of = () if units.variable.op == "input" else (units.variable,)
        x = graph.check(
            x, site, low if basis.below == "error" else -LARGEST, high if basis.above == "error" else LARGEST
        )
    if "periodic" in (basis.below, basis.above):
        start, site = graph.constant(low), formulas.undefined(formula)
        past = graph.library("%", graph.add(op.SUBTRACT, x, start, site=site), graph.constant(high - low))
        wrapped = graph.add(op.MINIMUM, graph.add(op.ADD, start, past), graph.constant(high))
        if basis.below == "periodic":
            x = graph.select(graph.add(op.LESS, x, start), wrapped, x)
        if basis.above == "periodic":
            x = graph.select(graph.add(op.LESS, graph.constant(high), x), wrapped, x)
    # A tail needs no piece of its own where no policy can reach it, or where it only continues a bin.
    same = ("error", "periodic", *(("constant", "open") if isinstance(basis, Bins) else ()))
    skip, drop = int(basis.below in same), int(basis.above in same)
    cut = cut.without_ends(skip, drop)

    def describe(piece: int) -> str:
        index = piece + skip - 1
        edges = np.array([units.of_variable(edge) for edge in written]) if units.changes else written
        if not 0 <= index < len(edges) - 1:
            return f"below {spell(edges[0])}" if index < 0 else f"above {spell(edges[-1])}"
        return _interval(basis, edges, index, index + 1).spell().replace(",", ", ")

    lowered = Cut(formula, value, cut, graph.add(op.Search(cut.edges), x), x, describe)
    tails = [("below", basis.below, low, math.inf), ("above", basis.above, -math.inf, high)]
    for side, rule, least, most in [("outside", basis.below, low, high)] if basis.below == basis.above else tails:
        if rule in _TAILS:
            message = f"{side} the range of term {term.name}, which was {_TAILS[rule]}"
            lowered.notes.append((Note("extrapolation", context.field_of(formula), message), given, least, most))
    return lowered


def _interval(basis: Bins | BSpline, edges: np.ndarray, start: int, end: int) -> Interval:
    first, last = start == 0, end == len(edges) - 1
    if isinstance(basis, BSpline):
        return Interval(edges[start], edges[end], True, last)
    open_below, open_above = first and basis.below == "open", last and basis.above == "open"
    return Interval(
        -math.inf if open_below else edges[start],
        math.inf if open_above else edges[end],
        not (basis.exclude_lowest or open_below) if first else basis.closed == "left",
        not (basis.exclude_highest or open_above) if last else basis.closed == "right",
    )


def _with_missing(formulas: Formulas, cut: Cut, term: Term, axis: Axis) -> Cut:
    context, graph = formulas.context, formulas.context.graph
    optional = list(context.analysis.optional_inputs(cut.formula))
    absent = reduce(lambda a, b: graph.select(a, graph.constant(1), b), map(formulas.absent, optional))
    edges, origins, functions, weights = cut.pieces
    own, last = np.zeros_like(weights[:1]), len(origins)
    own[0, 0, 0] = 1
    grown = Pieces(
        edges,
        np.append(origins, 0.0),
        np.vstack((functions, np.full_like(functions[:1], axis.size - 1))),
        np.vstack((weights, own)),
    )
    zero, nothing = graph.constant(0), graph.constant(math.nan)
    notes = [(note, graph.select(absent, nothing, x), low, high) for note, x, low, high in cut.notes]
    for one in optional:
        message = f"missing, so the rule for missing values of term {term.name} was used"
        notes.append((Note("default", context.field_of(one), message), formulas.absent(one), 0, 0))
    piece, x = graph.select(absent, graph.constant(last), cut.piece), graph.select(absent, zero, cut.x)
    return Cut(cut.formula, cut.value, grown, piece, x, lambda i: "missing" if i == last else cut.describe(i), notes)
