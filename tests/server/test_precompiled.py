"""The kernel that an image's build compiles."""

import os
import subprocess
import sys
from unittest import mock

import llvmlite.binding
import pytest

from rating_engine.server.precompiled import _cache_in, _common_features, precompiled_kernel
from tests.server.plans import postcodes, write
from tests.server.running import serve

BUILDER = {"sse4.2": True, "avx": True, "avx2": True, "avx512f": True}


@pytest.fixture
def settings_on(tmp_path, monkeypatch):
    """What a server on some processor changes in its environment, given an image that BUILDER made."""
    monkeypatch.setattr(llvmlite.binding, "get_host_cpu_features", lambda: BUILDER)
    (_cache_in(tmp_path, _common_features()) / "kernel").mkdir(parents=True)

    def settings(features, **given):
        monkeypatch.setattr(llvmlite.binding, "get_host_cpu_features", lambda: features)
        given = {"RATING_PRECOMPILED": str(tmp_path)} | given
        with mock.patch.dict(os.environ, given, clear=True), precompiled_kernel():
            return dict(os.environ.items() - given.items())

    return settings


def test_another_model_with_the_common_instructions_uses_it(settings_on):
    settings = settings_on(BUILDER | {"avx512f": False})
    assert (settings["NUMBA_CPU_NAME"], settings["NUMBA_CPU_FEATURES"]) == ("generic", "+avx,+avx2,+sse4.2")
    assert not os.path.exists(settings["NUMBA_CACHE_DIR"])  # the copy goes when the server stops


def test_a_processor_that_lacks_an_instruction_compiles_its_own(settings_on):
    assert settings_on(BUILDER | {"avx2": False}) == {}


@pytest.mark.parametrize("given", [{"NUMBA_CPU_NAME": "znver3"}, {"NUMBA_ENABLE_AVX": "0"}, {"RATING_PRECOMPILED": ""}])
def test_it_can_be_set_aside(settings_on, given):
    assert settings_on(BUILDER, **given) == {}


@pytest.mark.system
def test_a_new_server_compiles_nothing(tmp_path):
    kernel, unused = tmp_path / "kernel", tmp_path / "cache"
    subprocess.run([sys.executable, "-m", "rating_engine.server.precompiled", kernel], check=True)
    compiled = {path.name.partition(".")[2].rpartition("_")[0] for path in kernel.rglob("*.nbi")}
    assert compiled >= {"identity", "spread", "trace_quote", "read_struct", "write_results"}
    # Numba then prints what it loads and saves.
    settings = {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1", "NUMBA_CACHE_DIR": str(unused)}
    plan = write(tmp_path / "plan.json", postcodes(500))
    with serve(plan, env=settings | {"RATING_PRECOMPILED": str(kernel)}) as server:
        assert server.http("/v1/quote", {"policy": {"postcode": "P0000007"}})[1]["outputs"] == {"premium": "150.00"}
        assert "error" in server.http("/v1/quote", {"policy": {"postcode": "Q1"}})[1]
        assert "data loaded" in server.log and "data saved" not in server.log
    assert not unused.exists()
