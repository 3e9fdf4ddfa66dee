"""How well each plan predicts a book, on one family and one set of weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.experience import MOST_CLAIMS
from exporter.analysis.families import Family
from exporter.errors import ExportError
from exporter.review.compare.candidates import Candidate
from exporter.review.compare.trials import Trial
from exporter.review.performance import Performance

LIFT_GROUPS = 10


class Score(NamedTuple):
    """`above_best` is in deviance. `levelled_deviance` is after scaling the plan so that its total is the actual."""

    data: str
    plan: str
    rows: int
    deviance: float
    above_best: float
    standard_error: float  # of `above_best`
    deviance_explained: float
    levelled_deviance: float
    gini: float
    actual_to_expected: float


class DoubleLift(NamedTuple):
    """Groups of equal exposure, in order of `plan` over `against`. Results are relative to their own averages."""

    data: str
    plan: str
    against: str
    exposure: Floats
    actual: Floats
    standard_error: Floats  # of `actual`
    plan_expects: Floats
    against_expects: Floats


def common_family(named: str | None, candidates: Sequence[Candidate], trials: Sequence[Trial]) -> tuple[Family, str]:
    """The family, and why it was chosen."""
    families = [(Family.fitted(each.part), Family.of(each.part)) for each in candidates]
    stated = [fitted or usual for fitted, usual in families if fitted or usual.kind == "binomial"]
    kinds = {replace(each, quasi=False, theta=None) for each in stated}
    actual = np.concatenate([trial.actual for trial in trials])
    if named:
        family, reason = replace(Family.named(named), quasi=False), "as was asked"
    elif len(kinds) == 1 and not (family := kinds.pop()).cannot_give(actual).any():
        reason = f"which {'every plan' if len(stated) == len(candidates) else 'a plan here'} was fitted with"
    elif (actual % 1 == 0).all() and np.median(actual[actual != 0]) <= MOST_CLAIMS:
        family, reason = Family.named("poisson"), "since the actuals are counts"
    elif (actual > 0).all():
        family, reason = Family.named("gamma"), "since the actuals are amounts above 0"
    else:
        family, reason = Family.named("tweedie(1.5)"), "since the actuals are amounts, and some are 0"
    for trial in trials:
        if (wrong := family.cannot_give(trial.actual)).any():
            place, value = trial.book.place(int(trial.rows[wrong.argmax()])), trial.actual[wrong.argmax()]
            raise ExportError(
                f"{trial.name} data, {place}: a {family.name} deviance cannot be worked out for an actual of "
                f"{value:g}. Change such actuals, or name another family, such as gaussian"
            )
    return _with_theta(family, stated, trials[0]) if family.lacks_theta else family, reason


def _with_theta(family: Family, fitted: Sequence[Family], trial: Trial) -> Family:
    """Deviances compare only at one theta: the plans' own if they agree, or else the likeliest for their mean."""
    if len(thetas := {each.theta for each in fitted if each.theta}) == 1:
        return replace(family, theta=thetas.pop())
    return family.with_theta_from(trial.actual, np.mean(list(trial.expected.values()), 0), np.ones(len(trial.actual)))


@dataclass
class Scored:
    trial: Trial
    family: Family
    per_unit: bool

    def fit(self, expected: Floats) -> Performance:
        return Performance(self.trial.exposure, self.trial.actual, expected, self.family, per_unit=self.per_unit)

    @cached_property
    def fits(self) -> dict[str, Performance]:
        return {name: self.fit(expected) for name, expected in self.trial.expected.items()}

    @cached_property
    def levelled(self) -> dict[str, Floats]:
        total = self.trial.actual.sum()
        return {name: expected * (total / expected.sum()) for name, expected in self.trial.expected.items()}

    @cached_property
    def scores(self) -> list[Score]:
        """The lowest deviance first. A plan that predicts what the family cannot have, such as 0, has none."""
        ranked = sorted(self.fits, key=lambda name: np.nan_to_num(self.fits[name].deviance(), nan=np.inf))
        best, rows, scores = self.fits[ranked[0]], len(self.trial.actual), []
        if np.isnan(best.deviance()):
            raise ExportError(
                f"no plan has a {self.family.name} deviance on the {self.trial.name} data, since each predicts a value "
                "that the family cannot have, or the actuals are such values: name another family, such as gaussian"
            )
        for name in ranked:
            fit = self.fits[name]
            with np.errstate(all="ignore"):
                error = float(np.std(fit.deviances() - best.deviances(), ddof=rows > 1) * np.sqrt(rows))
            deviances = fit.deviance(), fit.deviance() - best.deviance(), error, fit.deviance_explained()
            others = fit.deviance(self.levelled[name]), fit.gini(), float(fit.actual.sum() / fit.expected.sum())
            scores.append(Score(self.trial.name, name, rows, *deviances, *others))
        return scores

    def ratios(self, plan: str, against: str) -> Floats:
        """Each row's prediction over the other plan's, with both plans at the same overall level."""
        floor = 1e-12 * self.trial.actual.mean()
        return np.asarray(self.levelled[plan].clip(floor) / self.levelled[against].clip(floor))

    def double_lift(self, plan: str, against: str) -> DoubleLift:
        trial = self.trial
        groups = self.fit(self.ratios(plan, against) * trial.exposure).groups(LIFT_GROUPS)
        exposure = np.bincount(groups, trial.exposure).astype(float)
        average = exposure * (trial.actual.sum() / exposure.sum())
        actual, first, second = (
            np.bincount(groups, each) / average for each in (trial.actual, self.levelled[plan], self.levelled[against])
        )
        misses = trial.actual - (self.levelled[plan] + self.levelled[against]) / 2
        error = np.sqrt(np.bincount(groups, np.square(misses))) / average
        return DoubleLift(trial.name, plan, against, exposure, actual, error, first, second)
