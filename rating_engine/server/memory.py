"""Giving a large plan's memory back to the system."""

import ctypes
import gc

from rating_engine.plan.checks.plans import forget_last_plan

LARGE_FILE_BYTES = 2**20  # a smaller plan is not worth the pause


def give_back_memory() -> None:
    forget_last_plan()
    gc.collect()  # an engine holds cycles, and a server at rest seldom makes a full collection
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps what is freed until it is asked
        trim(0)
