"""Chooses which version of which plan answers a request."""

import re
from collections.abc import Iterable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self

from rating_engine.client.errors import ServiceError, bad_request
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import NO_TERM_START
from rating_engine.plan.values import TYPE_NAMES, read_date
from rating_engine.result_schema import PlanId

State = Literal["staged", "candidate", "active", "withdrawn"]  # staged: active, but a worker is still loading it

ANY_PLAN = ""
_LISTED = 10  # names in one message
_STAGES = ("dev", "draft", "snapshot", "alpha", "beta", "pre", "preview", "rc")
_PRERELEASE = re.compile(rf"(.*?[0-9])[-_. ]?({'|'.join(_STAGES)})(?![a-z])[-_. ]?(.*)")


class Choice(Protocol):
    """The fields by which every request chooses its plan."""

    @property
    def plan(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def content_hash(self) -> str: ...
    @property
    def effective_date(self) -> str: ...
    @property
    def renewal(self) -> bool: ...


class Version(NamedTuple):
    """One version of a plan. Only a pinned request reaches one that is not active."""

    id: PlanId
    new_business: str = ""  # ISO dates, which sort as text; empty if the plan is undated
    renewal: str = ""
    state: State = "active"
    term_start: str = ""  # the input's label, NO_TERM_START, or empty if the plan does not say
    trial: bool = False  # it was published as a candidate, and never promoted
    paths: tuple[Path, ...] = ()  # the files that hold it
    fault: str = ""  # why only its hash can choose it

    @classmethod
    def of(cls, plan: Plan) -> Self:
        identity = PlanId(plan.name, plan.version, plan.content_hash)
        if plan.effective is None:
            return cls(identity)
        dates = plan.effective
        label = next((each.label for each in plan.inputs if each.name == plan.term_start), plan.term_start)
        return cls(identity, _day(dates.new_business), _day(dates.renewal or dates.new_business), term_start=label)

    @property
    def rank(self) -> tuple[Any, ...]:
        """Orders labels as people do, with 2.10 after 2.9 and 2.0-rc1 before 2.0."""
        label = self.id.version.casefold()
        if early := _PRERELEASE.fullmatch(label):
            return _parts(early[1]), _STAGES.index(early[2]), _parts(early[3]), _parts(label)
        return _parts(label), len(_STAGES)

    @property
    def flags(self) -> dict[str, bool]:
        return {state: self.state == state for state in ("withdrawn", "candidate")}

    def to_dict(self) -> dict[str, Any]:
        dates = {"effective": {"new_business": self.new_business, "renewal": self.renewal}} if self.renewal else {}
        return {**self.id._asdict(), **dates, **self.flags}

    def conflict_among(self, held: Iterable["Version"]) -> str:
        return next(filter(None, map(self.conflict, held)), "")

    def conflict(self, held: "Version") -> str:
        """Why this new version cannot be served beside a version that is already held, if it cannot."""
        if held.id.plan != self.id.plan or held.id == self.id:
            return ""
        if held.id.version == self.id.version:
            dates = " and its own effective dates" if self.new_business else ""
            return f"{held.id} already exists with other content; give this plan a new version{dates}"
        if held.state != "active" or self.state != "active":
            return ""
        if held.new_business and not self.new_business:
            return f"only one of {self.id} and {held.id} has effective dates; give this plan its own"
        if self.new_business and not held.new_business:
            return f"only one of {self.id} and {held.id} has effective dates; withdraw {held.id} first"
        if not self.new_business:
            return f"{self.id} is neither higher nor lower than {held.id}" if self.rank == held.rank else ""
        for kind in ("new_business", "renewal"):
            if (start := getattr(self, kind)) == getattr(held, kind):
                return f"{self.id} ties with {held.id}: both start on {start} for {kind}; give it another date"
        return ""


class Catalogue:
    """An unchanging set of versions. `doubts` says why a plan, or ANY_PLAN, may have a version that is not here."""

    def __init__(self, versions: Iterable[Version] = (), doubts: Mapping[str, str] | None = None) -> None:
        self.versions = sorted(versions, key=lambda each: (each.id.plan, each.new_business, each.rank))
        self.doubts = doubts or {}
        self.by_hash = {each.id.content_hash: each for each in self.versions}
        self._by_label = {each.id[:2]: each for each in self.versions}
        self._active: dict[str, list[Version]] = {}  # the latest first
        for each in reversed(self.versions):
            if each.state != "staged":
                self._active.setdefault(each.id.plan, []).extend([each] if each.state == "active" else [])
        self._term_starts = {
            name: list(dict.fromkeys(each.term_start for each in active if each.term_start not in ("", NO_TERM_START)))
            for name, active in self._active.items()
        }
        # Trying out a second plan must not break the callers who name none.
        names = {each.id.plan for each in self.versions if each.state != "staged" and not each.trial} or {*self._active}
        names |= self.doubts.keys() - {ANY_PLAN}
        self._only = names.pop() if len(names) == 1 else ""

    @property
    def ready(self) -> bool:
        return any(each.state != "staged" and not (each.fault or self._doubt(each.id.plan)) for each in self.versions)

    def in_force(self, today: str) -> list[Version]:
        """The versions that price a policy that starts today or later."""
        found = []
        for active in filter(None, self._active.values()):
            found += [each for each in active if max(each.new_business, each.renewal) > today]
            found += _covering(active, today, today)
        return list(dict.fromkeys(found))

    def displaced_by(self, new: Version) -> list[Version]:
        """The active versions that a new one would take requests from."""
        active = self._active.get(new.id.plan, [])
        if not new.new_business:
            return [each for each in active[:1] if each.rank < new.rank]
        return list(dict.fromkeys(_covering(active, new.new_business, new.renewal)))

    def term_starts(self, name: str) -> list[str]:
        """The labels under which a plan's active versions take the term's start, the latest version's first."""
        return self._term_starts.get(name or self._only, [])

    def term_start_of(self, version: Version) -> str:
        """A dated version that does not say, as none from the first release does, follows the plan's others."""
        if version.term_start or not version.new_business:
            return "" if version.term_start == NO_TERM_START else version.term_start
        return next(iter(self.term_starts(version.id.plan)), "")

    def on_day(self, name: str, day: str, renewal: bool) -> Version | None:
        return _on_day(self._active.get(name, []), day, "renewal" if renewal else "new_business")

    def choose(self, choice: Choice, *, day: str = "", pricing: bool = True) -> Version:
        """`day` stands in for an effective date."""
        day = day or (choice.effective_date and _day(choice.effective_date))
        if choice.content_hash:
            return self._by_content(choice)
        version = self._by_name(choice, day, pricing)
        if version.fault:
            raise ServiceError("UNAVAILABLE", f"{version.id} is not being served: {version.fault}")
        return version

    def _by_name(self, choice: Choice, day: str, pricing: bool) -> Version:
        name = choice.plan or self._only
        if choice.version and (pinned := self._by_label.get((name, choice.version))):
            return pinned
        if self.doubts and (doubt := self._doubt(name)):
            raise ServiceError("UNAVAILABLE", f"the version to use is not known: {doubt}")
        active = self._active.get(name)
        if active is None:
            raise self._unknown_plan(name)
        if choice.version:
            labels = _listed(each.id.version for each in reversed(self.versions) if each.id.plan == name)
            raise ServiceError("NOT_FOUND", f"{name} has no version {choice.version[:100]!r}; it has {labels}")
        if not active:
            raise ServiceError("NOT_FOUND", f"every version of {name} is withdrawn or a candidate; pin one to use it")
        if not active[0].new_business or not (day or pricing):
            return active[0]
        if not day:
            raise bad_request("effective_date", f"{name} is dated, so give an effective date, a version or a hash")
        kind = "renewal" if choice.renewal else "new_business"
        if found := _on_day(active, day, kind):
            return found
        first = min(getattr(each, kind) for each in active)
        raise ServiceError("NOT_FOUND", f"no version of {name} covers {day} for {kind}; the first starts on {first}")

    def _doubt(self, name: str) -> str:
        return self.doubts.get(name) or self.doubts.get(ANY_PLAN, "")

    def _by_content(self, choice: Choice) -> Version:
        found = self.by_hash.get(choice.content_hash.lower())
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


def _parts(label: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", label))]


def _on_day(active: list[Version], day: str, kind: str) -> Version | None:
    started = [each for each in active if getattr(each, kind) <= day]
    return max(started, key=attrgetter(kind), default=None)


def _covering(active: list[Version], new_business: str, renewal: str) -> list[Version]:
    return list(filter(None, (_on_day(active, new_business, "new_business"), _on_day(active, renewal, "renewal"))))


def _listed(names: Iterable[str]) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:_LISTED]) + (f" and {len(shown) - _LISTED} more" if len(shown) > _LISTED else "")
