"""earth's MARS: a sum of products of hinges, as one term for each set of variables."""

import itertools
import math
from collections import defaultdict
from functools import reduce
from typing import Any

import numpy as np

from exporter.recovery.terms import Floats, make_term
from exporter.sources.r.variables import DesignColumn, Variables, by_column
from rating_engine.plan.schema import Axis, Hinges, Term

_LINEAR = 2  # among earth's signs; 1 is max(x - knot, 0), and -1 is max(knot - x, 0)
_LINE = -math.inf  # stands for x itself among the knots


def hinge_terms(variables: Variables, described: dict[str, Any]) -> tuple[float, list[Term]]:
    """The intercept and the terms."""
    coefficients = np.nan_to_num(described["hinges"]["coefficients"])  # as R predicts with one that is aliased
    signs, knots = (by_column(described["hinges"][part], len(coefficients)) for part in ("signs", "knots"))
    used = np.flatnonzero(signs.any(axis=0)).tolist()
    columns = dict(zip(used, variables.design_columns(described, described["reads"][used]), strict=True))
    order = list(dict.fromkeys(column.axis for column in columns.values()))
    cells: dict[tuple[Axis, ...], dict[tuple[float, ...], float]] = defaultdict(lambda: defaultdict(float))
    for coefficient, own_signs, own_knots in zip(coefficients, signs, knots, strict=True):
        factors = defaultdict(list)
        for place in np.flatnonzero(own_signs).tolist():
            factors[columns[place].axis].append((columns[place], own_signs[place], own_knots[place]))
        choices = [_expanded(axis, factors[axis]) for axis in order if axis in factors]
        for chosen in itertools.product(*choices):
            axes = tuple(axis for axis, _, _ in chosen if axis)
            cell = tuple(key for axis, key, _ in chosen if axis)
            cells[axes][cell] += coefficient * math.prod(weight for _, _, weight in chosen)
    intercept = cells.pop((), {}).get((), 0.0)
    return intercept, [_term(axes, own) for axes, own in cells.items()]


def _expanded(axis: Axis, factors: list[tuple[DesignColumn, float, float]]) -> list[tuple[Axis | None, float, float]]:
    """A product of hinges on one axis, as a sum of its basis functions with their weights. None is the constant."""
    if not axis.hinges:
        values = reduce(np.multiply, (_hinge(column.values, sign, knot) for column, sign, knot in factors))
        return [(axis, place, value) for place, value in enumerate(values.tolist()) if value]
    ((_, sign, knot),) = factors
    if sign == _LINEAR:
        return [(axis, _LINE, 1.0)]
    # max(knot - x, 0) is max(x - knot, 0) - x + knot.
    return [(axis, knot, 1.0)] if sign > 0 else [(axis, knot, 1.0), (axis, _LINE, -1.0), (None, 0.0, knot)]


def _hinge(values: Floats, sign: float, knot: float) -> Floats:
    return values if sign == _LINEAR else np.maximum(sign * (values - knot), 0)


def _term(axes: tuple[Axis, ...], cells: dict[tuple[float, ...], float]) -> Term:
    keys: list[list[float]] = [
        sorted({_LINE, *own}) if axis.hinges else list(range(axis.size))
        for axis, own in zip(axes, zip(*cells, strict=True), strict=True)
    ]
    coefficients = np.zeros(list(map(len, keys)))
    for cell, value in cells.items():
        coefficients[tuple(own.index(key) for own, key in zip(keys, cell, strict=True))] = value
    made = [
        axis.replace(hinges=Hinges(knots=tuple(map(float, own[1:])))) if axis.hinges else axis
        for axis, own in zip(axes, keys, strict=True)
    ]
    return make_term(":".join(axis.of for axis in axes), made, coefficients)
