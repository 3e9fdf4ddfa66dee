"""Prices one policy: a block of one row, run with the GIL held and on registers that no other quote has meanwhile."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from rating_engine.errors import PolicyError, Refusal
from rating_engine.plan.expressions.formula import lists_to
from rating_engine.plan.limits import MAX_INNER_ITEMS
from rating_engine.results import DeclinedQuote, Note, Quote, Reason
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.exact_rows import finish_exactly
from rating_engine.scoring.kernel import cpython
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel import quote as kernel
from rating_engine.scoring.kernel.interpreter import PLAIN, TOO_LONG
from rating_engine.scoring.kernel.jit import compiled
from rating_engine.scoring.kernel.trace import trace_quote
from rating_engine.scoring.layout import MAX_REFUSALS, Layout, Program, Registers
from rating_engine.scoring.quote_form import Form, QuoteMemory, converter
from rating_engine.scoring.records import PolicyReader, SentPolicy
from rating_engine.scoring.refusals import UNEXPLAINED

_USUAL_ROWS = 64
_KEPT_BYTES = 16 * 2**20  # one set of registers for longer policies is kept, up to this size


Policy = Mapping[str, Any]


class Quoter:
    def __init__(self, layout: Layout, also: Iterable[Node] = ()) -> None:
        self._layout, self._plan = layout, layout.plan
        self._idle: list[QuoteMemory] = []  # not one for each thread, since a signal handler can quote inside a quote
        self._idle_long: list[QuoteMemory] = []
        self._space, self._reader = layout.plan.analysis.space, PolicyReader(layout)
        self.program = Program(layout, [*(one.node for one in self._plan.outputs), *also], for_quotes=True)
        self._outputs = [(one.output, self.program.register[one.node], converter(one)) for one in self._plan.outputs]
        self._keyed = {items for one in self._plan.outputs for items in lists_to(one.output.each)}
        self._remarks = lru_cache(maxsize=1024)(self._read_marks)
        self._form = Form(self.program, self._reader, self._outputs)
        # The compiled function itself, without the dispatcher that would work out its argument types on each call.
        self._run = compiled(kernel.quote, 0, 0, 0, 0)
        self.quote = self._quote_in_kernel() if cpython.READS_OBJECTS else self._general_quote

    def _take(self, rows: int) -> QuoteMemory:
        with suppress(IndexError):
            if (registers := (self._idle if rows <= _USUAL_ROWS else self._idle_long).pop()).stride >= rows:
                return registers
        return QuoteMemory(self.program, rows, self._form)

    def give_back(self, registers: QuoteMemory) -> None:
        if registers.stride <= _USUAL_ROWS:
            self._idle.append(registers)
        elif registers.values.nbytes <= _KEPT_BYTES:
            self._idle_long[:] = [registers]

    def _quote_in_kernel(self) -> Callable[[Policy], Quote]:
        """All that the usual quote reads is held locally, since each attribute would cost as much as a term."""
        idle, run, remarks, messages = self._idle, self._run, self._remarks, self._plan.messages
        spare = 2 if self._plan.loops else 1  # a link takes rows for the items on both of its sides

        def quote(policy: Any) -> Quote:
            try:
                registers = idle.pop()
            except IndexError:
                registers = self._take(1)
            result = Quote()
            if not (ended := run(registers.address, id(policy), id(result), 0)):
                idle.append(registers)
                return result
            while ended == TOO_LONG and (wanted := int(registers.values[at.WANTED])) <= MAX_INNER_ITEMS:
                if spare * wanted > _USUAL_ROWS >= registers.stride:
                    idle.append(registers)
                registers = self._take(spare * wanted)
                ended = run(registers.address, id(policy), id(result), 0)
            marks = registers.marks.tobytes()
            self.give_back(registers)
            if ended in (kernel.REMARKED, kernel.DECLINED):
                notes, reasons = remarks(marks)
                if not (reasons and any(reason.rule in messages for reason in reasons)):
                    return _remarked(result, notes, reasons, ended == kernel.DECLINED)
            return self._general_quote(policy) if ended else result

        return quote

    def _general_quote(self, policy: Policy) -> Quote:
        sent, registers, ended = self.begin(policy)
        try:
            return self.conclude(sent, registers, ended)
        finally:
            self.give_back(registers)

    def begin(self, given: Policy) -> tuple[SentPolicy, QuoteMemory, int]:
        """Loads a policy and starts the program. The caller gives the registers back."""
        if not isinstance(given, dict | Mapping):
            raise PolicyError([Refusal("wrong_type", "policy", f"is a {type(given).__name__}, not a dict of fields")])
        sent, numbers = self._reader.read(dict(given))
        registers = self._take(self._layout.most_rows({path: len(rows) for path, rows in numbers.items()}))
        for path, rows in numbers.items():
            if rows and (nodes := self._reader.readers[path].nodes):
                first = self.program.register[nodes[0]]
                registers.grid[first : first + len(nodes), : len(rows)].T[:] = rows
        return sent, registers, self._run(registers.address, 0, 0, self.program.first)

    def conclude(self, sent: SentPolicy, registers: QuoteMemory, ended: int, trace: bool = False) -> Quote:
        words, values, result = self.program.words, registers.values, Quote()
        if ended > 0:
            ended = finish_exactly(registers, ended, partial(self._run, registers.address, 0, 0))
        if ended != PLAIN or trace or sent.refusals:
            found = trace_quote(words, values, registers.needed, registers.marks, registers.refusals)
            status = registers.read(self._plan.verdict, 0)
            if status != status or sent.refusals:
                events = registers.refusals[:found].reshape(-1, 2).tolist()
                refusals = [*sent.refusals, *(self._refusal(sent, registers, *event) for event in events)]
                raise PolicyError(list(dict.fromkeys(refusals))[:MAX_REFUSALS] or [UNEXPLAINED])
            notes, reasons = self._remarks(registers.marks.tobytes())
            if reasons and self._plan.messages:
                reasons = tuple(
                    dict.fromkeys(own for one in reasons for own in self._with_values(one, sent, registers))
                )
            result = _remarked(result, notes, reasons, status == at.DECLINED)
            if status == at.DECLINED:
                return result
        ids = {items: sent.ids(items) for items in self._keyed}
        for output, register, convert in self._outputs:
            cell = self.program.base + register * registers.stride
            if not output.each:
                result[output.name] = convert(registers.cells[cell])
                continue
            held: list[Any] = list(map(convert, registers.cells[cell : cell + len(ids[output.each])]))
            for items in reversed(lists_to(output.each)):
                keys, runs = ids[items], pairwise(sent.starts[items])
                held = [dict(zip(keys[start:stop], held[start:stop], strict=True)) for start, stop in runs]
            result[output.name] = held[0]
        return result

    def _read_marks(self, marks: bytes) -> tuple[tuple[Note, ...], tuple[Reason, ...]]:
        return self.program.remarks_in(np.frombuffer(marks, np.int64).tolist())

    def _with_values(self, reason: Reason, sent: SentPolicy, registers: Registers) -> Iterator[Reason]:
        if (message := self._plan.messages.get(reason.rule)) is None:
            yield reason
            return

        def read(node: Node | None) -> float:
            return registers.read(self._layout.in_messages[node], row) if node else 0

        for row in range(registers.rows(message.applies.scope)):  # noqa: B007 (`read` uses it)
            if read(message.applies) == 1:
                parts = (p if isinstance(p, str) else sent.show(p, read(p.node), read(p.item)) for p in message.parts)
                yield reason._replace(message="".join(parts))

    def _refusal(self, sent: SentPolicy, registers: Registers, instruction: int, row: int) -> Refusal:
        node = self.program.nodes[instruction]
        assert node.site and node.shown
        blamed, item = node.site.at, registers.read(node.item, row) if node.item else math.nan
        place = sent.place(blamed.holder, int(item)) if blamed and item >= 0 else ""
        value = sent.value(blamed, int(item) if place else 0) if blamed and node.site.path else None
        return node.site.refusal(registers.read(node.shown, row), place, value)


def _remarked(result: Quote, notes: tuple[Note, ...], reasons: tuple[Reason, ...], is_declined: bool) -> Quote:
    if is_declined:
        result = DeclinedQuote()
        result.reasons = reasons
        return result
    result.notes = notes
    if reasons:
        result.status, result.reasons = "referred", reasons
    return result
