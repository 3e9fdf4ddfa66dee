"""What a forest or network does with each variable, found by repricing a sample of the book."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.terms import MISSING
from exporter.review.grids import Extent
from exporter.review.performance import Outcomes
from exporter.review.report.profiles import MOST_LEVELS, Profile, nearest
from exporter.review.report.variables import LoneTerm, Variable
from rating_engine.plan.schema import Forest
from rating_engine.plan.values import spell

SAMPLE_ROWS = 5_000
MOST_POINTS = 38
OUTER_SHARE = 0.002  # of the rows, that may lie beyond each end of a number's points


class Importance(NamedTuple):
    """`share` is of the mean squared change in the term's effect, added over the variables, on shuffling each."""

    variable: Variable
    share: float


def split_counts(lone: LoneTerm) -> Counter[str]:
    """By input name. A split on a feature of several variables counts for each."""
    counts = Counter[str]()
    if isinstance(lone.term, Forest):
        for feature, count in Counter(index for tree in lone.term.trees for index in tree.features).items():
            counts.update(dict.fromkeys(lone.inputs_of_features[feature], count))
    return counts


class Repricing:
    """`rows` holds the term's variables for each row of the outcomes."""

    def __init__(self, lone: LoneTerm, rows: pl.DataFrame, outcomes: Outcomes) -> None:
        self._lone, self._rows, self._outcomes = lone, rows, outcomes
        picked = np.random.default_rng(0).permutation(rows.height)[:SAMPLE_ROWS]
        self.sample, self._weights = rows[picked], outcomes.exposure[picked]
        self._effects = lone.effects(self.sample)

    def importances(self) -> list[Importance]:
        """The greatest first."""
        # The sample is in random order, so giving each row its neighbour's value is a shuffle.
        neighbours = np.roll(np.arange(self.sample.height), 1)
        squares = []
        for variable in self._lone.variables:
            shuffled = self.sample.with_columns(self.sample[variable.input.name].gather(neighbours))
            squares.append(self._mean(np.square(self._lone.effects(shuffled) - self._effects)))
        shares = np.nan_to_num(squares) / (np.nansum(squares) or 1.0)
        return [Importance(self._lone.variables[at], float(shares[at])) for at in np.argsort(-shares, kind="stable")]

    def profile(self, variable: Variable) -> Profile:
        """The partial dependence: the mean change in effect when every row is given each value."""
        column = self._rows[variable.input.name]
        values, codes = _levels(column, self._outcomes.exposure) if variable.has_levels else _points(column)
        labels, ordered = [spell(value) for value in values], 0 if variable.has_levels else len(values)
        if column.has_nulls():
            codes = np.where(column.is_null().to_numpy(), len(values), codes)
            values, labels = values.extend_constant(None, 1), [*labels, MISSING]
        changed = (self.sample.with_columns(pl.lit(value, column.dtype).alias(column.name)) for value in values)
        effects = np.array([self._mean(self._lone.effects(rows) - self._effects) for rows in changed])
        totals = self._outcomes.totals(codes, len(labels))
        return Profile(labels, np.arange(float(len(labels))), effects, None, totals, codes, ordered=ordered)

    def _mean(self, values: Floats) -> float:
        priced = np.isfinite(values)
        return float(np.average(values[priced], weights=self._weights[priced])) if priced.any() else np.nan


def _levels(column: pl.Series, exposure: Floats) -> tuple[pl.Series, Codes]:
    """The levels with the most exposure, and each row's place among them or -1."""
    totals = pl.DataFrame({"level": column, "exposure": exposure}).drop_nulls().group_by("level").sum()
    levels = totals.sort("exposure", "level", descending=[True, False])["level"].head(MOST_LEVELS - 1).sort()
    codes = column.replace_strict(levels, range(len(levels)), default=-1, return_dtype=pl.Int64)
    return levels, codes.fill_null(-1).to_numpy().astype(np.intp)


def _points(column: pl.Series) -> tuple[pl.Series, Codes]:
    """A number's own values if they are few, or else round ones; and the nearest to each row."""
    values = column.cast(pl.Float64).to_numpy()
    present = values[~np.isnan(values)]
    points = np.unique(present)
    if len(points) > MOST_POINTS:
        low, middle, high = np.quantile(present, [OUTER_SHARE, 0.5, 1 - OUTER_SHARE]).tolist()
        low, high = (low, high) if low < high else (points[0], points[-1])
        skewed = low > 0 and middle - low < (high - low) / 10
        extent = Extent(low, high, whole=not (points % 1).any(), logarithmic=skewed)
        points = extent.round_points(low, high, MOST_POINTS)
    return pl.Series(points).cast(column.dtype), nearest(points, values, -1)
