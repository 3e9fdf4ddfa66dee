"""Each family's variance and deviance, for judging predictions without a fitting library."""

import numpy as np
from scipy.special import rel_entr, xlogy

from exporter.analysis.bases import Floats


def tweedie_deviance(y: Floats, mean: Floats, p: float) -> Floats:
    """Each row's, for the variance power `p`: 0 is normal, 1 Poisson and 2 gamma."""
    if p == 0:
        half = np.square(y - mean) / 2
    elif p == 1:
        half = xlogy(y, y / mean) - y + mean
    elif p == 2:
        half = np.log(mean / y) + y / mean - 1
    else:
        half = y ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
    return np.asarray(2 * half)


def unit_deviance(y: Floats, mean: Floats, power: float | None, theta: float | None = None) -> Floats:
    """For a Tweedie `power`, or a negative binomial's `theta`, or else the binomial.

    It is 0 where the mean has reached the actual at the end of its range, as in a level without claims.
    """
    with np.errstate(all="ignore"):
        if power is not None:
            deviance = tweedie_deviance(y, mean, power)
        elif theta:
            deviance = 2 * (rel_entr(y, mean) - rel_entr(y + theta, mean + theta))
        else:
            deviance = 2 * (rel_entr(y, mean) + rel_entr(1 - y, 1 - mean))
    return np.where(y == mean, 0.0, np.maximum(deviance, 0))


def variance(mean: Floats, power: float | None, theta: float | None = None) -> Floats:
    if power is not None:
        return mean**power
    return mean * (1 + mean / theta) if theta else mean * (1 - mean)
