"""What each column of a pipeline holds, in terms of the policy, and the state of one walk through its steps."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from exporter.errors import Inexact
from exporter.expressions import build, choose, literal, tidy
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Block, is_discrete, mapping_of, term_from_mapping
from exporter.sources.formulas import products
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.schema import Axis, Feature, Polynomial, Term
from rating_engine.plan.values import spell

_order = itertools.count()


@dataclass(frozen=True, eq=False)
class Basis:
    """An axis, compared by identity: hashing thousands of levels for each column would be slow."""

    label: str
    axis: Axis
    order: int = field(default_factory=lambda: next(_order))


class Cell(NamedTuple):
    """One of an axis's basis functions. On a polynomial axis, `place` is the power."""

    basis: Basis
    place: int


Product = tuple[Cell, ...]  # empty for the constant 1
Weights = dict[Product, float]
ONE: Weights = {(): 1.0}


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
    nullable: frozenset[Hashable] = frozenset()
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


def _as_lookup(value: Expansion) -> Lookup:
    """The value as a table, which it is if it depends on the levels or bins of one axis alone."""
    bases = {cell.basis for product in value.weights for cell in product}
    if len(bases) != 1 or not is_discrete((basis := bases.pop()).axis):
        raise Inexact(
            f"it is applied to a spline or a cross of {value.label}, and is not linear",
            "Apply it to the column first, or leave it out",
        )
    values = np.zeros(basis.axis.size)
    for product, weight in value.weights.items():
        values[product[0].place if product else slice(None)] += weight
    return Lookup(value.label, basis, values)


def as_terms(columns: Sequence[Weights], coefficients: list[float]) -> tuple[float, list[Term], list[Any]]:
    """The intercept, a term for each set of axes, and the matrix from the columns' coefficients to each term's."""
    intercept = sum(each * weights.get((), 0.0) for each, weights in zip(coefficients, columns, strict=True))
    groups = list(_grouped(columns))
    terms = [term_from_mapping(label, axes, mapping, coefficients) for label, axes, mapping in groups]
    return intercept, terms, [mapping for _, _, mapping in groups]


def _grouped(columns: Sequence[Weights]) -> Iterator[tuple[str, list[Axis], Any]]:
    """Each set of axes, with its label and the matrix from the columns' coefficients to its own."""
    groups: dict[tuple[Basis, ...], list[tuple[list[int], int, float]]] = defaultdict(list)
    for column, weights in enumerate(columns):
        for product, weight in weights.items():
            groups[tuple(cell.basis for cell in product)].append(([cell.place for cell in product], column, weight))
    groups.pop((), None)
    for bases, entries in groups.items():
        powers = np.max([places for places, _, _ in entries], axis=0).tolist()
        axes = [_up_to(basis.axis, power) for basis, power in zip(bases, powers, strict=True)]
        yield ":".join(basis.label for basis in bases), axes, mapping_of(axes, entries, len(columns))


def _up_to(axis: Axis, power: int) -> Axis:
    return axis.replace(polynomial=axis.polynomial.replace(degree=power)) if axis.polynomial else axis


class Trace:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._powers: dict[tuple[str, float], Basis] = {}
        self._filled: dict[str, Column] = {}  # by the expression that fills the column

    def number(self, value: Value) -> Formula | Lookup:
        """A value as one number, for a step that is not linear."""
        if not isinstance(value, Column):
            return _as_lookup(value) if isinstance(value, Expansion) else value
        name = self.inputs.number(value.column)
        formula = Formula(value.label, name, frozenset([value.column]))
        if value.fill is None:
            return formula
        formula = self.filled(formula, value.fill, value.marker)
        if value.marker is None:
            self._filled[formula.of] = value
        return formula

    def filled(self, value: Formula, fill: Any, marker: Any) -> Formula:
        if marker is None and not value.nullable:
            return value
        text = choose(self.is_absent(value, marker), float(fill), value.of)
        return Formula(value.label, text, frozenset() if marker is None else value.nullable)

    def is_absent(self, value: Formula, marker: Any) -> str:
        """The condition under which an imputer steps in."""
        if marker is not None:
            return build("==", value.of, literal(marker))
        return build("or", *(build("missing", name) for name in self.optional(value.nullable)))

    def optional(self, columns: Iterable[Hashable]) -> list[str]:
        return sorted(self.inputs.declare(column, optional=True) for column in columns)

    def power(self, value: Formula, center: float = 0.0) -> Weights:
        """The first power of an expression, less a centre."""
        axis = Axis(of=value.of, polynomial=Polynomial(degree=1, center=center))
        return {(Cell(self._powers.setdefault((value.of, center), Basis(value.label, axis)), 1),): 1.0}

    def weights(self, value: Value) -> Weights:
        if isinstance(value, Column):
            value = self.number(value)
        if isinstance(value, Formula):
            return self.power(value) if value.expanded is None else value.expanded
        if isinstance(value, Lookup):
            return {(Cell(value.basis, place),): each for place, each in enumerate(value.values.astype(float).tolist())}
        return value.weights

    def from_products(self, parts: Sequence[products.Product]) -> list[Value]:
        """What each column of a design holds."""
        bases: dict[Axis, Basis] = {}
        values: dict[int, Value] = {}
        for part in parts:
            axes = [axis for block in part.blocks for axis in block.axes]
            own = [bases.setdefault(axis, Basis(self._label(axis), axis)) for axis in axes]
            cells = list(itertools.product(*(self._basis_functions(basis) for basis in own)))
            matrix = sparse.csc_array(reduce(sparse.kron, (one.matrix for one in part.blocks), np.ones((1, 1))))
            for column, (start, stop) in zip(part.columns.tolist(), itertools.pairwise(matrix.indptr), strict=True):
                entries = zip(matrix.data[start:stop].tolist(), matrix.indices[start:stop], strict=True)
                weights = add((part.scale * each, reduce(multiply, cells[row], ONE)) for each, row in entries)
                values[column] = Expansion(part.term, weights)
        return [values[column] for column in sorted(values)]

    def _label(self, axis: Axis) -> str:
        return ":".join(str(self.inputs.column(name)) for name in sorted(names(axis.of)))

    def _basis_functions(self, basis: Basis) -> list[Weights]:
        if not (polynomial := basis.axis.polynomial):
            return [{(Cell(basis, place),): 1.0} for place in range(basis.axis.size)]
        line = self.power(Formula(basis.label, basis.axis.of), polynomial.center)
        return list(itertools.accumulate([line] * polynomial.degree, multiply, initial=ONE))

    def as_products(self, values: Sequence[Value]) -> list[products.Product]:
        """The values as a design, for a library that has its own reader."""
        columns = list(map(self.weights, values))
        groups = list(_grouped(columns))
        texts = self.defaulted([axis for _, axes, _ in groups for axis in axes])
        parts = [
            products.Product("Intercept", [], np.array([place]), weights.get((), 0.0))
            for place, weights in enumerate(columns)
            if () in weights or not weights
        ]
        for label, axes, mapping in groups:
            used = np.unique(mapping.indices).astype(np.intp)
            matrix = mapping[:, used].toarray() if axes[0].polynomial else mapping[:, used]
            block = Block(tuple(axis.replace(of=texts[axis.of]) for axis in axes), matrix)
            parts.append(products.Product(label, [block], used))
        return parts

    def with_defaults(self, terms: Sequence[Term]) -> list[Term]:
        texts = self.defaulted([axis for term in terms for axis in term.axes])
        self.keep_inputs_of(texts.values())
        return [term.replace(axes=[axis.replace(of=texts[axis.of]) for axis in term.axes]) for term in terms]

    def keep_inputs_of(self, texts: Iterable[str]) -> None:
        """A selector may have dropped all that an earlier step made of a column."""
        self.inputs.keep_only({name for text in texts for name in names(text)})

    def defaulted(self, axes: Sequence[Axis] | Sequence[Feature]) -> dict[str, str]:
        """Where every use of a column fills it alike, the fill becomes its default, which results then report."""
        texts = {axis.of: axis.of for axis in axes}
        for filling, value in self._filled.items():
            name = self.inputs.declare(value.column)
            others = (axis.of.replace(filling, "0").replace(build("missing", name), "0") for axis in axes)
            if not any(name in names(text) for text in others):
                self.inputs.declare(value.column, optional=False, default=spell(value.fill))
                texts = {old: new.replace(filling, name) for old, new in texts.items()}
        return {old: tidy(new) for old, new in texts.items()}
