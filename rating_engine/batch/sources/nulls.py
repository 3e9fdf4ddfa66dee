"""`NA`, `NULL`, `nan` and their like, which R, databases and pandas write for a missing value."""

import polars as pl
import pyarrow as pa

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.sources.list_columns import Fields, holds_records, in_one_piece, with_fields
from rating_engine.batch.sources.source import Column, to_arrow, to_polars
from rating_engine.batch.sources.text_search import cells_like
from rating_engine.plan.garbling import NULL_MARKERS, PRINTED_NULLS, WORDS_FOR_NOTHING


def _markers(field: Field) -> tuple[str, ...]:
    """A number's `NaN` is left to be refused. `None` is missing only where no level could be meant by it."""
    if field.kind != "text":
        return NULL_MARKERS
    return (*PRINTED_NULLS, *(WORDS_FOR_NOTHING if field.is_optional and not field.has_levels else ()))


def is_marker(cell: object, field: Field, place: str) -> bool:
    return isinstance(cell, str) and cell in _markers(field) and _is_missing(cell, field, place)


def without_markers(column: Column, field: Field, place: str) -> Column:
    """A text input's column, or a list's, with null for each marker that is not one of the input's levels."""
    if field.kind == "list":
        return _in_records(column, field, place)
    found = cells_like(column, _markers(field))
    if found.is_empty():
        return column
    found = found.filter(pl.col("text").is_in(_markers(field)))
    missing = [marker for marker in found["text"].unique() if _is_missing(marker, field, place)]
    if not missing:
        return column
    at = found.filter(pl.col("text").is_in(missing))["at"]
    return to_arrow(to_polars(column).cast(pl.String).scatter(at, None))


def _is_missing(marker: str, field: Field, place: str) -> bool:
    listed = field.listed_by(marker)
    if any(listed) and not all(listed):
        raise BookError(
            f"{place}, column {field.name}: {marker} is a level in one plan and a missing value in the other. "
            "List it in both, or empty those cells"
        )
    return not any(listed)


def _in_records(column: Column, field: Field, place: str) -> Column:
    """Leaves a column that is no list of records for the engine to refuse."""
    if not holds_records(column):
        return column
    inner = {one.name: one for one in field.fields if one.kind in ("text", "list")}

    def clean(fields: Fields, _: int) -> Fields:
        return [(name, without_markers(own, inner[name], place) if name in inner else own) for name, own in fields]

    pieces = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if all(with_fields(piece, clean) is piece for piece in pieces):
        return column
    return with_fields(in_one_piece(column), clean)
