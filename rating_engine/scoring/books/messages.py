"""Words the refusals of a whole book, and the reasons that show values, a column at a time."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine.frames import IS_POLARS_1
from rating_engine.plan.expressions.formula import InputAt
from rating_engine.plan.values import SPACES
from rating_engine.scoring.books.book import Book
from rating_engine.scoring.books.columns import python_values
from rating_engine.scoring.compiler.context import Shown
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.plans import Message
from rating_engine.scoring.kernel import book as kernel
from rating_engine.scoring.layout import Program
from rating_engine.scoring.numbers import Reals, Words
from rating_engine.scoring.refusals import SHOWN_LENGTH, UNEXPLAINED, Site, Wording, sent_text, speller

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
    if book.refused:
        order.append(np.fromiter(book.refused, np.int64))
        messages.append(pl.Series("error", map(str, book.refused.values())))
        counts.update((re.sub(r"\[[0-9]+\]", "", one.field), one.code) for one in book.refused.values())
        rows = rows[~np.isin(rows, order[0])]
    for instruction, members in _groups(refusals[rows, kernel.INSTRUCTION]):
        site, here = program.nodes[instruction].site, rows[members]
        site = site or Site(None, UNEXPLAINED.field, (Wording(UNEXPLAINED.code, UNEXPLAINED.message, None),))
        values = refusals[here, kernel.SHOWN].view(np.float64)
        has_item = refusals[here, kernel.ITEM] >= 0 if program.nodes[instruction].item else 0
        for kind, among in _groups(2 * site.causes(values) + has_item):
            wording, policies = site.wording(kind // 2), here[among]
            items = (
                book.bounds[site.at.holder][policies] + refusals[policies, kernel.ITEM]
                if site.at and kind % 2
                else None
            )
            messages.append(_messages(book, site, wording, policies, items, values[among]))
            order.append(policies)
            counts[site.field, wording.code] += len(among)
    return np.concatenate(order), pl.concat(messages), counts


def _messages(
    book: Book, site: Site, wording: Wording, policies: Words, items: Words | None, values: Reals
) -> pl.Series:
    parts: list[str | pl.Series] = [site.field]
    if site.at and items is not None:
        steps = book.indices(site.at.holder, items)
        parts = [*(part for name, index in steps for part in (f"{name}[", pl.Series(index), "].")), site.at.input.label]
    parts.append(f": {wording.before}")
    if wording.after is not None:
        shown = (
            sent_at(book, site.at, policies if items is None else items)
            if site.at and site.shows_sent(wording)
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


def word_reasons(
    book: Book, message: Message, values: Mapping[Node, Reals], inputs: Mapping[str, InputAt]
) -> pl.DataFrame:
    """Each `policy` that a rule applies to, with a `text` each time. `values` has each of the message's nodes."""
    rows = np.flatnonzero(values[message.applies] == 1)
    policies = book.policies(message.rule.each, rows)

    def spelled(shown: Shown) -> pl.Series:
        numbers, formula = values[shown.node][rows], shown.formula
        distinct, index = np.unique(numbers, return_inverse=True)
        text = pl.Series(
            list(map(speller(formula, shown.texts, shown.is_computed), distinct.tolist())), dtype=pl.String
        )[index]
        if formula.op != "input" or formula.type != "text":
            return text
        at, unlisted = inputs[formula.value], np.flatnonzero(numbers == len(shown.texts))
        own = policies[unlisted]
        own = book.bounds[at.holder][own] + values[shown.item][rows[unlisted]].astype(np.int64) if shown.item else own
        return text.scatter(unlisted, sent_at(book, at, own))

    parts = [pl.lit(part) if isinstance(part, str) else spelled(part) for part in message.parts]
    return pl.DataFrame({"policy": policies}).with_columns(pl.concat_str(parts).alias("text"))


def spell_values(values: Reals, kind: str, texts: tuple[str, ...] = ()) -> pl.Series:
    """`refusals.spell_value` over a column."""
    numbers = pl.Series(values, nan_to_null=True)
    if kind == "text":
        return pl.Series([*texts, "unlisted text"]).gather(numbers.cast(pl.Int64))
    typed = numbers.cast({"boolean": pl.Boolean, "date": pl.Int32}.get(kind, pl.Float64))
    return _as_text(typed.cast(pl.Date) if kind == "date" else typed)


def _as_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    if not column.dtype.is_float():
        return text
    if IS_POLARS_1:  # which writes 1e20 for Python's 1e+20
        text = text.str.replace("e([0-9])", "e+$1")
    return text.str.strip_suffix(".0")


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


def sent_at(book: Book, at: InputAt, rows: Words) -> pl.Series:
    """An input's values as text, for rows that are in order of policy."""
    pieces, start = [pl.Series(dtype=pl.String)], 0
    for array in book.values(at):
        if len(own := rows[(rows >= start) & (rows < start + len(array))]):
            pieces.append(as_sent(array, own - start))
        start += len(array)
    sent = pl.concat(pieces)
    if at.input.default:  # blank text is missing too
        sent = sent.set(sent.str.strip_chars(SPACES).eq_missing(""), None)
    return sent.str.head(SHOWN_LENGTH).fill_null(at.input.default or "")
