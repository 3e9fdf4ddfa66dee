"""Which of several plans predicts best."""

from collections.abc import Sequence
from os import PathLike

import polars as pl

from exporter.analysis.books import Data
from exporter.analysis.options import Exposures, as_list
from exporter.errors import ExportError
from exporter.review.compare.candidates import Outputs, Plans, candidates
from exporter.review.compare.disagreements import Disagreement, disagreements, one_ways
from exporter.review.compare.page import Wording, write_comparison
from exporter.review.compare.results import Comparison, lift_frame, verdict
from exporter.review.compare.scores import Scored, common_family
from exporter.review.compare.trials import read_trial

NO_EXPOSURE = "Every row counts as one whole unit, since no plan has an exposure and none was named."


def compare(
    plans: Plans,
    data: Data = None,
    holdout: Data = None,
    *,
    actual: str,
    exposure: Exposures = None,
    output: Outputs = None,
    family: str | None = None,
    by: str | Sequence[str] = (),
    page: str | PathLike[str] | None = None,
) -> Comparison:
    """Sets two or more plans against the same rows of training `data`, `holdout` data or both.

    `plans` is a list, or a mapping from names. `actual` is a column of each row's total claims or losses, and `output`
    the model or step that predicts it; that and `exposure` may be mappings from the plans' names. `by` names more
    columns in which to look for disagreement. `page` is an HTML file to write.
    """
    given = {name: book for name, book in (("training", data), ("holdout", holdout)) if book is not None}
    if not given:
        raise ExportError("give the training data, the holdout data or both")
    by = as_list(by)
    entered, column = candidates(plans, output, exposure)
    trials = [read_trial(name, book, entered, actual, column, by) for name, book in given.items()]
    common, reason = common_family(family, entered, trials)
    # A chance that is not multiplied by the exposure is that of the row as a whole.
    per_unit = common.kind != "binomial" or all(each.is_rate for each in entered)
    books = [Scored(trial, common, per_unit) for trial in trials]
    best, *others = (score.plan for score in books[-1].scores)
    tables = one_ways(books[-1])
    levels = [row for other in others for row in disagreements(tables, best, other)]
    comparison = Comparison(
        best,
        common.title,
        [*verdict(books[-1].scores, books[0].scores), *[NO_EXPOSURE] * (not column and not exposure)],
        [f"{trial.name} data: {remark}" for trial in trials for remark in trial.left_out],
        pl.DataFrame([score for scored in books for score in scored.scores]),
        lift_frame([scored.double_lift(best, other) for other in others for scored in books]),
        pl.DataFrame(levels, schema=Disagreement.__annotations__, orient="row"),
    )
    if page is not None:
        write_comparison(page, comparison, entered, books, tables, Wording(actual, column, reason, by))
    return comparison
