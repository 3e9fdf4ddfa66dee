"""Finding the plan files in a served folder, and saying what one holds, even if it is damaged."""

import hashlib
import json
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from pydantic_core import from_json

from rating_engine.errors import PlanError
from rating_engine.generated import plan_pb2
from rating_engine.plan.limits import MAX_FILE_BYTES
from rating_engine.plan.plans import SUFFIXES, read_plan
from rating_engine.server.catalogue import Version
from rating_engine.server.ledger import ARCHIVE

Stamp = tuple[int, ...]  # changes whenever the file does

_PLAN_KEYS = frozenset({"format_version", "inputs", "tables", "models", "steps"})
_BINARY_HEADING_BYTES = 1024  # holds the longest name and label


class Content(NamedTuple):
    """A sound file's version, or else its fault and the name and label that it claims, as far as they can be read."""

    version: Version | None = None
    fault: str = ""
    name: str = ""
    label: str = ""
    other_json: bool = False  # whole, and plainly not meant as a plan


def list_files(root: Path) -> dict[Path, Stamp | str]:
    """Each plan file's stamp, or why a file or folder cannot be read."""
    found: dict[Path, Stamp | str] = {}

    def unreadable(error: OSError) -> None:
        found[Path(error.filename)] = f"cannot be read: {error.strerror}"

    paths = [root]
    if not os.path.isfile(root):
        paths = []
        for folder, subfolders, names in os.walk(root, onerror=unreadable, followlinks=True):
            subfolders[:] = [name for name in subfolders if name == ARCHIVE or _is_visible(name)]
            paths += [Path(folder, name) for name in names if _is_visible(name) and name.lower().endswith(SUFFIXES)]
    for path in sorted(paths):
        try:
            if stamp := stamp_of(path):
                found[path] = stamp
        except OSError as error:
            if os.path.islink(path) or not isinstance(error, FileNotFoundError):
                unreadable(error)
    return found


def _is_visible(name: str) -> bool:
    """Hidden names hold files still being written, and Kubernetes' own copies of a mounted volume."""
    return not name.startswith(".") and name != "lost+found"


def stamp_of(path: Path) -> Stamp:
    """Empty for anything but an ordinary file."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_BYTES:
            return f"{size} bytes in {path}"  # it will be refused unread
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_content(path: Path) -> Content:
    """Checks and verifies the file."""
    try:
        plan = read_plan(path)
        from rating_engine.scoring.engine import load  # imported late, since a ledger seldom needs it

        load(plan)
        return Content(Version.of(plan))
    except Exception as error:  # no file may stop the plans that are already served
        return Content(None, load_fault(path, error), *read_heading(path), _is_other_json(path))


def load_fault(path: Path, error: Exception) -> str:
    if isinstance(error, PlanError):
        return str(error).removeprefix(f"{path}: ")
    return f"could not be loaded: {type(error).__name__}: {error}"


def valid_text(text: Path | str) -> str:
    """A file's name need not be valid Unicode, and a log line or a reply must."""
    return str(text).encode(errors="replace").decode()


def read_heading(path: Path) -> tuple[str, str]:
    """The name and label at the start of a file that need not be whole. Each is empty if it cannot be read."""
    heading: Any = None
    with suppress(OSError), path.open("rb") as file:
        start = file.read(2**16)
        heading = _binary_heading(start) if path.suffix.lower() == ".pb" else _json_heading(start)
    name, label = (heading.get(key) if isinstance(heading, dict) else None for key in ("name", "version"))
    return name if isinstance(name, str) else "", label if isinstance(label, str) else ""


def _json_heading(start: bytes) -> Any:
    while start:
        with suppress(ValueError):
            return from_json(start.decode("utf-8-sig", errors="replace"), allow_partial=True)
        start = start[: len(start) * 3 // 4]  # towards the part before the damage
    return None


def _binary_heading(start: bytes) -> dict[str, str] | None:
    for size in range(min(len(start), _BINARY_HEADING_BYTES), 0, -1):
        with suppress(DecodeError):
            plan = plan_pb2.Plan.FromString(start[:size])
            return {"name": plan.name, "version": plan.version}
    return None


def _is_other_json(path: Path) -> bool:
    with suppress(OSError, ValueError, RecursionError):
        if path.suffix.lower() == ".json" and path.stat().st_size <= MAX_FILE_BYTES:
            document = json.loads(path.read_bytes())
            return not isinstance(document, dict) or _PLAN_KEYS.isdisjoint(document)
    return False
