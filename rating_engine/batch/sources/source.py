"""What every format gives the reader."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import polars as pl
import pyarrow as pa

from rating_engine.batch.cells import Cell
from rating_engine.batch.fields import Field
from rating_engine.batch.locations import BookFile
from rating_engine.errors import Refusal
from rating_engine.frames import from_arrow

Column: TypeAlias = pa.Array | pa.ChunkedArray


class Cells(NamedTuple):
    """A run of one file's rows. A column holds text wherever the file gives it no other type."""

    columns: dict[Field, Column]
    rows: Sequence[int]  # each row's number in the file
    faults: dict[int, Refusal]  # the rows that could not be read, by position in this run
    progress: float  # the share of the file that has been read
    currencies: Mapping[str, tuple[int, str]] = {}  # the first row and field that a format shows in each currency
    remarks: Sequence[str] = ()  # what the user may not expect of how the file was read


class Source(Protocol):
    headers: Sequence[str]
    # Whether the text 1.250 is read as 1.25, unless something in the file shows decimal commas.
    points_are_decimal: bool
    doubts_points: bool  # whether, even so, 200.000 may be an amount that someone typed

    @property
    def titles(self) -> Sequence[Sequence[Cell]]:
        """The rows above the header."""

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        """Starts from the top and gives at least one run.

        The fields in `plain`, which may change between runs, are expected to hold plain numbers. A source may parse
        them itself, wherever they all do.
        """


Opener: TypeAlias = Callable[[BookFile], Source]


def to_arrow(series: pl.Series) -> pa.Array:
    """Text stays in Polars' own layout, so nothing is copied."""
    return series.to_arrow(compat_level=pl.CompatLevel.newest())


def to_polars(column: Column) -> pl.Series:
    return from_arrow(column)
