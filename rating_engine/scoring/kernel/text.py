"""Finds one piece of text among an input's levels, in place.

A dictionary is: where its exact hash table starts, where its folded one starts, its longest text in bytes, the length
that all text must have, the kinds of damage that its levels can suffer, where its table of whole numbers starts,
the length of the longest of those that is not a level as it stands, and where its table of garbled text starts.
Each hash table is preceded by the addresses of its keys' offsets, of their bytes and of their codes, or 0 for
those that it can do without.
"""

import math

from rating_engine.plan.damage import SERIAL_DIGITS
from rating_engine.scoring.kernel.hashing import mix, probe, shape
from rating_engine.scoring.kernel.jit import U, entry, inline, inner, signed
from rating_engine.scoring.kernel.machine import as_real, read_f64, read_i64, read_u8
from rating_engine.scoring.numbers import MISSING, NOT_PADDED, Bytes, Words

INLINE = 12  # the bytes that an Arrow string view holds itself
PADDING = 16
LONGEST = 2
LEVELS, PREFIXES, IDENTITY, UNPADDED = range(4)
AS_NUMBERS, AS_DATES, AS_SERIALS = 1, 2, 4
ASK_PYTHON = -math.inf
_SEED = 0x5851_F42D_4C95_7F2D


@inline
def _short_key(address: int, length: int) -> tuple[int, int]:
    """The two words that a string view of this text holds. It reads 12 bytes, however short the text."""
    head, tail = 8 * min(length, 4), 8 * max(length - 4, 0)
    tail_mask = ((1 << (tail >> 1)) << (tail >> 1)) - 1
    return length | (read_i64(address, 0) & ((1 << head) - 1)) << 32, read_i64(address, 4) & tail_mask


@inline
def key_of(address: int, length: int) -> tuple[int, int]:
    if length <= INLINE:
        return _short_key(address, length)
    # Sixteen bytes at a time, and no step waits on the one before.
    digest = mix(_SEED + length, read_i64(address, max(length - 16, 0)), read_i64(address, length - 8))
    for offset in range(0, length - 16, 16):
        digest ^= mix(_SEED - 1 - offset, read_i64(address, offset), read_i64(address, offset + 8))
    return (INLINE + 1) | read_i64(address, 0) << 32, digest


@entry()
def make_keys(address: int, offsets: Words, first: Words, second: Words) -> None:
    for key in range(len(first)):
        first[key], second[key] = key_of(address + offsets[key], offsets[key + 1] - offsets[key])


@inner
def _identity(address: int, length: int) -> float:
    first, second = key_of(address, length)
    return float(mix(_SEED, mix(_SEED, first, second), first) & (2**53 - 1))


@entry()
def identity(padded: Bytes) -> float:
    """A 53-bit digest of folded text, by which ids are compared."""
    return _identity(signed(padded.ctypes.data), len(padded) - PADDING)


@inline
def is_long_key(words: Words, table: int, key: int, address: int, length: int) -> bool:
    """Long text is found by a digest, so it must then be compared whole."""
    start = read_i64(words[U(table - 3)], 8 * key)
    if read_i64(words[U(table - 3)], 8 * key + 8) - start != length:
        return False
    held = words[U(table - 2)] + start
    for offset in range(0, length - 16, 16):
        if _differences(held, address, offset, offset + 8):
            return False
    return not _differences(held, address, max(length - 16, 0), length - 8)


@inline
def _differences(one: int, other: int, first: int, second: int) -> int:
    return int(read_i64(one, first) ^ read_i64(other, first) | read_i64(one, second) ^ read_i64(other, second))


@inline
def find_text(words: Words, table: int, address: int, length: int) -> float:
    """The code stored for this very text, or -1."""
    first, second = key_of(address, length)
    key = as_real(probe(words, shape(words, table), first, second))
    if key != key or (length > INLINE and not is_long_key(words, table, int(key), address, length)):
        return -1.0
    return float(read_f64(words[U(table - 1)], 8 * int(key)) if words[U(table - 1)] else key)


@inner
def find_copied(words: Words, table: int, address: int, length: int, spare: Bytes) -> float:
    """The same for short text so near the end of its buffer that 12 bytes cannot be read there."""
    for i in range(length):
        spare[U(i)] = read_u8(address, i)
    return find_text(words, table, signed(spare.ctypes.data), length)


@inline
def _is_space(byte: int) -> bool:
    return byte == 32 or 9 <= byte <= 13


@inline
def _is_in_numbers(byte: int) -> bool:
    """Whether it is one of `e=`, or of the marks from the space to the point, which include `"$%'+,-`."""
    return 32 <= byte <= 46 or byte in (101, 61)


@inline
def _may_be_damaged(words: Words, at: int, folded: int, length: int) -> bool:
    """A quick screen, which passes all the unlisted text that `plan.damage` objects to, and little else."""
    if read_u8(folded, 0) == 35:  # "#"
        return True
    kinds = words[U(at + 4)]
    if not kinds:
        return False
    digits, zeros, numeric, was_digit = 0, 0, True, False
    for i in range(length):
        byte = read_u8(folded, i)
        is_digit = 48 <= byte <= 57
        numeric &= is_digit or (_is_in_numbers(byte) and not (byte == 45 and was_digit))  # 12345-6789 is no number
        digits, zeros, was_digit = digits + is_digit, zeros + (byte == 48 and zeros == i), is_digit
    if digits < length:
        return digits > 0 and bool(kinds & AS_DATES or (numeric and kinds & AS_NUMBERS))
    if kinds & AS_SERIALS and length == SERIAL_DIGITS:
        return True
    if not zeros and length > words[U(at + 6)]:
        return False
    zeros = min(zeros, length - 1)
    return find_text(words, words[U(at + 5)], folded + zeros, length - zeros) >= 0


@inline
def _may_be_garbled(words: Words, at: int, spare: Bytes, length: int) -> bool:
    """The same for `plan.garbling`. It leaves only the text's letters and digits in `spare`."""
    if spare[0] == 39 or spare[U(length - 1)] == 39:  # an apostrophe
        return True
    kept, before = 0, 0
    for i in range(length):
        byte = int(spare[U(i)])
        if (97 <= byte <= 122 or 48 <= byte <= 57) and not (byte == 120 and before == 95):  # `_x` starts an escape
            spare[U(kept)] = byte
            kept += 1
        elif byte < 32 or byte in (34, 59, 63, 120, 127) or (byte == 32 and before == 32):  # or one of `";?`
            return True
        before = byte
    bare = signed(spare.ctypes.data)
    if 0 < kept < length and find_text(words, words[U(at + 1)], bare, kept) >= 0:
        return True
    return kept > 0 and find_text(words, words[U(at + 7)], bare, kept) >= 0


@inner
def find_folded(words: Words, at: int, view: int, unseen: float, address: int, length: int, spare: Bytes) -> float:
    """The code of text that is no level as it stands. This is `values.fold` for ASCII; Python reads the rest."""
    while length and _is_space(read_u8(address, length - 1)):
        length -= 1
    while length and _is_space(read_u8(address, 0)):
        address, length = address + 1, length - 1
    if length == 0:
        return float(as_real(MISSING))
    if length > len(spare) - PADDING or words[U(at + 3)] not in (0, length):
        return ASK_PYTHON
    for i in range(length):
        byte = read_u8(address, i)
        if byte > 127:
            return ASK_PYTHON
        spare[U(i)] = byte + 32 if 65 <= byte <= 90 else byte
    folded = signed(spare.ctypes.data)
    if view == IDENTITY:
        return _identity(folded, length)
    if view == UNPADDED:
        zeros, digits = signed(0), 0
        for i in range(length):
            zeros, digits = zeros + (spare[U(i)] == 48 and zeros == i), digits + (48 <= spare[U(i)] <= 57)
        return _identity(folded + zeros, length - zeros) if 0 < zeros < length == digits else NOT_PADDED
    longest = min(length, words[U(at + LONGEST)])
    for size in range(longest, 0 if view == PREFIXES else length - 1, -1):
        code = find_text(words, words[U(at + 1)], folded, size)
        if code >= 0:
            return code
    if view == LEVELS and (_may_be_damaged(words, at, folded, length) or _may_be_garbled(words, at, spare, length)):
        return ASK_PYTHON
    return unseen
