"""mgcv's thin plates as sums of radial functions: the surface in two variables, and R's own rounding in any."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import Inexact
from exporter.expressions import build, standardized, tidy
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Block, Floats
from exporter.sources.r.code import Code
from exporter.sources.r.variables import Variables, by_column
from rating_engine.plan.limits import MAX_UNITS
from rating_engine.plan.schema import Axis, Feature, Layer, Network, Polynomial

THIN_PLATES = ("tprs.smooth", "ts.smooth")
MAX_ROUNDING = 1e-9  # on the link scale; a fit on which R loses more is refused
# By the number of variables, the radial function is this times |r|^3, or r^2 ln(r^2).
_SCALES = {1: 1 / 12, 2: 1 / (16 * math.pi)}


@dataclass(frozen=True)
class ThinPlate:
    """Centres are measured from `shift`."""

    of: list[str]
    shift: list[float]
    centres: Floats
    weights: Floats
    sizes: Floats
    polynomial: Floats

    @classmethod
    def read(cls, variables: Variables, smooth: dict[str, Any], index: int) -> "ThinPlate | None":
        """None for any other smooth, and for a thin plate of another order or in more variables."""
        count = len(smooth["variables"])
        if smooth["class"][0] not in THIN_PLATES or count > 2 or smooth["order"][0] not in (0, 2):
            return None
        parts = variables.r.ask("thin_plate", index=index)
        return cls(
            [variables.of(Code.read(variable["code"])) for variable in smooth["variables"]],
            smooth["shift"].tolist(),
            by_column(smooth["centres"], len(parts["weights"])),
            parts["weights"] * _SCALES[count],
            parts["sizes"] * _SCALES[count],
            by_column(parts["polynomial"], count + 1),
        )

    def plane(self) -> Block:
        """The part of a surface that does not bend."""
        axes = (
            Axis(of=of, polynomial=Polynomial(degree=1, center=at)) for of, at in zip(self.of, self.shift, strict=True)
        )
        constant, first, second = self.polynomial
        return Block(tuple(axes), np.array([constant, second, first, np.zeros_like(constant)]))

    def network(self, name: str, condition: str = "") -> Network:
        """The rest of it, which is 0 where a condition fails.

        The squared distance to a centre is a line in x, y and x^2 + y^2, so each centre is one unit of a layer.
        """
        if len(self.centres) > MAX_UNITS:
            raise Inexact(f"it has {len(self.centres):,} knots", f"Refit it with xt=list(max.knots={MAX_UNITS})")
        x, y = (standardized(of, at, 1) for of, at in zip(self.of, self.shift, strict=True))
        features = [x, y, build("+", build("*", x, x), build("*", y, y))]
        squares = (self.centres**2).sum(axis=1)
        weights, biases = [*(-2 * self.centres.T), np.ones_like(squares)], squares
        if condition:
            inside = build("indicator", condition)
            features = [*(build("*", inside, feature) for feature in features), inside]
            weights, biases = [*weights, squares], np.zeros_like(squares)
        layers = (
            Layer(weights=np.ravel(weights).tolist(), biases=biases.tolist(), activation="x_log_x"),
            Layer(weights=self.weights.tolist(), biases=(0.0,)),
        )
        return Network(name=name, features=tuple(Feature(of=tidy(of)) for of in features), layers=layers)

    def magnitudes(self, inputs: Inputs, rows: pd.DataFrame) -> Floats:
        """For each row, the sum of the sizes of the radial functions, which mostly cancel."""
        points = np.column_stack([inputs.evaluate(of, rows) for of in self.of]) - self.shift
        sums = []
        for some in np.array_split(points, len(points) // 500 + 1):
            if len(self.of) == 1:
                distances = np.abs(some - self.centres.T)
                sums.append((distances * distances * distances) @ self.sizes)
            else:
                squares = (some**2).sum(axis=1)[:, None] + (self.centres**2).sum(axis=1) + np.finfo(float).tiny
                sums.append((squares * (1 + np.abs(np.log(squares)))) @ self.sizes)
        return np.concatenate(sums)


def rounding(plates: list[ThinPlate], inputs: Inputs, rows: pd.DataFrame) -> Floats:
    """How far R's own answer for each row may be from the exact one, on the link scale."""
    magnitudes = sum(plate.magnitudes(inputs, rows) for plate in plates)
    return np.asarray(np.fmin(4 * np.finfo(float).eps * magnitudes, MAX_ROUNDING))
