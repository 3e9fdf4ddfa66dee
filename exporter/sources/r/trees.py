"""rpart's tree. A row that a split cannot place goes by its surrogates, then with the majority, or else stops there."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from exporter.errors import ExportError, Inexact, reading_term
from exporter.expressions import Expression, build, choose, literal, tidy
from exporter.recovery.trees import Column, FittedForest, FittedTree, fitted_forest
from exporter.sources.r.code import Code
from exporter.sources.r.variables import DesignColumn, Variables
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.schema import Feature

LEFT, STOP, RIGHT = -1, 0, 1  # as rpart codes them


class _Split(NamedTuple):
    column: DesignColumn
    optional: bool
    # For levels, the way that each goes: STOP if the node had no row of it. For a number, the way below the point.
    ways: list[int]
    point: float

    @property
    def feature(self) -> Feature:
        axis = self.column.axis
        return Feature(of=axis.of, levels=axis.levels.values if axis.levels else (), optional=self.optional)

    def levels_going(self, *ways: int) -> set[int]:
        return {place for place, way in enumerate(self.ways) if way in ways}


@dataclass
class _Nodes:
    """The arrays of a `FittedTree`. The first are rpart's own nodes, in its order."""

    values: list[float]
    splits: dict[int, tuple[int, int, int, float, bool]] = field(default_factory=dict)
    codes_left: dict[int, set[int]] = field(default_factory=dict)
    features: dict[Feature, int] = field(default_factory=dict)

    def split(
        self, node: int, feature: Feature, point: float, left: int, right: int, missing_left: bool = False
    ) -> None:
        self.splits[node] = left, right, self.number_of(feature), point, missing_left

    def number_of(self, feature: Feature) -> int:
        return self.features.setdefault(feature, len(self.features))

    def add(self, value: float = 0.0) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def tree(self) -> FittedTree:
        rows = [self.splits.get(node, (-1, -1, 0, 0.0, False)) for node in range(len(self.values))]
        left, right, columns, points, missing_left = zip(*rows, strict=True)
        return FittedTree(left, right, columns, points, self.values, missing_left, self.codes_left)


def read_tree(variables: Variables, described: dict[str, Any], reached: Callable[[pd.DataFrame], Any]) -> FittedForest:
    """`reached` gives the node at which R ends each row, counted from 1."""
    tree = described["tree"]
    if np.isinf(tree["values"]).any():
        raise ExportError(
            "a node of the tree has a rate of 0; refit with rpart's usual shrinkage, parms=list(shrink=1)"
        )
    splits, use_surrogates = _Splits(variables, described), int(tree["use_surrogates"][0])
    places = {int(number): node for node, number in enumerate(tree["numbers"])}
    nodes, ends = _Nodes(tree["values"].tolist()), np.arange(len(places))
    # With each node, the levels that can come to it.
    waiting: list[tuple[int, dict[Feature, set[int]]]] = [(1, {})]
    while waiting:
        number, possible = waiting.pop()
        if not tree["is_split"][node := places[number]]:
            continue
        left, right = places[2 * number], places[2 * number + 1]
        chain = _needed(splits.at(node, use_surrogates > 0), possible)
        majority = int(np.sign(tree["rows"][right] - tree["rows"][left])) if use_surrogates == 2 else STOP
        first = chain[0]
        for split in chain:
            nodes.number_of(split.feature)
        if len(chain) == 1 and (majority != STOP or _places_all(first, possible)):
            if first.feature.levels:
                nodes.codes_left[node] = first.levels_going(LEFT, *[STOP] * (majority == LEFT))
                nodes.split(node, first.feature, 0.0, left, right, majority == LEFT)
            else:
                below, above = (left, right) if first.ways[0] == LEFT else (right, left)
                nodes.split(node, first.feature, first.point, below, above, majority == first.ways[0])
        else:
            way = Feature(of=tidy(_way(variables, chain, majority)))
            if majority == STOP:
                ends[node] = nodes.add(nodes.values[node])
                nodes.split(rest := nodes.add(), way, 0.5, ends[node], right)
                right = rest
            nodes.split(node, way, -0.5, left, right)
        for child, side in ((2 * number, LEFT), (2 * number + 1, RIGHT)):
            going = first.levels_going(side, STOP)
            narrowed = {first.feature: going & possible.get(first.feature, going)} if first.feature.levels else {}
            waiting.append((child, possible | narrowed))
    columns = {number: Column(feature, range(len(feature.levels))) for feature, number in nodes.features.items()}
    return fitted_forest(
        [nodes.tree()], columns, lambda rows, _: ends[reached(rows) - 1], ties_go_left=False, name="tree"
    )


def _places_all(split: _Split, possible: dict[Feature, set[int]]) -> bool:
    unplaced = split.levels_going(STOP)
    return not split.optional and not unplaced & possible.get(split.feature, unplaced)


def _needed(splits: Any, possible: dict[Feature, set[int]]) -> list[_Split]:
    """Up to the first that places every row, so that no other surrogate becomes an input."""
    chain = []
    for split in splits:
        chain.append(split)
        if _places_all(split, possible):
            break
    return chain


def _way(variables: Variables, chain: list[_Split], last: int) -> Expression:
    """The way that the first split to place a row sends it."""
    way = literal(last)
    for split in reversed(chain):
        axis = split.column.axis
        present = [build("not", build("missing", name)) for name in sorted(names(axis.of)) if split.optional]
        if axis.levels:
            tests = [(variables.among(axis, own), side) for side in (LEFT, RIGHT) if (own := split.levels_going(side))]
        else:
            tests = [(build(sign, axis.of, split.point), split.ways[0] * side) for sign, side in (("<", 1), (">=", -1))]
        for test, side in reversed(tests):
            way = choose(build("and", *present, test), side, way)
    return way


class _Splits:
    """rpart lists each node's own split, then its rivals, then its surrogates."""

    def __init__(self, variables: Variables, described: dict[str, Any]) -> None:
        self._variables, self._described, self._tree = variables, described, described["tree"]
        tree, self._reads = self._tree, described["reads"]
        self._starts = np.cumsum([0, *(tree["is_split"] + tree["rivals"] + tree["surrogates"])])
        self._columns: dict[int, tuple[DesignColumn, bool]] = {}
        # A split counts the node's rows that had a value for it.
        self._incomplete = {
            int(self._reads[row])
            for node in np.flatnonzero(tree["is_split"])
            for row in range(self._starts[node], self._starts[node] + 1 + tree["rivals"][node])
            if tree["counts"][row] < tree["rows"][node]
        }

    def at(self, node: int, with_surrogates: bool) -> Any:
        yield self._split(self._starts[node])
        if with_surrogates:
            yield from map(
                self._split, range(self._starts[node] + 1 + self._tree["rivals"][node], self._starts[node + 1])
            )

    def _split(self, row: int) -> _Split:
        if (number := int(self._reads[row])) not in self._columns:
            self._columns[number] = self._column(number)
        column, optional = self._columns[number]
        kind, point = int(self._tree["kinds"][row]), float(self._tree["points"][row])
        if not column.axis.levels:
            ways = [kind]
        elif abs(kind) == 1:  # a dummy that caret made
            ways = np.where(column.values < point, kind, -kind).tolist()
        else:
            ways = self._tree["directions"][int(point) - 1][column.values.astype(int)].tolist()
        return _Split(column, optional, ways, point)

    def _column(self, number: int) -> tuple[DesignColumn, bool]:
        """And whether it may be missing: only if it was in fitting, or is in the data."""
        variables, inputs, optional = self._variables, self._variables.inputs, False
        if self._described["on_design"][0]:
            (column,) = variables.design_columns(self._described, [number])
        else:
            variable = self._described["variables"][number - 1]
            code = Code.read(variable["code"])
            with reading_term(variable["name"][0]):
                if levels := variable["levels"]:
                    axis, labels = variables.categories(code, levels)
                    column = DesignColumn(axis, np.array([levels.index(label) for label in labels], dtype=float))
                else:
                    column = DesignColumn.of_number(variables.of(code))
            optional = number in self._incomplete or bool(code.column and inputs.data[code.column].isna().any())
            for name in code.columns if optional else ():
                inputs.declare(name, optional=True)
        with reading_term(column.axis.of):
            if column.axis.bins or column.axis.missing == "coefficient":
                raise Inexact("the tree splits on bands or an NA level that the formula makes")
        return column, optional
