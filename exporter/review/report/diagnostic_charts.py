"""The charts of a model's diagnostics."""

import matplotlib
import numpy as np
import polars as pl

from exporter.analysis.bases import Floats
from exporter.analysis.samples import Sample
from exporter.review.pages.drawing import (
    ACTUAL,
    ACTUAL_POINTS,
    MODEL,
    MUTED,
    SERIES,
    Chart,
    drawing,
    heat_map,
    limit_height,
    name_ticks,
    short_label,
    volume_bars,
)
from exporter.review.segments import Factor, largest

MOST_LEVELS = 30
MOST_INTERVALS = 6  # groups; the intervals of more would hide their lines
MOST_POINTS = 300
FEWEST_CLAIMS = 5  # expected in a cell of a heat map


def influence_chart(rows: pl.DataFrame) -> Chart:
    """Only the most influential rows are drawn, so that the file does not grow with the book."""
    numbered = rows.with_row_index(offset=1).drop_nulls("cooks_distance")
    top = numbered.sort("cooks_distance", descending=True).head(MOST_POINTS)
    chart = Chart("Cook's distance against leverage", f"The {len(top):,} rows with the largest distance.")
    with drawing(chart) as axes:
        axes.plot(top["leverage"], top["cooks_distance"], "o", color=MODEL, alpha=0.5, markeredgewidth=0)
        for row, leverage, distance in top.head(1).select("index", "leverage", "cooks_distance").iter_rows():
            axes.annotate(f"row {row}", (leverage, distance), (0, 5), textcoords="offset points", ha="center")
        if (top["cooks_distance"] > 0.5).any():
            axes.axhline(1, color=ACTUAL, linestyle="--", linewidth=1)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.margins(0.12)
        axes.set(xlabel="leverage", ylabel="Cook's distance", ylim=(0, None))
    return chart


def consistency_chart(term: pl.DataFrame, scale: str, unit: str) -> Chart:
    """One term's relativities in every group, over the exposure of all."""
    groups = term.partition_by("group", maintain_order=True)
    first, volume = groups[0], np.sum([group["exposure"].to_numpy() for group in groups], axis=0)
    is_curve, base = first["value"].count() > 0, first.filter("is_base")["level"][0]
    kept = np.flatnonzero(first["value"].is_not_null())
    note = f"Against {short_label(base)}" + (", with 95% intervals." if len(groups) <= MOST_INTERVALS else ".")
    if not is_curve:
        kept = largest(volume, MOST_LEVELS)
        note += f" The {len(kept)} largest of {len(first):,} levels." * (len(kept) < len(first))
    x = first["value"].to_numpy()[kept] if is_curve else np.arange(float(len(kept)))
    colors = SERIES if len(groups) <= len(SERIES) else matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(groups)))
    chart = Chart(term["term"][0], note, wide=not is_curve and len(kept) > 14)
    with drawing(chart) as axes:
        in_plan = first["in_plan"].to_numpy()[kept]
        if is_curve:
            axes.plot(x, in_plan, "--", color="black", linewidth=1.2, label="plan", zorder=3)
        else:
            axes.hlines(in_plan, x - 0.35, x + 0.35, color="black", linewidth=1, label="plan")
        drawn = []
        for number, (group, color) in enumerate(zip(groups, colors, strict=False)):
            middle, low, high = (group[name].to_numpy()[kept] for name in ("relativity", "lower", "upper"))
            at = x if is_curve else x + 0.6 * ((number + 0.5) / len(groups) - 0.5)
            axes.plot(at, middle, "-" if is_curve else "o", color=color, label=short_label(group["group"][0]))
            if len(groups) <= MOST_INTERVALS and is_curve:
                axes.fill_between(at, low, high.clip(max=1e6), color=color, alpha=0.08, linewidth=0)
            elif len(groups) <= MOST_INTERVALS:
                axes.vlines(at, low, high.clip(max=1e6), color=color, alpha=0.45, linewidth=1)
            drawn.append([middle, low, high])
        middles = np.array(drawn)[:, 0]
        bulk = np.nanquantile(middles, [0.05, 0.95]) if np.isfinite(middles).any() else np.empty(0)
        limit_height(axes, np.append(in_plan, bulk), np.ravel(drawn))
        axes.set_ylabel(scale)
        if not is_curve:
            name_ticks(axes, first["level"].gather(kept).to_list())
        elif len(x) > 2 and x[0] > 0 and np.ptp(np.diff(x)) > 10 * np.diff(x).min() and x[-1] > 30 * x[0]:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:,.10g}")
            axes.minorticks_off()
        volume_bars(axes, x, volume[kept], unit)
    return chart


def ratio_chart(variable: pl.DataFrame, unit: str) -> Chart:
    chart = Chart("Actual / expected", "Chance alone keeps 19 levels in 20 within the shaded range.")
    ratio, low, high = (variable[name].to_numpy() for name in ("ratio", "lower", "upper"))
    x = np.arange(float(len(variable)))
    with drawing(chart) as axes:
        axes.bar(x, high - low, 0.9, low, color=MODEL, alpha=0.12, label="range of chance")
        axes.axhline(1, color=MUTED, linewidth=0.8)
        axes.plot(x, ratio, label="actual / expected", **ACTUAL_POINTS)
        limit_height(axes, np.append(ratio[high < 1.5], 1), np.concatenate([ratio, low, high]))
        name_ticks(axes, variable["level"].to_list())
        volume_bars(axes, x, variable["exposure"].to_numpy(), unit)
    return chart


def interaction_map(sample: Sample, one: Factor, other: Factor, mean: Floats) -> Chart:
    rows, columns = sorted((one, other), key=lambda factor: len(factor.labels))
    shape = len(rows.labels), len(columns.labels)
    cells = np.ravel_multi_index((rows.codes, columns.codes), shape)
    actual, expected = (np.bincount(cells, each * sample.volume, np.prod(shape)) for each in (sample.response, mean))
    enough = np.abs(expected) >= FEWEST_CLAIMS * np.abs(actual).sum() / np.count_nonzero(sample.response)
    ratios = np.divide(actual, expected, out=np.full(len(actual), np.nan), where=enough).reshape(shape)
    title = f"Actual / expected by {rows.name} and {columns.name}"
    chart = heat_map(
        title, (rows.name, columns.name), rows.labels, columns.labels, ratios, ratios=True, wide=shape[1] > 11
    )
    chart.note = (
        f"Against a refit with both as main effects. A cell that expects under {FEWEST_CLAIMS} claims is blank."
    )
    return chart
