"""The register of routines, one for each operation, and the jump that calls one by its number."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rating_engine.scoring.kernel.instructions import IS_LAST, STEP_WIDTH
from rating_engine.scoring.kernel.jit import Function, inline

# What a routine may ask for, by naming its parameters so:
#   r, program   the registers and the program
#   n, m         the rows of its own scope, and of its last operand's
#   out, a to d  where its result and its operands start in r
#   at, size     where its table starts in the program, and the table's size or the index of its choice
#   rows         where its scope's number of rows is kept in r
PARAMETERS = ("r", "program", "n", "m", "out", "a", "b", "c", "d", "at", "size", "rows")
# What a routine may give back, beside nothing: some row has a remark, some row must be decided in fractions, or there
# are more rows than a register holds.
REMARKED, UNDECIDED, NO_ROOM = 1, 2, 4

ROUTINES: dict[str, Any] = {}
CHOICES: dict[str, tuple[str, ...]] = {}
BY_ROW: set[str] = set()


def routine(name: str = "", choices: tuple[str, ...] = (), by_row: bool = False) -> Callable[[Function], Function]:
    """Makes a function the routine for the operation of its name.

    One that is `by_row` reads only its own row. A quote calls it for one row at a time, so that its loops compile away.
    """

    def register(function: Function) -> Function:
        own, compiled = name or function.__name__, inline(function)
        ROUTINES[own], CHOICES[own] = compiled, choices
        BY_ROW.update([own] if by_row else [])
        return compiled

    return register


def opcodes() -> dict[str, int]:
    """The routines that work by row come first."""
    return {name: number for number, name in enumerate(sorted(ROUTINES, key=lambda name: (name not in BY_ROW, name)))}


def _for_each_step(builder: Any, given: list[Any], call: Callable[[list[Any]], Any]) -> Any:
    """The loop ends on a mark in its last step. With a count, LLVM would unroll it, which slows the many short runs."""
    (base, stride, steps), word, entered = given[4:7], given[4].type, builder.block
    first, loop, done = builder.inttoptr(steps, ir.IntType(32).as_pointer()), *map(builder.append_basic_block, "ld")
    builder.branch(loop)
    builder.position_at_end(loop)
    step, earlier = builder.phi(first.type), builder.phi(word)
    fields = [builder.zext(builder.load(builder.gep(step, [word(index)])), word) for index in range(STEP_WIDTH)]
    starts = [builder.add(base, builder.mul(register, stride)) for register in fields[:5]]
    answers = builder.or_(earlier, call([*given[:4], *starts, *fields[5:7], given[-1]]))
    for held, at_first, later in ((step, first, builder.gep(step, [word(STEP_WIDTH)])), (earlier, word(0), answers)):
        held.add_incoming(at_first, entered)
        held.add_incoming(later, builder.block)
    builder.cbranch(builder.icmp_unsigned("==", fields[IS_LAST], word(0)), loop, done)
    builder.position_at_end(done)
    return answers


def caller(chosen: Callable[[str], bool]) -> Callable[..., int]:
    """A function that calls an opcode's routine, if it is among those chosen, for each step of a run.

    It is given the opcode and a tuple: r, program, n, m, where the registers start, their stride, the steps' address
    and rows.
    """

    @intrinsic  # type: ignore[untyped-decorator]
    def call_routine(typing: Any, opcode: Any, given: Any) -> Any:
        def call(context: Any, builder: Any, name: str, values: list[Any]) -> Any:
            wanted = [PARAMETERS.index(one) for one in inspect.signature(ROUTINES[name].py_func).parameters]
            function = typing.resolve_value_type(ROUTINES[name])
            kinds = tuple(given[index] if index < 2 else types.int64 for index in wanted)
            signature = function.get_call_type(typing, kinds, {})
            answer = context.get_function(function, signature)(builder, [values[index] for index in wanted])
            return ir.IntType(64)(0) if signature.return_type == types.none else answer

        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            unknown, done = builder.append_basic_block(), builder.append_basic_block()
            parameters = cgutils.unpack_tuple(builder, values[1])
            jump = builder.switch(values[0], unknown)
            with builder.goto_block(unknown):
                context.call_conv.return_user_exc(builder, RuntimeError, ("the program holds an unknown operation",))
            builder.position_at_end(done)
            result = builder.phi(values[0].type)
            for name, number in ((name, number) for name, number in opcodes().items() if chosen(name)):
                builder.position_at_end(builder.append_basic_block())
                jump.add_case(number, builder.block)
                answer = _for_each_step(builder, parameters, partial(call, context, builder, name))
                result.add_incoming(answer, builder.block)
                builder.branch(done)
            builder.position_at_end(done)
            return result

        return types.int64(types.int64, given), build

    return cast(Callable[..., int], call_routine)
