"""Steps that mix their columns: principal components, factor scores and distances to clusters."""

import warnings
from typing import Any

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.decomposition import PCA, FactorAnalysis

from exporter.expressions import build, summed
from exporter.sources.sklearn.encoders import standalone
from exporter.sources.sklearn.tracing import ONE, Basis, Expansion, Formula, Lookup, Trace, Value, add
from exporter.sources.sklearn.writing import as_table, written

_FAR = 2.0**80  # so far from 0 that the step's constant costs its slopes no digits


def project(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """PCA and FactorAnalysis are linear, so each is read from what it makes of 0 and of one point on each axis."""
    with warnings.catch_warnings(action="ignore"):
        constants, *ends = standalone(step).transform(_FAR * np.eye(len(values) + 1, len(values), -1))
    slopes, columns = (np.array(ends) - constants) / _FAR, [trace.weights(value) for value in values]
    numbers = all(cell.basis.axis.polynomial for column in columns for product in column for cell in product)
    outputs: list[Value] = []
    for label, own, constant in zip(step.get_feature_names_out(), slopes.T.tolist(), constants.tolist(), strict=True):
        weights = add([*zip(own, columns, strict=True), (constant, ONE)])
        outputs.append(
            Formula(label, written(trace, weights), expanded=weights) if numbers else Expansion(label, weights)
        )
    return outputs


def distances(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    """In a pipeline, KMeans gives the distance to each centre."""
    tables = [as_table(trace, value) for value in values]
    formulas = {
        place: value.of if isinstance(value, Formula) else written(trace, trace.weights(value))
        for place, value in enumerate(values)
        if tables[place] is None
    }
    outputs: list[Value] = []
    for label, centre in zip(step.get_feature_names_out(), step.cluster_centers_.tolist(), strict=True):
        squares: list[str] = [build("square", build("-", of, centre[place])) for place, of in formulas.items()]
        by_axis: dict[Basis, Any] = {}  # all the dummies of one column make one table
        for table, middle in zip(tables, centre, strict=True):
            if table:
                by_axis[table.basis] = by_axis.get(table.basis, 0) + (table.values.astype(float) - middle) ** 2
        squares += [written(trace, trace.weights(Lookup(label, basis, own))) for basis, own in by_axis.items()]
        outputs.append(Formula(label, build("sqrt", summed(squares))))
    return outputs


STEPS = {PCA: project, FactorAnalysis: project, KMeans: distances, MiniBatchKMeans: distances}
