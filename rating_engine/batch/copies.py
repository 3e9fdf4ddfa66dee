"""Two files of one book that hold the same rows, so that each policy would be counted twice."""

import os
import re
from collections.abc import Hashable, Sequence
from hashlib import blake2b

import polars as pl

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.locations import BookFile
from rating_engine.batch.sources.source import Opener, to_polars
from rating_engine.plan.strays import header_key

_END_BYTES = 2**16
_COPY_MARKS = re.compile(r"^copy of |(?:[ _-]*(?:\([0-9]+\)|copy(?: [0-9]+)?|backup|old))+$")


def refuse_copies(files: Sequence[BookFile], open_source: Opener) -> None:
    """Reads only the files whose names or bytes are alike. In two partitions, the same rows are different policies."""
    suspects: dict[Hashable, list[int]] = {}
    for index, file in enumerate(files if len(files) > 1 else ()):
        for likeness in (_original_name(file), _ends(file)):
            suspects.setdefault((frozenset(file.partition), likeness), []).append(index)
    seen: dict[Hashable, BookFile] = {}
    for index in sorted({index for group in suspects.values() if len(group) > 1 for index in group}):
        file = files[index]
        rows = _fingerprint(file, open_source)
        if rows and (first := seen.setdefault((frozenset(file.partition), rows), file)) is not file:
            raise BookError(
                f"{first.place} and {file.place} hold the same rows, so each policy would be counted twice. "
                "Remove one, or give a glob that leaves it out"
            )


def _original_name(file: BookFile) -> str:
    """What `book.csv`, `book.xlsx` and `book (1).csv` have in common."""
    name = re.sub(r"(?:\.[a-z][a-z0-9]*)+$", "", file.place.lower())
    folder, stem = os.path.split(name)
    return os.path.join(folder, _COPY_MARKS.sub("", stem))


def _ends(file: BookFile) -> tuple[int, bytes]:
    size = file.path.stat().st_size
    with file.path.open("rb") as stream:
        start = stream.read(_END_BYTES)
        stream.seek(max(len(start), size - _END_BYTES))
        return size, blake2b(start + stream.read()).digest()


def _fingerprint(file: BookFile, open_source: Opener) -> tuple[int, int] | None:
    """The same for the same cells, in any order and any format. A file without rows has none."""
    source = open_source(file)
    order = sorted((header_key(header), at) for at, header in enumerate(source.headers) if header.strip())
    count = total = 0
    for cells in source.read({Field(key, "kept"): at for key, at in order}, ()):
        columns = [_comparable(to_polars(column)) for column in cells.columns.values()]
        if columns:
            hashes = pl.DataFrame([column.alias(str(at)) for at, column in enumerate(columns)]).hash_rows()
            count, total = count + len(hashes), (total + int(hashes.to_numpy().sum())) % 2**64
    return (count, total) if count else None


def _comparable(cells: pl.Series) -> pl.Series:
    """Text without the zeros, spaces and capitals that differ from one format to another."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        return cells
    texts = cells.cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("")
    return texts.str.replace(r"(?: 00:00:00)?\.0+$|(\.[0-9]*[1-9])0+$", "${1}")
