"""The one form of a result, which the command line, HTTP, OpenAPI and gRPC all follow.

A field added to Quote, Note, Reason, Refusal or Line reaches each of them. Only service.proto must be told as well.
"""

from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple, Self

from rating_engine.errors import PolicyError, Refusal
from rating_engine.results import QUOTE_FIELDS, Quote, record_fields
from rating_engine.worksheet import Line, Worksheet

Answer = Quote | Worksheet | PolicyError

# The type of each field, but for `outputs`, whose types are the plan's.
RESULT_FIELDS = QUOTE_FIELDS | {"worksheet": tuple[Line, ...], "refusals": tuple[Refusal, ...]}


class PlanId(NamedTuple):
    """Which plan gave an answer."""

    plan: str
    version: str
    content_hash: str

    @classmethod
    def of(cls, reply: Any) -> Self:
        return cls(reply.plan, reply.version, reply.content_hash)

    def __str__(self) -> str:
        return f"{self.plan} {self.version}".rstrip()


def result_fields(answer: Answer) -> dict[str, Any]:
    if isinstance(answer, PolicyError):
        return {"status": "invalid", "refusals": answer.refusals}
    return answer.result_fields()


def json_value(value: Any) -> Any:
    """For the values that JSON has no type for. An amount is a string, since most readers make a number a float."""
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.isoformat() if isinstance(value, date) else record_fields(value)
