"""A term as columns of a design matrix, and how the terms within it map onto its coefficients."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial import polynomial
from numpy.typing import NDArray
from scipy import interpolate, linalg, sparse

import rating_engine
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Floats, is_discrete, read_by
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Model, Polynomial, Term

Mask = NDArray[np.bool_]

_ABSENT = 1e300  # stands for a missing value among a curve's values
_MAX_WORK = 1e9  # of one singular value decomposition


class TermDesign:
    """One term on the rows that it prices. Polynomials are in standard units, since raw powers are nearly collinear."""

    def __init__(self, term: Term, plan: Plan, inputs: Inputs, frame: pd.DataFrame) -> None:
        self.term = term
        places = _places(term, plan, inputs.for_engine(frame, read_by(term)))
        # A tail of zero, like a refusal, uses no coefficient.
        self.kept = np.isfinite(places).all(axis=1) & (places[:, list(map(is_discrete, term.axes))] >= 0).all(axis=1)
        self.places = places[self.kept]
        self.units = [
            _units(values) if axis.polynomial else None for axis, values in zip(term.axes, self.places.T, strict=True)
        ]
        indices, values = np.zeros((len(self.places), 1), int), np.ones((len(self.places), 1))
        for axis, x, units in zip(term.axes, self.places.T, self.units, strict=True):
            own_indices, own_values = _basis_rows(axis, x, units)
            shape = len(x), indices.shape[1] * own_indices.shape[1]
            indices = (indices[:, :, None] * axis.size + own_indices[:, None, :]).reshape(shape)
            values = (values[:, :, None] * own_values[:, None, :]).reshape(shape)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        self.matrix = sparse.csr_array((values.ravel(), indices.ravel(), starts), (len(indices), math.prod(term.shape)))
        self.rows_meeting = np.bincount(indices.ravel(), minlength=math.prod(term.shape))

    def inestimable(self, freedom: Any, rows: Mask | None = None) -> tuple[Mask, Floats | None]:
        """The coefficients that can move, along `freedom`'s columns, without changing any row; and those moves."""
        matrix = self.matrix if rows is None else self.matrix[np.flatnonzero(rows)]
        lengths = np.sqrt(matrix.power(2).sum(axis=0))
        listed = ~unseen_cells(self.term)
        empty = (lengths == 0) & listed
        if all(map(is_discrete, self.term.axes)) and not empty.any():
            return empty, None
        cells, columns = freedom.shape
        if cells * columns * min(cells, columns) > _MAX_WORK:
            return empty & (2 * columns >= cells), None  # with that many columns, each cell has its own
        lengths[lengths == 0] = 1
        scaled = freedom.toarray() * (lengths * listed)[:, None]
        span = linalg.orth(scaled / np.maximum(np.linalg.norm(scaled, axis=0), 1e-300), rcond=1e-10) / lengths[:, None]
        strengths, directions = np.linalg.eigh(span.T @ ((matrix.T @ matrix) @ span))
        moves = span @ directions[:, strengths < 1e-13]
        return np.linalg.norm(moves, axis=1) * lengths > 1e-5, moves


def with_margins(term: Term, terms: Sequence[Term], units: Any = None) -> Floats:
    """A term's coefficients with those of the terms within it, which no choice of base level changes."""
    return np.asarray(
        sum(matrix @ np.array(terms[other].coefficients) for other, matrix in margins(term, terms, units))
    )


def unseen_cells(term: Term) -> Mask:
    """The coefficients for a level that is not listed, which has no data by its nature."""
    unseen = np.zeros(term.shape, bool)
    for place, axis in enumerate(term.axes):
        if axis.levels and axis.levels.unseen == "coefficient":
            np.moveaxis(unseen, place, 0)[len(axis.levels.values)] = True
    return unseen.ravel()


def margins(
    term: Term, terms: Sequence[Term], units: Sequence[tuple[float, float] | None] | None = None
) -> Iterator[tuple[int, Any]]:
    """The term itself and those that lie within it, each with the matrix from its coefficients to the term's."""
    own = [axis.of for axis in term.axes]
    for position, other in enumerate(terms):
        read = [axis.of for axis in other.axes]
        if other is not term and not (len(set(own)) == len(own) and len(set(read) & set(own)) == len(read)):
            continue
        order = list(range(len(own))) if other is term else [read.index(of) for of in own if of in read]
        inner = iter(other.axes[place] for place in order)
        factors = [
            recast(next(inner), axis, unit) if axis.of in read else one_everywhere(axis)[:, None]
            for axis, unit in zip(term.axes, units or [None] * len(own), strict=True)
        ]
        if all(factor is not None for factor in factors):
            matrix = sparse.csc_array(reduce(sparse.kron, map(sparse.csr_array, factors)))
            places = np.arange(len(other.coefficients)).reshape(other.shape).transpose(order).ravel()
            yield position, matrix[:, np.argsort(places)]


def one_everywhere(axis: Axis) -> Floats:
    """The coefficients with which an axis is 1 everywhere."""
    one = np.ones(axis.size)
    one[1 : axis.polynomial.size if axis.polynomial else 1] = 0
    return one


def recast(inner: Axis, outer: Axis, units: tuple[float, float] | None) -> Any:
    """The matrix from one axis's coefficients to another's over the same expression, or None if there is none."""
    if inner.polynomial and outer.polynomial and inner.size <= outer.size and inner.missing == outer.missing:
        centre, spread = units or (outer.polynomial.center, 1.0)
        matrix = np.zeros((outer.size, inner.size))
        matrix[-1, -1] = inner.missing == "coefficient"
        for power in range(inner.polynomial.size):
            matrix[: power + 1, power] = polynomial.polypow([centre - inner.polynomial.center, spread], power)
        return matrix
    if inner == outer:
        return sparse.eye_array(outer.size)
    if inner.levels and outer.levels and inner.missing == outer.missing:
        known = {level: place for place, level in enumerate(inner.levels.values)}
        places = [known.get(level, len(known)) for level in outer.levels.values]
        places += [len(known)] * (outer.levels.unseen == "coefficient")
        if max(places) < inner.levels.size:
            return sparse.eye_array(inner.size, format="csr")[places + [inner.size - 1] * (inner.missing != "error")]
    return None


def _places(term: Term, plan: Plan, book: pd.DataFrame) -> Floats:
    """For each row and axis, the level's or bin's index, or the curve's value. NaN where the row is refused."""
    readers = []
    for number, axis in enumerate(term.axes):
        if is_discrete(axis):
            readers.append(Term(name=str(number), axes=(axis,), coefficients=np.arange(1.0, axis.size + 1).tolist()))
        else:
            line = Axis(of=axis.of, polynomial=Polynomial(degree=1), missing=axis.missing)
            readers.append(Term(name=str(number), axes=(line,), coefficients=(0.0, 1.0, _ABSENT)[: line.size]))
    model = Model(name=plan.name, link="identity", terms=tuple(readers))
    read = [declared for declared in plan.inputs if declared.name in read_by(term)]
    scored = rating_engine.load(plan.replace(inputs=read, models=(model,), cases=())).score(book, explain=True)
    places = scored[[f"{model.name}.{reader.name}" for reader in readers]].to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(places - list(map(is_discrete, term.axes)))


def _units(values: Floats) -> tuple[float, float]:
    present = values[values != _ABSENT]
    return (float(present.mean()), float(present.std()) or 1.0) if present.size else (0.0, 1.0)


def _basis_rows(axis: Axis, x: Floats, units: tuple[float, float] | None) -> tuple[Any, Floats]:
    """For each row, the indices and values of the basis functions that may be other than zero."""
    absent = x == _ABSENT
    if axis.bspline and x.size:
        spline, (low, high) = axis.bspline, axis.bspline.domain
        inside = np.clip(x, low, math.nextafter(high, low))
        rows = interpolate.BSpline.design_matrix(inside, np.array(spline.knots), spline.degree)
        indices, values = rows.indices.reshape(len(x), -1), rows.data.reshape(len(x), -1)
    elif units:
        values = np.vander(np.where(absent, 0, x - units[0]) / units[1], axis.basis.size, increasing=True)
        indices = np.tile(np.arange(axis.basis.size), (len(x), 1))
    else:
        return x.astype(int)[:, None], np.ones((len(x), 1))
    indices[absent], values[absent] = axis.size - 1, np.eye(1, values.shape[1])
    return indices, values
