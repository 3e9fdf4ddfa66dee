"""What caps and minimums do to a change, and why premium does not follow the base rate."""

import numpy as np
import pyarrow as pa

from exporter.analysis.bases import Floats
from exporter.analysis.limits import LimitCosts, find_limits, without_limits
from exporter.analysis.plans import Pricer, with_parts
from exporter.review.impact.base_rates import rescaled_parts
from exporter.review.impact.records import BaseMove, Group, Limits, Tally
from exporter.review.impact.restating import restated
from rating_engine.plan.plans import Plan


class LimitTotals:
    def __init__(self, old: Plan | None, new: Plan, output: str) -> None:
        self.sides = LimitCosts(old, output) if old else None, LimitCosts(new, output)
        self.held, self.unlimited = (Tally(), Tally()), [0.0, 0.0]
        if old:
            old, new, _ = restated(old, new)
        rescaled = rescaled_parts(old, new, _unlimited(new, output), output) if old else []
        self.moves = [move for part in rescaled for move in part.moves]
        self.variants: dict[str, Pricer] = {}  # of the new plan
        if rescaled:
            undone = with_parts(new, [part.undone for part in rescaled])
            self.variants = {"undone": Pricer(undone, output), "free": Pricer(_unlimited(undone, output), output)}
        if len(self.moves) > 1:
            zeroed = with_parts(new, [part.zeroed for part in rescaled])
            self.variants["zeroed"] = Pricer(_unlimited(zeroed, output), output)
        self.totals = dict.fromkeys(self.variants, 0.0)

    def add(self, policies: pa.Table, before: Floats, after: Floats, weights: Floats | None) -> None:
        """The prices are NaN for a policy that is not compared."""
        weights = np.ones(len(after)) if weights is None else weights
        both = ~np.isnan(after)

        def total(repriced: Floats, otherwise: Floats | float) -> float:
            return float(np.where(np.isnan(repriced), otherwise, repriced)[both] @ weights[both])

        for index, (side, priced) in enumerate(zip(self.sides, (before, after), strict=True)):
            held = side.add(policies, priced, weights) if side else np.zeros(len(priced), bool)
            self.held[index].add((priced * weights)[held])
            self.unlimited[index] += total(side.unlimited(policies) if side and held.any() else priced, priced)
        for name, pricer in self.variants.items():
            self.totals[name] += total(pricer(policies), np.nan if name == "zeroed" else after)

    def result(self, overall: Group) -> Limits:
        old, new = (side.costs if side else [] for side in self.sides)
        unlimited = Group("without caps and minimums", overall.policies, *self.unlimited)
        return Limits(old, new, self.held[0], self.held[1], unlimited, self._base_move(overall))

    def _base_move(self, overall: Group) -> BaseMove | None:
        if not self.moves or overall.old <= 0:
            return None
        undone, free, size = self.totals["undone"], self.totals["free"], self.moves[0].change
        if len(self.moves) > 1:  # together they move the premium that rests on them by this much
            # It is not known if a policy has no price without them, as when a fee is shared out by premium.
            if not (resting := free - self.totals["zeroed"]) or np.isnan(resting):
                return None
            size = (self.unlimited[1] - free) / resting
        other = (undone - overall.old) * (1 + size)
        fixed = self.unlimited[1] - free * (1 + size)
        limits = (overall.new - self.unlimited[1]) - (undone - free) * (1 + size)
        return BaseMove(self.moves, size, other / overall.old, limits / overall.old, fixed / overall.old)


def _unlimited(plan: Plan, output: str) -> Plan:
    return without_limits(plan, output, [limit for limit in find_limits(plan, output) if limit.on_price])
