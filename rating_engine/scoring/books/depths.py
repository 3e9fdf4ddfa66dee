"""Finds the policies of a book that have an input at the wrong depth. Only rows that could have one go to Python."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rating_engine.errors import Refusal
from rating_engine.frames import missing
from rating_engine.plan.strays import Depth
from rating_engine.scoring.books.columns import python_values
from rating_engine.scoring.kernel.jit import Reals

Columns = Mapping[str, pa.Array]
Mask = NDArray[np.bool_]


def misplaced(depth: Depth, columns: Columns, fields: Columns, counts: Reals) -> Iterator[tuple[int, Refusal]]:
    """`fields` are the columns of the list's items, of which each policy has `counts`."""
    nested = [name for name in depth.of_policy if name in fields]
    lifted = [name for name in depth.optional if name in columns]
    whole_item = depth.whole_item if all(name in columns for name in depth.whole_item) else []
    if not (nested or lifted or whole_item):
        return
    rows, owners = len(counts), np.repeat(np.arange(len(counts)), counts.astype(np.int64))

    def in_some_item(mask: Mask) -> Mask:
        return np.bincount(owners[mask], minlength=rows) > 0

    suspects = np.zeros(rows, bool)
    for name in nested:
        holds = in_some_item(~_missing(fields[name], len(owners)))
        if depth.of_policy[name].type != "list":
            suspects |= holds & _missing(columns.get(name), rows)
        elif pa.types.is_nested(fields[name].type):
            suspects |= holds
    for name in lifted:
        suspects |= ~_missing(columns[name], rows) & in_some_item(_missing(fields.get(name), len(owners)))
    if len(whole_item) == 1:
        suspects |= _missing(columns.get(depth.items.label), rows) & ~_missing(columns[whole_item[0]], rows)
    elif whole_item:
        suspects |= (counts == 0) & ~np.any([_missing(columns[name], rows) for name in whole_item], axis=0)
    names = [name for name in (depth.items.label, *nested, *lifted, *whole_item) if name in columns]
    for row in np.flatnonzero(suspects).tolist():
        policy = {name: python_values(columns[name].slice(row, 1))[0] for name in names}
        if refusal := next(depth.refusals(policy), None):
            yield row, refusal


def _missing(array: pa.Array | None, size: int) -> Mask:
    return np.ones(size, bool) if array is None else missing(array)
