"""Fields of dataType float, whose values PMML rounds to single precision before it bands or compares them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exporter.errors import ExportError
from exporter.recovery import narrow_floats
from exporter.recovery.terms import first_float
from rating_engine.plan.values import Interval

_LARGEST = float(np.finfo(np.float32).max)


def single(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def as_printed(value: float) -> float:
    """The shortest decimal of a float that a file writes out in full. Whole numbers stay as they are."""
    return value if value.is_integer() else narrow_floats.as_printed(value, np.dtype(np.float32))


class Rounding(NamedTuple):
    """How PMML works out a value that has been rounded on the way, from the expression `start`, which has not.

    `result` only rises or only falls. It is None where the value is no such function of one expression.
    """

    start: str = ""
    result: Callable[[float], float] | None = None
    is_float: bool = False  # whether the value itself is one

    def then(self, step: Callable[[float], float], is_float: bool) -> "Rounding":
        if (earlier := self.result) is None:
            return Rounding(is_float=is_float)
        last = single if is_float else float
        return Rounding(self.start, lambda x: last(step(earlier(x))), is_float)

    def band(self, band: Interval) -> Interval | None:
        """The values of `start` whose result is in a band, if there are any."""
        if (result := self.result) is None:
            raise ExportError(
                "it bands or compares a result of float fields, whose rounding a plan cannot follow; declare them as "
                "double, or work the result out beforehand and pass it as an input"
            )

        def past_low(x: float) -> bool:
            return band.low == -math.inf or (result(x) >= band.low if band.low_closed else result(x) > band.low)

        def past_high(x: float) -> bool:
            return band.high != math.inf and (result(x) > band.high if band.high_closed else result(x) >= band.high)

        if result(-_LARGEST) <= result(_LARGEST):
            low, high = _first(past_low), _first(past_high)
        else:
            low, high = _first(lambda x: not past_high(x)), _first(lambda x: not past_low(x))
        return Interval(low, high, math.isfinite(low), False) if low < high else None


def _first(holds: Callable[[float], bool]) -> float:
    if holds(-_LARGEST):
        return -math.inf
    return first_float(holds, -_LARGEST, _LARGEST) if holds(_LARGEST) else math.inf
