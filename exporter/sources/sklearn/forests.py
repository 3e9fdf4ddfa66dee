"""Moves a model's splits from the columns that a pipeline makes to the policy's own numbers and levels."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from exporter.errors import ExportError, reading_term
from exporter.recovery import trees
from exporter.recovery.inputs import narrow_type
from exporter.recovery.narrow_floats import as_decimals, narrow_inputs
from exporter.recovery.terms import Floats
from exporter.sources.sklearn.ensembles import Ensemble
from exporter.sources.sklearn.tracing import Basis, Column, Formula, Trace, Value
from exporter.sources.sklearn.writing import as_table, finished, level_feature, written
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.schema import Feature

Matrix = Callable[[pd.DataFrame], Any]
# A mixed column is a sum, such as a component or a spline. The library adds it up in an order of its own, which
# changes it by less than this share of its size.
_TIE = 2.0**-40
_CLEAR = 2**10  # times that, for a distance which the library works out from squares that nearly cancel


class _Reading(NamedTuple):
    """How the plan reads one of the model's columns."""

    key: int  # of its feature
    codes: Floats | None = None  # what the column holds for each level, and then for a missing value
    slack: float = 0.0  # how far the plan's value may be from the library's


class PipelineForest(NamedTuple):
    forest: trees.FittedForest
    matrix: Matrix  # the model's columns, for rows held in doubles
    in_doubt: Callable[[pd.DataFrame], Any] | None  # which rows have a mixed column on a threshold


def forest_of(trace: Trace, ensemble: Ensemble, values: list[Value], matrix: Matrix, projected: bool) -> PipelineForest:
    """`projected` says that some step mixes the columns."""
    columns = _Columns(trace, ensemble, projected)
    splits = [(np.asarray(tree.left) >= 0, tree) for tree in ensemble.trees]
    on = np.concatenate([np.asarray(tree.columns)[inner] for inner, tree in splits])
    thresholds = np.concatenate([np.asarray(tree.thresholds)[inner] for inner, tree in splits])
    used, met_missing = set(np.unique(on).tolist()), set(on[np.isinf(thresholds)].tolist())
    readings = {}
    for place, value in enumerate(values):
        # A step has checked any other column, so the plan does too.
        if place in used or not isinstance(value, Column):
            with reading_term(value.label):
                readings[place] = columns.read(value, place in met_missing)
    with reading_term("trees"):
        features = finished(trace, list(columns.keys))
    made = {
        key: trees.Column(feature, range(len(feature.levels)), ensemble.narrowed_to or columns.narrow.get(feature.of))
        for key, feature in enumerate(features)
    }
    narrow: dict[Hashable, Any] = {trace.inputs.column(name): kind for name, kind in columns.narrow.items()}

    def as_fitted(frame: pd.DataFrame) -> Any:
        with np.errstate(over="ignore"):
            return matrix(frame.astype(narrow) if narrow else frame)

    mixed = {place: reading for place, reading in readings.items() if reading.slack}
    held = {}
    if mixed and ensemble.narrowed_to is None:
        rows = as_fitted(trace.inputs.widened())
        rows = rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
        held = {place: np.unique(rows[:, place].astype(float)) for place in mixed}
    moved = [_moved(tree, readings, ensemble.narrowed_to or float, held) for tree in ensemble.trees]
    forest = trees.fitted_forest(
        moved, made if used else {}, lambda rows, some: ensemble.reached(as_fitted(rows), some)
    )
    _require_same_in_doubles(trace, ensemble, matrix, as_fitted)

    def in_doubt(frame: pd.DataFrame) -> Any:
        doubtful = np.zeros(len(frame), bool)
        for key, _, slack in mixed.values():
            own = [np.compress(np.equal(tree.features, key), tree.thresholds) for tree in forest.forest.trees]
            edges, at = np.unique(np.concatenate(own)), trace.inputs.evaluate(features[key].of, frame)
            doubtful |= _any_within(edges, at - slack / 2, at + slack / 2)
        return doubtful

    forest = forest._replace(rounded={reading.key: reading.slack * _CLEAR for reading in mixed.values()})
    return PipelineForest(forest, as_fitted, in_doubt if mixed else None)


def _any_within(ordered: Floats, above: Floats, up_to: Floats) -> Any:
    return np.searchsorted(ordered, up_to, "right") > np.searchsorted(ordered, above, "right")


class _Columns:
    """Collects the features. All the columns that are made from one set of levels share one."""

    def __init__(self, trace: Trace, ensemble: Ensemble, projected: bool) -> None:
        self._trace, self._ensemble, self._projected = trace, ensemble, projected
        self._levels: dict[Basis, tuple[int, list[int]]] = {}
        self.keys: dict[Feature, int] = {}
        self.narrow: dict[str, Any] = {}  # the inputs that reach a model of doubles as they are, in fewer bits

    def read(self, value: Value, met_missing: bool) -> _Reading:
        trace, inputs = self._trace, self._trace.inputs
        if (table := as_table(trace, value)) and table.basis.axis.levels:
            if table.basis not in self._levels:
                feature, places = level_feature(table.basis)
                self._levels[table.basis] = self._key(feature), places
            key, places = self._levels[table.basis]
            codes = table.values[places].astype(float)
            return _Reading(key, codes if table.basis.axis.missing == "coefficient" else np.append(codes, np.nan))

        number = trace.number(value) if isinstance(value, Column) else value
        rounded = self._projected or not isinstance(number, Formula)
        spline = any(cell.basis.axis.bspline for product in trace.weights(number) for cell in product)
        if not isinstance(number, Formula):
            number = self._formula(table or number)
        gaps = [column for column in number.nullable if inputs.data[column].isna().any()]
        gaps = gaps or (list(number.nullable) if met_missing and len(number.nullable) == 1 else [])
        optional = self._ensemble.takes_missing and bool(trace.optional(gaps))
        as_it_is = self._ensemble.narrowed_to is None and number.of.isidentifier()
        if as_it_is and (kind := narrow_type(inputs.data[inputs.column(number.of)])):
            self.narrow[str(number.of)] = kind
        mixed = spline or (rounded and len(names(number.of)) > 1)
        slack = _TIE * max(map(abs, inputs.span(number.of))) if mixed else 0.0
        return _Reading(self._key(Feature(of=number.of, optional=optional)), slack=slack)

    def _formula(self, value: Value) -> Formula:
        of = written(self._trace, self._trace.weights(value))
        return Formula(value.label, of, frozenset([self._trace.inputs.column(of)] if of.isidentifier() else []))

    def _key(self, feature: Feature) -> int:
        return self.keys.setdefault(feature, len(self.keys))


def _moved(
    tree: trees.FittedTree, readings: dict[int, _Reading], compared_as: Any, held: dict[int, Floats]
) -> trees.FittedTree:
    """`held` has the library's values, in order, for each mixed column whose thresholds may be among them."""
    on, inner = np.asarray(tree.columns), np.asarray(tree.left) >= 0
    keys, thresholds = np.zeros(len(on), np.int64), np.array(tree.thresholds, float)
    missing_left = np.array(tree.missing_left, bool)
    codes_left: dict[int, Collection[float]] = {}
    for place in np.unique(on[inner]).tolist():
        (key, codes, slack), nodes = readings[place], np.flatnonzero(inner & (on == place))
        keys[nodes] = key
        if place in held:  # clear of a row that ties with it, which then goes the library's way
            own = thresholds[nodes]
            thresholds[nodes] += np.where(_any_within(held[place], own, own + slack), -slack, slack)
        if codes is None:
            continue
        codes = codes.astype(compared_as).astype(float)
        for node in nodes.tolist():
            listed = tree.codes_left.get(node)
            left = codes <= thresholds[node] if listed is None else np.isin(codes, list(listed))
            left[np.isnan(codes)] = missing_left[node]
            codes_left[node], missing_left[node] = np.flatnonzero(left[:-1]).tolist(), left[-1]
    return replace(tree, columns=keys, thresholds=thresholds, missing_left=missing_left, codes_left=codes_left)


def _require_same_in_doubles(trace: Trace, ensemble: Ensemble, matrix: Matrix, as_fitted: Matrix) -> None:
    """Steps work on float32 in float32, and the engine in doubles. That must not move a row to another leaf."""
    inputs = trace.inputs
    if not (narrow := narrow_inputs(inputs)):
        return
    data = inputs.data
    if not ensemble.takes_missing:
        data = data.dropna(subset=[inputs.column(one.name) for one in inputs.build() if one.required])
    widened = data.copy()
    for column in map(inputs.column, narrow):
        if inputs.build({inputs.declare(column)})[0].fitted_min is not None:  # a number, and not a level
            widened[column] = as_decimals(data[[column]])[column]
    given, doubles = matrix(data), as_fitted(widened)
    for number in range(0, len(ensemble.trees), 50):
        some = range(number, min(number + 50, len(ensemble.trees)))
        if (moved := (ensemble.reached(given, some) != ensemble.reached(doubles, some)).any(axis=1)).any():
            listed = ", ".join(str(inputs.column(name)) for name in narrow)
            raise ExportError(
                f"the pipeline's float32 arithmetic takes row {data.index[moved.argmax()]} of the data to another leaf "
                f"than exact arithmetic does; refit with {listed} as float64"
            )
