"""Runs every strict check."""

from itertools import chain, islice

from rating_engine.errors import PlanError
from rating_engine.plan.checks import check_plan
from rating_engine.plan.faults import MAX_FAULTS
from rating_engine.plan.schema import Plan
from rating_engine.plan.strict.estimates import levels_without_claims
from rating_engine.plan.strict.finding import Finding
from rating_engine.plan.strict.formulas import loops_that_miss_their_item, percentages
from rating_engine.plan.strict.lengths import length_findings
from rating_engine.plan.strict.matches import find_matches
from rating_engine.plan.strict.readings import readings
from rating_engine.plan.strict.term_start import unstated_term_start
from rating_engine.plan.strict.unmatched import unmatched


def strict_findings(plan: Plan) -> list[Finding]:
    """The mistakes and warnings of a plan that loads. A PlanError lists the faults of any other."""
    analysis = check_plan(plan)
    read = list(readings(analysis))
    matches = find_matches(analysis, read)
    checks = (
        percentages(plan),
        loops_that_miss_their_item(analysis, read),
        length_findings(matches),
        unmatched(matches),
        levels_without_claims(plan),
        unstated_term_start(plan),
    )
    # A mistake can be met by several routes, and is listed once.
    found: dict[object, Finding] = {}
    for finding in chain.from_iterable(islice(check, MAX_FAULTS) for check in checks):
        found.setdefault((finding.path, finding.text or finding.message, finding.is_mistake), finding)
    return list(found.values())


def refuse_mistakes(plan: Plan) -> None:
    """For a plan that is being exported. It may keep levels without claims, since shaping it is how they are mended."""
    allowed = ("without_claims", "term_start")  # only a manual must state the second
    mistakes = [found.fault for found in strict_findings(plan) if found.is_mistake and found.kind not in allowed]
    if mistakes:
        raise PlanError(mistakes)
