"""What a folder of plans serves.

Two servers on one folder must give a request the same price or an error, whenever each started. So which version
prices a request follows from the folder as it is now. What was seen earlier decides only whether a damaged file turns
a price into an error.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rating_engine.errors import PlanError, RatingError
from rating_engine.plan.plans import read_plan
from rating_engine.server.catalogue import ANY_PLAN, Version
from rating_engine.server.ledger import ARCHIVE, LEDGER, Ledger, ledger_paths, read_ledger
from rating_engine.server.plan_files import (
    Content,
    Stamp,
    file_sha256,
    list_files,
    read_content,
    read_heading,
    stamp_of,
    valid_text,
)

WITHDRAWN = "withdrawn"  # the subfolder

_BRIEF_SECONDS = 0.2  # how long a scan waits for new files before it goes on without them
_READERS = 8


class PlanFile(NamedTuple):
    stamp: Stamp
    content: Content
    sha256: str = ""
    held: Version | None = None  # what a damaged file last held
    suspect: bool = False  # it is damaged, and may hold a version that was in force before this server saw it


class PlanFolder:
    """Reads a folder, or one file, at each `scan`. It keeps what each file is, and no plan.

    With `only`, a file is passed over if it starts with the name of another plan.
    """

    def __init__(self, root: Path, only: str = "", read: Callable[[Path], Content] = read_content) -> None:
        self.root, self._only, self._read_content = root, only, read
        self.ledger = Ledger((), {}, exists=False, lost=False)
        self.files: dict[Path, PlanFile] = {}
        self.versions: dict[str, Version] = {}  # by content hash
        self.doubts: dict[str, str] = {}  # why a plan's version cannot be chosen, by its name or ANY_PLAN
        self.conflicts: dict[Path, str] = {}  # between files that no ledger decides between
        self.rejected: dict[Path, str] = {}
        self._scanned = False
        self._ledger_stamps: list[Stamp] | None = None
        self._recorded: dict[str, Version] = {}  # by content hash
        self._recorded_files: dict[str, Content] = {}  # by the file's SHA-256
        self._checksums: dict[Path, tuple[Stamp, str]] = {}
        self._contents: dict[tuple[str, str], Content] = {}  # by SHA-256 and suffix, so a moved file is not read again
        self._readers: dict[Path, threading.Thread] = {}

    def scan(self, wait: bool = True) -> bool:
        """Takes in whatever has changed, and says whether anything had.

        Without `wait`, a file that is slow to read is left to a later scan, so that it delays no other change.
        """
        before = self.files, self.ledger
        listing = self._list()
        self._readers = {path: reader for path, reader in self._readers.items() if reader.is_alive()}
        found = {path: self._file(path, stamp, wait) for path, stamp in listing.items()}
        deadline = time.monotonic() + _BRIEF_SECONDS
        for path in [path for path, file in found.items() if file is None and path in self._readers]:
            self._readers[path].join(max(deadline - time.monotonic(), 0))
            found[path] = self._file(path, listing[path], wait)
        self.files = self._with_memory(found)
        self._checksums = {path: known for path, known in self._checksums.items() if path in listing}
        present = {sha256 for _, sha256 in self._checksums.values()}
        for key in [key for key in self._contents.copy() if key[0] not in present]:
            del self._contents[key]
        changed, self._scanned = not self._scanned or before != (self.files, self.ledger), True
        if changed:
            self._decide()
        return changed

    def in_subfolder(self, path: Path, name: str) -> bool:
        return name in path.relative_to(self.root).parts[:-1]

    def _list(self) -> dict[Path, Stamp | str]:
        """Lists again after a change, so as not to see half of a move, a publication or a ConfigMap's update."""
        listing = list_files(self.root)
        for _ in range(3):
            known = all(stamp == self._checksums.get(path, ((), ""))[0] for path, stamp in listing.items())
            if not self._read_ledger() and known and len(listing) == len(self._checksums):
                break
            earlier, listing = listing, list_files(self.root)
            if listing == earlier:
                break
        return {path: stamp for path, stamp in listing.items() if self._matters(path)}

    def _matters(self, path: Path) -> bool:
        if ARCHIVE not in path.relative_to(self.root).parts:
            return not self._only or read_heading(path)[0] in ("", self._only)
        return path.parent == self.root / ARCHIVE and (self.ledger.lost or path.stem in self._recorded)

    def _read_ledger(self) -> bool:
        stamps: list[Stamp] = []
        for path in ledger_paths(self.root):
            stamps.append(())
            with suppress(OSError):
                stamps[-1] = stamp_of(path)
        if stamps == self._ledger_stamps and self.ledger.exists and not self.ledger.faults:
            return False
        earlier, self.ledger, self._ledger_stamps = self.ledger, read_ledger(self.root), stamps
        self._recorded = self.ledger.versions
        self._recorded_files = {
            entry.file_sha256: Content(self._recorded[entry.content_hash]) for entry in self.ledger.entries
        }
        return self.ledger != earlier

    def _file(self, path: Path, stamp: Stamp | str, wait: bool) -> PlanFile | None:
        """None while the file is being read."""
        if isinstance(stamp, str):
            return PlanFile((), Content(fault=stamp))
        try:
            if self._checksums.get(path, ((), ""))[0] != stamp:
                self._checksums[path] = stamp, file_sha256(path)
        except OSError as error:
            return PlanFile((), Content(fault=f"cannot be read: {error.strerror}"))
        sha256 = self._checksums[path][1]
        if recorded := self._recorded_files.get(sha256):
            return PlanFile(stamp, recorded, sha256)
        key = sha256, path.suffix.lower()
        if key not in self._contents:
            if wait:
                self._read(path, stamp, key)
            elif path not in self._readers and len(self._readers) < _READERS:
                self._readers[path] = threading.Thread(target=self._read, args=(path, stamp, key), daemon=True)
                self._readers[path].start()
        if content := self._contents.get(key):
            return PlanFile(stamp, content, sha256)
        return PlanFile((), Content(fault="is still being written")) if wait else None

    def _read(self, path: Path, stamp: Stamp, key: tuple[str, str]) -> None:
        content = self._read_content(path)
        with suppress(OSError):
            if stamp_of(path) == stamp:
                self._contents[key] = content

    def _with_memory(self, found: dict[Path, PlanFile | None]) -> dict[Path, PlanFile]:
        files = {path: file for path, file in found.items() if file}
        unread = {read_heading(path)[0] for path, file in found.items() if not file}
        hashes = {file.content.version.id.content_hash for file in files.values() if file.content.version}
        replaced = False
        for path, old in self.files.items():
            version = old.content.version or old.held
            if path in files or (version and version.id.content_hash in hashes and path not in found):
                continue
            if folder := next((files[parent] for parent in path.parents if parent in files), None):
                files[path] = folder  # its folder has become unreadable
            elif path in found or (unread and (not version or unread & {version.id.plan, ""})):
                files[path] = old  # until the file that may be taking its place has been read
            elif version or old.suspect:
                replaced = True
        for path, file in files.items():
            if file.content.fault and (earlier := self.files.get(path)):
                files[path] = file._replace(held=earlier.content.version or earlier.held, suspect=earlier.suspect)
            elif file.content.fault:
                files[path] = file._replace(suspect=replaced or not self._scanned)
        return files

    def _decide(self) -> None:
        self.versions, self.doubts, self.conflicts = {}, {}, {}
        self.rejected = dict(self.ledger.faults)
        copies: dict[str, list[Path]] = {}
        found: dict[str, Version] = {}
        for path, file in sorted(self.files.items(), key=lambda each: not self.in_subfolder(each[0], ARCHIVE)):
            if version := file.content.version:
                copies.setdefault(version.id.content_hash, []).append(path)
                found[version.id.content_hash] = version
            else:
                self.rejected[path] = file.content.fault
        self.versions = {key: each._replace(paths=tuple(copies.get(key, ()))) for key, each in self._recorded.items()}
        if self.ledger.lost:
            self.doubts[ANY_PLAN] = f"{LEDGER} is damaged or missing"
        self._admit([self._placed(each, copies[key]) for key, each in found.items() if key not in self._recorded])
        for path, file in self.files.items():
            if file.content.fault and not (self.in_subfolder(path, WITHDRAWN) or self.in_subfolder(path, ARCHIVE)):
                self._allow_for_damage(path, file)

    def _placed(self, version: Version, paths: list[Path]) -> Version:
        """A version that the ledger does not list has the state that the place of its files gives it."""
        visible = [path for path in paths if not self.in_subfolder(path, ARCHIVE)]
        withdrawn = not visible or any(self.in_subfolder(path, WITHDRAWN) for path in visible)
        fault = "" if visible and not self.ledger.lost else "the ledger does not say whether it was published"
        return version._replace(state="withdrawn" if withdrawn else "active", paths=tuple(paths), fault=fault)

    def _admit(self, unlisted: list[Version]) -> None:
        """The ledger wins a conflict. Between two other files neither does, since which came first is not known."""
        admitted = []
        for version in unlisted:
            if conflict := version.conflict_among(self._recorded.values()):
                self.rejected |= dict.fromkeys(version.paths, conflict)
            else:
                admitted.append(version)
        for version in admitted:
            if not version.fault and (conflict := version.conflict_among(admitted)):
                self.conflicts |= dict.fromkeys(version.paths, conflict)
                version = version._replace(fault=conflict)
            self.versions[version.id.content_hash] = version
        self.rejected |= self.conflicts

    def _allow_for_damage(self, path: Path, file: PlanFile) -> None:
        """Refuses the requests that the file might have answered, which would otherwise fall to another version."""
        content, held = file.content, file.held
        if held and held.id.content_hash not in self.versions and not held.conflict_among(self.versions.values()):
            fault = f"its file {valid_text(path.name)} is damaged"
            self.versions[held.id.content_hash] = held._replace(state="active", fault=fault)
        if not file.suspect or content.other_json:
            return
        labels = {each.id[:2] for each in self._recorded.values()}
        # Published content is in the archive, so only a file that was placed by hand can take a version with it.
        by_hand = not self.ledger.exists or bool(self.versions.keys() - self._recorded.keys())
        if (content.name, content.label) not in labels and (by_hand or content.label):
            self.doubts.setdefault(content.name or ANY_PLAN, f"{valid_text(path.name)} is damaged, and may hold it")


def find_by_hash(folder: Path, content_hash: str) -> Path:
    """The file in a plans folder that holds this content, whatever its state. Raises RatingError if none does."""
    wanted = content_hash.lower()
    for path in sorted(list_files(folder), key=lambda path: path.stem != wanted):
        with suppress(PlanError):
            if read_plan(path).content_hash == wanted:
                return path
    raise RatingError(f"no plan in {folder} has the content hash {content_hash}")
