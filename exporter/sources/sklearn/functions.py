"""`FunctionTransformer`: arithmetic is traced, and any other function of levels is worked out for each."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import Inexact
from exporter.expressions import Expression, build
from exporter.sources.level_functions import holds_codes, level_rows, tabulated
from exporter.sources.numpy_functions import Recorded, Recorder, Recording, data_column, recorded
from exporter.sources.sklearn.tracing import Basis, Column, Formula, Lookup, Trace, Value
from rating_engine.plan.expressions.syntax import names

_FORMS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "frame": pd.DataFrame.copy,
    "array": pd.DataFrame.to_numpy,
    "series": lambda rows: rows.iloc[:, 0],
}
_MAX_COMBINATIONS = 100_000  # of the levels of a function's columns


def apply(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """It is also what "passthrough" becomes."""
    if step.func is None:
        return values
    function = partial(step.func, **(step.kw_args or {}))
    labels = list(getattr(step, "feature_names_in_", ()))
    # A ColumnTransformer passes a Series where it is given one name that is not in a list.
    form = "frame" if labels else "array" if hasattr(step, "n_features_in_") else "series"
    try:
        if all(_has_levels(trace, value) for value in values):
            with suppress(_Crossed):
                return _by_level(trace, function, values, labels, form)
        return _traced(trace, function, values, labels)
    except Inexact as error:
        if all(_has_levels(trace, value, codes=True) for value in values):
            with suppress(_Crossed, Inexact):
                return _by_level(trace, function, values, labels, form)
        raise Inexact(
            f"its function does more to {', '.join(list(dict.fromkeys(one.label for one in values))[:5])} than "
            f"arithmetic and choices on each row: {error.cause}",
            "Compute the column before the pipeline, so that it becomes an input of the plan",
        ) from error


def _has_levels(trace: Trace, value: Value, codes: bool = False) -> bool:
    if isinstance(value, Column):
        return not trace.inputs.is_numeric(value.column) or (codes and holds_codes(trace.inputs.data[value.column]))
    with suppress(Inexact):
        return isinstance(trace.number(value), Lookup)
    return False


def _traced(trace: Trace, function: Any, values: list[Value], labels: list[Any]) -> list[Value]:
    recording = Recording(trace.inputs)

    def given(value: Value) -> Recorded:
        if isinstance(value, Column) and value.fill is None:
            return data_column(value.column, value)
        if isinstance(value, Column) and value.marker is None:
            return Recorded(column=value.column, fill=value.fill, origin=value)
        if isinstance(number := trace.number(value), Formula):
            kind: Any = getattr(number.of, "type", "number")
            return Recorded(Expression(number.of, kind), nullable=number.nullable, origin=value)
        return Recorded(_as_formula(recording, number), origin=value)

    def taken(part: Recorded) -> Value:
        if part.origin is not None:
            origin: Value = part.origin
            return origin
        if part.formula is None:
            return Column(str(part.column), part.column, part.fill)
        label = ":".join(str(trace.inputs.column(name)) for name in sorted(names(part.formula)))
        formula = build("indicator", part.formula) if part.formula.type == "boolean" else part.formula
        return Formula(label or "constant", formula, part.nullable)

    return list(map(taken, recorded(function, Recorder(recording, list(map(given, values)), labels)).parts))


def _as_formula(recording: Recording, value: Lookup) -> Expression | None:
    """A dummy, for arithmetic beside other columns. Any other table has no formula."""
    axis = value.basis.axis
    if not axis.levels or not axis.of.isidentifier() or axis.size != len(axis.levels.values):
        return None
    column = recording.inputs.column(axis.of)
    if recording.inputs.is_numeric(column) or {*value.values.tolist()} != {0, 1}:
        return None
    recording.inputs.compared(column, axis.levels.values)
    marked = list(itertools.compress(axis.levels.values, value.values))
    return build("indicator", recording.formula(recording.is_among(data_column(column), marked)))


class _Crossed(Exception):
    """One of a function's results depends on more than one of its columns."""


def _by_level(trace: Trace, function: Any, values: list[Value], labels: list[Any], form: str) -> list[Value]:
    tables = [_as_table(trace, value) for value in values]
    bases = list(dict.fromkeys(table.basis for table, _ in tables))
    shape = [basis.axis.size for basis in bases]
    if math.prod(shape) > _MAX_COMBINATIONS:
        raise _Crossed
    places = np.indices(shape).reshape(len(bases), -1)
    columns = [rows.iloc[places[bases.index(table.basis)]].reset_index(drop=True) for table, rows in tables]
    frame = pd.concat(columns, axis="columns", keys=labels or range(len(values)))
    answers = tabulated(lambda rows: function(_FORMS[form](rows)), frame)

    outputs: list[Value] = []
    for answer in answers.T:
        for number, basis in enumerate(bases):
            cells = np.moveaxis(answer.reshape(shape), number, 0).reshape(shape[number], -1)
            if (cells == cells[:, :1]).all():
                outputs.append(Lookup(basis.label, basis, _typed(cells[:, 0])))
                break
        else:
            raise _Crossed
    return outputs


def _typed(answers: Any) -> Any:
    own = np.array([np.nan if answer is None else answer for answer in answers], dtype=object)
    return own if not all(isinstance(answer, Real | np.bool_) for answer in own) else own.astype(float)


def _as_table(trace: Trace, value: Value) -> tuple[Lookup, pd.Series]:
    """A value by level, and what the function is given for each."""
    if not isinstance(value, Column):
        table = trace.number(value)
        assert isinstance(table, Lookup)
        return table, pd.Series(table.values)
    rows = level_rows(trace.inputs.data[value.column])
    axis = trace.inputs.levels(value.column, rows.dropna(), missing="coefficient" if rows.isna().any() else "error")
    if value.fill is not None:
        rows = rows.astype(object).mask(rows.isna() if value.marker is None else rows == value.marker, value.fill)
    return Lookup(value.label, Basis(value.label, axis), rows.to_numpy()), rows
