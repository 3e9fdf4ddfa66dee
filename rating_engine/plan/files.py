"""Reading and saving plans, as JSON or protobuf."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rating_engine.atomic import atomic_path
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.checks import check_plan
from rating_engine.plan.document import from_document, to_document
from rating_engine.plan.hashing import digest
from rating_engine.plan.json_form import NotTextError, read_json, write_json
from rating_engine.plan.limits import MAX_FILE_BYTES
from rating_engine.plan.schema import Plan

if TYPE_CHECKING:
    from rating_engine.generated import plan_pb2

SUFFIXES = (".json", ".pb")
_TOO_LARGE = f"is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB for a plan"


def read_plan(path: str | os.PathLike[str]) -> Plan:
    """The checked plan in a file: protobuf if its name ends in `.pb`, and otherwise JSON."""
    return parse_plan(read_document(path))


def read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A plan file's fields, unchecked."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = file.read(size or MAX_FILE_BYTES + 1) if size <= MAX_FILE_BYTES else b""  # a pipe has no size
        if max(size, len(data)) > MAX_FILE_BYTES:
            raise ValueError(_TOO_LARGE)
        if not data:
            raise ValueError("is empty")
        if Path(path).suffix.lower() != ".pb":
            return read_json(data)
        from rating_engine.plan.binary_form import read_binary

        return read_binary(data)
    except OSError as error:
        raise _file_error(path, f"cannot be read: {error.strerror}") from error
    except NotTextError as error:
        raise _file_error(path, f"{error}; a binary plan's name ends in .pb") from None
    except ValueError as error:
        raise _file_error(path, str(error)) from None


def parse_plan(document: Mapping[str, Any]) -> Plan:
    """The checked plan with these fields. A PlanError lists all of its faults."""
    plan = from_document(document)
    check_plan(plan)
    return plan


def save_plan(plan: Plan, path: str | os.PathLike[str]) -> None:
    """Checks the plan, then writes it atomically: protobuf for `.pb`, JSON for `.json`."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise _file_error(path, "a plan's file name must end in .json or .pb")
    check_plan(plan)
    try:
        data = (
            write_json(to_document(plan))
            if suffix == ".json"
            else to_message(plan).SerializeToString(deterministic=True)
        )
    except UnicodeError:
        raise _file_error(path, "the plan holds half of a Unicode character, which no file can") from None
    if len(data) > MAX_FILE_BYTES:
        raise _file_error(path, _TOO_LARGE)
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def to_message(plan: Plan) -> "plan_pb2.Plan":
    from rating_engine.generated import plan_pb2

    return plan_pb2.Plan(**to_document(plan))


def content_hash(plan: Plan) -> str:
    """64 hexadecimal digits that depend on what the plan says, and not on its file's form or layout."""
    return digest(to_document(plan))


def _file_error(path: str | os.PathLike[str], message: str) -> PlanError:
    return PlanError([Fault(os.fspath(path), message)])
