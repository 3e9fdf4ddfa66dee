"""What docs/expressions.md promises of other machines, tried by hiding this processor's newer instructions."""

import os
import subprocess
import sys

import pytest

from benchmarks.models import book, twelve_term_plan

PORTABLE = """
import hashlib, sys
import polars as pl
import rating_engine
from benchmarks.models import twelve_term_plan
from tests.scoring.plans import inputs, load, steps

plan = twelve_term_plan()
results = [rating_engine.load(plan).score(pl.read_parquet(sys.argv[1]))["frequency"]]
links = ("identity", "log", "logit", "loglog")
models = [{"name": f"by_{link}", "link": link, "intercept": -0.3, "offset": "log(x)"} for link in links]
formulas = steps(a="sqrt(x) / 3 + x ** 3", b="x % 0.37 - x // 0.11", c="round(x * 1.0725, 2) + 0.001 * x")
names = [one["name"] for one in (*models, *formulas)]
engine = load({"inputs": inputs(x="number"), "models": models, "steps": formulas, "outputs": names})
results += engine.score(pl.DataFrame({"x": [n / 9973 for n in range(1, 100_000)]})).select(names).get_columns()
for column in results:
    assert not column.null_count()
    print(column.name, hashlib.sha256(column.cast(pl.Float64).to_numpy().tobytes()).hexdigest())
"""
WITHOUT_FMA_OR_AVX = {
    "NUMBA_CPU_NAME": "generic",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX,-AVX2,-FMA,-FMA4,-AVX512F",
    "OPENBLAS_CORETYPE": "Nehalem",
}


@pytest.mark.system
def test_arithmetic_curves_and_the_usual_links_give_the_same_bits_on_an_older_processor(tmp_path):
    book(twelve_term_plan(), 100_000, seed=3).write_parquet(tmp_path / "book.parquet")

    def run(**settings):
        command = [sys.executable, "-c", PORTABLE, tmp_path / "book.parquet"]
        ran = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.splitlines()

    here = run()
    assert len(here) == 8
    assert run(**WITHOUT_FMA_OR_AVX, NUMBA_CACHE_DIR=str(tmp_path / "kernel")) == here
