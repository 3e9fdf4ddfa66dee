"""The plan's inputs, and the way between the library's columns and the engine's."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import rating_engine
from exporter.errors import ExportError
from exporter.expressions import Expression, free_name
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import AbsentRule, Axis, Input, Levels, Model, ScalarType
from rating_engine.plan.values import READERS, fold, is_missing, spell

ENOUGH_ROWS = 30  # to judge whether a column is the one that was fitted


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
    """Collects inputs as a source names the columns that it reads. Each method may be called more than once.

    `training` is the rows that the model was fitted on, where the library keeps them: the data may be only a sample.
    """

    def __init__(self, data: pd.DataFrame, training: pd.DataFrame | None = None) -> None:
        if repeated := list(data.columns[data.columns.duplicated()]):
            raise ExportError(f"the data has more than one column called {repeated[0]!r}")
        if not len(data):
            raise ExportError("the data has no rows; give the training frame, or a sample of it")
        self.data, self._training = data, training
        self._uses: dict[Hashable, _Use] = {}
        self.made_up: set[Hashable] = set()  # columns whose values only stand in for data that was not given

    def number(self, column: Hashable) -> Expression:
        """The name, for expressions, of a column used in arithmetic. A boolean column stays a boolean."""
        use, values = self._use(column), self.data[column]
        if pd.api.types.is_bool_dtype(values):
            use.level_type = "boolean"
        elif self.is_numeric(column):
            use.continuous = True
        else:
            raise ExportError(f"the model uses column {column!r} as a number, but in the data it is {values.dtype}")
        return Expression(use.name, use.type)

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

    def compared(self, column: Hashable, levels: Iterable[Any] | None = None) -> Expression:
        """The name of a column used in a comparison. Any value but these levels, or else the data's, is refused.

        Otherwise text that the fit never saw would be priced as merely "not equal".
        """
        use = self._use(column)
        self.levels(column, self.distinct(column).tolist() if levels is None else levels)
        return Expression(self.declare(column, values=tuple(sorted(use.levels))), "text")

    def operand(self, column: Hashable) -> Expression:
        """The name of a column, whether it holds numbers or text."""
        return self.number(column) if column not in self.data or self.is_numeric(column) else self.compared(column)

    def declare(self, column: Hashable, **fields: Any) -> str:
        """Sets fields of the column's `Input`, such as `optional=True`, `default="3.5"` or `min=0.0`."""
        use = self._use(column)
        use.declared.update(fields)
        return use.name

    def type_of(self, column: Hashable) -> ScalarType:
        return self._use(column).type

    def keep_only(self, read: Container[str]) -> None:
        """Forgets the columns behind any other inputs, which the model turned out not to read."""
        self._uses = {column: use for column, use in self._uses.items() if use.name in read}

    def is_numeric(self, column: Hashable) -> bool:
        dtype = self.data[column].dtype
        return bool(pd.api.types.is_numeric_dtype(dtype.categories if dtype == "category" else dtype))

    def distinct(self, column: Hashable) -> pd.Series:
        """The values that a column held in fitting."""
        return self.fitted_values(column).dropna().drop_duplicates().sort_values(key=lambda values: values.astype(str))

    def seen(self, column: Hashable, levels: Iterable[Any]) -> list[Any]:
        """Those of the levels that some training row held, or all of them if the training rows are not known."""
        if self._training is None or column not in self._training.columns:
            return list(levels)
        held = set(self._training[column].unique())
        return [level for level in levels if level in held]

    def column(self, name: str) -> Hashable:
        """The column behind an input."""
        return next(column for column, use in self._uses.items() if use.name == name)

    def span(self, expression: str) -> tuple[float, float]:
        """The least and greatest values that an expression took in fitting."""
        if (values := self.in_training(expression)) is None:
            values = self.evaluate(expression, self.data)
        return float(np.nanmin(values)), float(np.nanmax(values))

    def in_training(self, expression: str) -> NDArray[np.float64] | None:
        """An expression on the training rows, if they are known."""
        if self._training is None or any(self.column(name) not in self._training for name in names(expression)):
            return None
        return self.evaluate(expression, self._training)

    def evaluate(self, expression: str, frame: pd.DataFrame) -> NDArray[np.float64]:
        """An expression on the library's rows, as a model would work it out; NaN where it has no value."""
        read = names(expression)
        model = Model(name="_".join(["value", *sorted(read)]), link="identity", offset=expression)
        plan = Plan(format_version=1, name="expression", inputs=self.build(read), models=(model,))
        scored = rating_engine.load(plan).score(self.for_engine(frame, read))
        return np.asarray(scored[model.name], dtype=float)

    def fitted_values(self, column: Hashable) -> pd.Series:
        return (self._training if self._training is not None and column in self._training else self.data)[column]

    def _use(self, column: Hashable) -> _Use:
        if column not in self._uses:
            if column not in self.data.columns:
                raise ExportError(f"the model reads column {column!r}, which is not in the data")
            others = set(self.data.columns) - {column}
            self._uses[column] = _Use(free_name(str(column), {use.name for use in self._uses.values()}, others))
        return self._uses[column]

    def build(self, only: Container[str] | None = None) -> tuple[Input, ...]:
        """The inputs in the data's order, each number with its fitted range."""
        inputs = []
        for column in self.data.columns:
            if (use := self._uses.get(column)) and (only is None or use.name in only):
                fields = dict(use.declared)
                if use.continuous:
                    values = self.fitted_values(column).astype(float).to_numpy()
                    if (values := values[np.isfinite(values)]).size:
                        fields = {"fitted_min": values.min().item(), "fitted_max": values.max().item(), **fields}
                inputs.append(column_input(use.name, column, use.type, **fields))
        return tuple(inputs)

    def for_engine(self, frame: pd.DataFrame, only: Container[str] | None = None) -> pd.DataFrame:
        """The library's rows for the engine. A narrow float becomes the double that equals it."""
        columns = {}
        for column, use in self._uses.items():
            if only is not None and use.name not in only:
                continue
            values = frame[column].reset_index(drop=True)
            if use.type == "text":
                codes, distinct = pd.factorize(values)
                texts = pd.array([spell_level(value, "text") for value in distinct], dtype="str")
                values = pd.Series(texts.take(codes, allow_fill=True))
            elif narrow_type(values):
                values = pd.Series(values.to_numpy(float, na_value=np.nan))
            elif values.dtype == "category":
                values = pd.Series(np.asarray(values))
            columns[str(column)] = values
        return pd.DataFrame(columns or {"": np.zeros(len(frame))}, copy=False)

    def widened(self) -> pd.DataFrame:
        """The data with narrow floats made float64, on which the library's arithmetic keeps every digit."""
        numbers = [column for column, use in self._uses.items() if use.continuous]
        return self.data.astype({column: float for column in numbers if narrow_type(self.data[column])})

    def for_library(self, policies: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
        """Made-up policies as a frame like the data. Columns that the model ignores repeat the first row."""
        frame = self.data.iloc[np.zeros(len(policies), dtype=int)].reset_index(drop=True)
        for column, use in self._uses.items():
            frame[column] = _library_column([policy.get(str(column)) for policy in policies], use, frame[column].dtype)
        return frame


def column_input(name: str, column: Hashable, kind: ScalarType, **fields: Any) -> Input:
    """An input that reads a column, and names it only if it is called something else."""
    return Input(**{"name": name, "type": kind, "column": "" if name == column else str(column), **fields})


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame from one, or from a Polars frame, an Arrow table, a dict of columns or a matrix."""
    try:
        return pd.DataFrame(data.to_pandas() if hasattr(data, "to_pandas") else data)
    except (TypeError, ValueError):
        raise ExportError(
            f"the data must be the training frame or a sample of it, not a {type(data).__name__}"
        ) from None


def has_many_values(column: pd.Series) -> bool:
    """More than a flag's two. The first rows usually show it, and counting a whole column's is slow."""
    return bool(column.head(100).nunique() > 2 or column.nunique() > 2)


def narrow_type(values: pd.Series) -> Any:
    """float32 or float16 if a column holds those, however pandas stores them; or else None."""
    dtype = values.cat.categories.dtype if values.dtype == "category" else values.dtype
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return dtype if isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8 else None


def level_type(levels: Sequence[Any]) -> ScalarType:
    """The input type that holds these levels. A mixture is text."""
    kinds = {type(level) for level in levels}
    if kinds <= {bool, np.bool_}:
        return "boolean"
    if bool not in kinds and all(issubclass(kind, Real) for kind in kinds):
        return "integer" if all(issubclass(kind, Integral) for kind in kinds) else "number"
    dates = all(issubclass(kind, date) for kind in kinds)
    return "date" if dates and all(pd.Timestamp(day).time() == time() for day in levels) else "text"


def spell_level(level: Any, kind: ScalarType) -> str:
    return str(level) if kind == "text" else spell(float(level) if isinstance(level, np.floating) else level)


def _library_column(values: list[Any], use: _Use, dtype: Any) -> pd.Series:
    if use.continuous and not use.levels:
        return pd.Series(values, dtype=float)
    read = READERS[use.type]
    # The engine also matches a level trimmed and case-folded, which the library would not.
    folded = {fold(spelled): level for spelled, level in use.levels.items()}
    own = {}
    for value in set(values) - {None}:
        spelled = spell(read(value))
        own[value] = use.levels.get(spelled, folded.get(fold(spelled), read(value)))
    column = pd.Series([own.get(value) for value in values], dtype=object)
    if isinstance(dtype, pd.CategoricalDtype):
        known = dtype.categories.tolist()
        added = list(set(own.values()) - set(known))
        return column.astype(pd.CategoricalDtype([*known, *added], dtype.ordered) if added else dtype)
    if dtype.kind in "iuf":
        whole = dtype.kind != "f" and None not in values and all(float(value).is_integer() for value in own.values())
        return column.astype("int64" if whole else float)
    return column if None in values and dtype.kind == "b" else column.astype(dtype)


def feature_columns(
    data: pd.DataFrame,
    names: Sequence[str] | None,
    count: int,
    features: Sequence[Hashable] | None,
    offset_columns: Sequence[Hashable] = (),
) -> list[Hashable]:
    """The columns in the model's order: by the `names` it remembers, the caller's `features`, or else by position.

    `offset_columns` are columns, such as the exposure, that may be in the data without being features.
    """
    if names is not None:
        if features is not None and list(features) != list(names):
            raise ExportError(f"features= differs from the columns that the model remembers: {list(names)}")
        features = names
    elif features is None:
        features = [column for column in data.columns if column not in offset_columns]
        if len(features) < count == len(data.columns):
            raise ExportError(
                f"the model was fitted on {count} unnamed columns, and the data has that many only with "
                f"{next(column for column in data.columns if column in offset_columns)!r}, which is for the offset; "
                "add the column that is lacking or, if this one was a feature too, name them all with features=[...]"
            )
    if len(features) != count:
        raise ExportError(
            f"the model was fitted on {count} unnamed columns, but was given {len(features)}; "
            "name them in the order of the fit with features=[...]"
        )
    return list(features)
