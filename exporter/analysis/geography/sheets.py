"""A file or frame of areas as rows of text."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from exporter.errors import ExportError
from exporter.tables.sheets import Row, Sheet, read_sheet, unclear
from rating_engine.frames import column_names, to_arrow
from rating_engine.plan.values import is_missing, spell

BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_COLUMNAR: dict[str, Callable[[Path], pl.DataFrame]] = {
    ".parquet": pl.read_parquet,
    ".arrow": pl.read_ipc,
    ".feather": pl.read_ipc,
    ".jsonl": pl.read_ndjson,
}


@dataclass(frozen=True)
class AreaFile:
    """`source` is a frame, or the path of a CSV, Excel, Parquet, Arrow or JSON Lines file."""

    source: Any
    area: str | None = field(default=None, kw_only=True)
    sheet: str | None = field(default=None, kw_only=True)
    encoding: str | None = field(default=None, kw_only=True)

    def _rows(self, what: str, headers: Collection[str], wanted: Callable[[list[str]], list[str]] = list) -> Sheet:
        """The rows that hold anything. A frame gives only its `wanted` columns, and each distinct row once."""
        source = self.source
        if isinstance(source, Mapping):
            pairs = enumerate(source.items(), 1)
            return Sheet(what, [Row(number, (_text(area), _text(value))) for number, (area, value) in pairs])
        if not isinstance(source, str | PathLike):
            return Sheet(what, _from_frame(source, wanted))
        path = Path(source)
        try:
            if read := _COLUMNAR.get(path.suffix.lower()):
                return Sheet(path.name, _from_frame(read(path), wanted))
            sheet = read_sheet(path, self.sheet or "", encoding=self.encoding or "", headers=headers)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise ExportError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
        return Sheet(sheet.name, [row for row in sheet.rows if any(row.cells)], sheet.decimal)


def cell(sheet: Sheet, row: Row, column: int) -> str:
    text = row.cells[column] if column < len(row.cells) else ""
    if cause := unclear(text):
        raise ExportError(f"{sheet.place(row.number, column)}: {cause}")
    return text


def _from_frame(frame: Any, wanted: Callable[[list[str]], list[str]]) -> list[Row]:
    if any(getattr(getattr(frame, "index", None), "names", ())):  # pandas keeps the area there after a groupby
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    headers = wanted(list(map(str, column_names(frame))))
    table = pl.DataFrame(to_arrow(frame, headers))
    numbered = table.with_row_index("\0", 1)
    if not any(dtype.is_nested() for dtype in table.dtypes):
        numbered = numbered.unique(headers, keep="first", maintain_order=True)
    return [Row(0, tuple(headers)), *(Row(number, tuple(map(_text, row))) for number, *row in numbered.iter_rows())]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, Collection):
        return "|".join(map(_text, value))
    if is_missing(value) or value != value:
        return ""
    return spell(value) if isinstance(value, int | float) else str(value)
