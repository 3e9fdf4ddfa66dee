"""`pd.qcut`, and `pd.cut` with a count, held to the edges that they found in fitting.

pandas finds the edges afresh for each batch, so a library can only be compared with a plan once they are held.
"""

import inspect
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd


def fixed_cut(function: Any, values: Any, *args: Any, **keywords: Any) -> dict[str, Any]:
    """The arguments with which `pd.cut` bands any values as this call bands these."""
    given = inspect.signature(function).bind(values, *args, **keywords).arguments
    if function is pd.cut and np.ndim(given["bins"]):
        return dict(list(given.items())[1:])
    bands, edges = function(values, *args, **{**keywords, "retbins": True})
    labels = False if given.get("labels") is False else pd.Categorical(bands).categories
    return {"bins": edges, "labels": labels, "right": given.get("right", True), "include_lowest": function is pd.qcut}


class FittedBins:
    """Stands in for pandas in a formula. Its calls come in the same order each time that the formula is worked out."""

    def __init__(self) -> None:
        self._cuts: list[dict[str, Any]] = []

    def learn(self, work_out: Callable[[dict[str, Any]], Any]) -> None:
        def learning(function: Any, values: Any, *args: Any, **keywords: Any) -> Any:
            self._cuts.append(fixed_cut(function, values, *args, **keywords))
            return pd.cut(values, **self._cuts[-1])

        work_out(_names(learning))

    def names(self) -> dict[str, Any]:
        """What the formula's names stand for, in one working."""
        calls = count()
        held = _names(lambda _, values, *args, **keywords: pd.cut(values, **self._cuts[next(calls)]))
        return held if self._cuts else {}


def _names(cut: Callable[..., Any]) -> dict[str, Any]:
    functions = {"cut": partial(cut, pd.cut), "qcut": partial(cut, pd.qcut)}
    module = type(pd)("pandas")
    vars(module).update(vars(pd) | functions)
    return {"pd": module, "pandas": module, "qcut": functions["qcut"]}
