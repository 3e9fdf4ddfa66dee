"""Prices one policy: a block of one row, run with the GIL held and on registers of the thread's own."""

import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from rating_engine.errors import PolicyError, Refusal
from rating_engine.plan.values import EPOCH, READERS, spell
from rating_engine.results import DeclinedQuote, Note, Quote, Reason
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.plans import Result
from rating_engine.scoring.exact_rows import finish_exactly
from rating_engine.scoring.kernel import fields
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.interpreter import PLAIN, UNLOADED, run_row, run_rows
from rating_engine.scoring.kernel.jit import compiled
from rating_engine.scoring.kernel.trace import trace_quote
from rating_engine.scoring.layout import MAX_REFUSALS, Layout, Program, Registers
from rating_engine.scoring.records import RecordReader
from rating_engine.scoring.refusals import UNEXPLAINED

_KEPT_ROWS = 64  # registers for a longer policy are made for that call alone

_NOTED = np.ones(1, np.uint8)  # a quote clears its marks itself
_UNROUNDED = Context(prec=40)  # the caller's own context must not touch an amount

Policy = Mapping[str, Any]


class Quoter:
    def __init__(self, layout: Layout, also: Iterable[Node] = ()) -> None:
        self._plan, self._local = layout.plan, threading.local()
        self._readers = {
            "".join(scope): RecordReader({node: slot for node, slot in layout.slots.items() if node.scope == scope})
            for scope in layout.scopes
            if len(scope) < 2
        }
        self._policy = self._readers.pop("")
        self._lists = {
            slot.at.path: (index, slot) for index, slot in enumerate(self._policy.slots) if slot.view == "count"
        }
        self._pairs = [scope for scope in layout.scopes if len(scope) == 2]
        self.program = Program(layout, [*(one.node for one in self._plan.outputs), *also])
        self._outputs = [(one.output, self.program.register[one.node], _converter(one)) for one in self._plan.outputs]
        self._remarks = lru_cache(maxsize=1024)(self._read_marks)
        # The compiled function itself, without the dispatcher that would work out its argument types on each call.
        self._run = compiled(run_rows if self._lists else run_row, self.program.words, np.empty(1), 0, 0)
        self.quote = self._flat_quote() if fields.READS_OBJECTS and not self._lists else self._general_quote

    def _registers(self, rows: int) -> Registers:
        registers: Registers | None = getattr(self._local, "registers", None)
        if registers is None or registers.stride < rows:
            registers = Registers(self.program, rows)
            if rows <= _KEPT_ROWS:
                self._local.registers = registers
        return registers

    def _flat_quote(self) -> Callable[[Policy], Quote]:
        """`_general_quote` cut to the bone for a plain dict of plain values, with all that it reads held locally."""
        local, program, run = self._local, self.program, self._run
        words, first = self._policy.addressed(program), program.first
        outputs = [(output.name, program.base + register, convert) for output, register, convert in self._outputs]

        def quote(policy: Any) -> Quote:
            try:
                registers = local.registers
            except AttributeError:
                registers = self._registers(1)
            if type(policy) is not dict:
                return self._general_quote(policy)
            ended = run(words, registers.values, first, id(policy))
            if ended:
                return self._general_quote(policy) if ended == UNLOADED else self.conclude(policy, registers, ended, [])
            result = Quote()
            for name, cell, convert in outputs:
                result[name] = convert(registers.cells[cell])
            return result

        return quote

    def _general_quote(self, policy: Policy) -> Quote:
        return self.conclude(*self.begin(policy))

    def begin(self, given: Policy) -> tuple[dict[str, Any], Registers, int, list[Refusal]]:
        """Loads a policy and starts the program."""
        if not isinstance(given, dict | Mapping):
            raise PolicyError([Refusal("wrong_type", "policy", f"is a {type(given).__name__}, not a dict of fields")])
        policy, refusals = dict(given), list[Refusal]()
        values = self._policy.read(policy, refusals)
        counts = {name: int(values[index]) for name, (index, _) in self._lists.items()}
        registers = self._registers(
            max((1, *counts.values(), *(counts[each] * counts[items] for each, items in self._pairs)))
        )
        registers.grid[1 : 1 + len(values), 0] = values
        for name, count in counts.items():
            if count:
                reader, label = self._readers[name], self._lists[name][1].at.label
                items = [reader.read(item, refusals, f"{label}[{index}].") for index, item in enumerate(policy[label])]
                first = self.program.register[reader.nodes[0]] if reader.nodes else 0
                registers.grid[first : first + len(reader.nodes), :count].T[:] = items
        return policy, registers, self._run(self.program.words, registers.values, self.program.first, 0), refusals

    def conclude(
        self, policy: dict[str, Any], registers: Registers, ended: int, refusals: list[Refusal], trace: bool = False
    ) -> Quote:
        program, result = self.program, Quote()
        if ended > 0:
            ended = finish_exactly(registers, ended, lambda start: self._run(program.words, registers.values, start, 0))
        if ended != PLAIN or trace or refusals:
            found = trace_quote(
                program.words, registers.values, registers.needed, registers.marks, _NOTED, registers.refusals
            )
            status = registers.read(self._plan.verdict, 0)
            if status != status or refusals:
                events = registers.refusals[:found].reshape(-1, 2).tolist()
                refusals += [self._refusal(policy, registers, *event) for event in events]
                raise PolicyError(list(dict.fromkeys(refusals))[:MAX_REFUSALS] or [UNEXPLAINED])
            notes, reasons = self._remarks(registers.marks.tobytes())
            if status == at.DECLINED:
                result = DeclinedQuote()
                result.reasons = reasons
                return result
            result.notes = notes
            if reasons:
                result.status, result.reasons = "referred", reasons
        ids = {
            name: self.ids(policy, registers, name) for name in {output.each for output, _, _ in self._outputs} if name
        }
        for output, register, convert in self._outputs:
            cell = program.base + register * registers.stride
            if keys := ids.get(output.each):
                result[output.name] = dict(
                    zip(keys, map(convert, registers.cells[cell : cell + len(keys)]), strict=True)
                )
            else:
                result[output.name] = {} if output.each else convert(registers.cells[cell])
        return result

    def _read_marks(self, marks: bytes) -> tuple[tuple[Note, ...], tuple[Reason, ...]]:
        return self.program.remarks_in(np.frombuffer(marks, np.int64).tolist())

    def ids(self, policy: dict[str, Any], registers: Registers, items: str) -> list[str]:
        index, slot = self._lists[items]
        count, key = int(registers.grid[1 + index, 0]), self._plan.id_of(items)
        if key is None or not count:
            return [str(number + 1) for number in range(count)]
        return [spell(READERS[key.input.type](item[key.input.label])) for item in policy[slot.at.label]]

    def _refusal(self, policy: dict[str, Any], registers: Registers, instruction: int, row: int) -> Refusal:
        node = self.program.nodes[instruction]
        assert node.site and node.shown
        item = int(registers.read(node.item, row)) if node.item else None
        sent = sent_value(policy, node.site.at, item) if node.site.path else None
        return node.site.refusal(registers.read(node.shown, row), item, sent)


def sent_value(policy: dict[str, Any], where: Any, item: int | None) -> Any:
    """What the caller sent for an input, or else its default."""
    record = policy[where.parent.label][item] if where.parent else policy
    value = record.get(where.input.label)
    return where.input.default if value is None else value


def _converter(result: Result) -> Callable[[float], Any]:
    """From a register's number to the Python value of its output."""
    if result.output.type == "amount":
        multiply, unit = _UNROUNDED.multiply, Decimal(f"1e-{result.output.places}")
        return lambda units: multiply(int(units), unit)
    converters: dict[str, Callable[[float], Any]] = {
        "number": float,
        "integer": int,
        "boolean": bool,
        "text": lambda position: result.texts[int(position)],
        "date": lambda days: date.fromordinal(int(days) + EPOCH),
    }
    return converters[result.output.type]
