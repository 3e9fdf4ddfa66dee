"""An actuary's day, under the imitation of Windows in windows.py."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.platforms.windows import ENVIRONMENT

ROOT = Path(__file__).parents[2]
DAY = """
import os, shlex, sys
import polars as pl, statsmodels.api as sm, statsmodels.formula.api as smf
import exporter
from examples.synthetic import motor_book
from exporter.cli.main import main as export
from rating_engine.cli.main import main as engine

def run(main, line, status=0):
    try:
        main(shlex.split(line))
    except SystemExit as stop:
        assert stop.code == status, (line, stop.code)

motor = sys.argv[2]
book = motor_book(rows=3000, seed=0)[["age", "region", "exposure", "claim_count"]]
book = book.assign(region=book.region.replace("North", "Łódź"), użycie=book.age % 3)
formula = "claim_count ~ region + age + użycie"
fitted = smf.glm(formula, book, family=sm.families.Poisson(), exposure=book.exposure).fit()
exporter.export(fitted, book, name="m", exposure="exposure").save("old.json")
book = book.assign(expected=fitted.fittedvalues)
book.to_csv("book.csv", index=False)
book.to_csv("book.csv.gz", index=False, encoding="utf-16")
book.to_parquet("book.parquet")
book.head(50).to_excel("book.xlsx", index=False)
pl.read_parquet("book.parquet").write_ndjson("book.jsonl")

for kind in ("csv", "csv.gz", "xlsx", "jsonl", "parquet"):
    run(engine, f"score old.json book.{kind} --keep expected -o prices.parquet")
run(engine, "parity old.json book.parquet --expected expected")
run(export, "override old.json region Łódź=1.5 -o new.json")
run(export, "convert new.json -o new.pb")
run(export, "diff old.json new.pb")
run(export, "impact old.json new.json book.csv")
run(export, "report new.json book.csv --actual claim_count -o report.html")
run(export, "manual new.json -o manual.xlsx")
run(export, f"build {motor} -o motor.json")
run(engine, "check motor.json")
run(engine, f"quote motor.json {motor}/policy.json --explain")
run(engine, "publish motor.json plans")
run(engine, f"withdraw plans motor {exporter.read('motor.json').content_hash}")
with open("prices.parquet", "rb"):
    run(engine, "score old.json book.csv -o prices.parquet", 2)
sys.platform = "win32"
run(engine, "serve motor.json --port 0", 2)
"""


def test_everything_but_serve_works(tmp_path_factory):
    folder, scratch = tmp_path_factory.mktemp("windows"), tmp_path_factory.mktemp("scratch")
    (folder / "day.py").write_text(DAY, "utf-8")
    command = [sys.executable, "-m", "tests.platforms.windows", "day.py", ROOT / "examples" / "motor"]
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": str(ROOT), "TMPDIR": str(scratch)}
    ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    printed, messages = (stream.decode(errors="replace") for stream in (ran.stdout, ran.stderr))
    assert ran.returncode == 0, messages
    assert not list(scratch.iterdir()) and not list(folder.rglob("*.tmp"))

    prices = pl.read_parquet(folder / "prices.parquet")
    assert prices["m"].to_list() == pytest.approx(prices["expected"].to_list(), rel=1e-12)
    assert "Łódź" in printed and "→" in printed and "premium = 867.93" in printed
    assert "Łódź" in (folder / "report.html").read_text("utf-8")
    assert "prices.parquet: cannot be replaced; it is read-only, or open in another program" in messages
    assert "serve does not run on Windows" in messages
