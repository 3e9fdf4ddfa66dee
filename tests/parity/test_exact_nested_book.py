"""A manual with lists in lists, a link, a product, a rank and shares, against the same manual in plain `fractions`."""

import math
from fractions import Fraction as F
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from tests.parity.oracle import as_written, rounded
from tests.scoring.test_lists import load

INPUTS = {
    "drivers": {"id": "id", "fields": {"id": "integer", "factor": "number"}},
    "vehicles": {
        "fields": {
            "value": "integer",
            "driver": {"type": "integer", "id_of": "drivers"},
            "credits": {"fields": {"factor": "number"}},
        }
    },
}
STEPS = {
    "vehicles.place": "rank(value * driver.factor)",
    "vehicles.cost": "round(value * 0.0125 * driver.factor * product(credits.factor) * (1 if place == 1 else 0.9), 2)",
    "adjustment": "round((sum(vehicles.cost) - 400) * 0.075, 2)",
    "vehicles.share": "allocate(adjustment, cost)",
}
# 11,000 x 1.15 and 11,500 x 1.1 tie as fractions, and not as doubles.
VALUES = [11_000, 11_500, 12_650, *range(2_000, 40_000, 613)]
FACTORS, CREDITS = [0.85, 1.0, 1.1, 1.15], [0.9, 0.95, 1.15, 1.005]


@cache
def exposure(value, factor):
    return value * as_written(factor)


@cache
def cost_in_cents(value, factor, credits, is_first):
    cost = exposure(value, factor) / 80 * math.prod(map(as_written, credits)) * (1 if is_first else F(9, 10))
    return int(100 * rounded(cost))


def oracle(vehicles):
    """Each vehicle's rank, and its cost and share in cents."""
    order = sorted(range(len(vehicles)), key=lambda n: exposure(*vehicles[n][:2]), reverse=True)
    costs = [cost_in_cents(*vehicle, n == order[0]) for n, vehicle in enumerate(vehicles)]
    total = int(rounded(F((sum(costs) - 40_000) * 3, 40), places=0))
    shares, remainders = zip(*(divmod(abs(total) * cost, sum(costs)) for cost in costs), strict=True)
    raised = sorted(range(len(costs)), key=lambda n: -remainders[n])[: abs(total) - sum(shares)]
    sign = -1 if total < 0 else 1
    return [(order.index(n) + 1, cost, sign * (shares[n] + (n in raised))) for n, cost in enumerate(costs)]


def lists(starts, **fields):
    return pa.ListArray.from_arrays(starts, pa.StructArray.from_arrays(list(fields.values()), list(fields)))


@pytest.mark.parametrize("size", [20_000, pytest.param(1_000_000, marks=pytest.mark.system)])
def test_no_cent_differs_and_shares_add_to_their_total(size):
    chance = np.random.default_rng(5)
    starts = np.append(0, chance.integers(1, 5, size).cumsum())
    count, policy = starts[-1], np.repeat(np.arange(size), np.diff(starts))
    credit_starts = np.append(0, chance.integers(0, 4, count).cumsum())
    factors, credits = chance.choice(FACTORS, 2 * size), chance.choice(CREDITS, credit_starts[-1])
    values = np.where(chance.random(count) < 0.5, chance.choice(VALUES[:3], count), chance.choice(VALUES, count))
    drivers = chance.integers(0, 2, count)
    book = {
        "drivers": lists(2 * np.arange(size + 1), id=np.tile([0, 1], size), factor=factors),
        "vehicles": lists(starts, value=values, driver=drivers, credits=lists(credit_starts, factor=credits)),
    }
    scored = pl.DataFrame(load(INPUTS, STEPS).score(pa.table(book)))

    def column(name, units):
        return (scored[name].explode().struct.field("value") * units).cast(pl.Int64).to_numpy()

    actual = np.column_stack([column("place", 1), column("cost", 100), column("share", 100)])
    totals = (scored["adjustment"] * 100).cast(pl.Int64)
    np.testing.assert_array_equal(np.add.reduceat(actual[:, 2], starts[:-1]), totals.to_numpy())
    credits, expected = tuple(credits.tolist()), np.zeros_like(actual)
    own_credits = (credits[start:stop] for start, stop in pairwise(credit_starts.tolist()))
    vehicles = list(zip(values.tolist(), factors[2 * policy + drivers].tolist(), own_credits, strict=True))
    for start, stop in pairwise(starts.tolist()):
        expected[start:stop] = oracle(vehicles[start:stop])
    np.testing.assert_array_equal(actual, expected)
