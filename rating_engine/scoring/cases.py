"""Replays verification cases."""

from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, Protocol

from rating_engine.errors import AddedRefusal, PolicyError
from rating_engine.plan.schema import Case
from rating_engine.plan.values import spell
from rating_engine.results import Quote

TOLERANCE = 1e-12


class Mismatch(NamedTuple):
    case: Case
    output: str  # or "status"
    expected: Any
    actual: Any
    tolerance: float | None

    def __str__(self) -> str:
        return f"{self.output} should be {_show(self.expected)}, but is {_show(self.actual)}"


class Quotes(Protocol):
    def quote(self, policy: Any, /) -> Quote: ...


def _show(value: Any) -> str:
    return spell(value) if isinstance(value, float) else str(value)


def agrees(expected: Any, actual: Any, tolerance: float | None = None) -> bool:
    """A float may differ by the tolerance; anything else must be equal."""
    if isinstance(actual, dict) or isinstance(expected, dict):
        same_ids = isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() == expected.keys()
        return same_ids and all(agrees(expected[key], actual[key], tolerance) for key in actual)
    if expected is None or actual is None or isinstance(expected, list):
        return expected is actual
    try:
        if isinstance(actual, Decimal):
            return Decimal(spell(expected) if isinstance(expected, float) else str(expected)) == actual
        if isinstance(actual, float):
            wanted = float(expected)
            allowed = TOLERANCE * max(1.0, abs(wanted)) if tolerance is None else tolerance
            return wanted - wanted == 0 and abs(actual - wanted) <= allowed
    except (InvalidOperation, ValueError, TypeError):
        return False
    return spell(expected) == spell(actual)


def mismatches(case: Case, answer: Quote | PolicyError) -> list[Mismatch]:
    if isinstance(answer, PolicyError):
        return [] if case.status == "invalid" else [Mismatch(case, "status", case.status, f"invalid ({answer})", None)]
    if answer.status != case.status:
        return [Mismatch(case, "status", case.status, answer.status, None)]
    found = []
    for name, expected in case.expected.items():
        actual, tolerance = dict.get(answer, name), case.tolerances.get(name)
        if name not in answer or not agrees(expected, actual, tolerance):
            found.append(Mismatch(case, name, expected, actual, tolerance))
    return found


def answers(engine: Quotes, cases: Iterable[Case]) -> Iterator[Quote | PolicyError]:
    for case in cases:
        try:
            yield engine.quote(case.policy)
        except PolicyError as error:
            yield error


def replay(engine: Quotes, cases: Iterable[Case], stored: bool = False) -> list[Mismatch]:
    """Cases `stored` by the first release may price what has since been refused, and are then passed over."""
    cases = list(cases)
    pairs = zip(cases, answers(engine, cases), strict=True)
    return [found for case, answer in pairs if not (stored and _is_added(answer)) for found in mismatches(case, answer)]


def _is_added(answer: Quote | PolicyError) -> bool:
    return isinstance(answer, PolicyError) and all(isinstance(one, AddedRefusal) for one in answer.refusals)
