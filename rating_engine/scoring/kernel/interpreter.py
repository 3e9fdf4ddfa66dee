"""Runs a program's instructions in order over one block."""

from rating_engine.scoring.kernel import arithmetic, lists, lookups, networks, sorting, trees  # noqa: F401 (routines)
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.fields import load_fields
from rating_engine.scoring.kernel.jit import U, entry, inline, pasted, signed
from rating_engine.scoring.kernel.routines import ROUTINES, UNDECIDED, call_routine
from rating_engine.scoring.numbers import Reals, Words

OPCODES = {name: number for number, name in enumerate(sorted(ROUTINES))}
PLAIN, REMARKABLE, UNLOADED = 0, -1, -2


@inline
def field(program: Words, instruction: int, name: int) -> int:
    return int(program[U(at.HEADER + instruction * at.WIDTH + name)])


@inline
def register(program: Words, r: Reals, number: int) -> int:
    return int(program[at.REGISTERS]) + number * int(r[at.STRIDE])


@inline
def policy_of(program: Words, r: Reals, instruction: int, row: int) -> int:
    if field(program, instruction, at.SCOPE) == 0:
        return row
    return int(r[U(register(program, r, field(program, instruction, at.POLICY)) + row)])


@pasted
def execute(program: Words, r: Reals, start: int, pause: bool, one_row: bool) -> int:
    """Gives PLAIN if every policy is priced without a note, else REMARKABLE.

    At a row that only fractions can decide, it marks the policy or, with `pause`, gives back that instruction.
    """
    base, stride, remarkable = program[at.REGISTERS], 1 if one_row else int(r[at.STRIDE]), 0
    for i in range(start, program[at.COUNT]):
        out, rows = base + i * stride, at.ROWS + field(program, i, at.SCOPE)
        a, b = base + field(program, i, at.A) * stride, base + field(program, i, at.B) * stride
        c, d = base + field(program, i, at.C) * stride, base + field(program, i, at.D) * stride
        n = signed(1 if one_row else r[U(rows)])  # a literal 1 would compile each routine again
        m = signed(1 if one_row else r[U(at.ROWS + field(program, i, at.FROM))])
        given = (r, program, n, m, out, a, b, c, d, field(program, i, at.AT), field(program, i, at.SIZE), rows)
        answer = call_routine(field(program, i, at.OP), given)
        remarkable += answer
        if answer == UNDECIDED:
            if pause:
                return i
            for row in range(n):
                if r[U(out + row)] != r[U(out + row)] and r[U(a + row)] == r[U(a + row)]:
                    r[U(base + at.REDO * stride + policy_of(program, r, i, row))] = 1.0
    verdict = base + program[at.VERDICT] * stride
    for row in range(1 if one_row else int(r[at.ROWS])):
        remarkable += r[U(verdict + row)] != at.PRICED
    return REMARKABLE if remarkable else PLAIN


@entry()
def run_row(program: Words, r: Reals, start: int, policy: int) -> int:
    """A policy without lists, loaded from the dict at that address if one is given. Its loops compile away."""
    if policy and not load_fields(program, r, policy):
        return UNLOADED
    return execute(program, r, start, True, True)


@entry()
def run_rows(program: Words, r: Reals, start: int, _: int) -> int:
    """A policy with lists."""
    return execute(program, r, start, True, False)
