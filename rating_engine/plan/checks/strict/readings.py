"""Every part of every formula in a plan, with where it is written and when it is worked out."""

from collections.abc import Iterator
from typing import NamedTuple

from rating_engine.plan.expressions.analysis import Analysis, behind
from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.schema import PlanFields


class Written(NamedTuple):
    """An expression of the model, step or rule called `owner`."""

    path: str
    text: str
    owner: str
    each: str


class Reading(NamedTuple):
    formula: Formula
    written: Written
    always: bool  # no policy is priced without it
    declines: bool  # a rule that declines reads it
    guarded: bool  # it stands in a branch that the plan itself may rule out, as `found` does


def expressions(plan: PlanFields) -> Iterator[Written]:
    for m, model in enumerate(plan.models):
        for t, term in enumerate(model.terms):
            for a, axis in enumerate(term.axes):
                yield Written(f"models[{m}].terms[{t}].axes[{a}].of", axis.of, model.name, model.each)
        for path, _, feature in model.features:
            yield Written(f"models[{m}].{path}.of", feature.of, model.name, model.each)
        if model.offset:
            yield Written(f"models[{m}].offset", model.offset, model.name, model.each)
        for c, check in enumerate(model.checks):
            yield Written(f"models[{m}].checks[{c}].of", check.of, model.name, model.each)
    for index, step in enumerate(plan.steps):
        yield Written(f"steps[{index}].formula", step.formula, step.name, step.each)
    for index, rule in enumerate(plan.rules):
        yield Written(f"rules[{index}].when", rule.when, rule.name, rule.each)
        for number, text in enumerate(rule.values):
            yield Written(f"rules[{index}].values[{number}]", text, rule.name, rule.each)


def readings(analysis: Analysis) -> Iterator[Reading]:
    """The first reading of each expression is the whole of it. A table's own keys are read where the table is used."""
    plan = analysis.plan
    branches = {one: list(_branches(analysis.formula(one.text, one.each))) for one in expressions(plan)}
    # What is read through a link, or from the highest item, is not needed for every item.
    always_reads: dict[str, set[str]] = {name: set() for name in analysis.reads}
    for written, found in branches.items():
        always_reads[written.owner].update(
            name for formula, always, _ in found if always and not formula.item.chosen_by for name in formula.names
        )
    needed = behind(plan.output_names, always_reads)
    declining = analysis.parts_behind(*(rule.name for rule in plan.rules if rule.action == "decline"))
    for written, found in branches.items():
        for formula, always, guarded in found:
            yield Reading(formula, written, always and written.owner in needed, written.owner in declining, guarded)


def _branches(whole: Formula) -> Iterator[tuple[Formula, bool, bool]]:
    """Each part, whether the whole always needs it, and whether it is guarded."""
    seen, pending = set(), [(whole, True, False)]
    while pending:
        if (state := pending.pop()) in seen:
            continue
        seen.add(state)
        yield state
        formula, always, guarded = state
        test = _test(formula)
        guards = test is not None and (not test.inputs or any(part.op == "found" for part in test.parts()))
        for arg in reversed(formula.held):
            pending.append((arg, always, guarded) if test in (None, arg) else (arg, False, guarded or guards))


def _test(formula: Formula) -> Formula | None:
    """The argument that decides whether the others are worked out."""
    if formula.op == "over":
        return None if formula.args[1].op == "literal" else formula.args[1]
    return formula.args[0] if formula.op in ("if", "and", "or") else None
