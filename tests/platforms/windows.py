"""As much of Windows as Linux can imitate: `python -m tests.platforms.windows SCRIPT` runs a script under it."""

import errno
import os
import runpy
import signal
import sys
import warnings
from contextlib import suppress
from functools import wraps
from pathlib import Path

import numpy as np

ABSENT_MODULES = ("fcntl", "grp", "pwd", "resource", "termios", "uvloop")
ABSENT_FROM_OS = ("fork", "register_at_fork", "sched_getaffinity", "getuid", "geteuid", "pread", "O_DIRECTORY")
ABSENT_SIGNALS = ("SIGHUP", "SIGKILL", "SIGPIPE", "SIGUSR1")
ENVIRONMENT = {"PYTHONIOENCODING": "cp1252", "PYTHONWARNDEFAULTENCODING": "1"}


def open_files():
    found = set()
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return found | {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text("utf-8").splitlines()}


def unless_open(change):
    """Windows neither moves, replaces nor deletes a file that is open or mapped."""

    @wraps(change)
    def guarded(*paths, **options):
        folder = os.readlink(f"/proc/self/fd/{options['dir_fd']}") if options.get("dir_fd") else ""
        if open_files() & {os.path.realpath(os.path.join(folder, os.fsdecode(path))) for path in paths}:
            raise PermissionError(errno.EACCES, "Access is denied", os.fspath(paths[0]))
        return change(*paths, **options)

    return guarded


def with_short_integers(make, position):
    """There, NumPy 1 makes 32-bit integers of Python's. `position` is where the function takes its dtype."""

    @wraps(make)
    def narrowed(*args, **options):
        made = make(*args, **options)
        if not sys._getframe(1).f_globals.get("__name__", "").startswith(("rating_engine", "exporter")):
            return made
        asked = options.get("dtype", args[position] if len(args) > position else None)
        source = args[0] if make.__name__ == "array" else args[position - 1] if len(args) >= position else args[0]
        while isinstance(source, list | tuple) and source:
            source = source[0]
        if made.dtype == np.int64 and (asked is int or (asked is None and type(source) is int)):
            return made.astype(np.int32) if np.array_equal(made.astype(np.int32), made) else made
        return made

    return narrowed


def imitate():
    import numba.cpython.builtins
    import numba.np.arrayobj  # noqa: F401  # Numba must meet NumPy's own functions

    sys.modules.update(dict.fromkeys(ABSENT_MODULES))
    for module, names in ((os, ABSENT_FROM_OS), (signal, ABSENT_SIGNALS)):
        for name in names:
            delattr(module, name)
    for name in ("replace", "rename", "unlink", "remove"):
        setattr(os, name, unless_open(getattr(os, name)))
    for name, position in (("array", 1), ("full", 2), ("arange", 3), ("zeros", 1), ("ones", 1)):
        setattr(np, name, with_short_integers(getattr(np, name), position))
    # The default encoding cannot be made cp1252 here, so any use of it is an error.
    warnings.filterwarnings("error", category=EncodingWarning, module=r"(rating_engine|exporter)\.")


if __name__ == "__main__":
    imitate()
    runpy.run_path(sys.argv[1], run_name="__main__")
