"""Inverse links, on one linear predictor or an array of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from rating_engine.plan.schema import Model

_INVERSES: dict[str, Callable[[Any], Any]] = {
    "log": np.exp,
    "identity": np.asarray,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "loglog": lambda eta: np.exp(-np.exp(-eta)),
    "cauchit": lambda eta: np.arctan2(1, -eta) / np.pi,  # 1/2 + atan(eta)/pi, without the cancellation
}


def inverse_link(model: Model, eta: Any) -> Any:
    """NaN or an infinity where the link has no answer."""
    with np.errstate(all="ignore"):
        if model.link == "power":
            assert model.power is not None
            return np.power(eta, 1 / model.power)
        return _INVERSES[model.link](eta)
