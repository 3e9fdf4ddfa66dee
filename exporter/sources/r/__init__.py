"""R's fits, saved with `saveRDS`. Rscript is only asked questions; models.R lists the kinds of fit."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError, reading_term
from exporter.expressions import total
from exporter.recovery.finishing import finish
from exporter.recovery.fitted import Evidence, Extrapolate, Fitted
from exporter.recovery.inputs import Inputs, as_frame
from exporter.recovery.narrow_floats import as_decimals
from exporter.recovery.offsets import outside_offset
from exporter.recovery.verification import Mismatch
from exporter.sources.formulas.products import gather
from exporter.sources.r.code import Code
from exporter.sources.r.hinges import hinge_terms
from exporter.sources.r.matrix import refuse_other_matrix, variables_behind
from exporter.sources.r.random_effects import random_term
from exporter.sources.r.rows import Rows
from exporter.sources.r.session import RError, Session, r_session
from exporter.sources.r.smooths import read_smooths, thin_plates
from exporter.sources.r.thin_plates import rounding
from exporter.sources.r.trees import read_tree
from exporter.sources.r.variables import Variables
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Link, Source
from rating_engine.plan.values import spell

LINKS: dict[str, tuple[Link, float | None]] = {
    "log": ("log", None),
    "mu^0": ("log", None),
    "identity": ("identity", None),
    "logit": ("logit", None),
    "probit": ("probit", None),
    "cloglog": ("cloglog", None),
    "cauchit": ("cauchit", None),
    "inverse": ("power", -1.0),
    "1/mu^2": ("power", -2.0),
    "sqrt": ("power", 0.5),
}
_POWER_FAMILIES = ("gaussian", "poisson", "quasipoisson", "Gamma", "inverse.gaussian")
_REFITTED_ROWS = 2_000


def read_rds(
    path: str | PathLike[str],
    *,
    name: str = "model",
    data: Any = None,
    constants: Mapping[str, Any] | None = None,
    lambda_: float | str | None = None,
    exposure: str | EllipsisType | None = ...,
    offset: str | None = None,
    extrapolate: Extrapolate = None,
    quiet: bool = False,
) -> Plan:
    """Exports a saved fit, and proves that the plan gives R's own answers. R runs the code in the file's formula.

    `data` is rows to verify on, in place of those in the file. `constants` gives the values of R variables, such as
    a vector of breaks, that the formula names and the file did not save. `lambda_` is glmnet's penalty. The rest
    are as for `exporter.export`.
    """
    if not Path(path).is_file():
        raise ExportError(f"{path}: there is no such file")
    try:
        with r_session() as r:
            rows = _open(r, path, None if data is None else as_decimals(as_frame(data)), constants or {}, lambda_)
            described = r.ask("describe", columns=np.array(rows.columns, dtype=object))
            if described["forgets_offset"][0]:
                exposure = _glmnet_exposure(described, None if data is None else rows.data, exposure, offset)
            rows = _with_exposure(rows, exposure) if data is None and _takes_offset(described) else rows
            fitted = _read(r, rows, described)
            _check_extrapolate(fitted, rows, extrapolate)
            if not _takes_offset(described):
                _check_named_offset(fitted, exposure, offset)
                exposure, offset = ..., None
            if data is not None and described["matrix_rows"] is not None:
                of_fit = outside_offset(fitted, exposure, offset) if described["forgets_offset"][0] else ""
                refuse_other_matrix(r, rows, described, fitted, of_fit)
            plan = finish(fitted, name=name, exposure=exposure, offset=offset, extrapolate=extrapolate, quiet=quiet)
            for key in () if quiet else sorted(fitted.source.details.keys() & {"lambda", "offset", "predicts"}):
                print(f"{key.capitalize()}: {fitted.source.details[key]}.")
            return plan
    except RError as error:
        raise ExportError(f"{path}: {error}") from None
    except Mismatch as error:
        if not (suspects := thin_plates(described["smooths"])):
            raise
        raise Mismatch(
            f"{error} If only the last digits differ, the cause is R's own rounding in the thin plate "
            f"{' or '.join(suspects)}, which grows as it bends more; refit it with bs='cr'."
        ) from None


def _open(
    r: Session,
    path: str | PathLike[str],
    data: pd.DataFrame | None,
    constants: Mapping[str, Any],
    lambda_: float | str | None,
) -> Rows:
    try:
        r.ask("load", path=str(Path(path).resolve()))
    except RError as error:
        raise ExportError(f"{path} cannot be opened; it must be written by saveRDS(), not save(). {error}") from None
    vectors = {name: np.asarray(value) for name, value in constants.items()}
    opened, banded = r.ask("open", constants=vectors, **{"lambda": lambda_}), {}
    if data is not None:
        if not all(name in data for name in opened["matrix_columns"] or ()):
            r.ask("name_variables", **variables_behind(opened["matrix_columns"], data))
        numbers = data.select_dtypes("number")
        banded = {name: numbers[name].to_numpy(float, na_value=np.nan) for name in opened["banded"] if name in numbers}
    return Rows.read(r.ask("training", given=banded), data)


def _read(r: Session, rows: Rows, described: dict[str, Any]) -> Fitted:
    link, power = _link(described)
    variables = Variables(r, inputs := Inputs(rows.data, training=rows.training))

    def predict(frame: pd.DataFrame, offsets: Any = 0.0) -> Any:
        return r.ask("predict", offsets=offsets, **rows.for_r(frame, variables.whole))

    def reached(frame: pd.DataFrame) -> Any:
        return r.ask("reached", **rows.for_r(frame, variables.whole))

    offsets = []
    for code in map(Code.read, described["offsets"]):
        with reading_term(code.text):
            offsets.append(variables.of(code))
    fields: dict[str, Any] = {"link": link, "power": power, "predict": predict, "offset": total(*offsets)}
    fields["outside_offset"] = "forgotten" if described["forgets_offset"][0] else "impossible"
    if described["tree"]:
        forest = read_tree(variables, described, reached)
        fitted = Fitted(inputs, intercept=0.0, terms=(), forests=(forest,), source=_source(described), **fields)
    elif described["hinges"]:
        intercept, terms = hinge_terms(variables, described)
        fitted = Fitted(inputs, intercept=intercept, terms=terms, source=_source(described), **fields)
    else:
        fitted = _linear(variables, rows, described, fields)
    for declared in inputs.build():
        if (column := inputs.column(declared.name)) in rows.made_up:
            inputs.declare(column, fitted_min=None, fitted_max=None)
            inputs.made_up.add(column)

    if rows.training is not None and rows.fitted is not None and len(rows.fitted) == len(rows.training):
        some = slice(None, None, len(rows.training) // _REFITTED_ROWS + 1)
        if not np.allclose(predict(rows.training[some]), rows.fitted[some], rtol=1e-6, atol=1e-9):
            raise ExportError(
                "R no longer predicts the values that this model was fitted to, so a variable in its formula has "
                "changed since the fit; check constants=, or write the variable's value in the formula and refit"
            )
    return fitted


def _linear(variables: Variables, rows: Rows, described: dict[str, Any], fields: dict[str, Any]) -> Fitted:
    products, smooths = variables.products(described), read_smooths(variables, described["smooths"])
    # R predicts with zero for a coefficient that it could not estimate.
    aliased = np.isnan(described["coefficients"])
    coefficients = np.where(aliased, 0, described["coefficients"])
    if (covariance := described["covariance"]) is not None:
        covariance = np.where(aliased | aliased[:, None], 0, covariance.reshape(len(aliased), -1))
    source, evidence = _source(described), _evidence(rows, described)
    fitted = gather(products + smooths.products, variables.inputs, coefficients, covariance, source, evidence, **fields)
    return replace(
        fitted,
        terms=[*fitted.terms, *(random_term(variables, effect) for effect in described["random"])],
        networks=smooths.networks,
        rounding=partial(rounding, smooths.plates, variables.inputs) if smooths.plates else None,
    )


def _evidence(rows: Rows, described: dict[str, Any]) -> Evidence:
    numbers = np.arange(len(described["coefficients"])) + 1
    first_smooth = min((smooth["first_coefficient"][0] for smooth in described["smooths"]), default=math.inf)
    penalised, unused = (
        (numbers >= first_smooth) | described["penalised"][0],
        np.isin(numbers, described["empty_columns"]),
    )
    return Evidence(penalised, rows.weighted, rows.responses, rows.size, unused=unused)


def _takes_offset(described: dict[str, Any]) -> bool:
    """Whether the caller's is added. Any other fit holds its own."""
    return bool(described["forgets_offset"][0] or described["takes_exposure"][0])


def _glmnet_exposure(
    described: dict[str, Any], data: pd.DataFrame | None, exposure: str | EllipsisType | None, offset: str | None
) -> str | EllipsisType | None:
    """glmnet keeps only the code that it was called with. That names the exposure if it is the log of a column."""
    if isinstance(exposure, str) or offset is not None:
        return exposure
    (code,) = described["offset_code"] or ["..."]
    if exposure is ... and (found := re.fullmatch(r"log\(([\w.]+)\)", code)) and (data is None or found[1] in data):
        return found[1]
    raise ExportError(
        f"glmnet was fitted with offset = {code}, and does not keep it; "
        'name it with exposure="column" (--exposure) or offset="expression" (--offset)'
    )


def _with_exposure(rows: Rows, exposure: str | EllipsisType | None) -> Rows:
    if not isinstance(exposure, str) or exposure in rows.data:
        return rows
    data = rows.data.assign(**{exposure: np.linspace(0.01, 1, len(rows.data))})
    return replace(rows, data=data, made_up=[*rows.made_up, exposure])


def _check_extrapolate(fitted: Fitted, rows: Rows, extrapolate: Extrapolate) -> None:
    if extrapolate is None:
        return
    if rows.made_up:
        raise ExportError("extrapolate= needs the range that was fitted, which the file lacks; pass data= (--data)")
    for surface in fitted.networks:
        named = {"".join(name.split()) for name in extrapolate} if isinstance(extrapolate, Mapping) else None
        if named is None or named & {"".join(name.split()) for name in (surface.name, fitted.aliases[surface.name])}:
            raise ExportError(
                f"the surface {surface.name} has no tails to change; name the other terms, as in "
                "extrapolate={'age': 'constant'}"
            )


def _check_named_offset(fitted: Fitted, exposure: str | EllipsisType | None, offset: str | None) -> None:
    """The file holds its own offset, so one that the caller names can only confirm it."""
    if exposure is ... and offset is None:
        return
    data = fitted.inputs.data
    own = fitted.inputs.evaluate(fitted.offset, data) if fitted.offset else None
    known = np.ones(len(data), dtype=bool) if own is None else ~np.isnan(own)
    remembered = (data[known], None if own is None else own[known])
    outside_offset(replace(fitted, inputs=Inputs(data), outside_offset=remembered), exposure, offset)


def _link(described: dict[str, Any]) -> tuple[Link, float | None]:
    (name,) = described["link"]
    if name in LINKS:
        return LINKS[name]
    if name.startswith("mu^"):
        # The name rounds the power to three places.
        return "power", float(f"{math.log2(described['link_at_two'][0]):.15g}")
    raise ExportError(f"the link {name!r} cannot be exported; refit with one of {', '.join(LINKS)} or a power")


def _source(described: dict[str, Any]) -> Source:
    def statistic(name: str) -> float | None:
        values = described[name]
        return float(values[0]) if values is not None and len(values) == 1 and np.isfinite(values[0]) else None

    (family,), theta, variance = described["family"], statistic("theta"), statistic("variance_at_two")
    tweedie = family.startswith("Tweedie")
    power = round(math.log2(variance), 12) if variance and (tweedie or family in _POWER_FAMILIES) else None
    aliased = np.isnan(described["coefficients"])
    details = {
        **{key: text for key, (text,) in (described["details"] or {}).items()},
        "theta": "" if theta is None or tweedie else spell(theta),
        "aliased": ", ".join(np.array(described["coefficient_names"] or [], dtype=object)[aliased]),
    }
    return Source(
        library="R",
        version=described["version"][0],
        formula=described["formula"][0],
        family=family,
        variance_power=theta if tweedie and power is None else power,
        response=described["response"][0],
        deviance=statistic("deviance"),
        aic=statistic("aic"),
        details={key: text for key, text in details.items() if text},
    )
