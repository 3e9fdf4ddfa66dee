"""Moving a plan's overall level until a book's total meets a target."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import cast

import numpy as np
from scipy.optimize import brentq

import rating_engine
from exporter.analysis.books import Data, whole_book
from exporter.analysis.experience import weight_column
from exporter.analysis.plans import PlanOrPath, as_plan, listed, main_models, plan_if_path, price_output, prices
from exporter.analysis.terms import change_text
from exporter.errors import ExportError
from exporter.shaping.revision import revise, with_model
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Column

ALLOWED_MISS = 1e-3  # rounding makes the total move in steps, so it can seldom be met exactly


def rebalance(
    plan: PlanOrPath,
    data: Data,
    target: float | PlanOrPath,
    *,
    output: str | None = None,
    adjust: str | Sequence[str] = (),
    exposure: str | None = None,
) -> Plan:
    """Makes the output's total over the book equal `target`: a number, or another plan's total on the same book.

    `adjust` names the models whose intercepts move, or the table columns (`base_rate`, `rates.collision`) that are
    scaled. The total is taken after every step, so fees, minimums and rounding are allowed for. Declined policies count
    for nothing. `exposure` names a column to weight the output by.
    """
    plan, target = as_plan(plan), plan_if_path(target)
    output = price_output(plan, output)
    names = _adjustable(plan, output, [adjust] if isinstance(adjust, str) else list(adjust))
    plans = [plan, target] if isinstance(target, Plan) else [plan]
    exposure = weight_column(plans, output, exposure)
    book = whole_book(data, plans, [exposure])
    weights = book.weights(exposure)

    def total(candidate: Plan) -> float:
        scored = rating_engine.load(candidate.replace(cases=())).score_book(book.policies).frame
        if (errors := scored["error"]).count():
            row = int(errors.is_not_null().arg_max() or 0)
            raise ExportError(
                f"plan {candidate.name!r} refuses {errors.count():,} rows of the book; the first is row {row + 1}: "
                f"{errors[row]}"
            )
        return float(np.nansum(prices(scored, output) * weights))

    if isinstance(target, Plan):
        price_output(target, output)
    goal = total(target) if isinstance(target, Plan) else float(cast(float, target))
    if not 0 < goal < math.inf:
        raise ExportError(f"the target must be a total above 0, not {goal!r}")

    @cache
    def miss(shift: float) -> float:
        return total(_shifted(plan, names, shift)) / goal - 1

    unreachable = f"no change to {listed(names)} brings the total of {output} to {goal:,.2f}"
    logarithmic = all(model.link == "log" for model in plan.models if model.name in names)
    reaches = (reach for power in range(-4, 4 if logarithmic else 40) for reach in (2.0**power, -(2.0**power)))
    reach = next((reach for reach in reaches if miss(0.0) * miss(reach) <= 0), None)
    if reach is None:
        raise ExportError(f"{unreachable}; it is now {(miss(0.0) + 1) * goal:,.2f}")
    # A miss under 1e-12 counts as none, so that the search does not go on to split steps of rounding.
    shift = brentq(lambda shift: miss(shift) if abs(miss(shift)) > 1e-12 else 0.0, 0.0, reach, xtol=1e-13)
    if abs(miss(shift)) > ALLOWED_MISS:
        raise ExportError(f"{unreachable}; it moves in steps, and the nearest is {(miss(shift) + 1) * goal:,.2f}")
    moved = [change_text(model, shift) for model in plan.models if model.name in names]
    description = (
        f"Rebalanced {listed(names)} by {moved[0] if moved else f'{math.expm1(shift):+.2%}'}. The total of {output} "
        f"on {len(book):,} policies goes from {(miss(0.0) + 1) * goal:,.2f} to {(miss(shift) + 1) * goal:,.2f}, for a "
        f"target of {goal:,.2f}."
    )
    return revise(plan, _shifted(plan, names, shift), "rebalance", description)


def _adjustable(plan: Plan, output: str, names: list[str]) -> list[str]:
    needed = check_plan(plan).parts_behind(output)
    models = [model.name for model in plan.models if model.name in needed]
    columns = {f"{t.name}.{c.name}": t for t in plan.tables for c in t.columns if c.numbers and t.name in needed}
    aliases = {table.name: name for name, table in columns.items() if len(table.columns) == 1}
    main = models if len(models) == 1 else [model.name for model in main_models(plan) if model.name in needed]
    chosen = [aliases.get(name, name) for name in names] or (main if len(main) == 1 else [])
    if not chosen or not set(chosen) <= {*models, *columns}:
        raise ExportError(f"name what to adjust, from the parts of {output}: {listed([*models, *columns], 30)}")
    return chosen


def _shifted(plan: Plan, names: list[str], shift: float) -> Plan:
    for model in plan.models:
        if model.name in names:
            plan = with_model(plan, model.replace(intercept=model.intercept + shift))
    tables = list(plan.tables)
    for index, table in enumerate(tables):
        if any(name.startswith(f"{table.name}.") for name in names):
            columns = (_scaled(c, math.exp(shift)) if f"{table.name}.{c.name}" in names else c for c in table.columns)
            tables[index] = table.replace(columns=tuple(columns))
    return plan.replace(tables=tuple(tables))


def _scaled(column: Column, factor: float) -> Column:
    """Rounds to the column's own decimal places, but to at least two, and to five significant digits of its largest."""
    own = max(-int(Decimal(repr(number)).as_tuple().exponent) for number in column.numbers)
    places = max(own, 2, 4 - math.floor(math.log10(max(map(abs, column.numbers)) or 1)))
    fallback = column.fallback and repr(round(float(column.fallback) * factor, places))
    return column.replace(numbers=[round(number * factor, places) for number in column.numbers], fallback=fallback)
