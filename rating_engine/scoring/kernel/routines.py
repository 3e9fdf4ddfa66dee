"""The register of routines, one for each operation, and the jump that calls one by its number."""

import inspect
from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.extending import intrinsic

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


def caller(chosen: Callable[[str], bool]) -> Callable[..., int]:
    """A function of an opcode and a tuple of the PARAMETERS, which calls that routine if it is among those chosen."""

    @intrinsic  # type: ignore[untyped-decorator]
    def call_routine(typing: Any, opcode: Any, given: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            unknown, done = builder.append_basic_block(), builder.append_basic_block()
            jump = builder.switch(values[0], unknown)
            with builder.goto_block(unknown):
                context.call_conv.return_user_exc(builder, RuntimeError, ("the program holds an unknown operation",))
            builder.position_at_end(done)
            result = builder.phi(values[0].type)
            for name, number in ((name, number) for name, number in opcodes().items() if chosen(name)):
                wanted = [PARAMETERS.index(one) for one in inspect.signature(ROUTINES[name].py_func).parameters]
                function = typing.resolve_value_type(ROUTINES[name])
                signature = function.get_call_type(typing, tuple(given[index] for index in wanted), {})
                builder.position_at_end(builder.append_basic_block())
                jump.add_case(number, builder.block)
                arguments = [builder.extract_value(values[1], index) for index in wanted]
                answer = context.get_function(function, signature)(builder, arguments)
                result.add_incoming(result.type(0) if signature.return_type == types.none else answer, builder.block)
                builder.branch(done)
            builder.position_at_end(done)
            return result

        return types.int64(types.int64, given), build

    return cast(Callable[..., int], call_routine)
