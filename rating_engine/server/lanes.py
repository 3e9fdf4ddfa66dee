"""Shares a worker between kinds of call, so that no kind can take the places, time or memory of another."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from rating_engine.client.errors import ServiceError
from rating_engine.server.settings import SLOW_REQUEST_SECONDS

T = TypeVar("T")
Cancel = Callable[[], object]
_NAP_SECONDS = _STINT_SECONDS = 0.0002
_RECENT_SECONDS = 1
_PAUSE_PER_SECOND = 2  # of work, so that a batch keeps a third of the time however many quotes there are
_LONGEST_PAUSE = 0.01


class OverloadError(ServiceError):
    """Too much is in flight. Unlike a request that is too large, this call may succeed if it is sent again."""

    def __init__(self, limit: str) -> None:
        super().__init__("RESOURCE_EXHAUSTED", f"the server is at its limit of {limit}")


def in_stints(items: Iterable[T], most: int) -> Iterator[list[T]]:
    """As many items at a time as are dealt with in a stint. While a batch gives way to quotes, that is one."""
    items, size, start = iter(items), 1, time.monotonic()
    while stint := list(islice(items, size)):
        yield stint
        before, start = start, time.monotonic()
        size = min(size + 1, most) if start - before < _STINT_SECONDS else max(size // 2, 1)


class GivingWay:
    """Keeps a batch out of the way of quotes. It runs at full speed when there are none."""

    def __init__(self, quotes: "Lane") -> None:
        self._quotes = quotes
        self._allowed = self._resumed = 0.0

    def __call__(self) -> None:
        quotes, now = self._quotes, time.monotonic()
        worked = now - self._resumed
        if not quotes.in_flight and (worked < _STINT_SECONDS or now - quotes.last_entry > _RECENT_SECONDS):
            return
        start, self._allowed = now, min(self._allowed + worked * _PAUSE_PER_SECOND, _LONGEST_PAUSE)
        if self._allowed <= 0:  # on a busy machine a nap can last far longer than was asked
            self._resumed = now
            return
        # A thread that is bringing in a quote may be waiting for this core, and would otherwise wait milliseconds.
        if worked >= _STINT_SECONDS:
            time.sleep(1e-6)
            now = time.monotonic()
        # A quote in flight would wait for the GIL at each step.
        while quotes.in_flight and now - start < self._allowed:
            time.sleep(_NAP_SECONDS)
            now = time.monotonic()
        self._allowed, self._resumed = self._allowed - (now - start), now


class Lane:
    """The places, threads and memory of one kind of call.

    Past a limit a call is refused at once, since a queue would only make it late. `max_bytes` is for the requests that
    wait for a thread and the replies that wait for their callers. Each method has `threads` of its own.
    """

    def __init__(self, description: str, places: int, threads: int, max_bytes: int) -> None:
        self._description, self._places, self._max_bytes = description, places, max_bytes
        self.in_flight = self._bytes = 0
        self.last_entry = 0.0
        self._lock = threading.Lock()
        self._pools = defaultdict[str, ThreadPoolExecutor](lambda: ThreadPoolExecutor(threads, description))
        self._waiting: dict[Cancel, tuple[float, int]] = {}  # since when, and the bytes held meanwhile

    def enter(self) -> None:
        with self._lock:
            if self.in_flight >= self._places:
                raise OverloadError(f"{self._places} {self._description} in flight")
            self.in_flight += 1
        self.last_entry = time.monotonic()

    def leave(self) -> None:
        with self._lock:
            self.in_flight -= 1

    def hold(self, size: int) -> None:
        with self._lock:
            self._bytes += size

    def check_room(self) -> None:
        if self._bytes > self._max_bytes:
            raise OverloadError(f"{self._max_bytes // 2**20} MiB for {self._description} in flight")

    def submit(self, method: str, request_bytes: int, answer: Callable[[], bytes]) -> Future[bytes]:
        def in_turn() -> bytes:
            self.hold(-request_bytes)
            self.check_room()  # the replies before it may not have been read
            return answer()

        self.check_room()
        self.hold(request_bytes)
        with self._lock:
            pool = self._pools[method]
        return pool.submit(in_turn)

    def start_waiting(self, cancel: Cancel, reply_bytes: int = 0) -> None:
        """Notes that a call waits for its caller to send or to read. `cancel` ends the call."""
        self.hold(reply_bytes)
        self._waiting[cancel] = time.monotonic(), reply_bytes

    def stop_waiting(self, cancel: Cancel) -> None:
        self.hold(-self._waiting.pop(cancel)[1])

    @contextmanager
    def waiting(self, cancel: Cancel, reply_bytes: int = 0) -> Iterator[None]:
        self.start_waiting(cancel, reply_bytes)
        try:
            yield
        finally:
            self.stop_waiting(cancel)

    def cancel_stalled(self) -> None:
        """A caller may be as slow as it likes, until others need what it holds."""
        if 2 * self.in_flight > self._places or 2 * self._bytes > self._max_bytes:
            for cancel, (since, _) in self._waiting.copy().items():
                if time.monotonic() - since > SLOW_REQUEST_SECONDS:
                    cancel()
