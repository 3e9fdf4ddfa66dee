"""Cutting a numeric variable into ranges with round edges and about equal volume."""

from itertools import pairwise

import numpy as np

from exporter.analysis.bases import Codes, Floats

DIGITS = 4  # an edge has no more, so values may be cut to as many without changing their range


def floored(values: Floats, digits: int = DIGITS) -> Floats:
    """Rounded down to some significant digits."""
    powers = digits - 1 - np.floor(np.log10(np.maximum(np.abs(values), 1e-200)))
    up, down = 10.0 ** powers.clip(min=0), 10.0 ** (-powers).clip(min=0)  # whole powers of ten are exact
    return np.asarray(np.floor(np.round(values * up / down, 9)) * down / up)


def into_ranges(values: Floats, volume: Floats, count: int = 10) -> tuple[list[str], Codes]:
    """The ranges' names, and the index of each value's. The values are distinct and in order."""
    shares = (np.cumsum(volume) - volume / 2) / volume.sum()
    starts = values[np.searchsorted(shares, np.arange(1, count) / count).clip(1, len(values) - 1)]
    choices = [np.unique(floored(starts, digits)) for digits in range(2, DIGITS + 1)]
    edges = next(each for each in choices if len(each) == len(choices[-1]))
    edges = edges[edges > values[0]]
    if not len(edges):
        return ["all"], np.zeros(len(values), np.intp)
    is_short = abs(edges).max() < 10**DIGITS  # as a year is, which has no comma
    is_whole = is_short and (values % 1 == 0).all()

    def text(value: float) -> str:
        return f"{value:.15g}" if is_short else f"{value:,.15g}"

    def name(low: float, high: float) -> str:
        if is_whole:
            return text(low) if high - low == 1 else f"{text(low)} to {text(high - 1)}"
        return f"{text(low)} to <{text(high)}"

    names = [f"under {text(edges[0])}", *(name(*pair) for pair in pairwise(edges)), f"{text(edges[-1])} and over"]
    return names, np.searchsorted(edges, values, "right")
