"""Finds a block of an Arrow text column among its input's levels, in passes that have no branch on a row's text.

The first pass finds levels as they stand. The next recalls short text that this thread has read before, such as an
item's id or a level in other capitals. Only what is left is read a byte at a time.
"""

from rating_engine.scoring.kernel import text
from rating_engine.scoring.kernel.hashing import (
    MISSED,
    is_roomy,
    number_at,
    probe_roomy,
    roomy_slot,
    shape,
    slot_of,
)
from rating_engine.scoring.kernel.jit import U, inline, inner, signed
from rating_engine.scoring.kernel.machine import (
    as_real,
    as_word,
    either,
    prefetch,
    read_i32,
    read_i64,
    read_u8,
    words_at,
)
from rating_engine.scoring.numbers import Bytes, Reals, Words

# A block of a column: the bytes in each offset, or 0 for string views; where its offsets or views start; where its
# bytes, or its buffers' addresses, start; and how many bytes there are.
Texts = tuple[int, int, int, int]
# What a thread has read: four words for each text, which are its key, its input's dictionary and its code.
_RECALLED_BITS = 11
RECALLED_WORDS = 4 << _RECALLED_BITS
_SEED = 0x2545_F491_4F6C_DD1D
_NO_KEY = text.INLINE + 2


@inline
def _place(texts: Texts, row: int) -> tuple[int, int]:
    """The address and length of a text that is not null."""
    width, data, extra, _ = texts
    if width == 8:
        return extra + read_i64(data, 8 * row), read_i64(data, 8 * row + 8) - read_i64(data, 8 * row)
    if width == 4:
        return extra + read_i32(data, 4 * row), read_i32(data, 4 * row + 4) - read_i32(data, 4 * row)
    length = signed(read_i32(data, 16 * row))
    if length <= text.INLINE:
        return data + 16 * row + 4, length
    return read_i64(extra, 8 * read_i32(data, 16 * row + 8)) + read_i32(data, 16 * row + 12), length


@inline
def bit(address: int, index: int) -> int:
    return int(read_u8(address, index >> 3) >> (index & 7)) & 1


@inner
def write_keys(keys: Words, n: int, texts: Texts, valid: int, first: int) -> int:
    """Gives the keys' address. Short string views are keys already."""
    width, data, extra, size = texts
    for i in range(n):
        prefetch(data + (width or 16) * (n + i))
        key = signed(_NO_KEY), signed(0)
        if width or not valid or bit(valid, first + i):  # a null's view may point anywhere
            address, length = _place(texts, i)
            if not width or address + text.INLINE <= extra + size:
                key = text.key_of(address, length)
        keys[U(2 * i)], keys[U(2 * i + 1)] = key
    return signed(keys.ctypes.data)


@inner
def find_levels(r: Reals, n: int, out: int, keys: int, words: Words, table: int) -> None:
    layout, found = shape(words, table), words_at(signed(r.ctypes.data), len(r))
    for i in range(n if is_roomy(layout) else 0):
        prefetch(keys + 16 * (n + i))
        found[U(out + i)] = probe_roomy(words, layout, read_i64(keys, 16 * i), read_i64(keys, 16 * i + 8))
    # A large table misses the cache, and two short loops keep more rows in flight than one.
    for i in range(0 if is_roomy(layout) else n):
        found[U(out + i)] = slot = slot_of(words, layout, read_i64(keys, 16 * i), read_i64(keys, 16 * i + 8))
        prefetch(signed(words.ctypes.data) + 8 * slot)
    for i in range(0 if is_roomy(layout) else n):
        prefetch(keys + 16 * (n + i))
        found[U(out + i)] = number_at(words, found[U(out + i)], read_i64(keys, 16 * i), read_i64(keys, 16 * i + 8))


@inner
def confirm_long(r: Reals, n: int, out: int, texts: Texts, words: Words, table: int) -> None:
    for i in range(n):
        if r[U(out + i)] >= 0:
            address, length = _place(texts, i)
            if length > text.INLINE and not text.is_long_key(words, table, int(r[U(out + i)]), address, length):
                r[U(out + i)] = as_real(MISSED)


@inline
def any_missed(r: Reals, n: int, out: int) -> bool:
    signs = 0
    for i in range(n):
        signs |= as_word(r[U(out + i)])
    return signs < 0


@inline
def _entry(keys: int, row: int, dictionary: int) -> tuple[int, int, int]:
    first, second = read_i64(keys, 16 * row), read_i64(keys, 16 * row + 8)
    return roomy_slot(_SEED, 64 - _RECALLED_BITS, first + dictionary, second), first, second


@inner
def recall(r: Reals, n: int, out: int, keys: int, recalled: Words, dictionary: int) -> None:
    for i in range(n):
        prefetch(keys + 16 * (n + i))
        at, first, second = _entry(keys, i, dictionary)
        differences = recalled[U(at)] ^ first | recalled[U(at + 1)] ^ second | recalled[U(at + 2)] ^ dictionary
        held = as_word(r[U(out + i)])
        r[U(out + i)] = as_real(either(differences | ~held >> 63 == 0, recalled[U(at + 3)], held))


@inner
def read_the_rest(
    r: Reals,
    n: int,
    out: int,
    texts: Texts,
    keys: int,
    wanted: tuple[int, int, int],
    memory: tuple[Words, Words, Bytes],
) -> bool:
    """False if Python must read the column."""
    (dictionary, view, unseen), (words, recalled, spare) = wanted, memory
    for i in range(n):
        if as_word(r[U(out + i)]) != MISSED:
            continue
        (address, length), (at, first, second) = _place(texts, i), _entry(keys, i, dictionary)
        code = -1.0
        if view == text.LEVELS and length > text.INLINE:
            code = text.find_text(words, words[U(dictionary)], address, length)
        elif view == text.LEVELS and first == _NO_KEY:
            code = text.find_copied(words, words[U(dictionary)], address, length, spare)
        if code < 0:
            code = text.find_folded(words, dictionary, view, float(unseen), address, length, spare)
        if code == text.ASK_PYTHON:
            return False
        r[U(out + i)] = code
        if length <= text.INLINE and first != _NO_KEY:
            recalled[U(at)], recalled[U(at + 1)] = first, second
            recalled[U(at + 2)], recalled[U(at + 3)] = dictionary, as_word(code)
    return True
