import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The third-party data, which is kept outside the repository."""
    folder = Path(os.environ.get("RATING_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    assert folder.is_dir(), f"{folder} is not there; set RATING_TEST_DATA"
    return folder
