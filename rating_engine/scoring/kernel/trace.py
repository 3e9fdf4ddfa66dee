"""Looks back over a block that has been run: which work each policy needed, its notes, and where it was refused."""

import numpy as np

from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.arithmetic import count_outside
from rating_engine.scoring.kernel.interpreter import field, policy_of, register, rows_of
from rating_engine.scoring.kernel.jit import U, entry, inline, inner, signed
from rating_engine.scoring.kernel.machine import as_real
from rating_engine.scoring.numbers import Bytes, Reals, Words

_RUN = 32  # notes are mostly rare, so rows are passed over this many at a time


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


@inner
def sweep(program: Words, r: Reals, needed: Bytes) -> None:
    """Marks the rows of each register that a result depends on. `needed` is laid out as the registers are."""
    if not program[at.BRANCHES]:
        return
    for i in range(program[at.COUNT]):
        if field(program, i, at.NEED) == at.SOMETIMES:
            out = register(program, r, i)
            for row in range(_rows(program, r, i)):
                needed[U(out + row)] = 0
    for i in range(program[at.REMARKS] - 1, program[at.FIRST] - 1, -1):
        n, out = _rows(program, r, i), register(program, r, i)
        if field(program, i, at.NEED) == at.NEVER:
            continue
        a, b = register(program, r, field(program, i, at.A)), register(program, r, field(program, i, at.B))
        for operand in range(4):
            source, role = field(program, i, at.A + operand), field(program, i, at.ROLES) >> 8 * operand & 0xFF
            if role == at.NONE or field(program, source, at.NEED) != at.SOMETIMES:
                continue
            into = register(program, r, source)
            if role == at.INDEXED:
                for row in range(n):
                    if r[U(b + row)] >= 0:
                        needed[U(into + int(r[U(b + row)]))] |= needed[U(out + row)]
            elif role in (at.ITEMS, at.PASSING):
                owner = register(program, r, field(program, i, at.C))
                for row in range(_rows(program, r, source)):
                    if role == at.ITEMS or r[U(b + row)] == 1:
                        needed[U(into + row)] |= needed[U(out + int(r[U(owner + row)]))]
            elif role in (at.IF_TRUE, at.IF_FALSE):
                taken = 1.0 if role == at.IF_TRUE else 0.0
                for row in range(n):
                    needed[U(into + row)] |= needed[U(out + row)] & (r[U(a + row)] == taken)
            else:
                for row in range(n):
                    needed[U(into + row)] |= needed[U(out + row)]


@inner
def mark_notes(program: Words, r: Reals, needed: Bytes, marks: Words, noted: Bytes, first: int) -> None:
    """Sets a bit for each note that a policy has. A policy's words of `marks` mean nothing until it is `noted`."""
    words = len(marks) // len(noted)
    for i in range(program[at.REMARKS], program[at.COUNT]):
        if r[U(register(program, r, i))] == 0:
            continue
        table, number = field(program, i, at.AT), field(program, i, at.SIZE)
        low, high = as_real(program[U(table)]), as_real(program[U(table + 1)])
        a, user = register(program, r, field(program, i, at.A)), register(program, r, field(program, i, at.B))
        word, bit = number // at.NOTE_BITS, 1 << (number % at.NOTE_BITS)
        rows, is_sure = _rows(program, r, i), field(program, i, at.NEED) == at.ALWAYS
        for run in range(0, rows, _RUN):
            for row in range(
                run, min(run + _RUN, rows) if count_outside(r, min(_RUN, rows - run), a + run, low, high) else 0
            ):
                if (r[U(a + row)] < low or r[U(a + row)] > high) and (is_sure or needed[U(user + row)]):
                    policy = first + policy_of(program, r, i, row)
                    for unused in range(0 if noted[U(policy)] else words):
                        marks[U(policy * words + unused)] = 0
                    noted[U(policy)] = 1
                    marks[U(policy * words + word)] |= bit


@inline
def refuses(program: Words, r: Reals, needed: Bytes, instruction: int, row: int) -> bool:
    """Whether a refusal that matters starts here, rather than passing through."""
    out = register(program, r, instruction) + row
    if r[U(out)] == r[U(out)] or not needed[U(out)]:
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
def trace_notes(program: Words, r: Reals, needed: Bytes, marks: Words, noted: Bytes, always_sweep: np.bool_) -> None:
    """For a block of one policy."""
    if always_sweep or has_doubtful_remark(program, r):
        sweep(program, r, needed)
    for word in range(len(marks)):
        marks[word] = 0
    mark_notes(program, r, needed, marks, noted, signed(0))


@entry()
def trace_quote(program: Words, r: Reals, needed: Bytes, marks: Words, noted: Bytes, refusals: Words) -> int:
    """Traces a block of one policy. Fills `refusals` with instruction and row in turn, and gives the words used."""
    trace_notes(program, r, needed, marks, noted, np.bool_(True))
    used, verdict = 0, r[U(register(program, r, program[at.VERDICT]))]
    for i in range(program[at.FIRST], program[at.COUNT] if verdict != verdict else 0):
        for row in range(rows_that_may_refuse(program, r, i)):
            if used < len(refusals) and refuses(program, r, needed, i, row):
                refusals[used], refusals[used + 1] = i, row
                used += 2
    return used
