"""The parent process of `serve`. It alone reads the plan files, so that every worker holds the same versions."""

import os
import signal
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rating_engine.errors import RatingError
from rating_engine.plan.schema import Plan
from rating_engine.server import logs
from rating_engine.server.catalogue import Version
from rating_engine.server.counts import Block
from rating_engine.server.folder import PlanFolder
from rating_engine.server.journal import check_folder
from rating_engine.server.logs import log
from rating_engine.server.metrics import SupervisorState
from rating_engine.server.processes import WorkerProcess, stop_all
from rating_engine.server.security import Security
from rating_engine.server.settings import Settings

_TICK_SECONDS = 0.1
_EXIT_SECONDS = 5  # on top of the drain
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class _Stop(BaseException):
    """Raised by a signal handler, so that it interrupts even a slow load."""


def serve(settings: Settings) -> None:
    """Serves until SIGTERM or SIGINT, and then drains."""
    Security(settings)
    if settings.journal:
        check_folder(settings.journal)
    ports = [port for port in (settings.port, settings.http_port, settings.probe_port) if port]
    if len(set(ports)) < len(ports):
        raise RatingError("--port, --http-port and --probe-port must differ")
    with ExitStack() as stack:
        holder = stack.enter_context(reserve_port(settings, settings.port, shared=settings.workers > 1))
        http, probe = (
            None if port is None else stack.enter_context(reserve_port(settings, port))
            for port in (settings.http_port, settings.probe_port)
        )
        # Workers inherit this. gRPC's own lines are not JSON, and it writes one for each failed handshake.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        logs.start()
        stack.callback(logs.finish)
        Supervisor(replace(settings, port=holder.getsockname()[1]), http, probe).run()


def reserve_port(settings: Settings, port: int, *, shared: bool = False) -> socket.socket:
    """A socket that holds the port without listening, so that callers are turned away until a worker is ready.

    Several gRPC workers can share a port only with SO_REUSEPORT, which would also let a second server share it
    unnoticed. So the port is first tested with an exclusive listener. The socket returned makes that test fail for any
    server that starts later.
    """
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        with socket.create_server((settings.host, port), family=family) as test:
            address = test.getsockname()
        holder = socket.socket(family)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if shared:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind(address)
        if shared:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the host is unknown"
        raise RatingError(f"cannot listen on {settings.address(port)}: {reason}") from error
    return holder


def _verify(plan: Plan) -> None:
    from rating_engine.scoring.engine import load  # imported late, so that the workers start meanwhile

    load(plan).warm()


class Supervisor:
    def __init__(self, settings: Settings, http: socket.socket | None, probe: socket.socket | None) -> None:
        self._settings, self._sockets = settings, (http, probe)
        self._folder = PlanFolder(settings.plans, _verify)
        self._workers: list[WorkerProcess] = []
        self._restarts = 0
        self._counts = [Block.allocate() for _ in range(settings.workers)]
        self._stopping = False
        self._served: dict[str, Version] = {}
        self._reported: set[tuple[Any, ...]] = set()

    def run(self) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, self._stop)
        try:
            with suppress(_Stop):
                self._start()
                self._watch()
            log("info", "draining")
        finally:
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            for listener in filter(None, self._sockets):
                listener.close()
            stop_all(self._workers, self._settings.drain_seconds + _EXIT_SECONDS)
        log("info", "stopped")

    def _stop(self, *_: Any) -> None:
        if not self._stopping:
            self._stopping = True  # in case the exception is lost in a callback from compiled code
            raise _Stop

    def _start(self) -> None:
        settings, folder = self._settings, self._folder
        for index in range(settings.workers):
            self._workers.append(WorkerProcess(settings, (self._counts, index), *self._sockets))
        folder.scan()
        # Which of two conflicting files came first is not known now, and a guess could serve the wrong rates.
        if faults := folder.conflicts or (not folder.versions and folder.rejected):
            raise RatingError("\n".join(f"{path}: {fault}" for path, fault in faults.items()))
        if not self._send(self._workers, folder.versions):
            raise RatingError("a worker could not start; its log says why")
        self._report()
        http_port, probe_port = (each and each.getsockname()[1] for each in self._sockets)
        ports = {"port": settings.port, "http_port": http_port, "probe_port": probe_port}
        workers = [worker.process.pid for worker in self._workers]
        log("info", "serving", host=settings.host, **ports, tls=bool(settings.tls_cert), workers=workers)
        if not folder.versions:
            log("warning", "no_plans", reason="the server is not ready until a plan is published")

    def _watch(self) -> None:
        scanned = time.monotonic()
        while not self._stopping:
            time.sleep(min(_TICK_SECONDS, self._settings.reload_seconds or _TICK_SECONDS))
            self._replace_dead()
            if 0 < self._settings.reload_seconds <= time.monotonic() - scanned:
                if self._folder.scan():
                    self._reload()
                scanned = time.monotonic()

    def _reload(self) -> None:
        """Stages a new version in every worker before it is active in any, so that each knows every hash given out."""
        versions = self._folder.versions
        if staged := {key: each._replace(state="staged") for key, each in versions.items() if key not in self._served}:
            self._send(self._workers, self._served | staged)
        self._send(self._workers, versions)
        self._report()

    def _replace_dead(self) -> None:
        for index, dead in enumerate(self._workers):
            if (exit_code := dead.process.exitcode) is None:
                continue
            log("error", "worker_died", worker=dead.process.pid, exit_code=exit_code)
            self._restarts += 1
            self._workers[index] = worker = WorkerProcess(self._settings, (self._counts, index), *self._sockets)
            self._send([each for each in self._workers if each.process.is_alive()], self._served)
            if worker.process.is_alive():
                log("info", "worker_started", worker=worker.process.pid)
            else:
                time.sleep(1)

    def _send(self, workers: list[WorkerProcess], versions: dict[str, Version]) -> bool:
        state = SupervisorState(tuple(versions.values()), len(self._folder.rejected), self._restarts)
        for worker in workers:
            worker.send(state, self._folder.plans)
        confirmations = [worker.confirm() for worker in workers]
        return all(confirmations)

    def _report(self) -> None:
        """Logs each change once."""
        folder, reported = self._folder, set[tuple[Any, ...]]()
        for key, version in folder.versions.items():
            if self._served.get(key) != version:
                log("info", "plan_loaded" if version.state == "active" else "plan_withdrawn", **version.id._asdict())
            if version.state == "active" and not folder.paths_of(version):
                reported.add((key,))
                if (key,) not in self._reported:
                    reason = "it is served until the next restart; to roll it back, restore the file and use `withdraw`"
                    log("warning", "plan_file_gone", **version.id._asdict(), reason=reason)
        for path, fault in folder.rejected.items():
            reported.add(report := (path, folder.files[path].stamp, fault))
            if report not in self._reported:
                log("error", "plan_rejected", file=_text(path), reason=_text(fault)[:2_000])
        self._served, self._reported = dict(folder.versions), reported


def _text(name: Path | str) -> str:
    """A file's name need not be valid Unicode, and a log line must."""
    return str(name).encode(errors="replace").decode()
