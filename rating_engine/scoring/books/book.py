"""A book laid out for the kernel: its parts, the items of its lists, and where each input's values are."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rating_engine.errors import Refusal
from rating_engine.frames import KEY_SETS, from_objects
from rating_engine.plan.formula import InputAt
from rating_engine.plan.strays import Depth
from rating_engine.scoring.books.columns import python_values
from rating_engine.scoring.books.depths import Columns, misplaced
from rating_engine.scoring.kernel.jit import Reals, Words
from rating_engine.scoring.refusals import check_labels
from rating_engine.scoring.slots import MISSING, UNREADABLE, Slot

SMALLEST_PART = 2048  # below this, describing each chunk costs more than copying them together
_LISTS = (
    pa.types.is_list,
    pa.types.is_large_list,
    pa.types.is_list_view,
    pa.types.is_large_list_view,
    pa.types.is_fixed_size_list,
)


@dataclass
class Part:
    """Policies whose columns are each in one piece."""

    start: int
    stop: int
    arrays: dict[str, pa.Array]  # by input path
    lengths: dict[tuple[str, str], Reals] = field(default_factory=dict)  # by list and view


class Book:
    def __init__(self, table: pa.Table, slots: Sequence[Slot]) -> None:
        self.rows = table.num_rows
        self.misplaced: dict[int, Refusal] = {}  # by row
        self._inputs = [slot.at.input for slot in slots if slot.view == "value" and not slot.at.parent]
        batches = table.to_batches() if table.num_columns else [table]
        batches = [batch for batch in batches if batch.num_rows]
        if len(batches) > 1 and self.rows < SMALLEST_PART * len(batches):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Arrow cannot merge every kind of dictionary
                batches = pa.Table.from_batches(batches).combine_chunks().to_batches()
        stops = accumulate(batch.num_rows for batch in batches)
        self.parts = [self._part(batch, stop, slots) for batch, stop in zip(batches, stops, strict=True)]
        self.bounds: dict[str, Words] = {}  # by list: where each policy's items start
        for name in (slot.at.path for slot in slots if slot.view == "count"):
            counts = [np.zeros(1), *(part.lengths[name, "count"] for part in self.parts)]
            self.bounds[name] = np.concatenate(counts, dtype=np.int64, casting="unsafe").cumsum()

    def _part(self, batch: pa.RecordBatch, stop: int, slots: Sequence[Slot]) -> Part:
        part = Part(stop - batch.num_rows, stop, {})
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for slot in slots:
            if slot.view == "value" and not slot.at.parent:
                array = columns.get(slot.at.input.label)
                part.arrays[slot.at.path] = array = pa.nulls(batch.num_rows) if array is None else array
                if slot.at.input.type == "list":
                    self._refuse_misplaced(
                        part, Depth(slot.at.input, self._inputs), columns, _open_list(part, array, slot)
                    )
        return part

    def _refuse_misplaced(self, part: Part, depth: Depth, columns: Columns, fields: Columns) -> None:
        """The kernel refuses a policy whose list is unreadable, and its message is then replaced."""
        name = depth.items.name
        for row, refusal in misplaced(depth, columns, fields, part.lengths[name, "count"]):
            part.lengths[name, "value"][row] = UNREADABLE
            self.misplaced.setdefault(part.start + row, refusal)

    def values(self, where: InputAt) -> list[pa.Array]:
        return [part.arrays[where.path] for part in self.parts]


def _open_list(part: Part, array: pa.Array, slot: Slot) -> Columns:
    """Gives the items' columns. A list that is refused gives up its items, so that it cannot hold up the others."""
    declared = slot.at.input
    of_structs = any(is_list(array.type) for is_list in _LISTS) and pa.types.is_struct(array.type.value_type)
    if of_structs and not array.values.null_count:
        lengths = pc.list_value_length(array).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        lengths[np.isnan(lengths)] = MISSING
        kept = lengths <= slot.most_items
        items = array.flatten()
        if (lengths > slot.most_items).any():
            rows = np.flatnonzero(lengths > slot.most_items)
            runs = zip((0, *(rows + 1)), (*rows, len(array)), strict=True)
            items = pa.concat_arrays([array[int(start) : int(stop)].flatten() for start, stop in runs])
    else:
        values = python_values(array)
        lengths = np.fromiter(map(slot.read, values), np.float64, len(values))
        kept = lengths <= slot.most_items
        items = from_objects([value if keep else [] for value, keep in zip(values, kept, strict=True)]).flatten()
    part.lengths[declared.name, "value"], part.lengths[declared.name, "count"] = lengths, np.where(kept, lengths, 0.0)
    fields = dict(zip(items.type.names, items.flatten(), strict=True))
    if len(items):
        check_labels(items.type.names, declared.fields, declared.ignores, f"{declared.label}.")
        # Dicts that became one struct: a key that is misspelt in only some of them looks like a null.
        optional = [one for one in declared.fields if not one.required]
        others = {one.label for one in declared.fields if one.required}
        for keys in json.loads(next(((one.metadata or {}).get(KEY_SETS, "[]") for one in items.type), "[]")):
            check_labels([key for key in keys if key not in others], optional, declared.ignores, f"{declared.label}.")
    for one in declared.fields:
        part.arrays[f"{declared.name}.{one.name}"] = fields[one.label] if one.label in fields else pa.nulls(len(items))
    return fields
