"""CPython's own calls, on objects that are known by their addresses. The GIL must be held."""

import ctypes
import sys
from datetime import date
from typing import Any

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numba.types import ExternalFunction, float64, int32, int64, void

from rating_engine.scoring.kernel.jit import inline
from rating_engine.scoring.kernel.machine import pair_at, read_i64

dict_get = ExternalFunction("PyDict_GetItem", int64(int64, int64))
dict_size = ExternalFunction("PyDict_Size", int64(int64))
list_get = ExternalFunction("PyList_GetItem", int64(int64, int64))
list_size = ExternalFunction("PyList_Size", int64(int64))
float_value = ExternalFunction("PyFloat_AsDouble", float64(int64))
int_value = ExternalFunction("PyLong_AsDouble", float64(int64))
new_dict = ExternalFunction("PyDict_New", int64())
new_float = ExternalFunction("PyFloat_FromDouble", int64(float64))
new_int = ExternalFunction("PyLong_FromLongLong", int64(int64))
keep = ExternalFunction("Py_IncRef", void(int64))
release = ExternalFunction("Py_DecRef", void(int64))  # of nothing, for the address 0
error_is_set = ExternalFunction("PyErr_Occurred", int64())
clear_error = ExternalFunction("PyErr_Clear", void())
_dict_set = ExternalFunction("PyDict_SetItem", int32(int64, int64, int64))
_call = ExternalFunction("PyObject_Vectorcall", int64(int64, int64, int64, int64))
_is_true = ExternalFunction("PyObject_IsTrue", int32(int64))
_TYPE_FIELD = object.__basicsize__ - 8  # an object's header ends with its type


def _objects_are_as_assumed() -> bool:
    """Whether `id` is an address, the type is where it is read from, and the GIL keeps objects from changing."""
    if sys.implementation.name != "cpython" or ctypes.sizeof(ctypes.c_void_p) != 8:
        return False
    samples = (1.5, np.float64(1), 2**40, "text", True, None, date.min, object())
    types_found = all(ctypes.c_void_p.from_address(id(one) + _TYPE_FIELD).value == id(type(one)) for one in samples)
    has_lock = getattr(sys, "_is_gil_enabled", lambda: True)()
    return types_found and has_lock


# Where this is false, Python reads every policy and every column of objects: slower, with the same results.
READS_OBJECTS = _objects_are_as_assumed()


@intrinsic  # type: ignore[untyped-decorator]
def raise_error(_: Any) -> Any:
    """Leaves the kernel with the error that is set, which may be a Ctrl-C that came during a call."""

    def build(context: Any, builder: Any, *_: Any) -> Any:
        with builder.if_then(cgutils.true_bit):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return void(), build


@inline
def type_of(value: int) -> int:
    return int(read_i64(value, _TYPE_FIELD))


@inline
def _called(function: int, first: int, second: int, count: int) -> int:
    if error_is_set():
        return 0
    keep(first)  # the caller may only have borrowed it
    answer = _call(function, pair_at(first, second), count, 0)
    release(first)
    return int(answer)


@inline
def call(function: int, value: int) -> int:
    """A new reference to the answer, or 0 if the function raised. The error stays set, for `raise_error`."""
    return _called(function, value, value, 1)


@inline
def call_with_two(function: int, first: int, second: int) -> int:
    return _called(function, first, second, 2)


@inline
def holds(test: int, value: int) -> bool:
    answer = call(test, value)
    truth = answer != 0 and _is_true(answer) == 1
    release(answer)
    return bool(truth)


@inline
def give(fields: int, key: int, value: int) -> bool:
    """Hands a new reference over to a dict. False if either could not be made."""
    is_set = fields != 0 and value != 0 and _dict_set(fields, key, value) == 0
    release(value)
    return bool(is_set)
