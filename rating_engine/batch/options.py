"""What a user can say about a book that the book does not say for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class BookOptions:
    renames: Mapping[str, str] = field(default_factory=dict)  # from the book's column to the plan's input
    constants: Mapping[str, str] = field(default_factory=dict)  # an input's value in every row; "" is missing
    format: str | None = None  # csv, parquet, arrow, jsonl or excel
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None  # "." or ","
    date_order: str | None = None  # dmy or mdy
    percent: str | None = None  # whether a workbook's 30% is a "fraction", 0.3, or "points", 30
