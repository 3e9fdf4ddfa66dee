"""`exporter.export`: find the source that reads a fitted model, then verify what it read."""

import inspect
from importlib import import_module
from types import EllipsisType
from typing import Any

from exporter.errors import ExportError
from exporter.recovery.finishing import finish
from exporter.recovery.fitted import Extrapolate
from exporter.recovery.inputs import as_frame
from exporter.recovery.offsets import columns_named
from rating_engine.batch.errors import nearest_hint
from rating_engine.libraries import naming_libraries, refuse_old
from rating_engine.plan.plans import Plan

# The top-level packages of fitted objects' classes. The module of the same name in exporter.sources reads each.
SOURCES = ("glum", "interpret", "lightgbm", "pygam", "sklearn", "statsmodels")
# These may know their columns only by position, so they are told which ones are for the offset.
POSITIONAL = ("interpret", "lightgbm", "pygam", "sklearn")


@naming_libraries("exporter.export", ExportError)
def export(
    fitted: Any,
    data: Any,
    *,
    name: str = "model",
    exposure: str | EllipsisType | None = ...,
    offset: str | None = None,
    extrapolate: Extrapolate = None,
    response: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Plan:
    """Turns a fitted model into a plan, and proves that the plan gives the library's own answers.

    `data` is the training frame, or a sample of it. `exposure` names a column whose logarithm is the offset, and
    `offset` is an expression; `exposure=None` states that there was neither. `extrapolate` is "linear" or
    "constant", or a dict of those by term, in place of the library's behaviour outside the data. `response`
    names the column of claims, for a library that keeps no training rows. A summary is printed unless `quiet`.
    Raises `ExportError` rather than return a plan that differs from the model.
    """
    packages = (kind.__module__.partition(".")[0] for kind in type(fitted).__mro__)
    package = next((package for package in packages if package in SOURCES), None)
    if package is None:
        raise ExportError(
            f"a {type(fitted).__name__} cannot be exported: export takes a fitted model from "
            f"{', '.join(SOURCES)}, and exporter.read takes files"
        )
    refuse_old((package, "pandas", "scipy"), ExportError)
    if package in POSITIONAL:
        options["offset_columns"] = columns_named(exposure, offset)
    if package == "sklearn":
        options["given"] = data
    read = import_module(f"exporter.sources.{package}").read
    if unknown := sorted(options.keys() - inspect.signature(read).parameters.keys()):
        hint = nearest_hint(unknown[0], [*inspect.signature(export).parameters, *inspect.signature(read).parameters])
        raise ExportError(f"export takes no {unknown[0]}= for a model from {package}{hint}")
    described = read(fitted, as_frame(data), **options)
    return finish(
        described, name=name, exposure=exposure, offset=offset, extrapolate=extrapolate, response=response, quiet=quiet
    )
