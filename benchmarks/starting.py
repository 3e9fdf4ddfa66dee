"""How long it takes to start: loading a large plan, one command, and the first run ever."""

import compileall
import json
import os
import subprocess
import sys
import sysconfig
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import rating_engine
from benchmarks.models import book, levels, plan_of, twelve_term_plan
from benchmarks.timing import duration, race, verdict

IMPORTS = "import click, numba, numpy; from pydantic import BaseModel"
COMMAND = Path(sysconfig.get_path("scripts"), "rating-engine")


def run(*command: object, **environment: str) -> str:
    done = subprocess.run(list(map(str, command)), env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def main(folder: Path) -> None:
    compileall.compile_dir(Path(rating_engine.__file__).parent, quiet=1)  # as installing it would
    large = folder / "large.json"
    plan_of([levels("postcode", 100_000, "{:06}")]).save(large)
    times = race({"load": partial(rating_engine.load, large), "json": lambda: json.loads(large.read_text())}, rounds=5)
    ratio = times["load"] / times["json"]
    print(f"load 100,000 levels: {duration(times['load'])}, {ratio:.1f}x json.loads; target 5x {verdict(ratio <= 5)}")

    plan, saved, policy, policies = (
        twelve_term_plan(),
        folder / "plan.json",
        folder / "policy.json",
        folder / "book.parquet",
    )
    plan.save(saved)
    policy.write_text(json.dumps(book(plan, 1).row(0, named=True)))
    book(plan, 100).write_parquet(policies)
    runners = {
        "quote": partial(run, COMMAND, "quote", saved, policy),
        "imports": partial(run, sys.executable, "-c", IMPORTS),
        # Numba imports scipy.linalg whenever it loads compiled code.
        "all imports": partial(run, sys.executable, "-c", f"{IMPORTS}; import scipy.linalg"),
        "help": partial(run, COMMAND, "--help"),
    }
    times = race(runners, rounds=5)
    ratio = times["quote"] / times["imports"]
    print(f"rating-engine quote: {duration(times['quote'])}, {ratio:.2f}x its imports; target 2x {verdict(ratio <= 2)}")
    print(f"  {times['quote'] / times['all imports']:.2f}x, counting the scipy.linalg that Numba itself imports")
    print(f"rating-engine --help: {duration(times['help'])}")

    for name, arguments in (("quote", [policy]), ("score", [policies, "-o", folder / "scored.parquet"])):
        start = time.perf_counter()
        said = run(COMMAND, name, saved, *arguments, NUMBA_CACHE_DIR=str(folder / f"cache-{name}"))
        seconds = time.perf_counter() - start
        print(f"first {name} ever: {duration(seconds)}; target 20 s {verdict(seconds < 20)}; {said.splitlines()[0]!r}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
