"""What each operator and function takes, and the type and decimal places of what it gives."""

import ast
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from rating_engine.plan.expressions.formula import NUMERIC, Formula, Item, Loop, type_name
from rating_engine.plan.expressions.syntax import ExpressionError
from rating_engine.plan.limits import MAX_PLACES
from rating_engine.plan.values import read_ordinal

MATHS = ("sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tanh")
CHOOSERS = ("highest", "lowest", "first")  # each picks one item of a list
AGGREGATES = (*CHOOSERS, "product", "sum", "min", "max", "mean", "count", "any", "all")
OF_OWN_ITEM: dict[str, tuple[str, ...]] = {"position": (), "rank": ("x",), "allocate": ("total", "weight")}
DATE_PARTS = ("year", "month", "day")
ROUNDING_MODES = ("half_up", "half_even", "up", "down")
# Functions from doubles to a double, with their parameters.
OF_DOUBLES: dict[str, tuple[str, ...]] = {**dict.fromkeys(MATHS, ("x",))}
PARAMETERS: dict[str, tuple[str, ...]] = {
    **OF_DOUBLES,
    **OF_OWN_ITEM,
    "add_months": ("start", "months"),
    **dict.fromkeys(("abs", "floor", "ceil", "year", "month", "day", "date"), ("x",)),
    **dict.fromkeys(("days", "months", "years"), ("start", "end")),
    "clip": ("x", "low", "high"),
    "round": ("x", "places", "mode"),
}
FUNCTIONS = {*PARAMETERS, *AGGREGATES, "missing", "found"}
# Those of format version 1. A stored plan may have a table with any other's name, and the table then comes first.
FUNCTIONS_OF_1 = {*MATHS, "abs", "floor", "ceil", "round", "clip", "sum", "min", "max", "mean", "count", "any", "all"}
FUNCTIONS_OF_1 |= {"date", "year", "month", "day", "days", "months", "years", "missing", "found"}


def literal(value: Any) -> Formula:
    if isinstance(value, str):
        return Formula("literal", "text", value=value, text_values=(value,))
    kind = "boolean" if isinstance(value, bool) else "integer" if isinstance(value, int) else "number"
    return Formula("literal", kind, value=float(value), places=decimal_places(value))


def decimal_places(value: float) -> int:
    return 0 if value == int(value) else -int(Decimal(repr(float(value))).as_tuple().exponent)


def one_of(op: str, choices: Sequence[Formula], args: Sequence[Formula], value: Any = None) -> Formula:
    """A result that is one of the choices, or a sum of them."""
    types = {choice.type for choice in choices}
    if len(types) > 1 and not types <= {*NUMERIC, "boolean"}:
        raise ExpressionError(f"cannot mix {' with '.join(sorted(map(type_name, types)))}")
    places = [choice.places for choice in choices if choice.places is not None]
    return Formula(
        op,
        types.pop() if len(types) == 1 else "number" if "number" in types else "integer",
        tuple(args),
        value,
        places=max(places) if len(places) == len(choices) else None,
        rounded=any(choice.rounded for choice in choices),
        text_inputs=tuple(dict.fromkeys(path for choice in choices for path in choice.text_inputs)),
        text_values=tuple(dict.fromkeys(text for choice in choices for text in choice.text_values)),
    )


def choice(test: Formula, yes: Formula, no: Formula) -> Formula:
    result = one_of("if", (yes, no), (test, yes, no))
    result.inputs = tuple(dict.fromkeys((*yes.inputs, *no.inputs, *result.inputs)))
    return result


def _as_number(result: Formula) -> Formula:
    result.type = "integer" if result.type == "boolean" else result.type
    return result


def arithmetic(op: str, left: Formula, right: Formula) -> Formula:
    if op == "-" and left.type == right.type == "date":
        return Formula(op, "integer", (left, right))
    if op == "+" and right.type == "date":
        left, right = right, left
    if op in "+-" and left.type == "date":
        return Formula(op, "date", (left, right.expect("integer")))
    both = (left.numeric(), right.numeric())
    if op in ("/", "**", "//"):
        return Formula(op, "integer" if op == "//" else "number", both)
    result = _as_number(one_of(op, both, both))
    if op == "*" and left.places is not None and right.places is not None:
        places = left.places + right.places
        result.places = places if places <= MAX_PLACES else None
    return result


def signed(op: str, operand: Formula) -> Formula:
    return _as_number(one_of(op, [operand.numeric()], [operand]))


def comparison(op: str, left: Formula, right: Formula) -> Formula:
    kind = one_of(op, (left, right), ()).type
    if kind in ("text", "boolean") and op not in ("==", "!="):
        raise ExpressionError(f"{type_name(kind)} can only be compared with == or !=")
    return Formula(op, "boolean", (left, right))


def extreme(name: str, args: Sequence[Formula]) -> Formula:
    if len(args) < 2:
        raise ExpressionError(f"{name} takes two or more values, or a list: {name}(drivers.age)")
    return _as_number(one_of(name, [arg.expect(*NUMERIC, "boolean", "date") for arg in args], args))


def aggregate(name: str, loop: Loop, body: Formula, condition: Formula) -> Formula:
    if name in ("min", "max", "highest", "lowest"):
        body.expect(*NUMERIC, "boolean", "date")
    else:
        body.expect("boolean") if name in ("any", "all") else body.numeric()
    kind = "boolean" if name in ("any", "all") else "integer" if body.type == "boolean" else body.type
    keeps_places = name in ("sum", "count", "min", "max")
    return Formula(
        "over",
        "number" if name == "mean" else kind,
        (body, condition),
        (name, loop.item.items),
        loop=loop,
        inputs=(loop.item.items,),
        places=body.places if keeps_places else None,
        rounded=body.rounded and keeps_places,
    )


def of_own_item(name: str, given: dict[str, Formula], item: Item, steps: Mapping[str, Formula | None]) -> Formula:
    args = _in_order(name, given, OF_OWN_ITEM[name])
    if name != "allocate":
        ranked = tuple(arg.expect(*NUMERIC, "boolean", "date") for arg in args)
        return Formula(name, "integer", ranked, item=item, inputs=(item.items,))
    total, weight = args[0].expect(*NUMERIC), args[1].numeric()
    if item in total.free:
        raise ExpressionError(f"allocate shares one total among {item.items}, but {total.text} is worked out for each")
    places = _places_to_share(total, steps)
    return Formula(name, "number", (total, weight), places, item=item, places=places, rounded=True)


def _places_to_share(total: Formula, steps: Mapping[str, Formula | None]) -> int:
    """A number in a formula has the places that it is written with. A table's or an input's has none to go by."""
    source = total
    while source.op == "named" and (step := steps[source.value]):
        source = step
    if source.op == "literal" and source.syntax and source.places is not None:
        return min(max(0, -int(Decimal(ast.unparse(source.syntax)).as_tuple().exponent)), MAX_PLACES)
    if total.places is None or not (total.rounded or total.type == "integer"):
        raise ExpressionError(f"allocate needs the places of its total; write allocate(round({total.text}, 2), ...)")
    return total.places


def _in_order(name: str, given: dict[str, Formula], parameters: Sequence[str]) -> tuple[Formula, ...]:
    if len(given) != len(parameters):
        raise ExpressionError(f"expected {name}({', '.join(parameters)})")
    return tuple(given[parameter] for parameter in parameters)


def date_of(given: dict[str, Formula]) -> Formula:
    return Formula("date", "date", tuple(part.expect("integer") for part in _in_order("date", given, DATE_PARTS)))


def call(name: str, given: dict[str, Formula]) -> Formula:
    if name == "round":
        given = {"places": literal(0), "mode": literal("half_up"), **given}
    args = _in_order(name, given, PARAMETERS[name])
    if name == "round":
        return _rounding(*args)
    if name == "date":
        return _date(args[0])
    if name == "add_months":
        return Formula(name, "date", (args[0].expect("date"), args[1].expect("integer")))
    if name == "clip":
        return extreme("min", [extreme("max", args[:2]), args[2]])
    if name == "abs":
        return signed(name, args[0])
    if name in (*OF_DOUBLES, "floor", "ceil"):
        return Formula(name, "number" if name in OF_DOUBLES else "integer", tuple(arg.numeric() for arg in args))
    dates = tuple(arg.expect("date") for arg in args)
    return arithmetic("-", dates[1], dates[0]) if name == "days" else Formula(name, "integer", dates)


def _rounding(amount: Formula, places: Formula, mode: Formula) -> Formula:
    if places.op != "literal" or places.type != "integer" or abs(places.value) > MAX_PLACES:
        raise ExpressionError(f"the places of round must be a whole number from -{MAX_PLACES} to {MAX_PLACES}")
    if mode.op != "literal" or mode.value not in ROUNDING_MODES:
        raise ExpressionError(f"the mode of round must be one of {', '.join(map(repr, ROUNDING_MODES))}")
    value = (int(places.value), mode.value)
    return Formula("round", "number", (amount.numeric(),), value, places=max(value[0], 0), rounded=True)


def _date(text: Formula) -> Formula:
    try:
        return Formula("literal", "date", value=read_ordinal(text.value if text.op == "literal" else None, "date"))
    except ValueError:
        raise ExpressionError('date takes a real day written as date("2027-01-31"), or date(2027, 1, 31)') from None
