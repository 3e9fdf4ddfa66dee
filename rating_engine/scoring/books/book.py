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
from rating_engine.frames import KEY_SETS, from_objects, missing
from rating_engine.plan.expressions.formula import InputAt, lists_to
from rating_engine.plan.limits import MAX_INNER_ITEMS
from rating_engine.plan.strays import Depth, Stray
from rating_engine.scoring.books import pool
from rating_engine.scoring.books.columns import python_values
from rating_engine.scoring.books.depths import Columns, misplaced
from rating_engine.scoring.kernel.loading import count_items
from rating_engine.scoring.numbers import Reals, Words
from rating_engine.scoring.refusals import check_labels, too_many_items
from rating_engine.scoring.slots import MISSING, UNREADABLE, Slot

SMALLEST_PART = 2048  # below this, describing each chunk costs more than copying them together
_NO_ITEMS = pa.array([], pa.struct([]))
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
    starts: dict[str, Words] = field(default_factory=dict)  # by list: where each holder's items start
    columns: dict[str, Columns] = field(default_factory=dict)  # by list, or "" for the policy: as sent, strays too


class Book:
    def __init__(self, table: pa.Table, slots: Sequence[Slot], strays: Sequence[Stray]) -> None:
        self.rows = table.num_rows
        self.refused: dict[int, Refusal] = {}  # by row, for what the kernel cannot see
        self._slots = [slot for slot in slots if slot.view == "value"]
        self._lists = {slot.at.path: slot.at for slot in self._slots if slot.at.input.type == "list"}
        batches = table.to_batches() if table.num_columns else [table]
        batches = [batch for batch in batches if batch.num_rows]
        if len(batches) > 1 and self.rows < SMALLEST_PART * len(batches):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Arrow cannot merge every kind of dictionary
                batches = pa.Table.from_batches(batches).combine_chunks().to_batches()
        self.parts = []
        for batch, stop in zip(batches, accumulate(batch.num_rows for batch in batches), strict=True):
            self.parts.append(part := Part(stop - batch.num_rows, stop, {}))
            part.columns[""] = dict(zip(batch.schema.names, batch.columns, strict=True))
        self.starts: dict[str, Words] = {}  # by list: where each holder's items start,
        self.bounds: dict[str, Words] = {}  # and each policy's
        for slot in self._slots:  # a list comes before its fields
            holder, label, path = slot.at.holder, slot.at.input.label, slot.at.path
            for part in self.parts:
                array = part.columns[holder].get(label)
                part.arrays[path] = pa.nulls(len(self._rows(part, holder))) if array is None else array
            if path in self._lists:
                self._open(slot)
        for stray in strays:
            self._refuse_stray(stray)

    def _rows(self, part: Part, items: str) -> range:
        bounds = self.bounds.get(items)
        return range(part.start, part.stop) if bounds is None else range(bounds[part.start], bounds[part.stop])

    def _open(self, slot: Slot) -> None:
        at, beside = slot.at, [one.at.input for one in self._slots if one.at.holder == slot.at.holder]
        depth = Depth(at.input, beside, at.parent.label if at.parent else "")
        for part in self.parts:
            holders = self._rows(part, at.holder)
            runs = self.bounds[at.holder][part.start : part.stop + 1] if at.parent else None
            runs = runs - holders.start if runs is not None and holders.start else runs
            for policy in _open_list(part, slot, runs):
                self._refuse(part, part.start + policy, at, too_many_items(at))
            counts = part.lengths[at.path, "count"]
            for row, refusal in misplaced(depth, part.columns[at.holder], part.columns[at.path], counts):
                policy, place = self.place(at.holder, holders[row])
                self._refuse(part, policy, at, refusal._replace(field=place + refusal.field))
        first, *rest = [part.starts[at.path] for part in self.parts] or [np.zeros(1, np.int64)]
        before = accumulate(int(own[-1]) for own in (first, *rest))
        shifted = [own[1:] + earlier for own, earlier in zip(rest, before, strict=False)]
        self.starts[at.path] = starts = np.concatenate([first, *shifted]) if rest else first
        self.bounds[at.path] = starts
        if at.parent:
            self.bounds[at.path] = starts.take(
                self.bounds[at.holder], out=pool.empty(self.rows + 1, np.int64), mode="clip"
            )

    def _refuse_stray(self, stray: Stray) -> None:
        label = stray.at.input.label
        for part in (part for part in self.parts if label in part.columns[stray.holder]):
            sent = self._rows(part, stray.holder).start + np.flatnonzero(~missing(part.columns[stray.holder][label]))
            lacking = self._rows(part, stray.at.holder).start + np.flatnonzero(missing(part.arrays[stray.at.path]))
            is_lost = np.isin(self.policies(stray.holder, sent), self.policies(stray.at.holder, lacking))
            for row in sent[is_lost].tolist():
                policy, place = self.place(stray.holder, row)
                self._refuse(part, policy, self._lists[stray.holder or stray.at.holder], stray.refusal(place))

    def _refuse(self, part: Part, policy: int, items: InputAt, refusal: Refusal) -> None:
        """The kernel refuses a policy whose list is unreadable, and its message is then replaced."""
        part.lengths[lists_to(items.path)[0], "value"][policy - part.start] = UNREADABLE
        self.refused.setdefault(policy, refusal)

    def items_of(self, policy: int) -> dict[str, int]:
        return {items: int(bounds[policy + 1] - bounds[policy]) for items, bounds in self.bounds.items()}

    def policies(self, items: str, rows: Words) -> Words:
        return np.searchsorted(self.bounds[items], rows, "right") - 1 if items else rows

    def indices(self, items: str, rows: Words) -> list[tuple[str, Words]]:
        """Each list on the way to some items, with their index in it."""
        if not items:
            return []
        at, holders = self._lists[items], np.searchsorted(self.starts[items], rows, "right") - 1
        return [*self.indices(at.holder, holders), (at.input.label, rows - self.starts[items][holders])]

    def place(self, items: str, row: int) -> tuple[int, str]:
        """An item's policy, and what stands before its fields' names, such as `sites[0].buildings[2].`"""
        rows = np.array([row])
        return int(self.policies(items, rows)[0]), "".join(
            f"{name}[{at[0]}]." for name, at in self.indices(items, rows)
        )

    def values(self, where: InputAt) -> list[pa.Array]:
        return [part.arrays[where.path] for part in self.parts]


def _starts(counts: Reals) -> Words:
    return np.concatenate([[0], counts], dtype=np.int64, casting="unsafe").cumsum()


def _open_list(part: Part, slot: Slot, runs: Words | None) -> list[int]:
    """A list that is refused gives up its items, so that it cannot hold up the others.

    For a list in a list, `runs` says where each policy's holders start. Gives the policies with too many items in all.
    """
    declared, array, values, items = slot.at.input, part.arrays[slot.at.path], None, None
    is_list = any(test(array.type) for test in _LISTS)
    if pa.types.is_null(array.type) or (is_list and not len(array.values)):  # all empty, so of no particular type
        array = pa.LargeListArray.from_arrays(np.zeros(len(array) + 1, np.int64), _NO_ITEMS, mask=array.is_null())
        is_list = True
    of_records, starts = is_list and pa.types.is_struct(array.type.value_type) and not array.values.null_count, None
    if of_records and isinstance(array, pa.ListArray | pa.LargeListArray):
        offsets = np.asarray(array.offsets.cast(pa.int64()))
        lengths, counts = pool.empty(len(array), np.float64), pool.empty(len(array), np.float64)
        valid = array.buffers()[0].address if array.null_count else 0
        if count_items(offsets, valid, array.offset, slot.most_items, lengths, counts):
            starts, items = offsets - offsets[0] if offsets[0] else offsets, array.values[offsets[0] : offsets[-1]]
    elif of_records:
        lengths = pc.list_value_length(array).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        if array.null_count:
            lengths[np.isnan(lengths)] = MISSING
    else:
        values = python_values(array)
        lengths = np.fromiter(map(slot.read, values), np.float64, len(values))
    if starts is None:
        starts = _starts(counts := np.where(lengths <= slot.most_items, lengths, 0.0))
    crowded = np.empty(0, bool)
    # Only where some run of 64 policies has too many items can one policy have.
    if runs is not None and np.diff(starts[runs[::64]], append=starts[-1]).max() > MAX_INNER_ITEMS:
        counts[np.repeat(crowded := np.diff(starts[runs]) > MAX_INNER_ITEMS, np.diff(runs))] = 0
        starts = _starts(counts)
    part.starts[slot.at.path] = starts
    if values is not None:
        items = from_objects([value if count else [] for value, count in zip(values, counts, strict=True)])
        items = items.flatten() if len(items) else _NO_ITEMS
    elif len(dropped := np.flatnonzero(lengths > counts)):
        kept = zip((0, *(dropped + 1)), (*dropped, len(array)), strict=True)
        items = pa.concat_arrays([array[int(start) : int(stop)].flatten() for start, stop in kept])
    elif items is None:
        items = array.flatten()
    part.lengths[slot.at.path, "value"], part.lengths[slot.at.path, "count"] = lengths, counts
    names = [field.name for field in items.type]
    # Not `flatten`, which aborts the process on a field of mixed types if the records have a validity bitmap.
    part.columns[slot.at.path] = {name: items.field(index) for index, name in enumerate(names)}
    if len(items):
        check_labels(names, declared.fields, declared.ignores, f"{slot.at.label}.")
        # Dicts that became one struct: a key that is misspelt in only some of them looks like a null.
        optional = [one for one in declared.fields if not one.required]
        others = {one.label for one in declared.fields if one.required}
        for keys in json.loads(next(((one.metadata or {}).get(KEY_SETS, "[]") for one in items.type), "[]")):
            check_labels([key for key in keys if key not in others], optional, declared.ignores, f"{slot.at.label}.")
    return list(np.flatnonzero(crowded).tolist())
