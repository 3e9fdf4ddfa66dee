"""HTTP, as a bare ASGI application: a framework's routing and validation would cost more than the quote."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cache, lru_cache, partial
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import quote

from rating_engine.client.client import is_loopback
from rating_engine.client.errors import ServiceError, bad_request, status_name
from rating_engine.result_schema import PlanId
from rating_engine.server.calls import INLINE_BYTES, MAX_REQUEST_ID, Call, CallTracker
from rating_engine.server.http_methods import JSON, Method, Request, encode, error_fields, route
from rating_engine.server.http_server import ABORT, ARRIVED
from rating_engine.server.lanes import Lane, OverloadError
from rating_engine.server.loading import StillLoading
from rating_engine.server.service import Service
from rating_engine.server.settings import SLOW_REQUEST_SECONDS

Scope = Mapping[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
Headers = tuple[tuple[bytes, bytes], ...]

_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "UNIMPLEMENTED": 405,
    "RESOURCE_EXHAUSTED": 413,
    "CANCELLED": 499,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
_STATUS_HEADERS: dict[int, Headers] = {401: ((b"www-authenticate", b"Bearer"),), 429: ((b"retry-after", b"1"),)}
_PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_PAGE_HEADERS = (
    (b"content-security-policy", b"default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
)


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes
    headers: Headers = ()
    lane: Lane | None = None  # whose memory it takes until it has gone


class ProbeApp:
    """Liveness and readiness, which need no token."""

    def __init__(self, service: Service) -> None:
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, content_type, body, more, lane = await self._reply(scope, receive)
        headers = [(b"content-type", content_type.encode()), (b"content-length", b"%d" % len(body)), *more]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        if lane is None or len(body) <= INLINE_BYTES:
            await send({"type": "http.response.body", "body": body})
            return
        with lane.waiting(partial(asyncio.get_running_loop().call_soon_threadsafe, scope[ABORT]), len(body)):
            await send({"type": "http.response.body", "body": body, "more_body": True})
            await send({"type": "http.response.body"})  # waits until the part before has gone

    async def _reply(self, scope: Scope, receive: Receive) -> Reply:
        return self._probe(scope["path"]) or Reply(404, "text/plain", b"not found\n")

    def _probe(self, path: str) -> Reply | None:
        if path == "/readyz" and not self._service.ready:
            return Reply(503, "text/plain", b"not ready\n")
        return Reply(200, "text/plain", b"ok\n") if path in ("/healthz", "/readyz") else None


class HttpApp(ProbeApp):
    def __init__(self, service: Service, tracker: CallTracker) -> None:
        super().__init__(service)
        self._tracker = tracker
        settings = service.settings
        # Against DNS rebinding: a web page can point its own host name at 127.0.0.1, and could then read the rates.
        self._local_names_only = not (settings.authenticates or settings.allow_insecure or settings.tls_cert)
        self._page = _read_page()

    async def _reply(self, scope: Scope, receive: Receive) -> Reply:
        path = scope["path"]
        if reply := self._probe(path) or self._page.get(path):
            return reply
        method, plan = route(path)
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id", b"")[:MAX_REQUEST_ID]
        echo: Headers = ((b"x-request-id", request_id),) if request_id else ()
        call = Call("http", method.name if method else "Unknown", request_id.decode("latin-1"), time.time())
        try:
            method = self._admit(call, method, scope["method"], headers)
            await asyncio.sleep(0)  # lets calls that arrived together all count against the limit before any runs
            reading = self._read_body(call.lane, headers, receive)
            request = Request(plan, scope["query_string"], await (reading if ARRIVED in scope else _in_time(reading)))
            body = await self._answer(method, call, request)
        except Exception as error:
            shown = self._tracker.fail(call, error)
            status = 429 if isinstance(shown, OverloadError) else _STATUSES[status_name(shown)]
            allowed = ((b"allow", method.verb.encode()),) if status == 405 and method else ()
            body = encode(call.error_fields | error_fields(shown))
            return Reply(status, JSON, body, echo + allowed + _STATUS_HEADERS.get(status, ()))
        self._tracker.finish(call)
        named: Headers = _plan_headers(call.plan, call.state) if call.plan and method.content_type != JSON else ()
        if named and call.quote_id:
            named += ((b"x-rating-quote-id", call.quote_id.encode()),)
        return Reply(200, method.content_type, body, echo + named, call.lane)

    async def _answer(self, method: Method, call: Call, request: Request) -> bytes:
        while True:
            try:
                if method.name == "Quote" and len(request.body) <= INLINE_BYTES:
                    return method.answer(self._service, call, request)
                answer = partial(method.answer, self._service, call, request)
                return await asyncio.wrap_future(call.lane.submit(call.method, len(request.body), answer))
            except StillLoading as waiting:
                await asyncio.shield(asyncio.wrap_future(waiting.loaded))  # other calls wait for the same load

    def _admit(self, call: Call, method: Method | None, verb: str, headers: dict[bytes, bytes]) -> Method:
        if self._local_names_only and not _is_local(headers.get(b"host", b"localhost")):
            message = "without authentication the server answers only to localhost; a proxy needs --allow-insecure"
            raise ServiceError("PERMISSION_DENIED", message)
        if method is None:
            raise ServiceError("NOT_FOUND", "there is nothing at this path; /openapi.json lists the calls")
        if verb != method.verb:
            raise ServiceError("UNIMPLEMENTED", f"this path takes {method.verb}")
        self._tracker.admit(call, headers.get(b"authorization", b"").decode("latin-1"))
        if (timeout := headers.get(b"x-timeout-ms")) is not None:
            if not (timeout.isdigit() and len(timeout) < 10):
                raise bad_request("X-Timeout-Ms", "must be a whole number of milliseconds")
            call.deadline = call.started + int(timeout) / 1000
        return method

    async def _read_body(self, lane: Lane, headers: dict[bytes, bytes], receive: Receive) -> bytes:
        limit = self._service.settings.max_message_bytes
        parts, size, declared = [], 0, int(headers.get(b"content-length", 0))
        try:
            while max(size, declared) <= limit:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ServiceError("CANCELLED", "the caller went away")
                parts.append(message["body"])
                size += len(parts[-1])
                lane.hold(len(parts[-1]))
                if size > INLINE_BYTES:
                    lane.check_room()
                if size <= limit and not message["more_body"]:
                    return b"".join(parts)
        finally:
            lane.hold(-size)
        raise ServiceError("RESOURCE_EXHAUSTED", f"the request is larger than the limit of {limit:,} bytes")


async def _in_time(reading: Awaitable[bytes]) -> bytes:
    """A timer costs as much as a quote, so only a request that is still on its way gets one."""
    try:
        async with asyncio.timeout(SLOW_REQUEST_SECONDS):
            return await reading
    except TimeoutError:
        raise ServiceError("DEADLINE_EXCEEDED", "the request took too long to arrive") from None


@lru_cache(16)
def _is_local(host: bytes) -> bool:
    name, _, port = host.decode("latin-1").rpartition(":")
    return is_loopback(name if port.isdigit() else host.decode("latin-1"))


@cache
def _plan_headers(plan: PlanId, state: str) -> Headers:
    names = (b"x-rating-plan", b"x-rating-version", b"x-rating-content-hash")
    named = tuple((name, quote(value).encode()) for name, value in zip(names, plan, strict=True))
    return (*named, (f"x-rating-{state}".encode(), b"true")) if state else named


def _read_page() -> dict[str, Reply]:
    page = {}
    for file in files("rating_engine.server").joinpath("page").iterdir():
        if content_type := _PAGE_TYPES.get(file.name.rpartition(".")[2]):
            reply = Reply(200, f"{content_type}; charset=utf-8", file.read_bytes(), _PAGE_HEADERS)
            page["/" + file.name.removesuffix("index.html")] = reply
    return page
