"""Proves that the engine takes every row to the library's own leaves: the data's, and made-up ones at each split.

The leaves are given random whole numbers that add up exactly. A row's sum is then the library's only if every leaf is.
"""

import random
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

import rating_engine
from exporter.errors import ExportError
from exporter.recovery.inputs import Inputs, narrow_type
from exporter.recovery.terms import Floats
from exporter.recovery.trees import FittedForest
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Feature, Forest, Model, Tree
from rating_engine.plan.wording import counted

Policy = dict[str, Any]
MAX_SPLITS_TRIED = 300_000  # beyond this, each tree has an equal share of them
_LEVELS_TRIED = 32  # on each side of a split
_ROUNDED_SPLITS_TRIED = 2_000
_TREES_AT_ONCE = 100
_LEAVES_AT_ONCE = 10_000_000


def prove_leaves(plan: Plan, fitted: FittedForest, inputs: Inputs, library: str) -> str:
    """Says what was compared. The plan's first model holds the forest."""
    forest, data = fitted.forest, inputs.widened()
    priced = _Tagged(plan, fitted, inputs, range(len(forest.trees))).compare(data, library, "row {} of the data")
    if not priced.any():
        return "none, as the plan refuses every row"
    book = inputs.for_engine(data[priced].iloc[:: int(priced.sum()) // 20_000 + 1])
    tried = [own[:0] if index in fitted.rounded else own for index, own in enumerate(thresholds_of(forest))]
    dials = [_Dial(plan, feature, own, book) for feature, own in zip(forest.features, tried, strict=True)]
    chance, made = random.Random(0), 0
    starts = book.iloc[:: len(book) // 500 + 1].astype(object).where(lambda rows: rows.notna(), None).to_dict("records")
    total = sum(len(tree.features) for tree in forest.trees)
    share = total if total <= MAX_SPLITS_TRIED else MAX_SPLITS_TRIED // len(forest.trees)
    for first in range(0, len(forest.trees), _TREES_AT_ONCE):
        some = range(first, min(first + _TREES_AT_ONCE, len(forest.trees)))
        policies = [
            policy
            for number in some
            for policy in _at_splits(forest.trees[number], dials, chance.choice(starts), share, chance)
        ]
        if policies:
            frame = inputs.for_library(policies)
            made += int(_Tagged(plan, fitted, inputs, some).compare(frame, library, "a made-up policy").sum())
    if fitted.rounded and len(frame := _beside_splits(plan, fitted, inputs, data[priced], chance)):
        made += int(
            _Tagged(plan, fitted, inputs, range(len(forest.trees))).compare(frame, library, "a made-up policy").sum()
        )
    return f"{counted(int(priced.sum()), 'row')} of the data and {made:,} made up at the splits"


class _Tagged:
    def __init__(self, plan: Plan, fitted: FittedForest, inputs: Inputs, some: range) -> None:
        self._plan, self._fitted, self._inputs, self._some = plan, fitted, inputs, some
        trees = fitted.forest.trees[some.start : some.stop]
        self._starts = np.cumsum([0, *(len(tree.leaves) for tree in trees)])
        self._tags = np.random.default_rng(0).integers(2**53 // len(trees), size=self._starts[-1]).astype(float)
        tagged = [
            tree.model_copy(update={"leaves": tuple(tags.tolist())})
            for tree, tags in zip(trees, np.split(self._tags, self._starts[1:-1]), strict=True)
        ]
        self._engine = _engine(plan, forests=(fitted.forest.replace(trees=tagged),))

    def compare(self, frame: pd.DataFrame, library: str, place: str) -> Any:
        """Gives which rows the plan prices."""
        sums = _scores(self._engine, self._inputs.for_engine(frame))
        rows, step = np.flatnonzero(~np.isnan(sums)), _LEAVES_AT_ONCE // len(self._some)
        for start in range(0, len(rows), step):
            own = rows[start : start + step]
            leaves = self._fitted.leaves(frame.iloc[own], self._some)
            if len(wrong := own[self._tags[self._starts[:-1] + leaves].sum(axis=1) != sums[own]]):
                raise ExportError(
                    f"the export does not match {library}: {place.format(frame.index[wrong[0]])} reaches another "
                    f"leaf in {self._tree_at_fault(frame.iloc[wrong[:1]])}"
                )
        return ~np.isnan(sums)

    def _tree_at_fault(self, row: pd.DataFrame) -> str:
        some = self._some
        while len(some) > 1:
            half = some[: len(some) // 2]
            some = some[len(half) :] if _Tagged(self._plan, self._fitted, self._inputs, half)._agrees(row) else half
        return f"tree {some[0]}"

    def _agrees(self, row: pd.DataFrame) -> bool:
        expected = self._tags[self._starts[:-1] + self._fitted.leaves(row, self._some)].sum()
        return bool(expected == _scores(self._engine, self._inputs.for_engine(row))[0])


def _engine(plan: Plan, **parts: Any) -> rating_engine.Engine:
    """For the plan with only these parts in place of its first model."""
    model = Model(name=plan.models[0].name, link="identity", **parts)
    return rating_engine.load(plan.replace(models=(model, *plan.models[1:]), outputs=(model.name,)), verify=False)


def _scores(engine: rating_engine.Engine, book: pd.DataFrame) -> Floats:
    return np.asarray(engine.score(book)[engine.plan.models[0].name], dtype=float)


def thresholds_of(forest: Forest) -> list[Floats]:
    """Each feature's, distinct and in order."""
    found: list[set[float]] = [set() for _ in forest.features]
    for tree in forest.trees:
        for feature, threshold in zip(tree.features, tree.thresholds, strict=True):
            found[feature].add(threshold)
    return [np.array(sorted(own)) for own in found]


class _Dial:
    """The values of a feature's one input that send a policy to each side of a split. With more, there are none."""

    def __init__(self, plan: Plan, feature: Feature, thresholds: Floats, book: pd.DataFrame) -> None:
        analysis, self._feature = check_plan(plan), feature
        self.label, self._beside, self._options = "", dict[float, tuple[float, float]](), dict[Any, float]()
        if len(read := analysis.inputs_of(feature.of)) != 1:
            return
        declared = analysis.space.inputs[read[0]].input
        self.label, bare = declared.label, feature.of == declared.name
        if feature.levels:
            self._options = {level: index for index, level in enumerate(feature.levels)} if bare else {}
        elif bare and declared.type == "number":
            usual = thresholds[np.abs(thresholds) < 1e38]  # libraries refuse what float32 cannot hold
            self._beside = {x: (x, np.nextafter(x, np.inf).item()) for x in usual.tolist()}
        else:
            engine, seen = _engine(plan, offset=feature.of), book[self.label].dropna().drop_duplicates()

            def at(values: Any) -> Floats:
                rows = book.iloc[np.zeros(len(values), int)].reset_index(drop=True)
                return _scores(engine, rows.assign(**{self.label: np.asarray(values)}))

            if declared.type == "number":
                self._beside = _crossings(at, seen.to_numpy(float), thresholds) if len(seen) else {}
            else:
                self._options = dict(zip(seen.tolist(), at(seen).tolist(), strict=True))

    def sides(self, threshold: float, levels: set[int], missing_left: bool, barred: set[Any]) -> list[list[Any]]:
        """The values for the left and for the right, less those that a split above has sent elsewhere."""
        sides: list[list[Any]] = [[x] for x in self._beside.get(threshold, ())] or [[], []]
        for option, value in self._options.items():
            if option not in barred:
                sides[not (value in levels if self._feature.levels else value <= threshold)].append(option)
        if self.label and self._feature.optional and None not in barred:
            sides[not missing_left].append(None)
        return sides


def _crossings(at: Any, seen: Floats, thresholds: Floats) -> dict[float, tuple[float, float]]:
    """Neighbouring floats on either side of each threshold, by halving from the nearest values in the data."""
    values = at(seen)
    order = np.argsort(values)[: int((~np.isnan(values)).sum())]
    above = np.searchsorted(values[order], thresholds, "right")
    within = (above > 0) & (above < len(order))
    left, right, thresholds = seen[order][above[within] - 1], seen[order][above[within]], thresholds[within]
    for _ in range(80 if len(thresholds) else 0):
        middle = left / 2 + right / 2
        goes_left = at(middle) <= thresholds
        left, right = np.where(goes_left, middle, left), np.where(goes_left, right, middle)
    return dict(zip(thresholds.tolist(), zip(left.tolist(), right.tolist(), strict=True), strict=True))


def _at_splits(tree: Tree, dials: list[_Dial], start: Policy, most: int, chance: random.Random) -> Iterator[Policy]:
    """A policy that comes to a split is moved to each side of it, and those two go on to its children."""
    ends, missing_left = [0, *accumulate(tree.level_counts or [0] * len(tree.features))], set(tree.missing_left)
    waiting: list[tuple[int, Policy, dict[str, set[Any]]]] = [(0, start, {})]
    for _ in range(min(most, len(tree.features))):
        place = chance.randrange(len(waiting))
        waiting[place], waiting[-1] = waiting[-1], waiting[place]
        split, policy, barred = waiting.pop()
        dial, levels = dials[tree.features[split]], set(tree.levels[ends[split] : ends[split + 1]])
        earlier = barred.get(dial.label, set())
        left, right = dial.sides(tree.thresholds[split], levels, split in missing_left, earlier)
        for child, values, others in ((tree.left[split], left, right), (tree.right[split], right, left)):
            tried = values if len(values) <= _LEVELS_TRIED else chance.sample(values, _LEVELS_TRIED)
            moved = [policy | {dial.label: value} for value in tried]
            yield from moved
            if child < len(tree.features):
                waiting.append((child, moved[0] if moved else policy, barred | {dial.label: earlier | set(others)}))


def _beside_splits(
    plan: Plan, fitted: FittedForest, inputs: Inputs, data: pd.DataFrame, chance: random.Random
) -> pd.DataFrame:
    """Rows just clear of each side of the splits on sums, such as components, that no one input can be set for.

    Each lies on the line between two rows of the data that the split parts.
    """
    forest, data = fitted.forest, data.iloc[:: len(data) // 5_000 + 1]
    numbers = {one.label for one in plan.inputs if one.type == "number" and not one.values}
    moving = [name for name in data.columns if str(name) in numbers and not narrow_type(inputs.data[name])]
    pairs = _parted_rows(fitted, data, chance)
    engines = {index: _engine(plan, offset=forest.features[index].of) for index in fitted.rounded}
    made = []
    for index, own in pairs.groupby("feature") if moving else ():
        rows = data.iloc[np.tile(own["left"], 2)].reset_index(drop=True)
        start, end = (
            data[moving].iloc[np.tile(own[side], 2)].to_numpy(float, na_value=np.nan) for side in ("left", "right")
        )
        wanted = np.concatenate([own["threshold"] + side * 2 * fitted.rounded[index] for side in (-1, 1)])
        book, low, high = inputs.for_engine(rows), np.zeros(len(rows)), np.ones(len(rows))
        for _ in range(36):
            middle = (low + high) / 2
            values = start + middle[:, None] * (end - start)
            book[list(map(str, moving))] = values
            is_below = _scores(engines[index], book) <= wanted
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        rows[moving] = values
        made.append(rows[(low > 0) & (high < 1)])
    if not made:
        return data.iloc[:0]
    frame = pd.concat(made, ignore_index=True)
    book, thresholds, is_clear = inputs.for_engine(frame), thresholds_of(forest), np.ones(len(frame), bool)
    for index, margin in fitted.rounded.items():
        at = _scores(engines[index], book)
        is_clear &= np.searchsorted(thresholds[index], at - margin) == np.searchsorted(thresholds[index], at + margin)
    return frame[is_clear]


def _parted_rows(fitted: FittedForest, data: pd.DataFrame, chance: random.Random) -> pd.DataFrame:
    """For some of the splits on rounded features, a row that the library sends left and one that it sends right."""
    found: list[tuple[int, float, int, int]] = []
    trees = fitted.forest.trees
    for number in chance.sample(range(len(trees)), len(trees)):
        tree = trees[number]
        leaves = fitted.leaves(data, range(number, number + 1))[:, 0]
        reaching = {leaf + len(tree.features): row for row, leaf in enumerate(leaves.tolist())}
        for split in reversed(range(len(tree.features))):  # children come after their parent
            if rows := [reaching[child] for child in (tree.left[split], tree.right[split]) if child in reaching]:
                reaching[split] = chance.choice(rows)
            if len(rows) == 2 and tree.features[split] in fitted.rounded:
                found.append((tree.features[split], tree.thresholds[split], rows[0], rows[1]))
        if len(found) >= _ROUNDED_SPLITS_TRIED:
            break
    return pd.DataFrame(found[-_ROUNDED_SPLITS_TRIED:], columns=["feature", "threshold", "left", "right"])
