"""The plan files being served, and every version that has been read from them since the start."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rating_engine.errors import PlanError, RatingError
from rating_engine.plan.files import SUFFIXES, read_plan
from rating_engine.plan.schema import Plan
from rating_engine.server.catalogue import Version

WITHDRAWN = "withdrawn"  # the subfolder


class PlanFile(NamedTuple):
    stamp: tuple[int, ...]
    version: Version | None = None
    plan: Plan | None = None
    fault: str = ""


class PlanFolder:
    """Reads a folder, or one file, at each `scan`. A version, once held, is never lost or changed.

    `verify` is run on each new plan, and rejects it by raising.
    """

    def __init__(self, root: Path, verify: Callable[[Plan], object] = lambda plan: None) -> None:
        self.root, self._verify = root, verify
        self.files: dict[Path, PlanFile] = {}
        self.versions: dict[str, Version] = {}  # these two by content hash
        self.plans: dict[str, Plan] = {}
        self.conflicts: dict[Path, str] = {}
        self._sources: dict[Path, str] = {}  # the hash last accepted from each path

    @property
    def rejected(self) -> dict[Path, str]:
        return {path: file.fault for path, file in self.files.items() if file.fault} | self.conflicts

    def paths_of(self, version: Version) -> list[Path]:
        return [path for path, file in self.files.items() if file.version and file.version.id == version.id]

    def conflict(self, new: Version) -> str:
        return next(filter(None, map(new.conflict, self.versions.values())), "")

    def scan(self) -> bool:
        """Takes in whatever has changed, and says whether anything had."""
        files = {}

        def unreadable(error: OSError) -> None:
            files[Path(error.filename)] = PlanFile((), fault=f"cannot be read: {error.strerror}")

        for path in sorted(self._paths(unreadable)):
            with suppress(OSError):  # it was deleted during the scan
                files[path] = self._read(path)
        stamps = {path: file.stamp for path, file in files.items()}
        if stamps == {path: file.stamp for path, file in self.files.items()}:
            return False
        self.files = files
        self._admit_all()
        return True

    def _paths(self, unreadable: Callable[[OSError], None]) -> Iterator[Path]:
        if self.root.is_file():
            yield self.root
            return
        for folder, subfolders, names in os.walk(self.root, onerror=unreadable, followlinks=True):
            # Hidden names hold files still being written, and Kubernetes' own copies of a mounted volume.
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            for path in (Path(folder, name) for name in names if not name.startswith(".")):
                if path.suffix.lower() in SUFFIXES and path.is_file():
                    yield path

    def _read(self, path: Path) -> PlanFile:
        stamp = _stamp(path)
        if (known := self.files.get(path)) and known.stamp == stamp:
            return known
        try:
            plan = read_plan(path)
            if _stamp(path) != stamp:
                return PlanFile(stamp, fault="is still being written")
            version = Version.of(plan)
            if version.id.content_hash not in self.plans:
                self._verify(plan)
        except PlanError as error:
            return PlanFile(stamp, fault=str(error).removeprefix(f"{path}: "))
        except Exception as error:  # no file may stop the plans that are already served
            return PlanFile(stamp, fault=f"could not be loaded: {type(error).__name__}: {error}")
        withdrawn = WITHDRAWN in path.relative_to(self.root).parts[:-1]
        return PlanFile(stamp, version._replace(state="withdrawn" if withdrawn else "active"), plan)

    def _admit_all(self) -> None:
        """Withdrawals come first, since they may clear the way for a new version, and then the oldest files."""
        found = [(path, file.version, file.plan) for path, file in self.files.items() if file.version and file.plan]
        withdrawn = {version.id for _, version, _ in found if version.state == "withdrawn"}
        found.sort(key=lambda each: (each[1].id not in withdrawn, self.files[each[0]].stamp))
        self.conflicts = {}
        for path, version, plan in found:
            if version.id in withdrawn:
                version = version._replace(state="withdrawn")
            if conflict := self.conflict(version):
                self.conflicts[path] = conflict
                continue
            key = version.id.content_hash
            self._withdraw_overwritten(self.versions.get(self._sources.get(path, "")), version)
            self.versions[key], self._sources[path] = version, key
            self.plans.setdefault(key, plan)

    def _withdraw_overwritten(self, old: Version | None, new: Version) -> None:
        """Copying an earlier undated version over a later one's file is a rollback, so the later is withdrawn."""
        if old and old.id.plan == new.id.plan and not old.new_business and not self.paths_of(old):
            self.versions[old.id.content_hash] = old._replace(state="withdrawn")


def find_by_hash(folder: Path, content_hash: str) -> Path:
    """The file in a plans folder that holds this content, whatever its state. Raises RatingError if none does."""
    for path in PlanFolder(folder)._paths(lambda error: None):
        with suppress(PlanError):
            if read_plan(path).content_hash == content_hash.lower():
                return path
    raise RatingError(f"no plan in {folder} has the content hash {content_hash}")


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
