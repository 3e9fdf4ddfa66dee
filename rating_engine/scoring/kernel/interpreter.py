"""Runs a program's instructions in order over one block."""

from rating_engine.scoring.kernel import arithmetic, elementary, lists, lookups
from rating_engine.scoring.kernel import layout as at
from rating_engine.scoring.kernel.fields import load_fields
from rating_engine.scoring.kernel.jit import Reals, U, Words, entry, inline, pasted, signed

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
        op, scope, out = field(program, i, at.OP), field(program, i, at.SCOPE), base + i * stride
        a, b = base + field(program, i, at.A) * stride, base + field(program, i, at.B) * stride
        c, table, size = base + field(program, i, at.C) * stride, field(program, i, at.AT), field(program, i, at.SIZE)
        n = signed(1 if one_row else r[U(at.ROWS + scope)])  # a literal 1 would compile each operation again
        if op == at.COPY:
            arithmetic.copy(r, n, out, a, b)
        elif op == at.ADD:
            arithmetic.add(r, n, out, a, b)
        elif op == at.ADD_FOUR:
            arithmetic.add_four(r, n, out, a, b, c, base + field(program, i, at.D) * stride)
        elif op == at.SUBTRACT:
            arithmetic.subtract(r, n, out, a, b)
        elif op == at.MULTIPLY:
            arithmetic.multiply(r, n, out, a, b)
        elif op == at.DIVIDE:
            arithmetic.divide(r, n, out, a, b)
        elif op == at.MINIMUM:
            arithmetic.minimum(r, n, out, a, b)
        elif op == at.MAXIMUM:
            arithmetic.maximum(r, n, out, a, b)
        elif op == at.ABSOLUTE:
            arithmetic.absolute(r, n, out, a, b)
        elif op == at.FLOOR:
            arithmetic.floor(r, n, out, a, b)
        elif op == at.NEAREST:
            arithmetic.nearest(r, n, out, a, b)
        elif op == at.LESS:
            arithmetic.less(r, n, out, a, b)
        elif op == at.AT_MOST:
            arithmetic.at_most(r, n, out, a, b)
        elif op == at.EQUAL:
            arithmetic.equal(r, n, out, a, b)
        elif op == at.SELECT:
            arithmetic.select(r, n, out, a, b, c)
        elif op == at.AFTER:
            arithmetic.after(r, n, out, a, b)
        elif op == at.IS_MISSING:
            arithmetic.is_missing(r, n, out, a, b)
        elif op == at.IS_TRUE:
            arithmetic.is_true(r, n, out, a, b)
        elif op == at.CHECK:
            arithmetic.check(r, n, out, a, program, table, size)
        elif op == at.EXP:
            elementary.exp(r, n, out, a)
        elif op == at.LOG:
            arithmetic.log(r, n, out, a, b)
        elif op == at.LIBRARY:
            arithmetic.library(r, n, out, a, b, size)
        elif op == at.COUNT_EDGES:
            lookups.count_edges(r, n, out, a, program, table, size)
        elif op == at.SEARCH:
            lookups.search(r, n, out, a, program, table, size)
        elif op == at.FIND:
            lookups.find(r, n, out, a, program, table, size)
        elif op == at.PICK:
            lookups.pick(r, n, out, a, program, table)
        elif op == at.CURVE:
            lookups.curve(r, n, out, a, b, program, table, size)
        elif op == at.CUBIC:
            lookups.cubic(r, n, out, a, program, table, size)
        elif op == at.ROUND:
            arithmetic.round_halves(r, n, out, a, size)
        elif op == at.DENOMINATOR:
            arithmetic.denominator(r, n, out, a, b)
        elif op == at.COMMON:
            arithmetic.common(r, n, out, a, b)
        elif op == at.NOTE:
            remarkable += arithmetic.note(r, n, out, a, program, table)
        elif op == at.EXPAND:
            r[U(at.ROWS + scope)] = lists.expand(r, int(r[U(at.ROWS + size)]), out, a)
        elif op == at.POSITION:
            lists.position(r, n, out, a)
        elif op == at.STARTS:
            lists.starts(r, n, out, a)
        elif op == at.TAKE:
            lists.take(r, n, out, a, b)
        elif op == at.GATHER:
            items = field(program, field(program, i, at.C), at.SCOPE)
            lists.gather(r, n, out, a, b, c, int(r[U(at.ROWS + items)]), size)
        elif op == at.REPEATED:
            lists.repeated(r, n, out, a, b)
        elif arithmetic.snap(r, n, out, a, b, c, base + field(program, i, at.D) * stride, program, table):
            if pause:
                return i
            remarkable += 1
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
