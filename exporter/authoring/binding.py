"""Rewrites an exported model in a manual's names, keeping every refusal that it had on its own."""

import ast
import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rating_engine.plan.expressions.syntax import names, parse, rename
from rating_engine.plan.schema import Check, Feature, Forest, Input, Model, Network, Source, Step, Table, Term


class Binding(NamedTuple):
    """`target` is the manual's input or field, where the expression is just its name."""

    source: Input
    expression: str
    target: Input | None

    @property
    def may_be_missing(self) -> bool:
        """A default in the manual comes before the model's own treatment of a missing value."""
        target = self.target
        return bool(target and not target.required and (target.default is None or self.source.default is not None))


Bindings = Mapping[str, Binding]


def bound_model(model: Model, parts: Mapping[str, str], bindings: Bindings, each: str, extra: Iterable[Check]) -> Model:
    """`parts` gives the new names of the exported file's models, steps and tables."""
    terms = [_bound_term(term, parts, bindings) for term in model.terms]
    checks = [
        c.replace(of=_rewritten(c.of, parts, bindings), optional=c.optional and _may_be_missing(c.of, bindings))
        for c in model.checks
    ]
    offset = model.offset and _rewritten(model.offset, parts, bindings)
    exposures = [b.source.label for name, b in bindings.items() if model.offset.split(" + ")[0] == f"log({name})"]
    if exposures:  # a report needs this column where the manual quotes a fixed term
        source = model.source or Source()
        model = model.replace(source=source.replace(details={**source.details, "exposure": exposures[0]}))
    model = model.replace(
        forests=[_bound_forest(forest, parts, bindings) for forest in model.forests],
        networks=[_bound_network(network, parts, bindings) for network in model.networks],
    )
    return model.replace(name=parts[model.name], terms=terms, checks=(*checks, *extra), offset=offset, each=each)


def bound_step(step: Step, parts: Mapping[str, str], bindings: Bindings, each: str) -> Step:
    return step.replace(name=parts[step.name], formula=_rewritten(step.formula, parts, bindings), each=each)


def bound_table(table: Table, parts: Mapping[str, str], bindings: Bindings) -> Table:
    keys = tuple(key.replace(of=_rewritten(key.of or key.name, parts, bindings)) for key in table.keys)
    return table.replace(name=parts[table.name], keys=keys)


def input_checks(model: str, bindings: Iterable[Binding]) -> Iterator[Check]:
    """The exported inputs' `min`, `max` and `values`, where the manual's own inputs do not already hold to them."""
    for source, of, target in bindings:
        own = target or Input(name=of, type=source.type)
        check = Check(
            name=f"{model}.{source.name}",
            of=of,
            min=None if own.min is not None and source.min is not None and own.min >= source.min else source.min,
            max=None if own.max is not None and source.max is not None and own.max <= source.max else source.max,
            values=() if own.values and set(own.values) <= set(source.values) else source.values,
            optional=own.optional and own.default is None,
        )
        if check.ends or check.values:
            yield check


def _may_be_missing(expression: str, bindings: Bindings) -> bool:
    return any(bindings[name].may_be_missing for name in names(expression) & bindings.keys())


def _bound_term(term: Term, parts: Mapping[str, str], bindings: Bindings) -> Term:
    """An axis whose inputs can no longer be missing loses its coefficient for that."""
    axes = []
    for axis in term.axes:
        of = _rewritten(axis.of, parts, bindings)
        axes.append(axis.replace(of=of, missing=axis.missing if _may_be_missing(axis.of, bindings) else "error"))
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


def _bound_feature(feature: Feature, parts: Mapping[str, str], bindings: Bindings) -> Feature:
    optional = feature.optional and _may_be_missing(feature.of, bindings)
    return feature.replace(of=_rewritten(feature.of, parts, bindings), optional=optional)


def _bound_forest(forest: Forest, parts: Mapping[str, str], bindings: Bindings) -> Forest:
    return forest.replace(features=[_bound_feature(feature, parts, bindings) for feature in forest.features])


def _bound_network(network: Network, parts: Mapping[str, str], bindings: Bindings) -> Network:
    """A feature that can no longer be missing loses the weights for that."""
    features = [_bound_feature(feature, parts, bindings) for feature in network.features]
    kept = [i < new.size for old, new in zip(network.features, features, strict=True) for i in range(old.size)]
    first, *later = network.layers
    weights = np.reshape(first.weights, (len(kept), -1))[kept].ravel().tolist()
    return network.replace(features=features, layers=[first.replace(weights=weights), *later])


def _rewritten(expression: str, parts: Mapping[str, str], bindings: Bindings) -> str:
    class Calls(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            match node:
                case ast.Call(ast.Name("missing"), [ast.Name(name)]) if not bindings[name].may_be_missing:
                    return ast.Constant(False)
                case ast.Call(ast.Name(name)) if name in parts:
                    node.func = ast.Name(parts[name])
            return self.generic_visit(node)

    tree = parse(expression)
    if ast.dump(changed := Calls().visit(copy.deepcopy(tree))) != ast.dump(tree):
        expression = ast.unparse(changed)
    return rename(expression, {**parts, **{name: binding.expression for name, binding in bindings.items()}})
