"""Reads a formulaic `ModelSpec`, whether statsmodels or glum made it."""

import ast
import copy
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import format_expr, sanitize_variable_names

from exporter.errors import Inexact, reading_term
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Block, clamped
from exporter.sources.formulas.factors import categorical_block, numeric_block
from exporter.sources.formulas.products import Product, add_product
from exporter.sources.formulas.scope import Curve, Scope, spline
from rating_engine.plan.schema import Polynomial, SplineTail

# From a factor's scope, what its encoder learned and whether one level is dropped.
Categorical = Callable[[Scope, Mapping[str, Any], bool], Block]

_TAILS: dict[str, SplineTail] = {"raise": "error", "na": "error", "clip": "constant", "zero": "zero"}
_PLACE_OF_EXTRAPOLATION = 7  # among the arguments of both `bs` and `cr`


def with_contrasts(scope: Scope, state: Mapping[str, Any], reduced: bool) -> Block:
    if "contrasts" in state:
        coding = state["contrasts"].get_coding_matrix(reduced_rank=reduced)
    else:  # older releases keep only the levels
        call = scope.tree
        args, keywords = scope.arguments(call) if isinstance(call, ast.Call) and scope.role(call) == "C" else ([], {})
        contrasts = args[0] if args else keywords.get("contrasts", TRANSFORMS["contr"].treatment)
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        coding = contrasts.get_coding_matrix(state["categories"], reduced_rank=reduced)
    return categorical_block(scope, state["categories"], np.asarray(coding, dtype=float))


def read_spec(
    spec: Any,
    inputs: Inputs,
    context: Mapping[str, Any],
    categorical: Categorical = with_contrasts,
    levels_fastest: bool = False,
    rows: pd.DataFrame | None = None,
) -> list[Product]:
    """`levels_fastest` says that levels change faster than a curve's columns, wherever they stand in a term."""
    products: list[Product] = []
    for term, scoped_terms, columns in spec.structure:
        with reading_term(str(term)):
            for scoped in scoped_terms if columns else ():
                blocks, numeric = [], []
                for part in scoped.factors:
                    scope = _FormulaicScope(part.factor.factor, inputs, context, spec, rows)
                    kind, state = spec.encoder_state[part.factor.expr]
                    numeric.append(kind.value != "categorical")
                    block = numeric_block(scope) if numeric[-1] else categorical(scope, state, part.reduced)
                    # A complete spline basis loses its first column beside an intercept.
                    blocks.append(block._replace(matrix=block.matrix[:, 1:]) if numeric[-1] and part.reduced else block)
                order = np.argsort(numeric, kind="stable").tolist() if levels_fastest else None
                add_product(products, str(term), blocks, order, scoped.scale)
    return products


class _FormulaicScope(Scope):
    def __init__(
        self,
        factor: Any,
        inputs: Inputs,
        context: Mapping[str, Any],
        spec: Any,
        rows: pd.DataFrame | None,
    ) -> None:
        self._states = spec.transform_state
        # Later releases of glum's tabmat hand a formula its columns through narwhals.
        self._narwhals = getattr(sys.modules["tabmat.formula"], "nw", None) if spec.materializer == "tabmat" else None
        self._quoted: dict[str, str] = {}
        code = f"Q({factor.expr!r})" if factor.eval_method.value == "lookup" else factor.expr
        if factor.eval_method.value == "lookup" and factor.expr not in inputs.data.columns:
            raise Inexact(f"{factor.expr!r} is not a column of the data", "Add it to the data")
        code = sanitize_variable_names(code, dict.fromkeys(inputs.data.columns), self._quoted)
        super().__init__(code, inputs, ChainMap(dict(context), TRANSFORMS), rows)

    def column(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Name) and self._quoted.get(node.id) in self.inputs.data.columns:
            return self._quoted[node.id]
        return super().column(node)

    def series(self, values: pd.Series) -> Any:
        return self._narwhals.from_native(values, series_only=True) if self._narwhals else values

    def _transform(self, call: ast.Call) -> str | None:
        function = self.function(call)
        return next((name for name, known in TRANSFORMS.items() if known is function), None)

    def _state(self, call: ast.Call) -> Any:
        if (key := format_expr(call).replace('"', '\\\\"')) not in self._states:
            raise Inexact(f"formulaic kept nothing of what {key} learned in fitting", "Give the column a plain name")
        return copy.deepcopy(self._states[key])

    def role(self, call: ast.Call) -> str | None:
        return name if (name := self._transform(call)) in ("I", "C") else None

    def curve(self, call: ast.Call) -> Curve | None:
        if (name := self._transform(call)) not in ("bs", "cr", "cc", "poly"):
            return None
        state, (args, keywords) = self._state(call), self.arguments(call)

        def columns(points: Any) -> Any:
            values = self.function(call)(points, *args, **keywords, _state=state)
            return np.column_stack(list(values.values())) if isinstance(values, dict) else np.asarray(values)

        if name == "poly":
            degree = columns(np.zeros(1)).shape[1]
            centre = float(state["alpha"][0]) if state else 0.0
            reach = 2 * float(np.sqrt(state["norms2"][1] / state["norms2"][0])) if state else 1.0
            return Curve(Polynomial(degree=degree, center=centre), columns, (centre - reach, centre + reach))
        given = [*args[_PLACE_OF_EXTRAPOLATION - 1 :], keywords.get("extrapolation", "raise" if name == "bs" else "")]
        tail = _TAILS.get(getattr(given[0], "value", given[0]))
        if name == "bs":
            degree = args[2] if len(args) > 2 else keywords.get("degree", 3)
            return Curve(spline(state["knots"], degree, tail or "polynomial"), columns)
        return Curve(clamped(state["knots"], 3, tail or ("periodic" if state["cyclic"] else "linear")), columns)

    def scaling(self, call: ast.Call) -> tuple[float, float] | None:
        if self._transform(call) not in ("center", "scale", "standardize"):
            return None
        centre, spread = map(self._state(call).get, ("center", "scale"))
        return 0.0 if centre is None else float(centre), 1.0 if spread is None else float(spread)
