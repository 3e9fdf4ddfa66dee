"""Compares an engine with the answers that another system wrote in a book's columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from rating_engine.batch.reading import Chunk
from rating_engine.errors import PolicyError
from rating_engine.parity.reference import Reference
from rating_engine.parity.report import Comparison, Difference, ParityError
from rating_engine.parity.tolerance import PARITY, response_tolerance, source_precision
from rating_engine.plan.expressions.analysis import Output
from rating_engine.plan.limits import MAX_PLACES
from rating_engine.plan.schema import Model, ScalarType

# The parity rule needs the slow reference evaluator, so it is applied only to differences this small, and only until
# this many mismatches are certain.
NEAR_MISS = 1e-8
ENOUGH_MISMATCHES = 1_000


class Allowance(NamedTuple):
    """How far a number may be from the expected one, over and above the parity rule."""

    absolute: float = 0.0
    relative: float = 0.0


def expected_columns(outputs: Sequence[Output], expected: Iterable[str]) -> dict[Output, str]:
    """Reads `OUTPUT=COLUMN`, or a bare column: that is for the output of its name, or else for the last one."""
    by_name = {output.name: output for output in outputs}
    columns: dict[Output, str] = {}
    for text in expected:
        name, equals, column = text.partition("=")
        if equals and name not in by_name:
            raise ParityError(f"{name} is not an output; the plan has {', '.join(by_name)}")
        output = by_name.get(name, outputs[-1])
        if output.each:
            raise ParityError(f"{output.name} has a value for each of {output.each}, which one column cannot hold")
        if output in columns:
            raise ParityError(f"two columns are expected of {output.name}; write each as OUTPUT=COLUMN")
        columns[output] = column if equals else text
    return columns


def column_types(columns: Mapping[Output, str]) -> dict[str, ScalarType]:
    return {
        column: "number" if output.type == "amount" or output.type == "integer" else output.type
        for output, column in columns.items()
    }


class BookComparison:
    """A blank expected cell means that the policy should have no price."""

    def __init__(self, reference: Reference, columns: Mapping[Output, str], allowance: Allowance, keep: int) -> None:
        self._reference, self._columns, self._allowance = reference, columns, allowance
        pairs = ", ".join(f"{output.name} against column {column}" for output, column in columns.items())
        self.result = Comparison(f"Book ({pairs})", keep)

    def add(self, chunk: Chunk, scored: pl.DataFrame) -> None:
        mismatched: set[int] = set()
        for output, column in self._columns.items():
            if output.name not in scored.columns:
                raise ParityError(f"the server's plan has no output {output.name}")
            rows = scored.select("status", "error", actual=output.name).with_columns(expected=chunk.extra[column])
            wrong = self._differing(rows.with_row_index("row"), output)
            if output.type == "number":
                wrong = self._beyond_the_rule(wrong, output, chunk)
            mismatched.update(wrong["row"].to_list())
            self.result.values += rows["expected"].count()
            self.result.record(
                Difference(
                    row["size"],
                    f"policy {chunk.first_row + row['row'] + 1:,}",
                    output.name,
                    "no price" if row["expected"] is None else row["expected"],
                    ": ".join(filter(None, (row["status"], row["error"]))) if row["actual"] is None else row["actual"],
                    row["tolerance"],
                )
                for row in wrong.top_k(self.result.keep, by="size").sort("row").iter_rows(named=True)
            )
        self.result.policies += scored.height
        self.result.mismatched += len(mismatched)

    def _differing(self, rows: pl.DataFrame, output: Output) -> pl.DataFrame:
        actual, expected = pl.col("actual"), pl.col("expected")
        if rows["expected"].dtype != pl.Float64:
            differs = actual.cast(pl.String).ne_missing(expected.cast(pl.String))
            return rows.filter(differs).with_columns(size=math.inf, tolerance=None)
        tolerance = pl.max_horizontal(self._allowance.absolute, self._allowance.relative * expected.abs())
        if output.type == "amount":
            # Through text, which gives the nearest double. Rounding makes a difference of 0.01 exactly 0.01.
            gap = (actual.cast(pl.String).cast(pl.Float64) - expected).abs().round(MAX_PLACES + 1)
        else:
            gap = (actual.cast(pl.Float64) - expected).abs()
        if output.type == "number":
            tolerance = pl.max_horizontal(tolerance, self._precision(output) * expected.abs())
        agrees = (expected.is_finite() & (gap <= tolerance)).fill_null(actual.is_null() & expected.is_null())
        size = (gap / expected.abs()).fill_nan(math.inf).fill_null(math.inf)
        return rows.with_columns(gap=gap, size=size, tolerance=tolerance).filter(~agrees)

    def _precision(self, output: Output) -> float:
        model = self._reference.outline.definitions[output.name]
        return source_precision(model) if isinstance(model, Model) else PARITY

    def _beyond_the_rule(self, wrong: pl.DataFrame, output: Output, chunk: Chunk) -> pl.DataFrame:
        """Drops the rows that pass the parity rule, whose tolerance grows with the size of a model's contributions."""
        model = self._reference.outline.definitions[output.name]
        wrong = wrong.with_columns(scale=pl.col("expected").abs().clip(lower_bound=1))
        reach = NEAR_MISS * self._precision(output) / PARITY
        near = wrong.filter(pl.col("gap").is_finite() & (pl.col("gap") <= reach * pl.col("scale")))
        if not isinstance(model, Model):
            return wrong.filter(
                ~pl.col("row").is_in(near.filter(pl.col("gap") <= PARITY * pl.col("scale"))["row"].to_list())
            )
        excused, confirmed = [], self.result.mismatched
        for row, gap in near.select("row", "gap").iter_rows():
            if confirmed >= ENOUGH_MISMATCHES:
                break
            with suppress(PolicyError):
                contributions = self._reference.contributions(chunk.policies.slice(row, 1).to_pylist()[0], model.name)
                if gap <= response_tolerance(model, contributions, source_precision(model)):
                    excused.append(row)
                    continue
            confirmed += 1
        return wrong.filter(~pl.col("row").is_in(excused))
