"""The Arrow types that Polars cannot hold, and the nearest that it can."""

from functools import cache

import polars as pl
import pyarrow as pa

from rating_engine.batch.sources.source import Column

_MAX_DIGITS = 38


def held_type(kind: pa.DataType) -> pa.DataType:
    """One with the same values. A time in a zone such as `+05:30` becomes the same instant in UTC."""
    if pa.types.is_timestamp(kind) and kind.tz and not _is_known_zone(kind.tz):
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= _MAX_DIGITS else pa.string()
    if pa.types.is_dictionary(kind):
        values = held_type(kind.value_type)
        return kind if values == kind.value_type else values
    inner = [kind.field(index) for index in range(kind.num_fields)]
    held = [field.with_type(held_type(field.type)) for field in inner]
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        return pa.large_list(held[0])
    if held == inner:
        return kind
    if pa.types.is_map(kind):
        return pa.map_(*held[0].type)
    return pa.struct(held) if pa.types.is_struct(kind) else pa.large_list(held[0])


def held_column(column: Column, *, by_the_clock: bool) -> Column:
    """`by_the_clock` keeps a time's own date and hour, rather than its instant."""
    if pa.types.is_run_end_encoded(column.type):
        from pyarrow.compute import run_end_decode

        column = run_end_decode(column)
    kind = held_type(column.type)
    if kind == column.type:
        return column
    if by_the_clock and pa.types.is_timestamp(column.type):
        from pyarrow.compute import local_timestamp

        return local_timestamp(column)
    return column.cast(kind)


@cache
def _is_known_zone(zone: str) -> bool:
    try:
        pl.Series(pa.nulls(0, pa.timestamp("us", zone)))
    except pl.exceptions.ComputeError:
        return False
    return True
