"""JSON lines on standard error. A thread writes them, so that a slow reader never delays a quote.

Nothing that a policy holds may be logged. That includes the text of refusals and exceptions, which quote values.
"""

import logging
import os
import select
import sys
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson

_MAX_WAITING = 50_000
_FLUSH_SECONDS = 0.05
_waiting: deque[tuple[float, str, str, dict[str, Any]]] = deque(maxlen=_MAX_WAITING)
_writing = threading.Lock()


def log(level: str, event: str, **fields: Any) -> None:
    _waiting.append((time.time(), level, event, fields))


def traceback_fields(error: BaseException) -> dict[str, Any]:
    """An exception's type and frames, without its text."""
    frames = traceback.extract_tb(error.__traceback__)
    return {"exception": type(error).__name__, "frames": [f"{at.filename}:{at.lineno} {at.name}" for at in frames]}


def start() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLog()], force=True)
    logging.captureWarnings(True)
    threading.Thread(target=_keep_flushing, name="logs", daemon=True).start()


def finish() -> None:
    """Writes what is left, unless nobody is reading."""
    last = threading.Thread(target=_flush, daemon=True)
    last.start()
    last.join(2)


def _keep_flushing() -> None:
    while True:
        time.sleep(_FLUSH_SECONDS)
        _flush()


def _flush() -> None:
    with _writing:
        if len(_waiting) == _MAX_WAITING:
            log("warning", "log_lines_dropped")
        pid, chunk = os.getpid(), b""
        for _ in range(len(_waiting)):
            when, level, event, fields = _waiting.popleft()
            record = {"time": datetime.fromtimestamp(when, UTC), "level": level, "event": event, **fields, "pid": pid}
            line = orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)
            # Processes share the stream, and only a write of up to PIPE_BUF bytes cannot be split by another's.
            if len(chunk) + len(line) > select.PIPE_BUF:
                _write(chunk)
                chunk = b""
            chunk += line
        _write(chunk)


def _write(data: bytes) -> None:
    with suppress(OSError):
        while data:
            data = data[os.write(sys.stderr.fileno(), data) :]


class _LibraryLog(logging.Handler):
    """grpcio, uvicorn and asyncio put an exception's text in their messages."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        fields = traceback_fields(error) if error else {"message": ascii(record.getMessage())[1:-1]}
        log(record.levelname.lower(), "library", logger=record.name, **fields)
