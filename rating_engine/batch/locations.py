"""The files that make up a book: one file, a glob, a folder or standard input."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from rating_engine.batch.errors import BookError, nearest_hint
from rating_engine.batch.sniffing import WORKBOOK_SUFFIXES

STANDARD_STREAM = "-"
FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys(WORKBOOK_SUFFIXES, "excel"),
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_SIGNATURES = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"

Scratch = Callable[[], Path]  # names a new private file, which lasts while the book is read


class BookFile(NamedTuple):
    place: str  # as the user knows it
    path: Path  # an ordinary, uncompressed file, which can be read more than once
    format: str
    partition: tuple[tuple[str, str | None], ...]  # from folders named `region=North`
    scratch: Scratch


def book_paths(source: str | os.PathLike[str]) -> list[Path]:
    """The book's files in natural order, without markers such as `_SUCCESS`. Standard input has none."""
    name = os.fspath(source)
    if name == STANDARD_STREAM:
        return []
    if os.path.exists(name) and not os.path.isdir(name):
        return [Path(name)]
    matches = [name] if os.path.exists(name) else _matches(name)
    paths = {path for match in map(Path, matches) for path in _files_at(match)}
    if not paths:
        folder = Path(name).parent
        if matches or glob.escape(name) != name or not folder.is_dir():
            raise BookError(f"{name}: there are no files there")
        raise BookError(f"{name}: there is no such file{nearest_hint(Path(name).name, os.listdir(folder))}")
    return sorted(paths, key=_natural_order)


def _matches(pattern: str) -> list[str]:
    """A wildcard stays out of folders such as Spark's `_temporary`, which holds second copies of rows."""
    named = Path(pattern).parts
    matches = glob.glob(pattern, recursive=True)
    matches = [one for one in matches if not any(map(_is_marker, set(Path(one).parts).difference(named)))]
    for folder in {folder for match in matches for folder in Path(match).parents}:
        _refuse_delta_table(folder)
    return matches


def _is_marker(name: str) -> bool:
    return name.startswith((".", "_", "~$")) and "=" not in name


def _refuse_delta_table(folder: Path) -> None:
    if os.path.isdir(folder / "_delta_log"):
        raise BookError(f"{folder} is a Delta table, whose files hold old rows too; score it with Spark")


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    _refuse_delta_table(path)
    return [file for child in path.iterdir() if not _is_marker(child.name) for file in _files_at(child)]


def _natural_order(path: Path) -> tuple[list[str | int], Path]:
    """Puts part-2 before part-10."""
    return [int(run) if odd % 2 else run for odd, run in enumerate(re.split("([0-9]+)", str(path)))], path


def book_files(source: str | os.PathLike[str], format: str | None, scratch: Scratch) -> list[BookFile]:
    paths = book_paths(source)
    if not paths:
        copy = scratch()
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        return [BookFile("standard input", copy, format or _format_of(copy, ""), (), scratch)]
    files = []
    for path in [path for path in paths if not _is_empty_part(path)] or paths:
        plain, suffix = path, path.suffix.lower()
        if suffix in _COMPRESSIONS or not path.is_file():
            # Settling an ambiguous cell takes a second pass, which a pipe cannot give.
            plain = scratch()
            with path.open("rb") as raw, plain.open("wb") as file:
                codec = _COMPRESSIONS.get(suffix)
                try:
                    shutil.copyfileobj(pa.CompressedInputStream(raw, codec) if codec else raw, file)
                except (OSError, pa.ArrowException) as error:
                    raise BookError(f"{path} cannot be read to its end: {error}") from None
            suffix = Path(path.stem).suffix.lower() if codec else suffix
        folders = [part.split("=", 1) for part in path.parent.parts if "=" in part]
        partition = tuple((unquote(name), None if text == _NO_PARTITION else unquote(text)) for name, text in folders)
        files.append(BookFile(str(path), plain, format or _format_of(plain, suffix), partition, scratch))
    return files


def _is_empty_part(path: Path) -> bool:
    """Spark writes an empty file for a task without rows. Elsewhere, an empty file may be a copy that failed."""
    return path.is_file() and not path.stat().st_size and path.with_name("_SUCCESS").exists()


def _format_of(path: Path, suffix: str) -> str:
    with path.open("rb") as file:
        start = file.read(256)
    for signature, format in _SIGNATURES.items():
        if start.startswith(signature):
            return format
    return FORMATS.get(suffix) or ("jsonl" if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") else "csv")
