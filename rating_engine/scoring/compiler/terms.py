"""Lowers a term: one polynomial for each cell of its axes' pieces."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial, reduce

import numpy as np
from numpy.typing import NDArray

from rating_engine.errors import Fault, PlanError
from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.expressions.units import Units
from rating_engine.plan.schema import Model, Term
from rating_engine.plan.values import spell
from rating_engine.results import Note
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.axes import Cut
from rating_engine.scoring.compiler.context import Context, Read, Show, Shown
from rating_engine.scoring.compiler.formulas import Formulas
from rating_engine.scoring.compiler.graph import Graph, Node
from rating_engine.scoring.numbers import Reals
from rating_engine.scoring.refusals import Site
from rating_engine.worksheet import Line


def term_effect(formulas: Formulas, model: Model, term: Term, cuts: Sequence[Cut]) -> Node:
    graph = formulas.context.graph
    graph.reserve(2 * math.prod(len(cut.pieces.origins) * cut.pieces.weights.shape[2] for cut in cuts))
    powers = _powers(np.array(term.coefficients).reshape(term.shape), cuts)
    if not np.isfinite(powers).all():
        cause = f"term {term.name} of {model.name} overflows: its knots are too close or its coefficients too large"
        raise PlanError([Fault("models", cause)])
    whole_term = Formula("term", "number", tuple(cut.formula for cut in cuts))
    site = formulas.context.plain_site(whole_term, "undefined", f"term {term.name} has no finite value", shared=True)
    cell = graph.cell([cut.piece for cut in cuts], powers.shape[: len(cuts)])
    curves = [index for index, cut in enumerate(cuts) if cut.pieces.weights.shape[2] > 1]
    orders = [powers.shape[len(cuts) + index] for index in curves]
    effect = _horner(graph, powers.reshape(*powers.shape[: len(cuts)], *orders), cuts, curves, cell, site)
    for index, cut in enumerate(cuts):
        if cut.piece.constant is not None and index not in curves:  # a flat polynomial still needs its input
            effect = graph.add(op.AFTER, cut.x, effect)
    effect = _with_thin_cells(formulas.context, term, cuts, cell, effect)
    for cut in cuts:
        for note, x, low, high in cut.notes:
            graph.note(note, x, effect, low, high)
    return effect


def _with_thin_cells(context: Context, term: Term, cuts: Sequence[Cut], cell: Node, effect: Node) -> Node:
    """Refuses a policy that meets a blank coefficient, and notes one that had no data or no claims."""
    graph, whole_term = context.graph, Formula("term", "number", tuple(cut.formula for cut in cuts))
    if term.blanks:
        cause = f"the data could not estimate term {term.name} for this {' and '.join(axis.of for axis in term.axes)}"
        gate = np.where(_cells_meeting(term.blanks, term, cuts), math.nan, 0.0)
        reached = graph.add(op.AFTER, effect, cell)  # an axis's own refusal comes first
        site = context.plain_site(whole_term, "unseen_level", cause)
        effect = graph.add(op.AFTER, graph.pick(reached, gate, site), effect)
    for marked, message in (
        (term.without_data, f"term {term.name} had too little data here, so its value is not an estimate"),
        (term.without_claims, f"term {term.name} had no claims here, so its estimate ran away"),
    ):
        if marked:
            met = graph.pick(cell, _cells_meeting(marked, term, cuts))
            cuts[0].notes.append((Note("fallback", context.field_of(whole_term), message), met, 0, 0))
            effect = graph.add(op.AFTER, met, effect, tag=message)
    return effect


def _cells_meeting(marked: Sequence[int], term: Term, cuts: Sequence[Cut]) -> NDArray[np.bool_]:
    """For each cell of the pieces, whether the basis function of any of these coefficients is other than zero."""
    met = np.zeros(term.shape, bool)
    met.flat[list(marked)] = True
    for axis, cut in enumerate(cuts):
        by_piece = np.moveaxis(met, axis, -1)[..., cut.pieces.functions] & cut.pieces.weights.any(axis=2)
        met = np.moveaxis(np.asarray(by_piece.any(axis=-1)), -1, axis)
    return met.ravel()


def _powers(coefficients: Reals, cuts: Sequence[Cut]) -> Reals:
    """The term's polynomial on every cell: indexed by each axis's piece, then by each axis's power."""
    for axis, cut in enumerate(cuts):
        _, _, functions, weights = cut.pieces
        others = np.moveaxis(coefficients, axis, -1)[..., None]
        summed = reduce(np.add, (others[..., functions[:, j], :] * weights[:, j] for j in range(functions.shape[1])))
        coefficients = np.moveaxis(summed, -2, axis)
    return coefficients


def _horner(graph: Graph, powers: Reals, cuts: Sequence[Cut], curves: Sequence[int], cell: Node, site: Site) -> Node:
    if not curves:
        return graph.constant(powers.item()) if cell.constant is not None else graph.pick(cell, powers.ravel())
    cut = cuts[curves[0]]
    if len(curves) == 1 and cell.constant is None:
        along = [-1 if index == curves[0] else 1 for index in range(powers.ndim)]
        origins = np.broadcast_to(cut.pieces.origins.reshape(along), (*powers.shape[:-1], 1))
        table = np.concatenate((origins, powers[..., ::-1]), axis=-1).reshape(-1, powers.shape[-1] + 1)
        return graph.add(op.Curve(table), cut.x, cell, site=site)
    origins = cut.pieces.origins
    origin = graph.constant(origins[0]) if cut.piece.constant is not None else graph.pick(cut.piece, origins)
    t = cut.x if origin.constant == 0 else graph.add(op.SUBTRACT, cut.x, origin, site=site)
    highest, *rest = (
        _horner(graph, part, cuts, curves[1:], cell, site) for part in np.moveaxis(powers, len(cuts), 0)[::-1]
    )
    for coefficient in rest:
        highest = graph.add(op.MULTIPLY, highest, t, site=site)
        if coefficient.constant != 0:
            highest = graph.add(op.ADD, highest, coefficient, site=site)
    return highest


def _own_base(term: Term, cuts: Sequence[Cut], units: Sequence[Units]) -> tuple[str, float]:
    """A point of the term and its effect there: the middle of each curve, and the level or bin with least effect."""
    effects, points = _powers(np.array(term.coefficients).reshape(term.shape), cuts), {}
    usable = np.ones(effects.shape[: len(cuts)], bool)
    if term.blanks:
        usable = ~_cells_meeting(term.blanks, term, cuts).reshape(usable.shape)
    for axis, (cut, own) in enumerate(zip(cuts, units, strict=True)):
        offset, (edges, origins, _, weights) = 0.0, cut.pieces
        if weights.shape[2] > 1:
            piece = (len(edges) + 1) // 2
            points[axis] = own.of_variable(origins[piece], 2)
            if np.searchsorted(edges, own.on_axis(points[axis]), "right") != piece:
                points[axis] = own.of_variable(origins[piece])
            offset = np.nan_to_num(own.on_axis(points[axis]) - origins[piece], posinf=0.0, neginf=0.0)
            effects, usable = effects.take([piece], axis), usable.take([piece], axis)
        effects = np.tensordot(effects, offset ** np.arange(weights.shape[2]), (len(cuts), 0))
    cell = np.unravel_index(np.where(usable, abs(effects), math.inf).argmin(), effects.shape)
    stated = []
    for axis, (cut, own) in enumerate(zip(cuts, units, strict=True)):
        value = spell(points[axis]) if axis in points else cut.describe(int(cell[axis])) or "any"
        stated.append(f"{own.variable.text} = {value}")
    return ", ".join(stated), float(effects[cell])


def term_writer(
    model: Model, term: Term, cuts: Sequence[Cut], units: Sequence[Units], values: Sequence[Shown], label: str
) -> Callable[[Read, Show], Line]:
    own_base = cache(partial(_own_base, term, cuts, units))
    pieces, notes = [cut.piece for cut in cuts], [note for cut in cuts for note in cut.notes]
    named = [(value.formula.text, value) for value in values]

    @lru_cache(maxsize=256)
    def describe(*numbers: float) -> tuple[str, str]:
        found = list(zip(cuts, map(int, numbers), strict=True))
        matched = " × ".join(filter(None, (cut.describe(piece) for cut, piece in found)))
        if not term.credibility or any(cut.pieces.functions.shape[1] != 1 for cut in cuts):
            return matched, ""
        cell = [int(cut.pieces.functions[piece, 0]) for cut, piece in found]
        return matched, f"Z = {term.credibility[np.ravel_multi_index(cell, term.shape)]:.4g}"

    def write(read: Read, show: Show) -> Line:
        matched, note = describe(*map(read, pieces))
        if notes and (made := [one.message for one, x, low, high in notes if read(x) < low or read(x) > high]):
            note = "; ".join(filter(None, (*made, note)))
        given = {text: show(value) for text, value in named}
        line = Line("term", term.name, model.name, inputs=given, matched=matched, note=note, label=label)
        line.base, line.base_effect = own_base()
        return line

    return write
