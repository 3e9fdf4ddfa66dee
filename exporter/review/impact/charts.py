"""The charts of an impact."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from exporter.analysis.limits import LimitCost
from exporter.review.impact.records import Group, LossRatio
from exporter.review.impact.totals import Spread
from exporter.review.listings import share_text
from exporter.review.pages.drawing import ACTUAL, EARLIER, MODEL, MUTED, Chart, drawing, in_percent, short_label

UP, DOWN, TOTAL = ACTUAL, MODEL, "#39434e"
OVERALL: dict[str, Any] = {"color": TOTAL, "linestyle": "--", "linewidth": 1.1}
MOST_BARS = 40
TAIL = 0.005  # the share of policies at each end of the histogram that its last bar may gather
LEAST_REACH = 0.25  # of the histogram, in change, beyond the middle eight policies in ten
WIDTHS = (2, 4, 10, 20, 40, 50, 100, 200, 400, 1000, 2000)  # of a bar, in the spread's cells


def _colours(values: Sequence[float]) -> list[str]:
    return [UP if value > 0 else DOWN if value < 0 else EARLIER for value in values]


def _height(rows: int) -> float:
    return 0.85 + 0.23 * rows


def _as_rows(axes: Axes, names: Sequence[str], most: int = 30) -> None:
    axes.set_yticks(range(len(names)), [short_label(name, most) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _bars(
    axes: Axes, values: Sequence[float], texts: Sequence[str], colours: Sequence[str], starts: Sequence[float] = ()
) -> None:
    """Each bar's text is to its right, where there is always room."""
    lefts = np.array(starts or [0.0] * len(values))
    ends = np.maximum(lefts, lefts + values)
    axes.barh(range(len(values)), values, 0.68, lefts, color=colours)
    for row, (end, text) in enumerate(zip(ends, texts, strict=True)):
        ground = {"facecolor": "white", "linewidth": 0, "pad": 0.6}
        axes.annotate(text, (end, row), (4, 0), textcoords="offset points", va="center", bbox=ground)
    low, high = min(0.0, (lefts + values).min()), max(0.0, ends.max())
    span = high - low or 0.01
    axes.set_xlim(low - 0.03 * span * (low < 0), high + 0.2 * span)
    axes.axvline(0, color=MUTED, linewidth=0.8)


def band_chart(bands: Sequence[Group]) -> Chart:
    chart, total = Chart("Policies in each band of change"), sum(band.policies for band in bands)
    shares = [band.policies / total for band in bands]
    with drawing(chart, _height(len(bands))) as axes:
        signs = [index - len(bands) // 2 for index in range(len(bands))]
        _bars(axes, shares, [share_text(share) if share else "" for share in shares], _colours(signs))
        _as_rows(axes, [band.name for band in bands])
        in_percent(axes.xaxis)
        axes.set_xlabel("Share of policies")
    return chart


def spread_chart(spread: Spread, overall: float | None, rows: int) -> Chart:
    """Policies with no change are left to the note, so that they neither hide in a bar nor flatten the rest."""
    total, unchanged = spread.counts.sum(), spread.cells == 0
    cells, counts = spread.cells[~unchanged], spread.counts[~unchanged]
    chart = Chart("The spread of changes")
    ranks = np.array([TAIL, 0.1, 0.9, 1 - TAIL]) * counts.sum()
    lowest, low, high, highest = cells[np.searchsorted(counts.cumsum(), ranks)]
    # A long tail, as when a minimum premium meets policies of a few days, must not squeeze the rest into one bar.
    reach = max(2 * (high - low), int(LEAST_REACH * spread.CELLS_PER_UNIT))
    ends = max(lowest, low - reach), min(highest, high + reach)
    width = next(each for each in WIDTHS if max(ends[1], 0) - min(ends[0], 0) <= MOST_BARS * each)
    bars = np.where(cells > 0, cells - 1, cells) // width
    first, last = bars[np.searchsorted(cells, ends)]
    shares = np.bincount(bars.clip(first, last) - first, counts) / total
    step = width / spread.CELLS_PER_UNIT
    middles = (np.arange(first, last + 1) + 0.5) * step
    with drawing(chart, _height(rows)) as axes:
        axes.bar(middles, shares, step * 0.9, color=_colours(middles.tolist()))
        axes.axvline(0, color=MUTED, linewidth=0.8)
        if overall is not None:
            axes.axvline(overall, label=f"Overall, {overall:+z.1%}", **OVERALL)
        in_percent(axes.xaxis, "+")
        in_percent(axes.yaxis)
        axes.set(xlabel="Change", ylabel="Share of policies")
    notes = [f"Each bar is {step * 100:g} {'point' if step == 0.01 else 'points'} wide."]
    if counts[(bars < first) | (bars > last) | (abs(cells) == cells[-1])].any():
        notes.append("An end bar holds all beyond it.")
    if same := spread.counts[unchanged].sum():
        notes.append(f"The {share_text(same / total)} of policies with no change are not drawn.")
    chart.note = " ".join(notes)
    return chart


def change_chart(title: str, groups: Sequence[Group], overall: float | None) -> Chart:
    chart, changes = Chart(title), [group.change or 0.0 for group in groups]
    with drawing(chart, _height(len(groups)) + 0.25) as axes:
        _bars(axes, changes, ["" if g.change is None else f"{g.change:+z.1%}" for g in groups], _colours(changes))
        if overall is not None:
            axes.axvline(overall, label=f"Overall, {overall:+z.1%}", **OVERALL)
        _as_rows(axes, [group.name for group in groups])
        in_percent(axes.xaxis, "+")
    return chart


def ratio_chart(title: str, ratios: Sequence[LossRatio], overall: LossRatio, note: str = "") -> Chart:
    chart, rows = Chart(title, note), range(len(ratios))
    old, new = np.array([(ratio.old, ratio.new) for ratio in ratios], float).T
    with drawing(chart, _height(len(ratios)) + 0.25) as axes:
        axes.hlines(rows, old, new, color=EARLIER, linewidth=1.4)
        axes.plot(old, rows, "o", color=MUTED, markerfacecolor="white", markersize=6, label="Old", clip_on=False)
        axes.plot(new, rows, "o", color=MODEL, markersize=5, label="New", clip_on=False)
        if overall.new is not None:
            axes.axvline(overall.new, label=f"New overall, {overall.new:.1%}", **OVERALL)
        _as_rows(axes, [ratio.name for ratio in ratios])
        axes.grid(axis="y", color="#eef1f4")
        axes.set_axisbelow(True)
        in_percent(axes.xaxis)
    return chart


def bridge_chart(title: str, steps: Sequence[tuple[str, float]]) -> Chart:
    """Each step starts where the one before it ends. The last is their total."""
    chart, (names, values) = Chart(title), zip(*steps, strict=True)
    starts = [0.0, *np.cumsum(values[:-2]).tolist(), 0.0]
    with drawing(chart, _height(len(steps)) + 0.3) as axes:
        _bars(axes, values, [f"{value:+z.1%}" for value in values], [*_colours(values[:-1]), TOTAL], starts)
        axes.vlines(np.cumsum(values[:-1]), range(len(steps) - 1), range(1, len(steps)), color=MUTED, linewidth=0.7)
        _as_rows(axes, names, 38)
        in_percent(axes.xaxis, "+")
        axes.set_xlabel("Share of the old total")
    return chart


def limit_charts(rows: Sequence[tuple[str, LimitCost, float]], policies: int) -> list[Chart]:
    """Each row is the name of a plan, one of its limits, and its total."""
    hit, adds = Chart("Policies that hit each"), Chart("What each adds, as a share of the plan's total")
    sides, costs, totals = zip(*rows, strict=True)
    shares = [cost.policies / policies for cost in costs]
    added = [cost.cost / (abs(total) or 1) for cost, total in zip(costs, totals, strict=True)]
    texts = ["not costed" if c.unpriced == c.policies else f"{x:+z.2%}" for c, x in zip(costs, added, strict=True)]
    for chart, values, labels, sign in ((hit, shares, list(map(share_text, shares)), ""), (adds, added, texts, "+")):
        with drawing(chart, _height(len(costs)) - 0.2) as axes:
            _bars(axes, values, labels, [EARLIER if side == "old" else MODEL for side in sides])
            _as_rows(axes, [f"{side}: {cost.limit.name}" for side, cost, _ in rows], 40)
            in_percent(axes.xaxis, sign)
    return [hit, adds]
