"""`exporter.export`: find the source that reads a fitted model, then verify what it read."""

from importlib import import_module
from types import EllipsisType
from typing import Any

import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.fitted import Extrapolate
from exporter.recovery.finishing import finish
from rating_engine.plan.schema import Plan

# The top-level package of a fitted object's class, and the module in exporter.sources that reads it.
SOURCES = {
    "glum": "glum",
    "statsmodels": "statsmodels",
}


def export(
    fitted: Any,
    data: Any,
    *,
    name: str = "model",
    exposure: str | EllipsisType | None = ...,
    offset: str | None = None,
    extrapolate: Extrapolate = None,
    quiet: bool = False,
    **options: Any,
) -> Plan:
    """Turns a fitted model into a plan, and proves that the plan gives the library's own answers.

    `data` is the training frame, or a sample of it. `exposure` names a column whose logarithm is the offset, and
    `offset` is an expression; `exposure=None` states that there was neither. `extrapolate` is "linear" or
    "constant", or a dict of those by term, in place of the library's behaviour outside the data. A summary is
    printed unless `quiet`. Raises `ExportError` rather than return a plan that differs from the model.
    """
    packages = (kind.__module__.partition(".")[0] for kind in type(fitted).__mro__)
    package = next((package for package in packages if package in SOURCES), None)
    if package is None:
        raise ExportError(
            f"a {type(fitted).__name__} cannot be exported: export takes a fitted model from "
            f"{', '.join(sorted(SOURCES))}, and exporter.read takes files"
        )
    read = import_module(f"exporter.sources.{SOURCES[package]}").read
    described = read(fitted, pd.DataFrame(data), **options)
    return finish(described, name=name, exposure=exposure, offset=offset, extrapolate=extrapolate, quiet=quiet)
