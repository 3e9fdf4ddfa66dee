"""A credibility-weighted term for a variable with many levels, such as a territory or a vehicle."""

from collections.abc import Mapping
from typing import Any

from exporter.analysis.books import Data
from exporter.analysis.options import Exposures, by_name
from exporter.analysis.plans import PlanOrPath, as_plan, listed, plan_if_path
from exporter.errors import ExportError
from exporter.shaping.blending import Jointly
from exporter.shaping.revision import revise
from exporter.shaping.weighting import Complement, Wanted, Weighting
from rating_engine.plan.plans import Plan


def credibility(
    plan: PlanOrPath,
    variable: str,
    data: Data,
    *,
    actual: str,
    exposure: str | int | None = None,
    k: float | None = None,
    complement: Complement = None,
    smoothing: float | None = None,
    model: str | None = None,
    replace_selections: bool = False,
) -> Plan:
    """Gives each level of the column `variable` a blend of its own experience and a complement.

    `actual` is a column of each policy's total claims or losses. Experience is net of the model's other terms, and a
    term that already lists this variable's levels is replaced. The complement is the grand mean; or a parent group,
    given as a column or as a mapping from level to group; or a plan with one model of the levels' characteristics; or
    the areas around each, from `Coordinates` or `Neighbours`, with `smoothing` chosen from the data unless it is given.

    A term that was selected by hand is replaced only with `replace_selections`; a parent group's is otherwise kept.
    """
    plan = as_plan(plan)
    weighting = Weighting(plan, variable, data, [Wanted(model, actual, exposure)], complement, replace_selections)
    weighted, (outcome,) = weighting.weigh(weighting.method(k, smoothing)), weighting.outcomes
    description = (
        f"Credibility-weighted {outcome.model.name} by {variable} on {actual}, against {weighting.against}. "
        f"{' '.join([*weighting.remarks(weighted), *outcome.remarks()])} "
        f"The model's total on the data moves by {weighting.off_balance(weighted)[0]:+z.2%}."
    )
    return revise(plan, weighting.with_terms(weighted), "credibility", description, weighting.typical)


def joint_credibility(
    plan: PlanOrPath,
    variable: str,
    data: Data,
    *,
    actual: Mapping[str, str],
    exposure: Exposures = None,
    complement: str | Mapping[Any, Any] | None = None,
    replace_selections: bool = False,
) -> Plan:
    """`credibility` for several models at once, so that a rare outcome borrows from those that move with it.

    `actual` gives each model's column of totals. `exposure` is one column, or one for each model that needs its own.
    """
    plan = as_plan(plan)
    if not isinstance(actual, Mapping) or not actual:
        raise ExportError("give each model's column of claims or losses, as actual={'minor': 'minor_claims', ...}")
    exposures = by_name(exposure, actual)
    if strangers := [name for name in exposures if name not in actual]:
        raise ExportError(f"there is an exposure for {listed(strangers)}, but no actual")
    if not isinstance(plan_if_path(complement), str | Mapping | None):
        raise ExportError("across several outcomes, the complement is the grand mean or a parent group")
    wanted = [Wanted(name, column, exposures.get(name)) for name, column in actual.items()]
    weighting = Weighting(plan, variable, data, wanted, complement, replace_selections)
    weighted = weighting.weigh(Jointly(list(actual)))
    remarks = [f"{each.model.name}: {remark}" for each in weighting.outcomes for remark in each.remarks()]
    moves = [f"{name} {move:+z.2%}" for name, move in zip(actual, weighting.off_balance(weighted), strict=True)]
    description = (
        f"Credibility-weighted {', '.join(f'{name} on {column}' for name, column in actual.items())} together, by "
        f"{variable}, against {weighting.against}. {' '.join([*weighting.remarks(weighted), *remarks])} "
        f"The totals on the data move by: {', '.join(moves)}."
    )
    return revise(plan, weighting.with_terms(weighted), "joint credibility", description, weighting.typical)
