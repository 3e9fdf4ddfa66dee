"""A plan's tables as a manual prints them, and as another system reads them."""

import math
from typing import Any

from exporter.analysis.cells import ANY_OTHER, in_words, inclusive, plain
from exporter.review.listings import Listing, column_cells
from exporter.review.manual.sheets import Sheet, as_printed, figures
from rating_engine.plan.schema import Column, Key, Table
from rating_engine.plan.values import WILDCARD, Interval

NO_RATE = "No rate"
MOST_ACROSS = 12  # columns of a two-way grid
_TAILS = {"error": "there is no rate", "constant": "its value holds", "linear": "the line continues"}
_INCLUDED = {(True, True): "both", (True, False): "from", (False, True): "to", (False, False): "neither"}


def table_sheet(table: Table) -> Sheet:
    has_fallback = _has_fallback(table)
    labels = [[*key_labels(key), *[ANY_OTHER] * has_fallback] for key in table.keys]
    values = [column_values(column)[: table.size + has_fallback] for column in table.columns]
    printed = [[NO_RATE if cell is None else cell for cell in column] for column in values]
    headings = [*(key.name for key in table.keys), *(column.name for column in table.columns)]
    listing = _grid(table, labels, printed[0]) or Listing(headings, list(zip(*labels, *printed, strict=True)))

    fields: dict[str, list[Any]] = {}
    for key in table.keys:
        fields |= _key_fields(key, [*key.cells, *[WILDCARD] * has_fallback])
    names = [*fields, *(column.name for column in table.columns)]
    data = Listing(names, list(zip(*fields.values(), *values, strict=True)))
    return Sheet(table.name, _how_to_read(table), listing, data, is_table=True)


def key_labels(key: Key) -> list[str]:
    words = {
        cell: in_words(Interval.read(cell, key.type) if key.match == "range" and cell != WILDCARD else cell, key.type)
        for cell in set(key.cells)
    }
    return [words[cell] for cell in key.cells]


def column_values(column: Column) -> list[Any]:
    """Each row's, and then the fallback."""
    cells: list[Any] = [*column_cells(column), column.fallback]
    if column.texts:
        return cells
    cells[-1] = None if column.fallback is None else float(column.fallback)
    has_fractions = any(isinstance(cell, float) and cell % 1 for cell in cells)
    numbers = figures([None if isinstance(cell, str) else cell for cell in cells], 2 * has_fractions)
    return [cell if isinstance(cell, str) else number for cell, number in zip(cells, numbers, strict=True)]


def _grid(table: Table, labels: list[list[str]], values: list[Any]) -> Listing | None:
    """Two keys and one value, with the shorter key across the page."""
    if len(labels) != 2 or len(table.columns) != 1:
        return None
    distinct = [list(dict.fromkeys(own)) for own in labels]
    across = int(len(distinct[1]) <= max(len(distinct[0]), 4) and len(distinct[1]) <= MOST_ACROSS)
    if not 1 < len(distinct[across]) <= MOST_ACROSS or len(values) != math.prod(map(len, distinct)):
        return None
    cells = dict(zip(zip(labels[1 - across], labels[across], strict=True), values, strict=True))
    if len(cells) < len(values):
        return None
    headings = [table.keys[1 - across].name, *(f"{table.keys[across].name}: {label}" for label in distinct[across])]
    return Listing(headings, [[row, *(cells[row, each] for each in distinct[across])] for row in distinct[1 - across]])


def _key_fields(key: Key, cells: list[str]) -> dict[str, list[Any]]:
    """A band is its two ends, empty where it is open, and which of them it includes."""
    if key.match != "range":
        return {key.name: cells}

    def fields(cell: str) -> tuple[Any, ...]:
        if cell == WILDCARD:
            return WILDCARD, WILDCARD, WILDCARD
        band = inclusive(Interval.read(cell, key.type), key.type)
        ends = [
            None if math.isinf(e) else plain(e, "date") if key.type == "date" else figures([e])[0] for e in band[:2]
        ]
        return *ends, _INCLUDED[band.low_closed or ends[0] is None, band.high_closed or ends[1] is None]

    columns = map(list, zip(*map(fields, cells), strict=True))
    return dict(zip((f"{key.name}_{part}" for part in ("from", "to", "includes")), columns, strict=True))


def _how_to_read(table: Table) -> str:
    by = f"By {' and '.join(key.name for key in table.keys)}" if table.keys else "The same for every policy"
    notes = [(table.description.rstrip(". ") or by) + ".", *lookup_rules(table)]
    is_listed = table.keys and all(key.match in ("exact", "range") and not key.layered for key in table.keys)
    return " ".join(notes + ["A value that is not listed has no rate."] * bool(is_listed and not _has_fallback(table)))


def _has_fallback(table: Table) -> bool:
    return bool(table.keys) and any(column.fallback is not None for column in table.columns)


def lookup_rules(table: Table) -> list[str]:
    """What its keys read, and how a row is chosen."""
    notes, has_fallback = [], _has_fallback(table)
    for key in table.keys:
        if key.of == f"floor({key.name})":
            notes.append(f"Round {key.name} down to a whole number.")
        elif key.of not in ("", key.name):
            notes.append(f"{key.name} is {as_printed(key.of)}.")
        if key.layered:
            notes.append(f"Each rate applies to the part of {key.name} in its layer, and the results are added.")
        elif key.match == "prefix":
            notes.append(f"Take the longest entry with which {key.name} starts.")
        elif key.match == "interpolate":
            tails = _TAILS | ({"error": f"take “{ANY_OTHER}”"} if has_fallback or WILDCARD in key.cells else {})
            notes.append(
                f"Between two values of {key.name}, interpolate in a straight line. Below the first, "
                f"{tails[key.below]}; above the last, {tails[key.above]}."
            )
    if len(table.keys) > 1 and any(WILDCARD in key.cells or key.match == "prefix" for key in table.keys):
        order = ", then ".join(key.name for key in sorted(table.keys, key=lambda key: key.match == "interpolate"))
        longer = ", and a longer entry before a shorter" * any(key.match == "prefix" for key in table.keys)
        notes.append(f"Of the rows that match, a listed value comes before “{ANY_OTHER}”{longer}: first for {order}.")
    return notes
