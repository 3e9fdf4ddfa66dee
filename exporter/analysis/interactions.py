"""Centring an interaction, so that it is 1 wherever either variable is at its base.

A library measures `age:fuel` from an age of 0. The relativities of `fuel` are then those of a newborn driver, and the
interaction makes up the difference. Moving its margins into the one-way factors changes no product.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from exporter.analysis.cells import Bases, cells_of, middle_of, place_of, tabulated
from exporter.analysis.factors import Factor, Margin, Rated, is_alike
from exporter.analysis.variables import Variable


def centred(model: Rated, bases: Mapping[str, Any], like: Sequence[Factor] = ()) -> Rated:
    """A table keeps its form unless one of its variables is in `bases`, and a selection stays as made.

    An interaction that is also among `like` is given that one's values along the bases, so that the two compare.
    """
    factors = {factor.name: factor for factor in model.factors}
    for name, both in list(factors.items()):
        names, is_curve = {each.name for each in both.variables}, any(each.curved for each in both.variables)
        if len(both.variables) != 2 or len(names) != 2 or any(variable.missing for variable in both.variables):
            continue
        if not is_curve and not (names & bases.keys() and (like or not both.is_chosen)):
            continue
        mains = [_main(factors, variable) for variable in both.variables]
        held = {v.name: _base(v, main, bases, model.added) for v, main in zip(both.variables, mains, strict=True)}
        if None in held.values() or np.isnan(both.at([[value] for value in held.values()])).any():
            continue
        # Along its bases, a banded curve differs from 1 only by the error of its bands.
        twins = [each for each in like if is_alike(each, both) and (each.terms or not is_curve)]
        for variable, main in zip(both.variables, mains, strict=True):
            if main and (like or not main.is_chosen or main.variables[0].curved):
                along = {other: value for other, value in held.items() if other != variable.name}
                gained = [
                    Margin(factor, fixed, sign * side, model.added)
                    for factor, sign in ((both, 1), *((twin, -1) for twin in twins))
                    for fixed, side in ((along, 1), (held, -1))
                ]
                joined = (main.variables[0].joined(variable),)
                factors[main.name] = replace(main, variables=joined, margins=(*main.margins, *gained))
                lost = (each._replace(sign=-each.sign) for each in gained)
                factors[name] = replace(factors[name], margins=(*factors[name].margins, *lost))
    return model._replace(factors=list(factors.values()))


def moved_bases(model: Rated, bases: Bases) -> dict[str, Any]:
    """The bases of the levels and bins that interact, where `centred` would not find them all by itself."""
    variables = [variable for factor in model.factors if factor.variables[1:] for variable in factor.variables]
    paired, curved = {each.name for each in variables}, {each.name for each in variables if each.curved}
    trial, moved = copy.deepcopy(bases), False
    for factor in centred(model, bases.given).factors:
        variable, *others = factor.variables
        if variable.name in paired and not (others or variable.curved):
            table = tabulated(factor, [cells_of(variable)])
            moved |= variable.name in curved
            moved |= not np.isnan(table.values).all() and trial.rebased(table, model.added)[1] != float(not model.added)
    return {name: value for name, value in trial.chosen.items() if moved and name in paired and value is not None}


def _main(factors: Mapping[str, Factor], variable: Variable) -> Factor | None:
    wanted = [(variable.name, bool(variable.levels), variable.curved)]
    alike = (f for f in factors.values() if [(v.name, bool(v.levels), v.curved) for v in f.variables] == wanted)
    return next(alike, None)


def _base(variable: Variable, main: Factor | None, bases: Mapping[str, Any], added: bool) -> Any:
    if variable.curved:
        return next(
            (float(x) for x in (bases.get(variable.name), variable.typical, middle_of(variable)) if x is not None), None
        )
    if bases.get(variable.name) is not None and not variable.levels:
        return float(bases[variable.name]) // 1 if variable.kind == "integer" else float(bases[variable.name])
    cells = cells_of(variable)
    if variable.name in bases and (index := place_of(bases[variable.name], cells, variable)) is not None:
        return cells[index].sample
    own = main.at([[cell.sample for cell in cells]]) if main else np.zeros(1)
    return cells[int(np.nan_to_num(abs(own - float(not added)), nan=np.inf).argmin())].sample
