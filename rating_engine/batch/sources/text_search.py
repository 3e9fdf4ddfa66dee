"""Finding the few cells of a long text column that hold certain words, without reading the others."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine.batch.sources.source import Column, to_arrow, to_polars
from rating_engine.plan.values import SPACES

PADDING = f'{SPACES}\ufeff"'  # a file joined to another keeps its byte-order mark, which hides a quotation mark
_NO_CELLS = pl.DataFrame(schema={"at": pl.Int64, "text": pl.String})


def holds_text(column: Column) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def cells_like(column: Column, words: Collection[str], endings: Collection[str] = ()) -> pl.DataFrame:
    """The position (`at`) and trimmed `text` of each cell that may start with one of the words, or has such an ending.

    Only two bytes of a cell are looked at, so the caller must look more closely at those that are found.
    """
    openings = _openings(frozenset(words))
    found = []
    start = 0
    for piece in getattr(column, "chunks", [column]) if holds_text(column) else ():
        if not pa.types.is_dictionary(piece.type) or len(cells_like(piece.dictionary, words, endings)):
            views = piece if piece.type == pa.string_view() else to_arrow(to_polars(piece).cast(pl.String))
            likely = openings.take(_first_bytes(views))
            for ending in endings:
                if (ends := to_polars(views).str.ends_with(ending)).any():
                    likely[ends.arg_true().to_numpy()] = True
            if likely.any():
                at = np.flatnonzero(likely)
                found.append(pl.DataFrame({"at": at + start, "text": to_polars(views)[at].str.strip_chars(PADDING)}))
        start += len(piece)
    return pl.concat(found).drop_nulls() if found else _NO_CELLS


def _first_bytes(views: pa.Array) -> np.ndarray:
    """Arrow keeps each text in a view of 16 bytes: four for its length, and then its start."""
    return np.frombuffer(views.buffers()[1] or b"", "<u2")[8 * views.offset + 2 :: 8][: len(views)]


@lru_cache(maxsize=16)
def _openings(words: frozenset[str]) -> np.ndarray:
    """For each pair of bytes, whether one of the words may start so, in any letter case and after any padding."""
    table = np.zeros((256, 256), bool)  # by second byte, then first
    for word in filter(None, words):
        firsts, seconds = ({letter.lower(), letter.upper()} for letter in (word[0], word[1:2] or "\0"))
        for opening in (f"{first}{second}".encode() for first in firsts for second in {*seconds, " "}):
            table[opening[1], opening[0]] = True
    table[:, [letter.encode()[0] for letter in PADDING]] = True
    return table.ravel()
