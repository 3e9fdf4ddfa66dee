"""Looks back over a block that has been run: which work each policy needed, its notes, and where it was refused."""

import numpy as np

from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.interpreter import field, policy_of, register, rows_of
from rating_engine.scoring.kernel.jit import U, entry, inline, inner
from rating_engine.scoring.kernel.machine import as_real
from rating_engine.scoring.numbers import Bytes, Reals, Words


@inline
def _rows(program: Words, r: Reals, instruction: int) -> int:
    return rows_of(program, r, instruction, at.SCOPE)


@inline
def has_doubtful_remark(program: Words, r: Reals) -> bool:
    """Whether some row has a remark that a branch may have made moot, which only a sweep can tell."""
    found = False
    for i in range(program[at.REMARKS], program[at.COUNT]):
        found |= field(program, i, at.NEED) != at.ALWAYS and r[U(register(program, r, i))] != 0
    return found


@inline
def marks_of(program: Words, r: Reals, instruction: int) -> int:
    """Where an instruction's rows start in `needed`, which is laid out as the registers are."""
    return register(program, r, field(program, instruction, at.NEEDED_AS))


@inner
def sweep(program: Words, r: Reals, needed: Bytes) -> None:
    """Marks the rows that a result depends on."""
    for edge in range(program[at.EDGES], program[at.EDGES_END], at.EDGE_WIDTH):
        role, marked, i = program[U(edge + at.ROLE)], program[U(edge + at.MARKED)], program[U(edge + at.READER)]
        n, into, out = _rows(program, r, i), register(program, r, marked), marks_of(program, r, i)
        a, b = register(program, r, field(program, i, at.A)), register(program, r, field(program, i, at.B))
        if role == at.NONE:
            for row in range(_rows(program, r, marked)):
                needed[U(into + row)] = 0
        elif role == at.INDEXED:
            for row in range(n):
                if r[U(b + row)] >= 0:
                    needed[U(into + int(r[U(b + row)]))] |= needed[U(out + row)]
        elif role in (at.ITEMS, at.PASSING):
            owner = register(program, r, field(program, i, at.C))
            for row in range(_rows(program, r, marked)):
                passes = (role == at.ITEMS) | (r[U(b + row)] == 1)
                needed[U(into + row)] |= needed[U(out + int(r[U(owner + row)]))] & passes
        elif role in (at.IF_TRUE, at.IF_FALSE):
            taken = 1.0 if role == at.IF_TRUE else 0.0
            for row in range(n):
                needed[U(into + row)] |= needed[U(out + row)] & (r[U(a + row)] == taken)
        else:
            for row in range(n):
                needed[U(into + row)] |= needed[U(out + row)]


@inner
def mark_word(program: Words, r: Reals, needed: Bytes, word: int, marks: Words, first: int) -> bool:
    """Writes one word of each policy's marks, which have a bit for each remark. False if they are surely all 0."""
    for policy in range(int(r[at.ROWS])):
        marks[U(first + policy)] = 0
    found = False
    for i in range(program[at.REMARKS], program[at.COUNT]):
        if r[U(register(program, r, i))] == 0 or field(program, i, at.SIZE) // at.NOTE_BITS != word:
            continue
        table, bit, found = field(program, i, at.AT), 1 << field(program, i, at.SIZE) % at.NOTE_BITS, True
        low, high = as_real(program[U(table)]), as_real(program[U(table + 1)])
        a, user = register(program, r, field(program, i, at.A)), marks_of(program, r, field(program, i, at.B))
        is_sure = field(program, i, at.NEED) == at.ALWAYS
        if is_sure and field(program, i, at.SCOPE) == 0:  # the usual case, in a loop that can be vectorized
            for row in range(_rows(program, r, i)):
                marks[U(first + row)] |= bit if (r[U(a + row)] < low) | (r[U(a + row)] > high) else 0
            continue
        for row in range(_rows(program, r, i)):
            applies = ((r[U(a + row)] < low) | (r[U(a + row)] > high)) & (is_sure | (needed[U(user + row)] != 0))
            marks[U(first + policy_of(program, r, i, row))] |= bit * applies
    return found


@inline
def refuses(program: Words, r: Reals, needed: Bytes, instruction: int, row: int) -> bool:
    """Whether a refusal that matters starts here, rather than passing through."""
    out = register(program, r, instruction) + row
    if r[U(out)] == r[U(out)] or not needed[U(marks_of(program, r, instruction) + row)]:
        return False
    for operand in range(at.A, at.D + 1):
        source = field(program, instruction, operand)
        x = r[U(register(program, r, source) + row)]
        if x != x and source >= program[at.FIRST]:  # a NaN in a slot is not yet a refusal
            return False
    return True


@inline
def rows_that_may_refuse(program: Words, r: Reals, instruction: int) -> int:
    has_site = field(program, instruction, at.SHOWN) >= 0 and field(program, instruction, at.NEED) != at.NEVER
    return _rows(program, r, instruction) if has_site else 0


@inner
def trace_notes(program: Words, r: Reals, needed: Bytes, marks: Words, always_sweep: np.bool_) -> None:
    """For a block of one policy."""
    if always_sweep or has_doubtful_remark(program, r):
        sweep(program, r, needed)
    for word in range(len(marks)):
        mark_word(program, r, needed, word, marks, word)


@entry()
def trace_quote(program: Words, r: Reals, needed: Bytes, marks: Words, refusals: Words) -> int:
    """Traces a block of one policy. Fills `refusals` with instruction and row in turn, and gives the words used."""
    trace_notes(program, r, needed, marks, np.bool_(True))
    used, verdict = 0, r[U(register(program, r, program[at.VERDICT]))]
    for i in range(program[at.FIRST], program[at.COUNT] if verdict != verdict else 0):
        for row in range(rows_that_may_refuse(program, r, i)):
            if used < len(refusals) and refuses(program, r, needed, i, row):
                refusals[used], refusals[used + 1] = i, row
                used += 2
    return used
