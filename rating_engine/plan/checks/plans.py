"""Everything that can be wrong with a typed plan, found in one pass."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain
from typing import Any

from rating_engine.errors import Fault, PlanError
from rating_engine.plan.checks.inputs import ignored_faults, input_faults
from rating_engine.plan.checks.models import model_faults
from rating_engine.plan.checks.tables import table_faults
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.schema import FORMAT_VERSION, NO_TERM_START, PlanFields
from rating_engine.plan.values import read_date
from rating_engine.plan.wording import capped, shown

_LABEL = re.compile(r"\w(?:[\w .+-]{0,98}\w)?")

# A plan is usually read and then loaded, or built and then saved. Plans are immutable, so one check serves both.
_last_passed: tuple[PlanFields, Analysis] | None = None


def check_plan(plan: PlanFields) -> Analysis:
    """The analysis of a sound plan. A PlanError lists all the faults of any other."""
    global _last_passed
    if (last := _last_passed) and last[0] is plan:
        return last[1]
    if newer := newer_format(plan.format_version):
        raise PlanError([newer])
    structural, analysis = find_faults(plan)
    if structural or analysis.faults:
        raise PlanError(capped(chain(structural, analysis.faults)))
    _last_passed = plan, analysis
    return analysis


def forget_last_plan() -> None:
    """Lets the last plan that was checked be freed."""
    global _last_passed
    _last_passed = None


def find_faults(plan: PlanFields) -> tuple[list[Fault], Analysis]:
    """The faults of structure, and the analysis that holds those of names and types."""
    faults = chain(
        _heading_faults(plan),
        input_faults(plan.inputs, "inputs"),
        ignored_faults(plan.ignores, plan.inputs, "ignores"),
        table_faults(plan),
        model_faults(plan),
        _result_faults(plan),
    )
    return capped(faults), Analysis(plan)


def newer_format(version: Any) -> Fault | None:
    """The only fault worth reporting of a newer plan, whose other fields may mean something else."""
    if not isinstance(version, int) or version <= FORMAT_VERSION:
        return None
    message = f"is {shown(version)}, but this release reads up to format version {FORMAT_VERSION}"
    return Fault("format_version", f"{message}; upgrade rating-engine to use this plan", "newer_format")


def _heading_faults(plan: PlanFields) -> Iterator[Fault]:
    if plan.format_version < 1:
        yield Fault("format_version", "must be at least 1")
    for field, label in (("name", plan.name), ("version", plan.version or "none")):
        if not _LABEL.fullmatch("".join(map(_mark_as_letter, label[:101]))):
            rule = "1 to 100 letters, digits, spaces and _ . + -, starting and ending with a letter or digit"
            yield Fault(field, f"must be {rule}, not {shown(label)}")
    if dates := plan.effective:
        for field, day in (("new_business", dates.new_business), ("renewal", dates.renewal)):
            if (day or field == "new_business") and not _is_date(day):
                yield Fault(f"effective.{field}", f"must be a date written as YYYY-MM-DD, not {shown(day)}")
    starts = (each.name for each in plan.inputs if each.type == "date" and each.required)
    if plan.term_start not in ("", NO_TERM_START, *starts):
        yield Fault("term_start", f"must be a required date input of the policy, or none, not {shown(plan.term_start)}")
    for index, change in enumerate(plan.history):
        if not change.operation:
            yield Fault(f"history[{index}].operation", "is required")


def _mark_as_letter(character: str) -> str:
    """Accents and vowel signs can be characters of their own, which `\\w` leaves out."""
    return "a" if unicodedata.category(character).startswith("M") else character


def _is_date(text: str) -> bool:
    try:
        return read_date(text).isoformat() == text
    except ValueError:
        return False


def _result_faults(plan: PlanFields) -> Iterator[Fault]:
    outputs = set(plan.output_names)
    if not outputs:
        yield Fault("outputs", "the plan has nothing to output: give it a model or a step")
    for index, rule in enumerate(plan.rules):
        if not rule.message.strip():
            yield Fault(f"rules[{index}].message", "is required: it is the reason given with the result")
        for text in rule.values:
            if f"{{{text}}}" not in rule.message:
                yield Fault(f"rules[{index}].values", f"{shown(text)} is not in the message, between braces")
    for index, case in enumerate(plan.cases):
        if case.expected and case.status in ("declined", "invalid"):
            yield Fault(f"cases[{index}].expected", f"must be left out: a policy that is {case.status} has no outputs")
        for field, names in (("expected", case.expected), ("tolerances", case.tolerances)):
            for name in names:
                if name not in outputs:
                    yield Fault(f"cases[{index}].{field}", f"{shown(name)} is not an output of the plan")
