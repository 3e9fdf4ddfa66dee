"""Encodes one record, a policy or an item of its lists, as the numbers for its slots."""

import sys
from typing import Any

from rating_engine.errors import Refusal
from rating_engine.plan.strays import depths, twin_refusals, twins
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.program import Program
from rating_engine.scoring.kernel import fields
from rating_engine.scoring.kernel import layout as at
from rating_engine.scoring.kernel.jit import Words
from rating_engine.scoring.refusals import likeliest_stray, misspelling
from rating_engine.scoring.slots import Slot

_REMEMBERED = 10_000
_LONGEST_REMEMBERED = 100


class RecordReader:
    def __init__(self, slots: dict[Node, Slot], ignores: tuple[str, ...]) -> None:
        self.nodes, self.slots = list(slots), list(slots.values())
        self._labels = [sys.intern(slot.at.input.label) for slot in self.slots]
        self._declared = frozenset(self._labels)
        self._expected = self._declared.union(ignores)
        self._optional = dict.fromkeys(slot.at.input.label for slot in self.slots if not slot.at.input.required)
        self._depths = depths([slot.at.input for slot in self.slots if slot.view == "value"])
        self._harmless = set(self._declared)  # the names met so far that are no second spelling of an input
        self._all_harmless = self._harmless.issuperset

    def read(self, record: dict[str, Any], refusals: list[Refusal], place: str = "") -> list[float]:
        absent = [label for label in self._optional if label not in record]
        if absent and not self._expected.issuperset(record):
            strays = [label for label in record if label not in self._expected]
            refusals.append(misspelling(likeliest_stray(strays, absent), absent, place))
        if not self._all_harmless(record):
            refusals += self._twins(record, place)
        for depth in self._depths:
            refusals += depth.refusals(record)
        return list(map(Slot.read, self.slots, map(record.get, self._labels)))

    def _twins(self, record: dict[str, Any], place: str) -> list[Refusal]:
        new = [name for name in record if name not in self._harmless]
        alike = twins(new, self._declared)
        short = [name for name in new if name not in alike and len(str(name)) <= _LONGEST_REMEMBERED]
        self._harmless.update(short[: max(0, _REMEMBERED - len(self._harmless))])
        return twin_refusals(record, self._declared, place) if alike else []

    def addressed(self, program: Program) -> Words:
        """The program, told where this reader's objects are so that the kernel can load a dict by itself."""
        words = program.words
        words[[at.SLOTS, at.NONE]] = len(self.slots), id(None)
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
