"""Elementary functions. `exp` and `log` are written without branches or calls, so that a block of them vectorizes."""

import math

import numpy as np

from rating_engine.scoring.kernel.jit import U, inline, inner
from rating_engine.scoring.kernel.machine import as_real, as_word, fma
from rating_engine.scoring.kernel.routines import routine
from rating_engine.scoring.numbers import Reals

_LN2 = math.log(2)
_LN2_REST = 2.3190468138462996e-17  # ln 2 less its nearest double
_SHIFT = 1.5 * 2.0**52  # adding it leaves a number's nearest integer in the low bits
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple((1 / math.factorial(power), 1 / math.factorial(power - 1)) for power in range(13, 1, -2))
_ATANH_SERIES = tuple((2 / power, 2 / (power - 2)) for power in range(21, 1, -4))


@inline
def finite(x: float) -> float:
    """An infinity becomes NaN, so that a later `min` or division cannot hide an overflow."""
    return x + (x - x)


@inline
def small_real(word: int) -> float:
    """Converts a count by its bits, since the instruction for it does not vectorize before AVX-512."""
    return float(as_real(as_word(_SHIFT) + word) - _SHIFT)


@inline
def small_word(count: float) -> int:
    return int(as_word(count + _SHIFT) - as_word(_SHIFT))


@inline
def _series(x: float, coefficients: tuple[tuple[float, float], ...]) -> float:
    """Horner's rule on the odd and the even powers side by side, from the highest."""
    odd, even = coefficients[0]
    for next_odd, next_even in coefficients[1:]:
        odd, even = fma(odd, x * x, next_odd), fma(even, x * x, next_even)
    return float(fma(odd, x, even))


@inline
def _twos(x: float) -> tuple[float, float]:
    """x held where its exponential is neither surely zero nor surely too large, and k + _SHIFT for its nearest 2^k."""
    x = -750.0 if x < -750.0 else x
    x = 710.0 if x > 710.0 else x
    return x, fma(x, 1 / _LN2, _SHIFT)


@routine(by_row=True)
def exp(r: Reals, n: int, out: int, a: int) -> None:
    """2^k times a Taylor series in the remainder; within one unit in the last place.

    In one loop, each row would wait on a chain too long for the processor to overlap with the next row's.
    """
    for i in range(n):
        x, shifted = _twos(r[U(a + i)])
        r[U(out + i)] = fma(_SHIFT - shifted, _LN2_REST, fma(_SHIFT - shifted, _LN2, x))
    for i in range(n):
        rest = r[U(out + i)]
        r[U(out + i)] = 1.0 + fma(rest * rest, _series(rest, _EXP_SERIES), rest)
    for i in range(n):
        biased = (as_word(_twos(r[U(a + i)])[1]) + 2046) & 0xFFF
        half = biased >> 1  # two factors, since 2^k alone may not be a normal double
        r[U(out + i)] = finite(r[U(out + i)] * as_real(half << 52) * as_real((biased - half) << 52))


@inline
def log(x: float) -> float:
    """k ln 2 plus the series of 2 atanh for the mantissa; within one unit in the last place."""
    tiny = x < 2.0**-1000
    word = as_word(x * 2.0**100 if tiny else x) & 0x7FFF_FFFF_FFFF_FFFF
    biased = ((word - _ROOT_HALF) >> 52) & 0xFFF
    f = as_real(((word - _ROOT_HALF) & (2**52 - 1)) + _ROOT_HALF) - 1.0
    k = small_real((biased ^ 0x800) - 0x800) - (100.0 if tiny else 0.0)
    s = f / (2.0 + f)
    series = _series(s * s, _ATANH_SERIES)
    result: float = fma(k, _LN2, f - fma(s, fma(-series, s * s, f), -k * _LN2_REST))
    return result if x > 0 else math.nan


LIBRARY = (
    *("sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tanh"),
    *("erfc", "atan2", "**", "//", "%"),
)
SQRT, EXP, EXPM1, LOG, LOG1P, LOG2, LOG10, SIN, COS, TANH, ERFC, ATAN2, POWER, QUOTIENT, REMAINDER = range(len(LIBRARY))


@inner
def library(function: int, x: float, y: float) -> float:
    """The C library's functions, which agree with the fitting libraries' to the last bit almost everywhere."""
    if x != x or y != y:
        return math.nan
    if function == SQRT:
        return math.sqrt(x)
    if function == EXP:
        return math.exp(x)
    if function == EXPM1:
        return math.expm1(x)
    if function == LOG:
        return math.log(x)
    if function == LOG1P:
        return math.log1p(x)
    if function == LOG2:
        return math.log2(x)
    if function == LOG10:
        return math.log10(x)
    if function == SIN:
        return math.sin(x)
    if function == COS:
        return math.cos(x)
    if function == TANH:
        return math.tanh(x)
    if function == ERFC:
        return math.erfc(x)
    if function == ATAN2:
        return math.atan2(x, y)
    if function == POWER:
        return math.pow(x, y)
    if function == QUOTIENT:
        return x // y
    if function == REMAINDER:
        return x % y
    return math.nan
