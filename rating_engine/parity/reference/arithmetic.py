"""The operators and scalar functions of the expression language, on fractions or on floats."""

import ast
import calendar
import math
import operator
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from rating_engine.plan.limits import MAX_AMOUNT_DIGITS

LARGEST_EXACT_POWER = 1_000
HALF = Fraction(1, 2)


def exact(value: Any) -> Any:
    """A double as its shortest decimal text. A boolean counts as 0 or 1; text and dates pass through."""
    if isinstance(value, list):
        return [exact(one) for one in value]
    if isinstance(value, float):
        return Fraction(Decimal(repr(value)))
    return Fraction(value) if isinstance(value, int) else value


def inexact(value: Any) -> Any:
    """A number as the nearest double."""
    return float(value) if isinstance(value, Fraction | int) else value


def add(left: Any, right: Any) -> Any:
    if isinstance(right, date):
        left, right = right, left
    return left + timedelta(days=int(right)) if isinstance(left, date) else left + right


def subtract(left: Any, right: Any) -> Any:
    return (left - right).days if isinstance(right, date) else add(left, -right)


def power(base: Any, exponent: Any) -> Any:
    rough = math.pow(base, exponent)  # first, so that an overflow is refused before its digits are worked out
    if isinstance(base, Fraction) and exponent.denominator == 1 and abs(exponent) <= LARGEST_EXACT_POWER:
        return base ** int(exponent)
    return rough


def countable(whole: int | Fraction) -> int:
    """Roundings and floors hold as many digits as an amount does."""
    if abs(whole) >= 10**MAX_AMOUNT_DIGITS:
        raise OverflowError
    return int(whole)


def quotient(left: Any, right: Any) -> Any:
    return left // right if isinstance(left, float) else countable(left // right)


def remainder(left: Any, right: Any) -> Any:
    return left % right if isinstance(left, float) else left - right * quotient(left, right)


def round_to(value: Fraction, places: Any = 0, mode: str = "half_up") -> Fraction:
    unit = Fraction(10) ** -int(places)
    units = abs(value) / unit
    whole: int = {
        "half_up": math.floor(units + HALF),
        "half_even": round(units),
        "up": math.ceil(units),
        "down": math.floor(units),
    }[mode]
    return unit * countable(whole) * (1 if value >= 0 else -1)


def mean(values: list[Fraction]) -> Fraction:
    return sum(values, Fraction()) / len(values)


def years(start: date, end: date) -> int:
    return end.year - start.year - ((end.month, end.day) < (start.month, start.day))


def months(start: date, end: date) -> int:
    return 12 * (end.year - start.year) + end.month - start.month - (end.day < start.day)


def date_of(*parts: Any) -> date:
    """From its text, or from a year, a month and a day."""
    return date.fromisoformat(parts[0]) if len(parts) == 1 else date(*map(int, parts))


def add_months(start: date, count: Fraction) -> date:
    year, month = divmod(12 * start.year + start.month - 1 + int(count), 12)
    first = date(year, month + 1, 1)
    return first.replace(day=min(start.day, calendar.monthrange(first.year, first.month)[1]))


def ranks(keys: list[Any]) -> list[int]:
    """From 1 for the greatest. Python's sort leaves ties in their order, even in reverse."""
    order = sorted(range(len(keys)), key=keys.__getitem__, reverse=True)
    places = {index: place for place, index in enumerate(order, start=1)}
    return [places[index] for index in range(len(keys))]


def allocate(total: Fraction, weights: list[Fraction], places: Fraction) -> list[Fraction]:
    unit, whole = Fraction(-1 if total < 0 else 1, 10 ** int(places)), sum(weights)
    units = countable(total / unit)
    earned = [units * weight / whole if units else Fraction() for weight in weights]
    left_over = units - sum(map(math.floor, earned))
    by_remainder = ranks([share % 1 for share in earned])
    return [unit * (math.floor(share) + (rank <= left_over)) for share, rank in zip(earned, by_remainder, strict=True)]


OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: add,
    ast.Sub: subtract,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: quotient,
    ast.Mod: remainder,
    ast.Pow: power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}

CANCELLING = {add, subtract, remainder, sum, mean}

COMPARISONS: dict[type[ast.AST], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda value, options: value in options,
    ast.NotIn: lambda value, options: value not in options,
}

_TRANSCENDENTAL = ("exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tanh")
# IEEE 754 leaves the last bit of these to each platform's maths library.
PLATFORM_DEPENDENT = {power, *(getattr(math, name) for name in _TRANSCENDENTAL)}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sqrt", *_TRANSCENDENTAL)},
    "floor": lambda value: countable(math.floor(value)),
    "ceil": lambda value: countable(math.ceil(value)),
    "abs": abs,
    "round": round_to,
    "min": min,
    "max": max,
    "clip": lambda value, low, high: min(max(value, low), high),
    "date": date_of,
    "add_months": add_months,
    "days": lambda start, end: (end - start).days,
    "years": years,
    "months": months,
    "year": lambda day: day.year,
    "month": lambda day: day.month,
    "day": lambda day: day.day,
}

AGGREGATES: dict[str, Callable[[list[Any]], Any]] = {
    "sum": sum,
    "product": math.prod,
    "min": min,
    "max": max,
    "mean": mean,
    "any": any,
    "all": all,
    "count": len,
}

# Each gives the index of the item that it picks. `max` and `min` give the first of several that tie.
CHOOSERS: dict[str, Callable[[list[Any]], int]] = {
    "highest": lambda keys: keys.index(max(keys)),
    "lowest": lambda keys: keys.index(min(keys)),
    "first": lambda keys: min(range(len(keys))),
}
