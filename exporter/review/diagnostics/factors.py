"""A variable as a few levels or bands, to group a sample's rows by."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.books import split_levels
from exporter.analysis.samples import Sample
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


def equal_groups(volume: NDArray[Any], count: int) -> Codes:
    """Puts items, in their order, into at most `count` groups of about equal volume."""
    middles = (np.cumsum(volume) - volume / 2) / volume.sum()
    return np.unique((middles * count).astype(np.intp).clip(0, count - 1), return_inverse=True)[1]


def banded(name: str, values: Floats, volume: Floats, count: int, most_values: int = MOST_VALUES) -> Factor:
    """Numbers, with NaN for a missing one. Each band is named after its least and greatest value."""
    present = ~np.isnan(values)
    points, at = np.unique(values[present], return_inverse=True)
    bands = (
        equal_groups(np.bincount(at, volume[present]), count) if len(points) > most_values else np.arange(len(points))
    )
    ends = np.array([points[bands == band][[0, -1]] for band in np.unique(bands)]).reshape(-1, 2)
    digits = next(n for n in range(4, 18) if len({_number(end, n) for end in ends.flat}) == len(set(ends.flat)))
    labels = [" to ".join(dict.fromkeys(_number(end, digits) for end in pair)) for pair in ends]
    codes = np.full(len(values), len(labels))
    codes[present] = bands[at]
    return Factor(name, labels + [MISSING] * (not present.all()), codes, len(labels))


def _number(value: float, digits: int) -> str:
    return spell(float(value if value % 1 == 0 else f"{value:.{digits}g}"))


def column_factor(sample: Sample, name: str, bands: int, most: int, *, pooled: bool = False) -> Factor:
    """A column of the data. Dates count by year. Past `most` levels, the smallest are `pooled`, or it is refused."""
    column = sample.book.columns[name].gather(sample.rows)
    if column.dtype.is_numeric():
        return banded(name, column.cast(pl.Float64).to_numpy(), sample.exposure, bands, min(most, MOST_VALUES))
    text = column.cast(pl.String).str.strip_chars().str.replace(r"^(\d{4})-\d\d-\d\d.*$", "${1}")
    absent = [value for value in text.drop_nulls().unique() if is_missing(value)]
    text = text.replace(absent, [None] * len(absent))
    if (numbers := _as_numbers(text)) is not None:
        return banded(name, numbers, sample.exposure, bands, min(most, MOST_VALUES))
    present = text.is_not_null().to_numpy()
    labels, found = split_levels(text, "text", rows=np.flatnonzero(present))
    if len(labels) > max(most, len(text) / 2):
        raise ExportError(f"column {name!r} has a value of its own in most rows, so it cannot group them")
    if len(labels) > most:
        if not pooled:
            raise ExportError(
                f"column {name!r} has {len(labels):,} levels, and a model can be refitted in at most {most}"
            )
        kept = np.sort(np.argsort(-np.bincount(found, sample.exposure[present]), kind="stable")[: most - 1])
        places = np.full(len(labels), len(kept))
        places[kept] = np.arange(len(kept))
        labels, found = [*(labels[level] for level in kept), OTHERS], places[found]
    codes = np.full(len(text), len(labels))
    codes[present] = found
    return Factor(name, labels + [MISSING] * (not present.all()), codes)


def _as_numbers(text: pl.Series) -> Floats | None:
    """A file's cells come as text. Codes with leading zeros stay text."""
    given = text.drop_nulls()
    if given.str.contains(r"^0\d").any():
        return None
    if given.str.contains(r"^-?[1-9]\d{0,2}((,\d{3})*)(\.\d+)?$|^-?0(\.\d+)?$").all():
        text = text.str.replace_all(",", "", literal=True)
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers.to_numpy() if numbers.null_count() == text.null_count() else None
