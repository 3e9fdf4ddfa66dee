"""What every call goes through, over gRPC or HTTP: authentication, the limits on calls in flight, logs and metrics."""

import threading
import time
from dataclasses import dataclass
from typing import Any

from rating_engine.client.errors import ServiceError, status_name
from rating_engine.errors import PolicyError
from rating_engine.result_schema import PlanId
from rating_engine.server import metrics
from rating_engine.server.logs import log, traceback_fields
from rating_engine.server.security import Security
from rating_engine.server.settings import Settings

BULK_METHODS = frozenset({"QuoteBatch", "Score", "Reflection"})
MAX_REQUEST_ID = 128
INLINE_BYTES = 16 * 1024  # a larger quote is answered on another thread, so as not to hold up those behind it


class OverloadError(ServiceError):
    """Too many calls are in flight. Unlike a request that is too large, this call may succeed if it is sent again."""


class Slots:
    """A limit on calls in flight. Past it a call is refused at once, since a queue would only make it late."""

    def __init__(self, limit: int, description: str) -> None:
        self._limit, self._description = limit, description
        self._taken = 0
        self._lock = threading.Lock()

    def take(self) -> None:
        with self._lock:
            if self._taken >= self._limit:
                raise OverloadError(
                    "RESOURCE_EXHAUSTED", f"the server is at its limit of {self._limit} {self._description}"
                )
            self._taken += 1

    def release(self) -> None:
        with self._lock:
            self._taken -= 1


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
    slots: Slots | None = None

    def check_deadline(self) -> None:
        if time.time() > self.deadline:
            raise ServiceError("DEADLINE_EXCEEDED", "the call's deadline has passed")

    @property
    def plan_fields(self) -> dict[str, Any]:
        return self.plan._asdict() if self.plan else {}

    @property
    def reply_fields(self) -> dict[str, Any]:
        return self.plan_fields | {self.state: True} if self.state else self.plan_fields


class CallTracker:
    def __init__(self, settings: Settings, security: Security) -> None:
        self._authenticate = security.authenticate
        self._log_calls = settings.log_calls
        self._calls = Slots(settings.max_calls, "calls in flight")
        # Books and batches have their own slots, so that they cannot crowd quotes out.
        self._slots = dict.fromkeys(BULK_METHODS, Slots(settings.max_bulk_calls, "batches and streams in flight"))
        self._slots["Metrics"] = Slots(8, "scrapes in flight")  # metrics must be readable under overload

    def admit(self, call: Call, authorization: str) -> None:
        self._authenticate(authorization)
        slots = self._slots.get(call.method, self._calls)
        slots.take()
        call.slots = slots

    def finish(self, call: Call, code: str = "OK") -> None:
        if call.slots:
            call.slots.release()
        seconds = max(time.time() - call.started, 0)
        metrics.count_call(call.protocol, call.method, code, seconds)
        if self._log_calls or code != "OK":
            plan, version, _ = call.plan or (None, None, None)
            log(
                "info" if code == "OK" else "warning",
                "call",
                request_id=call.request_id[:MAX_REQUEST_ID] or None,
                door=call.protocol,
                method=call.method,
                code=code,
                plan=plan,
                version=version,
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
        self.finish(call, status_name(shown))
        return shown
