"""A credibility-weighted term for a variable with many levels, such as a territory or a vehicle."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.books import Data, input_for, split_levels
from exporter.analysis.experience import Experience
from exporter.analysis.plans import PlanOrPath, as_plan, find_model, listed, parts_by_name, plan_if_path
from exporter.analysis.terms import placed_terms, require_coefficients, require_log_link
from exporter.analysis.values import ValueReader
from exporter.errors import ExportError
from exporter.shaping.buhlmann import buhlmann_straub, credibility_weight, weight_of
from exporter.shaping.revision import revise, selected_terms, with_model, with_selections
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Input, Levels, Model, Term


def credibility(
    plan: PlanOrPath,
    variable: str,
    data: Data,
    *,
    actual: str,
    exposure: str | int | None = None,
    k: float | None = None,
    complement: Mapping[Any, Any] | PlanOrPath | None = None,
    model: str | None = None,
    replace_selections: bool = False,
) -> Plan:
    """Gives each level of the column `variable` a blend of its own experience and a complement.

    `actual` is a column of each policy's total claims or losses. Experience is net of the model's other terms, and a
    term that already lists this variable's levels is replaced. The complement is the grand mean; or a parent group,
    given as a column or as a mapping from level to group; or a plan with one model of the levels' characteristics.

    A term that was selected by hand is replaced only with `replace_selections`; a parent group's is otherwise kept.
    """
    plan, complement = as_plan(plan), plan_if_path(complement)
    analysis = check_plan(plan)
    fitted = find_model(plan, model)
    require_log_link(fitted, "credibility")
    experience = Experience(analysis, fitted, exposure)
    parent = complement if isinstance(complement, str) else None
    if parent == variable:
        raise ExportError(f"{variable!r} cannot be its own parent group")

    selected = selected_terms(plan, fitted)
    own_terms, parent_terms = (_terms_listing(plan, fitted, column) for column in (variable, parent))
    if (at_stake := selected & own_terms) and not replace_selections:
        raise ExportError(
            f"credibility would replace {fitted.name}.{min(at_stake)}, which was selected by hand: make the selections "
            "after it, or discard them with replace_selections"
        )
    kept = set() if replace_selections else selected & parent_terms
    redone = (own_terms | parent_terms) - kept
    others = tuple(term for term in fitted.terms if term.name not in redone)
    draft, borrowed = _borrow(plan, complement, others) if isinstance(complement, Plan) else (plan, ())
    # A replaced term's blanks get relativities here, but their rows say nothing of the plan's present level.
    replaced = [placed for placed in placed_terms(analysis, fitted) if placed.term.name in redone]
    versions = [
        experience.part.replace(terms=(*others, *more))
        for more in ([p.term.replace(blanks=()) for p in replaced], borrowed)
    ]
    exposed = draft.replace(models=experience.plan.models)
    reader = ValueReader(exposed, versions, (p.term.axes[0] for p in replaced), cover=experience.cover)
    columns = [source.label if (source := _declared(draft, name)) else name for name in (variable, parent or "")]
    book = reader.book(data, [actual, experience.column], columns)
    read = reader.read(book.policies).complete()
    priced = np.isfinite(sum((p.effects_at(read.positions) for p in replaced), np.zeros(len(read.rows))))
    weights, totals = book.weights(experience.column)[read.rows], book.actuals(actual)[read.rows]
    if len(unexposed := read.rows[(weights == 0) & (totals != 0)]):
        raise ExportError(f"row {unexposed[0] + 1} has claims but no exposure")
    before, net = (
        experience.expected(read.results[0], weights, totals),
        read.results[1] * (weights if experience.per_unit else 1.0),
    )
    blender = _Blender(totals, weights, net, k)
    if read.uncovered:
        blender.remarks.append(f"{read.uncovered:,} rows without the cover are left out.")

    draft, own = _variable(draft, book.columns[columns[0]], read.rows, analysis.levels)
    terms = [*others, *borrowed]
    if kept:
        blender.remarks.append(f"{listed(sorted(kept))} stays as it was selected.")
    elif parent:
        draft, group = _variable(draft, book.columns[columns[1]], read.rows, analysis.levels)
        terms.append(blender.blend(group, terms))
    elif isinstance(complement, Mapping):
        terms.append(_mapped_parent(own, complement, blender, terms))
    terms.append(blender.blend(own, terms))

    # The intercept makes up for the terms that went or came, so that the plan keeps its overall level.
    shift = math.log(before[priced].sum() / net[priced].sum())
    checks = (*fitted.checks, *(complement.models[0].checks if isinstance(complement, Plan) else ()))
    revised = fitted.replace(terms=tuple(terms), checks=checks, intercept=fitted.intercept + shift)
    if discarded := selected & redone:
        revised = with_selections(revised, selected - discarded)
        blender.remarks.append(f"The selections in {listed(sorted(discarded))} are discarded.")
    against = f"model {complement.name}" if isinstance(complement, Plan) else parent or "its parent group"
    description = (
        f"Credibility-weighted {fitted.name} by {variable} on {actual}, against "
        f"{'the grand mean' if complement is None else against}. {' '.join(blender.remarks)} "
        f"The model's total on the data moves by {blender.expected.sum() / blender.actual.sum() - 1:+.2%}."
    )
    return revise(plan, with_model(draft, revised), "credibility", description)


@dataclass(frozen=True)
class _Variable:
    source: Input
    levels: list[str]
    codes: Codes


class _Blender:
    """Makes credibility terms in turn, from the rows' totals and what the terms so far expect of them."""

    def __init__(self, actual: Floats, exposure: Floats, expected: Floats, k: float | None) -> None:
        if actual.sum() <= 0:
            raise ExportError("the actual claims or losses must add up to more than 0")
        self.actual, self.exposure, self.k = actual, exposure, k
        self.expected = expected * (actual.sum() / expected.sum())
        self.remarks: list[str] = []

    def blend(self, variable: _Variable, existing: list[Term]) -> Term:
        """The variable's term. Later terms are then net of this one."""
        name, codes, size = variable.source.name, variable.codes, len(variable.levels) + 1
        actual, exposure, expected = (
            np.bincount(codes, x, size).astype(float) for x in (self.actual, self.exposure, self.expected)
        )
        k = self._estimate(codes) if self.k is None else self.k
        with np.errstate(invalid="ignore"):
            relativities = credibility_weight(actual / expected, exposure, k)
        if relativities.min() <= 0:
            level = variable.levels[relativities.argmin()]
            raise ExportError(f"{name} = {level} would have a relativity of {relativities.min():g}: give a larger k")
        z = weight_of(exposure, k)
        self.expected = self.expected * relativities[codes]
        self.remarks.append(
            f"{name}: {size - 1:,} levels, K = {k:,.5g} ({'Bühlmann-Straub' if self.k is None else 'given'}), "
            f"Z up to {z.max():.3f}."
        )
        while any(term.name == name for term in existing):
            name += " credibility"
        axis = Axis(of=variable.source.name, levels=Levels(values=tuple(variable.levels), unseen="coefficient"))
        effects = tuple(np.log(relativities).tolist())
        return Term(name=name, axes=(axis,), coefficients=effects, credibility=tuple(z.tolist()))

    def _estimate(self, codes: Codes) -> float:
        # Each row weighs as its exposure adjusted for the other terms, scaled so that K is in units of exposure.
        adjusted = self.expected * (self.exposure.sum() / self.expected.sum())
        with np.errstate(invalid="ignore"):
            return buhlmann_straub(self.actual / self.expected, adjusted, codes).k


def _terms_listing(plan: Plan, model: Model, column: str | None) -> set[str]:
    """The names of the terms that list the column's levels and nothing else."""
    inputs = {each.name for each in plan.inputs if column in (each.label, each.name)}
    return {t.name for t in model.terms if len(t.axes) == 1 and t.axes[0].levels and t.axes[0].of in inputs}


def _declared(plan: Plan, column: str) -> Input | None:
    return next((each for each in plan.inputs if column in (each.label, each.name)), None)


def _variable(
    plan: Plan, values: pl.Series, rows: Codes, known: Mapping[str, tuple[str, ...]]
) -> tuple[Plan, _Variable]:
    """The column's levels in these rows, and the plan with an input for it."""
    column = values.name
    if not (source := _declared(plan, column)):
        source = input_for(values, [*parts_by_name(plan), *(rule.name for rule in plan.rules)])
        plan = plan.replace(inputs=(*plan.inputs, source))
    if source.type == "list":
        raise ExportError(f"{column!r} is a list, not a variable with levels")
    if source.default is not None:
        values = values.cast(pl.String).fill_null(source.default)
    return plan, _Variable(source, *split_levels(values, source.type, known.get(source.name, ()), rows))


def _mapped_parent(own: _Variable, groups: Mapping[Any, Any], blender: _Blender, existing: list[Term]) -> Term:
    """The groups' relativities, listed by level, so that a mapped level without experience still has its group's."""
    keys = pl.Series(f"the levels of {own.source.label}", list(groups), strict=False)
    levels, mapped = split_levels(keys, own.source.type, own.levels)
    names, group_codes = split_levels(
        pl.Series("the groups", ["" if g is None else str(g) for g in groups.values()]), "text"
    )
    group_of = np.full(len(levels) + 1, len(names))
    group_of[mapped] = group_codes
    if (unmapped := group_of[own.codes] == len(names)).any():
        raise ExportError(f"{own.source.label} = {levels[own.codes[unmapped.argmax()]]} has no parent group")
    source = own.source.replace(name=f"{own.source.name} group")
    term = blender.blend(_Variable(source, names, group_of[own.codes]), existing)
    return term.replace(
        axes=(Axis(of=own.source.name, levels=Levels(values=tuple(levels), unseen="coefficient")),),
        coefficients=np.array(term.coefficients)[group_of].tolist(),
        credibility=np.array(term.credibility)[group_of].tolist(),
    )


def _borrow(plan: Plan, complement: Plan, existing: tuple[Term, ...]) -> tuple[Plan, tuple[Term, ...]]:
    """The terms of a model of characteristics, and the plan with what they read."""
    check_plan(complement)
    if len(complement.models) != 1 or complement.models[0].each:
        raise ExportError("a complement is a plan with one model, worked out per policy")
    source: Model = complement.models[0]
    require_log_link(source, "a complement")
    require_coefficients(source, "a complement", "fit a GLM of the levels' characteristics")
    needs = ValueReader(complement, [source.replace(offset="")]).plan
    if needs.steps or needs.tables:
        raise ExportError("the terms of a complement may read only inputs, not steps or tables")
    parts, inputs = parts_by_name(plan), list(plan.inputs)
    for each in needs.inputs:
        own = parts.get(each.name)
        if own is None:
            inputs.append(each)
        elif not isinstance(own, Input) or (own.label, own.type) != (each.label, each.type):
            raise ExportError(f"{each.name!r} means one thing in the plan and another in the complement")
    taken = {term.name for term in existing}
    terms = tuple(t.replace(name=f"{t.name} complement") if t.name in taken else t for t in source.terms)
    return plan.replace(inputs=tuple(inputs)), terms
