"""What a model's terms read from a book: each row's position on their axes.

The engine reads the policies, so that levels, tables and edges are matched exactly as they are when priced. All that
follows from the positions is NumPy.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

import rating_engine
from exporter.analysis.bases import Codes, Floats, is_curve, variable_of
from exporter.analysis.books import Book, Data, Names, whole_book
from exporter.analysis.items import flat_plan, holders_of, items_in, list_labels, with_fitted_columns
from exporter.analysis.plans import parts_by_name, trimmed_plan, unused_prefix
from exporter.errors import ExportError
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Model, Polynomial, Step, Term


class Values(NamedTuple):
    """An entry for each policy, or each item, that could be scored."""

    results: list[Floats]
    positions: dict[Axis, Floats]
    rows: Codes  # the row of `ValueReader.book` behind each entry: a policy, or an item
    refused: int
    first_refusal: str
    uncovered: int
    unexposed: int = 0

    def complete(self) -> "Values":
        if self.refused:
            raise ExportError(f"the plan refuses {self.refused:,} rows of the data; the first is {self.first_refusal}")
        return self


class ValueReader:
    """Reads the results of some models or steps over a plan, and the positions on some axes.

    All are per policy, or all per item of the list `each`. With `cover`, only rows where its result is true are read.
    """

    def __init__(
        self,
        plan: Plan,
        parts: Sequence[Model | Step] = (),
        axes: Iterable[Axis] = (),
        each: str = "",
        cover: "ValueReader | None" = None,
    ) -> None:
        self.count, self.axes, self.cover = len(parts), list(dict.fromkeys(axes)), cover
        self.each = each or next((part.each for part in parts), "")
        models = [
            Model(name="position", link="identity", each=self.each, terms=(term,))
            for axis in self.axes
            for term in _position_terms(axis)
        ]
        prefix, plan = unused_prefix(plan), with_fitted_columns(plan, self.each)
        wanted: list[Model | Step] = [*parts, *models]
        outputs = [part.replace(name=f"{prefix}{index}") for index, part in enumerate(wanted)]
        self.plan = trimmed_plan([*parts_by_name(plan).values(), *outputs], [part.name for part in outputs])
        self._unread = {each.label for each in plan.inputs} - {each.label for each in self.plan.inputs}
        self.plans: list[Plan] = [self.plan, *(cover.plans if cover else ())]

    def book(self, data: Data, numbers: Names = (), labels: Names = ()) -> Book:
        """The data with some more of its columns, by policy or by item, as `Values.rows` counts them."""
        return whole_book(data, self.plans, numbers, labels, self.each)

    def _score(self, policies: pa.Table, is_flat: bool) -> tuple[pl.Series, pl.DataFrame]:
        """Each policy's error, and the outputs for the policies or items that have none."""
        if is_flat:
            plan, read = flat_plan(self.plan, self.each), policies
        else:
            # An input that was trimmed away could pass for a list's field of the same name, sent at the wrong depth.
            plan, read = self.plan, policies.select([n for n in policies.column_names if n not in self._unread])
        scored = rating_engine.load(plan, verify=False).score_book(read).frame
        kept = scored.filter(pl.col("error").is_null()).select(plan.outputs)
        while isinstance(kept.dtypes[0], pl.List):
            kept = kept.filter(pl.nth(0).list.len() > 0).explode(plan.outputs)
            kept = kept.with_columns(pl.col(name).struct["value"].alias(name) for name in plan.outputs)
        return scored["error"], kept

    def read(self, policies: pa.Table) -> Values:
        lists = list_labels(self.plan, self.each)
        is_flat = bool(lists) and lists[0] not in policies.column_names
        errors, outputs = self._score(policies, is_flat)
        holders = holders_of(items_in(policies, lists)) if lists and not is_flat else np.arange(len(errors))
        scored, covered = errors.is_null().to_numpy()[holders], np.ones(len(holders), bool)
        if self.cover:
            cover_errors, cover = self.cover._score(policies, is_flat)
            covered[cover_errors.is_null().to_numpy()[holders]] = cover.to_series().fill_null(True).to_numpy()
            errors = cover_errors.fill_null(errors)
        # A policy's error does not count if nothing of it has the cover.
        is_spared = np.bincount(holders, ~covered, len(errors)) >= np.bincount(holders, None, len(errors)).clip(1)
        refused = errors.is_not_null().to_numpy() & ~is_spared
        kept = covered & ~refused[holders]
        rows = np.flatnonzero(kept)
        columns = [column.cast(pl.Float64).to_numpy()[kept[scored]] for column in outputs]
        readings, positions = iter(columns[self.count :]), {}
        for axis in self.axes:
            positions[axis] = next(readings) - (not is_curve(axis))
            if is_curve(axis) and axis.missing == "coefficient":
                positions[axis][next(readings) > 0] = np.nan
        first = int(refused.argmax()) if refused.any() else 0
        refusal = f"row {first + 1}: {errors[first]}" if refused.any() else ""
        counts = int(refused.sum()), refusal, int((~covered).sum())
        return Values(columns[: self.count], positions, rows, *counts)

    def read_exposed(self, book: Book, *exposures: str | None) -> Values:
        """Leaves out and counts the rows with 0 in any of these columns, since an offset has no logarithm for them."""
        exposed = np.all([book.weights(column) > 0 for column in exposures], axis=0)
        if exposed.all():
            return self.read(book.policies)
        if book.nesting:  # an item cannot be taken out, since the policy's other items may count it
            reader = copy(self)
            reader.plan = _allowing_zero(self.plan, exposures)
            read = reader.read(book.policies)
            kept = exposed[read.rows]
            positions = {axis: at[kept] for axis, at in read.positions.items()}
            results, rows = [each[kept] for each in read.results], read.rows[kept]
            return read._replace(results=results, positions=positions, rows=rows, unexposed=int((~kept).sum()))
        rows = np.flatnonzero(exposed)
        read = self.read(book.policies.take(rows))
        refusal = re.sub(r"^row (\d+)", lambda row: book.place(rows[int(row[1]) - 1]), read.first_refusal)
        return read._replace(rows=rows[read.rows], first_refusal=refusal, unexposed=int((~exposed).sum()))


def _allowing_zero(plan: Plan, exposures: Names) -> Plan:
    """The plan with offsets that take an exposure of 0 as 1."""
    models = list(plan.models)
    for name in {at.input.name for at in inputs_at(plan.inputs) if at.input.label in exposures}:
        models = [
            m.replace(offset=m.offset.replace(f"log({name})", f"log({name} if {name} > 0 else 1)")) for m in models
        ]
    return plan.replace(models=tuple(models))


def line_in(axis: Axis) -> Axis:
    """A straight line in an axis's variable."""
    return Axis(of=variable_of(axis).name, polynomial=Polynomial(degree=1), missing=axis.missing)


def _position_terms(axis: Axis) -> Iterator[Term]:
    """Terms whose effects are a curve's variable and whether it is missing, or a cell's number from 1."""
    if not is_curve(axis):
        yield Term(name="cell", axes=(axis,), coefficients=tuple(map(float, range(1, axis.size + 1))))
        return
    line = line_in(axis)
    yield Term(name="value", axes=(line,), coefficients=(0.0, 1.0, 0.0)[: line.size])
    if axis.missing == "coefficient":
        yield Term(name="missing", axes=(line,), coefficients=(0.0, 0.0, 1.0))
