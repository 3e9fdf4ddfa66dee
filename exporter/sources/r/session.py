"""One Rscript process that holds a fit and answers questions about it."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from exporter.errors import ExportError
from exporter.sources.r import wire

HERE = Path(__file__).parent


class RError(Exception):
    """R could not answer. The message is R's own."""


class Session:
    """Questions are functions of probe.R. Their arguments travel as data, never as R code."""

    def __init__(self, folder: Path, to_r: IO[bytes], from_r: IO[bytes]) -> None:
        self._folder, self._to_r, self._from_r = folder, to_r, from_r

    def ask(self, question: str, **arguments: Any) -> Any:
        with (self._folder / "request").open("wb") as file:
            wire.put({"question": question, "arguments": arguments}, file)
        self._to_r.write(b"\n")
        printed = []
        for line in self._from_r:
            if line.strip() == b"answered":
                break
            printed.append(line)
        else:
            raise RError(f"R stopped: {b''.join(printed).decode(errors='replace').strip()}")
        with (self._folder / "answer").open("rb") as file:
            answer = wire.take(file)
        if "error" in answer:
            raise RError(f"R says: {answer['error'][0]}")
        return answer["value"]


@contextmanager
def r_session() -> Iterator[Session]:
    rscript = shutil.which("Rscript")
    if rscript is None:
        raise ExportError("reading an R model needs R: install it, with mgcv for a gam, and put Rscript on the PATH")
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(
            [rscript, "--vanilla", HERE / "probe.R", HERE / "wire.R", folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # Under an ASCII locale R rewrites accented levels as escapes.
            env={**os.environ, "LC_ALL": "C.UTF-8", "TMPDIR": folder},
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            yield Session(Path(folder), process.stdin, process.stdout)
        finally:
            process.kill()
