"""Lowers a model: its terms over their pieces, their sum, and the inverse link."""

import math
from collections.abc import Sequence

import numpy as np

from rating_engine.errors import Fault, PlanError
from rating_engine.plan.formula import Formula
from rating_engine.plan.schema import Model, Term
from rating_engine.plan.values import spell
from rating_engine.scoring.compiler.axes import Cut, cut_axis, lower_smooth
from rating_engine.scoring.compiler.context import Read, Show
from rating_engine.scoring.compiler.formulas import Formulas
from rating_engine.scoring.compiler.graph import Graph, Node, words
from rating_engine.scoring.kernel import layout as op
from rating_engine.scoring.kernel.jit import Reals
from rating_engine.scoring.refusals import Site
from rating_engine.worksheet import Line


def lower_model(formulas: Formulas, model: Model) -> tuple[Node, dict[str, Node]]:
    """The model's result, and each term's relativity (or, without a log link, its effect)."""
    context, graph = formulas.context, formulas.context.graph
    checked = context.analysis.space.results[model.name]
    assert checked
    overflow = context.plain_site(checked, "undefined", f"model {model.name} has no finite value", shared=True)
    overflow.at, overflow.field = None, model.name
    scope = formulas.inputs.scopes[model.each] if model.each else graph.policy
    total = graph.constant(model.intercept)
    lines: list[tuple[Node, Line | tuple[Term, list[Cut]], Formula | None]] = []
    lines.append((total, Line("intercept", "intercept", model.name), None))
    if model.offset:
        formula = context.analysis.formula(model.offset, model.each)
        lines.append((lower_smooth(formulas, formula).node, Line("offset", "offset", model.name), formula))
    shown = {}
    for term in model.terms:
        cuts = [cut_axis(formulas, term, axis) for axis in term.axes]
        effect = _effect(formulas, model, term, cuts)
        lines.append((effect, (term, cuts), None))
        shown[term.name] = graph.add(op.EXP, effect) if model.link == "log" else effect
    for effect, _, _ in lines[1:]:
        total = graph.add(op.ADD, total, effect, site=overflow)
    total = graph.lift(total, scope)
    mean = _inverse_link(graph, model, total, overflow)
    # A node of its own marks where this model, and not just an equal one, was needed.
    result = graph.add(op.COPY, mean, scope=scope, tag=model.name)
    for number, (effect, line, formula) in enumerate(lines):
        _record(formulas, model, f"{number}", result, effect, line, formula)
    summary = Line("model", model.name, formula=f"{model.link} link")
    context.record("", result, (total,), lambda read, _: _with(summary, effect=read(total), value=spell(read(result))))
    return result, shown


def _with(line: Line, **changes: object) -> Line:
    return Line(**{**vars(line), **changes})


def _record(
    formulas: Formulas,
    model: Model,
    name: str,
    result: Node,
    effect: Node,
    line: Line | tuple[Term, list[Cut]],
    offset: Formula | None,
) -> None:
    cuts = [] if isinstance(line, Line) else line[1]
    relativity = formulas.context.graph.add(op.EXP, effect)

    def write(read: Read, show: Show) -> Line:
        written = line if isinstance(line, Line) else _term_line(model, *line, read, show)
        if offset:
            written = _with(written, formula=offset.text, inputs={offset.text: spell(read(effect))})
        finite = model.link == "log" and read(relativity) == read(relativity)
        return _with(written, effect=read(effect), relativity=read(relativity) if finite else None)

    reads = (node for cut in cuts for node in (cut.value.node, cut.piece, *(note[1] for note in cut.notes)))
    formulas.context.record(name, result, (effect, relativity, *reads), write)


def _term_line(model: Model, term: Term, cuts: Sequence[Cut], read: Read, show: Show) -> Line:
    found = [int(read(cut.piece)) for cut in cuts]
    notes = [note.message for cut in cuts for note, x, low, high in cut.notes if read(x) < low or read(x) > high]
    if term.credibility and all(cut.pieces.functions.shape[1] == 1 for cut in cuts):
        cell = [int(cut.pieces.functions[piece, 0]) for cut, piece in zip(cuts, found, strict=True)]
        notes.append(f"Z = {term.credibility[np.ravel_multi_index(cell, term.shape)]:.4g}")
    return Line(
        "term",
        term.name,
        model.name,
        inputs={cut.formula.text: show(cut.formula, cut.value) for cut in cuts},
        matched=" × ".join(filter(None, (cut.describe(piece) for cut, piece in zip(cuts, found, strict=True)))),
        note="; ".join(notes),
    )


def _effect(formulas: Formulas, model: Model, term: Term, cuts: Sequence[Cut]) -> Node:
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
        if cut.piece.op == op.CONSTANT and index not in curves:  # a flat polynomial still needs its input
            effect = graph.add(op.AFTER, cut.x, effect)
    for cut in cuts:
        for note, x, low, high in cut.notes:
            graph.note(note, x, effect, low, high)
    return effect


def _powers(coefficients: Reals, cuts: Sequence[Cut]) -> Reals:
    """The term's polynomial on every cell: indexed by each axis's piece, then by each axis's power."""
    for axis, cut in enumerate(cuts):
        _, _, functions, weights = cut.pieces
        others = np.moveaxis(coefficients, axis, -1)[..., None]
        summed = sum(others[..., functions[:, j], :] * weights[:, j] for j in range(functions.shape[1]))
        coefficients = np.moveaxis(summed, -2, axis)
    return coefficients


def _horner(graph: Graph, powers: Reals, cuts: Sequence[Cut], curves: Sequence[int], cell: Node, site: Site) -> Node:
    if not curves:
        return graph.constant(powers.item()) if cell.op == op.CONSTANT else graph.pick(cell, powers.ravel())
    cut = cuts[curves[0]]
    if len(curves) == 1 and cell.op != op.CONSTANT:
        along = [-1 if index == curves[0] else 1 for index in range(powers.ndim)]
        origins = np.broadcast_to(cut.pieces.origins.reshape(along), (*powers.shape[:-1], 1))
        table = np.concatenate((origins, powers[..., ::-1]), axis=-1).reshape(-1, powers.shape[-1] + 1)
        table = np.vstack((np.full(table.shape[1], math.nan), table))
        return graph.add(op.CURVE, cut.x, cell, table=words(table), size=table.shape[1], site=site)
    origins = cut.pieces.origins
    origin = graph.constant(origins[0]) if cut.piece.op == op.CONSTANT else graph.pick(cut.piece, origins)
    t = cut.x if origin.detail == 0 else graph.add(op.SUBTRACT, cut.x, origin, site=site)
    highest, *rest = (
        _horner(graph, part, cuts, curves[1:], cell, site) for part in np.moveaxis(powers, len(cuts), 0)[::-1]
    )
    for coefficient in rest:
        highest = graph.add(op.MULTIPLY, highest, t, site=site)
        if coefficient.detail != 0:
            highest = graph.add(op.ADD, highest, coefficient, site=site)
    return highest


def _inverse_link(graph: Graph, model: Model, eta: Node, site: Site) -> Node:
    def apply(code: int, *args: Node | float) -> Node:
        return graph.add(code, *(arg if isinstance(arg, Node) else graph.constant(arg) for arg in args), site=site)

    if model.link == "identity":
        return eta
    if model.link == "log":
        return apply(op.EXP, eta)
    if model.link == "power":
        assert model.power
        return graph.library("**", eta, graph.constant(1 / model.power), site)
    negated = apply(op.SUBTRACT, 0.0, eta)
    if model.link == "logit":  # exp of the negative side cannot overflow
        small = apply(op.EXP, apply(op.MINIMUM, eta, negated))
        return apply(
            op.DIVIDE, graph.select(apply(op.LESS, eta, 0.0), small, graph.constant(1)), apply(op.ADD, small, 1.0)
        )
    if model.link == "probit":
        return apply(op.MULTIPLY, graph.library("erfc", apply(op.MULTIPLY, eta, -math.sqrt(0.5))), 0.5)
    if model.link == "cauchit":
        return apply(op.DIVIDE, graph.library("atan2", graph.constant(1), negated), math.pi)
    hazard = apply(
        op.SUBTRACT, 0.0, apply(op.EXP, apply(op.MINIMUM, eta if model.link == "cloglog" else negated, 700.0))
    )
    return apply(op.SUBTRACT, 0.0, graph.library("expm1", hazard)) if model.link == "cloglog" else apply(op.EXP, hazard)
