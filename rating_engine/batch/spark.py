"""Scoring a Spark DataFrame, for books beyond one machine."""

import os
import pickle
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa

from rating_engine.batch.fields import Field, find_columns, input_fields
from rating_engine.batch.result_columns import PLAN_COLUMN, priced_by, refuse_clashes
from rating_engine.plan.plans import Plan
from rating_engine.plan.strays import item_labels
from rating_engine.scoring.engine import Engine, load

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType

_ENGINES_PER_WORKER = 4

# Spark keeps a worker's Python process from task to task, and this with it.
_engines: dict[str, Engine] = {}


def score(
    df: "DataFrame",
    plan: str | os.PathLike[str] | Plan | Engine,
    *,
    keep: Sequence[str] | None = None,
    explain: bool = False,
) -> "DataFrame":
    """The columns in `keep`, then those that `Engine.score` gives, then `priced_by`.

    Spark's rows have no order by which to match results to policies, so every column is kept unless `keep` names some.
    The plan travels with the job: only the caller needs its file. The session may be classic or Spark Connect.
    """
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
    from pyspark.sql.types import StructField, StructType

    engine = plan if isinstance(plan, Engine) else load(plan)
    strays = [Field(name, "kept") for name in item_labels(engine.plan.inputs) if df.columns.count(name) == 1]
    inputs = (*input_fields([engine.plan]), *strays)  # the engine looks at strays for values at the wrong depth
    kept = [Field(name, "kept") for name in dict.fromkeys(df.columns if keep is None else keep)]
    wanted = {field: field.name for field in (*inputs, *kept)}
    positions = find_columns("the DataFrame", df.columns, wanted, suggest_options=False)
    types = {field: df.schema[at].dataType for field, at in positions.items()}
    types |= {field: _by_the_clock(types[field]) for field in inputs}
    sent = list(dict.fromkeys((positions[field], types[field]) for field in wanted))
    place = {field: sent.index((positions[field], types[field])) for field in wanted}
    # Numbering the columns spares quoting names such as `Veh.Age`.
    numbered = df.toDF(*(f"c{at}" for at in range(len(df.columns))))
    book = numbered.select(*(numbered[at].cast(kind).alias(f"sent{index}") for index, (at, kind) in enumerate(sent)))
    task = _Task(
        engine.content_hash,
        zlib.compress(pickle.dumps(engine.plan), 1),
        {field.name: place[field] for field in inputs},
        [place[field] for field in kept],
        explain,
    )
    no_rows = to_arrow_schema(StructType([StructField(field.name, types[field]) for field in inputs])).empty_table()
    results = task.results(engine, no_rows).schema
    refuse_clashes([field.name for field in kept], results.names[:-1], "rename it, or leave it out of keep=")
    fields = [*(df.schema[positions[field]] for field in kept), *from_arrow_schema(results)]
    return book.mapInArrow(task, StructType(fields))


def _by_the_clock(kind: "DataType") -> "DataType":
    """Spark shows a timestamp in the session's time zone, so that is the zone in which it has its date."""
    from pyspark.sql.types import ArrayType, StructField, StructType, TimestampNTZType, TimestampType

    if isinstance(kind, ArrayType):
        return ArrayType(_by_the_clock(kind.elementType), kind.containsNull)
    if isinstance(kind, StructType):
        return StructType([StructField(field.name, _by_the_clock(field.dataType), field.nullable) for field in kind])
    return TimestampNTZType() if isinstance(kind, TimestampType) else kind


@dataclass(frozen=True)
class _Task:
    """What each worker runs on its share of the book."""

    content_hash: str
    plan: bytes  # Spark Connect has no broadcasts. As bytes, it costs next to nothing to the tasks that do not open it
    inputs: dict[str, int]
    kept: list[int]
    explain: bool

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        engine = self.engine()
        for batch in batches:
            book = pa.Table.from_batches([batch])
            results = self.results(engine, book.select(list(self.inputs.values())).rename_columns(list(self.inputs)))
            kept = book.select(self.kept)
            yield from pa.Table.from_arrays(
                [*kept.columns, *results.columns], schema=pa.schema([*kept.schema, *results.schema])
            ).to_batches()

    def engine(self) -> Engine:
        """Each worker replays the plan's cases for itself, since its machine may differ from the driver's."""
        if self.content_hash not in _engines:
            if len(_engines) == _ENGINES_PER_WORKER:
                del _engines[next(iter(_engines))]
            _engines[self.content_hash] = load(pickle.loads(zlib.decompress(self.plan)))
        return _engines[self.content_hash]

    def results(self, engine: Engine, policies: pa.Table) -> pa.Table:
        frame = engine.score_book(policies, explain=self.explain).frame
        label = pl.lit(priced_by(engine.plan, self.content_hash)).alias(PLAN_COLUMN)
        table = frame.with_columns(label).to_arrow()
        return table.cast(pa.schema([field.with_type(_as_in_spark(field.type)) for field in table.schema]))


def _as_in_spark(kind: pa.DataType) -> pa.DataType:
    """Spark has no dictionary type, and its text and lists have 32-bit offsets."""
    if pa.types.is_dictionary(kind) or pa.types.is_large_string(kind):
        return pa.string()
    if pa.types.is_large_list(kind):
        return pa.list_(_as_in_spark(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_as_in_spark(field.type)) for field in kind])
    return kind
