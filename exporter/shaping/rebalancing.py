"""Moving a plan's overall level until a book's total meets a target."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

import rating_engine
from exporter.analysis.bases import Floats
from exporter.analysis.books import Data, whole_book
from exporter.analysis.experience import weight_column
from exporter.analysis.factors import BASE_RATE, is_sum, only_checks, rounded_models
from exporter.analysis.limits import LimitCosts
from exporter.analysis.plans import PlanOrPath, listed, main_models, plan_if_path, price_output, prices
from exporter.errors import ExportError
from exporter.shaping.revision import with_model
from exporter.shaping.rounding import as_filed, rate_places
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Column, Step, Table
from rating_engine.plan.values import spell

ALLOWED_MISS = 1e-3  # rounding makes the total move in steps, so it can seldom be met exactly
HALF_STEP = 5e-6  # of a base rate with five digits, at its finest
MOST_LIMITS = 3  # named in a message
MUCH_MORE = 1.25  # a base that moves this many times as far as the total needs explaining


class Totals(NamedTuple):
    before: float
    after: float
    goal: float
    counted: NDArray[np.bool_]
    left_out: int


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
        self.own, self.change = self._prices(plan), change or 0
        # What the goal comes from: the prices of another plan or of this one, or a total.
        self.aim = self._prices(other) if isinstance(other, Plan) else self.own if other is None else float(other)
        self.start = self._totals(self.own)
        parts, added = levers(plan), added_levers(plan)
        self.is_added = parts[self.names[0]] in added
        if any((parts[name] in added) != self.is_added for name in self.names):
            raise ExportError(f"of {listed(self.names)}, some move by an amount and some by a factor: adjust one kind")

    def _totals(self, new: Floats) -> Totals:
        """Those that stay are not to make up for a policy that only one plan accepts, nor gain by a new one. A rule
        may read the price, so which those are can change with the shift."""
        priced = ~np.isnan(new)
        wanted = priced if isinstance(self.aim, float) else ~np.isnan(self.aim)
        if not (both := priced & wanted).any():
            raise ExportError("every policy of the book is declined, so it has no total to move")

        def total(each: Floats) -> float:
            return float(np.nansum((each * self.weights)[both]))

        goal = self.aim if isinstance(self.aim, float) else total(self.aim) * (1 + self.change)
        if not 0 < goal < math.inf:
            raise ExportError(f"the target must be a total above 0, not {goal!r}")
        before = float(np.nansum(self.own * self.weights)) if isinstance(self.aim, float) else total(self.own)
        return Totals(before, total(new), goal, both, int((priced != wanted).sum()))

    def _prices(self, plan: Plan) -> Floats:
        scored = rating_engine.load(plan.replace(cases=())).score_book(self.book.policies).frame
        if (errors := scored["error"]).count():
            row = int(errors.is_not_null().arg_max() or 0)
            raise ExportError(
                f"plan {plan.name!r} refuses {errors.count():,} rows of the book; the first is row {row + 1}: "
                f"{errors[row]}"
            )
        return prices(scored, self.output)

    def shifted(self, shift: float) -> Plan:
        return shifted(self.plan, dict.fromkeys(self.names, shift))

    def solve(self) -> float:
        # Tables and constants are rounded as they move, so a finer search would only split steps of rounding.
        is_rounded = not self.is_added and all(model.name not in self.names for model in self.plan.models)
        seen = set[float]()

        @cache
        def miss(shift: float) -> float:
            totals = self._totals(self._prices(self.shifted(shift))) if shift else self.start
            found = totals.after / totals.goal - 1
            # The same total twice is a step of rounding. If it is this near, a search for its edge gains nothing.
            is_stepped = found in seen
            seen.add(found)
            return found if abs(found) > (HALF_STEP if is_stepped else 1e-12) else 0.0

        before, goal = self.start.before, self.start.goal
        tried = {0.0: before}
        for reach in (sign * 2.0**power for power in range(-4, 40 if self.is_added else 5) for sign in (1, -1)):
            with suppress(ExportError):  # so far out, the plan may refuse policies
                tried[reach] = (miss(reach) + 1) * goal
            if reach in tried and miss(0.0) * miss(reach) <= 0:
                return float(brentq(miss, 0.0, reach, xtol=1e-7 if is_rounded else 1e-13))
        low, high = min(tried.values()), max(tried.values())
        is_open = sorted(tried.values())[-2:][0] < high / 1.5
        reachable = f"from {low:,.2f} upwards" if is_open else f"from {low:,.2f} to {high:,.2f}"
        nearest = min(tried, key=lambda shift: abs(tried[shift] - goal))
        causes = "".join(f" There, {cause}." for cause in self._limits(self.shifted(nearest)))
        raise ExportError(f"{self._unreachable}. It is now {before:,.2f}, and can be {reachable}.{causes}")

    @property
    def _unreachable(self) -> str:
        return f"no change to {listed(self.names)} brings the total of {self.output} to {self.start.goal:,.2f}"

    def describe(self, balanced: Plan, shift: float) -> str:
        """What was done to give the finished plan, which is refused if it misses the target."""
        before, after, goal, counted, left_out = self._totals(self._prices(balanced))
        if abs(after / goal - 1) > ALLOWED_MISS:
            raise ExportError(f"{self._unreachable}; it moves in steps, and the nearest is {after:,.2f}")
        moved = f"{shift:+.5g}" if self.is_added else f"{math.expm1(shift):+z.2%}"
        change = after / before - 1 if before else math.inf
        text = (
            f"Rebalanced {listed(self.names)} by {moved}. The total of {self.output} on {counted.sum():,} policies "
            f"goes from {before:,.2f} to {after:,.2f} ({change:+z.2%}), for a target of {goal:,.2f}."
        )
        if left_out:
            text += f" Policies that only one of the two plans prices are left out: {left_out:,}."
        if self.is_added or abs(math.expm1(shift)) < MUCH_MORE * abs(change) + 0.002:
            return text
        causes = [*self._limits(self.plan, balanced)]
        causes.append(
            f"{'besides that, ' * bool(causes)}fees and any other parts that it does not reach stay as they are"
        )
        share = abs(change / math.expm1(shift))
        return f"{text} The base moves further because only {share:.0%} of the total follows it: {'; '.join(causes)}."

    def _limits(self, *plans: Plan) -> Iterator[str]:
        """The caps and minimums that hold the most prices: in one plan, or before and after."""
        costs = [LimitCosts(plan.replace(cases=()), self.output) for plan in plans]
        priced = [self.own if plan is self.plan else self._prices(plan) for plan in plans]

        @cache
        def count(which: int, index: int) -> int:
            """Each count compiles a plan, so only those that the message needs are made."""
            return int(costs[which].hits(self.book.policies, priced[which], costs[which].on_price[index]).sum())

        order = sorted(range(min(len(each.on_price) for each in costs)), key=lambda i: -count(len(plans) - 1, i))
        counts = ((index, [count(which, index) for which in range(len(plans))]) for index in order)
        for index, (first, *later) in islice((each for each in counts if any(each[1])), MOST_LIMITS):
            after = "".join(f" before and {held:,} after" for held in later)
            yield f"the {costs[0].on_price[index].name} holds {first:,} {'policy' if first == 1 else 'policies'}{after}"


def levers(plan: Plan) -> dict[str, str]:
    """What can be moved, by each of its names: models, columns of numbers, and steps that are just a number."""
    found = {model.name: model.name for model in plan.models if not only_checks(model)}
    for table in plan.tables:
        columns = [f"{table.name}.{column.name}" for column in table.columns if column.numbers]
        found |= {name: name for name in columns}
        found |= {table.name: columns[0]} if len(columns) == len(table.columns) == 1 else {}
    found |= {step.name: found[step.name + BASE_RATE] for step in rounded_models(check_plan(plan))}
    return found | {step.name: step.name for step in plan.steps if constant_of(step)}


def added_levers(plan: Plan) -> set[str]:
    """Those that no factor can move: a model without a log link, and the base rate of one that was rounded."""
    sums = (f"{step.name}{BASE_RATE}.base_rate" for step in rounded_models(check_plan(plan)) if is_sum(step))
    return {*sums, *(model.name for model in plan.models if model.link != "log")}


def constant_of(step: Step) -> float | None:
    tree = parse(step.formula)
    return (
        float(cast(float, tree.value)) if isinstance(tree, ast.Constant) and type(tree.value) in (int, float) else None
    )


def _adjustable(plan: Plan, output: str, names: list[str]) -> list[str]:
    """Without names, the output's one model; or if it has none, its one base rate. A table is all its columns."""
    analysis = check_plan(plan)
    needed = analysis.parts_behind(output)
    usable = {name: part for name, part in levers(plan).items() if part.partition(".")[0] in needed}
    shortest = list({part: name for name, part in usable.items()}.values())
    models = [model.name for model in main_models(plan) if model.name in usable]
    models += [step.name for step in rounded_models(analysis) if step.name in usable]
    models = models or [model.name for model in plan.models if model.name in usable]
    usual = [name for name in models if "__" not in name] or models or [n for n in shortest if "base" in n.lower()]
    columns = {name: [each for each in usable if each.startswith(f"{name}.")] for name in names if name not in usable}
    names = [each for name in names for each in columns.get(name) or [name]]
    chosen = names or (usual if len(usual) == 1 else [])
    if not chosen or not set(chosen) <= usable.keys():
        choices = list(dict.fromkeys((*usual, *shortest)))
        raise ExportError(
            f"name what to adjust with `adjust` (--adjust), from the parts of {output}: {listed(choices, 30)}"
        )
    return list({usable[name]: name for name in chosen}.values())


def shifted(plan: Plan, shifts: Mapping[str, float]) -> Plan:
    """Adds to intercepts and to the base rates of sums. Any other number is multiplied by the exponential."""
    parts, added = levers(plan), added_levers(plan)
    shifts = {parts[name]: shift for name, shift in shifts.items() if shift}
    for model in plan.models:
        if model.name in shifts:
            plan = with_model(plan, model.replace(intercept=model.intercept + shifts[model.name]))

    def moved(table: Table, column: Column) -> Column:
        name = f"{table.name}.{column.name}"
        return (_added_to if name in added else _scaled)(column, shifts[name]) if name in shifts else column

    tables = [
        table.replace(columns=[moved(table, column) for column in table.columns])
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


def _added_to(column: Column, amount: float) -> Column:
    rate = column.numbers[0] + amount
    return column.replace(numbers=[float(as_filed(rate, max(rate_places(rate), _places(column.numbers, 1))))])


def _scaled(column: Column, shift: float) -> Column:
    """Shares have places of their own: in cents, as the amounts beside them are, 2.6% would be 3%."""
    factor, size = math.exp(shift), len(column.numbers)
    numbers = np.array([*column.numbers, *([float(column.fallback)] if column.fallback else [])])
    is_share = np.isin(np.arange(len(numbers)), column.shares)
    for rows in filter(np.any, (is_share, ~is_share)):
        numbers[rows] = as_filed(numbers[rows] * factor, _places(numbers[rows].tolist(), factor))
    return column.replace(numbers=numbers[:size].tolist(), fallback=column.fallback and spell(float(numbers[-1])))


def _places(numbers: Sequence[float], factor: float) -> int:
    """The numbers' own decimal places, or a rate's if that is more."""
    own = max(-int(Decimal(repr(number)).as_tuple().exponent) for number in numbers)
    return min(max(own, rate_places(max(map(abs, numbers)) * max(factor, 1))), 15)
