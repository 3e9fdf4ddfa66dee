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
from benchmarks import homeowners, motor_peers, motor_policies
from benchmarks.timing import duration, race, verdict

QUOTES, ROWS = 2_000, 200_000


def each(work: Callable[[Any], Any], items: Sequence[Any]) -> Callable[[], Any]:
    return lambda: deque(map(work, items), 0)


def quotes(engine: rating_engine.Engine, book: pl.DataFrame, most: float, zen_forms: dict[str, Any]) -> list[bool]:
    """The fastest of `zen_forms` counts."""
    texts = book.head(QUOTES).write_ndjson().splitlines()
    policies = list(map(json.loads, texts))
    runners = {"quote": each(engine.quote, policies), "json.loads": each(json.loads, texts)}
    cents = [engine.quote(one)["premium"] * 100 for one in policies]
    for name, zen in zen_forms.items():
        assert [round(zen(one) * 100) for one in policies] == cents, name
        runners[name] = each(zen, policies)
    times = {name: seconds / len(texts) for name, seconds in race(runners).items()}
    times["explain"] = race({"": each(engine.explain, policies[:50])})[""] / 50
    print(f"{engine.plan.name}:", ", ".join(f"{name} {duration(seconds)}" for name, seconds in times.items()))
    met = [(ratio := times["quote"] / times["json.loads"]) <= most]
    print(f"  {ratio:.1f}x json.loads; the target of at most {most}x is {verdict(met[0])}")
    met.append((ratio := min(times[name] for name in zen_forms) / times["quote"]) >= 10)
    print(f"  {ratio:.1f}x zen-engine; the target of 10x is {verdict(met[1])}")
    return met


def scores(engine: rating_engine.Engine, book: pl.DataFrame, write: Callable[[Any], dict[str, str]]) -> bool:
    """`write` gives DuckDB's queries by name, and the fastest counts."""
    connection = duckdb.connect()
    connection.register("given", book)
    connection.execute("CREATE TABLE book AS FROM given")
    queries, cents = write(connection), (engine.score(book)["premium"] * 100).cast(int).sort()
    runners = {"score": lambda: engine.score(book)}
    for name, query in queries.items():
        assert connection.sql(query).pl()["cents"].sort().equals(cents), name
        runners[name] = lambda query=query: connection.sql(query).to_arrow_table()
    times = race(runners)
    ours, peer = times["score"], min(times[name] for name in queries)
    print("  M policies/s:", ", ".join(f"{name} {len(book) / seconds / 1e6:.2f}" for name, seconds in times.items()))
    print(f"  {peer / ours:.1f}x DuckDB; the target of 6x is {verdict(peer >= 6 * ours)}")
    return peer >= 6 * ours


def breakdowns(engine: rating_engine.Engine, book: pl.DataFrame) -> bool:
    sample, policies = engine.plan.cases[0].policy, book.head(300).to_dicts()
    times = race({"one": lambda: engine.breakdown(sample), "many": lambda: engine.breakdowns(policies)})
    print(f"  breakdown {duration(times['one'])}; the target of 5 ms is {verdict(times['one'] < 0.005)}")
    print(f"  breakdowns of a book: {duration(times['many'] / len(policies))} a row")
    return times["one"] < 0.005


def main() -> list[bool]:
    plan = exporter.build(Path(__file__).parents[1] / "examples" / "motor")
    engine, book = rating_engine.load(plan), motor_policies.policies(ROWS)
    engine.warm()
    met = quotes(engine, book, 2, motor_peers.zen_forms(plan))
    met.append(scores(engine, book, lambda connection: motor_peers.duckdb_queries(connection, plan)))
    met.append(breakdowns(engine, book))

    engine, book = rating_engine.load(homeowners.plan()), homeowners.policies(ROWS)
    met += quotes(engine, book, 3, {"zen-engine": homeowners.zen_quoter()})
    return [*met, scores(engine, book, lambda connection: {"DuckDB": homeowners.duckdb_query(connection)})]


if __name__ == "__main__":
    sys.exit(not all(main()))
