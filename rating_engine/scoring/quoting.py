"""Prices one policy: a block of one row, run with the GIL held and on registers of the thread's own."""

import threading
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from rating_engine.errors import PolicyError, Refusal
from rating_engine.plan.values import READERS, spell
from rating_engine.results import DeclinedQuote, Note, Quote, Reason
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.plans import Lowered
from rating_engine.scoring.compiler.program import Program
from rating_engine.scoring.kernel import layout as at
from rating_engine.scoring.kernel.interpreter import PLAIN, UNLOADED, run_row, run_rows
from rating_engine.scoring.kernel.jit import compiled
from rating_engine.scoring.kernel.trace import trace_quote
from rating_engine.scoring.outputs import converter
from rating_engine.scoring.records import RecordReader
from rating_engine.scoring.refusals import UNEXPLAINED
from rating_engine.scoring.undecided import Fractions

MAX_REFUSALS = 50
_KEPT_ROWS = 64  # registers for a longer policy are made for that call alone

_NOTED = np.ones(1, np.uint8)  # a quote clears its marks itself

Policy = Mapping[str, Any]


class Desk:
    """One thread's registers."""

    def __init__(self, program: Program, stride: int) -> None:
        self.stride = stride
        self.registers, self.needed = program.scratch(stride)
        self.grid = self.registers[program.base :].reshape(-1, stride)
        self.cells: Any = self.registers.data
        self.marks, self.refusals = np.zeros(program.mark_words, np.int64), np.zeros(2 * MAX_REFUSALS, np.int64)


class Quoter:
    def __init__(self, lowered: Lowered, also: Iterable[Node] = ()) -> None:
        self.lowered, self._local = lowered, threading.local()
        self._readers = {
            scope.items: RecordReader(
                {node: slot for node, slot in lowered.slots.items() if node.scope is scope},
                lowered.ignores[scope.items],
            )
            for scope in lowered.graph.scopes
            if scope.depth < 2
        }
        self._policy = self._readers.pop("")
        self._lists = {
            slot.at.path: (index, slot) for index, slot in enumerate(self._policy.slots) if slot.view == "count"
        }
        self._pairs = [
            (scope.parent.items, scope.items) for scope in lowered.graph.scopes if scope.depth == 2 and scope.parent
        ]
        slots = [node for reader in (self._policy, *self._readers.values()) for node in reader.nodes]
        self.program = Program(lowered.graph, lowered.verdict, slots, [*(one.node for one in lowered.outputs), *also])
        self._outputs = [(one.output, self.program.register[one.node], converter(one)) for one in lowered.outputs]
        self._remarks = lru_cache(maxsize=1024)(self._read_marks)
        # The compiled function itself, without the dispatcher that would work out its argument types on each call.
        self._run = compiled(run_rows if self._lists else run_row, self.program.words, np.empty(1), 0, 0)
        self.quote = self._general_quote if self._lists else self._flat_quote()

    def _desk(self, rows: int) -> Desk:
        desk: Desk | None = getattr(self._local, "desk", None)
        if desk is None or desk.stride < rows:
            desk = Desk(self.program, rows)
            if rows <= _KEPT_ROWS:
                self._local.desk = desk
        return desk

    def _flat_quote(self) -> Callable[[Policy], Quote]:
        """`_general_quote` cut to the bone for a plain dict of plain values, with all that it reads held locally."""
        local, program, run = self._local, self.program, self._run
        words, first = self._policy.addressed(program), program.first
        outputs = [(output.name, program.base + register, convert) for output, register, convert in self._outputs]

        def quote(policy: Any) -> Quote:
            try:
                desk = local.desk
            except AttributeError:
                desk = self._desk(1)
            if type(policy) is not dict:
                return self._general_quote(policy)
            ended = run(words, desk.registers, first, id(policy))
            if ended:
                return self._general_quote(policy) if ended == UNLOADED else self.conclude(policy, desk, ended, [])
            result = Quote()
            for name, cell, convert in outputs:
                result[name] = convert(desk.cells[cell])
            return result

        return quote

    def _general_quote(self, policy: Policy) -> Quote:
        return self.conclude(*self.begin(policy))

    def begin(self, given: Policy) -> tuple[dict[str, Any], Desk, int, list[Refusal]]:
        """Loads a policy and starts the program."""
        if not isinstance(given, dict | Mapping):
            raise PolicyError([Refusal("wrong_type", "policy", f"is a {type(given).__name__}, not a dict of fields")])
        policy, refusals = dict(given), list[Refusal]()
        values = self._policy.read(policy, refusals)
        counts = {name: int(values[index]) for name, (index, _) in self._lists.items()}
        desk = self._desk(max((1, *counts.values(), *(counts[each] * counts[items] for each, items in self._pairs))))
        desk.grid[1 : 1 + len(values), 0] = values
        for name, count in counts.items():
            if count:
                reader, label = self._readers[name], self._lists[name][1].at.label
                items = [reader.read(item, refusals, f"{label}[{index}].") for index, item in enumerate(policy[label])]
                first = self.program.register[reader.nodes[0]] if reader.nodes else 0
                desk.grid[first : first + len(reader.nodes), :count].T[:] = items
        return policy, desk, self._run(self.program.words, desk.registers, self.program.first, 0), refusals

    def conclude(
        self, policy: dict[str, Any], desk: Desk, ended: int, refusals: list[Refusal], trace: bool = False
    ) -> Quote:
        program, result = self.program, Quote()
        fractions = Fractions(program, desk.registers) if ended > 0 else None
        while fractions and ended > 0:
            fractions.decide(ended)
            ended = self._run(program.words, desk.registers, ended + 1, 0)
        if ended != PLAIN or trace or refusals:
            found = trace_quote(program.words, desk.registers, desk.needed, desk.marks, _NOTED, desk.refusals)
            status = desk.cells[program.base + program.register[self.lowered.verdict] * desk.stride]
            if status != status or refusals:
                events = desk.refusals[:found].reshape(-1, 2).tolist()
                refusals += [self._refusal(policy, desk, *event) for event in events]
                raise PolicyError(list(dict.fromkeys(refusals))[:MAX_REFUSALS] or [UNEXPLAINED])
            notes, reasons = self._remarks(desk.marks.tobytes())
            if status == at.DECLINED:
                result = DeclinedQuote()
                result.reasons = reasons
                return result
            result.notes = notes
            if reasons:
                result.status, result.reasons = "referred", reasons
        ids = {name: self.ids(policy, desk, name) for name in {output.each for output, _, _ in self._outputs} if name}
        for output, register, convert in self._outputs:
            cell = program.base + register * desk.stride
            if keys := ids.get(output.each):
                result[output.name] = dict(zip(keys, map(convert, desk.cells[cell : cell + len(keys)]), strict=True))
            else:
                result[output.name] = {} if output.each else convert(desk.cells[cell])
        return result

    def _read_marks(self, marks: bytes) -> tuple[tuple[Note, ...], tuple[Reason, ...]]:
        return self.program.remarks_in(np.frombuffer(marks, np.int64).tolist())

    def ids(self, policy: dict[str, Any], desk: Desk, items: str) -> list[str]:
        index, slot = self._lists[items]
        count, key = int(desk.cells[self.program.base + (1 + index) * desk.stride]), self.lowered.ids[items]
        if key is None or not count:
            return [str(number + 1) for number in range(count)]
        return [spell(READERS[key.input.type](item[key.input.label])) for item in policy[slot.at.label]]

    def _refusal(self, policy: dict[str, Any], desk: Desk, instruction: int, row: int) -> Refusal:
        node, register = self.program.nodes[instruction], self.program.register
        assert node.site and node.shown
        item = int(desk.grid[register[node.item], row]) if node.item else None
        sent = sent_value(policy, node.site.at, item) if node.site.path else None
        return node.site.refusal(float(desk.grid[register[node.shown], row]), item, sent)


def sent_value(policy: dict[str, Any], where: Any, item: int | None) -> Any:
    """What the caller sent for an input, or else its default."""
    record = policy[where.parent.label][item] if where.parent else policy
    value = record.get(where.input.label)
    return where.input.default if value is None else value
