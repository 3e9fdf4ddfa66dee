"""How rounding and rebalancing end: the plan keeps its version, dates and test quotes, at the new prices."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import rating_engine
from exporter.errors import ExportError
from exporter.shaping.revision import revise
from rating_engine.errors import PolicyError
from rating_engine.parity.cases import as_json
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Case, Effective
from rating_engine.plan.values import read_date, spell
from rating_engine.scoring.cases import agrees, answers, mismatches


class Repriced(NamedTuple):
    """A value that a test quote expects. `path` is its output, then the ids of any items."""

    test: str
    path: tuple[str, ...]
    old: Any
    new: Any
    tolerance: float | None

    def __str__(self) -> str:
        return f"{self.test}: {'.'.join(self.path)} from {spell(self.old)} to {spell(self.new)}"


class Reissued(NamedTuple):
    plan: Plan
    description: str
    repriced: list[Repriced]

    def changed_tests(self) -> list[str]:
        changes = [f"  {each}" for each in self.repriced]
        return ["The test quotes now expect the new prices:", *changes] if changes else []


@dataclass(frozen=True)
class Release:
    """A new version and dates. What is not given stays as it was."""

    version: str | None = None
    effective: date | str | None = None
    renewal: date | str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.version, str | None):
            raise ExportError('version= takes text in quotes, such as "2027.10", which a number would shorten')

    def dates(self, plan: Plan) -> Effective | None:
        old = plan.effective
        if self.effective is None and self.renewal is None:
            return old
        if self.renewal is None and old and old.renewal not in ("", old.new_business):
            raise ExportError(f"renewals now start on a date of their own, {old.renewal}, so give the new one too")
        if self.effective is None and old is None:
            raise ExportError("give the effective date for new business as well as that for renewals")
        start = old.new_business if old and self.effective is None else _day(self.effective)
        return Effective(new_business=start, renewal=_day(self.renewal) if self.renewal else "")


def _day(value: Any) -> str:
    try:
        return read_date(value).isoformat()
    except ValueError:
        raise ExportError(f"{value!r} is not a date written as YYYY-MM-DD") from None


def reissue(parent: Plan, draft: Plan, operation: str, description: str, release: Release) -> Reissued:
    rating_engine.load(parent)  # a test quote that already fails must not be overwritten
    version = parent.version if release.version is None else release.version
    plan = revise(parent, draft, operation, description).replace(version=version, effective=release.dates(parent))
    tests, repriced = at_new_prices(plan, [case for case in parent.cases if case.origin == "author"])
    return Reissued(plan.replace(cases=(*tests, *plan.cases)), description, repriced)


def at_new_prices(plan: Plan, tests: list[Case]) -> tuple[list[Case], list[Repriced]]:
    """A test quote whose status would change is for its author to look at."""
    cases, repriced = [], list[Repriced]()
    for case, answer in zip(tests, answers(rating_engine.load(plan.replace(cases=())), tests), strict=True):
        expected = dict(case.expected)
        for found in mismatches(case, answer):
            if found.output == "status" or isinstance(answer, PolicyError):
                raise ExportError(
                    f"test quote {case.name!r} would be {found.actual}, not {found.expected}, so nothing was changed"
                )
            expected[found.output] = as_json(found.actual)
            repriced += _differences(case.name, (found.output,), found.expected, found.actual, found.tolerance)
        cases.append(case.replace(expected=expected))
    return cases, repriced


def _differences(test: str, path: tuple[str, ...], old: Any, new: Any, tolerance: float | None) -> Iterator[Repriced]:
    if isinstance(old, dict):
        for item in old:
            yield from _differences(test, (*path, item), old[item], new[item], tolerance)
    elif not agrees(old, new, tolerance):
        yield Repriced(test, path, old, as_json(new), tolerance)
