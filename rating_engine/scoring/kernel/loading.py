"""Loads a block of a book's Arrow columns into the input slots."""

import numpy as np

from rating_engine.scoring.kernel import decimals, text, text_columns
from rating_engine.scoring.kernel.elementary import small_real
from rating_engine.scoring.kernel.hashing import MISSED
from rating_engine.scoring.kernel.jit import U, entry, inline, inner, pasted, signed
from rating_engine.scoring.kernel.machine import (
    as_real,
    as_word,
    prefetch,
    read_f32,
    read_f64,
    read_i32,
    read_i64,
    read_u8,
)
from rating_engine.scoring.kernel.vectors import fill_where_clear
from rating_engine.scoring.numbers import MISSING, Bytes, Reals, Words

# How a column is described to the kernel. DATA and VALID are its buffers, and OFFSET its first row in them.
# EXTRA is the bytes of strings, the buffer addresses of views, or the codes of a dictionary's values; SIZE counts
# those bytes or codes. BOUNDS is the address of its list's offsets. ASKS is set by the kernel: Python must read it.
# From AHEAD to AHEAD_END are the bytes of the next block that it has yet to fetch.
KIND, DATA, VALID, OFFSET, EXTRA, SIZE, DICTIONARY, VIEW, UNSEEN, REGISTER, BOUNDS = range(11)
ASKS, AHEAD, AHEAD_END, COLUMN_WIDTH = range(11, 15)
# NEARLY_WHOLE is FLOAT64 for an integer input.
FLOAT64, NEARLY_WHOLE, FLOAT32, INT64, INT32, UINT8, BITS, VIEWS, STRINGS, LARGE_STRINGS = range(10)
_BYTES = np.array([8, 8, 4, 8, 4, 1, 0, 16, 4, 8])  # in a row of each kind
_FETCHED = 1536  # bytes after each instruction, which keeps the memory busy while the block is worked out
Room = tuple[Words, Words, Bytes]  # for a block's keys, the text that is recalled, and one text being folded


@inner
def _where_clear(r: Reals, n: int, out: int, bits: int, first: int, value: float) -> None:
    """Writes the value in each row whose bit is 0."""
    for run in range(0, n & -32, 32):
        start = first + run
        word = (read_i32(bits, start >> 3) & 0xFFFF_FFFF | signed(read_u8(bits, start + 31 >> 3)) << 32) >> (start & 7)
        fill_where_clear(signed(r.ctypes.data) + 8 * (out + run), word, as_word(value))
    for i in range(n & -32, n):
        r[U(out + i)] = r[U(out + i)] if text_columns.bit(bits, first + i) else value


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
    elif kind == UINT8:
        for i in range(n):
            r[U(out + i)] = read_u8(data, first + i)
    else:
        for i in range(n):
            r[U(out + i)] = 1.0
        _where_clear(r, n, out, data, first, 0.0)


@pasted
def _load_text(r: Reals, n: int, out: int, first: int, columns: Words, at: int, words: Words, room: Room) -> bool:
    """False if Python must read the column."""
    kind, valid, dictionary = columns[U(at + KIND)], columns[U(at + VALID)], columns[U(at + DICTIONARY)]
    keys, view, (written, recalled, spare) = columns[U(at + DATA)] + _BYTES[kind] * first, columns[U(at + VIEW)], room
    texts = 0 if kind == VIEWS else _BYTES[kind], keys, columns[U(at + EXTRA)], columns[U(at + SIZE)]
    longest = words[U(dictionary + text.LONGEST)] if view == text.LEVELS else 0
    if kind != VIEWS or longest > text.INLINE:
        keys = text_columns.write_keys(written, n, texts, valid, first)
    for i in range(0 if longest else n):
        r[U(out + i)] = as_real(MISSED)
    text_columns.find_levels(r, n if longest else 0, out, keys, words, words[U(dictionary)])
    _where_clear(r, n if valid else 0, out, valid, first, as_real(MISSING))
    text_columns.confirm_long(r, n if longest > text.INLINE else 0, out, texts, words, words[U(dictionary)])
    if not text_columns.any_missed(r, n, out):
        return True
    text_columns.recall(r, n, out, keys, recalled, dictionary)
    wanted, left = (dictionary, view, columns[U(at + UNSEEN)]), n if text_columns.any_missed(r, n, out) else 0
    return text_columns.read_the_rest(r, left, out, texts, keys, wanted, (words, recalled, spare))


@inline
def fetch_ahead(columns: Words, at: int) -> int:
    """Starts some of the next block on its way from memory. Gives the column to go on from."""
    if at < len(columns):
        start, end = columns[U(at + AHEAD)], columns[U(at + AHEAD_END)]
        columns[U(at + AHEAD)] = stop = min(start + _FETCHED, end)
        for line in range(start, stop, 64):
            prefetch(line)
        at += COLUMN_WIDTH if stop == end else 0
    return at


@pasted
def load(r: Reals, base: int, stride: int, columns: Words, words: Words, room: Room, start: int, stop: int) -> bool:
    """Loads policies `start` to `stop`; false if Python must read some column first."""
    loaded = True
    for at in range(0, len(columns), COLUMN_WIDTH):
        first, last, bounds = start, stop, columns[U(at + BOUNDS)]
        if bounds:
            first, last = read_i64(bounds, 8 * start), read_i64(bounds, 8 * stop)
        n, out, kind = last - first, base + columns[U(at + REGISTER)] * stride, columns[U(at + KIND)]
        first += columns[U(at + OFFSET)]
        columns[U(at + AHEAD)] = ahead = columns[U(at + DATA)] + _BYTES[kind] * (first + n)
        columns[U(at + AHEAD_END)] = ahead + _BYTES[kind] * n * (kind != VIEWS)  # views are fetched as they are probed
        if kind >= VIEWS:
            if not _load_text(r, n, out, first, columns, at, words, room):
                columns[U(at + ASKS)], loaded = 1, False
            continue
        _load_numbers(r, n, out, kind, columns[U(at + DATA)], first)
        codes, size = columns[U(at + EXTRA)], columns[U(at + SIZE)]
        for i in range(n if codes else 0):
            index = int(r[U(out + i)])  # under a null it may be anything
            r[U(out + i)] = read_f64(codes, 8 * (index if U(index) < U(size) else size))
        _where_clear(r, n if columns[U(at + VALID)] else 0, out, columns[U(at + VALID)], first, as_real(MISSING))
        if kind == NEARLY_WHOLE:
            decimals.snap_to_whole(r, n, out)
        elif kind == FLOAT32 and not decimals.shorten_singles(r, n, out):
            columns[U(at + ASKS)], loaded = 1, False
    return loaded


@entry(nogil=True)
def count_items(offsets: Words, valid: int, first: int, most: int, lengths: Reals, counts: Reals) -> bool:
    """Writes each list's items, and its length, which is missing for a null. False if a list must give up its items."""
    n, longest, hidden = len(counts), 0, 0
    for i in range(n):
        longest = max(longest, offsets[U(i + 1)] - offsets[U(i)])
        lengths[U(i)] = counts[U(i)] = small_real(offsets[U(i + 1)] - offsets[U(i)])
    _where_clear(lengths, n if valid else 0, signed(0), valid, first, as_real(MISSING))
    for i in range(n if valid else 0):
        hidden += (counts[U(i)] != 0) & (lengths[U(i)] != counts[U(i)])
    return longest <= most and not hidden
