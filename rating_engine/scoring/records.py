"""Reads a policy that is sent as dicts: its records, and the numbers for their slots."""

import sys
from bisect import bisect_right
from itertools import accumulate, pairwise
from typing import Any

from rating_engine.errors import PolicyError, Refusal
from rating_engine.plan.expressions.formula import InputAt
from rating_engine.plan.expressions.namespace import Namespace
from rating_engine.plan.limits import MAX_INNER_ITEMS
from rating_engine.plan.strays import depths, distant_strays, twin_refusals, twins
from rating_engine.plan.values import READERS, is_missing, spell
from rating_engine.scoring.compiler.context import Shown
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.kernel import fields
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.layout import Layout, Program
from rating_engine.scoring.numbers import Words
from rating_engine.scoring.refusals import likeliest_stray, misspelling, sent_text, spell_shown, too_many_items
from rating_engine.scoring.slots import Slot

_REMEMBERED = 10_000
_LONGEST_REMEMBERED = 100


class RecordReader:
    """Reads the policy's own fields, or those of the items of one list."""

    def __init__(self, slots: dict[Node, Slot], holder: InputAt | None, ignores: tuple[str, ...]) -> None:
        self.nodes, self.slots = list(slots), list(slots.values())
        self._labels = [sys.intern(slot.at.input.label) for slot in self.slots]
        self.lists = [(index, slot) for index, slot in enumerate(self.slots) if slot.view == "count"]
        self._declared = frozenset(self._labels)
        self._expected = self._declared.union(ignores)
        self._optional = dict.fromkeys(slot.at.input.label for slot in self.slots if not slot.at.input.required)
        self._depths = depths(
            [slot.at.input for slot in self.slots if slot.view == "value"], holder.label if holder else ""
        )
        self._harmless = set(self._declared)  # the names met so far that are no second spelling of an input
        self._all_harmless = self._harmless.issuperset

    def read(self, record: dict[str, Any], refusals: list[Refusal]) -> list[float]:
        absent = [label for label in self._optional if label not in record]
        if absent and not self._declared.issuperset(record):
            strays = [label for label in record if label not in self._declared]
            refusals.append(misspelling(likeliest_stray(strays, absent), absent))
        if not self._all_harmless(record):
            refusals += self._twins(record)
        for depth in self._depths:
            refusals += depth.refusals(record)
        return list(map(Slot.read, self.slots, map(record.get, self._labels)))

    def _twins(self, record: dict[str, Any]) -> list[Refusal]:
        new = [name for name in record if name not in self._harmless]
        alike = twins(new, self._declared)
        short = [name for name in new if name not in alike and len(str(name)) <= _LONGEST_REMEMBERED]
        self._harmless.update(short[: max(0, _REMEMBERED - len(self._harmless))])
        return twin_refusals(record, self._declared) if alike else []

    def addressed(self, program: Program) -> Words:
        """The program, told where this reader's objects are so that the kernel can load a dict by itself."""
        words = program.words
        words[[at.SLOTS, at.NONE_OBJECT]] = len(self.slots), id(None)
        words[at.TYPES : at.TYPES + len(fields.TYPES)] = list(map(id, fields.TYPES))
        for node, slot, label in zip(self.nodes, self.slots, self._labels, strict=True):
            declared, start = slot.at.input, at.HEADER + program.register[node] * at.WIDTH
            flags = fields.NUMERIC * slot.numeric + fields.OPTIONAL * (not declared.required)
            flags += fields.FIRST_VIEW * (slot.view == "value") + fields.WHOLE * slot.whole
            words[start + fields.LABEL : start + fields.HARMLESS + 1] = (
                id(label),
                id(slot),
                flags,
                id(self._all_harmless),
            )
        return words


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
        read, label = READERS[key.input.type], key.input.label
        return [spell(read(item[label])) for item in self.records[items]]

    def show(self, shown: Shown, number: float, item: float, is_computed: bool = False) -> str:
        formula = shown.formula
        if formula.op == "input" and formula.type == "text" and number == len(shown.texts):
            return sent_text(self.value(self._space.inputs[formula.value], int(item)))
        return spell_shown(number, formula, shown.texts, is_computed)


class PolicyReader:
    def __init__(self, layout: Layout) -> None:
        self._space = space = layout.plan.analysis.space
        self.readers = {
            path: RecordReader(
                {node: one for node, one in layout.slots.items() if one.at.holder == path},
                space.inputs.get(path),
                (space.lists[path] if path else layout.plan.analysis.plan).ignores,
            )
            for path in ("", *space.lists)
        }
        self._strays = distant_strays(layout.plan.analysis.plan.inputs, layout.plan.analysis.plan.ignores)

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
