"""The report's charts."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from exporter.analysis.bases import Floats, knots_of
from exporter.analysis.terms import PlacedTerm, scale_name, shown
from exporter.review.pages.drawing import (
    ACTUAL,
    ACTUAL_POINTS,
    MODEL,
    MUTED,
    SHADE,
    Chart,
    drawing,
    in_percent,
    limit_height,
    lorenz_frame,
    name_ticks,
    short_label,
    volume_bars,
)
from exporter.review.performance import Z_95, Performance, Totals
from exporter.review.report.profiles import Profile, nearest
from rating_engine.plan.schema import Model

FAR = 1e12  # an interval is drawn no further than this, since an infinite one would not be drawn at all


def across_name(placed: PlacedTerm, profile: Profile) -> str:
    grouped = "" if profile.level_counts is None else f", grouped by {scale_name(placed.model)}"
    return short_label(placed.variables[0], 50) + grouped


def _across(axes: Axes, name: str, profile: Profile) -> None:
    axes.set_xlabel(short_label(name, 80))
    if profile.curve and profile.curve.extent.logarithmic:
        axes.set_xscale("log")
        ticks = profile.curve.extent.round_points(*profile.curve.extent.widened(), 11)
        axes.set_xticks(ticks, [f"{tick:,.10g}" for tick in ticks])
        axes.minorticks_off()
    if profile.curve is None:
        name_ticks(axes, profile.labels, 24 if profile.ordered else 40)
        axes.set_xlim(-0.6, len(profile.labels) - 0.4)


def _exposure(axes: Axes, profile: Profile, exposure_name: str) -> None:
    if profile.totals:
        volume_bars(axes, profile.positions, profile.totals.exposure, exposure_name)
    elif profile.level_counts is not None:
        volume_bars(axes, profile.positions, profile.level_counts, "levels")


def _series(axes: Axes, profile: Profile, values: Floats, color: str, label: str) -> None:
    """Joins the points only where their order means something. Actual is hollow, so that it hides no equal point."""
    style: dict[str, Any] = ACTUAL_POINTS if color == ACTUAL else {"marker": "o", "markersize": 4.5}
    scale = 0.7 if len(values) > 30 else 1.0
    axes.plot(profile.positions[: profile.ordered], values[: profile.ordered], color=color, linewidth=1.1)
    style = style | {"color": color, "linestyle": "none", "markersize": scale * style["markersize"]}
    axes.plot(profile.positions, values, label=label, **style)


def _well_exposed(profile: Profile, share: float = 0.1) -> NDArray[np.bool_]:
    """The buckets that set a chart's scale: those with this share of the average one's exposure."""
    if not profile.totals:
        return np.ones(len(profile.positions), bool)
    return np.asarray(profile.totals.exposure >= share * profile.totals.exposure.mean())


def one_way(profile: Profile) -> Floats | None:
    """Actual over exposure, scaled so that its mean is that of the relativities."""
    totals = profile.totals
    if not totals or totals.actual is None or totals.actual.sum() <= 0:
        return None
    with np.errstate(all="ignore"):
        scale = np.nansum(totals.exposure * np.exp(profile.effects)) / totals.actual.sum()
        return np.asarray(totals.actual / totals.exposure * scale)


def relativity_chart(placed: PlacedTerm, profile: Profile, exposure_name: str) -> Chart:
    model, curve = placed.model, profile.curve
    chart = Chart(scale_name(model).capitalize())
    with drawing(chart) as axes:
        axes.axhline(float(shown(model, 0.0)), color=MUTED, linewidth=0.6, linestyle=":")
        drawn = curve or profile
        values = shown(model, drawn.effects)
        inside, solid = np.ones(len(values), bool), _well_exposed(profile, 0.03)
        if curve:
            inside = (curve.points >= curve.extent.low) & (curve.points <= curve.extent.high)
            solid = inside & solid[nearest(profile.positions, curve.points, -1)]
        anchors, wanted = [values[solid], shown(model, [0.0])], [values[inside]]
        if drawn.errors is not None:
            low, high = (shown(model, drawn.effects + side * Z_95 * drawn.errors) for side in (-1, 1))
            wanted += [low[solid], high[solid]]
            low, high = low.clip(-FAR), high.clip(None, FAR)
            if curve:
                axes.fill_between(curve.points, low, high, color=MODEL, alpha=0.16, linewidth=0, label="95% interval")
            else:
                axes.vlines(profile.positions, low, high, color=MODEL, alpha=0.55, linewidth=1.4, label="95% interval")
        if curve:
            _curve(axes, placed, profile)
            chart.note = (
                f"Against {placed.variables[0]} = {curve.base:g}, where the plan's own {scale_name(model)} is "
                f"{float(shown(model, curve.base_effect)):.4f}."
            ) + ("" if curve.extent.known else " The plan does not record this variable's range.")
        else:
            _series(axes, profile, values, MODEL, "model")
        if model.link == "log" and (observed := one_way(profile)) is not None:
            axes.plot(profile.positions, observed, label="one-way", **ACTUAL_POINTS)[0].set_markersize(4.5)
            anchors.append(observed[_well_exposed(profile)])
            wanted.append(observed)
        axes.set_ylabel(scale_name(model))
        _across(axes, across_name(placed, profile), profile)
        limit_height(axes, np.concatenate(anchors), np.concatenate(wanted))
        _exposure(axes, profile, exposure_name)
    return chart


def _curve(axes: Axes, placed: PlacedTerm, profile: Profile) -> None:
    curve = profile.curve
    assert curve
    values = shown(placed.model, curve.effects)
    axes.plot(curve.points, values, color=MODEL, label="model")
    priced = curve.points[np.isfinite(curve.effects)]
    tails = [(a, b) for a, b in ((priced[0], curve.extent.low), (curve.extent.high, priced[-1])) if a < b]
    for index, (start, stop) in enumerate(tails if curve.extent.known else ()):
        axes.axvspan(start, stop, color=SHADE, alpha=0.55, linewidth=0, zorder=0, label="_" * index + "extrapolated")
    knots = [knot for knot in knots_of(placed.term.axes[0]) if priced[0] <= knot <= priced[-1]]
    if 0 < len(knots) <= 60:
        axes.scatter(knots, np.interp(knots, curve.points, values), 16, MODEL, marker="s", label="knot", zorder=2)


def importance_chart(labels: list[str], shares: Floats) -> Chart:
    chart = Chart("Importance", "Each variable's share of the change that shuffling one of them makes.")
    with drawing(chart, 0.7 + 0.26 * len(labels)) as axes:
        bars = axes.barh(range(len(labels)), shares, 0.65, color=MODEL)
        axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3, color=MUTED)
        axes.set_yticks(range(len(labels)), [short_label(label, 30) for label in labels])
        axes.invert_yaxis()
        axes.margins(x=0.12)
        in_percent(axes.xaxis)
    return chart


def dependence_chart(model: Model, across: str, profile: Profile, exposure_name: str) -> Chart:
    chart = Chart(
        "Partial dependence",
        f"The term's {scale_name(model)} if every policy had this value, against the book as it is.",
    )
    with drawing(chart) as axes:
        unity, values = float(shown(model, 0.0)), shown(model, profile.effects)
        axes.axhline(unity, color=MUTED, linewidth=0.6, linestyle=":")
        _series(axes, profile, values, MODEL, "model")
        axes.set_ylabel(scale_name(model))
        _across(axes, across, profile)
        limit_height(axes, np.append(values[_well_exposed(profile, 0.03)], unity), values)
        _exposure(axes, profile, exposure_name)
    return chart


def _rates(axes: Axes, profile: Profile, name: str) -> None:
    totals = profile.totals
    assert totals and totals.actual is not None and totals.expected is not None
    actual, expected = totals.actual / totals.exposure, totals.expected / totals.exposure
    _series(axes, profile, actual, ACTUAL, "actual")
    _series(axes, profile, expected, MODEL, "expected")
    solid = np.append(expected[_well_exposed(profile, 0.03)], actual[_well_exposed(profile)])
    limit_height(axes, solid, np.append(expected, actual))
    axes.set_ylabel(name)


def experience_chart(across: str, profile: Profile, rate_name: str, exposure_name: str) -> Chart:
    chart = Chart("Actual against expected")
    with drawing(chart) as axes:
        _across(axes, across, profile)
        _rates(axes, profile, rate_name)
        _exposure(axes, profile, exposure_name)
    return chart


def groups_chart(
    title: str, across: str, labels: list[str], totals: Totals, rate_name: str, exposure_name: str
) -> Chart:
    """Actual against expected for ordered groups of rows, such as years or tenths of the book."""
    chart, positions = Chart(title), np.arange(float(len(labels)))
    with drawing(chart) as axes:
        _rates(axes, Profile(labels, positions, positions, totals=totals, ordered=len(labels)), rate_name)
        name_ticks(axes, labels)
        axes.set_xlabel(across)
        volume_bars(axes, positions, totals.exposure, exposure_name)
    return chart


def lorenz_chart(performance: Performance) -> Chart:
    chart = Chart("Lorenz curve", "Gini is twice the shaded area.")
    with drawing(chart) as axes:
        exposure = lorenz_frame(axes, "one rate for all")
        actual = np.interp(exposure, *performance.lorenz)
        axes.plot(exposure, actual, color=MODEL, label=f"model, Gini {performance.gini():.3f}")
        axes.fill_between(exposure, actual, exposure, color=MODEL, alpha=0.12, linewidth=0)
    return chart


def residual_chart(performance: Performance, rate_name: str) -> Chart:
    chart = Chart("Residuals", "Each point is a group of policies with like predictions. Look for a trend or a fan.")
    with drawing(chart) as axes:
        axes.axhspan(-Z_95, Z_95, color=MODEL, alpha=0.08, linewidth=0, label="95% of groups should fall here")
        axes.axhline(0, color=MUTED, linewidth=0.6)
        axes.plot(*performance.residuals(), "o", color=MODEL, markersize=3, alpha=0.75)
        axes.set(xlabel=f"expected {rate_name}", ylabel="standardized residual")
    return chart
