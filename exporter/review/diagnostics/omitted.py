"""Actual against expected by variables that a model does not use, and what each would add to it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from exporter.analysis.refitting import Fit
from exporter.review.diagnostics.significance import PRECISION, deviance_test
from exporter.review.performance import Z_95
from exporter.review.segments import column_factor

MOST_LEVELS = 40
BANDS = 10


def omitted_variables(fit: Fit, columns: Sequence[str], levels: int = MOST_LEVELS) -> pl.DataFrame:
    """The expected totals are the plan's own. `lower` and `upper` bound the ratios that chance gives 19 times in 20."""
    sample = fit.design.sample
    mean = sample.link.inverse(sample.predictor)
    variance = fit.dispersion * np.square(sample.volume) * sample.family.variance(mean) / sample.weights
    frames = []
    for name in columns:
        factor = column_factor(sample.column(name), sample.exposure, min(BANDS, levels), levels, pooled=True)
        wider = fit.design.with_factors({f"column {name}": factor.codes}, fit).fit(precision=PRECISION)
        test = deviance_test(wider, fit, wider)
        actual, expected = factor.totals(sample.response * sample.volume), factor.totals(mean * sample.volume)
        with np.errstate(all="ignore"):
            ratio, margin = actual / expected, Z_95 * np.sqrt(factor.totals(variance)) / np.abs(expected)
        by_level = {
            "level": factor.labels,
            "exposure": factor.totals(sample.exposure),
            "actual": actual,
            "expected": expected,
            "ratio": ratio,
            "lower": (1 - margin).clip(-np.inf if sample.family.power == 0 else 0),
            "upper": 1 + margin,
        }
        frames.append(pl.DataFrame({"variable": name, **by_level, **test._asdict()}))
    return pl.concat(frames).with_columns(pl.col("df").cast(pl.Int64)).fill_nan(None)
