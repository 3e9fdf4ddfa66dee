import subprocess
import sys

import pytest

from tests.batch.books import home, saved

RUN = """
import sys
from rating_engine.cli.main import COMMANDS, main
for arguments in {}:
    assert not main(arguments, standalone_mode=False)
print(*sys.modules)
"""


def imported(commands, folder):
    result = subprocess.run([sys.executable, "-c", RUN.format(commands)], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy(tmp_path):
    modules = imported("[['--help'], *([name, '--help'] for name in COMMANDS)]", tmp_path)
    assert not modules & {"numpy", "pydantic", "polars", "pyarrow", "grpc", "numba", "rich"}


@pytest.mark.system
def test_a_quote_imports_nothing_that_only_books_need(tmp_path):
    home().save(tmp_path / "plan.json")
    saved(tmp_path, '{"sum_insured": 1, "postcode": "01001", "alarm": true, "start": "2027-01-01"}', "policy.json")
    assert not imported([["quote", "plan.json", "policy.json"]], tmp_path) & {"polars", "pyarrow", "pandas", "grpc"}
