"""The routines that put a list's items in order, so that ranks and matches cost n log n rather than n squared.

A group is a run of rows with the same second operand. NaN sorts last, and equal keys stay in the order sent.
"""

import math

import numpy as np

from rating_engine.scoring.kernel.arithmetic import common_multiple
from rating_engine.scoring.kernel.jit import U, inline, inner, signed
from rating_engine.scoring.kernel.machine import as_real, as_word, count_below, either
from rating_engine.scoring.kernel.routines import UNDECIDED, routine
from rating_engine.scoring.numbers import Reals, Words

_FEW = 12  # in a group of up to so many rows, comparing every pair is quicker than sorting
_SHIFT = 2.0**26  # a cell holds one count below this and another above it, so that no other memory is needed


@inline
def _key(r: Reals, keys: int, sign: float, row: int) -> float:
    x = sign * r[U(keys + row)]
    return x if x == x else math.inf


@inline
def _is_after(r: Reals, keys: int, sign: float, one: float, other: float) -> bool:
    x, y = _key(r, keys, sign, int(one)), _key(r, keys, sign, int(other))
    return bool((x > y) | ((x == y) & (one > other)))


@inner
def _heapsort(r: Reals, out: int, keys: int, sign: float, start: int, stop: int) -> None:
    """Writes the rows from start to stop, in the order of sign times their keys."""
    base, size = out + start, stop - start
    for i in range(size):
        r[U(base + i)] = start + i
    top = size // 2
    while size > 1:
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
def _low(cell: float) -> int:
    return int(cell) & (int(_SHIFT) - 1)


@inner
def _places(r: Reals, n: int, out: int, keys: int, sign: float, groups: int) -> None:
    """Writes each row's place in its group, from 0.

    Every row is compared with the next, then with the next but one, and so on, in loops that vectorize.
    """
    for i in range(n):
        r[U(out + i)] = 0.0
    for gap in range(1, min(_FEW + 1, n)):
        pairs = 0
        for i in range(n - gap):
            together = r[U(groups + i)] == r[U(groups + i + gap)]
            r[U(out + i)] += 1.0 if together & (_key(r, keys, sign, i) > _key(r, keys, sign, i + gap)) else 0.0
            pairs += together
        if not pairs:
            return
        for i in range(n - gap):
            together = r[U(groups + i)] == r[U(groups + i + gap)]
            r[U(out + i + gap)] += 1.0 if together & (_key(r, keys, sign, i) <= _key(r, keys, sign, i + gap)) else 0.0
    start = signed(0)
    while start + _FEW < n:
        stop = _group_end(r, n, groups, start)
        if stop - start > _FEW:
            _heapsort(r, out, keys, sign, start, stop)
            for i in range(start, stop):
                r[U(out + _low(r[U(out + i)]))] += _SHIFT * (i - start)
            for i in range(start, stop):
                r[U(out + i)] = np.floor(r[U(out + i)] / _SHIFT)
        start = stop


@routine()
def places(r: Reals, n: int, out: int, a: int, b: int) -> None:
    _places(r, n, out, a, 1.0, b)


@routine()
def sorted_rows(r: Reals, n: int, out: int, a: int, b: int) -> None:
    group, first = -1.0, 0
    for i in range(n):
        first, group = max(first, i * (r[U(b + i)] != group)), r[U(b + i)]
        r[U(out + first + int(r[U(a + i)]))] = i


@inline
def _next_up(x: float) -> float:
    return float(as_real(as_word(x + 0.0) + (1 if x >= 0 else -1 if x < 0 else 0)))


@routine(choices=("below", "at_most"))
def locate(r: Reals, n: int, out: int, a: int, b: int, c: int, d: int, size: int) -> None:
    """Halves a run until four rows are left, and counts among those, so that a short list takes no branch."""
    for i in range(n):
        r[U(out + i)] = _next_up(r[U(a + i)]) if size else r[U(a + i)]
    for i in range(n):
        key, low, span = r[U(out + i)], int(r[U(c + i)]), int(r[U(d + i)])
        while span > 4:
            half = span >> 1
            low, span = either(r[U(b + low + half - 1)] < key, low + half, low), span - half
        r[U(out + i)] = low + count_below(signed(r.ctypes.data) + 8 * (b + low), key, span)


@routine()
def repeated(r: Reals, n: int, out: int, a: int, b: int) -> None:
    for i in range(n):
        r[U(out + i)] = r[U(a + i)]
    for gap in range(1, min(_FEW + 1, n)):
        pairs = 0
        for i in range(gap, n):
            together = r[U(b + i)] == r[U(b + i - gap)]
            r[U(out + i)] += math.nan if together & (r[U(a + i)] == r[U(a + i - gap)]) else 0.0
            pairs += together
        if not pairs:
            return
    start = signed(0)
    while start + _FEW < n:
        stop = _group_end(r, n, b, start)
        if stop - start > _FEW:
            _heapsort(r, out, a, 1.0, start, stop)
            for i in range(start + 1, stop):
                row = _low(r[U(out + i)])
                r[U(out + row)] += _SHIFT * (r[U(a + row)] == r[U(a + _low(r[U(out + i - 1)]))])
            for i in range(start, stop):
                r[U(out + i)] = math.nan if r[U(out + i)] >= _SHIFT else r[U(a + i)]
        start = stop


@routine()
def rank(r: Reals, n: int, out: int, a: int, b: int, c: int, d: int, program: Words, at: int) -> int:
    """The doubles' order is the exact one if each two neighbours are further apart than their errors, or surely tie.

    They surely tie if they are equal and no other multiple of 1 / denominator is in reach, as for a snap.
    """
    relative, start, answer = as_real(program[U(at)]), signed(0), 0
    _places(r, n, out, a, -1.0, b)
    while relative != 0 and start < n:
        stop, is_sure = _group_end(r, n, b, start), True
        for i in range(start, stop):
            r[U(out + start + _low(r[U(out + i)]))] += _SHIFT * i
        for i in range(start + 1, stop):
            row, before = int(r[U(out + i)] / _SHIFT), int(r[U(out + i - 1)] / _SHIFT)
            if r[U(a + row)] == r[U(a + row)]:
                size, gap = abs(r[U(c + row)]) + abs(r[U(c + before)]), r[U(a + before)] - r[U(a + row)]
                error = relative * size + (1e-200 if size > 0 else 0.0)
                is_tie = gap == 0 and (size == 0 or 2.5 * error * common_multiple(r[U(d + row)], r[U(d + before)]) < 1)
                is_sure &= gap > error or is_tie
        for i in range(start, stop):
            r[U(out + i)] = _low(r[U(out + i)]) if is_sure else math.nan
        answer |= 0 if is_sure else UNDECIDED
        start = stop
    for i in range(n):
        r[U(out + i)] = r[U(out + i)] + 1 if r[U(a + i)] == r[U(a + i)] else math.nan
    return answer
