"""The items of a list as the rows of a book: found inside their policies, or given one to a row."""

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exporter.analysis.bases import Codes
from exporter.analysis.plans import Named, parts_by_name, trimmed_plan, unused_prefix
from exporter.errors import ExportError
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import Formula, inputs_at, lists_to
from rating_engine.plan.expressions.functions import OF_OWN_ITEM
from rating_engine.plan.expressions.syntax import identifier
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Model, Step

WORKING = "not the author's"  # the description of a step that is added to a plan only to read a book
_COLUMN = "in a flat book: "  # starts the description of a step whose column has another name


class Items(NamedTuple):
    """Every item of one list in a book, in order."""

    label: str
    fields: dict[str, pa.Array]
    holders: Codes  # for each, the policy or the outer item that holds it

    def place(self, item: int) -> str:
        return f"{self.label}[{item - np.searchsorted(self.holders, self.holders[item])}]"


def list_labels(plan: Plan, each: str) -> list[str]:
    """What a book calls the lists that lead to `each`, outermost first."""
    labels = {at.path: at.input.label for at in inputs_at(plan.inputs)}
    return [labels[path] for path in lists_to(each)]


def items_in(policies: pa.Table, labels: Sequence[str]) -> list[Items]:
    found, fields = [], {labels[0]: policies[labels[0]].combine_chunks()}
    for label in labels:
        lists = fields.get(label, pa.nulls(0))
        inner = getattr(lists.type, "value_type", lists.type)
        if pa.types.is_null(inner):
            fields, holders = {}, np.arange(0)
        elif pa.types.is_struct(inner) and inner != lists.type:
            records, counts = lists.flatten(), pc.list_value_length(lists).fill_null(0).to_numpy()
            fields = {one.name: records.field(index) for index, one in enumerate(records.type)}
            holders = np.repeat(np.arange(len(lists)), counts)
        else:
            raise ExportError(f"{label!r} must hold a list of records in every row")
        found.append(Items(label, fields, holders))
    return found


def holders_of(nesting: Sequence[Items], depth: int = 0) -> Codes:
    """For each item of the innermost list, its policy; or with a depth of 1 or more, its item of that list."""
    rows = np.arange(len(nesting[-1].holders))
    for items in reversed(nesting[depth:]):
        rows = items.holders[rows]
    return rows


def with_fields(plan: Plan, each: str, kinds: dict[str, Any]) -> Plan:
    """Declares more fields in the lists that lead to `each`, since a file's reader may drop those that are not."""
    prefix = unused_prefix(plan)

    def widened(declared: Input, path: str) -> Input:
        if path not in lists_to(each):
            return declared
        fields = [widened(field, f"{path}.{field.name}") for field in declared.fields]
        new = [name for name in kinds if all(field.label != name for field in fields)]
        fields += [Input(name=f"{prefix}{at}", column=name, type=kinds[name]) for at, name in enumerate(new)]
        return declared.replace(fields=tuple(fields))

    return plan.replace(inputs=tuple(widened(declared, declared.name) for declared in plan.inputs))


def with_fitted_columns(plan: Plan, each: str) -> Plan:
    """Notes a column's name on each step that a manual made from a formula under a model's or a plan's `inputs`.

    The author never sees such a step's name, and knows the value by the name that the model was fitted with.
    """
    if not each:
        return plan
    columns: dict[str, str] = {}
    for model in plan.models:
        fitted = " ".join([*model.term_names, model.source.formula if model.source else ""])
        columns |= {
            f"{model.name}_{identifier(name)}": name for name in (*re.findall(r"\w+", fitted), *model.term_names)
        }
    columns |= {step.name: step.name.rpartition("__")[2] for step in plan.steps if "__input__" in step.name}
    taken = {at.input.label for at in inputs_at(plan.inputs) if at.holder in ("", *lists_to(each))}
    free = {step: column for step, column in columns.items() if column not in taken}
    steps = (step.replace(description=_COLUMN + free[step.name]) if step.name in free else step for step in plan.steps)
    return plan.replace(steps=tuple(steps))


def flat_plan(plan: Plan, each: str) -> Plan:
    """The plan for a book with one row for each item, in which the fields that it reads are columns.

    A row cannot see the policy's other items, so a step that does, such as a count of vehicles, is a column too.
    """
    analysis, parts = Analysis(plan), parts_by_name(plan)
    kept: dict[str, Named] = {}  # by path
    waiting = list(plan.outputs)
    while waiting:
        if (name := waiting.pop()) in kept:
            continue
        part, formula = parts[name], analysis.space.results[name]
        assert formula and isinstance(part, Model | Step)
        if beyond := next(filter(_reads_another_item, formula.parts()), None):
            if isinstance(part, Model) or name in plan.outputs or part.description == WORKING:
                raise ExportError(
                    f"{beyond.text} needs a policy's other items, so give a book with {each} as a list, or work it "
                    "out in a step of the plan, which the book can then have as a column"
                )
            kind: Any = formula.type
            column_name = part.description.removeprefix(_COLUMN) if part.description.startswith(_COLUMN) else ""
            kept[name] = Input(name=name, type=kind, column=column_name)
            continue
        kept[name] = part.replace(each="")
        for node in formula.parts():
            if node.op == "named":
                waiting.append(node.value)
            elif node.op == "input":
                kept[node.value] = analysis.space.inputs[node.value].input.replace(id_of="")
    columns = {path: part for path, part in kept.items() if isinstance(part, Input)}
    for path, column in columns.items():
        if twin := [p for p, c in columns.items() if p != path and (c.name == column.name or c.label == column.label)]:
            raise ExportError(f"{path} and {twin[0]} cannot share a column, so give a book with {each} as a list")
    return trimmed_plan([*kept.values(), *plan.tables], plan.outputs)


def _reads_another_item(node: Formula) -> bool:
    is_qualified = node.op in ("input", "named") and isinstance(node.syntax, ast.Attribute)
    return bool(node.loop or node.item.chosen_by or node.op in OF_OWN_ITEM or is_qualified)
