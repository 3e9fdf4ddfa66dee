"""A dated plan that does not say which of its dates chooses the version."""

from collections.abc import Iterator

from rating_engine.plan.schema import Plan
from rating_engine.plan.strict.finding import Finding


def unstated_term_start(plan: Plan) -> Iterator[Finding]:
    dates = [each.name for each in plan.inputs if each.type == "date"]
    if plan.effective and dates and not plan.term_start:
        advice = f"name the input that holds the day on which a policy's term starts ({', '.join(dates)}), or say none"
        yield Finding("term_start", "term_start", f"is needed in a dated plan, to choose the version: {advice}")
