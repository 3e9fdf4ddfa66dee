"""Scoring one book under two plans, or under one beside the premiums that it holds, a part at a time."""

from collections.abc import Sequence
from os import PathLike

from exporter.analysis.books import Data, chunks
from exporter.analysis.options import as_list
from exporter.analysis.plans import PlanOrPath, as_plan
from exporter.errors import ExportError
from exporter.review.impact.comparison import Comparison
from exporter.review.impact.results import Impact
from rating_engine.libraries import naming_libraries

BANDS = (0.02, 0.05, 0.1, 0.2)


def impact(
    old: PlanOrPath | None = None,
    new: PlanOrPath | Data = None,
    book: Data = None,
    *,
    premium: str | None = None,
    output: str | None = None,
    by: str | Sequence[str] = (),
    id: str | None = None,
    exposure: str | None = None,
    losses: str | None = None,
    bands: Sequence[float] = BANDS,
    top: int = 10,
    limits: bool = False,
    later: Data = None,
    page: str | PathLike[str] | None = None,
) -> Impact:
    """How one output changes over a book, which may be a file of any size.

    Call it as `impact(old, new, book)`, or as `impact(plan, book, premium=column)` to compare with the book's own
    premiums. `by` names columns to segment by, `id` one that identifies a policy, `exposure` one that weights the
    totals, and `losses` one for loss ratios. `limits` costs each cap and minimum. `later` is a later book or a quote
    journal whose drift to show. `page` is an HTML file to write, which always has the limits.
    """
    if premium and book is None:
        old, new, book = None, old, new
    if new is None or book is None or (old is None) == (not premium):
        raise ExportError("give an old plan, a new plan and a book; or one plan, a book and its column of premiums")
    if top < 0:
        raise ExportError(f"the number of movers to list cannot be {top}")
    if page:  # before the work, in case the libraries that draw are missing
        with naming_libraries("the page of an impact", ExportError):
            from exporter.review.impact.page import write_impact
    comparison = Comparison(
        None if old is None else as_plan(old),
        as_plan(new),
        output,
        premium=premium,
        by=as_list(by),
        id=id,
        exposure=exposure,
        losses=losses,
        bands=bands,
        top=top,
        limits=limits or bool(page),
        spread=bool(page),
        later=later,
    )
    labels = [*(segment.name for segment in comparison.segments), id]
    for part in chunks(book, comparison.plans, [comparison.exposure], labels, [premium, losses]):
        comparison.add(part)
    result = comparison.result()
    if page:
        write_impact(page, result, comparison, book, later)
    return result
