"""Reads floats as the decimals that people see, as `values.read_number` and `values.nearly_whole` do."""

import math

import numpy as np

from rating_engine.scoring.kernel.jit import Reals, U, inline, inner
from rating_engine.scoring.kernel.machine import as_word, fma

_POWERS = np.array([float(10**power) for power in range(23)])  # all that a double holds exactly
_SMALLEST, _LARGEST = 1e-12, 1e15  # of the float32s whose digits those powers reach


@inline
def _rounded(x: float, places: int) -> float:
    if places < 0:
        return float(np.rint(x / _POWERS[U(-places)]) * _POWERS[U(-places)])
    power = _POWERS[U(places)]
    scaled = x * power
    units = np.rint(scaled)
    lost = fma(x, power, -scaled)
    if abs(units - scaled) == 0.5 and lost != 0:  # it only looks like a tie
        units = scaled + math.copysign(0.5, lost)
    return float(units / power)


@inner
def shorten_singles(r: Reals, n: int, out: int) -> bool:
    """Replaces each float32 with its shortest decimal. False if Python must, for one that is tiny or vast."""
    for i in range(n):
        x = r[U(out + i)]
        size = abs(x)
        if not size < math.inf or (size <= 2**24 and x == np.rint(x)):
            continue
        if not _SMALLEST <= size < _LARGEST:
            return False
        # Start at five or six digits: no two decimals so short give the same float32, so none is passed over.
        places = 4 - ((((as_word(size) >> 52) - 1023) * 1233) >> 12)
        decimal = _rounded(x, places)
        while np.float32(decimal) != x:
            places += 1
            decimal = _rounded(x, places)
        r[U(out + i)] = decimal
    return True


@inner
def snap_to_whole(r: Reals, n: int, out: int) -> None:
    """Makes whole each number that is whole to 15 digits."""
    fractions = 0
    for i in range(n):
        fractions += abs(r[U(out + i)] - np.rint(r[U(out + i)])) > 0
    for i in range(n if fractions else 0):
        x = r[U(out + i)]
        if abs(x - np.rint(x)) > 0 and 0.5 < abs(x) < 1e15:
            digits = 0
            while _POWERS[U(digits)] <= abs(x):
                digits += 1
            if abs(x - np.rint(x)) <= 0.5 / _POWERS[U(15 - digits)]:
                r[U(out + i)] = np.rint(x)
