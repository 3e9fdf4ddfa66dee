"""The core for trees, on a made-up library that narrows to float32, sends ties right and adds in float32."""

import dataclasses
import math

import numpy as np
import pandas as pd
import pytest

import rating_engine
from exporter.errors import ExportError
from exporter.recovery.finishing import finish
from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import Inputs
from exporter.recovery.trees import Column, FittedTree, fitted_forest
from rating_engine.plan.schema import Feature, Source

CHANCE = np.random.default_rng(0)
DATA = pd.DataFrame({"age": CHANCE.uniform(18, 80, 400), "fuel": CHANCE.choice(["Diesel", "Gas", "Petrol"], 400)})
LEFT = np.array([1, 3, 5, -1, -1, -1, -1])


def matrix(frame):
    return np.column_stack([frame.age, (frame.age - 40) / 7, frame.fuel == "Gas"]).astype(np.float32)


def made_up_tree(chance):
    columns = chance.integers(3, size=7)
    thresholds = np.where(columns == 2, 1, matrix(DATA)[chance.integers(len(DATA), size=7), columns])
    return FittedTree(LEFT, LEFT + 1, columns, thresholds, chance.normal(0, 0.05, 7).astype(np.float32))


def described(trees, **rules):
    def reached(frame, some):
        rows, ends = matrix(frame), []
        for tree in trees[some.start : some.stop]:
            nodes = np.zeros(len(rows), int)
            for _ in range(2):
                nodes = LEFT[nodes] + (rows[np.arange(len(rows)), tree.columns[nodes]] >= tree.thresholds[nodes])
            ends.append(nodes)
        return np.column_stack(ends)

    def predict(frame, _):
        total = np.full(len(frame), -2, np.float32)
        for tree, nodes in zip(trees, reached(frame, range(len(trees))).T, strict=True):
            total += tree.values[nodes]
        return np.exp(total)

    inputs = Inputs(DATA)
    inputs.declare("fuel", values=inputs.levels("fuel", ["Diesel", "Gas", "Petrol"]).levels.values)
    texts = [inputs.number("age"), "(age - 40) / 7", "fuel == 'Gas'"]
    columns = {index: Column(Feature(of=text), narrowed_to=np.float32) for index, text in enumerate(texts)}
    forest = fitted_forest(trees, columns, reached, **{"ties_go_left": False, "adds_in_float32": True} | rules)
    return Fitted(inputs, "log", -2.0, (), predict, Source(library="made up"), forests=[forest])


def export(fitted):
    return finish(fitted, name="model", exposure=None, quiet=True)


def test_it_exports_to_the_librarys_own_rounding_which_the_plan_records():
    fitted = described([made_up_tree(np.random.default_rng(seed)) for seed in range(120)])
    plan = export(fitted)
    (forest,) = plan.models[0].forests
    assert 1e-6 < forest.tolerance < 1e-5
    rows = DATA.assign(age=DATA.age.round(1))
    np.testing.assert_allclose(rating_engine.load(plan).score(rows)["model"], fitted.predict(rows, 0), forest.tolerance)


@pytest.mark.parametrize(
    ("rules", "named"),
    [({"ties_go_left": True}, "reaches another leaf"), ({"adds_in_float32": False}, "the plan gives")],
)
def test_a_source_that_misstates_its_library_fails(rules, named):
    with pytest.raises(ExportError, match=named):
        export(described([made_up_tree(np.random.default_rng(seed)) for seed in range(5)], **rules))


def test_a_threshold_on_an_expression_is_tried_at_the_floats_where_it_is_crossed():
    tree = dataclasses.replace(made_up_tree(CHANCE), columns=np.ones(7, int), thresholds=np.float32([1, 0.3, 2.1] * 3))
    fitted = described([tree])
    (own,) = fitted.forests
    (exact,) = own.forest.trees
    moved = exact.replace(thresholds=[exact.thresholds[0], exact.thresholds[1] + 2e-15, exact.thresholds[2]])
    with pytest.raises(ExportError, match="reaches another leaf in tree 0"):
        export(dataclasses.replace(fitted, forests=[own._replace(forest=own.forest.replace(trees=[moved]))]))


@pytest.mark.parametrize("ties_go_left", [True, False])
@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_a_moved_threshold_is_the_last_double_that_goes_left(kind, ties_go_left):
    chance, limits = np.random.default_rng(1), np.finfo(kind)
    given = chance.normal(size=300) * 10.0 ** chance.integers(-8, 4, 300)
    given = [*given, *given.astype(kind), 0.0, limits.max, limits.min, limits.smallest_subnormal, 1e300, -1e300]
    trees = [FittedTree([1, -1, -1], [2, -1, -1], [0] * 3, [float(x)] * 3, [0] * 3) for x in given]
    made = fitted_forest(trees, {0: Column(Feature(of="x"), narrowed_to=kind)}, None, ties_go_left=ties_go_left)
    for threshold, tree in zip(map(float, given), made.forest.trees, strict=True):
        with np.errstate(over="ignore"):
            last, after = (float(kind(x)) for x in (tree.thresholds[0], math.nextafter(tree.thresholds[0], math.inf)))
        assert last <= threshold < after if ties_go_left else last < threshold <= after


@pytest.mark.parametrize(
    ("left", "right", "named"),
    [
        ([1, 0, -1], [2, 2, -1], "cycle"),
        ([1, -1, -1], [3, -1, -1], "not in the tree"),
        ([*range(1, 1002), *[-1] * 1002], [*range(1002, 2003), *[-1] * 1002], "deeper than the limit"),
    ],
)
def test_what_is_not_a_tree_is_refused(left, right, named):
    zeros = np.zeros(len(left))
    with pytest.raises(ExportError, match=f"tree 0 cannot be exported: .*{named}"):
        fitted_forest([FittedTree(left, right, zeros, zeros, zeros)], {0: Column(Feature(of="x"))}, None)
