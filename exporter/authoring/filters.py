"""Works out a set loop's `if` for one member, as far as the set's own details settle it."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from exporter.tables.cells import read_decimal
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.expressions.syntax import QUOTED, ExpressionError, parse
from rating_engine.plan.values import read_boolean
from rating_engine.plan.wording import shown

_WORD = re.compile(
    r"(?<![\w.>])(?:<(?P<pasted>\w+(?:\.\w+)?)>|(?P<bare>\w+(?:\.\w+)?))(?![\w.(]|<\w+(?:\.\w+)?>)"
    r"""|(?P<quote>["'])<(?P<quoted>\w+(?:\.\w+)?)>(?P=quote)|<\w+(?:\.\w+)?>|""" + QUOTED.pattern
)
_TESTS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class _Word(NamedTuple):
    """A member or a detail. Written as `<c.exposure>` it may be a formula; as `c.kind` it is always a value."""

    name: str
    text: str
    may_be_formula: bool


def settled(
    condition: str, words: Mapping[str, str], choices: Mapping[str, Collection[str]], fill: Callable[[str], str]
) -> bool | str:
    """The answer, or else the condition that is left for each policy to settle.

    `choices` holds all that each word can be, and `fill` puts the words in a formula's placeholders.
    """
    found: dict[str, _Word] = {}

    def marked(match: re.Match[str]) -> str:
        name = match["pasted"] or match["bare"] or match["quoted"] or ""
        variable, _, detail = name.partition(".")
        if variable not in words:
            return match[0]
        if name not in words:
            raise ExpressionError(f"{words[variable]} has no {detail} under sets")
        found[mark := f"_word_{len(found)}_"] = _Word(name, words[name], bool(match["pasted"]))
        return mark

    left = _Filter(found, choices).condition(parse(fill(_WORD.sub(marked, condition))))
    if isinstance(left, bool):
        return left
    return re.sub(r"_word_\d+_", lambda mark: _in_formula(found[mark[0]]), ast.unparse(left))


def _number(text: str) -> Decimal | None:
    try:
        return read_decimal(text)
    except ValueError:
        return None


def _in_formula(word: _Word) -> str:
    if not re.match(r"0\d", word.text) and (number := _number(word.text)) is not None:
        return f"({number:f})" if number < 0 else f"{number:f}"
    return f"({word.text})" if word.may_be_formula else repr(word.text)


class _Filter:
    def __init__(self, words: Mapping[str, _Word], choices: Mapping[str, Collection[str]]) -> None:
        self.words, self.choices = words, choices

    def condition(self, node: ast.expr) -> bool | ast.expr:
        match node:
            case ast.Constant(bool() as truth):
                return truth
            case ast.Name(name) if word := self.words.get(name):
                if word.may_be_formula and word.text.lower() not in ("yes", "no", "true", "false"):
                    return node
                return _truth(word)
            case ast.UnaryOp(ast.Not(), operand):
                inner = self.condition(operand)
                return not inner if isinstance(inner, bool) else ast.UnaryOp(ast.Not(), inner)
            case ast.BoolOp(op, values):
                return _joined(op, [self.condition(value) for value in values])
            case ast.Compare(first, ops, rest):
                sides = zip(ops, pairwise((first, *rest)), strict=True)
                return _joined(ast.And(), [self._compared(op, *pair) for op, pair in sides])
        return node

    def _compared(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> bool | ast.expr:
        is_membership = isinstance(op, ast.In | ast.NotIn)
        ours = self._value(left)
        theirs = [self._value(one) for one in (getattr(right, "elts", [None]) if is_membership else [right])]
        pairs = [self._alike(ours, one) for one in theirs]
        if not pairs or None in pairs:
            return ast.Compare(left, [op], [right])
        known = [pair for pair in pairs if pair]
        if is_membership:
            return any(a == b for a, b in known) == isinstance(op, ast.In)
        if isinstance(known[0][0], str) and not isinstance(op, ast.Eq | ast.NotEq):
            raise ExpressionError(f"{shown(known[0][0])} is text, which can only be compared with == or !=")
        return _TESTS[type(op)](*known[0])

    def _value(self, node: ast.expr | None) -> Any:
        """None for what only a policy can tell."""
        match node:
            case ast.Name(name):
                return self.words.get(name)
            case ast.Constant(str() | bool() as value):
                return value
            case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
                return _number(ast.unparse(node))
        return None

    def _alike(self, one: Any, other: Any) -> tuple[Any, Any] | None:
        """Two values in one type."""
        if one is None or other is None:
            return None
        if isinstance(one, _Word) and isinstance(other, _Word):
            numbers = _number(one.text), _number(other.text)
            if None not in numbers:
                return numbers
            is_text = not set(self.choices[one.name]).isdisjoint(self.choices[other.name])
            return (one.text, other.text) if is_text or not (one.may_be_formula or other.may_be_formula) else None
        if isinstance(other, _Word):
            return pair[::-1] if (pair := self._alike(other, one)) else None
        value = self._read_as(one, other) if isinstance(one, _Word) else one
        return (value, other) if type(value) is type(other) else None

    def _read_as(self, word: _Word, literal: Any) -> Any:
        if isinstance(literal, str):
            if literal in (choices := self.choices[word.name]):
                return word.text
            if not word.may_be_formula:
                raise ExpressionError(f"{word.name} is never {shown(literal)}{suggestion(literal, choices)}")
            return None
        if isinstance(literal, bool):
            return _truth(word)
        if (number := _number(word.text)) is None and not word.may_be_formula:
            raise ExpressionError(f"{word.name} is {shown(word.text)}, which is not a number")
        return number


def _truth(word: _Word) -> bool:
    try:
        return read_boolean(word.text)
    except ValueError:
        raise ExpressionError(f"{word.name} is {shown(word.text)}, which is not true or false") from None


def _joined(op: ast.boolop, parts: list[bool | ast.expr]) -> bool | ast.expr:
    decisive = isinstance(op, ast.Or)
    if any(part is decisive for part in parts):
        return decisive
    left = [part for part in parts if not isinstance(part, bool)]
    return ast.BoolOp(op, left) if left[1:] else left[0] if left else not decisive
