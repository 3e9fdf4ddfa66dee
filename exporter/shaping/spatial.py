"""The arithmetic of spatial credibility: what the areas around each one say of it, and how much that is worth.

An area's ratio of actual to expected is a smooth surface, plus a departure of its own, plus chance. In units of the
process variance, the step in the surface between two neighbours has the variance 1 / smoothing, the departure 1 / K,
and chance 1 / exposure. This is the Besag-York-Mollié model, and its best linear estimate takes one sparse solve. Every
estimate is a weighted mean of the areas' ratios and the grand mean, so none can be negative unless some ratio is.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize, minimize_scalar
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU, splu

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.geography.areas import NEAR, Areas
from exporter.errors import ExportError

REACH = 1e4  # the search goes this far below an area's mean exposure, and above the whole book's
PLAIN_GAIN, CHANCE_GAIN = 10, 2.71  # in deviance, from a variance that is truly 0: 1 time in 1,000, and 1 in 20


class Strengths(NamedTuple):
    """Both are in units of exposure."""

    smoothing: float
    k: float


class Surface:
    """`sites` gives each level's site, and is -1 for a level that is not on the map."""

    def __init__(self, areas: Areas, sites: Codes) -> None:
        off_map = sites < 0  # each becomes an island
        self.sites = np.where(off_map, areas.site_count + np.cumsum(off_map) - 1, sites)
        self.size = areas.site_count + int(off_map.sum())
        one_way = sparse.coo_array((areas.closeness, tuple(areas.pairs.T)), (self.size, self.size))
        self.links = (one_way + one_way.T).tocsc()
        # Each connected part has the grand mean as one more neighbour, shared among its sites. Faint links join no
        # parts, or a remote area would have almost no complement, and full credibility on a few policies.
        parts = connected_components(self.links >= NEAR, directed=False)[1]
        self.degrees = self.links.sum(axis=0) + 1 / np.bincount(parts)[parts]

    def choose(
        self, ratios: Floats, weights: Floats, levels: Codes, smoothing: float | None, least_variance: float = 1e-300
    ) -> Strengths:
        """The strengths under which the rows are most likely, with the process variance at its best for each."""
        if smoothing is not None and not 0 < smoothing < math.inf:
            raise ExportError(f"smoothing must be a number above 0, not {smoothing!r}")
        exposure = self._by_level(ratios, weights, levels)[0]
        if (held := np.count_nonzero(exposure)) < 2:
            raise ExportError("spatial credibility takes experience in two or more areas")
        deviance_at = self._deviance(ratios, weights, levels, least_variance)

        def strengths(logs: Floats) -> Strengths:
            return Strengths(smoothing or math.exp(logs[1]), math.exp(logs[0]))

        def deviance(logs: Floats) -> float:
            return deviance_at(strengths(logs))

        # Far from its best the likelihood is flat, so a coarse grid finds where to start.
        low, high = math.log(exposure.sum() / held), math.log(exposure.sum())
        free = 1 if smoothing else 2
        start = np.array(min(product(np.linspace(low - 2, high, 4), repeat=free), key=lambda x: deviance(np.array(x))))
        best = minimize(
            deviance,
            start,
            method="Nelder-Mead",
            bounds=[(low - math.log(REACH), high + math.log(REACH))] * free,
            options={"initial_simplex": [start, *(start - np.eye(free))], "xatol": math.inf, "fatol": 0.01},
        )
        return strengths(best.x)

    def is_unrelated(
        self, ratios: Floats, weights: Floats, levels: Codes, best: Strengths, least_variance: float
    ) -> bool:
        """Whether the areas plainly differ, and yet the map explains no more of that than chance would."""
        deviance, high = self._deviance(ratios, weights, levels, least_variance), math.log(weights.sum())
        bounds = (high - math.log(len(self.sites) * REACH), high)
        alone = minimize_scalar(lambda log: deviance(Strengths(math.inf, math.exp(log))), bounds=bounds).fun
        return bool(
            deviance(Strengths(math.inf, math.inf)) - alone > PLAIN_GAIN and alone - deviance(best) < CHANCE_GAIN
        )

    def complements(self, ratios: Floats, weights: Floats, levels: Codes, chosen: Strengths) -> tuple[Floats, Floats]:
        """Each level's complement, and the exposure that it is worth beside the level's own.

        The complement is the mean of the surface at the neighbouring sites, and of the other levels at the same site.
        """
        exposure, means = self._by_level(ratios, weights, levels)
        worth, _, surface = self._solve(exposure, means, chosen)
        total = chosen.smoothing * (self.links @ surface) + self._by_site(worth * means)
        weight = (chosen.smoothing * self.degrees + self._by_site(worth))[self.sites] - worth
        return 1 + (total[self.sites] - worth * means) / weight, 1 / (1 / weight + 1 / chosen.k)

    def _deviance(
        self, ratios: Floats, weights: Floats, levels: Codes, least_variance: float
    ) -> Callable[[Strengths], float]:
        """Of the rows, under given strengths. Infinite smoothing leaves a level surface, at its best height."""
        exposure, means = self._by_level(ratios, weights, levels)
        # Rows count as they do in an area's total, so a claim on a policy of one day does not swamp the variance.
        rows, held = np.count_nonzero(weights), np.count_nonzero(exposure)
        misses = weights * (ratios - 1 - means[levels])
        freedom = weights @ (1 - weights / exposure[levels].clip(1e-300))
        within = (rows - held) * (misses @ misses) / freedom if rows > held else 0.0
        of_map = np.log(self._solve(0 * exposure, means, Strengths(1, 1))[1].U.diagonal()).sum()

        def deviance(tried: Strengths) -> float:
            determinant = np.log1p(exposure / tried.k).sum()
            if tried.smoothing < math.inf:
                worth, factors, surface = self._solve(exposure, means, tried)
                fitted = surface[self.sites]
                determinant += np.log(factors.U.diagonal()).sum() - self.size * math.log(tried.smoothing) - of_map
            else:
                worth = exposure / (1 + exposure / tried.k)
                fitted = np.full(len(means), np.average(means, weights=worth))
            squares = within + worth @ (means * (means - fitted))
            variance = max(squares / rows, least_variance)
            return float(rows * math.log(variance) + squares / variance + determinant)

        return deviance

    def _by_level(self, ratios: Floats, weights: Floats, levels: Codes) -> tuple[Floats, Floats]:
        """The exposure, and the mean ratio less 1."""
        exposure, total = (np.bincount(levels, x, len(self.sites)).astype(float) for x in (weights, weights * ratios))
        return exposure, np.divide(total, exposure, out=np.ones(len(total)), where=exposure > 0) - 1

    def _by_site(self, values: Floats) -> Floats:
        return np.bincount(self.sites, values, self.size).astype(float)

    def _solve(self, exposure: Floats, means: Floats, strengths: Strengths) -> tuple[Floats, SuperLU, Floats]:
        """What each level's mean is worth to the surface, the factors of its equations, and the surface less 1."""
        worth = exposure / (1 + exposure / strengths.k)
        diagonal = sparse.diags_array(strengths.smoothing * self.degrees + self._by_site(worth))
        matrix = sparse.csc_matrix(diagonal - strengths.smoothing * self.links)
        factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return worth, factors, factors.solve(self._by_site(worth * means))
