"""The value of an expression, by walking its syntax tree."""

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple, TypeVar

from rating_engine.errors import PolicyError, Refusal, RefusalCode
from rating_engine.parity.reference.arithmetic import (
    AGGREGATES,
    CANCELLING,
    COMPARISONS,
    FUNCTIONS,
    OPERATORS,
    PLATFORM_DEPENDENT,
    exact,
    inexact,
)
from rating_engine.parity.reference.outline import Lookup, Name, Outline, arguments_of
from rating_engine.parity.reference.records import InputText, Record
from rating_engine.parity.reference.tables import Selection, TableIndex
from rating_engine.plan.values import fold, read_number
from rating_engine.results import Note

T = TypeVar("T")


class Outcome(NamedTuple):
    """A model, step or rule for one record. Its notes and refusals count only where it is read."""

    value: Any = None
    notes: tuple[Note, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    scale: float = 0.0  # the largest number that was added or subtracted on the way


def every(work: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
    """Works out each item, going on past a refusal so that all of them are reported."""
    results = []
    refusals: list[Refusal] = []
    for item in items:
        try:
            results.append(work(item))
        except PolicyError as error:
            refusals += error.refusals
    if refusals:
        raise PolicyError(dict.fromkeys(refusals))
    return results


@dataclass
class Scope:
    """Where an expression is read: in which definition, for which record, and in which arithmetic.

    A number is a fraction, an int, or a float that stands for its shortest decimal text.
    """

    outline: Outline
    indexes: Mapping[str, TableIndex]
    outcomes: Mapping[tuple[str, Record], Outcome]
    policy: Record
    record: Record
    owner: str
    in_model: bool = False
    skew: int = 0
    loop: Mapping[str, Record] = field(default_factory=dict)
    notes: dict[Note, None] = field(default_factory=dict)
    summands: list[float] = field(default_factory=list)

    def value(self, node: ast.expr) -> Any:
        if lookup := self._lookup(node):
            return self._cell(lookup, node)
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=name) if name in self.loop:
                return self.loop[name]
            case ast.Name() | ast.Attribute():
                return self.read(*self._place(node))
            case ast.List(elts=options) | ast.Tuple(elts=options):
                return every(self.value, options)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return not self.value(operand)
            case ast.UnaryOp(op=operator, operand=operand):
                return self._apply(OPERATORS[type(operator)], [self.value(operand)], node)
            case ast.BinOp(left=left, op=operator, right=right):
                return self._apply(OPERATORS[type(operator)], every(self.value, (left, right)), node)
            case ast.BoolOp(op=operator, values=operands):
                return (all if isinstance(operator, ast.And) else any)(self.value(operand) for operand in operands)
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return self.value(body if self.value(test) else otherwise)
            case ast.Compare():
                return self._compare(node)
            case ast.Call(func=ast.Name(id=function)):
                return self._call(function, node)
        raise AssertionError(f"{ast.unparse(node)} is not in the language")

    def read(self, record: Record, name: str) -> Any:
        """An input, model or step of one record."""
        declared = Name(record.each, name)
        if declared not in self.outline.inputs:
            outcome = self.outcomes[name, record]
            if outcome.refusals:
                raise PolicyError(outcome.refusals)
            self.notes.update(dict.fromkeys(outcome.notes))
            self.summands.append(outcome.scale)
            return outcome.value
        if name not in record.values:
            raise PolicyError([Refusal("missing", self.outline.label(declared, record.index), "is missing")])
        if name in record.missing and self.outline.inputs[declared].default is not None:
            self.notes[Note("default", self.outline.label(declared), "took its default")] = None
        return record.values[name]

    def record_of(self, name: Name) -> Record:
        return self.record if name.each else self.policy

    def refuse(self, code: RefusalCode, message: str, *nodes: ast.expr) -> PolicyError:
        name = self._first_input(nodes)
        if name is None:
            return PolicyError([Refusal(code, self.owner, message)])
        item = next((record for record in (*self.loop.values(), self.record) if record.each == name.each), None)
        return PolicyError([Refusal(code, self.outline.label(name, item.index if item else None), message)])

    def note(self, kind: Any, message: str, node: ast.expr) -> None:
        name = self._first_input([node])
        self.notes[Note(kind, self.outline.label(name) if name else self.owner, message)] = None

    def _first_input(self, nodes: Iterable[ast.expr]) -> Name | None:
        loop = {variable: item.each for variable, item in self.loop.items()}
        names = [name for node in nodes for name in self.outline.reads(node, self.record.each, loop)]
        return next(iter(self.outline.inputs_behind(names)), None)

    def _place(self, node: ast.expr) -> tuple[Record, str]:
        if isinstance(node, ast.Attribute):
            assert isinstance(node.value, ast.Name)
            return self.loop[node.value.id], node.attr
        assert isinstance(node, ast.Name)
        return self.record_of(self.outline.resolve(node.id, self.record.each)), node.id

    def _apply(self, function: Callable[..., Any], arguments: list[Any], node: ast.expr) -> Any:
        try:
            result = function(*map(inexact if self.in_model and isinstance(node, ast.BinOp) else exact, arguments))
            if self.skew and function in PLATFORM_DEPENDENT and isinstance(result, float) and result % 1:
                result += self.skew * math.ulp(result)
            if isinstance(rough := inexact(result), float) and not math.isfinite(rough):
                raise OverflowError
        except (ArithmeticError, ValueError):
            raise self.refuse("undefined", f"{ast.unparse(node)} has no finite value", node) from None
        if function in CANCELLING:
            parts = arguments[0] if len(arguments) == 1 else arguments
            self.summands += [abs(float(part)) for part in parts if not isinstance(part, date)]
        return result

    def _compare(self, node: ast.Compare) -> bool:
        left, right = every(self.value, (node.left, node.comparators[0]))
        for position, operator in enumerate(node.ops):
            if position:
                left, right = right, self.value(node.comparators[position])
            both_sent = isinstance(left, InputText) and isinstance(right, InputText)
            if not COMPARISONS[type(operator)](
                *((fold(left), fold(right)) if both_sent else map(exact, (left, right)))
            ):
                return False
        return True

    def _call(self, function: str, node: ast.Call) -> Any:
        arguments = arguments_of(node)
        first = arguments[0]
        if function == "missing":
            record, name = self._place(first)
            return name in record.missing
        if function == "found":
            lookup = self._lookup(first)
            assert lookup
            return bool(self._select(lookup).weights)
        if function in AGGREGATES and len(arguments) == 1:
            return self._apply(AGGREGATES[function], [self._items(first)], node)
        return self._apply(FUNCTIONS[function], every(self.value, arguments), node)

    def _items(self, node: ast.expr) -> list[Any]:
        match node:
            case ast.Name(id=items):
                return list(self.policy.values[items])
            case ast.Attribute(value=ast.Name(id=items), attr=name):
                return every(lambda item: self.read(item, name), self.policy.values[items])
            case ast.GeneratorExp(element, [ast.comprehension(ast.Name(variable), ast.Name(items), conditions)]):

                def passing(item: Record) -> list[Any]:
                    inner = replace(self, loop={variable: item})
                    return [inner.value(element)] if all(inner.value(test) for test in conditions) else []

                return [value for values in every(passing, self.policy.values[items]) for value in values]
        raise AssertionError(f"{ast.unparse(node)} is not a list")

    def _lookup(self, node: ast.expr) -> Lookup | None:
        return self.outline.lookup(node, self.record.each, self.loop)

    def _key_scope(self, sees_loop: bool) -> "Scope":
        return replace(self, in_model=False, loop=self.loop if sees_loop else {})

    def _select(self, lookup: Lookup) -> Selection:
        values = every(lambda key: self._key_scope(key[1]).value(key[0]), self.outline.key_expressions(lookup))
        return self.indexes[lookup.table.name].select(exact(values))

    def _cell(self, lookup: Lookup, node: ast.expr) -> Any:
        table, selection = lookup.table, self._select(lookup)
        column = next(column for column in table.columns if column.name == lookup.column)
        if not selection.weights:
            if column.fallback is None:
                message, keys = f"matches no row of {table.name}", self.outline.key_expressions(lookup)
                errors = [self._key_scope(sees_loop).refuse("no_row", message, key) for key, sees_loop in keys]
                raise PolicyError(error.refusals[0] for error in (self.refuse("no_row", message, node), *errors))
            self.note("fallback", f"took the fallback of {table.name}", node)
            return column.fallback if column.texts else read_number(column.fallback)
        if any(row in column.blanks for row in selection.weights):
            raise self.refuse("no_row", f"lands on a blank cell of {table.name}", node)
        for position in sorted(selection.extrapolated):
            expression, sees_loop = self.outline.key_expressions(lookup)[position]
            self._key_scope(sees_loop).note("extrapolation", f"is past the end of {table.name}", expression)
        if column.texts:
            return column.texts[next(iter(selection.weights))]
        shares = [weight * exact(column.numbers[row]) for row, weight in selection.weights.items()]
        return self._apply(sum, [shares], node)
