"""A plan to and from its document: the plain fields that either kind of file holds."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import chain
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rating_engine.errors import Fault, FaultCode, PlanError
from rating_engine.plan.checks.plans import find_faults, newer_format
from rating_engine.plan.schema import FORMAT_VERSION, Part, PlanFields
from rating_engine.plan.wording import MAX_FAULTS, capped, shown

AnyPlan = TypeVar("AnyPlan", bound=PlanFields)
Location = tuple[int | str, ...]

_EXPECTED = {
    "string_type": "text, in quotes",
    "string_unicode": "valid Unicode text",
    "float_type": "a number",
    "finite_number": "a finite number",
    "int_type": "a whole number",
    "bool_type": "true or false",
    "tuple_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
}
# Stand-ins for required fields that are absent or unreadable, so that the rest of the plan can still be checked.
_STAND_INS: dict[str, Any] = {
    **dict.fromkeys(("name", "of", "formula", "when", "message", "new_business", "operation"), ""),
    **dict.fromkeys(("values", "edges", "knots", "axes", "coefficients", "cells", "columns"), ()),
    **dict.fromkeys(("features", "trees", "leaves", "layers", "weights", "biases"), ()),
    "format_version": FORMAT_VERSION,
    "degree": 0,
    "type": "number",
    "link": "log",
    "closed": "left",
    "action": "refer",
}
# Without one of these, a term's, table's or input's other faults could be mere consequences.
_SHAPING = re.compile(
    r"(.*\.(?:terms|forests|networks)\[\d+\]|tables\[\d+\]|.*(?:inputs|fields)\[\d+\])\.(?:.*\.)?"
    r"(?:axes|levels|bins|polynomial|hinges|bspline|values|edges|knots|degree|unseen|missing"
    r"|features|optional|trees|thresholds|left|right|level_counts|leaves|layers|weights|biases"
    r"|keys|columns|type|match|cells|numbers|texts|fields)"
)
# Without one of these, so could any fault of names and types.
_DECLARING = re.compile(
    r"(?:inputs|tables|models|steps|outputs)"
    r"(?:\[\d+\]\.(?:(?:fields|keys|columns)\[\d+\]\.)?"
    r"(?:name|type|each|optional|default|fields|keys|of|columns|numbers|texts))?"
)


def to_document(plan: PlanFields) -> dict[str, Any]:
    """Fields at their defaults are left out, so that adding a field to the format changes no file and no hash."""
    return plan.model_dump(exclude_defaults=True)


def from_document(document: Mapping[str, Any], kind: type[AnyPlan]) -> AnyPlan:
    """The typed plan. If any field is unreadable, the PlanError also lists what is wrong with the others."""
    if not isinstance(document, Mapping):
        raise PlanError([Fault("", f"a plan must be an object, not {shown(document)}")])
    if newer := newer_format(document.get("format_version")):
        raise PlanError([newer])
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        details = error.errors(include_url=False)
        others = _other_faults(document, details) if len(details) <= MAX_FAULTS else []
        raise PlanError(capped(chain(map(_fault, details), others))) from None


def _path(location: Location) -> str:
    steps = (
        f".{step[:100]}" if isinstance(step, str) and step.isprintable() else f"[{shown(step)}]" for step in location
    )
    return "".join(steps).removeprefix(".")


def _field_at(location: Location) -> tuple[type[Part], Location]:
    """The innermost part that holds a location, and the location of its field."""
    part: type[Part] = PlanFields
    owner, end = part, 0
    for index, step in enumerate(location):
        if isinstance(step, str):
            owner, end = part, index + 1
            held = get_args(part.model_fields[step].annotation) if step in part.model_fields else ()
            if not (held and isinstance(held[0], type) and issubclass(held[0], Part)):
                break
            part = held[0]
    return owner, location[:end]


def _fault(detail: ErrorDetails) -> Fault:
    location, kind = detail["loc"], detail["type"]
    codes: dict[str, FaultCode] = {"missing": "missing_field", "extra_forbidden": "unknown_field"}
    if kind == "missing":
        message = "is required"
    elif kind == "extra_forbidden":
        nearest = get_close_matches(str(location[-1])[:100], _field_at(location)[0].model_fields, n=1)
        message = "is an unknown field" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
    elif kind == "value_error":
        message = str(detail["ctx"]["error"])[:200]
    elif kind.startswith("recursion"):
        location, message = location[:3], "is nested too deeply"
    else:
        expected = _EXPECTED.get(kind) or detail["msg"].removeprefix("Input should be ")
        message = f"must be {expected}, not {shown(detail['input'])}"
    return Fault(_path(location), message, codes.get(kind, "wrong_type"), str(location[-1])[:100] if location else "")


def _other_faults(document: Mapping[str, Any], details: list[ErrorDetails]) -> list[Fault]:
    """Checks what can be read of the plan, and keeps the faults that the unreadable fields cannot have caused."""
    fields = {_field_at(detail["loc"]) for detail in details}
    try:
        for owner, location in sorted(fields, key=lambda field: -len(field[1])):
            document = _without(document, location, owner)
        plan = PlanFields.model_validate(document)
    except (ValidationError, TypeError, LookupError):
        return []
    unreadable = [_path(location) for owner, location in fields if location[-1] in owner.model_fields]
    doubtful = tuple(shaped[1] if (shaped := _SHAPING.fullmatch(path)) else path for path in unreadable)
    structural, analysis = find_faults(plan)
    if any(map(_DECLARING.fullmatch, unreadable)):
        faults = [fault for fault in structural if not fault.path.startswith(("outputs", "cases"))]
    else:
        faults = [*structural, *analysis.faults]
    within = tuple(path + mark for path in doubtful for mark in ".[")
    return [fault for fault in faults if not (fault.path + ".").startswith(within)]


def _without(node: Any, location: Location, owner: type[Part]) -> Any:
    """A copy of a document with one field dropped, or stood in for if it is required."""
    step, rest = location[0], location[1:]
    copy: Any = dict(node) if isinstance(step, str) else list(node)
    if rest:
        copy[step] = _without(copy[step], rest, owner)
    elif step in owner.model_fields and owner.model_fields[str(step)].is_required():
        copy[step] = _STAND_INS[str(step)]
    else:
        copy.pop(step)
    return copy
