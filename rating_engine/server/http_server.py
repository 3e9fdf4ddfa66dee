"""Uvicorn on a thread of the worker, beside gRPC."""

import asyncio
import math
import re
import socket
import ssl
import threading
import time
from http import HTTPStatus
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from rating_engine.errors import RatingError
from rating_engine.server.settings import MAX_HEADER_BYTES, SLOW_REQUEST_SECONDS, Settings

ABORT = "rating.abort"  # in a request's scope, the function that drops its connection
ARRIVED = "rating.arrived"  # in the scope once the whole request is here
_H2C_OFFER = re.compile(rb"\r\nupgrade: *h2c(?=\r\n|$)", re.I)


class HttpServer:
    def __init__(self, app: Any, listener: socket.socket, settings: Settings, tls: ssl.SSLContext | None) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=_Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than a load balancer's usual 60 s, so that it never reuses a connection just as it is closed.
            timeout_keep_alive=75,
            limit_connection_max_age=settings.max_connection_seconds,
            timeout_graceful_shutdown=math.ceil(settings.drain_seconds),
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        self._server = _Server(config)
        listener.listen(config.backlog)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="http", daemon=True)
        self._thread.start()
        while not self._server.started:
            if not self._thread.is_alive():
                raise RatingError(f"cannot serve HTTP on {settings.address(listener.getsockname()[1])}")
            time.sleep(0.002)

    def stop(self) -> None:
        self._server.should_exit = True

    def join(self) -> None:
        self._thread.join()


class _HeadWithBody:
    """The transport of one reply. Uvicorn would send its head as a packet of its own, and wake the caller twice."""

    __slots__ = ("_head", "_transport")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.writelines((self._head, data))
            self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class _Protocol(HttpToolsProtocol):
    """Uvicorn limits neither the size of a request's headers nor the time that they take."""

    _timer: asyncio.TimerHandle | None = None
    _header_bytes = 0  # received since the parser last gave anything up

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_headers()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Java's HttpClient offers to upgrade every request to HTTP/2, and httptools drops the body of such a request.
        if b"h2c" in data and data.startswith((b"POST /", b"GET /")):
            head, gap, body = data.partition(b"\r\n\r\n")
            data = _H2C_OFFER.sub(b"", head) + gap + body
        while data and not self.transport.is_closing():
            room = MAX_HEADER_BYTES - self._header_bytes
            if not room:
                self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)
                return
            part, data = data[:room], data[room:]
            self._header_bytes += len(part)
            super().data_received(part)
        if self.cycle is None or self.cycle.response_complete:
            self._expect_headers()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        self._stop_timer()
        self.scope[ABORT] = self.transport.abort  # type: ignore[literal-required]
        super().on_headers_complete()
        if self.scope["method"] != "HEAD" and not self.expect_100_continue:  # a head that goes with no body
            self.cycle.transport = _HeadWithBody(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.scope[ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()

    def _expect_headers(self) -> None:
        if self._timer is None:
            self._timer = self.loop.call_later(SLOW_REQUEST_SECONDS, self._refuse, HTTPStatus.REQUEST_TIMEOUT)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _refuse(self, status: HTTPStatus) -> None:
        if not self.transport.is_closing():
            head = f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
            self.transport.write(head.encode())
            self.transport.close()


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Closing a kept-alive connection would lose a request on its way, so replies first ask callers to close."""
        for server in self.servers:
            server.close()
        if self.server_state.connections:
            await asyncio.sleep(0.3)  # until no worker listens, or callers would connect again only to be cut off
            self.config.timeout_lame_duck = 1
        await super().shutdown(sockets)
