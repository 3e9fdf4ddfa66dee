"""Inputs at the wrong depth, where a file's reader would drop them before the engine could see them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rating_engine.batch.fields import Field
from rating_engine.batch.sources.source import Cells, Column
from rating_engine.errors import Refusal
from rating_engine.plan.strays import Depth


class MisplacedInputs:
    def __init__(self, fields: Collection[Field]) -> None:
        uses = [use for field in fields if field.kind == "list" for use in field.uses]
        self._depths = [Depth(declared, plan.inputs) for plan, _, declared in uses]
        read = {field.name for field in fields if field.uses}
        self._constants = {one.label: True for plan, _, _ in uses for one in plan.inputs if one.label not in read}
        self.item_labels = {name for depth in self._depths for name in depth.of_items} - read

    def in_record(self, record: dict[str, Any], keys: Mapping[Field, str]) -> Refusal | None:
        if not self._depths:
            return None
        policy = record | self._constants | {field.name: record.get(key) for field, key in keys.items() if field.uses}
        return next((refusal for depth in self._depths for refusal in depth.refusals(policy)), None)

    def columns_to_watch(self, headers: Sequence[str], taken: Collection[int]) -> dict[Field, int]:
        """The undeclared columns that have the names of lists' fields."""
        return {
            Field(header, "kept", is_row_label=True): at
            for at, header in enumerate(headers)
            if header in self.item_labels and at not in taken
        }

    def in_columns(self, cells: Cells, watched: Collection[Field]) -> None:
        from rating_engine.scoring.books.depths import misplaced

        columns = {field.name: _whole(one) for field, one in cells.columns.items() if field.uses or field in watched}
        columns |= {name: pa.repeat(True, len(cells.rows)) for name in self._constants}
        for depth in self._depths:
            lists = columns[depth.items.label]
            if pa.types.is_null(lists.type):
                lists = pa.nulls(len(lists), pa.list_(pa.struct([])))
            if pa.types.is_struct(getattr(lists.type, "value_type", pa.null())):  # the engine refuses any other
                items, counts = lists.flatten(), pc.list_value_length(lists).fill_null(0).to_numpy()
                fields = dict(zip((one.name for one in items.type), items.flatten(), strict=True))
                for position, refusal in misplaced(depth, columns, fields, counts):
                    cells.faults.setdefault(position, refusal)


def _whole(column: Column) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
