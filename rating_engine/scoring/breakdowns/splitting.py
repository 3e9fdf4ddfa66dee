"""Reprices mixtures of two policies, and of two versions, to give each difference its share of the change."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rating_engine.breakdown import RATES, TOGETHER, Breakdown
from rating_engine.errors import RatingError
from rating_engine.plan.expressions.analysis import Output
from rating_engine.plan.schema import Input
from rating_engine.scoring.breakdowns.differences import Difference, Differences, Record, joined
from rating_engine.scoring.breakdowns.shapley import Coalitions, shares
from rating_engine.scoring.numbers import Reals, Words

MAX_PARTS = 100  # past this, an item's differences are one part, and then a list's
MAX_VALUES = 200_000_000  # in all the mixed policies that one breakdown prices
_VALUES_AT_ONCE = 2_000_000
_DIGITS = 12  # of an output that is not an amount


class Side(NamedTuple):
    """A policy, and the version that prices it."""

    policy: Record
    inputs: Sequence[Input]
    output: Output
    price: Callable[[pa.Table], Reals]  # an amount in its units, and NaN for a policy without a price
    value: Decimal
    version: str


def chosen_output(outputs: Sequence[Output], name: str | None) -> Output:
    """Without a name, `premium` or else the last figure for the whole policy."""
    figures = {one.name: one for one in outputs if not one.each and one.type in ("amount", "number", "integer")}
    name = name or ("premium" if "premium" in figures else next(reversed(figures), "premium"))
    if name not in figures:
        others = f"; it has {', '.join(figures)}" if figures else ""
        raise RatingError(f"the plan has no output {name[:100]!r} that is one figure for the whole policy{others}")
    return figures[name]


class _UnpricedError(Exception):
    def __init__(self, coalition: Coalitions) -> None:
        self.coalition = coalition


class _Mixer:
    """Its players are groups of differences, by their columns in the mixes."""

    def __init__(self, old: Side, new: Side, pause: Callable[[], None]) -> None:
        self._pause = pause
        self._sides = (old,) if old.price == new.price else (old, new)
        inputs = joined(old.inputs, new.inputs) if self._sides[1:] else new.inputs
        self._differences = Differences(inputs, old.policy, new.policy)
        rates = [Difference(RATES, f"{old.version} → {new.version}", ())] if self._sides[1:] else []
        self.found = [*self._differences.found, *rates]
        self.places = _places(old, new)
        self.players, self._priced = _grouped(self.found), 0

    def _prices(self, coalitions: Coalitions) -> Reals:
        self._priced += len(coalitions) * self._differences.values_per_policy
        if self._priced > MAX_VALUES:
            raise RatingError(f"the breakdown would reprice more than {MAX_VALUES:,} values; compare fewer changes")
        owners = np.zeros(1 + len(self.found), np.int64)
        for player, columns in enumerate(self.players.values()):
            owners[columns] = player
        prices, step = np.empty(len(coalitions)), max(1, _VALUES_AT_ONCE // self._differences.values_per_policy)
        for start in range(0, len(coalitions), step):
            self._pause()
            mixes = np.ascontiguousarray(coalitions[start : start + step][:, owners])
            mixes[:, 0] = False
            for is_new, side in enumerate(self._sides):
                rows = np.flatnonzero(mixes[:, -1] == is_new) if self._sides[1:] else np.arange(len(mixes))
                scale = 10.0 ** (self.places - (side.output.places if side.output.type == "amount" else 0))
                prices[start + rows] = np.rint(side.price(self._differences.book(side.inputs, mixes[rows])) * scale)
        return np.where(abs(prices) < 2**52, prices, math.nan)

    def game(self, coalitions: Coalitions) -> Words:
        prices = self._prices(coalitions)
        if len(unpriced := coalitions[np.isnan(prices)]):
            raise _UnpricedError(unpriced[unpriced.sum(axis=1).argmin()])
        return prices.astype(np.int64)

    def join(self, unpriced: Coalitions) -> None:
        """Makes one player of a change that leaves a policy without a price, and those that give it one again."""
        culprits = self._fewest(unpriced, np.zeros_like(unpriced), is_priced=False)
        menders = self._fewest(np.ones_like(unpriced), culprits, is_priced=True) & ~culprits
        if not (culprits.any() and menders.any()):
            raise RatingError("the premium is too large, or cannot be worked out again, so it has no breakdown")
        names = list(self.players)
        together = [names[at] for at in sorted((culprits.argmax(), *np.flatnonzero(menders)))]
        self.players[TOGETHER.join(together)] = [column for name in together for column in self.players.pop(name)]

    def _fewest(self, members: Coalitions, kept: Coalitions, is_priced: bool) -> Coalitions:
        """Drops players, other than those kept, for as long as the policy stays priced or stays unpriced."""
        while len(spare := np.flatnonzero(members & ~kept)):
            singly = members & ~np.eye(len(members), dtype=bool)[spare]
            if not len(spare := spare[np.isnan(self._prices(singly)) != is_priced]):
                break
            in_turn = members & ~np.logical_or.accumulate(np.eye(len(members), dtype=bool)[spare])
            members = in_turn[np.flatnonzero(np.isnan(self._prices(in_turn)) != is_priced)[-1]]
        return members


def _places(old: Side, new: Side) -> int:
    if "number" not in (old.output.type, new.output.type):
        return max(side.output.places if side.output.type == "amount" else 0 for side in (old, new))
    return min(_DIGITS - 1 - max(abs(old.value), abs(new.value)).adjusted(), 300)


def _grouped(found: list[Difference]) -> dict[str, list[int]]:
    depth = max((len(one.within) for one in found), default=0)
    while True:
        players: dict[str, list[int]] = {}
        for column, one in enumerate(found, 1):
            players.setdefault((*one.within, one.path)[min(depth, len(one.within))], []).append(column)
        if len(players) <= MAX_PARTS or not depth:
            return players
        depth -= 1


def split(old: Side, new: Side, pause: Callable[[], None]) -> Breakdown:
    mixer = _Mixer(old, new, pause)

    def amount(units: int) -> Decimal:
        return Decimal(f"{units}e{-mixer.places}")

    def change(columns: list[int]) -> str:
        changes = [mixer.found[column - 1].change for column in columns]
        return "; ".join(changes) if len(changes) <= 3 else f"{len(changes):,} changes"

    # Rounded just as the mixed policies' prices are.
    start, end = (
        round(float(side.value) * 10.0**mixer.places) if side.output.type == "number" else _units(side, mixer.places)
        for side in (old, new)
    )
    units, error = list[int](), None
    while mixer.players and not units:
        try:
            units, error = shares(mixer.game, len(mixer.players))
        except _UnpricedError as unpriced:
            mixer.join(unpriced.coalition)
    if start + sum(units) != end:
        raise RatingError("the two policies differ in a way that cannot be put down to their inputs")
    parts = dict(sorted(zip(mixer.players, units, strict=True), key=lambda part: -abs(part[1])))
    return Breakdown(
        new.output.name,
        amount(end),
        amount(start),
        {path: amount(part) for path, part in parts.items()},
        {path: change(mixer.players[path]) for path in parts},
        None if error is None else amount(math.ceil(error)),
    )


def _units(side: Side, places: int) -> int:
    return round(Fraction(side.value) * Fraction(10) ** places)
