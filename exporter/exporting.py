"""`exporter.export`: find the source that reads a fitted model, then verify what it read."""

import inspect
from functools import partial
from importlib import import_module
from types import EllipsisType
from typing import Any

from exporter.errors import ExportError
from exporter.recovery.finishing import finish
from exporter.recovery.fitted import Extrapolate
from exporter.recovery.inputs import as_frame
from exporter.recovery.offsets import columns_named
from exporter.stacking import export_on_top
from rating_engine.batch.errors import nearest_hint
from rating_engine.libraries import naming_libraries, refuse_old
from rating_engine.plan.plans import Plan

# The top-level packages of fitted objects' classes. The module of the same name in exporter.sources reads each.
SOURCES = ("catboost", "glum", "interpret", "lightgbm", "pygam", "sklearn", "statsmodels", "xgboost")
# These may know their columns only by position, so they are told which ones are for the offset.
POSITIONAL = ("catboost", "interpret", "lightgbm", "pygam", "sklearn", "xgboost")


@naming_libraries("exporter.export", ExportError)
def export(
    fitted: Any,
    data: Any,
    *,
    name: str = "model",
    exposure: str | EllipsisType | None = ...,
    offset: str | None = None,
    on_top_of: Plan | None = None,
    extrapolate: Extrapolate = None,
    response: str | None = None,
    quiet: bool = False,
    transformer: Any = None,
    **options: Any,
) -> Plan:
    """Turns a fitted model into a plan, and proves that the plan gives the library's own answers.

    `data` is the training frame, or a sample of it. `exposure` names a column whose logarithm is the offset, and
    `offset` is an expression; `exposure=None` states that there was neither. `extrapolate` is "linear" or
    "constant", or a dict of those by term, in place of the library's behaviour outside the data. `response`
    names the column of claims, for a library that keeps no training rows. A summary is printed unless `quiet`.
    `on_top_of` is the plan of a model whose prediction was the offset; the result then holds both.
    For a model fitted on a matrix, `transformer` is the scikit-learn one that made it, or `design` the matrix itself.
    Raises `ExportError` rather than return a plan that differs from the model.
    """
    steps, target = [], None
    if _package(fitted) == "sklearn" or transformer is not None:
        refuse_old(("sklearn",), ExportError)
        steps, fitted, target = import_module("exporter.sources.sklearn.wrappers").unwrapped(fitted, transformer)
    package = _package(fitted)
    refuse_old((package, "pandas", "scipy"), ExportError)
    read = import_module(f"exporter.sources.{package}").read
    accepted = inspect.signature(read).parameters
    if unknown := sorted(options.keys() - (accepted.keys() - {"steps"})):
        hint = nearest_hint(unknown[0], [*inspect.signature(export).parameters, *accepted])
        raise ExportError(f"export takes no {unknown[0]}= for a model from {package}{hint}")

    offset_columns = columns_named(exposure, offset)
    if package in POSITIONAL:
        options["offset_columns"] = offset_columns
    if package == "catboost":
        options["name"] = name
    if package == "sklearn":
        options |= {"given": data, "steps": steps}
    elif steps and "steps" not in accepted:
        raise ExportError(
            f"a model from {package} cannot be exported behind a transformer; export it alone, with the columns that "
            "it was given as data"
        )
    elif steps:
        reader = import_module("exporter.sources.sklearn").transformer_reader
        options["steps"] = reader(
            steps, options.pop("features", None), offset_columns, data, options.pop("design", None)
        )
    if on_top_of is not None:
        if target is not None:
            raise ExportError("a TransformedTargetRegressor takes no offset; leave out on_top_of=")

        def describe(frame: Any, offset_columns: list[str]) -> Any:
            return read(
                fitted, frame, **options | ({"offset_columns": offset_columns} if package in POSITIONAL else {})
            )

        settings = {"extrapolate": extrapolate, "response": response}
        return export_on_top(on_top_of, describe, data, name, exposure, offset, quiet, **settings)
    described = read(fitted, as_frame(data), **options)

    finished = partial(
        finish, exposure=exposure, offset=offset, extrapolate=extrapolate, response=response, quiet=quiet
    )
    if target is None:
        return finished(described, name=name)
    targets = import_module("exporter.sources.sklearn.targets")
    if logged := targets.under_log_link(described, target):
        return finished(logged, name=name)
    if offset_columns:
        raise ExportError(
            "an offset would not scale the answer of this TransformedTargetRegressor; leave out exposure= and offset=, "
            "and multiply by the exposure in a step"
        )
    plan: Plan = targets.with_inverse(finished(described, name=f"{name}_model", exposure=None), name, described, target)
    if not quiet:
        print(f"Then {name} = {plan.steps[0].formula}.")
    return plan


def _package(fitted: Any) -> str:
    packages = (kind.__module__.partition(".")[0] for kind in type(fitted).__mro__)
    if (package := next((package for package in packages if package in SOURCES), None)) is None:
        raise ExportError(
            f"a {type(fitted).__name__} cannot be exported: export takes a fitted model from "
            f"{', '.join(SOURCES)}, and exporter.read takes files"
        )
    return package
