"""Numbers that could be on either of two scales: 60% as 0.6 or 60, and a setting beside a column that has a scale."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from exporter.tables.cells import read_decimal, split_suffix
from rating_engine.batch.spellings import LARGEST_FRACTION, says_percent
from rating_engine.plan.schema import Input

_PERCENTAGE = re.compile(r"([0-9]+)(?:[.,][0-9]+)? ?%")
_PLAUSIBLE = 10  # times more or less than a cell of the column


def may_hold_points(declared: Input, cells: Iterable[str], is_open: bool) -> bool:
    """Whether these cells have percentages, and the input may hold 60 for 60%.

    `is_open` says that the table would price 60 as 6000%, so the declaration has to rule that out.
    """
    if not (points := [float(size) for cell in cells for size in _PERCENTAGE.findall(cell)]):
        return False
    if declared.type != "number":
        return declared.type == "integer"
    is_named = says_percent(declared)
    if (most := max(map(float, declared.values), default=declared.max)) is None:
        return is_named or is_open
    return most > LARGEST_FRACTION and (is_named or most >= min(max(points), 100))


def distance(number: float, others: Iterable[float]) -> float:
    """How many times more or less it is than the nearest of the others, leaving out signs and zeros."""
    ratios = (abs(number / other) for other in others if other)
    return min((max(ratio, 1 / ratio) for ratio in ratios if ratio), default=math.inf)


def fallback_may_be_scaled(text: str, scale: Decimal | None, numbers: Iterable[float]) -> bool:
    """Whether it may be written as the cells are, which gave `numbers`. `100%` and `5K` say their own scale."""
    if scale in (None, 1) or split_suffix(text)[1] or not (number := read_decimal(text)):
        return False
    numbers = set(numbers)
    scaled = distance(float(read_decimal(text, scale=scale)), numbers)
    return scaled <= _PLAUSIBLE or scaled < distance(float(number), numbers)


def step_may_be_scaled(text: str, scale: Decimal | None, last_point: Decimal) -> bool:
    """The same for the step of an additional row, such as 10 after points in thousands, or 5 after percentages."""
    if scale is None or scale == 1 or split_suffix(text)[1]:
        return False
    step = read_decimal(text)
    return step >= 1 if scale < 1 else step < scale or step * scale <= last_point
