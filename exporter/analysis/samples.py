"""The rows that a model is refitted on: each one's response, weight and offset, and its place on every axis."""

from dataclasses import dataclass, replace
from typing import Any, TypedDict, Unpack

import numpy as np
import polars as pl

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.books import Book, Data, Names
from exporter.analysis.experience import MOST_CLAIMS, Experience
from exporter.analysis.families import CHOICES, Family, is_whole
from exporter.analysis.glum_forms import link_of
from exporter.analysis.plans import PlanOrPath, as_plan, find_model
from exporter.analysis.rates import CHANCE, are_averages
from exporter.analysis.terms import PlacedTerm, placed_terms
from exporter.analysis.values import ValueReader
from exporter.errors import ExportError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.schema import Axis, Model

FAR_OFF = 4  # times the model's total, or that fraction of it: the column then holds something else
BALANCED = 2e-3  # standard errors within which a fit leaves the equation of its intercept


class Settings(TypedDict, total=False):
    """How a model was fitted, where the plan does not say."""

    model: str | None
    exposure: str | int | None
    exposure_as: str | None  # `offset` or `weight`
    weights: str | None
    family: str | None


@dataclass(frozen=True)
class Sample:
    """The variance of `response` is the family's over `weights`. `predictor` is the plan's, on the link scale."""

    analysis: Analysis
    model: Model
    family: Family
    response: Floats
    weights: Floats
    predictor: Floats
    exposure: Floats
    volume: Floats  # a response or a mean times this is the row's total
    positions: dict[Axis, Floats]
    rows: Codes  # where each is in the data
    book: Book  # with all its rows, and the other columns that were asked for

    @property
    def terms(self) -> list[PlacedTerm]:
        return placed_terms(self.analysis, self.model)

    @property
    def link(self) -> Any:
        return link_of(self.model)

    def column(self, name: str) -> pl.Series:
        return self.book.columns[name].gather(self.rows)

    def take(self, kept: Any) -> "Sample":
        arrays = ("response", "weights", "predictor", "exposure", "volume", "rows")
        positions = {axis: at[kept] for axis, at in self.positions.items()}
        return replace(self, positions=positions, **{name: getattr(self, name)[kept] for name in arrays})


def read_sample(
    plan: PlanOrPath, data: Data, actual: str, *, labels: Names = (), strict: bool = True, **settings: Unpack[Settings]
) -> Sample:
    """The rows that have exposure and the model's cover. One that the plan refuses is an error, if `strict`.

    `actual` is each row's total. With `weights` it is the response as it was fitted, such as a rate.
    """
    if unknown := sorted(settings.keys() - Settings.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    analysis = check_plan(plan := as_plan(plan))
    model = find_model(plan, settings.get("model"))
    weighted_by, exposure_as = settings.get("weights"), settings.get("exposure_as")
    if exposure_as not in (None, "offset", "weight"):
        raise ExportError(f"the exposure is an offset or a weight, not {exposure_as!r}")
    named = settings.get("exposure") or (1 if weighted_by and not model.offset else None)
    experience = Experience(analysis, model, named)
    assert isinstance(experience.part, Model)
    if model.source and "weights" in model.source.details and not (weighted_by or experience.per_unit):
        raise ExportError(f"{model.name!r} was fitted with weights as well as an offset: name their column as weights")
    linear = experience.part.replace(link="identity", power=None)
    axes = [axis for term in model.terms for axis in term.axes]
    reader = ValueReader(experience.plan, [linear], axes, cover=experience.cover)
    book = reader.book(data, [actual, experience.column, weighted_by], labels)

    read = reader.read_exposed(book, experience.column, weighted_by)
    if strict or not len(read.rows):
        read.complete()
    if not len(rows := read.rows):
        raise ExportError(f"no row of the data has exposure and the cover that {model.name!r} prices")
    totals, predictor = book.actuals(actual, rows), read.results[0]
    exposure, prior = book.weights(experience.column)[rows], book.weights(weighted_by)[rows]

    volume = exposure if experience.per_unit else np.ones(len(rows))
    are_counts = is_whole(totals) and totals.sum() <= MOST_CLAIMS * np.count_nonzero(totals)
    family = _stated_family(model, settings.get("family"), are_counts)
    arrays = totals / volume, prior * volume, predictor, exposure, volume
    sample = Sample(analysis, model, family, *arrays, read.positions, rows, book)
    _check_range(sample, actual)
    mean = _checked_mean(sample)
    # A fit that balances with rows of one unit each was made that way, and needs no word on its exposure.
    if not weighted_by and (experience.is_stated or not _imbalance(sample) < BALANCED / 4):
        experience.expected(mean, exposure, totals)
        if not experience.is_stated:
            _refuse_unweighted_rates(sample, actual)
    if weighted_by and not experience.column:
        sample = replace(sample, exposure=prior, volume=prior)
    _check_totals(sample, mean * sample.volume, actual, experience.column, weighted_by)
    if experience.column and model.link == "log" and family.kind != "binomial":
        # A negative binomial is a distribution of counts, and a manual's fixed term stands in for an offset.
        as_weight = experience.per_unit and experience.part.offset == model.offset and family.power is not None
        sample = _with_exposure_as(sample, prior, exposure_as, as_weight)
    elif exposure_as not in (None, "weight" if experience.per_unit else "offset"):
        raise ExportError("to choose between an offset and a weight takes a log link and a column of exposures")
    return replace(sample, family=_family_for(sample))


def _stated_family(model: Model, named: str | None, are_counts: bool) -> Family:
    """The family named, or else the one that the model was fitted with, or else the one that is evident."""
    fitted = Family.fitted(model)
    if named:
        family = Family.named(named)
        return replace(family, theta=fitted.theta) if fitted and family.lacks_theta else family
    if fitted:
        return fitted
    if model.source and (text := model.source.family):
        raise ExportError(f"model {model.name!r} cannot be refitted with the family {text!r}: name {CHOICES}")
    if model.link == "power" or (model.link == "log" and not are_counts):
        raise ExportError(f"the plan does not say which family {model.name!r} was fitted with: name {CHOICES}")
    return Family.of(model)


def _check_range(sample: Sample, actual: str) -> None:
    y, family = sample.response, sample.family
    wrong, wanted = family.cannot_give(y), "0 or more"
    if family.kind == "binomial":
        wrong, wanted = wrong | (y > 1), "between 0 and the row's number of trials, which is its exposure"
    elif (family.power or 0) >= 2:
        wanted = "above 0: name the column of claim counts as the exposure, and leave out nil claims"
    if wrong.any():
        place = sample.book.place(sample.rows[wrong.argmax()])
        raise ExportError(f"column {actual!r}, {place}: the actual of a {family.name} model must be {wanted}")
    if not y.any():
        raise ExportError(f"column {actual!r} is 0 in every row that has exposure")


def _checked_mean(sample: Sample) -> Floats:
    """The plan's prediction for each row, from which a refit starts."""
    mean, family = np.asarray(sample.link.inverse(sample.predictor)), sample.family
    wrong = family.cannot_give(mean) | np.isnan(mean) | ((mean > 1) & (family.kind == "binomial"))
    if wrong.any():
        raise ExportError(
            f"{sample.model.name!r} predicts {mean[wrong][0]:g} for {sample.book.place(sample.rows[wrong.argmax()])}, "
            f"which no {family.name} model can, so it cannot be refitted on this data"
        )
    return mean


def _refuse_unweighted_rates(sample: Sample, actual: str) -> None:
    """A plan does not record weights, and a column of rates adds up to about what a model of them expects."""
    family, source = sample.family, sample.model.source
    if family.power == 0:
        may_be_rates = bool(source and source.details.get("model") == "WLS")
    else:
        may_be_rates = not (sample.model.offset or (family.of_counts and is_whole(sample.response)))
    if may_be_rates:
        raise ExportError(
            f"{sample.model.name!r} may have been fitted with weights. If column {actual!r} holds rates, name the "
            "column of weights; if totals, name the column of exposures, or give 1 if every row is one whole unit"
        )


def _check_totals(sample: Sample, expected: Floats, actual: str, column: str | None, weights: str | None) -> None:
    """Refuses a column that holds rates where totals are wanted, or the reverse, or another quantity altogether."""
    totals, exposure, source = sample.response * sample.volume, sample.exposure, sample.model.source
    fitted, is_signed = bool(source and source.family), sample.family.power == 0
    of_rates = bool(weights and not column)
    other = sample.response if of_rates else totals * exposure
    if (other != totals).any():
        if sample.family.of_counts and is_whole(other) != is_whole(totals):
            mistaken = is_whole(other)
        elif sample.family.of_counts and is_whole(totals) and not of_rates:
            mistaken = False
        else:
            rival = replace(sample, response=other / sample.volume)
            with np.errstate(all="ignore"):
                miss, rival_miss = (abs(np.log(each.sum() / expected.sum())) for each in (totals, other))
            mistaken = _imbalance(rival) < min(BALANCED, _imbalance(sample) / 10)
            mistaken |= fitted and not is_signed and miss > max(0.25, 3 * rival_miss) and _imbalance(sample) > BALANCED
            if (sample.family.power or 0) >= 2 and not of_rates and _imbalance(sample) > BALANCED:
                mistaken |= are_averages(totals, exposure, expected)
        if mistaken and of_rates:
            raise ExportError(
                f"column {actual!r} holds totals, not rates: name {weights!r} as the exposure, not weights"
            )
        if mistaken:
            advice = "" if sample.model.offset else f", or name {column!r} as the weights, not the exposure"
            raise ExportError(
                f"column {actual!r} holds rates per unit of {column!r}, and the actual is each row's total: give the "
                f"rate times {column!r}{advice}"
            )
    misses = totals - expected
    far_off = not 1 / FAR_OFF < totals.sum() / expected.sum() < FAR_OFF
    far_off &= abs(misses.sum()) > CHANCE * np.linalg.norm(misses)
    if is_signed:  # its total may be near 0, so it is judged row by row: a model of logarithms is far below nearly all
        far_off = np.quantile(totals, 0.1) > FAR_OFF * np.abs(expected).max()
    if fitted and far_off:
        raise ExportError(
            f"{sample.model.name!r} expects {expected.sum():,.0f} where column {actual!r} has {totals.sum():,.0f}, so "
            "that is not what it predicts: name the column that it was fitted to, as each row's total"
        )


def _imbalance(sample: Sample) -> float:
    """How far the plan's intercept is from the best one, in standard errors. A penalty does not move this from 0."""
    mean, slope = sample.link.inverse(sample.predictor), sample.link.inverse_derivative(sample.predictor)
    with np.errstate(all="ignore"):
        scores = sample.weights * (sample.response - mean) * slope / sample.family.variance(mean)
        return float(abs(scores.sum()) / np.sqrt(np.square(scores).sum()))


def _with_exposure_as(sample: Sample, prior: Floats, stated: str | None, as_weight: bool) -> Sample:
    """The model as one of totals with an offset, or of rates with weights. Only a Poisson fit is the same either way.

    A model of rates is often exported with an offset, so the plan's form gives way to one that the data bears out.
    """

    def per(volume: Floats) -> Sample:
        change = sample.volume / volume
        predictor = sample.predictor + np.log(change)
        return replace(
            sample, response=sample.response * change, weights=prior * volume, predictor=predictor, volume=volume
        )

    if sample.family.power == 1:
        return per(np.ones(len(prior)))
    forms = [per(np.ones(len(prior))), per(sample.exposure)]
    if stated:
        return forms[stated == "weight"]
    if sample.model.source and sample.model.source.library == "scikit-learn":  # which takes no offset
        return forms[True]
    usual, other = forms[as_weight], forms[not as_weight]
    return other if sample.family.power != 0 and _imbalance(other) < min(BALANCED, _imbalance(usual) / 10) else usual


def _family_for(sample: Sample) -> Family:
    """With a theta where the plan has none, and with a dispersion where a Poisson model is not of counts."""
    family, y = sample.family, sample.response
    if family.lacks_theta:
        return family.with_theta_from(y, sample.link.inverse(sample.predictor), sample.weights)
    if family.power != 1:
        return family
    totals, claims = y * sample.volume, np.count_nonzero(y)
    are_amounts = not is_whole(totals) or (claims < len(y) / 2 and np.median(totals[y > 0]) > MOST_CLAIMS)
    return replace(family, quasi=True) if are_amounts else family
