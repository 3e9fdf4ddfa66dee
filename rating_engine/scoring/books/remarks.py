"""A book's `notes` and `reasons`, from the sets of remarks that the kernel has numbered."""

from collections import Counter
from functools import cached_property, partial
from itertools import chain
from typing import TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine.frames import ARROW_RELEASE
from rating_engine.results import Note, Reason
from rating_engine.scoring.books import pool
from rating_engine.scoring.books.threads import runs_of, side_by_side
from rating_engine.scoring.kernel import remarks as kernel
from rating_engine.scoring.layout import Program
from rating_engine.scoring.numbers import Codes, Words

_FEW_ROWS = 20_000  # up to here, Polars' own gather is as quick
_WORK_PER_ROW = 2

Remark = TypeVar("Remark", Note, Reason)


class Remarks:
    def __init__(self, program: Program, sets: Words, chosen: Codes) -> None:
        self._chosen, self._size, self._remarks = chosen, len(sets), program.layout.remarks
        used = np.flatnonzero(sets[:, 0] != kernel.VACANT)
        entries = dict(zip(used.tolist(), sets[used].tolist(), strict=True))
        self._sets: dict[int, tuple[tuple[Note, ...], tuple[Reason, ...]]] = {}
        for number in entries:
            marks, earlier = [0] * program.mark_words, number
            while earlier:
                tag, word = entries[earlier]
                earlier, index = divmod(tag, 2**kernel.WORD_BITS)
                marks[index] = word
            notes, reasons = program.remarks_in(marks)
            self._sets[number] = () if any(one.action == "decline" for one in reasons) else notes, reasons

    def columns(self, coded: bool, with_reasons: bool) -> dict[str, pl.Series]:
        columns, chosen = {}, pl.Series(self._chosen)  # Polars gathers by its own indices twice as fast
        for index, name in enumerate(("notes", "reasons") if with_reasons else ("notes",)):
            texts = {number: "; ".join(map(str, own[index])) for number, own in self._sets.items() if own[index]}
            if coded:
                by_set = self._by_set(name, texts).cast(pl.Enum(list(dict.fromkeys(texts.values()))))
                columns[name] = by_set.gather(chosen) if texts else by_set.new_from_index(0, len(chosen))
            elif texts:
                columns[name] = spread_texts(self._by_set(name, texts), self._chosen)
        return columns

    def reasons_given(self) -> list[Reason]:
        given = {reason for _, reasons in self._sets.values() for reason in reasons}
        return sorted(given, key=self._remarks.__getitem__)

    def policies_with(self, reason: Reason) -> Words:
        has_it = np.zeros(self._size, bool)
        has_it[[number for number, (_, reasons) in self._sets.items() if reason in reasons]] = True
        return np.flatnonzero(has_it[self._chosen])

    def count(self, kind: type[Remark]) -> Counter[Remark]:
        counts = Counter[Remark]()
        for number, own in self._sets.items():
            for remark in chain(*own):
                if isinstance(remark, kind):
                    counts[remark] += self._rows[number]
        return +counts

    @cached_property
    def _rows(self) -> list[int]:
        return list(np.bincount(self._chosen, minlength=self._size).tolist())

    def _by_set(self, name: str, texts: dict[int, str]) -> pl.Series:
        return pl.Series(name, list(map(texts.get, range(self._size))), pl.String)


def spread_texts(texts: pl.Series, chosen: Codes) -> pl.Series:
    """`texts[chosen]`, where the first text is null and none is empty."""
    size = len(chosen)
    if size <= _FEW_ROWS or ARROW_RELEASE < 19:  # which cannot put string views together from their buffers
        return texts.gather(chosen)
    source = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    _, source_views, *data = source.buffers()
    given = np.frombuffer(source_views, np.int64, 2 * len(source), 16 * source.offset).copy()
    given.reshape(-1, 2)[np.asarray(source.is_null())] = 0
    views, valid = pool.empty(2 * size, np.int64), np.empty(-(-size // 8), np.uint8)
    side_by_side(partial(kernel.spread, chosen, given, views, valid), runs_of(size, _WORK_PER_ROW))
    buffers = [pa.py_buffer(valid), pa.py_buffer(views), *data]
    return pl.Series(texts.name, pa.Array.from_buffers(pa.string_view(), size, buffers))
