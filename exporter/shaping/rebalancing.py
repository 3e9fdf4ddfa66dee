"""Moving a plan's overall level until a book's total meets a target."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import cast

import numpy as np
from scipy.optimize import brentq

import rating_engine
from exporter.analysis.books import Data, whole_book
from exporter.analysis.experience import weight_column
from exporter.analysis.factors import BASE_RATE, only_checks, rounded_models
from exporter.analysis.limits import limit_costs
from exporter.analysis.plans import PlanOrPath, listed, main_models, plan_if_path, price_output, prices
from exporter.analysis.terms import change_text
from exporter.errors import ExportError
from exporter.shaping.revision import with_model
from exporter.shaping.rounding import as_filed, rate_places
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Column, Step
from rating_engine.plan.values import spell

ALLOWED_MISS = 1e-3  # rounding makes the total move in steps, so it can seldom be met exactly
MUCH_MORE = 1.25  # a base that moves this many times as far as the total needs explaining


class Balance:
    """The search for the shift, on the scale of logarithms or of a model's link, that meets a target on a book."""

    def __init__(
        self,
        plan: Plan,
        data: Data,
        target: float | PlanOrPath | None,
        change: float | None,
        output: str | None,
        adjust: Sequence[str],
        exposure: str | None,
    ) -> None:
        other = plan_if_path(target)
        if (other is None and change is None) or not (change is None or isinstance(other, Plan | None)):
            raise ExportError("give a total, or a change from this plan's total or from another plan's")
        self.plan, self.output = plan, price_output(plan, output)
        self.names = _adjustable(plan, self.output, list(adjust))
        plans = [plan, other] if isinstance(other, Plan) else [plan]
        price_output(plans[-1], self.output)
        exposure = weight_column(plans, self.output, exposure)
        self.book = whole_book(data, plans, [exposure])
        self.weights = self.book.weights(exposure)
        self.before = self.total(plan)
        goal = self.before if other is None else self.total(other) if isinstance(other, Plan) else other
        self.goal = float(cast(float, goal)) * (1 + (change or 0))
        if not 0 < self.goal < math.inf:
            raise ExportError(f"the target must be a total above 0, not {self.goal!r}")
        self.linear = [m for m in plan.models if m.name in self.names and m.link != "log"]

    def total(self, plan: Plan) -> float:
        scored = rating_engine.load(plan.replace(cases=())).score_book(self.book.policies).frame
        if (errors := scored["error"]).count():
            row = int(errors.is_not_null().arg_max() or 0)
            raise ExportError(
                f"plan {plan.name!r} refuses {errors.count():,} rows of the book; the first is row {row + 1}: "
                f"{errors[row]}"
            )
        return float(np.nansum(prices(scored, self.output) * self.weights))

    def shifted(self, shift: float) -> Plan:
        return shifted(self.plan, dict.fromkeys(self.names, shift))

    def solve(self) -> float:
        @cache
        def miss(shift: float) -> float:
            # A miss under 1e-12 counts as none, so that the search does not go on to split steps of rounding.
            found = (self.total(self.shifted(shift)) if shift else self.before) / self.goal - 1
            return found if abs(found) > 1e-12 else 0.0

        tried = {0.0: self.before}
        for reach in (sign * 2.0**power for power in range(-4, 40 if self.linear else 5) for sign in (1, -1)):
            with suppress(ExportError):  # so far out, the plan may refuse policies
                tried[reach] = (miss(reach) + 1) * self.goal
            if reach in tried and miss(0.0) * miss(reach) <= 0:
                return float(brentq(miss, 0.0, reach, xtol=1e-13))
        low, high = min(tried.values()), max(tried.values())
        is_open = sorted(tried.values())[-2:][0] < high / 1.5
        reachable = f"from {low:,.2f} upwards" if is_open else f"from {low:,.2f} to {high:,.2f}"
        nearest = min(tried, key=lambda shift: abs(tried[shift] - self.goal))
        causes = "".join(f" There, {cause}." for cause in self._limits(self.shifted(nearest)))
        raise ExportError(f"{self._unreachable}. It is now {self.before:,.2f}, and can be {reachable}.{causes}")

    @property
    def _unreachable(self) -> str:
        return f"no change to {listed(self.names)} brings the total of {self.output} to {self.goal:,.2f}"

    def describe(self, balanced: Plan, shift: float) -> str:
        """What was done to give the finished plan, which is refused if it misses the target."""
        after = self.total(balanced)
        if abs(after / self.goal - 1) > ALLOWED_MISS:
            raise ExportError(f"{self._unreachable}; it moves in steps, and the nearest is {after:,.2f}")
        moved = change_text(self.linear[0], shift) if self.linear else f"{math.expm1(shift):+z.2%}"
        change = after / self.before - 1 if self.before else math.inf
        text = (
            f"Rebalanced {listed(self.names)} by {moved}. The total of {self.output} on {len(self.book):,} policies "
            f"goes from {self.before:,.2f} to {after:,.2f} ({change:+z.2%}), for a target of {self.goal:,.2f}."
        )
        if self.linear or abs(math.expm1(shift)) < MUCH_MORE * abs(change) + 0.002:
            return text
        causes = [*self._limits(self.plan, balanced)]
        causes.append(
            f"{'besides that, ' * bool(causes)}fees and any other parts that it does not reach stay as they are"
        )
        share = abs(change / math.expm1(shift))
        return f"{text} The base moves further because only {share:.0%} of the total follows it: {'; '.join(causes)}."

    def _limits(self, *plans: Plan) -> Iterator[str]:
        """The caps and minimums that hold prices: in one plan, or before and after."""
        costs = (limit_costs(plan.replace(cases=()), self.output, self.book.policies, self.weights) for plan in plans)
        for first, *later in zip(*costs, strict=False):
            if first.limit.on_price and any(cost.policies for cost in (first, *later)):
                after = "".join(f" before and {cost.policies:,} after" for cost in later)
                yield f"the {first.limit.name} holds {first.policies:,} policies{after}"


def levers(plan: Plan) -> dict[str, str]:
    """What can be moved, by each of its names: models, columns of numbers, and steps that are just a number."""
    found = {model.name: model.name for model in plan.models if not only_checks(model)}
    for table in plan.tables:
        columns = [f"{table.name}.{column.name}" for column in table.columns if column.numbers]
        found |= {name: name for name in columns}
        found |= {table.name: columns[0]} if len(columns) == len(table.columns) == 1 else {}
    found |= {step.name: found[step.name + BASE_RATE] for step in rounded_models(check_plan(plan))}
    return found | {step.name: step.name for step in plan.steps if constant_of(step)}


def constant_of(step: Step) -> float | None:
    tree = parse(step.formula)
    return (
        float(cast(float, tree.value)) if isinstance(tree, ast.Constant) and type(tree.value) in (int, float) else None
    )


def _adjustable(plan: Plan, output: str, names: list[str]) -> list[str]:
    """Without names, the output's one model; or if it has none, its one base rate."""
    analysis = check_plan(plan)
    needed = analysis.parts_behind(output)
    usable = {name: part for name, part in levers(plan).items() if part.partition(".")[0] in needed}
    shortest = list({part: name for name, part in usable.items()}.values())
    models = [model.name for model in main_models(plan) if model.name in usable]
    models += [step.name for step in rounded_models(analysis) if step.name in usable]
    models = models or [model.name for model in plan.models if model.name in usable]
    usual = [name for name in models if "__" not in name] or models or [n for n in shortest if "base" in n.lower()]
    chosen = names or (usual if len(usual) == 1 else [])
    if not chosen or not set(chosen) <= usable.keys():
        choices = list(dict.fromkeys((*usual, *shortest)))
        raise ExportError(f"name what to adjust, from the parts of {output}: {listed(choices, 30)}")
    return list({usable[name]: name for name in chosen}.values())


def shifted(plan: Plan, shifts: Mapping[str, float]) -> Plan:
    """Adds to the intercepts of models. Columns and constants are multiplied by the exponential, and rounded."""
    parts = levers(plan)
    shifts = {parts[name]: shift for name, shift in shifts.items() if shift}
    for model in plan.models:
        if model.name in shifts:
            plan = with_model(plan, model.replace(intercept=model.intercept + shifts[model.name]))
    tables = [
        table.replace(columns=[_scaled(c, shifts.get(f"{table.name}.{c.name}", 0)) for c in table.columns])
        if any(name.startswith(f"{table.name}.") for name in shifts)
        else table
        for table in plan.tables
    ]
    steps = list(plan.steps)
    for index, step in enumerate(steps):
        if step.name in shifts and (number := constant_of(step)):
            places = _places([number], factor := math.exp(shifts[step.name]))
            steps[index] = step.replace(formula=f"{float(as_filed(number * factor, places)):.{places}f}")
    return plan.replace(tables=tables, steps=steps)


def _scaled(column: Column, shift: float) -> Column:
    if not shift:
        return column
    places = _places(column.numbers, factor := math.exp(shift))
    fallback = column.fallback and spell(float(as_filed(float(column.fallback) * factor, places)))
    return column.replace(numbers=as_filed(np.array(column.numbers) * factor, places).tolist(), fallback=fallback)


def _places(numbers: Sequence[float], factor: float) -> int:
    """The numbers' own decimal places, or a rate's if that is more."""
    own = max(-int(Decimal(repr(number)).as_tuple().exponent) for number in numbers)
    return min(max(own, rate_places(max(map(abs, numbers)) * max(factor, 1))), 15)
