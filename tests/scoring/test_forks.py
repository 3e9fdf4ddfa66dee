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


@pytest.mark.parametrize(("parent", "printed"), [("loaded", "392.07 invalid\n0 priced\n"), ("scored", "1 priced\n")])
def test_a_forked_child_scores_or_says_why_it_cannot(parent, printed):
    ran = subprocess.run([sys.executable, "-c", SCRIPT, parent], capture_output=True, text=True, check=True)
    assert ran.stdout == printed
    assert ('get_context("spawn")' in ran.stderr) == (parent == "scored")
