"""Cuts a factor's curves into bands of its variables' own units, with round edges."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.cells import Cell, Tabulated, cells_of, joined, pieces
from exporter.analysis.factors import Factor
from exporter.analysis.variables import UNBOUNDED, Variable
from exporter.errors import ExportError
from exporter.shaping.banding import run_within
from rating_engine.plan.values import Interval

USUAL_ERROR = 0.01
MOST_EDGES, MOST_SAMPLES = 2000, 400_000  # along one curve, and in all
EVERY_NUMBER, EVERY_CELL = 200, 2500  # whole numbers have a row each up to so many, and a table of so many cells
_REFUSED = 1e12  # stands for NaN, so that a band ends where refusals begin


def tabulate(
    factor: Factor,
    *,
    scale: float | None,
    error: float | None,
    between: Mapping[str, Sequence[float]],
    edges: Mapping[str, Sequence[float]],
    whole: Collection[str],
    flat: bool,
) -> tuple[Tabulated, Floats, Floats]:
    """The table, and the least and greatest that the factor takes in each cell.

    `error` is relative to the factor itself, or to `scale` for one that is added. With `flat`, the end bands run on.
    A variable with `edges` is cut at those, whatever the error.
    """
    variables = factor.variables
    curved = [axis for axis, variable in enumerate(variables) if variable.curved]
    floored = [axis for axis, v in enumerate(variables) if v.name in whole and v.kind == "number" and not v.levels]
    filed = tuple(replace(v, kind="integer", floored=True) if i in floored else v for i, v in enumerate(variables))
    cells = [cells_of(variable) for variable in filed]
    others = math.prod(len(own) for axis, own in enumerate(cells) if axis not in curved)
    most = int(np.clip((MOST_SAMPLES / others) ** (1 / max(len(curved), 1)) / 2, 20, MOST_EDGES))
    grids = {}
    for axis in curved:
        variable = variables[axis]
        given = edges.get(variable.name) or between.get(variable.name)
        grids[axis] = _Grid(variable, given, most, whole=filed[axis].kind == "integer", to_limits=not flat)
        cells[axis] = grids[axis].cells
    low = high = factor.at([grids[a].samples if a in grids else [c.sample for c in own] for a, own in enumerate(cells)])
    if scale is None:
        with np.errstate(divide="ignore"):
            low = high = np.log(low)
    for axis, grid in grids.items():
        low, high = grid.extremes(low, high, axis, flat)

    for axis in [axis for axis in curved if variables[axis].name in edges]:
        starts = _starts_at(edges[variables[axis].name][1:-1], cells[axis], np.moveaxis(low, axis, 0))
        cells[axis], low, high = _joined(cells[axis], starts, low, high, axis)
        others *= len(cells[axis])
        curved.remove(axis)
    short = [axis for axis in curved if grids[axis].whole and grids[axis].high - grids[axis].low < EVERY_NUMBER]
    is_small = others * math.prod(len(cells[axis]) for axis in short) <= EVERY_CELL or len(variables) == 1
    cut = [axis for axis in curved if error is not None or axis not in short or not is_small]
    error = USUAL_ERROR if error is None else error
    spread = 2 * (math.log1p(error) if scale is None else error * abs(scale))
    for turn, axis in enumerate(cut, 1):
        ends = np.moveaxis(np.stack([low, high]), axis + 1, 0)
        starts = _starts_within(spread * turn / len(cut), cells[axis], ends)
        cells[axis], low, high = _joined(cells[axis], starts, low, high, axis)
    for axis, grid in grids.items():
        cells[axis] = grid.finished(cells[axis])
    filed = tuple(replace(v, held=grids[i].held) if i in grids else v for i, v in enumerate(filed))
    middle = (low + high) / 2
    if scale is None:
        low, middle, high = np.exp([low, middle, high])
    return Tabulated(replace(factor, variables=filed), cells, middle), low, high


class _Grid:
    """The narrowest bands that a curve may have, and the values at which it is read: both ends of each.

    `given` is the range to cover, with any edges that the user chose between its ends.
    """

    def __init__(
        self, variable: Variable, given: Sequence[float] | None, most: int, *, whole: bool, to_limits: bool
    ) -> None:
        self.variable, self.whole, self.held = variable, whole, UNBOUNDED
        floor, ceiling = variable.limits
        low, high = inner = (given[0], given[-1]) if given else _own_range(variable)
        if to_limits and not given:
            # A limit at the very end of a logarithm's domain, such as a density of 0, is no range to band.
            low = floor if -math.inf < floor < low and not (floor in variable.breaks and low > floor) else low
            high = ceiling if ceiling < math.inf else high
        self.low, self.high = max(low, floor), min(high, ceiling)
        if not -math.inf < self.low <= self.high < math.inf:
            raise ExportError(
                f"the range of {variable.name} is not known: give a book, its input's min and max, or `between`"
            )
        edges = {*_round_edges(self.low, self.high, most, whole), *(given or ())}
        edges |= {*_round_edges(max(inner[0], self.low), min(inner[1], self.high), most, whole)}
        breaks = {*variable.breaks, self.low, self.high, *filter(math.isfinite, variable.limits)}
        bands = [band for band in pieces(breaks, edges, whole=whole) if floor <= band.low and band.high <= ceiling]
        self.cells = cells_of(variable, bands)
        self.beyond = [band.low < self.low or band.high > self.high for band in bands]
        ends = np.array([self._ends(band, breaks) for band in bands])
        samples, places = np.unique(ends, return_inverse=True)
        self.samples, self.places = samples.tolist(), places.reshape(ends.shape)
        if variable.missing:
            self.places = np.vstack([self.places, [len(self.samples)] * 2])
            self.samples.append(None)

    def _ends(self, band: Interval, breaks: Collection[float]) -> tuple[float, float]:
        far = math.ceil(7.3 * (self.high - self.low + 1))
        low = band.low if band.low > -math.inf else band.high - far
        high = band.high if band.high < math.inf else band.low + far
        inset = 0 if self.whole else (high - low) * 1e-7
        return low + inset * (not band.low_closed), high - inset * (not band.high_closed and high in breaks)

    def extremes(self, low: Floats, high: Floats, axis: int, flat: bool) -> tuple[Floats, Floats]:
        """From values at the samples to the least and greatest in each band. Beyond the range, a band stays only if
        the curve is level there, or is to be held `flat`."""
        low, high = (np.moveaxis(each, axis, 0)[self.places] for each in (low, high))
        least, greatest = low.min(axis=1), high.max(axis=1)
        first, last = self.beyond.index(False), len(self.beyond) - 1 - self.beyond[::-1].index(False)
        for outward, end in ((range(first - 1, -1, -1), first), (range(last + 1, len(self.beyond)), last)):
            is_level = True
            for index in outward:
                is_level &= np.allclose(low[index, 0], low[index, 1], 0, 1e-9, equal_nan=True)
                if not is_level:
                    refused = np.isnan(least[index]) | (not flat)
                    least[index], greatest[index] = (np.where(refused, np.nan, each[end]) for each in (least, greatest))
                    if not refused.all():
                        self.held = (self.low, self.held[1]) if index < first else (self.held[0], self.high)
        return np.moveaxis(least, 0, axis), np.moveaxis(greatest, 0, axis)

    def finished(self, cells: list[Cell]) -> list[Cell]:
        """A band that reaches a limit is left open, since a limit that was worked out may be off in its last digit."""
        if self.variable.kind == "integer":
            return cells
        found = []
        for key, sample in cells:
            if isinstance(key, Interval):
                if key.low <= self.variable.limits[0] + self.whole * (1 - 1e-9):
                    key = key._replace(low=-math.inf, low_closed=False)
                if key.high >= self.variable.limits[1] - self.whole * (1 - 1e-9) and key.high_closed:
                    key = key._replace(high=math.inf, high_closed=False)
            found.append(Cell(key, sample))
        return found


def range_for_book(variable: Variable, low: float, high: float) -> tuple[float, float] | None:
    """A range that takes in a book's values, if the plan knows no fitted range and its knots fall short of them."""
    own, is_known = _own_range(variable), np.isfinite([variable.fitted, variable.limits]).all(axis=1).any()
    if is_known or -math.inf < own[0] <= low <= high <= own[1] < math.inf:
        return None
    ends = [end for end in (low, high, *own) if math.isfinite(end)]
    return _widened(min(ends), max(ends))


def _own_range(variable: Variable) -> tuple[float, float]:
    """The fitted range, and on to any knot or clip past it, from which the curve may be level."""
    low, high = variable.fitted
    known = [end for end in (low, high) if math.isfinite(end)]
    # Zero is a break only as the end of a logarithm's domain, unless the data reaches it.
    marks = [each for each in variable.breaks if each > 0 or not 0 < low < math.inf]
    if not (ends := [*known, *marks]) or min(ends) == max(ends):
        return variable.limits
    return _widened(min(ends), max(ends))


def _widened(low: float, high: float) -> tuple[float, float]:
    """Each end outwards to three digits, unless it is whole."""
    return -_rounded_up(-low), _rounded_up(high)


def _rounded_up(value: float) -> float:
    exact = Decimal(repr(value))
    return value if value % 1 == 0 else float(exact.quantize(Decimal(1).scaleb(exact.adjusted() - 2), "ROUND_CEILING"))


def _round_edges(low: float, high: float, most: int, whole: bool) -> list[float]:
    """Evenly spaced, and closer near zero where the range spans several powers of ten."""
    if low >= high:
        return []
    power = math.floor(math.log10((high - low) / most))
    digit = next((digit for digit in (1, 2, 5) if digit * 10.0**power * most >= high - low), 10)
    digit, power = (1, 0) if whole and digit * 10.0**power < 1 else (digit, power)
    step = digit * 10.0**power
    edges = [float(f"{n * digit}e{power}") for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    if 0 <= 20 * low < high:
        digits = range(100, 1000) if most == MOST_EDGES else range(100, 1000, 10 if most > 150 else 50)
        lowest = math.floor(math.log10(low)) - 2 if low else power - 3
        finer = (float(f"{n}e{p}") for p in range(max(lowest, power - 9), power + 1) for n in digits)
        edges += [edge for edge in finer if edge < step * len(digits) and (not whole or edge % 1 == 0)]
    return [edge for edge in edges if low <= edge <= high]


def _starts_at(edges: Sequence[float], cells: list[Cell], values: Floats) -> list[int]:
    """The cells that start a band: the first from each edge, and any at which refusals begin or end."""
    lows = [cell.key.low for cell in cells if isinstance(cell.key, Interval)]
    refused = np.isnan(values[: len(lows)]).reshape(len(lows), -1)
    changes = np.flatnonzero((refused[1:] != refused[:-1]).any(axis=1)) + 1
    return sorted({0, *np.searchsorted(lows, edges).tolist(), *changes.tolist()} - {len(lows)})


def _starts_within(spread: float, cells: list[Cell], ends: Floats) -> list[int]:
    """The cells that start a band, if none is to span more than `spread`. `ends` has each one's least and greatest."""
    bands = [cell.key for cell in cells if isinstance(cell.key, Interval)]
    both = np.nan_to_num(ends[: len(bands)], nan=_REFUSED, neginf=-_REFUSED)
    values, starts = both.reshape(2 * len(bands), -1, 1), [0]
    while (start := starts[-1]) < len(bands):
        stop = start + max(run_within(values[2 * start :], np.array([spread])) // 2, 1)
        if stop < len(bands) and abs(values[2 * stop - 1] - values[2 * stop]).max() <= spread:
            stop = _roundest(bands, start, stop)
        while stop < len(bands) and _is_one_cell_wide(both[start : stop + 1]):
            stop += 1
        starts.append(stop)
    return starts[:-1]


def _is_one_cell_wide(ends: Floats) -> bool:
    """Where a curve is too steep for the error, the point at a break still needs no band of its own."""
    return bool((np.ptp(ends, axis=(0, 1)) <= np.ptp(ends, axis=1).max(axis=0) + 1e-6).all())


def _joined(
    cells: list[Cell], starts: list[int], low: Floats, high: Floats, axis: int
) -> tuple[list[Cell], Floats, Floats]:
    """The bands from each start to the next, and any cell for a missing value; with the extremes of each."""
    starts = [*starts, *(index for index, cell in enumerate(cells) if cell.key is None)]
    runs = [joined(cells[start:stop]) for start, stop in pairwise([*starts, len(cells)])]
    return runs, np.minimum.reduceat(low, starts, axis), np.maximum.reduceat(high, starts, axis)


def _roundest(bands: list[Interval], start: int, stop: int) -> int:
    """The end with the fewest digits that gives up no more than a third of the widest band."""
    first = next(band.low for band in bands[start:] if band.low > -math.inf)
    least = bands[stop].low - (bands[stop].low - first) / 3

    def untidiness(index: int) -> tuple[int, bool, bool, int]:
        digits = Decimal(repr(bands[index].low)).normalize().as_tuple().digits
        return len(digits), digits[-1] != 5, not bands[index].low_closed, -index

    return min((index for index in range(start + 1, stop + 1) if bands[index].low >= least), key=untidiness)
