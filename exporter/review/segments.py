"""A variable as a few levels or bands, to group a book's rows by."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.levels import split_levels
from exporter.analysis.terms import MISSING
from exporter.errors import ExportError
from rating_engine.plan.values import is_missing, spell

OTHERS = "(others)"
MOST_VALUES = 20  # a number with more is put in bands


class Factor(NamedTuple):
    """Every label has rows. The first `ordered` of them run in order."""

    name: str
    labels: list[str]
    codes: Codes
    ordered: int = 0

    def totals(self, values: Floats) -> Floats:
        return np.bincount(self.codes, values, len(self.labels)).astype(float)


def equal_groups(volume: NDArray[Any], cuts: int | Sequence[float]) -> Codes:
    """Puts items, in their order, into at most so many groups of about equal volume, or cuts at some shares of it."""
    shares = np.arange(1, cuts) / cuts if isinstance(cuts, int) else cuts
    middles = (np.cumsum(volume) - volume / 2) / volume.sum()
    return np.unique(np.searchsorted(shares, middles, "right"), return_inverse=True)[1]


def banded(
    name: str, values: Floats, volume: Floats, cuts: int | Sequence[float], most_values: int = MOST_VALUES
) -> Factor:
    """Numbers, with NaN for a missing one. Each band is named after its least and greatest value."""
    present = ~np.isnan(values)
    points, at = np.unique(values[present], return_inverse=True)
    bands = (
        equal_groups(np.bincount(at, volume[present]), cuts) if len(points) > most_values else np.arange(len(points))
    )
    ends = np.array([points[bands == band][[0, -1]] for band in np.unique(bands)]).reshape(-1, 2)
    digits = next(n for n in range(4, 18) if len({_number(end, n) for end in ends.flat}) == len(set(ends.flat)))
    labels = [" to ".join(dict.fromkeys(_number(end, digits) for end in pair)) for pair in ends]
    codes = np.full(len(values), len(labels))
    codes[present] = bands[at]
    return Factor(name, labels + [MISSING] * (not present.all()), codes, len(labels))


def _number(value: float, digits: int) -> str:
    return spell(float(value if value % 1 == 0 else f"{value:.{digits}g}"))


def largest(sizes: Floats, count: int) -> Codes:
    """The places of so many of the largest, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def rest_pooled(sizes: Floats, count: int) -> tuple[Codes, Codes]:
    """The largest levels; and each level's place among them, with one more place for all the rest."""
    kept = largest(sizes, count)
    places = np.full(len(sizes), len(kept))
    places[kept] = np.arange(len(kept))
    return kept, places


def levelled(name: str, text: pl.Series, volume: Floats, most: int, least_share: float = 0) -> Factor:
    """Text, with nulls. Levels with too little volume are pooled, and so are the smallest of more than `most`."""
    present = text.is_not_null().to_numpy()
    labels, found = split_levels(text, "text", rows=np.flatnonzero(present)) if present.any() else ([], np.arange(0))
    sizes = np.bincount(found, volume[present], len(labels)).astype(float)
    if (large := int((sizes >= least_share * volume.sum()).sum())) < len(labels) or len(labels) > most:
        kept, places = rest_pooled(sizes, min(large, most - 1))
        labels, found = [*(labels[level] for level in kept), OTHERS], places[found]
    codes = np.full(len(text), len(labels))
    codes[present] = found
    return Factor(name, labels + [MISSING] * (not present.all()), codes)


def as_text(column: pl.Series) -> pl.Series:
    """With null for a missing value, however it is written."""
    text = column.cast(pl.String).str.strip_chars()
    absent = [value for value in text.drop_nulls().unique() if is_missing(value)]
    return text.replace(absent, [None] * len(absent))


def numbers_or_text(column: pl.Series) -> pl.Series:
    """A column that no plan gives a type: numbers if it can be, with dates as their years, and otherwise text."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    text = as_text(column).str.replace(r"^(\d{4})-\d\d-\d\d.*$", "${1}")
    return text if (numbers := _as_numbers(text)) is None else numbers


def column_factor(column: pl.Series, volume: Floats, bands: int, most: int, *, pooled: bool = False) -> Factor:
    """To refit by. Past `most` levels, the smallest are `pooled`, or the column is refused."""
    name, values = column.name, numbers_or_text(column)
    if values.dtype.is_numeric():
        return banded(name, values.to_numpy(), volume, bands, min(most, MOST_VALUES))
    levels = values.drop_nulls().str.to_lowercase().n_unique()
    if levels > max(most, len(values) / 2):
        raise ExportError(f"column {name!r} has a value of its own in most rows, so it cannot group them")
    if levels > most and not pooled:
        raise ExportError(f"column {name!r} has {levels:,} levels, and a model can be refitted in at most {most}")
    return levelled(name, values, volume, most)


def _as_numbers(text: pl.Series) -> pl.Series | None:
    """A file's cells come as text. Codes with leading zeros stay text."""
    given = text.drop_nulls()
    if given.str.contains(r"^0\d").any():
        return None
    if given.str.contains(r"^-?[1-9]\d{0,2}((,\d{3})*)(\.\d+)?$|^-?0(\.\d+)?$").all():
        text = text.str.replace_all(",", "", literal=True)
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None
