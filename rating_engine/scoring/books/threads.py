"""Shares a book's rows among as many threads as there are cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

WORK_PER_THREAD = 400_000  # rows times operations; less does not repay waking one

T = TypeVar("T")


@cache
def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(os.environ.get("RATING_ENGINE_THREADS", cores)))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_threads(), "rating-engine")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def runs_of(rows: int, work_per_row: int) -> list[tuple[int, int]]:
    """Where each thread's rows start and stop. They start on whole bytes of a bitmap."""
    threads = max(1, min(_threads(), rows * work_per_row // WORK_PER_THREAD))
    return list(pairwise([*(rows * thread // threads // 8 * 8 for thread in range(threads)), rows]))


def side_by_side(work: Callable[..., T], arguments: Sequence[tuple[int, ...]]) -> list[T]:
    first, *rest = arguments
    others = [_pool().submit(work, *own) for own in rest]
    try:
        result = work(*first)
    finally:  # the other threads hold addresses into the book
        finished = [other.result() for other in others]
    return [result, *finished]
