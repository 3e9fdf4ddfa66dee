"""Rounding, rebalancing and the filed rate manual, for a plan or for the YAML manual that it is built from."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, TypeGuard

from pydantic import ValidationError

from exporter.analysis.books import Data
from exporter.analysis.plans import PlanOrPath, as_plan, listed
from exporter.authoring.building import build_manual
from exporter.authoring.revising import Revision
from exporter.errors import ExportError
from exporter.shaping.rebalancing import Balance
from exporter.shaping.reissuing import Reissued, Release, reissue
from exporter.shaping.revision import SELECTIONS
from exporter.shaping.rounding import Rounding, overlaid, rounded, settled_by
from rating_engine.plan.plans import Plan
from rating_engine.plan.values import spell

File = str | os.PathLike[str]
Save = Callable[[Plan], None]


def is_manual(source: Any) -> TypeGuard[File]:
    if not isinstance(source, str | os.PathLike):
        return False
    return os.path.isdir(source) or Path(source).suffix.lower() in (".yaml", ".yml")


def _built(source: Any) -> Any:
    return build_manual(source).plan if is_manual(source) else source


def rebalance(
    plan: PlanOrPath,
    data: Data,
    target: float | PlanOrPath | None = None,
    *,
    change: float | None = None,
    output: str | None = None,
    adjust: str | Sequence[str] = (),
    exposure: str | None = None,
    version: str | None = None,
    effective: date | str | None = None,
    renewal: date | str | None = None,
) -> Plan:
    """Makes the output's total over the book equal `target`: a number, or another plan's total on the same book.

    `change=0.03` aims 3% above that plan's total, or above this one's. `adjust` names the models, table columns or
    constant steps to move. The total is taken after every step, so fees, minimums and rounding are allowed for.
    Given a manual's folder, this rewrites its YAML file, and returns the plan that it now builds.
    """
    if change is not None and change >= 1:
        raise ExportError(f"change={change} would add {change:.0%}: for 3% write 0.03, or give the total as the target")
    names = [adjust] if isinstance(adjust, str) else adjust
    release = Release(version, effective, renewal)
    return rebalanced(plan, data, target, change, output, names, exposure, release).plan


def rebalanced(
    source: PlanOrPath,
    data: Data,
    target: float | PlanOrPath | None,
    change: float | None,
    output: str | None,
    adjust: Sequence[str],
    exposure: str | None,
    release: Release,
    save: Save = lambda plan: None,
) -> Reissued:
    revision = Revision(source) if is_manual(source) else None
    plan = revision.built.plan if revision else as_plan(source)
    release.dates(plan)
    adjust = adjust or (list(revision.built.heading.rate_level) if revision else [])
    balance = Balance(plan, data, _built(target), change, output, adjust, exposure)
    shift = balance.solve()
    if revision:
        revision.move(balance.names, shift)
        return revision.finish(release, lambda balanced: balance.describe(balanced, shift), save)
    balanced = balance.shifted(shift)
    save((result := reissue(plan, balanced, "rebalance", balance.describe(balanced, shift), release)).plan)
    return result


def round_relativities(
    plan: PlanOrPath,
    places: int | None = None,
    *,
    data: Data = None,
    exposure: str | None = None,
    error: float | None = None,
    base: Mapping[str, Any] | None = None,
    between: Mapping[str, Sequence[float]] | None = None,
    edges: Mapping[str, Sequence[float]] | None = None,
    whole: Sequence[str] = (),
    beyond: str | None = None,
    models: Sequence[str] = (),
    version: str | None = None,
    effective: date | str | None = None,
    renewal: date | str | None = None,
) -> Plan:
    """Makes each model a base rate and tables of relativities with `places` decimals (3), charged exactly as written.

    Curves are cut into bands, within `error` or at `edges`. With `data`, each base is where the exposure is, and a
    variable that only holds whole numbers has whole-number bands. Given a manual's folder, this writes `rounding` in
    its YAML file.
    """
    settings: dict[str, Any] = {"places": places, "error": error, "between": between, "whole": whole, "beyond": beyond}
    settings |= {"base": {name: spell(value) for name, value in (base or {}).items()}, "models": models, "edges": edges}
    return filed(plan, settings, data, exposure, Release(version, effective, renewal)).plan


def filed(
    source: PlanOrPath,
    given: Mapping[str, Any],
    data: Data,
    exposure: str | None,
    release: Release,
    save: Save = lambda plan: None,
) -> Reissued:
    revision = Revision(source) if is_manual(source) else None
    plan = revision.built.unset if revision else as_plan(source)
    release.dates(plan)
    stated = (revision and revision.built.heading.rounding) or Rounding()
    given = {name: value for name, value in given.items() if value or value == 0}
    try:
        settings = overlaid(plan, stated, Rounding.model_validate(given))
    except ValidationError as error:
        raise ExportError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg'].lower()}") from None
    if data is not None:
        settings = settled_by(plan, settings, data, exposure)
    if revision:
        differing = (name for name, value in settings if value != getattr(stated, name))
        written = {"places", *differing, *settings.model_dump(exclude_defaults=True)}
        revision.set("rounding", _as_text(settings.model_dump(include=written)))
        return revision.finish(release, _last_rounding, save)
    draft, description = rounded(plan, settings)
    save((result := reissue(plan, draft, "round", description, release)).plan)
    return result


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_text(inner) for name, inner in value.items()}
    return list(map(_as_text, value)) if isinstance(value, tuple) else spell(value)


def _last_rounding(plan: Plan) -> str:
    return [change.description for change in plan.history if change.operation == "round"][-1]


def manual(
    plan: PlanOrPath,
    path: File | None = None,
    *,
    csv: File | None = None,
    current: PlanOrPath | None = None,
    indicated: PlanOrPath | Sequence[PlanOrPath] = (),
    example: Mapping[str, Any] | None = None,
) -> list[str]:
    """Writes the rate manual as an Excel workbook at `path`, as CSV files in the folder `csv`, or both.

    `current` is the plan in force, and `indicated` the models as they were fitted: both are set beside the plan's own
    relativities. `example` is the policy to work through, if not the plan's first test quote. Returns remarks on
    anything that keeps the manual from being fit to file.
    """
    from exporter.review.manual import write_manual  # needs the `report` extra

    if path is None and csv is None:
        raise ExportError("give a workbook to write, a folder for CSV files, or both")
    given = [indicated] if isinstance(indicated, Plan | str | os.PathLike) else indicated
    fits = [as_plan(_built(each)) for each in given]
    if is_manual(plan):
        built = build_manual(plan)
        if path is not None and Path(path).resolve() in built.files:
            raise ExportError(f"{path} is one of the manual's own files, so choose another")
        exported = {model.name: fit for fit in fits for model in fit.models}
        if exported and not any(change.operation == "build" for fit in fits for change in fit.history):
            # The manual says how each model's inputs are worked out, so the fits are read through it.
            fits = [build_manual(plan, fits=exported).unset]
            if unused := exported.keys() - {
                c.description.split()[2] for c in fits[0].history if c.operation == "build"
            }:
                raise ExportError(f"the manual takes no model named {listed(sorted(unused))} from its files")
        elif not fits and built.heading.rounding and all(c.operation not in SELECTIONS for c in built.plan.history):
            fits = [built.unset]
        plan = built.plan
    return write_manual(as_plan(plan), path, csv, as_plan(_built(current)) if current else None, fits, example)
