"""The headline: whole rate manuals, on varied policies as `json.loads` gives them, and on a book."""

import json
import sys
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

import exporter
import rating_engine
from benchmarks import homeowners
from benchmarks.timing import duration, race, verdict
from examples.motor.book import household_policies

QUOTES, ROWS = 2_000, 200_000


def each(work: Callable[[Any], Any], items: Sequence[Any]) -> Callable[[], Any]:
    return lambda: deque(map(work, items), 0)


def quotes(engine: rating_engine.Engine, book: pl.DataFrame, most: float, zen: Any = None) -> list[bool]:
    texts = book.head(QUOTES).write_ndjson().splitlines()
    policies = list(map(json.loads, texts))
    runners = {"quote": each(engine.quote, policies), "json.loads": each(json.loads, texts)}
    if zen:
        assert [round(zen(one) * 100) for one in policies] == [engine.quote(one)["premium"] * 100 for one in policies]
        runners["zen-engine"] = each(zen, policies)
    times = {name: seconds / len(texts) for name, seconds in race(runners).items()}
    times["explain"] = race({"": each(engine.explain, policies[:50])})[""] / 50
    print(f"{engine.plan.name}:", ", ".join(f"{name} {duration(seconds)}" for name, seconds in times.items()))
    met = [(ratio := times["quote"] / times["json.loads"]) <= most]
    print(f"  {ratio:.1f}x json.loads; the target of at most {most}x is {verdict(met[0])}")
    if zen:
        met.append((ratio := times["zen-engine"] / times["quote"]) >= 10)
        print(f"  {ratio:.1f}x zen-engine; the target of 10x is {verdict(met[1])}")
    return met


def main() -> list[bool]:
    motor = rating_engine.load(exporter.build(Path(__file__).parents[1] / "examples" / "motor"))
    motor.warm()
    book = household_policies(ROWS).select(one.label for one in motor.plan.inputs if one.required)
    met = quotes(motor, book, most=2)
    print(f"  score: {len(book) / race({'': lambda: motor.score(book)})[''] / 1e6:.1f}M policies/s")

    engine, book = rating_engine.load(homeowners.plan()), homeowners.policies(ROWS)
    met += quotes(engine, book, 3, homeowners.zen_quoter())
    connection = duckdb.connect()
    connection.register("given", book)
    connection.execute("CREATE TABLE book AS FROM given")
    query = homeowners.duckdb_query(connection)
    assert connection.sql(query).pl()["cents"].sort().equals((engine.score(book)["premium"] * 100).cast(int).sort())
    ours, peer = race({"ours": lambda: engine.score(book), "": lambda: connection.sql(query).to_arrow_table()}).values()
    print(f"  score: {ROWS / ours / 1e6:.2f}M policies/s, DuckDB {ROWS / peer / 1e6:.2f}M")
    print(f"  {peer / ours:.1f}x DuckDB; the target of 6x is {verdict(peer >= 6 * ours)}")
    return [*met, peer >= 6 * ours]


if __name__ == "__main__":
    sys.exit(not all(main()))
