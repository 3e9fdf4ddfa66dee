"""A formula's Python, rewritten in the plan's expression language by working it out on recorders."""

import ast
import operator
from typing import Any

from exporter.errors import Inexact
from exporter.expressions import Expression, standardized, tidy
from exporter.sources.formulas.scope import Scope
from exporter.sources.numpy_functions import Recorded, Recorder, Recording, data_column, recorded, unknown

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Translator:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.recording = scope, Recording(scope.inputs, defaults=True)

    def text(self, node: ast.expr) -> str:
        return tidy(self.translate(node))

    def translate(self, node: ast.expr) -> Expression:
        value = self._value(node)
        if isinstance(value, Recorder) and len(value.parts) > 1:
            raise Inexact(f"{ast.unparse(node)} gives several columns", "Write a term for each")
        return self.recording.formula(value.parts[0] if isinstance(value, Recorder) else value)

    def _value(self, node: ast.expr) -> Any:
        """A recorder, or Python's own value for a part that reads no column."""
        if (column := self.scope.column(node)) is not None:
            return Recorder(self.recording, [data_column(column)])
        if not self.scope.reads_data(node):
            return self.scope.value(node)
        match node:
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _OPERATORS:
                return recorded(_OPERATORS[type(sign)], self._value(left), self._value(right))
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return recorded(_OPERATORS[type(sign)], self._value(operand))
            case ast.List(members) | ast.Tuple(members):
                return list(map(self._value, members))
            case ast.Attribute(owner, "values"):
                return self._value(owner)
            case ast.Call() if all(keyword.arg for keyword in node.keywords):
                return self._call(node)
        raise Inexact(f"{ast.unparse(node)} has no counterpart in a plan")

    def _call(self, call: ast.Call) -> Any:
        if isinstance(call.func, ast.Attribute) and self.scope.reads_data(call.func.value):
            if (function := getattr(self._value(call.func.value), call.func.attr, None)) is None:
                raise unknown(call.func.attr)
        elif self.scope.role(call) == "I" and call.args:
            return self._value(call.args[0])
        elif scaling := self.scope.scaling(call):
            return Recorder(self.recording, [Recorded(standardized(self.translate(call.args[0]), *scaling))])
        else:
            function = self.scope.function(call)
        keywords = {str(keyword.arg): self._value(keyword.value) for keyword in call.keywords}
        return recorded(function, *map(self._value, call.args), **keywords)
