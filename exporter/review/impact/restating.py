"""Puts a model that was rounded into tables, and the model that it is compared with, into one form.

In both plans it becomes the rate of one base risk, times a factor for each variable that is 1 for that risk. The two
can then be compared part by part, although one has terms and the other tables, or their bases differ.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from exporter.analysis.cells import base_places, cells_of, middle_of, place_of, tabulated
from exporter.analysis.factors import BASE_RATE, Factor, Rated, rated_models, replaced, rounded_models
from exporter.analysis.plans import Named, parts_by_name, unused_prefix, with_parts
from exporter.analysis.variables import short_name
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Model, Step


class Restated(NamedTuple):
    """Two plans with the same prices as before, but for the last bits. `labels` names the parts that were made."""

    old: Plan
    new: Plan
    labels: dict[str, str]


def restated(old: Plan, new: Plan) -> Restated:
    plans, labels = [old, new], dict[str, str]()
    analyses = check_plan(old), check_plan(new)
    names = dict.fromkeys(step.name for analysis in analyses for step in rounded_models(analysis))
    if not names:
        return Restated(old, new, labels)
    prefix, models = max(map(unused_prefix, plans), key=len), list(map(rated_models, analyses))
    for name in names:
        sides, parts = [each[name] for each in models if name in each], [parts_by_name(p).get(name) for p in plans]
        if len(sides) < 2 or any(side.added for side in sides) or _reads_alike(parts, sides):
            continue
        point, groups = _base_risk(sides), _groups([factor for side in sides for factor in side.factors])
        steps = {f"{prefix}_{name}_{index}": group for index, group in enumerate(groups)}
        labels |= {step: f"{name} by {' and '.join(sorted(group.values()))}" for step, group in steps.items()}
        labels[rest := f"{prefix}_{name}_offset"] = f"offset of {name}"
        for index, (side, suffix) in enumerate(zip(sides, ("old", "new"), strict=True)):
            made = _parts(plans[index], side, steps, rest, point, suffix)
            plans[index] = with_parts(plans[index].replace(outputs=plans[index].output_names, cases=()), made)
    return Restated(plans[0], plans[1], labels)


def _reads_alike(parts: Sequence[Named | None], sides: Sequence[Rated]) -> bool:
    """Two rounded models with the same tables, on the same bases, can be compared as they stand."""
    bases = [[table.description for factor in side.factors for table in factor.plan.tables] for side in sides]
    return parts[0] == parts[1] and bases[0] == bases[1]


def _base_risk(sides: Sequence[Rated]) -> dict[str, Any]:
    """A value for each variable: the base of a rounded table, the new one first, or else a usual value of a curve.

    Levels without a base, such as territories that average 1, have none unless an interaction needs one.
    """
    point: dict[str, Any] = {}
    factors = [factor for side in reversed(sides) for factor in side.factors]
    for factor in (factor for factor in factors if not factor.terms and len(factor.variables) == 1):
        table = tabulated(factor, [cells_of(factor.variables[0])]).merged()
        if places := base_places(table, table.values, added=False):
            point.setdefault(factor.variables[0].name, table.cells[0][places[0][0]].sample)
    for factor in factors:
        for variable in (each for each in factor.variables if each.curved or len(factor.variables) > 1):
            cells = cells_of(variable)
            usual = None if variable.levels else variable.typical or middle_of(variable)
            point.setdefault(variable.name, cells[len(cells) // 2].sample if usual is None else float(usual))
    return point


def _groups(factors: Iterable[Factor]) -> list[dict[str, str]]:
    """The variables, with their short names. Rounding moves part of an interaction to its main effects, so those
    that interact are in one group."""
    groups: list[dict[str, str]] = []
    for factor in factors:
        own = {variable.name: short_name(variable) for variable in factor.variables}
        joined = {name: short for group in groups if group.keys() & own.keys() for name, short in group.items()}
        groups = [*(group for group in groups if not group.keys() & own.keys()), joined | own]
    return groups


def _parts(
    plan: Plan, model: Rated, steps: Mapping[str, Mapping[str, str]], rest: str, point: Mapping[str, Any], suffix: str
) -> list[Named]:
    """Each step has the same name in both plans, and reads parts whose names end in `suffix`."""
    known = parts_by_name(plan)
    source = known[model.name]
    assert isinstance(source, Model | Step)
    made, level = list[Named](), math.log(model.base)

    def product(name: str, **fields: Any) -> Model:
        return Model(name=name, link="log", each=source.each, **fields)

    for step, variables in steps.items():
        factors = [factor for factor in model.factors if factor.variables[0].name in variables]
        tables = [known[f.name].replace(name=f"{step}_{suffix}_{i}") for i, f in enumerate(factors) if not f.terms]
        terms = tuple(placed.term for factor in factors for placed in factor.terms)
        level += (shift := sum(_effect_at(factor, point) for factor in factors))
        own = product(f"{step}_{suffix}", intercept=-shift, terms=terms, offset=_logs(table.name for table in tables))
        made += [*tables, own, Step(name=step, formula=own.name, each=source.each)]
    if isinstance(source, Model):
        made.append(product(formula := f"{rest}_{suffix}", offset=source.offset, checks=source.checks))
    else:
        formula = replaced(
            source.formula, dict.fromkeys([model.name + BASE_RATE, *(f.name for f in model.factors)], "1")
        )
    whole = product(model.name, intercept=level, offset=_logs([*steps, rest]))
    return [*made, Step(name=rest, formula=formula, each=source.each), whole]


def _effect_at(factor: Factor, point: Mapping[str, Any]) -> float:
    """The logarithm of a factor's value for the base risk, or 0 if it has none."""
    samples = []
    for variable in factor.variables:
        cells, wanted = cells_of(variable), point.get(variable.name)
        if wanted is None or (place := place_of(wanted, cells, variable)) is None:
            return 0.0
        samples.append([cells[place].sample if variable.levels else float(wanted)])
    value = factor.at(samples).item()
    return math.log(value) if value > 0 else 0.0


def _logs(names: Iterable[str]) -> str:
    return " + ".join(f"log({name})" for name in names)
