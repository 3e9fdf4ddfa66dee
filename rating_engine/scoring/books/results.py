"""What the kernel writes for a book, and the frame made from it."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine.frames import ARROW_RELEASE
from rating_engine.plan.expressions.formula import InputAt, lists_to
from rating_engine.plan.values import READERS, spell
from rating_engine.results import STATUSES, Note, Reason, Status
from rating_engine.scoring.books.book import Book
from rating_engine.scoring.books.columns import python_values
from rating_engine.scoring.books.messages import as_sent, word_reasons, word_refusals
from rating_engine.scoring.compiler.plans import CompiledPlan, Result
from rating_engine.scoring.kernel import book as kernel
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.layout import Program
from rating_engine.scoring.numbers import Reals, Words

AMOUNT_PRECISION = 18
FEW_ROWS = 256  # up to here, plain Python is quicker than setting up a vector operation
_STATUSES = pl.Series("status", STATUSES, pl.Enum(STATUSES))
_NO_TEXT = {name: pl.Series(name, [None], pl.String) for name in ("error", "notes", "reasons")}
_VIEW = np.complex128  # any 16 bytes; NumPy moves these faster than a void type
_NO_ROWS = np.empty(0, np.int64)


class Outcome:
    """The arrays that the kernel fills. `marks` and `refusals` are written only for the rows that have any."""

    def __init__(self, book: Book, program: Program, results: Sequence[Result]) -> None:
        self.book, self.program, self.results = book, program, results
        self.starts, self.sizes, wanted = [0], list[int](), []
        for result in results:
            bounds = book.bounds.get(result.output.each)
            mask = program.register[result.anchor] if result.anchor else 0
            address, decimal = 0 if bounds is None else bounds.ctypes.data, result.output.type == "amount"
            wanted += [program.register[result.node], self.starts[-1], address, mask, decimal]
            words = (1 + decimal) * (book.rows if bounds is None else int(bounds[-1]))
            self.starts.append(self.starts[-1] + words + words % 2)  # a decimal is aligned to its 16 bytes
            self.sizes.append(words)
        self.wanted = np.array(wanted, np.int64)
        self.values, self.statuses = np.empty(self.starts[-1]), np.zeros(book.rows, np.uint8)
        self.marks, self.noted = np.empty((book.rows, program.mark_words), np.int64), np.zeros(book.rows, np.uint8)
        self.refusals = np.empty((book.rows, kernel.REFUSAL_WIDTH), np.int64)
        self.arrays = (self.values, self.statuses, self.marks.ravel(), self.noted, self.refusals.ravel())

    def clear(self, row: int) -> None:
        self.statuses[row] = self.noted[row] = 0


class ScoredBook:
    """A book's results as a Polars `frame`, with counts of its `statuses`, `refusals` and `notes`."""

    def __init__(self, outcome: Outcome, flags: int) -> None:
        plan = outcome.program.layout.plan
        self._outcome, self._rows = outcome, outcome.book.rows
        self.refusals: Counter[tuple[str, str]] = Counter()  # by field and code
        self.notes: Counter[Note] = Counter()
        self._ids: dict[str, pl.Series] = {}
        unpriced, status = _NO_ROWS, _STATUSES.new_from_index(0, self._rows)
        if flags & kernel.SOME_NOT_PRICED:
            unpriced = np.flatnonzero(outcome.statuses >= at.DECLINED)
            status = _STATUSES.gather(outcome.statuses)
        shown = len(outcome.results) - len(outcome.program.layout.in_messages)
        values = [self._output(plan, index, result, unpriced) for index, result in enumerate(outcome.results[:shown])]
        texts = self._remarks(unpriced) if flags & kernel.SOME_NOTED else {}
        if len(invalid := unpriced[outcome.statuses[unpriced] == at.INVALID]):
            rows, messages, self.refusals = word_refusals(outcome.book, outcome.program, invalid, outcome.refusals)
            texts["error"] = _spread(self._rows, rows, messages, np.arange(len(rows)))
        if plan.messages and "reasons" in texts:
            texts["reasons"] = self._reasons(plan, invalid)
        names = ("error", "notes", "reasons") if plan.analysis.plan.rules else ("error", "notes")
        remarks = [texts[name] if name in texts else _NO_TEXT[name].new_from_index(0, self._rows) for name in names]
        rest = [*values[1 : len(plan.outputs)], status, *remarks, *values[len(plan.outputs) :]]
        self.frame = values[0].to_frame().hstack(rest, in_place=True)

    @cached_property
    def statuses(self) -> Counter[Status]:
        counts = (int(np.count_nonzero(self._outcome.statuses == code)) for code in range(len(STATUSES)))
        return +Counter(dict(zip(STATUSES, counts, strict=True)))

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

    def _reasons(self, plan: CompiledPlan, invalid: Words) -> pl.Series:
        """Where some rules' messages show values, and so differ from row to row."""
        outcome, book = self._outcome, self._outcome.book
        starts = zip(outcome.results, outcome.starts, outcome.sizes, strict=False)
        by_node = {result.node: outcome.values[start : start + size] for result, start, size in starts}
        values = {source: by_node[node] for source, node in outcome.program.layout.in_messages.items()}
        columns = []
        for remark, bit in outcome.program.layout.remarks.items():
            if isinstance(remark, Reason) and remark.rule in plan.messages:
                columns.append(word_reasons(book, plan.messages[remark.rule], values, plan.analysis.space.inputs))
            elif isinstance(remark, Reason):
                applies = outcome.marks[:, bit // at.NOTE_BITS] >> bit % at.NOTE_BITS & 1 & outcome.noted
                columns.append(pl.Series([None, remark.message], dtype=pl.String)[applies])
        named = [column.alias(str(number)) for number, column in enumerate(columns)]
        joined = pl.select(pl.concat_str(named, separator="; ", ignore_nulls=True).replace("", None)).to_series()
        return joined.scatter(invalid, None).alias("reasons")

    def _remarks(self, unpriced: Words) -> dict[str, pl.Series]:
        """Each distinct set of notes and reasons is worded once."""
        marks, statuses = self._outcome.marks, self._outcome.statuses
        self._outcome.noted[unpriced[statuses[unpriced] == at.INVALID]] = 0
        rows = np.flatnonzero(self._outcome.noted.view(bool))
        kind, kinds = (statuses[rows] == at.DECLINED).astype(np.int64), 2
        for word in marks.T:
            own, count = _numbered(word[rows])
            kind, kinds = _numbered(kind * count + own)
        example = np.empty(kinds, np.int64)
        example[kind] = rows
        texts: dict[str, list[str | None]] = {"notes": [], "reasons": []}
        for row, count in zip(example.tolist(), np.bincount(kind).tolist(), strict=True):
            notes, reasons = self._outcome.program.remarks_in(marks[row].tolist())
            notes = () if statuses[row] == at.DECLINED else notes
            for note in notes:
                self.notes[note] += count
            texts["notes"].append("; ".join(map(str, notes)) or None)
            texts["reasons"].append("; ".join(map(str, reasons)) or None)
        worded = {name: pl.Series(name, own, pl.String) for name, own in texts.items() if any(own)}
        return {name: _spread(self._rows, rows, own, kind) for name, own in worded.items()}


def _numbered(values: Words) -> tuple[Words, int]:
    """Numbers the distinct values from 0, and counts them."""
    if len(values) <= FEW_ROWS:
        numbers: dict[int, int] = {}
        return np.array([numbers.setdefault(value, len(numbers)) for value in values.tolist()], np.int64), len(numbers)
    encoded = pa.array(values).dictionary_encode()
    return encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary)


def _spread(size: int, rows: Words, texts: pl.Series, chosen: Words) -> pl.Series:
    """A column that is null but for `texts[chosen]` at `rows`. Only those rows' string views are ever written."""
    if size <= FEW_ROWS:
        column, own = [None] * size, texts.to_list()
        for row, text in zip(rows.tolist(), chosen.tolist(), strict=True):
            column[row] = own[text]
        return pl.Series(texts.name, column, pl.String)
    if ARROW_RELEASE < 19:  # which cannot put string views together from their buffers
        return texts.gather(pl.repeat(None, size, dtype=pl.UInt32, eager=True).scatter(rows, chosen))
    source = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    _, source_views, *data = source.buffers()
    views, valid = np.zeros(size, _VIEW), np.zeros(size, bool)
    views[rows] = np.frombuffer(source_views, _VIEW, len(source), 16 * source.offset)[chosen]
    valid[rows] = texts.is_not_null().to_numpy()[chosen] if texts.null_count() else True
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(views.view(np.uint8)), *data]
    return pl.Series(texts.name, pa.Array.from_buffers(pa.string_view(), size, buffers))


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
