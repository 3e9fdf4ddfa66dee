"""The parent process of `serve`. It alone watches the folder, so that every worker holds the same versions."""

import os
import signal
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from rating_engine.errors import RatingError
from rating_engine.server import logs
from rating_engine.server.counts import Block
from rating_engine.server.folder import PlanFolder
from rating_engine.server.journal import check_folder
from rating_engine.server.logs import log
from rating_engine.server.metrics import SupervisorState
from rating_engine.server.plan_files import valid_text
from rating_engine.server.precompiled import precompiled_kernel
from rating_engine.server.processes import WorkerProcess, read_apart, stop_all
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
        settings = replace(settings, port=holder.getsockname()[1])
        http, probe = (
            None if port is None else stack.enter_context(reserve_port(settings, port))
            for port in (settings.http_port, settings.probe_port)
        )
        if not _can_hold_ports(settings):
            if settings.workers > 1:
                raise RatingError("--workers above 1 needs Linux, which shares a port's connections among processes")
            holder.close()  # the worker binds the port alone, or fails to start
        # Workers inherit this. gRPC's own lines are not JSON, and it writes one for each failed handshake.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        stack.enter_context(precompiled_kernel())
        logs.start()
        stack.callback(logs.finish)
        Supervisor(settings, http, probe).run()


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


def _can_hold_ports(settings: Settings) -> bool:
    """Linux lets a worker bind a port that `reserve_port` holds. macOS and BSD refuse."""
    with reserve_port(settings, 0) as holder, socket.socket(holder.family) as worker:
        worker.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            worker.bind(holder.getsockname())
        except OSError:
            return False
    return True


class Supervisor:
    def __init__(self, settings: Settings, http: socket.socket | None, probe: socket.socket | None) -> None:
        self._settings, self._sockets = settings, (http, probe)
        self._folder = PlanFolder(settings.plans, read=read_apart)
        self._workers: list[WorkerProcess] = []
        self._restarts = 0
        self._counts = [Block.allocate() for _ in range(settings.workers)]
        self._scanned = time.monotonic()
        self._stopping = False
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
        while not all(worker.started for worker in self._workers):
            if not all(worker.process.is_alive() for worker in self._workers):
                raise RatingError("a worker could not start; its log says why")
            self._follow_folder()
            time.sleep(_TICK_SECONDS / 10)
        self._report()
        http_port, probe_port = (each and each.getsockname()[1] for each in self._sockets)
        ports = {"port": settings.port, "http_port": http_port, "probe_port": probe_port}
        workers = [worker.process.pid for worker in self._workers]
        log("info", "serving", host=settings.host, **ports, tls=bool(settings.tls_cert), workers=workers)
        if not folder.versions:
            log("warning", "no_plans", reason="the server is not ready until a plan is published")

    def _watch(self) -> None:
        while not self._stopping:
            time.sleep(min(_TICK_SECONDS, self._settings.reload_seconds or _TICK_SECONDS))
            self._replace_dead()
            self._follow_folder()

    def _follow_folder(self) -> None:
        if 0 < self._settings.reload_seconds <= time.monotonic() - self._scanned:
            if self._folder.scan(wait=False):
                self._report()
                self._send()
            self._scanned = time.monotonic()
        self._send()

    def _replace_dead(self) -> None:
        for index, dead in enumerate(self._workers):
            if (exit_code := dead.process.exitcode) is None:
                continue
            log("error", "worker_died", worker=dead.process.pid, exit_code=exit_code)
            self._restarts += 1
            if not dead.started:
                time.sleep(1)
            self._workers[index] = WorkerProcess(self._settings, (self._counts, index), *self._sockets)

    def _send(self) -> None:
        folder = self._folder
        versions, doubts = tuple(folder.versions.values()), tuple(folder.doubts.items())
        state = SupervisorState(versions, len(folder.rejected), self._restarts, doubts)
        for worker in self._workers:
            was_started = worker.started
            worker.update(state)
            if self._restarts and worker.started and not was_started:
                log("info", "worker_started", worker=worker.process.pid)

    def _report(self) -> None:
        """Logs each fault once."""
        folder, recorded = self._folder, self._folder.ledger.versions
        reports: dict[tuple[Any, ...], tuple[str, str, dict[str, Any]]] = {}
        for key, version in folder.versions.items():
            if key in recorded and not version.paths:
                fields = version.id._asdict() | {"reason": "publish it again to restore it"}
                reports[key, "gone"] = "error", "plan_file_gone", fields
            elif key not in recorded and folder.ledger.exists:
                fields = version.id._asdict() | {"reason": "no copy of it is kept until it is published"}
                reports[key, "unlisted"] = "warning", "plan_not_in_ledger", fields
        for path, fault in folder.rejected.items():
            stamp = folder.files[path].stamp if path in folder.files else ()
            reports[path, stamp, fault] = (
                "error",
                "plan_rejected",
                {"file": valid_text(path), "reason": valid_text(fault)[:2_000]},
            )
        for name, doubt in folder.doubts.items():
            reports[name, doubt] = "error", "version_unknown", {"plan": name[:100] or None, "reason": doubt}
        for report, (level, event, fields) in reports.items():
            if report not in self._reported:
                log(level, event, **fields)
        self._reported = set(reports)
