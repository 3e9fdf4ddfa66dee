"""Perfect hash tables of two-word keys, for levels and table keys: a lookup is two reads and no branch.

A table is: seed, bucket mask, slot count, a multiplier per bucket, then two words per slot. A key's first word has
bits 8 to 31 clear, as an Arrow string view of up to 12 bytes does, and its slot keeps the key's number there.

A few keys get a roomy table, with so many slots that one multiplication keeps them apart: seed, 0, a shift, then
four words per slot, which are the key, its number as a double, and a spare.
"""

import numpy as np

from rating_engine.scoring.kernel.jit import U, entry, inline, signed
from rating_engine.scoring.kernel.machine import as_word, either, high_product, low_product
from rating_engine.scoring.numbers import Words

MAX_KEYS = 2**24
MISSED = -1  # the bits of a NaN, and the only ones with a sign that a lookup gives
_NUMBER_BITS = (MAX_KEYS - 1) << 8
_VACANT = 0xFF
_SPREAD = 0x2545_F491_4F6C_DD1D
_TRIES = 100_000
_FEW = 200
_TURN = 11


@inline
def mix(seed: int, first: int, second: int) -> int:
    a, b = first ^ seed, second ^ low_product(seed, _SPREAD)
    return int(high_product(a, b) ^ low_product(a, b))


@inline
def shape(table: Words, at: int) -> tuple[int, int, int, int]:
    """What `probe` needs of a table, read once for a block."""
    return table[U(at)], table[U(at + 1)], table[U(at + 2)], at + 3


@inline
def slot_of(table: Words, layout: tuple[int, int, int, int], first: int, second: int) -> int:
    """The only place where the key can be."""
    seed, last_bucket, slots, multipliers = layout
    mixed = mix(seed, first, second)
    multiplier = table[U(multipliers + ((mixed >> 24) & last_bucket))]
    return int(multipliers + last_bucket + 1 + 2 * high_product(low_product(mixed, multiplier), slots))


@inline
def number_at(table: Words, slot: int, first: int, second: int) -> int:
    """The key's number if it is in that slot."""
    held = table[U(slot)] ^ first
    differences = table[U(slot + 1)] ^ second | held & ~_NUMBER_BITS | first & _NUMBER_BITS
    return int(either(differences == 0, as_word(float(held >> 8)), MISSED))


@inline
def roomy_slot(seed: int, shift: int, first: int, second: int) -> int:
    folded = first + (second << _TURN | signed(U(second) >> U(64 - _TURN)))
    return 4 * signed(U(low_product(folded, seed)) >> U(shift))


@inline
def probe_roomy(table: Words, layout: tuple[int, int, int, int], first: int, second: int) -> int:
    seed, _, shift, entries = layout
    slot = entries + roomy_slot(seed, shift, first, second)
    return int(either(table[U(slot)] ^ first | table[U(slot + 1)] ^ second == 0, table[U(slot + 2)], MISSED))


@inline
def is_roomy(layout: tuple[int, int, int, int]) -> bool:
    return not layout[1]


@inline
def probe(table: Words, layout: tuple[int, int, int, int], first: int, second: int) -> int:
    """The bits of the key's number as a double, or MISSED. A choice between doubles would be a branch."""
    if is_roomy(layout):
        return probe_roomy(table, layout, first, second)
    return number_at(table, slot_of(table, layout, first, second), first, second)


@entry()
def _mix_all(seed: int, first: Words, second: Words, mixed: Words) -> None:
    for key in range(len(mixed)):
        mixed[key] = mix(seed, first[key], second[key])


@entry()
def _place(mixed: Words, starts: Words, order: Words, multipliers: Words, owners: Words) -> bool:
    """Finds each bucket, the fullest first, a multiplier that sends its keys to vacant slots."""
    for bucket in order:
        key, tries = starts[bucket], 0
        while key < starts[bucket + 1]:
            multipliers[bucket] = mix(_SPREAD, tries, bucket) | 1
            slot = high_product(low_product(mixed[key], multipliers[bucket]), len(owners))
            if owners[slot] < 0:
                owners[slot] = key
                key += 1
                continue
            while key > starts[bucket]:
                key -= 1
                owners[high_product(low_product(mixed[key], multipliers[bucket]), len(owners))] = -1
            tries += 1
            if tries == _TRIES:
                return False
    return True


def build_table(first: Words, second: Words) -> Words | None:
    """A table of distinct keys, numbered in order; None if they are not distinct."""
    count = len(first)
    if count <= _FEW and (table := _roomy_table(first, second)) is not None:
        return table
    buckets, slots = 2 << (count // 8).bit_length(), count + count // 4 + 8
    mixed = np.empty(count, np.int64)
    for attempt in range(1, 9):
        seed = _SPREAD * (2 * attempt + 1) ** 9 % 2**63
        _mix_all(seed, first, second, mixed)
        bucket = (mixed >> 24) & (buckets - 1)
        keys, sizes = np.argsort(bucket), np.bincount(bucket, minlength=buckets)
        multipliers, owners = np.ones(buckets, np.int64), np.full(slots, -1, np.int64)
        if _place(mixed[keys], np.append(0, np.cumsum(sizes)), np.argsort(-sizes), multipliers, owners):
            entries, taken = np.full((slots, 2), _VACANT, np.int64), np.flatnonzero(owners >= 0)
            numbers = keys[owners[taken]]
            entries[taken, 0], entries[taken, 1] = first[numbers] | numbers << 8, second[numbers]
            return np.concatenate(([seed, buckets - 1, slots], multipliers, entries.ravel()))
    return None


def _roomy_table(first: Words, second: Words) -> Words | None:
    bits = (len(first) ** 2 // 6 + 1).bit_length()
    seeds = np.cumprod(np.full(256, _SPREAD))
    folded = first + (second << _TURN | second >> 64 - _TURN & (1 << _TURN) - 1)
    slots = folded * seeds[:, None] >> 64 - bits & (1 << bits) - 1
    for apart in np.flatnonzero(np.diff(np.sort(slots)).all(axis=1))[:1]:
        entries = np.full((1 << bits, 4), _VACANT, np.int64)
        entries[slots[apart], :3] = np.column_stack((first, second, np.arange(float(len(first))).view(np.int64)))
        return np.concatenate(([seeds[apart], 0, 64 - bits], entries.ravel()))
    return None
