"""Describes a plan's inputs and outputs to the kernel, so that it can read and write Python's dicts by itself."""

from collections.abc import Callable, Sequence
from datetime import date
from decimal import Context, Decimal
from functools import partial
from typing import Any

import numpy as np

from rating_engine.plan.expressions.analysis import Output
from rating_engine.plan.expressions.formula import lists_to
from rating_engine.plan.values import EPOCH
from rating_engine.scoring.compiler.plans import Result
from rating_engine.scoring.kernel import quote as kernel
from rating_engine.scoring.layout import MAX_REFUSALS, Program, Registers
from rating_engine.scoring.records import PolicyReader, spell_id

_UNROUNDED = Context(prec=40)  # the caller's own context must not touch an amount
_MADE_AS = {"number": kernel.AS_FLOAT, "integer": kernel.AS_INT, "amount": kernel.AS_AMOUNT}


def _unit(output: Output) -> Decimal:
    return Decimal(f"1e-{output.places}")


def converter(result: Result) -> Callable[[float], Any]:
    """From a register's number to the Python value of its output."""
    if result.output.type == "amount":
        multiply, unit = _UNROUNDED.multiply, _unit(result.output)
        return lambda units: multiply(int(units), unit)
    converters: dict[str, Callable[[float], Any]] = {
        "number": float,
        "integer": int,
        "boolean": bool,
        "text": lambda position: result.texts[int(position)],
        "date": lambda days: date.fromordinal(int(days) + EPOCH),
    }
    return converters[result.output.type]


class Form:
    """kernel/quote.py gives the layout of `words`."""

    def __init__(self, program: Program, reader: PolicyReader, outputs: Sequence[tuple[Output, int, Any]]) -> None:
        space, paths = program.layout.plan.analysis.space, list(reader.readers)
        self.kinds, self._held = len(paths), list[object]()
        keyed = {items for output, _, _ in outputs for items in lists_to(output.each)}
        kinds, slots, counts = list[int](), list[int](), {"": 0}
        first_slot = kernel.FORM_HEADER + self.kinds * kernel.KIND_WIDTH
        for path, own in reader.readers.items():
            start = first_slot + len(slots)
            for node, slot, label in zip(own.nodes, own.slots, own.labels, strict=True):
                flags = kernel.NUMERIC * slot.numeric + kernel.OPTIONAL * (not slot.at.input.required)
                flags += kernel.FIRST_VIEW * (slot.view == "value") + kernel.WHOLE * slot.whole
                flags += kernel.IS_LIST * (slot.at.path in space.lists)
                items = paths.index(slot.at.path) if slot.view == "count" else 0
                counts[paths[items]] = program.register[node]
                slots += [*self._at(label, slot, slot.read), flags, program.register[node], items, slot.most_items]
            key = space.id_of(path) if path else None
            id_label, speller = self._at(key.input.label, partial(spell_id, key.input.type)) if key else (0, id(str))
            kinds += [start, first_slot + len(slots), *self._at(own.all_expected, own.all_ordinary)]
            kinds += [id_label, bool(key and key.input.type == "text"), speller * (path in keyed)]
            kinds += [paths.index(path.rpartition(".")[0]), counts[path]]
        described = []
        for output, register, convert in outputs:
            name, maker = self._at(output.name, _unit(output) if output.type == "amount" else convert)
            described += [name, register, paths.index(output.each), _MADE_AS.get(output.type, kernel.BY_CALL), maker]
        # Exact types, since `bool` is an `int` and must not pass for a number.
        objects = self._at(float, int, str, bool, type(None), date, list, dict, None, _UNROUNDED.multiply)
        end = first_slot + len(slots)
        self.words = np.array([*objects, self.kinds, end, end + len(described), *kinds, *slots, *described], np.int64)

    def _at(self, *objects: object) -> list[int]:
        """Their addresses, which hold for as long as the form does."""
        self._held += objects
        return list(map(id, objects))


class QuoteMemory(Registers):
    def __init__(self, program: Program, stride: int, form: Form) -> None:
        super().__init__(program, stride)
        self.marks, self.refusals = np.zeros(program.mark_words, np.int64), np.zeros(2 * MAX_REFUSALS, np.int64)
        objects = np.zeros((form.kinds + 1) * (2 * stride + 2), np.int64)
        self._arrays = (program.words, self.values, self.needed, self.marks, form.words, objects)
        self._described = np.array([(array.ctypes.data, len(array)) for array in self._arrays], np.int64)
        self.address = self._described.ctypes.data
