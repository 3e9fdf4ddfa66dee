"""What a model's terms read from a book: each row's position on their axes.

The engine reads the policies, so that levels, tables and edges are matched exactly as they are when priced. All that
follows from the positions is NumPy.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

import rating_engine
from exporter.analysis.bases import Codes, Floats, is_curve, variable_of
from exporter.analysis.plans import parts_by_name, trimmed_plan, unused_prefix
from exporter.errors import ExportError
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Model, Polynomial, Step, Term


class Values(NamedTuple):
    """An entry for each policy, or each item, that could be scored."""

    results: list[Floats]
    positions: dict[Axis, Floats]
    rows: Codes  # the policy behind each entry
    refused: int
    first_refusal: str
    uncovered: int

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
        models = [
            Model(name="position", link="identity", each=each, terms=(term,))
            for axis in self.axes
            for term in _position_terms(axis)
        ]
        prefix = unused_prefix(plan)
        wanted: list[Model | Step] = [*parts, *models]
        outputs = [part.replace(name=f"{prefix}{index}") for index, part in enumerate(wanted)]
        self.plan = trimmed_plan([*parts_by_name(plan).values(), *outputs], [part.name for part in outputs])
        self._unread = {each.label for each in plan.inputs} - {each.label for each in self.plan.inputs}
        self.plans: list[Plan] = [self.plan, *(cover.plans if cover else ())]

    def _score(self, policies: pa.Table) -> pl.DataFrame:
        # An input that was trimmed away could pass for a list's field of the same name, sent at the wrong depth.
        read = policies.select([name for name in policies.column_names if name not in self._unread])
        return rating_engine.load(self.plan, verify=False).score_book(read).frame

    def read(self, policies: pa.Table) -> Values:
        scored = self._score(policies)
        errors, covered = scored["error"], pl.repeat(True, scored.height, eager=True)
        if self.cover:
            cover = self.cover._score(policies)
            covered = cover[self.cover.plan.outputs[0]].fill_null(True)
            errors = cover["error"].fill_null(errors)
        refused = errors.is_not_null() & covered
        kept = scored.select(self.plan.outputs).with_row_index().filter(covered & ~refused)
        while isinstance(kept.dtypes[1], pl.List):
            kept = kept.filter(pl.nth(1).list.len() > 0).explode(self.plan.outputs)
            kept = kept.with_columns(pl.col(name).struct["value"].alias(name) for name in self.plan.outputs)
        rows, *columns = (column.cast(pl.Float64).to_numpy() for column in kept.get_columns())
        readings, positions = iter(columns[self.count :]), {}
        for axis in self.axes:
            positions[axis] = next(readings) - (not is_curve(axis))
            if is_curve(axis) and axis.missing == "coefficient":
                positions[axis][next(readings) > 0] = np.nan
        first = int(refused.arg_max() or 0)
        refusal = f"row {first + 1}: {errors[first]}" if refused.any() else ""
        counts = int(refused.sum()), refusal, int((~covered).sum())
        return Values(columns[: self.count], positions, rows.astype(np.intp), *counts)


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
