"""Chooses which version of which plan answers a request."""

import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Protocol, Self

from rating_engine.client.errors import ServiceError, bad_request
from rating_engine.plan.plans import Plan
from rating_engine.plan.values import TYPE_NAMES, read_date
from rating_engine.result_schema import PlanId

_LISTED = 10  # names in one message


class Choice(Protocol):
    """The fields by which every request chooses its plan."""

    plan: str
    version: str
    content_hash: str
    effective_date: str
    renewal: bool


class Version(NamedTuple):
    """One version of a plan. Only a pinned request reaches one that is staged or withdrawn."""

    id: PlanId
    new_business: str = ""  # ISO dates, which sort as text; empty if the plan is undated
    renewal: str = ""
    state: Literal["staged", "active", "withdrawn"] = "active"

    @classmethod
    def of(cls, plan: Plan) -> Self:
        identity = PlanId(plan.name, plan.version, plan.content_hash)
        if plan.effective is None:
            return cls(identity)
        dates = plan.effective
        return cls(identity, _day(dates.new_business), _day(dates.renewal or dates.new_business))

    @property
    def rank(self) -> list[Any]:
        """Orders labels as people do, with 2.10 after 2.9."""
        parts = re.split(r"([0-9]+)", self.id.version.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    def to_dict(self) -> dict[str, Any]:
        dates = {"effective": {"new_business": self.new_business, "renewal": self.renewal}} if self.renewal else {}
        return {**self.id._asdict(), **dates, "withdrawn": self.state == "withdrawn"}

    def conflict(self, held: "Version") -> str:
        """Why this new version cannot be served beside a version that is already held, if it cannot."""
        if held.id.plan != self.id.plan or held.id == self.id:
            return ""
        if held.id.version == self.id.version:
            return f"{held.id} already exists with other content; give this plan a new version"
        if "withdrawn" in (held.state, self.state):
            return ""
        if bool(held.new_business) != bool(self.new_business):
            return f"only one of {self.id} and {held.id} has effective dates; withdraw {held.id} first"
        if not self.new_business:
            return f"{self.id} is neither higher nor lower than {held.id}" if self.rank == held.rank else ""
        for kind in ("new_business", "renewal"):
            if (start := getattr(self, kind)) == getattr(held, kind):
                return f"{self.id} ties with {held.id}: both start on {start} for {kind}; withdraw {held.id} first"
        return ""


class Catalogue:
    """An unchanging set of versions that do not conflict."""

    def __init__(self, versions: Iterable[Version] = ()) -> None:
        self.versions = sorted(versions, key=lambda each: (each.id.plan, each.new_business, each.rank))
        self._by_hash = {each.id.content_hash: each for each in self.versions}
        self._by_label = {each.id[:2]: each for each in self.versions}
        self._active: dict[str, list[Version]] = {}
        for each in reversed(self.versions):
            if each.state != "staged":
                self._active.setdefault(each.id.plan, []).extend([each] if each.state == "active" else [])
        self._only = next(iter(self._active)) if len(self._active) == 1 else ""

    @property
    def ready(self) -> bool:
        return bool(self._active)

    def choose(self, choice: Choice, *, pricing: bool = True) -> Version:
        day = choice.effective_date and _day(choice.effective_date)
        if choice.content_hash:
            return self._by_content(choice)
        name = choice.plan or self._only
        if choice.version and (pinned := self._by_label.get((name, choice.version))):
            return pinned
        active = self._active.get(name)
        if active is None:
            raise self._unknown_plan(name)
        if choice.version:
            labels = _listed(each.id.version for each in reversed(self.versions) if each.id.plan == name)
            raise ServiceError("NOT_FOUND", f"{name} has no version {choice.version[:100]!r}; it has {labels}")
        if not active:
            raise ServiceError("NOT_FOUND", f"every version of {name} is withdrawn; pin one to replay a quote")
        if not active[0].new_business or not (day or pricing):
            return active[0]
        if not day:
            raise bad_request("effective_date", f"{name} is dated, so give an effective date, a version or a hash")
        return _in_force(active, day, "renewal" if choice.renewal else "new_business")

    def _by_content(self, choice: Choice) -> Version:
        found = self._by_hash.get(choice.content_hash.lower())
        if found is None:
            raise ServiceError("NOT_FOUND", f"no plan has the content hash {choice.content_hash[:100]!r}")
        if choice.plan not in ("", found.id.plan) or choice.version not in ("", found.id.version):
            raise bad_request("content_hash", f"belongs to {found.id}, which is not the plan and version asked for")
        return found

    def _unknown_plan(self, name: str) -> ServiceError:
        if not self._active:
            return ServiceError("UNAVAILABLE", "the server holds no plan yet")
        held = _listed(sorted(self._active))
        if not name:
            return bad_request("plan", f"is needed, since the server holds {held}")
        return ServiceError("NOT_FOUND", f"there is no plan {name[:100]!r}; the server holds {held}")


def _day(text: str) -> str:
    try:
        return read_date(text).isoformat()
    except ValueError:
        raise bad_request("effective_date", f"is not {TYPE_NAMES['date']}") from None


def _in_force(active: list[Version], day: str, kind: str) -> Version:
    starts: dict[str, Version] = {getattr(each, kind): each for each in active}
    latest = max((start for start in starts if start <= day), default=None)
    if latest is None:
        message = f"no version of {active[0].id.plan} covers {day} for {kind}; the first starts on {min(starts)}"
        raise ServiceError("NOT_FOUND", message)
    return starts[latest]


def _listed(names: Iterable[str]) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:_LISTED]) + (f" and {len(shown) - _LISTED} more" if len(shown) > _LISTED else "")
