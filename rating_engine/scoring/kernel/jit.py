"""How kernel functions are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from rating_engine.scoring import numbers

Function = TypeVar("Function", bound=Callable[..., Any])
U: Callable[[Any], int] = cast(Any, np.uint64)
signed: Callable[[Any], int] = cast(Any, np.int64)

# Nothing in the kernel allocates, so it can do without reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Numba's cache notices edits to a function's own file only, so entries are named for every file that it reads.
_FILES = [*sorted(Path(__file__).parent.glob("*.py")), Path(numbers.__file__)]
_SOURCES = b"".join(path.read_bytes() for path in _FILES)
_EDITION = hashlib.sha256(_SOURCES + bytes(bool(numba.config.BOUNDSCHECK))).hexdigest()[:12]


def inner(function: Function) -> Function:
    """A function that only the kernel calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A small function that must melt into its caller's loop."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def pasted(function: Function) -> Function:
    """A large function that is compiled only as part of its caller, which saves optimizing it twice."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def entry(*, nogil: bool = False) -> Callable[[Function], Function]:
    """A function that Python calls, cached on disk."""

    def compile_on_first_use(function: Function) -> Function:
        function.__qualname__ += f"_{_EDITION}"
        try:
            return cast(Function, numba.njit(cache=True, nogil=nogil, **_OPTIONS)(function))
        except RuntimeError:  # no folder is writable: compile in each process instead
            return cast(Function, numba.njit(nogil=nogil, **_OPTIONS)(function))

    return compile_on_first_use


def compiled(function: Function, *examples: Any) -> Function:
    """An entry's machine code for arguments of just these types."""
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, examples))))


@cache
def _announce() -> None:
    logging.getLogger("rating_engine").warning("Compiling the scoring kernel. This takes some seconds, once.")


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
