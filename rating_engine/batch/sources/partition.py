"""The columns that a partitioned folder keeps in its names, such as `region=North`."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from rating_engine.batch.fields import Field
from rating_engine.batch.sources.source import Cells, Source, to_arrow


class PartitionedSource:
    """Adds them to one file's own columns as text, so that `postcode=01001` keeps its zero."""

    def __init__(self, inner: Source, partition: Mapping[str, str | None]) -> None:
        self.inner = inner
        self.values = {name: value for name, value in partition.items() if name not in inner.headers}
        self.headers: Sequence[str] = [*inner.headers, *self.values]
        self.titles = inner.titles
        self.points_are_decimal = inner.points_are_decimal

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        own = {field: position for field, position in positions.items() if position < len(self.inner.headers)}
        for cells in self.inner.read(own, plain):
            for field in positions.keys() - own.keys():
                value = self.values[self.headers[positions[field]]]
                cells.columns[field] = to_arrow(pl.repeat(value, len(cells.rows), dtype=pl.String, eager=True))
            yield cells
