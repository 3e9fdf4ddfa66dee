"""A formula's Python, rewritten in the plan's expression language. Whatever is not listed here is refused."""

import ast
from typing import Any

import numpy as np

from exporter.errors import Inexact
from exporter.expressions import Expression, among, build, choose, clip, literal, standardized, tidy
from exporter.sources.formulas.scope import Scope
from exporter.sources.numpy_functions import CLIP_BOUNDS, FUNCTIONS
from rating_engine.plan.expressions.syntax import OPERATORS
from rating_engine.plan.values import spell

_LOGIC: dict[Any, str] = {ast.BitAnd: "and", ast.BitOr: "or", np.logical_and: "and", np.logical_or: "or"}
_NUMPY_METHODS: dict[Any, str] = {np.clip: "clip", np.round: "round", np.around: "round", np.isin: "isin"}
# The methods of a column, with their parameters.
_METHODS = {
    "abs": (),
    "astype": ("dtype",),
    "between": ("left", "right"),
    "clip": ("lower", "upper"),
    "fillna": ("value",),
    "isin": ("values",),
    "is_in": ("values",),
    "pow": ("other",),
    "round": ("decimals",),
}
_NUMBER_TYPES = (int, float, "int", "float", "int64", "float64", np.int64, np.float64)
_SUMMARIES = {"mean", "std", "var", "median", "min", "max", "sum", "quantile", "rank", "shift", "cumsum", "qcut", "lag"}


class Translator:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.inputs = scope, scope.inputs

    def text(self, node: ast.expr) -> str:
        return tidy(self.translate(node))

    def translate(self, node: ast.expr) -> Expression:
        if (column := self.scope.column(node)) is not None:
            return self.inputs.number(column)
        if not self.scope.reads_data(node):
            return literal(self.scope.value(node))
        match node:
            case ast.BinOp(left, operator, right):
                return _binary(type(operator), self.translate(left), self.translate(right))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return build("negative" if isinstance(sign, ast.USub) else "identity", self.translate(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return build("not", self._condition(operand))
            case ast.Compare(left, [operator], [right]) if type(operator) in OPERATORS:
                return build(OPERATORS[type(operator)], self._compared(left, [right]), self._compared(right, [left]))
            case ast.Call(ast.Attribute(owner, method)) if self.scope.reads_data(owner):
                return self._method(method, owner, node.args, node.keywords)
            case ast.Call():
                return self._call(node)
        raise Inexact(f"{ast.unparse(node)} has no counterpart in a plan")

    def _condition(self, node: ast.expr) -> str:
        if (condition := self.translate(node)).type != "boolean":
            raise Inexact(f"{ast.unparse(node)} is used as a condition, but is not true or false", "Write a comparison")
        return condition

    def _compared(self, node: ast.expr, others: list[ast.expr]) -> str:
        """One side of a comparison with `others`."""
        column = self.scope.column(node)
        if column is None or self.inputs.is_numeric(column):
            return self.translate(node)
        named = [self.scope.value(other) for other in others if not self.scope.reads_data(other)]
        if len(named) < len(others) or not all(isinstance(value, str) for value in named):
            raise Inexact(f"it compares column {column!r} with something other than fixed text")
        self.inputs.compared(column, named)
        return self.inputs.compared(column)

    def _call(self, call: ast.Call) -> Expression:
        function, arguments = self.scope.function(call), call.args
        if self.scope.role(call) == "I" and arguments:
            return self.translate(arguments[0])
        if scaling := self.scope.scaling(call):
            return standardized(self.translate(arguments[0]), *scaling)
        if function in _NUMPY_METHODS and arguments:
            return self._method(_NUMPY_METHODS[function], arguments[0], arguments[1:], call.keywords)
        if not call.keywords:
            if function in FUNCTIONS and len(arguments) == getattr(function, "nin", 1):  # any more would be `out`
                return build(FUNCTIONS[function], *map(self.translate, arguments))
            if function in _LOGIC:
                return build(_LOGIC[function], *map(self._condition, arguments))
            if function is np.where and len(arguments) == 3:
                return choose(self._condition(arguments[0]), *map(self.translate, arguments[1:]))
        raise _unknown(ast.unparse(call.func).removesuffix(".transform"))

    def _method(self, name: str, owner: ast.expr, args: list[ast.expr], keywords: list[ast.keyword]) -> Expression:
        given = dict(zip(_METHODS.get(name, ()), args, strict=False))
        given |= {CLIP_BOUNDS.get(str(keyword.arg), str(keyword.arg)): keyword.value for keyword in keywords}
        if len(given) < len(args) + len(keywords) or given.keys() - _METHODS.get(name, ()):
            raise _unknown(name)
        scope, column = self.scope, self.scope.column(owner)
        match name, given:
            case "abs", _:
                return build("abs", self.translate(owner))
            case "pow", {"other": other}:
                return build("**", self.translate(owner), self.translate(other))
            case "between", {"left": left, "right": right}:
                return build("between", *map(self.translate, (owner, left, right)))
            case "clip", _:
                bounds = {
                    side: self.translate(bound) if scope.reads_data(bound) else scope.value(bound)
                    for side, bound in given.items()
                }
                return clip(self.translate(owner), **bounds)
            case "round", _:
                return _rounded(self.translate(owner), scope.value(given["decimals"]) if given else 0)
            case "isin" | "is_in", {"values": values}:
                members = sorted(scope.value(values))
                nodes: list[ast.expr] = [ast.Constant(member, lineno=1, col_offset=0) for member in members]
                return among(self._compared(owner, nodes), map(literal, members))
            case "fillna", {"value": value} if column is not None and self.inputs.is_numeric(column):
                self.inputs.declare(column, default=spell(float(scope.value(value))))
                return Expression(self.inputs.number(column))
            case "astype", {"dtype": dtype} if (wanted := scope.value(dtype)) in _NUMBER_TYPES:
                if (subject := self.translate(owner)).type == "boolean":
                    return build("indicator", subject)
                return subject if np.dtype(wanted).kind == "f" else build("truncate", subject)
        raise _unknown(name)


def _binary(operator: type[ast.AST], left: Expression, right: Expression) -> Expression:
    # NumPy adds booleans as `or` and multiplies them as `and`.
    logic = {**_LOGIC, ast.Add: "or", ast.Mult: "and"}
    if left.type == right.type == "boolean" and operator in logic:
        return build(logic[operator], left, right)
    if operator not in OPERATORS:
        raise Inexact("it uses a bitwise or matrix operator on numbers")
    return build(OPERATORS[operator], left, right)


def _rounded(subject: str, places: int) -> Expression:
    """NumPy scales, rounds to a whole number and scales back, which is not always the decimal rounding."""
    if not places:
        return build("round_half_even", subject)
    there, back, scale = *(("*", "/") if places > 0 else ("/", "*")), 10 ** abs(places)
    return build(back, build("round_half_even", build(there, subject, scale)), scale)


def _unknown(name: str) -> Inexact:
    if name.rpartition(".")[2] in _SUMMARIES:
        return Inexact(
            f"{name}() makes a policy's price depend on the rows that are priced with it",
            "Write in a fixed number, or use center() or standardize(), which remember theirs",
        )
    return Inexact(f"{name}(), called in this way, is not a function that a plan can reproduce")
