import re
from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.metrics import mean_poisson_deviance

import exporter
from exporter import Coordinates, ExportError, Neighbours
from exporter.shaping import partitions
from tests.exporter.shaping.plans import (
    area_book,
    book,
    flat_plan,
    grid_areas,
    grid_neighbours,
    motor_plan,
    plan_of,
    predict,
    term,
    term_of,
)

AREAS = grid_areas(12)


@cache
def territory():
    data = area_book(AREAS[3:], 8000)
    return exporter.credibility(flat_plan(0.2), "zip", data, actual="n", complement=Coordinates(AREAS)), data


def loss(values, weights, groups):
    means = np.bincount(groups, weights * values)[groups] / np.bincount(groups, weights)[groups]
    return mean_poisson_deviance(values, means, sample_weight=weights)


@pytest.mark.parametrize("seed", range(3))
def test_no_other_grouping_loses_less(seed):
    random = np.random.default_rng(seed)
    values, weights = random.gamma(4, 0.25, 6), random.gamma(1, 1, 6)
    runs = (np.searchsorted(cuts, np.arange(6), side="right") for cuts in combinations(range(1, 6), 2))
    found = partitions.in_order(values, weights, [3])[3]
    assert loss(values, weights, found) == pytest.approx(min(loss(values, weights, each) for each in runs))
    values.sort()
    every = (np.array((0, *groups)) for groups in product(range(3), repeat=5))
    found = partitions.in_order(values, weights, [3])[3]
    assert loss(values, weights, found) == pytest.approx(min(loss(values, weights, each) for each in every))


def test_zones_keep_their_totals_and_the_history_gives_their_deviance():
    (plan, data), holdout = territory(), area_book(AREAS, 5000, seed=1)
    zoned = exporter.cluster_levels(plan, "zip", 5, data, holdout=holdout, actual="n")
    zones = exporter.zones(zoned, "zip").to_pandas().set_index("level")["zone"]
    assert sorted(set(zones)) == [1, 2, 3, 4, 5] and len(zones) == len(AREAS) + 1
    totals = [np.bincount(data["zip"].map(zones), predict(each, data)) for each in (plan, zoned)]
    np.testing.assert_allclose(*totals, rtol=1e-7)
    before, after = (
        len(holdout) * mean_poisson_deviance(holdout["n"], predict(each, holdout)) for each in (plan, zoned)
    )
    assert f"{after:,.2f} with 5 groups; {before:,.2f} unclustered" in zoned.history[-1].description
    with pytest.raises(ExportError, match="selected by hand"):
        exporter.credibility(zoned, "zip", data, actual="n")


def test_the_holdout_turns_down_groups_that_fit_noise():
    classes = pd.DataFrame({"zip": [f"C{at}" for at in range(80)], "truth": np.repeat([0.5, 2.0], 40)})
    data, holdout = area_book(classes, 8000, rate=1), area_book(classes, 20_000, seed=1, rate=1)
    raw = exporter.credibility(flat_plan(1), "zip", data, actual="n", k=0)
    chosen = exporter.cluster_levels(raw, "zip", [1, 2, 10, 40], data, holdout=holdout, actual="n")
    assert exporter.zones(chosen, "zip").sort("relativity")["zone"].max() == 2


@pytest.mark.parametrize("kind", ["coordinates", "neighbours"])
def test_contiguous_zones_are_in_one_piece(kind):
    plan, data = territory()
    source = Coordinates(AREAS) if kind == "coordinates" else Neighbours(grid_neighbours(AREAS))
    zones = dict(exporter.zones(exporter.cluster_levels(plan, "zip", 9, data, contiguous=source), "zip")[:, :2].rows())
    grid = AREAS["zip"].map(zones).to_numpy().reshape(12, 12)
    corners = np.ones((3, 3)) if kind == "coordinates" else None
    assert [ndimage.label(grid == zone, corners)[1] for zone in range(1, 10)] == [1] * 9


def test_an_island_takes_no_zone_to_itself():
    plan = plan_of({"zip": "text"}, term("zip", np.log([1, 1.1, 2, 2.1, 2.05]), levels={"values": list("abcde")}))
    chain = Neighbours({"a": ["b"], "b": ["x"], "x": ["c"], "c": ["d"], "e": []})
    zoned = exporter.cluster_levels(plan, "zip", 2, pd.DataFrame({"zip": list("abcde")}), contiguous=chain)
    assert exporter.zones(zoned, "zip")["relativity"].to_list() == pytest.approx([1.05, 1.05, 2.05, 2.05, 2.05])


def test_bins_join_only_their_neighbours():
    zones = exporter.zones(exporter.cluster_levels(motor_plan(), "age", 5, book()), "age")["zone"].to_numpy()
    assert np.count_nonzero(np.diff(zones)) == 4 and len(set(zones)) == 5


def test_a_level_without_claims_gets_no_group_to_itself_and_a_blank_stays_refused():
    marks = {"without_claims": [0], "blanks": [4]}
    levels = term("zip", [-20, 0, 0.1, 0.7, 0], levels={"values": list("abcde")}, extra=marks)
    plan = plan_of({"zip": "text"}, levels, format_version=2)
    found = term_of(exporter.cluster_levels(plan, "zip", 3, pd.DataFrame({"zip": list("abbbcd")})), "zip")
    assert np.exp(found.coefficients[:4]) == pytest.approx([0.75, 0.75, np.exp(0.1), np.exp(0.7)])
    assert (found.blanks, found.without_claims) == ((4,), ())


def test_a_level_and_its_mapped_parent_are_clustered_as_one():
    data, halves = territory()[1], dict(zip(AREAS["zip"], AREAS["lat"] < 42.5, strict=True))
    plan = exporter.credibility(flat_plan(0.2), "zip", data, actual="n", complement=halves)
    areas = AREAS.assign(exposure=1.0)
    whole = dict(exporter.zones(plan, "zip").select("level", "relativity").rows())
    np.testing.assert_allclose(0.2 * areas["zip"].map(whole), predict(plan, areas))
    zoned = exporter.cluster_levels(plan, "zip", 4, data)
    assert len(np.unique(predict(zoned, areas))) == 4
    assert predict(zoned, data).sum() == pytest.approx(predict(plan, data).sum())


@pytest.mark.parametrize(
    ("name", "groups", "options", "message"),
    [
        ("region", 0, {}, "whole number from 1"),
        ("region", 2.5, {}, "whole number from 1"),
        ("region", 6, {}, "5 different relativities with experience, too few for 6"),
        ("region", [2, 3], {}, "give both a holdout and its column"),
        ("region", 2, {"holdout": book(), "actual": "claim_count"}, "the holdout is the data itself"),
        ("mileage", 2, {}, "levels or bins of one variable"),
    ],
)
def test_refusals(name, groups, options, message):
    with pytest.raises(ExportError, match=re.escape(message)):
        exporter.cluster_levels(motor_plan(), name, groups, book(), **options)
