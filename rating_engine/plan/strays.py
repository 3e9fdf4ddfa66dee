"""Undeclared fields that cannot be ignored: a second spelling of an input, and an input sent at the wrong depth."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rating_engine.errors import AddedRefusal, Refusal
from rating_engine.plan.expressions.formula import InputAt, inputs_at
from rating_engine.plan.schema import Input
from rating_engine.plan.values import is_missing, is_records

_SHOWN_LENGTH = 60


def header_key(name: str) -> str:
    """What `Vehicle Age`, `vehicle_age` and `VehicleAge` have in common."""
    return re.sub(r"[\s_\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def twins(names: Iterable[Any], labels: Iterable[str]) -> dict[str, str]:
    """The undeclared names that differ from an input's only in letter case or spacing, each with that input."""
    declared = set(labels)
    keys = {header_key(label): label for label in sorted(declared)}
    strays = (name for name in names if isinstance(name, str) and name not in declared)
    return {name: keys[key] for name in strays if (key := header_key(name)) in keys}


def twin_refusals(names: Sequence[Any] | Mapping[str, Any], labels: Iterable[str], record: str = "") -> list[Refusal]:
    """Either of `Alarm` and `alarm` may hold the value that was meant."""
    return [
        AddedRefusal(
            "unknown_field", f"{record}{name[:_SHOWN_LENGTH]}", f"is a second spelling of {label}; send only one"
        )
        for name, label in twins(names, labels).items()
        if label in names
    ]


class Depth:
    """The names that could be sent on the wrong side of one list. A required input is simply missed, so is not here."""

    def __init__(self, items: Input, inputs: Sequence[Input], holder: str = "") -> None:
        """`inputs` are those of the record that holds the list: the policy, or an item of the list `holder`."""
        self.items, self._holder = items, f"each of {holder}" if holder else "the policy"
        fields, labels = {one.label for one in items.fields}, {one.label for one in inputs}
        outer = [one for one in inputs if one.label not in fields and (one.type == "list" or not one.required)]
        inner = [one for one in items.fields if one.label not in labels]
        self.of_policy = {one.label: one for one in outer}  # looked for in each item
        self.optional = [one.label for one in inner if not one.required]  # looked for on the policy
        # All of these on a policy without items make an item, sent without its list.
        self.whole_item = [one.label for one in inner if one.required and one.name != items.id]
        self._outer = frozenset(self.of_policy)

    @property
    def of_items(self) -> list[str]:
        return [*self.optional, *self.whole_item]

    def refusals(self, policy: Mapping[str, Any]) -> Iterator[Refusal]:
        label = self.items.label
        sent: Any = policy.get(label)
        items = sent if isinstance(sent, list | tuple) or is_records(sent) else ()
        for index, item in enumerate(items):
            if isinstance(item, dict) and not self._outer.isdisjoint(item):
                for name, declared in self.of_policy.items():
                    if _is_lost(item.get(name), policy.get(name), declared):
                        advice = (
                            f"is an input of {self._holder}, and is not read inside {label}; send it on {self._holder}"
                        )
                        yield AddedRefusal("unknown_field", f"{label}[{index}].{name}", advice)
                        return
        for name in self.optional:
            if name not in policy or is_missing(policy[name]):
                continue
            if any(isinstance(item, dict) and is_missing(item.get(name)) for item in items):
                yield self._belongs_in_items(name)
        # One name may be a coincidence, so it does not outweigh a list that was sent empty.
        could_be_lost = not len(items) and len(self.whole_item) > (0 if is_missing(sent) else 1)
        if could_be_lost and not any(is_missing(policy.get(name)) for name in self.whole_item):
            yield self._belongs_in_items(self.whole_item[0])

    def _belongs_in_items(self, name: str) -> Refusal:
        advice = f"is a field of {self.items.label}, and is not read on {self._holder}; send it in each item"
        return AddedRefusal("unknown_field", name, advice)


def depths(inputs: Sequence[Input], holder: str = "") -> list[Depth]:
    return [Depth(declared, inputs, holder) for declared in inputs if declared.type == "list"]


class Stray(NamedTuple):
    """An optional input whose name could be sent in the items of `holder`, which is no neighbour of its own list."""

    holder: str
    at: InputAt

    def refusal(self, place: str) -> Refusal:
        home = f"a field of {self.at.parent.label}" if self.at.parent else "an input of the policy"
        advice = f"is {home}, and is not read here; send it there"
        return AddedRefusal("unknown_field", place + self.at.input.label, advice)


def distant_strays(inputs: Sequence[Input], ignores: Sequence[str] = ()) -> list[Stray]:
    """Such a value is lost if any record that should have it does not. `Depth` sees to a list and its own holder."""
    every = list(inputs_at(inputs))
    above = {at.path: at.holder for at in every if at.input.type == "list"}
    found = []
    for holder in ("", *above):
        near = {
            at.input.label
            for at in every
            if holder in (at.holder, above.get(at.holder)) or above.get(holder) == at.holder
        }
        near |= set(next((at.input.ignores for at in every if at.path == holder), ignores))
        found += [Stray(holder, at) for at in every if not at.input.required and at.input.label not in near]
    return found


def item_labels(inputs: Sequence[Input]) -> list[str]:
    """The undeclared columns of a book whose values must be looked at, since they have the names of lists' fields."""
    distant = (stray.at.input.label for stray in distant_strays(inputs) if not stray.holder)
    return list(dict.fromkeys((*(name for depth in depths(inputs) for name in depth.of_items), *distant)))


def _is_lost(nested: Any, proper: Any, declared: Input) -> bool:
    """Whether a value in an item says something that the policy's own input of that name does not."""
    if is_missing(nested):
        return False
    if declared.type != "list":
        return is_missing(proper)
    records = [nested] if isinstance(nested, dict) else nested if is_records(nested) else ()
    items = proper if len(records) and is_records(proper) else ()
    # A record may just point to an item of the list, as a vehicle does to its drivers.
    for record in records:
        given = {one.label: record[one.label] for one in declared.fields if not is_missing(record.get(one.label))}
        if not any(all(str(item.get(name)) == str(value) for name, value in given.items()) for item in items):
            return True
    return False
