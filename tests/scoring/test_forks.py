import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, sys
import pyarrow as pa
from tests.scoring.plans import MOTOR, load

engine, book = load(MOTOR), pa.table({"age": [49, 200] * 500, "region": ["South"] * 1000})

def work():
    print(engine.quote({"age": 49, "region": "South"})["premium"], engine.score(book)["status"][1])

if sys.argv[1] == "scored":
    engine.score(book)
child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
child.start()
child.join(100)
print(child.exitcode, engine.score(book)["status"][0])
"""

IMPORTED_LATE = """
import multiprocessing, sys
import polars as pl
import pyarrow as pa

def work():
    from tests.scoring.plans import MOTOR, load
    print(load(MOTOR).score(pa.table({"age": [49, 200] * 500, "region": ["South"] * 1000}))["status"][1])

if sys.argv[1] == "queried":
    pl.LazyFrame({"a": range(1000)}).group_by("a").len().sort("a").collect()
child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
child.start()
child.join(100)
print(child.exitcode)
"""


@pytest.mark.parametrize(("parent", "printed"), [("imported", "invalid\n0\n"), ("queried", "1\n")])
def test_a_fork_is_seen_by_a_child_that_is_the_first_to_import_the_engine(parent, printed):
    ran = subprocess.run([sys.executable, "-c", IMPORTED_LATE, parent], capture_output=True, text=True, check=True)
    assert ran.stdout == printed
    assert ('get_context("spawn")' in ran.stderr) == (parent == "queried")


@pytest.mark.parametrize(("parent", "printed"), [("loaded", "392.07 invalid\n0 priced\n"), ("scored", "1 priced\n")])
def test_a_forked_child_scores_or_says_why_it_cannot(parent, printed):
    ran = subprocess.run([sys.executable, "-c", SCRIPT, parent], capture_output=True, text=True, check=True)
    assert ran.stdout == printed
    assert ('get_context("spawn")' in ran.stderr) == (parent == "scored")
