import pytest


@pytest.fixture(params=[2**20, 1], ids=["one block", "a block a line"])
def any_blocks(request, monkeypatch):
    """Runs a test twice, to show that its outcome does not hang on where the file is cut."""
    monkeypatch.setattr("rating_engine.batch.sources.text.BLOCK_BYTES", request.param)
