"""Running totals of a change in price, whose size does not grow with the book."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.terms import MISSING
from exporter.errors import ExportError
from exporter.review.impact.records import Group, LossRatio, LossRatios, Mover, Tally
from rating_engine.frames import from_arrow

NOISE = 1e-12  # a relative change this close to 0 or to a band's edge differs from it only by rounding
MOST_SEGMENTS = 100_000
SAMPLE_ROWS = 200_000


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _add_to_bands(old: Floats, new: Floats, weights: Floats, edges: Floats, changes: Floats, totals: Floats) -> None:
    for row in range(len(old)):
        before, after = old[row], new[row]
        if np.isnan(before) or np.isnan(after):
            changes[row] = np.nan
            continue
        change = (after - before) / abs(before) if before else (after * np.inf if after else 0.0)
        band = 0
        for index in range(len(edges)):
            band += change > edges[index]
        weight = weights[row] if len(weights) else 1.0
        changes[row] = change
        totals[band, 0] += 1
        totals[band, 1] += before * weight
        totals[band, 2] += after * weight


class Bands:
    """A change that is exactly on an edge belongs to the band nearer to no change."""

    def __init__(self, sizes: Sequence[float]) -> None:
        steps = np.array([0.0, *sizes])
        if not len(sizes) or not np.isfinite(steps).all() or (np.diff(steps) <= 0).any():
            raise ExportError("bands are sizes of change above 0 and in rising order, such as 0.05 and 0.1")
        if sizes[0] >= 1:
            raise ExportError(f"the first band would run to {sizes[0]:.0%}: for 5% write 0.05")
        self.edges = np.concatenate([-steps[::-1] - NOISE, steps + NOISE])
        self.totals = np.zeros((len(self.edges) + 1, 3))
        texts = [f"{step * 100:g}%" for step in steps]
        ranges = [*(f"{low} to {high}" for low, high in pairwise(texts)), f"over {texts[-1]}"]
        self.names = [*(f"down {text}" for text in ranges[::-1]), "no change", *(f"up {text}" for text in ranges)]

    def add(self, old: Floats, new: Floats, weights: Floats | None) -> Floats:
        """Gives each policy's relative change; NaN unless both plans price it."""
        changes, totals = np.empty(len(old)), np.zeros_like(self.totals)
        arrays = [each.view() for each in (old, new, np.empty(0) if weights is None else weights)]
        for each in arrays:  # Numba would compile once for each mix of read-only and writable arrays
            each.flags.writeable = False
        _add_to_bands(*arrays, self.edges, changes, totals)
        self.totals += totals
        return changes

    def groups(self) -> list[Group]:
        rows = zip(self.names, self.totals.tolist(), strict=True)
        return [Group(name, int(count), old, new) for name, (count, old, new) in rows]


class Segment:
    def __init__(self, name: str) -> None:
        self.name = name
        self.totals: list[pl.DataFrame] = []

    def add(self, levels: pl.Series, priced: pl.DataFrame) -> None:
        """`priced` has the columns `old`, `new` and `policies`, which are 0 unless both plans price the row.

        So is `losses`, if it is there.
        """
        self.totals.append(priced.with_columns(level=levels).group_by("level").sum())
        if sum(part.height for part in self.totals) > MOST_SEGMENTS:
            self.totals = [self._summed()]
            if self.totals[0].height > MOST_SEGMENTS:
                raise ExportError(f"column {self.name!r} has over {MOST_SEGMENTS:,} values, too many for a segment")

    def _summed(self) -> pl.DataFrame:
        return pl.concat(self.totals).group_by("level").sum()

    def groups(self) -> list[Group]:
        return [Group(*row) for row in self.levels().select("level", "policies", "old", "new").iter_rows()]

    def levels(self) -> pl.DataFrame:
        """Spellings that differ in case or outer spaces are one level, and numbers written as text sort as numbers."""
        text = pl.col("level").cast(pl.String).str.strip_chars().replace("", None)
        merged = (
            self._summed()
            .filter(pl.col("policies") > 0)
            .with_columns(level=text)
            .sort("policies", "level", descending=True)
        )
        totals = merged.group_by(key=pl.col("level").str.to_lowercase()).agg(
            pl.first("level"), pl.exclude("level").sum()
        )
        totals = totals.sort(pl.col("level").cast(pl.Float64, strict=False), "key", nulls_last=True)
        return totals.with_columns(pl.col("level").fill_null(MISSING))


class Losses:
    """A blank is a policy without a loss, as a join with the claims leaves it. A recovery is negative, and counts."""

    def __init__(self, column: str, bands: Bands) -> None:
        self.column, self.bands, self.by_band = column, bands, np.zeros(len(bands.names))
        self.blank, self.negative, self.left_out = 0, Tally(), Tally()

    def add(self, losses: Floats, changes: Floats) -> Floats:
        """Gives the losses that count, with 0 for any other row."""
        both, blank = ~np.isnan(changes), np.isnan(losses)
        self.blank += int((both & blank).sum())
        self.negative.add(losses[both & (losses < 0)])
        self.left_out.add(losses[~both & ~blank & (losses != 0)])
        losses = np.where(both & ~blank, losses, 0.0)
        rows = np.flatnonzero(losses)
        self.by_band += np.bincount(np.searchsorted(self.bands.edges, changes[rows]), losses[rows], len(self.by_band))
        return losses

    def ratios(self, overall: Group, segments: Sequence[Segment]) -> LossRatios:
        return LossRatios(
            column=self.column,
            overall=LossRatio.of(overall, float(self.by_band.sum())),
            bands=list(map(LossRatio.of, self.bands.groups(), self.by_band.tolist())),
            segments={each.name: list(map(LossRatio.of, each.groups(), each.levels()["losses"])) for each in segments},
            blank=self.blank,
            negative=self.negative,
            left_out=self.left_out,
        )


class Spread:
    """A fine histogram of the changes. Like a band, a cell holds its edge that is further from no change."""

    CELLS_PER_UNIT = 2000  # so that every change in a cell rounds to the same tenth of a point
    LARGEST = 10  # a change of over 1,000% is counted in the last cell

    def __init__(self) -> None:
        reach = self.CELLS_PER_UNIT * self.LARGEST
        self.cells = np.arange(-reach, reach + 1)
        self.counts = np.zeros(len(self.cells), np.int64)
        self.lowest, self.highest = np.inf, -np.inf

    def add(self, changes: Floats) -> None:
        sizes = np.ceil((np.abs(changes).clip(max=self.LARGEST) - NOISE) * self.CELLS_PER_UNIT)
        self.counts += np.bincount(np.copysign(sizes, changes).astype(np.intp) - self.cells[0], None, len(self.cells))
        self.lowest, self.highest = changes.min(initial=self.lowest), changes.max(initial=self.highest)

    def quantile_text(self, share: float) -> str:
        cell = self.cells[np.searchsorted(self.counts.cumsum(), share * self.counts.sum())]
        if abs(cell) == self.cells[-1]:
            return f"{'over' if cell > 0 else 'under'} {cell / self.CELLS_PER_UNIT:+,.0%}"
        middle = (cell - np.sign(cell) / 2) / self.CELLS_PER_UNIT
        return f"{np.clip(middle, self.lowest, self.highest):+z.1%}"


class Movers:
    """The largest relative changes in one direction; of equal ones, the first."""

    def __init__(self, count: int, sign: int) -> None:
        self.count, self.sign = count, sign
        self.ranked: list[tuple[float, Mover]] = []

    def add(self, first_row: int, ids: pl.Series | None, old: Floats, new: Floats, changes: Floats) -> None:
        if not self.count:
            return
        least = self.ranked[-1][0] if len(self.ranked) == self.count else NOISE
        rows = np.flatnonzero(changes > least if self.sign > 0 else changes < -least)
        sizes = np.abs(changes[rows])
        if len(rows) > self.count:
            large = sizes >= np.partition(sizes, -self.count)[-self.count]
            rows, sizes = rows[large], sizes[large]
        for row in rows[np.argsort(-sizes, kind="stable")[: self.count]].tolist():
            change = float(changes[row])
            known = change if np.isfinite(change) else None
            mover = Mover(first_row + row + 1, id_at(ids, row), float(old[row]), float(new[row]), known)
            self.ranked.append((abs(change), mover))
        self.ranked = sorted(self.ranked, key=lambda pair: -pair[0])[: self.count]

    def movers(self) -> list[Mover]:
        return [mover for _, mover in self.ranked]


def id_at(ids: pl.Series | None, row: int) -> str:
    return "" if ids is None or ids[row] is None else str(ids[row])


class Draw(NamedTuple):
    """Sampled policies. Each has a random key, and stays in the sample while that is below the falling share."""

    policies: pa.Table
    figures: Floats  # a row each for keys, old prices, new prices and weights


class Sample:
    """Every policy that both plans price until there are too many, then a seeded random share of them."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.share, self.seen = 1.0, 0
        self.draws: list[Draw] = []

    def add(self, policies: pa.Table, old: Floats, new: Floats, weights: Floats | None) -> None:
        self.seen += len(old)
        self.share = min(1.0, SAMPLE_ROWS / max(self.seen, 1))
        count = self.random.binomial(len(old), self.share)
        rows = np.sort(self.random.choice(len(old), count, replace=False, shuffle=False))
        rows = rows[~np.isnan(old[rows] + new[rows])]
        keys = self.random.uniform(0, self.share, len(rows))
        figures = [keys, old[rows], new[rows], np.ones(len(rows)) if weights is None else weights[rows]]
        self.draws.append(Draw(_take(policies, rows), np.array(figures)))
        if sum(draw.figures.shape[1] for draw in self.draws) > 3 * SAMPLE_ROWS:
            self.draws = self._thinned()

    def _thinned(self) -> list[Draw]:
        """A column's type may differ from one part of a file to the next, so only like parts are joined."""
        draws = []
        for _, alike in groupby(self.draws, lambda draw: draw.policies.schema):
            tables, parts = zip(*alike, strict=True)
            figures = np.concatenate(parts, axis=1)
            rows = np.flatnonzero(figures[0] < self.share)
            draws.append(Draw(_take(pa.concat_tables(tables), rows), figures[:, rows]))
        return draws

    def rows(self) -> tuple[list[pa.Table], Floats]:
        """The policies, and a row each of their old prices, new prices and weights."""
        tables, figures = zip(*self._thinned(), strict=True)
        return list(tables), np.concatenate(figures, axis=1)[1:]


def _take(table: pa.Table, rows: Codes) -> pa.Table:
    """Arrow cannot take from string views. Polars can, and its copy holds on to none of the chunk's text."""
    columns = [
        from_arrow(column).gather(rows).to_arrow() if "view" in str(column.type) else column.take(rows)
        for column in table.columns
    ]
    return pa.table([pa.nulls(len(rows)), *columns], ["", *table.column_names]).remove_column(0)
