"""How well each plan predicts a book, on one family and one set of weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exporter.analysis.bases import Floats
from exporter.analysis.experience import variance_power
from exporter.errors import ExportError
from exporter.review.compare.candidates import Candidate
from exporter.review.compare.trials import Trial
from exporter.review.performance import Family, Performance
from rating_engine.plan.schema import Model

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
    models = [each.part for each in candidates if isinstance(each.part, Model)]
    stated = [m for m in models if variance_power(m) is not None or Family.of(m).power is None]
    fitted, actual = {Family.of(model) for model in stated}, np.concatenate([trial.actual for trial in trials])
    if named:
        family, reason = Family.named(named), "as was asked"
    elif len(fitted) == 1 and not _impossible(family := fitted.pop(), actual).any():
        reason = f"which {'every plan' if len(stated) == len(candidates) else 'a plan here'} was fitted with"
    elif (actual % 1 == 0).all() and np.median(actual[actual != 0]) <= 10:
        family, reason = Family.named("poisson"), "since the actuals are counts"
    elif (actual > 0).all():
        family, reason = Family.named("gamma"), "since the actuals are amounts above 0"
    else:
        family, reason = Family.named("tweedie(1.5)"), "since the actuals are amounts, and some are 0"
    for trial in trials:
        if (wrong := _impossible(family, trial.actual)).any():
            place, value = trial.book.place(int(trial.rows[wrong.argmax()])), trial.actual[wrong.argmax()]
            raise ExportError(
                f"{trial.name} data, {place}: a {family.name} deviance cannot be worked out for an actual of "
                f"{value:g}. Change such actuals, or name another family, such as gaussian"
            )
    return family, reason


def _impossible(family: Family, actual: Floats) -> NDArray[np.bool_]:
    return actual <= 0 if (family.power or 0) >= 2 else (actual < 0) & (family.power != 0)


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
