"""R: `glm`, `lm` and mgcv's `gam` and `bam`, saved with `saveRDS`. Rscript is only asked questions."""

import math
from collections.abc import Mapping
from dataclasses import replace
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
from exporter.recovery.inputs import Inputs
from exporter.recovery.offsets import outside_offset
from exporter.recovery.verification import Mismatch
from exporter.sources.formulas.products import gather
from exporter.sources.r.code import Code
from exporter.sources.r.rows import Rows
from exporter.sources.r.session import RError, Session, r_session
from exporter.sources.r.smooths import smooth_products, thin_plates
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
    exposure: str | EllipsisType | None = ...,
    offset: str | None = None,
    extrapolate: Extrapolate = None,
    quiet: bool = False,
) -> Plan:
    """Exports a saved fit, and proves that the plan gives R's own answers. R runs the code in the file's formula.

    `data` is rows to verify on, in place of those in the file. `constants` gives the values of R variables, such as
    a vector of breaks, that the formula names and the file did not save. The rest are as for `exporter.export`.
    """
    if not Path(path).is_file():
        raise ExportError(f"{path}: there is no such file")
    try:
        with r_session() as r:
            _open(r, path, constants or {})
            rows = Rows.read(r.ask("training"), data)
            described = r.ask("describe", columns=np.array(rows.columns, dtype=object))
            fitted = _read(r, rows, described)
            _check_named_offset(fitted, exposure, offset)
            return finish(fitted, name=name, extrapolate=extrapolate, quiet=quiet)
    except RError as error:
        raise ExportError(f"{path}: {error}") from None
    except Mismatch as error:
        if not (suspects := thin_plates(described["smooths"])):
            raise
        raise Mismatch(
            f"{error} If only the last digits differ, the cause is R's own rounding in the thin plate "
            f"{' or '.join(suspects)}, which grows as it bends more; refit it with bs='cr'."
        ) from None


def _open(r: Session, path: str | PathLike[str], constants: Mapping[str, Any]) -> None:
    vectors = {name: np.asarray(value) for name, value in constants.items()}
    try:
        opened = r.ask("open", path=str(Path(path).resolve()), constants=vectors)
    except RError as error:
        raise ExportError(f"{path} cannot be opened; it must be written by saveRDS(), not save(). {error}") from None
    if "lm" not in opened["class"]:
        raise ExportError(f"{path} holds an R {opened['class'][0]}; save one glm, lm, gam or bam with saveRDS()")
    if opened["several"][0]:
        raise ExportError(
            f"{path} holds a model whose prediction is not one inverse link of one sum; "
            "refit with a family such as poisson, Gamma, binomial, nb or tw"
        )


def _read(r: Session, rows: Rows, described: dict[str, Any]) -> Fitted:
    link, power = _link(described)
    variables = Variables(r, inputs := Inputs(rows.data, training=rows.training))
    products = variables.products(described) + smooth_products(variables, described["smooths"])
    offsets = []
    for code in map(Code.read, described["offsets"]):
        with reading_term(code.text):
            offsets.append(variables.of(code))

    # R predicts with zero for a coefficient that it could not estimate.
    aliased = np.isnan(described["coefficients"])
    coefficients = np.where(aliased, 0, described["coefficients"])
    if (covariance := described["covariance"]) is not None:
        covariance = np.where(aliased | aliased[:, None], 0, covariance.reshape(len(aliased), -1))

    def predict(frame: pd.DataFrame, _: Any = None) -> Any:
        return r.ask("predict", **rows.for_r(frame, variables.whole))

    if rows.training is not None and rows.fitted is not None and len(rows.fitted) == len(rows.training):
        some = slice(None, None, len(rows.training) // _REFITTED_ROWS + 1)
        if not np.allclose(predict(rows.training[some]), rows.fitted[some], rtol=1e-6, atol=1e-9):
            raise ExportError(
                "R no longer predicts the values that this model was fitted to, so a variable in its formula has "
                "changed since the fit; check constants=, or write the variable's value in the formula and refit"
            )
    source, evidence = _source(described, aliased), _evidence(rows, described)
    fields = {"predict": predict, "offset": total(*offsets), "outside_offset": "impossible"}
    return gather(products, inputs, coefficients, covariance, source, evidence, link=link, power=power, **fields)


def _evidence(rows: Rows, described: dict[str, Any]) -> Evidence:
    numbers = np.arange(len(described["coefficients"])) + 1
    first_smooth = min((smooth["first_coefficient"][0] for smooth in described["smooths"]), default=math.inf)
    unused = np.isin(numbers, described["empty_columns"])
    return Evidence(numbers >= first_smooth, rows.weighted, rows.responses, rows.size, unused=unused)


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


def _source(described: dict[str, Any], aliased: Any) -> Source:
    def statistic(name: str) -> float | None:
        values = described[name]
        return float(values[0]) if values is not None and len(values) == 1 and np.isfinite(values[0]) else None

    (family,), theta, variance = described["family"], statistic("theta"), statistic("variance_at_two")
    tweedie = family.startswith("Tweedie")
    power = round(math.log2(variance), 12) if variance and (tweedie or family in _POWER_FAMILIES) else None
    details = {
        "mgcv": (described["mgcv"] or [""])[0],
        "probability_of": (described["modelled_class"] or [""])[0],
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
