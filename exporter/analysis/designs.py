"""The columns of a design matrix, held as each row's code and a small matrix of the distinct rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import tabmat
from numpy.typing import NDArray
from scipy import linalg, sparse

from exporter.analysis.bases import Codes, Floats, Positions, design_matrix, is_curve
from exporter.analysis.parameters import curve_directions, level_groups
from exporter.analysis.terms import PlacedTerm
from rating_engine.plan.schema import Term

Mask = NDArray[np.bool_]
ALIASED = 1e-10  # the share of a column's sum of squares below which the others are taken to explain it
LAST_RANK = 100  # above any term's
MOST_DENSE = 12  # columns of a curve; more are quicker as a sparse matrix


@dataclass(frozen=True)
class Block:
    """A term's columns. Row `i` of them is `basis[codes[i]]`, on which the plan has the effect `effects[codes[i]]`.

    A change in the block's parameters changes the term's coefficients by `directions` times it, and the intercept by
    `-means` times it.
    """

    codes: Codes
    basis: Any
    effects: Floats
    directions: Any
    means: Floats
    is_table: bool
    rank: Codes  # of columns that explain each other, those of the highest rank are left out
    _tables: dict[bytes, Any] = field(default_factory=dict, init=False)  # by the columns chosen, for the next refit

    @property
    def size(self) -> int:
        return int(self.basis.shape[1])

    @property
    def at_zero(self) -> Mask:
        """The columns of an interaction that the plan has at 0, which `term_block` gives an odd rank."""
        return np.asarray(self.rank % 2 == 1)

    def take(self, rows: Any) -> "Block":
        return replace(self, codes=self.codes[rows])

    def columns_of_cells(self, chosen: Mask) -> Codes:
        """For a table: the number from 1, among the chosen columns, of each distinct row's; 0 if it has none."""
        return np.asarray(self.basis @ (np.cumsum(chosen) * chosen)).astype(np.intp)

    def matrix(self, chosen: Mask) -> Any:
        if self.is_table and chosen.sum() > 1:
            if (key := chosen.tobytes()) not in self._tables:
                levels = pd.Categorical.from_codes(self.columns_of_cells(chosen)[self.codes], range(chosen.sum() + 1))
                self._tables[key] = tabmat.CategoricalMatrix(levels, drop_first=True)
            return self._tables[key]
        basis = self.basis[:, np.flatnonzero(chosen)]
        if basis.shape[1] <= MOST_DENSE:
            return tabmat.DenseMatrix(basis.toarray()[self.codes])
        rows = basis[self.codes].tocsc()
        # Made from its parts, a matrix takes the 32-bit indices that tabmat needs beside a table.
        return tabmat.SparseMatrix(sparse.csc_matrix((rows.data, rows.indices, rows.indptr), rows.shape))


def constant_block(rows: int) -> Block:
    one = sparse.csr_array(np.ones((1, 1)))
    return Block(np.zeros(rows, np.intp), one, np.zeros(1), one, np.zeros(1), False, np.zeros(1, np.intp))


def factor_block(codes: Codes) -> Block:
    """A factor that is not in the plan."""
    size = int(codes.max()) + 1
    same = sparse.eye_array(size, format="csr")
    return Block(codes, same, np.zeros(size), same, np.zeros(size), True, np.full(size, LAST_RANK))


def term_block(placed: PlacedTerm, positions: Positions) -> Block:
    term = placed.term
    codes, first = distinct([_codes(positions[axis], is_curve(axis)) for axis in term.axes])
    places = {axis: positions[axis][first] for axis in term.axes}
    directions = reduce(sparse.kron, (_directions(placed, index, places) for index in range(len(term.axes)))).tocsc()
    design = design_matrix(term, places)
    basis = sparse.csr_array(design @ directions)
    met = np.flatnonzero(abs(basis).sum(axis=0))
    basis, directions, means = basis[:, met], directions[:, met], np.zeros(len(met))
    if len(term.axes) == 1 and not placed.is_table and not term.axes[0].bspline:
        # Powers of a variable such as a year are all but parallel to the intercept, until they are centred.
        means = basis.mean(axis=0)
        centred = basis.toarray() - means
        basis = sparse.csr_array(centred * (np.abs(centred).max(axis=0) > 1e-9 * np.abs(means)))
    # An interaction leaves what it can to its main effects, and keeps the cells at 0 that the plan has at 0.
    at_zero = abs(directions).T @ np.abs(term.coefficients) == 0
    rank = 2 * len(term.axes) + (at_zero & (len(term.axes) > 1))
    return Block(codes, basis, design @ np.array(term.coefficients), directions, means, placed.is_table, rank)


def _directions(placed: PlacedTerm, index: int, places: Positions) -> Any:
    axis = placed.term.axes[index]
    if not is_curve(axis):
        groups = level_groups(placed.model, placed.term, index)
        return sparse.csr_array((np.ones(axis.size), (np.arange(axis.size), groups)))
    directions = curve_directions(placed.term, index)
    if not axis.bspline and directions.shape[1] > 1:
        # Orthogonal polynomials span the same curves, and lose no digits.
        values = design_matrix(Term(name="axis", axes=(axis,), coefficients=(0.0,) * axis.size), places) @ directions
        lengths = np.linalg.norm(values, axis=0).clip(1e-300)
        _, spread, turn = np.linalg.svd(values / lengths, full_matrices=False)
        kept = spread > 1e-12 * spread[0]
        directions = (directions / lengths) @ (turn[kept].T / spread[kept])
    return sparse.csr_array(directions)


def _codes(at: Floats, of_curve: bool) -> Codes:
    return np.asarray(pd.factorize(at, use_na_sentinel=False)[0] if of_curve else at.astype(np.intp) + 1)


def distinct(codes: Sequence[Codes]) -> tuple[Codes, Codes]:
    """A number for each row's combination of codes, and a row that has each combination."""
    key, size = codes[0], int(codes[0].max()) + 1
    for more in codes[1:]:
        count = int(more.max()) + 1
        if size * count >= 2**62:
            key, size = pd.factorize(key)[0], len(key)
        key, size = key * count + more, size * count
    numbers = (np.cumsum(np.bincount(key) > 0) - 1)[key] if size <= len(key) else pd.factorize(key)[0]
    examples = np.empty(numbers.max() + 1, np.intp)
    examples[numbers] = np.arange(len(numbers))
    return numbers, examples


def split(values: Any, blocks: Sequence[Block]) -> list[Any]:
    """Each block's part of an array that has an entry for every column."""
    return np.split(values, np.cumsum([block.size for block in blocks])[:-1])


def matrix_of(blocks: Sequence[Block], chosen: Mask) -> Any:
    parts = zip(blocks, split(chosen, blocks), strict=True)
    return tabmat.SplitMatrix([block.matrix(own) for block, own in parts if own.any()])


def independent(gram: Floats, rank: Codes, apart: Mask | None = None) -> Mask:
    """As many columns as do not explain each other, from the matrix of their products. Lower ranks are taken first.

    Before those come the columns that are `apart`: they share no row, so they need no factoring.
    """
    lengths = np.sqrt(gram.diagonal())
    chosen = (lengths > 0) & (False if apart is None else apart)
    left = np.flatnonzero((lengths > 0) & ~chosen)
    explained = gram[np.ix_(chosen, left)] / lengths[chosen, None]
    rest = (gram[np.ix_(left, left)] - explained.T @ explained) / lengths[left] / lengths[left, None]
    while len(left):
        now = rank[left] == rank[left].min()
        own = rest[np.ix_(now, now)]
        factor, order, count, _ = linalg.lapack.dpstrf(own, tol=ALIASED, lower=True)
        count *= own.diagonal().max() > ALIASED  # LAPACK does not test the first pivot
        taken = np.flatnonzero(now)[order[:count] - 1]
        chosen[left[taken]] = True
        explained = rest[np.ix_(taken, ~now)]
        if explained.size:
            explained = linalg.solve_triangular(factor[:count, :count], explained, lower=True, check_finite=False)
        left, rest = left[~now], rest[np.ix_(~now, ~now)] - explained.T @ explained
    return chosen


def quadratic_forms(blocks: Sequence[Block], middle: Floats) -> Floats:
    """`x @ middle @ x` for each row `x`. A table's part is looked up, so that thousands of levels cost no more."""
    places = split(np.arange(len(middle)), blocks)
    curves = [block for block in blocks if not block.is_table]
    of_curves = np.concatenate([at for block, at in zip(blocks, places, strict=True) if not block.is_table])
    middle = np.pad(middle, (0, 1))  # for the rows that are in none of a table's columns
    columns = [
        np.append(-1, at)[block.columns_of_cells(np.ones(block.size, bool))][block.codes]
        for block, at in zip(blocks, places, strict=True)
        if block.is_table
    ]
    with_curves, total = middle[:, of_curves], np.zeros(len(blocks[0].codes))
    for rows in np.array_split(np.arange(len(total)), 1 + len(total) * len(of_curves) // 2_000_000):
        values = sparse.hstack([block.basis[block.codes[rows]] for block in curves], "csr")
        halves = values @ with_curves[of_curves] + 2 * sum(with_curves[each[rows]] for each in columns)
        total[rows] = values.multiply(halves).sum(axis=1).ravel()
    for index, one in enumerate(columns):
        total += middle[one, one] + 2 * sum(middle[one, other] for other in columns[:index])
    return total


def solve(gram: Floats, right: Floats) -> Floats:
    return np.asarray(linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), right, check_finite=False))


def inverse(gram: Floats) -> Floats:
    """Takes a direction in which the data has next to no information, as where a curve runs away, to have a little."""
    return solve(gram + np.diag(1e-14 * gram.diagonal()), np.eye(len(gram)))
