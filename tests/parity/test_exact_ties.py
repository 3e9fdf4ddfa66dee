"""Values built to fall on a half cent, or a float away from it, put through everything that has to decide."""

import math
from fractions import Fraction as F
from random import Random

import polars as pl
import pytest

import rating_engine
from tests.parity.oracle import as_written, rounded
from tests.parity.plans import plan_of

HALF_CENT = F(1, 200)
REACH = 400  # half cents on either side of zero

# Each gives a terminating decimal, so that an input `c` can be written that brings it to any target.
ROUTES = {
    "a * b": lambda a, b, n, items: a * b,
    "a / 366 * 183 * b": lambda a, b, n, items: a * b / 2,
    "a / n / 7 * b * (7 * n)": lambda a, b, n, items: a * b,
    "(a + 1000000) - (b + 1000000)": lambda a, b, n, items: a - b,
    "b ** 3 - a": lambda a, b, n, items: b**3 - a,
    "round(a * b, 2) * b": lambda a, b, n, items: rounded(a * b) * b,
    "max(a * 0.1, b / 4) - abs(a - b)": lambda a, b, n, items: max(a / 10, b / 4) - abs(a - b),
    "a % 0.07 + a // 0.07": lambda a, b, n, items: a % F(7, 100) + a // F(7, 100),
    "a * 0.3 if b * 3 >= 3.3 else a": lambda a, b, n, items: a * F(3, 10) if b >= F(11, 10) else a,
    "ramp(at=a * 3)": lambda a, b, n, items: F(1, 10) + (a * 3 - F(3, 10)) * F(7, 30),
    "sum(items.cost)": lambda a, b, n, items: sum(items),
    "mean(i.cost * b for i in items) * count(items)": lambda a, b, n, items: sum(items) * b,
    "sum(items.share)": lambda a, b, n, items: sum(items) * b,
}
DECISIONS = {
    "round(x, 2)": lambda x, target: rounded(x),
    'round(x, 2, "half_even")': lambda x, target: rounded(x, mode="half_even"),
    'round(x, 2, "up")': lambda x, target: rounded(x, mode="up"),
    'round(x, 2, "down")': lambda x, target: rounded(x, mode="down"),
    "round(x * 1000, -1)": lambda x, target: rounded(x) * 1000,
    "floor(x * 200)": lambda x, target: math.floor(x * 200),
    "ceil(x * 200)": lambda x, target: math.ceil(x * 200),
    "x // 0.005": lambda x, target: x // HALF_CENT,
    "round(x % 0.005, 3)": lambda x, target: rounded(x % HALF_CENT, 3),
    "x == target": lambda x, target: x == target,
    "x < target": lambda x, target: x < target,
    "x - target > 0": lambda x, target: x > target,
    "x - target in [0, 1]": lambda x, target: x == target,
    "min(x, target) != target": lambda x, target: x < target,
    "left_closed": lambda x, target: math.floor(x * 200),
    "right_closed": lambda x, target: math.ceil(x * 200) - 1,
    "found(points)": lambda x, target: x == target,
    "found(ramp(at=x - target + 0.3))": lambda x, target: x >= target,
}


def table(name, match, cells, numbers, key="x", **rules):
    key = {"name": key, "type": "number", "match": match, "cells": cells, **rules}
    return {"name": name, "keys": [key], "columns": [{"name": "value", "numbers": numbers}]}


STEPS = range(-REACH - 1, REACH + 1)
TABLES = [
    table("left_closed", "range", [f"[{k / 200},{(k + 1) / 200})" for k in STEPS], list(STEPS)),
    table("right_closed", "range", [f"({k / 200},{(k + 1) / 200}]" for k in STEPS], list(STEPS)),
    table("points", "exact", [f"{k / 200}" for k in STEPS], list(STEPS)),
    table("ramp", "interpolate", ["0.3", "3.3"], [0.1, 0.8], key="at", above="linear"),
]
INPUTS = {"a": "number", "b": "number", "c": "number", "n": "integer", "target": "number"}
INPUTS["items"] = {"type": "list", "fields": [{"name": "cost", "type": "number"}]}


def plan_for(route, decisions):
    steps = [{"name": "share", "formula": "cost / 3 * b * 3", "each": "items"}]
    steps += [{"name": "x", "formula": f"({route}) + c"}]
    steps += [{"name": f"d{index}", "formula": formula} for index, formula in enumerate(decisions)]
    return plan_of(INPUTS, tables=TABLES, steps=steps, outputs=[step["name"] for step in steps[2:]])


def near_ties(route, count):
    """Policies with the exact value of x for each, and their targets."""
    chance = Random(route)
    for _ in range(count):
        a, b, n = chance.randint(10, 30_000) / 100, chance.randint(1, 40) / 20, chance.randint(1, 400)
        costs = [chance.randint(1, 99_999) / 1000 for _ in range(chance.choice([1, 2, 3, 7, 30]))]
        value = ROUTES[route](as_written(a), as_written(b), n, list(map(as_written, costs)))
        target = chance.randint(-REACH + 1, REACH - 1) * HALF_CENT
        tie = float(target - value)
        assert as_written(tie) + value == target
        nudge = chance.choice([1e-13, 1e-11, 1e-9])
        for c in (tie, math.nextafter(tie, math.inf), math.nextafter(tie, -math.inf), tie + nudge, tie - nudge):
            policy = {
                "a": a,
                "b": b,
                "c": c,
                "n": n,
                "target": float(target),
                "items": [{"cost": one} for one in costs],
            }
            yield policy, value + as_written(c), target


def check(route, decisions, count):
    engine = rating_engine.load(plan_for(route, decisions))
    policies = list(near_ties(route, count))
    scored = engine.score(pl.DataFrame([policy for policy, _, _ in policies]))
    for (policy, x, target), row in zip(policies, scored.iter_rows(), strict=True):
        expected = {formula: DECISIONS[formula](x, target) for formula in decisions}
        assert dict(zip(decisions, row, strict=False)) == expected, policy
        assert dict(zip(decisions, engine.quote(policy).values(), strict=True)) == expected, policy


@pytest.mark.parametrize("route", ROUTES)
def test_all_decisions_together(route):
    check(route, list(DECISIONS), count=12)


@pytest.mark.parametrize("decision", DECISIONS)
@pytest.mark.parametrize(
    "routes", [pytest.param(["a * b"], id="product"), pytest.param(ROUTES, id="all", marks=pytest.mark.system)]
)
def test_each_decision_alone(decision, routes):
    """One decision that falls back on fractions would otherwise cover for the others in its policy."""
    for route in routes:
        check(route, [decision], count=40)


@pytest.mark.parametrize(
    ("formula", "a", "answer"),
    [
        ("round(a, 2)", 1.005, "1.01"),
        ("round(a, 2)", -1.005, "-1.01"),
        ("round(a, 2)", 1.0049999999999997, "1.00"),
        ("round(a, 2)", -0.001, "0.00"),
        ('round(a, 2, "half_even")', 2.665, "2.66"),
        ('round(a, 2, "half_even")', 2.675, "2.68"),
        ('round(a * 100, 0, "up")', 1.1, "110"),
        ('round(a * 100, 0, "down")', 4.35, "435"),
        ('round(a, 2, "up")', 5e-324, "0.01"),
        ('round(a * a, 2, "up")', 1e-200, "0.01"),
        ("round(a / 366 * 183, 2)", 100.29, "50.15"),
        ("round(a, 2)", 9999999999999.99, "9999999999999.99"),
        ("round(a, 9)", 0.0000000005, "1E-9"),
        ("round(a + 1e22 - 1e22, 2)", 0.125, "0.13"),
        ("a + 0.2 == 0.3", 0.1, "True"),
        ("a * a > 0", 1e-200, "True"),
        ("a // 0.1", 0.3, "3"),
    ],
)
def test_well_known_traps(formula, a, answer):
    assert str(rating_engine.load(plan_of({"a": "number"}, steps={"y": formula})).quote({"a": a})["y"]) == answer
