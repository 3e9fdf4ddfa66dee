"""A whole plan: reading it, saving it and hashing it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from rating_engine.atomic import atomic_path
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.files.document import from_document, to_document
from rating_engine.plan.files.hashing import digest
from rating_engine.plan.files.json_form import NotTextError, read_json, write_json
from rating_engine.plan.limits import MAX_FILE_BYTES
from rating_engine.plan.schema import PlanFields
from rating_engine.plan.summary import summary_html
from rating_engine.plan.versions import needs_version_2

if TYPE_CHECKING:
    from rating_engine.generated import plan_pb2

SUFFIXES = (".json", ".pb")
_TOO_LARGE = f"is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB for a plan"


class Plan(PlanFields):
    @model_validator(mode="after")
    def _raise_format_version(self) -> Self:
        """A plan is made as version 1, which every release reads, and moves up only if it uses something newer."""
        if self.format_version == 1 and any(needs_version_2(self)):
            vars(self)["format_version"] = 2
        return self

    @property
    def content_hash(self) -> str:
        """64 hexadecimal digits that depend on what the plan says, and not on its file's form or layout."""
        return digest(to_document(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Checks the plan, then writes it atomically: protobuf for `.pb`, JSON for `.json`."""
        suffix = Path(path).suffix.lower()
        if suffix not in SUFFIXES:
            raise _file_error(path, "a plan's file name must end in .json or .pb")
        check_plan(self)
        try:
            data = (
                write_json(to_document(self))
                if suffix == ".json"
                else to_message(self).SerializeToString(deterministic=True)
            )
        except UnicodeError:
            raise _file_error(path, "the plan holds half of a Unicode character, which no file can") from None
        if len(data) > MAX_FILE_BYTES:
            raise _file_error(path, _TOO_LARGE)
        with atomic_path(path) as temporary:
            temporary.write_bytes(data)

    def _repr_html_(self) -> str:
        return summary_html(self)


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
        from rating_engine.plan.files.binary_form import read_binary

        return read_binary(data)
    except OSError as error:
        raise _file_error(path, f"cannot be read: {error.strerror}") from error
    except NotTextError as error:
        raise _file_error(path, f"{error}; a binary plan's name ends in .pb") from None
    except ValueError as error:
        raise _file_error(path, str(error)) from None


def parse_plan(document: Mapping[str, Any]) -> Plan:
    """The checked plan with these fields. A PlanError lists all of its faults."""
    plan = from_document(document, Plan)
    if plan.format_version != document["format_version"]:
        raise PlanError(Fault(path, "needs format_version 2", "newer_format") for path in needs_version_2(plan))
    check_plan(plan)
    return plan


def to_message(plan: Plan) -> "plan_pb2.Plan":
    from rating_engine.generated import plan_pb2

    return plan_pb2.Plan(**to_document(plan))


def _file_error(path: str | os.PathLike[str], message: str) -> PlanError:
    return PlanError([Fault(os.fspath(path), message, "unreadable_file")])
