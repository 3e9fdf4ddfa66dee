"""Finds what differs between two policies, and makes a book of policies that mix the two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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


@dataclass
class _List:
    """For each record: its items in the old and the new order, and the difference that chooses between them."""

    items: "_Records"
    orders: list[list[int]]
    chosen_by: list[int]
    is_sent: list[bool]  # in the old policy and the new, for each record


class _Records:
    """The policy, or all the items of one list in both policies, with those that have the same id made one."""

    def __init__(self, inputs: Sequence[Input], found: list[Difference]) -> None:
        self._inputs, self._found = inputs, found
        self._fields = {one.label: _Field([], []) for one in inputs if one.type != "list"}
        self._lists = {one.label: _List(_Records(one.fields, found), [], [], []) for one in inputs if one.fields}
        self.presence: list[tuple[int, bool]] = []  # a record is there where this difference has this side

    def add(self, old: Record, new: Record, within: tuple[str, ...], presence: tuple[int, bool]) -> int:
        self.presence.append(presence)
        for declared in self._inputs:
            path = f"{within[-1]}.{declared.label}" if within else declared.label
            sides = old.get(declared.label), new.get(declared.label)
            if declared.type == "list":
                self._add_list(declared, sides, (*within, path))
                continue
            before, after = _read(declared, sides[0]), _read(declared, sides[1])
            change = "" if before == after else f"{_shown(before)} → {_shown(after)}"
            self._fields[declared.label].values += before, after
            self._fields[declared.label].chosen_by.append(self._number(path, change, within))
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

    def columns(self, inputs: Sequence[Input], mixes: Mixes, policies: Words, records: Words) -> dict[str, pa.Array]:
        """These inputs of some records, each as one of the mixed policies has it."""
        columns = {}
        for declared in inputs:
            own = (self._lists if declared.fields else self._fields)[declared.label]
            sides = 2 * records
            if any(own.chosen_by):
                sides += mixes.ravel()[policies * mixes.shape[1] + np.array(own.chosen_by)[records]]
            if isinstance(own, _List):
                columns[declared.label] = _list_column(own, declared, mixes, policies, sides)
            else:
                columns[declared.label] = _column(own.values, sides)
        return columns


def _list_column(own: _List, declared: Input, mixes: Mixes, policies: Words, sides: Words) -> pa.Array:
    lengths = np.array(list(map(len, own.orders)), np.int64)
    counts, flat = lengths[sides], np.array([item for order in own.orders for item in order], np.int64)
    holders = np.repeat(np.arange(len(sides)), counts)
    firsts = (np.cumsum(lengths) - lengths)[sides] - (np.cumsum(counts) - counts)
    items = flat[firsts[holders] + np.arange(len(holders))]
    if any(number for number, _ in own.items.presence):
        numbers, wanted = np.array(own.items.presence).T
        is_there = mixes[policies[holders], numbers[items]] == wanted[items]
        holders, items = holders[is_there], items[is_there]
        counts = np.bincount(holders, minlength=len(sides))
    fields = own.items.columns(declared.fields, mixes, policies[holders], items)
    # A list that one side leaves out is missing for as long as it has no items.
    by_side = np.array(own.is_sent, bool).reshape(-1, 2)
    has_items = lengths.reshape(-1, 2).any(axis=1, keepdims=True)
    is_sent = np.where(has_items, by_side.all(axis=1, keepdims=True), by_side).ravel()
    absent = None if is_sent.all() else pa.array(~is_sent[sides] & (counts == 0))
    records = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(counts)), records, mask=absent)


def _column(values: list[Any], chosen: Words) -> pa.Array:
    if all(type(value) in (int, float) for value in values):
        return pa.array(np.array(values, float)[chosen])
    if len({type(value) for value in values if value is not None}) > 1:  # the versions declare different types
        values = [value if value is None else spell(value) for value in values]
    return pa.DictionaryArray.from_arrays(chosen.astype(np.int32), pa.array(values), safe=False)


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


class Differences:
    """`found[i]` is column `i + 1` of the mixes."""

    def __init__(self, inputs: Sequence[Input], old: Record, new: Record) -> None:
        self.found: list[Difference] = []
        self._policy = _Records(inputs, self.found)
        self._policy.add(old, new, (), (SAME, False))
        self.values_per_policy = self._policy.size

    def book(self, inputs: Sequence[Input], mixes: Mixes) -> pa.Table:
        rows = len(mixes)
        return pa.table(self._policy.columns(inputs, mixes, np.arange(rows), np.zeros(rows, np.int64)))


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
