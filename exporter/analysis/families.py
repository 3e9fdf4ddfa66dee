"""The distribution and link that a model is refitted with, in glum's terms."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import glum
import numpy as np
from scipy import optimize, special, stats

from exporter.analysis.bases import Floats
from exporter.analysis.deviance import unit_deviance, variance
from exporter.analysis.experience import POWERS, variance_power
from exporter.errors import ExportError
from rating_engine.plan.schema import Model

CHOICES = (
    "poisson, quasipoisson, gamma, tweedie(POWER), binomial, quasibinomial, negative_binomial(THETA), gaussian or "
    "inverse_gaussian"
)
_NAMES = {0.0: "Gaussian", 1.0: "Poisson", 2.0: "Gamma", 3.0: "inverse Gaussian"}
_OTHER_NAMES = {"negbin": "negativebinomial", "igauss": "inversegaussian", "logit": "binomial", "probit": "binomial"}
# For each link to a probability: its distribution in SciPy, and the logarithmic derivative of that one's density.
_PROBABILITIES: dict[str, tuple[Any, Callable[[Floats], Floats]]] = {
    "probit": (stats.norm, np.negative),
    "cloglog": (stats.gumbel_l, lambda eta: -np.expm1(eta)),
    "loglog": (stats.gumbel_r, lambda eta: np.expm1(-eta)),
    "cauchit": (stats.cauchy, lambda eta: -2 * eta / (1 + eta**2)),
}


class _ProbabilityLink(glum.Link):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        self.distribution, self.slope = _PROBABILITIES[name]

    def link(self, mu: Floats) -> Any:
        return self.distribution.ppf(mu)

    def derivative(self, mu: Floats) -> Any:
        return 1 / self.inverse_derivative(self.link(mu))

    def inverse(self, lin_pred: Floats) -> Any:
        return self.distribution.cdf(lin_pred).clip(1e-15, 1 - 1e-15)

    def inverse_derivative(self, lin_pred: Floats) -> Any:
        return self.distribution.pdf(lin_pred).clip(1e-15)

    def inverse_derivative2(self, lin_pred: Floats) -> Any:
        return self.slope(lin_pred) * self.inverse_derivative(lin_pred)


def link_of(model: Model) -> Any:
    if model.link == "power":
        return glum.TweedieLink(1 - (model.power or 0))
    own = {"log": glum.LogLink, "identity": glum.IdentityLink, "logit": glum.LogitLink}
    return own[model.link]() if model.link in own else _ProbabilityLink(model.link)


@dataclass(frozen=True)
class Family:
    """`tweedie` takes in every variance that is a power of the mean. A negative binomial's is mean + mean² / theta."""

    kind: str
    power: float | None = None
    theta: float | None = None
    quasi: bool = False

    @classmethod
    def of(cls, model: Model, named: str | None = None, *, are_counts: bool = False) -> "Family":
        """The family named, or else the one that the model was fitted with, or else the one that is evident."""
        source = model.source
        text = named or (source.family if source else "")
        evident = {"log": "poisson" if are_counts else "", "identity": "gaussian", "power": ""}
        text = text or evident.get(model.link, "binomial")
        if not text:
            raise ExportError(f"the plan does not say which family {model.name!r} was fitted with: name {CHOICES}")
        word = re.sub("[^a-z]", "", text.lower().partition("(")[0])
        word = _OTHER_NAMES.get(word, word)
        given = re.fullmatch(r".*\((?:\w+ *= *)?(\d+\.?\d*(?:e-?\d+)?)\)", text.strip())
        number, quasi = float(given[1]) if given else None, word.startswith("quasi")
        if word.removeprefix("quasi") == "binomial":
            return cls("binomial", quasi=quasi)
        details = source.details if source else {}
        if word == "negativebinomial" and number != 0 and (named or details.get("variance") != "nb1"):
            recorded = None if named and number else details.get("theta")
            return cls("negative binomial", theta=float(recorded) if recorded else number)
        power = number if word == "tweedie" else POWERS.get(word.removeprefix("quasi"))
        if not named and (recorded_power := variance_power(model)) is not None:
            power = recorded_power
        if power is None or power < 0 or 0 < power < 1:
            raise ExportError(f"model {model.name!r} cannot be refitted with the family {text!r}: name {CHOICES}")
        return cls("tweedie", power, quasi=power == 1 and (quasi or word == "tweedie"))

    @property
    def name(self) -> str:
        if self.power is not None:
            return "quasi-" * self.quasi + _NAMES.get(self.power, f"Tweedie ({self.power:g})")
        return "quasi-" * self.quasi + self.kind + (f" (theta {self.theta:.4g})" if self.theta else "")

    @property
    def of_counts(self) -> bool:
        return self.power in (None, 1)

    @property
    def has_dispersion(self) -> bool:
        """Whether the dispersion is estimated. Otherwise it is 1."""
        return self.quasi or not self.of_counts

    @property
    def distribution(self) -> Any:
        if self.kind == "binomial":
            return glum.BinomialDistribution()
        if self.power is None:
            return glum.NegativeBinomialDistribution(1 / (self.theta or 1))
        own = {0.0: glum.NormalDistribution, 1.0: glum.PoissonDistribution, 2.0: glum.GammaDistribution}
        own[3.0] = glum.InverseGaussianDistribution
        return own[self.power]() if self.power in own else glum.TweedieDistribution(self.power)

    def variance(self, mean: Floats) -> Floats:
        return variance(mean, self.power, self.theta)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return unit_deviance(y, mean, self.power, self.theta)

    def log_likelihood(self, y: Floats, mean: Floats, weights: Floats, dispersion: float) -> float:
        """Of means of `weights` observations each. NaN for a family that has no density to work it out from."""
        p, theta, precision = self.power, self.theta, weights / dispersion
        if self.quasi or (p is not None and p > 2 and p != 3):
            return np.nan
        if p is not None and 1 < p < 2:
            # glum takes one dispersion for all rows. A Tweedie variable times c has c^(2 - p) times the dispersion.
            scale, open_ = weights ** (1 / (2 - p)), mean > 0
            scaled = self.distribution.log_likelihood((y * scale)[open_], (mean * scale)[open_], dispersion=dispersion)
            return float(scaled + np.log(scale[y > 0]).sum())
        # The rest are the likelihood of a perfect fit, less half the deviance.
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
