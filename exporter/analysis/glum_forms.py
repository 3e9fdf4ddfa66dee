"""A model's link and family as glum's objects. Only a refit needs these, so only it needs glum."""

from collections.abc import Callable
from typing import Any

import glum
import numpy as np
from scipy import stats

from exporter.analysis.bases import Floats
from exporter.analysis.families import Family
from rating_engine.plan.schema import Model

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


def distribution_of(family: Family) -> Any:
    if family.kind == "binomial":
        return glum.BinomialDistribution()
    if family.power is None:
        return glum.NegativeBinomialDistribution(1 / (family.theta or 1))
    own = {0.0: glum.NormalDistribution, 1.0: glum.PoissonDistribution, 2.0: glum.GammaDistribution}
    own[3.0] = glum.InverseGaussianDistribution
    return own[family.power]() if family.power in own else glum.TweedieDistribution(family.power)


def log_likelihood(family: Family, y: Floats, mean: Floats, weights: Floats, dispersion: float) -> float:
    """`Family.log_likelihood`, and also a compound Poisson Tweedie's, whose density is a series that glum sums."""
    if not 1 < (power := family.power or 0) < 2:
        return family.log_likelihood(y, mean, weights, dispersion)
    # glum takes one dispersion for all rows. A Tweedie variable times c has c^(2 - p) times the dispersion.
    scale, live = weights ** (1 / (2 - power)), mean > 0
    scaled = distribution_of(family).log_likelihood((y * scale)[live], (mean * scale)[live], dispersion=dispersion)
    return float(scaled + np.log(scale[y > 0]).sum())
