"""How every operation ends: an unversioned plan that says what was done to it, with fresh verification cases."""

import rating_engine
from rating_engine.parity.cases import reference_cases
from rating_engine.plan.schema import Change, Model, Plan, Term
from rating_engine.scoring.cases import replay


def revise(parent: Plan | None, draft: Plan, operation: str, description: str) -> Plan:
    change = Change(operation=operation, description=description, parent_hash=parent.content_hash if parent else "")
    plan = draft.replace(version="", effective=None, cases=(), history=(*draft.history, change))
    engine = rating_engine.load(plan)
    # The source's and the author's answers remain evidence only while no price has moved.
    inherited = tuple(case for case in draft.cases if case.origin != "reference")
    kept = inherited if operation == "rebase" and not replay(engine, inherited) else ()
    plan = plan.replace(cases=(*kept, *reference_cases(plan)))
    rating_engine.load(plan)
    return plan


def with_model(plan: Plan, model: Model, *, same_fit: bool = False) -> Plan:
    """The plan with a changed model, less the statistics that described its fit."""
    if model.source:
        stale = ["intercept_standard_error", *([] if same_fit else ["deviance", "aic"])]
        model = model.replace(source=model.source.replace(**dict.fromkeys(stale)))
    return plan.replace(models=tuple(model if each.name == model.name else each for each in plan.models))


def with_term(model: Model, term: Term) -> Model:
    return model.replace(terms=tuple(term if each.name == term.name else each for each in model.terms))
