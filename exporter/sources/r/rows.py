"""The rows on which an R model is verified, and their way back to R."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from rating_engine.plan.values import spell


@dataclass(frozen=True)
class Rows:
    data: pd.DataFrame
    columns: list[str]  # those that the formula reads
    # The training rows, where the file holds all their columns, with the value fitted to each.
    training: pd.DataFrame | None
    fitted: Any
    characters: list[str]
    # The training rows that had any weight, in the columns that the file holds, and the response of each.
    weighted: pd.DataFrame
    responses: Any
    size: int | None  # of the training data, if the caller gave rows that might be all of it
    made_up: list[str]  # the columns of `data` that say nothing of the training rows

    @classmethod
    def read(cls, kept: dict[str, Any], given: pd.DataFrame | None) -> Self:
        """From what the file remembers, and the caller's data if there is any."""
        if kept["unusable"]:
            raise ExportError(
                f"the formula reads {kept['unusable'][0]!r}, which is a matrix, a date or a table; "
                "make it plain columns of numbers or factors, and refit"
            )
        whole, summaries = dict(kept["columns"] or {}), dict(kept["summaries"] or {})
        remembered = summaries | whole
        data = given
        offered = remembered if data is None else data
        # A vector that was saved with the fit is a column after all if the data has one of its name.
        constants = set(kept["constants"]) - {name for name in kept["vectors"] if name in offered}
        columns = [name for name in kept["wanted"] if name in remembered or name not in constants]
        if absent := [name for name in columns if name not in offered]:
            raise ExportError(
                f"the formula reads {absent[0]!r}, which {'the file' if data is None else 'the data'} does not hold; "
                f"if it is a column, pass rows with it as data= (--data); if it is fixed, pass "
                f"constants={{{absent[0]!r}: ...}} (--constant)"
            )
        complete = bool(columns) and all(name in whole for name in columns)
        training = pd.DataFrame({name: whole[name] for name in columns}) if complete else None
        if data is not None:
            data = data.assign(**{name: _like(data[name], remembered.get(name)) for name in columns})
        elif (data := training) is None:
            data = _from_summaries({name: remembered[name] for name in columns}, whole)
        size = None if given is None or kept["fitted"] is None else len(kept["fitted"])
        known = pd.DataFrame({name: whole[name] for name in columns if name in whole})
        counted = kept["weights"] > 0 if len(kept["weights"]) == len(known) else np.ones(len(known), bool)
        responses = kept["responses"][counted] if len(kept["responses"]) == len(known) else None
        made_up = (kept["made_up"] or []) if given is None else []
        characters = kept["characters"] or []
        return cls(data, columns, training, kept["fitted"], characters, known[counted], responses, size, made_up)

    def for_r(self, frame: pd.DataFrame, whole: Collection[str]) -> dict[str, Any]:
        """The arguments of R's `predict`."""
        rows = {name: _for_r(frame[name], name in whole) for name in self.columns}
        characters = np.array([name for name in self.characters if name in rows], dtype=object)
        return {"rows": rows or {"row": np.zeros(len(frame))}, "characters": characters}


def _like(values: pd.Series, remembered: Any) -> pd.Series:
    """The caller's column as R had it: a factor of digits is often read back as numbers."""
    if isinstance(remembered, pd.Categorical) or not pd.api.types.is_numeric_dtype(values):
        factor = values.astype("category")
        if remembered is not None and not isinstance(remembered, pd.Categorical):
            return pd.Series(np.asarray(factor), values.index)
        known = [] if remembered is None else remembered.categories.tolist()
        labels = [spell(level) for level in factor.cat.categories]
        labels = [label.upper() if values.dtype == bool and label not in known else label for label in labels]
        return factor.cat.rename_categories(labels).cat.set_categories(list(dict.fromkeys(known + labels)))
    return values


def _from_summaries(columns: dict[str, Any], whole: Collection[str]) -> pd.DataFrame:
    """Of a column that it only saw transformed, mgcv keeps the levels, or the least, middle and greatest values."""
    cycles = {
        name: pd.Categorical(values.categories, values.categories)
        if isinstance(values, pd.Categorical) and name not in whole
        else values
        for name, values in columns.items()
    }
    rows = np.arange(max(map(len, cycles.values()), default=1))
    return pd.DataFrame({name: values[rows % len(values)] for name, values in cycles.items()}, index=rows)


def _for_r(values: pd.Series, whole: bool) -> Any:
    if values.dtype == "category":
        return values.array
    if pd.api.types.infer_dtype(values) == "boolean":
        return values.astype("boolean").array
    numbers = values.to_numpy(float, na_value=np.nan)
    return numbers.astype(np.int32) if whole and ((numbers % 1 == 0) & (np.abs(numbers) < 2**31)).all() else numbers
