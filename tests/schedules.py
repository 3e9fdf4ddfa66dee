"""A plan of sites, buildings and credits for the tests of every interface, and its answers in plain fractions."""

import math
from copy import deepcopy
from decimal import Decimal
from fractions import Fraction
from random import Random

from rating_engine.plan.plans import parse_plan

CREDIT = [{"name": "factor", "type": "number", "min": 0}, {"name": "capped", "type": "boolean", "optional": True}]
BUILDING = [
    {"name": "id", "type": "text"},
    {"name": "value", "column": "sum insured", "type": "integer", "min": 1},
    {"name": "walls", "type": "text"},
    {"name": "sprinklers", "type": "boolean", "default": "false"},
    {"name": "credits", "type": "list", "optional": True, "max_items": 5, "fields": CREDIT},
]
SITE = [
    {"name": "id", "type": "text"},
    {"name": "manager", "type": "text", "id_of": "managers"},
    {"name": "main", "type": "text", "id_of": "sites.buildings", "optional": True},
    {"name": "buildings", "type": "list", "id": "id", "fields": BUILDING},
]
MANAGER = [{"name": "id", "type": "text"}, {"name": "experience", "type": "integer"}]
LAYERS = ["[0,10000]", "(10000,200000]", "(200000,inf)"]
WALLS = ["Brick", "Timber"]
STEPS = {
    "sites.buildings.full_cost": "(rate * hazard + charge) * (0.8 if sprinklers else 1)",
    "sites.buildings.cost": "round(full_cost * product(credits.factor) * (1 if rank(value) == 1 else 0.9), 2)",
    "sites.buildings.credits.saving": "round(full_cost * (1 - factor), 2)",
    "sites.site_cost": "round(sum(buildings.cost) * (1 if manager.experience >= 5 else 1.1), 2)",
    "sites.site_fee": "allocate(100.00, site_cost + 1)",
    "premium": "round(sum(sites.site_cost) + sum(sites.site_fee) - discount, 2)",
}
SCHEDULE = {
    "format_version": 2,
    "name": "schedule",
    "version": "1",
    "inputs": [
        {"name": "discount", "type": "number", "default": "0"},
        {"name": "managers", "type": "list", "id": "id", "fields": MANAGER},
        {"name": "sites", "type": "list", "id": "id", "min_items": 1, "fields": SITE},
    ],
    "tables": [
        {
            "name": "rate",
            "keys": [{"name": "value", "type": "number", "match": "range", "layered": True, "cells": LAYERS}],
            "columns": [{"name": "rate", "numbers": [0.01, 0.005, 0.00125]}],
        },
        {
            "name": "charge",
            "keys": [{"name": "walls", "type": "text", "cells": WALLS}],
            "columns": [{"name": "amount", "numbers": [5, 0.001], "shares": [1], "share_of": "value"}],
        },
    ],
    "models": [
        {
            "name": "hazard",
            "link": "identity",
            "each": "sites.buildings",
            "terms": [
                {"name": "walls", "axes": [{"of": "walls", "levels": {"values": WALLS}}], "coefficients": [1, 1.5]}
            ],
        }
    ],
    "steps": [{"name": k.rpartition(".")[2], "each": k.rpartition(".")[0], "formula": v} for k, v in STEPS.items()],
    "rules": [
        {
            "name": "large",
            "each": "sites.buildings",
            "when": "value > 900000",
            "action": "refer",
            "message": "{id} is large",
            "values": ["id"],
        }
    ],
    "outputs": ["saving", "cost", "site_cost", "site_fee", "premium"],
}


def schedule_plan(change=lambda document: None):
    """`change` edits a copy of the plan's document in place."""
    change(document := deepcopy(SCHEDULE))
    return parse_plan(document)


def building(name, value, walls="Brick", *factors, sprinklers=False):
    credits = [{"factor": factor, "capped": None} for factor in factors]
    return {"id": name, "sum insured": value, "walls": walls, "sprinklers": sprinklers, "credits": credits}


def site(name, manager, *buildings):
    return {"id": name, "manager": manager, "main": None, "buildings": list(buildings)}


def policy():
    return {
        "discount": 10.0,
        "managers": [{"id": "Ann", "experience": 9}, {"id": "Bo", "experience": 1}],
        "sites": [
            site("S1", "Bo", building("B1", 20_000, "Brick", 0.85, 0.9), building("B2", 950_000, "Timber")),
            site("S2", "Ann"),
            site("S3", "Ann", building("B1", 8_000, "Timber", 0.5, sprinklers=None)),
        ],
    }


def random_policies(count, seed=0):
    """They have empty lists, ties and defaults."""
    chance = Random(seed)

    def one(number):
        factors = [chance.choice([0.5, 0.85, 1.15]) for _ in range(chance.randrange(3))]
        value, sprinklers = chance.choice([900, 10_000, 10_001, 250_004]), chance.choice([True, False, None])
        return building(f"B{number}", value, chance.choice(WALLS), *factors, sprinklers=sprinklers)

    def sites():
        for number in range(chance.randrange(1, 4)):
            yield site(f"S{number}", chance.choice(["Ann", "Bo"]), *map(one, range(chance.randrange(4))))

    return [policy(), *(policy() | {"sites": list(sites())} for _ in range(count - 1))]


def large_policy(size=10_000):
    """Each of the sites has its own manager."""
    return {
        "discount": 0,
        "managers": [{"id": f"M{n}", "experience": n % 9} for n in range(size)],
        "sites": [site(f"S{n}", f"M{n * 7 % size}", building("B1", 1000 + 37 * n, "Brick", 0.85)) for n in range(size)],
    }


def changed(path, value):
    """The sample policy with a value at a path of names and indices."""
    record = whole = policy()
    for step in path[:-1]:
        record = record[step]
    record[path[-1]] = value
    return whole


_BUILDING = ("sites", 0, "buildings", 0)
_CREDIT = (*_BUILDING, "credits", 1)
# Policies with a value that the plan refuses, by the field that is to blame.
BAD_VALUES = {
    "sites[0].buildings[0].credits[1].factor": changed((*_CREDIT, "factor"), -1.0),
    "sites[2].buildings[0].walls": changed(("sites", 2, "buildings", 0, "walls"), "Straw"),
    "sites[1].manager": changed(("sites", 1, "manager"), "Cy"),
    "sites[2].main": changed(("sites", 2, "main"), "B2"),
    "sites[0].buildings[0].credits": changed((*_BUILDING, "credits"), [{"factor": 1.0, "capped": None}] * 6),
}
# And with an input at the wrong depth, next to its place or far from it.
MISPLACED = {
    "sprinklers": changed(("sprinklers",), True),
    "capped": changed(("capped",), True),
    "sites[2].sprinklers": changed(("sites", 2, "sprinklers"), True),
    "sites[0].capped": changed(("sites", 0, "capped"), True),
    "managers[1].sprinklers": changed(("managers", 1, "sprinklers"), True),
    "sites[0].buildings[0].main": changed((*_BUILDING, "main"), "B1"),
    "sites[0].buildings[0].credits[1].discount": changed((*_CREDIT, "discount"), 5.0) | {"discount": None},
}


def _cents(amount):
    return Fraction(math.floor(abs(amount) * 100 + Fraction(1, 2)), 100) * (1 if amount >= 0 else -1)


def _decimals(value):
    if isinstance(value, dict):
        return {name: _decimals(item) for name, item in value.items()}
    return Decimal(int(value * 100)).scaleb(-2)


def expected(policy):
    """The plan's outputs."""
    experience = {manager["id"]: manager["experience"] for manager in policy["managers"]}
    saving, cost, site_cost = {}, {}, {}
    for place in policy["sites"]:
        savings, costs = saving.setdefault(place["id"], {}), cost.setdefault(place["id"], {})
        largest = max(place["buildings"], key=lambda one: one["sum insured"], default=None)
        for one in place["buildings"]:
            value, is_timber = Fraction(one["sum insured"]), one["walls"] == "Timber"
            layers = min(value, 10_000), max(min(value, 200_000) - 10_000, 0), max(value - 200_000, 0)
            rate = sum(Fraction(layer) / per for layer, per in zip(layers, (100, 200, 800), strict=True))
            full = (rate * 3 / 2 + value / 1000 if is_timber else rate + 5) * Fraction(4 if one["sprinklers"] else 5, 5)
            factors = [Fraction(str(credit["factor"])) for credit in one["credits"]]
            savings[one["id"]] = {str(n): _cents(full * (1 - factor)) for n, factor in enumerate(factors, 1)}
            costs[one["id"]] = _cents(full * math.prod(factors) * (1 if one is largest else Fraction(9, 10)))
        loading = Fraction(10 if experience[place["manager"]] >= 5 else 11, 10)
        site_cost[place["id"]] = _cents(sum(costs.values()) * loading)
    weight = sum(site_cost.values()) + len(site_cost)
    earned = {name: 10_000 * (own + 1) / weight for name, own in site_cost.items()}
    left = 10_000 - sum(map(math.floor, earned.values()))
    lucky = set(sorted(earned, key=lambda name: -(earned[name] % 1))[:left])
    site_fee = {name: Fraction(math.floor(own) + (name in lucky), 100) for name, own in earned.items()}
    premium = sum(site_cost.values()) + 100 - Fraction(policy["discount"])
    return _decimals({"saving": saving, "cost": cost, "site_cost": site_cost, "site_fee": site_fee, "premium": premium})


def outputs_of(row):
    """The outputs in a row of results or a JSON reply, in the form that `expected` gives."""

    def keyed(value):
        if isinstance(value, list):
            value = {item["id"]: item["value"] for item in value}
        return {name: keyed(item) for name, item in value.items()} if isinstance(value, dict) else Decimal(value)

    return {name: keyed(row[name]) for name in SCHEDULE["outputs"]}
