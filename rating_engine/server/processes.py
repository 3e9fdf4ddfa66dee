"""Starting worker processes, sending them plans and stopping them."""

import multiprocessing
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from socket import socket
from typing import Any

from rating_engine.plan.schema import Plan
from rating_engine.server.counts import Block
from rating_engine.server.settings import Settings

_LOAD_SECONDS = 300  # a worker that takes longer is stuck, and must not go on with the old plans


def _work(*arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the supervisor acts on it
    from rating_engine.server.worker import work

    work(*arguments)


class WorkerProcess:
    def __init__(
        self, settings: Settings, counts: tuple[list[Block], int], http: socket | None, probe: socket | None
    ) -> None:
        context = multiprocessing.get_context("spawn")  # neither grpcio nor Polars survives a fork
        self._pipe: Connection
        self._pipe, child_end = context.Pipe()
        self.process = context.Process(target=_work, args=(settings, counts, child_end, http, probe))
        self.process.start()
        child_end.close()
        self._sent_hashes: set[str] = set()

    def send(self, state: object, plans: Mapping[str, Plan]) -> None:
        new = {key: plan for key, plan in plans.items() if key not in self._sent_hashes}
        self._sent_hashes.update(new)
        with suppress(OSError):  # the worker has died; `confirm` reports that
            self._pipe.send((state, new))

    def confirm(self) -> bool:
        """Waits until the worker serves what it was last sent."""
        with suppress(EOFError, OSError):
            if self._pipe.poll(_LOAD_SECONDS):
                return bool(self._pipe.recv())
            self.process.kill()
        self.process.join()
        return False

    def stop(self) -> None:
        self._pipe.close()  # frees a worker that is waiting for the rest of a message
        self.process.terminate()


def stop_all(workers: list[WorkerProcess], seconds: float) -> None:
    for worker in workers:
        worker.stop()
    deadline = time.monotonic() + seconds
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()
        worker.process.join()
