"""The code in an R formula, rewritten in the plan's expression language. Whatever is not listed here is refused."""

from dataclasses import dataclass
from typing import Any, Self

from exporter.errors import Inexact
from exporter.expressions import COMPARISONS, Expression, among, build, choose, plain_literal, standardized
from exporter.recovery.inputs import Inputs
from rating_engine.plan.expressions.functions import MATHS

# The plan's operation for each of R's functions, by name and number of arguments.
_ARITHMETIC = {
    **{(name, 1): name for name in (*MATHS, "abs", "floor")},
    **{(sign, 2): sign for sign in "+-*/"},
    **{(name, 1): "identity" for name in ("+", "as.numeric", "as.double")},
    **{(name, 1): "truncate" for name in ("trunc", "as.integer")},
    ("-", 1): "negative",
    ("^", 2): "**",
    ("%%", 2): "%",
    ("%/%", 2): "//",
    ("log", 2): "log_to_base",
    ("ceiling", 1): "ceil",
    ("round", 1): "round_half_even",
}
_LOGIC = {"&": "and", "|": "or", "!": "not"}
_SUMMARIES = ("mean", "sd", "var", "median", "min", "max", "range", "sum", "quantile", "rank", "cumsum", "scale")


@dataclass(frozen=True)
class Code:
    """A column, a constant (any part that reads no column) or a call."""

    text: str
    column: str = ""
    constant: list[Any] | None = None
    call: str = ""
    arguments: tuple[tuple[str, "Code"], ...] = ()
    labels: list[str] | None = None  # of the bands that a call to `cut` makes

    @classmethod
    def read(cls, node: dict[str, Any]) -> Self:
        text = node["text"][0]
        if "column" in node:
            return cls(text, column=node["column"][0])
        if "call" not in node:
            values = node.get("constant")
            return cls(text, constant=values if values is None or isinstance(values, list) else values.tolist())
        keywords = node["keywords"] or [""] * len(node["arguments"])
        arguments = tuple(zip(keywords, map(cls.read, node["arguments"]), strict=True))
        return cls(text, call=node["call"][0], arguments=arguments, labels=node.get("labels"))

    @property
    def subject(self) -> "Code":
        return self.arguments[0][1]

    @property
    def columns(self) -> set[str]:
        return {self.column} if self.column else set().union(*(part.columns for _, part in self.arguments))

    def fixed(self) -> list[Any]:
        if self.columns:
            raise _batch_dependent(self.text)
        if self.constant is None:
            raise Inexact(f"R cannot work out {self.text} from the file alone", "Write its value in the formula")
        return self.constant

    def setting(self, keyword: str, default: Any = None) -> Any:
        """The values of an argument that must not depend on the data."""
        given = dict(self.arguments).get(keyword)
        return default if given is None or given.text == "NULL" else given.fixed()


def translate(code: Code, inputs: Inputs) -> Expression:
    if code.column:
        return inputs.operand(code.column)
    if not code.call:
        if len(values := code.fixed()) != 1:
            raise Inexact(f"{code.text} is a vector that is not a column of the data", "Pass it in data=")
        return plain_literal(values[0])

    parts = [part for _, part in code.arguments]
    match code.call, parts:
        case (("(" | "I" | "offset" | "c"), [inner]):
            return translate(inner, inputs)
        case "as.character", [inner] if (text := translate(inner, inputs)).type == "text":
            return text
        case "is.na", [inner] if inner.column:
            return build("missing", inputs.declare(inner.column, optional=True))
        case "%in%", [inner, members]:
            subject, listed = translate(inner, inputs), list(map(plain_literal, members.fixed()))
            if any((one.type == "text") != (subject.type == "text") for one in listed):
                quotes = "in" if subject.type == "text" else "without"
                raise Inexact(f"{code.text} compares text with a number", f"List the values {quotes} quotes, and refit")
            return among(subject, listed)
        case "ifelse", [test, yes, no]:
            first, second = translate(yes, inputs), translate(no, inputs)
            if first.type != second.type:
                first, second = number(yes, inputs), number(no, inputs)
            return choose(_truth(test, inputs), first, second)
        case (("pmin" | "pmax"), [_, _, *_]) if not any(keyword for keyword, _ in code.arguments):
            return build(code.call[1:], *(number(part, inputs) for part in parts))
        case "scale", [inner, *_]:
            # R remembers the centre and scale only where `scale` is a whole variable of the formula.
            (centre,), (spread,) = code.setting("center", [True]), code.setting("scale", [True])
            if centre is not True and spread is not True:
                return standardized(number(inner, inputs), float(centre), float(spread or 1))
        case sign, [left, right] if sign in COMPARISONS:
            first, second = translate(left, inputs), translate(right, inputs)
            if "text" in (first.type, second.type) and (first.type != second.type or sign not in ("==", "!=")):
                raise Inexact(f"{code.text} orders text, or compares it with a number", "List the levels with %in%")
            return build(sign, first, second)
        case sign, _ if sign in _LOGIC:
            return build(_LOGIC[sign], *(_truth(part, inputs) for part in parts))
        case name, _ if (name, len(parts)) in _ARITHMETIC:
            return build(_ARITHMETIC[name, len(parts)], *(number(part, inputs) for part in parts))
    if code.call in _SUMMARIES:
        raise _batch_dependent(code.text)
    raise Inexact(f"{code.call}(), called in this way, is not a function that a plan can reproduce")


def number(code: Code, inputs: Inputs) -> Expression:
    expression = translate(code, inputs)
    if expression.type == "text":
        raise Inexact(f"it uses the factor {code.text} as a number")
    return build("indicator", expression) if expression.type == "boolean" else expression


def _truth(code: Code, inputs: Inputs) -> Expression:
    expression = translate(code, inputs)
    return expression if expression.type == "boolean" else build("!=", number(code, inputs), 0)


def _batch_dependent(text: str) -> Inexact:
    return Inexact(
        f"{text} makes a policy's price depend on the rows that are priced with it", "Write in fixed numbers, and refit"
    )
