"""Checks a plan against a PMML file's own verification records.

They are usually rows of the training data, so they are checked here and never copied into the plan.
"""

from collections.abc import Callable, Mapping
from typing import Any
from xml.etree.ElementTree import Element

import rating_engine
from exporter.errors import ExportError
from exporter.sources.pmml.document import column, finite, inline_rows, number, text
from rating_engine.errors import PolicyError
from rating_engine.plan.plans import Plan
from rating_engine.plan.values import is_missing, spell
from rating_engine.plan.wording import shown

Answer = Callable[[Mapping[str, Any]], Any]


def check_records(plan: Plan, verification: Element, answers: Mapping[str, Answer]) -> str:
    """Says what was checked. `answers` give each of the file's result fields from a quote."""
    fields = {text(field, "field"): field for field in verification.findall("VerificationFields/VerificationField")}
    columns = {name: column(field.get("column", name)) for name, field in fields.items()}
    engine, agreed, refused = rating_engine.load(plan, verify=False), 0, 0
    for index, row in enumerate(inline_rows(verification), 1):
        cells = {name: row[cell] for name, cell in columns.items() if not is_missing(row.get(cell))}
        expected = {name: cell for name, cell in cells.items() if name in answers}
        try:
            quote = engine.quote({declared.label: cells.get(declared.label) for declared in plan.inputs})
        except PolicyError as error:
            # PMML scores a missing or unknown category as the base level, which a plan does not.
            if expected and error.code not in ("missing", "unseen_level"):
                raise ExportError(f"verification record {index} has an answer, but is refused: {error}") from None
            refused += bool(expected)
            continue
        for name, cell in expected.items():
            if not _agrees(fields[name], cell, actual := answers[name](quote)):
                cause = f"expects {shown(name)} to be {shown(cell)}, but the plan gives {spell(actual)}"
                raise ExportError(f"verification record {index} {cause}")
        agreed += bool(expected)
    if refused and not agreed:
        raise ExportError("the plan refuses every verification record, for a missing value or an unknown level")
    return f"{agreed} agree" + (f"; {refused} refused for a missing value or an unknown level" if refused else "")


def _agrees(field: Element, cell: str, actual: Any) -> bool:
    if isinstance(actual, str | bool):
        return spell(actual) == cell.strip()
    expected, zero = finite(cell, "an expected result"), number(field, "zeroThreshold", 1e-16)
    if abs(expected) <= zero:
        return abs(float(actual)) <= zero
    # A plan is held to the parity rule, which is coarser than the precision that some writers claim.
    return abs(float(actual) - expected) <= max(number(field, "precision", 1e-6), 1e-12) * abs(expected)
