"""`impact` on 10M rows. The target is within 3 times one `score` of the same file, in memory that does not grow."""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import exporter
import rating_engine
from benchmarks.models import book, twelve_term_plan
from benchmarks.timing import duration, race, verdict
from rating_engine.plan.plans import Plan

PART_ROWS, PARTS = 1_000_000, 10
TARGET = 3.0
GROWTH = 1.25


def refitted(plan: Plan) -> Plan:
    """Every term and the base rate differ, which is the most work for the drivers."""
    random, model = np.random.default_rng(1), plan.models[0]
    terms = [
        term.replace(coefficients=(term.coefficients * random.normal(1, 0.2, len(term.coefficients))).tolist())
        for term in model.terms
    ]
    return plan.replace(models=(model.replace(terms=terms, intercept=model.intercept + 0.03),))


def prepare(folder: Path) -> None:
    old = twelve_term_plan()
    old.save(folder / "old.json")
    refitted(old).save(folder / "new.json")
    part = book(old, PART_ROWS)
    part.head(10).write_parquet(folder / "few.parquet")
    pl.concat([part.lazy()] * PARTS).sink_parquet(folder / "book.parquet")
    (folder / "larger").mkdir()
    for seed in range(3):
        pl.concat([book(old, PART_ROWS, seed).lazy()] * PARTS).sink_parquet(folder / "larger" / f"{seed}.parquet")


def peak_of(command: str, folder: Path) -> float:
    """Runs a command in the folder, and gives its peak memory in MB."""
    program, *arguments = command.split()
    line = [Path(sys.executable).with_name(program), *arguments]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main(folder: Path) -> bool:
    # A child inherits the peak memory of its parent, so the book is made elsewhere.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(prepare, folder).result()
    impact, rows, peaks = "rating-export impact old.json new.json {} --by region", PART_ROWS * PARTS, []
    peak_of(impact.format("few.parquet"), folder)  # fills the compiler's cache
    times = race(
        {
            "score": lambda: peak_of("rating-engine score old.json book.parquet -o out.parquet", folder),
            "impact": lambda: peaks.append(peak_of(impact.format("book.parquet"), folder)),
        }
    )
    fast = times["impact"] <= TARGET * times["score"]
    print(f"The commands on {rows:,} rows of Parquet: {compared(times)} ({verdict(fast)})", flush=True)
    larger = peak_of(impact.format("larger"), folder)
    bounded = larger <= GROWTH * max(peaks)
    print(
        f"Peak memory: {max(peaks):.0f} MB, and {larger:.0f} MB on {3 * rows:,} rows ({verdict(bounded)})", flush=True
    )

    old, new = (exporter.read(folder / name) for name in ("old.json", "new.json"))
    frame = pl.read_parquet(folder / "book.parquet")
    rating_engine.load(old).score(frame)  # the first pass over a new frame is slow for either
    exporter.impact(old, new, frame.head(10))
    times = race(
        {
            "score": lambda: rating_engine.load(old).score(frame),
            "impact": lambda: exporter.impact(old, new, frame, by="region"),
        }
    )
    print(f"The functions on a frame, with no file to read or write: {compared(times)}")
    return fast and bounded


def compared(times: dict[str, float]) -> str:
    return (
        f"score {duration(times['score'])}, impact {duration(times['impact'])}, {times['impact'] / times['score']:.2f}x"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        sys.exit(not main(Path(name)))
