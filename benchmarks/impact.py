"""`impact` on 10M rows. The target is within 3 times one `score` of the same file, in memory that does not grow."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import exporter
import rating_engine
from benchmarks.models import book, twelve_term_plan
from rating_engine.plan.schema import Plan

PART_ROWS, PARTS = 1_000_000, 10
TARGET = 3.0
REPEATS = 2


def refitted(plan: Plan) -> Plan:
    """Every term and the base rate differ, which is the most work for the drivers."""
    random, model = np.random.default_rng(1), plan.models[0]
    terms = [
        term.replace(coefficients=(term.coefficients * random.normal(1, 0.2, len(term.coefficients))).tolist())
        for term in model.terms
    ]
    return plan.replace(models=(model.replace(terms=terms, intercept=model.intercept + 0.03),))


def run(command: str, *arguments: str | Path) -> tuple[float, float]:
    """The best wall time in seconds, and the peak memory in MB."""
    times, peaks = [], []
    for _ in range(REPEATS):
        start = time.perf_counter()
        line = [Path(sys.executable).with_name(command), *arguments]
        with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(map(str, line))} failed")
        times.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss / 1024)
    return min(times), max(peaks)


def best(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    old = twelve_term_plan()
    new = refitted(old)
    with TemporaryDirectory() as name:
        folder = Path(name)
        old.save(folder / "old.json")
        new.save(folder / "new.json")
        book(old, PART_ROWS).write_parquet(folder / "part.parquet")
        for parts in (PARTS, 3 * PARTS):
            pl.concat([pl.scan_parquet(folder / "part.parquet")] * parts).sink_parquet(folder / f"{parts}.parquet")
        plans, whole = (folder / "old.json", folder / "new.json"), folder / f"{PARTS}.parquet"
        score, _ = run("rating-engine", "score", plans[0], whole, "-o", folder / "out.parquet")
        impact, peak = run("rating-export", "impact", *plans, whole, "--by", "region")
        _, larger_peak = run("rating-export", "impact", *plans, folder / f"{3 * PARTS}.parquet", "--by", "region")
        frame = pl.read_parquet(whole)

    rows = PART_ROWS * PARTS
    print(f"Commands on {rows:,} rows of Parquet: score {score:.2f} s, impact {impact:.2f} s, {impact / score:.2f}x")
    print(f"Peak memory of impact: {peak:.0f} MB, and {larger_peak:.0f} MB on {3 * rows:,} rows")
    scoring = best(lambda: rating_engine.load(old).score(frame))
    comparing = best(lambda: exporter.impact(old, new, frame, by="region"))
    print(f"In memory, for comparison: score {scoring:.2f} s, impact {comparing:.2f} s, {comparing / scoring:.2f}x")
    sys.exit(impact > TARGET * score)


if __name__ == "__main__":
    main()
