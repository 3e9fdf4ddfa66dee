"""The manual's sheets as a folder of CSV files, for systems that cannot call the engine."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any

from exporter.errors import ExportError
from exporter.review.manual.sheets import Sheet, unique_names
from rating_engine.atomic import atomic_path
from rating_engine.batch.formula_guard import safe_text

CONTENTS, HEADINGS = "contents.csv", ["file", "title", "rows", "about"]


class _Plain(Decimal):
    """Written without quotes, as a number is, and never with an exponent."""

    def __str__(self) -> str:
        return f"{self:f}"


@contextmanager
def csv_folder(path: str | PathLike[str] | None, cover: Sheet, sheets: list[Sheet]) -> Iterator[None]:
    """The files take their places only if the block ends without an error. Only those of an earlier manual, as its
    contents list them, are replaced or removed: the folder may hold a manual's own tables."""
    if path is None:
        yield
        return
    folder = Path(path)
    stems = [re.sub(r"\W+", "_", (s.title if s.is_table else s.title.lower()).replace("×", "x")) for s in sheets]
    names = [f"{name}.csv" for name in unique_names(sheets, stems, 120, ["contents"])]
    earlier = _written_before(folder)
    if taken := [name for name in (CONTENTS, *names) if name not in earlier and (folder / name).exists()]:
        raise ExportError(f"{folder / taken[0]} is not from an earlier rate manual, so choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    contents: list[Sequence[Any]] = [[CONTENTS, cover.title, len(sheets) + 1, cover.note.replace("\n", " ")]]
    with ExitStack() as files:
        index = files.enter_context(atomic_path(folder / CONTENTS))
        for name, sheet in zip(names, sheets, strict=True):
            listing = sheet.data or sheet.listing
            _write(files.enter_context(atomic_path(folder / name)), [listing.headings, *listing.rows])
            contents.append([name, sheet.title, len(listing.rows), sheet.note])
        _write(index, [HEADINGS, *contents])
        yield
    for stale in folder.glob("*.csv"):
        if stale.name in earlier and stale.name.casefold() not in map(str.casefold, (CONTENTS, *names)):
            stale.unlink()


def _written_before(folder: Path) -> set[str]:
    if not (folder / CONTENTS).is_file():
        return set()
    with (folder / CONTENTS).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.reader(file)
        return {row[0] for row in rows if row} if next(rows, None) == HEADINGS else set()


def _write(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_field, row) for row in rows)


def _field(cell: Any) -> Any:
    return safe_text(cell) if isinstance(cell, str) else _Plain(cell) if isinstance(cell, Decimal) else cell
