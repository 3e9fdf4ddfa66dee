"""Plans, sizes and frames that nothing was tuned to."""

from collections import deque
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa

import rating_engine
from benchmarks.contest import book_peers, columns_of
from benchmarks.models import bins, book, levels, plan_of, spline, twelve_term_plan
from benchmarks.nested import nested_contest
from benchmarks.timing import duration, race, verdict
from rating_engine.plan.plans import Plan

ROWS = 500_000


def shapes() -> dict[str, tuple[Plan, int]]:
    kinds = (partial(levels, count=12), partial(spline, low=0, high=50), partial(bins, low=0, high=90, count=8))
    long_key = "Manufacturer and model, number {} of the range"
    return {
        "3 terms": (plan_of([kind(f"x{index}") for index, kind in enumerate(kinds)]), ROWS),
        "200 terms": (plan_of([kinds[index % 3](f"x{index}") for index in range(200)]), 100_000),
        "10 levels": (plan_of([levels("x", 10)]), ROWS),
        "1M levels": (plan_of([levels("x", 1_000_000, "{:07}")]), ROWS),
        "long text keys": (plan_of([levels("x", 5_000, long_key), levels("y", 40, long_key)]), ROWS),
        "2,000 bins": (plan_of([bins("x", 0, 1e6, 2_000)]), ROWS),
        "tensor term": (plan_of([tuple(spline(name, 0, 50, tails="polynomial") for name in "xy")]), ROWS),
    }


def report(label: str, times: dict[str, float]) -> None:
    ours, floor = times.pop("ours"), times.pop("columns", None)
    peer = min(times, key=times.__getitem__)
    ratio, reach = times[peer] / ours, ours / floor if floor else float("inf")
    columns = f"{reach:.1f}x" if floor else ""
    print(f"| {label} | {duration(ours)} | {peer} | {ratio:.1f}x | {columns} | {verdict(ratio >= 3 or reach <= 1.5)} |")


def contest(label: str, plan: Plan, policies: pl.DataFrame, frame: Any = None, explain: bool = False) -> None:
    engine, given = rating_engine.load(plan), policies if frame is None else frame
    expected = pl.DataFrame(engine.score(given))["frequency"].to_numpy()
    others = book_peers(plan, policies, expected, None if isinstance(frame, pa.Table) else frame)
    floor = {} if frame is None or isinstance(frame, pa.Table) else {"columns": partial(columns_of, frame)}
    report(label, race({"ours": partial(engine.score, given, explain), **floor, **others}, rounds=2))


def main() -> None:
    print(
        "| `score` | Ours | Fastest peer | Times faster | Over getting the columns | Target |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for label, (plan, rows) in shapes().items():
        contest(f"{label}, {rows:,} rows", plan, book(plan, rows, seed=2))
    report(f"nested policies, {ROWS // 2:,} rows", race(nested_contest(ROWS // 2)))
    plan = twelve_term_plan()
    policies = book(plan, ROWS, seed=3)
    for rows in (1, 100, 10_000):
        contest(f"12 terms, {rows:,} rows", plan, policies.head(rows), policies.head(rows))
    pandas, texts = policies.to_pandas(), [one.name for one in plan.inputs if one.type == "text"]
    table = policies.to_arrow()
    frames = {
        "pandas": pandas,
        "pandas object columns": pandas.astype(dict.fromkeys(texts, object)),
        "pandas categoricals": pandas.astype(dict.fromkeys(texts, "category")),
        "Arrow": table,
        "Arrow in chunks of 1,000": pa.Table.from_batches(table.to_batches(1_000)),
    }
    for label, frame in frames.items():
        contest(f"12 terms, {label}", plan, policies, frame)
    contest("12 terms with `explain` (peers without)", plan, policies, explain=True)
    engine, records = rating_engine.load(plan), policies.head(200).to_dicts()
    seconds = race({"explain": lambda: deque(map(engine.explain, records), 0)})["explain"]
    print(f"one worksheet: {duration(seconds / len(records))}")


if __name__ == "__main__":
    main()
