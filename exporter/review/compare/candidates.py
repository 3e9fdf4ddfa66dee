"""The plans to be compared: what each is called, which of its results is judged, and on what exposure."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from exporter.analysis.experience import Experience, column_named
from exporter.analysis.factors import predicting_models
from exporter.analysis.options import Exposures, by_name
from exporter.analysis.plans import PlanOrPath, as_plan, listed, predictions_of, price_output
from exporter.analysis.values import ValueReader
from exporter.errors import ExportError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Model, Step

Plans = Sequence[PlanOrPath] | Mapping[str, PlanOrPath]
Outputs = str | Mapping[str, str] | None


@dataclass(frozen=True)
class Candidate:
    name: str
    analysis: Analysis
    part: Model | Step
    experience: Experience
    reader: ValueReader
    is_rate: bool  # its predictions are multiplied by the exposure
    is_assumed_rate: bool  # it is given the other plans' exposure, though neither it nor the user said so


def candidates(plans: Plans, output: Outputs, exposure: Exposures) -> tuple[list[Candidate], str | None]:
    """With the one column of exposures by which all are weighted."""
    analyses = {name: check_plan(plan) for name, plan in _named(plans).items()}
    for option in (output, exposure):
        if isinstance(option, Mapping) and (strangers := sorted(option.keys() - analyses.keys())):
            raise ExportError(f"no plan is called {strangers[0]!r}; the plans are {listed(list(analyses))}")
    parts = _parts(analyses, output)
    stated = by_name(exposure, parts)
    columns = {name: _own_exposure(analyses[name], part, stated.get(name)) for name, part in parts.items()}
    if len(distinct := set(filter(None, columns.values()))) > 1:
        uses = listed([f"{column!r} for {name}" for name, column in columns.items() if column])
        raise ExportError(f"the plans must be weighted by one column of exposures, but it is {uses}")
    common = next(iter(distinct), None)

    def candidate(name: str) -> Candidate:
        try:
            experience = Experience(analyses[name], parts[name], stated.get(name) or common)
        except ExportError as error:
            raise ExportError(f"{name}: {error}") from None
        reader = ValueReader(experience.plan, [experience.part], cover=experience.cover)
        is_rate = experience.per_unit and bool(experience.column)
        return Candidate(name, analyses[name], parts[name], experience, reader, is_rate, is_rate and not columns[name])

    return list(map(candidate, parts)), common


def _named(plans: Plans) -> dict[str, Plan]:
    """By the first of these that tells them apart: their files' names, their own, or those with versions or numbers."""
    if isinstance(plans, Plan | str | PathLike) or len(plans) < 2:
        raise ExportError("give a list of two or more plans to compare")
    if isinstance(plans, Mapping):
        return {str(name): as_plan(plan) for name, plan in plans.items()}
    read = list(map(as_plan, plans))
    choices = (
        [plan.name if isinstance(given, Plan) else Path(given).stem for given, plan in zip(plans, read, strict=True)],
        [plan.name for plan in read],
        [f"{plan.name} {plan.version}".strip() for plan in read],
        [f"{plan.name} {number}" for number, plan in enumerate(read, 1)],
    )
    return dict(zip(next(names for names in choices if len(set(names)) == len(read)), read, strict=True))


def _parts(analyses: dict[str, Analysis], output: Outputs) -> dict[str, Model | Step]:
    """One name for all is used in the plans that have it. Any other plan is judged by its only model."""
    choices = {name: predictions_of(analysis) for name, analysis in analyses.items()}
    if isinstance(output, str):
        wanted = {name: output for name in analyses if output in choices[name]} or dict.fromkeys(analyses, output)
    else:
        wanted = dict(output or {})
    parts = {}
    for name, analysis in analyses.items():
        models, own = predicting_models(analysis), choices[name]
        if name not in wanted and len(models) > 1:
            raise ExportError(f"{name} has several models, so name the output to compare: one of {listed(list(own))}")
        chosen = wanted.get(name) or (models[0].name if models else price_output(analysis.plan, None))
        if chosen not in own:
            raise ExportError(f"{name} has no model or numeric step {chosen!r}; it has {listed(list(own))}")
        parts[name] = own[chosen]
    return parts


def _own_exposure(analysis: Analysis, part: Model | Step, stated: str | int | None) -> str | None:
    if not stated:
        with suppress(ExportError):  # another plan may know the column that this one needs
            return Experience(analysis, part, None).column
    return column_named(stated)
