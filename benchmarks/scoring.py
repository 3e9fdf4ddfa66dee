"""The 12-term model on a book in memory, and one quote at a time."""

from collections import deque
from functools import partial

import numpy as np

import rating_engine
from benchmarks import peers
from benchmarks.contest import book_peers, check_equal
from benchmarks.models import NOTED_TAIL_SHARE, book, twelve_term_plan
from benchmarks.timing import duration, race, verdict

ROWS, QUOTES = 1_000_000, 10_000


def main() -> None:
    plan = twelve_term_plan()
    engine = rating_engine.load(plan)
    for tails, target in ((NOTED_TAIL_SHARE, 12), (0, 15)):
        policies = book(plan, ROWS, seed=1, tails=tails)
        scored = engine.score(policies)
        expected = scored["frequency"].to_numpy()
        times = race({"rating-engine": partial(engine.score, policies), **book_peers(plan, policies, expected)})
        print(f"score {ROWS:,} rows, {scored['notes'].count() / ROWS:.0%} of them with notes")
        for name, seconds in times.items():
            print(f"  {name}: {duration(seconds)}, {ROWS / seconds / 1e6:.1f}M rows/s")
        ours = times.pop("rating-engine")
        fastest, ratio = min(times.values()) / ours, times["DuckDB"] / ours
        print(f"  {fastest:.1f}x the fastest peer, {ratio:.1f}x DuckDB; target {target}x {verdict(ratio >= target)}")

    records = policies.head(QUOTES).to_dicts()
    plain = peers.onnx_session(plan, threads=1)
    kinds = {declared.name: object if declared.type == "text" else float for declared in plan.inputs}
    quoters = {
        "rating-engine": lambda policy: engine.quote(policy)["frequency"],
        "onnxruntime, a graph per term": lambda policy: plain.run(
            None, {name: np.array([policy[name]], kind) for name, kind in kinds.items()}
        )[0][0],
        "onnxruntime, terms stacked": peers.stacked_onnx_quoter(plan),
    }
    for name, quoter in quoters.items():
        check_equal(name, list(map(quoter, records)), expected[:QUOTES])
    times = race(
        {name: partial(lambda one: deque(map(one, records), 0), quoter) for name, quoter in quoters.items()}, rounds=5
    )
    for name, seconds in times.items():
        print(f"quote from a dict, {name}: {duration(seconds / QUOTES)}")
    ratio = 1 / times.pop("rating-engine") * min(times.values())
    print(f"quote: {ratio:.1f}x onnxruntime at its fastest; target 15x {verdict(ratio >= 15)}")


if __name__ == "__main__":
    main()
