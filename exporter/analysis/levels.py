"""A column of data as a variable: its levels, and an input that reads it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from exporter.analysis.bases import Codes
from exporter.errors import ExportError
from rating_engine.plan.expressions.syntax import identifier
from rating_engine.plan.schema import Input
from rating_engine.plan.values import READERS, fold, is_missing, spell


def input_for(column: pl.Series, taken: Sequence[str] = ()) -> Input:
    """An input that reads a column of the data, under a name that is not taken."""
    name = identifier(column.name)
    while name in taken:
        name += "_"
    dtype = column.dtype
    kind: Any = "integer" if dtype.is_integer() else "number" if dtype.is_numeric() else "text"
    kind = "boolean" if dtype == pl.Boolean else "date" if dtype.is_temporal() else kind
    return Input(name=name, type=kind, column="" if name == column.name else column.name)


def split_levels(
    column: pl.Series, kind: str, known: Sequence[str] = (), rows: Codes | None = None
) -> tuple[list[str], Codes]:
    """A column's levels in order, `known` ones first, and the index of each row's, or of each of `rows`.

    Spellings that differ only in case or outer spaces are one level, as they are to the engine: the known spelling, or
    else the commonest.
    """
    rows = np.arange(len(column)) if rows is None else rows
    column = column.gather(rows)
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    counts = column.rename("value").value_counts(name="rows").sort(["rows", "value"], descending=[True, False])
    exact = set(known)
    spellings = {fold(level): level for level in known}
    found = {}
    for value in counts["value"]:
        try:
            if is_missing(value) or value != value:
                raise ValueError("is missing")
            text = spell(READERS[kind](value))
        except ValueError as error:
            row = column.to_list().index(value) if value == value else int(column.is_nan().arg_max() or 0)
            raise ExportError(f"column {column.name!r}, row {rows[row] + 1}: the value {error}") from None
        found[value] = text if text in exact else spellings.setdefault(fold(text), text.strip())
    new = sorted(set(found.values()) - exact, key=READERS[kind])
    padded = {level.lstrip("0"): level for level in known if level.isdecimal() and level.startswith("0")}
    if lost := [level for level in new if level in padded]:
        raise ExportError(f"column {column.name!r} has {lost[0]} where the plan has {padded[lost[0]]}: read it as text")
    index = {level: place for place, level in enumerate([*known, *new])}
    codes = column.replace_strict(counts["value"], [index[level] for level in found.values()], return_dtype=pl.Int64)
    return list(index), codes.to_numpy().astype(np.intp)
