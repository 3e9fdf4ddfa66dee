"""One Rscript process that holds a fit and answers questions about it, in the binary form of wire.R."""

import os
import shutil
import struct
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, BinaryIO

import numpy as np
import pandas as pd

from exporter.errors import ExportError

HERE = Path(__file__).parent
NULL, DOUBLES, INTEGERS, LOGICALS, TEXTS, FACTOR, LIST = range(7)
NA_INTEGER = -(2**31)


class RError(Exception):
    """R could not answer, or the fit is of a kind that cannot be exported."""


class Session:
    """Questions are functions of questions.R. Their arguments travel as data, never as R code."""

    def __init__(self, folder: Path, to_r: IO[bytes], from_r: IO[bytes]) -> None:
        self._folder, self._to_r, self._from_r = folder, to_r, from_r

    def ask(self, question: str, **arguments: Any) -> Any:
        with (self._folder / "request").open("wb") as file:
            _put({"question": question, "arguments": arguments}, file)
        self._to_r.write(b"\n")
        printed = []
        for line in self._from_r:
            if line.strip() == b"answered":
                break
            printed.append(line)
        else:
            raise RError(f"R stopped: {b''.join(printed).decode(errors='replace').strip()}")
        with (self._folder / "answer").open("rb") as file:
            answer = _take(file)
        if "refusal" in answer:
            raise RError(answer["refusal"][0])
        if "error" in answer:
            raise RError(f"R says: {answer['error'][0]}")
        return answer["value"]


@contextmanager
def r_session() -> Iterator[Session]:
    rscript = shutil.which("Rscript")
    if rscript is None:
        raise ExportError(
            "reading an R model needs R: install it, with the package that made the fit, and put Rscript on the PATH"
        )
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,  # on Windows, R may outlive Rscript and hold it
        subprocess.Popen(
            [rscript, "--vanilla", HERE / "probe.R", HERE, folder],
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


def _put(value: Any, file: BinaryIO) -> None:
    """Writes None, a mapping or list of values, a Categorical, or a scalar or array as a vector."""
    if value is None:
        file.write(struct.pack("<2i", NULL, 0))
    elif isinstance(value, Mapping | list):
        file.write(struct.pack("<2i", LIST, len(value)))
        _put(np.array(list(value), dtype=object) if isinstance(value, Mapping) else None, file)
        for item in value.values() if isinstance(value, Mapping) else value:
            _put(item, file)
    elif isinstance(value, pd.Categorical):
        file.write(struct.pack("<2i", FACTOR, len(value)))
        file.write(np.where(value.codes < 0, NA_INTEGER, value.codes.astype(np.int64) + 1).astype("<i4").tobytes())
        _put(value.categories.to_numpy(object), file)
    elif isinstance(value, pd.arrays.BooleanArray):
        file.write(struct.pack("<2i", LOGICALS, len(value)))
        file.write(value.astype("Int32").to_numpy("<i4", na_value=NA_INTEGER).tobytes())
    elif (vector := np.atleast_1d(value)).dtype.kind in "OU":
        texts = [text.encode() if isinstance(text, str) else None for text in vector.tolist()]
        file.write(struct.pack("<2i", TEXTS, len(texts)))
        file.write(np.array([-1 if text is None else len(text) for text in texts], "<i4").tobytes())
        file.write(b"".join(filter(None, texts)))
    else:
        tag = LOGICALS if vector.dtype.kind == "b" else INTEGERS if vector.dtype == np.int32 else DOUBLES
        file.write(struct.pack("<2i", tag, len(vector)))
        file.write(vector.astype("<f8" if tag == DOUBLES else "<i4").tobytes())


def _take(file: BinaryIO) -> Any:
    """Reads one value. Text is a list; integers and logicals are NumPy arrays, or pandas' own where one is NA."""
    tag, size = struct.unpack("<2i", file.read(8))
    if tag == NULL:
        return None
    if tag == LIST:
        names, items = _take(file), [_take(file) for _ in range(size)]
        return items if names is None else dict(zip(names, items, strict=True))
    if tag == DOUBLES:
        return np.frombuffer(file.read(8 * size), "<f8").copy()
    numbers = np.frombuffer(file.read(4 * size), "<i4").astype(np.int64)
    if tag == TEXTS:
        return [None if length < 0 else file.read(length).decode() for length in numbers.tolist()]
    absent = numbers == NA_INTEGER
    if tag == FACTOR:
        # An NA level, as addNA makes, is a missing value to pandas.
        levels = pd.Categorical(labels := _take(file), [label for label in labels if label is not None])
        return levels.take(np.where(absent, -1, numbers - 1), allow_fill=True)
    if tag == LOGICALS:
        return pd.arrays.BooleanArray(numbers != 0, absent) if absent.any() else numbers != 0
    return np.where(absent, np.nan, numbers) if absent.any() else numbers
