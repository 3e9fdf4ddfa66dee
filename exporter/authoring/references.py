"""Gives a manual's inputs the reference values of the models and plans that read them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from exporter.authoring.models import Binding
from rating_engine.errors import PolicyError
from rating_engine.plan.checks.inputs import input_faults
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import InputAt
from rating_engine.plan.expressions.units import units_of
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input
from rating_engine.plan.values import read_number, spell
from rating_engine.scoring.breakdowns.references import References
from rating_engine.scoring.engine import Engine


def with_inherited_references(plan: Plan, bindings: Iterable[Binding], analysis: Analysis, engine: Engine) -> Plan:
    """The first model to read an input gives its value, unless that would leave a test quote without a price."""

    def priced_cases(candidate: Plan) -> set[int]:
        references, found = References(candidate), set()
        for number, case in enumerate(plan.cases):
            with suppress(PolicyError):
                if engine.quote(references.apply(case.policy) if references else case.policy).status != "declined":
                    found.add(number)
        return found

    def revised(values: Mapping[str, str]) -> Plan:
        return plan.replace(inputs=_with_references(plan.inputs, values))

    offered: dict[str, str] = {}
    for path, value in _offers(bindings, analysis):
        offered.setdefault(path, value)
    if not offered:
        return plan
    needed = {number for number in priced_cases(plan) if plan.cases[number].status in ("priced", "referred")}
    if needed <= priced_cases(revised(offered)):
        return revised(offered)
    kept: dict[str, str] = {}
    for path, value in 2 * list(offered.items()):  # one value may be priced only after a later one
        if path not in kept and needed <= priced_cases(revised(kept | {path: value})):
            kept[path] = value
    return revised(kept)


def _offers(bindings: Iterable[Binding], analysis: Analysis) -> Iterator[tuple[str, str]]:
    """For each binding that is an input of the manual, or a rescaling of one: its path, and the value in its units."""
    for binding in bindings:
        if (value := binding.source.reference) is None:
            continue
        formula = analysis.formula(binding.expression, binding.each)
        while True:
            if (units := units_of(formula)).changes:
                value = spell(units.of_variable(read_number(value)))
            step = analysis.space.results[units.variable.value] if units.variable.op == "named" else None
            if step is None:
                break
            formula = step
        if units.variable.op == "input":
            at = analysis.space.inputs[units.variable.value]
            if at.input.type == "integer" and math.isfinite(read_number(value)):
                value = spell(round(read_number(value)))
            if _may_take(at, value, analysis.plan):
                yield at.path, value


def _may_take(at: InputAt, value: str, plan: Plan) -> bool:
    """An id or a link names an item, and the term's start chooses the version, so none of them has a typical value."""
    is_key = at.input.id_of or at.path == plan.term_start or (at.parent and at.parent.input.id == at.input.name)
    if is_key or at.input.reference is not None:
        return False
    return not any(input_faults([at.input.replace(reference=value)], ""))


def _with_references(inputs: Sequence[Input], values: Mapping[str, str], holder: str = "") -> list[Input]:
    return [
        one.replace(
            reference=values.get(holder + one.name, one.reference),
            fields=_with_references(one.fields, values, f"{holder}{one.name}."),
        )
        for one in inputs
    ]
