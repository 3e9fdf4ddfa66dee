"""The routines that work row by row. routines.py says what their parameters are."""

import math
from collections.abc import Callable

import numpy as np

from rating_engine.scoring.kernel import elementary
from rating_engine.scoring.kernel.elementary import finite
from rating_engine.scoring.kernel.jit import U, inline, signed
from rating_engine.scoring.kernel.machine import as_real, as_word
from rating_engine.scoring.kernel.routines import REMARKED, UNDECIDED, routine
from rating_engine.scoring.numbers import MISSING, Reals, Words

_SMALLEST = 5e-324
_LARGEST_UNITS = 1e15


def rowwise(name: str, scalar: Callable[[float, float], float]) -> None:
    """Makes a routine from a function of one row's operands. It must give NaN for NaN, to pass a refusal on."""
    one = inline(scalar)

    @routine(name, by_row=True)
    def block(r: Reals, n: int, out: int, a: int, b: int) -> None:
        for i in range(n):
            r[U(out + i)] = one(r[U(a + i)], r[U(b + i)])


@inline
def _unless_refused(result: float, x: float, y: float) -> float:
    return result + ((x - x) + (y - y))


@inline
def kept_from_zero(result: float, x: float, y: float) -> float:
    """An underflow must not pass for an exact zero, which `ceil` and comparisons trust."""
    return math.copysign(_SMALLEST, result) if (result == 0) & (x != 0) & (y != 0) else finite(result)


def _denominator(x: float, _: float) -> float:
    """A power of ten that makes x's shortest decimal whole, or NaN."""
    found = 1.0 if np.rint(x) == x and abs(x) < _LARGEST_UNITS else math.nan
    for scale in (1e1, 1e2, 1e3, 1e4, 1e6, 1e9):
        units = np.rint(x * scale)
        found = scale if (found != found) & (units / scale == x) & (abs(units) < _LARGEST_UNITS) else found
    return found


def _common(x: float, y: float) -> float:
    """A common multiple of two denominators, or NaN past the size at which division tells a multiple."""
    high, low = (x, y) if x > y else (y, x)
    multiple = high if np.rint(high / low) == high / low else high * low
    return multiple if multiple < _LARGEST_UNITS else math.nan


common_multiple = inline(_common)
rowwise("copy", lambda x, _: x)
rowwise("add", lambda x, y: finite(x + y))
rowwise("subtract", lambda x, y: finite(x - y))
rowwise("divide", lambda x, y: kept_from_zero(x / y, x, y))
rowwise("minimum", lambda x, y: _unless_refused(x if x < y else y, x, y))
rowwise("maximum", lambda x, y: _unless_refused(x if x > y else y, x, y))
rowwise("absolute", lambda x, _: abs(x))
rowwise("floor", lambda x, _: np.floor(x) + 0.0)
rowwise("nearest", lambda x, _: np.rint(x) + 0.0)
rowwise("less", lambda x, y: _unless_refused(1.0 if x < y else 0.0, x, y))
rowwise("at_most", lambda x, y: _unless_refused(1.0 if x <= y else 0.0, x, y))
rowwise("equal", lambda x, y: _unless_refused(1.0 if x == y else 0.0, x, y))
rowwise("after", lambda x, y: y + (x - x))
rowwise("is_missing", lambda x, _: 1.0 if as_word(x) == MISSING else 0.0)
rowwise("is_true", lambda x, _: 1.0 if x == 1 else 0.0)
rowwise("log", lambda x, _: elementary.log(x))
rowwise("denominator", _denominator)
rowwise("common_multiple", _common)


@routine(by_row=True)
def multiply(r: Reals, n: int, out: int, a: int, b: int) -> None:
    """Most of a manual is products of factors, which are seldom zero or infinite and so need no second look."""
    unusual = 0
    for i in range(n):
        r[U(out + i)] = product = r[U(a + i)] * r[U(b + i)]
        unusual |= signed((product - product < product) | (product - product > product)) - 1
    for i in range(n if unusual else 0):
        r[U(out + i)] = kept_from_zero(r[U(out + i)], r[U(a + i)], r[U(b + i)])


@routine(choices=elementary.LIBRARY, by_row=True)
def library(r: Reals, n: int, out: int, a: int, b: int, size: int) -> None:
    for i in range(n):
        r[U(out + i)] = finite(elementary.library(size, r[U(a + i)], r[U(b + i)]))


@routine(by_row=True)
def add_four(r: Reals, n: int, out: int, a: int, b: int, c: int, d: int) -> None:
    for i in range(n):
        r[U(out + i)] = finite(r[U(a + i)] + r[U(b + i)] + r[U(c + i)] + r[U(d + i)])


@routine(by_row=True)
def select(r: Reals, n: int, out: int, a: int, b: int, c: int) -> None:
    for i in range(n):
        test, yes, no = r[U(a + i)], r[U(b + i)], r[U(c + i)]
        r[U(out + i)] = (yes if test == 1 else no) + (test - test)


@routine(by_row=True)
def check(r: Reals, n: int, out: int, a: int, program: Words, at: int) -> None:
    low, high, whole = as_real(program[U(at)]), as_real(program[U(at + 1)]), program[U(at + 2)]
    for i in range(0 if whole else n):
        x = r[U(a + i)]
        r[U(out + i)] = x + 0.0 if (x >= low) & (x <= high) else math.nan
    for i in range(n if whole else 0):
        x = r[U(a + i)]
        r[U(out + i)] = x + 0.0 if (np.floor(x) == x) & (x >= low) & (x <= high) else math.nan


@inline
def count_outside(r: Reals, n: int, a: int, low: float, high: float) -> int:
    outside = 0
    for i in range(n):
        outside += (r[U(a + i)] < low) | (r[U(a + i)] > high)
    return outside


@routine()
def remark(r: Reals, n: int, out: int, a: int, program: Words, at: int) -> int:
    """Only counts the rows outside the range. The trace later works out which they are."""
    r[U(out)] = count_outside(r, n, a, as_real(program[U(at)]), as_real(program[U(at + 1)]))
    return REMARKED * int(r[U(out)] != 0)


@routine(choices=("half_up", "half_even", "up", "down"), by_row=True)
def round_halves(r: Reals, n: int, out: int, a: int, size: int) -> None:
    for i in range(n if size == 0 else 0):
        r[U(out + i)] = np.floor((np.floor(abs(r[U(a + i)])) + 1) / 2)
    for i in range(n if size == 1 else 0):
        r[U(out + i)] = np.rint(abs(r[U(a + i)]) / 2)
    for i in range(n if size == 2 else 0):
        r[U(out + i)] = np.ceil(np.ceil(abs(r[U(a + i)])) / 2)
    for i in range(n if size == 3 else 0):
        r[U(out + i)] = np.floor(abs(r[U(a + i)]) / 2)
    for i in range(n):
        units = r[U(out + i)]
        r[U(out + i)] = math.copysign(units, r[U(a + i)]) + 0.0 if units < _LARGEST_UNITS else math.nan


@routine(by_row=True)
def product_size(r: Reals, n: int, out: int, a: int, b: int, c: int, d: int, program: Words, at: int) -> None:
    relative = as_real(program[U(at)])
    for i in range(n):
        x, x_size, y, y_size = abs(r[U(a + i)]), r[U(b + i)], abs(r[U(c + i)]), r[U(d + i)]
        one, other = x_size * y, y_size * (x + relative * x_size)
        may_err = (x_size != 0) & ((y != 0) | (y_size != 0))  # even if both products underflow
        r[U(out + i)] = _unless_refused(one if one > other else other, one, other) + (_SMALLEST if may_err else 0.0)


@routine(by_row=True)
def snap(r: Reals, n: int, out: int, a: int, b: int, c: int, d: int, program: Words, at: int) -> int:
    """Puts a computed value on the side of a boundary that its exact value is on, or leaves NaN if it cannot tell.

    The value is within `error` of exact, and exact less the boundary is a multiple of 1 / denominator. So a value
    further away than its error stands. One that is nearer is exactly within 2 errors of the boundary, and so is a tie
    if that is less than 1 / denominator; 2.5 leaves room for rounding.
    """
    relative, margin = as_real(program[U(at)]), as_real(program[U(at + 1)])
    undecided = 0
    for i in range(n):
        x, boundary, size = r[U(a + i)], r[U(b + i)], abs(r[U(c + i)])
        error = relative * size + (1e-200 if size > 0 else 0.0)
        distance = abs(x - boundary)
        stands = (distance > error * margin) | (error == 0) | (x != x)
        tie = (distance <= error) & (2.5 * error * r[U(d + i)] < 1)
        r[U(out + i)] = x if stands else boundary if tie else math.nan
        undecided += not (stands | tie)
    return UNDECIDED * (undecided != 0)
