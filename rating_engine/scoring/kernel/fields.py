"""Loads a policy's dict into the slots of a one-row block, through CPython's own calls. The GIL must be held.

It takes only what needs no reading: exact floats and ints, and values that the slot's own dict already knows.
"""

from datetime import date

import numpy as np
from numba.types import ExternalFunction, float64, int32, int64, void

from rating_engine.scoring.kernel import layout as at
from rating_engine.scoring.kernel.jit import Reals, U, Words, inline
from rating_engine.scoring.kernel.machine import read_i64

# The header holds these types' addresses. Exact types, since `bool` is an `int` and must not pass for a number.
TYPES = (float, np.float64, int, str, bool, type(None), date)
# A slot's instruction holds the addresses of its label and its dict, these flags, and the address of a function
# that tells whether all of a policy's names are known to be harmless.
LABEL, KNOWN, FLAGS, HARMLESS = at.A, at.B, at.C, at.D
NUMERIC, OPTIONAL, FIRST_VIEW, WHOLE = 1, 2, 4, 8

_get = ExternalFunction("PyDict_GetItem", int64(int64, int64))
_size = ExternalFunction("PyDict_Size", int64(int64))
_as_double = ExternalFunction("PyFloat_AsDouble", float64(int64))
_call = ExternalFunction("PyObject_CallOneArg", int64(int64, int64))
_is_true = ExternalFunction("PyObject_IsTrue", int32(int64))
_release = ExternalFunction("Py_DecRef", void(int64))
clear_error = ExternalFunction("PyErr_Clear", void())
_TYPE_FIELD = object.__basicsize__ - 8  # an object's header ends with its type


@inline
def type_of(value: int) -> int:
    return int(read_i64(value, _TYPE_FIELD))


@inline
def _holds(test: int, value: int) -> bool:
    answer = _call(test, value)
    if not answer:
        clear_error()
        return False
    truth = _is_true(answer)
    _release(answer)
    return bool(truth == 1)


@inline
def load_fields(program: Words, r: Reals, policy: int) -> bool:
    """False if Python must read the policy instead."""
    found, absent, slot = 0, False, at.HEADER + at.WIDTH
    for register in range(program[at.REGISTERS] + 1, program[at.REGISTERS] + 1 + program[at.SLOTS]):
        value, flags = _get(policy, program[U(slot + LABEL)]), program[U(slot + FLAGS)]
        if not value:
            if not flags & OPTIONAL:
                return False
            absent, value = True, program[at.NONE]
        elif flags & FIRST_VIEW:
            found += 1
        kind, types = type_of(value), at.TYPES
        if not (flags & NUMERIC and kind in (program[types], program[types + 1], program[types + 2])):
            hashable = kind in (program[types + 3], program[types + 4], program[types + 5], program[types + 6])
            value = _get(program[U(slot + KNOWN)], value) if hashable else 0
            if not value:
                return False
        r[U(register)] = number = _as_double(value)
        if number == -1 and kind == program[types + 2]:  # how an int too large for a double is reported
            clear_error()
            return False
        if flags & WHOLE and abs(number - np.rint(number)) > 0:
            return False
        slot += at.WIDTH
    if found == _size(policy) or not program[at.SLOTS]:
        return True
    # A stray field may be a misspelling of an absent input, or a second spelling of one that is there.
    return not absent and _holds(program[U(slot - at.WIDTH + HARMLESS)], policy)
