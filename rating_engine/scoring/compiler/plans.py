"""Lowers a whole plan: its definitions in order, its outputs, and the verdict on each policy."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from rating_engine.plan.analysis import Analysis, Output
from rating_engine.plan.formula import Formula, InputAt
from rating_engine.plan.schema import Model, Rule, Step
from rating_engine.results import Reason
from rating_engine.scoring.compiler.context import Context, Read, Show, Working
from rating_engine.scoring.compiler.exact import Exact, Value
from rating_engine.scoring.compiler.formulas import Formulas
from rating_engine.scoring.compiler.graph import Graph, Node
from rating_engine.scoring.compiler.inputs import Inputs
from rating_engine.scoring.compiler.models import lower_model
from rating_engine.scoring.compiler.program import needs_of
from rating_engine.scoring.compiler.tables import Tables
from rating_engine.scoring.kernel import layout as op
from rating_engine.scoring.slots import Slot
from rating_engine.worksheet import Line


class Result(NamedTuple):
    """A value that leaves the engine. An amount's node counts its last place."""

    output: Output
    node: Node
    texts: tuple[str, ...] = ()
    anchor: Node | None = None  # of a column of working, which is blank where this was not needed


@dataclass
class Lowered:
    graph: Graph
    slots: dict[Node, Slot]
    verdict: Node  # the policy's status, or NaN
    outputs: list[Result]
    details: list[Result]
    workings: list[Working]
    ids: dict[str, InputAt | None]  # by list
    ignores: dict[str, tuple[str, ...]]  # by list, with the policy's own under ""


def lower_plan(analysis: Analysis) -> Lowered:
    with np.errstate(all="ignore"):
        return _PlanLowering(analysis).lowered()


class _PlanLowering:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.graph = analysis, Graph()
        self.context = Context(analysis, self.graph, Exact(self.graph))
        self.inputs = Inputs(self.context)
        self.formulas = Formulas(self.context, self.inputs, Tables(self.context))
        self.results: dict[str, Result] = {}
        self.details: list[Result] = []
        self.rules: dict[str, Node] = {}

    def lowered(self) -> Lowered:
        space = self.analysis.space
        for name, formula in space.results.items():
            assert formula
            self.context.subject, part = name, space.definitions[name]
            formulas = replace(self.formulas, each=part.each, in_model=isinstance(part, Model))
            if isinstance(part, Model):
                self._model(formulas, part, formula)
            else:
                self._step(formulas, part, formula)
        outputs = [self.results.pop(output.name)._replace(anchor=None) for output in self.analysis.outputs]
        verdict = self._verdict([result.node for result in outputs])
        needs = needs_of(self.graph, verdict)
        details = [one for one in (*self.details, *self.results.values()) if one.anchor in needs]
        workings = [working for working in self.context.workings.values() if working.anchor in needs]
        ids = {name: space.inputs.get(f"{name}.{items.id}") for name, items in space.lists.items()}
        ignores = {"": self.analysis.plan.ignores} | {each.name: each.ignores for each in self.analysis.plan.inputs}
        return Lowered(self.graph, self.inputs.slots, verdict, outputs, details, workings, ids, ignores)

    def _model(self, formulas: Formulas, model: Model, formula: Formula) -> None:
        node, terms = lower_model(formulas, model)
        self._keep(formulas, model, formula, Value(node))
        for name, shown in terms.items():
            output = Output(f"{model.name}.{name}", "number", 0, model.each)
            self.details.append(Result(output, self.graph.lift(shown, node.scope), anchor=node))

    def _step(self, formulas: Formulas, part: Step | Rule, formula: Formula) -> None:
        graph, value = self.graph, formulas.lower(formula)
        scope = self.inputs.scopes[part.each] if part.each else graph.policy
        node = graph.add(op.COPY, graph.lift(value.node, scope), scope=scope, derived=value.node.derived, tag=part.name)
        value = replace(value, node=node)

        def write(read: Read, show: Show) -> Line:
            if isinstance(part, Step):
                return Line("step", part.name, formula=part.formula, value=show(formula, value))
            note = f"{part.action}: {part.message}" if read(node) == 1 else ""
            return Line("rule", part.name, formula=part.when, value=show(formula, value), note=note)

        self.context.record(part.name, node, (), write)
        if isinstance(part, Rule):
            self.rules[part.name] = node
        else:
            self._keep(formulas, part, formula, value)

    def _keep(self, formulas: Formulas, part: Model | Step, formula: Formula, value: Value) -> None:
        self.context.results[part.name] = value
        output, node = self.analysis.output_of(part.name), value.node
        if formula.op == "round" and output.places:  # already a whole number of its last place
            node = self.graph.add(op.NEAREST, self.graph.add(op.MULTIPLY, node, self.graph.constant(10**output.places)))
        elif output.type in ("amount", "integer"):
            node = self.context.exact.units(value, output.places, "half_up", formulas.too_large(formula))
        elif output.type == "number":
            node = self.context.exact.nearest(value).node
        self.results[part.name] = Result(output, node, value.texts, value.node)

    def _on_policy(self, node: Node) -> Node:
        """The greatest over a policy's items; NaN if any is."""
        if node.scope is self.graph.policy:
            return node
        return self.graph.gather(op.MOST, node, self.graph.constant(1), node.scope)

    def _after(self, nodes: list[Node], result: Node) -> Node:
        return reduce(lambda later, node: self.graph.add(op.AFTER, self._on_policy(node), later), nodes, result)

    def _verdict(self, outputs: list[Node]) -> Node:
        graph, rules = self.graph, self.analysis.plan.rules
        applies = {name: self._on_policy(graph.add(op.IS_TRUE, node)) for name, node in self.rules.items()}
        applies = {name: graph.add(op.LESS, graph.constant(0), most) for name, most in applies.items()}  # if no items
        verdict = graph.constant(op.PRICED)
        for action, status in (("refer", op.REFERRED), ("decline", op.DECLINED)):
            if action == "decline":
                verdict = self._after([*outputs, *self.rules.values()], verdict)
            if tests := [applies[rule.name] for rule in rules if rule.action == action]:
                any_applies = reduce(lambda a, b: graph.add(op.MAXIMUM, a, b), tests)
                verdict = graph.select(any_applies, graph.constant(status), verdict)
        # IS_TRUE swallows a refusal, so only a plan without rules can leave its inputs' checks to its outputs.
        needs = {} if rules else needs_of(graph, verdict)
        verdict = self._after([check for check in self.inputs.checks if needs.get(check) != op.ALWAYS], verdict)
        for rule in rules:
            graph.note(Reason(rule.action, rule.name, rule.message), applies[rule.name], verdict, high=0)
        return verdict
