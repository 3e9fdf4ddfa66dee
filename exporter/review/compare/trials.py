"""What every plan expects of the same rows of a book, beside what happened."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.books import Book, Data, rereadable, whole_book
from exporter.analysis.items import holders_of
from exporter.analysis.plans import listed
from exporter.errors import ExportError
from exporter.review.compare.candidates import Candidate
from exporter.review.segments import as_text, numbers_or_text
from rating_engine.frames import from_arrow
from rating_engine.plan.expressions.formula import lists_to
from rating_engine.plan.values import spell


@dataclass(frozen=True)
class Trial:
    """The rows of one book that have exposure, and that every plan prices."""

    name: str
    unit: str  # what a row is, in the plural
    exposure: Floats
    actual: Floats
    expected: dict[str, Floats]
    variables: dict[str, pl.Series]
    left_out: list[str]
    book: Book
    rows: Codes


def read_trial(
    name: str, data: Data, candidates: Sequence[Candidate], actual: str, exposure: str | None, by: Sequence[str]
) -> Trial:
    books = _books(data, candidates, [actual, exposure], by)
    book = books[candidates[0].name]
    unit = book.nesting[-1].label if book.nesting else "rows"
    volume = book.weights(exposure)
    kept, left_out = volume > 0, []
    if not kept.all():
        claims = len(book.unexposed_claims(actual, exposure))
        left_out.append(
            f"{(~kept).sum():,} of the {unit}, with no {exposure}" + f" ({claims:,} with claims)" * bool(claims)
        )
    predicted = {}
    for each in candidates:
        read = each.reader.read_exposed(books[each.name], exposure)
        predicted[each.name] = np.full(len(book), np.nan)
        predicted[each.name][read.rows] = read.results[0]
        kept &= np.isfinite(predicted[each.name])
        if read.refused:
            left_out.append(
                f"{read.refused:,} of the rows, which {each.name} refuses (the first is {read.first_refusal})"
            )
        if read.uncovered:
            left_out.append(f"{read.uncovered:,} of the {unit}, without the cover in {each.name}")
    if not kept.any():
        raise ExportError(
            f"no row of the {name} data has exposure and is priced by every plan. Left out: {'; '.join(left_out)}"
        )
    rows = np.flatnonzero(kept)
    volume, totals = volume[rows], book.actuals(actual, rows)
    if not totals.sum() > 0:
        raise ExportError(f"the {name} data has no {actual} to judge the plans by")
    expected = {each.name: _expected(each, predicted[each.name][rows], volume, totals) for each in candidates}
    variables = {label: column for each in candidates for label, column in _inputs(each, books[each.name]).items()}
    variables |= {label: numbers_or_text(book.columns[label]) for label in by if label not in variables}
    variables = {label: column.gather(rows) for label, column in variables.items() if label in by or label != exposure}
    return Trial(name, unit, volume, totals, expected, variables, left_out, book, rows)


def _books(
    data: Data, candidates: Sequence[Candidate], numbers: list[str | None], by: Sequence[str]
) -> dict[str, Book]:
    """Each plan's book, with the same rows."""
    books: dict[str, Book] = {}
    with rereadable(data) as data:
        for each in dict.fromkeys(one.part.each for one in candidates):
            alike = [one for one in candidates if one.part.each == each]
            book = whole_book(data, [plan for one in alike for plan in one.reader.plans], numbers, by, each)
            books |= {one.name: book for one in alike}
    if len({tuple(items.label for items in book.nesting) for book in books.values()}) > 1:
        units = listed([f"{one.name} for each of {one.part.each or 'the policies'}" for one in candidates])
        raise ExportError(
            f"the plans do not predict the same rows ({units}): give a book with one row for each item, or name "
            "outputs that are per policy"
        )
    return books


def _expected(candidate: Candidate, predicted: Floats, exposure: Floats, actual: Floats) -> Floats:
    try:
        expected = candidate.experience.expected(
            predicted, exposure if candidate.experience.column else np.ones_like(exposure), actual
        )
    except ExportError as error:
        raise ExportError(f"{candidate.name}: {error}") from None
    as_rate, as_total = (abs(each.sum() / actual.sum() - 1) for each in (expected, predicted))
    if candidate.is_assumed_rate and as_total < as_rate / 2 and as_rate > 0.1:
        raise ExportError(
            f"{candidate.name} has no offset, and is nearer the data's total without {candidate.experience.column!r} "
            f"than with it: give its exposure as 1 if it predicts each row's total, or as that column if a rate"
        )
    return expected


def _inputs(candidate: Candidate, book: Book) -> dict[str, pl.Series]:
    """The columns and fields that a plan reads, with a value for each row."""
    cells = {label: (book.policies[label], 0) for label in book.policies.column_names}
    for depth, items in enumerate(book.nesting, 1):
        cells |= {label: (column, depth) for label, column in items.fields.items()}
    space = candidate.analysis.space
    paths = candidate.analysis.inputs_of(candidate.part.name, candidate.part.each)
    reach = ("", *lists_to(candidate.part.each))
    kinds = {at.input.label: at.input.type for path in paths if (at := space.inputs[path]).holder in reach}
    found = {}
    for label, kind in kinds.items():
        if kind != "list" and label in cells:
            column = _typed(cells[label][0], kind)
            found[label] = column.gather(holders_of(book.nesting, cells[label][1])) if book.nesting else column
    return found


def _typed(cells: pa.Array | pa.ChunkedArray, kind: str) -> pl.Series:
    """A number, a date as its year, or text. A cell that cannot be read is in a row that the plan refuses."""
    if pa.types.is_union(cells.type):
        cells = pa.array([None if cell is None else spell(cell) for cell in cells.to_pylist()], pa.string())
    column = from_arrow(cells)
    if kind in ("number", "integer") and column.dtype.is_numeric():
        return column.cast(pl.Float64)
    text = as_text(column)
    if kind == "date":
        return text.str.head(4).cast(pl.Float64, strict=False)
    return text.cast(pl.Float64, strict=False) if kind in ("number", "integer") else text
