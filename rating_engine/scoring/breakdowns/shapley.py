"""Shapley values of a game in whole units: exact for a few players, and sampled for more."""

from functools import cache
from math import factorial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rating_engine.scoring.numbers import Words

MOST_EXACT = 12
_SAMPLED_POLICIES, _FEWEST_PAIRS = 2_000, 16

Coalitions = NDArray[np.bool_]  # a row for each, with a column for each player


class Shares(NamedTuple):
    units: list[int]  # they add up to the value of all the players, less that of none
    error: float | None


def coalitions_of(players: int) -> Coalitions:
    """Those whose values `shares` needs."""
    return (_all_coalitions if players <= MOST_EXACT else _orders)(players)[0]


def shares(values: Words, players: int) -> Shares:
    return (_exact if players <= MOST_EXACT else _sampled)(values, players)


@cache
def _all_coalitions(players: int) -> tuple[Coalitions, Words]:
    """In order of size, with the row at which each size starts."""
    members = np.arange(2**players)[:, None] >> np.arange(players) & 1
    order = np.argsort(sizes := members.sum(axis=1), kind="stable")
    return members[order].astype(bool), np.searchsorted(sizes[order], np.arange(players + 1))


def _exact(values: Words, players: int) -> Shares:
    coalitions, starts = _all_coalitions(players)
    values = values - values[0]  # under 2**53, and no size has more than 924 coalitions, so the sums fit
    totals = np.add.reduceat(values, starts).tolist()
    with_player = np.add.reduceat(coalitions.T * values, starts, axis=1).tolist()
    # Of all the orders, how many have a player join a given coalition of this size.
    orders = [factorial(size) * factorial(players - size - 1) for size in range(players)]
    gains = [
        sum(orders[size] * (own[size + 1] - (totals[size] - own[size])) for size in range(players))
        for own in with_player
    ]
    return Shares(_rounded(gains, factorial(players)), None)


@cache
def _orders(players: int) -> tuple[Coalitions, Words, Words]:
    """Random orders, each followed by its reverse.

    Gives the distinct coalitions along them, which of those each order passes through, and each player's place in each.
    """
    pairs = max(_FEWEST_PAIRS, _SAMPLED_POLICIES // (2 * players))
    chance = np.random.RandomState(0)  # unlike a Generator's, its numbers are the same in every release
    forwards = np.array([chance.permutation(players) for _ in range(pairs)])
    places = np.stack((forwards, players - 1 - forwards), axis=1).reshape(-1, players)
    along, numbers = (places[:, None] < np.arange(players + 1)[:, None]).reshape(-1, players), dict[bytes, int]()
    passed = np.array([numbers.setdefault(members.tobytes(), len(numbers)) for members in along])
    return along[np.unique(passed, return_index=True)[1]], passed.reshape(-1, players + 1), places


def _sampled(values: Words, players: int) -> Shares:
    _, passed, places = _orders(players)
    gains = np.take_along_axis(np.diff(values[passed]), places, axis=1)
    means = gains.reshape(-1, 2, players).mean(axis=1)
    error = 3 * means.std(axis=0, ddof=1).max() / len(means) ** 0.5
    return Shares(_rounded(gains.sum(axis=0).tolist(), len(gains)), float(error))


def _rounded(numerators: list[int], denominator: int) -> list[int]:
    """Rounded down, with the units left over given to the largest remainders."""
    units = [one // denominator for one in numerators]
    by_remainder = sorted(range(len(units)), key=lambda at: -(numerators[at] % denominator))
    for at in by_remainder[: sum(numerators) // denominator - sum(units)]:
        units[at] += 1
    return units
