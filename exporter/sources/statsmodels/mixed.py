"""Random effects, which statsmodels' `predict` leaves out, as level tables. A new level gets the population's 0."""

import dataclasses
import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from exporter.errors import ExportError, refused_term
from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Floats, make_term
from rating_engine.plan.schema import Axis, Polynomial, Term

_LEVEL_NAME = re.compile(r"(?:C\((\w+)\)|(\w+))\[[^\]]*\]")


class _Effect(NamedTuple):
    """One random intercept or slope, with its value on each training row."""

    name: str
    keys: list[Hashable]
    values: Floats
    slope: Hashable | None = None


def with_random_effects(fixed: Fitted, results: Any, rows: pd.DataFrame | None) -> Fitted:
    """`fixed.predict` gives the fixed part of the linear predictor."""
    if rows is None:
        raise ExportError("a mixed model's random effects cannot be read after remove_data()")
    model = results.model
    linear = type(model).__name__ == "MixedLM"
    effects = list(_grouped_effects(results, rows) if linear else _bayesian_effects(results, rows))
    tables = [_table(effect, rows) for effect in effects]

    def random_part(frame: pd.DataFrame) -> Floats:
        total = np.zeros(len(frame))
        for effect, table in zip(effects, tables, strict=True):
            found = table.reindex(pd.MultiIndex.from_frame(frame[effect.keys]), fill_value=0.0).to_numpy()
            total += found * (1.0 if effect.slope is None else frame[effect.slope].to_numpy(dtype=float))
        return total

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        eta = np.asarray(fixed.predict(frame, offsets)) + random_part(frame)
        return eta if linear else model.family.link.inverse(eta)

    # The library prices random effects only on its training rows, so that is where the tables are proved.
    own = (
        np.asarray(results.fittedvalues) - model.exog @ results.fe_params if linear else model.exog_vc @ results.vc_mean
    )
    if not np.allclose(random_part(rows), own, rtol=1e-11, atol=1e-11 * max(1.0, np.abs(model.endog).max())):
        raise ExportError(
            "the random effects do not follow the levels of the columns that they are named after; "
            'fit with groups="column" and components of the form "0 + C(column)"'
        )
    terms = [_term(effect, table, fixed.inputs) for effect, table in zip(effects, tables, strict=True)]
    return dataclasses.replace(fixed, terms=[*fixed.terms, *terms], predict=predict)


def _grouped_effects(results: Any, rows: pd.DataFrame) -> Iterator[_Effect]:
    model = results.model
    try:
        by_group = [np.asarray(results.random_effects[group]) for group in model.group_labels]
    except ValueError as error:
        raise ExportError(f"statsmodels has no random effects for this fit: {error}") from None
    places = [model.row_indices[group] for group in model.group_labels]
    names = list(model.data.exog_re_names or ())
    # One group for all rows is how statsmodels writes crossed effects.
    keys = [_column_holding(model.groups, rows, "groups", names)] if len(places) > 1 or model.k_re else []

    def on_rows(per_group: list[Any]) -> Floats:
        values = np.empty(len(rows))
        for place, value in zip(places, per_group, strict=True):
            values[place] = value
        return values

    for number in range(model.k_re):
        design, name = model.exog_re[:, number], names[number]
        slope = None if (design == 1).all() else _column_holding(design, rows, name, [name])
        yield _Effect(name, keys, on_rows([effects[number] for effects in by_group]), slope)
    starts = [model.k_re] * len(places)
    for name, columns, matrices in zip(model.exog_vc.names, model.exog_vc.colnames, model.exog_vc.mats, strict=True):
        parts = []
        for group, matrix in enumerate(matrices):
            parts.append(matrix @ by_group[group][starts[group] : starts[group] + matrix.shape[1]])
            starts[group] += matrix.shape[1]
        yield _Effect(name, [*keys, _column_named(name, columns[0], rows)], on_rows(parts))


def _bayesian_effects(results: Any, rows: pd.DataFrame) -> Iterator[_Effect]:
    model = results.model
    for number, name in enumerate(model.vcp_names):
        columns = np.flatnonzero(np.asarray(model.ident) == number)
        key = _column_named(name, [model.vc_names[column] for column in columns] if model.vc_names else [], rows)
        yield _Effect(name, [key], sparse.csc_array(model.exog_vc)[:, columns] @ results.vc_mean[columns])


def _column_holding(values: Any, rows: pd.DataFrame, term: str, preferred: list[str]) -> Hashable:
    found = [column for column in rows.columns if np.array_equal(np.asarray(rows[column]), values)]
    found = [column for column in found if column in preferred] or found
    if len(found) != 1:
        cause = f"its values are those of columns {found}" if found else "its values are no column of the data"
        raise refused_term(term, cause, 'Fit with groups="column", and with plain columns as random slopes')
    column: Hashable = found[0]
    return column


def _column_named(term: str, level_names: list[str], rows: pd.DataFrame) -> Hashable:
    named = {match and (match[1] or match[2]) for match in map(_LEVEL_NAME.fullmatch, level_names)}
    if len(named) != 1 or (column := named.pop()) not in rows.columns:
        raise refused_term(term, "it is not an effect per level of one column", 'Write it as "0 + C(column)"')
    return column


def _table(effect: _Effect, rows: pd.DataFrame) -> pd.Series:
    table = pd.Series(effect.values, index=pd.MultiIndex.from_frame(rows[effect.keys]))
    return table[~table.index.duplicated()].sort_index()


def _term(effect: _Effect, table: pd.Series, inputs: Inputs) -> Term:
    index = table.index.remove_unused_levels()
    keys = zip(effect.keys, index.levels, strict=True)
    axes = [inputs.levels(key, levels.tolist(), unseen="coefficient") for key, levels in keys]
    cells = np.zeros([axis.size for axis in axes])
    cells[tuple(index.codes)] = table.to_numpy()
    if effect.slope is None:
        return make_term(":".join(map(str, effect.keys)), axes, cells)
    line = Axis(of=inputs.number(effect.slope), polynomial=Polynomial(degree=1))
    return make_term(":".join(map(str, [*effect.keys, effect.slope])), [*axes, line], cells[..., None] * [0, 1])
