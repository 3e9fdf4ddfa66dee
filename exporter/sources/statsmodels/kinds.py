"""The link, family and fit statistics of each kind of statsmodels model."""

import math
import re
import warnings
from typing import Any

import statsmodels
from statsmodels.genmod.families import links

from exporter.errors import ExportError
from rating_engine.plan.schema import Link, Source

# By exact class: a subclass, such as a zero-inflated Poisson, predicts something else.
WITH_FAMILY = ("GLM", "GLMGam", "GEE", "PoissonBayesMixedGLM", "BinomialBayesMixedGLM")
COUNTS = ("Poisson", "NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson")
LINEAR = ("OLS", "WLS", "GLS", "RLM", "QuantReg", "MixedLM")
_OWN_LINKS: dict[str, Link] = {
    **dict.fromkeys(COUNTS, "log"),
    **dict.fromkeys(LINEAR, "identity"),
    "Logit": "logit",
    "Probit": "probit",
}
# Also by exact class: Probit, Cauchy, CLogLog and LogLog are all subclasses of Logit.
_LINKS: dict[type, Link] = {
    links.Log: "log",
    links.Identity: "identity",
    links.Logit: "logit",
    links.Probit: "probit",
    links.CLogLog: "cloglog",
    links.LogLog: "loglog",
    links.Cauchy: "cauchit",
}
_POWER_LINKS = (links.Power, links.InversePower, links.InverseSquared, links.Sqrt)
_FAMILIES = {"Logit": "Binomial", "Probit": "Binomial"} | dict.fromkeys(("OLS", "WLS", "GLS", "MixedLM"), "Gaussian")
VARIANCE_POWERS = {"Gaussian": 0.0, "Poisson": 1.0, "Gamma": 2.0, "InverseGaussian": 3.0}


def link_of(model: Any) -> tuple[Link, float | None]:
    """The link, and its power if it has one."""
    kind = type(model).__name__
    if kind in _OWN_LINKS:
        return _OWN_LINKS[kind], None
    if kind not in WITH_FAMILY:
        raise ExportError(
            f"statsmodels' {kind} cannot be exported, since a plan's model is one link over one linear predictor; "
            f"the models that can are {', '.join((*WITH_FAMILY, *_OWN_LINKS))}"
        )
    link = model.family.link
    if type(link) in _POWER_LINKS:
        return ("identity", None) if link.power == 1 else ("power", float(link.power))
    if type(link) not in _LINKS:
        known = ", ".join(known.__name__ for known in (*_LINKS, *_POWER_LINKS))
        raise ExportError(f"the {type(link).__name__} link cannot be exported; refit with one of {known}")
    return _LINKS[type(link)], None


def source_of(results: Any, intercept_error: float | None) -> Source:
    model = results.model
    kind = type(model).__name__
    family = type(model.family).__name__ if kind in WITH_FAMILY else _FAMILIES.get(kind, kind)
    formula = getattr(model, "formula", None) or getattr(model, "formula_linear", "")
    response, details = _response(model, family)
    return Source(
        library="statsmodels",
        version=statsmodels.__version__,
        formula=formula if isinstance(formula, str) else "",
        family=family,
        variance_power=float(model.family.var_power) if family == "Tweedie" else VARIANCE_POWERS.get(family),
        response=response,
        deviance=_statistic(results, "ssr" if kind in ("OLS", "WLS", "GLS") else "deviance"),
        aic=_statistic(results, "aic"),
        intercept_standard_error=intercept_error,
        details={"model": kind, **details},
    )


def _response(model: Any, family: str) -> tuple[str, dict[str, str]]:
    """Of two columns, a binomial models the first: for text or booleans, the class that sorts first."""
    names = model.endog_names
    first = str(names if isinstance(names, str) else names[0])
    if family == "Binomial" and (coded := re.fullmatch(r"(.+?)\[(.*)\]", first)):
        return coded[1], {"probability_of": coded[2]}
    if isinstance(names, str):
        return names, {}
    return "", {"probability_of": first} if family == "Binomial" else {}


def _statistic(results: Any, name: str) -> float | None:
    """Regularized fits have none, and some models have NaN."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = float(getattr(results, name))
    except (AttributeError, NotImplementedError, TypeError):
        return None
    return value if math.isfinite(value) else None
