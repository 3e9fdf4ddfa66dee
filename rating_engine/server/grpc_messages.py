"""Reads gRPC's requests and writes its answers."""

from functools import lru_cache
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message
from google.protobuf.struct_pb2 import Struct

from rating_engine.client.errors import ServiceError, bad_request
from rating_engine.client.policies import MAX_DEPTH, too_deep
from rating_engine.client.replies import write_fields
from rating_engine.generated import service_pb2 as pb
from rating_engine.result_schema import Answer, result_fields
from rating_engine.results import Quote
from rating_engine.scoring.kernel.jit import compiled
from rating_engine.server import wire

M = TypeVar("M", bound=Message)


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
        self._read, self._write = compiled(wire.read_struct, 0, 0, 0, 0), compiled(wire.write_outputs, 0, 0, 0)
        self._objects = id(wire.OBJECTS)

    def read_policy(self, data: bytes, request: str) -> dict[str, Any]:
        policy: dict[str, Any] = {}
        ended = self._read(id(data), id(policy), self._objects, MAX_DEPTH)
        if ended == wire.IRREGULAR:
            try:
                struct = Struct.FromString(data)
            except DecodeError:
                raise _invalid(request) from None
            struct.DiscardUnknownFields()
            data, policy = struct.SerializeToString(), {}
            ended = self._read(id(data), id(policy), self._objects, MAX_DEPTH)
        if ended != wire.DONE:
            raise too_deep() if ended == wire.TOO_DEEP else _invalid(request)
        return policy

    def write_answer(self, answer: Answer) -> bytes:
        """A QuoteResponse without its version and id. Protobuf messages that are joined are read as one."""
        fields, buffer = result_fields(answer), bytearray(1024)
        outputs = fields.pop("outputs", {})
        while (used := self._write(id(outputs), id(buffer), self._objects)) == wire.NO_ROOM:
            buffer = bytearray(8 * len(buffer))
        if used < 0:
            raise ValueError("an output is not valid Unicode")
        del buffer[used:]
        is_common = isinstance(answer, Quote) and not answer.reasons  # a rule may give a reason for each item
        return (_remembered if is_common else _written)(*fields.items()) + buffer


def _written(*fields: tuple[str, Any]) -> bytes:
    write_fields(dict(fields), reply := pb.QuoteResponse())
    return reply.SerializeToString()


_remembered = lru_cache(256)(_written)  # many quotes have the same status and notes
