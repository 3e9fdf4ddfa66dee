"""Working out how a table was saved: its encoding, its delimiter, and its header under any title."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from rating_engine.batch.cells import Cell, cell_text
from rating_engine.batch.errors import BookError
from rating_engine.errors import Refusal
from rating_engine.plan.strays import header_key

if TYPE_CHECKING:
    from _csv import Reader

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls")
DELIMITERS = ("\t", ";", ",", "|")
MAX_CELL_LENGTH = 16 * 2**20
MAX_TITLE_ROWS = 100
SAMPLE_ROWS = 300

Rows = Sequence[Sequence[object]]
_NUMBERINGS = {r"\({}\)": 2, "-{}$": 3, "{}$": 5}  # and how many columns it takes to tell each from a policy


class Dialect(NamedTuple):
    delimiter: str
    spaced: bool = False  # a space follows every delimiter and is no part of the cell

    def reader(self, lines: Iterable[str], strict: bool = False) -> "Reader":
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))  # the module has one limit, of 128 KiB
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.spaced, strict=strict)


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def filled(row: Sequence[object]) -> int:
    return sum(not is_blank(cell) for cell in row)


def names_found(row: Sequence[object], names: Collection[str]) -> int:
    return _keys_found(row, set(map(header_key, names)))


def _keys_found(row: Sequence[object], keys: set[str]) -> int:
    return len({header_key(cell) for cell in row if isinstance(cell, str)} & keys)


def find_header(rows: Rows, names: Collection[str] = ()) -> int:
    """The index of the first row with the most of `names`, or failing that the first that is wider than a title."""
    top, keys, scores = rows[:MAX_TITLE_ROWS], set(map(header_key, names)), []
    for row in top:
        scores.append((_keys_found(row, keys), filled(row) > 1))
        if keys and scores[-1] == (len(keys), True):
            break
    if scores and (best := max(scores))[0]:
        return scores.index(best)
    widest = max(map(filled, top), default=0)
    enough = min(widest, max(2, widest // 2 + widest % 2))
    return next((index for index, row in enumerate(top) if filled(row) >= enough), 0)


def sample_rows(text: str, dialect: Dialect) -> list[list[str]]:
    """The first rows of a text, read leniently: whoever reads the whole of it reports its faults."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(dialect.reader(io.StringIO(text, newline="")), SAMPLE_ROWS))
    return rows


def find_dialect(text: str, names: Collection[str] = (), delimiter: str | None = None) -> Dialect:
    """The dialect under which the start of a file looks most like a table with a header that holds `names`."""
    if not delimiter and (hint := re.match(r'"?sep=(.)"?[\r\n]', text)):
        delimiter = hint[1]
    delimiter = delimiter or max(DELIMITERS, key=lambda choice: _likeness(text, choice, names))
    rows = sample_rows(text, Dialect(delimiter))
    header, *body = [row for row in rows[find_header(rows, names) :] if filled(row)] or [[]]
    # A quoted delimiter after a space splits its cell here, so one such cell is enough for the body.
    spaced_header = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
    spaced_quote = any(cell.startswith(' "') for row in (header, *body) for cell in row[1:])
    return Dialect(delimiter, spaced_header or spaced_quote)


def _likeness(text: str, delimiter: str, names: Collection[str]) -> tuple[int, bool, float, bool]:
    rows = sample_rows(text, Dialect(delimiter, spaced=True))
    header, *body = [row for row in rows[find_header(rows, names) :] if filled(row)] or [[]]
    agreeing = 1 + sum(len(row) == len(header) for row in body)
    share = agreeing / max(1, sum(filled(row) > 0 for row in rows))
    # Semicolons win a tie with commas, which may be decimal marks. A lone column counts as comma-separated.
    is_wide = len(header) > 1
    return names_found(header, names), is_wide, share, is_wide != (delimiter == ",")


def codec_for(start: bytes, encoding: str | None) -> str:
    """UTF-8, unless the user or a byte-order mark (as in Excel's "Unicode Text") says otherwise."""
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        "".encode(encoding or "utf-8")
        return codecs.lookup(encoding or "utf-8").name
    except LookupError:
        raise BookError(f"{encoding!r} is not a known encoding") from None


def undecodable(place: str, error: UnicodeDecodeError, remedy: str = "give --encoding") -> BookError:
    near = bytes(error.object[max(0, error.start - 20) : error.end + 20]).decode("ascii", "replace")
    return BookError(
        f"{place}: the text is not {error.encoding.upper()} (near {near!r}). Save it as UTF-8, or {remedy}: "
        "Excel on Western Windows writes cp1252"
    )


def numbering_fault(cells: Sequence[Cell], row: int) -> dict[int, Refusal]:
    """Refuses the first row if it numbers the columns, as exhibits do. Excel turns `(1)` into -1."""
    texts = [cell_text(cell).strip() for cell in cells if not is_blank(cell)]
    for form, fewest in _NUMBERINGS.items():
        if len(texts) >= fewest and all(re.match(form.format(at), text) for at, text in enumerate(texts, 1)):
            return {0: Refusal("wrong_type", "row", f"row {row} numbers the columns, and is no policy; delete it")}
    return {}
