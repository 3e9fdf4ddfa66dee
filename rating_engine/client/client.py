"""The Python client: a connection to a server, with each call of the rating service as a method."""

import ipaddress
import json
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, overload

import grpc

from rating_engine.client.errors import ReplyTooLargeError, ServiceError, from_rpc_error
from rating_engine.client.policies import delimited, write_policy
from rating_engine.client.replies import (
    PlanDescription,
    PlanVersion,
    ServedBreakdown,
    ServedQuote,
    read_breakdown,
    read_description,
    read_quote,
    read_result,
    read_version,
    read_worksheet,
)
from rating_engine.errors import PolicyError, RatingError
from rating_engine.generated import service_pb2 as pb
from rating_engine.generated.service_pb2_grpc import RatingServiceStub
from rating_engine.plan.values import read_date
from rating_engine.worksheet import Worksheet

Policy = Mapping[str, Any]
File = str | os.PathLike[str] | None
_SCORE = "/rating.v1.RatingService/Score"  # called without the stub, since its requests are bytes already
_ENVELOPE_BYTES = 1024  # room in a message for all but its policies
_WORKSHEETS_PER_CALL = 500  # a whole batch of them could outlast the call's deadline

# Pricing changes nothing, so a call that met a server going down is safe to send again. grpcio gives CANCELLED to a
# call that reaches a server just as it stops.
_WORTH_RESENDING = ("UNAVAILABLE", "CANCELLED")
_PAUSES = (0.01, 0.15, 0.5)  # seconds before each further try

T = TypeVar("T")


class Options(TypedDict, total=False):
    """Which version of the plan answers, and the id to log the call under."""

    version: str
    content_hash: str
    effective_date: date | str
    renewal: bool
    request_id: str


class Client:
    """A connection to `rating-engine serve` at `HOST:PORT`. It is safe to share between threads.

    TLS is on if `ca` or `cert` is given, or if a token would leave this machine; `tls` overrides that. `ca` is the
    file of trusted authorities, by default gRPC's own list. `timeout` is each call's deadline in seconds.
    An invalid policy raises PolicyError, and any other failure ServiceError.
    """

    def __init__(
        self,
        target: str,
        *,
        token: str | None = None,
        tls: bool | None = None,
        ca: File = None,
        cert: File = None,
        key: File = None,
        timeout: float | None = 10.0,
    ) -> None:
        self.target, self.timeout = target, timeout
        self._channel = _open_channel(target, bool(token), tls, ca, cert, key)
        self._stub = RatingServiceStub(self._channel)
        self._score: Any = self._channel.stream_stream(_SCORE, response_deserializer=pb.ScoreResponse.FromString)
        self._authorization = (("authorization", f"Bearer {token.strip()}"),) if token else ()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed.set()
        self._channel.close()

    def quote(self, policy: Policy, plan: str = "", **options: Unpack[Options]) -> ServedQuote:
        reply = self._quote(policy, plan, options, explain=False)
        return read_quote(reply, reply)

    def explain(self, policy: Policy, plan: str = "", **options: Unpack[Options]) -> Worksheet:
        reply = self._quote(policy, plan, options, explain=True)
        return read_worksheet(reply, reply)

    def breakdown(
        self,
        policy: Policy,
        plan: str = "",
        *,
        against: Policy | None = None,
        against_version: str = "",
        against_content_hash: str = "",
        against_renewal: bool | None = None,
        output: str = "",
        **options: Unpack[Options],
    ) -> ServedBreakdown:
        """As `Engine.breakdown`, with the `against_` options to choose the earlier version."""
        request = pb.BreakdownRequest(
            against_version=against_version,
            against_content_hash=against_content_hash,
            against_renewal=against_renewal,
            output=output,
            **_choice(plan, options),
        )
        request.MergeFromString(delimited(request.POLICY_FIELD_NUMBER, write_policy(policy)))
        if against is not None:
            request.MergeFromString(delimited(request.AGAINST_FIELD_NUMBER, write_policy(against)))
        return read_breakdown(self._call(self._stub.Breakdown, request, options))

    @overload
    def quote_batch(
        self, policies: Iterable[Policy], plan: str = "", *, explain: Literal[False] = False, **options: Unpack[Options]
    ) -> list[ServedQuote | PolicyError]: ...

    @overload
    def quote_batch(
        self, policies: Iterable[Policy], plan: str = "", *, explain: Literal[True], **options: Unpack[Options]
    ) -> list[Worksheet | PolicyError]: ...

    def quote_batch(
        self, policies: Iterable[Policy], plan: str = "", *, explain: bool = False, **options: Unpack[Options]
    ) -> list[Any]:
        """A quote (with `explain`, a worksheet) or an error for each policy.

        All come from one version, in as many calls as the server's limits need.
        """
        policies = list(policies)
        described, choice = self._pin(plan, options, lambda label: (policy.get(label) for policy in policies))
        choice["explain"] = explain

        def results(request: pb.QuoteBatchRequest) -> list[Any]:
            try:
                reply = self._call(self._stub.QuoteBatch, request, options)
            except ReplyTooLargeError:
                if not (half := len(request.policies) // 2):
                    raise
                halves = request.policies[:half], request.policies[half:]
                return [each for part in halves for each in results(pb.QuoteBatchRequest(policies=part, **choice))]
            return [read_result(result, reply, explain) for result in reply.results]

        limits = described.limits
        if explain:
            limits.max_batch_policies = min(limits.max_batch_policies, _WORKSHEETS_PER_CALL)
        return [each for request in _batches(policies, choice, limits) for each in results(request)]

    def score(
        self,
        frame: Any,
        plan: str = "",
        *,
        explain: bool = False,
        timeout: float | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """As `Engine.score`, all from one version. It has no deadline but `timeout`, since a book may be any size."""
        from rating_engine.client.books import column_values, score_remotely

        described, choice = self._pin(plan, options, lambda label: column_values(frame, label))
        request, metadata = pb.ScoreRequest(explain=explain, **choice), self._metadata(options)

        def exchange(seconds: float | None, requests: Iterator[bytes]) -> Iterator[bytes]:
            with self._translating():
                for reply in self._score(requests, timeout=seconds, metadata=metadata):
                    yield reply.arrow

        return self._resending(
            lambda seconds: score_remotely(frame, described, request, partial(exchange, seconds)), timeout
        )

    def describe(self, plan: str = "", **options: Unpack[Options]) -> PlanDescription:
        return read_description(self._pin(plan, options)[0])

    def plans(self) -> list[PlanVersion]:
        """Every version that the server holds."""
        return [read_version(each) for each in self._call(self._stub.ListPlans, pb.ListPlansRequest(), {}).plans]

    def _quote(self, policy: Policy, plan: str, options: Options, explain: bool) -> Any:
        request = pb.QuoteRequest(explain=explain, **_choice(plan, options))
        request.MergeFromString(delimited(request.POLICY_FIELD_NUMBER, write_policy(policy)))
        return self._call(self._stub.Quote, request, options)

    def _pin(
        self, plan: str, options: Options, sent: Callable[[str], Iterable[Any]] = lambda label: ()
    ) -> tuple[pb.DescribePlanResponse, dict[str, Any]]:
        """The chosen version, and a choice that keeps to it whatever is published meanwhile.

        `sent` gives the policies' values for an input. As on the server, the first term start that is covered chooses.
        """
        choice = _choice(plan, options)
        described = self._call(self._stub.DescribePlan, pb.DescribePlanRequest(**choice), options)
        if described.term_start and not any(map(choice.get, ("effective_date", "version", "content_hash"))):
            uncovered = date.min
            for day in _dates(sent(described.term_start)):
                try:
                    if day > uncovered:
                        return self._pin(plan, options | {"effective_date": day})
                except ServiceError as error:
                    if error.status != "NOT_FOUND":
                        raise
                    uncovered = day
        # Describing a dated plan without a date gives its latest version, but pricing must be refused.
        if options.get("effective_date") or not described.HasField("effective"):
            choice["content_hash"] = described.content_hash
        return described, choice

    def _call(self, method: Any, request: Any, options: Options) -> Any:
        metadata = self._metadata(options)

        def send(seconds: float | None) -> Any:
            with self._translating():
                return method(request, timeout=seconds, metadata=metadata)

        return self._resending(send, self.timeout)

    def _resending(self, send: Callable[[float | None], T], seconds: float | None) -> T:
        """`send` is given the seconds that are left, since all tries share one deadline."""
        for pause in _PAUSES:
            started = time.monotonic()
            try:
                return send(seconds)
            except ServiceError as error:
                if seconds is not None and (seconds := seconds - (time.monotonic() - started) - pause) <= 0:
                    raise
                if error.status not in _WORTH_RESENDING or self._closed.wait(pause):
                    raise
        return send(seconds)

    def _metadata(self, options: Options) -> tuple[tuple[str, str], ...]:
        return (*self._authorization, ("x-request-id", options.get("request_id") or uuid.uuid4().hex))

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise from_rpc_error(error, self.target) from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _open_channel(target: str, has_token: bool, tls: bool | None, ca: File, cert: File, key: File) -> grpc.Channel:
    local = is_loopback(target.rpartition(":")[0])
    if "://" in target and target.startswith("http"):
        raise RatingError(f"{target} is a URL; give the gRPC address as HOST:PORT")
    if (cert is None) != (key is None):
        raise RatingError("a client certificate needs both cert and key")
    options = [
        ("grpc.max_receive_message_length", -1),
        ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
        # gRPC's own retries give up on a request of over 256 KiB, and can abort the process on a stream of them.
        ("grpc.enable_retries", 0),
        # Workers share out connections, not calls, so each client keeps its own.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.enable_http_proxy", int(not local)),
    ]
    if tls is None:
        tls = bool(ca or cert or (has_token and not local))
    if not tls:
        return grpc.insecure_channel(target, options)
    files = (None if file is None else Path(file).read_bytes() for file in (ca, key, cert))
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(*files), options)


def _dates(values: Iterable[Any]) -> Iterator[date]:
    for value in values:
        with suppress(ValueError):
            yield read_date(value)


def _choice(plan: str, options: Options) -> dict[str, Any]:
    choice: dict[str, Any] = {"plan": plan, **options}
    choice.pop("request_id", None)
    if isinstance(day := choice.get("effective_date"), date):
        choice["effective_date"] = day.isoformat().removesuffix("T00:00:00")
    return choice


def _batches(
    policies: Iterable[Policy], choice: dict[str, Any], limits: pb.ServerLimits
) -> Iterator[pb.QuoteBatchRequest]:
    request, size = pb.QuoteBatchRequest(**choice), _ENVELOPE_BYTES
    for policy in policies:
        added = request.policies.add().MergeFromString(write_policy(policy)) + 5
        size += added
        count = len(request.policies)
        if count > limits.max_batch_policies or (size > limits.max_message_bytes and count > 1):
            following = pb.QuoteBatchRequest(policies=[request.policies.pop()], **choice)
            yield request
            request, size = following, _ENVELOPE_BYTES + added
    yield request
