"""Steps that turn levels or bands into numbers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from exporter.sources.bands import open_bins
from exporter.sources.formulas.scope import Inexact
from exporter.sources.sklearn.tracing import Trace, detached, transformed
from exporter.sources.sklearn.values import Basis, Column, Formula, Lookup, Value, indicators
from rating_engine.plan.schema import AbsentRule, Axis, Levels
from rating_engine.plan.values import spell

UNSEEN = -1  # in place of a category's position


def encode(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """OneHotEncoder, OrdinalEncoder and TargetEncoder, each read by encoding every one of its categories."""
    if type(step) is TargetEncoder and step.target_type_ == "multiclass":
        raise Inexact("it took the response for several classes", "Refit it with target_type='continuous'")
    probe = detached(step)
    if type(step) is OneHotEncoder:
        probe.sparse_output = True
    first_row = [categories[:1] for categories in step.categories_]
    outputs: list[Value] = []
    for place, value in enumerate(values):
        unseen = _unseen(step, place)
        basis, positions = _positions(
            trace, value, step.categories_[place], "error" if unseen is None else "coefficient"
        )
        encoded = transformed(probe, first_row, place, step.categories_[place])
        if type(step) is OneHotEncoder:
            own = encoded[:, len(outputs) : len(outputs) + step._n_features_outs[place]]
            outputs += indicators(value.label, basis, own[np.where(positions == UNSEEN, unseen or 0, positions)])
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
        spelled = Levels(values=tuple(map(spell, levels)), unseen=unseen)
        nulls = nulls if nulls and trace.optional(number.gaps) else []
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
            outputs += indicators(value.label, basis, np.eye(len(edges) - 1)[bands])
    return outputs
