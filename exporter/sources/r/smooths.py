"""mgcv's smooths. Each is read by evaluating its own prediction matrix, constraints and all."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from exporter.errors import Inexact, reading_term
from exporter.recovery.terms import Block, Floats, Probe, clamped, on_axes
from exporter.sources.formulas.products import Product
from exporter.sources.r.code import Code
from exporter.sources.r.thin_plates import THIN_PLATES, ThinPlate
from exporter.sources.r.variables import Variables, by_column
from rating_engine.plan.schema import AbsentRule, Axis, BSpline, Network, Polynomial

REMEDY = "Use bs='cr', 'cc', 'ps', 'cp', 'bs', 're' or 'tp'"
# A tail takes its slope from the end span, and a narrower one than this share of the range cannot hold enough digits.
NARROWEST_END = 0.002


class Margin(NamedTuple):
    """One variable of a smooth, and what R is given for each of the probe's points."""

    name: str
    probe: Probe
    values: Any


class _Slope(Probe):
    """A numeric `by` variable, which multiplies the smooth."""

    def __init__(self, of: str) -> None:
        super().__init__(Axis(of=of, polynomial=Polynomial(degree=1)))
        self.points = np.ones(1)

    def coefficients(self, values: Any) -> Floats:
        return np.concatenate([np.zeros_like(values), values])


class _ThinPlate(Probe):
    """R's sum of cubes cancels digits, and the slope of a narrow end span would magnify that along a tail.

    So each tail's slope is taken from one more point, far out.
    """

    def __init__(self, axis: Axis) -> None:
        super().__init__(axis)
        assert axis.bspline
        knots, (low, high) = axis.bspline.knots, axis.bspline.domain
        reach = (high - low) / 3
        self.points = np.append(self.points, [low - reach, high + reach])
        self._inner = Probe(axis)
        self._shares = (knots[4] - low) / 3 / reach, (high - knots[-5]) / 3 / reach

    def coefficients(self, values: Any) -> Floats:
        solved = self._inner.coefficients(values[:-2])
        solved[1] = solved[0] + (solved[0] - values[-2]) * self._shares[0]
        solved[-2] = solved[-1] + (solved[-1] - values[-1]) * self._shares[1]
        return solved


@dataclass
class Smooths:
    """A smooth by a factor comes as one per level; their products share their axes, and so end as one term."""

    products: list[Product] = field(default_factory=list)
    networks: list[Network] = field(default_factory=list)
    plates: list[ThinPlate] = field(default_factory=list)


def read_smooths(variables: Variables, smooths: list[dict[str, Any]]) -> Smooths:
    read = Smooths()
    for index, smooth in enumerate(smooths, start=1):
        with reading_term(label := smooth["label"][0]):
            plate = ThinPlate.read(variables, smooth, index)
            if plate and len(plate.of) == 2:
                blocks, network = _surface(variables, smooth, plate)
                read.networks.append(network)
            else:
                blocks = [_spline_block(variables, smooth, index)]
        read.plates += [plate] if plate else []
        columns = smooth["first_coefficient"][0] - 1 + np.arange(blocks[0].matrix.shape[1])
        read.products.append(Product(label, blocks, columns))
    return read


def _spline_block(variables: Variables, smooth: dict[str, Any], index: int) -> Block:
    margins = _margins(variables, smooth, "coefficient")
    if smooth["by"]:
        margins.append(_multiplier(variables, smooth["by"], "error"))
    if len({margin.name for margin in margins}) < len(margins):
        raise Inexact("it reads one variable twice", "Give the second use a column of its own")
    rows = np.indices([len(margin.values) for margin in margins]).reshape(len(margins), -1)
    values = {margin.name: margin.values[own] for margin, own in zip(margins, rows, strict=True)}
    columns = by_column(variables.r.ask("smooth_columns", index=index, values=values), rows.shape[1])
    probes = [margin.probe for margin in margins]
    return Block(tuple(probe.axis for probe in probes), on_axes(probes, columns))


def _surface(variables: Variables, smooth: dict[str, Any], plate: ThinPlate) -> tuple[list[Block], Network]:
    (label,) = smooth["label"]
    if not smooth["by"]:
        return [plate.plane()], plate.network(label)
    by = _multiplier(variables, smooth["by"], "error")
    if not by.probe.axis.levels:
        raise Inexact("it is a thin plate in two variables by a number or a band", "Write te() in place of s()")
    own = np.asarray(by.values == smooth["by_level"][0])
    condition = variables.among(by.probe.axis, np.flatnonzero(own).tolist())
    return [plate.plane(), Block((by.probe.axis,), own[:, None].astype(float))], plate.network(label, condition)


def thin_plates(smooths: list[dict[str, Any]]) -> list[str]:
    """The labels of the smooths that are, or have a margin that is, a thin plate."""
    return [
        smooth["label"][0] for smooth in smooths if smooth["class"][0] in THIN_PLATES or thin_plates(smooth["margins"])
    ]


def _margins(variables: Variables, smooth: dict[str, Any], unseen: AbsentRule) -> list[Margin]:
    kind = smooth["class"][0]
    if kind in ("tensor.smooth", "t2.smooth"):
        return [each for margin in smooth["margins"] for each in _margins(variables, margin, "error")]
    if kind == "random.effect":
        return [_multiplier(variables, variable, unseen) for variable in smooth["variables"]]
    if len(smooth["variables"]) > 1:
        raise Inexact(
            f"a {kind} of several variables is not a product of splines",
            "Write te() with one variable to each margin, or for two variables s() with the usual bs and m",
        )
    (variable,) = smooth["variables"]
    spline = _spline(kind, smooth)
    axis = Axis(of=variables.of(Code.read(variable["code"])), bspline=spline)
    probe = _ThinPlate(axis) if kind in THIN_PLATES and spline.degree == 3 else Probe(axis)
    return [Margin(variable["name"][0], probe, probe.points)]


def _multiplier(variables: Variables, variable: dict[str, Any], unseen: AbsentRule) -> Margin:
    """A factor or a number. A random effect gives a level that it never saw the population's value, as R does."""
    name, code, levels = variable["name"][0], Code.read(variable["code"]), variable["levels"]
    if levels is None:
        slope = _Slope(variables.of(code))
        return Margin(name, slope, slope.points)
    if None in levels:
        raise Inexact(f"{name} has NA as a level", "Give that level a name")
    axis, labels = variables.categories(code, levels, unseen)
    return Margin(name, Probe(axis), pd.Categorical(labels + [None] * (axis.size - len(labels)), levels))


def _spline(kind: str, smooth: dict[str, Any]) -> BSpline:
    knots, order = smooth["knots"].tolist(), smooth["order"]
    match kind:
        case "cr.smooth" | "cs.smooth":
            return clamped(knots, 3, "linear")
        case "cyclic.smooth":
            return clamped(knots, 3, "periodic")
        case "cpspline.smooth":
            return clamped(knots, int(order[0]) + 1, "periodic")
        case "pspline.smooth" | "Bspline.smooth":
            degree = int(order[0]) + (kind == "pspline.smooth")
            spline = clamped(knots[degree : len(knots) - degree], degree, "linear")
            # At its last knot, R gives a broken line no slope.
            return spline.replace(above="constant") if degree == 1 else spline
        case _ if kind in THIN_PLATES:
            return _thin_plate(smooth["centres"] + smooth["shift"], order[0])
    raise Inexact(f"its basis, {kind}, is not a piecewise polynomial that a plan can hold", REMEDY)


def _thin_plate(centres: Floats, order: float) -> BSpline:
    """In one variable, a sum of |x - centre|^3 is a natural cubic spline with a knot at every centre."""
    if order > 2:
        raise Inexact(f"a thin plate with m={order:g} is curved beyond the data", "Leave m at 2, or use bs='bs'")
    breaks = np.unique(centres).tolist()
    margin = NARROWEST_END * (breaks[-1] - breaks[0])
    # The curve is already straight beyond its ends, so a span may be added there.
    outer = [breaks[0] - margin] * (breaks[1] - breaks[0] < margin)
    outer += [breaks[-1] + margin] * (breaks[-1] - breaks[-2] < margin)
    return clamped(breaks + outer, 1, "constant") if order == 1 else clamped(breaks + outer, 3, "linear")
