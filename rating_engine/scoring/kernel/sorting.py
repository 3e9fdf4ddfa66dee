"""The routines that put a list's items in order, so that ranks and matches cost n log n rather than n squared.

A group is a run of rows with the same second operand. NaN sorts last, and equal keys stay in the order sent.
"""

import math

from rating_engine.scoring.kernel.arithmetic import common_multiple
from rating_engine.scoring.kernel.jit import U, inline, inner, signed
from rating_engine.scoring.kernel.machine import as_real
from rating_engine.scoring.kernel.routines import UNDECIDED, routine
from rating_engine.scoring.numbers import Reals, Words

_FEW = 12
_SHIFT = 2.0**26  # a cell holds a row's number below this and a result above it, so that no other memory is needed


@inline
def _is_after(r: Reals, keys: int, sign: float, one: float, other: float) -> bool:
    x, y = sign * r[U(keys + int(one))], sign * r[U(keys + int(other))]
    x, y = x if x == x else math.inf, y if y == y else math.inf
    return bool((x > y) | ((x == y) & (one > other)))


@inner
def _sort(r: Reals, out: int, keys: int, sign: float, start: int, stop: int) -> None:
    """Writes the rows from start to stop, in the order of sign times their keys: by insertion, or by heapsort."""
    base, size = out + start, stop - start
    for i in range(size):
        row, at = float(start + i), i
        while size <= _FEW and at and _is_after(r, keys, sign, r[U(base + at - 1)], row):
            r[U(base + at)], at = r[U(base + at - 1)], at - 1
        r[U(base + at)] = row
    top = size // 2
    while stop - start > _FEW and size > 1:
        if top:
            top -= 1
        else:
            size -= 1
            r[U(base)], r[U(base + size)] = r[U(base + size)], r[U(base)]
        row, at = r[U(base + top)], top
        while 2 * at + 1 < size:
            child = 2 * at + 1
            # No branch, since which child is the later cannot be predicted.
            child += _is_after(r, keys, sign, r[U(base + min(child + 1, size - 1))], r[U(base + child)])
            if not _is_after(r, keys, sign, r[U(base + child)], row):
                break
            r[U(base + at)], at = r[U(base + child)], child
        r[U(base + at)] = row


@inline
def _group_end(r: Reals, n: int, groups: int, start: int) -> int:
    stop = start + 1
    while stop < n and r[U(groups + stop)] == r[U(groups + start)]:
        stop += 1
    return stop


@inline
def _row_in(cell: float) -> int:
    return int(cell) & (int(_SHIFT) - 1)


@routine()
def sorted_rows(r: Reals, n: int, out: int, a: int, b: int) -> None:
    start = 0
    while start < n:
        stop = _group_end(r, n, b, start)
        _sort(r, out, a, 1.0, start, stop)
        start = stop


@routine(choices=("below", "at_most"))
def locate(r: Reals, n: int, out: int, a: int, b: int, c: int, d: int, size: int) -> None:
    for i in range(n):
        key, low, span = r[U(a + i)], int(r[U(c + i)]), int(r[U(d + i)])
        while span > 0:  # the same steps for every key, so that they can be predicted
            half = (span + 1) >> 1
            found = r[U(b + low + half - 1)]
            low, span = low + (half & -signed((found < key) | ((size == 1) & (found == key)))), span >> 1
        r[U(out + i)] = low


@routine()
def repeated(r: Reals, n: int, out: int, a: int, b: int) -> None:
    start = 0
    while start < n:
        stop = _group_end(r, n, b, start)
        if stop - start <= _FEW:
            for i in range(start, stop):
                is_repeat = False
                for earlier in range(start, i):
                    is_repeat |= r[U(a + earlier)] == r[U(a + i)]
                r[U(out + i)] = math.nan if is_repeat else r[U(a + i)]
        else:
            _sort(r, out, a, 1.0, start, stop)
            for i in range(start + 1, stop):
                row = _row_in(r[U(out + i)])
                r[U(out + row)] += _SHIFT * (r[U(a + row)] == r[U(a + _row_in(r[U(out + i - 1)]))])
            for i in range(start, stop):
                r[U(out + i)] = math.nan if r[U(out + i)] >= _SHIFT else r[U(a + i)]
        start = stop


@routine()
def rank(r: Reals, n: int, out: int, a: int, b: int, c: int, d: int, program: Words, at: int) -> int:
    """The doubles' order is the exact one if each two neighbours are further apart than their errors, or surely tie.

    They surely tie if they are equal and no other multiple of 1 / denominator is in reach, as for a snap.
    """
    relative, start, answer = as_real(program[U(at)]), 0, 0
    while start < n:
        stop, is_sure = _group_end(r, n, b, start), True
        _sort(r, out, a, -1.0, start, stop)
        for i in range(start, stop):
            row = _row_in(r[U(out + i)])
            r[U(out + row)] += _SHIFT * (i - start + 1)
            if i > start and relative != 0 and r[U(a + row)] == r[U(a + row)]:
                before = _row_in(r[U(out + i - 1)])
                size, gap = abs(r[U(c + row)]) + abs(r[U(c + before)]), r[U(a + before)] - r[U(a + row)]
                error = relative * size + (1e-200 if size > 0 else 0.0)
                is_tie = gap == 0 and (size == 0 or 2.5 * error * common_multiple(r[U(d + row)], r[U(d + before)]) < 1)
                is_sure &= gap > error or is_tie
        for i in range(start, stop):
            is_ranked = is_sure and r[U(a + i)] == r[U(a + i)]
            r[U(out + i)] = math.floor(r[U(out + i)] / _SHIFT) if is_ranked else math.nan
        answer |= 0 if is_sure else UNDECIDED
        start = stop
    return answer
