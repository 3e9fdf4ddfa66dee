"""The parity rule: on the link scale, a difference of at most 1e-12 x max(1, the sum of absolute contributions)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rating_engine.parity.reference.links import inverse_link
from rating_engine.plan.schema import Model

PARITY = 1e-12
LINK_ULPS = 4  # two sound implementations of one inverse link may differ by this much


def source_precision(model: Model) -> float:
    """What stands for 1e-12 in a comparison with the model's own library, which may add in float32."""
    return max(PARITY, sum(forest.tolerance for forest in model.forests))


def link_tolerance(contributions: ArrayLike, precision: float = PARITY) -> Any:
    """How far two linear predictors may differ. The last axis runs over the intercept, offset and terms."""
    return np.maximum(precision, (precision * np.abs(contributions)).sum(axis=-1))


def response_tolerance(model: Model, contributions: ArrayLike, precision: float = PARITY) -> Any:
    """The same rule carried through the model's inverse link."""
    with np.errstate(all="ignore"):
        eta, slack = np.sum(contributions, axis=-1), link_tolerance(contributions, precision)
        value = inverse_link(model, eta)
        lower, upper = (np.abs(inverse_link(model, eta + sign * slack) - value) for sign in (-1, 1))
        kind = float if precision == PARITY else np.float32
        last_digit = np.spacing(np.abs(value).astype(kind))
        return np.fmax(lower, upper) + np.maximum(LINK_ULPS * last_digit, np.finfo(kind).tiny)
