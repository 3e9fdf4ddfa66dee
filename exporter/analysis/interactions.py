"""Centring an interaction, so that it is 1 wherever either variable is at its base.

A library measures `age:fuel` from an age of 0. The relativities of `fuel` are then those of a newborn driver, and the
interaction makes up the difference. Moving its margins into the one-way factors changes no product.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from exporter.analysis.cells import cells_of, middle_of, place_of
from exporter.analysis.factors import Factor, Rated, Variable, replaced
from rating_engine.plan.schema import Term
from rating_engine.plan.values import spell


def centred(model: Rated, bases: Mapping[str, Any]) -> Rated:
    """For two-way factors with a curve. A table of levels has its base from the fit, and a selection stays as made."""
    factors = {factor.name: factor for factor in model.factors}
    for name, both in list(factors.items()):
        if len(both.variables) != 2 or not any(variable.curved for variable in both.variables):
            continue
        if any(variable.missing for variable in both.variables) or any(each.term.blanks for each in both.terms):
            continue
        mains = [_main(factors, variable) for variable in both.variables]
        values = [_base(v, main, bases, model.added) for v, main in zip(both.variables, mains, strict=True)]
        if None in values or np.isnan(both.at([[value] for value in values])).any():
            continue
        fixed = [_literal(value, variable) for value, variable in zip(values, both.variables, strict=True)]
        for axis, main in enumerate(mains):
            if main and not (main.is_chosen and not main.variables[0].curved):
                other = {f"x{1 - axis}": fixed[1 - axis]}
                at_base = other | {f"x{axis}": fixed[axis]}
                gained = [*_terms(both, other | {f"x{axis}": "x0"}, 1), *_terms(both, at_base, -1)]
                variable = main.variables[0].joined(both.variables[axis])
                factors[main.name] = replace(_with_terms(main, gained), variables=(variable,))
                factors[name] = _with_terms(factors[name], [*_terms(both, other, -1), *_terms(both, at_base, 1)])
    return model._replace(factors=list(factors.values()))


def _main(factors: Mapping[str, Factor], variable: Variable) -> Factor | None:
    wanted = [(variable.name, bool(variable.levels), variable.curved)]
    alike = (f for f in factors.values() if [(v.name, bool(v.levels), v.curved) for v in f.variables] == wanted)
    return next(alike, None)


def _base(variable: Variable, main: Factor | None, bases: Mapping[str, Any], added: bool) -> Any:
    if not variable.levels:
        return next(
            (float(x) for x in (bases.get(variable.name), variable.typical, middle_of(variable)) if x is not None), None
        )
    cells = cells_of(variable)
    if variable.name in bases and (index := place_of(bases[variable.name], cells, variable)) is not None:
        return cells[index].sample
    own = main.at([[cell.sample for cell in cells]]) if main else np.zeros(1)
    return cells[int(np.nan_to_num(abs(own - float(not added)), nan=np.inf).argmin())].sample


def _literal(value: Any, variable: Variable) -> str:
    if variable.kind in ("text", "boolean"):
        return repr(value)
    return f"date({spell(value)!r})" if variable.kind == "date" else f"({spell(value)})"


def _terms(factor: Factor, inputs: Mapping[str, str], sign: int) -> list[Term]:
    """The factor's terms, with something else in place of its inputs."""

    def rewritten(expression: str) -> str:
        for step in factor.plan.steps:
            expression = replaced(expression, {step.name: f"({step.formula})"})
        return replaced(expression, inputs)

    return [
        Term(
            name="margin",
            axes=tuple(axis.replace(of=rewritten(axis.of)) for axis in term.axes),
            coefficients=tuple(sign * each for each in term.coefficients),
        )
        for term in factor.plan.models[0].terms
    ]


def _with_terms(factor: Factor, terms: list[Term]) -> Factor:
    (model,) = factor.plan.models
    numbered = [term.replace(name=f"term{index}") for index, term in enumerate((*model.terms, *terms))]
    return replace(factor, plan=factor.plan.replace(models=[model.replace(terms=numbered)]))
