"""A worker's memory: what it never takes, what it keeps for the next message, and what it gives back."""

import ctypes
import gc
import sys
from importlib.abc import MetaPathFinder

from rating_engine.plan.checks.plans import forget_last_plan

LARGE_FILE_BYTES = 2**20  # a smaller plan is not worth the pause
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's names
_left_out = {"pandas", "scipy.linalg"}


class _Unused(MetaPathFinder):
    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname in _left_out:
            raise ModuleNotFoundError(f"a worker does without {fullname}", name=fullname)


def leave_out_unused_libraries() -> None:
    """PyArrow imports pandas if it can, and Numba imports SciPy's linear algebra. No price needs either."""
    sys.meta_path.insert(0, _Unused())


def allow_scipy() -> None:
    _left_out.discard("scipy.linalg")


def reuse_message_memory() -> None:
    """By default glibc hands a message's buffers back, and the system must clear their pages again for the next."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_MMAP_THRESHOLD, 5 * 2**20)
        set_option(_M_TRIM_THRESHOLD, 24 * 2**20)


def give_back_memory() -> None:
    forget_last_plan()
    gc.collect()  # an engine holds cycles, and a server at rest seldom makes a full collection
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps what is freed until it is asked
        trim(0)
