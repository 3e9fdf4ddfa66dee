"""Reads a patsy `DesignInfo`. Its transforms keep what they learned in private fields."""

import ast
from collections import ChainMap
from typing import Any

import numpy as np
import pandas as pd
from patsy import builtins
from patsy.mgcv_cubic_splines import CC, CR, TE
from patsy.splines import BS
from patsy.state import Center, Standardize

from exporter.errors import reading_term
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Block, clamped
from exporter.sources.formulas.factors import categorical_block, numeric_block
from exporter.sources.formulas.products import Product, add_product
from exporter.sources.formulas.scope import Curve, Scope, fitpack_spline


def read_design(design: Any, inputs: Inputs, rows: pd.DataFrame | None) -> list[Product]:
    products: list[Product] = []
    for term, subterms in design.term_codings.items():
        with reading_term(term.name()):
            for subterm in subterms:
                blocks = [
                    _block(design.factor_infos[factor], subterm.contrast_matrices.get(factor), inputs, rows)
                    for factor in subterm.factors
                ]
                add_product(products, term.name(), blocks)
    return products


def _block(factor: Any, contrasts: Any, inputs: Inputs, rows: pd.DataFrame | None) -> Block:
    state = factor.state
    scope = _PatsyScope(state["eval_code"], inputs, ChainMap(state["transforms"], state["eval_env"].namespace), rows)
    return numeric_block(scope) if contrasts is None else categorical_block(scope, factor.categories, contrasts.matrix)


class _PatsyScope(Scope):
    def _transform(self, call: ast.Call) -> Any:
        return getattr(self.function(call), "__self__", None)

    def role(self, call: ast.Call) -> str | None:
        if type(self._transform(call)) is TE:
            return "te"
        return {builtins.I: "I", builtins.C: "C"}.get(self.function(call))

    def curve(self, call: ast.Call) -> Curve | None:
        transform = self._transform(call)
        if type(transform) is BS:
            basis = fitpack_spline(transform._all_knots, int(transform._degree))
        elif type(transform) in (CR, CC):
            basis = clamped(transform._all_knots, 3, "periodic" if type(transform) is CC else "linear")
        else:
            return None
        # The knots are remembered, so they may have been worked out from the data; only this option is read again.
        options = [*call.args[4:5], *(keyword.value for keyword in call.keywords if keyword.arg == "include_intercept")]
        again = {"include_intercept": self.value(options[0])} if options and type(transform) is BS else {}
        return Curve(basis, lambda points: transform.transform(points, **again))

    def scaling(self, call: ast.Call) -> tuple[float, float] | None:
        transform = self._transform(call)
        if type(transform) is Center:
            return float(transform._sum[0] / transform._count), 1.0
        if type(transform) is not Standardize:
            return None

        def learned(center: bool = True, rescale: bool = True, ddof: int = 0) -> tuple[float, float]:
            spread = np.sqrt(transform.current_M2[0] / (transform.current_n - ddof))
            return float(transform.current_mean[0]) if center else 0.0, float(spread) if rescale else 1.0

        args, keywords = self.arguments(call)
        return learned(*args, **keywords)
