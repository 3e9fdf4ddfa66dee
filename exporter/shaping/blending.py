"""The relativities that credibility gives a variable's levels: alone, beside their neighbours, or across outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.geography.areas import Areas
from exporter.analysis.plans import listed
from exporter.errors import ExportError
from exporter.shaping.buhlmann import buhlmann_straub, credibility_weight, five_digits, k_text, weight_of
from exporter.shaping.couret_venter import Moments
from exporter.shaping.spatial import Strengths, Surface


class Totals(NamedTuple):
    """A row for each row of the data or each level, and a column for each outcome."""

    actual: Floats
    exposure: Floats
    expected: Floats

    def by(self, codes: Codes, size: int) -> "Totals":
        return Totals(*(np.column_stack([np.bincount(codes, each, size) for each in x.T]).astype(float) for x in self))

    @property
    def ratios(self) -> Floats:
        return np.asarray(
            np.divide(self.actual, self.expected, out=np.ones(self.actual.shape), where=self.expected > 0)
        )

    @property
    def adjusted(self) -> Floats:
        """Exposure adjusted for the other terms, and scaled so that K is in units of exposure."""
        return np.asarray(self.expected * (self.exposure.sum(axis=0) / self.expected.sum(axis=0)))


class Blend(NamedTuple):
    """A row for each level and then one for an unseen level, and a column for each outcome."""

    relativities: Floats
    z: Floats
    remark: str


@dataclass
class Alone:
    k: float | None

    def blend(self, rows: Totals, codes: Codes, levels: Sequence[str]) -> Blend:
        k = buhlmann_straub(rows.ratios[:, 0], rows.adjusted[:, 0], codes).k if self.k is None else self.k
        totals = rows.by(codes, len(levels) + 1)
        remark = f"{k_text(k)} ({'Bühlmann-Straub' if self.k is None else 'given'})"
        return Blend(credibility_weight(totals.ratios, totals.exposure, k), weight_of(totals.exposure, k), remark)


@dataclass
class Jointly:
    outcomes: list[str]
    k = None  # it is always estimated

    def blend(self, rows: Totals, codes: Codes, levels: Sequence[str]) -> Blend:
        totals = rows.by(codes, len(levels) + 1)
        moments = Moments(rows.ratios, rows.adjusted, codes, np.zeros(len(levels) + 1, np.intp))
        z, spread = moments.z(totals.exposure), np.sqrt(np.diag(moments.between))
        pairs = [
            f"{self.outcomes[j]} and {self.outcomes[k]} {moments.between[j, k] / spread[j] / spread[k]:z.2f}"
            for j, k in zip(*np.triu_indices(len(spread), 1), strict=True)
            if spread[j] and spread[k]
        ]
        remark = f"Couret-Venter, with correlations between levels of {listed(pairs)}" if pairs else "Couret-Venter"
        return Blend(1 + np.einsum("ijk,ik->ij", z, totals.ratios - 1), np.einsum("ijj->ij", z).clip(0, 1), remark)


@dataclass
class Spatially:
    """`strengths` are chosen at the first blend, and held until they are cleared."""

    areas: Areas
    k: float | None
    smoothing: float | None
    strengths: Strengths | None = field(default=None, init=False)
    is_unrelated: bool = field(default=False, init=False)  # the map, to the experience

    def blend(self, rows: Totals, codes: Codes, levels: Sequence[str]) -> Blend:
        totals, sites = rows.by(codes, len(levels) + 1), np.append(self.areas.sites_of(levels), -1)
        off_map = np.flatnonzero((sites < 0) & (totals.exposure[:, 0] > 0))
        share = totals.exposure[off_map].sum() / totals.exposure.sum()
        absent = f"{listed([levels[at] for at in off_map.tolist()], 5)}, with {share:.1%} of the exposure"
        if share > 0.5:
            raise ExportError(f"{self.areas.name} has no place for {absent}: its codes may be of another kind")

        surface, observed = Surface(self.areas, sites), (rows.ratios[:, 0], rows.adjusted[:, 0], codes)
        if not self.strengths:
            least = _least_variance(rows, totals)
            self.strengths = surface.choose(*observed, self.smoothing, least)
            self.is_unrelated = not self.smoothing and surface.is_unrelated(*observed, self.strengths, least)
        complements, worth = surface.complements(*observed, self.strengths)
        z: Floats
        if self.k is None:
            z = totals.adjusted / (totals.adjusted + worth[:, None])
            usual_k = f"a median K of {five_digits(float(np.median(worth[totals.exposure[:, 0] > 0])))}"
        else:
            z, usual_k = weight_of(totals.exposure, self.k), f"{k_text(self.k)} (given)"
        borrowing = np.count_nonzero((sites >= 0) & (totals.exposure[:, 0] == 0))
        chosen_by = "given" if self.smoothing else "maximum likelihood"
        remarks = [
            *[f"{borrowing:,} of them without data"] * bool(borrowing),
            f"smoothing = {five_digits(self.strengths.smoothing)} ({chosen_by})",
            usual_k,
        ]
        if len(off_map):
            remarks.append(f"the grand mean as the complement of those not on the map ({absent})")
        return Blend(z * totals.ratios + (1 - z) * complements[:, None], z, ", ".join(remarks))


def _least_variance(rows: Totals, levels: Totals) -> float:
    """Totals by area hardly show the process variance, but that of claim counts is at least Poisson's."""
    are_totals = np.count_nonzero(rows.exposure) < 2 * np.count_nonzero(levels.exposure)
    are_counts = (rows.actual % 1 == 0).all()
    return float(rows.exposure.sum() / rows.actual.sum()) if are_totals and are_counts else 1e-300


Method = Alone | Jointly | Spatially
