"""Runs the kernel over a book."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np
import pyarrow as pa

from rating_engine.errors import PolicyError, Refusal
from rating_engine.frames import coded_columns, transform
from rating_engine.plan.expressions.analysis import Output
from rating_engine.plan.strays import distant_strays, item_labels
from rating_engine.scoring.books import columns
from rating_engine.scoring.books.book import Book, Part
from rating_engine.scoring.books.dictionaries import Dictionaries
from rating_engine.scoring.books.objects import texts_of
from rating_engine.scoring.books.results import Outcome, ScoredBook
from rating_engine.scoring.books.threads import pieces_of, side_by_side, threads_for
from rating_engine.scoring.compiler.plans import Result
from rating_engine.scoring.exact_rows import finish_exactly
from rating_engine.scoring.kernel import book as kernel
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel import loading, text
from rating_engine.scoring.kernel.cpython import READS_OBJECTS
from rating_engine.scoring.kernel.text_columns import RECALLED_WORDS
from rating_engine.scoring.layout import Layout, Program, Registers
from rating_engine.scoring.numbers import Reals, Words
from rating_engine.scoring.refusals import check_labels
from rating_engine.scoring.slots import Slot

BLOCK = 1024
REGISTER_BYTES = 2**23  # a large plan takes shorter blocks, to stay within the processor's caches
_LONGEST_FOLDED = 1024  # bytes of text; Python folds any longer
_FIRST_SETS = 128  # room for sets of remarks on each thread, until a book needs more
_VIEWS = {
    "value": text.LEVELS,
    "prefix": text.PREFIXES,
    "identity": text.IDENTITY,
    "unpadded": text.UNPADDED,
    "count": 0,
}
Description = tuple[Words, list[object]]  # of a part's columns, and whatever owns their memory
Fixed = tuple[int, int, int, int]  # the words of a column's description that are the same for every book


class _Memory(Registers):
    def __init__(self, program: Program, stride: int) -> None:
        super().__init__(program, stride)
        self.stretch, marks = np.zeros(3, np.int64), np.zeros(stride, np.int64)
        room = np.zeros(2 * stride, np.int64), np.zeros(RECALLED_WORDS, np.int64), np.zeros(_LONGEST_FOLDED, np.uint8)
        self.arrays = (self.values, self.needed, room, marks, self.stretch)


class BookScorer:
    def __init__(self, layout: Layout, dictionaries: Dictionaries, explain: bool, only: str = "") -> None:
        """With `only`, it gives nothing but the `figures` of that output."""
        self.results = [*layout.plan.outputs, *(layout.plan.details if explain else ())]
        self.results = [one for one in self.results if only in ("", one.output.name)]
        shown = () if only else layout.in_messages.values()
        self.results += [Result(Output("", "number", 0, "".join(node.scope[-1:])), node) for node in shown]
        plan = layout.plan.analysis.plan
        self._strays = distant_strays(plan.inputs, plan.ignores)
        self.program = Program(layout, [one.node for one in self.results])
        self._slots = list(layout.slots.values())
        self._inputs = [slot.at.input for slot in self._slots if slot.view == "value" and not slot.at.parent]
        self._labels = [*(declared.label for declared in plan.inputs), *item_labels(plan.inputs)]
        self._dictionaries, self._readable = dictionaries, pa.schema([])  # the last schema that was found sound
        self._fixed = [
            (self._dictionaries.starts.get(id(slot), 0), _VIEWS[slot.view], len(slot.texts), register)
            for register, slot in enumerate(self._slots, 1)
        ]
        # Eight spare rows keep one register's rows from sharing cache sets with the next one's.
        size = len(self.program.nodes)
        self._block = max(256 if size < 10_000 else 32, min(BLOCK, REGISTER_BYTES // (8 * size) // 32 * 32)) + 8
        self._local, self._sets = threading.local(), _FIRST_SETS

    def check_columns(self, names: Sequence[Any]) -> None:
        check_labels(names, self._inputs, self.program.layout.plan.analysis.plan.ignores)

    def warm(self) -> None:
        self.score(pa.table({"": pa.nulls(1)}))

    def score(self, table: pa.Table, coded: bool = False) -> ScoredBook:
        if not (schema := table.schema).equals(self._readable, check_metadata=True):
            for label, cause in coded_columns(schema):
                if any(slot.at.label == label for slot in self._slots):
                    raise PolicyError([Refusal("wrong_type", label, cause)])
            self._readable = schema
        return ScoredBook(*self._run(table), coded)

    def score_frame(self, frame: Any) -> Any:
        read_texts = texts_of if READS_OBJECTS else None
        return transform(frame, self._labels, self.check_columns, lambda book: self.score(book).frame, read_texts)

    def figures(self, table: pa.Table) -> Reals:
        """The first output, with an amount in its units, and NaN for a policy without a price."""
        outcome, _ = self._run(table)
        numbers = outcome.values[: outcome.sizes[0]]
        figures = numbers.view(np.int64)[::2] if self.results[0].output.type == "amount" else numbers
        return np.where(outcome.statuses >= at.DECLINED, np.nan, figures)

    def _run(self, table: pa.Table) -> tuple[Outcome, int]:
        book = Book(table, self._slots, self._strays)
        described = [self._describe(book, part) for part in book.parts]
        threads, sets = threads_for(book.rows, work := self.program.work), min(self._sets, _FIRST_SETS + 4 * book.rows)
        while True:
            outcome = Outcome(book, self.program, self.results, sets * threads)
            score_run = partial(self._score_run, outcome, described, sets, pieces_of(book.rows, work, threads))
            flags = reduce(or_, side_by_side(score_run, [(number,) for number in range(threads)]))
            if not flags & kernel.TOO_MANY_SETS:
                return outcome, flags
            sets *= 8
            self._sets = max(self._sets, sets)

    def _score_run(
        self, outcome: Outcome, described: list[Description], sets: int, pieces: Iterator[tuple[int, int]], thread: int
    ) -> int:
        if not hasattr(self._local, "registers"):
            self._local.registers = _Memory(self.program, self._block)
        run = _Run(self._local.registers, outcome, self._slots, self._fixed, self._dictionaries.words)
        run.registers.stretch[:] = thread * sets, sets, 0
        parts, own = outcome.book.parts, [(words.copy(), owners) for words, owners in described]
        for start, stop in pieces:
            for part, description in zip(parts, own, strict=True):
                run.score(part, description, max(part.start, start), min(part.stop, stop))
        return run.flags

    def _describe(self, book: Book, part: Part) -> Description:
        words: list[int] = []
        owners: list[object] = []
        for slot, fixed in zip(self._slots, self._fixed, strict=True):
            if slot.at.input.type == "list":
                column = columns.of_numbers(part.lengths[slot.at.path, slot.view])
            else:
                column = columns.describe(part.arrays[slot.at.path], slot)
            owners.append(column)
            words += _column_words(book, part, slot, column, fixed)
        return np.array(words, np.int64), owners


class _Run:
    """One thread's share of a book."""

    def __init__(
        self, registers: _Memory, outcome: Outcome, slots: list[Slot], fixed: list[Fixed], dictionaries: Words
    ) -> None:
        self.registers, self.flags = registers, 0
        self._outcome, self._slots, self._fixed = outcome, slots, fixed
        lists = np.array([bounds.ctypes.data for bounds in outcome.book.bounds.values()], np.int64)
        self._book = dictionaries, lists, outcome.wanted

    def score(self, part: Part, description: Description, start: int, stop: int) -> None:
        outcome, words, reached, met = self._outcome, description[0], start, 0
        while reached < stop and not (self.flags | met) & kernel.TOO_MANY_SETS:
            met |= (flags := -self._score(words, reached, stop, 0))
            if flags & kernel.UNREAD:
                outcome.chosen[reached:stop] = 0
                self._read_in_python(part, description)
            elif flags & kernel.CRAMPED:
                if not self._make_room(reached := int(self.registers.values[at.WANTED])):
                    raise RuntimeError("a policy has more rows than its lists allow")
            else:
                break
        self.flags |= met
        if met & kernel.SOME_NOT_PRICED:
            for row in (start + np.flatnonzero(outcome.statuses[start:stop] == at.UNDECIDED)).tolist():
                outcome.clear(row)
                self._make_room(row)
                resume = partial(self._score, words, row, row + 1)
                self.flags |= -finish_exactly(self.registers, resume(outcome.program.first), resume)

    def _score(self, columns: Words, start: int, stop: int, resume: int) -> int:
        program, book = self._outcome.program.words, (columns, *self._book)
        return kernel.score_rows(program, self.registers.arrays, book, self._outcome.arrays, start, stop, resume)

    def _make_room(self, policy: int) -> bool:
        """Takes longer registers, for the rest of this book, if the policy may need them."""
        before, program = self.registers, self._outcome.program
        if (rows := program.layout.most_rows(self._outcome.book.items_of(policy))) > before.stride:
            self.registers = _Memory(program, max(rows, before.stride * 3 // 2))
            self.registers.stretch[:] = before.stretch
        return self.registers is not before

    def _read_in_python(self, part: Part, description: Description) -> None:
        described = description[0].reshape(-1, loading.COLUMN_WIDTH)
        for index in np.flatnonzero(described[:, loading.ASKS]):
            slot = self._slots[index]
            description[1].append(column := columns.read_in_python(part.arrays[slot.at.path], slot))
            described[index] = _column_words(self._outcome.book, part, slot, column, self._fixed[index])


def _column_words(book: Book, part: Part, slot: Slot, column: columns.Described, fixed: Fixed) -> tuple[int, ...]:
    """The kernel counts rows from the start of the book, so a part's offset is set back by the rows before it."""
    kind, data, valid, offset, extra, size = column[0]
    if not slot.at.parent:
        return (kind, data, valid, offset - part.start, extra, size, *fixed, 0, 0, 0, 0)
    bounds = book.bounds[slot.at.holder]
    return (kind, data, valid, offset - int(bounds[part.start]), extra, size, *fixed, bounds.ctypes.data, 0, 0, 0)
