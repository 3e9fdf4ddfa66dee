"""Turns a register's number into the Python value of its output."""

from collections.abc import Callable
from datetime import date
from decimal import Context, Decimal
from typing import Any

from rating_engine.plan.values import EPOCH
from rating_engine.scoring.compiler.plans import Result

_UNROUNDED = Context(prec=40)  # the caller's own context must not touch an amount


def converter(result: Result) -> Callable[[float], Any]:
    if result.output.type == "amount":
        multiply, unit = _UNROUNDED.multiply, Decimal(f"1e-{result.output.places}")
        return lambda units: multiply(int(units), unit)
    converters: dict[str, Callable[[float], Any]] = {
        "number": float,
        "integer": int,
        "boolean": bool,
        "text": lambda position: result.texts[int(position)],
        "date": lambda days: date.fromordinal(int(days) + EPOCH),
    }
    return converters[result.output.type]
