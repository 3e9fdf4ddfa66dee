"""A rate manual on random policies, against the same manual in plain `fractions`."""

from bisect import bisect_right
from fractions import Fraction as F
from functools import cache

import numpy as np
import polars as pl
import pytest

import rating_engine
from tests.parity.oracle import as_written, rounded
from tests.parity.plans import plan_of

TERRITORIES = {"A": 0.85, "B": 1.0, "C": 1.15, "D": 1.375}
LIMITS = {0: 0.8, 30: 1.0, 100: 1.25, 400: 1.7}
FEES = {"(-inf,150)": 5.0, "[150,412.5)": 12.5, "[412.5,inf)": 20.0}
TABLES = [
    {
        "name": name,
        "keys": [{"name": key, "type": kind, "match": match, "cells": list(map(str, rows))}],
        "columns": [{"name": "value", "numbers": list(rows.values())}],
    }
    for name, key, kind, match, rows in [
        ("territory_factor", "territory", "text", "exact", TERRITORIES),
        ("limit_factor", "limit", "integer", "interpolate", LIMITS),
        ("fee", "capped", "number", "range", FEES),
    ]
]
STEPS = {
    "annual": "round(rate * territory_factor * limit_factor * (0.9 if claim_free else 1), 2)",
    "capped": "min(max(annual, 75), prior * 1.1)",
    "was_capped": "annual > prior * 1.1",
    "term": "round(capped / 366 * days, 2)",
    "tax": 'round(term * 0.125, 2, "half_even")',
    "total": "term + tax + fee",
    "instalment": 'round(total / 12, 2, "down")',
}
OUTPUTS = ["annual", "was_capped", "term", "tax", "total", "instalment"]
INPUTS = {"rate": "number", "territory": "text", "limit": "integer", "claim_free": "boolean"}
INPUTS |= {"prior": "number", "days": "integer"}


@cache
def factor(territory, limit, claim_free):
    points = list(LIMITS)
    right = min(bisect_right(points, limit), len(points) - 1)
    low, high = points[right - 1], points[right]
    start, end = as_written(LIMITS[low]), as_written(LIMITS[high])
    interpolated = start + (end - start) * F(limit - low, high - low)
    return as_written(TERRITORIES[territory]) * interpolated * (F(9, 10) if claim_free else 1)


def oracle(rate_cents, territory, limit, claim_free, prior_cents, days):
    annual = rounded(F(rate_cents, 100) * factor(territory, limit, claim_free))
    cap = F(prior_cents * 11, 1000)
    capped = min(max(annual, 75), cap)
    term = rounded(capped * F(days, 366))
    tax = rounded(term / 8, mode="half_even")
    total = term + tax + (5 if capped < 150 else F(25, 2) if capped * 2 < 825 else 20)
    return annual, annual > cap, term, tax, total, rounded(total / 12, mode="down")


@pytest.mark.parametrize("size", [20_000, pytest.param(1_000_000, marks=pytest.mark.system)])
def test_no_cent_differs(size):
    chance = np.random.default_rng(3)

    def often(special, usual):
        return np.where(chance.random(size) < 0.5, chance.choice(special, size), usual)

    book = pl.DataFrame(
        {
            "rate": often(np.arange(5_000, 60_000, 250), chance.integers(5_000, 60_000, size)),
            "territory": chance.choice(list(TERRITORIES), size),
            "limit": often([0, 15, 30, 65, 100, 400], chance.integers(0, 401, size)),
            "claim_free": chance.random(size) < 0.5,
            "prior": often(np.arange(5_000, 90_000, 2_500), chance.integers(5_000, 90_000, size)),
            "days": often([61, 122, 183, 366], chance.integers(1, 367, size)),
        }
    )
    engine = rating_engine.load(plan_of(INPUTS, tables=TABLES, steps=STEPS, outputs=OUTPUTS))
    scored = engine.score(book.with_columns(pl.Series(name, book[name].to_numpy() / 100) for name in ("rate", "prior")))
    for policy, answers in zip(book.iter_rows(), scored.select(OUTPUTS).iter_rows(), strict=True):
        assert [one.as_integer_ratio() for one in answers] == [one.as_integer_ratio() for one in oracle(*policy)], (
            policy
        )
