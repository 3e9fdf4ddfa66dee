"""The columns of glmnet's matrix, traced back by their names to the columns of the caller's data."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from rating_engine.plan.values import spell

Part = tuple[str, str]  # a variable, and for a dummy its level
_REMEDY = "pass the matrix itself as data=, or no data, and callers then send its columns"


def variables_behind(names: list[str], data: pd.DataFrame) -> dict[str, Any]:
    """The arguments of R's `name_variables`."""
    dummies = _dummies(names, data)

    def part(text: str, name: str) -> Part:
        if text in data and pd.api.types.is_numeric_dtype(data[text]):
            return text, ""
        if len(found := dummies.get(text, set())) == 1:
            return next(iter(found))
        if not found and re.fullmatch(r"[\w.]+\(.*\)", text):
            return text, ""
        raise ExportError(
            f"the matrix's column {name!r} is neither a number in the data nor a dummy of one level there; "
            f"give rows with every level, or {_REMEDY}"
        )

    columns = [
        [part(text.replace("`", ""), name) for text in ([name] if name in data or name in dummies else name.split(":"))]
        for name in names
    ]
    coded = defaultdict(set)
    for variable, level in (one for parts in columns for one in parts if one[1]):
        coded[variable].add(level)
    levels = {variable: _levels(data[variable]) for variable in coded}
    for variable, own in levels.items():
        if len(uncoded := [level for level in own if level not in coded[variable]]) > 1:
            raise ExportError(
                f"levels {uncoded[0]!r} and {uncoded[1]!r} of {variable!r} both have no column in the matrix, and only "
                f"one can be the base; give only rows with levels that were fitted, or {_REMEDY}"
            )
    # model.matrix names a product's parts in the order in which the formula first has them.
    order = list(dict.fromkeys(variable for parts in columns for variable, _ in parts))
    columns = [sorted(parts, key=lambda one: order.index(one[0])) for parts in columns]
    products = dict.fromkeys(tuple(variable for variable, _ in parts) for parts in columns)
    return {
        "products": [np.array(product, dtype=object) for product in products],
        "calls": np.array([variable for variable in order if variable not in data], dtype=object),
        "xlevels": {variable: np.array(own, dtype=object) for variable, own in levels.items()},
        "own": np.array([":".join(map("".join, parts)) for parts in columns], dtype=object),
    }


def _levels(values: pd.Series) -> list[str]:
    return sorted(
        str(level).upper() if isinstance(level, bool) else spell(level) for level in set(values.dropna().tolist())
    )


def _dummies(names: list[str], data: pd.DataFrame) -> dict[str, set[Part]]:
    """What each name could stand for, as model.matrix and the usual packages for dummies write them."""
    found = defaultdict(set)
    for column in data.columns:
        if isinstance(column, str) and any(column in name and name != column for name in names):
            for level in _levels(data[column]):
                for start in (column, f"{column}_", f"{column}.", f"factor({column})", f"as.factor({column})"):
                    for name in (start + level, re.sub(r"[^\w.]", ".", start + level)):
                        found[name].add((column, level))
    return found
