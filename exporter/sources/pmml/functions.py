"""PMML's built-in functions as formulas. Ordinal fields compare by their declared order, and floats once rounded."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from exporter.errors import ExportError
from exporter.expressions import OPERATIONS, build, choose, within
from exporter.sources.pmml import tidying
from exporter.sources.pmml.floats import Rounding, single
from exporter.sources.pmml.values import Value, Workspace, canonical, derived, is_among
from rating_engine.plan.values import Interval
from rating_engine.plan.wording import shown

_COMPARISONS = {
    "equal": "==",
    "notEqual": "!=",
    "lessThan": "<",
    "lessOrEqual": "<=",
    "greaterThan": ">",
    "greaterOrEqual": ">=",
}
_MONOTONE: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "min": min,
    "max": max,
}
# The plan's operation for each of PMML's functions.
FUNCTIONS = {
    **{name: name for name in ("+", "-", "*", "/", "sum", "product", "min", "max", "and", "or", "not")},
    **{name: name for name in ("abs", "floor", "ceil", "log10", "sqrt", "exp", "expm1", "sin", "cos", "tanh")},
    **_COMPARISONS,
    "ln": "log",
    "ln1p": "log1p",
    "pow": "**",
    "modulo": "%",
    "threshold": ">",  # as 1 or 0
    "round": "round_half_ceiling",
    "rint": "round_half_even",
    "avg": "mean",
}
_GIVE_INTEGERS = ("floor", "ceil", "round")
_KEEP_INTEGERS = ("+", "-", "*", "abs", "modulo", "threshold", "sum", "product", "min", "max")
_ORDERINGS = ("lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual")
_MIRRORED = dict(zip(_ORDERINGS, (*_ORDERINGS[2:], *_ORDERINGS[:2]), strict=True))


def apply(name: str, arguments: Sequence[Value], space: Workspace) -> Value:
    if name in ("isMissing", "isNotMissing") and len(arguments) == 1:
        space.tested |= arguments[0].sources
        test = arguments[0].is_absent if name == "isMissing" else build("not", arguments[0].is_absent)
        return Value(test, "boolean", sources=arguments[0].sources)
    if name in ("isIn", "isNotIn") and len(arguments) > 1 and all(len(one.levels) == 1 for one in arguments[1:]):
        if any(one.sources for one in arguments[1:]):
            raise ExportError(f"function {name} can be exported only with a list of constants")
        test = is_among(arguments[0], (one.levels[0] for one in arguments[1:]))
        return derived(test if name == "isIn" else build("not", test), "boolean", arguments[0])
    if name == "if" and len(arguments) in (2, 3):
        return _conditional(*arguments)
    if name in tidying.FUNCTIONS:
        return tidying.apply(name, arguments, space)
    if name not in FUNCTIONS:
        raise ExportError(f"function {shown(name)} cannot be exported; work it out beforehand and pass it as an input")
    operation = OPERATIONS[FUNCTIONS[name]]
    if not operation.takes(len(arguments)):
        raise ExportError(f"function {name} is given {len(arguments)} arguments")
    whole = all(one.type == "integer" for one in arguments)
    if name == "/" and whole:
        raise ExportError("a division of two integers is truncated by some PMML engines; declare one as a double")
    if operation.separator and any(one.absent for one in arguments):
        raise ExportError(f"function {name} of a value that can be missing differs between versions of PMML")
    if name in ("equal", "notEqual"):
        arguments = [_as_type_of(one, other) for one, other in zip(arguments, arguments[::-1], strict=True)]
    if any(map(_has_own_order, arguments)):
        if name in ("min", "max", "threshold"):
            raise ExportError(f"function {name} of an ordinal field cannot be exported; write it with if")
        arguments = _ranks(arguments, space) if name in _ORDERINGS else arguments
    if name in _COMPARISONS and (condition := _rounded_comparison(name, *arguments)):
        return derived(condition, "boolean", *arguments)
    if name == "threshold" and (condition := _rounded_comparison("greaterThan", *arguments)):
        return derived(build("indicator", condition), "number", *arguments)
    # An input rounds alike as a float and as a double, since whole numbers and halves are exact in both.
    rounding = arguments[0].rounding
    if name in ("floor", "ceil", "round", "rint") and rounding and rounding.start != arguments[0].text:
        raise ExportError(f"function {name} of arithmetic on a float cannot be exported; declare it as a double")
    text = build(FUNCTIONS[name], *(one.text for one in arguments))
    text = build("indicator", text) if name == "threshold" else text
    is_integer = name in _GIVE_INTEGERS or (whole and name in _KEEP_INTEGERS)
    value = derived(text, "integer" if is_integer else text.type, *arguments)
    return replace(value, rounding=_rounding(name, arguments)) if value.type == "number" else value


def _rounding(name: str, arguments: Sequence[Value]) -> Rounding | None:
    """Arithmetic on floats and integers is itself in single precision."""
    if not any(one.rounding for one in arguments) or name == "rint":
        return None
    is_float = all(one.rounding.is_float if one.rounding else one.type == "integer" for one in arguments)
    varying = [one for one in arguments if one.constant is None]
    if len(arguments) != 2 or len(varying) != 1 or name not in _MONOTONE:
        return Rounding(is_float=is_float)
    first = arguments[0] is varying[0]
    fixed, operation = arguments[first], _MONOTONE[name]
    number = single(float(str(fixed.constant))) if fixed.rounding else float(str(fixed.constant))
    if (name == "/" and not (first and number)) or (name == "*" and not number):
        return Rounding(is_float=is_float)
    earlier = varying[0].rounding or Rounding(varying[0].text, float)
    return earlier.then(lambda x: operation(x, number) if first else operation(number, x), is_float)


def _as_type_of(constant: Value, other: Value) -> Value:
    """A constant is compared as the type of the field beside it."""
    numbers = {constant.type, other.type} <= {"number", "integer"}
    if constant.sources or not other.sources or len(constant.levels) != 1 or numbers:
        return constant
    return Value(other.literal(constant.levels[0]), other.type)


def _conditional(test: Value, chosen: Value, other: Value | None = None) -> Value:
    other = other or Value(chosen.text, chosen.type, ("True",), silent=True, levels=chosen.levels)
    kind = chosen.type if chosen.type == other.type else "number"
    value = derived(choose(test.text, chosen.text, other.text), kind, test, chosen, other)
    absent = [build("and", test.text, chosen.is_absent)] if chosen.absent else []
    absent += [build("and", build("not", test.text), other.is_absent)] if other.absent else []
    known = (*chosen.levels, *other.levels) if chosen.levels and other.levels else ()
    levels = tuple(dict.fromkeys(canonical(level, kind) for level in known))
    rounding = None
    if roundings := [one.rounding for one in (chosen, other) if one.rounding]:
        as_sent = all(
            one.constant is not None or (one.rounding and one.rounding.start == one.text) for one in (chosen, other)
        )
        rounding = roundings[0]._replace(start=value.text) if as_sent else Rounding()
    order = chosen.order or other.order
    return replace(value, absent=(*test.absent, *absent), levels=levels, order=order, rounding=rounding)


def _has_own_order(value: Value) -> bool:
    """Whether it is ordinal, in an order other than that of its numbers."""
    if value.type in ("number", "integer"):
        return list(value.order) != sorted(value.order, key=float)
    return bool(value.order)


def _ranks(arguments: Sequence[Value], space: Workspace) -> list[Value]:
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


def _rounded_comparison(name: str, left: Value, right: Value) -> str | None:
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
    condition = "False" if band is None else within(rounding.start, band)
    return build("not", condition) if name == "notEqual" else condition


def _is_as_sent(value: Value) -> bool:
    """Rounding keeps the order of whole numbers, and of floats that are sent with a float's digits."""
    return value.type == "integer" or bool(value.rounding and value.rounding.start == value.text)
