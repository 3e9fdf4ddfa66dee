"""Comparisons that the doubles alone do not settle: those of ordinal fields, and those of floats."""

import math
from collections.abc import Sequence

from exporter.errors import ExportError
from exporter.sources.pmml.floats import Rounding, single
from exporter.sources.pmml.values import Value, Workspace, is_within
from rating_engine.plan.faults import shown
from rating_engine.plan.values import Interval

ORDERINGS = ("lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual")
_MIRRORED = dict(zip(ORDERINGS, (*ORDERINGS[2:], *ORDERINGS[:2]), strict=True))


def has_own_order(value: Value) -> bool:
    """Whether it is ordinal, in an order other than that of its numbers."""
    if value.type in ("number", "integer"):
        return list(value.order) != sorted(value.order, key=float)
    return bool(value.order)


def ranks(arguments: Sequence[Value], space: Workspace) -> list[Value]:
    """Each argument's place in the order that the file declares."""
    orders = {one.order for one in arguments if one.order}
    if len(orders) > 1 or not all(one.order or one.constant is not None for one in arguments):
        raise ExportError("an ordinal field can be compared only with a constant, or a field of the same order")
    field = next(one for one in arguments if one.order)

    def rank(value: Value) -> Value:
        if value.constant is None:
            places = list(map(str, range(len(field.order))))
            return space.lookup("order", [(value, {"cells": list(field.order)})], places, "integer")
        if (level := field.level(value.constant)) not in field.order:
            raise ExportError(f"an ordinal field is compared with {shown(level)}, which is not among its values")
        return Value(str(field.order.index(level)), "integer")

    return list(map(rank, arguments))


def rounded_comparison(name: str, left: Value, right: Value) -> str | None:
    """The condition as PMML's rounding decides it, or None if the doubles decide alike."""
    if left.constant is not None:
        left, right, name = right, left, _MIRRORED.get(name, name)
    if left.constant is not None or not (left.rounding or right.rounding):
        return None
    if right.constant is None and all(_is_as_sent(one) for one in (left, right)):
        return None
    rounding = left.rounding if left.rounding and right.constant is not None else Rounding()
    number = float(right.constant or 0)
    # A constant is compared as the type of the field beside it.
    number = single(number) if rounding.is_float else number
    band = rounding.band(
        Interval(
            -math.inf if name.startswith("less") else number,
            math.inf if name.startswith("greater") else number,
            name not in ("lessThan", "lessOrEqual", "greaterThan"),
            name not in ("lessThan", "greaterThan", "greaterOrEqual"),
        )
    )
    condition = "False" if band is None else is_within(rounding.start, band)
    return f"(not {condition})" if name == "notEqual" else condition


def _is_as_sent(value: Value) -> bool:
    """Rounding keeps the order of whole numbers, and of floats that are sent with a float's digits."""
    return value.type == "integer" or bool(value.rounding and value.rounding.start == value.text)
