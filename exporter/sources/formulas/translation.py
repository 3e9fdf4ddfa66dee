"""A formula's Python, rewritten in the plan's expression language. Whatever is not listed here is refused."""

import ast
import inspect
import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from exporter.recovery.inputs import spell_level
from exporter.sources.formulas.scope import Inexact, Scope
from rating_engine.plan.expressions.syntax import OPERATORS

_SAME_NAME = ("abs", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tanh", "floor", "ceil")

# Functions are recognised by identity, since a name is no proof of a meaning.
FUNCTIONS: dict[Any, str] = {
    **{getattr(np, name): name + "({})" for name in _SAME_NAME},
    abs: "abs({})",
    np.fabs: "abs({})",
    np.square: "({} ** 2)",
    np.exp2: "(2.0 ** {})",
    np.negative: "(-{})",
    np.rint: 'round({}, 0, "half_even")',
    np.power: "({} ** {})",
    np.add: "({} + {})",
    np.subtract: "({} - {})",
    np.multiply: "({} * {})",
    np.divide: "({} / {})",
    np.minimum: "min({}, {})",
    np.maximum: "max({}, {})",
}
_LOGIC: dict[Any, str] = {ast.BitAnd: "and", ast.BitOr: "or", np.logical_and: "and", np.logical_or: "or"}
_NUMPY_METHODS: dict[Any, str] = {np.clip: "clip", np.round: "round", np.around: "round", np.isin: "isin"}
_SUMMARIES = {"mean", "std", "var", "median", "min", "max", "sum", "quantile", "rank", "shift", "cumsum", "qcut", "lag"}


class Expression(NamedTuple):
    """Text that is safe to use as an operand."""

    text: str
    boolean: bool = False


def literal(value: Any) -> Expression:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | bool):
        return Expression(repr(value), isinstance(value, bool))
    if isinstance(value, Real) and math.isfinite(value):
        return Expression(f"({value!r})")
    raise Inexact(f"it uses a {type(value).__name__} that is neither a column of the data nor one finite number")


class Translator:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.inputs = scope, scope.inputs

    def text(self, node: ast.expr) -> str:
        """The tidy expression for a part of a factor."""
        return ast.unparse(ast.parse(self.translate(node).text))

    def translate(self, node: ast.expr) -> Expression:
        if (column := self.scope.column(node)) is not None:
            return Expression(self.inputs.number(column), pd.api.types.is_bool_dtype(self.inputs.data[column]))
        if not self.scope.reads_data(node):
            return literal(self.scope.value(node))
        match node:
            case ast.BinOp(left, operator, right):
                return self._binary(type(operator), self.translate(left), self.translate(right))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return Expression(f"({'-' * isinstance(sign, ast.USub)}{self.translate(operand).text})")
            case ast.UnaryOp(ast.Invert(), operand):
                return Expression(f"(not {self._condition(operand)})", True)
            case ast.Compare(left, [operator], [right]) if type(operator) in OPERATORS:
                sides = self._compared(left, [right]), self._compared(right, [left])
                return Expression(f"({sides[0]} {OPERATORS[type(operator)]} {sides[1]})", True)
            case ast.Call(ast.Attribute(owner, method)) if self.scope.reads_data(owner):
                return self._method(method, owner, node.args, node.keywords)
            case ast.Call():
                return self._call(node)
        raise Inexact(f"{ast.unparse(node)} has no counterpart in a plan")

    def _binary(self, operator: type[ast.AST], left: Expression, right: Expression) -> Expression:
        # NumPy adds booleans as `or` and multiplies them as `and`.
        logic = {**_LOGIC, ast.Add: "or", ast.Mult: "and"}
        if left.boolean and right.boolean and operator in logic:
            return Expression(f"({left.text} {logic[operator]} {right.text})", True)
        if operator not in OPERATORS:
            raise Inexact("it uses a bitwise or matrix operator on numbers")
        return Expression(f"({left.text} {OPERATORS[operator]} {right.text})")

    def _condition(self, node: ast.expr) -> str:
        if not (condition := self.translate(node)).boolean:
            raise Inexact(f"{ast.unparse(node)} is used as a condition, but is not true or false", "Write a comparison")
        return condition.text

    def _compared(self, node: ast.expr, others: list[ast.expr]) -> str:
        """One side of a comparison. Text that the data never held must not be priced as merely "not equal"."""
        column = self.scope.column(node)
        if column is None or self.inputs.is_numeric(column):
            return self.translate(node).text
        named = [self.scope.value(other) for other in others if not self.scope.reads_data(other)]
        if len(named) < len(others) or not all(isinstance(value, str) for value in named):
            raise Inexact(f"it compares column {column!r} with something other than fixed text")
        self.inputs.closed(column, named)
        return self.inputs.closed(column)

    def _call(self, call: ast.Call) -> Expression:
        function, arguments = self.scope.function(call), call.args
        if self.scope.role(call) == "I" and arguments:
            return self.translate(arguments[0])
        if scaling := self.scope.scaling(call):
            centre, spread = (literal(number).text for number in scaling)
            centred = f"({self.translate(arguments[0]).text} - {centre})"
            return Expression(centred if scaling[1] == 1 else f"({centred} / {spread})")
        if function in _NUMPY_METHODS and arguments:
            return self._method(_NUMPY_METHODS[function], arguments[0], arguments[1:], call.keywords)
        if not call.keywords:
            if function in FUNCTIONS and FUNCTIONS[function].count("{}") == len(arguments):
                return Expression(FUNCTIONS[function].format(*(self.translate(part).text for part in arguments)))
            if function in _LOGIC:
                return Expression("(" + f" {_LOGIC[function]} ".join(map(self._condition, arguments)) + ")", True)
            if function is np.where and len(arguments) == 3:
                yes, no = map(self.translate, arguments[1:])
                text = f"({yes.text} if {self._condition(arguments[0])} else {no.text})"
                return Expression(text, yes.boolean and no.boolean)
        raise _unknown(ast.unparse(call.func).removesuffix(".transform"))

    def _method(self, name: str, owner: ast.expr, args: list[ast.expr], keywords: list[ast.keyword]) -> Expression:
        method = getattr(self, f"_method_{name}", None)
        named = {str(keyword.arg): keyword.value for keyword in keywords}
        try:
            inspect.signature(method).bind(owner, *args, **named)  # type: ignore[arg-type]
        except TypeError:
            raise _unknown(name) from None
        return method(owner, *args, **named)  # type: ignore[misc, no-any-return]

    def _method_abs(self, owner: ast.expr) -> Expression:
        return Expression(f"abs({self.translate(owner).text})")

    def _method_pow(self, owner: ast.expr, other: ast.expr) -> Expression:
        return self._binary(ast.Pow, self.translate(owner), self.translate(other))

    def _method_clip(
        self, owner: ast.expr, lower: ast.expr | None = None, upper: ast.expr | None = None, **others: ast.expr
    ) -> Expression:
        text = self.translate(owner).text
        for function, bound, side in (("max", lower, "min"), ("min", upper, "max")):
            # pandas, NumPy and narwhals each have their own names for the bounds.
            for spelling in (side, f"a_{side}", "lower_bound" if side == "min" else "upper_bound"):
                bound = others.pop(spelling, bound)
            if bound and (self.scope.reads_data(bound) or self.scope.value(bound) not in (None, np.inf, -np.inf)):
                text = f"{function}({text}, {self.translate(bound).text})"
        if others:
            raise _unknown("clip")
        return Expression(text)

    def _method_round(self, owner: ast.expr, decimals: ast.expr | None = None) -> Expression:
        places, text = self.scope.value(decimals) if decimals else 0, self.translate(owner).text
        there, back, scale = *(("*", "/") if places > 0 else ("/", "*")), 10 ** abs(places)
        if not places:
            return Expression(FUNCTIONS[np.rint].format(text))
        return Expression(f"({FUNCTIONS[np.rint].format(f'{text} {there} {scale}')} {back} {scale})")

    def _method_isin(self, owner: ast.expr, values: ast.expr) -> Expression:
        members = sorted(self.scope.value(values))
        subject = self._compared(owner, [ast.Constant(member, lineno=1, col_offset=0) for member in members])
        return Expression(f"({subject} in [{', '.join(literal(member).text for member in members)}])", True)

    _method_is_in = _method_isin

    def _method_between(self, owner: ast.expr, left: ast.expr, right: ast.expr) -> Expression:
        return Expression(
            "({} <= {} <= {})".format(*(self.translate(part).text for part in (left, owner, right))), True
        )

    def _method_fillna(self, owner: ast.expr, value: ast.expr) -> Expression:
        if (column := self.scope.column(owner)) is None or not self.inputs.is_numeric(column):
            raise _unknown("fillna")
        self.inputs.number(column)
        return Expression(self.inputs.declare(column, default=spell_level(float(self.scope.value(value)), "number")))

    def _method_astype(self, owner: ast.expr, dtype: ast.expr) -> Expression:
        wanted, (text, boolean) = self.scope.value(dtype), self.translate(owner)
        if wanted not in (int, float, "int", "float", "int64", "float64", np.int64, np.float64):
            raise _unknown("astype")
        if boolean:
            return Expression(f"(1 if {text} else 0)")
        return Expression(text if np.dtype(wanted).kind == "f" else f"(floor({text}) if {text} >= 0 else ceil({text}))")


def _unknown(name: str) -> Inexact:
    if name.rpartition(".")[2] in _SUMMARIES:
        return Inexact(
            f"{name}() makes a policy's price depend on the rows that are priced with it",
            "Write in a fixed number, or use center() or standardize(), which remember theirs",
        )
    return Inexact(f"{name}(), called in this way, is not a function that a plan can reproduce")
