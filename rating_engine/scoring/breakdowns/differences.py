"""Finds what differs within pairs of policies, and makes a book of policies that each mix one pair."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rating_engine.errors import RatingError
from rating_engine.plan.schema import Input
from rating_engine.plan.values import READERS, fold, is_missing, spell
from rating_engine.scoring.numbers import Words

Record = Mapping[str, Any]
Mixes = NDArray[np.bool_]  # a row for each policy, true where it has a difference's new side. Column SAME is all false
SAME = 0


class Difference(NamedTuple):
    path: str
    change: str
    within: tuple[str, ...]  # the paths of the lists and items that hold it, from the policy down


@dataclass
class _Field:
    """For each record: its old and new value, and the difference that chooses between them."""

    values: list[Any]
    chosen_by: list[int]

    @cached_property
    def _stored(self) -> tuple[NDArray[Any], pa.Array | None]:
        """Numbers as they are, and anything else as indices into its distinct values."""
        values = self.values
        if all(type(value) in (int, float) for value in values):
            return np.array(values, float), None
        if len({type(value) for value in values if value is not None}) > 1:  # the versions declare different types
            values = [value if value is None else spell(value) for value in values]
        distinct: dict[Any, int] = {}
        indices = [distinct.setdefault(value, len(distinct)) for value in values]
        return np.array(indices, np.int32), pa.array(list(distinct))

    def column(self, sides: Words) -> pa.Array:
        stored, distinct = self._stored
        if distinct is None:
            return pa.array(stored[sides])
        return pa.DictionaryArray.from_arrays(stored[sides], distinct, safe=False)


@dataclass
class _List:
    """For each record: its items in the old and the new order, and the difference that chooses between them."""

    items: "_Records"
    orders: list[list[int]]
    chosen_by: list[int]
    is_sent: list[bool]  # in the old policy and the new, for each record

    @cached_property
    def _stored(self) -> tuple[Words, Words, Words, NDArray[np.bool_]]:
        """The orders end to end, and for each its start, its length and whether it is missing while it has no items."""
        lengths = np.array(list(map(len, self.orders)), np.int64)
        by_side = np.array(self.is_sent, bool).reshape(-1, 2)
        has_items = lengths.reshape(-1, 2).any(axis=1, keepdims=True)
        is_sent = np.where(has_items, by_side.all(axis=1, keepdims=True), by_side).ravel()
        flat = np.array([item for order in self.orders for item in order], np.int64)
        return flat, np.cumsum(lengths) - lengths, lengths, ~is_sent

    @cached_property
    def _presence(self) -> Words:
        return np.array(self.items.presence, np.int64).reshape(-1, 2).T

    def column(self, inputs: Sequence[Input], mixes: Mixes, policies: Words, sides: Words) -> pa.Array:
        (flat, starts, lengths, is_unsent), (numbers, wanted) = self._stored, self._presence
        holders = np.repeat(np.arange(len(sides)), counts := lengths[sides])
        items = flat[(starts[sides] - (np.cumsum(counts) - counts))[holders] + np.arange(len(holders))]
        if numbers.any():
            is_there = mixes[policies[holders], numbers[items]] == wanted[items]
            holders, items = holders[is_there], items[is_there]
            counts = np.bincount(holders, minlength=len(sides))
        fields = self.items.columns(inputs, mixes, policies[holders], items)
        absent = pa.array(is_unsent[sides] & (counts == 0)) if is_unsent.any() else None
        records = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(counts)), records, mask=absent)


class _Records:
    """The policies, or all the items of one list. The two sides' items that have the same id are made one."""

    def __init__(self, inputs: Sequence[Input], found: list[Difference]) -> None:
        self._inputs, self._found = inputs, found
        self._fields = {one.label: _Field([], []) for one in inputs if one.type != "list"}
        self._lists = {one.label: _List(_Records(one.fields, found), [], [], []) for one in inputs if one.fields}
        self.presence: list[tuple[int, bool]] = []  # a record is there where this difference has this side

    def add(self, old: Record, new: Record, within: tuple[str, ...], presence: tuple[int, bool]) -> int:
        self.presence.append(presence)
        holder = f"{within[-1]}." if within else ""
        for declared in self._inputs:
            label = declared.label
            sides = old.get(label), new.get(label)
            if declared.type == "list":
                self._add_list(declared, sides, (*within, holder + label))
                continue
            after = _read(declared, sides[1])
            before = after if sides[0] is sides[1] else _read(declared, sides[0])
            change = "" if before == after else f"{_shown(before)} → {_shown(after)}"
            self._fields[label].values += before, after
            self._fields[label].chosen_by.append(self._number(holder + label, change, within))
        return len(self.presence) - 1

    def _add_list(self, declared: Input, sides: tuple[Any, Any], within: tuple[str, ...]) -> None:
        own, (old, new) = self._lists[declared.label], (_by_id(declared, side) for side in sides)
        numbers = {}
        for key, (name, item) in (old | new).items():
            path = f"{within[-1]}[{name}]"
            change = "added" if key not in old else "removed" if key not in new else ""
            presence = self._number(path, change, within), key not in old
            numbers[key] = own.items.add(old[key][1] if key in old else item, item, (*within, path), presence)
        is_reordered = [key for key in old if key in new] != [key for key in new if key in old]
        in_new = _merged(list(new), list(old))
        own.orders += ([numbers[key] for key in order] for order in (_merged([*old], [*new]), in_new))
        own.orders[-2] = own.orders[-2 if is_reordered else -1]
        own.is_sent += (not is_missing(side) for side in sides)
        change = "reordered" if is_reordered else ""
        if own.is_sent[-2] != own.is_sent[-1] and not (old or new):
            change = "missing → empty" if own.is_sent[-1] else "empty → missing"
        own.chosen_by.append(self._number(within[-1], change, within[:-1]))

    def _number(self, path: str, change: str, within: tuple[str, ...]) -> int:
        if change:
            self._found.append(Difference(path, change, within))
        return len(self._found) if change else SAME

    @property
    def size(self) -> int:
        return len(self.presence) * len(self._inputs) + sum(one.items.size for one in self._lists.values())

    @cached_property
    def _choosers(self) -> dict[str, Words]:
        """Of the inputs that differ in some record."""
        held: dict[str, _Field | _List] = {**self._fields, **self._lists}
        return {label: np.array(own.chosen_by) for label, own in held.items() if any(own.chosen_by)}

    def columns(self, inputs: Sequence[Input], mixes: Mixes, policies: Words, records: Words) -> dict[str, pa.Array]:
        """These inputs of some records, each as one of the mixed policies has it."""
        columns, old_sides, rows = {}, 2 * records, policies * mixes.shape[1]
        for declared in inputs:
            label, sides = declared.label, old_sides
            if label in self._choosers:
                sides = old_sides + mixes.ravel()[rows + self._choosers[label][records]]
            if declared.fields:
                columns[label] = self._lists[label].column(declared.fields, mixes, policies, sides)
            else:
                columns[label] = self._fields[label].column(sides)
        return columns


def _read(declared: Input, value: Any) -> Any:
    if is_missing(value):
        return None if declared.default is None else READERS[declared.type](declared.default)
    try:
        return READERS[declared.type](value)
    except ValueError:  # only the other version reads this side
        return str(value)


def _shown(value: Any) -> str:
    return "missing" if value is None else spell(value)


def _by_id(declared: Input, items: Any) -> dict[str, tuple[str, Record]]:
    """Each item with its name, which is its id or else its place."""
    key = next((field for field in declared.fields if field.name == declared.id), None)
    found = {}
    for place, item in enumerate(() if is_missing(items) else items, 1):
        name = _shown(_read(key, item.get(key.label))) if key else str(place)
        found[fold(name) if fold(name) not in found else f"{place} {name}"] = name, item
    return found


def _merged(order: list[str], other: list[str]) -> list[str]:
    """`order`, with each key that only `other` has put after the one that it follows there."""
    known, following = set(order), {key: list[str]() for key in (None, *order)}
    last = None
    for key in other:
        if key in known:
            last = key
        else:
            following[last].append(key)
    return [one for key, rest in following.items() for one in (key, *rest) if one is not None]


class Pair(NamedTuple):
    found: list[Difference]  # `found[i]` is column `i + 1` of its mixes
    size: int  # the values in one mixed policy, at most


class Differences:
    def __init__(self, inputs: Sequence[Input], pairs: Iterable[tuple[Record, Record]]) -> None:
        """Each pair is an old policy and a new one."""
        found: list[Difference] = []
        self._policies, self.pairs = _Records(inputs, found), list[Pair]()
        for old, new in pairs:
            before = self._policies.size
            self._policies.add(old, new, (), (SAME, False))
            self.pairs.append(Pair(found.copy(), self._policies.size - before))
            found.clear()

    def book(self, inputs: Sequence[Input], mixes: Mixes, pairs: Words) -> pa.Table:
        """`pairs` says which pair each row mixes."""
        return pa.table(self._policies.columns(inputs, mixes, np.arange(len(mixes)), pairs))


def as_compared(inputs: Sequence[Input], tested_for_absence: set[str], holder: str = "") -> list[Input]:
    """Where a plan asks whether an input is missing, leaving it out is not the same as sending its default."""
    return [
        one.replace(
            default=None if holder + one.name in tested_for_absence else one.default,
            fields=tuple(as_compared(one.fields, tested_for_absence, f"{holder}{one.name}.")),
        )
        for one in inputs
    ]


def joined(old: Sequence[Input], new: Sequence[Input]) -> list[Input]:
    """The inputs of two versions. A default that changed is a change of rates, so neither is filled in."""
    before, inputs = {one.label: one for one in old}, {one.label: one for one in (*old, *new)}
    for label, declared in inputs.items():
        earlier = before.get(label, declared)
        if bool(earlier.fields) != bool(declared.fields):
            raise RatingError(f"{label} is a list in only one of the versions, so they cannot be compared")
        default = declared.default if declared.default == earlier.default else None
        inputs[label] = declared.replace(default=default, fields=tuple(joined(earlier.fields, declared.fields)))
    return list(inputs.values())
