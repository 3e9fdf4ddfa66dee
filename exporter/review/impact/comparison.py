"""Everything that an impact adds up as the parts of a book go by."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

import rating_engine
from exporter.analysis.bases import Floats
from exporter.analysis.books import Book, Data
from exporter.analysis.experience import weight_column
from exporter.analysis.outcomes import refusal_causes, rule_causes
from exporter.analysis.plans import price_output, prices
from exporter.review.drift.profiles import Profile, drift_between
from exporter.review.impact.drivers import Driver, drivers_of
from exporter.review.impact.limits import LimitTotals
from exporter.review.impact.records import Example, Group, OneSided, Tally
from exporter.review.impact.results import Impact
from exporter.review.impact.totals import Bands, Losses, Movers, Sample, Segment, Spread, id_at
from rating_engine.plan.plans import Plan


class Comparison:
    """Without an old plan, the column `premium` holds the old prices."""

    def __init__(
        self,
        old: Plan | None,
        new: Plan,
        output: str | None,
        *,
        premium: str | None,
        by: Sequence[str],
        id: str | None,
        exposure: str | None,
        losses: str | None,
        bands: Sequence[float],
        top: int,
        limits: bool,
        spread: bool,
        later: Data,
    ) -> None:
        self.old, self.new, self.plans = old, new, [old, new] if old else [new]
        self.premium, self.id, self.top = premium, id, top
        self.output = price_output(self.plans[0], price_output(new, output))
        self.exposure = weight_column(self.plans, self.output, exposure)
        self.engines = [rating_engine.load(plan) for plan in self.plans]
        self.segments = [Segment(name) for name in by]
        self.bands, self.sample, self.movers = Bands(bands), Sample(), (Movers(top, 1), Movers(top, -1))
        self.losses = Losses(losses, self.bands) if losses else None
        self.limits = LimitTotals(old, new, self.output) if limits else None
        self.spread = Spread() if spread else None
        self.profiles: list[Profile] = []
        if later is not None:
            self.profiles = [Profile(new, self.output), Profile(new, self.output).read(self.engines[-1], later)]
        self.sides = OneSided(0, 0, 0.0, []), OneSided(0, 0, 0.0, [])
        self.unusable = {name: Tally() for name in ("blank", "zero", "negative")}
        self.causes = Counter[str](), Counter[str]()
        self.policies = self.invalid = 0
        self.remarks: list[str] = []

    def add(self, part: Book) -> None:
        scored = [engine.score_book(part.policies) for engine in self.engines]
        weights = part.numbers(self.exposure) if self.exposure else None
        ids = part.columns[self.id] if self.id else None
        given = part.amounts(self.premium) if self.premium else None
        before = prices(scored[0].frame, self.output) if given is None else self._usable(given, weights)
        after = prices(scored[-1].frame, self.output)
        changes = self.bands.add(before, after, weights)
        for each in self.movers:
            each.add(self.policies, ids, before, after, changes)
        if self.old:
            self.sample.add(part.policies, before, after, weights)
        totals = (before, after) if weights is None else (before * weights, after * weights)
        both = ~np.isnan(changes)
        compared = pl.DataFrame({"old": totals[0], "new": totals[1], "policies": both.astype(np.int64)})
        if not both.all():
            others = scored[-1].frame, scored[0].frame if given is None else given
            for side, priced, other in zip(self.sides, totals, others, strict=True):
                self._add_one_sided(side, np.where(both, np.nan, priced), other, ids)
            for causes, own in zip(self.causes[-len(scored) :], scored, strict=True):
                causes.update({f"refused, {cause}": count for cause, count in refusal_causes(own).items()})
                causes.update({f"declined by {rule}": count for rule, count in rule_causes(own, "decline").items()})
            self.invalid += int(
                (scored[0].frame["error"].is_not_null() | scored[-1].frame["error"].is_not_null()).sum()
            )
            compared = compared.with_columns(pl.when(pl.Series(both)).then(pl.col("old", "new")).otherwise(0.0))
        if self.losses:
            compared = compared.with_columns(losses=self.losses.add(part.amounts(self.losses.column), changes))
        for segment in self.segments:
            segment.add(part.columns[segment.name], compared)
        if self.spread:
            self.spread.add(changes[both])
        if self.limits:
            self.limits.add(part.policies, np.where(both, before, np.nan), np.where(both, after, np.nan), weights)
        if self.profiles:
            self.profiles[0].add(part, scored[-1])
        self.remarks += part.remarks
        self.policies += len(part)

    def _usable(self, given: Floats, weights: Floats | None) -> Floats:
        """A premium of zero or less is a cancellation or a refund, and no price to compare a rate with."""
        for name, rows in (("blank", np.isnan(given)), ("zero", given == 0), ("negative", given < 0)):
            self.unusable[name].add(given[rows] * (1 if weights is None else weights[rows]))
        return np.where(given > 0, given, np.nan)

    def _add_one_sided(
        self, side: OneSided, priced: Floats, other: pl.DataFrame | Floats, ids: pl.Series | None
    ) -> None:
        """`priced` is NaN except where this side alone has a price; `other` holds the other's results or premiums."""
        rows = np.flatnonzero(~np.isnan(priced))
        side.policies += len(rows)
        side.total += float(priced[rows].sum())
        if isinstance(other, pl.DataFrame):
            side.declined += other["error"].gather(rows).null_count()
        for row in rows[: self.top - len(side.examples)].tolist():
            if isinstance(other, pl.DataFrame):
                cause = other["error"][row] or f"declined: {other['reasons'][row]}"
            else:
                cause = f"{self.premium} is {'zero' if other[row] == 0 else 'negative' if other[row] < 0 else 'blank'}"
            side.examples.append(Example(self.policies + row + 1, id_at(ids, row), float(priced[row]), cause))

    def result(self) -> Impact:
        overall = Group("all", int(self.bands.totals[:, 0].sum()), *self.bands.totals[:, 1:].sum(axis=0).tolist())
        drivers, sampled = self._drivers(overall)
        return Impact(
            output=self.output,
            policies=self.policies,
            overall=overall,
            bands=self.bands.groups(),
            segments={segment.name: segment.groups() for segment in self.segments},
            increases=self.movers[0].movers(),
            decreases=self.movers[1].movers(),
            drivers=drivers,
            sampled=sampled,
            only_old=self.sides[0],
            only_new=self.sides[1],
            neither=self.policies - overall.policies - self.sides[0].policies - self.sides[1].policies,
            invalid=self.invalid,
            causes={side: dict(causes.most_common()) for side, causes in zip(("old", "new"), self.causes, strict=True)},
            premium=self.premium,
            unusable={name: tally for name, tally in self.unusable.items() if tally.policies},
            loss_ratios=self.losses.ratios(overall, self.segments) if self.losses else None,
            limits=self.limits.result(overall) if self.limits else None,
            drift=drift_between(*self.profiles) if self.profiles else None,
            remarks=self.remarks,
        )

    def _drivers(self, overall: Group) -> tuple[list[Driver], int]:
        if not self.old:
            return [], 0
        policies, (before, after, weights) = self.sample.rows()
        drivers = drivers_of(self.old, self.new, self.output, policies, before, after, weights) if len(before) else []
        if drivers and len(before) < overall.policies:
            scale = overall.policies / len(before)
            drivers = [Driver(driver.name, driver.change * scale, driver.moved * scale) for driver in drivers]
            rest = overall.new - overall.old - sum(driver.change for driver in drivers)
            drivers.append(Driver("sampling error", rest, abs(rest)))
        return drivers, len(before)
