"""What a reviewer should look at twice."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.plans import listed
from exporter.analysis.terms import MISSING, UNSEEN, PlacedTerm, shown
from exporter.review.grids import Extent, cell_errors, curve_errors, ordered_cells, tabulate
from exporter.review.performance import Z_95
from exporter.review.report.observations import Observed
from exporter.review.report.profiles import level_totals

NOISE = 1e-9
TAIL_REACH = 0.5  # how far past the data a tail is followed, as a share of the data's range
THIN_SHARE = 0.05  # of an equal share of exposure, where claims are not known
THIN_END_SHARE = 0.002  # of all exposure, where claims are not known
MOST_NAMED = 4
UNSUPPORTED = {
    "blanks": "The fit gave no estimate for {}, so such a policy is refused.",
    "without_data": "The fit had no data for {}, so the value there is no estimate.",
    "without_claims": "The fit had no claims for {}, so the value there is far too low to charge.",
}


class Flag(NamedTuple):
    kind: Literal["Reversal", "Large jump", "Thin level", "Thin end", "Runaway tail", "Unsupported"]
    term: str
    message: str


class Thresholds(NamedTuple):
    """A jump and a tail are changes in relativity; a thin level or end has fewer policies with claims than `thin`."""

    jump: float = 0.25
    thin: int = 30
    tail: float = 0.5


def flags_for(placed: PlacedTerm, extents: dict[int, Extent], seen: Observed | None, limits: Thresholds) -> list[Flag]:
    return [
        *_reversals(placed, extents),
        *_jumps(placed, extents, limits.jump),
        *_thin_levels(placed, seen, limits.thin),
        *_thin_ends(placed, extents, seen, limits),
        *_runaway_tails(placed, extents, limits.tail),
        *(
            Flag("Unsupported", placed.name, words.format(listed(placed.cell_names(cells), 6)))
            for mark, words in UNSUPPORTED.items()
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


def _comparison(placed: PlacedTerm, index: int, value: str | float, other: str | float, difference: float) -> str:
    """How one value of an axis is rated against another: `age 97 is rated 4.7 times as high as age 40`."""
    ratio, way = float(shown(placed.model, difference)), "higher" if difference > 0 else "lower"
    if placed.model.link != "log":
        size = f"{_number(abs(difference), 3)} {way} on the {placed.model.link} scale than"
    elif ratio >= 2:
        size = f"{'over 1000' if ratio > 1000 else _number(ratio, 2)} times as high as"
    elif ratio < 0.01:
        size = "over 99% lower than"
    else:
        size = f"{_number(100 * abs(ratio - 1), 2)}% {way} than"
    most = "up to " * (len(placed.term.axes) > 1 and not size.startswith("over"))
    first, second = (f"{placed.variables[index]} {x if isinstance(x, str) else _number(x)}" for x in (value, other))
    return f"{first} is rated {most}{size} {second}"


def _number(value: float, digits: int = 4) -> str:
    """To that many digits, though a year or a sum insured keeps all those before its point."""
    whole_digits = len(f"{abs(value):.0f}")
    return np.format_float_positional(value + 0.0, max(digits, whole_digits), fractional=False, trim="-")


def _some(clauses: list[str]) -> str:
    more = len(clauses) - MOST_NAMED
    return "; ".join(clauses[:MOST_NAMED]) + (f"; and likewise in {more:,} more" if more > 0 else "")


def _stretch(extent: Extent, start: float, stop: float) -> Floats:
    """Values from `start` to `stop`. They are whole where the data's seem to be, as ages are."""
    points = np.linspace(start, stop, 200)
    if extent.whole or (extent.low % 1 == extent.high % 1 == 0 and extent.high - extent.low > 10):
        points[1:] = np.trunc(points[1:] - round(start)) + round(start)
    return points


def _moves(placed: PlacedTerm, extents: dict[int, Extent], index: int, points: Floats) -> Floats:
    """The effect at each point less that at the first: in an interaction, the greatest over the other axes."""
    effects = _slices(placed, extents, index, points)[1]
    return _steepest(effects - effects[0])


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
    falls = [sign * np.nanmin(sign * (effects[stop] - effects[start])) for start, stop in runs]
    stretches = [
        _comparison(placed, index, labels[stop], labels[start], fall)
        for (start, stop), fall in zip(runs, falls, strict=True)
    ]
    if stretches:
        rule = f"It should never {'fall' if sign > 0 else 'rise'} as {placed.variables[index]} rises"
        yield Flag("Reversal", placed.name, f"{rule}, but {_some(stretches)}.")


def _jumps(placed: PlacedTerm, extents: dict[int, Extent], share: float) -> Iterator[Flag]:
    for index, axis in enumerate(placed.term.axes):
        if not axis.bins:
            continue
        labels, effects = _slices(placed, extents, index, None)
        steps = _steepest(np.diff(effects, axis=0))
        edges = [
            _comparison(placed, index, labels[edge + 1], labels[edge], steps[edge])
            for edge in np.argsort(-np.abs(steps))
            if abs(steps[edge]) > _too_far(placed, share) + NOISE
        ]
        if edges:
            yield Flag("Large jump", placed.name, f"Neighbouring bands are far apart: {_some(edges)}.")


def _thin_levels(placed: PlacedTerm, seen: Observed | None, least: int) -> Iterator[Flag]:
    """A credibility term has none: it already gives a thin level little weight."""
    if not placed.is_table or placed.term.credibility:
        return
    totals, errors = level_totals(placed, seen)[1] if seen else None, cell_errors(placed)
    if totals and totals.claims is not None:
        measure, limit, cause = totals.claims, float(least), f"fewer than {least} policies with claims"
    elif totals:
        measure, limit = totals.exposure, THIN_SHARE * float(totals.exposure.mean())
        cause = f"under {THIN_SHARE:.0%} of the average level's exposure"
    elif errors is not None:
        measure, limit = -errors, -_too_far(placed, 1.0) / Z_95
        cause = "a 95% interval from under half to over double"
    else:
        return
    cells = np.flatnonzero((measure < limit) & ~placed.marked("blanks").ravel())
    thin = placed.cell_names(cells[np.argsort(measure[cells], kind="stable")].tolist())
    names = [name for name in thin if UNSEEN not in name and name != MISSING]
    if names:
        share = f"{len(names):,} of the {measure.size:,} levels {'has' if len(names) == 1 else 'have'}"
        yield Flag("Thin level", placed.name, f"{share} {cause}: {listed(names, 6)}.")


def _thin_ends(
    placed: PlacedTerm, extents: dict[int, Extent], seen: Observed | None, limits: Thresholds
) -> Iterator[Flag]:
    """Where a curve still moves far, within its data, after nearly all the claims have been passed."""
    for index, extent in extents.items():
        for side, end in ((-1, extent.low), (1, extent.high)) if extent.known and limits.thin else ():
            if seen:
                message = _thin_by_data(placed, extents, index, side, seen, limits)
            else:
                message = _thin_by_interval(placed, extents, end)
            if message:
                yield Flag("Thin end", placed.name, message)


def _thin_by_data(
    placed: PlacedTerm, extents: dict[int, Extent], index: int, side: int, seen: Observed, limits: Thresholds
) -> str:
    values, outcomes, extent = seen.positions[placed.term.axes[index]], seen.outcomes, extents[index]
    present = np.flatnonzero(np.isfinite(values))
    inwards = present[np.argsort(-side * values[present])]
    if not len(inwards):
        return ""
    if outcomes.actual is None:
        support, least = outcomes.exposure[inwards] / outcomes.exposure.sum(), THIN_END_SHARE
    else:
        support, least = (outcomes.actual[inwards] != 0) * 1.0, limits.thin
    middle = len(inwards) // 2
    inner = values[inwards[min(int(np.searchsorted(support.cumsum(), least)), middle)]]
    end = extent.high if side > 0 else extent.low
    if side * (end - inner) <= 0:
        return ""
    points = _stretch(extent, inner, end)
    moves = np.abs(_moves(placed, extents, index, points))
    if not (far := points[moves > _too_far(placed, limits.jump)]).size:
        return ""
    start, worst, usual = float(_number(far[0])), points[moves.argmax()], values[inwards[middle]]
    beyond = support[side * (values[inwards] - start) >= 0].sum()
    where = f"{placed.variables[index]} of {_number(start)} or {'more' if side > 0 else 'less'}"
    if outcomes.actual is None:
        evidence = f"Only {_number(100 * beyond, 2)}%" if beyond else "None"
        evidence += f" of the exposure has {where}"
    elif beyond > 1:
        evidence = f"Only {beyond:.0f} policies with {where} have claims"
    else:
        evidence = f"{'Only 1' if beyond else 'No'} policy with {where} has a claim"
    # A curve that turns back to the book's usual rate is told against the place where it leaves the data.
    moved = {base: _moves(placed, extents, index, np.array([base, worst]))[1] for base in (usual, inner)}
    base = usual if abs(moved[usual]) > _too_far(placed, limits.jump) else inner
    return f"{evidence}, yet {_comparison(placed, index, worst, base, moved[base])}."


def _thin_by_interval(placed: PlacedTerm, extents: dict[int, Extent], end: float) -> str:
    if len(placed.term.axes) > 1:
        return ""
    extent = extents[0]
    points = extent.round_points(extent.low, extent.high, 20)
    slopes = [curve_errors(placed, np.array([second]), first) for first, second in pairwise(points)]
    if not slopes or slopes[0] is None:
        return ""
    # The data lies where the slope is best known. Along a straight line that is everywhere, so the middle is taken.
    doubts = np.array(slopes).ravel()
    surest = np.flatnonzero(~(doubts > 1.5 * doubts.min()))
    base = points[surest[len(surest) // 2]]
    errors = curve_errors(placed, np.array([end]), base)
    if errors is None or not Z_95 * errors[0] > _too_far(placed, 1.0):
        return ""
    comparison = _comparison(placed, 0, end, base, _moves(placed, extents, 0, np.array([base, end]))[1])
    return f"The fit is unsure of this end: {comparison}, with a 95% interval from under half to over double that."


def _runaway_tails(placed: PlacedTerm, extents: dict[int, Extent], share: float) -> Iterator[Flag]:
    for index, extent in extents.items():
        if not extent.known:
            continue
        # A limit that the plan sets is followed all the way, since policies up to it will be priced.
        low, high = extent.widened(TAIL_REACH)
        low = extent.floor if np.isfinite(extent.floor) else low
        high = extent.ceiling if np.isfinite(extent.ceiling) else high
        for end, far, edge, past in ((extent.low, low, "starts", "lower"), (extent.high, high, "ends", "higher")):
            points = _stretch(extent, end, far)
            moves = _moves(placed, extents, index, points)
            worst = int(np.abs(moves).argmax())
            if abs(moves[worst]) > _too_far(placed, share):
                message = (
                    f"The data {edge} at {placed.variables[index]} {_number(end)}, but {past} values are still priced: "
                    f"{_comparison(placed, index, points[worst], end, moves[worst])}."
                )
                yield Flag("Runaway tail", placed.name, message)
