"""Runs every strict check."""

from itertools import chain, islice

from rating_engine.errors import Fault, PlanError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.checks.strict.estimates import levels_without_claims
from rating_engine.plan.checks.strict.formulas import loops_that_miss_their_item, misread_numbers, settled_in_advance
from rating_engine.plan.checks.strict.lengths import length_findings
from rating_engine.plan.checks.strict.limits import early_dates, never_true
from rating_engine.plan.checks.strict.matches import find_matches
from rating_engine.plan.checks.strict.readings import readings
from rating_engine.plan.checks.strict.term_start import unstated_term_start
from rating_engine.plan.checks.strict.unmatched import unmatched
from rating_engine.plan.schema import PlanFields
from rating_engine.plan.wording import MAX_FAULTS


def strict_findings(plan: PlanFields) -> list[Fault]:
    """The mistakes and warnings of a plan that loads. A PlanError lists the faults of any other."""
    analysis = check_plan(plan)
    read = list(readings(analysis))
    matches = find_matches(analysis, read)
    checks = (
        misread_numbers(plan),
        settled_in_advance(read),
        early_dates(read),
        never_true(matches, read),
        loops_that_miss_their_item(analysis, read),
        length_findings(matches),
        unmatched(matches),
        levels_without_claims(plan),
        unstated_term_start(plan),
    )
    # A mistake can be met by several routes, and is listed once.
    found: dict[object, Fault] = {}
    for finding in chain.from_iterable(islice(check, MAX_FAULTS) for check in checks):
        found.setdefault((finding.path, finding.subject or finding.message, finding.code == "doubt"), finding)
    return list(found.values())


def refuse_mistakes(plan: PlanFields) -> None:
    """For a plan that is being exported. It may keep levels without claims, since shaping it is how they are mended."""
    allowed = ("doubt", "without_claims", "term_start", "never_true")  # the last two are asked only of a manual
    mistakes = [found for found in strict_findings(plan) if found.code not in allowed]
    if mistakes:
        raise PlanError(mistakes)
