"""Operations between scopes: a policy, the items of one of its lists, and pairs of items."""

import math
import sys

from rating_engine.scoring.kernel.arithmetic import common_multiple
from rating_engine.scoring.kernel.jit import Reals, U, inner
from rating_engine.scoring.kernel.layout import LEAST, MOST, SUM

_LARGEST = sys.float_info.max


@inner
def expand(r: Reals, owners: int, out: int, counts: int) -> int:
    """Opens a scope: writes each of its rows' owner, and gives the number of rows."""
    rows = 0
    for owner in range(owners):
        for _ in range(int(r[U(counts + owner)])):
            r[U(out + rows)] = owner
            rows += 1
    return rows


@inner
def position(r: Reals, n: int, out: int, owner: int) -> None:
    for i in range(n):
        r[U(out + i)] = r[U(out + i - 1)] + 1 if i and r[U(owner + i)] == r[U(owner + i - 1)] else 0.0


@inner
def starts(r: Reals, n: int, out: int, counts: int) -> None:
    total = 0.0
    for i in range(n):
        r[U(out + i)] = total
        total += r[U(counts + i)]


@inner
def take(r: Reals, n: int, out: int, a: int, index: int) -> None:
    for i in range(n):
        r[U(out + i)] = r[U(a + int(r[U(index + i)]))]


@inner
def gather(r: Reals, n: int, out: int, a: int, passes: int, owner: int, items: int, kind: int) -> None:
    """Folds the items that pass into their owners, in order."""
    for i in range(n):
        r[U(out + i)] = 0.0 if kind == SUM else _LARGEST if kind == LEAST else -_LARGEST if kind == MOST else 1.0
    for i in range(items):
        if r[U(passes + i)] == 0:
            continue
        into, x = out + int(r[U(owner + i)]), r[U(a + i)]
        held = r[U(into)]
        if x != x or held != held or r[U(passes + i)] != 1:
            held = math.nan
        elif kind == SUM:
            held += x
        elif kind == LEAST:
            held = x if x < held else held
        elif kind == MOST:
            held = x if x > held else held
        else:
            held = common_multiple(x, held)
        r[U(into)] = held


@inner
def repeated(r: Reals, n: int, out: int, a: int, places: int) -> None:
    """Refuses an id that an earlier item of the same policy has."""
    for i in range(n):
        r[U(out + i)] = r[U(a + i)]
        for earlier in range(i - int(r[U(places + i)]), i):
            if r[U(a + earlier)] == r[U(a + i)]:
                r[U(out + i)] = math.nan
