"""A policy that the plan prices, for the boundary policies to vary."""

import heapq
import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any

from rating_engine.errors import PolicyError
from rating_engine.parity.boundary.changes import Change, Policy, as_sent, at_length, changed, held
from rating_engine.parity.boundary.scenarios import ScenarioGroup, Tier, scenario_groups
from rating_engine.parity.boundary.search import Search
from rating_engine.parity.reference import Reference
from rating_engine.parity.reference.outline import Name
from rating_engine.plan.limits import MAX_ITEMS
from rating_engine.plan.schema import Input
from rating_engine.plan.values import read_ordinal

ITEMS = 2
REPAIRS = 40
STALLED_REPAIRS = 8  # repairs in a row that leave as many obstacles as before
TRIES_PER_REPAIR = 100
SCENARIOS_PER_GROUP = 6


def base_policy(reference: Reference) -> Policy:
    """The first priced case with no empty list, or else the best that a search finds, which may not be priced."""
    guess = first_guess(reference)
    outline = reference.outline
    for case in reference.plan.cases[:REPAIRS]:
        if not _obstacles(reference, case.policy) and all(
            held(outline, case.policy, x) for x in outline.lists.values()
        ):
            return {label: case.policy.get(label) for label in guess}
    order = count()
    best = (len(obstacles := _obstacles(reference, guess)), 0, obstacles, guess)
    waiting, seen = [best], {obstacles}
    fewest: list[int] = []
    for _ in range(REPAIRS):
        fewest.append(best[0])
        if not waiting or not best[0] or fewest.count(best[0]) > STALLED_REPAIRS:
            break
        *_, obstacles, policy = heapq.heappop(waiting)
        for repaired in islice(_repairs(reference, policy, obstacles), TRIES_PER_REPAIR):
            # Clearing one obstacle often uncovers the next, so any new set of them counts as progress.
            if (left := _obstacles(reference, repaired)) not in seen:
                seen.add(left)
                heapq.heappush(waiting, (len(left), -next(order) - 1, left, repaired))
                best = min(best, waiting[0])
                if not left:
                    break
    return best[3]


def made_up_id(declared: Input, index: int) -> Any:
    """The id of a list's item, distinct from the others' if its declaration allows."""
    if declared.values:
        value = declared.values[index % len(declared.values)]
        return value if declared.type == "text" else as_sent(read_ordinal(value, declared.type), declared.type)
    if declared.type == "text":
        return str(index + 1).zfill(declared.length)
    return as_sent((declared.min or 1) + index, declared.type)


def first_guess(reference: Reference) -> Policy:
    outline = reference.outline
    middles: Change = {}
    for group in scenario_groups(reference):
        for scenario in islice(group.scenarios, int(group.tier == Tier.INSIDES)):
            for site, value, _ in scenario:
                if (name := site.bare_input(outline)) and _allows(outline.inputs[name], value):
                    middles.setdefault(name, value)

    def record(inputs: Sequence[Input], each: str = "") -> Policy:
        return {one.label: guess(one, Name(each, one.name)) for one in inputs}

    def guess(declared: Input, name: Name) -> Any:
        if declared.type == "list":
            return items(declared, name.path)
        if declared.id_of:
            return made_up_id(outline.inputs[outline.id_field(declared.id_of)], 0)
        if declared.type == "text":
            return at_length(middles.get(name, "1"), declared)
        ends = [end for end in (declared.min, declared.max) if end is not None]
        return as_sent(middles.get(name, ends[0] if ends else 1), declared.type)

    def items(declared: Input, path: str) -> list[Policy]:
        item, ids = record(declared.fields, path), [one for one in declared.fields if one.name == declared.id]
        size = min(
            [
                max(ITEMS, declared.min_items),
                declared.max_items or MAX_ITEMS,
                *(len(one.values) for one in ids if one.values),
            ]
        )
        return [item | {one.label: made_up_id(one, index) for one in ids} for index in range(size)]

    return record(reference.plan.inputs)


def _allows(declared: Input, value: Any) -> bool:
    if declared.type == "text":
        return not declared.values or value in declared.values
    if declared.values:
        return any(read_ordinal(allowed, declared.type) == value for allowed in declared.values)
    low = declared.min if declared.fitted_min is None else declared.fitted_min
    high = declared.max if declared.fitted_max is None else declared.fitted_max
    return (low is None or value >= low) and (high is None or value <= high)


def _obstacles(reference: Reference, policy: Policy) -> frozenset[tuple[str, str]]:
    """Each refusal as its field and cause, or each rule that declines."""
    try:
        reasons = reference.quote(policy).reasons
    except PolicyError as error:
        return frozenset((re.sub(r"\[\d+\]", "", one.field), one.message) for one in error.refusals)
    return frozenset((reason.rule, "") for reason in reasons if reason.action == "decline")


def _repairs(reference: Reference, policy: Policy, obstacles: frozenset[tuple[str, str]]) -> Iterator[Policy]:
    outline, search = reference.outline, Search(reference, policy)
    place, cause = min(obstacles)
    blamed = {name for name in outline.inputs if outline.label(name) == place}
    if not cause:
        blamed = set(outline.inputs_behind([Name("", place)]))

    def blamed_first(group: ScenarioGroup) -> tuple[bool, bool]:
        # A refusal names only the first input behind its expression, so the others get their turn too.
        behind = (name for site in group.sites for name in outline.inputs_behind(site.reads(outline)))
        return blamed.isdisjoint(behind), group.tier != Tier.INSIDES

    for group in sorted(scenario_groups(reference), key=blamed_first):
        for scenario in islice(group.scenarios, SCENARIOS_PER_GROUP):
            for change in search.changes(scenario):
                if None not in change.values():
                    yield changed(outline, policy, change, every_item=True)
