"""Columns of Excel and JSON values, in which every cell has a type of its own."""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from types import NoneType
from typing import Any

import polars as pl

from rating_engine.batch.cells import ErrorCell, cell_text
from rating_engine.batch.fields import Field
from rating_engine.errors import Refusal
from rating_engine.plan.limits import MAX_INTEGER
from rating_engine.plan.values import READERS, TYPE_NAMES


def kept_type(types: Collection[type]) -> pl.DataType:
    """The one type that holds cells of all these types unchanged, or else text."""
    choices: list[tuple[set[type], pl.DataType]] = [
        ({str}, pl.String()),
        ({bool}, pl.Boolean()),
        ({int}, pl.Int64()),
        ({int, float}, pl.Float64()),
        ({date}, pl.Date()),
        ({datetime}, pl.Datetime()),
    ]
    return next((dtype for allowed, dtype in choices if set(types) - {NoneType} <= allowed), pl.String())


def cell_type(cell: Any) -> type:
    """A whole number too long for a double has no numeric type that is sure to hold it."""
    return str if type(cell) is int and abs(cell) > MAX_INTEGER else type(cell)


def kept_column(cells: Sequence[Any], dtype: pl.DataType) -> pl.Series:
    return pl.Series(map(_text, cells) if dtype == pl.String else cells, dtype=dtype, strict=False)


def input_column(cells: Sequence[Any], field: Field, faults: dict[int, Refusal], *, typed: bool) -> pl.Series:
    """Numbers if all the cells are, and otherwise text. A bad cell that would pass for good as text goes in `faults`.

    JSON is `typed` by its writer, so `true` is no text. Excel chooses a type for whatever is entered.
    """
    types = set(map(type, cells)) - {NoneType}
    if field.is_numeric and not field.stays_text and types <= {int, float} and _all_fit(cells, types):
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    if types <= {str}:
        return pl.Series(cells, dtype=pl.String)
    texts: list[str | None] = []
    for position, cell in enumerate(cells):
        try:
            texts.append(_input_text(cell, field, typed))
        except ValueError as error:
            texts.append(None)
            faults.setdefault(position, Refusal("wrong_type", field.name, str(error)))
    return pl.Series(texts, dtype=pl.String)


def _input_text(cell: Any, field: Field, typed: bool) -> str | None:
    """Text that reads as the cell's own value would. A ValueError says why there is none."""
    if cell is None or type(cell) is str:
        return cell
    is_number = type(cell) in (int, float)
    if is_number and field.is_numeric and not field.stays_text:
        return _without_mark(cell)
    if is_number and field.has_leading_zeros:
        raise ValueError(f"{cell_text(cell)} is a number, so it may have lost leading zeros; save it as text")
    try:
        if isinstance(cell, ErrorCell):
            raise ValueError
        if typed or field.kind != "text":
            READERS[field.kind](cell)
    except (ValueError, OverflowError):
        raise ValueError(f"{_text(cell)!s:.60} is not {TYPE_NAMES[field.kind]}") from None
    return _text(cell)


def _all_fit(cells: Iterable[Any], types: set[type]) -> bool:
    return int not in types or all(abs(cell) < 2**63 for cell in cells if type(cell) is int)


def _without_mark(number: float) -> str:
    """1.25 as `125e-2`, which reads the same under either decimal mark and so says nothing of the text beside it."""
    text = repr(number)
    if "." not in text:
        return text
    sign, digits, exponent = Decimal(text).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _text(cell: Any) -> str | None:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    return None if cell is None else cell_text(cell)
