"""Timing and reporting that the benchmarks share."""

import time
from collections.abc import Callable, Mapping
from typing import Any


def race(runners: Mapping[str, Callable[[], Any]], rounds: int = 3, seconds: float = 0.15) -> dict[str, float]:
    """Each runner's best time. They take turns, so that a slow spell of the machine falls on all alike."""
    best = dict.fromkeys(runners, float("inf"))
    for _ in range(rounds):
        for name, runner in runners.items():
            # One that is far behind is not worth waiting for again.
            stop = time.perf_counter() + seconds
            while not 2 < best[name] < float("inf"):
                start = time.perf_counter()
                runner()
                end = time.perf_counter()
                best[name] = min(best[name], end - start)
                if end > stop:
                    break
    return best


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
