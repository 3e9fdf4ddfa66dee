"""Writing a file so that readers see all of it or none of it."""

import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_WAITS = (0.02, 0.05, 0.1, 0.3, 0.5)  # seconds


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty file to write, which takes the place of `path` only if the block ends without an error.

    It is hidden and ends in `.tmp`, so that nothing watching the folder takes it for a plan. A file that is replaced
    keeps its permissions, and a symbolic link is written through.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not an ordinary file, so it cannot be replaced")
    temporary = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.tmp")
    replacing = target.exists()
    try:
        temporary.touch(0o600 if replacing else 0o666, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        yield temporary
        _flush(temporary, os.O_RDWR)
        if replacing:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
        _replace(temporary, target, os.fspath(path))
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some network file systems cannot flush a folder
        _flush(target.parent, os.O_RDONLY)


def _replace(temporary: Path, target: Path, name: str) -> None:
    """Windows will not replace a file that is open. A virus scanner soon lets go of it, but Excel does not."""
    for wait in _WAITS:
        with suppress(PermissionError):
            temporary.replace(target)
            return
        time.sleep(wait)
    raise PermissionError(errno.EACCES, "cannot be replaced; it is read-only, or open in another program", name)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
