"""The supervisor's children: workers, which it starts, tells what to serve and stops, and readers of large plans."""

import multiprocessing
import signal
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from socket import socket
from typing import Any

from rating_engine.server import logs
from rating_engine.server.counts import Block
from rating_engine.server.memory import LARGE_FILE_BYTES
from rating_engine.server.plan_files import Content, read_content, read_heading
from rating_engine.server.settings import Settings

_SPAWN = multiprocessing.get_context("spawn")  # neither grpcio nor Polars survives a fork
_CONFIRM_SECONDS = 300  # a worker that takes longer is stuck, and must not go on with the old plans


def read_apart(path: Path) -> Content:
    """A large file is read by a process of its own, which takes the compiler and all its memory with it as it ends."""
    with suppress(OSError):
        if path.stat().st_size > LARGE_FILE_BYTES:
            return _read_in_child(path)
    return read_content(path)


def _read_in_child(path: Path) -> Content:
    answer, child_end = _SPAWN.Pipe(duplex=False)
    reader = _SPAWN.Process(target=_read, args=(path, child_end), daemon=True)
    with answer:
        with child_end:
            reader.start()
        try:
            content: Content = answer.recv()
        except EOFError:
            return Content(None, "could not be loaded: its reader was killed, perhaps for memory", *read_heading(path))
        finally:
            reader.kill()  # rather than wait while it frees its objects one by one
            reader.join()
    return content


def _read(path: Path, supervisor: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logs.start()
    supervisor.send(read_content(path))


def _work(*arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the supervisor acts on it
    from rating_engine.server.worker import work

    work(*arguments)


class WorkerProcess:
    def __init__(
        self, settings: Settings, counts: tuple[list[Block], int], http: socket | None, probe: socket | None
    ) -> None:
        self._pipe: Connection
        self._pipe, child_end = _SPAWN.Pipe()
        self.process = _SPAWN.Process(target=_work, args=(settings, counts, child_end, http, probe))
        self.process.start()
        child_end.close()
        self.started = False
        self._sent: object = None
        self._deadline: float | None = None  # for the confirmation of what was last sent

    def update(self, state: object) -> None:
        """Sends a new state once the last is confirmed. It never waits, so one worker's load delays no other."""
        with suppress(EOFError, OSError):  # the worker has died, which its exit code will show
            while self._pipe.poll():
                self.started, self._deadline = self._pipe.recv(), None
            if self._deadline and time.monotonic() > self._deadline:
                self.process.kill()
            elif not self._deadline and state != self._sent:
                self._sent, self._deadline = state, time.monotonic() + _CONFIRM_SECONDS
                self._pipe.send(state)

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
