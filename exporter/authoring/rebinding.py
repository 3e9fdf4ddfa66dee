"""Rewrites what a model reads, for a plan whose inputs have other names and may no longer be missing."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rating_engine.plan.schema import Axis, Check, Feature, Model, Network, Term

Reader = TypeVar("Reader", Check, Feature)


def rebound(model: Model, rewritten: Callable[[str], str], may_be_missing: Callable[[str], bool]) -> Model:
    """Both functions are given the model's own expressions."""

    def reading(part: Reader) -> Reader:
        return part.replace(of=rewritten(part.of), optional=part.optional and may_be_missing(part.of))

    terms = []
    for term in model.terms:
        axes = [
            a.replace(of=rewritten(a.of), missing=a.missing if may_be_missing(a.of) else "error") for a in term.axes
        ]
        terms.append(_with_axes(term, axes))
    return model.replace(
        terms=terms,
        checks=list(map(reading, model.checks)),
        offset=model.offset and rewritten(model.offset),
        forests=[forest.replace(features=list(map(reading, forest.features))) for forest in model.forests],
        networks=[_with_features(network, list(map(reading, network.features))) for network in model.networks],
    )


def _with_axes(term: Term, axes: list[Axis]) -> Term:
    """An axis whose inputs can no longer be missing loses its coefficient for that."""
    if [axis.size for axis in axes] == list(term.shape):
        return term.replace(axes=tuple(axes))
    size = len(term.coefficients)
    kept = np.arange(size).reshape(term.shape)[tuple(slice(axis.size) for axis in axes)].ravel()
    arrays = {
        field: tuple(np.array(values)[kept].tolist())
        for field in ("coefficients", "standard_errors", "credibility")
        if (values := getattr(term, field))
    }
    for field in ("blanks", "without_data", "without_claims"):
        arrays[field] = tuple(np.flatnonzero(np.isin(kept, getattr(term, field))).tolist())
    if term.covariance:
        arrays["covariance"] = tuple(np.reshape(term.covariance, (size, size))[np.ix_(kept, kept)].ravel().tolist())
    return term.replace(axes=tuple(axes), **arrays)


def _with_features(network: Network, features: list[Feature]) -> Network:
    """A feature that can no longer be missing loses the weights for that."""
    kept = [i < new.size for old, new in zip(network.features, features, strict=True) for i in range(old.size)]
    first, *later = network.layers
    weights = np.reshape(first.weights, (len(kept), -1))[kept].ravel().tolist()
    return network.replace(features=features, layers=[first.replace(weights=weights), *later])
