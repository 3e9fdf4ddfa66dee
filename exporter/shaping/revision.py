"""How every operation ends: an unversioned plan that says what was done to it, with fresh verification cases."""

import json
import re
from collections.abc import Mapping
from typing import Any

import rating_engine
from exporter.analysis.parameters import SELECTED
from exporter.analysis.terms import PlacedTerm
from rating_engine.parity.cases import reference_cases, typical_values, with_typical_case
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Change, Model, Source, Term
from rating_engine.scoring.cases import replay

SELECTIONS = ("group", "override", "cap")


def revise(
    parent: Plan | None, draft: Plan, operation: str, description: str, typical: Mapping[str, Any] | None = None
) -> Plan:
    """`typical` has reference values for the inputs that the draft has gained."""
    change = Change(operation=operation, description=description, parent_hash=parent.content_hash if parent else "")
    plan = draft.replace(format_version=1, version="", effective=None, cases=(), history=(*draft.history, change))
    engine = rating_engine.load(plan)
    # Cases from the fitting library or the author still hold only if no price has moved.
    inherited = tuple(case for case in draft.cases if case.origin != "reference")
    kept = inherited if operation == "rebase" and not replay(engine, inherited) else ()
    typical = {**(typical or {}), **typical_values(parent or draft)}
    plan = with_typical_case(plan.replace(cases=(*kept, *reference_cases(plan))), typical)
    rating_engine.load(plan)
    return plan


def with_model(plan: Plan, model: Model, *, same_fit: bool = False) -> Plan:
    """The plan with a changed model, less the statistics that described its fit."""
    if model.source:
        stale = ["intercept_standard_error", *([] if same_fit else ["deviance", "aic"])]
        model = model.replace(source=model.source.replace(**dict.fromkeys(stale)))
    return plan.replace(models=tuple(model if each.name == model.name else each for each in plan.models))


def selected_terms(plan: Plan, model: Model) -> set[str]:
    """The names of the model's terms that were grouped, overridden or capped."""
    if model.source and SELECTED in model.source.details:
        return set(json.loads(model.source.details[SELECTED]))
    # A plan from the first release says so only in its history, and a manual may have renamed the model since.
    others = {each.name for each in plan.models} - {model.name}
    found = (
        re.match(r".*?(\w+)\.(.+?)(?::| to at )", c.description) for c in plan.history if c.operation in SELECTIONS
    )
    return {match[2] for match in found if match and match[1] not in others}


def with_selections(model: Model, names: set[str]) -> Model:
    """The record is kept on the model, so that it follows the model into a manual or a combined plan."""
    source = model.source or Source()
    record = json.dumps(sorted(names), ensure_ascii=False)
    return model.replace(source=source.replace(details={**source.details, SELECTED: record}))


def revise_term(placed: PlacedTerm, term: Term, operation: str, description: str) -> Plan:
    plan, model = placed.analysis.plan, with_term(placed.model, term)
    if operation in SELECTIONS:
        model = with_selections(model, {*selected_terms(plan, model), term.name})
    return revise(plan, with_model(plan, model), operation, description)


def with_term(model: Model, term: Term) -> Model:
    return model.replace(terms=tuple(term if each.name == term.name else each for each in model.terms))
