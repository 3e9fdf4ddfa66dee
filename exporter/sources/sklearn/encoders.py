"""Steps that expand a column into levels, bands or splines. Each is read by evaluating a copy of it."""

import copy
import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from exporter.errors import Inexact
from exporter.expressions import build
from exporter.recovery.inputs import level_type, spell_level
from exporter.recovery.terms import Block, Floats, Probe, open_bins
from exporter.sources.sklearn.tracing import Basis, Cell, Column, Expansion, Formula, Lookup, Trace, Value
from rating_engine.plan.schema import AbsentRule, Axis, BSpline, Levels, SplineTail

UNSEEN = -1  # in place of a category's position
TAILS: dict[str, SplineTail] = {
    "constant": "constant",
    "linear": "linear",
    "continue": "polynomial",
    "periodic": "periodic",
    "error": "error",
}
UNTIE = "Refit with knots='uniform', or list distinct knots"

Columns = Callable[[Floats], Floats]


def encode(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """OneHotEncoder, OrdinalEncoder and TargetEncoder, each read by encoding every one of its categories."""
    if type(step) is TargetEncoder and step.target_type_ == "multiclass":
        raise Inexact("it took the response for several classes", "Refit it with target_type='continuous'")
    probe = standalone(step)
    if type(step) is OneHotEncoder:
        probe.sparse_output = True
    first_row = [categories[:1] for categories in step.categories_]
    outputs: list[Value] = []
    for place, value in enumerate(values):
        unseen = _unseen(step, place)
        basis, positions = _positions(
            trace, value, step.categories_[place], "error" if unseen is None else "coefficient"
        )
        encoded = _transformed(probe, first_row, place, step.categories_[place])
        if type(step) is OneHotEncoder:
            own = encoded[:, len(outputs) : len(outputs) + step._n_features_outs[place]]
            outputs += _indicators(value.label, basis, own[np.where(positions == UNSEEN, unseen or 0, positions)])
        else:
            table = np.append(encoded[:, place], np.nan if unseen is None else unseen)
            outputs.append(Lookup(value.label, basis, table[positions]))
    return outputs


def _unseen(step: Any, place: int) -> Any:
    """What the model learned for a new level: the target's mean, or the position of a category in the rare group.

    Other settings give a new level the dropped level's price or an arbitrary code, so the plan refuses it.
    """
    if type(step) is TargetEncoder:
        return float(step.target_mean_)
    if type(step) is OrdinalEncoder or step.handle_unknown not in ("infrequent_if_exist", "warn"):
        return None
    rare = getattr(step, "infrequent_categories_", [None] * (place + 1))[place]
    return None if rare is None else _index(step.categories_[place]).get_loc(rare[0])


def _index(categories: Any) -> pd.Index:
    return pd.Index(pd.Series(categories, dtype=categories.dtype), dtype=object)


def _positions(trace: Trace, value: Value, categories: Any, unseen: AbsentRule) -> tuple[Basis, Any]:
    """An axis, and for each of its basis functions the position of the encoder's category."""
    known = _index(categories)
    nulls = np.flatnonzero(known.isna()).tolist()
    levels, positions = known.dropna().tolist(), np.flatnonzero(known.notna()).tolist()
    if len(nulls) + (isinstance(value, Column) and value.fill is not None and value.marker is None) > 1:
        raise Inexact(f"it tells None from NaN in {value.label}", "Make every missing value NaN, and refit")

    if isinstance(value, Column):
        if value.fill is not None:
            filled = known.get_indexer([value.fill]).tolist()
            if value.marker is None:
                nulls = filled if filled != [UNSEEN] else []
            elif filled != [UNSEEN] and value.marker not in levels:
                levels, positions = [*levels, value.marker], positions + filled
        axis = trace.inputs.levels(value.column, levels, unseen, "coefficient" if nulls else "error")
    elif isinstance(number := trace.number(value), Formula):
        # A function's true and false are 1 and 0 here, as they are to NumPy beside a number.
        own = [int(level) if isinstance(level, bool | np.bool_) else level for level in levels]
        spelled = Levels(values=tuple(spell_level(level, level_type([level])) for level in own), unseen=unseen)
        nulls = nulls if nulls and trace.optional(number.nullable) else []
        axis = Axis(of=number.of, levels=spelled, missing="coefficient" if nulls else "error")
    else:
        found = known.get_indexer(number.values)
        if unseen == "error" and UNSEEN in found:
            raise Inexact(f"a band or level of {value.label} had no rows in the fit", "Merge it with its neighbour")
        return number.basis, found
    return Basis(value.label, axis), np.array(positions + [UNSEEN] * (unseen == "coefficient") + nulls)


def discretize(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """KBinsDiscretizer ignores its outer edges. An earlier scaler stays in the axis, so that edges compare exactly."""
    if step.dtype is not None and np.dtype(step.dtype) != np.float64:
        raise Inexact("it rounds each value to float32 before finding its band", "Refit it without dtype=")
    outputs: list[Value] = []
    for value, edges in zip(values, step.bin_edges_, strict=True):
        if isinstance(number := trace.number(value), Formula):
            basis = Basis(value.label, Axis(of=number.of, bins=open_bins([-np.inf, *edges[1:-1], np.inf], "left")))
            bands = np.arange(len(edges) - 1)
        else:
            basis, bands = number.basis, np.searchsorted(edges[1:-1], number.values, side="right")
        if step.encode == "ordinal":
            outputs.append(Lookup(value.label, basis, bands.astype(float)))
        else:
            outputs += _indicators(value.label, basis, np.eye(len(edges) - 1)[bands])
    return outputs


def expand(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """SplineTransformer, which at degrees 0 and 1, and on tied knots, departs from its own splines."""
    probe = standalone(step)
    inside = [spline.t[step.degree] for spline in step.bsplines_]
    width = step.n_features_out_ // len(values)

    def columns(place: int, points: Floats) -> Floats:
        own = _transformed(probe, inside, place, points)[:, place * width : (place + 1) * width]
        return np.asarray(own.toarray() if sparse.issparse(own) else own)

    outputs: list[Value] = []
    for place, value in enumerate(values):
        own = partial(columns, place)
        if isinstance(number := trace.number(value), Formula):
            axis = _spline_axis(number, step.bsplines_[place].t, step.degree, TAILS[step.extrapolation], own)
            if getattr(step, "handle_missing", "error") == "zeros" and trace.optional(number.nullable):
                axis = axis.replace(missing="coefficient")
            points = Probe(axis)
            basis, matrix = Basis(value.label, axis), Block.recover(points, own(points.points)).matrix
        else:
            basis, matrix = number.basis, own(number.values.astype(float))
        outputs += _indicators(value.label, basis, matrix)
    return outputs


def _spline_axis(value: Formula, knots: Floats, degree: int, tail: SplineTail, columns: Columns) -> Axis:
    low, high = knots[degree].item(), knots[-degree - 1].item()
    tied_low, tied_high = knots[degree + 1] == low, knots[-degree - 2] == high
    if low == high:
        raise Inexact(f"all its knots for {value.label} are at {low:g}", UNTIE)
    steps = (high - low) * np.array([0.1, 0.3])
    below = _tail(columns, low - steps, tail, tied_low)
    above = _tail(columns, high + steps, tail, tied_high)
    of = value.of
    if tied_high:
        # Every column is then zero at the top knot itself, so the domain has to end one float sooner.
        if above != "zero" or columns(np.array([high])).any():
            raise Inexact(f"its top knots for {value.label} are tied at {high:g}, where the curve jumps", UNTIE)
        knots = np.minimum(knots, math.nextafter(high, low))
    elif tail == "periodic" and (degree == 0 or tied_low):
        # The curve jumps where it wraps, and the library wraps at the top knot itself.
        of, below, above = build("+", low, build("%", build("-", of, low), high - low)), "error", "error"
    return Axis(of=of, bspline=BSpline(degree=degree, knots=knots.tolist(), below=below, above=above))


def _tail(columns: Columns, points: Floats, stated: SplineTail, tied: bool) -> SplineTail:
    """What the library really does at two points past one end."""
    try:
        found = columns(points)
    except ValueError:
        return "error"
    if not found.any() and (tied or stated == "constant"):
        return "zero"
    # Past tied knots it may continue only some of its columns, which is no rule that a price should follow.
    return "error" if tied and stated != "periodic" and not np.allclose(found.sum(axis=1), 1) else stated


def standalone(step: Any) -> Any:
    """A copy of a fitted step that takes unnamed columns and gives arrays."""
    step = copy.deepcopy(step)
    vars(step).pop("feature_names_in_", None)
    return step.set_output(transform="default")


def _transformed(step: Any, row: Sequence[Any], place: int, values: Any) -> Any:
    """A standalone step's output for some values of one column, while the others stay at `row`."""
    columns = [values if index == place else np.repeat(cell, len(values)) for index, cell in enumerate(row)]
    # Left to infer a type, pandas would turn None into NaN, which is another category.
    frame = pd.DataFrame({index: pd.Series(column, dtype=column.dtype) for index, column in enumerate(columns)})
    with warnings.catch_warnings(action="ignore"):
        return step.transform(frame)


def _indicators(label: str, basis: Basis, matrix: Any) -> list[Value]:
    """A value for each column of a matrix that has a row for each of the axis's basis functions."""
    columns = sparse.csc_array(matrix, dtype=float)
    cells, weights = [(Cell(basis, place),) for place in columns.indices.tolist()], columns.data.tolist()
    return [
        Expansion(label, dict(zip(cells[start:stop], weights[start:stop], strict=True)))
        for start, stop in itertools.pairwise(columns.indptr.tolist())
    ]
