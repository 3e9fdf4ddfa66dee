"""Writes a plan's formulas. A source only maps its own functions and operators to the operations here."""

import ast
import math
from collections.abc import Container, Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from exporter.errors import ExportError, Inexact
from rating_engine.plan.expressions.functions import MATHS
from rating_engine.plan.expressions.syntax import ExpressionError, identifier, parse
from rating_engine.plan.limits import MAX_INTEGER
from rating_engine.plan.schema import ScalarType
from rating_engine.plan.values import Interval

Operand = str | float  # a formula, or a number; fixed text goes through `literal` first


class Expression(str):
    """A formula with its type, bracketed so that it can be an operand of anything. `tidy` gives its final text."""

    type: ScalarType

    def __new__(cls, text: str, kind: ScalarType = "number") -> Self:
        expression = super().__new__(cls, text)
        expression.type = kind
        return expression


class Operation(NamedTuple):
    """One with a `separator` takes any number of operands, and gives `if_empty` for none."""

    template: str
    type: ScalarType = "number"
    separator: str = ""
    if_empty: str = ""

    def takes(self, count: int) -> bool:
        return count > 0 if self.separator else count == sum(f"{{{place}}}" in self.template for place in range(3))


COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
OPERATIONS = {
    **{sign: Operation(f"({{0}} {sign} {{1}})") for sign in ("+", "-", "*", "/", "//", "%", "**")},
    **{sign: Operation(f"({{0}} {sign} {{1}})", "boolean") for sign in COMPARISONS},
    **{name: Operation(name + "({0})") for name in (*MATHS, "abs", "floor", "ceil")},
    **{name: Operation(name + "({0})", "boolean") for name in ("missing", "found")},
    **{name: Operation(name + "({0})", separator=", ") for name in ("min", "max")},
    "sum": Operation("({0})", separator=" + "),
    "product": Operation("({0})", separator=" * "),
    "mean": Operation("(({0}) / {count})", separator=" + "),
    "and": Operation("({0})", "boolean", " and ", "True"),
    "or": Operation("({0})", "boolean", " or ", "False"),
    "not": Operation("(not {0})", "boolean"),
    "between": Operation("({1} <= {0} <= {2})", "boolean"),
    "indicator": Operation("(1 if {0} else 0)"),
    "identity": Operation("{0}"),
    "negative": Operation("(-{0})"),
    "reciprocal": Operation("(1 / {0})"),
    "square": Operation("({0} ** 2)"),
    "exp2": Operation("(2.0 ** {0})"),
    "log_to_base": Operation("(log({0}) / log({1}))"),
    "round_half_even": Operation("round({0}, 0, 'half_even')"),
    "round_half_ceiling": Operation("floor({0} + 0.5)"),
    "truncate": Operation("(floor({0}) if {0} >= 0 else ceil({0}))"),
}


def build(name: str, *operands: Operand) -> Expression:
    """One of `OPERATIONS`."""
    template, kind, separator, if_empty = OPERATIONS[name]
    parts = list(map(_operand, operands))
    if not separator:
        return Expression(template.format(*parts), kind)
    if len(parts) < 2:
        return Expression(parts[0] if parts else if_empty, kind)
    return Expression(template.format(separator.join(parts), count=len(parts)), kind)


def literal(value: Any) -> Expression:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | bool):
        return Expression(repr(value), "text" if isinstance(value, str) else "boolean")
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise Inexact(f"it uses a {type(value).__name__} that is neither a column of the data nor one finite number")
    return Expression(f"({value!r})" if repr(value).startswith("-") else repr(value))


def plain_literal(value: Any) -> Expression:
    """For a source whose numbers are all doubles: a whole one is written without its point."""
    return literal(int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) <= MAX_INTEGER else value)


def choose(condition: str, yes: Operand, no: Operand) -> Expression:
    yes, no = _operand(yes), _operand(no)
    return Expression(f"({yes} if {_operand(condition)} else {no})", yes.type if yes.type == no.type else "number")


def among(subject: str, literals: Iterable[str]) -> Expression:
    return Expression(f"({_operand(subject)} in [{', '.join(literals)}])", "boolean")


def within(subject: str, band: Interval) -> Expression:
    low = f"{plain_literal(band.low)} {'<=' if band.low_closed else '<'} " if math.isfinite(band.low) else ""
    high = f" {'<=' if band.high_closed else '<'} {plain_literal(band.high)}" if math.isfinite(band.high) else ""
    return Expression(f"({low}{_operand(subject)}{high})" if low or high else "True", "boolean")


def clip(subject: str, lower: Operand | None = None, upper: Operand | None = None) -> Expression:
    """A bound that is None or not finite is left out."""
    for name, bound in (("max", lower), ("min", upper)):
        if bound is not None and (isinstance(bound, str) or math.isfinite(bound)):
            subject = build(name, subject, bound)
    return build("identity", subject)


def standardized(subject: str, centre: float, spread: float) -> Expression:
    centred = build("-", subject, centre) if centre else build("identity", subject)
    return centred if spread == 1 else build("/", centred, spread)


def summed(parts: Sequence[str]) -> Expression:
    """In halves, since an expression's depth is limited."""
    if len(parts) <= 8:
        return build("sum", *parts) if parts else literal(0.0)
    return build("+", summed(parts[: len(parts) // 2]), summed(parts[len(parts) // 2 :]))


def total(*formulas: str) -> str:
    """The final text of the sum of those that are not empty, or "" if all are."""
    return tidy(build("sum", *filter(None, formulas))) if any(formulas) else ""


def tidy(formula: str) -> str:
    """With only the brackets that precedence needs."""
    try:
        return ast.unparse(parse(formula))
    except ExpressionError as error:
        raise ExportError(f"a formula cannot be written in a plan: {error}") from None


def free_name(wanted: str, *taken: Container[str]) -> str:
    """A name that formulas can use, as near as possible to the one wanted."""
    name = identifier(wanted)
    while any(name in names for names in taken):
        name += "_"
    return name


def _operand(value: Operand) -> Expression:
    if isinstance(value, Expression):
        return value
    return Expression(value if value.isidentifier() else f"({value})") if isinstance(value, str) else literal(value)
