"""Writes a policy as a protobuf Struct. It makes the bytes itself, since setting a Struct's fields is slow."""

import struct
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

from rating_engine.client.errors import ServiceError
from rating_engine.errors import PolicyError, Refusal
from rating_engine.plan.limits import MAX_INTEGER
from rating_engine.plan.values import has_lost_digits, is_missing, is_records, read_date, read_number, read_text

VERSION_OPTIONS = ("renewal", "version", "content_hash")  # a server refuses these inside a policy
MAX_DEPTH = 16  # of objects and lists, the policy itself included


_number = struct.Struct("<Bd").pack
_NULL, _FALSE, _TRUE, _NUMBER_TAG = b"\x08\x00", b"\x20\x00", b"\x20\x01", 0x11
_MEMBER, _KEY, _VALUE, _STRING, _STRUCT, _LIST = 1, 1, 2, 3, 5, 6  # field numbers


def too_deep() -> ServiceError:
    return ServiceError("INVALID_ARGUMENT", f"is nested more than {MAX_DEPTH} deep", "policy")


@lru_cache(4096)
def field_head(number: int, size: int) -> bytes:
    """The tag and length of a field, numbered below 16, that holds text, bytes or a message."""
    head = bytearray([number << 3 | 2])
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes((*head, size))


def delimited(number: int, content: bytes) -> bytes:
    return field_head(number, len(content)) + content


@lru_cache(4096)
def _entry_head(name: str, size: int) -> bytes:
    start = delimited(_KEY, name.encode()) + field_head(_VALUE, size)
    return field_head(_MEMBER, len(start) + size) + start


def write_policy(policy: Mapping[str, Any], depth: int = 1) -> bytes:
    """Writes each value so that the server reads it as an engine in this process would."""
    parts: list[bytes] = []
    for name, item in policy.items():
        try:
            value = _value(item, depth)
            parts += (_entry_head(name if isinstance(name, str) else str(name), len(value)), value)
        except UnicodeError:
            raise PolicyError([Refusal("wrong_type", ascii(name)[1:-1], "is not valid Unicode")]) from None
    return b"".join(parts)


def _value(item: Any, depth: int) -> bytes:
    if isinstance(item, str):
        return delimited(_STRING, item.encode())
    kind = type(item)
    if isinstance(item, float) or (kind is int and -MAX_INTEGER <= item <= MAX_INTEGER):
        return _number(_NUMBER_TAG, item)
    if kind is not dict and kind is not list:
        if kind.__name__ == "bool":
            return _TRUE if item else _FALSE
        if has_lost_digits(item):
            return b""  # unset, since as a double it could pass for a code that it is not
        if isinstance(item, Real | Decimal):
            with suppress(TypeError, ValueError):
                if isinstance(item, Integral) and MAX_INTEGER < abs(int(item)) < 10**40:
                    return _value(read_text(item), depth)  # a double would change its digits
                return _number(_NUMBER_TAG, read_number(item))
            return b""
        if is_missing(item):
            return _NULL
        if not (isinstance(item, Mapping | list | tuple) or is_records(item)):
            # What is neither a date nor a level stays unset, which the server refuses if the plan reads it.
            with suppress(ValueError):
                return _value(read_date(item).isoformat(), depth)
            with suppress(ValueError):
                return _value(read_text(item), depth)
            return b""
    if depth >= MAX_DEPTH:
        raise too_deep()
    if kind is not list and isinstance(item, dict | Mapping):
        return delimited(_STRUCT, write_policy(item, depth + 1))
    return delimited(_LIST, b"".join([delimited(_MEMBER, _value(member, depth + 1)) for member in item]))
