"""A forked process inherits Polars' thread pool without its threads, and would wait on it for ever."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rating_engine.errors import RatingError

_THREADS = Path("/proc/self/task")
_WORKER = re.compile(r"polars-[0-9]|async-executor|tokio-")
_FLAGS, _START_TIME = 9, 22
_FORKED_WITHOUT_EXEC = 0x40


def _workers(threads: Path) -> Iterator[Path]:
    for name in threads.glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            if _WORKER.match(name.read_text(errors="replace")):
                yield name.parent


def _pool_is_running() -> bool:
    # Where threads cannot be listed, assume that it is.
    return "polars" in sys.modules and (any(_workers(_THREADS)) or not _THREADS.exists())


def _stat(task: Path, field: int) -> int:
    """A field of Linux's `stat` file, numbered as in proc(5). The second is a name, which may hold spaces."""
    return int((task / "stat").read_bytes().rpartition(b")")[2].split()[field - 3])


def _was_forked_from_a_pool() -> bool:
    """For a fork that came before this module was imported, which only Linux can tell of."""
    with suppress(OSError):
        own = _THREADS.parent
        if "polars" in sys.modules and _stat(own, _FLAGS) & _FORKED_WITHOUT_EXEC and not _pool_is_running():
            parents = _workers(Path(f"/proc/{os.getppid()}/task"))
            return any(_stat(worker, _START_TIME) <= _stat(own, _START_TIME) for worker in parents)
    return False


def _before_fork() -> None:
    global _pool_was_running
    _pool_was_running = _pool_is_lost or _pool_is_running()


def _in_child() -> None:
    global _pool_is_lost
    _pool_is_lost = _pool_was_running


def refuse_if_forked() -> None:
    if _pool_is_lost:
        raise RatingError(
            "a book cannot be scored in a process that was forked after its parent scored one or used Polars, whose "
            'threads do not survive a fork; start the workers with multiprocessing.get_context("spawn")'
        )


_pool_was_running = _pool_is_lost = _was_forked_from_a_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
