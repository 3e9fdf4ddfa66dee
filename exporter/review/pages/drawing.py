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
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from exporter.analysis.bases import Floats
from exporter.analysis.terms import MISSING

MODEL, ACTUAL, VOLUME, MUTED, SHADE = "#1f5f99", "#d1651b", "#d5dde5", "#5c6773", "#f6e7c8"
SERIES = (MODEL, "#2e8b57", "#8e4a9e", "#b8960c", "#17a2b8", "#7a5230")  # for several plans on one chart
Z_95 = 1.959964
WIDTH, HEIGHT = 6.0, 3.5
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
                ncols=6,
                columnspacing=1.1,
                handlelength=1.3,
                handletextpad=0.5,
            )
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue()
    chart.svg = Markup(svg[svg.index("<svg") :])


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
    if slanted:  # the figure grows, so that long labels do not squeeze the plot
        figure = axes.figure.figure  # the whole, of which the axes may be in a part
        figure.set_figheight(figure.get_figheight() + 0.05 * max(map(len, kept)))
    axes.set_xticks(range(first, len(labels), step), kept, fontsize=7 if len(kept) > 24 else None, **style)


def volume_bars(axes: Axes, positions: Floats, volume: Floats, name: str) -> None:
    """Bars on their own scale, kept to the foot of the chart and behind its lines."""
    bars = axes.twinx()
    widths = np.gradient(positions) if len(positions) > 1 else 1.0
    bars.bar(positions, volume, 0.75 * widths, color=VOLUME, label=short_label(name))
    top = float(volume.max()) or 1.0
    bars.set_ylim(0, top * 3.8)
    bars.set_yticks([tick for tick in MaxNLocator(3).tick_values(0, top) if tick <= top * 1.2])
    bars.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.set_zorder(1)
    axes.patch.set_visible(False)
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if tick >= 0 or low < 0 > axes.dataLim.y0])
    axes.set_ylim(low - (high - low) * 0.33, high)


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
    with drawing(chart, min(0.9 + 0.2 * len(rows) + 0.9 * (not wide), 7.5)) as axes:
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
        if len(columns) <= (26 if wide else 12) and values.size <= 240:
            for row, column in np.argwhere(np.isfinite(values)):
                color = "white" if abs(norm(shades[row, column]) - 0.5) > 0.47 else "black"
                text = f"{values[row, column]:{'.2f' if ratios else '.3g'}}"
                axes.text(column, row, text, ha="center", va="center", fontsize=7.5, color=color)
        else:
            ticks = FuncFormatter(lambda value, _: f"{np.exp(value) if ratios else value:.3g}")
            axes.figure.colorbar(image, format=ticks, aspect=30).outline.set_visible(False)
    return chart
