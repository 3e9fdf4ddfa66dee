"""Runs a program's instructions in order over one block."""

from typing import Any

from rating_engine.scoring.kernel import arithmetic, dates, lists, lookups, networks, sorting, trees  # noqa: F401 (routines)
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.jit import U, inline, inner, pasted, signed
from rating_engine.scoring.kernel.loading import fetch_ahead
from rating_engine.scoring.kernel.machine import read_i32
from rating_engine.scoring.kernel.routines import BY_ROW, NO_ROOM, UNDECIDED, caller, opcodes
from rating_engine.scoring.numbers import Reals, Words

OPCODES, _BY_ROW_COUNT = opcodes(), len(BY_ROW)
_call_any = caller(lambda _: True)
_run_by_row = caller(lambda name: name in BY_ROW, in_runs=True)
_run_across = caller(lambda name: name not in BY_ROW, in_runs=True)
_STEP_BYTES = 4 * at.STEP_WIDTH
# How a run ends, unless it pauses at an instruction: every policy is priced without a remark; some policy is not; or
# the registers are too short.
PLAIN, REMARKABLE, TOO_LONG = 0, -1, -2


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


@inline
def _parameters(
    program: Words, r: Reals, i: int, base: int, stride: int, n: int, m: int, quick: int
) -> tuple[Any, ...]:
    a, b = base + field(program, i, at.A) * stride, base + field(program, i, at.B) * stride
    c, d = base + field(program, i, at.C) * stride, base + field(program, i, at.D + quick) * stride
    table, size, rows = field(program, i, at.AT), field(program, i, at.SIZE), at.ROWS + field(program, i, at.SCOPE)
    return r, program, n, m, base + i * stride, a, b, c, d, table, size, rows


@inline
def rows_of(program: Words, r: Reals, instruction: int, scope: int) -> int:
    return int(r[U(at.ROWS + field(program, instruction, scope))])


@inline
def _following(program: Words, i: int, quick: int, reached: int) -> int:
    """Before the instruction that a quick run `reached`, only those that it left out remain."""
    if quick:
        return field(program, i, at.NEXT)
    i += 1
    while i < reached and not field(program, i, at.FOR_TIES):
        i += 1
    return i


@pasted
def execute(program: Words, r: Reals, columns: Words, start: int, pause: bool) -> int:
    """At a row that only fractions can decide, it marks the policy or, with `pause`, gives back that instruction."""
    base, stride, remarkable, column = program[at.REGISTERS], int(r[at.STRIDE]), 0, signed(0)
    i, quick, reached = start, signed(start == program[at.FIRST]), 0
    while i < program[at.COUNT]:
        n, m, column = rows_of(program, r, i, at.SCOPE), rows_of(program, r, i, at.FROM), fetch_ahead(columns, column)
        answer = _call_any(field(program, i, at.OP), _parameters(program, r, i, base, stride, n, m, quick))
        if answer == NO_ROOM:
            raise RuntimeError("a block has more rows than its registers")
        if answer == UNDECIDED and quick:
            i, quick, reached = _following(program, program[at.FIRST] - 1, signed(0), i), 0, i
            continue
        remarkable += answer
        if answer == UNDECIDED:
            if pause:
                return i
            out, a = base + i * stride, base + field(program, i, at.A) * stride
            for row in range(n):
                if r[U(out + row)] != r[U(out + row)] and r[U(a + row)] == r[U(a + row)]:
                    r[U(base + at.REDO * stride + policy_of(program, r, i, row))] = 1.0
        i = _following(program, i, quick, reached)
    verdict = base + program[at.VERDICT] * stride
    for row in range(int(r[at.ROWS])):
        remarkable += r[U(verdict + row)] != at.PRICED
    return REMARKABLE if remarkable else PLAIN


@inner
def execute_policy(program: Words, r: Reals, start: int) -> int:
    """`execute` for a block of one policy, where a loop over rows costs more to start than to run. It always pauses."""
    base, stride, answers = program[at.REGISTERS], int(r[at.STRIDE]), 0
    one, words = signed(1), signed(program.ctypes.data)  # a literal 1 would compile each routine again
    stream = signed(at.QUICK_RUNS if start == program[at.FIRST] else at.EVERY_STEP)
    run = words + 8 * program[U(stream)] + 2 * _STEP_BYTES * (start - program[at.FIRST])
    while read_i32(run, 4 * at.RUN_STEPS):
        opcode, rows = signed(read_i32(run, 4 * at.RUN_OP)), at.ROWS + read_i32(run, 4 * at.RUN_SCOPE)
        n, steps, count = int(r[U(rows)]), run + _STEP_BYTES, signed(read_i32(run, 4 * at.RUN_STEPS))
        if opcode < _BY_ROW_COUNT:
            for row in range(base, base + n):
                answers |= _run_by_row(opcode, (r, program, one, one, row, stride, steps, one, one, one, one, rows))
        else:
            m = int(r[U(at.ROWS + read_i32(run, 4 * at.RUN_FROM))])
            answers |= _run_across(opcode, (r, program, n, m, base, stride, steps, one, one, one, one, rows))
        run = steps + _STEP_BYTES * count
        if answers >= UNDECIDED:
            if answers & NO_ROOM or stream == at.EVERY_STEP:
                return TOO_LONG if answers & NO_ROOM else signed(read_i32(steps, 0))
            run, stream, answers = words + 8 * program[U(stream + 1)], stream + 1, 0
    return REMARKABLE if answers or r[U(base + program[at.VERDICT] * stride)] != at.PRICED else PLAIN
