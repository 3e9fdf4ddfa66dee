"""The columns that a partitioned folder keeps in its names, such as `region=North`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import polars as pl

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.locations import BookFile
from rating_engine.batch.sources.nulls import is_marker
from rating_engine.batch.sources.source import Cells, Source, to_arrow, to_polars
from rating_engine.errors import Refusal
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import READERS, fold, is_missing

_UNREADABLE = object()


class PartitionedSource:
    """Adds those that the file lacks to its own columns as text, so that `postcode=01001` keeps its zero."""

    def __init__(self, inner: Source, file: BookFile) -> None:
        self.inner, self.file = inner, file
        own = set(map(header_key, inner.headers))
        added = {header_key(name): name for name, _ in file.partition if header_key(name) not in own}
        self.headers: Sequence[str] = [*inner.headers, *added.values()]
        self.titles = inner.titles
        self.points_are_decimal, self.doubts_points = inner.points_are_decimal, inner.doubts_points

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        own = {field: position for field, position in positions.items() if position < len(self.inner.headers)}
        values = {field: self._value(self.headers[at]) for field, at in positions.items() if field not in own}
        for cells in self.inner.read(own, plain):
            for field, value in values.items():
                cells.columns[field] = to_arrow(pl.repeat(value, len(cells.rows), dtype=pl.String, eager=True))
            yield cells

    def _value(self, header: str) -> str | None:
        first, *others = _folders(self.file, header)
        if others:
            raise BookError(f"{self.file.place}: its folders give {header} both as {first!r} and as {others[0]!r}")
        return first


def _folders(file: BookFile, header: str) -> list[str | None]:
    return list(dict.fromkeys(value for name, value in file.partition if header_key(name) == header_key(header)))


def refuse_contradictions(file: BookFile, headers: Mapping[Field, str], cells: Cells) -> None:
    """Refuses each row whose own cell differs from the name of its folder. `headers` are those of the file itself."""
    for field, header in headers.items():
        for folder in _folders(file, header) if field.kind not in ("kept", "list") and not field.is_row_label else ():
            meant = _meaning(folder, field, file)
            if meant is _UNREADABLE:  # such as `start=2027-01`, which groups dates
                continue
            column = to_polars(cells.columns[field])
            if column.dtype.is_nested():
                continue
            others = [cell for cell in column.unique() if _meaning(cell, field, file) not in (meant, _UNREADABLE)]
            differs = column.is_in([cell for cell in others if cell is not None]).fill_null(None in others)
            for at in differs.arg_true():
                given = "an empty cell" if column[at] is None else repr(str(column[at]))
                message = f"{given} differs from the folder's name, {header}={folder or ''}; correct one of them"
                cells.faults.setdefault(at, Refusal("wrong_type", field.name, message))


def _meaning(cell: object, field: Field, file: BookFile) -> object:
    if is_missing(cell) or is_marker(cell, field, file.place):
        return None
    with suppress(ValueError):
        value = READERS[field.kind](cell)
        return fold(value) if isinstance(value, str) else value
    return _UNREADABLE
