"""JSON records, and lists of them, as columns that are refused wherever a quote of the record would be."""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import polars as pl
import pyarrow as pa

from rating_engine.batch.fields import Field
from rating_engine.batch.sources.mixed import input_column
from rating_engine.batch.sources.source import to_arrow
from rating_engine.batch.spellings import header_key
from rating_engine.errors import Refusal
from rating_engine.plan.values import TYPE_NAMES, is_missing

Record = dict[str, Any]


def misspelling(record: Record, optional: Sequence[str], known: Collection[str]) -> Refusal | None:
    """A column cannot tell an absent field from a null one, so this is settled while there is still a record."""
    absent = next((name for name in optional if name not in record), None)
    stranger = absent and next((key for key in record if key not in known), None)
    if stranger is None:
        return None
    message = f"is not an input, and the optional {absent} is absent: correct the spelling, or give {absent} as null"
    return Refusal("unknown_field", stranger[:100], message)


def second_spelling(record: Record, inputs: Mapping[str, str], known: Set[str]) -> Refusal | None:
    """A key such as `Alarm` beside `alarm`. `inputs` gives each input's key by its `header_key`."""
    for key in sorted(record.keys() - known):
        if name := inputs.get(header_key(key)):
            return Refusal("unknown_field", key[:100], f"is another spelling of {name}; give only that one")
    return None


def list_column(cells: Sequence[Any], field: Field, faults: dict[int, Refusal]) -> pa.Array:
    names = {inner.name for inner in field.fields}
    expected = names.union(*(declared.ignores for _, _, declared in field.uses))
    optional = [inner.name for inner in field.fields if inner.is_optional]
    items: list[Record] = []
    offsets, absent = [0], []
    for position, cell in enumerate(cells):
        is_list = isinstance(cell, list) and all(isinstance(item, dict) for item in cell)
        if is_list:
            items += cell
        elif not is_missing(cell):
            faults.setdefault(position, Refusal("wrong_type", field.name, f"is not {TYPE_NAMES['list']}"))
        offsets.append(len(items))
        absent.append(not is_list)
    spellings = {header_key(name): name for name in names}
    item_faults = {
        at: fault
        for at, item in enumerate(items)
        if (fault := misspelling(item, optional, expected) or second_spelling(item, spellings, names))
    }
    columns = [
        to_arrow(input_column([item.get(inner.name) for item in items], inner, item_faults, typed=True))
        for inner in field.fields
    ]
    for at, fault in sorted(item_faults.items()):
        position = bisect_right(offsets, at) - 1
        faults.setdefault(position, fault._replace(field=f"{field.name}[{at - offsets[position]}].{fault.field}"))
    no_nulls = to_arrow(pl.repeat(False, len(items), eager=True))
    records = pa.StructArray.from_arrays(columns, [inner.name for inner in field.fields], mask=no_nulls)
    mask = to_arrow(pl.Series(absent, dtype=pl.Boolean))
    return pa.ListArray.from_arrays(to_arrow(pl.Series(offsets, dtype=pl.Int32)), records, mask=mask)
