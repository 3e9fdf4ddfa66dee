"""The plan's inputs, and the way between the library's columns and the engine's."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from rating_engine.plan.expressions import identifier
from rating_engine.plan.schema import AbsentRule, Axis, Input, Levels, ScalarType
from rating_engine.plan.values import READERS, is_missing, spell


@dataclass
class _Use:
    """How the model reads one column."""

    name: str
    continuous: bool = False
    level_type: ScalarType | None = None
    levels: dict[str, Any] = field(default_factory=dict)  # the library's own value, by canonical string
    declared: dict[str, Any] = field(default_factory=dict)

    @property
    def type(self) -> ScalarType:
        return "number" if self.continuous or not self.level_type else self.level_type


class Inputs:
    """Collects inputs as a source names the columns that it reads. Each method may be called more than once."""

    def __init__(self, data: pd.DataFrame) -> None:
        if repeated := list(data.columns[data.columns.duplicated()]):
            raise ExportError(f"the data has more than one column called {repeated[0]!r}")
        self.data = data
        self._uses: dict[Hashable, _Use] = {}

    def number(self, column: Hashable) -> str:
        """The name, for expressions, of a column used in arithmetic. A boolean column stays a boolean."""
        use, values = self._use(column), self.data[column]
        if pd.api.types.is_bool_dtype(values):
            use.level_type = "boolean"
        elif pd.api.types.is_numeric_dtype(values.cat.categories if values.dtype == "category" else values):
            use.continuous = True
        else:
            raise ExportError(f"the model uses column {column!r} as a number, but in the data it is {values.dtype}")
        return use.name

    def levels(
        self, column: Hashable, levels: Iterable[Any], unseen: AbsentRule = "error", missing: AbsentRule = "error"
    ) -> Axis:
        """An axis over a column's levels, given as the library holds them and in its order, without any null."""
        use, levels = self._use(column), list(levels)
        use.level_type = level_type(levels)
        spelled = [spell_level(level, use.level_type) for level in levels]
        if len(set(spelled)) < len(spelled):
            repeated = pd.Series(spelled).mode()[0]
            raise ExportError(f"column {column!r} has two levels that are both written {repeated!r}; recode one")
        if any(map(is_missing, spelled)):
            raise ExportError(f"column {column!r} has a blank level, which a plan reads as missing; give it a name")
        use.levels.update(zip(spelled, levels, strict=True))
        if missing == "coefficient":
            self.declare(column, optional=True)
        return Axis(of=use.name, levels=Levels(values=tuple(spelled), unseen=unseen), missing=missing)

    def closed(self, column: Hashable, levels: Iterable[Any] | None = None) -> str:
        """The name of a column used in a comparison. Any value but these levels, or else the data's, is refused."""
        use = self._use(column)
        self.levels(column, self.data[column].dropna().unique().tolist() if levels is None else levels)
        return self.declare(column, values=tuple(sorted(use.levels)))

    def declare(self, column: Hashable, **fields: Any) -> str:
        """Sets fields of the column's `Input`, such as `optional=True`, `default="3.5"` or `min=0.0`."""
        use = self._use(column)
        use.declared.update(fields)
        return use.name

    def _use(self, column: Hashable) -> _Use:
        if column not in self._uses:
            if column not in self.data.columns:
                raise ExportError(f"the model reads column {column!r}, which is not in the data")
            name = identifier(str(column))
            taken = {use.name for use in self._uses.values()}
            while name in taken or (name != column and name in self.data.columns):
                name += "_"
            self._uses[column] = _Use(name)
        return self._uses[column]

    def build(self) -> tuple[Input, ...]:
        """The inputs in the data's order, each number with its range in the data."""
        inputs = []
        for column in self.data.columns:
            if use := self._uses.get(column):
                fields = {"name": use.name, "type": use.type, "column": "" if use.name == column else str(column)}
                if use.continuous:
                    values = self.data[column].astype(float).to_numpy()
                    if (values := values[np.isfinite(values)]).size:
                        fields |= {"fitted_min": values.min().item(), "fitted_max": values.max().item()}
                inputs.append(Input(**{**fields, **use.declared}))
        return tuple(inputs)

    def for_engine(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The library's rows as the engine reads them."""
        columns = {}
        for column, use in self._uses.items():
            values = frame[column].reset_index(drop=True)
            if use.type == "text":
                codes, distinct = pd.factorize(values)
                texts = pd.Series([spell_level(value, "text") for value in distinct] + [None], dtype="str")
                values = texts.take(codes).reset_index(drop=True)
            elif values.dtype == "category":
                values = pd.Series(np.asarray(values))
            columns[str(column)] = values
        return pd.DataFrame(columns or {"": np.zeros(len(frame))}, copy=False)

    def widened(self) -> pd.DataFrame:
        """The data with narrow floats made float64, on which parity is defined."""
        narrow = [column for column, use in self._uses.items() if use.continuous]
        return self.data.astype({column: float for column in narrow if self.data[column].dtype in ("f2", "f4")})

    def for_library(self, policies: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
        """Made-up policies as a frame like the data. Columns that the model ignores repeat the first row."""
        frame = self.data.iloc[np.zeros(len(policies), dtype=int)].reset_index(drop=True)
        for column, use in self._uses.items():
            frame[column] = _library_column([policy.get(str(column)) for policy in policies], use, frame[column].dtype)
        return frame


def level_type(levels: Sequence[Any]) -> ScalarType:
    """The input type that holds these levels. A mixture is text."""
    kinds = {type(level) for level in levels}
    if kinds <= {bool, np.bool_}:
        return "boolean"
    if all(issubclass(kind, Real) and kind is not bool for kind in kinds):
        return "integer" if all(issubclass(kind, Integral) for kind in kinds) else "number"
    if all(issubclass(kind, date) for kind in kinds) and all(pd.Timestamp(day).normalize() == day for day in levels):
        return "date"
    return "date" if kinds == {date} else "text"


def spell_level(level: Any, kind: ScalarType) -> str:
    return str(level) if kind == "text" else spell(level)


def _library_column(values: list[Any], use: _Use, dtype: Any) -> pd.Series:
    if use.continuous and not use.levels:
        return pd.Series(values, dtype=float)
    read = READERS[use.type]
    own = {value: use.levels.get(spell(read(value)), read(value)) for value in set(values) - {None}}
    column = pd.Series([own.get(value) for value in values], dtype=object)
    if isinstance(dtype, pd.CategoricalDtype):
        known = dtype.categories.tolist()
        added = list(set(own.values()) - set(known))
        return column.astype(pd.CategoricalDtype([*known, *added], dtype.ordered) if added else dtype)
    if dtype.kind in "iuf":
        whole = dtype.kind != "f" and None not in values and all(float(value).is_integer() for value in own.values())
        return column.astype("int64" if whole else float)
    return column if None in values and dtype.kind == "b" else column.astype(dtype)
