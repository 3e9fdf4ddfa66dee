"""The parity evidence: a plan's verification cases, replayed as the report is written."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import rating_engine
from exporter.review.listings import Listing
from rating_engine.errors import PolicyError
from rating_engine.plan.plans import Plan
from rating_engine.scoring.cases import replay

ORIGINS = {"source": "The fitting library", "author": "The plan's author", "reference": "The reference evaluator"}


class Evidence(NamedTuple):
    cases: int
    failed: int
    summary: Listing
    failures: Listing


def evidence_for(plan: Plan) -> Evidence:
    engine = rating_engine.load(plan, verify=False)
    counts, failed = Counter[str](), Counter[str]()
    largest: dict[str, float] = defaultdict(float)
    failures = []
    for number, case in enumerate(plan.cases, 1):
        mismatches = replay(engine, [case])
        counts[case.origin] += 1
        failed[case.origin] += bool(mismatches)
        failures += [[case.name or f"case {number}", m.output, str(m.expected), str(m.actual)] for m in mismatches]
        with suppress(PolicyError):
            differences = _differences(case.expected, dict(engine.quote(case.policy)))
            largest[case.origin] = max([largest[case.origin], *differences])
    rows = [[ORIGINS[origin], count, count - failed[origin], largest[origin]] for origin, count in counts.items()]
    formats = {"Cases": ",", "Agree": ",", "Largest relative difference": ".1e"}
    return Evidence(
        counts.total(),
        failed.total(),
        Listing(["Expected answers from", *formats], rows, formats),
        Listing(["Case", "Output", "Expected", "Engine"], failures[:20]),
    )


def _differences(expected: Any, actual: Any) -> Iterator[float]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected.keys() & actual.keys():
            yield from _differences(expected[name], actual[name])
    elif isinstance(expected, float) and isinstance(actual, float) and expected != actual:
        yield abs(actual - expected) / max(abs(expected), abs(actual))
