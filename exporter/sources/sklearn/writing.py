"""Writes a column as one expression, for what is not linear in it: a tree, a network or a distance."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.interpolate import BSpline

from exporter.errors import Inexact
from exporter.expressions import Expression, among, build, choose, literal, standardized, summed, tidy
from exporter.recovery.terms import Floats, is_discrete
from exporter.sources.sklearn.tracing import Basis, Expansion, Lookup, Trace, Value, Weights
from rating_engine.plan.schema import Feature

_TAIL_DEGREES = {"constant": 0, "linear": 1, "polynomial": None}


def as_table(trace: Trace, value: Value) -> Lookup | None:
    """The value for each level or bin, if it depends on those of one axis alone."""
    if isinstance(value, Expansion):
        bases = {cell.basis for product in value.weights for cell in product}
        value = trace.number(value) if len(bases) == 1 and is_discrete(bases.pop().axis) else value
    return value if isinstance(value, Lookup) else None


def level_feature(basis: Basis) -> tuple[Feature, list[int]]:
    """The feature, and the axis's place for each level and then for a missing value. A new level has none."""
    axis = basis.axis
    assert axis.levels
    optional = axis.missing == "coefficient"
    places = [*range(len(axis.levels.values)), *[axis.size - 1] * optional]
    return Feature(of=axis.of, levels=axis.levels.values, optional=optional), places


def finished(trace: Trace, features: Sequence[Feature]) -> list[Feature]:
    """With their final text, and an imputer's fill as the input's default where it can be."""
    for feature in features:
        if feature.optional and "missing(" in feature.of:
            raise Inexact(
                f"{tidy(feature.of)} mixes a column that is imputed with one that is not", "Impute both, or neither"
            )
    texts = trace.defaulted(features)
    trace.keep_inputs_of(texts.values())
    return [feature.replace(of=texts[feature.of]) for feature in features]


def written(trace: Trace, weights: Weights) -> Expression:
    singles: dict[Basis, dict[int, float]] = defaultdict(dict)
    parts: list[str] = []
    for product, weight in weights.items():
        if len(product) == 1:
            singles[product[0].basis][product[0].place] = weight
        elif product:
            parts.append(_times(weight, build("product", *(_curve(trace, one, {at: 1.0}) for one, at in product))))
        elif weight:
            parts.append(literal(weight))
    return summed([*(_curve(trace, basis, own) for basis, own in singles.items()), *parts])


def _times(weight: float, formula: str) -> str:
    return formula if weight == 1 else build("*", weight, formula)


def _curve(trace: Trace, basis: Basis, weights: dict[int, float]) -> str:
    """A weighted sum of one axis's basis functions."""
    axis = basis.axis
    if axis.polynomial:
        line = standardized(axis.of, axis.polynomial.center, 1)
        return summed([_times(weight, build("product", *[line] * power)) for power, weight in weights.items()])
    values = np.zeros(axis.size)
    values[list(weights)] = list(weights.values())
    if axis.levels:
        return _by_level(trace, basis, values)
    if axis.missing == "error" and axis.bins and "error" not in (axis.bins.below, axis.bins.above):
        changes = np.flatnonzero(np.diff(values)) + 1
        pieces = [literal(value) for value in values[[0, *changes]]]
        return _piecewise(
            axis.of, "<" if axis.bins.closed == "left" else "<=", np.take(axis.bins.edges, changes), pieces
        )
    if axis.missing == "error" and axis.bspline and {axis.bspline.below, axis.bspline.above} <= _TAIL_DEGREES.keys():
        return _spline(basis, values)
    raise Inexact(
        f"only a linear model can follow these bands or splines of {basis.label}",
        "Use open bands, or splines with distinct knots and constant, linear or continued tails, and impute first",
    )


def _by_level(trace: Trace, basis: Basis, values: Floats) -> str:
    """The input is held to the levels, or a new one would be priced as none of them."""
    feature, places = level_feature(basis)
    declared = next(iter(trace.inputs.build({feature.of})), None)
    if declared is None or declared.type == "date":
        raise Inexact(f"the levels of {basis.label} are dates, or are worked out in the pipeline")
    name = trace.inputs.declare(trace.inputs.column(declared.name), values=feature.levels)
    groups: dict[float, list[str]] = defaultdict(list)
    for level, value in zip(feature.levels, values[places].tolist(), strict=False):
        groups[value].append(repr(level) if declared.type == "text" else level)
    if declared.type == "boolean":
        by_level = {level: value for value, levels in groups.items() for level in levels}
        table = choose(name, by_level.get("true", 0.0), by_level.get("false", 0.0))
    else:
        table = summed([choose(among(name, own), value, 0.0) for value, own in groups.items() if value])
    return choose(build("missing", name), float(values[-1]), table) if feature.optional else table


def _spline(basis: Basis, coefficients: Floats) -> str:
    spline, of = basis.axis.bspline, basis.axis.of
    assert spline
    curve = BSpline(spline.knots, coefficients, spline.degree)
    knots = np.unique(spline.knots[spline.degree : len(spline.knots) - spline.degree])

    def piece(start: float, degree: int | None = None) -> str:
        powers = range(1 + (spline.degree if degree is None else min(degree, spline.degree)))
        taylor = np.trim_zeros([float(curve(start, power)) / math.factorial(power) for power in powers], "b") or [0.0]
        step = build("-", of, float(start))
        return reduce(lambda inner, each: build("+", each, build("*", step, inner)), map(literal, taylor[::-1]))

    below, above = piece(knots[0], _TAIL_DEGREES[spline.below]), piece(knots[-1], _TAIL_DEGREES[spline.above])
    return _piecewise(of, "<", knots, [below, *map(piece, knots[:-1]), above])


def _piecewise(of: str, sign: str, edges: Floats, pieces: Sequence[str]) -> str:
    if not len(edges):
        return pieces[0]
    middle = len(edges) // 2
    below = _piecewise(of, sign, edges[:middle], pieces[: middle + 1])
    above = _piecewise(of, sign, edges[middle + 1 :], pieces[middle + 1 :])
    return choose(build(sign, of, float(edges[middle])), below, above)
