"""Whole columns, over many blocks, against plain Python."""

from random import Random

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from tests.scoring.plans import inputs, load, steps


def numbered(name, levels):
    key = {"name": name, "type": "text", "match": "exact", "cells": [*levels, "*"]}
    return {"name": f"by_{name}", "keys": [key], "columns": [{"name": "v", "numbers": [*range(len(levels)), -1]}]}


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
@pytest.mark.parametrize(("count", "longest"), [(5, 6), (300, 12), (5, 70), (3_000, 40)])
def test_text_of_any_length_and_case_finds_its_own_inputs_level(kind, count, longest):
    chance = Random(count + longest)
    words = list(dict.fromkeys("".join(chance.choices("ab", k=chance.randint(2, longest))) for _ in range(3 * count)))
    levels = {name: chance.sample(words, len(words) // 2) for name in "xy"}
    declared = {name: {"type": "text", "default": own[0]} for name, own in levels.items()}
    tables = [numbered(name, own) for name, own in levels.items()]
    engine = load({"inputs": inputs(**declared), "tables": tables, "steps": steps(premium="by_x * 10000 + by_y")})
    spellings = (str, str, str.upper, " {} ".format, lambda _: None)
    places = {name: {None: 0} | {level: at for at, level in enumerate(own)} for name, own in levels.items()}
    for skipped in (0, 3):
        sent = {name: [chance.choice(spellings)(chance.choice(words)) for _ in range(3_000)] for name in "xy"}
        book = pa.table({name: pa.array(column, kind) for name, column in sent.items()}).slice(skipped)
        x, y = (np.array([places[n].get(one and one.strip().lower(), -1) for one in sent[n][skipped:]]) for n in "xy")
        assert engine.score(book)["premium"].to_pylist() == (x * 10_000 + y).tolist()


@pytest.mark.parametrize("skipped", [0, 1, 7, 8, 33])
def test_booleans_and_nulls_are_read_from_any_bit(skipped):
    sent = Random(skipped).choices([True, False, None], k=2_500)
    declared = inputs(x={"type": "boolean", "default": "true"})
    engine = load({"inputs": declared, "steps": steps(premium="2 if x else 1")})
    scored = engine.score(pa.table({"x": sent}).slice(skipped))
    assert scored["premium"].to_pylist() == [1 if one is False else 2 for one in sent[skipped:]]


def test_every_day_of_the_calendar_agrees_with_numpy():
    formulas = {
        "digits": "year(x) * 10000 + month(x) * 100 + day(x)",
        "again": "date(year(x), month(x), day(x))",
        "moved": "add_months(x, n)",
    }
    plan = {"inputs": inputs(x="date", n="integer"), "steps": steps(**formulas), "outputs": list(formulas)}
    engine = load(plan, format_version=2)
    days = np.arange("1000-01-01", "10000-01-01", dtype="datetime64[D]")
    days = days[(days < np.datetime64("1899-12-30")) | (days > np.datetime64("1899-12-31"))]  # a spreadsheet's zero
    more = np.random.default_rng(0).integers(-100, np.where(days < np.datetime64("9990"), 100, 1))
    scored, months = engine.score(pa.table({"x": days, "n": more})), days.astype("datetime64[M]")
    years, month = np.divmod(months.astype(int), 12)
    digits = (years + 1970) * 10_000 + (month + 1) * 100 + (days - months).astype(int) + 1
    first, following = ((months + more + one).astype("datetime64[D]") for one in (0, 1))
    assert (scored["digits"].to_numpy() == digits).all()
    assert (scored["again"].to_numpy() == days).all()
    assert (scored["moved"].to_numpy() == np.minimum(first + (days - months), following - 1)).all()


@pytest.mark.parametrize("seed", range(4))
def test_stretches_of_ties_and_refusals_leave_the_blocks_around_them_right(seed):
    chance, rows = np.random.default_rng(seed), 150_000
    stretch = chance.integers(4, size=rows // 5_000).repeat(5_000)
    mills = chance.integers(1, 10**6, rows) * 10 + np.where(stretch & 1, 5, 3)  # a half cent, or not
    refused = (stretch & 2 > 0) & (chance.random(rows) < 0.01)
    formulas = steps(total="(x + y) * 3 - 2 * (x + y)", premium="round(total / z, 2)")
    engine = load({"inputs": inputs(x="number", y="number", z="number"), "steps": formulas, "outputs": ["premium"]})
    scored = engine.score(pa.table({"x": (mills - 1) / 1000, "y": np.full(rows, 0.001), "z": 1.0 - refused}))
    cents = [None if one is None else int(one * 100) for one in scored["premium"].to_pylist()]
    assert cents == [None if bad else (own + 5) // 10 for own, bad in zip(mills.tolist(), refused, strict=True)]
    assert ["total / z has no finite value" in (one or "") for one in scored["error"].to_pylist()] == refused.tolist()


@pytest.mark.parametrize("sizes", [(0, 3), (20, 45), (0, 150), (900, 1_300)], ids=str)
def test_blocks_are_cut_and_registers_grown_for_lists_and_pairs_of_any_size(sizes):
    """Half the prices land on a half cent, which only fractions can round, so those rows are redone too."""
    chance, cars = np.random.default_rng(sizes[1]), {"name": "cars", "type": "list"}
    cars["fields"] = [{"name": "value", "type": "integer"}]
    pairs = "sum(count(b for b in cars if b.value < a.value) for a in cars)" if sizes[1] < 200 else "sum(cars.value)"
    formulas = steps(pairs=pairs, premium="round((pairs + third) * 0.005 - third * 0.005, 2)")
    plan = {"inputs": [cars, *inputs(third="number")], "steps": formulas, "outputs": ["premium"]}
    engine = load(plan, format_version=2 if sizes[1] < 200 else 1)
    counts = np.where(chance.random(700) < 0.7, 2, chance.integers(*sizes, 700))
    values = [chance.integers(50, size=count) for count in counts]
    book = pl.DataFrame({"cars": [[{"value": int(x)} for x in own] for own in values], "third": 1 / 3})
    totals = [(own[:, None] < own).sum() if sizes[1] < 200 else own.sum() for own in values]
    assert (engine.score(book)["premium"] * 100).cast(int).to_list() == [(total + 1) // 2 for total in totals]
