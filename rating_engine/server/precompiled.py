"""The kernel compiled ahead, as when an image is built: `python -m rating_engine.server.precompiled FOLDER`.

Numba compiles for one model of processor, and a pod may run on another. So this form is for no model, and uses only
common instructions. A server asks for those of them that its own processor has, and Numba's cache is keyed by what is
asked for, so no server can load an instruction that its processor lacks.

Numba reads its settings once, so nothing here may import it before they are set.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

# x86-64-v3, in LLVM's names. An ARM processor has none of them, and gets its architecture's baseline.
_COMMON = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"
_PROCESSOR_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")


def _common_features() -> str:
    from llvmlite.binding import get_host_cpu_features

    with suppress(RuntimeError):  # LLVM cannot tell on some systems
        present = get_host_cpu_features()
        return ",".join(f"+{name}" for name in _COMMON.split() if present.get(name))
    return ""


def _cache_in(folder: str, features: str) -> Path:
    return Path(folder, hashlib.sha256(features.encode()).hexdigest()[:12])


def _set_numba(features: str, cache: Path) -> None:
    os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=str(cache))


@contextmanager
def precompiled_kernel() -> Iterator[None]:
    """Has this process and its workers use the kernel in RATING_PRECOMPILED, if it fits. Otherwise they compile."""
    folder = os.environ.get("RATING_PRECOMPILED")
    with ExitStack() as stack:
        if folder and os.environ.keys().isdisjoint(_PROCESSOR_SETTINGS):
            features = _common_features()
            with suppress(OSError):  # none was compiled for these features, or no folder is writable
                # Numba will not read a cache that it cannot write to.
                copy = Path(stack.enter_context(TemporaryDirectory(prefix="kernel-")))
                for module in _cache_in(folder, features).iterdir():
                    (copy / module.name).mkdir()
                    for file in module.iterdir():
                        shutil.copyfile(file, copy / module.name / file.name)
                _set_numba(features, copy)
        yield


def precompile(folder: str) -> None:
    """Runs each compiled function that a server calls."""
    features = _common_features()
    _set_numba(features, _cache_in(folder, features))

    import pyarrow as pa

    from rating_engine.plan.plans import parse_plan
    from rating_engine.server.grpc_messages import Codec
    from rating_engine.server.service import ServedPlan

    # Many levels take a different hash table from a few, and a long book's notes a different routine.
    key = {"name": "zone", "type": "text", "cells": [f"zone {number}" for number in range(1_000)]}
    column = {"name": "factor", "numbers": [1.5] * 1_000, "fallback": "1"}
    cars = {"name": "cars", "type": "list", "id": "plate", "fields": [{"name": "plate", "type": "text"}]}
    plan = {
        "format_version": 1,
        "name": "precompiled",
        "inputs": [{"name": "zone", "type": "text"}, cars],
        "tables": [{"name": "area", "keys": [key], "columns": [column]}],
        "steps": [{"name": "premium", "formula": "area(zone)"}],
    }
    engine, policy = ServedPlan(parse_plan(plan)).engine, {"zone": "unlisted", "cars": [{"plate": "A1"}]}
    engine.explain(policy)
    engine.score_book(pa.Table.from_pylist([policy] * 50_000))
    Codec()


if __name__ == "__main__":
    precompile(sys.argv[1])
