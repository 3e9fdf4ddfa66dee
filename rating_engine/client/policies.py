"""A policy as a protobuf Struct, both ways."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from google.protobuf.struct_pb2 import NULL_VALUE, Struct, Value

from rating_engine.client.errors import ServiceError
from rating_engine.errors import PolicyError, Refusal
from rating_engine.plan.limits import MAX_INTEGER
from rating_engine.plan.values import is_missing, is_records, read_date, read_number, read_text

VERSION_OPTIONS = ("renewal", "version", "content_hash")  # a server refuses these inside a policy
MAX_DEPTH = 16  # of objects and lists, the policy itself included


class _Unset:
    """A Value with no kind set, which every input refuses. As null, it would silently take the input's default."""

    def __repr__(self) -> str:
        return "a Value with no kind set"


def too_deep() -> ServiceError:
    return ServiceError("INVALID_ARGUMENT", f"is nested more than {MAX_DEPTH} deep", "policy")


def read_policy(struct: Struct, depth: int = 1) -> dict[str, Any]:
    fields = struct.fields
    policy: dict[str, Any] = {}
    for name in fields:
        value = fields[name]
        # Most values are non-zero numbers or text, and reading those outright is cheaper than asking for the kind.
        policy[name] = value.number_value or value.string_value or _read_value(value, depth)
    return policy


def _read_value(value: Value, depth: int) -> Any:
    kind = value.WhichOneof("kind")
    if kind is None:
        return _Unset()
    if kind == "null_value":
        return None
    if kind not in ("struct_value", "list_value"):
        return getattr(value, kind)
    if depth >= MAX_DEPTH:
        raise too_deep()
    if kind == "struct_value":
        return read_policy(value.struct_value, depth + 1)
    return [_read_value(item, depth + 1) for item in value.list_value.values]


def write_policy(policy: Mapping[str, Any], struct: Struct, depth: int = 1) -> None:
    """Writes each value so that the server reads it as an engine in this process would."""
    struct.SetInParent()
    fields = struct.fields
    for name, item in policy.items():
        try:
            _write_value(item, fields[str(name)], depth)
        except UnicodeError:
            raise PolicyError([Refusal("wrong_type", ascii(name)[1:-1], "is not valid Unicode")]) from None


def _write_value(item: Any, value: Value, depth: int) -> None:
    if isinstance(item, str):
        value.string_value = item
    elif isinstance(item, float):
        value.number_value = item
    elif type(item).__name__ == "bool":
        value.bool_value = bool(item)
    elif isinstance(item, Integral) and MAX_INTEGER < abs(int(item)) < 10**40:
        value.string_value = read_text(item)  # a double would change its digits
    elif isinstance(item, Real | Decimal):
        value.number_value = read_number(item)
    elif is_missing(item):
        value.null_value = NULL_VALUE
    elif not (isinstance(item, Mapping | list | tuple) or is_records(item)):
        # Anything but a date stays unset, which the server refuses if the plan reads it.
        with suppress(ValueError):
            value.string_value = read_date(item).isoformat()
    elif depth >= MAX_DEPTH:
        raise too_deep()
    elif isinstance(item, Mapping):
        write_policy(item, value.struct_value, depth + 1)
    else:
        value.list_value.SetInParent()
        for member in item:
            _write_value(member, value.list_value.values.add(), depth + 1)
