"""Signs that a column was changed under its old name before the fit, for libraries that keep no matrix."""

import math
from collections.abc import Hashable, Mapping
from itertools import chain

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.inputs import ENOUGH_ROWS, has_many_values

_TIMES = 5  # no weights or sample move a mean by this factor, and a change of units usually does
_SAME, _APART = 1e-10, 1e-4  # standard deviations, between two means
_SPREAD = math.log(1e4)  # of rates, between the 5th and 95th percentiles of a book
_REMEDY = "If it was rescaled before the fit, pass the matrix as design=, or the rescaled columns as data"


def refuse_other_means(data: pd.DataFrame, means: Mapping[Hashable, float]) -> None:
    """`means` are those that the fit saw."""
    measures = _measures(data, means)
    _refuse_changed_columns(data, measures, means)
    for column, values in measures.items():
        mean, fitted = values.mean(), means[column]
        if abs(mean) <= 6 * values.sem():
            continue  # a column about zero has no size to compare
        if values.min() < 0 < values.max() and abs(fitted - mean) < values.std() / 2:
            continue  # weights can move the mean of a centred column by any factor
        if fitted / mean < 1 / _TIMES or (fitted / mean > _TIMES and abs(fitted) > values.abs().max()):
            raise ExportError(
                f"column {column!r} has a mean of {mean:.4g} in the data, but had {fitted:.4g} in the fit. {_REMEDY}"
            )


def _refuse_changed_columns(
    data: pd.DataFrame, measures: Mapping[Hashable, pd.Series], means: Mapping[Hashable, float]
) -> None:
    """One mean that agrees to the last digits shows the fit's own rows and weights. Then all the others must agree."""
    if len(measures) < 2:
        return
    columns, fitted = pd.DataFrame(measures), np.array([means[column] for column in measures])
    matrix, spreads = columns.to_numpy(), columns.std().to_numpy()
    held = (own.to_numpy(float, na_value=np.nan) for _, own in data.items() if pd.api.types.is_numeric_dtype(own))
    for weights in (one for one in chain([np.ones(len(data))], held) if (one >= 0).all() and 0 < one.sum() < math.inf):
        found = weights @ matrix / weights.sum()
        gaps = abs(found - fitted) / spreads
        # A column that was centred, or is spread evenly as in a grid of cells, may have the same mean on other rows.
        witnesses = columns.loc[:, (gaps < _SAME) & (abs(fitted) > _APART * spreads)]
        if (gaps > _APART).any() and (witnesses.skew().abs() > _APART).any():
            at = int(np.nanargmax(gaps))
            raise ExportError(
                f"column {columns.columns[at]!r} has a mean of {found[at]:.6g} in the data, but had {fitted[at]:.6g} "
                "in the fit, on the same rows. If it was capped or rescaled before the fit, pass the changed columns "
                "as data, or the matrix as design="
            )


def refuse_wild_slopes(
    data: pd.DataFrame, slopes: Mapping[Hashable, float], remedy: str = f"{_REMEDY}. If it was not, design= shows that"
) -> None:
    """For a model under a log link, whose coefficients make no sense in the data's units."""
    effects = {column: values * slopes[column] for column, values in _measures(data, slopes).items()}
    if effects and (spread := _spread(pd.DataFrame(effects).sum(axis=1, skipna=False))) > _SPREAD:
        column = max(effects, key=lambda one: _spread(effects[one]))
        raise ExportError(
            f"on the data, the model's rates differ by a factor of 10^{spread / math.log(10):.0f}, mostly through "
            f"column {column!r}. {remedy}"
        )


def are_wild(rates: pd.Series) -> bool:
    return _spread(pd.Series(np.log(rates.clip(1e-300, 1e300)))) > _SPREAD


def _measures(data: pd.DataFrame, columns: Mapping[Hashable, float]) -> dict[Hashable, pd.Series]:
    """The numeric columns that are not flags, if there are rows enough to judge them by."""
    held = (column for column in columns if column in data.columns and pd.api.types.is_numeric_dtype(data[column]))
    found = {column: pd.Series(data[column].to_numpy(float, na_value=np.nan)) for column in held}
    return {column: own for column, own in found.items() if own.count() >= ENOUGH_ROWS and has_many_values(own)}


def _spread(effects: pd.Series) -> float:
    return float(effects.quantile(0.95) - effects.quantile(0.05))
