import os
from functools import partialmethod
from importlib.metadata import version
from pathlib import Path

import pytest
from click.testing import CliRunner, Result

from rating_engine.libraries import release

if version("click").startswith("8.1."):
    # Later releases give a command's standard error both apart and as part of its output.
    CliRunner.__init__ = partialmethod(CliRunner.__init__, mix_stderr=False)
    Result.output = property(lambda result: result.stdout + result.stderr)


def pytest_collection_modifyitems(config, items):
    too_new = {
        item
        for item in items
        for package, needed in (mark.args for mark in item.iter_markers("since"))
        if release(version(package)) < release(needed)
    }
    config.hook.pytest_deselected(items=list(too_new))
    items[:] = [item for item in items if item not in too_new]


@pytest.fixture(scope="session")
def shared_data():
    """The third-party data, which is kept outside the repository."""
    folder = Path(os.environ.get("RATING_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    assert folder.is_dir(), f"{folder} is not there; set RATING_TEST_DATA"
    return folder
