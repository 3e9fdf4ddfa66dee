"""The routines that work between scopes: a policy, the items of its lists, and pairs of items.

Lists are short and of uneven length, so these avoid any branch on where one ends, which could not be predicted.
"""

import math
import sys
from collections.abc import Callable

from rating_engine.scoring.kernel.arithmetic import common_multiple, kept_from_zero
from rating_engine.scoring.kernel.elementary import small_word
from rating_engine.scoring.kernel.instructions import REFUSED, STRIDE, WANTED
from rating_engine.scoring.kernel.jit import U, inline
from rating_engine.scoring.kernel.machine import as_real, as_word
from rating_engine.scoring.kernel.routines import NO_ROOM, routine
from rating_engine.scoring.numbers import Reals

_LARGEST = sys.float_info.max
SUM, LEAST, MOST, PRODUCT, REFUSAL = range(5)


@routine()
def expand(r: Reals, m: int, out: int, a: int, rows: int) -> int:
    """Opens a scope: writes each of its rows' owner, and the number of its rows."""
    wanted, made = 0.0, 0
    for owner in range(m):
        wanted += r[U(a + owner)]
    if not wanted <= r[STRIDE]:
        r[WANTED] = wanted
        return NO_ROOM
    for i in range(int(wanted)):
        r[U(out + i)] = 0.0
    for owner in range(m):  # an owner with no rows is written over by the next
        if made < wanted:
            r[U(out + made)] = owner
        made += int(r[U(a + owner)])
    latest = 0.0
    for i in range(made):
        r[U(out + i)] = latest = r[U(out + i)] if r[U(out + i)] > latest else latest
    r[U(rows)] = made
    return 0


@routine()
def position(r: Reals, n: int, out: int, a: int) -> None:
    owner, first = -1.0, 0
    for i in range(n):
        first, owner = max(first, i * (r[U(a + i)] != owner)), r[U(a + i)]
        r[U(out + i)] = i - first


@routine()
def starts(r: Reals, n: int, out: int, a: int) -> None:
    total = 0.0
    for i in range(n):
        r[U(out + i)] = total
        total += r[U(a + i)]


@routine()
def take(r: Reals, n: int, out: int, a: int, b: int) -> None:
    """Many rows first have their places worked out, in a pass that vectorizes."""
    many = n & -16
    for i in range(many):
        r[U(out + i)] = as_real(a + small_word(r[U(b + i)]) if r[U(b + i)] >= 0 else REFUSED)
    for i in range(many):
        r[U(out + i)] = r[U(as_word(r[U(out + i)]))]
    for i in range(many, n):
        r[U(out + i)] = r[U(a + int(r[U(b + i)]))] if r[U(b + i)] >= 0 else math.nan


def _folding(empty: float, step: Callable[[float, float], float]) -> Callable[..., None]:
    """`step` must give NaN if either operand is one, and leave what is held unchanged by `empty`."""
    fold = inline(step)

    @inline
    def fold_items(r: Reals, n: int, m: int, out: int, a: int, b: int, c: int) -> None:
        for i in range(n):
            r[U(out + i)] = empty
        for i in range(m):
            x, passes, owner = r[U(a + i)], r[U(b + i)], U(out + int(r[U(c + i)]))
            r[owner] = fold(r[owner], x if passes == 1 else empty if passes == 0 else math.nan)

    return fold_items


def _times(held: float, x: float) -> float:
    if x != x or held != held:
        return math.nan
    return kept_from_zero(held * x, held, x) if abs(held * x) < math.inf else math.inf


_sum = _folding(0.0, lambda held, x: held + x)
_least = _folding(_LARGEST, lambda held, x: x if (x < held) | (x != x) else held)
_most = _folding(-_LARGEST, lambda held, x: x if (x > held) | (x != x) else held)
_product = _folding(1.0, _times)
_multiple = _folding(1.0, lambda held, x: common_multiple(x, held))


@inline
def _is_refused(x: float, passes: float) -> bool:
    return (passes != 0) & ((x != x) | (passes != 1))


@inline
def _refusal(r: Reals, n: int, m: int, out: int, a: int, b: int, c: int) -> None:
    refused = 0
    for i in range(m):
        refused += _is_refused(r[U(a + i)], r[U(b + i)])
    for i in range(n):
        r[U(out + i)] = 0.0
    for i in range(m if refused else 0):
        if _is_refused(r[U(a + i)], r[U(b + i)]):
            r[U(out + int(r[U(c + i)]))] = math.nan


@routine(choices=("sum", "min", "max", "product", "refusal", "common_multiple"))
def gather(r: Reals, n: int, m: int, out: int, a: int, b: int, c: int, size: int) -> None:
    """Folds the items that pass into their owners, in order."""
    if size == SUM:
        _sum(r, n, m, out, a, b, c)
    elif size == LEAST:
        _least(r, n, m, out, a, b, c)
    elif size == MOST:
        _most(r, n, m, out, a, b, c)
    elif size == PRODUCT:
        _product(r, n, m, out, a, b, c)
    elif size == REFUSAL:
        _refusal(r, n, m, out, a, b, c)
    else:
        _multiple(r, n, m, out, a, b, c)
