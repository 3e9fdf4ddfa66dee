"""Shares a book's rows among as many threads as there are cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

WORK_PER_THREAD = 400_000  # rows times operations; less does not repay waking one
PIECE_WORK = 1_000_000  # and less than this does not repay a call of the kernel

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


def threads_for(rows: int, work_per_row: int) -> int:
    return max(1, min(_threads(), rows * work_per_row // WORK_PER_THREAD))


def runs_of(rows: int, work_per_row: int) -> list[tuple[int, int]]:
    """Where each thread's rows start and stop. They start on whole bytes of a bitmap."""
    threads = threads_for(rows, work_per_row)
    return list(pairwise([*(rows * thread // threads // 8 * 8 for thread in range(threads)), rows]))


def pieces_of(rows: int, work_per_row: int, threads: int) -> Iterator[tuple[int, int]]:
    """Runs of rows for threads to take in turn. They get shorter, so that the threads end together."""
    starts, least = [0], PIECE_WORK // work_per_row + 1
    while starts[-1] < rows:
        left = rows - starts[-1]
        starts.append(starts[-1] + (left if threads == 1 else min(left, max(least, left // (2 * threads)))))
    return iter(list(pairwise(starts)))


def side_by_side(work: Callable[..., T], arguments: Sequence[tuple[int, ...]]) -> list[T]:
    first, *rest = arguments
    others = [_pool().submit(work, *own) for own in rest]
    try:
        result = work(*first)
    finally:  # the other threads hold addresses into the book
        finished = [other.result() for other in others]
    return [result, *finished]
