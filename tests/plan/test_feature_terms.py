"""A damaged forest or network is refused, with its place, before anything is compiled."""

from copy import deepcopy

import pytest

from rating_engine.plan.plans import parse_plan
from rating_engine.plan.summary import summary_text
from tests.plan.documents import faults_of, newest_document

TREE, FOREST, NETWORK = "forests[0].trees[0]", "forests[0]", "networks[0]"


def with_changes(place, **changes):
    document = deepcopy(newest_document())
    (forest,), (network,) = (document["models"][0][kind] for kind in ("forests", "networks"))
    {TREE: forest["trees"][0], FOREST: forest, NETWORK: network}[place].update(changes)
    return document


def chain(depth):
    """A tree with a leaf to the right of every split."""
    return {
        "features": [0] * depth,
        "thresholds": [1.0] * depth,
        "left": list(range(1, depth + 1)),
        "right": list(range(depth + 1, 2 * depth + 1)),
        "leaves": [0.0] * (depth + 1),
    }


@pytest.mark.parametrize(
    ("place", "changes", "field", "cause"),
    [
        (TREE, {"left": [1, 0]}, "left[1]", "no cycle"),
        (TREE, {"right": [4, 1]}, "right[1]", "no cycle"),
        (TREE, {"right": [5, 3]}, "right[0]", "past the tree's last node"),
        (TREE, {"right": [3, 3]}, "right[0]", "a child more than once"),
        (TREE, {"features": [0, 2]}, "features[1]", "past the forest's last feature"),
        (TREE, {"leaves": [1, 2]}, "leaves", "needs 3"),
        (TREE, {"leaves": [1, 2, 1e101]}, "leaves", "limit"),
        (TREE, {"leaves": [1, 2, float("nan")]}, "leaves[2]", "finite"),
        (TREE, {"left": [1, -1]}, "left[1]", "0"),
        (TREE, {"thresholds": [1, 2]}, "thresholds[1]", "must be 0"),
        (TREE, {"missing_left": [2]}, "missing_left", "2 splits"),
        (TREE, {"levels": [2]}, "level_counts[1]", "does not have"),
        (TREE, {"level_counts": [1, 0]}, "level_counts[0]", "does not have"),
        (TREE, {"level_counts": [0, 2**31 - 1]}, "levels", "add to 2,147,483,647"),
        (FOREST, {"trees": []}, "trees", "at least one"),
        (FOREST, {"trees": [chain(1), chain(1001)]}, "trees[1].features[1000]", "1,000 deep"),
        (FOREST, {"features": [{"of": "mileage"}] * 2001}, "features", "2,000"),
        (
            FOREST,
            {"features": [{"of": "region"}], "trees": [chain(1)]},
            "features[0].of",
            "text",
        ),
        (NETWORK, {"name": "trees"}, "name", "another term"),
        (NETWORK, {"layers": []}, "layers", "1 to 32"),
        (NETWORK, {"layers": [{"weights": [1], "biases": [0]}]}, "layers[0].weights", "need 2"),
        (NETWORK, {"layers": [{"weights": [1] * 4, "biases": [0, 0]}]}, "layers[0].biases", "one unit"),
    ],
)
def test_each_kind_of_damage_is_one_fault(place, changes, field, cause):
    (fault,) = faults_of(with_changes(place, **changes))
    assert fault.path == f"models[0].{place}.{field}"
    assert cause in fault.message


def test_the_limits_themselves_are_allowed_and_a_plan_has_one_for_all_its_trees():
    assert "1 tree of up to 1,001 leaves" in summary_text(parse_plan(with_changes(FOREST, trees=[chain(1000)])))
    (fault,) = faults_of(with_changes(FOREST, trees=[{"leaves": [0]}] * 100_001))
    assert "100,001 trees" in fault.message


def test_version_1_cannot_hold_them():
    paths = {fault.path for fault in faults_of(newest_document() | {"format_version": 1})}
    assert {"models[0].forests", "models[0].networks"} <= paths
