"""Writes the quote journal. Each writer has files of its own, so workers and replicas share a folder with no lock."""

import os
import random
import threading
import time
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, date, datetime
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rating_engine.client.errors import ServiceError
from rating_engine.errors import RatingError
from rating_engine.journal import SUFFIX, write_entry
from rating_engine.server.calls import MAX_REQUEST_ID, Call
from rating_engine.server.catalogue import Choice
from rating_engine.server.logs import log

if TYPE_CHECKING:
    import pyarrow as pa

FILE_BYTES = 64 * 2**20  # a file that has reached this size is followed by a new one
_TRIAL = b" " * 2**14  # readers pass over it, should the worker die before it is taken back
_OPTIONS = ("plan", "version", "content_hash", "effective_date", "renewal", "explain")
_options_of = attrgetter(*_OPTIONS)
_CHECK_SECONDS = 0.01  # asking after the file before every write would cost as much as the write


def new_entry(call: Call, choice: Choice, sent: dict[str, Any], result: dict[str, Any]) -> bytes:
    """The line for one answer. Its id is left in the call, for the reply."""
    assert call.plan
    call.quote_id = random.randbytes(16).hex()
    request = {name: value for name, value in zip(_OPTIONS, _options_of(choice), strict=True) if value}
    request.update(sent)
    plan, version, content_hash = call.plan
    entry = {
        "quote_id": call.quote_id,
        "time": datetime.now(UTC),
        "caller": call.caller,
        "request_id": call.request_id[:MAX_REQUEST_ID] or None,
        "method": call.method,
        "plan": plan,
        "version": version,
        "content_hash": content_hash,
        "request": request,
    }
    entry.update(result)
    return write_entry(entry)


def new_book_entry(call: Call, choice: Choice, arrow: bytes, results: "pa.Table", wrong_version: list[int]) -> bytes:
    """A Score message stays in Arrow, since JSON has neither its types nor its speed."""
    from rating_engine.client.books import to_ipc

    packed = to_ipc(results, compression="zstd")
    refused = {"wrong_version_rows": [row + 1 for row in wrong_version]} if wrong_version else {}
    result = {"results": b64encode(packed).decode(), **refused}
    return new_entry(call, choice, {"arrow": b64encode(arrow).decode()}, result)


def check_folder(folder: Path) -> None:
    try:
        writer = Writer(folder)
        writer.try_writing()
        writer.close()
    except OSError as error:
        raise RatingError(f"cannot write the journal in {folder}: {error.strerror}") from None


def _take_back(file: int, size: int) -> None:
    os.ftruncate(file, os.fstat(file).st_size - size)


class Writer:
    """Appends whole lines to a file, and starts another each day and at FILE_BYTES."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock, self._syncing = folder, threading.Lock(), threading.Lock()
        self._file: int | None = None
        self._path, self._day, self._next_check = folder, date.min, 0.0
        self._unsynced: set[int] = set()  # a file that is no longer written stays open until it is synced
        self.failed = False

    def write(self, lines: bytes) -> None:
        """Once this returns, the lines outlive the process."""
        with self._lock:
            try:
                self._append(lines)
            except OSError as error:
                self._fail(error)
                raise ServiceError("UNAVAILABLE", "the journal cannot be written, so no quote is given") from None

    def try_writing(self) -> None:
        with self._lock:
            _take_back(self._append(_TRIAL), len(_TRIAL))

    def maintain(self) -> None:
        """Puts what was written on the disk, and finds out whether a fault has passed."""
        if self.failed:
            with suppress(OSError):
                self.try_writing()
                self.failed = False
                log("info", "journal_recovered")
        with self._syncing:
            self._sync()

    def _sync(self) -> None:
        with self._lock:
            files, self._unsynced = self._unsynced, set()
        for file in files:
            try:
                os.fsync(file)
            except OSError as error:
                self._fail(error)
            with self._lock:
                if file != self._file and file not in self._unsynced:
                    with suppress(OSError):  # fsync has reported whatever this would
                        os.close(file)

    def close(self) -> None:
        with self._lock:
            self._leave_file()
        self.maintain()

    def _fail(self, error: OSError) -> None:
        if not self.failed:
            log("error", "journal_failed", reason=error.strerror)
        self.failed = True

    def _append(self, data: bytes) -> int:
        """Writes all or nothing, and gives the file."""
        file, written = self._current(), 0
        self._unsynced.add(file)
        try:
            while written < len(data):
                written += os.write(file, data[written:])
        except OSError:
            try:
                _take_back(file, written)
            except OSError:
                self._leave_file()  # half a line is harmless only as the last
            raise
        return file

    def _current(self) -> int:
        if self._file is not None and time.monotonic() < self._next_check:
            return self._file
        now, self._next_check = datetime.now(UTC), time.monotonic() + _CHECK_SECONDS
        if self._file is not None:
            with suppress(OSError):
                status = os.fstat(self._file)
                # A file that was deleted would go on taking lines, and lose them.
                if status.st_nlink and status.st_size < FILE_BYTES and now.date() == self._day:
                    return self._file
            self._leave_file()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._path, self._day = self._folder / f"{now:%Y-%m-%dT%H%M%S.%f}Z-{os.urandom(6).hex()}{SUFFIX}", now.date()
        self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        return self._file

    def _leave_file(self) -> None:
        if self._file is not None:
            self._unsynced.add(self._file)
            with suppress(OSError):
                if not os.fstat(self._file).st_size:
                    self._path.unlink()
            self._file = None


class Journal:
    """Batches have a writer of their own, so that a quote never waits while one is written."""

    def __init__(self, folder: Path) -> None:
        self.quotes, self.batches = Writer(folder), Writer(folder)

    @property
    def failed(self) -> bool:
        return self.quotes.failed or self.batches.failed

    def maintain(self) -> None:
        self.quotes.maintain()
        self.batches.maintain()
