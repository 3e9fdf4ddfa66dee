"""What a worker serves while plans load, and which it keeps in memory."""

import threading
import time

import pytest

from rating_engine.client import ServiceError
from rating_engine.plan.plans import read_plan
from rating_engine.server.catalogue import Version
from rating_engine.server.http_methods import Options
from rating_engine.server.loading import IDLE_SECONDS, StillLoading
from rating_engine.server.versions import ServedVersions
from tests.server.plans import motor, write
from tests.server.running import wait_until


@pytest.fixture
def version(tmp_path):
    def make(label, state="active", name="motor"):
        path = write(tmp_path / f"{name}-{label}.json", motor(label, name=name))
        return Version.of(read_plan(path))._replace(state=state, paths=(path,))

    return make


@pytest.fixture
def slow():
    """The plan with the label "slow" loads only once this is set."""
    yield (loaded := threading.Event())
    loaded.set()


@pytest.fixture
def served(slow, version):
    versions = ServedVersions(lambda plan: (plan.version != "slow" or slow.wait(30)) and plan.version)
    versions.install([version("1"), version("2")], {})
    wait_until(lambda: versions.refresh() or versions.was_whole)
    return versions


def answer(served, **options):
    chosen = served.catalogue.choose(Options(plan="motor", **options))
    try:
        return served.plans.get(chosen)
    except StillLoading as waiting:
        waiting.loaded.result()
        return served.plans.get(chosen)


def test_a_new_version_takes_traffic_once_it_is_loaded(served, slow, version):
    served.install([version("1"), version("2"), version("slow")], {})
    assert answer(served) == "2"
    slow.set()
    wait_until(lambda: served.refresh() or answer(served) == "slow")


@pytest.mark.parametrize("loading", ["home", "motor"])
def test_a_withdrawal_waits_for_no_load(served, version, loading):
    served.install([version("1"), version("2"), version("slow", name=loading)], {})
    served.install([version("1"), version("2", "withdrawn"), version("slow", name=loading)], {})
    assert served.catalogue.choose(Options(plan="motor")).id.version == {"home": "1", "motor": "slow"}[loading]
    assert (answer(served, version="1"), version("2") in served.plans) == ("1", False)


def test_a_version_that_is_not_in_force_loads_on_demand_and_is_let_go(served, version, monkeypatch):
    assert (version("1") in served.plans, answer(served, version="1")) == (False, "1")
    served.refresh()
    assert version("1") in served.plans
    later = time.monotonic() + IDLE_SECONDS + 1
    monkeypatch.setattr(time, "monotonic", lambda: later)
    served.refresh()
    assert (version("1") in served.plans, version("2") in served.plans) == (False, True)


def test_a_file_that_was_edited_since_the_scan_is_not_loaded(served, tmp_path):
    write(tmp_path / "motor-1.json", motor("1", 350))
    with pytest.raises(ServiceError, match="motor 1 cannot be loaded"):
        answer(served, version="1")
