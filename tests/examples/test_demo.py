import re
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml

ROOT = Path(__file__).parents[2]


@pytest.mark.system
def test_the_demo_goes_from_a_fit_to_a_served_price_and_stops(tmp_path):
    work = tmp_path / "with a space"
    demo = subprocess.run(
        [sys.executable, "-m", "examples.demo", work], cwd=ROOT, capture_output=True, text=True, timeout=600
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    commands = re.findall(r"^\$ rating-\w+ (\w+)", demo.stdout, re.M)
    assert commands[:9] == ["build", "serve", "score", "parity", "parity", "breakdown", "round", "rebalance", "impact"]
    assert re.search(r"\(\+3\.00%\) on the ([\d,]+) of \1 policies", demo.stdout)

    tests = yaml.load((ROOT / "examples" / "motor" / "plan.yaml").read_bytes(), yaml.BaseLoader)["tests"]
    premium = tests["two drivers and two cars"]["expect"]["premium"]
    assert re.search(rf"^step +premium .* {premium}$", demo.stdout, re.M)
    assert pl.read_parquet(work / "prices.parquet")["premium"].count() == pl.read_parquet(work / "book.parquet").height

    port = int(re.search(r"Serving on 127\.0\.0\.1:(\d+)", demo.stdout)[1])
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
