"""Ways to part weighted relativities into a number of groups, losing as little as can be.

The loss is the Poisson deviance of the relativities from their group's mean. For small differences that is the weighted
variance of their logarithms.
"""

import heapq
import math
from collections.abc import Collection, Iterable

import numpy as np
from scipy.special import xlogy

from exporter.analysis.bases import Codes, Floats

MOST_RUNS = 1_500  # a longer sequence is first cut into this many runs, since the search is quadratic


def in_order(relativities: Floats, weights: Floats, counts: Collection[int]) -> dict[int, Codes]:
    """For each count, the best cut of a sequence into that many runs, by dynamic programming. Weights are above 0."""
    steps = np.abs(np.diff(np.log(relativities)))
    ends = np.flatnonzero(steps) + 1
    if len(ends) > (most := max(MOST_RUNS, 2 * max(counts))):
        # Half of the places where a group may end are evenly spaced in relativity, and half in rank.
        distance = np.cumsum(steps)
        even = np.searchsorted(distance, np.linspace(0, distance[-1], most // 2)[1:]) + 1
        ends = np.union1d(even, ends[np.linspace(0, len(ends) - 1, most // 2).astype(int)])
    ends = np.array([0, *ends, len(weights)])
    weight, total = (np.append(0, np.cumsum(np.add.reduceat(x, ends[:-1]))) for x in (weights, weights * relativities))
    weight, total = weight[:, None] - weight, total[:, None] - total
    with np.errstate(all="ignore"):
        gains = np.where(np.tri(len(ends), k=-1, dtype=bool), np.nan_to_num(xlogy(total, total / weight)), -np.inf)
    best, starts = np.append(0, np.full(len(ends) - 1, -np.inf)), []
    for _ in range(min(max(counts), len(ends) - 1)):
        starts.append((gains + best).argmax(axis=1))
        best = gains[np.arange(len(ends)), starts[-1]] + best[starts[-1]]
    found = {}
    for count in counts:
        cuts = [len(ends) - 1]
        for start in reversed(starts[:count]):
            cuts.append(start[cuts[-1]])
        found[count] = np.searchsorted(ends[cuts[-2:0:-1]], np.arange(len(weights)), side="right")
    return found


def adjoining(
    relativities: Floats, weights: Floats, pairs: Iterable[tuple[int, int]], counts: Collection[int]
) -> dict[int, Codes]:
    """For each count, groups made by joining the two that touch and lose least, in turn. The pairs connect them all."""
    size = len(weights)
    weight, total = weights.tolist(), (weights * relativities).tolist()
    touching: list[set[int]] = [set() for _ in range(size)]
    for one, other in pairs:
        if one != other:
            touching[one].add(other)
            touching[other].add(one)

    def loss(one: int, other: int) -> tuple[float, int, int]:
        mean = (total[one] + total[other]) / (weight[one] + weight[other])
        return sum(total[at] * math.log(total[at] / weight[at] / mean) for at in (one, other)), one, other

    queue = [loss(one, other) for one in range(size) for other in touching[one] if one < other]
    heapq.heapify(queue)
    joined_to, found = list(range(size)), {}
    for left in range(size, min(min(counts), size) - 1, -1):
        if left in counts or left == size:
            group = joined_to.copy()
            for at in reversed(range(len(group))):
                group[at] = group[group[at]]
            found[left] = np.unique(group[:size], return_inverse=True)[1]
        while queue and left > min(counts):
            _, one, other = heapq.heappop(queue)
            if joined_to[one] == one and joined_to[other] == other:
                new = joined_to[one] = joined_to[other] = len(joined_to)
                joined_to.append(new)
                weight.append(weight[one] + weight[other])
                total.append(total[one] + total[other])
                touching.append((touching[one] | touching[other]) - {one, other})
                touching[one] = touching[other] = set()
                for neighbour in touching[new]:
                    touching[neighbour] -= {one, other}
                    touching[neighbour].add(new)
                    heapq.heappush(queue, loss(neighbour, new))
                break
    return {count: found[min(count, size)] for count in counts}
