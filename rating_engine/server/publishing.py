"""Placing a plan in a served folder, and rolling one back."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rating_engine.errors import RatingError
from rating_engine.scoring.engine import load
from rating_engine.server.catalogue import Version
from rating_engine.server.folder import WITHDRAWN, PlanFolder


def publish(source: Path, root: Path) -> tuple[Version, list[Version]]:
    """Checks and verifies a plan, then places it atomically. Publishing a withdrawn version brings it back.

    Gives its version, and all of the plan's versions that are then active.
    """
    plan = load(source).plan
    version = Version.of(plan)
    root.mkdir(parents=True, exist_ok=True)
    with _locked(root) as folder:
        if conflict := folder.conflict(version):
            raise RatingError(f"{source}: {conflict}")
        copies = folder.paths_of(version)
        withdrawn = [path for path in copies if _is_withdrawn(folder, path)]
        if copies == withdrawn:
            suffix = ".pb" if source.suffix.lower() == ".pb" else ".json"
            plan.save(_free_path(root, str(version.id).replace(" ", "-").lstrip(".")[:60], suffix))
        for path in withdrawn:
            path.unlink()
        return version, _active(folder, plan.name)


def withdraw(root: Path, name: str, label: str) -> tuple[Version, list[Version]]:
    """Moves a version to the `withdrawn` subfolder, where only pinned requests reach it. Gives what `publish` does."""
    with _locked(root) as folder:
        versions = [file.version for file in folder.files.values() if file.version]
        matches = [each for each in versions if each.id.plan == name and label in each.id[1:]]
        if not matches:
            held = ", ".join(sorted({str(each.id) for each in versions})) or "no plan"
            raise RatingError(f"{root} has no {name} {label}; it holds {held}")
        if len({each.id for each in matches}) > 1:
            raise RatingError(f"several files in {root} claim to be {name} {label}; remove those that were rejected")
        (root / WITHDRAWN).mkdir(exist_ok=True)
        for path in folder.paths_of(matches[0]):
            if not _is_withdrawn(folder, path):
                path.rename(_free_path(root / WITHDRAWN, path.stem, path.suffix))
        return matches[0], _active(folder, name)


@contextmanager
def _locked(root: Path) -> Iterator[PlanFolder]:
    """Without the lock, two publishers could each pass the check for conflicts and then conflict."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        folder = PlanFolder(root)
        folder.scan()
        yield folder
    finally:
        os.close(descriptor)


def _is_withdrawn(folder: PlanFolder, path: Path) -> bool:
    version = folder.files[path].version
    return version is not None and version.state == "withdrawn"


def _active(folder: PlanFolder, name: str) -> list[Version]:
    folder.scan()
    return [each for each in folder.versions.values() if each.id.plan == name and each.state == "active"]


def _free_path(folder: Path, stem: str, suffix: str) -> Path:
    path, copy = folder / f"{stem}{suffix}", 1
    while os.path.lexists(path):
        copy += 1
        path = folder / f"{stem}~{copy}{suffix}"
    return path
