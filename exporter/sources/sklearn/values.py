"""What a column of a pipeline holds, in terms of the policy."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from exporter.recovery.terms import make_term
from exporter.sources.formulas.scope import Inexact
from rating_engine.plan.schema import Axis, Term

_order = itertools.count()


@dataclass(frozen=True, eq=False)
class Basis:
    """An axis, compared by identity: hashing thousands of levels for each column would be slow."""

    label: str
    axis: Axis
    order: int = field(default_factory=lambda: next(_order))

    @property
    def discrete(self) -> bool:
        return bool(self.axis.levels or self.axis.bins)


class Cell(NamedTuple):
    """One of an axis's basis functions. On a polynomial axis, `place` is the power."""

    basis: Basis
    place: int


Product = tuple[Cell, ...]  # empty for the constant 1
Weights = dict[Product, float]


@dataclass(frozen=True)
class Column:
    """A column of the data, which may be text. An imputer may have put `fill` in place of `marker`."""

    label: str
    column: Hashable
    fill: Any = None
    marker: Any = None  # None for a missing value


@dataclass(frozen=True)
class Formula:
    """An expression of the inputs, which does the library's own arithmetic."""

    label: str
    of: str
    # The columns whose missing values reach it as NaN.
    gaps: frozenset[Hashable] = frozenset()
    # The same value as a sum of powers, so that x, x^2 and x^3 end as one term.
    expanded: Weights | None = None


@dataclass(frozen=True)
class Lookup:
    """One value for each level or bin of an axis."""

    label: str
    basis: Basis
    values: NDArray[Any]


@dataclass(frozen=True)
class Expansion:
    """A weighted sum of products of basis functions: a dummy, a B-spline, or a cross of them."""

    label: str
    weights: Weights


Value = Column | Formula | Lookup | Expansion


def indicators(label: str, basis: Basis, matrix: Any) -> list[Value]:
    """A value for each column of a matrix that has a row for each of the axis's basis functions."""
    columns = sparse.csc_array(matrix, dtype=float)
    cells, weights = [(Cell(basis, place),) for place in columns.indices.tolist()], columns.data.tolist()
    return [
        Expansion(label, dict(zip(cells[start:stop], weights[start:stop], strict=True)))
        for start, stop in itertools.pairwise(columns.indptr.tolist())
    ]


def add(parts: Iterable[tuple[float, Weights]]) -> Weights:
    total: Weights = defaultdict(float)
    for factor, weights in parts:
        for product, weight in weights.items():
            total[product] += factor * weight
    return dict(total)


def multiply(left: Weights, right: Weights) -> Weights:
    total: Weights = defaultdict(float)
    for (first, a), (second, b) in itertools.product(left.items(), right.items()):
        if (product := _merged([*first, *second])) is not None:
            total[product] += a * b
    return dict(total)


def _merged(cells: list[Cell]) -> Product | None:
    """Powers of one variable add up, and two different levels of one axis never hold together."""
    merged: list[Cell] = []
    for cell in sorted(cells, key=lambda cell: (cell.basis.order, cell.place)):
        if not merged or merged[-1].basis is not cell.basis or cell.basis.axis.bspline:
            merged.append(cell)
        elif cell.basis.axis.polynomial:
            merged[-1] = Cell(cell.basis, merged[-1].place + cell.place)
        elif merged[-1].place != cell.place:
            return None
    return tuple(merged)


def as_lookup(value: Lookup | Expansion) -> Lookup:
    """The value as a table, which it is if it depends on the levels or bins of one axis alone."""
    if isinstance(value, Lookup):
        return value
    bases = {cell.basis for product in value.weights for cell in product}
    if len(bases) != 1 or not (basis := bases.pop()).discrete:
        raise Inexact(
            f"it is applied to a spline or a cross of {value.label}, and is not linear",
            "Apply it to the column first, or leave it out",
        )
    values = np.zeros(basis.axis.size)
    for product, weight in value.weights.items():
        values[product[0].place if product else slice(None)] += weight
    return Lookup(value.label, basis, values)


def as_terms(weights: Weights) -> tuple[float, list[Term]]:
    """The intercept, and a term for each set of axes."""
    groups: dict[tuple[Basis, ...], dict[tuple[int, ...], float]] = defaultdict(dict)
    for product, weight in weights.items():
        groups[tuple(cell.basis for cell in product)][tuple(cell.place for cell in product)] = weight
    intercept = groups.pop((), {}).get((), 0.0)
    terms = []
    for bases, cells in groups.items():
        places = np.array(list(cells)).T
        axes = [_up_to(basis.axis, int(own.max())) for basis, own in zip(bases, places, strict=True)]
        coefficients = np.zeros([axis.size for axis in axes])
        coefficients[tuple(places)] = list(cells.values())
        terms.append(make_term(":".join(basis.label for basis in bases), axes, coefficients))
    return intercept, terms


def as_mappings(weights: Weights, terms: Sequence[Term], columns: Sequence[Weights]) -> list[Any]:
    """For each of `as_terms(weights)`, the matrix from the coefficients of these columns to its own."""
    entries: dict[tuple[Basis, ...], list[tuple[Any, int, float]]] = {
        tuple(cell.basis for cell in product): [] for product in weights if product
    }
    for column, own in enumerate(columns):
        for product, weight in own.items():
            if product:
                entries[tuple(cell.basis for cell in product)].append(
                    ([cell.place for cell in product], column, weight)
                )
    mappings = []
    for term, held in zip(terms, entries.values(), strict=True):
        places, numbers, values = zip(*held, strict=True)
        cells = np.ravel_multi_index(tuple(np.array(places).T), term.shape)
        mappings.append(sparse.csr_array((values, (cells, numbers)), (len(term.coefficients), len(columns))))
    return mappings


def _up_to(axis: Axis, power: int) -> Axis:
    return axis.replace(polynomial=axis.polynomial.replace(degree=power)) if axis.polynomial else axis
