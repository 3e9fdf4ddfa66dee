"""Which requests one version accepts and the next would refuse. Each finding is a policy that was tried on both."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from rating_engine.errors import PolicyError, Refusal
from rating_engine.parity.boundary import boundary_policies
from rating_engine.parity.boundary.base import made_up_id
from rating_engine.parity.boundary.scenarios import UNSEEN
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Key, Table
from rating_engine.plan.values import WILDCARD, Interval, is_records, spell_ordinal
from rating_engine.scoring.engine import Engine

Policy = dict[str, Any]
Place = tuple[str, ...]  # the labels that lead to an input

_BOUNDARY_POLICIES = 2_000
_LOST_TRIED = 50  # of the levels of one input, or the rows of one table
_BASES = 3
_EXAMPLES = 3  # for one field and cause
_ABSENT = object()
_VALUES_OF_OTHER_TYPES = ("other", 0.5, -1, 10**9)


class Comparison(NamedTuple):
    refused: list[str]
    cautions: list[str]


def compare(old: Engine, new: Engine) -> Comparison:
    policies = [*boundary_policies(old.plan, _BOUNDARY_POLICIES), *(case.policy for case in old.plan.cases)]
    valid = [policy for policy in policies if not _refusals(old, policy)]
    # Policies that both accept come first, so that one refusal hides no other.
    bases = sorted(valid, key=lambda policy: bool(_refusals(new, policy)))[:_BASES]
    changes = list(_changes(old.plan, new.plan))
    varied = [_changed(base, change) for base in bases for change in changes]
    varied += [policy for base in bases for policy in _past_new_lengths(old.plan, new.plan, base)]
    varied += [
        _as_sent_to(old.plan.inputs, each, bases[0])
        for each in boundary_policies(new.plan, _BOUNDARY_POLICIES)
        if bases
    ]
    found: dict[tuple[str, str], dict[str, None]] = {}
    for policy in (*valid, *(policy for policy in varied if not _refusals(old, policy))):
        for code, field, message in _refusals(new, policy):
            found.setdefault((_without_positions(field), code), {})[message] = None
    for place, messages in found.items():
        if place[1] in ("unseen_level", "no_row") and any(repr(UNSEEN) in message for message in messages):
            found[place] = {"a value that the new version does not list is refused, but is accepted today": None}
    refused = [
        f"{field}: {message}{' (and others)' if len(messages) > _EXAMPLES and number == _EXAMPLES else ''}"
        for (field, _), messages in found.items()
        for number, message in enumerate(islice(messages, _EXAMPLES), 1)
    ]
    return Comparison(refused, list(_cautions(old.plan, new.plan)))


def _refusals(engine: Engine, policy: Policy) -> tuple[Refusal, ...]:
    try:
        engine.quote(policy)
    except PolicyError as error:
        return error.refusals
    return ()


def _without_positions(field: str) -> str:
    return re.sub(r"\[[0-9]+\]", "", field)


def _inputs(inputs: tuple[Input, ...], path: str = "", place: Place = ()) -> Iterator[tuple[str, Place, Input]]:
    for each in inputs:
        yield path + each.name, (*place, each.label), each
        yield from _inputs(each.fields, f"{path}{each.name}.", (*place, each.label))


def _changes(old: Plan, new: Plan) -> Iterator[dict[Place, Any]]:
    """What boundary policies may miss: absent inputs, other types, and a few levels or rows lost from many."""
    old_levels, new_levels = check_plan(old).levels, check_plan(new).levels
    places: dict[str, list[Place]] = {}  # a key may name an item's field by its path or by itself
    for path, place, declared in _inputs(old.inputs):
        for name in {path, declared.name}:
            places.setdefault(name, []).append(place)
    new_paths = {place: path for path, place, _ in _inputs(new.inputs)}
    for path, place, declared in _inputs(old.inputs):
        kept = set(new_levels.get(new_paths.get(place, ""), ()))
        lost = islice((level for level in old_levels.get(path, ()) if level not in kept), _LOST_TRIED)
        for value in (_ABSENT, *lost, *([[]] if declared.fields else _VALUES_OF_OTHER_TYPES)):
            yield {place: value}
    for place, ignores in (((), old.ignores), *((place, each.ignores) for _, place, each in _inputs(old.inputs))):
        absent = {at: _ABSENT for _, at, each in _inputs(old.inputs) if at[:-1] == place and not each.required}
        yield from (absent | {(*place, name): "sent"} for name in ignores)
    new_tables = {table.name: table for table in new.tables}
    for table in old.tables:
        if table.name in new_tables:
            kept_rows = set(_rows(new_tables[table.name]))
            for row in islice((row for row in _rows(table) if row not in kept_rows), _LOST_TRIED):
                cells = [(key, cell) for key, cell in zip(table.keys, row, strict=True) if cell != WILDCARD]
                yield {at: _value_in(key, cell) for key, cell in cells for at in places.get(key.of or key.name, ())}


def _past_new_lengths(old: Plan, new: Plan, base: Policy) -> Iterator[Policy]:
    """The policy with a list one item longer or shorter than the new version allows, and its links still sound."""
    limited = {place: declared for _, place, declared in _inputs(new.inputs)}
    for path, place, declared in _inputs(old.inputs):
        if not (declared.fields and (limits := limited.get(place)) and (items := _first_list(base, place))):
            continue
        ids = [field for field in declared.fields if field.name == declared.id]
        links = [at for _, at, each in _inputs(old.inputs) if each.id_of == path]
        for length in [limits.min_items - 1] * bool(limits.min_items) + [limits.max_items + 1] * bool(limits.max_items):
            more = (items[0] | {key.label: made_up_id(key, at) for key in ids} for at in range(len(items), length))
            resized = _changed(base, {place: [*items[:length], *more]})
            yield _changed(resized, dict.fromkeys(links, items[0][ids[0].label] if length and ids else None))


def _first_list(record: Policy, place: Place) -> list[Policy]:
    items: list[Policy] = record.get(place[0]) or []
    return _first_list(items[0], place[1:]) if items and place[1:] else items


def _rows(table: Table) -> Iterator[tuple[str, ...]]:
    return zip(*(key.cells for key in table.keys), strict=True)


def _value_in(key: Key, cell: str) -> str:
    if key.match != "range":
        return cell
    start, stop = Interval.read(cell, key.type).span(key.type)
    return spell_ordinal(start if math.isfinite(start) else min(stop - 1, 0), key.type)


def _changed(record: Policy, change: dict[Place, Any]) -> Policy:
    record = dict(record)
    for (label, *inner), value in change.items():
        if inner:
            record[label] = [_changed(item, {tuple(inner): value}) for item in record.get(label) or ()]
        elif value is _ABSENT:
            record.pop(label, None)
        else:
            record[label] = value
    return record


def _as_sent_to(inputs: tuple[Input, ...], record: Policy, base: Policy) -> Policy:
    """One of the new version's policies with only the old version's inputs, filled in from `base`."""
    sent = base | {each.label: record[each.label] for each in inputs if each.label in record}
    for each in inputs:
        if each.fields and is_records(items := record.get(each.label, 0)):
            sent[each.label] = [_as_sent_to(each.fields, item, (base.get(each.label) or [{}])[0]) for item in items]
    return sent


def _cautions(old: Plan, new: Plan) -> Iterator[str]:
    """What depends on how callers behave, which no plan says."""
    known = {place for _, place, _ in _inputs(old.inputs)}
    for _, place, declared in _inputs(new.inputs):
        if place not in known and not declared.required:
            yield (
                f"{'.'.join(place)} is a new optional input. A request that leaves it out is refused if it has a field "
                "that the plan neither reads nor lists under `ignores`."
            )
    if lost := [name for name in old.output_names if name not in new.output_names]:
        yield f"replies will no longer hold {', '.join(lost)}."
    was = {output.name: output.each for output in check_plan(old).outputs}
    for name, _, _, each in check_plan(new).outputs:
        if was.get(name, each) != each:
            now, before = (f"each of {items}" if items else "the policy" for items in (each, was[name]))
            yield f"replies will hold {name} for {now}, and no longer for {before}."
