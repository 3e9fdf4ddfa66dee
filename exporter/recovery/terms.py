"""Terms from what a library computes, rather than from the names of its coefficients."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from exporter.recovery.fitted import refused_term
from exporter.recovery.probes import Floats, Probe
from rating_engine.plan.schema import Axis, Term

MAX_COVARIANCE_SIZE = 100  # coefficients; a larger curve keeps only its standard errors


class Factor(NamedTuple):
    """A block of the library's columns, as combinations of one axis's basis functions.

    `matrix` has a row per basis function and a column per library column. It may be sparse.
    """

    axis: Axis
    matrix: Any

    @classmethod
    def recover(cls, probe: Probe, columns: ArrayLike) -> "Factor":
        """From the library's columns at the probe's points."""
        matrix = probe.coefficients(np.asarray(columns, dtype=float).reshape(len(probe.points), -1))
        # Where the library's basis is the plan's own, its coefficients are then copied to the last bit.
        whole = matrix.round()
        copied = np.abs(matrix - whole).max() < 1e-12 and (np.abs(whole).sum(axis=0) == 1).all()
        return cls(probe.axis, whole if copied else matrix)


def grid(probes: Sequence[Probe]) -> list[NDArray[Any]]:
    """Every combination of the probes' points, as one column per axis, with the last axis changing fastest."""
    return [column.ravel() for column in np.meshgrid(*(probe.points for probe in probes), indexing="ij")]


def term_from_effect(name: str, probes: Sequence[Probe], effect: ArrayLike) -> Term:
    """From the term's contribution to the linear predictor at each row of `grid(probes)`."""
    return make_term(name, [probe.axis for probe in probes], on_axes(probes, effect))


def term_from_design(
    name: str, probes: Sequence[Probe], design: ArrayLike, coefficients: ArrayLike, covariance: ArrayLike | None = None
) -> Term:
    """From the term's columns of the design matrix at each row of `grid(probes)`, which gives standard errors too."""
    return term_from_mapping(name, [probe.axis for probe in probes], on_axes(probes, design), coefficients, covariance)


def product_mapping(factors: Sequence[Factor]) -> Any:
    """The sparse matrix from a product's coefficients to the term's, both with the last factor changing fastest."""
    return sparse.csr_array(reduce(sparse.kron, [sparse.csr_array(factor.matrix) for factor in factors]))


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
    if any(not (axis.levels or axis.bins) for axis in axes) and len(errors) <= MAX_COVARIANCE_SIZE:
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
    """From a row of values per row of `grid(probes)`, a row per coefficient of the term."""
    table = np.asarray(values, dtype=float)
    columns = table.shape[1:]
    table = table.reshape(*(len(probe.points) for probe in probes), *columns)
    for place, probe in enumerate(probes):
        table = np.moveaxis(probe.coefficients(np.moveaxis(table, place, 0)), 0, place)
    return table.reshape(math.prod(probe.axis.size for probe in probes), *columns)
