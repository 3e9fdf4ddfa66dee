"""Sees `(age - 40) ** 2 / 100` as a polynomial in `age`, so that a variable's powers make one curve."""

import ast
from typing import NamedTuple

from numpy.polynomial import Polynomial

from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.limits import MAX_DEGREE


class Powers(NamedTuple):
    """A polynomial in `of - center`. A constant has no `of`."""

    of: str
    center: float
    polynomial: Polynomial

    def about(self, center: float) -> Polynomial:
        shifted = self.polynomial(Polynomial([center - self.center, 1]))
        assert isinstance(shifted, Polynomial)
        return shifted


def as_powers(expression: str) -> Powers:
    return _read(parse(expression))


def _read(node: ast.expr) -> Powers:
    match node:
        case ast.Constant(int(number) | float(number)):
            return Powers("", 0.0, Polynomial([number]))
        case ast.UnaryOp(ast.USub(), operand):
            inner = _read(operand)
            return inner._replace(polynomial=-inner.polynomial)
        case ast.BinOp(left, operator, right):
            joined = _join(_read(left), operator, _read(right))
            if joined and joined.polynomial.degree() <= MAX_DEGREE:
                return _centred(joined)
    return Powers(ast.unparse(node), 0.0, Polynomial([0, 1]))


def _join(left: Powers, operator: ast.operator, right: Powers) -> Powers | None:
    if left.of and right.of and left.of != right.of:
        return None
    leader = max(left, right, key=lambda side: side.polynomial.degree())
    first, second = left.about(leader.center), right.about(leader.center)
    constant = float(second.coef[0])
    match operator:
        case ast.Add():
            return leader._replace(polynomial=first + second)
        case ast.Sub():
            return leader._replace(polynomial=first - second)
        case ast.Mult():
            return leader._replace(polynomial=first * second)
        case ast.Div() if not right.of and constant:
            return leader._replace(polynomial=first / constant)
        case ast.Pow() if not right.of and constant in range(1, MAX_DEGREE + 1):
            return leader._replace(polynomial=first ** int(constant))
    return None


def _centred(powers: Powers) -> Powers:
    """A line is kept about its root, so that raising it to a power cancels no digits."""
    if powers.polynomial.degree() != 1:
        return powers
    height, slope = powers.polynomial.coef.astype(float).tolist()
    return Powers(powers.of, powers.center - height / slope, Polynomial([0, slope]))
