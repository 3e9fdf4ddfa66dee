"""A policy for the quote page to start from."""

from contextlib import suppress
from typing import Any

from rating_engine.errors import PolicyError
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import REFERENCE_CASE
from rating_engine.scoring.engine import Engine
from rating_engine.server.memory import allow_scipy

MAX_SEARCHED = 5_000  # table rows and coefficients: making a policy up from more would hold up other calls


def sample_policy(engine: Engine) -> dict[str, Any] | None:
    """The author's or the typical one, or else one that is made up. A source's cases may come from its data."""
    priced = [case for case in engine.plan.cases if case.status == "priced"]
    chosen = [case for case in priced if case.origin == "author" or case.name == REFERENCE_CASE]
    if chosen := chosen or [case for case in priced if case.origin == "reference"]:
        return chosen[0].policy
    with suppress(PolicyError):
        if _is_small(engine.plan) and engine.quote(policy := _made_up(engine.plan)).status != "declined":
            return policy
    return None


def _is_small(plan: Plan) -> bool:
    sizes = [table.size for table in plan.tables] + [len(term.coefficients) for m in plan.models for term in m.terms]
    return sum(sizes) <= MAX_SEARCHED and not any(model.feature_terms for model in plan.models)


def _made_up(plan: Plan) -> dict[str, Any]:
    allow_scipy()
    from rating_engine.parity import Reference
    from rating_engine.parity.boundary.base import first_guess

    policy = first_guess(Reference(plan))
    for declared in plan.inputs:
        if plan.effective and declared.name == plan.term_start:
            policy[declared.label] = plan.effective.new_business
    return policy
