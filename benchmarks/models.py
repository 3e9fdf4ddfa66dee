"""Seeded plans and books for the benchmarks."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Bins, BSpline, Input, Levels, Model, Polynomial, SplineTail, Term

TAIL_SHARE = 0.001  # of each spline's rows, so that the tails are checked and timed too
NOTED_TAIL_SHARE = 0.24  # gives two thirds of the 12-term book a note


def levels(name: str, count: int, pattern: str = "L{}") -> Axis:
    return Axis(of=name, levels=Levels(values=tuple(pattern.format(index) for index in range(count))))


def spline(name: str, low: float, high: float, inner: int = 4, tails: SplineTail = "linear") -> Axis:
    knots = (low + (high - low) * np.linspace(0, 1, inner + 2) ** 1.3).round(2).tolist()
    return Axis(of=name, bspline=BSpline(degree=3, knots=(*[low] * 3, *knots, *[high] * 3), below=tails, above=tails))


def bins(name: str, low: float, high: float, count: int) -> Axis:
    edges = low + (high - low) * np.linspace(0, 1, count + 1) ** 1.5
    return Axis(of=name, bins=Bins(edges=tuple(edges.tolist()), closed="left"))


def plan_of(terms: Sequence[Axis | Sequence[Axis]], name: str = "frequency", seed: int = 0) -> Plan:
    """A log-link model with random coefficients, whose axes each read an input directly."""
    rng, built, inputs = np.random.default_rng(seed), [], {}
    for term in terms:
        axes = (term,) if isinstance(term, Axis) else tuple(term)
        coefficients = rng.normal(0, 0.4 / len(terms) ** 0.5, [axis.size for axis in axes])
        if axes[0].polynomial:
            coefficients /= 10.0 ** np.arange(axes[0].size)
        built.append(
            Term(name=":".join(axis.of for axis in axes), axes=axes, coefficients=coefficients.ravel().tolist())
        )
        inputs |= {axis.of: Input(name=axis.of, type="text" if axis.levels else "number") for axis in axes}
    model = Model(name=name, link="log", intercept=-2.5, terms=tuple(built))
    return Plan(format_version=1, name="benchmark", version="1", inputs=tuple(inputs.values()), models=(model,))


def twelve_term_plan() -> Plan:
    """Five text lookups, one of 30,000 levels; four cubic splines; two bin tables; one polynomial."""
    return plan_of(
        [
            levels("postcode", 30_000, "{:05}"),
            levels("region", 22, "Region {}"),
            levels("brand", 60, "B{}"),
            levels("fuel", 3, "Fuel {}"),
            levels("use", 5, "Use {}"),
            spline("age", 18, 90),
            spline("vehicle_age", 0, 30),
            spline("bonus_malus", 50, 200),
            spline("density", 1, 27_000),
            bins("power", 40, 400, 10),
            bins("value", 1_000, 150_000, 16),
            Axis(of="mileage", polynomial=Polynomial(degree=2, center=12)),
        ]
    )


def book(plan: Plan, rows: int, seed: int = 0, tails: float = TAIL_SHARE) -> pl.DataFrame:
    """Valid policies, spread evenly over every level and range, which is the hardest case for caches."""
    rng, columns = np.random.default_rng(seed), {}
    for axis in (axis for model in plan.models for term in model.terms for axis in term.axes):
        if axis.of in columns:
            continue
        if axis.levels:
            columns[axis.of] = pl.Series(axis.levels.values).gather(rng.integers(len(axis.levels.values), size=rows))
            continue
        low, high = (
            axis.bspline.domain if axis.bspline else (axis.bins.edges[0], axis.bins.edges[-1]) if axis.bins else (1, 40)
        )
        reach = (high - low) * tails / (1 - tails) / 2 if axis.bspline else 0
        columns[axis.of] = pl.Series(rng.uniform(low - reach, high + reach, rows).round(2))
    return pl.DataFrame(columns)
