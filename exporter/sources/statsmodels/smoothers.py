"""The smooth terms of a GLMGam."""

from typing import Any

import numpy as np
import pandas as pd

from exporter.recovery.inputs import Inputs
from exporter.sources.formulas.factors import curve_block
from exporter.sources.formulas.products import Product, reading_term
from exporter.sources.formulas.scope import Curve, Inexact, cubic_through, fitpack_spline


def read_smoothers(smoothers: Any, start: int, inputs: Inputs, rows: pd.DataFrame | None) -> list[Product]:
    """`start` is the place of their first coefficient."""
    products = []
    for smoother in smoothers.smoothers:
        column = smoother.variable_name
        with reading_term(f"s({column})"):
            _check_variable(smoother, inputs, rows)
            block = curve_block(inputs.number(column), _curve(smoother))
        products.append(Product.starting_at(start, f"s({column})", [block]))
        start += smoother.dim_basis
    return products


def _check_variable(smoother: Any, inputs: Inputs, rows: pd.DataFrame | None) -> None:
    """A smoother knows its variable only by name, which `np.log(frame[["density"]])` keeps."""
    column, remedy = smoother.variable_name, "Build the smoother from the data's own columns, as a DataFrame"
    if column not in inputs.data.columns:
        raise Inexact(f"its variable {column!r} is not a column of the data", remedy)
    if rows is not None and (np.abs(rows[column].astype(float) - np.asarray(smoother.x, dtype=float)) > 0).any():
        raise Inexact(f"it was built on other values than those of column {column!r}", remedy)


def _curve(smoother: Any) -> Curve:
    kind = type(smoother).__name__
    if kind == "UnivariateBSplines":
        return Curve(fitpack_spline(np.sort(smoother.knots), smoother.degree), smoother.transform)
    if kind != "UnivariateCubicCyclicSplines":
        raise Inexact(f"statsmodels cannot predict from a {kind}", "Use BSplines or CyclicCubicSplines")
    # Its public `knots` are not the ones in use.
    design = smoother.model_spec
    if hasattr(design, "factor_infos"):
        (factor,) = design.factor_infos.values()
        (knots,) = (transform._all_knots for transform in factor.state["transforms"].values())
    else:
        (knots,) = (state["knots"] for state in design.transform_state.values())
    return Curve(cubic_through(knots, "periodic"), smoother.transform)
