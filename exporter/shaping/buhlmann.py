"""The arithmetic of credibility: the blend, and Bühlmann-Straub's estimate of K."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exporter.analysis.bases import Floats
from exporter.errors import ExportError, ShapingWarning

NO_WEIGHT = 5e-4  # a Z that prints as 0.000


class Structure(NamedTuple):
    """Bühlmann-Straub's structure parameters. K is infinite where the levels differ no more than chance would make."""

    k: float
    process_variance: float
    variance_of_means: float
    grand_mean: float


def weight_of(exposure: Floats, k: float) -> Floats:
    """Z = E / (E + K); without exposure, 0."""
    if not k >= 0:
        raise ExportError(f"k must be 0 or more, not {k!r}")
    return np.asarray(np.divide(exposure, exposure + k, out=np.zeros_like(exposure), where=exposure > 0))


def five_digits(value: float) -> str:
    """Written out, as `616,140` and not `6.1614e+05`."""
    return f"{float(f'{value:.5g}'):,.15g}"


def k_text(k: float, unit: str = "") -> str:
    return "K is infinite" if k == math.inf else f"K = {five_digits(k)}{unit}"


def warn_of_no_weight(variable: str) -> str:
    """Every Z is 0, which is the estimate's true answer but seldom what was hoped for. Gives the warning's words."""
    text = (
        f"The levels of {variable} differ no more than chance would make them, so their own experience gets no weight. "
        "If a few large losses may hide a real difference, cap them, use claim counts, or give k."
    )
    warnings.warn(text, ShapingWarning, stacklevel=4)
    return text


def credibility_weight(indicated: ArrayLike, exposure: ArrayLike, k: float, complement: ArrayLike = 1.0) -> Floats:
    """Z * indicated + (1 - Z) * complement, where Z = E / (E + K). A level without exposure needs no indication."""
    refuse_misaligned(indicated=indicated, exposure=exposure, complement=complement)
    own, volume, rest = _arrays(indicated=indicated, exposure=exposure, complement=complement)
    if not (np.isfinite(volume) & (volume >= 0)).all():
        raise ExportError("every exposure must be a number of 0 or more")
    z = weight_of(volume, k)
    own = np.where(z > 0, own, 0.0)
    if not (np.isfinite(own).all() and np.isfinite(rest).all()):
        raise ExportError("every complement, and every indication that has exposure, must be a finite number")
    return z * own + (1 - z) * rest


def buhlmann_straub(ratios: ArrayLike, weights: ArrayLike, levels: ArrayLike) -> Structure:
    """The unbiased estimators, from one observation per entry: a ratio, its exposure and its level."""
    refuse_misaligned(ratios=ratios, weights=weights, levels=levels)
    x, w = _arrays(ratios=ratios, weights=weights)
    labels = np.asarray(levels)
    if labels.shape != x.shape or not (np.isfinite(w) & (w >= 0)).all() or not np.isfinite(x[w > 0]).all():
        raise ExportError("each observation needs a finite ratio, a weight of 0 or more and a level")
    x, level, w = x[w > 0], np.unique(labels[w > 0], return_inverse=True)[1], w[w > 0]
    volume = np.bincount(level, w)
    if not 2 <= len(volume) < len(x):
        raise ExportError("estimating K takes two or more levels, and more than one row in some of them: give k")
    means, total = np.bincount(level, w * x) / volume, volume.sum()
    grand_mean = float(volume @ means / total)
    within = float(w @ np.square(x - means[level]) / (len(x) - len(volume)))
    spread = volume @ np.square(means - grand_mean) - (len(volume) - 1) * within
    between = max(float(spread / (total - volume @ volume / total)), 0.0)
    return Structure(within / between if between else math.inf, within, between, grand_mean)


def refuse_misaligned(**named: ArrayLike) -> None:
    """Entries are paired by position, which would give one level another's exposure if pandas ordered them apart."""
    indexes: dict[str, Any] = {name: getattr(values, "index", None) for name, values in named.items()}
    labelled = [(name, index) for name, index in indexes.items() if hasattr(index, "equals")]
    for name, index in labelled[1:]:
        if not index.equals(labelled[0][1]):
            raise ExportError(f"{labelled[0][0]} and {name} differ in their labels or their order; reindex one")


def _arrays(**named: ArrayLike) -> list[Floats]:
    try:
        return list(np.broadcast_arrays(*(np.asarray(values, dtype=float) for values in named.values())))
    except ValueError:
        raise ExportError(f"{', '.join(named)} must be numbers, in arrays of one length") from None
