"""The routines that find a bin, level, row or piece, and read what is stored for it."""

from rating_engine.scoring.kernel.elementary import small_real, small_word
from rating_engine.scoring.kernel.hashing import probe, shape
from rating_engine.scoring.kernel.jit import U, inline, signed
from rating_engine.scoring.kernel.machine import as_real, as_word, fma, four_cubics, words_at
from rating_engine.scoring.kernel.routines import routine
from rating_engine.scoring.kernel.vectors import FEW, pick_from_few
from rating_engine.scoring.numbers import Reals, Words


@inline
def _entries(r: Reals, n: int, out: int, index: int, size: int) -> None:
    """Writes, as integers, where each row's entry starts. A refused row gets the first, which is always NaN.

    This pass vectorizes, which leaves less to the one that reads the entries and cannot.
    """
    for i in range(n):
        start = fma(r[U(index + i)], size, size)
        r[U(out + i)] = as_real(small_word(start if start > 0 else 0.0))


@inline
def _six(program: Words, at: int) -> tuple[float, ...]:
    a, b, c = as_real(program[U(at)]), as_real(program[U(at + 1)]), as_real(program[U(at + 2)])
    return a, b, c, as_real(program[U(at + 3)]), as_real(program[U(at + 4)]), as_real(program[U(at + 5)])


@inline
def _passed(x: float, edges: tuple[float, ...]) -> int:
    count = 0
    for edge in edges:
        count += x >= edge
    return count


@routine(by_row=True)
def count_edges(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    """How many of a few edges are at or below each value. They are padded with NaN to a multiple of six."""
    edges = _six(program, at)
    for i in range(n):
        r[U(out + i)] = small_real(_passed(r[U(a + i)], edges)) + (r[U(a + i)] - r[U(a + i)])
    for more in range(at + 6, at + size, 6):
        edges = _six(program, more)
        for i in range(n):
            r[U(out + i)] += small_real(_passed(r[U(a + i)], edges))


@routine(by_row=True)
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
        r[U(out + i)] = small_real(as_word(r[U(out + i)])) + (r[U(a + i)] - r[U(a + i)])


@routine(by_row=True)
def find(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    """Each value's position among `size` numbers, or `size`."""
    layout, found = shape(program, at), words_at(signed(r.ctypes.data), len(r))
    for i in range(n):
        found[U(out + i)] = probe(program, layout, 0, as_word(r[U(a + i)] + 0.0))
    for i in range(n):
        r[U(out + i)] = (r[U(out + i)] if r[U(out + i)] >= 0 else size) + (r[U(a + i)] - r[U(a + i)])


@routine(by_row=True)
def pick(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    done, rows = n & -8 if size <= FEW else 0, signed(r.ctypes.data)
    if done:
        pick_from_few(rows + 8 * out, rows + 8 * a, signed(program.ctypes.data) + 8 * at, size, done >> 3)
    _entries(r, n - done, out + done, a + done, 1)
    for i in range(done, n):
        r[U(out + i)] = as_real(program[U(at + as_word(r[U(out + i)]))])


@routine(by_row=True)
def curve(r: Reals, n: int, out: int, a: int, b: int, program: Words, at: int, size: int) -> None:
    """A piece's polynomial. Each piece has `size` words: its origin, then its coefficients from the highest power.

    An overflow is left for the sum of the terms to refuse.
    """
    _entries(r, n, out, b, size)
    if size == 5:
        _cubics(r, n, out, a, program, at)
        return
    for i in range(n):
        piece = at + as_word(r[U(out + i)])
        t, value = r[U(a + i)] - as_real(program[U(piece)]), 0.0
        for power in range(1, size):
            value = fma(value, t, as_real(program[U(piece + power)]))
        r[U(out + i)] = value


@inline
def _cubics(r: Reals, n: int, out: int, a: int, program: Words, at: int) -> None:
    """`curve` for pieces whose places are in `out`, four rows at a time: nearly every spline is a cubic."""
    rows, pieces = signed(r.ctypes.data), signed(program.ctypes.data) + 8 * at
    for i in range(n >> 2):
        four_cubics(rows + 8 * out + 32 * i, rows + 8 * a + 32 * i, pieces)
    for i in range(n & -4, n):
        piece = at + as_word(r[U(out + i)])
        t, value = r[U(a + i)] - as_real(program[U(piece)]), as_real(program[U(piece + 1)])
        for power in range(2, 5):
            value = fma(value, t, as_real(program[U(piece + power)]))
        r[U(out + i)] = value


@routine(by_row=True)
def cubic(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    """`count_edges` and `curve` in one. The table holds `size` edges, then the pieces."""
    edges = _six(program, at)
    for i in range(n):
        r[U(out + i)] = as_real(5 * _passed(r[U(a + i)], edges))
    for more in range(at + 6, at + size, 6):
        edges = _six(program, more)
        for i in range(n):
            r[U(out + i)] = as_real(as_word(r[U(out + i)]) + 5 * _passed(r[U(a + i)], edges))
    _cubics(r, n, out, a, program, at + size)
