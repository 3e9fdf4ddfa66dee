"""The columns of glmnet's matrix, traced back by their names to the columns of the caller's data."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.fitted import Fitted
from exporter.sources.designs.units import are_wild, refuse_wild_slopes
from exporter.sources.r.rows import Rows
from exporter.sources.r.session import Session
from rating_engine.plan.values import spell

Part = tuple[str, str]  # a variable, and for a dummy its level
_REMEDY = "pass the matrix itself as data=, or no data, and callers then send its columns"
_SAME_DEVIANCE = 1e-4  # of the null deviance, which leaves room for rows that were rounded on their way from R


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
        "logicals": np.array([variable for variable in levels if data[variable].dtype.kind == "b"], dtype=object),
        "own": np.array([":".join(map("".join, parts)) for parts in columns], dtype=object),
    }


def refuse_other_matrix(r: Session, rows: Rows, described: dict[str, Any], fitted: Fitted, offset: str) -> None:
    """A name does not show that its column was rescaled, or is a contrast. `offset` is that of the fit."""
    data, deviances = rows.data, None
    if len(data) == described["matrix_rows"][0]:
        numbers = data.select_dtypes(["number", "bool"])
        columns = {str(name): values.to_numpy(float, na_value=np.nan) for name, values in numbers.items()}
        offsets = fitted.inputs.evaluate(offset, data) if offset else np.zeros(len(data))
        deviances = r.ask("deviances", offsets=offsets, columns=columns, **rows.for_r(data, ()))
    if deviances is not None:
        null, own, found = deviances
        if abs(found - own) > _SAME_DEVIANCE * null:
            raise ExportError(
                f"the data has the rows and response of the fit, but gives a deviance of {found:.6g} where glmnet had "
                f"{own:.6g}, so the matrix was not what its names say. If a column was changed, as by scale(), or a "
                f"factor had contrasts such as contr.sum, {_REMEDY}"
            )
    # A steep slope may be sound beside a square or a product, so the whole rate must be wild too.
    elif fitted.link == "log" and are_wild(pd.Series(fitted.predict(data, np.zeros(len(data))))):
        slopes = dict(zip(described["coefficient_names"], described["coefficients"], strict=True))
        refuse_wild_slopes(data, slopes, f"If it was rescaled before the fit, as by scale(), {_REMEDY}")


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
