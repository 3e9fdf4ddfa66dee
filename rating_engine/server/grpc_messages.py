"""Reads gRPC's requests and writes its answers."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message
from google.protobuf.struct_pb2 import Struct

from rating_engine.client.errors import ServiceError, bad_request
from rating_engine.client.policies import MAX_DEPTH, delimited, too_deep
from rating_engine.client.replies import write_fields
from rating_engine.generated import service_pb2 as pb
from rating_engine.result_schema import Answer, result_fields
from rating_engine.results import QUOTE_FIELDS, Quote
from rating_engine.scoring.kernel.jit import compiled
from rating_engine.server import wire

M = TypeVar("M", bound=Message)
Result = tuple[bytes, Mapping[str, Any]]  # the other fields of a QuoteResponse, and its outputs

_RESULTS_TAG = delimited(pb.QuoteBatchResponse.RESULTS_FIELD_NUMBER, b"")[0]
_QUOTE_ID = pb.QuoteResponse.QUOTE_ID_FIELD_NUMBER
_quote_fields = attrgetter(*QUOTE_FIELDS)


def _with_policies_as_bytes(kind: type[Message]) -> Any:
    """The same request, with each Struct left unread in a list. Protobuf reads a field that comes in parts as one."""
    file = descriptor_pb2.FileDescriptorProto(name="unread.proto", syntax="proto3")
    kind.DESCRIPTOR.CopyToProto(message := file.message_type.add())
    for field in message.field:
        if field.type_name == f".{Struct.DESCRIPTOR.full_name}":
            field.type, field.label = field.TYPE_BYTES, field.LABEL_REPEATED
            field.ClearField("type_name")
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(message.name))


QuoteRequest, QuoteBatchRequest, BreakdownRequest = map(
    _with_policies_as_bytes, (pb.QuoteRequest, pb.QuoteBatchRequest, pb.BreakdownRequest)
)


def parse(kind: type[M], data: bytes) -> M:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise _invalid(kind.__name__) from None


def _invalid(name: str) -> ServiceError:
    return bad_request("", f"the request is not a valid {name}, or is nested too deeply")


class Codec:
    def __init__(self) -> None:
        self._read, self._write = compiled(wire.read_struct, 0, 0, 0, 0, 0), compiled(wire.write_results, 0, 0, 0, 0)
        self._objects, self._names = id(wire.OBJECTS), [""] * wire.NAMES

    def read_policy(self, data: bytes, request: str) -> dict[str, Any]:
        policy: dict[str, Any] = {}
        ended = self._read(id(data), id(policy), self._objects, id(self._names), MAX_DEPTH)
        if ended == wire.IRREGULAR:
            try:
                struct = Struct.FromString(data)
            except DecodeError:
                raise _invalid(request) from None
            struct.DiscardUnknownFields()
            data, policy = struct.SerializeToString(), {}
            ended = self._read(id(data), id(policy), self._objects, id(self._names), MAX_DEPTH)
        if ended != wire.DONE:
            raise too_deep() if ended == wire.TOO_DEEP else _invalid(request)
        return policy

    def write_answer(self, answer: Answer, quote_id: str = "") -> bytes:
        """A QuoteResponse without its version. Protobuf messages that are joined are read as one."""
        return self._joined([_result(answer, quote_id)], 0)

    def write_answers(self, answers: Iterable[Answer], quote_ids: Iterable[str]) -> bytes:
        """The same for a QuoteBatchResponse."""
        return self._joined(list(map(_result, answers, quote_ids)), _RESULTS_TAG)

    def _joined(self, results: list[Result], tag: int) -> bytes:
        buffer = bytearray(448 * len(results))
        while (used := self._write(id(results), tag, id(buffer), self._objects)) == wire.NO_ROOM:
            buffer = bytearray(8 * len(buffer))
        if used < 0:
            raise ValueError("an output is not valid Unicode")
        return bytes(buffer[:used])


def _result(answer: Answer, quote_id: str) -> Result:
    if isinstance(answer, Quote) and not answer.reasons:  # a rule may give a reason for each item
        written, outputs = _remembered(_quote_fields(answer)), answer
    else:
        outputs = (fields := result_fields(answer)).pop("outputs", {})
        written = _written(fields)
    return written + delimited(_QUOTE_ID, quote_id.encode()) if quote_id else written, outputs


def _written(fields: dict[str, Any]) -> bytes:
    write_fields(fields, reply := pb.QuoteResponse())
    return reply.SerializeToString()


@lru_cache(256)
def _remembered(values: tuple[Any, ...]) -> bytes:
    """Many quotes have the same status and notes."""
    return _written(dict(zip(QUOTE_FIELDS, values, strict=True)))
