"""The report's answer, for each model with experience, to whether its terms are earned and what it leaves out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from exporter.analysis.bases import is_curve
from exporter.analysis.books import Data
from exporter.analysis.options import Columns, Exposures, by_name
from exporter.analysis.parameters import level_groups
from exporter.analysis.plans import listed
from exporter.analysis.refitting import Design, Fit
from exporter.analysis.samples import read_sample
from exporter.analysis.terms import require_coefficients, scale_name
from exporter.errors import ExportError
from exporter.review.diagnostics import listings
from exporter.review.diagnostics.consistency import refitted_by
from exporter.review.diagnostics.interactions import ranked_interactions
from exporter.review.diagnostics.omitted import omitted_variables
from exporter.review.diagnostics.residuals import row_influence
from exporter.review.diagnostics.significance import information_criteria, tested_terms
from exporter.review.report import diagnostic_charts as charts
from exporter.review.report.observations import Observed
from exporter.review.report.sections import Section
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Model, Term

MOST_PARAMETERS = 2_000  # a larger term is held, since every refit would take many seconds
MOST_MAPS = 2


@dataclass(frozen=True)
class Questions:
    """What the reader asked of the refits."""

    year: str | None
    by: Sequence[str]
    against: Sequence[str]
    family: Columns


def diagnostics_for(
    plan: Plan, data: Data, seen: Mapping[str, Observed], exposure: Exposures, asked: Questions
) -> dict[str, Section]:
    """By model. One that cannot be refitted says why, unless that leaves a question with no answer at all."""
    names = [model.name for model in plan.models if model.name in seen and seen[model.name].actual_name]
    exposures, families = by_name(exposure, names), by_name(asked.family, names)
    if strangers := sorted(families.keys() - set(names)):
        raise ExportError(f"a family is named for {listed(strangers)}, which is not a model with an actual column")
    sections, refusals = {}, []
    for name in names:
        section = sections[name] = Section(f"Diagnostics of {name}")
        try:
            sample = read_sample(
                plan,
                data,
                seen[name].actual_name,
                labels=[asked.year, *asked.by, *asked.against],
                strict=False,
                model=name,
                exposure=exposures.get(name),
                family=families.get(name),
            )
            if not asked.against:
                require_coefficients(sample.model, "a refit", "judge it on held-out data")
            held = [term.name for term in sample.model.terms if _size(sample.model, term) > MOST_PARAMETERS]
            fit = Design(sample, [term.name for term in sample.model.terms if term.name not in held]).fit()
            _describe(section, fit, held)
        except ExportError as error:
            section.remarks.append(f"The model is not refitted or tested: {error}.")
            refusals.append(error)
        else:
            section.terms += _parts(fit, asked, seen[name].exposure_name)
    if (asked.by or asked.against or asked.family) and len(refusals) == len(names):
        raise refusals[0] if refusals else ExportError("by, against and family need a model's actual column")
    return sections


def _size(model: Model, term: Term) -> int:
    """Its parameters, which for postcodes in zones are far fewer than its coefficients."""
    return math.prod(
        axis.size if is_curve(axis) else int(level_groups(model, term, at).max()) + 1
        for at, axis in enumerate(term.axes)
    )


def _describe(section: Section, fit: Fit, held: list[str]) -> None:
    sample = fit.design.sample
    family, noun = sample.family, sample.model.each or "rows"
    if sample.model.feature_terms:
        section.description = "Trees and networks cannot be refitted, so the model's terms are not tested."
        return
    section.description = (
        f"From a refit by maximum likelihood to {len(sample.rows):,} {noun}, on the plan's own basis: "
        f"{family.name}, with the {sample.model.link} link."
    )
    aic, bic = information_criteria(fit)
    figures = {
        "Parameters": (fit.rank, ","),
        "Deviance": (fit.deviance, ",.1f"),
        "AIC": (aic, ",.1f"),
        "BIC": (bic, ",.1f"),
    }
    section.measures = {name: format(*figure) for name, figure in figures.items() if np.isfinite(figure[0])}
    if family.has_dispersion:
        section.measures["Dispersion"] = f"{fit.dispersion:,.3f}"
    own = sample.weights @ family.unit_deviance(sample.response, sample.link.inverse(sample.predictor))
    if own - fit.deviance > 0.1 * fit.dispersion:
        section.remarks.append(
            f"The plan's own relativities have a deviance of {own:,.1f}. They differ from the refit's, as they do "
            "after a penalty or a selection, or on other data than they were fitted to."
        )
    if held:
        section.remarks.append(
            f"Held at the plan's relativities, for having over {MOST_PARAMETERS:,} of them: {listed(held)}. "
            "The term-tests command refits and tests such a term."
        )


def _parts(fit: Fit, asked: Questions, unit: str) -> Iterator[Section]:
    has_terms = not fit.design.sample.model.feature_terms
    if has_terms:
        yield _term_tests(fit)
        yield _influence(fit)
        yield from (_consistency(fit, name, unit) for name in asked.by)
        if asked.year and asked.year not in asked.by:
            try:
                yield _consistency(fit, asked.year, unit)
            except ExportError as error:
                yield Section(f"Refitted by {asked.year}", f"Not shown: {error}.")
    yield from _omitted(fit, asked.against, unit)
    if has_terms:
        yield from _interactions(fit)


def _term_tests(fit: Fit) -> Section:
    section = Section(
        "Term tests",
        "What the model loses without each term. A positive change in AIC or BIC favours keeping the term.",
    )
    try:
        tests = tested_terms(fit)
    except ExportError as error:
        section.remarks.append(f"Not shown: {error}.")
        return section
    if unearned := tests.filter(pl.col("p_value") >= listings.SIGNIFICANT)["term"].to_list():
        section.remarks.append(f"Not significant on this data: {listed(unearned)}.")
    section.listing = listings.term_listing(tests)
    return section


def _influence(fit: Fit) -> Section:
    rows, each = row_influence(fit), fit.design.sample.model.each
    strong, alone = (rows["cooks_distance"] >= 1).sum(), rows["leverage"].count() - rows["cooks_distance"].count()
    section = Section(
        "Influence",
        "Cook's distance is how far the estimates would move without a row: look closely at one of 1 or more. "
        + (
            f"A row is one of {each}, counted through the book." if each else "Rows are counted from 1, as in the data."
        ),
        charts=[charts.influence_chart(rows)],
        listing=listings.influence_listing(rows),
    )
    section.remarks.append(f"Rows with a distance of 1 or more: {strong:,}." if strong else "No row reaches 1.")
    if alone:
        section.remarks.append(f"Rows that alone decide a parameter, and so have no distance: {alone:,}.")
    return section


def _consistency(fit: Fit, by: str, unit: str) -> Section:
    frame, failures = refitted_by(fit, by)
    section = Section(
        f"Refitted by {by}",
        f"The whole model is refitted in each level of {by}. A term to rely on has the same shape in each. A gap is "
        "a level without claims, or one that the other terms account for.",
        remarks=[f"{group} is not refitted: {cause}." for group, cause in failures.items()],
    )
    for term in frame.partition_by("term", maintain_order=True):
        if term["relativity"].count():
            section.charts.append(charts.consistency_chart(term, scale_name(fit.design.sample.model), unit))
        else:
            section.remarks.append(f"{term['term'][0]} cannot be estimated within a level of {by}.")
    return section


def _omitted(fit: Fit, columns: Sequence[str], unit: str) -> Iterator[Section]:
    name = "Variables left out"
    if not columns:
        yield Section(name, "None were named. To see actual against expected by other columns, give --against.")
        return
    frame = omitted_variables(fit, columns)
    description = "What each variable would add to the model, as a factor with the levels that are drawn below."
    yield Section(name, description, listing=listings.variable_listing(frame))
    for variable in frame.partition_by("variable", maintain_order=True):
        chart = charts.ratio_chart(variable, unit)
        yield Section(f"By {variable['variable'][0]}", charts=[chart], listing=listings.level_listing(variable))


def _interactions(fit: Fit) -> list[Section]:
    frame, pairs, screened = ranked_interactions(fit)
    section = Section("Missing interactions")
    if not pairs:
        section.description = "The model has no pair of variables left to try."
        return [section]
    section.description = (
        "What each would add to the model, the most significant first. The adjusted p-value allows for the number "
        f"of pairs tried, which is {screened:,}."
    )
    section.listing = listings.interaction_listing(frame)
    found = frame["adjusted_p_value"].fill_null(1).to_numpy() < listings.SIGNIFICANT
    if found.any():
        section.remarks.append(f"Beyond chance: {listed(frame.filter(found)['term'].to_list())}.")
    else:
        section.remarks.append("None is beyond chance.")
    maps = [charts.interaction_map(fit.design.sample, *pair) for pair in pairs[: min(found.sum(), MOST_MAPS)]]
    return [section, *[Section("The strongest interactions", charts=maps)] * bool(maps)]
