"""Literals that lie outside what they are compared with: the limits of an input, or the calendar."""

import math
from collections.abc import Iterator, Sequence

from rating_engine.errors import Fault
from rating_engine.plan.checks.strict.matches import Matches
from rating_engine.plan.checks.strict.readings import Reading
from rating_engine.plan.expressions.formula import NUMERIC, Formula
from rating_engine.plan.schema import Input
from rating_engine.plan.values import read_ordinal, spell

_FIRST_YEAR = 1000
_FIRST_DAY = read_ordinal(f"{_FIRST_YEAR}-01-01", "date")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def early_dates(readings: Sequence[Reading]) -> Iterator[Fault]:
    """`date(27, 1, 31)` is before every policy."""
    for formula, written, *_ in readings:
        is_early_day = (formula.op, formula.type) == ("literal", "date") and formula.value < _FIRST_DAY
        year = formula.args[0] if formula.op == "date" else None
        if is_early_day or (year and year.op == "literal" and year.value < _FIRST_YEAR):
            cause = f"is before the year {_FIRST_YEAR}; write the year first, and in full"
            yield Fault(written.path, f"{formula.text} {cause}", "formula_slip")


def never_true(matches: Matches, readings: Sequence[Reading]) -> Iterator[Fault]:
    """`discount > 50`, where the input's `max` is 1. A model's terms are as they were fitted, so are not judged."""
    for formula, written, _, _, guarded in readings:
        if guarded or written.path.startswith("models") or (comparison := _with_numbers(formula)) is None:
            continue
        value, op, numbers = comparison
        if (source := matches.source(value)).op != "input" or source.type not in NUMERIC:
            continue
        declared = matches.declared(source.value)
        causes = [_beyond(declared, op, number, in_rule=written.path.startswith("rules")) for number in numbers]
        cause = causes[0] if all(causes) else ""
        if op in ("==", "!=") and declared.type == "integer":
            fractions = [number for number in numbers if not number.is_integer()]
            cause, numbers = ("it is a whole number", fractions) if fractions else (cause, numbers)
        if cause:
            relation = {"<": "below ", "<=": "at most ", ">": "above ", ">=": "at least "}.get(op, "")
            message = f"{value.text} is never {relation}{spell(numbers[0])}: {cause}"
            yield Fault(written.path, message, "never_true", source.value)


def _with_numbers(formula: Formula) -> tuple[Formula, str, list[float]] | None:
    """A comparison of some value with numbers that the author typed."""
    if formula.op == "in" and formula.args[0].type in NUMERIC:
        return formula.args[0], "==", list(formula.value)
    if formula.op in _MIRRORED:
        left, right = formula.args
        for value, op, other in ((left, formula.op, right), (right, _MIRRORED[formula.op], left)):
            if other.op == "literal" and other.type in NUMERIC and other.syntax:
                return value, op, [other.value]
    return None


def _beyond(declared: Input, op: str, number: float, in_rule: bool) -> str:
    """The limit that a number lies past, unless the comparison is only being careful.

    That is one with the limit itself or with zero. A rule may also guard a little way past the limit, or at 1 or 100,
    since a number in the wrong units is out by more.
    """
    low = -math.inf if declared.min is None else declared.min
    high = math.inf if declared.max is None else declared.max
    if number < low and op not in (">", ">="):
        is_careful = number == 0 or (in_rule and (number > low / 2 or number == 1 or number < 0 <= low))
        return "" if is_careful else f"its min is {spell(low)}"
    if number > high and op not in ("<", "<="):
        is_careful = number == 0 or (in_rule and (number < 2 * high or number == 1 or (number == 100 and high > 1)))
        return "" if is_careful else f"its max is {spell(high)}"
    return ""
