"""Compiles a whole plan: lowers its definitions, its outputs and the verdict on each policy, then makes them exact."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from rating_engine.plan.expressions.analysis import Analysis, Output
from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.schema import Model, Rule, Step
from rating_engine.results import STATUSES, Reason
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.context import Context, LoopScope, Read, Show, Shown, Working
from rating_engine.scoring.compiler.exact import ExactnessPass
from rating_engine.scoring.compiler.formulas import Formulas
from rating_engine.scoring.compiler.graph import Graph, Node, Scope
from rating_engine.scoring.compiler.ids import padding_checks
from rating_engine.scoring.compiler.inputs import Inputs
from rating_engine.scoring.compiler.models import lower_model
from rating_engine.scoring.compiler.tables import Tables
from rating_engine.worksheet import Line


class Result(NamedTuple):
    """A value that leaves the engine. An amount's node counts its last place."""

    output: Output
    node: Node
    texts: tuple[str, ...] = ()
    anchor: Node | None = None  # of a column of working, which is blank where this was not needed


class Message(NamedTuple):
    """A rule's message is written for each row where `applies` is 1."""

    rule: Rule
    applies: Node
    values: tuple[Shown, ...]

    @property
    def nodes(self) -> list[Node]:
        return [self.applies, *(node for value in self.values for node in value.nodes)]

    @property
    def parts(self) -> list[str | Shown]:
        """The message's own text and its values, in order."""
        by_text = {f"{{{text}}}": value for text, value in zip(self.rule.values, self.values, strict=True)}
        return [
            by_text.get(part, part) for part in re.split(f"({'|'.join(map(re.escape, by_text))})", self.rule.message)
        ]


@dataclass
class CompiledPlan:
    analysis: Analysis
    graph: Graph
    verdict: Node  # the index of the policy's status, or NaN
    outputs: list[Result]
    details: list[Result]
    workings: list[Working]  # these, the loops and the messages name nodes from before the exactness pass,
    node_of: Callable[[Node], Node]  # and this gives what each became
    loops: dict[Scope, LoopScope]
    messages: dict[str, Message]  # by rule, of those that show values


def compile_plan(analysis: Analysis) -> CompiledPlan:
    with np.errstate(all="ignore"):
        plan = _Lowering(analysis)
        outputs = [plan.results.pop(output.name)._replace(anchor=None) for output in analysis.outputs]
        verdict = plan.verdict([result.node for result in outputs])
        exact = ExactnessPass(plan.graph)
    needs = exact.graph.needs(exact.of(verdict))

    def made_exact(results: list[Result]) -> list[Result]:
        return [one._replace(node=exact.of(one.node), anchor=one.anchor and exact.of(one.anchor)) for one in results]

    details = [one for one in made_exact([*plan.terms, *plan.results.values()]) if one.anchor in needs]
    workings = [working for working in plan.context.workings.values() if exact.of(working.anchor) in needs]
    return CompiledPlan(
        analysis,
        exact.graph,
        exact.of(verdict),
        made_exact(outputs),
        details,
        workings,
        exact.of,
        plan.context.loops,
        plan.messages,
    )


class _Lowering:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.context = analysis, Context(analysis)
        self.graph, self.inputs = self.context.graph, Inputs(self.context)
        self.inputs.checks += padding_checks(self.inputs)
        self.results: dict[str, Result] = {}
        self.terms: list[Result] = []
        self.rules: dict[str, Node] = {}
        self.messages: dict[str, Message] = {}
        on_policy = Formulas(self.context, self.inputs, Tables(self.context))
        for name, formula in analysis.space.results.items():
            assert formula
            part = analysis.space.definitions[name]
            self.context.subject, self.context.each = name, part.each
            formulas = replace(on_policy, each=part.each, in_model=isinstance(part, Model))
            if isinstance(part, Model):
                self._model(formulas, part, formula)
            else:
                self._step(formulas, part, formula)

    def _model(self, formulas: Formulas, model: Model, formula: Formula) -> None:
        node, terms = lower_model(formulas, model)
        self._keep(formulas, model, formula, node)
        for name, shown in terms.items():
            output = Output(f"{model.name}.{name}", "number", 0, model.each)
            self.terms.append(Result(output, self.graph.lift(shown, node.scope), anchor=node))

    def _step(self, formulas: Formulas, part: Step | Rule, formula: Formula) -> None:
        value = self.graph.lift(formulas.lower(formula), formulas.scope)
        node = self.graph.add(op.COPY, value, scope=formulas.scope, tag=part.name)
        shown = self.context.shown(formula, node)

        def write(read: Read, show: Show) -> Line:
            if type(part) is Step:
                return Line("step", part.name, formula=part.formula, value=show(shown), label=part.description)
            assert type(part) is Rule
            note = f"{part.action}: {part.message}" if read(node) == 1 else ""
            return Line("rule", part.name, formula=part.when, value=show(shown), note=note)

        self.context.record(part.name, node, shown.nodes, write)
        if isinstance(part, Rule):
            self.rules[part.name] = node
            if values := [self.analysis.formula(text, part.each) for text in part.values]:
                shown_values = tuple(self._in_message(formulas, value) for value in values)
                self.messages[part.name] = Message(part, node, shown_values)
        else:
            self._keep(formulas, part, formula, node)

    def _in_message(self, formulas: Formulas, formula: Formula) -> Shown:
        node = self.graph.add(op.AsDouble(shown_only=True), formulas.lower(formula))
        shown, scope = self.context.shown(formula, node), formulas.scope
        copies = [self.graph.add(op.COPY, self.graph.lift(one, scope), scope=scope) for one in shown.nodes]
        return replace(shown, node=copies[0], item=shown.item and copies[1])

    def _keep(self, formulas: Formulas, part: Model | Step, formula: Formula, value: Node) -> None:
        graph, output = self.graph, self.analysis.output_of(part.name)
        node = self.context.results[part.name] = value
        if formula.op == "round" and output.places:  # already a whole number of its last place
            node = graph.add(op.NEAREST, graph.add(op.MULTIPLY, value, graph.constant(10**output.places)))
        elif output.type in ("amount", "integer"):
            node = graph.add(
                op.Round(output.places, "half_up", in_units=True), value, site=self.context.too_large(formula)
            )
        elif output.type == "number":
            node = graph.add(op.AsDouble(shown_only=True), value)
        self.results[part.name] = Result(output, node, self.context.texts(formula), value)

    def _on_policy(self, kind: op.GatherKind, node: Node) -> Node:
        return self.graph.gather(op.Gather(kind), node, self.graph.constant(1), node.scope, ()) if node.scope else node

    def _after(self, nodes: list[Node], result: Node) -> Node:
        by_scope: dict[Scope, Node] = {(): result}  # so that each list's items are gathered only once
        for node in nodes:
            later = by_scope.get(node.scope)
            by_scope[node.scope] = self.graph.add(op.AFTER, node, later) if later else node
        gathered = (self._on_policy("refusal", node) for node in by_scope.values())
        return reduce(lambda later, node: self.graph.add(op.AFTER, node, later), gathered)

    def verdict(self, outputs: list[Node]) -> Node:
        graph, rules = self.graph, self.analysis.plan.rules
        applies = {name: self._on_policy("sum", graph.add(op.IS_TRUE, node)) for name, node in self.rules.items()}
        applies = {name: graph.add(op.LESS, graph.constant(0), count) for name, count in applies.items()}
        verdict = graph.constant(STATUSES.index("priced"))
        for action, status in (("refer", STATUSES.index("referred")), ("decline", STATUSES.index("declined"))):
            if action == "decline":  # a policy that is declined needs no outputs
                verdict = self._after([*outputs, *self.rules.values()], verdict)
            if tests := [applies[rule.name] for rule in rules if rule.action == action]:
                any_applies = reduce(lambda a, b: graph.add(op.MAXIMUM, a, b), tests)
                verdict = graph.select(any_applies, graph.constant(status), verdict)
        # IS_TRUE swallows a refusal, so only a plan without rules can leave its inputs' checks to its outputs.
        always = {} if rules else graph.needs(verdict)
        verdict = self._after([check for check in self.inputs.checks if not always.get(check)], verdict)
        for rule in rules:
            graph.note(Reason(rule.action, rule.name, rule.message), applies[rule.name], verdict, high=0)
        return verdict
