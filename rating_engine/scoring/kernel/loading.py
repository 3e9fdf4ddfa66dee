"""Loads a block of a book's Arrow columns into the input slots."""

from rating_engine.scoring.kernel import decimals, text
from rating_engine.scoring.kernel.jit import Bytes, Reals, U, Words, inline, inner, pasted
from rating_engine.scoring.kernel.layout import MISSING
from rating_engine.scoring.kernel.machine import as_real, read_f32, read_f64, read_i32, read_i64, read_u8

# How a column is described to the kernel. DATA and VALID are its buffers, and OFFSET its first row in them.
# EXTRA is the bytes of strings, the buffer addresses of views, or the codes of a dictionary's values; SIZE counts
# those bytes or codes. BOUNDS is the address of its list's offsets. ASKS is set by the kernel: Python must read it.
KIND, DATA, VALID, OFFSET, EXTRA, SIZE, DICTIONARY, VIEW, UNSEEN, REGISTER, BOUNDS, ASKS, COLUMN_WIDTH = range(13)
# NEARLY_WHOLE is FLOAT64 for an integer input.
FLOAT64, NEARLY_WHOLE, FLOAT32, INT64, INT32, UINT8, BITS, VIEWS, STRINGS, LARGE_STRINGS = range(10)


@inline
def _bit(address: int, index: int) -> int:
    return int(read_u8(address, index >> 3) >> (index & 7)) & 1


@inner
def _load_numbers(r: Reals, n: int, out: int, kind: int, data: int, first: int) -> None:
    if kind <= NEARLY_WHOLE:
        for i in range(n):
            r[U(out + i)] = read_f64(data, 8 * (first + i))
    elif kind == FLOAT32:
        for i in range(n):
            r[U(out + i)] = read_f32(data, 4 * (first + i))
    elif kind == INT64:
        for i in range(n):
            r[U(out + i)] = read_i64(data, 8 * (first + i))
    elif kind == INT32:
        for i in range(n):
            r[U(out + i)] = read_i32(data, 4 * (first + i))
    else:
        for i in range(n):
            r[U(out + i)] = read_u8(data, first + i) if kind == UINT8 else _bit(data, first + i)


@inner
def _load_nulls(r: Reals, n: int, out: int, valid: int, first: int) -> None:
    for i in range(n if valid else 0):
        r[U(out + i)] = r[U(out + i)] if _bit(valid, first + i) else as_real(MISSING)


@pasted
def _load_text(r: Reals, n: int, out: int, first: int, columns: Words, at: int, words: Words, spare: Bytes) -> bool:
    """False if Python must read the column."""
    kind, data, extra = columns[U(at + KIND)], columns[U(at + DATA)], columns[U(at + EXTRA)]
    dictionary, view, end = columns[U(at + DICTIONARY)], columns[U(at + VIEW)], columns[U(at + SIZE)]
    table, width = words[U(dictionary)], 4 if kind == STRINGS else 8
    quick = n if view == text.LEVELS else 0
    if kind == VIEWS:
        missed = text.find_views(r, quick, out, data + 16 * first, words, table)
    else:
        while quick and text.bound(data, width, first + quick - 1) + text.INLINE > end:
            quick -= 1
        missed = text.find_strings(r, quick, out, data + width * first, width, extra, words, table)
    for i in range(quick, n):
        r[U(out + i)] = -1.0
    _load_nulls(r, n, out, columns[U(at + VALID)], first)
    for i in range(n if missed or quick < n else 0):
        if r[U(out + i)] != -1:
            continue
        if kind == VIEWS:
            place = data + 16 * (first + i)
            length, address = read_i32(place, 0), place + 4
            if length > text.INLINE:
                address = read_i64(extra, 8 * read_i32(place, 8)) + read_i32(place, 12)
        else:
            start = text.bound(data, width, first + i)
            length, address = text.bound(data, width, first + i + 1) - start, extra + start
        code = -1.0
        if view == text.LEVELS and length > text.INLINE:
            code = text.find_text(words, table, address, length)
        elif view == text.LEVELS and i >= quick:
            code = text.find_copied(words, table, address, length, spare)
        if code < 0:
            code = text.find_folded(words, dictionary, view, float(columns[U(at + UNSEEN)]), address, length, spare)
        if code == text.ASK_PYTHON:
            return False
        r[U(out + i)] = code
    return True


@pasted
def load(r: Reals, base: int, stride: int, columns: Words, words: Words, spare: Bytes, start: int, stop: int) -> bool:
    """Loads policies `start` to `stop`; false if Python must read some column first."""
    loaded = True
    for at in range(0, len(columns), COLUMN_WIDTH):
        first, last, bounds = start, stop, columns[U(at + BOUNDS)]
        if bounds:
            first, last = read_i64(bounds, 8 * start), read_i64(bounds, 8 * stop)
        n, out, kind = last - first, base + columns[U(at + REGISTER)] * stride, columns[U(at + KIND)]
        first += columns[U(at + OFFSET)]
        if kind >= VIEWS:
            if not _load_text(r, n, out, first, columns, at, words, spare):
                columns[U(at + ASKS)], loaded = 1, False
            continue
        _load_numbers(r, n, out, kind, columns[U(at + DATA)], first)
        codes, size = columns[U(at + EXTRA)], columns[U(at + SIZE)]
        for i in range(n if codes else 0):
            index = int(r[U(out + i)])  # under a null it may be anything
            r[U(out + i)] = read_f64(codes, 8 * (index if U(index) < U(size) else size))
        _load_nulls(r, n, out, columns[U(at + VALID)], first)
        if kind == NEARLY_WHOLE:
            decimals.snap_to_whole(r, n, out)
        elif kind == FLOAT32 and not decimals.shorten_singles(r, n, out):
            columns[U(at + ASKS)], loaded = 1, False
    return loaded
