"""The exposure or offset given beside a formula. Libraries leave it out of `predict` without a word."""

import re
from contextlib import suppress
from types import EllipsisType

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from exporter.errors import ExportError
from exporter.expressions import build, total
from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import Inputs
from rating_engine.errors import RatingError
from rating_engine.parity.tolerance import PARITY
from rating_engine.plan.expressions.syntax import ExpressionError, identifier, names, rename
from rating_engine.plan.plans import Plan


def columns_named(exposure: str | EllipsisType | None, offset: str | None) -> list[str]:
    """Those that may be in the data for the offset's sake, without being features."""
    columns = [str(part) for part in (exposure, offset) if isinstance(part, str)]
    with suppress(ExpressionError):  # it is then a column's name, or is refused with the offset's other checks
        columns += names(str(offset or 0))
    return columns


def outside_offset(fitted: Fitted, exposure: str | EllipsisType | None, offset: str | None) -> str:
    """The expression for what the caller named, checked against whatever the library remembers."""
    inputs, library = fitted.inputs, fitted.source.library
    parts: list[str] = []
    if exposure is not None and exposure is not ...:
        if not isinstance(exposure, str):
            raise ExportError(f"exposure= takes the name of a column, not a {type(exposure).__name__}")
        parts.append(build("log", inputs.number(exposure)))
    if offset is not None:
        parts.append(_read_offset(offset, inputs))
    expression = total(*parts)
    if expression and fitted.check_offset:
        fitted.check_offset(inputs.evaluate(expression, inputs.data), offset is None)

    if isinstance(fitted.outside_offset, tuple):
        _compare_with_remembered(expression, inputs, *fitted.outside_offset)
    elif fitted.outside_offset == "impossible" and expression and fitted.link != "log":
        raise ExportError(
            f"this {library} model takes no offset, and under its {fitted.link} link one would not scale the answer; "
            "leave out exposure= and offset=, and multiply by the exposure in a step"
        )
    elif fitted.outside_offset == "forgotten" and not expression and exposure is ...:
        raise ExportError(
            f"{library} does not remember whether the model was fitted with an offset; name it with "
            'exposure="column" or offset="expression", or state that there was none with exposure=None'
        )
    return expression


def _read_offset(offset: str, inputs: Inputs) -> str:
    if isinstance(offset, Plan):
        raise ExportError("give the plan whose prediction was the offset as on_top_of=")
    if not isinstance(offset, str):
        raise ExportError(f'offset= takes an expression such as "log(exposure)", not a {type(offset).__name__}')
    if offset in inputs.data.columns:
        return inputs.number(offset)
    if prefix := re.search(r"\b(np|numpy|math)\.", offset):
        plain = offset.replace(prefix[0], "")
        raise ExportError(f"offset={offset!r} is Python, and a plan's functions take no prefix: write {plain!r}")
    columns = {identifier(str(column)): column for column in inputs.data.columns}
    try:
        read = {name: name if name in inputs.data.columns else columns.get(name, name) for name in names(offset)}
        expression = rename(offset, {name: inputs.operand(column) for name, column in read.items()})
        inputs.evaluate(expression, inputs.data.head(1))
    except RatingError as error:
        raise ExportError(f"offset={offset!r} cannot be used: {error}") from None
    return expression


def _compare_with_remembered(expression: str, inputs: Inputs, rows: pd.DataFrame, offsets: ArrayLike | None) -> None:
    remembered = np.zeros(len(rows)) if offsets is None else np.asarray(offsets, dtype=float)
    if not expression:
        if remembered.any():
            raise ExportError(f"the model was fitted with an exposure or offset; {_advice(rows, remembered)}")
        return
    if absent := [column for name in names(expression) if (column := inputs.column(name)) not in rows]:
        raise ExportError(
            f"column {absent[0]!r} is not among the rows that the model was fitted on; pass those as data"
        )
    named = inputs.evaluate(expression, rows)
    # Rows that a sample lacks have no value. A float32 column's logarithm was taken in float32.
    narrow = any(rows[inputs.column(name)].dtype == np.float32 for name in names(expression))
    precision = 1e-6 if narrow else PARITY
    wrong = np.flatnonzero(~np.isclose(named, remembered, rtol=precision, atol=precision) & ~np.isnan(named))
    if not wrong.size and not np.isnan(named).all():
        return
    if offsets is None:
        raise ExportError(
            f"the model was fitted without an exposure or offset, so {expression} would change its answers"
        )
    row = wrong[0] if wrong.size else 0
    raise ExportError(
        f"the offset {expression} is not the one that the model was fitted with: at training row {rows.index[row]} it "
        f"is {named[row]:.12g}, not {remembered[row]:.12g}; {_advice(rows, remembered)}"
    )


def _advice(rows: pd.DataFrame, remembered: ArrayLike) -> str:
    for column, values in rows.select_dtypes("number").items():
        for argument, wanted in (("exposure", np.exp(remembered)), ("offset", remembered)):
            if np.allclose(values.astype(float), wanted, rtol=PARITY, atol=0):
                return f"column {column!r} matches it, so pass {argument}={column!r}"
    return 'name it with exposure="column" or offset="expression"'
