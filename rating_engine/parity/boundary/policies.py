"""A base policy, varied for each scenario in turn."""

import random
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rating_engine.parity.boundary.base import base_policy, made_up_id
from rating_engine.parity.boundary.changes import Change, Policy, changed
from rating_engine.parity.boundary.scenarios import Tier, scenario_groups
from rating_engine.parity.boundary.search import Search
from rating_engine.parity.reference import Reference
from rating_engine.parity.reference.outline import Name
from rating_engine.plan.plans import Plan
from rating_engine.plan.values import spell

T = TypeVar("T")
DEFAULT_LIMIT = 5_000
MIXTURES = 50


def boundary_policies(plan: Plan, limit: int = DEFAULT_LIMIT) -> list[Policy]:
    """Made-up policies of JSON values, the base policy first. Some are meant to be refused.

    Under the limit, ends and tails come first, then edges and knots, then levels and rows, then combinations.
    """
    return list(named_boundary_policies(Reference(plan), limit).values())


def named_boundary_policies(reference: Reference, limit: int = DEFAULT_LIMIT) -> dict[str, Policy]:
    """Each is named for how it differs from the base policy."""
    found: dict[str, Policy] = {}
    for name, policy in _variations(reference, base_policy(reference)):
        if len(found) >= limit:
            break
        found.setdefault(name, policy)
    return found


def _variations(reference: Reference, base: Policy) -> Iterator[tuple[str, Policy]]:
    outline, search, groups = reference.outline, Search(reference, base), list(scenario_groups(reference))

    def held(name: Name) -> object:
        record = base[outline.label(Name("", name.each))][0] if name.each else base
        return record.get(outline.inputs[name].label)

    def variation(change: Change) -> tuple[str, Policy]:
        differences = [
            f"{outline.label(name, 0)} {'missing' if value is None else f'= {spell(value)}'}"
            for name, value in change.items()
            if value != held(name)
        ]
        return ", ".join(differences) or "base", changed(outline, base, change)

    yield "base", base
    yield from _list_lengths(reference.plan, base)
    insides: dict[tuple[Name, ...], list[Change]] = {}
    for tier in Tier:
        for scenario in _in_turn(group.scenarios for group in groups if group.tier == tier):
            for change in search.changes(scenario):
                if tier == Tier.INSIDES:
                    insides.setdefault(tuple(change), []).append(change)
                yield variation(change)
    # One change at a time cannot show two inputs mixed up, or a step that only their combination reaches.
    chance = random.Random(0)
    for number in range(1, MIXTURES + 1 if len(insides) > 1 else 0):
        picks = [chance.choice(changes) for changes in insides.values() if chance.random() < 0.5]
        yield f"mixture {number}", changed(outline, base, {name: x for pick in picks for name, x in pick.items()})


def _list_lengths(plan: Plan, base: Policy) -> Iterator[tuple[str, Policy]]:
    for declared in plan.inputs:
        if declared.type == "list":
            label, items = declared.label, base[declared.label]
            ids = {one.label: made_up_id(one, len(items)) for one in declared.fields if one.name == declared.id}
            shapes = {
                "missing": None,
                "empty": [],
                "cut to one": items[:1],
                "reversed": items[::-1],
                "with one more": [*items, items[0] | ids],
                "with one repeated": [*items, items[0]],
            }
            yield from ((f"{label} {shape}", base | {label: value}) for shape, value in shapes.items())


def _in_turn(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """One from each group, round and round, so that a huge table cannot crowd out a small one."""
    waiting = deque(map(iter, groups))
    while waiting:
        group = waiting.popleft()
        for item in group:
            yield item
            waiting.append(group)
            break
