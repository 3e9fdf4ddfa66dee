"""Small plans that put questions about a term to the engine, so that nothing here evaluates a basis itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

import rating_engine
from exporter.errors import ExportError
from exporter.shaping.bases import curves
from exporter.shaping.excerpts import excerpt
from exporter.shaping.terms import Floats, PlacedTerm, is_curve
from exporter.shaping.variables import variable_of
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Model, Polynomial, Step, Term
from rating_engine.plan.values import READERS, read_ordinal, spell

ABSENT = -1e300  # stands for a missing value, since a model's result is always a finite number
MONOTONE: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


@dataclass(frozen=True)
class Readings:
    """The probes' results for each policy, or each item, that could be scored."""

    columns: list[pl.Series]
    rows: NDArray[np.intp]  # the policy behind each result
    refused: int
    first_refusal: str

    def __getitem__(self, index: int) -> Floats:
        values = self.columns[index].cast(pl.Float64).to_numpy()
        return np.where(values == ABSENT, np.nan, values)

    def complete(self) -> "Readings":
        if self.refused:
            raise ExportError(f"the plan refuses {self.refused:,} rows of the data; the first is {self.first_refusal}")
        return self


class Probes:
    """Models and steps that read a plan's parts. All are per policy, or all per item of one list."""

    def __init__(self, plan: Plan, probes: Sequence[Model | Step]) -> None:
        self.plan = excerpt(plan, probes)

    def read(self, policies: pa.Table, only: NDArray[np.bool_] | None = None) -> Readings:
        """Rows outside `only` are neither read nor counted as refused."""
        scored = rating_engine.load(self.plan, verify=False).score_book(policies).frame
        wanted = pl.Series(np.ones(scored.height, bool) if only is None else only)
        refused = scored["error"].is_not_null() & wanted
        first = int(refused.arg_max() or 0)
        kept = scored.select(self.plan.outputs).with_row_index().filter(wanted & ~refused)
        if isinstance(kept.dtypes[1], pl.List):
            kept = kept.filter(pl.nth(1).list.len() > 0).explode(self.plan.outputs)
            kept = kept.with_columns(pl.col(name).struct["value"].alias(name) for name in self.plan.outputs)
        rows, *columns = kept.get_columns()
        refusal = f"row {first + 1}: {scored['error'][first]}" if refused.any() else ""
        return Readings(columns, rows.to_numpy().astype(np.intp), int(refused.sum()), refusal)


def effect_probe(model: Model, *terms: Term) -> Model:
    return Model(name="probe", link="identity", each=model.each, terms=terms)


def value_probe(model: Model, axis: Axis) -> Model:
    """Reads an axis's numeric variable; NaN where it is missing."""
    line = Axis(of=variable_of(axis).name, polynomial=Polynomial(degree=1), missing=axis.missing)
    return effect_probe(model, Term(name="value", axes=(line,), coefficients=(0.0, 1.0, ABSENT)[: line.size]))


def position_probe(model: Model, axis: Axis) -> Model:
    """Reads the value along a curve, or the index of the level or bin; NaN where the axis takes no part."""
    if is_curve(axis):
        return value_probe(model, axis)
    # A `zero` tail gives 0, so the cells count from 1 and the intercept takes that 1 back: such a value reads -1.
    cells = Term(name="cell", axes=(axis,), coefficients=tuple(np.arange(1.0, axis.size + 1).tolist()))
    return effect_probe(model, cells).replace(intercept=-1.0)


def find_cell(placed: PlacedTerm, index: int, values: Sequence[Any]) -> list[int]:
    """The coefficient for each level, bin label, or value inside a bin."""
    axis, kind = placed.term.axes[index], placed.kinds[index]
    known = {label: cell for cell, label in enumerate(placed.labels(index))}

    def find(value: Any) -> int:
        if isinstance(value, str) and value in known:
            return known[value]
        try:
            if axis.levels:
                return known[spell(READERS[kind](value))]
            numbered = np.arange(1.0, axis.size + 1)[:, None]
            if (cell := curves(axis, numbered, np.array([read_ordinal(value, kind)])).item()) > 0:
                return int(cell) - 1
        except (KeyError, ValueError):
            pass
        raise ExportError(f"term {placed.name!r} has no {'level' if axis.levels else 'bin for'} {value!r}")

    return [find(value) for value in values]


def known_range(plan: Plan, analysis: Analysis, model: Model, axis: Axis, *, fitted: bool) -> tuple[float, float]:
    """The values of an axis's variable over its inputs' fitted ranges, or their limits. An open end is infinite."""
    formula = analysis.formula(variable_of(axis).name, model.each)
    return _sampled_range(plan, analysis, model, axis, fitted) or _bounds(analysis, formula, fitted)


def _bounds(analysis: Analysis, formula: Formula, fitted: bool) -> tuple[float, float]:
    """Bounds from the inputs' own, which hold through steps, clipping and arithmetic."""
    if formula.op == "literal":
        return formula.value, formula.value
    if formula.op == "input":
        source = analysis.space.inputs[formula.value].input
        low, high = (source.fitted_min, source.fitted_max) if fitted else (source.min, source.max)
        return -np.inf if low is None else low, np.inf if high is None else high
    if formula.op == "named" and (result := analysis.space.results[formula.value]):
        return _bounds(analysis, result, fitted)
    if formula.op == "over" and formula.value[0] in ("min", "max", "mean"):
        return _bounds(analysis, formula.args[0], fitted)
    if formula.op not in (*MONOTONE, "if"):
        return -np.inf, np.inf
    ends: list[Any] = [_bounds(analysis, arg, fitted) for arg in formula.args[formula.op == "if" :]]
    if formula.op == "/" and ends[1][0] <= 0 <= ends[1][1]:
        return -np.inf, np.inf
    with np.errstate(all="ignore"):
        corners = np.ravel(ends) if formula.op == "if" else reduce(MONOTONE[formula.op].outer, ends)
    corners = np.where(np.isnan(corners), 0.0, corners)  # such as 0 times an open end
    return float(corners.min()), float(corners.max())


def _sampled_range(
    plan: Plan, analysis: Analysis, model: Model, axis: Axis, fitted: bool
) -> tuple[float, float] | None:
    declared = {each.name: each for each in plan.inputs}
    declared |= {f"{each.name}.{field.name}": field for each in plan.inputs for field in each.fields}
    paths = [path for path in analysis.inputs_of(axis.of, model.each) if declared[path].type != "list"]
    if len(paths) != 1 or (source := declared[paths[0]]).type not in ("number", "integer"):
        return None
    low, high = (source.fitted_min, source.fitted_max) if fitted else (source.min, source.max)
    if low is None or high is None:
        return None
    if variable_of(axis).name == source.name:
        return low, high
    values = np.linspace(low, high, 1001)
    column = pa.array(values.round() if source.type == "integer" else values)
    probes = Probes(plan, [value_probe(model, axis)])
    if [each.name for each in probes.plan.inputs] != paths:
        return None
    read = probes.read(pa.table({source.label: column}))[0]
    return (float(read.min()), float(read.max())) if len(read) else None
