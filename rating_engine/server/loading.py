"""The plans that a worker has in memory. Those in force are loaded ahead; others load on demand and are let go."""

import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from rating_engine.client.errors import ServiceError
from rating_engine.plan.plans import Plan, read_plan
from rating_engine.server.catalogue import Version
from rating_engine.server.logs import log
from rating_engine.server.memory import LARGE_FILE_BYTES, give_back_memory
from rating_engine.server.plan_files import load_fault, valid_text

T = TypeVar("T")

IDLE_SECONDS = 30
_IDLE_SECONDS_IF_SUPERSEDED = 600  # a dated version that was superseded still prices mid-term changes
_SPARE_BYTES = 16 * 2**20  # of the files of idle plans; in memory a plan takes many times its file's size
_RETRY_SECONDS = 5


class StillLoading(ServiceError):
    """The call should be made again once `loaded` is done. No thread need wait for it."""

    def __init__(self, version: Version, loaded: Future[None]) -> None:
        super().__init__("UNAVAILABLE", f"{version.id} is still loading")
        self.loaded = loaded


@dataclass(slots=True)
class _Loaded(Generic[T]):
    plan: T
    version: Version
    file_bytes: int
    used: float


class LoadedPlans(Generic[T]):
    """`prepare` makes a plan ready to answer, or raises."""

    def __init__(self, prepare: Callable[[Plan], T]) -> None:
        self._prepare = prepare
        self._loaded: dict[str, _Loaded[T]] = {}  # these three by content hash
        self._loading: dict[str, Future[None]] = {}
        self._failed: dict[str, tuple[Version, float]] = {}
        self._lock = threading.Lock()
        # Apart, so that callers who pin old versions cannot delay a rollback.
        self._ahead, self._on_demand = ThreadPoolExecutor(4, "load"), ThreadPoolExecutor(2, "load-pinned")

    def __contains__(self, version: Version) -> bool:
        return version.id.content_hash in self._loaded

    def get(self, version: Version) -> T:
        while (loaded := self._loaded.get(version.id.content_hash)) is None:
            if future := self._start(version, self._on_demand):
                raise StillLoading(version, future)
            if version not in self:
                raise ServiceError("UNAVAILABLE", f"{version.id} cannot be loaded: its files are damaged or missing")
        loaded.used = time.monotonic()
        return loaded.plan

    def load_ahead(self, version: Version) -> bool:
        """Whether the version is still loading."""
        return self._start(version, self._ahead) is not None

    def release(self, kept: Collection[str], unwanted: Collection[str]) -> None:
        """Lets go of the unwanted hashes, and of the idle ones that are not kept. A call in flight keeps its plan."""
        now, spare_bytes, released_bytes = time.monotonic(), 0, 0
        for key in sorted(self._loaded.copy().keys() - kept, key=lambda key: -self._loaded[key].used):
            version, size, idle = self._loaded[key].version, self._loaded[key].file_bytes, now - self._loaded[key].used
            superseded = version.state == "active" and version.new_business
            crowded = spare_bytes > 0 and spare_bytes + size > _SPARE_BYTES and idle > 1
            if key in unwanted or crowded or idle > (_IDLE_SECONDS_IF_SUPERSEDED if superseded else IDLE_SECONDS):
                del self._loaded[key]
                released_bytes += size
                log("info", "plan_released", **version.id._asdict())
            else:
                spare_bytes += size
        if released_bytes > LARGE_FILE_BYTES:
            give_back_memory()

    def _start(self, version: Version, pool: ThreadPoolExecutor) -> Future[None] | None:
        key = version.id.content_hash
        with self._lock:
            if key not in self._loading and key not in self._loaded:
                failed, when = self._failed.get(key, (None, 0))
                if failed != version or time.monotonic() - when > _RETRY_SECONDS:
                    self._loading[key] = pool.submit(self._load, version)
            return self._loading.get(key)

    def _load(self, version: Version) -> None:
        key, loaded, fault = version.id.content_hash, None, "no sound file holds it"
        for path in version.paths:
            try:
                size, plan = path.stat().st_size, read_plan(path)
                if plan.content_hash == key:
                    loaded = _Loaded(self._prepare(plan), version, size, time.monotonic())
                    break
            except Exception as error:  # no file may stop the plans that are already served
                fault = load_fault(path, error)
        if loaded and loaded.file_bytes > LARGE_FILE_BYTES:
            give_back_memory()
        with self._lock:
            del self._loading[key]
            earlier = self._failed.pop(key, None)
            if loaded:
                self._loaded[key] = loaded
            else:
                self._failed[key] = version, time.monotonic()
        if not (loaded or earlier):
            log("error", "plan_unavailable", **version.id._asdict(), reason=valid_text(fault)[:2_000])
