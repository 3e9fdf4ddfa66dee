"""`MLPRegressor` and `MLPClassifier`. Whatever the pipeline does that is linear is folded into the first layer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Floats
from exporter.sources.sklearn.tracing import Product, Trace, Value
from exporter.sources.sklearn.writing import finished, level_feature, written
from rating_engine.plan.schema import Feature, Layer, Network


def network_of(trace: Trace, model: Any, values: list[Value]) -> Network:
    """The last layer has no activation, since that is the model's link."""
    first, *later = (np.asarray(weights, float) for weights in model.coefs_)
    effects: dict[Product, Floats] = {}  # on the first layer's units
    for value, row in zip(values, first, strict=True):
        for product, weight in trace.weights(value).items():
            effects[product] = effects.get(product, 0) + weight * row
    biases = model.intercepts_[0].astype(float) + effects.pop((), 0)

    rows: dict[Feature, Floats] = {}
    levels: dict[Any, tuple[Floats, dict[int, int]]] = {}  # by basis: its feature's rows, and which each place has
    for product, effect in effects.items():
        (basis, place), alone = product[0], len(product) == 1
        if alone and basis.axis.levels:
            if basis not in levels:
                feature, places = level_feature(basis)
                own = rows.setdefault(feature, np.zeros((feature.size, len(biases))))
                levels[basis] = own, {at: row for row, at in enumerate(places)}
            own, positions = levels[basis]
            if place in positions:
                own[positions[place]] += effect
            continue
        if alone and basis.axis.polynomial and place == 1:
            of, biases = basis.axis.of, biases - basis.axis.polynomial.center * effect
        else:
            of = written(trace, {product: 1.0})
        rows.setdefault(Feature(of=of), np.zeros((1, len(biases))))[0] += effect

    activations = [model.activation] * len(later) + ["identity"]
    parts = zip([np.vstack(list(rows.values())), *later], [biases, *model.intercepts_[1:]], activations, strict=True)
    layers = [Layer(weights=own.ravel().tolist(), biases=bias.tolist(), activation=kind) for own, bias, kind in parts]
    return Network(name="network", features=tuple(finished(trace, list(rows))), layers=tuple(layers))


def rounding_of(network: Network, inputs: Inputs) -> Callable[[pd.DataFrame], Floats]:
    """What the order of a unit's sum can change: the last digit of all that flows through the network."""
    reach, constant = np.ones(1), 0.0
    for layer in reversed(network.layers):
        constant += float(np.abs(layer.biases) @ reach)
        reach = np.abs(layer.weights).reshape(-1, len(reach)) @ reach
    shares = np.split(reach, np.cumsum([feature.size for feature in network.features])[:-1])

    def rounding(book: pd.DataFrame) -> Floats:
        frame = book.rename(columns={str(column): column for column in inputs.data.columns})
        sizes = np.full(len(book), constant)
        for feature, share in zip(network.features, shares, strict=True):
            sizes += share.max() * (1 if feature.levels else np.abs(inputs.evaluate(feature.of, frame)))
        return np.asarray(np.nan_to_num(sizes) * 2 * np.finfo(float).eps)

    return rounding
