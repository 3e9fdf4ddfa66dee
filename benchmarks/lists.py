"""Lists: how a fleet's cost grows with its size, and a book of sites and buildings beside DuckDB."""

import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

import rating_engine
from benchmarks.timing import duration, race, verdict
from rating_engine.plan.plans import Plan

POLICIES = 250_000
ZONES, KINDS = [f"Z{index:03}" for index in range(200)], [f"Class {index}" for index in range(12)]


def _table(name: str, key: str, cells: list[str]) -> dict:
    factors = np.random.default_rng(len(cells)).uniform(0.6, 1.6, len(cells)).round(3).tolist()
    keys = [{"name": key, "type": "text", "match": "exact", "cells": cells}]
    return {"name": name, "keys": keys, "columns": [{"name": "factor", "numbers": factors}]}


def _list(name: str, *fields: dict, **kinds: str) -> dict:
    own = [{"name": field, "type": kind} for field, kind in kinds.items()]
    return {"name": name, "type": "list", "id": "id" if "id" in kinds else "", "fields": [*own, *fields]}


def fleets() -> bool:
    link = {"name": "driver", "type": "text", "id_of": "drivers"}
    plan = Plan(
        format_version=2,
        name="fleet",
        inputs=[_list("drivers", id="text", age="integer"), _list("vehicles", link, id="text", value="integer")],
        steps=[
            {"name": "cost", "each": "vehicles", "formula": "round(value * 0.02 * (1.5 if driver.age < 25 else 1), 2)"},
            {"name": "premium", "formula": "sum(vehicles.cost)"},
        ],
        outputs=["cost", "premium"],
    )
    engine, chance, quotes = rating_engine.load(plan), np.random.default_rng(1), {}
    for size in (1_000, 10_000):
        ages, values, links = chance.integers(18, 80, size), chance.integers(1, 90_000, size), chance.permutation(size)
        policy = {
            "drivers": [{"id": f"D{at}", "age": age} for at, age in enumerate(ages.tolist())],
            "vehicles": [{"id": f"V{at}", "driver": f"D{links[at]}", "value": int(values[at])} for at in range(size)],
        }
        assert engine.quote(policy)["premium"] * 100 == int(values @ np.where(ages[links] < 25, 3, 2))
        quotes[f"{size:,}"] = lambda policy=policy: engine.quote(policy)
    small, large = race(quotes).values()
    print(f"A quote of 1,000 vehicles and drivers: {duration(small)}; of 10,000: {duration(large)}")
    print(f"  {large / small:.1f}x; the target of at most 15x is {verdict(large <= 15 * small)}")
    return large <= 15 * small


def schedules() -> bool:
    tables = [_table("territory", "zone", ZONES), _table("construction", "kind", KINDS)]
    plan = Plan(
        format_version=2,
        name="schedule",
        inputs=[_list("sites", _list("buildings", kind="text", value="integer"), zone="text")],
        tables=tables,
        steps=[
            {"name": "cost", "each": "sites.buildings", "formula": "round(value * 0.01 * construction, 2)"},
            {"name": "site_cost", "each": "sites", "formula": "max(round(sum(buildings.cost) * territory, 2), 500)"},
            {"name": "premium", "formula": "sum(sites.site_cost)"},
        ],
        outputs=["premium"],
    )
    engine, chance = rating_engine.load(plan), np.random.default_rng(2)
    sites = np.append(0, chance.integers(1, 4, POLICIES).cumsum())
    buildings = np.append(0, chance.integers(1, 5, sites[-1]).cumsum())

    def drawn(levels: list[str], count: int) -> pl.Series:
        return pl.Series(levels).gather(chance.integers(len(levels), size=count))

    def listed(starts: np.ndarray, **fields: object) -> pl.Series:
        return pl.Series(pa.LargeListArray.from_arrays(starts, pl.DataFrame(fields).to_struct().to_arrow()))

    inner = listed(buildings, kind=drawn(KINDS, buildings[-1]), value=chance.integers(1e4, 1e6, buildings[-1]))
    book = pl.DataFrame({"sites": listed(sites, zone=drawn(ZONES, sites[-1]), buildings=inner)})
    connection = duckdb.connect()
    connection.register("given", book.with_row_index("policy"))
    connection.execute("CREATE TABLE book AS FROM given")
    thousandths = {}
    for table in plan.tables:
        [key], factors = table.keys, [round(factor * 1000) for factor in table.columns[0].numbers]
        connection.register("given", pl.DataFrame({key.name: key.cells, table.name: factors}))
        connection.execute(f"CREATE TABLE by_{key.name} AS FROM given")
        thousandths[key.name] = f"MAP {dict(zip(key.cells, factors, strict=True))}"
    # In whole cents, since `round` on doubles gets ties wrong.
    each_site = "SELECT policy, generate_subscripts(sites, 1) AS site, unnest(sites, max_depth := 2) FROM book"
    cost = f"list_sum([(b.value * {thousandths['kind']}[b.kind] + 500) // 1000 FOR b IN buildings])"
    each_building = f"SELECT policy, site, zone, unnest(buildings, max_depth := 2) FROM ({each_site})"
    sums = {
        "DuckDB, list functions": f"SELECT policy, zone, {cost} AS cost FROM ({each_site})",
        "DuckDB, unnest and join": "SELECT policy, any_value(zone) AS zone, sum((value * construction + 500) // 1000) "
        f"AS cost FROM ({each_building}) JOIN by_kind USING (kind) GROUP BY policy, site",
    }
    runners, cents = {"rating-engine": lambda: engine.score(book)}, (engine.score(book)["premium"] * 100).cast(int)
    for name, inside in sums.items():
        total = "sum(greatest((cost::BIGINT * territory + 500) // 1000, 50000))::BIGINT"
        query = f"SELECT policy, {total} AS cents FROM ({inside}) JOIN by_zone USING (zone) GROUP BY policy"
        assert connection.sql(query).pl().sort("policy")["cents"].equals(cents), name
        runners[name] = lambda query=query: connection.sql(query).to_arrow_table()
    ours, *peers = (times := race(runners)).values()
    print(f"{POLICIES:,} policies of {sites[-1]:,} sites and {buildings[-1]:,} buildings")
    for name, seconds in times.items():
        print(f"  {name:<28}{duration(seconds)}")
    print(f"  {min(peers) / ours:.1f}x the fastest; the target of 4x is {verdict(min(peers) >= 4 * ours)}")
    return min(peers) >= 4 * ours


if __name__ == "__main__":
    sys.exit(not all([fleets(), schedules()]))
