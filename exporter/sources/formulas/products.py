"""A design matrix as products of factors, and those products gathered into a plan's terms."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial
from numpy.typing import NDArray
from scipy import sparse

from exporter.errors import ExportError
from exporter.recovery.fitted import Evidence, Fitted
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Block, term_from_mapping
from exporter.sources.formulas.factors import Powers
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.schema import Axis, Source, Term


class Product(NamedTuple):
    """Columns that multiply some blocks together. Without blocks it is the intercept."""

    term: str  # as the library names it
    blocks: Sequence[Block]
    columns: NDArray[np.intp]  # places among the library's coefficients, the last block changing fastest
    scale: float = 1.0


class Design(NamedTuple):
    """A matrix that is made before the library sees it: what it holds, and how to make it for rows of the data."""

    products: list[Product]
    matrix: Callable[[pd.DataFrame], Any]


def column_count(products: Sequence[Product]) -> int:
    """A transformer's column may be a sum, with a part in each of several products."""
    return len({column for product in products for column in product.columns.tolist()})


def add_product(
    products: list[Product], term: str, blocks: Sequence[Block], order: Sequence[int] | None = None, scale: float = 1.0
) -> None:
    """Appends the library's next columns. The first block changes fastest, unless an `order` starts with another."""
    start = next((product.columns[-1] + 1 for product in reversed(products) if product.columns.size), 0)
    slowest_first = list(range(len(blocks)) if order is None else order)[::-1]
    sizes = [blocks[place].matrix.shape[1] for place in slowest_first]
    places = np.arange(np.prod(sizes, dtype=int)).reshape(sizes).transpose(np.argsort(slowest_first))
    products.append(Product(term, blocks, start + places.ravel(), scale))


def gather(
    products: Sequence[Product],
    inputs: Inputs,
    coefficients: Any,
    covariance: Any,
    source: Source,
    evidence: Evidence,
    **fields: Any,
) -> Fitted:
    """One term for each set of axes, so `age + I(age**2)` is one curve, named after its variables.

    `fields` are the rest of `Fitted`: the link, `predict` and any offset.
    """
    if (found := column_count(products)) != len(coefficients):
        raise ExportError(f"the model has {len(coefficients)} coefficients, but its terms account for {found}")
    groups: dict[tuple[Any, ...], list[Product]] = defaultdict(list)
    for product in products:
        groups[tuple(map(_shared_part, product.blocks))].append(product)

    constants = groups.pop((), [])
    places, scales = [one.columns[0] for one in constants], np.array([one.scale for one in constants])
    intercept, error = float(scales @ coefficients[places]), None
    if constants and covariance is not None and (variance := scales @ covariance[np.ix_(places, places)] @ scales) >= 0:
        error = float(np.sqrt(variance))

    merged = [_merge(group, coefficients, covariance) for group in groups.values()]
    terms = [term for term, _ in merged]
    taken: set[str] = set()
    # Where two terms read the same variables, the one that reads them untransformed takes their name.
    transformed = [not all(axis.of.isidentifier() for axis in term.axes) for term in terms]
    for place in sorted(range(len(terms)), key=lambda place: (transformed[place], len(terms[place].axes))):
        name = ":".join(dict.fromkeys(_variable(axis, inputs) for axis in terms[place].axes))
        if name not in taken:
            terms[place] = terms[place].replace(name=name)
        taken.add(name)
    aliases = {product.term: term.name for term, group in zip(terms, groups.values(), strict=True) for product in group}
    source = source.replace(intercept_standard_error=error)
    evidence = replace(evidence, mappings=[mapping for _, mapping in merged])
    return Fitted(inputs, intercept=intercept, terms=terms, source=source, aliases=aliases, evidence=evidence, **fields)


def _shared_part(block: Block) -> Any:
    """What two blocks must have in common to be merged: polynomials need only their variable."""
    return block.axes[0].of if len(block.axes) == 1 and block.axes[0].polynomial else block.axes


def _merge(group: Sequence[Product], coefficients: Any, covariance: Any) -> tuple[Term, Any]:
    targets = [
        max(rivals, key=lambda block: block.matrix.shape[0]).axes
        for rivals in zip(*(product.blocks for product in group), strict=True)
    ]
    mapping = sparse.hstack(
        [product.scale * reduce(sparse.kron, map(_on_axes, product.blocks, targets)) for product in group]
    )
    columns = np.concatenate([product.columns for product in group])
    own_covariance = None if covariance is None else covariance[np.ix_(columns, columns)]
    axes = [axis for target in targets for axis in target]
    term = term_from_mapping(group[0].term, axes, mapping, coefficients[columns], own_covariance)
    return term, sparse.csr_array(mapping) @ sparse.eye_array(len(coefficients), format="csr")[columns]


def _on_axes(block: Block, axes: tuple[Axis, ...]) -> Any:
    """The block's matrix, re-expressed where a polynomial of higher degree has absorbed it."""
    own, target = block.axes[0].polynomial, axes[0].polynomial
    if block.axes == axes or not (own and target):
        return sparse.csr_array(block.matrix)
    columns = [Powers("", own.center, Polynomial(column)).about(target.center).coef for column in block.matrix.T]
    return sparse.csr_array(np.column_stack([np.pad(column, (0, target.size - len(column))) for column in columns]))


def _variable(axis: Axis, inputs: Inputs) -> str:
    read = names(axis.of)
    return str(inputs.column(read.pop())) if len(read) == 1 else axis.of
