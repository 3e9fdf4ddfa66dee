"""The command group that `rating-engine` and `rating-export` share."""

import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from rating_engine.errors import RatingError
from rating_engine.libraries import naming_libraries

SOME_FAILED = 1
COULD_NOT_RUN = 2
# What a shell reports for a command that a signal ended. Click's own 1 would read as "some policies were invalid".
INTERRUPTED = 130
PIPE_CLOSED = 141


class CouldNotRun(click.ClickException):
    exit_code = COULD_NOT_RUN


def printable(text: str) -> str:
    """Keeps text from a plan or a book from steering the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


@contextmanager
def short_lived() -> Iterator[None]:
    """For a command that is mostly imports, where collecting garbage would take a quarter of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _leaving_no_files() -> Iterator[None]:
    """Lets a scheduler or a closed terminal unwind the stack, which removes unfinished output and copies of books."""
    stops = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP")]
    # Only the main thread may set a handler, and `nohup` has asked for its signal to be ignored.
    is_main = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in stops if is_main and signal.getsignal(stop) == signal.SIG_DFL]

    def unwind(number: int, frame: object) -> None:
        for stop in stops:
            signal.signal(stop, signal.SIG_IGN)  # a closed terminal sends two, and the second would cut this short
        sys.exit(128 + number)

    for stop in stops:
        signal.signal(stop, unwind)
    try:
        yield
    finally:
        for stop in stops:
            if signal.getsignal(stop) is unwind:
                signal.signal(stop, signal.SIG_DFL)


class CommandGroup(click.Group):
    """Imports a command only when it is asked for, and turns the user's errors into a message and exit status 2.

    `modules` maps each command's name to `"module"`, which defines a command of that name, or to `"module:attribute"`.
    """

    def __init__(self, *args: Any, modules: Mapping[str, str], **settings: Any) -> None:
        settings.setdefault("context_settings", {"help_option_names": ["-h", "--help"], "max_content_width": 110})
        super().__init__(*args, **settings)
        self.modules = modules

    def main(self, *args: Any, **settings: Any) -> Any:
        # Windows gives redirected output a code page such as cp1252, which has no arrows and few people's letters.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
        # A book's glob is one argument, which Click would otherwise expand on Windows.
        return super().main(*args, windows_expand_args=False, **settings)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.modules:
            return None
        module, _, attribute = self.modules[cmd_name].partition(":")
        try:
            with naming_libraries("this command"):
                command: click.Command = getattr(import_module(module), attribute or cmd_name.replace("-", "_"))
        except RatingError as error:
            raise CouldNotRun(str(error)) from error
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _leaving_no_files(), naming_libraries("this command"):
                result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:
            # Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except RatingError as error:
            raise CouldNotRun(printable(str(error))) from error
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename and error.strerror else str(error)
            raise CouldNotRun(printable(message)) from error
