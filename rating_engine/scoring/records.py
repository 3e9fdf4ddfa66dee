"""Encodes one record, a policy or an item of its lists, as the numbers for its slots."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from rating_engine.errors import Refusal
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.refusals import likeliest_stray, misspelling
from rating_engine.scoring.slots import Slot

# Exact types, since `bool` is an `int` and must not pass for a number.
are_numbers = frozenset((float, int, np.float64, np.int64, np.int32)).issuperset
code_of: Callable[[Slot, Any], float] = dict.__getitem__


def _getter(slots: Sequence[Slot]) -> Callable[[dict[str, Any]], tuple[Any, ...]]:
    labels = [slot.at.input.label for slot in slots]
    if len(labels) > 1:
        return itemgetter(*labels)
    return (lambda record: (record[labels[0]],)) if labels else (lambda _: ())


class RecordReader:
    """Its slots are the plain numbers, which go into their registers as they are, and then all the others."""

    def __init__(self, slots: dict[Node, Slot]) -> None:
        plain = [node for node, slot in slots.items() if slot.at.input.type in ("number", "integer")]
        plain = [node for node in plain if slots[node].at.input.required]
        self.nodes = list(dict.fromkeys((*plain, *slots)))
        self.slots = [slots[node] for node in self.nodes]
        self.coded = self.slots[len(plain) :]
        self.numbers_of, self.coded_of = _getter(self.slots[: len(plain)]), _getter(self.coded)
        self._labels = [slot.at.input.label for slot in self.slots]
        self._blank = dict.fromkeys(self._labels)
        self._optional = list(dict.fromkeys(slot.at.input.label for slot in self.slots if not slot.at.input.required))

    def read(self, record: dict[str, Any], refusals: list[Refusal], place: str = "") -> tuple[float, ...]:
        whole = {**self._blank, **record}
        if len(whole) > len(record) and len(whole) > len(self._blank):
            absent = [label for label in self._optional if label not in record]
            if absent:
                strays = [label for label in record if label not in self._blank]
                refusals.append(misspelling(likeliest_stray(strays, absent), absent, place))
        numbers = self.numbers_of(whole)
        try:
            if are_numbers(map(type, numbers)):
                return (*map(float, numbers), *map(code_of, self.coded, self.coded_of(whole)))
        except (TypeError, OverflowError):  # a value that cannot be a dict key, or an integer past any double
            pass
        return tuple(map(Slot.read, self.slots, map(whole.get, self._labels)))
