"""Reprices mixtures of two policies, and of two versions, to give each difference its share of the change."""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from rating_engine.breakdown import RATES, TOGETHER, Breakdown
from rating_engine.errors import RatingError
from rating_engine.plan.expressions.analysis import Output
from rating_engine.plan.schema import Input
from rating_engine.scoring.breakdowns.differences import SAME, Difference, Differences, Mixes, Pair, Record, joined
from rating_engine.scoring.breakdowns.shapley import MOST_EXACT, Coalitions, coalitions_of, shares
from rating_engine.scoring.numbers import Reals, Words

MAX_PARTS = 100  # past this, an item's differences are one part, and then a list's
MAX_VALUES = 200_000_000  # in all the mixed policies that one breakdown prices
_VALUES_AT_ONCE = 1_000_000
_DIGITS = 12  # of an output that is not an amount

T = TypeVar("T")
# Work that yields the mixes that it needs priced and is sent their prices, so that many can share one book.
Asking = Generator[Mixes, Reals, T]


class Rates(NamedTuple):
    """The version that prices one side."""

    inputs: Sequence[Input]
    output: Output
    price: Callable[[pa.Table], Reals]  # an amount in its units, and NaN for a policy without a price
    version: str


class Side(NamedTuple):
    policy: Record
    value: Decimal


def chosen_output(outputs: Sequence[Output], name: str | None) -> Output:
    """Without a name, `premium` or else the last figure for the whole policy."""
    figures = {one.name: one for one in outputs if not one.each and one.type in ("amount", "number", "integer")}
    name = name or ("premium" if "premium" in figures else next(reversed(figures), "premium"))
    if name not in figures:
        others = f"; it has {', '.join(figures)}" if figures else ""
        raise RatingError(f"the plan has no output {name[:100]!r} that is one figure for the whole policy{others}")
    return figures[name]


class _Comparison:
    """One pair of policies. Its players are groups of differences, by their columns in the mixes."""

    def __init__(self, versions: Sequence[Rates], pair: Pair, values: tuple[Decimal, Decimal]) -> None:
        self._outputs, self._values, self._size = (versions[0].output, versions[-1].output), values, pair.size
        rates = [Difference(RATES, " → ".join(one.version for one in versions), ())] if versions[1:] else []
        self._found = [*pair.found, *rates]
        self._places = _places(self._outputs, values)
        self._players, self._priced = _grouped(self._found), 0
        # Once every coalition has been priced: a column of each player, and the prices by a bit for each.
        self._known: tuple[list[int], Reals] | None = None

    def _prices(self, coalitions: Coalitions) -> Asking[Reals]:
        owners = np.zeros(1 + len(self._found), np.int64)
        for player, columns in enumerate(self._players.values()):
            owners[columns] = player
        if self._known:
            return self._known[1][_bits(coalitions[:, owners[self._known[0]]])]
        self._priced += len(coalitions) * self._size
        if self._priced > MAX_VALUES:
            raise RatingError(f"the breakdown would reprice more than {MAX_VALUES:,} values; compare fewer changes")
        old, new = (10.0 ** (self._places - (one.places if one.type == "amount" else 0)) for one in self._outputs)
        prices, step = np.empty(len(coalitions)), max(1, _VALUES_AT_ONCE // max(1, self._size))
        for start in range(0, len(coalitions), step):
            mixes = coalitions[start : start + step][:, owners]
            scale = new if old == new else np.where(mixes[:, -1], new, old)
            prices[start : start + step] = np.rint((yield mixes) * scale)
        return np.where(abs(prices) < 2**52, prices, math.nan)

    def _join(self, unpriced: Coalitions) -> Asking[None]:
        """Makes one player of a change that leaves a policy without a price, and those that give it one again."""
        culprits = yield from self._fewest(unpriced, np.zeros_like(unpriced), is_priced=False)
        menders = (yield from self._fewest(np.ones_like(unpriced), culprits, is_priced=True)) & ~culprits
        if not (culprits.any() and menders.any()):
            raise RatingError("the premium is too large, or cannot be worked out again, so it has no breakdown")
        names = list(self._players)
        together = [names[at] for at in sorted((culprits.argmax(), *np.flatnonzero(menders)))]
        self._players[TOGETHER.join(together)] = [column for name in together for column in self._players.pop(name)]

    def _fewest(self, members: Coalitions, kept: Coalitions, is_priced: bool) -> Asking[Coalitions]:
        """Drops players, other than those kept, for as long as the policy stays priced or stays unpriced."""
        while len(spare := np.flatnonzero(members & ~kept)):
            singly = yield from self._prices(members & ~np.eye(len(members), dtype=bool)[spare])
            if not len(spare := spare[np.isnan(singly) != is_priced]):
                break
            in_turn = members & ~np.logical_or.accumulate(np.eye(len(members), dtype=bool)[spare])
            members = in_turn[np.flatnonzero(np.isnan((yield from self._prices(in_turn))) != is_priced)[-1]]
        return members

    def _shares(self) -> Asking[tuple[list[int], float | None]]:
        while count := len(self._players):
            prices = yield from self._prices(coalitions := coalitions_of(count))
            if not len(unpriced := coalitions[np.isnan(prices)]):
                return shares(prices.astype(np.int64), count)
            if count <= MOST_EXACT and not self._known:
                self._known = [columns[0] for columns in self._players.values()], prices[np.argsort(_bits(coalitions))]
            yield from self._join(unpriced[unpriced.sum(axis=1).argmin()])
        return [], None

    def split(self) -> Asking[Breakdown]:
        units, error = yield from self._shares()
        start, end = map(self._units, self._outputs, self._values)
        if start + sum(units) != end:
            raise RatingError("the two policies differ in a way that cannot be put down to their inputs")
        parts = dict(sorted(zip(self._players, units, strict=True), key=lambda part: -abs(part[1])))
        return Breakdown(
            self._outputs[1].name,
            self._amount(end),
            self._amount(start),
            {path: self._amount(part) for path, part in parts.items()},
            {path: self._change(self._players[path]) for path in parts},
            None if error is None else self._amount(math.ceil(error)),
        )

    def _units(self, output: Output, value: Decimal) -> int:
        """Rounded just as the mixed policies' prices are."""
        if output.type == "number":
            return round(float(value) * 10.0**self._places)
        return round(Fraction(value) * Fraction(10) ** self._places)

    def _amount(self, units: int) -> Decimal:
        return Decimal(f"{units}e{-self._places}")

    def _change(self, columns: list[int]) -> str:
        changes = [self._found[column - 1].change for column in columns]
        return "; ".join(changes) if len(changes) <= 3 else f"{len(changes):,} changes"


def _bits(coalitions: Coalitions) -> Words:
    return coalitions @ (1 << np.arange(coalitions.shape[1]))


def _places(outputs: Sequence[Output], values: Sequence[Decimal]) -> int:
    if all(output.type != "number" for output in outputs):
        return max(output.places if output.type == "amount" else 0 for output in outputs)
    return min(_DIGITS - 1 - max(value.copy_abs() for value in values).adjusted(), 300)


def _grouped(found: list[Difference]) -> dict[str, list[int]]:
    depth = max((len(one.within) for one in found), default=0)
    while True:
        players: dict[str, list[int]] = {}
        for column, one in enumerate(found, 1):
            players.setdefault((*one.within, one.path)[min(depth, len(one.within))], []).append(column)
        if len(players) <= MAX_PARTS or not depth:
            return players
        depth -= 1


def split(
    versions: Sequence[Rates], pairs: Sequence[tuple[Side, Side]], pause: Callable[[], None]
) -> list[Breakdown | RatingError]:
    """A breakdown from each old side to its new one. `versions` are the old and the new, or one for both."""
    inputs = joined(versions[0].inputs, versions[1].inputs) if versions[1:] else versions[0].inputs
    differences = Differences(inputs, ((old.policy, new.policy) for old, new in pairs))
    works = [
        _Comparison(versions, pair, (old.value, new.value)).split()
        for pair, (old, new) in zip(differences.pairs, pairs, strict=True)
    ]
    results: dict[int, Breakdown | RatingError] = {}
    ready = deque[tuple[int, Reals | None]]((number, None) for number in range(len(works)))
    while ready:
        asked, size = dict[int, Mixes](), 0
        while ready and size < _VALUES_AT_ONCE:
            number, prices = ready.popleft()
            try:
                asked[number] = next(works[number]) if prices is None else works[number].send(prices)
                size += len(asked[number]) * differences.pairs[number].size
            except StopIteration as finished:
                results[number] = finished.value
            except RatingError as error:
                results[number] = error
        if asked:
            pause()
            ready.extendleft(zip(asked, _priced(versions, differences, asked), strict=True))
    return [results[number] for number in range(len(works))]


def _priced(versions: Sequence[Rates], differences: Differences, asked: dict[int, Mixes]) -> list[Reals]:
    """The prices of several pairs' mixes, from one book for each version."""
    counts = list(map(len, asked.values()))
    pairs, ends = np.repeat(list(asked), counts), np.cumsum(counts)
    mixes = np.zeros((ends[-1], max(own.shape[1] for own in asked.values())), bool)
    for own, end in zip(asked.values(), ends, strict=True):
        mixes[end - len(own) : end, SAME + 1 : own.shape[1]] = own[:, SAME + 1 :]
    prices = np.empty(len(mixes))
    for is_new, version in enumerate(versions):
        # The change of rates is a pair's last difference.
        rows = np.concatenate([own[:, -1] for own in asked.values()]) == is_new if versions[1:] else slice(None)
        prices[rows] = version.price(differences.book(version.inputs, mixes[rows], pairs[rows]))
    return np.split(prices, ends[:-1])
