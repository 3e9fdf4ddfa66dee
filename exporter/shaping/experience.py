"""What a model expects of each policy, beside what happened, and the variables that experience is split by."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exporter.errors import ExportError
from rating_engine.plan.analysis import Analysis
from rating_engine.plan.expressions import identifier
from rating_engine.plan.schema import Input, Model, Plan, Step
from rating_engine.plan.values import READERS, fold, is_missing, spell


def exposure_column(plan: Plan, model: Model | Step) -> str | None:
    """The column whose logarithm is the model's offset, if there is one."""
    match = re.fullmatch(r"log\((\w+)\)", model.offset if isinstance(model, Model) else "")
    return next((each.label for each in plan.inputs if match and each.name == match[1]), None)


def predicts_rate(plan: Plan, analysis: Analysis, model: Model | Step, exposure: str | None) -> bool:
    """Whether a prediction must be multiplied by the exposure to be compared with a policy's total."""
    read = {each.label for each in plan.inputs if each.name in analysis.inputs_of(model.name, model.each)}
    if exposure is None or exposure in read:
        return False
    if own := exposure_column(plan, model):
        raise ExportError(f"model {model.name!r} takes its exposure from column {own!r}, not {exposure!r}")
    return True


def require_per_policy(model: Model | Step) -> None:
    if model.each:
        raise ExportError(f"{model.name!r} is per item of {model.each}, but experience is per row of the data")


def input_for(column: pl.Series, taken: Sequence[str] = ()) -> Input:
    """An input that reads a column of the data, under a name that is not taken."""
    name = identifier(column.name)
    while name in taken:
        name += "_"
    dtype = column.dtype
    kind: Any = "integer" if dtype.is_integer() else "number" if dtype.is_numeric() else "text"
    kind = "boolean" if dtype == pl.Boolean else "date" if dtype.is_temporal() else kind
    return Input(name=name, type=kind, column="" if name == column.name else column.name)


def split_levels(column: pl.Series, kind: str, known: Sequence[str] = ()) -> tuple[list[str], NDArray[np.intp]]:
    """A column's levels in order, `known` ones first, and the index of each row's.

    Spellings that differ only in case or outer spaces are one level, as they are to the engine: the known spelling, or
    else the commonest.
    """
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    counts = column.rename("value").value_counts(name="rows").sort(["rows", "value"], descending=[True, False])
    exact = set(known)
    spellings = {fold(level): level for level in known}
    found = {}
    for value in counts["value"]:
        try:
            if is_missing(value) or value != value:
                raise ValueError("is missing")
            text = spell(READERS[kind](value))
        except ValueError as error:
            row = column.to_list().index(value) if value == value else int(column.is_nan().arg_max() or 0)
            raise ExportError(f"column {column.name!r}, row {row + 1}: the value {error}") from None
        found[value] = text if text in exact else spellings.setdefault(fold(text), text.strip())
    new = sorted(set(found.values()) - exact, key=READERS[kind])
    padded = {level.lstrip("0"): level for level in known if level.isdecimal() and level.startswith("0")}
    if lost := [level for level in new if level in padded]:
        raise ExportError(f"column {column.name!r} has {lost[0]} where the plan has {padded[lost[0]]}: read it as text")
    index = {level: place for place, level in enumerate([*known, *new])}
    codes = column.replace_strict(counts["value"], [index[level] for level in found.values()], return_dtype=pl.Int64)
    return list(index), codes.to_numpy().astype(np.intp)
