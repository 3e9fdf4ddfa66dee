"""The life of one call, through either door: who may come in, how many at once, and the record that it leaves."""

import threading
import time
from dataclasses import dataclass
from typing import Any

from rating_engine.client.errors import ServiceError, status_name
from rating_engine.errors import PolicyError
from rating_engine.result_schema import PlanId
from rating_engine.server import metrics
from rating_engine.server.logs import log, whereabouts
from rating_engine.server.security import Security
from rating_engine.server.settings import Settings

BULK_METHODS = frozenset({"QuoteBatch", "Score", "Reflection"})
MAX_REQUEST_ID = 128
INLINE_BYTES = 16 * 1024  # a larger quote is answered on another thread, so as not to hold up those behind it


class OverloadError(ServiceError):
    """Unlike the other limits, this one passes, so the call is worth sending again."""


class Places:
    """A limit on calls in flight. Past it a call is refused at once, since a queue would only make it late."""

    def __init__(self, limit: int, of: str) -> None:
        self._limit, self._of = limit, of
        self._taken = 0
        self._lock = threading.Lock()

    def take(self) -> None:
        with self._lock:
            if self._taken >= self._limit:
                raise OverloadError("RESOURCE_EXHAUSTED", f"the server is at its limit of {self._limit} {self._of}")
            self._taken += 1

    def release(self) -> None:
        with self._lock:
            self._taken -= 1


@dataclass(slots=True, eq=False)
class Call:
    door: str
    method: str
    request_id: str
    started: float
    deadline: float = float("inf")  # both as time.time() gives them
    plan: PlanId | None = None
    policies: int = 0
    place: Places | None = None

    def check_deadline(self) -> None:
        if time.time() > self.deadline:
            raise ServiceError("DEADLINE_EXCEEDED", "the call's deadline has passed")

    @property
    def plan_fields(self) -> dict[str, Any]:
        return self.plan._asdict() if self.plan else {}


class Gate:
    def __init__(self, settings: Settings, security: Security) -> None:
        self._authenticate = security.authenticate
        self._log_calls = settings.log_calls
        self._calls = Places(settings.max_calls, "calls in flight")
        # Books and batches have their own places, so that they cannot crowd quotes out.
        self._places = dict.fromkeys(BULK_METHODS, Places(settings.max_bulk_calls, "batches and streams in flight"))
        self._places["Metrics"] = Places(8, "scrapes in flight")  # they matter most when the server is full

    def enter(self, call: Call, authorization: str) -> None:
        self._authenticate(authorization)
        places = self._places.get(call.method, self._calls)
        places.take()
        call.place = places

    def leave(self, call: Call, code: str = "OK") -> None:
        if call.place:
            call.place.release()
        seconds = max(time.time() - call.started, 0)
        metrics.count_call(call.door, call.method, code, seconds)
        if self._log_calls or code != "OK":
            plan, version, _ = call.plan or (None, None, None)
            log(
                "info" if code == "OK" else "warning",
                "call",
                request_id=call.request_id[:MAX_REQUEST_ID] or None,
                door=call.door,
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
            log("error", "internal_error", request_id=call.request_id[:MAX_REQUEST_ID], **whereabouts(error))
            shown = ServiceError("INTERNAL", "the server met an internal error, and has logged where")
        self.leave(call, status_name(shown))
        return shown
