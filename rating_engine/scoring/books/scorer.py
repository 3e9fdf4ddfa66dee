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
_NO_LISTS = np.empty(0, np.int64)
Description = tuple[Words, list[object]]  # of a part's columns, and whatever owns their memory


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
        described, reach = [self._describe(book, part) for part in book.parts], self._reach(book)
        threads, sets = threads_for(book.rows, work := self.program.work), min(self._sets, _FIRST_SETS + 4 * book.rows)
        while True:
            outcome = Outcome(book, self.program, self.results, sets * threads)
            score_run = partial(self._score_run, outcome, described, *reach, sets, pieces_of(book.rows, work, threads))
            flags = reduce(or_, side_by_side(score_run, [(number,) for number in range(threads)]))
            if not flags & kernel.TOO_MANY_SETS:
                return outcome, flags
            sets *= 8
            self._sets = max(self._sets, sets)

    def _score_run(
        self,
        outcome: Outcome,
        described: list[Description],
        reach: Words,
        stride: int,
        sets: int,
        pieces: Iterator[tuple[int, int]],
        thread: int,
    ) -> int:
        flags, registers = 0, self._registers(stride)
        registers.stretch[:] = thread * sets, sets, 0
        parts, own = outcome.book.parts, [(words.copy(), owners) for words, owners in described]
        for start, stop in pieces:
            for part, description in zip(parts, own, strict=True):
                rows = max(part.start, start), min(part.stop, stop)
                if rows[0] < rows[1] and not flags & kernel.TOO_MANY_SETS:
                    flags |= self._score_rows(part, description, reach, registers, outcome, rows)
        return flags

    def _reach(self, book: Book) -> tuple[Words, int]:
        """The rows that the policies take in their largest scopes, added up, and the rows that a block needs."""
        if not book.bounds:
            return _NO_LISTS, self._block
        counts = {items: np.diff(bounds) for items, bounds in book.bounds.items()}
        rows = reduce(np.maximum, self.program.layout.most_rows(counts, np.minimum).values())
        np.cumsum(rows, out=(reach := np.zeros(len(rows) + 1, np.int64))[1:])
        return reach, max(self._block, int(rows.max(initial=1)))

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

    def _registers(self, stride: int) -> _Memory:
        registers: _Memory | None = getattr(self._local, "registers", None)
        if registers is None or stride != self._block:
            registers = _Memory(self.program, stride)
            if stride == self._block:
                self._local.registers = registers
        return registers

    def _score_rows(
        self,
        part: Part,
        description: Description,
        reach: Words,
        registers: _Memory,
        outcome: Outcome,
        rows: tuple[int, int],
    ) -> int:
        words, owners = description
        inputs = (words, self._dictionaries.words, reach, outcome.wanted)
        score = partial(kernel.score_rows, self.program.words, registers.arrays, inputs, outcome.arrays)
        while (flags := -score(*rows, 0)) & kernel.UNREAD:
            outcome.chosen[rows[0] : rows[1]] = 0
            described = words.reshape(-1, loading.COLUMN_WIDTH)
            for index in np.flatnonzero(described[:, loading.ASKS]):
                slot = self._slots[index]
                column = columns.read_in_python(part.arrays[slot.at.path], slot)
                owners.append(column)
                described[index] = _column_words(outcome.book, part, slot, column, self._fixed[index])
        if flags & kernel.SOME_NOT_PRICED:
            for row in (rows[0] + np.flatnonzero(outcome.statuses[rows[0] : rows[1]] == at.UNDECIDED)).tolist():
                outcome.clear(row)
                paused = score(row, row + 1, self.program.first)
                flags |= -finish_exactly(registers, paused, partial(score, row, row + 1))
        return flags


def _column_words(
    book: Book, part: Part, slot: Any, column: columns.Described, fixed: tuple[int, ...]
) -> tuple[int, ...]:
    """The kernel counts rows from the start of the book, so a part's offset is set back by the rows before it."""
    kind, data, valid, offset, extra, size = column[0]
    if not slot.at.parent:
        return (kind, data, valid, offset - part.start, extra, size, *fixed, 0, 0, 0, 0)
    bounds = book.bounds[slot.at.holder]
    return (kind, data, valid, offset - int(bounds[part.start]), extra, size, *fixed, bounds.ctypes.data, 0, 0, 0)
