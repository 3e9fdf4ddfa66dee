"""Inputs at the wrong depth, where a file's reader would drop them before the engine could see them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rating_engine.batch.fields import Field
from rating_engine.batch.sources.list_columns import in_one_piece
from rating_engine.batch.sources.source import Cells
from rating_engine.errors import Refusal
from rating_engine.frames import missing
from rating_engine.plan.expressions.formula import InputAt, inputs_at
from rating_engine.plan.plans import Plan
from rating_engine.plan.strays import Depth, distant_strays, item_labels
from rating_engine.plan.values import is_missing, is_records

Record = dict[str, Any]
Columns = Mapping[str, pa.Array]


class _Rules:
    """One plan's rules about depth: for each list, and for the inputs that are further apart."""

    def __init__(self, plan: Plan) -> None:
        self.depths = {
            at: Depth(at.input, at.parent.input.fields, at.parent.label) if at.parent else Depth(at.input, plan.inputs)
            for at in inputs_at(plan.inputs)
            if at.input.type == "list"
        }
        self.strays = distant_strays(plan.inputs, plan.ignores)
        self._looked_in = {at.holder for at in self.depths}
        self._looked_in |= {items for stray in self.strays for items in (stray.holder, stray.at.holder)}

    def refusal(self, policy: Record) -> Refusal | None:
        # By list: each item, after what stands before its fields' names.
        records: dict[str, list[tuple[str, Record]]] = {"": [("", policy)]}
        for at, depth in self.depths.items():
            label, held = at.input.label, records.setdefault(at.path, [])
            for place, record in records[at.holder]:
                if refusal := next(depth.refusals(record), None):
                    return refusal._replace(field=place + refusal.field)
                if at.path in self._looked_in and is_records(items := record.get(label, ())):
                    held += ((f"{place}{label}[{index}].", item) for index, item in enumerate(items))
        for stray in self.strays:
            label = stray.at.input.label
            sent = (place for place, record in records[stray.holder] if not is_missing(record.get(label)))
            first = next(sent, None)
            if first is not None and any(is_missing(own.get(label)) for _, own in records[stray.at.holder]):
                return stray.refusal(first)
        return None


class MisplacedInputs:
    def __init__(self, fields: Collection[Field]) -> None:
        plans = {id(plan): plan for field in fields if field.kind == "list" for plan, _, _ in field.uses}.values()
        self._rules = list(map(_Rules, plans))
        read = {field.name for field in fields if field.uses}
        self._constants = {one.label: True for plan in plans for one in plan.inputs if one.label not in read}
        self.item_labels = {name for plan in plans for name in item_labels(plan.inputs)} - read

    def in_record(self, record: Record, keys: Mapping[Field, str]) -> Refusal | None:
        if not self._rules:
            return None
        policy = record | self._constants | {field.name: record.get(key) for field, key in keys.items() if field.uses}
        return next(filter(None, (rules.refusal(policy) for rules in self._rules)), None)

    def columns_to_watch(self, headers: Sequence[str], taken: Collection[int]) -> dict[Field, int]:
        """The undeclared columns that have the names of lists' fields."""
        return {
            Field(header, "kept", is_row_label=True): at
            for at, header in enumerate(headers)
            if header in self.item_labels and at not in taken
        }

    def in_columns(self, cells: Cells, watched: Collection[Field]) -> None:
        """Only for the book's own columns, since its lists reach the engine whole."""
        from rating_engine.scoring.books.depths import misplaced

        read = {field: one for field, one in cells.columns.items() if field.uses or field in watched}
        columns = {field.name: in_one_piece(one) for field, one in read.items()}
        columns |= {name: pa.repeat(True, len(cells.rows)) for name in self._constants}
        for rules in self._rules:
            for at, depth in rules.depths.items():
                if not at.parent and (items := _items(columns[at.input.label])):
                    for position, refusal in misplaced(depth, columns, *items):
                        cells.faults.setdefault(position, refusal)
            for stray in rules.strays:
                if not stray.holder and (sent := columns.get(stray.at.input.label)) is not None:
                    lacking = _lacking(columns, len(cells.rows), stray.at)
                    for position in lacking[~missing(sent)[lacking]].tolist():
                        cells.faults.setdefault(position, stray.refusal(""))


def _items(lists: pa.Array | None) -> tuple[Columns, NDArray[Any]] | None:
    """The items' fields, and each list's length. None for what is no list of records, which the engine refuses."""
    if lists is not None and pa.types.is_null(lists.type):
        lists = pa.nulls(len(lists), pa.list_(pa.struct([])))
    if lists is None or not pa.types.is_struct(getattr(lists.type, "value_type", pa.null())):
        return None
    items, counts = lists.flatten(), pc.list_value_length(lists).fill_null(0).to_numpy()
    return {one.name: items.field(index) for index, one in enumerate(items.type)}, counts


def _lacking(columns: Columns, rows: int, field: InputAt) -> NDArray[np.intp]:
    """The policies in which some item has no value for this field."""
    lists: list[str] = []
    at = field
    while at.parent:
        at = at.parent
        lists.insert(0, at.input.label)
    policies = np.arange(rows)
    for label in lists:
        if not (items := _items(columns.get(label))):
            return policies[:0]
        columns, policies = items[0], np.repeat(policies, items[1])
    values = columns.get(field.input.label)
    return np.unique(policies if values is None else policies[missing(values)])
