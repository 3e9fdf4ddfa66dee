"""One worker process: it loads the versions that the supervisor names, and answers over gRPC and HTTP."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from socket import socket

from rating_engine.errors import RatingError
from rating_engine.server import logs, metrics
from rating_engine.server.calls import CallTracker
from rating_engine.server.counts import Block, Counts
from rating_engine.server.grpc_server import GrpcServer
from rating_engine.server.http_app import HttpApp, ProbeApp
from rating_engine.server.http_server import HttpServer
from rating_engine.server.memory import leave_out_unused_libraries, reuse_message_memory
from rating_engine.server.security import Security
from rating_engine.server.service import Service, warm_libraries
from rating_engine.server.settings import Settings

_TICK_SECONDS = 0.1
_UPKEEP_SECONDS = 0.25
_SYNC_SECONDS = 1


def work(
    settings: Settings,
    counts: tuple[list[Block], int],
    supervisor: Connection,
    http: socket | None,
    probe: socket | None,
) -> None:
    logs.start()
    threading.excepthook = _thread_failed
    metrics.count_in(Counts(*counts))
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    # A quote that waits for the GIL behind a batch or a reload gets it after this long, instead of 5 ms.
    sys.setswitchinterval(0.00005)
    leave_out_unused_libraries()
    reuse_message_memory()
    status = 0
    try:
        _serve(settings, supervisor, http, probe, stopping)
    except (RatingError, OSError) as error:
        logs.log("error", "worker_failed", reason=str(error))
        status = 2
    except Exception as error:
        logs.log("error", "worker_failed", **logs.traceback_fields(error))
        status = 2
    logs.finish()
    os._exit(status)  # past the drain, a thread that is still busy must not keep the process alive


def _serve(
    settings: Settings, supervisor: Connection, http: socket | None, probe: socket | None, stopping: threading.Event
) -> None:
    service, security = Service(settings), Security(settings, strict=False)
    tracker = CallTracker(settings, security)
    warm_libraries()
    gc.freeze()  # later collections then skip the libraries; no plan is frozen, since it could never be let go
    if not _load_first_plans(service, supervisor, stopping):
        return
    grpc_server = GrpcServer(service, tracker, security)
    http_server = HttpServer(HttpApp(service, tracker), http, settings, security.http_context()) if http else None
    if probe:
        HttpServer(ProbeApp(service), probe, settings, None)  # it answers until the process ends
    _repeat(_UPKEEP_SECONDS, security.refresh, tracker.cancel_stalled)
    if service.journal:
        _repeat(_SYNC_SECONDS, service.journal.maintain)
    _confirm(supervisor)

    while not stopping.is_set():
        if supervisor.poll(_TICK_SECONDS):
            if not _install(service, supervisor):
                break
            _confirm(supervisor)
        service.versions.refresh()
        grpc_server.report_readiness()

    service.draining = True
    grpc_server.report_readiness()
    if http_server:
        http_server.stop()
    grpc_server.stop().wait(settings.drain_seconds + 1)
    if http_server:
        http_server.join()
    if service.journal:
        service.journal.maintain()


def _repeat(seconds: float, *tasks: Callable[[], None]) -> None:
    """On a thread of their own, so that they never wait for a plan to load."""

    def run() -> None:
        while True:
            time.sleep(seconds)
            for task in tasks:
                task()

    threading.Thread(target=run, name="upkeep", daemon=True).start()


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    """A worker that has lost a thread would seem ready and answer nothing, so it ends and is replaced."""
    logs.log("error", "worker_failed", **logs.traceback_fields(failure.exc_value or failure.exc_type()))
    logs.finish()
    os._exit(2)


def _load_first_plans(service: Service, supervisor: Connection, stopping: threading.Event) -> bool:
    """Follows the folder meanwhile, so that the first quote is not from a version that was withdrawn since."""
    installed = False
    while not stopping.is_set():
        if supervisor.poll(_TICK_SECONDS / 5):
            if not (installed := _install(service, supervisor)):
                break
            _confirm(supervisor, started=False)
        elif installed and not service.versions.loading:
            return True
        service.versions.refresh()
    return False


def _confirm(supervisor: Connection, started: bool = True) -> None:
    with suppress(OSError):  # the supervisor has exited; the next `_install` notices
        supervisor.send(started)


def _install(service: Service, supervisor: Connection) -> bool:
    """False if the supervisor has gone. A worker left behind would go on quoting old rates, so it stops."""
    try:
        state = supervisor.recv()
    except (EOFError, OSError):
        return False
    service.install(state)
    return True
