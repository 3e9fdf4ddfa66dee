"""PMML's built-in functions as plan expressions."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from exporter.errors import ExportError
from exporter.sources.pmml.comparisons import ORDERINGS, has_own_order, ranks, rounded_comparison
from exporter.sources.pmml.floats import Rounding, single
from exporter.sources.pmml.values import Value, Workspace, canonical, derived, is_among
from rating_engine.plan.faults import shown
from rating_engine.plan.schema import ScalarType


class Function(NamedTuple):
    """With a `joiner`, it takes any number of arguments. A `type` of None is that of its arguments."""

    template: str
    type: ScalarType | None = "number"
    joiner: str = ""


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
FUNCTIONS = {
    **{sign: Function(f"({{}} {sign} {{}})", None) for sign in "+-*/"},
    **{name: Function(f"({{}} {sign} {{}})", "boolean") for name, sign in _COMPARISONS.items()},
    **{name: Function(f"{name}({{}})") for name in ("log10", "sqrt", "exp", "expm1", "sin", "cos", "tanh")},
    "ln": Function("log({})"),
    "ln1p": Function("log1p({})"),
    "abs": Function("abs({})", None),
    "pow": Function("({} ** {})"),
    "modulo": Function("({} % {})", None),
    "threshold": Function("(1 if {} > {} else 0)", None),
    "floor": Function("floor({})", "integer"),
    "ceil": Function("ceil({})", "integer"),
    "round": Function("floor({} + 0.5)", "integer"),
    "rint": Function("round({}, 0, 'half_even')"),
    "not": Function("(not {})", "boolean"),
    "and": Function("({})", "boolean", " and "),
    "or": Function("({})", "boolean", " or "),
    "sum": Function("({})", None, " + "),
    "product": Function("({})", None, " * "),
    "min": Function("min({})", None, ", "),
    "max": Function("max({})", None, ", "),
    "avg": Function("(({}) / {count})", "number", " + "),
}


def apply(name: str, arguments: Sequence[Value], space: Workspace) -> Value:
    if name in ("isMissing", "isNotMissing") and len(arguments) == 1:
        space.tested |= arguments[0].sources
        test = arguments[0].is_absent if name == "isMissing" else f"(not {arguments[0].is_absent})"
        return Value(test, "boolean", sources=arguments[0].sources)
    if name in ("isIn", "isNotIn") and len(arguments) > 1 and all(len(one.levels) == 1 for one in arguments[1:]):
        if any(one.sources for one in arguments[1:]):
            raise ExportError(f"function {name} can be exported only with a list of constants")
        among = is_among(arguments[0], (one.levels[0] for one in arguments[1:]))
        return derived(among if name == "isIn" else f"(not {among})", "boolean", arguments[0])
    if name == "if" and len(arguments) in (2, 3):
        return _conditional(*arguments)
    if name not in FUNCTIONS:
        raise ExportError(f"function {shown(name)} cannot be exported; work it out beforehand and pass it as an input")
    template, kind, joiner = FUNCTIONS[name]
    if not arguments or (not joiner and len(arguments) != template.count("{}")):
        raise ExportError(f"function {name} is given {len(arguments)} arguments")
    whole = all(one.type == "integer" for one in arguments)
    if name == "/" and whole:
        raise ExportError("a division of two integers is truncated by some PMML engines; declare one as a double")
    if joiner and any(one.absent for one in arguments):
        raise ExportError(f"function {name} of a value that can be missing differs between versions of PMML")
    if name in ("equal", "notEqual"):
        arguments = [_as_type_of(one, other) for one, other in zip(arguments, arguments[::-1], strict=True)]
    if any(map(has_own_order, arguments)):
        if name in ("min", "max", "threshold"):
            raise ExportError(f"function {name} of an ordinal field cannot be exported; write it with if")
        arguments = ranks(arguments, space) if name in ORDERINGS else arguments
    if name in _COMPARISONS and (condition := rounded_comparison(name, *arguments)):
        return derived(condition, "boolean", *arguments)
    if name == "threshold" and (condition := rounded_comparison("greaterThan", *arguments)):
        return derived(f"(1 if {condition} else 0)", "number", *arguments)
    # Of a float as it is sent, these agree with the double's, since whole numbers and halves are floats.
    rounding = arguments[0].rounding
    if name in ("floor", "ceil", "round", "rint") and rounding and rounding.start != arguments[0].text:
        raise ExportError(f"function {name} of arithmetic on a float cannot be exported; declare it as a double")
    texts = [one.text for one in arguments]
    text = template.format(joiner.join(texts), count=len(texts)) if joiner else template.format(*texts)
    if name in ("min", "max") and len(texts) == 1:
        text = texts[0]
    value = derived(text, kind or ("integer" if whole else "number"), *arguments)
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
    value = derived(f"({chosen.text} if {test.text} else {other.text})", kind, test, chosen, other)
    absent = [f"({test.text} and {chosen.is_absent})"] if chosen.absent else []
    absent += [f"(not {test.text} and {other.is_absent})"] if other.absent else []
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
