"""Which sheet holds the table, where the user has not said."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rating_engine.batch.errors import BookError, nearest
from rating_engine.batch.layout import filled, find_header, is_blank, names_found
from rating_engine.batch.spellings import header_key

Rows = Sequence[Sequence[Any]]


def choose_sheet(place: str, tops: Mapping[str, Rows], hidden: Collection[str], names: Collection[str]) -> str:
    """`tops` holds each sheet's first rows. The best must have no rival, not even a hidden one."""
    tables = {name: rows[find_header(rows, names) :] or [[]] for name, rows in tops.items()}
    scores = {name: (names_found(rows[0], names), min(filled(rows[0]), 2)) for name, rows in tables.items()}
    candidates = [name for name in tables if name not in hidden or scores[name][0]]
    if not candidates:
        raise BookError(f"{place}: the workbook has no visible worksheet")
    best = max(candidates, key=scores.__getitem__)
    rivals = [
        name
        for name in candidates
        if scores[name] == scores[best]
        or _is_alike(tables[name][0], tables[best][0], names)
        or _continues(tops[name], tables[best])
    ]
    if len(rivals) > 1 or best in hidden:
        choices = " or ".join(f"{name!r}{' (hidden)' * (name in hidden)}" for name in rivals)
        raise BookError(f"{place}: the table could be on sheet {choices}; say which (for a book, with --sheet)")
    return best


def _is_alike(header: Sequence[Any], best: Sequence[Any], names: Collection[str]) -> bool:
    """It has most of the columns wanted, however spelled, or has one and is laid out in the same way."""
    texts, best_texts = ({header_key(str(cell)) for cell in row if not is_blank(cell)} for row in (header, best))
    found = sum(nearest(header_key(name), texts, 75) is not None for name in names)
    same_layout = len(texts) == len(best_texts) and 2 * len(texts & best_texts) >= len(texts)
    return found > 0 and len(texts) >= min(2, len(best_texts)) and (2 * found > names_found(best, names) or same_layout)


def _continues(rows: Rows, table: Rows) -> bool:
    """It has no header, and starts with a row like one of the table's."""
    first = _types(next((row for row in rows if filled(row)), []))
    return len(first) > 1 and set(first.values()) != {str} and any(_types(row) == first for row in table[1:])


def _types(row: Sequence[Any]) -> dict[int, type]:
    return {at: float if type(cell) is int else type(cell) for at, cell in enumerate(row) if not is_blank(cell)}
