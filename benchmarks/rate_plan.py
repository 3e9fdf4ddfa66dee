"""A flat rate plan with two models, five tables and ten steps: one quote beside zen-engine, a book beside DuckDB."""

import sys
from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import polars as pl

import rating_engine
from benchmarks.models import bins, book, levels, plan_of
from benchmarks.rate_plan_peers import duckdb_query, zen_forms
from benchmarks.timing import race, verdict
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Column, Input, Key, Step, Table

ROWS, QUOTES = 1_000_000, 1_000
QUOTE_TARGET, BOOK_TARGET = 10, 4
ZONES = tuple(f"Z{index:03}" for index in range(200))
DEDUCTIBLES = (100, 250, 500, 1000, 2500)
STEPS = {
    "risk": "round(frequency * severity, 2)",
    "located": "round(risk * territory, 2)",
    "after_deductible": "round(located * deductible_factor, 2)",
    "surcharged": "round(after_deductible * points_factor, 2)",
    "discounted": "round(surcharged * no_claims_factor, 2)",
    "loaded": "round(discounted * 1.35, 2)",
    "annual": "max(loaded, 150)",
    "net": "round(annual * cover_days / 365, 2)",
    "tax": "round(net * tax_rate, 2)",
    "premium": "net + tax + 25",
}


def rate_plan() -> Plan:
    """The models have levels and bands only, because zen-engine has neither splines nor an exponential."""
    region = levels("region", 22, "Region {}")
    frequency = plan_of([bins("age", 18, 90, 12), bins("mileage", 1, 40, 8), region, levels("use", 5, "Use {}")])
    severity = plan_of(
        [levels("brand", 60, "B{}"), levels("fuel", 3, "Fuel {}"), bins("vehicle_age", 0, 30, 8)], "severity", seed=1
    )
    chance = np.random.default_rng(2)

    def table(name: str, of: str, cells: tuple[Any, ...], low: float = 0.6, high: float = 1.6) -> Table:
        match = "range" if of in ("points", "claim_free_years") else "exact"
        kind = "text" if of in ("zone", "region") else "integer"
        key = Key(name=of, type=kind, match=match, cells=tuple(map(str, cells)))
        factors = chance.uniform(low, high, len(cells)).round(3).tolist()
        return Table(name=name, keys=(key,), columns=(Column(name="factor", numbers=factors),))

    counts = (Input(name=name, type="integer", min=0) for name in ("points", "claim_free_years", "cover_days"))
    return frequency.replace(
        inputs=(
            *frequency.inputs,
            *severity.inputs,
            Input(name="zone", type="text"),
            Input(name="deductible", type="integer"),
            *counts,
        ),
        models=(frequency.models[0], severity.models[0].replace(intercept=8.3)),
        tables=(
            table("territory", "zone", ZONES),
            table("deductible_factor", "deductible", DEDUCTIBLES),
            table("points_factor", "points", ("[0,1)", "[1,4)", "[4,9)", "[9,inf)")),
            table("no_claims_factor", "claim_free_years", ("[0,1)", "[1,2)", "[2,3)", "[3,5)", "[5,9)", "[9,inf)")),
            table("tax_rate", "region", region.levels.values, 0.02, 0.12),
        ),
        steps=tuple(Step(name=name, formula=formula) for name, formula in STEPS.items()),
        outputs=("premium",),
    )


def policies(plan: Plan, rows: int) -> pl.DataFrame:
    chance = np.random.default_rng(3)
    return book(plan, rows).with_columns(
        zone=pl.Series(ZONES).gather(chance.integers(len(ZONES), size=rows)),
        deductible=chance.choice(DEDUCTIBLES, rows),
        points=chance.integers(13, size=rows),
        claim_free_years=chance.integers(15, size=rows),
        cover_days=chance.integers(30, 366, size=rows),
    )


def report(title: str, seconds: dict[str, float], figure: Callable[[float], str], target: int) -> bool:
    ours, *peers = seconds.values()
    print(title)
    for name, taken in seconds.items():
        print(f"  {name:<38}{figure(taken):>16}{taken / ours:>7.1f}x")
    ratio = min(peers) / ours
    print(f"  {ratio:.1f}x the fastest peer; the target of {target}x is {verdict(ratio >= target)}")
    return ratio >= target


def main() -> int:
    plan = rate_plan()
    engine, frame = rating_engine.load(plan), policies(plan, ROWS)
    cents = (engine.score(frame)["premium"] * 100).cast(pl.Int64).to_list()

    sample = frame.head(QUOTES).to_dicts()
    quoters = {"rating-engine": lambda policy: engine.quote(policy)["premium"], **zen_forms(plan)}
    for name, quote in quoters.items():
        if [round(quote(policy) * 100) for policy in sample] != cents[:QUOTES]:
            sys.exit(f"{name} gives other premiums")
    seconds = race({name: lambda quote=quote: list(map(quote, sample)) for name, quote in quoters.items()})
    quote_met = report("One quote", seconds, lambda taken: f"{taken / QUOTES * 1e6:.1f} µs", QUOTE_TARGET)

    connection = duckdb.connect()
    connection.register("frame", frame.with_row_index("row"))
    connection.execute("CREATE TABLE book AS FROM frame")
    if connection.sql(f"{duckdb_query(connection, plan, keep='row')} ORDER BY row").pl()["cents"].to_list() != cents:
        sys.exit("DuckDB gives other premiums")
    query = duckdb_query(connection, plan)
    seconds = race(
        {
            "rating-engine": lambda: engine.score(frame),
            "DuckDB, from its own table": lambda: connection.sql(query).to_arrow_table(),
        }
    )
    book_met = report(f"{ROWS:,} rows", seconds, lambda taken: f"{ROWS / taken / 1e6:.1f}M rows/s", BOOK_TARGET)
    return int(not (quote_met and book_met))


if __name__ == "__main__":
    sys.exit(main())
