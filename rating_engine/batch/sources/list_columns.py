"""Arrow columns of lists of records, whose fields are changed without copying the rest."""

from collections.abc import Callable

import pyarrow as pa

from rating_engine.batch.sources.source import Column

Fields = list[tuple[str, pa.Array]]


def holds_records(column: Column) -> bool:
    kind = column.type
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(is_list and pa.types.is_struct(kind.value_type))


def with_fields(lists: pa.Array, change: Callable[[Fields, int], Fields]) -> pa.Array:
    """The same lists with other fields, or the very array if none differs. `change` also gets the number of items."""
    records = lists.values
    before = [(field.name, records.field(index)) for index, field in enumerate(records.type)]
    after = change(before, len(records))
    if [id(values) for _, values in after] == [id(values) for _, values in before]:
        return lists
    names, arrays = zip(*after, strict=True)
    records = pa.StructArray.from_arrays(arrays, names, mask=records.is_null())
    if pa.types.is_fixed_size_list(lists.type):
        kind = pa.list_(records.type, lists.type.list_size)
    else:
        kind = (pa.large_list if pa.types.is_large_list(lists.type) else pa.list_)(records.type)
    own = lists.buffers()[: lists.type.num_buffers]
    return pa.Array.from_buffers(kind, len(lists), own, offset=lists.offset, children=[records])


def in_one_piece(column: Column) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
