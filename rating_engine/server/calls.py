"""What every call goes through, over gRPC or HTTP: authentication, the limits on calls in flight, logs and metrics."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from rating_engine.client.errors import ReplyTooLargeError, ServiceError, status_name
from rating_engine.errors import PolicyError
from rating_engine.result_schema import PlanId
from rating_engine.server import metrics
from rating_engine.server.lanes import GivingWay, Lane
from rating_engine.server.logs import log, traceback_fields
from rating_engine.server.security import Security
from rating_engine.server.settings import MAX_REPLY_BYTES, Settings

BULK_METHODS = frozenset({"QuoteBatch", "Score", "Breakdown", "Reflection"})
MAX_REQUEST_ID = 128
INLINE_BYTES = 16 * 1024  # a larger quote is answered on another thread, so as not to hold up those behind it


def check_reply_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        limit = MAX_REPLY_BYTES // 2**20
        raise ReplyTooLargeError(
            f"the reply would be larger than the limit of {limit} MiB; send fewer policies at once"
        )


def collect_reply(parts: Iterable[bytes]) -> list[bytes]:
    """Stops as soon as the reply is too large."""
    collected, size = [], 0
    for part in parts:
        check_reply_size(size := size + len(part))
        collected.append(part)
    return collected


def reply_fields(plan: PlanId, state: str) -> dict[str, Any]:
    return plan._asdict() | {state: True} if state else plan._asdict()


def id_field(quote_id: str) -> dict[str, Any]:
    return {"quote_id": quote_id} if quote_id else {}


@dataclass(slots=True, eq=False)
class Call:
    protocol: str
    method: str
    request_id: str
    started: float
    deadline: float = float("inf")  # both as time.time() gives them
    plan: PlanId | None = None
    state: str = ""  # the version's, if it is withdrawn or a candidate
    policies: int = 0
    admitted: bool = False
    abandoned: bool = False
    lane: Lane = field(init=False, repr=False)  # once it is admitted
    give_way: Callable[[], None] = lambda: None  # for long work to call between policies
    caller: str | None = None  # the name of its token
    status: str | None = None  # of a single quote
    quote_id: str = ""  # in the journal, of the latest answer
    unwritten: list[bytes] | None = None  # if set, it takes a quote's journal entry, to be written before the reply

    def check_deadline(self) -> None:
        if time.time() > self.deadline:
            raise ServiceError("DEADLINE_EXCEEDED", "the call's deadline has passed")
        if self.abandoned:
            raise ServiceError("CANCELLED", "the caller went away")

    @property
    def plan_fields(self) -> dict[str, Any]:
        return self.plan._asdict() if self.plan else {}

    @property
    def reply_fields(self) -> dict[str, Any]:
        return reply_fields(self.plan, self.state) if self.plan else {}

    @property
    def error_fields(self) -> dict[str, Any]:
        """An invalid policy is an answer, and so has an id."""
        return self.plan_fields | (id_field(self.quote_id) if self.status == "invalid" else {})


class CallTracker:
    def __init__(self, settings: Settings, security: Security) -> None:
        self.authenticate = security.authenticate
        self._log_calls = settings.log_calls
        self._quotes = Lane("calls", settings.max_calls, 2, 128 * 2**20)
        # Only one batch and one Score message at a time need working memory, or compete with quotes for the GIL.
        self._bulk = Lane("batches and streams", settings.max_bulk_calls, 1, 256 * 2**20)
        self._give_way = GivingWay(self._quotes)
        self._scrapes = Lane("scrapes", 8, 1, 32 * 2**20)  # metrics must be readable under overload
        self._lanes = dict.fromkeys(BULK_METHODS, self._bulk) | {"Metrics": self._scrapes}

    def cancel_stalled(self) -> None:
        for lane in (self._quotes, self._bulk, self._scrapes):
            lane.cancel_stalled()

    def admit(self, call: Call, authorization: str) -> None:
        call.caller = self.authenticate(authorization)
        call.lane = self._lanes.get(call.method, self._quotes)
        call.lane.enter()
        call.admitted = True
        if call.lane is self._bulk:
            call.give_way = self._give_way

    def finish(self, call: Call, code: str = "OK") -> None:
        if call.admitted:
            call.lane.leave()
        seconds = max(time.time() - call.started, 0)
        metrics.count_call(call.protocol, call.method, code, seconds)
        if self._log_calls or code != "OK":
            plan, version, content_hash = call.plan or (None, None, None)
            log(
                "info" if code == "OK" else "warning",
                "call",
                request_id=call.request_id[:MAX_REQUEST_ID] or None,
                caller=call.caller,
                door=call.protocol,
                method=call.method,
                code=code,
                plan=plan,
                version=version,
                content_hash=content_hash,
                status=call.status,
                quote_id=call.quote_id if call.status and call.quote_id else None,
                policies=call.policies,
                microseconds=int(seconds * 1e6),
            )

    def fail(self, call: Call, error: Exception) -> PolicyError | ServiceError:
        """Ends a call that raised, and gives the error that its caller may see."""
        if isinstance(error, PolicyError | ServiceError):
            shown = error
        else:
            log("error", "internal_error", request_id=call.request_id[:MAX_REQUEST_ID], **traceback_fields(error))
            shown = ServiceError("INTERNAL", "the server met an internal error, and has logged where")
        # The frames hold the request and half a reply, in a cycle that would wait for the garbage collector.
        error.__traceback__ = None
        self.finish(call, status_name(shown))
        return shown
