"""How well predictions match experience: lift, Gini, deviance and residuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.integrate import trapezoid

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.families import Family

Z_95 = 1.959963984540054  # standard errors within which chance stays 19 times in 20


class Totals(NamedTuple):
    """Sums for each group of rows. `claims` counts the rows whose actual is not 0."""

    exposure: Floats
    actual: Floats | None = None
    expected: Floats | None = None
    claims: Floats | None = None

    def take(self, groups: Codes) -> "Totals":
        return Totals(self.exposure[groups], *(None if each is None else each[groups] for each in self[1:]))


@dataclass
class Outcomes:
    """Each row's exposure and, where they are known, its actual and expected totals."""

    exposure: Floats
    actual: Floats | None = None
    expected: Floats | None = None

    def totals(self, codes: Codes, size: int) -> Totals:
        """A row whose code is negative belongs to no group."""

        def summed(values: Floats) -> Floats:
            return np.bincount(np.maximum(codes, -1) + 1, values, size + 1)[1:].astype(float)

        if self.actual is None or self.expected is None:
            return Totals(summed(self.exposure))
        return Totals(*map(summed, (self.exposure, self.actual, self.expected, (self.actual != 0) * 1.0)))


class Performance(Outcomes):
    """Measures of fit. `per_unit` says that the model was of a rate weighted by exposure, not of totals."""

    actual: Floats
    expected: Floats

    def __init__(self, exposure: Floats, actual: Floats, expected: Floats, family: Family, *, per_unit: bool) -> None:
        super().__init__(exposure, actual, expected)
        self.family, self.weights = family, family.weights_from(exposure) if per_unit else np.ones_like(exposure)
        # Single precision makes equal rates tie in every ranking, though their divisions differ in the last bits.
        self.ranks = np.unique((expected / exposure).astype(np.float32), return_inverse=True)[1]

    def deviances(self, expected: Floats | None = None) -> Floats:
        """Each row's part of the deviance."""
        return self.family.deviances(self.actual, self.expected if expected is None else expected, self.weights)

    def deviance(self, expected: Floats | None = None) -> float:
        """NaN where the family cannot give the data, such as a Gamma loss of 0."""
        total = float(self.deviances(expected).sum())
        return total if np.isfinite(total) else np.nan

    def deviance_explained(self) -> float:
        """The share of deviance removed, against charging every unit of exposure the same."""
        flat = self.deviance(self.exposure * (self.actual.sum() / self.exposure.sum()))
        return 1 - self.deviance() / flat if flat else np.nan

    @cached_property
    def lorenz(self) -> tuple[Floats, Floats]:
        """Cumulative shares of exposure and of actual, from the lowest predicted rate to the highest."""
        exposure, actual = (np.append(0, np.bincount(self.ranks, x).cumsum()) for x in (self.exposure, self.actual))
        return exposure / exposure[-1], actual / (actual[-1] or np.nan)

    def gini(self) -> float:
        exposure, actual = self.lorenz
        return float(1 - 2 * trapezoid(actual, exposure))

    def groups(self, count: int) -> Codes:
        """Each row's group, of about equal exposure and in order of predicted rate. Equal rates stay together."""
        shares = self.lorenz[0]
        groups = np.minimum((shares[1:] + shares[:-1]) / 2 * count, count - 1).astype(np.intp)
        return np.unique(groups, return_inverse=True)[1][self.ranks]

    def lift(self, count: int = 10) -> Totals:
        """Totals for groups of about equal exposure, in order of predicted rate."""
        groups = self.groups(count)
        return self.totals(groups, int(groups.max()) + 1)

    def residuals(self, count: int = 200) -> tuple[Floats, Floats]:
        """Each group's predicted rate and standardized residual. Single policies' residuals show only stripes."""
        groups = self.groups(count)
        with np.errstate(all="ignore"):
            variance = self.weights * self.family.variance(self.expected / self.weights)
            misses = self.actual - self.expected
            dispersion = np.mean(np.square(misses) / variance)
            residuals = np.bincount(groups, misses) / np.sqrt(dispersion * np.bincount(groups, variance))
        return np.bincount(groups, self.expected) / np.bincount(groups, self.exposure), residuals
