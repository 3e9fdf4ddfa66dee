"""A plan's fields from the bytes of a protobuf file, with none of the parser's leniency."""

from collections.abc import MutableSequence
from typing import Any

from google.protobuf.message import DecodeError, Message
from google.protobuf.struct_pb2 import ListValue, Struct, Value
from google.protobuf.unknown_fields import UnknownFieldSet

from rating_engine.generated import plan_pb2
from rating_engine.plan.schema import FORMAT_VERSION


def read_binary(data: bytes) -> dict[str, Any]:
    """The fields of one whole Plan message. A ValueError says what else the file is."""
    try:
        ends = plan_pb2.PlanEnds.FromString(data)
        if len(ends.name) > 1 or len(ends.format_version) > 1:
            raise ValueError("holds more than one plan, joined end to end")
        if not ends.format_version:
            raise ValueError("is cut off, or is not a plan: a binary plan ends with its format_version")
        if ends.format_version[0] > FORMAT_VERSION:
            return {"format_version": ends.format_version[0]}
        return _fields(plan_pb2.Plan.FromString(data))
    except DecodeError:
        if data.lstrip().startswith(b"{"):
            raise ValueError("is not a binary plan; a JSON plan's name ends in .json") from None
        raise ValueError("is cut off, damaged or not a binary plan") from None


def _fields(message: Message) -> dict[str, Any]:
    """Unlike `MessageToDict`, this keeps every double as it is, and unknown fields to be reported."""
    unknown = UnknownFieldSet(message)
    fields: dict[str, Any] = {f"#{unknown[index].field_number}": None for index in range(min(len(unknown), 10))}
    if isinstance(message, plan_pb2.Levels):
        fields["values"] = ()  # required, but on the wire an empty list is no list
    for field, value in message.ListFields():
        if field.message_type is None:
            fields[field.name] = value[:] if isinstance(value, MutableSequence) else value
        elif field.message_type.GetOptions().map_entry:
            fields[field.name] = dict(sorted(value.items()))
        elif isinstance(value, Struct):
            fields[field.name] = _plain(value)
        else:
            fields[field.name] = _fields(value) if isinstance(value, Message) else [_fields(item) for item in value]
    return fields


def _plain(value: Any) -> Any:
    if isinstance(value, Struct):
        return {key: _plain(item) for key, item in sorted(value.fields.items())}
    if isinstance(value, ListValue):
        return [_plain(item) for item in value.values]
    if isinstance(value, Value):
        kind = value.WhichOneof("kind")
        return None if kind in (None, "null_value") else _plain(getattr(value, str(kind)))
    return value
