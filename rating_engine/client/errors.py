"""Why a call failed, and how a gRPC status carries that."""

from collections.abc import Iterable
from typing import Any, cast

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from rating_engine.errors import PolicyError, RatingError, Refusal

DOMAIN = "rating.v1"
DETAILS_KEY = "grpc-status-details-bin"
INVALID_POLICY = "INVALID_POLICY"
REPLY_TOO_LARGE = "REPLY_TOO_LARGE"

# grpcio turns an error with over 8 KB of metadata into RESOURCE_EXHAUSTED. The message travels twice, once
# percent-encoded at up to three times its size, and the details grow by a third as base64.
_MESSAGE_BYTES = 500
_FIELD_BYTES = 200
_VIOLATIONS_BYTES = 2_800


class ServiceError(RatingError):
    """A call failed for some reason other than an invalid policy. `status` names a gRPC code, such as `NOT_FOUND`."""

    def __init__(self, status: str, message: str, field: str = "") -> None:
        super().__init__(status, message, field)
        self.status, self.message, self.field = status, message, field

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class ServedPolicyError(PolicyError):
    """A policy that a server refused. `quote_id` finds it in the server's journal, and is empty if there is none."""

    def __init__(self, refusals: Iterable[Refusal], quote_id: str = "") -> None:
        super().__init__(refusals)
        self.quote_id = quote_id


class ReplyTooLargeError(ServiceError):
    """The request is within the limits, but its reply is not. Its policies can be sent again in parts."""

    def __init__(self, message: str) -> None:
        super().__init__("RESOURCE_EXHAUSTED", message)
        self.args = (message,)


def bad_request(field: str, message: str) -> ServiceError:
    return ServiceError("INVALID_ARGUMENT", message, field)


def status_name(error: PolicyError | ServiceError) -> str:
    return error.status if isinstance(error, ServiceError) else "INVALID_ARGUMENT"


def to_status(error: PolicyError | ServiceError, plan: dict[str, str]) -> Any:
    """A google.rpc.Status that is small enough to arrive. `plan` names the version that refused, if one did."""
    name = status_name(error)
    status = status_pb2.Status(code=grpc.StatusCode[name].value[0], message=_clip(str(error), _MESSAGE_BYTES))
    reason = {PolicyError: INVALID_POLICY, ReplyTooLargeError: REPLY_TOO_LARGE}.get(type(error), name)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain=DOMAIN, metadata=plan))
    violations = error.refusals if isinstance(error, PolicyError) else [("", error.field, error.message)]
    request = error_details_pb2.BadRequest()
    for code, field, message in violations if name == "INVALID_ARGUMENT" else ():
        violation = request.FieldViolation(
            reason=code.upper(), field=_clip(field, _FIELD_BYTES), description=_clip(message, _MESSAGE_BYTES)
        )
        if request.ByteSize() + violation.ByteSize() > _VIOLATIONS_BYTES:
            break
        request.field_violations.append(violation)
    if request.field_violations:
        status.details.add().Pack(request)
    return status


def from_rpc_error(error: grpc.RpcError, target: str) -> PolicyError | ServiceError:
    status = rpc_status.from_call(error)
    if status is None:
        return ServiceError(error.code().name, f"{target}: {error.code().name}: {error.details()}")
    info, request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status.details:
        _ = detail.Unpack(info) or detail.Unpack(request)
    violations = request.field_violations
    if info.reason == INVALID_POLICY:
        refusals = (Refusal(cast(Any, each.reason.lower()), each.field, each.description) for each in violations)
        return ServedPolicyError(refusals, info.metadata.get("quote_id", ""))
    if info.reason == REPLY_TOO_LARGE:
        return ReplyTooLargeError(status.message)
    if violations:
        return bad_request(violations[0].field, violations[0].description)
    return ServiceError(error.code().name, status.message)


def _clip(text: str, size: int) -> str:
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= size else data[: size - 3].decode(errors="ignore") + "..."
