"""Operations that find a bin, level, row or piece, and read what is stored for it."""

from rating_engine.scoring.kernel.elementary import finite
from rating_engine.scoring.kernel.hashing import probe, shape
from rating_engine.scoring.kernel.jit import Reals, U, Words, inline, inner
from rating_engine.scoring.kernel.machine import as_real, as_word, fma


@inline
def _index(x: float) -> int:
    """A refused row reads position -1, where every table holds NaN."""
    return int(x if x > -1.0 else -1.0)


@inner
def count_edges(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    """How many of a few edges are at or below each value. They are padded with NaN to a multiple of four."""
    for i in range(n):
        r[U(out + i)] = r[U(a + i)] - r[U(a + i)]
    for first in range(at, at + size, 4):
        e0, e1 = as_real(program[U(first)]), as_real(program[U(first + 1)])
        e2, e3 = as_real(program[U(first + 2)]), as_real(program[U(first + 3)])
        for i in range(n):
            x = r[U(a + i)]
            low = (1.0 if x >= e0 else 0.0) + (1.0 if x >= e1 else 0.0)
            r[U(out + i)] += low + ((1.0 if x >= e2 else 0.0) + (1.0 if x >= e3 else 0.0))


@inner
def search(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    """The same for many edges: a grid of `size` cells gives a start, and all rows then halve their steps together."""
    origin, scale, step = as_real(program[U(at)]), as_real(program[U(at + 1)]), program[U(at + 2)]
    edges = at + 3 + size
    for i in range(n):
        cell = (r[U(a + i)] - origin) * scale
        cell = cell if cell > 0 else 0.0
        r[U(out + i)] = as_real(program[U(at + 3 + int(cell if cell < size - 1 else size - 1))])
    while step:
        for i in range(n):
            count = as_word(r[U(out + i)])
            r[U(out + i)] = as_real(count + step * (r[U(a + i)] >= as_real(program[U(edges + count + step - 1)])))
        step >>= 1
    for i in range(n):
        r[U(out + i)] = as_word(r[U(out + i)]) + (r[U(a + i)] - r[U(a + i)])


@inner
def find(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    """Each value's position among `size` numbers, or `size`."""
    layout = shape(program, at)
    for i in range(n):
        x = r[U(a + i)]
        found = probe(program, layout, 0, as_word(x + 0.0))
        r[U(out + i)] = found + ((found >> 63) & (size + 1)) + (x - x)


@inner
def pick(r: Reals, n: int, out: int, a: int, program: Words, at: int) -> None:
    for i in range(n):
        r[U(out + i)] = as_real(program[U(at + 1 + _index(r[U(a + i)]))])


@inner
def curve(r: Reals, n: int, out: int, a: int, b: int, program: Words, at: int, size: int) -> None:
    """A piece's polynomial. Each piece has `size` words: its origin, then its coefficients from the highest power."""
    if size == 5:  # a cubic, unrolled because nearly every spline is one
        for i in range(n):
            piece = at + 5 + 5 * _index(r[U(b + i)])
            t = r[U(a + i)] - as_real(program[U(piece)])
            value = fma(as_real(program[U(piece + 1)]), t, as_real(program[U(piece + 2)]))
            value = fma(value, t, as_real(program[U(piece + 3)]))
            r[U(out + i)] = finite(fma(value, t, as_real(program[U(piece + 4)])))
        return
    for i in range(n):
        piece = at + size + size * _index(r[U(b + i)])
        t, value = r[U(a + i)] - as_real(program[U(piece)]), 0.0
        for power in range(1, size):
            value = fma(value, t, as_real(program[U(piece + power)]))
        r[U(out + i)] = finite(value)
