"""Reads a policy that is sent as dicts: its records, and the numbers for their slots."""

import sys
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

from rating_engine.errors import PolicyError, Refusal
from rating_engine.plan.expressions.formula import InputAt
from rating_engine.plan.expressions.namespace import Namespace
from rating_engine.plan.limits import MAX_INNER_ITEMS
from rating_engine.plan.strays import Depth, depths, distant_strays, twin_refusals, twins
from rating_engine.plan.values import READERS, is_missing, spell
from rating_engine.scoring.compiler.context import Shown
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.layout import Layout
from rating_engine.scoring.refusals import likeliest_stray, misspelling, sent_text, speller, too_many_items
from rating_engine.scoring.slots import Slot

_REMEMBERED = 10_000
_LONGEST_REMEMBERED = 100


class RecordReader:
    """Reads the policy's own fields, or those of the items of one list."""

    def __init__(
        self, slots: dict[Node, Slot], holder: InputAt | None, ignores: tuple[str, ...], watched: Iterable[str]
    ) -> None:
        self.nodes, self.slots = list(slots), list(slots.values())
        self.labels = [sys.intern(slot.at.input.label) for slot in self.slots]
        self.lists = [(index, slot) for index, slot in enumerate(self.slots) if slot.view == "count"]
        self._declared = frozenset(self.labels)
        self._expected = self._declared.union(ignores)
        self._optional = dict.fromkeys(slot.at.input.label for slot in self.slots if not slot.at.input.required)
        self._depths = depths(
            [slot.at.input for slot in self.slots if slot.view == "value"], holder.label if holder else ""
        )
        self._harmless = set(self._declared)  # the names met so far that are no second spelling of an input
        self._watched = frozenset(watched)
        self._ordinary = set(self._declared)  # those of them that no rule about depth looks for either
        # The kernel reads a record with undeclared names only if these hold: with an input absent, and with none.
        self.all_expected = (self._declared | (self._expected - self._watched)).issuperset
        self.all_ordinary = self._ordinary.issuperset

    def read(self, record: dict[str, Any], refusals: list[Refusal]) -> list[float]:
        absent = [label for label in self._optional if label not in record]
        if absent and not self._expected.issuperset(record):
            strays = [label for label in record if label not in self._expected]
            refusals.append(misspelling(likeliest_stray(strays, absent), absent))
        if not self._harmless.issuperset(record):
            refusals += self._twins(record)
        for depth in self._depths:
            refusals += depth.refusals(record)
        return list(map(Slot.read, self.slots, map(record.get, self.labels)))

    def _twins(self, record: dict[str, Any]) -> list[Refusal]:
        new = [name for name in record if name not in self._harmless]
        alike = twins(new, self._declared)
        short = [name for name in new if name not in alike and len(str(name)) <= _LONGEST_REMEMBERED]
        self._harmless.update(short := short[: max(0, _REMEMBERED - len(self._harmless))])
        self._ordinary.update(set(short) - self._watched)
        return twin_refusals(record, self._declared) if alike else []


def spell_id(kind: str, value: Any) -> str:
    """What an item's results are keyed by."""
    return spell(READERS[kind](value))


class SentPolicy:
    """A policy's records, with those of each list end to end, as the kernel has them."""

    def __init__(self, policy: dict[str, Any], space: Namespace) -> None:
        self._space = space
        self.records: dict[str, list[dict[str, Any]]] = {"": [policy]}
        self.starts: dict[str, list[int]] = {}  # by list: where each holder's items start, and then their number
        self.refusals: list[Refusal] = []

    def place(self, items: str, row: int) -> str:
        """What stands before a field's name, such as `sites[0].buildings[2].`"""
        if not items:
            return ""
        at, holder = self._space.inputs[items], self.holder_of(items, row)
        return f"{self.place(at.holder, holder)}{at.input.label}[{row - self.starts[items][holder]}]."

    def holder_of(self, items: str, row: int) -> int:
        return bisect_right(self.starts[items], row) - 1

    def value(self, at: InputAt, row: int) -> Any:
        """What the caller sent for an input, or else its default."""
        value = self.records[at.holder][row].get(at.input.label)
        return at.input.default if is_missing(value) else value

    def ids(self, items: str) -> list[str]:
        if (key := self._space.id_of(items)) is None:
            return [str(number + 1) for start, stop in pairwise(self.starts[items]) for number in range(stop - start)]
        return [spell_id(key.input.type, item[key.input.label]) for item in self.records[items]]

    def show(self, shown: Shown, number: float, item: float) -> str:
        if shown.is_sent_text and number == len(shown.texts):
            return sent_text(self.value(self._space.inputs[shown.formula.value], int(item)))
        return speller(shown.formula, shown.texts, shown.is_computed)(number)


class PolicyReader:
    def __init__(self, layout: Layout) -> None:
        self._space, plan = layout.plan.analysis.space, layout.plan.analysis.plan
        self._strays = distant_strays(plan.inputs, plan.ignores)
        self.readers: dict[str, RecordReader] = {}
        for path in ("", *self._space.lists):
            at = self._space.inputs.get(path)
            inputs, ignores = (at.input.fields, at.input.ignores) if at else (plan.inputs, plan.ignores)
            watched = [name for depth in depths(inputs) for name in depth.of_items]
            watched += [stray.at.input.label for stray in self._strays if stray.holder == path]
            watched += Depth(at.input, at.parent.input.fields if at.parent else plan.inputs).of_policy if at else ()
            slots = {node: slot for node, slot in layout.slots.items() if slot.at.holder == path}
            self.readers[path] = RecordReader(slots, at, ignores, watched)

    def read(self, policy: dict[str, Any]) -> tuple[SentPolicy, dict[str, list[list[float]]]]:
        """The policy, and for it and each list a row of numbers for each record."""
        sent, numbers = SentPolicy(policy, self._space), dict[str, list[list[float]]]()
        for path, reader in self.readers.items():
            rows, refusals = numbers.setdefault(path, []), sent.refusals
            for row, record in enumerate(sent.records[path]):
                known = len(refusals)
                rows.append(reader.read(record, refusals))
                if len(refusals) > known:
                    refusals[known:] = [
                        one._replace(field=sent.place(path, row) + one.field) for one in refusals[known:]
                    ]
            for index, slot in reader.lists:
                counts, label = [int(row[index]) for row in rows], slot.at.input.label
                sent.starts[slot.at.path] = starts = [0, *accumulate(counts)]
                if starts[-1] > MAX_INNER_ITEMS:
                    raise PolicyError([too_many_items(slot.at)])
                holders = zip(sent.records[path], counts, strict=True)
                sent.records[slot.at.path] = [item for record, count in holders if count for item in record[label]]
        for stray in self._strays:
            label = stray.at.input.label
            for row, record in enumerate(sent.records[stray.holder]):
                if label in record and not is_missing(record[label]):
                    if any(is_missing(own.get(label)) for own in sent.records[stray.at.holder]):
                        sent.refusals.append(stray.refusal(sent.place(stray.holder, row)))
                    break
        return sent, numbers
