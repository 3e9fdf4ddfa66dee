"""Encodes one record, a policy or an item of its lists, as the numbers for its slots."""

import sys
from typing import Any

from rating_engine.errors import Refusal
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.kernel import fields
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.layout import Program
from rating_engine.scoring.numbers import Words
from rating_engine.scoring.refusals import likeliest_stray, misspelling
from rating_engine.scoring.slots import Slot


class RecordReader:
    def __init__(self, slots: dict[Node, Slot]) -> None:
        self.nodes, self.slots = list(slots), list(slots.values())
        self._labels = [sys.intern(slot.at.input.label) for slot in self.slots]
        self._declared = frozenset(self._labels)
        self._optional = dict.fromkeys(slot.at.input.label for slot in self.slots if not slot.at.input.required)

    def read(self, record: dict[str, Any], refusals: list[Refusal], place: str = "") -> list[float]:
        absent = [label for label in self._optional if label not in record]
        if absent and not self._declared.issuperset(record):
            strays = [label for label in record if label not in self._declared]
            refusals.append(misspelling(likeliest_stray(strays, absent), absent, place))
        return list(map(Slot.read, self.slots, map(record.get, self._labels)))

    def addressed(self, program: Program) -> Words:
        """The program, told where this reader's objects are so that the kernel can load a dict by itself."""
        words = program.words
        words[[at.SLOTS, at.NONE_OBJECT]] = len(self.slots), id(None)
        words[at.TYPES : at.TYPES + len(fields.TYPES)] = list(map(id, fields.TYPES))
        for node, slot, label in zip(self.nodes, self.slots, self._labels, strict=True):
            declared, start = slot.at.input, at.HEADER + program.register[node] * at.WIDTH
            flags = fields.NUMERIC * slot.numeric + fields.OPTIONAL * (not declared.required)
            flags += fields.FIRST_VIEW * (slot.view == "value")
            words[start + fields.LABEL : start + fields.FLAGS + 1] = id(label), id(slot), flags
        return words
