"""Prometheus metrics. Each worker counts in files, so any worker can report the totals, even of those that died.

Label values come from the server and its plans, never from a request.
"""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from rating_engine.plan.schema import Plan
from rating_engine.server.catalogue import Version

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_ITEM = re.compile(r"\[.*\]", re.S)


def _counter(name: str, description: str, *labels: str) -> Any:
    """Looking a series up by its labels costs more than counting in it, so each is kept."""
    return cache(Counter(name, description, labels, registry=None).labels)


_calls = _counter("rating_calls", "Calls answered.", "door", "method", "code")
_policies = _counter("rating_policies", "Policies, by their status.", "plan", "version", "status")
_refusals = _counter("rating_refusals", "Reasons that policies were invalid.", "plan", "field", "code")
_notes = _counter("rating_notes", "Defaults, fallbacks and extrapolations used.", "plan", "field", "kind")
_seconds = cache(
    Histogram("rating_call_seconds", "Time to answer.", ("door", "method"), buckets=_BUCKETS, registry=None).labels
)


class SupervisorState(NamedTuple):
    """What the supervisor sends each worker: the versions to serve, and its own counts for the metrics."""

    versions: tuple[Version, ...] = ()
    rejected_files: int = 0
    restarts: int = 0
    doubts: tuple[tuple[str, str], ...] = ()

    def collect(self) -> Iterator[Any]:
        plans = GaugeMetricFamily("rating_plan", "Versions held.", labels=("plan", "version", "content_hash", "state"))
        for version in self.versions:
            plans.add_metric((*version.id, version.state), 1)
        yield plans
        yield GaugeMetricFamily("rating_rejected_files", "Plan files that are not being served.", self.rejected_files)
        yield CounterMetricFamily("rating_worker_restarts", "Workers replaced.", self.restarts)


class PlanMetrics:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._version = plan.name, plan.version
        self._fields = {part.name for parts in (plan.tables, plan.models, plan.steps, plan.rules) for part in parts}
        for each in plan.inputs:
            self._fields |= {each.label, *(f"{each.label}.{field.label}" for field in each.fields)}

    def count_status(self, status: str, count: int = 1) -> None:
        _policies(self._plan, self._version, status).inc(count)

    def count_refusals(self, refusals: Mapping[tuple[str, str], int]) -> None:
        for (field, code), count in refusals.items():
            _refusals(self._plan, self._label(field), code).inc(count)

    def count_note(self, field: str, kind: str, count: int = 1) -> None:
        _notes(self._plan, self._label(field), kind).inc(count)

    def _label(self, field: str) -> str:
        return next((name for name in (field, _ITEM.sub("", field)) if name in self._fields), "(other)")


def count_call(protocol: str, method: str, code: str, seconds: float) -> None:
    _calls(protocol, method, code).inc()
    _seconds(protocol, method).observe(seconds)


def exposition(state: SupervisorState) -> bytes:
    registry = CollectorRegistry()
    MultiProcessCollector(registry, os.environ["PROMETHEUS_MULTIPROC_DIR"])  # type: ignore[no-untyped-call]
    registry.register(state)
    return generate_latest(registry)
