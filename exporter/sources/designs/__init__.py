"""A design matrix that was built apart from the model, traced back to the columns of the data."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from exporter.errors import ExportError
from exporter.recovery.inputs import Inputs, as_frame, feature_columns
from exporter.recovery.terms import Block
from exporter.sources.designs.columns import CONSTANT_NAMES, Training, read_columns
from exporter.sources.designs.specs import read_any_spec, rebuilt_spec, spec_of
from exporter.sources.formulas.products import Design, Product, column_count

# Reads a fitted scikit-learn transformer. It may be told how the model itself encodes the columns at some places.
Transformer = Callable[..., Design]


def read_matrix(
    inputs: Inputs, count: int, names: Sequence[Hashable] | None, design: Any = None, training: Training | None = None
) -> Design:
    """`design` is the caller's matrix or its formula's spec, and `training` the matrix that the library kept."""
    spec = spec_of(design)
    if design is not None and design is not spec:
        given = _given(design, inputs.data, count, names, needed=spec is None)
        training = training or given
        if names is None and isinstance(design, pd.DataFrame):
            names = list(design.columns)
    if spec is None and names is not None:
        spec = rebuilt_spec(names, inputs.data if training is None else training.rows, checked=training is not None)
    if spec is None:
        return read_columns(inputs, names or [None] * count, training)
    own = list(spec.column_names)
    whole = read_any_spec(spec, inputs, None if training is None else training.rows)
    if names is not None and {*names} <= {*own, *CONSTANT_NAMES}:
        whole = _rearranged(whole, [own.index(name) if name in own else None for name in names])
    return checked(whole, count, training)


def checked(design: Design, count: int, training: Training | None) -> Design:
    """The design, with any constant that was added to it, once it is seen to give the matrix of the fit."""
    places: list[int | None] = [*range(column_count(design.products))]
    if training is not None and count == len(places) + 1:
        first = (training.column(0) == 1).all()
        design = _rearranged(design, [None, *places] if first else [*places, None])
    elif count != len(places):
        raise ExportError(
            f"the model was fitted on {count} columns, but what is said to have made them gives {len(places)}; "
            "pass the matrix that it was fitted on as design=, in place of that"
        )
    if training is not None:
        made = Training(training.rows, design.matrix(training.rows))
        for place in range(count):
            if not np.allclose(made.column(place), training.column(place), rtol=1e-6, atol=1e-9):
                raise ExportError(
                    f"column {place + 1} of the matrix that the model was fitted on is not what its formula or "
                    "transformer makes of the data; pass the rows that it was made from as data, in the same order"
                )
    return design


def plain_columns(
    data: pd.DataFrame,
    names: Sequence[str] | None,
    count: int,
    features: Sequence[Hashable] | None,
    offset_columns: Sequence[Hashable] = (),
    numbers: bool = True,
) -> list[Hashable]:
    """As `feature_columns`, for a model that may have been fitted on encoded columns. It may read only `numbers`."""
    if names is None and features is None:
        own = data if len(data.columns) == count else data.drop(columns=list(offset_columns), errors="ignore")
        if len(own.columns) != count or (numbers and not all(map(Inputs(data).is_numeric, own.columns))):
            raise ExportError(
                f"the model was fitted on {count} unnamed columns, and keeps nothing of how they were made from the "
                f"data's {len(own.columns)}. If a scikit-learn transformer made them, pass it as transformer=. If they "
                "are columns of the data, name them in order with features=[...]. Otherwise pass the matrix as design="
            )
    return feature_columns(data, names, count, features, offset_columns)


def training_of(matrix: Any, labels: pd.Index | None, data: pd.DataFrame) -> Training | None:
    """A matrix beside the rows that it was made from, if the data holds them all."""
    count = matrix.shape[0]
    labelled = labels is not None and data.index.is_unique and labels.isin(data.index).all()
    if len(data) == count and (labels is None or not labelled or labels.equals(pd.RangeIndex(count))):
        return Training(data, matrix)
    return Training(data.loc[labels], matrix) if labelled else None


def _given(
    design: Any, data: pd.DataFrame, count: int, names: Sequence[Hashable] | None, needed: bool
) -> Training | None:
    if hasattr(design, "transform") and not hasattr(design, "shape"):
        raise ExportError(f"design= takes a matrix; pass a {type(design).__name__} as transformer=")
    if len(getattr(design, "shape", ())) != 2:
        raise ExportError(f"design= takes the matrix that the model was fitted on, not a {type(design).__name__}")
    labels = design.index if isinstance(design, pd.DataFrame) else None
    if isinstance(design, pd.DataFrame) and names is not None and {*names} <= {*design.columns}:
        design = design[list(names)]
    if design.shape[1] != count:
        if not needed:
            return None
        raise ExportError(f"design= has {design.shape[1]} columns, but the model was fitted on {count}; pass those")
    training = training_of(sparse.csc_array(design) if sparse.issparse(design) else as_frame(design), labels, data)
    if training is None and needed:
        raise ExportError(
            f"design= has {design.shape[0]:,} rows and the data {len(data):,}; "
            "pass the rows that it was made from as data, in the same order"
        )
    return training


def _rearranged(design: Design, places: Sequence[int | None]) -> Design:
    """Some of a design's columns, in another order. None stands for a column of ones."""
    moved = {old: new for new, old in enumerate(places)}
    products = [Product("Intercept", [], np.array([new])) for new, old in enumerate(places) if old is None]
    for product in design.products:
        kept = np.flatnonzero([old in moved for old in product.columns.tolist()])
        if 0 < len(kept) < len(product.columns):
            matrix = sparse.csc_array(reduce(sparse.kron, (block.matrix for block in product.blocks)))[:, kept]
            axes = tuple(axis for block in product.blocks for axis in block.axes)
            product = product._replace(blocks=[Block(axes, matrix.toarray())], columns=product.columns[kept])
        if len(kept):
            products.append(product._replace(columns=np.array([moved[old] for old in product.columns.tolist()])))

    def matrix_of(frame: pd.DataFrame) -> Any:
        whole = design.matrix(frame)
        whole = whole.toarray() if sparse.issparse(whole) else np.asarray(whole, dtype=float)
        return np.column_stack([np.ones(len(frame)) if old is None else whole[:, old] for old in places])

    return Design(products, matrix_of)
