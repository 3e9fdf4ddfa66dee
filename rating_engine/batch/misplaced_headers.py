"""Headers that are out of place: below some policies, or repeated where files were joined end to end."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import permutations

import polars as pl

from rating_engine.batch.cells import Cell, cell_text
from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.locations import BookFile
from rating_engine.batch.sniffing import is_blank
from rating_engine.batch.sources.source import Cells, Source, to_polars
from rating_engine.batch.sources.text_search import PADDING, cells_like, holds_text
from rating_engine.errors import Refusal
from rating_engine.plan.strays import header_key

_NAME = r"^\p{L}{2}"
_MOST_SEARCHED = 4


class SecondHeaders:
    """A repeat of the header is a row to refuse. Any other stops the run, since the columns below it have moved."""

    def __init__(self, file: BookFile, source: Source, positions: Mapping[Field, int]) -> None:
        self.place, self.source, self.headers = file.place, source, source.headers
        self.has_header_row = file.format in ("csv", "excel")
        self.positions = {field: at for field, at in positions.items() if field.kind != "list"}
        names = (name.strip(PADDING) for name in (*self.headers, *(field.name for field in positions if field.uses)))
        # A column may be called `2027`, but a cell that says so is a value.
        self.names = {name for name in names if any(map(str.isalpha, name))}
        self.keys = set(map(header_key, self.names))
        self.typed = [field for field in self.positions if field.kind != "kept"]
        self.not_text = [field for field in self.typed if field.kind != "text"]
        self._foreign: dict[tuple[Field, Field], set[str]] = {}  # the second input's levels that the first lacks

    @cached_property
    def with_levels(self) -> list[Field]:
        """A few are enough to show that columns have moved, and each pair costs a search."""
        listed = (field for field in self.typed if field.kind == "text" and field.has_levels)
        return sorted(listed, key=lambda field: len(field.levels))[:_MOST_SEARCHED]

    def check(self, cells: Cells) -> None:
        # A header leaves words in every column, so one column of numbers rules it out.
        if not all(holds_text(cells.columns[field]) or cells.columns[field].null_count for field in self.typed):
            return
        self._refuse_other_names(cells)
        found = [rows for field in self.typed if len(rows := self._rows_with_names(cells, field))]
        if not found:
            return
        rows = pl.concat(found).unique().sort()
        columns = {field: to_polars(cells.columns[field]) for field in self.positions}
        for field in self.not_text:
            own = columns[field].gather(rows)
            if values := [cell for cell in own.drop_nulls().unique() if field.is_value(cell)]:
                rows = rows.filter(~own.is_in(values).fill_null(False))
        for row in rows:
            self._judge(row, {field: column[row] for field, column in columns.items()}, cells)

    def _refuse_other_names(self, cells: Cells) -> None:
        """A header in another language, say: each input holds a word of its own, and none of them is a value.

        With fewer than two inputs that are not text, a bad policy can look like that, so more must show it.
        """
        can_tell = len(self.not_text) > 1 or (self.has_header_row and (self.not_text or len(self.with_levels) > 1))
        if not can_tell or not all(holds_text(cells.columns[field]) for field in self.typed):
            return
        columns = {field: to_polars(cells.columns[field]).cast(pl.String) for field in self.typed}
        rows = pl.int_range(len(cells.rows), eager=True) if self.not_text else self._above_moved_levels(cells)
        for field in sorted(self.typed, key=lambda field: field.kind == "text"):
            own = columns[field].gather(rows)
            found = own.filter(own.str.contains(_NAME)).unique()
            rows = rows.filter(own.is_in([word for word in found if not field.is_value(word)]))
        moved = set(self._above_moved_levels(cells)) if len(rows) and len(self.not_text) < 2 else set()
        for row, *words in zip(rows, *(column.gather(rows) for column in columns.values()), strict=True):
            if row in cells.faults or len(set(words)) < len(words) or len(self.keys & set(map(header_key, words))) > 1:
                continue
            is_above_a_move = row in moved and _stand_only_together(words, columns.values())
            if len(self.not_text) > 1 or is_above_a_move or cells.rows[row] in self._rows_of_words:
                raise self._second_header(cells.rows[row], self.typed[0], words[0])

    def _above_moved_levels(self, cells: Cells) -> pl.Series:
        """The rows that are followed by one in which a text input holds another's level, and that other holds none."""
        found = [pl.Series(dtype=pl.Int64)]
        for field, other in permutations(self.with_levels, 2):
            if (key := (field, other)) not in self._foreign:
                self._foreign[key] = other.levels - field.levels
            like = cells_like(cells.columns[field], self._foreign[key])
            at = like.filter(pl.col("text").str.to_lowercase().is_in(self._foreign[key]), pl.col("at") > 0)["at"]
            theirs = to_polars(cells.columns[other]).gather(at).cast(pl.String).str.strip_chars().str.to_lowercase()
            found.append(at.filter(~theirs.is_in(other.levels)) - 1)
        return pl.concat(found).unique().sort()

    @cached_property
    def _rows_of_words(self) -> set[int]:
        """The file's rows of words alone in which two columns, used or not, had digits in the row above."""
        named = {Field(str(at), "kept"): at for at, name in enumerate(self.headers) if name.strip()}
        found: set[int] = set()
        last: list[pl.DataFrame] = []
        for cells in self.source.read(named, ()):
            texts = {
                field.name: to_polars(one).cast(pl.String) for field, one in cells.columns.items() if holds_text(one)
            }
            if len(texts) < len(named):
                last = []
                continue
            frame, digits = pl.concat([*last, pl.DataFrame(texts)]), pl.all().str.contains("[0-9]")
            is_header = pl.all_horizontal(pl.all().str.contains(r"^\s*\p{L}")) & (
                pl.sum_horizontal(digits.shift() & ~digits) > 1
            )
            above = frame.height - len(cells.rows)
            found.update(cells.rows[at - above] for at in frame.select(is_header).to_series().arg_true())
            last = [frame.tail(1)]
        return found

    def _second_header(self, row: int, field: Field, name: object) -> BookError:
        return BookError(
            f"{self.place}: row {row} is a second header, with {name or ''!r} where the first has "
            f"{self.headers[self.positions[field]]!r}. Save each table as its own file, and give their folder"
        )

    def _rows_with_names(self, cells: Cells, field: Field) -> pl.Series:
        found = cells_like(cells.columns[field], self.names)
        if found.is_empty():
            return found["at"]
        texts = found["text"].unique()
        texts = texts.filter(_letters(texts).is_in(_letters(pl.Series(list(self.names))).to_list()))
        return found.filter(pl.col("text").is_in([text for text in texts if not field.is_value(text)]))["at"]

    def _judge(self, row: int, given: Mapping[Field, object], cells: Cells) -> None:
        """A row is a header if it has two columns' names, or if it has a non-text input's name in the wrong column
        and text in that input's own. One name alone may be a value.
        """
        keys = {field: header_key(cell.strip(PADDING)) for field, cell in given.items() if isinstance(cell, str)}
        named = {key for field, key in keys.items() if field.kind == "kept" or not field.is_value(given[field])}
        named &= self.keys
        own = {field: {header_key(self.headers[at]), header_key(field.name)} for field, at in self.positions.items()}
        moved = [field for field in self.positions if not field.is_row_label and keys.get(field) not in own[field]]
        is_displaced = any(field in keys and own[field] & named for field in moved if field in self.not_text)
        if len(named) < min(2, len(set(self.positions.values()))) and not is_displaced:
            return
        if moved:
            raise self._second_header(cells.rows[row], moved[0], given[moved[0]])
        cells.faults[row] = Refusal("wrong_type", "row", f"row {cells.rows[row]} repeats the header")


def _stand_only_together(words: Sequence[str], columns: Iterable[pl.Series]) -> bool:
    """A header's words do, where an unlisted level also turns up beside other values."""
    first, *others = (column.eq_missing(word) for word, column in zip(words, columns, strict=True))
    return all(map(first.equals, others))


def _letters(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.replace_all(r"[\s_]", "")


def refuse_policies_above(place: str, titles: Sequence[Sequence[Cell]], positions: Mapping[Field, int]) -> None:
    """Sorting a sheet with its header, or joining two files, leaves policies above the header."""
    for number, row in enumerate(titles, 1):
        cells = {field: row[at] if at < len(row) else None for field, at in positions.items() if field.uses}
        if _is_policy(cells):
            raise BookError(
                f"{place}: row {number} looks like a policy, but the header is below it, in row {len(titles) + 1}. "
                "Move the header above the first policy, or delete that row if it is a title"
            )


def _is_policy(cells: Mapping[Field, Cell]) -> bool:
    """It fills every required input, and has a number or a date wherever one belongs."""
    given = {field: cell_text(cell) for field, cell in cells.items() if not is_blank(cell)}
    readings = [field.is_spelled(text) for field, text in given.items() if field.is_numeric or field.kind == "date"]
    return bool(readings) and all(readings) and all(field in given or field.is_optional for field in cells)
