"""Whether each term of a model is earned. Every figure comes from a refit on the plan's own basis."""

from collections.abc import Sequence
from typing import Unpack

import polars as pl

from exporter.analysis.books import Data
from exporter.analysis.options import as_list
from exporter.analysis.plans import PlanOrPath, listed
from exporter.analysis.refitting import Design
from exporter.analysis.samples import Sample, Settings, read_sample
from exporter.analysis.terms import require_coefficients
from exporter.errors import ExportError
from exporter.review.diagnostics.consistency import refitted_by
from exporter.review.diagnostics.interactions import TOP, ranked_interactions
from exporter.review.diagnostics.omitted import MOST_LEVELS, omitted_variables
from exporter.review.diagnostics.residuals import row_influence
from exporter.review.diagnostics.significance import tested_terms

Terms = str | Sequence[str]


def term_tests(
    plan: PlanOrPath,
    data: Data,
    *,
    actual: str,
    terms: Terms | None = None,
    hold: Terms = (),
    **settings: Unpack[Settings],
) -> pl.DataFrame:
    """A row for each term: what the model loses when it is refitted without it.

    `actual` is the column of each row's total claims or losses. Terms in `hold` keep the plan's relativities.
    """
    design = _design_for(sample := read_sample(plan, data, actual, **settings), hold)
    return tested_terms(design.fit(precision=1e-7), None if terms is None else _term_names(sample, terms))


def influence(
    plan: PlanOrPath, data: Data, *, actual: str, hold: Terms = (), **settings: Unpack[Settings]
) -> pl.DataFrame:
    """Each row's leverage, Cook's distance and residuals; nulls for a row without exposure or the cover."""
    return row_influence(_design_for(read_sample(plan, data, actual, **settings), hold).fit())


def relativities_by(
    plan: PlanOrPath, data: Data, by: str, *, actual: str, hold: Terms = (), **settings: Unpack[Settings]
) -> pl.DataFrame:
    """The main effects, with the model refitted in each level of the column `by`, such as a year."""
    design = _design_for(read_sample(plan, data, actual, labels=[by], **settings), hold)
    return refitted_by(design.fit(), by).frame


def actual_against_expected(
    plan: PlanOrPath,
    data: Data,
    by: Terms,
    *,
    actual: str,
    levels: int = MOST_LEVELS,
    hold: Terms = (),
    **settings: Unpack[Settings],
) -> pl.DataFrame:
    """The plan's experience by each level of columns that it need not read, and a test of adding each column."""
    columns = as_list(by)
    if not columns or levels < 2:
        raise ExportError("name one or more columns to show the experience by, in 2 or more levels")
    sample = read_sample(plan, data, actual, labels=columns, **settings)
    return omitted_variables(Design(sample, _free_terms(sample, hold)).fit(), columns, levels)


def missing_interactions(
    plan: PlanOrPath, data: Data, *, actual: str, top: int = TOP, hold: Terms = (), **settings: Unpack[Settings]
) -> pl.DataFrame:
    """The pairs of the model's variables whose interaction would help it most, the most significant first."""
    if top < 1:
        raise ExportError(f"top is the number of interactions to list, so it cannot be {top}")
    design = _design_for(read_sample(plan, data, actual, **settings), hold)
    return ranked_interactions(design.fit(), top).frame


def _design_for(sample: Sample, hold: Terms = ()) -> Design:
    require_coefficients(sample.model, "a refit", "judge it on held-out data, or name a model without any")
    return Design(sample, _free_terms(sample, hold))


def _free_terms(sample: Sample, hold: Terms) -> list[str]:
    held = _term_names(sample, hold)
    return [term.name for term in sample.model.terms if term.name not in held]


def _term_names(sample: Sample, names: Terms) -> list[str]:
    """From `age` or `frequency.age`."""
    own = {name: placed.term.name for placed in sample.terms for name in (placed.name, placed.term.name)}
    if unknown := [name for name in as_list(names) if name not in own]:
        raise ExportError(
            f"model {sample.model.name!r} has no term {unknown[0]!r}; it has {listed(sample.model.term_names)}"
        )
    return [own[name] for name in as_list(names)]
