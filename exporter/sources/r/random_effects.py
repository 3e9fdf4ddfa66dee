"""lme4's random effects, as tables. A group that the fit never saw takes the population's value, as in R."""

from typing import Any

import numpy as np

from exporter.errors import reading_term
from exporter.recovery.terms import make_term
from exporter.sources.r.code import Code
from exporter.sources.r.variables import Variables
from rating_engine.plan.schema import Axis, Polynomial, Term


def random_term(variables: Variables, effect: dict[str, Any]) -> Term:
    (label,), groups = effect["label"], effect["variables"]
    values = effect["values"].reshape([len(group["levels"]) for group in groups], order="F")
    axes = []
    with reading_term(label):
        for place, group in enumerate(groups):
            axis, labels = variables.categories(Code.read(group["code"]), group["levels"], "coefficient")
            rows = {level: row for row, level in enumerate(group["levels"])}
            values = values.take([rows[own] for own in labels], axis=place)
            values = np.pad(values, [(0, (axis.size - len(labels)) * (other == place)) for other in range(values.ndim)])
            axes.append(axis)
        if effect["slope"]:
            axes.append(Axis(of=variables.of(Code.read(effect["slope"]["code"])), polynomial=Polynomial(degree=1)))
            values = np.stack([np.zeros_like(values), values], axis=-1)
    return make_term(label, axes, values)
