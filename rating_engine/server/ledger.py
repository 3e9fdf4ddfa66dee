"""A folder's ledger: who published, promoted or withdrew which content, when and why.

It is kept twice, beside the plans and in the archive, and ends in a checksum. So a copy that is cut short, edited or
deleted is noticed, and the other is used.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from rating_engine.atomic import atomic_path
from rating_engine.errors import RatingError
from rating_engine.plan.plans import SUFFIXES
from rating_engine.result_schema import PlanId
from rating_engine.server.catalogue import State, Version

LEDGER = "ledger.jsonl"
ARCHIVE = ".archive"  # hidden, or a server of the first release would serve its candidates

Action = Literal["adopt", "publish", "promote", "withdraw"]


class Entry(NamedTuple):
    """One change, with all that is needed to choose the version without opening its file."""

    time: str
    by: str
    action: Action
    reason: str
    plan: str
    version: str
    content_hash: str
    state: State
    new_business: str
    renewal: str
    term_start: str
    file_sha256: str


class Ledger(NamedTuple):
    entries: tuple[Entry, ...]
    faults: dict[Path, str]  # of the copies that cannot be used
    exists: bool
    lost: bool  # it exists, and neither copy can be used

    @property
    def versions(self) -> dict[str, Version]:
        """Each version as it now stands, by content hash."""
        released = {entry.content_hash for entry in self.entries if entry.state == "active"}
        versions = {}
        for entry in self.entries:
            trial = entry.content_hash not in released and entry.action != "adopt"
            versions[entry.content_hash] = Version(
                PlanId.of(entry), entry.new_business, entry.renewal, entry.state, entry.term_start, trial=trial
            )
        return versions


def ledger_paths(root: Path) -> tuple[Path, Path]:
    return root / LEDGER, root / ARCHIVE / LEDGER


def read_ledger(root: Path) -> Ledger:
    """The longer of the sound copies, since a writer may have stopped between the two."""
    copies, faults = [], {}
    for path in ledger_paths(root):
        try:
            copies.append(_read_entries(path))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            faults[path] = f"cannot be read: {error.strerror}"
        except (ValueError, TypeError, RecursionError):
            faults[path] = "was cut short or edited: it does not match the checksum on its last line"
    if not (copies or faults) and any(path.suffix in SUFFIXES for path in (root / ARCHIVE).glob("*")):
        faults[root / LEDGER] = f"is missing, though {ARCHIVE} holds published plans"
    return Ledger(max(copies, key=len, default=()), faults, bool(copies or faults), bool(faults) and not copies)


def read_entries(root: Path) -> tuple[Entry, ...]:
    """Every change, oldest first. Raises RatingError if the ledger is lost."""
    ledger = read_ledger(root)
    if ledger.lost:
        faults = [f"{path} {fault}" for path, fault in ledger.faults.items()]
        raise RatingError("\n".join([*faults, f"Restore {root / LEDGER} from a backup."]))
    return ledger.entries


def write_ledger(root: Path, entries: Sequence[Entry]) -> None:
    lines = [*(entry._asdict() for entry in entries), _last_line(entries)]
    data = "".join(json.dumps(line) + "\n" for line in lines).encode()
    for path in reversed(ledger_paths(root)):
        with atomic_path(path) as temporary:
            temporary.write_bytes(data)


def _read_entries(path: Path) -> tuple[Entry, ...]:
    *lines, last = (json.loads(line) for line in path.read_bytes().splitlines() if line.strip())
    entries = tuple(Entry(**line) for line in lines)
    if last != _last_line(entries):
        raise ValueError
    return entries


def _last_line(entries: Iterable[Entry]) -> dict[str, str]:
    """Of the values and not the bytes, so that a change of line endings does no harm."""
    return {"checksum": hashlib.sha256(json.dumps(list(entries)).encode()).hexdigest()}
