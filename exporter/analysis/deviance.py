"""The deviance of the Tweedie families, for judging predictions without a fitting library."""

import numpy as np
from scipy.special import xlogy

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
