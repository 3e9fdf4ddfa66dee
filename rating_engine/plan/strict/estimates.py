"""Coefficients that ran away for want of claims, and would price their levels at almost nothing."""

from collections.abc import Iterator

import numpy as np

from rating_engine.plan.faults import shown
from rating_engine.plan.schema import Axis, Model, Plan, Term
from rating_engine.plan.strict.finding import Finding
from rating_engine.plan.values import spell

_SHOWN = 10


def levels_without_claims(plan: Plan) -> Iterator[Finding]:
    for m, model in enumerate(plan.models):
        for t, term in enumerate(model.terms):
            if count := len(term.without_claims):
                cells = (np.unravel_index(index, term.shape) for index in term.without_claims[:_SHOWN])
                labels = [" × ".join(map(_label, term.axes, map(int, cell))) for cell in cells]
                where = ", ".join(labels) + (f" and {count - _SHOWN:,} more" if count > _SHOWN else "")
                cause = f"term {term.name} had no claims at {where}, so its estimate there ran away"
                yield Finding("without_claims", f"models[{m}].terms[{t}]", f"{cause}; {_advice(model, term)}")


def _label(axis: Axis, index: int) -> str:
    if index >= axis.basis.size:
        return "a missing value"
    if axis.levels:
        return shown(axis.levels.values[index]) if index < len(axis.levels.values) else "any other level"
    if axis.bins:
        return " to ".join(map(spell, axis.bins.edges[index : index + 2]))
    return f"part of the curve in {axis.of}"


def _advice(model: Model, term: Term) -> str:
    if model.link != "log" or not all(axis.levels or axis.bins for axis in term.axes):
        return "refit the model with a penalty, or with that part of the data merged into a neighbour"
    commands = ["group", "override", *(["credibility"] if len(term.axes) == 1 and term.axes[0].levels else [])]
    choices = f"{', '.join(commands[:-1])} or {commands[-1]}"
    return f"mend the exported model with rating-export {choices}, and use the file that this writes"
