"""What the charts of every page share. Matplotlib draws them as inline SVG."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator

from exporter.analysis.bases import Floats
from exporter.analysis.terms import MISSING

MODEL, ACTUAL, VOLUME, MUTED, SHADE = "#1f5f99", "#d1651b", "#c9ced4", "#5c6773", "#f6e7c8"
SERIES = (MODEL, "#2e8b57", "#8e4a9e", "#b8960c", "#17a2b8", "#7a5230")  # for several plans on one chart
ACTUAL_POINTS: dict[str, Any] = {
    "color": ACTUAL,
    "linestyle": "none",
    "marker": "D",
    "markerfacecolor": "none",
    "markersize": 6.5,
}
EARLIER = "#9aa7b4"  # what was, beside what is
WIDTH, HEIGHT = 5.6, 3.4  # in inches. Two charts fill a printed page's width at nine tenths of this size or more
SMALLEST_TEXT = 8.0  # in points
VOLUME_SHARE = 0.22  # of a chart's height, for the strip of exposure bars
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 8.5,
    "axes.edgecolor": "#b8c1ca",
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.markersize": 4,
    "lines.linewidth": 1.6,
}


@dataclass
class Chart:
    title: str
    note: str = ""
    wide: bool = False
    svg: Markup = Markup()  # noqa: RUF009


@contextmanager
def drawing(chart: Chart, height: float = HEIGHT) -> Iterator[Axes]:
    """Axes to draw on. On leaving, whatever has a label goes into a legend, and the chart gets its SVG."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):
        # The browser draws the text, so it does not matter which letters Matplotlib's own font lacks.
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((WIDTH * (1 + chart.wide), height), layout="constrained")
        yield figure.add_subplot()
        handles = [handle for axes in figure.axes for handle in axes.get_legend_handles_labels()[0]]
        if handles:
            figure.legend(
                handles=handles,
                loc="outside upper left",
                ncols=_legend_columns([str(handle.get_label()) for handle in handles], figure.get_figwidth()),
                columnspacing=1.1,
                handlelength=1.3,
                handletextpad=0.5,
            )
        for words in figure.findobj(Text):
            words.set_fontsize(max(float(words.get_fontsize()), SMALLEST_TEXT))
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue()
    chart.svg = Markup(svg[svg.index("<svg") :])


def _legend_columns(labels: list[str], inches: float) -> int:
    """As many as fit. A legend is filled column by column."""
    for count in range(len(labels), 1, -1):
        if sum(0.42 + 0.064 * max(map(len, column)) for column in np.array_split(labels, count)) <= inches:
            return count
    return 1


def short_label(label: str, most: int = 22) -> str:
    label = re.sub(r"\d+\.\d{7,}", lambda number: f"{float(number[0]):.5g}", label)
    label = "".join(letter if letter.isprintable() else " " for letter in label)
    return label if len(label) <= most else f"{label[: most - 1]}…"


def name_ticks(axes: Axes, labels: Sequence[str], most: int = 40) -> None:
    step = -(-len(labels) // most)
    first = (len(labels) - 1) % step if labels[-1] == MISSING else 0
    kept = [short_label(label) for label in labels[first::step]]
    slanted = len(kept) * (max(map(len, kept)) + 1) > 11 * axes.figure.bbox.width / axes.figure.dpi
    style: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    if slanted and len(kept) > 4.5 * axes.figure.bbox.width / axes.figure.dpi:
        style |= {"rotation": 90, "va": "center"}
    if slanted:  # the figure grows, so that long labels do not squeeze the plot
        figure = axes.figure.figure  # the whole, of which the axes may be in a part
        figure.set_figheight(figure.get_figheight() + 0.05 * max(map(len, kept)))
    axes.set_xticks(range(first, len(labels), step), kept, fontsize=SMALLEST_TEXT if len(kept) > 24 else None, **style)


def in_percent(axis: Axis, sign: str = "") -> None:
    axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{round(value * 100, 9):{sign},g}%" if abs(value) > 1e-12 else "0%")


def lorenz_frame(axes: Axes, label: str = "") -> Floats:
    """Draws the axes and the line of one rate for all. Gives the shares of exposure at which to draw a curve."""
    axes.plot([0, 1], [0, 1], ":", color=MUTED, linewidth=1, label=label)
    axes.set(xlabel="share of exposure, from the lowest predicted rate", ylabel="share of actual")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    in_percent(axes.xaxis)
    in_percent(axes.yaxis)
    return np.linspace(0, 1, 201)


def limit_height(axes: Axes, solid: Floats, wanted: Floats) -> None:
    """Fits the vertical axis to the `solid` values, and to those `wanted` that are near enough not to flatten them.

    Call it once the lines are drawn: whatever of them it leaves out is marked at the chart's edge.
    """
    if not len(solid := solid[np.isfinite(solid)]):
        return
    low, high = float(solid.min()), float(solid.max())
    least = 0.2 * max(abs(low), abs(high)) or 1.0  # so that equal values are not drawn far apart
    reach = 0.8 * max(high - low, 2 * least)
    near = np.append(wanted[(wanted >= low - reach) & (wanted <= high + reach)], [low, high])
    margin = max(0.08 * np.ptp(near), (least - np.ptp(near)) / 2)
    axes.set_ylim(near.min() - margin, near.max() + margin)
    _mark_off_chart(axes)


def _mark_off_chart(axes: Axes) -> None:
    """A triangle for each point that is outside the limits, and for the furthest of each such stretch of a curve."""
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_")]
    limits, is_marked = axes.get_ylim(), False
    for limit, side, marker in zip(limits, (-1, 1), "v^", strict=True):
        marks = []
        for line in lines:
            x, y = np.asarray(line.get_xydata(), float).T
            off = np.flatnonzero(side * (y - limit) > 0)
            if line.get_marker() == "None" and len(off):
                stretches = np.split(off, np.flatnonzero(np.diff(off) > 1) + 1)
                off = np.array([stretch[(side * y[stretch]).argmax()] for stretch in stretches])
            marks += [(x[at], y[at], line.get_color()) for at in off]
        written: list[tuple[int, float]] = []  # each value's row, and its place across the chart
        for x, y, color in marks:
            axes.plot(x, limit, marker, color=color, markersize=6, clip_on=False, zorder=4)
            across = (axes.transData + axes.transAxes.inverted()).transform((x, limit))[0]
            if free := {0, 1} - {row for row, other in written if abs(across - other) < 0.1}:
                written.append((row := min(free), across))
                place: dict[str, Any] = {"xytext": (0, -side * (10 + 10 * row)), "ha": "center", "va": "center"}
                plate = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
                text = f"{y:,.0f}" if 100 <= abs(y) < 1e6 else f"{y:.3g}"
                axes.annotate(text, (x, limit), textcoords="offset points", color=color, bbox=plate, **place)
        is_marked |= bool(marks)
    if is_marked:
        axes.plot([], [], "^", color=MUTED, markersize=6, label="off the chart")


def volume_bars(axes: Axes, positions: Floats, volume: Floats, name: str) -> None:
    """Grey bars in a strip of their own under the chart, with their scale on the right. Draw them last."""
    low, high = axes.get_ylim()
    ticks = [tick for tick in axes.get_yticks() if low <= tick <= high and (tick >= 0 or axes.dataLim.y0 < 0)]
    axes.set_yticks(ticks)
    axes.set_ylim(low - (high - low) * VOLUME_SHARE / (1 - VOLUME_SHARE), high)
    axes.grid(axis="y", color="#edf0f3", linewidth=0.6)
    axes.set_axisbelow(True)
    above = Rectangle((0, VOLUME_SHARE), 1, 1 - VOLUME_SHARE, transform=axes.transAxes)
    for artist in (*axes.lines, *axes.collections, *axes.patches):
        artist.set_clip_path(above)

    bars = axes.twinx()
    bars.spines["right"].set_visible(True)
    widths = np.gradient(positions) if len(positions) > 1 else 1.0
    bars.bar(positions, volume, 0.75 * widths, color=VOLUME)
    top = float(volume.max()) or 1.0
    bars.set_ylim(0, 1.15 * top / VOLUME_SHARE)
    bars.axhline(1.15 * top, color=STYLE["axes.edgecolor"], linewidth=0.8)
    bars.set_yticks([tick for tick in MaxNLocator(2).tick_values(0, top) if tick <= top * 1.15])
    bars.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    bars.set_ylabel(short_label(name, 30), loc="bottom")
    axes.set_zorder(1)
    axes.patch.set_visible(False)


def heat_map(
    title: str,
    names: tuple[str, str],
    rows: list[str],
    columns: list[str],
    values: Floats,
    *,
    ratios: bool,
    full: float = 1.3,
    wide: bool = False,
) -> Chart:
    """Ratios are coloured by their logarithm, and none nearer to 1 than `full` gets the full colour."""
    chart = Chart(title, wide=wide)
    with drawing(chart, min(0.9 + 0.2 * len(rows) + 0.9 * (not wide), 6.2)) as axes:
        shades = np.log(np.maximum(values, 1e-9)) if ratios else values
        finite = np.abs(shades[np.isfinite(shades) & (values != 0)])
        norm = CenteredNorm(
            0, max(float(np.quantile(finite, 0.95)) if len(finite) else 0.0, np.log(full) if ratios else 1e-9)
        )
        image = axes.imshow(shades, cmap="RdBu_r", norm=norm, aspect="auto", interpolation="none", alpha=0.7)
        name_ticks(axes, columns)
        axes.set_yticks(range(len(rows)), [short_label(row) for row in rows])
        axes.set(ylabel=short_label(names[0]), xlabel=short_label(names[1], 80))
        axes.spines[:].set_visible(False)
        if len(columns) <= (26 if wide else 11) and values.size <= 240:
            for row, column in np.argwhere(np.isfinite(values)):
                color = "white" if abs(norm(shades[row, column]) - 0.5) > 0.47 else "black"
                text = f"{values[row, column]:{'.2f' if ratios else '.3g'}}"
                axes.text(column, row, text, ha="center", va="center", fontsize=SMALLEST_TEXT, color=color)
        else:
            ticks = FuncFormatter(lambda value, _: f"{np.exp(value) if ratios else value:.3g}")
            axes.figure.colorbar(image, format=ticks, aspect=30).outline.set_visible(False)
    return chart
