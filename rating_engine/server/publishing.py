"""Publishing, promoting and withdrawing versions. Each change is recorded in the folder's ledger.

The ledger is what servers obey. The visible files are kept in step with it, so that they make sense without it.
"""

import getpass
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import FileLock

from rating_engine.atomic import atomic_path
from rating_engine.errors import RatingError
from rating_engine.plan.plans import Plan
from rating_engine.server.catalogue import ANY_PLAN, Catalogue, Version
from rating_engine.server.folder import WITHDRAWN, PlanFolder
from rating_engine.server.ledger import ARCHIVE, Action, Entry, ledger_paths, read_entries, write_ledger
from rating_engine.server.plan_files import Content, file_sha256

if TYPE_CHECKING:
    from rating_engine.scoring.engine import Engine  # imported late, so that a withdrawal starts quickly

File = str | os.PathLike[str]
Report = Callable[[str], object]


class Outcome(NamedTuple):
    version: Version
    active: list[Version]  # all of the plan's active versions after the change, earliest first


class BreakingChange(RatingError):
    """The new version would refuse requests that are valid today."""


def publish(
    source: File,
    root: File,
    *,
    candidate: bool = False,
    allow_breaking: bool = False,
    reason: str = "",
    by: str = "",
    report: Report = lambda line: None,
) -> Outcome:
    """Checks and verifies a plan, then places it atomically. Publishing a withdrawn version brings it back.

    `report` is given each line of the comparison with the versions in force, unless they are raised as BreakingChange.
    """
    from rating_engine.scoring.engine import load

    engine = load(source)
    version = Version.of(engine.plan)._replace(state="candidate" if candidate else "active")
    Path(root).mkdir(parents=True, exist_ok=True)
    change = _Change(Path(root), reason, by)
    with change.checked(version, engine, allow_breaking or candidate, report):
        suffix = ".pb" if Path(source).suffix.lower() == ".pb" else ".json"
        change.record("publish", change.archive(version, engine.plan, suffix))
    return change.outcome(version)


def promote(
    root: File,
    name: str,
    label: str,
    *,
    allow_breaking: bool = False,
    reason: str = "",
    by: str = "",
    report: Report = lambda line: None,
) -> Outcome:
    """Makes a candidate active, under the same checks as `publish`. `label` may be a content hash."""
    change = _Change(Path(root), reason, by)
    found = change.find(name, label)
    version = found._replace(state="active")
    with change.checked(version, _load(found), allow_breaking, report):
        found = change.find(name, label)
        if found.state == "withdrawn":
            raise RatingError(f"{found.id} is withdrawn, and not a candidate; publish it again to bring it back")
        change.record("promote", found._replace(state="active"))
    return change.outcome(version)


def withdraw(root: File, name: str, label: str, *, reason: str = "", by: str = "") -> Outcome:
    """Leaves a version to be reached only by requests that pin it. `label` may be a content hash."""
    change = _Change(Path(root), reason, by, only=name)  # a rollback must not wait for another plan to be read
    change.find(name, label)
    with change.locked():
        version = change.find(name, label)._replace(state="withdrawn")
        change.record("withdraw", version)
    return change.outcome(version)


class _Change:
    """One command's work on a folder. What is slow is done before the lock is taken, so as to delay no withdrawal."""

    def __init__(self, root: Path, reason: str, by: str, only: str = "") -> None:
        self._root, self._reason, self._by = root, reason, by or _user()
        self._folder = PlanFolder(root, only)
        self._scan()

    def _scan(self) -> None:
        self._entries = list(read_entries(self._root))
        self._folder.scan()

    @contextmanager
    def locked(self) -> Iterator[None]:
        if not self._folder.ledger.exists and ANY_PLAN in self._folder.doubts:
            unknown = [str(path) for path, file in self._folder.files.items() if _is_unknown(file.content)]
            raise RatingError(f"repair or remove {', '.join(unknown)}: it may hold a version that is in force")
        (self._root / ARCHIVE).mkdir(exist_ok=True)
        with FileLock(self._root / ARCHIVE / "lock"):
            self._scan()
            yield

    @contextmanager
    def checked(self, version: Version, engine: "Engine", allow_breaking: bool, report: Report) -> Iterator[None]:
        """Takes the lock once the version has been compared with those that it takes requests from."""
        while True:
            displaced = self._displaced_by(version)
            lines = _compare(displaced, version, engine, allow_breaking)
            with self.locked():
                if [each.id for each in self._displaced_by(version)] == [each.id for each in displaced]:
                    yield
                    break
        for line in lines:
            report(line)

    def _displaced_by(self, version: Version) -> list[Version]:
        held = self._folder.versions
        if conflict := version.conflict_among(held.values()):
            raise RatingError(conflict)
        if (same := held.get(version.id.content_hash)) and same.state == "active":
            if version.state == "candidate":
                raise RatingError(f"{version.id} is already active; withdraw it first to make it a candidate")
            return []
        return Catalogue(held.values()).displaced_by(version)

    def find(self, name: str, label: str) -> Version:
        versions = self._folder.versions.values()
        matches = [each for each in versions if each.id.plan == name and label in each.id[1:]]
        if not matches:
            (whole := PlanFolder(self._root)).scan()
            held = ", ".join(sorted({str(each.id) for each in whole.versions.values()})) or "no plan"
            raise RatingError(f"{self._root} has no {name} {label}; it holds {held}")
        if any(each.id[:2] == matches[0].id[:2] and each.id != matches[0].id for each in versions):
            raise RatingError(f"several files in {self._root} claim to be {matches[0].id}; remove the wrong ones")
        return matches[0]

    def archive(self, version: Version, plan: Plan, suffix: str) -> Version:
        """Gives the version with a sound file: one that the folder has, or else a new one in the archive."""
        if (same := self._folder.versions.get(version.id.content_hash)) and same.paths:
            return version._replace(paths=same.paths)
        plan.save(path := self._archive_path(version, suffix))
        return version._replace(paths=(path,))

    def record(self, action: Action, version: Version) -> None:
        """The content is kept first, and the ledger's one write then makes the change."""
        recorded, key = self._folder.ledger.versions, version.id.content_hash
        after = self._folder.versions | {key: version}
        for other, each in self._folder.versions.items():
            # A file that was placed by hand, or by the first release, joins the ledger as it stands.
            if other not in recorded and each.paths and (other == key or not each.conflict_among(after.values())):
                self._add("adopt", each, "it was in the folder")
        kept = self._keep(version)
        if [entry.state for entry in self._entries if entry.content_hash == key][-1:] != [version.state]:
            self._add(action, version, self._reason)
        write_ledger(self._root, self._entries)
        self._show(version, kept)

    def outcome(self, version: Version) -> Outcome:
        self._scan()
        versions = Catalogue(self._folder.versions.values()).versions
        return Outcome(
            version, [each for each in versions if (each.id.plan, each.state) == (version.id.plan, "active")]
        )

    def _add(self, action: Action, version: Version, reason: str) -> None:
        now, kept = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), self._keep(version)
        choice = version.new_business, version.renewal, version.term_start
        sha256 = file_sha256(kept) if kept else ""
        self._entries.append(Entry(now, self._by, action, reason, *version.id, version.state, *choice, sha256))

    def _archive_path(self, version: Version, suffix: str) -> Path:
        if not any(path.exists() for path in ledger_paths(self._root)):
            write_ledger(self._root, [])  # an archive without a ledger would be taken for a ledger that was lost
        return self._root / ARCHIVE / f"{version.id.content_hash}{suffix}"

    def _keep(self, version: Version) -> Path | None:
        """The version's file in the archive, which is made if it is missing or damaged. None if no copy is left."""
        if not version.paths:
            return None
        source = version.paths[0]
        path = self._archive_path(version, ".pb" if source.suffix.lower() == ".pb" else ".json")
        if path != source:
            _copy(source, path, self._folder.files[source].sha256)
        return path

    def _show(self, version: Version, kept: Path | None) -> None:
        """An active version has a file in the folder, a withdrawn one in its subfolder, and a candidate in neither."""
        folder, wanted = self._folder, {"active": self._root, "withdrawn": self._root / WITHDRAWN}.get(version.state)
        visible = [path for path in version.paths if not folder.in_subfolder(path, ARCHIVE)]
        right = [path for path in visible if wanted and folder.in_subfolder(path, WITHDRAWN) == (wanted != self._root)]
        if wanted and kept and not right:
            wanted.mkdir(exist_ok=True)
            stem = visible[0].stem if visible else str(version.id).replace(" ", "-")[:60]
            _copy(kept, _free_path(wanted, stem, kept.suffix), file_sha256(kept))
        for path in visible:
            if path not in right:
                path.unlink(missing_ok=True)


def _is_unknown(content: Content) -> bool:
    return bool(content.fault) and not (content.name or content.other_json)


def _load(version: Version) -> "Engine":
    from rating_engine.scoring.engine import load

    engine = load(version.paths[0]) if version.paths else None
    if engine is None or engine.content_hash != version.id.content_hash:
        raise RatingError(f"the files of {version.id} are damaged or missing; publish it again to restore them")
    return engine


def _compare(displaced: list[Version], version: Version, engine: "Engine", allow_breaking: bool) -> list[str]:
    from rating_engine.server.compatibility import compare

    lines, breaking = [], False
    for old in displaced:
        refused, cautions = (
            compare(_load(old), engine) if old.paths else ([], [f"{old.id} has no file to compare with"])
        )
        if refused:
            lines += [f"{version.id} would refuse requests that {old.id} accepts, as made-up test requests show:"]
            lines += [f"  {each}" for each in refused]
            breaking = True
        lines += [f"Note: {each}" for each in cautions]
    if breaking and not allow_breaking:
        raise BreakingChange("\n".join([*lines, "Nothing was changed. To go on, pass --allow-breaking."]))
    return lines


def _user() -> str:
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # a container's user, or a Windows service, may have no name
        return "unknown"


def _copy(source: Path, target: Path, sha256: str) -> None:
    with atomic_path(target) as temporary:
        shutil.copyfile(source, temporary)
        if file_sha256(temporary) != sha256:
            raise RatingError(f"{source} changed while it was being copied; try again")


def _free_path(folder: Path, stem: str, suffix: str) -> Path:
    path, copy = folder / f"{stem}{suffix}", 1
    while os.path.lexists(path):
        copy += 1
        path = folder / f"{stem}~{copy}{suffix}"
    return path
