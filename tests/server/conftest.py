"""One server for the tests that change nothing in it."""

import pytest

from tests.server import plans
from tests.server.running import serve


def usual_server(folder, env=None):
    plans.write(folder / "motor-1.json", plans.motor("1", 90))
    plans.write(folder / "motor-2.pb", plans.motor("2", 100))
    plans.write(folder / "household.json", plans.household())
    plans.write(folder / "dated-jan.json", plans.motor("jan", 200, ("2027-01-01", "2027-02-01"), name="dated"))
    plans.write(folder / "dated-jul.json", plans.motor("jul", 300, ("2027-07-01", "2027-08-01"), name="dated"))
    return serve(folder, "--max-batch-policies", 100, "--max-message-bytes", 200_000, "--probe-port", 0, env=env)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with usual_server(tmp_path_factory.mktemp("served")) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture(scope="session")
def stub(server):
    with server.stub() as connected:
        yield connected
