"""How well predictions match experience: lift, Gini, deviance and residuals."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.integrate import trapezoid

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.deviance import unit_deviance, variance
from exporter.analysis.experience import POWERS, variance_power
from exporter.errors import ExportError
from rating_engine.plan.schema import Model, Step


class Totals(NamedTuple):
    """Sums for each group of rows. `claims` counts the rows whose actual is not 0."""

    exposure: Floats
    actual: Floats | None = None
    expected: Floats | None = None
    claims: Floats | None = None

    def take(self, groups: Codes) -> "Totals":
        return Totals(self.exposure[groups], *(None if each is None else each[groups] for each in self[1:]))


class Family(NamedTuple):
    """A Tweedie variance power, or None for the binomial."""

    name: str
    power: float | None

    @classmethod
    def of(cls, part: Model | Step) -> "Family":
        """The family that the model was fitted with; where the plan does not say, the usual one for its link."""
        link, power = (part.link, variance_power(part)) if isinstance(part, Model) else ("log", None)
        if link not in ("log", "identity", "power"):
            return cls("Binomial", None)
        return cls._of_power(float(link == "log") if power is None else power)

    @classmethod
    def named(cls, name: str) -> "Family":
        word = re.sub(r"[\s_]", "", name.lower())
        tweedie = re.fullmatch(r"tweedie\((0|[1-9](\.\d*)?)\)", word)
        if word == "binomial":
            return cls("Binomial", None)
        if not tweedie and word not in POWERS:
            choices = "poisson, gamma, tweedie(POWER), gaussian, inverse_gaussian or binomial"
            raise ExportError(f"the family is {choices}, with a power of 0 or from 1, not {name!r}")
        return cls._of_power(float(tweedie[1]) if tweedie else POWERS[word])

    @classmethod
    def _of_power(cls, power: float) -> "Family":
        return cls({0.0: "Normal", 1.0: "Poisson", 2.0: "Gamma"}.get(power, f"Tweedie ({power:g})"), power)

    def variance(self, mean: Floats) -> Floats:
        return variance(mean, self.power)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return unit_deviance(y, mean, self.power)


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
        self.family, self.weights = family, exposure if per_unit else np.ones_like(exposure)
        # Single precision makes equal rates tie in every ranking, though their divisions differ in the last bits.
        self.ranks = np.unique((expected / exposure).astype(np.float32), return_inverse=True)[1]

    def deviances(self, expected: Floats | None = None) -> Floats:
        """Each row's part of the deviance."""
        mean = (self.expected if expected is None else expected) / self.weights
        with np.errstate(all="ignore"):
            parts = self.weights * self.family.unit_deviance(self.actual / self.weights, mean)
        return np.where((mean < 0) & (self.family.power != 0), np.nan, parts)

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
