"""A forked process inherits Polars' thread pool without its threads, and would wait on it for ever."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from rating_engine.errors import RatingError

_THREADS = Path("/proc/self/task")
_WORKER = re.compile(r"polars-[0-9]|async-executor|tokio-")
_pool_was_running = _pool_is_lost = False


def _pool_is_running() -> bool:
    if "polars" not in sys.modules:
        return False
    for name in _THREADS.glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            if _WORKER.match(name.read_text(errors="replace")):
                return True
    return not _THREADS.exists()  # where threads cannot be listed, assume that it is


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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
