"""The tests of gRPC again, on a grpcio whose private layer is not as the server expects."""

import os

import pytest

from tests.server.conftest import usual_server
from tests.server.test_grpc import *  # noqa: F403

ONLY_PUBLIC = """
import grpc

class Public:
    def __init__(self, server):
        for name in dir(grpc.Server):
            if not name.startswith("_"):
                setattr(self, name, getattr(server, name))

make = grpc.server
grpc.server = lambda *args, **options: Public(make(*args, **options))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (site / "sitecustomize.py").write_text(ONLY_PUBLIC)
    env = {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}
    with usual_server(tmp_path_factory.mktemp("served"), env) as running:
        yield running


@pytest.fixture(scope="module")
def stub(server):
    with server.stub() as connected:
        yield connected


def test_the_log_says_that_quotes_are_slower(server):
    assert len(server.events("slower_grpc")) == 1
    assert not server.events("internal_error")
