from random import Random

import numpy as np
import pyarrow as pa
import pytest

import rating_engine
from exporter.analysis.limits import LimitCosts, find_limits, without_limits
from exporter.analysis.plans import Pricer, prices
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import parse_plan
from tests.exporter.shaping.plans import plan_of, term
from tests.parity.random_plans import random_plan, random_policy

RANDOM = np.random.default_rng(3)
X, PRIOR = RANDOM.uniform(10, 200, (2, 400)).round(2)
ZONE, AGE = RANDOM.choice(["A", "B"], 400), RANDOM.integers(0, 12, 400)
POLICIES = pa.table({"x": X, "prior": PRIOR, "zone": ZONE, "age": AGE})
RATED, LEAST = X * np.where(ZONE == "A", 2, 3), np.where(ZONE == "A", 100, 150)


def manual(premium, **steps):
    zones = [{"name": "zone", "type": "text", "cells": ["A", "B"]}]
    ages = [{"name": "years", "type": "integer", "of": "min(age, 2)", "cells": ["0", "1", "2"]}]
    kinds = {"x": "number", "prior": "number", "zone": "text", "age": "integer"}
    steps = {"rated": "x * rate", **steps, "premium": premium}
    return parse_plan(
        {
            "format_version": 1,
            "name": "manual",
            "inputs": [{"name": name, "type": kind} for name, kind in kinds.items()],
            "tables": [
                {"name": "rate", "keys": zones, "columns": [{"name": "rate", "numbers": [2, 3]}]},
                {"name": "least", "keys": zones, "columns": [{"name": "least", "numbers": [100, 150]}]},
                {"name": "wear", "keys": ages, "columns": [{"name": "wear", "numbers": [1, 1.1, 1.2]}]},
            ],
            "steps": [{"name": name, "formula": formula} for name, formula in steps.items()],
        }
    )


def limit_costs(plan, output, policies):
    totals = LimitCosts(plan, output)
    totals.add(policies, prices(rating_engine.load(plan, verify=False).score_book(policies).frame, output))
    return totals.costs


def figures(plan, policies=POLICIES, output="premium"):
    return [(c.limit.kind, c.policies, c.cost) for c in limit_costs(plan, output, policies)]


def expected(kind, bound):
    gaps = (bound - RATED)[bound > RATED if kind == "minimum" else bound < RATED]
    return kind, len(gaps), pytest.approx(gaps.sum())


@pytest.mark.parametrize(
    ("premium", "limits"),
    [
        ("max(rated, 120) + 25", [("minimum", 120)]),
        ("max(120, rated)", [("minimum", 120)]),
        ("max(least, rated)", [("minimum", LEAST)]),
        ("min(1.5 * prior, rated)", [("cap", 1.5 * PRIOR)]),
        ("120 if rated < 120 else rated", [("minimum", 120)]),
        ("rated if 400 >= rated else 400", [("cap", 400)]),
        ("120 if rated < 120 else 400 if rated > 400 else rated", [("minimum", 120), ("cap", 400)]),
        ("clip(rated, high=400, low=least)", [("minimum", LEAST), ("cap", 400)]),
        ("min(max(rated, 120), 400)", [("cap", 400), ("minimum", 120)]),
        ("rated + max(120 - rated, 0)", [("minimum", 120)]),
        ("rated + (120 - rated if rated < 120 else 0)", [("minimum", 120)]),
        ("rated + 15 * max(age - 2, 0) + max(x - 100, 0)", []),
        ('rated + 9 * max(zone == "A", age > 3)', []),
        ("rated * (2 if rated < 120 else 1)", []),
    ],
)
def test_each_way_of_writing_a_limit(premium, limits):
    assert figures(manual(premium)) == [expected(*limit) for limit in limits]


def test_a_floor_of_zero_on_a_factor_is_not_a_shortfall():
    plan = manual("rated * max(1 - credit, 0)", credit="prior / 100")
    assert figures(plan) == [("minimum", (PRIOR > 100).sum(), pytest.approx(RATED @ (PRIOR / 100 - 1).clip(0)))]


def test_a_branch_that_is_not_taken_hits_nothing():
    hit = (RATED < 120) & (ZONE == "A")
    found = figures(manual('max(rated, 120) if zone == "A" else rated'))
    assert found == [("minimum", hit.sum(), pytest.approx((120 - RATED)[hit].sum()))]


def test_a_minimum_under_a_higher_one_is_hit_and_costs_nothing():
    plan = manual("max(rated, lowest_rate, 120)", lowest_rate="80")
    assert figures(plan) == [
        ("minimum", (RATED < 80).sum(), 0),
        ("minimum", (RATED < 120).sum(), pytest.approx((120 - RATED.clip(80, 120)).sum())),
    ]
    limits = find_limits(plan, "premium")
    assert limits[0].name == "minimum of lowest_rate (80) in premium"
    assert Pricer(without_limits(plan, "premium", limits), "premium")(POLICIES) == pytest.approx(RATED)


def test_a_cap_on_a_key_is_not_on_the_price_and_may_have_no_cost():
    (cost,) = limit_costs(manual("rated * wear"), "premium", POLICIES)
    assert (cost.limit.part, cost.limit.on_price) == ("wear", False)
    assert (cost.policies, cost.unpriced, cost.cost) == ((AGE > 2).sum(), (AGE > 2).sum(), 0)


def test_a_clip_in_a_model_is_one_limit_for_all_its_terms():
    terms = [term(name, [0, 0.05], of="min(age, 8)", polynomial={"degree": 1}) for name in "ab"]
    cost = (np.exp(0.1 * AGE.clip(0, 8)) - np.exp(0.1 * AGE)).sum()
    found = figures(plan_of({"age": "integer"}, *terms), POLICIES.select(["age"]), "m")
    assert found == [("cap", (AGE > 8).sum(), pytest.approx(cost))]


@pytest.mark.parametrize(
    "steps",
    [
        [("own", "max(value, 50)", "cars"), ("premium", "sum(cars.own) + max(cars.value) * 0", "")],
        [("premium", "sum(max(50, c.value) for c in cars)", "")],
    ],
)
def test_a_minimum_for_each_item(steps):
    fleets = [RANDOM.uniform(10, 200, size).round(2) for size in RANDOM.integers(1, 4, 200)]
    cars = {"name": "cars", "type": "list", "fields": [{"name": "value", "type": "number"}]}
    steps = [dict(zip(("name", "formula", "each"), step, strict=True)) for step in steps]
    plan = parse_plan({"format_version": 1, "name": "fleet", "inputs": [cars], "steps": steps})
    policies = pa.table({"cars": [[{"value": value} for value in fleet] for fleet in fleets]})
    cost = sum((50 - fleet).clip(0).sum() for fleet in fleets)
    assert figures(plan, policies) == [("minimum", sum(fleet.min() < 50 for fleet in fleets), pytest.approx(cost))]


def test_in_random_plans_no_price_moves_unless_its_policy_hits_the_limit():
    moved = 0
    for seed in range(40):
        plan, chance = random_plan(seed, ("table", "model", "step", "step", "step")), Random(seed)
        policies = pa.Table.from_pylist([random_policy(chance, plan.inputs) for _ in range(60)])
        for output in (each.name for each in check_plan(plan).outputs if each.type in ("number", "amount")):
            for limit in find_limits(plan, output):
                priced = prices(rating_engine.load(plan).score_book(policies).frame, output)
                lifted = Pricer(without_limits(plan, output, [limit]), output)(policies)
                (cost,) = (each for each in limit_costs(plan, output, policies) if each.limit == limit)
                differ = np.abs(priced - lifted) > 1e-9 * np.abs(priced)
                assert cost.policies >= differ.sum(), (seed, limit)
                assert cost.cost == pytest.approx(np.nansum(priced - lifted)), (seed, limit)
                moved += differ.any()
    assert moved > 5
