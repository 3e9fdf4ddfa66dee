"""The content hash. docs/plan-format.md defines the encoding, which no release may change."""

import hashlib
import struct
from collections.abc import Iterator
from typing import Any

_END_OF_TEXT = b"\xff"  # never a part of UTF-8
_CONSTANTS = {None: b"n", True: b"t", False: b"f"}


def digest(document: dict[str, Any]) -> str:
    return hashlib.sha256(b"".join(_encode(document))).hexdigest()


def _encode(value: Any) -> Iterator[bytes]:
    if isinstance(value, str):
        yield b"s" + value.encode() + _END_OF_TEXT
    elif value is None or isinstance(value, bool):
        yield _CONSTANTS[value]
    elif isinstance(value, int | float):
        yield struct.pack(">cd", b"d", value)
    elif isinstance(value, dict):
        yield b"{"
        for key in sorted(value):
            yield from _encode(key)
            yield from _encode(value[key])
        yield b"}"
    else:
        yield from _encode_list(value)


def _encode_list(items: list[Any] | tuple[Any, ...]) -> Iterator[bytes]:
    kinds = set(map(type, items))
    if kinds and kinds <= {int, float}:
        yield struct.pack(f">cI{len(items)}d", b"D", len(items), *items)
        return
    yield b"["
    if kinds == {str}:  # the same bytes as the loop below, faster
        yield b"s" + (_END_OF_TEXT + b"s").join(map(str.encode, items)) + _END_OF_TEXT
    else:
        for item in items:
            yield from _encode(item)
    yield b"]"
