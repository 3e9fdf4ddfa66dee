"""The parts of a book on which plans disagree most, found one variable at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.terms import MISSING
from exporter.review.compare.scores import Scored

MOST_LEVELS = 24
LEAST_SHARE = 0.005  # of the exposure, for a level to be shown by itself
BAND_SHARES = (0.01, 0.03, *np.arange(1, 10) / 10, 0.97, 0.99)  # narrow at the ends, where plans differ most
OTHER = "(other)"


class OneWay(NamedTuple):
    """Totals for each level or band of a variable. Every plan is scaled so that its total is the actual."""

    variable: str
    labels: list[str]
    ordered: int  # how many of the labels, from the first, run in order
    exposure: Floats
    actual: Floats
    claims: Floats
    expected: dict[str, Floats]

    def gaps(self, plan: str, against: str) -> Floats:
        """The share of the book's total by which the two differ in each level."""
        return np.asarray(np.abs(self.expected[plan] - self.expected[against]) / self.actual.sum())


class Disagreement(NamedTuple):
    """`difference` is `plan` over `against`, less 1."""

    plan: str
    against: str
    variable: str
    level: str
    exposure_share: float
    claims: int  # rows that have any
    difference: float
    actual_to_plan: float
    actual_to_against: float


def one_ways(scored: Scored) -> list[OneWay]:
    trial, found = scored.trial, []
    for variable, column in trial.variables.items():
        labels, ordered, codes = (_bands if column.dtype.is_numeric() else _levels)(column, trial.exposure)
        exposure, actual, claims, *expected = (
            np.bincount(codes, each, len(labels)).astype(float)
            for each in (trial.exposure, trial.actual, trial.actual != 0, *scored.levelled.values())
        )
        if len(labels) > 1:
            by_plan = dict(zip(scored.levelled, expected, strict=True))
            found.append(OneWay(variable, labels, ordered, exposure, actual, claims, by_plan))
    return found


def disagreements(tables: Sequence[OneWay], plan: str, against: str) -> list[Disagreement]:
    """The largest first, by the square of the difference times the total at stake, so a sliver does not lead."""

    def levels() -> Iterator[tuple[float, Disagreement]]:
        for table in tables:
            first, second, shares = table.expected[plan], table.expected[against], table.exposure / table.exposure.sum()
            for at in np.flatnonzero((first > 0) & (second > 0) & (shares >= LEAST_SHARE)):
                ratios = first[at] / second[at] - 1, table.actual[at] / first[at], table.actual[at] / second[at]
                size = float(shares[at]), int(table.claims[at])
                row = Disagreement(plan, against, table.variable, table.labels[at], *size, *map(float, ratios))
                yield np.square(first[at] - second[at]) / (first[at] + second[at]), row

    return [row for _, row in sorted(levels(), key=lambda pair: -pair[0])]


def _bands(column: pl.Series, exposure: Floats) -> tuple[list[str], int, Codes]:
    values = column.cast(pl.Float64).to_numpy()
    present = ~np.isnan(values)
    points, at = np.unique(values[present], return_inverse=True)
    shares = np.bincount(at, exposure[present]).cumsum() / (exposure[present].sum() or 1.0)
    ends = np.arange(len(points))
    if len(points) > len(BAND_SHARES):
        ends = np.unique([*np.searchsorted(shares, BAND_SHARES), len(points) - 1])
    starts = np.append(0, ends[:-1] + 1)[: len(ends)]
    labels = [_span(points[start], points[end]) for start, end in zip(starts, ends, strict=True)]
    codes = np.full(len(values), len(labels))
    codes[present] = np.searchsorted(ends, at)
    return labels + [MISSING] * (not present.all()), len(labels), codes


def _span(low: float, high: float) -> str:
    first, last = (f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}" for value in (low, high))
    return first if first == last else f"{first} to {last}"


def _levels(column: pl.Series, exposure: Floats) -> tuple[list[str], int, Codes]:
    """Spellings that differ only in case are one level. Small levels are pooled."""
    text = column.cast(pl.String).str.strip_chars().replace("", None).fill_null(MISSING)
    rows = pl.DataFrame({"key": text.str.to_lowercase(), "label": text, "exposure": exposure})
    levels = rows.group_by("key").agg(pl.col("label").min(), pl.col("exposure").sum())
    large = levels.filter(pl.col("exposure") >= LEAST_SHARE * exposure.sum())
    kept = large.sort("exposure", "key", descending=[True, False]).head(MOST_LEVELS).sort("key")
    index = {key: at for at, key in enumerate(kept["key"])}
    codes = rows["key"].replace_strict(index, default=len(index), return_dtype=pl.Int64).to_numpy()
    return kept["label"].to_list() + [OTHER] * (kept.height < levels.height), 0, codes.astype(np.intp)
