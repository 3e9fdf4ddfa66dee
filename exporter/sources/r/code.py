"""The code in an R formula, rewritten in the plan's expression language. Whatever is not listed here is refused."""

import ast
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from exporter.recovery.inputs import Inputs
from exporter.sources.formulas.scope import Inexact
from exporter.sources.formulas.translation import literal

_SAME_NAME = ("abs", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tanh", "floor")
# By name and number of arguments.
_ARITHMETIC = {
    **{(name, 1): name + "({})" for name in _SAME_NAME},
    **{(sign, 2): f"({{}} {sign} {{}})" for sign in "+-*/"},
    ("+", 1): "{}",
    ("-", 1): "(-{})",
    ("^", 2): "({} ** {})",
    ("%%", 2): "({} % {})",
    ("%/%", 2): "({} // {})",
    ("log", 2): "(log({}) / log({}))",
    ("ceiling", 1): "ceil({})",
    ("round", 1): 'round({}, 0, "half_even")',
    ("as.numeric", 1): "{}",
    ("as.double", 1): "{}",
    **{(name, 1): "(floor({0}) if {0} >= 0 else ceil({0}))" for name in ("trunc", "as.integer")},
}
_LOGIC = {"&": "({} and {})", "|": "({} or {})", "!": "(not {})"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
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


class Expression(NamedTuple):
    """Text that is safe to use as an operand, and whether it is a number, boolean or text."""

    text: str
    type: str = "number"

    @property
    def tidy(self) -> str:
        return ast.unparse(ast.parse(self.text))


def translate(code: Code, inputs: Inputs) -> Expression:
    if code.column:
        if not inputs.is_numeric(code.column):
            # Text that the data never held must not be priced as merely "not equal".
            return Expression(inputs.closed(code.column), "text")
        truth = inputs.data[code.column].dtype.kind == "b"
        return Expression(inputs.number(code.column), "boolean" if truth else "number")
    if not code.call:
        if len(values := code.fixed()) != 1:
            raise Inexact(f"{code.text} is a vector that is not a column of the data", "Pass it in data=")
        return _constant(values[0])

    parts = [part for _, part in code.arguments]
    match code.call, parts:
        case (("(" | "I" | "offset" | "c"), [inner]):
            return translate(inner, inputs)
        case "as.character", [inner] if (text := translate(inner, inputs)).type == "text":
            return text
        case "is.na", [inner] if inner.column:
            return Expression(f"missing({inputs.declare(inner.column, optional=True)})", "boolean")
        case "%in%", [inner, members]:
            listed = ", ".join(_constant(member).text for member in members.fixed())
            return Expression(f"({translate(inner, inputs).text} in [{listed}])", "boolean")
        case "ifelse", [test, yes, no]:
            first, second = translate(yes, inputs), translate(no, inputs)
            if first.type != second.type:
                first, second = Expression(number(yes, inputs)), Expression(number(no, inputs))
            return Expression(f"({first.text} if {_truth(test, inputs)} else {second.text})", first.type)
        case (("pmin" | "pmax"), [_, _, *_]) if not any(keyword for keyword, _ in code.arguments):
            return Expression(f"{code.call[1:]}({', '.join(number(part, inputs) for part in parts)})")
        case "scale", [inner, *_]:
            return _scaled(code, number(inner, inputs))
        case sign, [left, right] if sign in _COMPARISONS:
            first, second = translate(left, inputs), translate(right, inputs)
            if "text" in (first.type, second.type) and (first.type != second.type or sign not in ("==", "!=")):
                raise Inexact(f"{code.text} orders text, or compares it with a number", "List the levels with %in%")
            return Expression(f"({first.text} {sign} {second.text})", "boolean")
        case sign, _ if sign in _LOGIC:
            return Expression(_LOGIC[sign].format(*(_truth(part, inputs) for part in parts)), "boolean")
        case name, _ if (name, len(parts)) in _ARITHMETIC:
            return Expression(_ARITHMETIC[name, len(parts)].format(*(number(part, inputs) for part in parts)))
    if code.call in _SUMMARIES:
        raise _batch_dependent(code.text)
    raise Inexact(f"{code.call}(), called in this way, is not a function that a plan can reproduce")


def number(code: Code, inputs: Inputs) -> str:
    text, kind = translate(code, inputs)
    if kind == "text":
        raise Inexact(f"it uses the factor {code.text} as a number")
    return f"(1 if {text} else 0)" if kind == "boolean" else text


def _truth(code: Code, inputs: Inputs) -> str:
    expression = translate(code, inputs)
    return expression.text if expression.type == "boolean" else f"({number(code, inputs)} != 0)"


def _constant(value: Any) -> Expression:
    text, boolean = literal(int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < 1e15 else value)
    return Expression(text, "boolean" if boolean else "text" if isinstance(value, str) else "number")


def _scaled(code: Code, text: str) -> Expression:
    """R remembers the centre and scale only where `scale` is a whole variable of the formula."""
    (centre,), (spread,) = code.setting("center", [True]), code.setting("scale", [True])
    if centre is True or spread is True:
        raise _batch_dependent(code.text)
    return Expression(f"(({text} - {float(centre)!r}) / {float(spread or 1)!r})")


def _batch_dependent(text: str) -> Inexact:
    return Inexact(
        f"{text} makes a policy's price depend on the rows that are priced with it", "Write in fixed numbers, and refit"
    )
