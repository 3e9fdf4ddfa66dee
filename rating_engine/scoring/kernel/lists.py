"""The routines that work between scopes: a policy, the items of its lists, and pairs of items."""

import math
import sys

from rating_engine.scoring.kernel.arithmetic import common_multiple, kept_from_zero
from rating_engine.scoring.kernel.instructions import STRIDE, WANTED
from rating_engine.scoring.kernel.jit import U
from rating_engine.scoring.kernel.routines import NO_ROOM, routine
from rating_engine.scoring.numbers import Reals

_LARGEST = sys.float_info.max
SUM, LEAST, MOST, PRODUCT = range(4)


@routine()
def expand(r: Reals, m: int, out: int, a: int, rows: int) -> int:
    """Opens a scope: writes each of its rows' owner, and the number of its rows."""
    wanted, made = 0.0, 0
    for owner in range(m):
        wanted += r[U(a + owner)]
    if not wanted <= r[STRIDE]:
        r[WANTED] = wanted
        return NO_ROOM
    for owner in range(m):
        for _ in range(int(r[U(a + owner)])):
            r[U(out + made)] = owner
            made += 1
    r[U(rows)] = made
    return 0


@routine()
def position(r: Reals, n: int, out: int, a: int) -> None:
    for i in range(n):
        r[U(out + i)] = r[U(out + i - 1)] + 1 if i and r[U(a + i)] == r[U(a + i - 1)] else 0.0


@routine()
def starts(r: Reals, n: int, out: int, a: int) -> None:
    total = 0.0
    for i in range(n):
        r[U(out + i)] = total
        total += r[U(a + i)]


@routine()
def take(r: Reals, n: int, out: int, a: int, b: int) -> None:
    for i in range(n):
        row = r[U(b + i)]
        r[U(out + i)] = r[U(a + int(row))] if row >= 0 else math.nan


@routine(choices=("sum", "min", "max", "product", "common_multiple"))
def gather(r: Reals, n: int, m: int, out: int, a: int, b: int, c: int, size: int) -> None:
    """Folds the items that pass into their owners, in order."""
    for i in range(n):
        r[U(out + i)] = 0.0 if size == SUM else _LARGEST if size == LEAST else -_LARGEST if size == MOST else 1.0
    for i in range(m):
        if r[U(b + i)] == 0:
            continue
        into, x = out + int(r[U(c + i)]), r[U(a + i)]
        held = r[U(into)]
        if x != x or held != held or r[U(b + i)] != 1:
            held = math.nan
        elif size == SUM:
            held += x
        elif size == PRODUCT:
            held = kept_from_zero(held * x, held, x) if abs(held * x) < math.inf else math.inf
        elif size == LEAST:
            held = x if x < held else held
        elif size == MOST:
            held = x if x > held else held
        else:
            held = common_multiple(x, held)
        r[U(into)] = held
