"""Changes to a made-up policy, with each value written as a caller would send it."""

import math
from collections.abc import Mapping
from datetime import date
from typing import Any

from rating_engine.parity.reference.outline import Name, Outline
from rating_engine.plan.limits import MAX_INTEGER
from rating_engine.plan.schema import Input
from rating_engine.plan.values import EARLIEST_DAY, EPOCH, spell_ordinal, text_length

Policy = dict[str, Any]
Change = dict[Name, Any]

ORDINAL_RANGES = {
    "number": (-1e300, 1e300),
    "integer": (-MAX_INTEGER, MAX_INTEGER),
    "boolean": (0, 1),
    "date": (EARLIEST_DAY, date.max.toordinal() - EPOCH),
}


def as_sent(value: Any, kind: str) -> Any:
    """The JSON value of this type that is nearest to an ordinal. Text and None stay as they are."""
    if value is None or kind == "text":
        return value
    low, high = ORDINAL_RANGES[kind]
    value = min(max(value, low), high)
    if kind == "number":
        return float(value)
    whole = math.floor(value)
    return spell_ordinal(whole, kind) if kind == "date" else bool(whole) if kind == "boolean" else whole


def at_length(value: Any, declared: Input) -> Any:
    """Text cut or filled out to the length that its input asks for."""
    if not declared.length or value is None or text_length(value) == declared.length:
        return value
    return value.strip()[: declared.length].ljust(declared.length, "~")


def around(value: float, kind: str) -> list[float]:
    """An edge and its neighbours on either side."""
    if kind == "number":
        return [value, math.nextafter(value, -math.inf), math.nextafter(value, math.inf)]
    return [math.floor(value), math.ceil(value) - 1, math.floor(value) + 1]


def changed(outline: Outline, policy: Mapping[str, Any], change: Change, *, every_item: bool = False) -> Policy:
    """A copy with new values. Those of a list's fields go to its first item, unless `every_item`."""

    def put(record: Mapping[str, Any], way: list[Input], value: Any, to_all: bool) -> Policy:
        if way[1:]:
            items = enumerate(record.get(way[0].label) or ())
            value = [put(item, way[1:], value, to_all) if to_all or index == 0 else item for index, item in items]
        return {**record, way[0].label: value}

    result = dict(policy)
    for name, value in change.items():
        way = _way_to(outline, name)
        is_id = len(way) > 1 and way[-2].id == name.name
        result = put(result, way, at_length(value, way[-1]), every_item and not is_id)
    return result


def held(outline: Outline, policy: Mapping[str, Any], name: Name) -> Any:
    """The value that `changed` would replace."""
    *lists, declared = _way_to(outline, name)
    for items in lists:
        policy = (policy.get(items.label) or [{}])[0]
    return policy.get(declared.label)


def _way_to(outline: Outline, name: Name) -> list[Input]:
    """The lists that hold an input, from the outermost, and then the input."""
    return [*(_way_to(outline, outline.lists[name.each]) if name.each else ()), outline.inputs[name]]
