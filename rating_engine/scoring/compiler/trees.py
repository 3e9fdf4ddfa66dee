"""Lowers a forest or a network: its features become columns, which one operation reads."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.forests import Splits
from rating_engine.plan.schema import Feature, Forest, Model, Network, Tree
from rating_engine.plan.summary import describe_feature_term
from rating_engine.results import Note
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.context import Read, Show
from rating_engine.scoring.compiler.formulas import Formulas
from rating_engine.scoring.compiler.graph import Graph, Node
from rating_engine.worksheet import Line


class _Feature:
    def __init__(self, formulas: Formulas, feature: Feature, term: str) -> None:
        context, self.graph, self.levels = formulas.context, formulas.context.graph, len(feature.levels)
        self.formula = context.analysis.formula(feature.of, formulas.each)
        self.value = formulas.lower(self.formula)
        self.shown = context.shown(context.as_written(self.formula), self.value)
        optional = context.analysis.optional_inputs(self.formula) if feature.optional else ()
        message = f"missing, so the rule for missing values of term {term} was used"
        self.notes = {
            formulas.inputs.absent[one.value]: Note("default", context.field_of(one), message) for one in optional
        }
        self.absent = reduce(lambda a, b: self.graph.add(op.MAXIMUM, a, b), self.notes) if self.notes else None
        self.level = None  # its position; a missing value comes after the last
        if feature.levels:
            site = context.site(self.formula, "unseen_level", f"is not a level of term {term}", feature.levels)
            position = formulas.position_among(self.formula, feature.levels)
            known = self.graph.pick(position, np.append(np.arange(self.levels), math.nan), site, self.value)
            self.level = self.unless_missing(known, self.levels)

    def unless_missing(self, node: Node, instead: float) -> Node:
        return self.graph.select(self.absent, self.graph.constant(instead), node) if self.absent else node


def lower_feature_term(
    formulas: Formulas, model: Model, term: Forest | Network
) -> tuple[Node, Sequence[Node], Callable[[Read, Show], Line]]:
    """The term's effect, and the nodes and the function that make its line of the worksheet."""
    context, graph = formulas.context, formulas.context.graph
    features = [_Feature(formulas, feature, term.name) for feature in term.features]
    site = None
    if isinstance(term, Forest):
        operation, columns = _forest(graph, term, features)
    else:
        operation, columns = _network(formulas, term, features)
        whole_term = Formula("term", "number", tuple(feature.formula for feature in features))
        site = context.plain_site(whole_term, "undefined", f"term {term.name} has no finite value")
    every = reduce(lambda earlier, column: graph.add(op.AFTER, earlier, column), columns)
    effect = graph.add(operation, every, *columns, site=site, tag=(model.name, term.name))
    notes = {absent: note for feature in features for absent, note in feature.notes.items()}
    for absent, note in notes.items():
        graph.note(note, absent, effect, 0, 0)
    shape = describe_feature_term(term)

    def write(read: Read, show: Show) -> Line:
        inputs = {
            one.shown.formula.text: "missing" if one.absent and read(one.absent) else show(one.shown)
            for one in features
        }
        made = dict.fromkeys(note.message for absent, note in notes.items() if read(absent))
        return Line("term", term.name, model.name, inputs=inputs, matched=shape, note="; ".join(made))

    return effect, [*notes, *(node for one in features for node in (*one.shown.nodes, one.absent) if node)], write


def _forest(graph: Graph, forest: Forest, features: Sequence[_Feature]) -> tuple[op.Operation, list[Node]]:
    """A number's code is how many of its thresholds it is above.

    One that may be missing has two columns, in which a missing value has the highest code and the lowest.
    """
    splits = Splits([tree if tree.features else _stump(tree) for tree in forest.trees])
    columns, ranks = np.zeros_like(splits.features), np.full_like(splits.features, -1)
    nodes, sizes, listed = list[Node](), list[int](), [np.column_stack([splits.level_splits, splits.levels])]
    order = np.argsort(splits.features.astype(np.int16), kind="stable")
    groups = np.split(order, np.searchsorted(splits.features[order], range(1, len(features))))
    for feature, own in zip(features, groups, strict=True):
        columns[own], missing_left = len(nodes), own[splits.missing_left[own]]
        if feature.level:
            nodes.append(feature.level)
            sizes.append(feature.levels + 1)
            listed.append(np.column_stack([missing_left, np.full_like(missing_left, feature.levels)]))
            continue
        thresholds, ranks[own] = np.unique(splits.thresholds[own], return_inverse=True)
        x = graph.add(op.Beside(thresholds), feature.value)
        code = graph.add(op.Search(np.nextafter(thresholds, math.inf)), x)
        nodes.append(feature.unless_missing(code, len(thresholds)))
        if feature.absent and len(missing_left):
            columns[missing_left] = len(nodes)
            nodes.append(feature.unless_missing(code, 0))
        sizes += [len(thresholds) + 1] * (len(nodes) - len(sizes))
    children = splits.joined_children()
    return op.Trees(np.array(sizes), splits.starts, columns, ranks, np.vstack(listed), children, splits.leaves), nodes


def _stump(tree: Tree) -> Tree:
    """A tree that is only a leaf, as a split with that leaf on both sides."""
    return Tree(features=(0,), thresholds=(0.0,), left=(1,), right=(2,), leaves=tree.leaves * 2)


def _network(formulas: Formulas, network: Network, features: Sequence[_Feature]) -> tuple[op.Operation, list[Node]]:
    nodes, sizes = list[Node](), list[int]()
    for declared, feature in zip(network.features, features, strict=True):
        if feature.level:
            nodes.append(feature.level)
        else:
            nodes += filter(None, [feature.unless_missing(formulas.as_double(feature.value), 0), feature.absent])
        sizes += [declared.size if feature.level else 0] * (len(nodes) - len(sizes))
    layers = [
        (np.append(layer.weights, layer.biases).reshape(-1, len(layer.biases)), str(layer.activation))
        for layer in network.layers
    ]
    return op.Dense(tuple(sizes), tuple(layers)), nodes
