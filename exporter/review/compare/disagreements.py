"""The parts of a book on which plans disagree most, found one variable at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from exporter.analysis.bases import Floats
from exporter.review.compare.scores import Scored
from exporter.review.segments import banded, levelled

MOST_LEVELS = 24
LEAST_SHARE = 0.005  # of the exposure, for a level to be shown by itself
BAND_SHARES = (0.01, 0.03, *np.arange(1, 10) / 10, 0.97, 0.99)  # narrow at the ends, where plans differ most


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
        if column.dtype.is_numeric():
            factor = banded(variable, column.to_numpy(), trial.exposure, BAND_SHARES, len(BAND_SHARES))
        else:
            factor = levelled(variable, column, trial.exposure, MOST_LEVELS, LEAST_SHARE)
        if len(factor.labels) > 1:
            exposure, actual, claims = map(factor.totals, (trial.exposure, trial.actual, (trial.actual != 0) * 1.0))
            by_plan = {name: factor.totals(expected) for name, expected in scored.levelled.items()}
            found.append(OneWay(variable, factor.labels, factor.ordered, exposure, actual, claims, by_plan))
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
