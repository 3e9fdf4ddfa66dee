"""Numbers the distinct sets of notes and reasons in a book, so that each is worded once.

A set is an entry in a hash table: one word of marks, and the set that holds the words before it. Each thread has its
own stretch of the table. Set 0 is the empty one.
"""

from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.jit import U, entry, inline, inner, signed
from rating_engine.scoring.kernel.machine import high_product, low_product
from rating_engine.scoring.kernel.trace import mark_word
from rating_engine.scoring.numbers import Bytes, Codes, Reals, Words

# A stretch is described by its first entry, its length and the entries used. An entry is a tag, then its marks.
FIRST, LENGTH, USED = range(3)
VACANT, WORD_BITS = -1, 24  # a tag is the number of its word, and above that the earlier set
_GOLDEN = 0x1E37_79B9_7F4A_7C15 - 2**63
_RUN = 16  # rows without a remark are passed over this many at a time


@inline
def _intern(sets: Words, stretch: Words, tag: int, marks: int) -> int:
    first, length = stretch[FIRST], stretch[LENGTH]
    slot = high_product(low_product(marks ^ low_product(tag, _GOLDEN), _GOLDEN), length)
    while sets[U(2 * (first + slot))] != tag or sets[U(2 * (first + slot) + 1)] != marks:
        if sets[U(2 * (first + slot))] == VACANT:
            if 4 * stretch[USED] >= length:
                return -1
            sets[U(2 * (first + slot))], sets[U(2 * (first + slot) + 1)] = tag, marks
            stretch[USED] += 1
            break
        slot = slot + 1 if slot + 1 < length else 0
    return int(first + slot)


@inner
def number_sets(
    program: Words, r: Reals, needed: Bytes, marks: Words, sets: Words, stretch: Words, chosen: Codes, start: int
) -> bool:
    """Gives each policy of a block its set, in `chosen`. False if the table is too small."""
    rows = int(r[at.ROWS])
    for word in range(program[at.MARK_WORDS]):
        for run in range(0, rows if mark_word(program, r, needed, word, marks, signed(0)) else 0, _RUN):
            any_marks = 0
            for row in range(run, min(run + _RUN, rows)):
                any_marks |= marks[U(row)]
            for row in range(run, min(run + _RUN, rows) if any_marks else 0):
                found = _intern(sets, stretch, signed(chosen[U(start + row)]) << WORD_BITS | word, marks[U(row)])
                if found < 0:
                    return False
                chosen[U(start + row)] = found
    return True


@entry(nogil=True)
def spread(chosen: Codes, texts: Words, views: Words, valid: Bytes, start: int, stop: int) -> None:
    """Copies each row's Arrow string view from `texts`, in which a null has no length. `start` is a multiple of 8."""
    for run in range(start, stop, 8):
        bits = 0
        for row in range(run, min(run + 8, stop)):
            text = 2 * signed(chosen[U(row)])
            views[U(2 * row)], views[U(2 * row + 1)] = texts[U(text)], texts[U(text + 1)]
            bits |= (texts[U(text)] != 0) << row - run
        valid[U(run >> 3)] = bits
