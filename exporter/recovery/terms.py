"""Terms from what a library computes at chosen points, rather than from the names of its coefficients."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import interpolate, sparse
from scipy.sparse.linalg import splu

from exporter.errors import refused_term
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.schema import Axis, Bins, BSpline, Forest, Levels, Polynomial, SplineTail, Term

Floats = NDArray[np.float64]

UNSEEN = "(a level never seen)"
MAX_COVARIANCE_SIZE = 100  # coefficients; a larger curve keeps only its standard errors


class Probe:
    """The `points` of an axis's expression that determine any function in its basis.

    For levels they are the canonical strings, then `UNSEEN` and None if the axis has those coefficients. Otherwise
    they are floats, then NaN for a missing value. A polynomial needs the `span` of the data, and its centre in it.
    """

    def __init__(self, axis: Axis, span: tuple[float, float] | None = None) -> None:
        self.axis = axis
        self._solve: Callable[[Floats], Floats] = lambda values: values
        points: NDArray[Any]
        match basis := axis.basis:
            case Levels():
                points = np.array([*basis.values, *[UNSEEN] * (basis.unseen == "coefficient")], dtype=object)
            case Bins():
                points = _inside_bins(basis)
            case BSpline():
                points, self._solve = _spline_solver(basis)
            case Polynomial():
                points, self._solve = _polynomial_solver(basis, span or (basis.center - 1, basis.center + 1))
            case _:
                raise TypeError("no library fits hinges, so they have no probe")
        self._present = len(points)
        absent = np.array([None if axis.levels else np.nan] * (axis.missing == "coefficient"), dtype=points.dtype)
        self.points: NDArray[Any] = np.concatenate([points, absent])

    def coefficients(self, values: ArrayLike) -> Floats:
        """From a row of values per point, a row of coefficients per basis function."""
        table = np.asarray(values, dtype=float)
        flat = table.reshape(len(self.points), -1)
        solved = np.concatenate([self._solve(flat[: self._present]), flat[self._present :]])
        return solved.reshape(-1, *table.shape[1:])


def first_float(holds: Callable[[float], bool], low: float, high: float) -> float:
    """The least float at which a condition holds, given that it fails at `low` and holds from there to `high`."""
    while math.nextafter(low, high) < high:
        middle = 0.0 if low < 0 < high else low / 2 + high / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _chebyshev(count: int) -> Floats:
    """Points strictly inside (0, 1), on which interpolation is well conditioned."""
    return np.asarray((1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2)


def _inside_bins(bins: Bins) -> Floats:
    edges = np.array(bins.edges)
    low, high = edges[:-1], edges[1:]
    middle = low / 2 + high / 2
    return np.where((low < middle) & (middle < high), middle, low if bins.closed == "left" else high)


def _spline_solver(spline: BSpline) -> tuple[Floats, Callable[[Floats], Floats]]:
    knots, degree = np.array(spline.knots), spline.degree
    breaks = np.unique(knots[degree : len(knots) - degree])
    points = (breaks[:-1, None] + np.diff(breaks)[:, None] * _chebyshev(degree + 1)).ravel()
    design = interpolate.BSpline.design_matrix(points, knots, degree)
    normal = design.T @ design
    # A basis function on repeated knots alone is zero everywhere, and gets the coefficient 0.
    factors = splu(sparse.csc_array(normal + sparse.diags_array((normal.diagonal() == 0).astype(float))))

    def solve(values: Floats) -> Floats:
        first = factors.solve(design.T @ values)
        # One refinement wins back the digits that the normal equations lose.
        return np.asarray(first + factors.solve(design.T @ (values - design @ first)))

    return points, solve


def _polynomial_solver(polynomial: Polynomial, span: tuple[float, float]) -> tuple[Floats, Callable[[Floats], Floats]]:
    low, high = span if span[0] < span[1] else (span[0] - 1, span[0] + 1)
    points = low + (high - low) * _chebyshev(polynomial.size)
    scale = np.abs(points - polynomial.center).max() or 1.0
    powers = np.vander((points - polynomial.center) / scale, increasing=True)
    return points, lambda values: np.linalg.solve(powers, values) / scale ** np.arange(polynomial.size)[:, None]


class Block(NamedTuple):
    """Some of the library's columns, as combinations of the basis functions of one axis, or of a tensor of several.

    `matrix` has a row per basis function and a column per library column. It may be sparse.
    """

    axes: tuple[Axis, ...]
    matrix: Any

    @classmethod
    def recover(cls, probe: Probe, columns: ArrayLike) -> "Block":
        """From the library's columns at the probe's points."""
        matrix = probe.coefficients(np.asarray(columns, dtype=float).reshape(len(probe.points), -1))
        # Where the library's basis is the plan's own, its coefficients are then copied to the last bit.
        whole = matrix.round()
        copied = np.abs(matrix - whole).max() < 1e-12 and (np.abs(whole).sum(axis=0) == 1).all()
        return cls((probe.axis,), whole if copied else matrix)

    @classmethod
    def of_value(cls, of: str, boolean: bool = False) -> "Block":
        """The one column that is a number itself, or is 1 where a condition holds."""
        axis = truth_axis(of) if boolean else Axis(of=of, polynomial=Polynomial(degree=1))
        return cls((axis,), np.array([[0.0], [1.0]]))


def truth_axis(of: str) -> Axis:
    return Axis(of=of, levels=Levels(values=("false", "true")))


def clamped(breaks: Sequence[float], degree: int, tail: SplineTail) -> BSpline:
    """The splines with these breaks, of which the least and greatest are the ends."""
    low, high = min(breaks), max(breaks)
    knots = [*[low] * (degree + 1), *sorted(knot for knot in breaks if low < knot < high), *[high] * (degree + 1)]
    return BSpline(degree=degree, knots=tuple(map(float, knots)), below=tail, above=tail)


def open_bins(edges: Iterable[float], closed: Literal["left", "right"], **fields: Any) -> Bins:
    """A plan's edges are finite, so an infinite outer edge becomes an open end with a nominal edge."""
    given = [float(edge) + 0.0 for edge in edges]
    finite = [edge for edge in given if math.isfinite(edge)] or [0.0]
    step = max(1.0, *(abs(edge) * 1e-6 for edge in finite))
    if given[0] == -math.inf:
        given[0] = finite[0] - step
        fields |= {"below": "open", "exclude_lowest": False}
    if given[-1] == math.inf:
        given[-1] = finite[-1] + step
        fields |= {"above": "open", "exclude_highest": False}
    return Bins(edges=tuple(given), closed=closed, **fields)


def mapping_of(axes: Sequence[Axis], entries: Sequence[tuple[Sequence[int], int, float]], columns: int) -> Any:
    """The matrix from a library's coefficients to a term's. An entry is a place on each axis, a column and a weight."""
    shape, (places, numbers, weights) = [axis.size for axis in axes], zip(*entries, strict=True)
    cells = np.ravel_multi_index(tuple(np.transpose(places)), shape)
    return sparse.csr_array((weights, (cells, numbers)), (math.prod(shape), columns), dtype=float)


def term_from_mapping(
    name: str, axes: Sequence[Axis], mapping: Any, coefficients: ArrayLike, covariance: ArrayLike | None = None
) -> Term:
    """From the matrix that takes the library's coefficients to the term's."""
    mapping = sparse.csr_array(mapping)
    term = make_term(name, axes, mapping @ np.asarray(coefficients, dtype=float))
    if covariance is None or not np.isfinite(covariance := np.asarray(covariance, dtype=float)).all():
        return term
    half = mapping @ covariance
    errors = np.sqrt(np.maximum(mapping.multiply(half).sum(axis=1), 0))
    term = term.replace(standard_errors=errors.tolist())
    if not all(map(is_discrete, axes)) and len(errors) <= MAX_COVARIANCE_SIZE:
        full = mapping @ half.T
        term = term.replace(covariance=((full + full.T) / 2).ravel().tolist())
    return term


def make_term(name: str, axes: Sequence[Axis], coefficients: ArrayLike) -> Term:
    """From coefficients that are already in the plan's basis, shaped like the axes or flat in row-major order."""
    flat = np.asarray(coefficients, dtype=float).ravel()
    if not np.isfinite(flat).all():
        raise refused_term(name, "it has a coefficient that is not a finite number", "Check that the fit converged")
    return Term(name=name, axes=tuple(axes), coefficients=tuple((flat + 0.0).tolist()))


def on_axes(probes: Sequence[Probe], values: ArrayLike) -> Floats:
    """From a row of values per combination of the probes' points (the last fastest), a row per coefficient."""
    table = np.asarray(values, dtype=float)
    columns = table.shape[1:]
    table = table.reshape(*(len(probe.points) for probe in probes), *columns)
    for place, probe in enumerate(probes):
        table = np.moveaxis(probe.coefficients(np.moveaxis(table, place, 0)), 0, place)
    return table.reshape(math.prod(probe.axis.size for probe in probes), *columns)


def is_discrete(axis: Axis) -> bool:
    return bool(axis.levels or axis.bins)


def read_by(term: Term | Forest) -> set[str]:
    """The inputs that a term reads."""
    return set().union(*(names(part.of) for part in (term.axes if isinstance(term, Term) else term.features)))


def named_apart(terms: Iterable[Term]) -> tuple[Term, ...]:
    """The terms, with a number after each name that is already taken."""
    named: dict[str, Term] = {}
    for term in terms:
        name, number = term.name, 1
        while name in named:
            number += 1
            name = f"{term.name} ({number})"
        named[name] = term.model_copy(update={"name": name})
    return tuple(named.values())
