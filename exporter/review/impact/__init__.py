"""Scoring one book under two plans, a part at a time."""

from collections.abc import Sequence

import numpy as np
import polars as pl

import rating_engine
from exporter.analysis.bases import Floats
from exporter.analysis.books import Data, chunks
from exporter.analysis.experience import weight_column
from exporter.analysis.plans import PlanOrPath, as_plan, price_output, prices
from exporter.errors import ExportError
from exporter.review.impact.drivers import Driver, drivers_of
from exporter.review.impact.results import Example, Group, Impact, OneSided
from exporter.review.impact.totals import Bands, Movers, Sample, Segment, id_at

BANDS = (0.02, 0.05, 0.1, 0.2)


def impact(
    old: PlanOrPath,
    new: PlanOrPath,
    book: Data,
    *,
    output: str | None = None,
    by: str | Sequence[str] = (),
    id: str | None = None,
    exposure: str | None = None,
    bands: Sequence[float] = BANDS,
    top: int = 10,
) -> Impact:
    """How one output changes over a book, which may be a file of any size.

    `by` names columns to segment by, `id` one that identifies a policy, and `exposure` one that weights the totals.
    """
    if top < 0:
        raise ExportError(f"the number of movers to list cannot be {top}")
    old, new = as_plan(old), as_plan(new)
    output = price_output(old, price_output(new, output))
    exposure = weight_column([old, new], output, exposure)
    engines = rating_engine.load(old), rating_engine.load(new)
    segments = [Segment(name) for name in ([by] if isinstance(by, str) else by)]
    banded, sample, movers = Bands(bands), Sample(), (Movers(top, 1), Movers(top, -1))
    sides = OneSided(0, 0, 0.0, []), OneSided(0, 0, 0.0, [])
    first_row = invalid = 0

    for part in chunks(book, [old, new], [exposure], [*(segment.name for segment in segments), id]):
        scored = [engine.score_book(part.policies).frame for engine in engines]
        before, after = (prices(frame, output) for frame in scored)
        weights = part.numbers(exposure) if exposure else None
        ids = part.columns[id] if id else None
        changes = banded.add(before, after, weights)
        for each in movers:
            each.add(first_row, ids, before, after, changes)
        sample.add(part.policies, before, after, weights)
        totals = (before, after) if weights is None else (before * weights, after * weights)
        both = ~np.isnan(changes)
        compared = pl.DataFrame({"old": totals[0], "new": totals[1], "policies": both.astype(np.int64)})
        if not both.all():
            for side, priced, other in zip(sides, totals, scored[::-1], strict=True):
                _add_one_sided(side, np.where(both, np.nan, priced), other, first_row, ids, top)
            invalid += int((scored[0]["error"].is_not_null() | scored[1]["error"].is_not_null()).sum())
            compared = compared.with_columns(pl.when(pl.Series(both)).then(pl.col("old", "new")).otherwise(0.0))
        for segment in segments:
            segment.add(part.columns[segment.name], compared)
        first_row += len(part)

    overall = Group("all", int(banded.totals[:, 0].sum()), *banded.totals[:, 1:].sum(axis=0).tolist())
    policies, (before, after, weights) = sample.rows()
    drivers = drivers_of(old, new, output, policies, before, after, weights) if len(before) else []
    if drivers and len(before) < overall.policies:
        scale = overall.policies / len(before)
        drivers = [Driver(driver.name, driver.change * scale, driver.moved * scale) for driver in drivers]
        rest = overall.new - overall.old - sum(driver.change for driver in drivers)
        drivers.append(Driver("sampling error", rest, abs(rest)))
    return Impact(
        output=output,
        policies=first_row,
        overall=overall,
        bands=banded.groups(),
        segments={segment.name: segment.groups() for segment in segments},
        increases=movers[0].movers(),
        decreases=movers[1].movers(),
        drivers=drivers,
        sampled=len(before),
        only_old=sides[0],
        only_new=sides[1],
        neither=first_row - overall.policies - sides[0].policies - sides[1].policies,
        invalid=invalid,
    )


def _add_one_sided(
    side: OneSided, priced: Floats, other: pl.DataFrame, first_row: int, ids: pl.Series | None, top: int
) -> None:
    """`priced` is NaN except where this plan alone has a price; `other` holds the other plan's results."""
    rows = np.flatnonzero(~np.isnan(priced))
    side.policies += len(rows)
    side.declined += other["error"].gather(rows).null_count()
    side.total += float(priced[rows].sum())
    for row in rows[: top - len(side.examples)].tolist():
        cause = other["error"][row] or f"declined: {other['reasons'][row]}"
        side.examples.append(Example(first_row + row + 1, id_at(ids, row), float(priced[row]), cause))
