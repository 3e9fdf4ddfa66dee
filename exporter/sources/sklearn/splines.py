"""SplineTransformer, read by evaluating it: at degrees 0 and 1, and on tied knots, it departs from its own splines."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from exporter.recovery.probes import Floats, Probe
from exporter.recovery.terms import Factor
from exporter.sources.formulas.scope import Inexact
from exporter.sources.sklearn.tracing import Trace, detached, transformed
from exporter.sources.sklearn.values import Basis, Formula, Value, indicators
from rating_engine.plan.schema import Axis, BSpline, SplineTail

TAILS: dict[str, SplineTail] = {
    "constant": "constant",
    "linear": "linear",
    "continue": "polynomial",
    "periodic": "periodic",
    "error": "error",
}
UNTIE = "Refit with knots='uniform', or list distinct knots"

Columns = Callable[[Floats], Floats]


def expand(trace: Trace, step: Any, values: list[Value]) -> list[Value]:
    probe = detached(step)
    inside = [spline.t[step.degree] for spline in step.bsplines_]
    width = step.n_features_out_ // len(values)

    def columns(place: int, points: Floats) -> Floats:
        own = transformed(probe, inside, place, points)[:, place * width : (place + 1) * width]
        return np.asarray(own.toarray() if sparse.issparse(own) else own)

    outputs: list[Value] = []
    for place, value in enumerate(values):
        own = partial(columns, place)
        if isinstance(number := trace.number(value), Formula):
            axis = _axis(number, step.bsplines_[place].t, step.degree, TAILS[step.extrapolation], own)
            if step.handle_missing == "zeros" and trace.optional(number.gaps):
                axis = axis.replace(missing="coefficient")
            points = Probe(axis)
            basis, matrix = Basis(value.label, axis), Factor.recover(points, own(points.points)).matrix
        else:
            basis, matrix = number.basis, own(number.values.astype(float))
        outputs += indicators(value.label, basis, matrix)
    return outputs


def _axis(value: Formula, knots: Floats, degree: int, tail: SplineTail, columns: Columns) -> Axis:
    low, high = knots[degree].item(), knots[-degree - 1].item()
    tied_low, tied_high = knots[degree + 1] == low, knots[-degree - 2] == high
    if low == high:
        raise Inexact(f"all its knots for {value.label} are at {low:g}", UNTIE)
    steps = (high - low) * np.array([0.1, 0.3])
    below = _tail(columns, low - steps, tail, tied_low)
    above = _tail(columns, high + steps, tail, tied_high)
    of = value.of
    if tied_high:
        # Every column is then zero at the top knot itself, so the domain has to end one float sooner.
        if above != "zero" or columns(np.array([high])).any():
            raise Inexact(f"its top knots for {value.label} are tied at {high:g}, where the curve jumps", UNTIE)
        knots = np.minimum(knots, math.nextafter(high, low))
    elif tail == "periodic" and (degree == 0 or tied_low):
        # The curve jumps where it wraps, and the library wraps at the top knot itself.
        of, below, above = f"({low!r} + ({of} - {low!r}) % {high - low!r})", "error", "error"
    return Axis(of=of, bspline=BSpline(degree=degree, knots=knots.tolist(), below=below, above=above))


def _tail(columns: Columns, points: Floats, stated: SplineTail, tied: bool) -> SplineTail:
    """What the library really does at two points past one end."""
    try:
        found = columns(points)
    except ValueError:
        return "error"
    if not found.any() and (tied or stated == "constant"):
        return "zero"
    # Past tied knots it may continue only some of its columns, which is no rule that a price should follow.
    return "error" if tied and stated != "periodic" and not np.allclose(found.sum(axis=1), 1) else stated
