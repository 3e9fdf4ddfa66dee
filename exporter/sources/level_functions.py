"""A user's function of levels alone, which a plan holds as its answer for each level."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from exporter.errors import Inexact

_TRIED_ALONE = 20  # levels
_MAX_CODES = 50


def holds_codes(values: pd.Series) -> bool:
    """Whether a column of numbers may be taken as levels, for a function that is not arithmetic."""
    return values.dtype == "category" or (values.dtype.kind in "iub" and values.nunique() <= _MAX_CODES)


def level_rows(values: pd.Series) -> pd.Series:
    """One row for each level, and last one for a missing value if there is any."""
    levels = values.dropna().drop_duplicates().sort_values(key=lambda own: own.astype(str))
    return pd.concat([levels, values[values.isna()].head(1)], ignore_index=True)


def tabulated(function: Callable[[Any], Any], levels: Any) -> NDArray[np.object_]:
    """A row of answers for each row of `levels`, a Series or a frame. Other rows must make no difference."""

    def answers(places: Any) -> NDArray[np.object_]:
        rows = levels.iloc[places].reset_index(drop=True)
        table: NDArray[np.object_] = np.array(pd.DataFrame(function(rows)), dtype=object).reshape(len(rows), -1)
        table[pd.isna(table)] = None
        return table

    count = len(levels)
    alone = np.unique(np.linspace(0, count - 1, _TRIED_ALONE, dtype=int))[:, None]
    try:
        table = answers(np.arange(count))
        same = all(np.array_equal(answers(own), table[own]) for own in ([*reversed(range(count)), 0, 0], *alone))
    except Exception as error:  # the user's function may fail in any way
        raise Inexact(f"it does not give an answer for each level on its own ({type(error).__name__})") from error
    if not same:
        raise Inexact("it makes a policy's price depend on the rows that are priced with it")
    return table
