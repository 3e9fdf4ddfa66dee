"""The arithmetic of credibility across several outcomes at once (Couret and Venter, 2008)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exporter.analysis.bases import Codes, Floats
from exporter.errors import ExportError
from exporter.shaping.buhlmann import refuse_misaligned


class JointStructure(NamedTuple):
    """The covariances have a row and a column for each outcome. `z` and `estimates` have an entry for each level."""

    process_covariance: Floats
    covariance_of_means: Floats
    levels: NDArray[np.generic]
    z: Floats
    estimates: Floats


def couret_venter(
    ratios: ArrayLike, weights: ArrayLike, levels: ArrayLike, groups: ArrayLike | None = None
) -> JointStructure:
    """Each level's estimates are its group's means plus Z times its departures from them, with Z = A (A + S/E)⁻¹.

    `ratios` has a row for each observation and a column for each outcome. `weights` has each row's exposure, or one for
    each outcome. Without `groups`, every level is in one. The estimators of A and S are Bühlmann-Straub's.
    """
    refuse_misaligned(ratios=ratios, weights=weights, levels=levels, groups=() if groups is None else groups)
    labels = np.asarray(levels)
    parents = np.zeros(labels.shape) if groups is None else np.asarray(groups)
    try:
        x, w = (np.asarray(values, float).reshape(len(labels), -1) for values in (ratios, weights))
        w = np.broadcast_to(w, x.shape)
        valid = len(np.asarray(ratios)) == len(labels) and parents.shape == labels.shape == (len(x),)
    except (TypeError, ValueError):
        valid = False
    if not (valid and (np.isfinite(w) & (w >= 0)).all() and np.isfinite(x[w > 0]).all()):
        raise ExportError("each observation needs a finite ratio for each outcome, a weight of 0 or more and a level")
    names, first, level = np.unique(labels, return_index=True, return_inverse=True)
    group = np.unique(parents, return_inverse=True)[1]
    if (astray := group != group[first][level]).any():
        raise ExportError(f"level {labels[astray.argmax()]} is in more than one group")
    moments = Moments(x, w, level, group[first])
    z = moments.z(moments.volume)
    estimates = moments.group_means + np.einsum("ijk,ik->ij", z, moments.departures)
    return JointStructure(moments.within, moments.between, names, z, estimates)


class Moments:
    """Unbiased estimates of S and A, where the outcomes' weights may differ.

    Two outcomes of one row have the covariance S over the geometric mean of their weights.
    """

    def __init__(self, ratios: Floats, weights: Floats, level: Codes, group: Codes) -> None:
        x, size, outcomes = np.where(weights > 0, ratios, 0.0), len(group), ratios.shape[1]

        def sums(codes: Codes, columns: Floats) -> Floats:
            return np.column_stack([np.bincount(codes, column, size) for column in columns.T])

        self.volume, totals = sums(level, weights), sums(level, weights * x)
        means, group_volume = _over(totals, self.volume), sums(group, self.volume)[group]
        self.group_means = _over(sums(group, totals)[group], group_volume)
        self.departures = np.where(self.volume > 0, means - self.group_means, 0.0)
        shares, residuals = _over(self.volume, group_volume), np.sqrt(weights) * (x - means[level])
        own_shares = _over(weights, self.volume[level])

        self.within, between = np.zeros((2, outcomes, outcomes))
        self.overlap = np.ones((size, outcomes, outcomes))  # 1 where two outcomes have the same weights
        for j, k in np.ndindex(outcomes, outcomes):
            both, mass = weights[:, j] * weights[:, k], np.sqrt(self.volume[:, j] * self.volume[:, k])
            overlap = _over(np.bincount(level, np.sqrt(both), size).astype(float), mass)
            freedom = (both > 0) @ (1 - own_shares[:, j] - own_shares[:, k]) + overlap @ overlap
            # What each level's variance adds to the expected sum of products, its part in the group's mean allowed for.
            part = mass * (1 - shares[:, j] - shares[:, k])
            part += np.bincount(group, mass)[group] * shares[:, j] * shares[:, k]
            has_spread = part.sum() > 1e-9 * mass.sum()
            if j == k and not (freedom > 0.5 and has_spread):
                raise ExportError(
                    "estimating the covariances takes, for every outcome, two or more levels in a group, and more "
                    "than one row in some level"
                )
            self.within[j, k] = residuals[:, j] @ residuals[:, k] / freedom if freedom > 1e-9 else 0.0
            products = mass @ (self.departures[:, j] * self.departures[:, k])
            chance = self.within[j, k] * (part @ _over(overlap, mass))
            between[j, k] = (products - chance) / part.sum() if has_spread else 0.0
            if j != k:
                self.overlap[:, j, k] = overlap

        # As one variance is held at 0, so is each of A's, in units that no outcome's own scale can sway.
        scale = np.sqrt(np.diag(self.within) + np.diag(between).clip(0) * self.volume.mean(axis=0))
        self._scale = np.where(scale > 0, scale, 1.0)
        units = np.outer(self._scale, self._scale)
        variances, directions = np.linalg.eigh(between / units)
        self.between = (directions * variances.clip(0)) @ directions.T * units

    def z(self, exposure: Floats) -> Floats:
        """A matrix for each level, from its exposure to each outcome, which may be 0."""
        root = np.sqrt(exposure)
        rows, columns = root[:, :, None], root[:, None, :]
        units = np.outer(self._scale, self._scale)
        total = (rows * self.between * columns + self.within * self.overlap) / units
        return np.asarray((self.between * columns) @ (np.linalg.pinv(total, 1e-12, hermitian=True) / units) * columns)


def _over(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0))
