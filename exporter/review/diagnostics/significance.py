"""Tests of a model against a smaller one inside it, and of each term by that means."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from exporter.analysis.bases import is_curve
from exporter.analysis.glum_forms import log_likelihood
from exporter.analysis.parameters import is_opaque, level_groups
from exporter.analysis.plans import listed
from exporter.analysis.refitting import Fit
from exporter.analysis.terms import PlacedTerm
from exporter.errors import ExportError
from rating_engine.plan.schema import Term

PRECISION = 1e-4  # of the effects in a fit that only its deviance is wanted from, whose error is about the square
OVERDISPERSED = 2
FEW_CLAIMS = 5  # for each degree of freedom, below which a test's distribution is only a rough guide


class Test(NamedTuple):
    """The changes are from the larger model to the smaller, so all are positive where the larger is better."""

    df: int
    deviance_change: float
    test: str
    statistic: float
    p_value: float
    aic_change: float
    bic_change: float


TEST_COLUMNS: dict[str, Any] = dict.fromkeys(Test._fields, pl.Float64) | {"df": pl.Int64, "test": pl.String}


def deviance_test(larger: Fit, smaller: Fit, scale: Fit) -> Test:
    """The deviance test, with the dispersion of `scale`. Without degrees of freedom, there is no test."""
    sample, df = larger.design.sample, larger.rank - smaller.rank
    change = max(smaller.deviance - larger.deviance, 0.0) if df else 0.0
    if sample.family.has_dispersion:
        name, statistic = "F", change / scale.dispersion / df if df else np.nan
        p_value = stats.f.sf(statistic, df, scale.residual_df)
    else:
        name, statistic = "chi-square", change if df else np.nan
        p_value = stats.chi2.sf(statistic, df)
    lost = _likelihood_lost(larger, smaller, scale) if df else 0.0
    return Test(df, change, name, statistic, float(p_value), lost - 2 * df, lost - np.log(len(sample.rows)) * df)


def _likelihood_lost(larger: Fit, smaller: Fit, scale: Fit) -> float:
    """Twice the fall in log-likelihood. As in R's `drop1`, only a Gaussian model's dispersion is estimated afresh."""
    sample = larger.design.sample
    if sample.family.power == 0:
        return float(len(sample.rows) * np.log(smaller.deviance / larger.deviance))
    return (smaller.deviance - larger.deviance) / scale.dispersion


def information_criteria(fit: Fit) -> tuple[float, float]:
    """AIC and BIC; NaN for a family without a likelihood."""
    sample = fit.design.sample
    rows = len(sample.rows)
    dispersion = fit.deviance / rows if sample.family.power == 0 else fit.dispersion
    misfit = -2 * log_likelihood(sample.family, sample.response, fit.mean, sample.weights, dispersion)
    return misfit + 2 * fit.rank, misfit + float(np.log(rows)) * fit.rank


def tested_terms(full: Fit, names: Sequence[str] | None = None) -> pl.DataFrame:
    design = full.design
    if held := [name for name in names or () if name not in design.names]:
        raise ExportError(f"term {held[0]!r} cannot be both held and tested")
    if full.design.family.has_dispersion and not full.dispersion > 0:
        raise ExportError("the model fits every row exactly, so its terms cannot be tested")
    aic, bic = information_criteria(full)

    @cache
    def without(dropped: frozenset[str]) -> Fit:
        return design.fit(dropped, PRECISION) if dropped else full

    rows = []
    for placed in design.terms:
        if names is not None and placed.term.name not in names:
            continue
        # Beside its interaction, a main effect's test would depend on which level is the base.
        above = [other.term.name for other in design.terms if _is_part_of(placed.term, other.term)]
        smaller = without(frozenset([*above, placed.term.name]))
        test, from_full = deviance_test(without(frozenset(above)), smaller, full), deviance_test(full, smaller, full)
        figures = {"aic": aic + from_full.aic_change, "bic": bic + from_full.bic_change, **test._asdict()}
        if is_opaque(placed.term):
            figures = {"deviance_change": test.deviance_change}
        note = " ".join(_notes(placed, above, test.df, full))
        rows.append(
            {"term": placed.term.name, **figures, "deviance": smaller.deviance, "dispersion": full.dispersion}
            | {"note": note}
        )
    numbers = dict.fromkeys(("aic", "bic", "deviance", "dispersion"), pl.Float64)
    return pl.DataFrame(rows, {"term": pl.String, **TEST_COLUMNS, **numbers, "note": pl.String}).fill_nan(None)


def _is_part_of(term: Term, other: Term) -> bool:
    own, others = ({(axis.of, is_curve(axis)) for axis in each.axes} for each in (term, other))
    return own < others


def _notes(placed: PlacedTerm, above: list[str], df: int, full: Fit) -> list[str]:
    term, sample = placed.term, full.design.sample
    if is_opaque(term):
        return ["Not tested: the plan holds this smooth's shape, but not the basis that it was fitted on."]
    notes = [f"Tested in the model without {listed(above)}."] * bool(above)
    if not df:
        return [*notes, "Not tested: the data cannot tell it from the model's other terms."]
    for index, axis in enumerate(term.axes):
        if not is_curve(axis) and (groups := level_groups(placed.model, term, index).max() + 1) < axis.size:
            notes.append(f"Its {axis.size:,} levels are tested as the {groups:,} groups that share a relativity.")
            notes.append("If the groups were chosen on these claims, the p-value is too small.")
    if (
        not sample.family.has_dispersion
        and (spread := full.pearson_chi_square / max(full.residual_df, 1)) > OVERDISPERSED
    ):
        notes.append(
            f"The data varies {spread:.1f} times as much as the family allows, so the p-value may be too small."
        )
    if term.credibility:
        notes.append("Tested with full credibility for every level.")
    if np.count_nonzero(sample.response) < FEW_CLAIMS * df:
        notes.append(f"With under {FEW_CLAIMS} claims for each degree of freedom, the p-value is only a rough guide.")
    return list(dict.fromkeys(notes))
