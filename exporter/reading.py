"""`exporter.read`: find the source that reads a file, then check what it read."""

import codecs
import inspect
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from exporter.errors import ExportError, FileError
from exporter.expressions import build, tidy
from rating_engine.errors import PlanError
from rating_engine.libraries import naming_libraries, refuse_old
from rating_engine.plan.checks.strict.checks import refuse_mistakes
from rating_engine.plan.expressions.syntax import identifier, is_identifier
from rating_engine.plan.limits import MAX_FILE_BYTES
from rating_engine.plan.plans import Plan, parse_plan, read_document
from rating_engine.plan.schema import Input
from rating_engine.plan.summary import show, summary_text

PMML_SUFFIXES = (".pmml", ".xml")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xlsb", ".xls")
_BOOSTERS = {
    "LightGBM": rb"tree\r?\nversion=v\d",
    "XGBoost": rb'\s*\{\s*("learner"|"version"\s*:\s*\[)|\{L\0{7}\x07learner',
    "CatBoost": rb'CBM1|\s*\{\s*"(ctr_data|features_info|model_info|(oblivious_)?trees|scale_and_bias)"',
}


@naming_libraries("reading this file", ExportError)
def read(path: str | os.PathLike[str], *, name: str | None = None, quiet: bool = False, **options: Any) -> Plan:
    """The plan for a PMML file, an Akur8 JSON file, factor tables, a booster or an R fit; or a saved plan.

    `name` names the model and its plan. `exposure` names an input whose logarithm is the offset. The other options
    are each source's own; docs/importing-files.md lists them. A summary of a new plan is printed unless `quiet`.
    Raises `ExportError` rather than return a plan that differs from the file.
    """
    path = Path(path)
    suffix, model_name = path.suffix.lower(), "model" if name is None else name
    if suffix == ".rds":
        from exporter.sources.r import read_rds

        return _call(partial(read_rds, path, name=model_name, quiet=quiet), options, "an R fit")
    if library := _booster_library(path):
        try:
            return _read_booster(path, library, model_name, quiet, options)
        except ExportError as error:
            raise ExportError(f"{path.name}: {error}") from None
    document = read_document(path) if suffix in (".json", ".pb") else {}
    if suffix == ".pb" or (suffix == ".json" and not document.keys() & {"linkType", "coefficients"}):
        return _saved_plan(path, document, name, options)
    try:
        plan = _verified(_import(path, document, model_name, options))
    except FileError:
        raise
    except (ExportError, PlanError) as error:
        raise FileError(f"{path.name}: {error}") from None
    except OSError as error:
        raise ExportError(f"{path}: cannot be read: {error.strerror}") from error
    if not quiet:
        show(summary_text(plan))
    return plan


def _booster_library(path: Path) -> str | None:
    """Their files have no one suffix, so this goes by how they start."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            with path.open("rb") as file:
                start = file.read(200).removeprefix(codecs.BOM_UTF8)
            return next((library for library, pattern in _BOOSTERS.items() if re.match(pattern, start)), None)
    return None


def _read_booster(path: Path, library: str, name: str, quiet: bool, options: dict[str, Any]) -> Plan:
    from exporter.booster_files import export_file

    read_file = import_module(f"exporter.sources.{library.lower()}").read_file
    refuse_old([library.lower()], ExportError)
    given, own = options | {"name": name}, inspect.signature(read_file).parameters
    saved = read_file(path, **{option: value for option, value in given.items() if option in own})
    shared = {option: value for option, value in options.items() if option not in own}
    return _call(partial(export_file, library, saved, name=name, quiet=quiet), shared, f"a model from {library}")


def _saved_plan(path: Path, document: dict[str, Any], name: str | None, options: dict[str, Any]) -> Plan:
    if not document.keys() & {"format_version", "inputs", "models", "steps"}:
        raise ExportError(f"{path.name} is neither a plan, with a format_version, nor an Akur8 model, with a linkType")
    plan = parse_plan(document)
    if options or name not in (None, plan.name, *(model.name for model in plan.models)):
        raise ExportError(
            f"{path.name} is a plan already, and is read as it is: leave out {', '.join(options) or 'name'}"
        )
    return plan


def _import(path: Path, document: dict[str, Any], name: str, options: dict[str, Any]) -> Plan:
    suffix, exposure = path.suffix.lower(), options.pop("exposure", None)
    if not is_identifier(name):
        raise ExportError(f"the name {name!r} cannot be used in a formula; try {identifier(name)!r}")
    if suffix in (".cbm", ".ubj", ".bst", ".model"):
        raise ExportError(
            "it does not start as a booster's file does; save it with save_model, as JSON if it is XGBoost's"
        )
    if suffix not in (".json", *PMML_SUFFIXES, *TABLE_SUFFIXES):
        known = ", ".join((".json", ".pb", ".rds", *PMML_SUFFIXES, *TABLE_SUFFIXES))
        raise ExportError(f"the end of a file's name says what it holds, and must be one of {known}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ExportError(f"it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    if suffix == ".json":
        from exporter.sources.akur8 import read_akur8

        plan = _call(partial(read_akur8, document, name), options, "an Akur8 model")
    elif suffix in PMML_SUFFIXES:
        from exporter.sources.pmml import read_pmml

        plan = _call(partial(read_pmml, path, name), options, "PMML")
    else:
        from exporter.sources.factor_tables import read_factor_tables

        plan = _call(partial(read_factor_tables, path, name), options, "factor tables")
    return plan if exposure is None else _with_exposure(plan, exposure)


def _call(source: Callable[..., Plan], options: dict[str, Any], kind: str) -> Plan:
    parameters = inspect.signature(source).parameters
    if unknown := [option for option in options if option not in parameters]:
        raise ExportError(f"{unknown[0]} is not an option for {kind}, whose own are {', '.join(parameters)}")
    return source(**options)


def _with_exposure(plan: Plan, column: str) -> Plan:
    if len(plan.models) > 1:
        raise ExportError("it has several models, and an exposure may not multiply them all; choose one with model")
    [model] = plan.models
    if model.link != "log":
        raise ExportError(f"an exposure multiplies only a log-link model, and this one's link is {model.link}")
    if model.offset:
        raise ExportError(f"its model has an offset already, {model.offset}, so an exposure could count twice")
    declared = next((declared for declared in plan.inputs if declared.label == column), None)
    if declared is None:
        name = identifier(column)
        declared = Input(name=name, type="number", column="" if name == column else column)
        plan = plan.replace(inputs=(*plan.inputs, declared))
    return plan.replace(models=(model.replace(offset=tidy(build("log", declared.name))),))


def _verified(plan: Plan) -> Plan:
    """A file has no `predict` to ask, so its cases are the reference evaluator's, which the engine must then pass."""
    from exporter.recovery.thin_cells import with_runaway_levels
    from rating_engine import load
    from rating_engine.parity.cases import reference_cases

    refuse_mistakes(plan)
    plan = plan.replace(models=list(map(with_runaway_levels, plan.models)))
    plan = plan.replace(cases=reference_cases(plan))
    load(plan)
    return plan
