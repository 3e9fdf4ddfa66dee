"""The versions that one worker answers from, and the change from one set of them to the next."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Generic, TypeVar

from rating_engine.plan.plans import Plan
from rating_engine.server.catalogue import ANY_PLAN, Catalogue, Version
from rating_engine.server.loading import LoadedPlans
from rating_engine.server.logs import log

T = TypeVar("T")


class ServedVersions(Generic[T]):
    """A new version takes traffic once it is warm. A withdrawal takes effect at once, and its callers wait instead."""

    def __init__(self, prepare: Callable[[Plan], T]) -> None:
        self.plans = LoadedPlans(prepare)
        self.catalogue = self._latest = Catalogue()
        self.loading = False
        self.was_whole = False  # every version in force has been ready at once
        self._held_back: set[str] | None = None

    def install(self, versions: Iterable[Version], doubts: Mapping[str, str]) -> None:
        self._latest, self._held_back = Catalogue(versions, doubts), None
        self.refresh()

    def refresh(self) -> None:
        """Call this often, from one thread."""
        today, earlier = date.today().isoformat(), self.catalogue
        in_force = self._latest.in_force(today)
        loading = {each.id.plan for each in in_force if not each.fault and self.plans.load_ahead(each)}
        held_back = set(filter(self._can_wait, loading))
        withdrawn: set[str] = set()
        if held_back != self._held_back:
            self.catalogue, self._held_back = self._holding_back(held_back), held_back
            for version in self.catalogue.versions:
                before = earlier.by_hash.get(version.id.content_hash)
                if version.state != "staged" and (not before or before.state != version.state):
                    event = "plan_loaded" if version.state == "active" else f"plan_{version.state}"
                    log("info", event, **version.id._asdict())
                    withdrawn |= {version.id.content_hash} if version.state == "withdrawn" else set()
        self.loading = bool(loading)
        self.was_whole |= bool(in_force or self.catalogue.versions) and self._is_whole(in_force)
        self.plans.release({each.id.content_hash for each in (*in_force, *self.catalogue.in_force(today))}, withdrawn)

    def _is_whole(self, in_force: list[Version]) -> bool:
        return not self._latest.doubts and all(each in self.plans and not each.fault for each in in_force)

    def _can_wait(self, name: str) -> bool:
        """Whether a plan may go on as it was while its next version loads."""
        if name in self.catalogue.doubts or ANY_PLAN in self.catalogue.doubts:
            return False
        active = (each for each in self.catalogue.versions if each.id.plan == name and each.state == "active")
        now = filter(None, (self._latest.by_hash.get(each.id.content_hash) for each in active))
        return all(each.state == "active" and not each.fault for each in now)

    def _holding_back(self, names: set[str]) -> Catalogue:
        versions = {key: each for key, each in self.catalogue.by_hash.items() if each.id.plan in names}
        for key, each in self._latest.by_hash.items():
            if each.id.plan not in names or each.state != "active":
                versions[key] = each
            else:
                versions.setdefault(key, each._replace(state="staged"))
        return Catalogue(versions.values(), self._latest.doubts)
