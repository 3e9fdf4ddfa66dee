"""What the report says about each model and term."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.parameters import SELECTED
from exporter.analysis.plans import listed
from exporter.analysis.terms import PlacedTerm, placed_terms, scale_name, shown
from exporter.review.grids import Extent, cell_errors, describe_term, extents_of, ordered_cells
from exporter.review.listings import Listing, capitalized
from exporter.review.pages.drawing import Chart, heat_map
from exporter.review.performance import Z_95, Performance, Totals
from exporter.review.report import charts
from exporter.review.report.dependence import Repricing, split_counts
from exporter.review.report.flags import Flag, Thresholds, flags_for
from exporter.review.report.observations import Observed
from exporter.review.report.profiles import Profile, cross_profile, curve_profile, level_totals, table_profile
from exporter.review.report.variables import LoneTerm, Variable
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.schema import Model, Step
from rating_engine.plan.summary import allowed_by, describe_feature_term

MOST_ROWS = 150
EXTREMES = 20
MOST_VARIABLES = 20  # of a forest or network, that are drawn


@dataclass
class Section:
    """A model, a step that has experience, a term, or a variable of a forest or network."""

    name: str
    description: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    measures: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    listing: Listing | None = None
    terms: list["Section"] = field(default_factory=list)


def section_for(analysis: Analysis, part: Model | Step, seen: Observed | None, limits: Thresholds) -> Section:
    section = Section(part.name, facts=model_facts(part) if isinstance(part, Model) else {"Formula": part.formula})
    if seen:
        section.remarks = [f"Left out: {remark}." for remark in seen.left_out]
        _add_performance(section, seen)
    for placed in placed_terms(analysis, part) if isinstance(part, Model) else ():
        extents = extents_of(placed, seen.positions if seen else None)
        text = describe_term(placed) + (f"; declared {placed.term.direction}" if placed.term.direction else "")
        term = Section(placed.term.name, f"{capitalized(text)}.", flags=flags_for(placed, extents, seen, limits))
        (_add_main_effect if len(placed.term.axes) == 1 else _add_interaction)(term, placed, extents, seen)
        section.terms.append(term)
    if isinstance(part, Model) and seen:
        for lone, rows in seen.variables:
            section.terms += _repriced_sections(part, lone, Repricing(lone, rows, seen.outcomes), seen)
    elif isinstance(part, Model):
        section.terms += (_unseen_section(LoneTerm(analysis, part, each)) for each in part.feature_terms.values())
    return section


def model_facts(model: Model) -> dict[str, str]:
    # With a curve, the intercept is the rate of no real risk, such as a driver aged 0.
    has_base = all(axis.levels or axis.bins for term in model.terms for axis in term.axes)
    level = "Intercept" if model.link != "log" else "Base rate" if has_base else "exp(intercept)"
    facts = {
        "Link": model.link if model.power is None else f"{model.link} ({model.power:g})",
        level: f"{float(shown(model, model.intercept)):,.6g}",
        "Offset": model.offset,
        "For each of": model.each,
        "Checks": "; ".join(f"{check.of} is {allowed_by(check)}" for check in model.checks),
    }
    if model.feature_terms and not model.intercept:  # the level is in the leaves or the biases
        del facts[level]
    if source := model.source:
        facts |= {
            "Source": f"{source.library} {source.version}".strip(),
            "Family": source.family,
            "Formula as fitted": source.formula,
            "Deviance as fitted": "" if source.deviance is None else f"{source.deviance:,.2f}",
            "AIC as fitted": "" if source.aic is None else f"{source.aic:,.2f}",
            **{name.replace("_", " ").capitalize(): value for name, value in source.details.items()},
            "Selected by hand": ", ".join(json.loads(source.details.get(SELECTED, "[]"))),
        }
    return {name: value for name, value in facts.items() if value}


def _rate_name(seen: Observed) -> str:
    return f"{seen.actual_name} / {seen.exposure_name}"


def _add_performance(section: Section, seen: Observed) -> None:
    if not isinstance(fit := seen.outcomes, Performance):
        return
    lift, names = fit.lift(), (_rate_name(seen), seen.exposure_name)
    with np.errstate(all="ignore"):
        rates = np.asarray(lift.actual) / lift.exposure
        measures = {
            "Rows": (len(fit.actual), ","),
            "Actual / expected": (fit.actual.sum() / fit.expected.sum(), ".3f"),
            "Gini": (fit.gini(), ".3f"),
            "Lift, top / bottom": (rates[-1] / rates[0], ".2f"),
            f"{fit.family.title} deviance": (fit.deviance(), ",.1f"),
            "Deviance explained": (fit.deviance_explained(), ".2%"),
        }
    section.measures = {
        name: format(x, spec) if np.isfinite(x) else "undefined" for name, (x, spec) in measures.items()
    }
    groups = [str(group + 1) for group in range(len(rates))]
    section.charts = [
        charts.groups_chart("Lift", "groups of equal exposure, by predicted rate", groups, lift, *names),
        charts.lorenz_chart(fit),
        charts.residual_chart(fit, names[0]),
    ]
    if seen.year_codes is not None:
        totals = seen.outcomes.totals(seen.year_codes, len(seen.years))
        section.charts.append(
            charts.groups_chart("Actual against expected by year", "year", seen.years, totals, *names)
        )
        section.listing = _listing({"Year": seen.years, **_experience_columns(totals)})


def _ratios(totals: Totals) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(np.asarray(totals.actual) / np.asarray(totals.expected))


def _ratios_with_enough_claims(totals: Totals) -> Floats:
    """NaN where the exposure suggests under 5 claims. To go by actual claims would hide the cells that ran low."""
    likely_claims = totals.exposure * np.asarray(totals.claims).sum() / totals.exposure.sum()
    return np.where(likely_claims >= 5, _ratios(totals), np.nan)


def _add_main_effect(section: Section, placed: PlacedTerm, extents: dict[int, Extent], seen: Observed | None) -> None:
    profile = curve_profile(placed, extents[0], seen) if extents else table_profile(placed, seen)
    section.charts.append(charts.relativity_chart(placed, profile, seen.exposure_name if seen else ""))
    section.listing = _curve_listing(placed, profile) if extents else _level_listing(placed, seen)
    axis = placed.term.axes[0]
    if extents and axis.missing == "coefficient":
        missing = float(shown(placed.model, placed.effects[-1]))
        priced = f"has the plan's own {scale_name(placed.model)} of {missing:.4f}"
        section.remarks.append(f"A missing value {'is refused' if np.isnan(missing) else priced}.")
    _add_experience(section, charts.across_name(placed, profile), profile, seen)


def _add_experience(section: Section, across: str, profile: Profile, seen: Observed | None) -> None:
    if seen is None or seen.outcomes.actual is None:
        return
    section.charts.append(charts.experience_chart(across, profile, _rate_name(seen), seen.exposure_name))
    if seen.year_codes is not None and profile.codes is not None:
        size = len(profile.labels)
        totals = seen.outcomes.totals(
            np.where(profile.codes < 0, -1, seen.year_codes * size + profile.codes), size * len(seen.years)
        )
        ratios = _ratios_with_enough_claims(totals).reshape(-1, size)
        if not len(filled := np.flatnonzero(np.isfinite(ratios).any(axis=0))):
            return
        kept = slice(filled[0], filled[-1] + 1) if profile.curve else slice(None)
        chart = heat_map(
            "Actual / expected by year",
            ("year", across),
            seen.years,
            profile.labels[kept],
            ratios[:, kept],
            ratios=True,
            full=2,
            wide=True,
        )
        chart.note = "A column of one colour is a lasting misfit. Cells that should have under 5 claims are blank."
        section.charts.append(chart)


def _add_interaction(section: Section, placed: PlacedTerm, extents: dict[int, Extent], seen: Observed | None) -> None:
    cross, model = cross_profile(placed, extents, seen), placed.model
    *others, last = placed.variables
    layout = ((", ".join(others), last), cross.rows, cross.columns)
    title = scale_name(model).capitalize()
    section.charts.append(heat_map(title, *layout, shown(model, cross.effects), ratios=model.link == "log"))
    if cross.totals and cross.totals.actual is not None:
        section.charts.append(
            heat_map("Actual / expected", *layout, _ratios_with_enough_claims(cross.totals), ratios=True, full=2)
        )
    if cross.cut:
        section.remarks.append(
            f"Only the rows and columns with the {'most exposure' if seen else 'largest effects'} are drawn."
        )
    if placed.is_table:
        section.listing = _level_listing(placed, seen)


def _feature_term_section(lone: LoneTerm, variables: list[Variable], **columns: Any) -> Section:
    columns = {"Variable": [each.label for each in variables], **columns}
    if counts := split_counts(lone):
        columns["Splits"] = [counts[each.input.name] for each in variables]
    text = describe_feature_term(lone.term)
    return Section(lone.term.name, f"{capitalized(text)}.", listing=_listing(columns))


def _unseen_section(lone: LoneTerm) -> Section:
    section = _feature_term_section(lone, lone.variables)
    section.remarks.append("Importance and partial dependence need a book of policies, and none was given.")
    return section


def _repriced_sections(model: Model, lone: LoneTerm, repricing: Repricing, seen: Observed) -> list[Section]:
    """One for the forest or network, then one for each of its most important variables."""
    ranked = repricing.importances()
    variables, shares = [each.variable for each in ranked], np.array([each.share for each in ranked])
    whole = _feature_term_section(lone, variables, Importance=shares)
    whole.charts.append(charts.importance_chart([v.label for v in variables[:MOST_VARIABLES]], shares[:MOST_VARIABLES]))
    repriced, total = repricing.sample.height, len(seen.outcomes.exposure)
    whole.remarks.append(
        f"Importance and partial dependence come from repricing {'a sample of' if repriced < total else 'all'} "
        f"{repriced:,} rows. Exposure and experience are from every row."
    )
    others = [name for name in model.term_names if name != lone.term.name]
    if model.offset and model.offset != f"log({seen.exposure_name})":
        others.append(f"the offset {model.offset}")
    if others:
        whole.remarks.append(
            f"The partial dependence is this term's alone, on top of {listed(others)}. Expected results are the whole "
            "model's."
        )
    if len(variables) > MOST_VARIABLES:
        whole.remarks.append(f"The {MOST_VARIABLES} most important of its {len(variables):,} variables are drawn.")
    sections = [whole]
    for variable, share in ranked[:MOST_VARIABLES]:
        section = Section(f"{lone.term.name}: {variable.label}", f"Importance {share:.1%}.")
        _add_dependence(section, model, variable, repricing.profile(variable), seen)
        sections.append(section)
    return sections


def _add_dependence(section: Section, model: Model, variable: Variable, profile: Profile, seen: Observed) -> None:
    assert profile.totals
    section.charts.append(charts.dependence_chart(model, variable.label, profile, seen.exposure_name))
    columns = {"Level": profile.labels, scale_name(model).capitalize(): shown(model, profile.effects)}
    note = "" if variable.has_levels else "Each policy is counted at the nearest value."
    section.listing = _listing(columns | _experience_columns(profile.totals), note)
    if (drawn := profile.totals.exposure.sum() / seen.outcomes.exposure.sum()) < 1 - 1e-9:
        section.remarks.append(f"Only the levels with the most exposure are drawn. They have {drawn:.1%} of it.")
    _add_experience(section, variable.label, profile, seen)


def _curve_listing(placed: PlacedTerm, profile: Profile) -> Listing:
    columns = {"Level": profile.labels, **_effect_columns(placed, profile.effects, profile.errors)}
    listing = _listing(columns | (_experience_columns(profile.totals) if profile.totals else {}))
    note = "Against the chart's base. Each policy is counted at the nearest value." if profile.totals else ""
    return Listing([placed.variables[0], *listing.headings[1:]], listing.rows, listing.formats, note)


def _level_listing(placed: PlacedTerm, seen: Observed | None) -> Listing:
    effects, errors, note = placed.effects.ravel(), cell_errors(placed), ""
    cells = np.arange(len(effects))
    if len(cells) > MOST_ROWS:
        ranked = np.argsort(-effects, kind="stable")[: len(effects) - len(placed.term.blanks)]
        cells = np.append(ranked[:EXTREMES], ranked[EXTREMES:][-EXTREMES:])
        note = f"The {EXTREMES} highest and {EXTREMES} lowest of {len(effects):,}. The rate manual has them all."
    elif len(placed.term.axes) == 1:
        own = ordered_cells(placed, 0)
        cells[: len(own)] = own
    columns: dict[str, Any] = {"Level": placed.cell_names(cells.tolist())}
    columns |= _effect_columns(placed, effects[cells], None if errors is None else errors[cells])
    if placed.term.credibility:
        columns["Z"] = np.array(placed.term.credibility)[cells]
    if seen:
        columns |= _experience_columns(level_totals(placed, seen)[1].take(cells))
    if any(notes := placed.notes().ravel()[cells]):
        columns["Note"] = notes.tolist()
    return _listing(columns, note)


def _effect_columns(placed: PlacedTerm, effects: Floats, errors: Floats | None) -> dict[str, Any]:
    columns = {scale_name(placed.model).capitalize(): shown(placed.model, effects)}
    if errors is not None:
        for heading, side in (("95% from", -1), ("95% to", 1)):
            columns[heading] = shown(placed.model, effects + side * Z_95 * errors)
    return columns


def _experience_columns(totals: Totals) -> dict[str, Any]:
    if totals.actual is None:
        return {"Exposure": totals.exposure}
    return {"Exposure": totals.exposure, "Actual": totals.actual, "Expected": totals.expected, "A / E": _ratios(totals)}


def _listing(columns: dict[str, Any], note: str = "") -> Listing:
    special = {"Exposure": ",.1f", "Actual": ",.1f", "Expected": ",.1f", "A / E": ".3f", "Z": ".3f"}
    special |= {"Importance": ".1%", "Splits": ","}
    formats = {heading: special.get(heading, ".4f") for heading in list(columns)[1:] if heading != "Note"}
    return Listing(list(columns), list(zip(*columns.values(), strict=True)), formats, note)
