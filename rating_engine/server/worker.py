"""One worker process: it loads the versions that the supervisor names, and answers over gRPC and HTTP."""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from socket import socket

from rating_engine.errors import RatingError
from rating_engine.server import logs
from rating_engine.server.calls import CallTracker
from rating_engine.server.grpc_server import GrpcServer
from rating_engine.server.http_app import HttpApp, ProbeApp
from rating_engine.server.http_server import HttpServer
from rating_engine.server.security import Security
from rating_engine.server.service import Service, warm_libraries
from rating_engine.server.settings import Settings

_TICK_SECONDS = 0.1
_TICKS_PER_REFRESH = 10


def work(settings: Settings, supervisor: Connection, http: socket | None, probe: socket | None) -> None:
    logs.start()
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    # A quote that waits for the GIL behind a batch or a reload gets it after this long, instead of 5 ms.
    sys.setswitchinterval(0.0005)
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
    service, security = Service(settings), Security(settings)
    tracker = CallTracker(settings, security)
    warm_libraries()
    gc.freeze()  # later collections then skip the libraries; no plan is frozen, since it could never be let go
    if not _load_first_plans(service, supervisor, stopping):
        return
    grpc_server = GrpcServer(service, tracker, security)
    http_server = HttpServer(HttpApp(service, tracker), http, settings, security.http_context()) if http else None
    if probe:
        HttpServer(ProbeApp(service), probe, settings, None)  # it answers until the process ends
    _confirm(supervisor)

    ticks, ready = 0, service.ready
    while not stopping.is_set():
        if supervisor.poll(_TICK_SECONDS):
            if not _install(service, supervisor):
                break
            _confirm(supervisor)
        service.versions.refresh()
        if service.ready != ready:
            ready = service.ready
            grpc_server.report_readiness()
        if (ticks := ticks + 1) % _TICKS_PER_REFRESH == 0:
            security.refresh()

    service.draining = True
    grpc_server.report_readiness()
    if http_server:
        http_server.stop()
    grpc_server.stop().wait(settings.drain_seconds + 1)
    if http_server:
        http_server.join()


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
