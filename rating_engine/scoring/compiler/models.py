"""Lowers a model: the sum of its terms, and the inverse link."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rating_engine.plan.schema import Check, Model
from rating_engine.plan.values import Interval, spell
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.axes import axis_units, cut_axis, lower_smooth
from rating_engine.scoring.compiler.context import Read, Show
from rating_engine.scoring.compiler.formulas import Formulas
from rating_engine.scoring.compiler.graph import LARGEST, Graph, Node
from rating_engine.scoring.compiler.terms import term_effect, term_writer
from rating_engine.scoring.compiler.trees import lower_feature_term
from rating_engine.scoring.refusals import Site, Wording
from rating_engine.worksheet import Line


def lower_model(formulas: Formulas, model: Model) -> tuple[Node, dict[str, Node]]:
    """The model's result, and each term's relativity (or, without a log link, its effect)."""
    context, graph = formulas.context, formulas.context.graph
    overflow = Site(None, model.name, (Wording("undefined", "the model has no finite value", None),), shared=True)
    total = graph.constant(model.intercept)
    parts = [_Part(total, (), lambda *_: Line("intercept", "intercept", model.name))]
    if model.offset:
        offset = lower_smooth(formulas, context.analysis.formula(model.offset, model.each))
        parts.append(_Part(offset, (), lambda *_: Line("offset", "offset", model.name, formula=model.offset)))
    for term in model.terms:
        cuts = [cut_axis(formulas, term, axis) for axis in term.axes]
        effect = term_effect(formulas, model, term, cuts)
        units = [axis_units(context, cut.formula, axis.basis) for cut, axis in zip(cuts, term.axes, strict=True)]
        values = [
            context.shown(own.variable, formulas.lower(own.variable) if own.changes else cut.value)
            for cut, own in zip(cuts, units, strict=True)
        ]
        labels = [context.label(own.variable) for own in units]
        reads = [node for cut in cuts for node in (cut.piece, *(note[1] for note in cut.notes))]
        reads += [node for value in values for node in value.nodes]
        parts.append(
            _Part(
                effect, reads, term_writer(model, term, cuts, units, values, " × ".join(labels) if all(labels) else "")
            )
        )
    parts += [_Part(*lower_feature_term(formulas, model, term)) for term in model.feature_terms.values()]
    shown = {
        name: graph.add(op.EXP, part.effect) if model.link == "log" else part.effect
        for name, part in zip(model.term_names, parts[1 + bool(model.offset) :], strict=True)
    }
    for first in range(1, len(parts), 3):
        effects = [*(part.effect for part in parts[first : first + 3]), graph.constant(0), graph.constant(0)]
        total = graph.add(op.ADD_FOUR, total, *effects[:3], site=overflow)
    for check in model.checks:
        total = graph.add(op.AFTER, _lower_check(formulas, check), total)
    # A node of its own marks where this model, and not just an equal one, was needed.
    mean = graph.lift(_inverse_link(graph, model, total, overflow), formulas.scope)
    result = graph.add(op.COPY, mean, scope=formulas.scope, tag=model.name)
    for number, part in enumerate(parts):
        relativity = graph.add(op.EXP, part.effect) if model.link == "log" else graph.constant(math.nan)
        context.record(f"{number}", result, (part.effect, relativity, *part.reads), partial(part.line, relativity))
    name, link = model.name, f"{model.link} link"

    def write(read: Read, _: Show) -> Line:
        return Line("model", name, formula=link, effect=read(total), value=spell(read(result)))

    context.record("", result, (total,), write)
    return result, shown


def _lower_check(formulas: Formulas, check: Check) -> Node:
    """A node that is NaN, and so refuses the policy, where the check fails."""
    context, graph = formulas.context, formulas.context.graph
    formula = context.analysis.formula(check.of, formulas.each)
    value = formulas.lower(formula)
    passed = graph.constant(0)
    if check.values:
        index = formulas.position_among(formula, check.values)
        site = context.site(formula, "unseen_level", f"is not a value allowed for {check.name}", check.values)
        passed = graph.pick(index, [*[0.0] * len(check.values), math.nan], site, value)
    if check.ends:
        low, high = -math.inf if check.min is None else check.min, math.inf if check.max is None else check.max
        allowed = Interval(low, high, check.min is not None, check.max is not None).spell(formula.type)
        cause = f"is outside {allowed.replace(',', ', ')}, the range allowed for {check.name}"
        x = graph.add(op.Beside(np.unique(check.ends)), value)
        site = context.site(formula, "out_of_range", cause)
        site.limits = {name: end for name, end in (("min", check.min), ("max", check.max)) if end is not None}
        inside = graph.check(x, site, max(low, -LARGEST), min(high, LARGEST))
        passed = graph.add(op.AFTER, inside, passed)
    for optional in reversed([*context.analysis.optional_inputs(formula)]) if check.optional else ():
        passed = graph.select(formulas.absent(optional), graph.constant(0), passed)
    return passed


class _Part(NamedTuple):
    """An intercept, offset or term, and how to write its line of the worksheet."""

    effect: Node
    reads: Sequence[Node]
    write: Callable[[Read, Show], Line]

    def line(self, relativity: Node, read: Read, show: Show) -> Line:
        line, factor = self.write(read, show), read(relativity)
        line.effect, line.relativity = read(self.effect), factor if factor == factor else None
        return line


def _inverse_link(graph: Graph, model: Model, eta: Node, site: Site) -> Node:
    def apply(operation: op.Operation, *args: Node | float) -> Node:
        return graph.add(operation, *(x if isinstance(x, Node) else graph.constant(x) for x in args), site=site)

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
