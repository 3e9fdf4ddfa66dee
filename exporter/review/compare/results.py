"""A comparison's figures, as frames, tables and sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from exporter.review.compare.disagreements import Disagreement
from exporter.review.compare.scores import DoubleLift, Score
from exporter.review.listings import Listing
from exporter.review.performance import Z_95

OFF_LEVEL = 0.1  # a plan's total this far from the actual is remarked on


@dataclass(frozen=True)
class Comparison:
    """`best` has the lowest deviance on the holdout data, or without any on the training data.

    The double lifts and disagreements set it against each other plan.
    """

    best: str
    family: str
    verdict: list[str]
    left_out: list[str]
    scores: pl.DataFrame
    double_lift: pl.DataFrame
    disagreements: pl.DataFrame

    def to_dict(self) -> dict[str, Any]:
        return {
            name: value.fill_nan(None).to_dicts() if isinstance(value, pl.DataFrame) else value
            for name, value in vars(self).items()
        }

    def __str__(self) -> str:
        blocks = ["\n".join(self.verdict)]
        for (name,), rows in self.scores.group_by("data", maintain_order=True):
            scores = [Score(*row) for row in rows.iter_rows()]
            blocks.append(f"{self.family} deviance on the {name} data\n{score_listing(scores)}")
        if self.left_out:
            blocks.append("\n".join(f"Left out of the {remark}." for remark in self.left_out))
        return "\n\n".join(blocks)


def lift_frame(lifts: Sequence[DoubleLift]) -> pl.DataFrame:
    frames = (pl.DataFrame(lift._asdict()).with_row_index("group", 1) for lift in lifts)
    return pl.concat(frames).select(*DoubleLift._fields[:3], "group", *DoubleLift._fields[3:])


def verdict(judged: Sequence[Score], training: Sequence[Score]) -> Iterator[str]:
    """`judged` are the scores that decide, the best first."""
    best, *others = judged
    yield f"{best.plan} has the lowest deviance on the {best.data} data."
    for other in others:
        lead = f"{other.above_best:,.{_places(judged)}f}"
        if np.isnan(other.deviance):
            yield f"{other.plan} has no deviance, since it predicts values that the family cannot have, such as 0."
        elif other.above_best <= 1e-9 * best.deviance:
            yield f"{other.plan} does just as well."
        elif other.above_best > Z_95 * other.standard_error:
            yield f"Its lead of {lead} over {other.plan} is more than chance would give."
        else:
            yield f"Its lead of {lead} over {other.plan} could be chance."
    if (sharpest := max(judged, key=lambda score: round(score.gini, 3))) is not best:
        yield f"By Gini, which looks only at the order of the risks, {sharpest.plan} is ahead."
    if off := [score for score in judged if abs(score.actual_to_expected - 1) > OFF_LEVEL]:
        shares = (f"{score.actual_to_expected:.0%} of what {score.plan} expects" for score in off)
        yield f"The actual total is {', and '.join(shares)}."
    levelled = min(judged, key=lambda score: np.nan_to_num(score.levelled_deviance, nan=np.inf))
    if levelled.levelled_deviance < best.levelled_deviance * (1 - 1e-9):
        yield f"With every plan scaled to the actual total, {levelled.plan} has the lowest deviance."
    if best.data == "training":
        yield "The data that a plan was fitted on flatters the more flexible plan: judge them on holdout data."
    elif training and training[0].plan != best.plan:
        yield f"{training[0].plan} leads on the training data only, which can be a sign of overfitting."


def _places(scores: Sequence[Score]) -> int:
    """Enough for a deviance to have six digits."""
    return int(np.clip(5 - np.floor(np.log10(max(scores[0].deviance, 1e-3))), 0, None))


def score_listing(scores: Sequence[Score]) -> Listing:
    amount = f",.{_places(scores)}f"
    formats = {
        "Deviance": amount,
        "Above the best": amount,
        "± (95%)": amount,
        "Deviance explained": "z.2%",
        "Levelled deviance": amount,
        "Gini": "z.3f",
        "Actual / expected": ".3f",
    }
    rows = []
    for s in scores:
        lead = (None, None) if s is scores[0] else (s.above_best, Z_95 * s.standard_error)
        measures = s.deviance_explained, s.levelled_deviance, s.gini, s.actual_to_expected
        rows.append([s.plan, s.deviance, *lead, *measures])
    return Listing(["Plan", *formats], rows, formats)


def lift_listing(lift: DoubleLift) -> Listing:
    formats = {"Exposure": ",.1f", "Actual": ".3f", f"By {lift.plan}": ".3f", f"By {lift.against}": ".3f"}
    columns = range(1, len(lift.actual) + 1), lift.exposure, lift.actual, lift.plan_expects, lift.against_expects
    return Listing(["Group", *formats], list(zip(*columns, strict=True)), formats)


def lift_reading(lift: DoubleLift) -> str:
    if len(lift.actual) == 1:
        return "The two plans put every risk in the same proportion."
    first, second = (
        np.average(np.abs(lift.actual - each), weights=lift.exposure)
        for each in (lift.plan_expects, lift.against_expects)
    )
    return f"On average, {lift.plan} misses a group's actual by {first:.3f} and {lift.against} by {second:.3f}."


def disagreement_listing(rows: Sequence[Disagreement], plan: str, against: str) -> Listing:
    formats = {
        "Share of exposure": ".1%",
        "With claims": ",",
        f"{plan} against {against}": "+z.1%",
        f"Actual / {plan}": ".2f",
        f"Actual / {against}": ".2f",
    }
    return Listing(["Variable", "Level", *formats, "Nearer"], [[*row[2:], _nearer(row)] for row in rows], formats)


def _nearer(row: Disagreement) -> str:
    """The plan whose total for the level is nearer to the actual."""
    if not row.actual_to_plan:
        return row.plan if row.difference < 0 else row.against
    return row.plan if abs(1 / row.actual_to_plan - 1) < abs(1 / row.actual_to_against - 1) else row.against
