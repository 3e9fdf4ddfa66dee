"""The comparison's charts. A plan has one colour and one marker throughout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from exporter.analysis.bases import Floats
from exporter.review.compare.disagreements import OneWay
from exporter.review.compare.scores import DoubleLift, Scored
from exporter.review.pages.drawing import (
    ACTUAL,
    ACTUAL_POINTS,
    MUTED,
    SERIES,
    Chart,
    drawing,
    limit_height,
    lorenz_frame,
    name_ticks,
    short_label,
    volume_bars,
)
from exporter.review.performance import Z_95

MARKERS = "osPXp"


def _style(scored: Scored, plan: str) -> dict[str, Any]:
    place = list(scored.fits).index(plan)
    # Matplotlib leaves a label that starts with _ out of the legend.
    label = f" {plan}" if plan.startswith("_") else plan
    return {"color": SERIES[place % len(SERIES)], "marker": MARKERS[place % len(MARKERS)], "label": short_label(label)}


def score_chart(title: str, measure: str, spec: str, books: Sequence[Scored]) -> Chart:
    """A bar for each plan and book, with the plans in the order of the last book's deviance."""
    chart, plans = Chart(title), [score.plan for score in books[-1].scores]
    with drawing(chart, 0.9 + len(plans) * (0.15 + 0.22 * len(books))) as axes:
        for place, scored in enumerate(books):
            values = {score.plan: getattr(score, measure) for score in scored.scores}
            is_judged, height = scored is books[-1], 0.8 / len(books)
            bars = axes.barh(
                np.arange(len(plans)) + (place + 0.5) * height - 0.4,
                np.nan_to_num([values[plan] for plan in plans]),
                0.9 * height,
                color=[_style(scored, plan)["color"] for plan in plans],
                alpha=1 if is_judged else 0.35,
            )
            texts = [format(values[plan], spec) if np.isfinite(values[plan]) else "none" for plan in plans]
            axes.bar_label(bars, [f"{text} {scored.trial.name}" for text in texts], padding=3, color=MUTED)
        axes.set_yticks(range(len(plans)), [short_label(plan) for plan in plans])
        axes.invert_yaxis()
        axes.margins(x=0.35)
        axes.set_xticks([])
        axes.axvline(0, color=MUTED, linewidth=0.6)
        axes.spines[:].set_visible(False)
    return chart


def lorenz_chart(scored: Scored) -> Chart:
    note = "Each plan puts the risks in its own order. The lower its curve, the better it tells them apart."
    chart = Chart(f"Lorenz curves, {scored.trial.name}", note)
    with drawing(chart) as axes:
        shares = lorenz_frame(axes)
        for plan, fit in scored.fits.items():
            axes.plot(shares, np.interp(shares, *fit.lorenz), linewidth=1.3, **_style(scored, plan), markevery=40)
    return chart


def double_lift_chart(scored: Scored, lift: DoubleLift, note: str) -> Chart:
    chart, groups = Chart(f"Double lift, {lift.data}", note), np.arange(float(len(lift.actual)))
    with drawing(chart) as axes:
        reach = Z_95 * lift.standard_error
        low, high = lift.actual - reach, lift.actual + reach
        axes.vlines(groups, low, high, color=ACTUAL, alpha=0.4, linewidth=1.4, label="95% interval")
        _points(axes, lift.actual, len(groups), ACTUAL_POINTS | {"label": "actual"})
        _points(axes, lift.plan_expects, len(groups), _style(scored, lift.plan))
        _points(axes, lift.against_expects, len(groups), _style(scored, lift.against))
        differences = lift.plan_expects / lift.against_expects - 1
        name_ticks(axes, [f"{each:+z.0%}" for each in differences])
        plan, against = short_label(lift.plan), short_label(lift.against)
        axes.set(xlabel=f"groups of equal exposure, by {plan} against {against}", ylabel="relative to the average")
        solid = np.concatenate([lift.actual, lift.plan_expects, lift.against_expects])
        limit_height(axes, solid, np.append(low, high))
    return chart


def one_way_chart(scored: Scored, table: OneWay, rate_name: str, exposure_name: str) -> Chart:
    chart = Chart(f"By {table.variable}")
    with drawing(chart) as axes:
        actual, *expected = (totals / table.exposure for totals in (table.actual, *table.expected.values()))
        _points(axes, actual, table.ordered, ACTUAL_POINTS | {"label": "actual"})
        for plan, rates in zip(table.expected, expected, strict=True):
            _points(axes, rates, table.ordered, _style(scored, plan))
        name_ticks(axes, table.labels)
        axes.set(ylabel=short_label(rate_name, 34), xlim=(-0.6, len(actual) - 0.4))
        is_solid = table.exposure >= 0.1 * table.exposure.mean()
        solid = np.concatenate([actual[table.claims >= 30], *(rates[is_solid] for rates in expected)])
        limit_height(axes, solid, np.concatenate([actual, *expected]))
        volume_bars(axes, np.arange(float(len(actual))), table.exposure, exposure_name)
    return chart


def _points(axes: Axes, values: Floats, ordered: int, style: dict[str, Any]) -> None:
    axes.plot(values[:ordered], color=style["color"], linewidth=1.1)
    axes.plot(values, **style)[0].set_linestyle("none")
