"""Scores a run of a book's policies, block by block, without the GIL."""

import math

from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.elementary import small_word
from rating_engine.scoring.kernel.interpreter import (
    NEAR,
    PLAIN,
    TOO_LONG,
    UNTRACED,
    execute,
    field,
    policy_of,
    register,
    slower,
)
from rating_engine.scoring.kernel.jit import U, entry, inner, signed
from rating_engine.scoring.kernel.loading import Room, load
from rating_engine.scoring.kernel.machine import as_real, as_word, read_i64
from rating_engine.scoring.kernel.remarks import number_sets
from rating_engine.scoring.kernel.trace import has_doubtful_remark, refuses, rows_that_may_refuse, sweep
from rating_engine.scoring.numbers import Bytes, Codes, Reals, Words

# How a wanted result is described: its register, where it goes in `results`, the address of its list's offsets,
# the register, if any, whose unneeded rows it is blank for, and whether it is written as Arrow's 128-bit decimals.
REGISTER, INTO, BOUNDS, MASK, DECIMAL, WANTED_WIDTH = range(6)
# A policy's first refusal.
INSTRUCTION, ITEM, SHOWN, REFUSAL_WIDTH = range(4)
# `score_rows` gives the instruction at which a policy paused, or else these flags, negated.
# With CRAMPED, it stopped at a policy that needs longer registers, and left that policy's row in WANTED.
SOME_NOT_PRICED, SOME_NOTED, UNREAD, TOO_MANY_SETS, CRAMPED = 1, 2, 4, 8, 16
_PATIENCE = 32  # blocks, after which the quickest schedule is tried again


@inner
def _copy_results(program: Words, r: Reals, needed: Bytes, wanted: Words, results: Reals, start: int, n: int) -> None:
    for one in range(0, len(wanted), WANTED_WIDTH):
        first, rows, bounds = start, n, wanted[U(one + BOUNDS)]
        if bounds:
            first = read_i64(bounds, 8 * start)
            rows = read_i64(bounds, 8 * (start + n)) - first
        source, words = register(program, r, wanted[U(one + REGISTER)]), 1 + wanted[U(one + DECIMAL)]
        into, mask = wanted[U(one + INTO)] + words * first, register(program, r, wanted[U(one + MASK)])
        for row in range(rows if words == 1 else 0):
            results[U(into + row)] = r[U(source + row)]
        for row in range(rows if words == 2 else 0):
            # A blank has a high word that is neither 0 nor -1.
            units = small_word(r[U(source + row)] if r[U(source + row)] == r[U(source + row)] else 0.0)
            results[U(into + 2 * row)] = as_real(units)
            results[U(into + 2 * row + 1)] = (
                as_real(units >> 63) if r[U(source + row)] == r[U(source + row)] else math.nan
            )
        for row in range(rows if wanted[U(one + MASK)] else 0):
            if not needed[U(mask + row)]:
                results[U(into + words * row + words - 1)] = math.nan


@inner
def _record_refusals(program: Words, r: Reals, needed: Bytes, statuses: Bytes, refusals: Words, start: int) -> None:
    """Goes backwards, so that each policy is left with its first refusal."""
    for policy in range(start, start + int(r[at.ROWS])):
        if statuses[U(policy)] == at.INVALID:
            refusals[U(policy * REFUSAL_WIDTH + INSTRUCTION)] = (
                0  # stays so if no operation that has a wording is to blame
            )
    for i in range(program[at.COUNT] - 1, program[at.FIRST] - 1, -1):
        rows, out, refused = rows_that_may_refuse(program, r, i), register(program, r, i), 0
        for row in range(rows):
            refused += r[U(out + row)] != r[U(out + row)]
        for row in range(rows - 1 if refused else -1, -1, -1):
            if refuses(program, r, needed, i, row):
                policy, item = start + policy_of(program, r, i, row), field(program, i, at.ITEM)
                if statuses[U(policy)] == at.INVALID:
                    into = policy * REFUSAL_WIDTH
                    refusals[U(into + INSTRUCTION)] = i
                    blamed = r[U(register(program, r, item) + row)]
                    refusals[U(into + ITEM)] = int(blamed) if item and blamed >= 0 else -1
                    refusals[U(into + SHOWN)] = as_word(r[U(register(program, r, field(program, i, at.SHOWN)) + row)])


@inner
def _record_statuses(program: Words, r: Reals, statuses: Bytes, start: int) -> int:
    """Gives a bit for each status met, or none if every policy is priced."""
    verdict, redo, met = register(program, r, program[at.VERDICT]), register(program, r, at.REDO), 0
    unusual = 0
    for row in range(int(r[at.ROWS])):
        unusual += (r[U(verdict + row)] != at.PRICED) | (r[U(redo + row)] != 0)
    for row in range(int(r[at.ROWS]) if unusual else 0):
        given = r[U(verdict + row)]
        status = int(at.UNDECIDED if r[U(redo + row)] else given if given == given else at.INVALID)
        statuses[U(start + row)], r[U(redo + row)] = status, 0.0
        met |= 1 << status
    return met


@inner
def _block_end(lists: Words, stride: int, start: int, stop: int) -> int:
    """Cuts a block short until every list's items fit. `lists` has the address of each one's offsets."""
    for bounds in lists:
        while read_i64(bounds, 8 * stop) - read_i64(bounds, 8 * start) > stride:
            items, policies = read_i64(bounds, 8 * stop) - read_i64(bounds, 8 * start), stop - start
            stop = start + min(max(policies * (stride - (stride >> 4)) // items, 1), policies - 1)
    return stop


@entry(nogil=True)
def score_rows(
    program: Words,
    scratch: tuple[Reals, Bytes, Room, Words, Words],
    book: tuple[Words, Words, Words, Words],
    outcome: tuple[Reals, Bytes, Words, Codes, Words],
    first: int,
    last: int,
    resume: int,
) -> int:
    """With `resume`, scores one policy from that instruction on, pausing wherever fractions must decide."""
    r, needed, room, marks, stretch = scratch
    columns, words, lists, wanted = book
    results, statuses, sets, chosen, refusals = outcome
    stride, flags, start = int(r[at.STRIDE]), 0, first
    masked, schedule, in_a_row = False, signed(at.EVERY_STEP if resume else at.QUICKEST), 0
    for one in range(0, len(wanted), WANTED_WIDTH):
        masked |= wanted[U(one + MASK)] != 0
    size = most = stride & -32  # a few rows past whole vectors would cost as much as one more
    while start < last:
        stop = _block_end(lists, stride, start, min(start + size, last))
        if stop == start:
            r[at.WANTED] = start
            return -(flags | CRAMPED)
        r[at.ROWS] = stop - start
        if resume <= program[at.FIRST] and not load(
            r, program[at.REGISTERS], stride, columns, words, room, start, stop
        ):
            return -UNREAD
        while True:
            ended = execute(program, r, columns, schedule, max(resume, program[at.FIRST]), resume > 0)
            if ended not in (NEAR, UNTRACED):
                break
            schedule = slower(schedule, ended)
        if ended > 0:
            return ended
        if ended == TOO_LONG:  # a loop made too many pairs
            for row in range(stop - start):
                r[U(register(program, r, at.REDO) + row)] = 0.0
            size = (stop - start) >> 1
            continue
        # Once two blocks running have had ties or refusals, the next start on the schedule that those needed.
        in_a_row = in_a_row + 1 if schedule > at.QUICKEST else 0
        if in_a_row % _PATIENCE < 2:
            schedule = at.QUICKEST
        met = _record_statuses(program, r, statuses, start) if ended != PLAIN else 0
        if masked or met & 1 << at.INVALID or (ended != PLAIN and has_doubtful_remark(program, r)):
            sweep(program, r, needed)
        if ended != PLAIN:
            flags |= SOME_NOTED | (SOME_NOT_PRICED if met else 0)
            if not number_sets(program, r, needed, marks, sets, stretch, chosen, start):
                return -TOO_MANY_SETS
            if met & 1 << at.INVALID:
                _record_refusals(program, r, needed, statuses, refusals, start)
        _copy_results(program, r, needed, wanted, results, start, stop - start)
        start, size = stop, min(size + (size >> 4) + 1, most)
    return -flags
