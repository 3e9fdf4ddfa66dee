"""Rows of totals, which a table with a `*` row would price as one more policy."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from rating_engine.batch.fields import Field
from rating_engine.batch.sources.source import Cells, Column, to_polars
from rating_engine.batch.sources.text_search import cells_like, holds_text
from rating_engine.errors import Refusal
from rating_engine.plan.values import SPACES

_WORDS = ("total", "grand", "sub", "sum", "gesamt", "all", "average", "mean")
_TOTAL = r"(?:(?:grand|sub)[ -]?)?(?:totals?|totaal|totale|total g[ée]n[ée]ral|summe|gesamt(?:summe|ergebnis)?)|sum"
_ALONE = f"(?i:^(?:{_TOTAL}) ?:?$)"
_MARGIN = "^All$"  # as pandas labels one. It is often a value too, so the row must add up
_AVERAGE = "(?i:^(?:average|mean) ?:?$)"  # often a value too, so the row must have no other text
_AFTER_NAME = "(?i: (?:sub-?)?total$)"  # as in Excel's subtotals
_BEFORE_NAME = f"(?i:^(?:{_TOTAL})[ :])"
_MAX_LABEL_COLUMNS = 3
_FILLERS = f"{SPACES}-–—"
_ROUNDING = 1e-5  # the rows of a total may have been rounded one by one
_WINDOW = 1024  # suspects tested at once. Each total found starts a new group, so those after it are tested again


def row_labels(headers: Sequence[str], positions: Mapping[Field, int], *, typed_by_people: bool) -> dict[Field, int]:
    """The columns to read only for a label such as `Total`: those up to the first that has a name.

    In a file that a program wrote, a row of totals has no other text, so a required text input already refuses it.
    """
    if not typed_by_people and any(_is_non_numeric_input(field) and not field.is_optional for field in positions):
        return {}
    count = next((at + 1 for at, header in enumerate(headers) if header.strip()), 0)
    inputs = {at for field, at in positions.items() if field.uses}
    columns = range(max(0, count - _MAX_LABEL_COLUMNS), count)
    return {
        Field(f"column {at + 1}", "text", is_row_label=True): at
        for at in columns
        if at not in inputs and (typed_by_people or headers.count(headers[at]) == 1)
    }


def _is_non_numeric_input(field: Field) -> bool:
    return bool(field.uses) and not field.is_numeric


class Totals:
    """Refuses a file's totals. A policy may be called `Total` too, so the word alone is seldom enough."""

    def __init__(self, positions: Mapping[Field, int], read_again: Callable[[], Iterator[Cells]]) -> None:
        self.read_again = read_again
        fields = sorted(positions, key=positions.__getitem__)
        self.non_numeric = [field for field in fields if _is_non_numeric_input(field)]
        texts = [field for field in self.non_numeric if field.kind == "text"]
        # With two required, a label in the second leaves the first blank, which refuses the row.
        texts = texts[:1] if sum(not field.is_optional for field in texts) > 1 else texts
        self.labels = [*(field for field in fields if field.is_row_label), *texts]
        self.numeric = [field for field in fields if field.is_numeric]
        # A count of rows and then each number's sum: over all the policies so far, and those since the last total.
        self.sums = np.zeros((2, 1 + len(self.numeric)))
        self.is_summing, self.rows_passed = False, 0  # a file without a suspect is never added up
        self.is_at_top = True
        self.unnamed: Counter[Field] = Counter()  # the empty cells of each column that may hold a label

    def check(self, cells: Cells) -> None:
        if not (self.labels and cells.rows):
            return
        self.unnamed.update({field: cells.columns[field].null_count for field in self.labels})
        last = len(cells.rows) - 1 if cells.progress == 1 else -1
        suspects = [self._labelled(cells, field, last) for field in self.labels]
        if last >= 0 and self._is_unnamed(cells, last):
            suspects.append(pl.DataFrame({"at": [last], "sure": False, "fewest_rows": 2}))
        top = next((at for at in range(len(cells.rows)) if at not in cells.faults), -1) if self.is_at_top else -1
        self.is_at_top &= top < 0
        if suspects := [frame for frame in suspects if not frame.is_empty()]:
            self._start_summing()
            rows = pl.concat(suspects, how="vertical_relaxed").group_by("at")
            found = rows.agg(pl.max("sure"), pl.min("fewest_rows")).sort("at")
            for fewest_rows in found.filter(pl.col("at") == top, ~pl.col("sure"))["fewest_rows"]:
                if self._adds_up_rows_below(cells, top, fewest_rows):
                    found = found.with_columns(pl.col("sure") | (pl.col("at") == top))
            self._check_sums(cells, found)
        elif self.is_summing:
            self._add(cells, len(cells.rows))
        else:
            self.rows_passed += len(cells.rows)

    def _start_summing(self) -> None:
        self.is_summing = True
        for cells in self.read_again() if self.rows_passed else ():
            count = min(self.rows_passed, len(cells.rows))
            self._add(cells, count)
            self.rows_passed -= count
            if not self.rows_passed:
                break

    def _add(self, cells: Cells, count: int) -> None:
        amounts = (_amounts(cells.columns[field].slice(0, count)) for field in self.numeric)
        self.sums += [count, *(float(column.filter(column.is_finite()).sum()) for column in amounts)]

    def _labelled(self, cells: Cells, field: Field, last: int) -> pl.DataFrame:
        """Each row with a label there: whether it is `sure` to be a total, or else the `fewest_rows` it must add up."""
        non_numeric = [cells.columns[other] for other in self.non_numeric if other is not field]
        # Endings are slow to search, and Excel's subtotals leave these columns empty.
        endings = ("otal", "OTAL") if all(column.null_count for column in non_numeric) else ()
        found = cells_like(cells.columns[field], _WORDS, endings)
        if not found.is_empty():
            texts = found["text"].unique()
            texts = texts.filter(texts.str.contains(f"{_ALONE}|{_AFTER_NAME}|{_BEFORE_NAME}|{_MARGIN}|{_AVERAGE}"))
            found = found.filter(pl.col("text").is_in([text for text in texts if not field.is_value(text)]))
        if found.is_empty():
            return found
        others = [_blanks(to_polars(column).gather(found["at"])) for column in non_numeric]
        is_bare = pl.all_horizontal(others) if others else pl.col("at") == last
        is_alone = pl.col("text").str.contains(_ALONE)
        return found.select(
            "at",
            sure=is_alone & (is_bare | field.has_levels) | pl.col("text").str.contains(_AVERAGE) & is_bare,
            fewest_rows=pl.when(is_alone | pl.col("text").str.contains(_AFTER_NAME)).then(1).otherwise(2),
        )

    def _is_unnamed(self, cells: Cells, at: int) -> bool:
        """Whether it is the only row without a name, and has nothing but numbers."""
        own = (to_polars(cells.columns[field].slice(at, 1)) for field in (*self.labels, *self.non_numeric))
        return any(self.unnamed[field] <= 1 for field in self.labels) and all(_blanks(cell).item() for cell in own)

    def _adds_up_rows_below(self, cells: Cells, at: int, fewest_rows: int) -> bool:
        """A plain label may head only the first group. One that is often a value or a name must add up every row."""
        numbers = {field: _amounts(cells.columns[field].slice(at, 1)).item() or 0.0 for field in self.numeric}
        if not numbers:
            return False
        field = max(numbers, key=lambda field: abs(numbers[field]))
        own, total, count = numbers[field], 0.0, 0
        for run in self.read_again():
            below = _amounts(run.columns[field]).slice(bisect_right(run.rows, cells.rows[at])).to_numpy()
            sums = total + np.nan_to_num(below, posinf=0, neginf=0).cumsum()
            if fewest_rows == 1 and (np.abs(sums - own) < _ROUNDING * abs(own)).any():
                return True
            total, count = float(sums[-1]) if len(sums) else total, count + len(sums)
        times = 2 if fewest_rows == 1 else 1  # subtotals, or the same total at the foot, count each policy again
        return count >= fewest_rows and abs(total / times - own) < _ROUNDING * abs(own)

    def _check_sums(self, cells: Cells, suspects: pl.DataFrame) -> None:
        """Tests only a row's largest number, since its others may be averages, and small ones add up by chance."""
        columns = (_amounts(cells.columns[field]).to_numpy() for field in self.numeric)
        amounts = np.nan_to_num(np.column_stack([np.ones(len(cells.rows)), *columns]), posinf=0, neginf=0)
        above = np.cumsum(amounts, axis=0) - amounts
        before = self.sums.copy()  # adding a row of `above` gives the sums of the policies above that row
        start = 0
        while len(window := suspects.slice(start, _WINDOW)):
            at, sure, fewest_rows = (column.to_numpy() for column in window)
            largest = np.abs(amounts[at, 1:]).argmax(axis=1) + 1 if self.numeric else np.zeros_like(at)
            own, totals = amounts[at, largest], before[:, largest] + above[at, largest]
            adds_up = (np.abs(totals - own) < _ROUNDING * np.abs(own)) & (before[:, :1] + above[at, 0] >= fewest_rows)
            hits = np.flatnonzero(sure | (adds_up.any(axis=0) & bool(self.numeric)))
            start += int(hits[0]) + 1 if len(hits) else _WINDOW
            for row in at[hits[:1]].tolist():
                cells.faults.setdefault(row, Refusal("wrong_type", "row", f"row {cells.rows[row]} holds totals"))
                before = np.array([before[0], -above[row]]) - amounts[row]
        self.sums = before + amounts.sum(axis=0)


def _amounts(column: Column) -> pl.Series:
    """Null for each cell that is no number."""
    cells = to_polars(column)
    if holds_text(column):
        return cells.cast(pl.String).cast(pl.Float64, strict=False)
    return cells.cast(pl.Float64) if cells.dtype.is_numeric() else pl.Series(dtype=pl.Float64).clear(len(cells))


def _blanks(cells: pl.Series) -> pl.Series:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells.is_null()
    return (cells.cast(pl.String).str.strip_chars(_FILLERS) == "").fill_null(True)
