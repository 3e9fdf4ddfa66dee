"""What a reviewer should look at twice."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.plans import listed
from exporter.analysis.terms import MARKS, MISSING, UNSEEN, PlacedTerm, change_text
from exporter.review.grids import Extent, cell_errors, ordered_cells, tabulate
from exporter.review.report.observations import Observed
from exporter.review.report.profiles import level_totals
from rating_engine.plan.values import spell_ordinal

NOISE = 1e-9
TAIL_REACH = 0.5  # how far past the data a tail is followed, as a share of the data's range
THIN_SHARE = 0.05  # of an equal share of exposure, where claims are not known


class Flag(NamedTuple):
    kind: Literal["Reversal", "Large jump", "Thin level", "Runaway tail", "Unsupported"]
    term: str
    message: str


class Thresholds(NamedTuple):
    """A jump and a tail are changes in relativity; a thin level has fewer policies with claims than `thin`."""

    jump: float = 0.25
    thin: int = 30
    tail: float = 0.5


def flags_for(placed: PlacedTerm, extents: dict[int, Extent], seen: Observed | None, limits: Thresholds) -> list[Flag]:
    return [
        *_reversals(placed, extents),
        *_jumps(placed, extents, limits.jump),
        *_thin_levels(placed, seen, limits.thin),
        *_runaway_tails(placed, extents, limits.tail),
        *(
            Flag("Unsupported", placed.name, f"{words.capitalize()}: {listed(placed.cell_names(cells), 6)}.")
            for mark, words in MARKS.items()
            if (cells := getattr(placed.term, mark))
        ),
    ]


def _slices(
    placed: PlacedTerm, extents: dict[int, Extent], index: int, points: Floats | None
) -> tuple[list[str], Floats]:
    """One axis in rising order as rows, with a column for each cell of the others."""
    grid: list[Floats | None] = [None] * len(placed.term.axes)
    for other, extent in extents.items():
        grid[other] = points if other == index else np.linspace(extent.low, extent.high, 5)
    labels, effects = tabulate(placed, grid)
    order = ordered_cells(placed, index) if points is None else np.arange(len(points))
    return [labels[index][cell] for cell in order], np.moveaxis(effects, index, 0)[order].reshape(len(order), -1)


def _too_far(placed: PlacedTerm, share: float) -> float:
    """A proportional change as a difference of effects. Without a logarithm it is a share of the intercept."""
    if placed.model.link in ("identity", "power"):
        return share * max(abs(placed.model.intercept), float(np.abs(np.nan_to_num(placed.effects)).max()))
    return float(np.log1p(share))


def _steepest(steps: Floats) -> Floats:
    steps = np.nan_to_num(steps)
    return np.take_along_axis(steps, np.abs(steps).argmax(axis=1)[:, None], axis=1)[:, 0]


def _reversals(placed: PlacedTerm, extents: dict[int, Extent]) -> Iterator[Flag]:
    """The direction is that of the term's first ordered axis."""
    if not placed.term.direction:
        return
    index = next((index for index, kind in enumerate(placed.kinds) if kind not in ("text", "boolean")), 0)
    extent = extents.get(index)
    points = extent.round_points(*extent.widened(), 1000) if extent else None
    labels, effects = _slices(placed, extents, index, points)
    sign = 1 if placed.term.direction == "increasing" else -1
    wrong = np.nan_to_num(sign * np.diff(effects, axis=0)).min(axis=1) < -NOISE
    runs = np.flatnonzero(np.diff(np.concatenate([[0], wrong, [0]]))).reshape(-1, 2)
    stretches = [
        f"from {labels[start]} to {labels[stop]} "
        f"({change_text(placed.model, sign * np.nanmin(sign * (effects[stop] - effects[start])))})"
        for start, stop in runs
    ]
    if stretches:
        message = f"Declared {placed.term.direction}, but it {'falls' if sign > 0 else 'rises'} {listed(stretches, 5)}."
        yield Flag("Reversal", placed.name, message)


def _jumps(placed: PlacedTerm, extents: dict[int, Extent], share: float) -> Iterator[Flag]:
    for index, axis in enumerate(placed.term.axes):
        if not axis.bins:
            continue
        steps = _steepest(np.diff(_slices(placed, extents, index, None)[1], axis=0))
        inner = [spell_ordinal(edge, placed.kinds[index]) for edge in axis.bins.edges[1:-1]]
        edges = [
            f"{change_text(placed.model, steps[edge])} at {inner[edge]}"
            for edge in np.argsort(-np.abs(steps))
            if abs(steps[edge]) > _too_far(placed, share) + NOISE
        ]
        if edges:
            yield Flag("Large jump", placed.name, f"Crossing an edge of {axis.of} moves it by {listed(edges, 5)}.")


def _thin_levels(placed: PlacedTerm, seen: Observed | None, least: int) -> Iterator[Flag]:
    """A credibility term has none: it already gives a thin level little weight."""
    if not placed.is_table or placed.term.credibility:
        return
    totals, errors = level_totals(placed, seen)[1] if seen else None, cell_errors(placed)
    if totals and totals.claims is not None:
        measure, limit, cause = totals.claims, float(least), f"Fewer than {least} policies with claims"
    elif totals:
        measure, limit = totals.exposure, THIN_SHARE * float(totals.exposure.mean())
        cause = f"Under {THIN_SHARE:.0%} of the average level's exposure"
    elif errors is not None:
        measure, limit, cause = -errors, -_too_far(placed, 1.0) / 1.96, "A 95% interval from under half to over double"
    else:
        return
    cells = np.flatnonzero((measure < limit) & ~placed.marked("blanks").ravel())
    thin = placed.cell_names(cells[np.argsort(measure[cells], kind="stable")].tolist())
    names = [name for name in thin if UNSEEN not in name and name != MISSING]
    if names:
        yield Flag(
            "Thin level", placed.name, f"{cause} in {len(names):,} of {measure.size:,} levels: {listed(names, 6)}."
        )


def _runaway_tails(placed: PlacedTerm, extents: dict[int, Extent], share: float) -> Iterator[Flag]:
    for index, extent in extents.items():
        if not extent.known:
            continue
        # A limit that the plan sets is followed all the way, since policies up to it will be priced.
        low, high = extent.widened(TAIL_REACH)
        low = extent.floor if np.isfinite(extent.floor) else low
        high = extent.ceiling if np.isfinite(extent.ceiling) else high
        for end, far in ((extent.low, low), (extent.high, high)):
            points = np.linspace(end, far, 20)
            effects = _slices(placed, extents, index, points)[1]
            moves = _steepest(effects - effects[0])
            worst = int(np.abs(moves).argmax())
            if abs(moves[worst]) > _too_far(placed, share):
                of, move = placed.variables[index], change_text(placed.model, moves[worst])
                message = (
                    f"Past {of} = {end:.4g}, where its support ends, it moves {move} "
                    f"by {points[worst]:.4g}, and such a policy is still priced."
                )
                yield Flag("Runaway tail", placed.name, message)
