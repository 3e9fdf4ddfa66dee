"""What the kernel writes for a book, and the frame made from it."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine.plan.expressions.formula import InputAt, lists_to
from rating_engine.plan.values import READERS, spell
from rating_engine.results import STATUSES, Note, Reason, Status
from rating_engine.scoring.books import pool
from rating_engine.scoring.books.book import Book
from rating_engine.scoring.books.columns import python_values
from rating_engine.scoring.books.messages import as_sent, word_reasons, word_refusals
from rating_engine.scoring.books.remarks import Remarks, spread_texts
from rating_engine.scoring.compiler.plans import CompiledPlan, Result
from rating_engine.scoring.kernel import book as kernel
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.remarks import VACANT
from rating_engine.scoring.layout import Program
from rating_engine.scoring.numbers import Reals, Words

AMOUNT_PRECISION = 18
_STATUSES = pl.Series("status", STATUSES, pl.Enum(STATUSES))
_NO_TEXT = {name: pl.Series(name, [None], pl.String) for name in ("error", "notes", "reasons")}
_NO_ROWS = np.empty(0, np.int64)


class Outcome:
    """The arrays that the kernel fills. `refusals` is written only for the rows that have any."""

    def __init__(self, book: Book, program: Program, results: Sequence[Result], sets: int) -> None:
        self.book, self.program, self.results = book, program, results
        self.starts, self.sizes, wanted = [0], list[int](), []
        for result in results:
            bounds = book.bounds.get(result.output.each)
            mask = program.needed_as[result.anchor] if result.anchor else 0
            address, decimal = 0 if bounds is None else bounds.ctypes.data, result.output.type == "amount"
            wanted += [program.register[result.node], self.starts[-1], address, mask, decimal]
            words = (1 + decimal) * (book.rows if bounds is None else int(bounds[-1]))
            self.starts.append(self.starts[-1] + words + words % 2)  # a decimal is aligned to its 16 bytes
            self.sizes.append(words)
        self.wanted = np.array(wanted, np.int64)
        self.values, self.statuses = pool.empty(self.starts[-1], np.float64), pool.zeros(book.rows, np.uint8)
        self.refusals = np.empty((book.rows, kernel.REFUSAL_WIDTH), np.int64)
        self.sets, self.chosen = np.full((sets, 2), VACANT, np.int64), pool.zeros(book.rows, np.uint32)
        self.sets[0] = 0
        self.arrays = (self.values, self.statuses, self.sets.ravel(), self.chosen, self.refusals.ravel())

    def clear(self, row: int) -> None:
        self.statuses[row] = self.chosen[row] = 0


class ScoredBook:
    """A book's results as a Polars `frame`, with counts of its `statuses`, `refusals`, `notes` and `reasons`.

    If `coded`, the columns that repeat a few texts are Enums, which are quicker to write to a file.
    """

    def __init__(self, outcome: Outcome, flags: int, coded: bool) -> None:
        plan = outcome.program.layout.plan
        self._outcome, self._rows = outcome, outcome.book.rows
        self.refusals: Counter[tuple[str, str]] = Counter()  # by field and code
        self._ids: dict[str, pl.Series] = {}
        unpriced, status = _NO_ROWS, _STATUSES.new_from_index(0, self._rows)
        if flags & kernel.SOME_NOT_PRICED:
            unpriced = np.flatnonzero(outcome.statuses >= at.DECLINED)
            status = _STATUSES.gather(pl.Series(outcome.statuses).cast(pl.UInt32))
        shown = len(outcome.results) - len(outcome.program.layout.in_messages)
        values = [self._output(plan, index, result, unpriced) for index, result in enumerate(outcome.results[:shown])]
        outcome.chosen[invalid := unpriced[outcome.statuses[unpriced] == at.INVALID]] = 0
        is_noted = bool(flags & kernel.SOME_NOTED)
        self._remarks = Remarks(outcome.program, outcome.sets, outcome.chosen) if is_noted or coded else None
        texts = self._remarks.columns(coded, with_reasons=not plan.messages) if self._remarks else {}
        if len(invalid):
            rows, messages, self.refusals = word_refusals(outcome.book, outcome.program, invalid, outcome.refusals)
            texts["error"] = _placed("error", self._rows, rows, messages)
        if plan.messages and self._remarks and self._remarks.reasons_given():
            texts["reasons"] = self._reasons(plan, self._remarks, invalid)
        names = ("error", "notes", "reasons") if plan.analysis.plan.rules else ("error", "notes")
        remarks = [texts[name] if name in texts else _NO_TEXT[name].new_from_index(0, self._rows) for name in names]
        rest = [*values[1 : len(plan.outputs)], status, *remarks, *values[len(plan.outputs) :]]
        self.frame = values[0].to_frame().hstack(rest, in_place=True)

    @cached_property
    def statuses(self) -> Counter[Status]:
        counts = (int(np.count_nonzero(self._outcome.statuses == code)) for code in range(len(STATUSES)))
        return +Counter(dict(zip(STATUSES, counts, strict=True)))

    @cached_property
    def notes(self) -> Counter[Note]:
        return self._remarks.count(Note) if self._remarks else Counter()

    @cached_property
    def reasons(self) -> Counter[Reason]:
        return self._remarks.count(Reason) if self._remarks else Counter()

    @property
    def book(self) -> Book:
        """The policies as they were sent, with their lists opened."""
        return self._outcome.book

    def _output(self, plan: CompiledPlan, index: int, result: Result, unpriced: Words) -> pl.Series:
        outcome, each = self._outcome, result.output.each
        numbers = outcome.values[outcome.starts[index] :][: outcome.sizes[index]]
        numbers = numbers.reshape(-1, 2) if result.output.type == "amount" else numbers
        if not each:
            numbers[unpriced] = np.nan
            return _typed(result, numbers, bool(len(unpriced) or result.anchor))
        book, blank = outcome.book, np.zeros(self._rows, bool)
        blank[unpriced] = True
        if len(unpriced):
            numbers[np.repeat(blank, np.diff(book.bounds[each]))] = np.nan
        value = _typed(result, numbers, bool(len(unpriced) or result.anchor))
        for items in reversed(lists_to(each)):
            if items not in self._ids:
                self._ids[items] = _ids(book, items, plan.analysis.space.id_of(items))
            records = pl.DataFrame({"id": self._ids[items], "value": value}).to_struct()
            records, mask = (
                records.to_arrow(compat_level=pl.CompatLevel.newest()),
                None if "." in items else pa.array(blank),
            )
            value = pl.Series(result.output.name, pa.LargeListArray.from_arrays(book.starts[items], records, mask=mask))
        return value

    def _reasons(self, plan: CompiledPlan, remarks: Remarks, invalid: Words) -> pl.Series:
        """Where some rules' messages show values, and so differ from row to row."""
        outcome, book = self._outcome, self._outcome.book
        starts = zip(outcome.results, outcome.starts, outcome.sizes, strict=False)
        by_node = {result.node: outcome.values[start : start + size] for result, start, size in starts}
        values = {source: by_node[node] for source, node in outcome.program.layout.in_messages.items()}
        found = []
        for reason in remarks.reasons_given():
            if reason.rule in plan.messages:
                found.append(word_reasons(book, plan.messages[reason.rule], values, plan.analysis.space.inputs))
            else:
                policies = remarks.policies_with(reason)
                found.append(pl.DataFrame({"policy": policies}).with_columns(text=pl.lit(reason.message)))
        distinct = pl.concat([one.unique(maintain_order=True) for one in found])
        joined = distinct.group_by("policy").agg(pl.col("text").str.join("; "))
        return _placed("reasons", self._rows, joined["policy"].to_numpy(), joined["text"], invalid)


def _placed(name: str, size: int, rows: Words, texts: pl.Series, but: Words = _NO_ROWS) -> pl.Series:
    """A column that is null except for these rows."""
    chosen = pool.zeros(size, np.uint32)
    chosen[rows], chosen[but] = np.arange(1, len(rows) + 1), 0
    return spread_texts(pl.concat([_NO_TEXT[name], texts.alias(name)]), chosen)


def _typed(result: Result, numbers: Reals, has_blanks: bool) -> pl.Series:
    kind = result.output.type
    if kind == "amount":
        words, valid = numbers.view(np.int64), None
        if has_blanks:
            blank = words[:, 1] > 0
            words[blank], valid = 0, pa.py_buffer(np.packbits(~blank, bitorder="little"))
        decimal = pa.decimal128(AMOUNT_PRECISION, result.output.places)
        return pl.Series(result.output.name, pa.Array.from_buffers(decimal, len(numbers), [valid, pa.py_buffer(words)]))
    column = pl.Series(result.output.name, numbers, nan_to_null=has_blanks)
    if kind == "text":
        return pl.Series(result.output.name, result.texts, pl.String).gather(column.cast(pl.UInt32))
    if kind == "date":
        return column.cast(pl.Int32).cast(pl.Date)
    return column if kind == "number" else column.cast(pl.Int64 if kind == "integer" else pl.Boolean)


def _ids(book: Book, items: str, key: InputAt | None) -> pl.Series:
    bounds = book.starts[items]
    if key is None or not bounds[-1]:
        return pl.Series(np.arange(1, bounds[-1] + 1) - np.repeat(bounds[:-1], np.diff(bounds))).cast(pl.String)
    return pl.concat([_spelled(array, key.input.type) for array in book.values(key)])


def _spelled(array: pa.Array, kind: str) -> pl.Series:
    if pa.types.is_integer(array.type) or (
        kind == "text" and "string" in str(array.type) and not array.type.num_fields
    ):
        return as_sent(array)

    def one(value: object) -> str | None:
        try:
            return spell(READERS[kind](value))
        except ValueError:
            return None

    return pl.Series(list(map(one, python_values(array))), dtype=pl.String)
