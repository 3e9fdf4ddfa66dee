"""The distributions that models are fitted with and judged by: their names, variances, deviances and likelihoods."""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from exporter.analysis.bases import Floats
from exporter.errors import ExportError
from rating_engine.plan.schema import Model, Step

CHOICES = (
    "poisson, quasipoisson, gamma, tweedie(POWER), binomial, quasibinomial, negative_binomial(THETA), gaussian or "
    "inverse_gaussian"
)
_NAMES = {0.0: "Gaussian", 1.0: "Poisson", 2.0: "Gamma", 3.0: "inverse Gaussian"}
_POWERS = {"gaussian": 0.0, "poisson": 1.0, "gamma": 2.0, "inversegaussian": 3.0}
_OTHER_NAMES = {"negbin": "negativebinomial", "igauss": "inversegaussian", "normal": "gaussian"}
_OTHER_NAMES |= dict.fromkeys(("logit", "probit"), "binomial")


@dataclass(frozen=True)
class Family:
    """`tweedie` takes in every variance that is a power of the mean. A negative binomial's is mean + mean² / theta."""

    kind: str
    power: float | None = None
    theta: float | None = None
    quasi: bool = False

    @classmethod
    def named(cls, text: str) -> "Family":
        if not (family := cls._read(text)):
            raise ExportError(f"there is no family {text!r}: the family is {CHOICES}. A POWER is 0, or 1 or more")
        return family

    @classmethod
    def fitted(cls, part: Model | Step) -> "Family | None":
        """The family that a model was fitted with, if the plan records it and it is one of these."""
        if not isinstance(part, Model) or not (source := part.source) or source.details.get("variance") == "nb1":
            return None
        family, theta = cls._read(source.family, source.variance_power), source.details.get("theta")
        return (
            replace(family, theta=float(theta)) if family and family.kind == "negative binomial" and theta else family
        )

    @classmethod
    def of(cls, part: Model | Step) -> "Family":
        """The family to judge predictions by: the one that was fitted, or else the usual one for the link."""
        if (fitted := cls.fitted(part)) and not fitted.lacks_theta:
            return replace(fitted, quasi=False)
        link = part.link if isinstance(part, Model) else "log"
        return cls.named({"log": "poisson", "identity": "gaussian", "power": "gaussian"}.get(link, "binomial"))

    @classmethod
    def _read(cls, text: str, power: float | None = None) -> "Family | None":
        word = re.sub("[^a-z]", "", text.lower().partition("(")[0])
        word = _OTHER_NAMES.get(word, word)
        given = re.fullmatch(r".*\( *(?:\w+ *= *)?(\d+\.?\d*(?:e-?\d+)?) *\)", text.strip())
        number, quasi = float(given[1]) if given else None, word.startswith("quasi")
        if word.removeprefix("quasi") == "binomial":
            return cls("binomial", quasi=quasi)
        if word == "negativebinomial":
            return None if number == 0 else cls("negative binomial", theta=number)
        if power is None:
            power = number if word == "tweedie" else _POWERS.get(word.removeprefix("quasi"))
        if power is None or power < 0 or 0 < power < 1:
            return None
        return cls("tweedie", power, quasi=power == 1 and (quasi or word == "tweedie"))

    @property
    def lacks_theta(self) -> bool:
        return self.kind == "negative binomial" and not self.theta

    @property
    def name(self) -> str:
        if self.power is not None:
            return "quasi-" * self.quasi + _NAMES.get(self.power, f"Tweedie ({self.power:g})")
        return "quasi-" * self.quasi + self.kind + (f" (theta {self.theta:.4g})" if self.theta else "")

    @property
    def title(self) -> str:
        """The name, to start a sentence or a heading."""
        return self.name[0].upper() + self.name[1:]

    @property
    def of_counts(self) -> bool:
        return self.power in (None, 1)

    @property
    def has_dispersion(self) -> bool:
        """Whether the dispersion is estimated. Otherwise it is 1."""
        return self.quasi or not self.of_counts

    def cannot_give(self, actual: Floats) -> NDArray[np.bool_]:
        """Which actuals are too low for the family."""
        return actual <= 0 if (self.power or 0) >= 2 else (actual < 0) & (self.power != 0)

    def variance(self, mean: Floats) -> Floats:
        if self.power is not None:
            return mean**self.power
        return mean * (1 + mean / self.theta) if self.theta else mean * (1 - mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        """It is 0 where the mean has reached the actual at the end of its range, as in a level without claims."""
        p, theta = self.power, self.theta
        with np.errstate(all="ignore"):
            if theta:
                half = special.rel_entr(y, mean) - special.rel_entr(y + theta, mean + theta)
            elif p is None:
                half = special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean)
            elif p == 0:
                half = np.square(y - mean) / 2
            elif p == 1:
                half = special.xlogy(y, y / mean) - y + mean
            elif p == 2:
                half = np.log(mean / y) + y / mean - 1
            else:
                half = y ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
        return np.where(y == mean, 0.0, np.maximum(2 * half, 0))

    def deviances(self, actual: Floats, expected: Floats, weights: Floats) -> Floats:
        """Each row's, as a rate per unit of weight. A negative binomial's is of the count itself."""
        weights = self.weights_from(weights)
        parts = weights * self.unit_deviance(actual / weights, expected / weights)
        return np.where((expected < 0) & (self.power != 0), np.nan, parts)

    def weights_from(self, exposure: Floats) -> Floats:
        return np.ones_like(exposure) if self.theta else exposure

    def log_likelihood(self, y: Floats, mean: Floats, weights: Floats, dispersion: float) -> float:
        """Of means of `weights` observations each. NaN for a family whose density has no closed form."""
        p, theta, precision = self.power, self.theta, weights / dispersion
        if self.quasi or p not in (None, 0, 1, 2, 3):
            return np.nan
        # It is the likelihood of a perfect fit, less half the deviance.
        if theta:
            ways = special.gammaln(y + theta) - special.gammaln(theta) - special.gammaln(y + 1)
            best = weights * (ways + special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta))
        elif p is None:
            hits, misses = weights * y, weights * (1 - y)
            best = special.gammaln(weights + 1) - special.gammaln(hits + 1) - special.gammaln(misses + 1)
            best += special.xlogy(hits, y) + special.xlogy(misses, 1 - y)
        elif p == 1:
            whole = is_whole(y)  # then the weights are not exposures, and count each row that many times
            counts, times = (y[y > 0], weights[y > 0]) if whole else ((y * weights)[y > 0], 1)
            best = times * (special.xlogy(counts, counts) - counts - special.gammaln(counts + 1))
        elif p == 2:
            best = precision * (np.log(precision) - 1) - special.gammaln(precision) - np.log(y)
        else:
            best = -np.log(2 * np.pi * y**p / precision) / 2
        return float(best.sum() - (precision * self.unit_deviance(y, mean)).sum() / 2)

    def with_theta_from(self, y: Floats, mean: Floats, weights: Floats) -> "Family":
        """The negative binomial that is likeliest at these means."""

        def loss(log_theta: float) -> float:
            return -replace(self, theta=np.exp(log_theta)).log_likelihood(y, mean, weights, 1)

        found = optimize.minimize_scalar(loss, bounds=(-8, 12), method="bounded", options={"xatol": 1e-8})
        return replace(self, theta=float(np.exp(found.x)))


def is_whole(values: Floats) -> bool:
    """Allows for single precision."""
    return bool((np.abs(values - values.round()) <= 1e-6 * np.abs(values)).all())
