"""Prometheus metrics. Any worker reports the totals of all, even of those that died.

Label values come from the server and its plans, never from a request.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from rating_engine.errors import PolicyError
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.plans import Plan
from rating_engine.result_schema import Answer
from rating_engine.results import Note, Quote
from rating_engine.server.catalogue import Version
from rating_engine.server.counts import Counts

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0)
_BUCKET_NAMES = (*map(str, _BUCKETS), "+Inf")
_ITEM = re.compile(r"\[[0-9]+\]")
_COUNTERS = {
    "rating_calls": ("Calls answered.", ("door", "method", "code")),
    "rating_policies": ("Policies, by their status.", ("plan", "version", "status")),
    "rating_refusals": ("Reasons that policies were invalid.", ("plan", "field", "code")),
    "rating_notes": ("Defaults, fallbacks and extrapolations used.", ("plan", "field", "kind")),
}
_SECONDS = "rating_call_seconds"
_counts: Counts | None = None


def count_in(counts: Counts) -> None:
    """Until a process calls this, it counts nothing."""
    global _counts
    _counts = counts


def _add(*series: str, amount: float = 1) -> None:
    if _counts:
        _counts.add(series, amount)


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
        self._fields |= {at.label for at in inputs_at(plan.inputs)}

    def count_answers(self, answers: Iterable[Answer]) -> None:
        counts: dict[tuple[str, tuple[Note, ...]], int] = {}
        for answer in answers:
            if isinstance(answer, PolicyError):
                self.count_status("invalid")
                self.count_refusals(Counter((each.field, each.code) for each in answer.refusals))
            else:
                quote = answer if isinstance(answer, Quote) else answer.quote
                kind = quote.status, quote.notes
                counts[kind] = counts.get(kind, 0) + 1
        for (status, notes), count in counts.items():
            self.count_status(status, count)
            for note in notes:
                self.count_note(note.field, note.kind, count)

    def count_status(self, status: str, count: int = 1) -> None:
        _add("rating_policies", self._plan, self._version, status, amount=count)

    def count_refusals(self, refusals: Mapping[tuple[str, str], int]) -> None:
        for (field, code), count in refusals.items():
            _add("rating_refusals", self._plan, self._label(field), code, amount=count)

    def count_note(self, field: str, kind: str, count: int = 1) -> None:
        _add("rating_notes", self._plan, self._label(field), kind, amount=count)

    def _label(self, field: str) -> str:
        name = field if field in self._fields else _ITEM.sub("", field)
        return name if name in self._fields else "(other)"


def count_call(protocol: str, method: str, code: str, seconds: float) -> None:
    _add("rating_calls", protocol, method, code)
    _add(_SECONDS, protocol, method, _BUCKET_NAMES[bisect_left(_BUCKETS, seconds)])
    _add(_SECONDS, protocol, method, "sum", amount=seconds)


class _Totals:
    def collect(self) -> Iterator[Any]:
        totals = _counts.totals() if _counts else {}
        counters = {
            name: CounterMetricFamily(name, about, labels=labels) for name, (about, labels) in _COUNTERS.items()
        }
        seconds = HistogramMetricFamily(_SECONDS, "Time to answer.", labels=("door", "method"))
        for (name, *labels), total in totals.items():
            if name in counters:
                counters[name].add_metric(labels, total)
            elif labels.pop() == "sum":
                running = accumulate(totals.get((name, *labels, bucket), 0) for bucket in _BUCKET_NAMES)
                seconds.add_metric(labels, list(zip(_BUCKET_NAMES, running, strict=True)), total)
        yield from (*counters.values(), seconds)


def exposition(state: SupervisorState) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Totals())
    registry.register(state)
    return generate_latest(registry)
