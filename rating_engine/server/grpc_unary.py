"""Unary gRPC calls, answered on the thread that receives them.

grpcio's own server hands each call to a pool thread and back twice, which costs several times what a quote does. This
loop takes the calls from a completion queue of its own, using the layer that grpcio's server is written on. That layer
is not public and may change in any release, so each worker first tries it, with `unary_loop_works`. Nothing else
imports it.
"""

import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import grpc

from rating_engine.client.errors import DETAILS_KEY, ServiceError, bad_request, to_status
from rating_engine.server.calls import BULK_METHODS, INLINE_BYTES, Call, CallTracker
from rating_engine.server.journal import Journal
from rating_engine.server.lanes import Cancel, Lane
from rating_engine.server.loading import StillLoading
from rating_engine.server.settings import SLOW_REQUEST_SECONDS, Settings

cygrpc: Any = sys.modules.get("grpc._cython.cygrpc")

Handler = Callable[[Call, bytes], bytes]
_SWEEP_SECONDS = 0.25
_HOLD_SECONDS = 0.001  # the longest that a reply waits for others to share its write to the journal
_TRIAL_SECONDS = 5


class _Method(NamedTuple):
    path: str
    name: str
    handler: Handler


class _Arriving(NamedTuple):
    """A call whose request is on its way."""

    rpc: Any
    call: Call
    handler: Handler


class _Leaving(NamedTuple):
    """A large reply that its caller has yet to read."""

    lane: Lane
    cancel: Cancel


class UnaryLoop:
    def __init__(
        self,
        server: grpc.Server,
        service: str,
        handlers: Mapping[str, Handler],
        tracker: CallTracker,
        settings: Settings,
        journal: Journal | None = None,
    ) -> None:
        """Call this before the server starts."""
        self._server = server._cy_server  # type: ignore[attr-defined]
        self._tracker, self._journal = tracker, journal
        self._queue = cygrpc.CompletionQueue()
        self._server.register_completion_queue(self._queue)
        self._methods = [_Method(f"/{service}/{name}", name, handler) for name, handler in handlers.items()]
        for method in self._methods:
            self._server.register_method(method.path)
        # gRPC hands over only calls that were requested. Requesting more than the limit lets us refuse the excess
        # at once, instead of leaving it in gRPC's queue.
        self._backlog = 2 * settings.max_calls + 64
        self._arriving: dict[Call, Any] = {}
        self._held: list[tuple[_Arriving, bytes]] = []  # replies, until these entries are in the journal
        self._unwritten: list[bytes] = []
        self._accepting = threading.Lock()
        self._open = True

    def start(self) -> None:
        """Call this after the server starts."""
        self.request_calls(self._backlog)
        threading.Thread(target=self._run, name="unary", daemon=True).start()

    def request_calls(self, count: int) -> None:
        for method in self._methods * count:
            self._request_call(method)

    def run_until(self, done: Callable[[], bool]) -> None:
        """Answers calls on this thread, for a few seconds at most."""
        deadline = time.time() + _TRIAL_SECONDS
        while not done() and (now := time.time()) < deadline:
            self._dispatch(self._queue.poll(now + 0.001))

    def close(self) -> None:
        """Call this before the server stops. The calls that have arrived are still answered."""
        with self._accepting:
            self._open = False

    def _request_call(self, method: _Method) -> None:
        with self._accepting:
            if self._open:
                self._server.request_registered_call(self._queue, self._queue, method.path, method)

    def _run(self) -> None:
        next_sweep = 0.0
        while True:
            if (now := time.time()) > next_sweep:
                self._cancel_stalled(now)
                next_sweep = now + _SWEEP_SECONDS
            self._dispatch(self._queue.poll(now + _SWEEP_SECONDS))
            if self._held:
                self._take_arrived(time.time() + _HOLD_SECONDS)
                self._release()

    def _take_arrived(self, until: float) -> None:
        """Deals with the events that are ready, and waits for none."""
        while self._arriving and time.time() < until:
            event = self._queue.poll(0)
            if event.completion_type == cygrpc.CompletionType.queue_timeout:
                return
            self._dispatch(event)

    def _release(self) -> None:
        """One write to the journal, and only then the replies."""
        assert self._journal
        held, lines, self._held, self._unwritten = self._held, self._unwritten, [], []
        try:
            self._journal.quotes.write(b"".join(lines))
        except ServiceError as error:
            for (rpc, call, _), _ in held:
                call.status = None
                self._refuse(rpc, call, error)
        else:
            for arrived, reply in held:
                self._send_reply(arrived, reply)

    def _dispatch(self, event: Any) -> None:
        tag = event.tag
        if type(tag) is _Arriving:
            del self._arriving[tag.call]
            request = event.batch_operations[0].message()
            if request and (len(request) > INLINE_BYTES or tag.call.method in BULK_METHODS):
                self._submit(tag, request)
            else:
                tag.call.unwritten = self._unwritten if self._journal and tag.call.method == "Quote" else None
                self._reply(tag, request, partial(_answer, tag, request))
        elif type(tag) is _Leaving:
            tag.lane.stop_waiting(tag.cancel)
        elif type(tag) is _Method and event.success:
            self._accept(event, tag)
            self._request_call(tag)

    def _accept(self, event: Any, method: _Method) -> None:
        metadata = dict(event.invocation_metadata)
        call = Call("grpc", method.name, metadata.get("x-request-id", ""), time.time(), event.call_details.deadline)
        try:
            self._tracker.admit(call, metadata.get("authorization", ""))
        except ServiceError as error:
            self._refuse(event.call, call, error)
            return
        self._arriving[call] = event.call
        receive = (cygrpc.ReceiveMessageOperation(0),)
        event.call.start_server_batch(receive, _Arriving(event.call, call, method.handler))

    def _submit(self, arrived: _Arriving, request: bytes) -> None:
        arrived.call.unwritten = None  # another thread writes its own entry
        try:
            future = arrived.call.lane.submit(arrived.call.method, len(request), partial(_answer, arrived, request))
        except ServiceError as error:
            self._refuse(arrived.rpc, arrived.call, error)
        else:
            future.add_done_callback(lambda done: self._reply(arrived, request, done.result))

    def _reply(self, arrived: _Arriving, request: bytes, answer: Callable[[], bytes]) -> None:
        rpc, call, _ = arrived
        try:
            reply = answer()
        except StillLoading as waiting:
            waiting.loaded.add_done_callback(lambda _: self._submit(arrived, request))
        except Exception as error:
            self._refuse(rpc, call, error)
        else:
            if call.unwritten is None:
                self._send_reply(arrived, reply)
            else:
                self._held.append((arrived, reply))

    def _send_reply(self, arrived: _Arriving, reply: bytes) -> None:
        rpc, call, _ = arrived
        self._tracker.finish(call)
        tag = None
        if len(reply) > INLINE_BYTES:
            cancel = partial(rpc.cancel, cygrpc.StatusCode.deadline_exceeded, "the reply was not read in time")
            tag = _Leaving(call.lane, cancel)
            tag.lane.start_waiting(cancel, len(reply))
        status = cygrpc.SendStatusFromServerOperation(None, 0, b"", 0)
        _send(rpc, cygrpc.SendMessageOperation(reply, 0), status, tag=tag)

    def _refuse(self, rpc: Any, call: Call, error: Exception) -> None:
        status = to_status(self._tracker.fail(call, error), call.error_fields)
        details = ((DETAILS_KEY, status.SerializeToString()),)
        _send(rpc, cygrpc.SendStatusFromServerOperation(details, status.code, status.message.encode(), 0))

    def _cancel_stalled(self, now: float) -> None:
        for call, rpc in self._arriving.items():
            if now - call.started > SLOW_REQUEST_SECONDS:
                call.deadline = 0
                rpc.cancel(cygrpc.StatusCode.deadline_exceeded, "the request took too long to arrive")


def _answer(arrived: _Arriving, request: bytes | None) -> bytes:
    if request is None:
        arrived.call.check_deadline()
        # If the caller cancelled, or the request was too large, the call has its status already.
        raise bad_request("", "the request did not arrive")
    return arrived.handler(arrived.call, request)


def _send(rpc: Any, *operations: Any, tag: _Leaving | None = None) -> None:
    opening, closing = cygrpc.SendInitialMetadataOperation(None, 0), cygrpc.ReceiveCloseOnServerOperation(0)
    rpc.start_server_batch((opening, *operations, closing), tag)


class _Untracked(CallTracker):
    """Keeps the trial's calls out of the log and the metrics."""

    def __init__(self) -> None:
        pass

    def admit(self, call: Call, authorization: str) -> None:
        call.caller = authorization

    def finish(self, call: Call, code: str = "OK") -> None:
        pass


def unary_loop_works(settings: Settings) -> bool:
    """Whether an answer and a refusal both come back whole from a loop that only echoes, on a loopback port."""

    def echo(call: Call, request: bytes) -> bytes:
        call.check_deadline()
        if request == b"refuse":
            raise ServiceError("NOT_FOUND", "refused")
        return request + str(call.caller).encode()

    server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.so_reuseport", 0)])
    try:
        loop = UnaryLoop(server, "Trial", {"Echo": echo}, _Untracked(), settings)
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        loop.request_calls(2)
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            method: Any = channel.unary_unary("/Trial/Echo")
            answer, refusal = (
                method.future(request, _TRIAL_SECONDS, [("authorization", "b")]) for request in (b"a", b"refuse")
            )
            loop.run_until(lambda: answer.done() and refusal.done())
            found = answer.result(), refusal.code(), refusal.details(), DETAILS_KEY in dict(refusal.trailing_metadata())
        loop.close()
        loop.run_until(server.stop(0).is_set)
    except Exception:
        server.stop(0)
        return False
    return found == (b"ab", grpc.StatusCode.NOT_FOUND, "refused", True)
