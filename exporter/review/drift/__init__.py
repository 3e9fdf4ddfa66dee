"""How a later book, or a quote journal, differs from an earlier book under one plan."""

from collections.abc import Sequence
from os import PathLike

import rating_engine
from exporter.analysis.books import Data
from exporter.analysis.options import as_list
from exporter.analysis.plans import PlanOrPath, as_plan, price_output
from exporter.errors import ExportError
from exporter.review.drift.profiles import Profile, drift_between
from exporter.review.drift.results import Drift
from rating_engine.libraries import naming_libraries


def drift(
    plan: PlanOrPath,
    book: Data,
    later: Data,
    *,
    output: str | None = None,
    by: str | Sequence[str] = (),
    page: str | PathLike[str] | None = None,
) -> Drift:
    """The drift in mix, refusals and extrapolations from `book` to `later`. Either may be a file of any size.

    The mix is that of the plan's variables, and of any columns that `by` names. `page` is an HTML file to write.
    """
    plan = as_plan(plan)
    engine, output = rating_engine.load(plan), price_output(plan, output)
    if page:  # before the work, in case the libraries that draw are missing
        with naming_libraries("the page of a drift", ExportError):
            from exporter.review.drift.page import write_drift
    result = drift_between(*(Profile(plan, output, as_list(by)).read(engine, data) for data in (book, later)))
    if page:
        write_drift(page, plan, result, book, later)
    return result
