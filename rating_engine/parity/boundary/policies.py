"""A base policy, varied for each scenario in turn."""

import random
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rating_engine.parity.boundary.base import base_policy, made_up_id
from rating_engine.parity.boundary.changes import Change, Policy, changed, held
from rating_engine.parity.boundary.scenarios import Tier, scenario_groups
from rating_engine.parity.boundary.search import Search
from rating_engine.parity.reference import Reference
from rating_engine.parity.reference.outline import Name, Outline
from rating_engine.plan.plans import Plan
from rating_engine.plan.values import spell

T = TypeVar("T")
DEFAULT_LIMIT = 5_000
MIXTURES = 50
LONGEST_LIST = 50  # a greater limit on a list's length is not tested, since each case is stored and replayed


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
    firsts = dict.fromkeys(outline.lists, 0)

    def variation(change: Change) -> tuple[str, Policy]:
        differences = [
            f"{outline.label(name, firsts)} {'missing' if value is None else f'= {spell(value)}'}"
            for name, value in change.items()
            if value != held(outline, base, name)
        ]
        return ", ".join(differences) or "base", changed(outline, base, change)

    yield "base", base
    for name in outline.lists.values():
        for shape, items in _list_shapes(outline, base, name).items():
            yield f"{outline.label(name, firsts)} {shape}", changed(outline, base, {name: items})
    yield from map(variation, _other_links(outline, base))
    insides: dict[tuple[Name, ...], list[Change]] = {}
    links = {name: declared.id_of for name, declared in outline.inputs.items() if declared.id_of}
    linking = {*links, *(outline.id_field(items) for items in links.values())}  # mixing these would only break links
    for tier in Tier:
        for scenario in _in_turn(group.scenarios for group in groups if group.tier == tier):
            for change in search.changes(scenario):
                if tier == Tier.INSIDES and linking.isdisjoint(change):
                    insides.setdefault(tuple(change), []).append(change)
                yield variation(change)
    # One change at a time cannot show two inputs mixed up, or a step that only their combination reaches.
    chance = random.Random(0)
    for number in range(1, MIXTURES + 1 if len(insides) > 1 else 0):
        picks = [chance.choice(changes) for changes in insides.values() if chance.random() < 0.5]
        yield f"mixture {number}", changed(outline, base, {name: x for pick in picks for name, x in pick.items()})


def _list_shapes(outline: Outline, base: Policy, name: Name) -> dict[str, list[Policy] | None]:
    declared, items = outline.inputs[name], held(outline, base, name)

    def of_length(length: int) -> list[Policy]:
        ids = [one for one in declared.fields if one.name == declared.id]
        more = (items[0] | {one.label: made_up_id(one, index) for one in ids} for index in range(len(items), length))
        return [*items[:length], *more]

    lengths = [declared.min_items - 1, declared.min_items] if declared.min_items else []
    lengths += [declared.max_items, declared.max_items + 1] if declared.max_items else []
    return {
        "missing": None,
        "empty": [],
        "cut to one": items[:1],
        "reversed": items[::-1],
        "with one more": of_length(len(items) + 1),
        "with one repeated": [*items, items[0]],
        **{f"with {length} items": of_length(length) for length in lengths if 1 < length <= LONGEST_LIST + 1},
    }


def _other_links(outline: Outline, base: Policy) -> Iterator[Change]:
    """Each link to the first and last items of its list, as spelled and not, and to an item that is not there."""
    for name, declared in outline.inputs.items():
        if declared.id_of:
            key = outline.inputs[outline.id_field(declared.id_of)]
            items = held(outline, base, outline.lists[declared.id_of])
            ids = [items[0][key.label], items[-1][key.label], made_up_id(key, len(items))]
            ids += [f" {ids[1].swapcase()} "] if isinstance(ids[1], str) else []
            yield from ({name: one} for one in ids)


def _in_turn(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """One from each group, round and round, so that a huge table cannot crowd out a small one."""
    waiting = deque(map(iter, groups))
    while waiting:
        group = waiting.popleft()
        for item in group:
            yield item
            waiting.append(group)
            break
