"""The record that patsy or formulaic keeps of how a matrix was made, found on the matrix or from its names."""

import ast
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.inputs import Inputs
from exporter.sources.designs.columns import CONSTANT_NAMES
from exporter.sources.formulas.products import Design
from exporter.sources.formulas.quantiles import FittedBins

# With formulaic, these are the only names of the caller's that statsmodels' `predict` can see.
_MODULES = {"np": np, "pd": pd}
# A column's name may hold text from the data, so it is run as a formula only if it calls nothing but these.
_CALLS = re.compile(
    r"[CIQ]|Treatment|Sum|Helmert|Diff|Poly|bs|cr|cc|te|center|standardize|scale|pd\.q?cut"
    r"|np\.(log(1p|2|10)?|exp|sqrt|square|power|abs|floor|ceil|minimum|maximum|clip|where|digitize)"
)
_LEARNS = re.compile(r"\b(bs|cr|cc|te|center|standardize|scale|qcut)\(")
_FACTOR = re.compile(r"(?P<code>[\w.]+(?:\(.*?\))?)(?:\[.*?[])]?\]|\.(?:Linear|Quadratic|Cubic)|\^\d+)?(?::|$)")


def spec_of(design: Any) -> Any:
    """patsy's `DesignInfo` or formulaic's `ModelSpec`, given one or a matrix that carries one."""
    found = (design, getattr(design, "design_info", None), getattr(design, "model_spec", None))
    return next((one for one in found if getattr(one, "factor_infos", None) or _is_formulaic(one)), None)


def _is_formulaic(spec: Any) -> bool:
    return type(spec).__name__ == "ModelSpec"


def read_any_spec(spec: Any, inputs: Inputs, rows: pd.DataFrame | None) -> Design:
    """`rows` are all those that the formula was first worked out on, if they are known."""
    if _is_formulaic(spec):
        from exporter.sources.formulas.formulaic_design import read_spec

        products = read_spec(spec, inputs, _MODULES, rows=rows)
    else:
        from exporter.sources.formulas.patsy_design import read_design

        products = read_design(spec, inputs, rows)

    def made(frame: pd.DataFrame, names: dict[str, Any]) -> Any:
        if _is_formulaic(spec):
            return np.asarray(spec.get_model_matrix(frame, context=_MODULES | names, na_action="ignore"), dtype=float)
        import patsy

        # patsy looks a name up in the data before it looks in the caller's variables.
        columns = {**names, **dict(frame.items())}
        return np.asarray(patsy.build_design_matrices([spec], columns, NA_action=patsy.NAAction(NA_types=[]))[0])

    bins = FittedBins()
    if rows is not None and has_bins(spec):
        bins.learn(lambda names: made(rows, names))
    return Design(products, lambda frame: made(frame, bins.names()))


def has_bins(spec: Any) -> bool:
    return any("cut(" in name for name in spec.column_names)


def rebuilt_spec(names: Sequence[Hashable], rows: pd.DataFrame, checked: bool) -> Any:
    """The formula that gives columns of these names, if they are patsy's. Its matrix may be `checked` afterwards."""
    made = [str(name) for name in names if name not in rows.columns and name not in CONSTANT_NAMES]
    if not any(re.search(r"\[T\.|^[\w.]+\(.*\)|\]:|:.*\]", name) or "Intercept" in names for name in made):
        return None
    terms = [_factors(str(name), rows) for name in names if name not in CONSTANT_NAMES]
    if not all(terms):
        return None
    formula = " + ".join(dict.fromkeys(map(":".join, terms)))
    if not checked and (learner := _LEARNS.search(formula)):
        raise ExportError(
            f"the model keeps nothing of what {learner[1]}() learned from the training rows; "
            "pass the matrix that it was fitted on as design="
        )
    import patsy

    for start in ("1", "0"):
        try:
            spec = patsy.dmatrix(f"{start} + {formula}", rows, patsy.EvalEnvironment([_MODULES])).design_info
        except patsy.PatsyError:
            return None
        own, wanted = ({*each} - {*CONSTANT_NAMES} for each in (spec.column_names, names))
        # Unchecked, a column that the model lacks could be that of a level which it never saw.
        if wanted == own or (checked and wanted < own):
            return spec
    return None


def _factors(name: str, rows: pd.DataFrame) -> list[str]:
    """The code of each factor in a name such as `C(town)[T.Bree]:np.log(age)`, or none if it is no such name."""
    codes, start = [], 0
    while start < len(name):
        if not (found := _FACTOR.match(name, start)) or not _is_plain(found["code"], rows):
            return []
        codes.append(found["code"])
        start = found.end()
    return codes


def _is_plain(code: str, rows: pd.DataFrame) -> bool:
    try:
        nodes = list(ast.walk(ast.parse(code, mode="eval")))
    except SyntaxError:
        return False
    calls = [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
    return all(map(_CALLS.fullmatch, calls)) and bool(calls or code in rows.columns)
