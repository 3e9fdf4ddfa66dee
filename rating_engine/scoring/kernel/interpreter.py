"""Runs a program's instructions in order over one block."""

from rating_engine.scoring.kernel import arithmetic, dates, lists, lookups, networks, sorting, trees  # noqa: F401 (routines)
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.jit import U, inline, inner, pasted, signed
from rating_engine.scoring.kernel.loading import fetch_ahead
from rating_engine.scoring.kernel.machine import read_i32
from rating_engine.scoring.kernel.routines import BY_ROW, NO_ROOM, UNDECIDED, caller, opcodes
from rating_engine.scoring.numbers import Reals, Words

OPCODES, _BY_ROW_COUNT = opcodes(), len(BY_ROW)
_run_any = caller(lambda _: True)
_run_by_row, _run_across = caller(lambda name: name in BY_ROW), caller(lambda name: name not in BY_ROW)
_STEP_BYTES = 4 * at.STEP_WIDTH
# How a schedule ends, unless it pauses at an instruction: every policy is priced without a remark; some policy is not;
# the registers are too short; or a slower schedule is needed, for a row near a boundary or for one that is refused.
PLAIN, REMARKABLE, TOO_LONG, NEAR, UNTRACED = 0, -1, -2, -3, -4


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
def rows_of(program: Words, r: Reals, instruction: int, scope: int) -> int:
    return int(r[U(at.ROWS + field(program, instruction, scope))])


@inline
def _first_run(program: Words, schedule: int, start: int) -> int:
    """Only EVERY_STEP can start at a later instruction than the first."""
    first = signed(program.ctypes.data) + 8 * program[U(at.SCHEDULES + schedule)]
    return signed(first + 2 * _STEP_BYTES * (start - program[at.FIRST]))


@inline
def _of_run(run: int, name: int) -> int:
    return signed(read_i32(run, 4 * name))


@inline
def slower(schedule: int, ended: int) -> int:
    """The schedule to try after one that ended so."""
    if ended == NEAR:
        return at.EVERY_STEP if schedule & at.FOR_TIES else schedule | at.FOR_TIES
    return schedule | at.TRACEABLE if ended == UNTRACED else schedule


@pasted
def execute(program: Words, r: Reals, columns: Words, schedule: int, start: int, pause: bool) -> int:
    """At a row that only fractions can decide, it marks the policy or, with `pause`, gives back that instruction."""
    base, stride, remarkable, column = program[at.REGISTERS], int(r[at.STRIDE]), 0, signed(0)
    run = _first_run(program, schedule, start)
    while _of_run(run, at.RUN_STEPS):
        rows, steps, column = at.ROWS + _of_run(run, at.RUN_SCOPE), run + _STEP_BYTES, fetch_ahead(columns, column)
        n, m = int(r[U(rows)]), int(r[U(at.ROWS + _of_run(run, at.RUN_FROM))])
        answer = _run_any(_of_run(run, at.RUN_OP), (r, program, n, m, base, stride, steps, rows))
        if answer == NO_ROOM:
            return TOO_LONG
        remarkable += answer
        if answer == UNDECIDED:
            i = _of_run(steps, 0)
            if pause or schedule != at.EVERY_STEP:
                return i if schedule == at.EVERY_STEP else NEAR
            out, a = base + i * stride, base + field(program, i, at.A) * stride
            for row in range(n):
                if r[U(out + row)] != r[U(out + row)] and r[U(a + row)] == r[U(a + row)]:
                    r[U(base + at.REDO * stride + policy_of(program, r, i, row))] = 1.0
        run = steps + _STEP_BYTES * _of_run(run, at.RUN_STEPS)
    verdict, refused = base + program[at.VERDICT] * stride, 0
    for row in range(int(r[at.ROWS])):
        remarkable += r[U(verdict + row)] != at.PRICED
        refused += r[U(verdict + row)] != r[U(verdict + row)]
    if refused and not schedule & at.TRACEABLE:
        return UNTRACED
    return REMARKABLE if remarkable else PLAIN


@inner
def execute_policy(program: Words, r: Reals, start: int) -> int:
    """`execute` for a block of one policy, where a loop over rows costs more to start than to run. It always pauses."""
    base, stride, answers = program[at.REGISTERS], int(r[at.STRIDE]), 0
    one = signed(1)  # a literal would compile each routine again
    schedule = signed(at.QUICKEST if start == program[at.FIRST] else at.EVERY_STEP)
    run = _first_run(program, schedule, start)
    while _of_run(run, at.RUN_STEPS):
        opcode, rows, steps = _of_run(run, at.RUN_OP), at.ROWS + _of_run(run, at.RUN_SCOPE), run + _STEP_BYTES
        n = int(r[U(rows)])
        if opcode < _BY_ROW_COUNT:
            for row in range(base, base + n):
                answers |= _run_by_row(opcode, (r, program, one, one, row, stride, steps, rows))
        else:
            m = int(r[U(at.ROWS + _of_run(run, at.RUN_FROM))])
            answers |= _run_across(opcode, (r, program, n, m, base, stride, steps, rows))
        run = steps + _STEP_BYTES * _of_run(run, at.RUN_STEPS)
        if answers >= UNDECIDED:
            if answers & NO_ROOM or schedule == at.EVERY_STEP:
                return TOO_LONG if answers & NO_ROOM else _of_run(steps, 0)
            schedule = slower(schedule, signed(NEAR))
            run, answers = _first_run(program, schedule, start), 0
    return REMARKABLE if answers or r[U(base + program[at.VERDICT] * stride)] != at.PRICED else PLAIN
