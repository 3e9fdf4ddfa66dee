"""Points on a map, coloured by a number or by a zone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap, LogNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator
from scipy.spatial import KDTree

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.geography.points import Points
from exporter.review.pages.drawing import MUTED, Chart, drawing

MOST_ZONES = 30
MOST_SHAPES = 3_000  # more points than this are drawn as one picture, to keep the page small
COLOURS = "RdYlBu_r"


def relativity_map(points: Points, at: Codes, relativities: Floats) -> Chart:
    """The colours are centred on the median, and a few extreme areas do not take them from the rest."""
    middle = float(np.median(relativities))
    reach = max(float(np.exp(np.quantile(np.abs(np.log(relativities / middle)), 0.99))), 1.01)
    low, high = middle / reach, middle * reach
    beyond = [["neither", "max"], ["min", "both"]][int(relativities.min() < low)][int(relativities.max() > high)]
    chart = Chart("Relativity")
    with _map(chart, points, at, relativities, cmap=COLOURS, norm=LogNorm(low, high)) as (axes, dots):
        bar = _colour_bar(axes, dots, extend=beyond)
        bar.set_ticks([t for t in MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high) if low <= t <= high])
        bar.formatter = FuncFormatter(lambda value, _: f"{value:.4g}")
    return chart


def zone_map(points: Points, at: Codes, zones: Codes, relativities: Floats) -> Chart:
    numbers, first, ranks = np.unique(zones, return_index=True, return_inverse=True)
    colours = ListedColormap(matplotlib.colormaps[COLOURS](np.linspace(0.03, 0.97, len(numbers))))
    norm = BoundaryNorm(np.arange(len(numbers) + 1) - 0.5, len(numbers))
    chart = Chart("Zone and relativity")
    with _map(chart, points, at, ranks, cmap=colours, norm=norm) as (axes, dots):
        labels = [f"{zone}:  {relativity:.3f}" for zone, relativity in zip(numbers, relativities[first], strict=True)]
        _colour_bar(axes, dots).set_ticks(range(len(numbers)), labels=labels)
    return chart


def credibility_map(points: Points, at: Codes, z: Floats) -> Chart:
    chart = Chart("Credibility Z")
    with _map(chart, points, at, z, cmap="Greens", vmin=0, vmax=max(float(z.max()), 0.01)) as (axes, dots):
        _colour_bar(axes, dots)
    chart.note = f"The weight on each area's own experience. The rest is its complement's. {chart.note}".strip()
    return chart


def _colour_bar(axes: Axes, dots: Any, **settings: Any) -> Any:
    bar = axes.figure.colorbar(dots, aspect=30, shrink=0.85, **settings)
    bar.outline.set_visible(False)
    bar.minorticks_off()
    return bar


@contextmanager
def _map(chart: Chart, points: Points, at: Codes, values: Any, **colouring: Any) -> Iterator[tuple[Axes, Any]]:
    places, stretch = points.places[at], 1.0
    if points.in_degrees:
        middle = np.angle(np.exp(1j * np.radians(places[:, 0])).mean(), deg=True)
        places[:, 0] = middle + (places[:, 0] - middle + 180) % 360 - 180  # a country may span the date line
        stretch = 1 / max(np.cos(np.radians(np.median(places[:, 1]))), 0.1)
    shown = _mainland(places * (1, stretch))
    if not shown.all():
        chart.note = f"Areas too far away to be drawn with the rest: {(~shown).sum():,}."
    places, values = places[shown], values[shown]
    width, height = np.maximum(np.ptp(places, axis=0) * (1, stretch), 1e-9)
    inches = float(np.clip(4.8 * height / width, 2.4, 6.0))
    with drawing(chart, inches + 0.6) as axes:
        # Each point is about as wide as the gap to its neighbours, so that towns are not one blot.
        scaled = places * (1, stretch) * 72 * min(4.6 / width, inches / height)
        gaps = KDTree(scaled).query(scaled, [3])[0][:, 0]
        usual = float(np.clip(np.median(gaps), 1.5, 13))
        sizes = np.clip(0.95 * gaps, 0.55 * usual, min(1.25 * usual, 13)) ** 2
        order, is_dense = np.argsort(-sizes), len(places) > MOST_SHAPES
        axes.figure.figure.set_dpi(220)
        dots = axes.scatter(
            places[order, 0],
            places[order, 1],
            s=sizes[order],
            c=values[order],
            edgecolors=MUTED,
            linewidths=0 if is_dense else 0.2,
            rasterized=is_dense,
            **colouring,
        )
        axes.set_aspect(stretch, adjustable="datalim")
        axes.set(xlabel="Longitude" if points.in_degrees else "x", ylabel="Latitude" if points.in_degrees else "y")
        yield axes, dots


def _mainland(places: Floats) -> Any:
    """Leaves out a few overseas areas, which would shrink the rest to a dot."""
    low, high = np.quantile(places, [0.02, 0.98], axis=0)
    margin = (high - low).max()
    return ((places >= low - margin) & (places <= high + margin)).all(axis=1)
