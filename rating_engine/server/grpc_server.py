"""rating.v1.RatingService, with standard health checks and reflection."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import repeat, starmap
from typing import Any, TypeVar

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2
from grpc_status import rpc_status

from rating_engine.client.books import with_arrow
from rating_engine.client.errors import bad_request, to_status
from rating_engine.errors import RatingError
from rating_engine.generated import service_pb2 as pb
from rating_engine.result_schema import PlanId
from rating_engine.server import answering, reflection
from rating_engine.server.calls import BULK_METHODS, INLINE_BYTES, Call, CallTracker, collect_reply, reply_fields
from rating_engine.server.grpc_messages import BreakdownRequest, Codec, QuoteBatchRequest, QuoteRequest, parse
from rating_engine.server.grpc_unary import Handler, UnaryLoop, unary_loop_works
from rating_engine.server.loading import StillLoading
from rating_engine.server.logs import log
from rating_engine.server.security import Security
from rating_engine.server.service import Chosen, Service

SERVICE = pb.DESCRIPTOR.services_by_name["RatingService"].full_name
_SPARE_THREADS = 8  # never taken by a stream, so that health checks are answered under any load

T = TypeVar("T")
Stream = Callable[[Call, Iterator[bytes]], Iterator[bytes]]


@lru_cache(256)
def _heading(plan: PlanId, state: str) -> bytes:
    return pb.QuoteResponse(**reply_fields(plan, state)).SerializeToString()


class GrpcMethods:
    """Each call from bytes to bytes."""

    def __init__(self, service: Service) -> None:
        self._service, self._codec = service, Codec()

    def quote(self, call: Call, data: bytes) -> bytes:
        request = parse(QuoteRequest, data)
        if not (parts := request.policy):
            raise bad_request("policy", "is missing")
        policy = self._codec.read_policy(parts[0] if len(parts) == 1 else b"".join(parts), "QuoteRequest")
        answer = answering.quote(self._service, call, request, policy, request.explain)
        return _heading(call.plan, call.state) + self._codec.write_answer(answer, call.quote_id)

    def quote_batch(self, call: Call, data: bytes) -> bytes:
        request = parse(QuoteBatchRequest, data)
        policies = map(self._codec.read_policy, request.policies, repeat("QuoteBatchRequest"))
        stints = answering.quote_batch(self._service, call, request, policies, len(request.policies), request.explain)
        results = collect_reply(starmap(self._codec.write_answers, stints))
        # Protobuf messages that are joined are read as one.
        return b"".join([pb.QuoteBatchResponse(**call.reply_fields).SerializeToString(), *results])

    def score(self, call: Call, messages: Iterator[bytes]) -> Iterator[bytes]:
        """The next request is read only once the last reply has gone, which holds back a caller that is not reading."""
        plan, first = None, b""
        for data in messages:
            request = parse(pb.ScoreRequest, data)
            arrow = request.arrow
            request.ClearField("arrow")
            if plan is None:
                plan, first, chosen = (
                    _once_loaded(partial(self._service.choose_for_book, call, request, arrow)),
                    request.SerializeToString(),
                    request,
                )
            elif request.SerializeToString() not in (b"", first):
                raise bad_request("plan", "a stream keeps the choices of its first request")
            answer = partial(self._score_message, call, chosen, plan, arrow)
            yield call.lane.submit(call.method, len(data), answer).result()

    def _score_message(self, call: Call, choice: pb.ScoreRequest, plan: Chosen, arrow: bytes) -> bytes:
        scored = answering.score(self._service, call, choice, plan, arrow, choice.explain)
        return with_arrow(pb.ScoreResponse(quote_id=call.quote_id, **call.reply_fields), scored)

    def breakdown(self, call: Call, data: bytes) -> bytes:
        request = parse(BreakdownRequest, data)
        policy, against = (
            self._codec.read_policy(b"".join(parts), "BreakdownRequest") if parts else None
            for parts in (request.policy, request.against)
        )
        if policy is None:
            raise bad_request("policy", "is missing")
        renewal = request.against_renewal if request.HasField("against_renewal") else None
        breakdown = self._service.breakdown(call, request, policy, against, renewal)
        return pb.BreakdownResponse(**call.reply_fields, **breakdown.to_dict()).SerializeToString()

    def describe(self, call: Call, data: bytes) -> bytes:
        description = self._service.describe(call, parse(pb.DescribePlanRequest, data))
        return pb.DescribePlanResponse(**description).SerializeToString()

    def list_plans(self, call: Call, data: bytes) -> bytes:
        return pb.ListPlansResponse(**self._service.list_plans()).SerializeToString()


def _reflect(call: Call, messages: Iterator[bytes]) -> Iterator[bytes]:
    servicer = reflection.servicer()
    requests = (parse(reflection_pb2.ServerReflectionRequest, data) for data in messages)
    return (reply.SerializeToString() for reply in servicer.ServerReflectionInfo(requests, None))


def _as_stream(handler: Handler, call: Call, messages: Iterator[bytes]) -> Iterator[bytes]:
    """A unary call through grpcio's public server. On the wire it is a stream of one message each way."""
    request = next(messages, None)
    if request is None:
        raise bad_request("", "the request did not arrive")
    answer = partial(handler, call, request)
    in_turn = len(request) > INLINE_BYTES or call.method in BULK_METHODS
    yield _once_loaded(lambda: call.lane.submit(call.method, len(request), answer).result() if in_turn else answer())


def _once_loaded(work: Callable[[], T]) -> T:
    """For a call with a thread of its own, on which it can wait for its version to load."""
    while True:
        try:
            return work()
        except StillLoading as waiting:
            waiting.loaded.result()


class _Health(health.HealthServicer):  # type: ignore[misc]
    """A watch never ends by itself, so it would hold every drain to its full length."""

    def __init__(self) -> None:
        super().__init__()
        self.watches: set[Any] = set()

    def Watch(self, request: Any, context: Any, send_response_callback: Any = None) -> Any:
        self.watches.add(context)
        if not context.add_callback(lambda: self.watches.discard(context)):
            self.watches.discard(context)
        return super().Watch(request, context, send_response_callback)


class GrpcServer:
    def __init__(self, service: Service, tracker: CallTracker, security: Security) -> None:
        settings = service.settings
        self._service, self._tracker = service, tracker
        options = [
            ("grpc.so_reuseport", int(settings.workers > 1)),
            ("grpc.max_receive_message_length", settings.max_message_bytes),
            # A client looks for new replicas only when it must connect again. Its calls in flight may finish.
            ("grpc.max_connection_age_ms", settings.max_connection_seconds * 1000),
            ("grpc.keepalive_time_ms", 120_000),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        ]
        has_loop = unary_loop_works(settings)
        places = settings.max_bulk_calls + (0 if has_loop else settings.max_calls)
        threads = ThreadPoolExecutor(places + _SPARE_THREADS, "grpc")
        self._server = grpc.server(threads, options=options)

        methods = GrpcMethods(service)
        unary = {
            "Quote": methods.quote,
            "QuoteBatch": methods.quote_batch,
            "Breakdown": methods.breakdown,
            "DescribePlan": methods.describe,
            "ListPlans": methods.list_plans,
        }
        self._unary = UnaryLoop(self._server, SERVICE, unary, tracker, settings, service.journal) if has_loop else None
        if not has_loop:
            log("warning", "slower_grpc", reason=f"quotes take the longer way through grpcio {grpc.__version__}")
            for name, handler in unary.items():
                self._add_stream(SERVICE, name, name, partial(_as_stream, handler))
        self._add_stream(SERVICE, "Score", "Score", methods.score)
        for name in reflection.NAMES:
            self._add_stream(name, "ServerReflectionInfo", "Reflection", _reflect)
        self._health = _Health()
        self._reporting = threading.Lock()
        self._reported: bool | None = None
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        self.report_readiness()

        address = settings.address(settings.port)
        try:
            if credentials := security.grpc_credentials():
                self._server.add_secure_port(address, credentials)
            else:
                self._server.add_insecure_port(address)
        except RuntimeError:
            raise RatingError(f"cannot listen on {address}") from None
        self._server.start()
        if self._unary:
            self._unary.start()

    def report_readiness(self) -> None:
        statuses = health_pb2.HealthCheckResponse
        with self._reporting:
            if (ready := self._service.ready) != self._reported:
                self._reported = ready
                for name in ("", SERVICE):
                    self._health.set(name, statuses.SERVING if ready else statuses.NOT_SERVING)

    def stop(self) -> threading.Event:
        for watch in self._health.watches.copy():
            watch.cancel()
        if self._unary:
            self._unary.close()
        return self._server.stop(self._service.settings.drain_seconds)

    def _add_stream(self, service: str, rpc: str, method: str, stream: Stream) -> None:
        def guarded(messages: Iterator[bytes], context: Any) -> Iterator[list[bytes]]:
            metadata, now = dict(context.invocation_metadata()), time.time()
            call = Call("grpc", method, metadata.get("x-request-id", ""), now, now + context.time_remaining())
            context.add_callback(partial(setattr, call, "abandoned", True))

            def arriving() -> Iterator[bytes]:
                while True:
                    with call.lane.waiting(context.cancel):
                        data = next(messages, None)
                    if data is None:
                        return
                    self._tracker.authenticate(metadata.get("authorization", ""))  # it may have been revoked
                    yield data

            try:
                self._tracker.admit(call, metadata.get("authorization", ""))
                for reply in stream(call, arriving()):
                    with call.lane.waiting(context.cancel, len(reply)):
                        # grpcio keeps what it is given until the next reply, so it is given a box to empty.
                        box = [reply]
                        del reply
                        yield box
            except (GeneratorExit, grpc.RpcError):
                self._tracker.finish(call, "CANCELLED")
            except Exception as error:
                shown = self._tracker.fail(call, error)
                context.abort_with_status(rpc_status.to_status(to_status(shown, call.error_fields)))
            else:
                self._tracker.finish(call)

        handler: Any = grpc.stream_stream_rpc_method_handler(guarded, response_serializer=list.pop)
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {rpc: handler})])
