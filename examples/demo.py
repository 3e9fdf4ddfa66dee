"""From a fit to a quote and a revision: `python -m examples.demo [WORK_FOLDER]`. It prints each command."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from examples.motor.book import household_policies
from examples.motor.fit import fit, training_book

MANUAL = Path(__file__).parent / "motor"
START_SECONDS = 180  # the first run ever compiles the kernel
QUOTE = """import json
from rating_engine.client import Client
with Client({address!r}) as client, open({policy!r}) as file:
    policy = json.load(file)
    print(client.explain(policy).detail())"""
# The server's settings can come from the environment, and the demo's must stay on loopback.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("RATING_")}


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def announced(program: str, *arguments: str | Path) -> list[str]:
    """Prints a command as a reader would type it, and returns it as this environment runs it."""
    print(f"$ {shlex.join([program, *map(str, arguments)])}", flush=True)
    installed = sys.executable if program == "python" else Path(sysconfig.get_path("scripts"), program)
    return [str(installed), *map(str, arguments)]


def run(program: str, *arguments: str | Path) -> None:
    if status := subprocess.run(announced(program, *arguments), env=ENVIRONMENT, check=False).returncode:
        sys.exit(f"The demo stopped: {program} ended with status {status}.")


@contextmanager
def server(plan: Path, log: Path) -> Iterator[str]:
    """Serves a plan on a free loopback port, and gives its address."""
    command = announced("rating-engine", "serve", plan, "--port", "0")
    with log.open("w") as output, subprocess.Popen(command, stderr=output, env=ENVIRONMENT) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (ready := [line for line in log.read_text().split("\n")[:-1] if '"serving"' in line]):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The server did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield "{host}:{port}".format_map(json.loads(ready[0]))
        finally:
            process.terminate()


def main(work: Path) -> None:
    manual, plan = work / "manual", work / "motor.json"
    shutil.copytree(MANUAL, manual, ignore=shutil.ignore_patterns("*.py", "__*", "models", "build"), dirs_exist_ok=True)

    heading("Fit frequency and severity on a synthetic book, and export them")
    run("python", "-m", "examples.motor.fit", manual / "models")

    heading("Build the rate manual around them, and run its test quotes")
    run("rating-export", "build", manual, "-o", plan)

    heading("Start the server")
    with server(plan, work / "server.log") as address:
        print(f"Serving on {address}")

        heading("Quote two drivers and two cars over gRPC, with the worksheet")
        script = work / "quote.py"
        script.write_text(QUOTE.format(address=address, policy=str(manual / "policy.json")) + "\n", encoding="utf-8")
        print(f"$ cat {shlex.quote(str(script))}\n{script.read_text(encoding='utf-8')}", end="")
        run("python", script)

        heading("Score a book of households")
        household_policies(10_000, seed=2).write_parquet(work / "book.parquet")
        run("rating-engine", "score", plan, work / "book.parquet", "-o", work / "prices.parquet", "--keep", "policy_id")
        print(pl.read_parquet(work / "prices.parquet", columns=["policy_id", "premium", "status"], n_rows=5))

        heading("Parity: the exported frequency against statsmodels, on the whole training book")
        fitted, book = fit(training_book())["frequency"]
        book.assign(predicted=fitted.fittedvalues).to_parquet(work / "predictions.parquet")
        frequency = manual / "models" / "frequency.json"
        run("rating-engine", "parity", frequency, work / "predictions.parquet", "--expected", "predicted")

        heading("Parity: the live server against the test quotes and the reference evaluator")
        run("rating-engine", "parity", plan, "--target", address, "--limit", "500")

    heading("Say why that policy's premium is what it is")
    run("rating-engine", "breakdown", plan, manual / "policy.json")

    heading("Round the models for filing, raise the rates by 3%, and show what that does to the book")
    book_file, revised = work / "book.parquet", work / "revised.json"
    run("rating-export", "round", manual, "--book", book_file)
    target = ["--match", str(plan), "--change", "3%", "--adjust", "frequency"]
    release = ["--version", "2027.07", "--effective", "2027-07-01", "--renewal", "2027-08-01"]
    run("rating-export", "rebalance", manual, book_file, *target, *release, "-o", revised)
    run("rating-export", "impact", plan, revised, book_file, "--limits", "--top", "0")

    heading("The server has stopped. docs/tutorial.md has a whole revision. To carry on by hand:")
    if sys.prefix != sys.base_prefix:
        announced("source", os.path.relpath(Path(sysconfig.get_path("scripts"), "activate")))
    announced("rating-engine", "quote", plan, manual / "policy.json", "--detail")
    announced("rating-engine", "serve", plan, "--port", "50051", "--http-port", "8080")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "build/demo"))
