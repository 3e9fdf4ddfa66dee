"""A dated plan that does not say which of its dates chooses the version."""

from collections.abc import Iterator

from rating_engine.errors import Fault
from rating_engine.plan.schema import PlanFields


def unstated_term_start(plan: PlanFields) -> Iterator[Fault]:
    dates = [each.name for each in plan.inputs if each.type == "date"]
    if plan.effective and dates and not plan.term_start:
        advice = f"name the input that holds the day on which a policy's term starts ({', '.join(dates)}), or say none"
        yield Fault("term_start", f"is needed in a dated plan, to choose the version: {advice}", "term_start")
