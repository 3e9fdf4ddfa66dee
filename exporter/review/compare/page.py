"""The comparison as one HTML page."""

from collections.abc import Sequence
from os import PathLike
from typing import NamedTuple

import numpy as np

from exporter.analysis.plans import listed
from exporter.review.compare import charts
from exporter.review.compare.candidates import Candidate
from exporter.review.compare.disagreements import OneWay, disagreements
from exporter.review.compare.results import Comparison, disagreement_listing, lift_listing, lift_reading, score_listing
from exporter.review.compare.scores import Scored
from exporter.review.listings import Listing
from exporter.review.pages import write_page
from exporter.review.pages.drawing import Chart
from rating_engine.plan.schema import Model
from rating_engine.plan.summary import describe_feature_term

MOST_LEVELS = 10
MOST_VARIABLES = 6
FAR_APART = 1.1


class Pair(NamedTuple):
    against: str
    spread: str
    lifts: list[tuple[Chart, Listing]]
    levels: Listing


class Wording(NamedTuple):
    actual: str
    exposure: str | None
    family_reason: str
    by: Sequence[str]


def write_comparison(
    path: str | PathLike[str],
    comparison: Comparison,
    candidates: Sequence[Candidate],
    books: Sequence[Scored],
    tables: Sequence[OneWay],
    wording: Wording,
) -> None:
    """The last of the books is the one that decides."""
    judged, best = books[-1], comparison.best
    others = [score.plan for score in judged.scores[1:]]
    ranked = sorted(tables, key=lambda table: -max(table.gaps(best, other).sum() for other in others))
    drawn = [table for place, table in enumerate(ranked) if place < MOST_VARIABLES or table.variable in wording.by]
    unit = wording.exposure or judged.trial.unit
    write_page(
        path,
        __package__,
        "compare.html",
        comparison=comparison,
        names=listed([each.name for each in candidates]),
        wording=wording,
        judged=judged.trial.name,
        books=[(scored.trial, score_listing(scored.scores)) for scored in reversed(books)],
        score_charts=[
            charts.score_chart("Deviance explained", "deviance_explained", "z.2%", books),
            charts.score_chart("Gini", "gini", "z.3f", books),
            *map(charts.lorenz_chart, books),
        ],
        pairs=[_pair(books, tables, best, other) for other in others],
        variables=[charts.one_way_chart(judged, table, f"{wording.actual} / {unit}", unit) for table in drawn],
        undrawn=[table.variable for table in ranked[MOST_VARIABLES:] if table.variable not in wording.by],
        plans=Listing(["Plan", "Compared", "What it is", "Content hash"], list(map(_described, candidates))),
    )


def _pair(books: Sequence[Scored], tables: Sequence[OneWay], plan: str, against: str) -> Pair:
    lifts = [(scored, scored.double_lift(plan, against)) for scored in books]
    ratios, exposure = books[-1].ratios(plan, against), books[-1].trial.exposure
    above, below = (exposure[is_far].sum() / exposure.sum() for is_far in (ratios > FAR_APART, ratios < 2 - FAR_APART))
    spread = (
        f"At the same overall level, {plan} is over {FAR_APART - 1:.0%} above {against} for {above:.0%} of the "
        f"exposure, and over {FAR_APART - 1:.0%} below it for {below:.0%}."
    )
    levels = [row for row in disagreements(tables, plan, against) if np.round(row.difference, 3)][:MOST_LEVELS]
    return Pair(
        against,
        spread,
        [(charts.double_lift_chart(scored, lift, lift_reading(lift)), lift_listing(lift)) for scored, lift in lifts],
        disagreement_listing(levels, plan, against),
    )


def _described(candidate: Candidate) -> list[str]:
    plan, part = candidate.analysis.plan, candidate.part
    if isinstance(part, Model):
        terms = [f"{len(part.terms)} term{'s' * (len(part.terms) > 1)}"] * bool(part.terms)
        source = f"{part.source.library} {part.source.family}".strip() if part.source else ""
        kinds = [source, *terms, *map(describe_feature_term, part.feature_terms.values())]
        description = "; ".join(filter(None, kinds))
    else:
        description = part.formula
    compared = part.name + f" for each of {part.each}" * bool(part.each)
    if candidate.is_rate:
        compared += f", times {candidate.experience.column}"
    return [candidate.name, compared, description, plan.content_hash]
