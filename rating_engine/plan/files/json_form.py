"""A plan's fields to and from the bytes of a JSON file."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

import orjson

_SMALL_BYTES = 2**16
_DIGITS_AS_ZEROS, _MANY_DIGITS = bytes.maketrans(b"123456789", b"0" * 9), b"0" * 19  # orjson would round such a number
_INLINE_WIDTH = 100
_PER_LINE = 5  # a fixed count, so that changing one value changes one line


class NotTextError(ValueError):
    """The bytes are not Unicode text."""


def read_json(data: bytes, pause: Callable[[], None] | None = None, *, one_line: bool = False) -> dict[str, Any]:
    """The object in a JSON file, in which no key is repeated. A ValueError says what else the file is.

    `pause` is called after each object, so that a long read can make way for other threads.
    """

    if not pause and (plain := _read_plain(data)) is not None:
        return plain

    def pausing(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if pause:
            pause()
        return _without_repeats(pairs)

    try:
        text = data.decode(json.detect_encoding(data))
        document = json.loads(text, object_pairs_hook=pausing if pause else _without_repeats)
        if "\\" in text and ("\\ud" in text or "\\uD" in text):
            _scalar(document).encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"holds half of a Unicode character, {error.object[error.start]!a}") from None
    except json.JSONDecodeError as error:
        place = f"column {error.colno}" if one_line else f"line {error.lineno}, column {error.colno}"
        if error.doc.lstrip().startswith("{") and _ends_early(error):
            raise ValueError(f"is cut off: the JSON is unfinished at {place}") from None
        raise ValueError(f"is not valid JSON at {place}: {error.msg.removesuffix(' at')}") from None
    except UnicodeDecodeError as error:
        if error.end == len(data) and data.lstrip().startswith(b"{"):
            raise ValueError("is cut off in the middle of a character") from None
        raise NotTextError(f"is not JSON text in UTF-8 (at byte {error.start})") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("must hold one JSON object, in { }")
    return document


def _read_plain(data: bytes) -> dict[str, Any] | None:
    """A small object, if orjson, which is quicker, reads it as `json` would and no key is repeated."""
    if len(data) > _SMALL_BYTES or b"\\u" in data or _MANY_DIGITS in data.translate(_DIGITS_AS_ZEROS):
        return None
    try:
        document = orjson.loads(data)
        # A repeated key would have lost its colon.
        return document if type(document) is dict and orjson.dumps(document).count(b":") == data.count(b":") else None
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None


def _ends_early(error: json.JSONDecodeError) -> bool:
    """Whether the parser stopped within the file's last word, number or string."""
    rest = error.doc[error.pos :].rstrip()
    unclosed = not any(mark in rest for mark in ",]}\n") and error.msg != "Extra data"
    return unclosed or error.msg.startswith("Unterminated string")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        name = fields.get("name")
        owner = f"the object named {name[:100]!r}" if isinstance(name, str) else "one object"
        raise ValueError(f"gives {key[:100]!r} more than once in {owner}")
    return fields


def write_json(document: dict[str, Any]) -> bytes:
    """Laid out for reading and diffing: short parts on one line, and long runs of values five to a line."""
    return (_lay_out(document, "") + "\n").encode()


def _lay_out(value: Any, indent: str) -> str:
    if isinstance(value, float):
        return repr(value)
    if not isinstance(value, dict | list | tuple):
        return _scalar(value)
    inner = indent + "  "
    if isinstance(value, dict):
        opening, closing, items = "{", "}", list(value.values())
        parts = [f"{_scalar(key)}: {_lay_out(item, inner)}" for key, item in value.items()]
    else:
        opening, closing, items = "[", "]", list(value)
        parts = [_lay_out(item, inner) for item in items]
    if sum(map(len, parts)) + 2 * len(parts) <= _INLINE_WIDTH:
        return opening + ", ".join(parts) + closing
    if not any(isinstance(item, dict | list | tuple) for item in items):
        parts = [", ".join(parts[start : start + _PER_LINE]) for start in range(0, len(parts), _PER_LINE)]
    return f"{opening}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{closing}"


_scalar = json.JSONEncoder(ensure_ascii=False).encode
