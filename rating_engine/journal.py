"""The quote journal's format: a folder of files with a JSON entry on each line. docs/journal.md lists the fields."""

import json
import math
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from rating_engine.errors import RatingError
from rating_engine.result_schema import json_value

SUFFIX = ".jsonl"
_DOUBLE = "$double"  # the key of an object that stands for NaN or an infinity
_LINE = orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z
_FIELDS = {"quote_id": str, "time": str, "plan": str, "version": str, "content_hash": str, "request": dict}

Entry = dict[str, Any]


class Place(NamedTuple):
    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


def write_entry(entry: Entry) -> bytes:
    """orjson writes NaN as null, which an input would take for missing, and has no whole numbers past 64 bits."""
    with suppress(TypeError):
        line = orjson.dumps(entry, json_value, _LINE)
        if line.find(b"null", line.index(b'"request":')) < 0:
            return line
    return orjson.dumps(entry | {"request": _exact(entry["request"])}, json_value, _LINE)


def _exact(value: Any) -> Any:
    if type(value) is dict:
        return {name: _exact(item) for name, item in value.items()}
    if type(value) is list:
        return [_exact(item) for item in value]
    if type(value) is int:
        return orjson.Fragment(str(value))
    if type(value) is float:
        return value if math.isfinite(value) else {_DOUBLE: repr(value)}
    # Anything else is a protobuf Value with no kind set. Every input refuses that, as it does an empty object.
    return value if value is None or type(value) in (str, bool) else {}


def _restore(fields: dict[str, Any]) -> Any:
    return float(fields[_DOUBLE]) if len(fields) == 1 and fields.get(_DOUBLE) in ("nan", "inf", "-inf") else fields


def files_of(journal: Path) -> list[Path]:
    """The files of a folder and its subfolders, oldest first, or else the one file."""
    if not journal.is_dir():
        return [journal]
    files = []
    for path in journal.iterdir():  # unlike a glob, this reports a folder that cannot be read
        if not path.name.startswith(".") and path.name != "lost+found" and (path.is_dir() or path.suffix == SUFFIX):
            files += files_of(path)
    return sorted(files, key=lambda file: file.name)


def read_entries(file: Path, containing: str = "") -> Generator[tuple[Place, Entry | RatingError]]:
    """Each entry, or why its line is none. An unfinished last line is passed over, since its reply was never sent."""
    wanted = containing.encode(errors="replace")
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if wanted not in line or line.isspace():
                continue
            place = Place(file, number)
            try:
                entry = json.loads(line, object_hook=_restore if _DOUBLE.encode() in line else None)
            except (ValueError, RecursionError):
                if not line.endswith(b"\n"):
                    return
                entry = None
            yield place, entry if _is_entry(entry) else RatingError(f"{place}: is damaged, or is not a journal entry")


def _is_entry(entry: Any) -> bool:
    if type(entry) is not dict or any(type(entry.get(name)) is not kind for name, kind in _FIELDS.items()):
        return False
    request = entry["request"]
    return type(request.get("policy")) is dict or type(request.get("arrow")) is type(entry.get("results")) is str
