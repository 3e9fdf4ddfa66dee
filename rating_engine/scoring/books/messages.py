"""Words the refusals of a whole book, a column at a time."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine.scoring.books.book import Book
from rating_engine.scoring.books.columns import python_values
from rating_engine.scoring.compiler.program import Program
from rating_engine.scoring.kernel import book as kernel
from rating_engine.scoring.kernel.jit import Reals, Words
from rating_engine.scoring.refusals import SHOWN_LENGTH, UNEXPLAINED, Site, Wording, sent_text

HINT_COMPARISONS = 1_000_000  # the search for nearest levels stops here, for each cause in a book
HINTED_ROWS = 5_000  # with more refused than this the column itself is wrong, and a few hints say enough


def _groups(keys: Words) -> Iterator[tuple[int, Words]]:
    for key in np.flatnonzero(np.bincount(keys)):
        yield int(key), np.flatnonzero(keys == key)


def word_refusals(
    book: Book, program: Program, rows: Words, refusals: Words
) -> tuple[Words, pl.Series, Counter[tuple[str, str]]]:
    """The rows again, in the order of their messages, and counts by field and code."""
    counts: Counter[tuple[str, str]] = Counter()
    order, messages = [], []
    if book.misplaced:
        order.append(np.fromiter(book.misplaced, np.int64))
        messages.append(pl.Series("error", map(str, book.misplaced.values())))
        counts.update((re.sub(r"\[[0-9]+\]", "", one.field), one.code) for one in book.misplaced.values())
        rows = rows[~np.isin(rows, order[0])]
    for instruction, members in _groups(refusals[rows, kernel.INSTRUCTION]):
        site, here = program.nodes[instruction].site, rows[members]
        site = site or Site(None, UNEXPLAINED.field, (Wording(UNEXPLAINED.code, UNEXPLAINED.message, None),))
        values = refusals[here, kernel.SHOWN].view(np.float64)
        for cause, among in _groups(site.causes(values)):
            wording, policies = site.wordings[cause], here[among]
            items = refusals[policies, kernel.ITEM] if program.nodes[instruction].item else None
            messages.append(_messages(book, site, wording, policies, items, values[among]))
            order.append(policies)
            counts[site.field, wording.code] += len(among)
    return np.concatenate(order), pl.concat(messages), counts


def _messages(
    book: Book, site: Site, wording: Wording, policies: Words, items: Words | None, values: Reals
) -> pl.Series:
    parts: list[str | pl.Series] = [site.field]
    if items is not None:
        before, after = site.field_parts()
        parts = [before, pl.Series(items), after]
    parts.append(f": {wording.before}")
    if wording.after is not None:
        shown = (
            _sent(book, site, policies, items)
            if site.shows_sent(wording)
            else spell_values(values, site.type, site.texts)
        )
        quote = "'" if site.shows_sent(wording) or site.type == "text" else ""
        parts += [quote, shown, f"{quote}{wording.after}"]
        if site.has_hint(wording):
            most = max(10, HINT_COMPARISONS // (len(site.known) + 1000)) if len(shown) <= HINTED_ROWS else 3
            first = shown.head(HINTED_ROWS).unique(maintain_order=True).head(most)
            hints = [site.hint(wording, value) for value in first]
            parts.append(shown.replace_strict(first, hints, default=""))
    columns: list[pl.Expr | pl.Series] = []
    for is_fixed, run in groupby(parts, lambda part: isinstance(part, str)):  # each part costs a pass
        alike = list(run)
        columns += [pl.lit("".join(map(str, alike)))] if is_fixed else map(pl.Series, alike)
    text = pl.select(pl.concat_str(columns).alias("error")).to_series()
    return text if len(text) == len(policies) else text.new_from_index(0, len(policies))


def spell_values(values: Reals, kind: str, texts: tuple[str, ...] = ()) -> pl.Series:
    """`refusals.spell_value` over a column."""
    numbers = pl.Series(values, nan_to_null=True)
    if kind == "text":
        return pl.Series([*texts, "unlisted text"]).gather(numbers.cast(pl.Int64))
    typed = numbers.cast({"boolean": pl.Boolean, "date": pl.Int32}.get(kind, pl.Float64))
    return _as_text(typed.cast(pl.Date) if kind == "date" else typed)


def _as_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def as_sent(array: pa.Array, rows: Words | None = None) -> pl.Series:
    """Some of a column's values as text."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        indices = pl.Series(array.indices)
        return as_sent(array.dictionary).gather(indices if rows is None else indices.gather(rows))
    is_text = pa.types.is_string_view(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind)
    if is_text or pa.types.is_integer(kind) or pa.types.is_float64(kind):
        return _as_text(pl.Series(array) if rows is None else pl.Series(array).gather(rows))
    values = python_values(array)
    chosen = values if rows is None else [values[row] for row in rows]
    return pl.Series([None if value is None else sent_text(value) for value in chosen], dtype=pl.String)


def _sent(book: Book, site: Site, policies: Words, items: Words | None) -> pl.Series:
    assert site.at
    rows = book.bounds[site.items][policies] + items if items is not None else policies
    pieces, start = [], 0
    for array in book.values(site.at):
        low, high = np.searchsorted(rows, [start, start + len(array)])
        if high > low:
            pieces.append(as_sent(array, rows[low:high] - start))
        start += len(array)
    return pl.concat(pieces).str.head(SHOWN_LENGTH).fill_null(site.at.input.default or "")
