"""Tells a column of rates, such as frequencies or average claims, from the column of totals that is wanted."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import linregress

from exporter.analysis.bases import Floats
from exporter.errors import ExportError

CHANCE = 4  # standard errors by which a book's figure may differ from a model's without a reason


def rates_refusal(column: str, exposure: str | None) -> ExportError:
    return ExportError(
        f"{column} holds rates, not totals: it has been divided by {exposure!r}. Name the column of each row's total "
        "claims or losses"
    )


def are_rates(actual: Floats, exposure: Floats, expected: Floats | None = None) -> bool:
    """Whether the actuals were divided by the exposures. Being far from what is expected is no proof by itself.

    Without a model's expected totals to bear it out, the pattern in the actuals must be plainer.
    """
    claims = (actual > 0) & (exposure > 0)
    if len(np.unique(exposure[claims])) < 2:
        return False
    rates, volume = actual[claims], exposure[claims]
    totals = rates * volume
    as_totals, as_rates = (0.0, 0.0) if expected is None else _misses(actual, exposure, expected)
    is_borne_out = as_rates < as_totals / 2
    # Frequencies turn back into whole numbers of claims.
    if _are_whole(totals).all() and not _are_whole(rates).all():
        fractions = np.unique(volume[~_are_whole(rates) & ~_are_whole(volume)])
        if len(fractions) >= 3 or is_borne_out:
            return True
    with np.errstate(all="ignore"):
        per_unit = np.log(rates if expected is None else totals / expected[claims])
    if not ((is_borne_out or expected is None) and len(rates) >= 10 and np.isfinite(per_unit).all()):
        return False
    # A row's total grows with its exposure to the power 1 if every row has claims, and 0 if few do. For a rate the
    # power is one less.
    growth = linregress(np.log(volume), per_unit)
    of_totals = float(claims.sum() > 0.9 * np.count_nonzero(exposure))
    return bool(growth.slope < of_totals - max(0.5 if is_borne_out else 0.75, CHANCE * growth.stderr))


def are_averages(actual: Floats, counts: Floats, expected: Floats) -> bool:
    """Whether a severity's totals were divided by their counts. Most counts are 1, so that takes a finer test."""
    claims = (actual > 0) & (counts > 0) & (expected > 0)
    ratios, volume = actual[claims] / expected[claims], counts[claims]
    if len(volume) < 10 or np.ptp(volume) == 0:
        return False
    # On the data that it was fitted to, a Gamma model's ratios have a mean of exactly 1.
    as_totals, as_averages = (abs(np.average(each, weights=volume) - 1) for each in (ratios, ratios * volume))
    if as_averages < min(1e-5, as_totals / 100):
        return True
    line = linregress(np.log(volume), np.log(ratios))
    return bool(as_averages < as_totals and line.slope < -max(0.25, 3 * line.stderr))


def _misses(actual: Floats, exposure: Floats, expected: Floats) -> Floats:
    """How far the book's total is from the expected one, if the actuals are totals and if they are rates."""
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(np.log(np.array([actual.sum(), actual @ exposure]) / expected.sum())))


def _are_whole(values: Floats) -> NDArray[np.bool_]:
    """To within what a file's rounding of a rate would leave."""
    return np.asarray(np.abs(values - values.round()) <= np.minimum(1e-3 * values, 0.01))
