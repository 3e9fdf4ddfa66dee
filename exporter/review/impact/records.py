"""What a change of plan does to a book, as data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.limits import LimitCost
from exporter.review.drift.results import Drift
from exporter.review.impact.base_rates import Move
from exporter.review.impact.drivers import Driver
from exporter.review.listings import plain


class Group(NamedTuple):
    """Policies that both plans price, and their totals under each."""

    name: str
    policies: int
    old: float
    new: float

    @property
    def change(self) -> float | None:
        return (self.new - self.old) / abs(self.old) if self.old else None


class Mover(NamedTuple):
    """`row` counts policies from 1. `change` is None for a rise from nothing."""

    row: int
    id: str
    old: float
    new: float
    change: float | None


class Example(NamedTuple):
    row: int
    id: str
    price: float
    cause: str


@dataclass
class OneSided:
    """Policies that one plan prices and the other declines or refuses, with the first few."""

    policies: int
    declined: int
    total: float
    examples: list[Example]


@dataclass
class Tally:
    policies: int = 0
    total: float = 0.0

    def add(self, amounts: Floats) -> None:
        self.policies += len(amounts)
        self.total += float(np.nansum(amounts))


class LossRatio(NamedTuple):
    """A group's losses, and their ratio to its old total and to its new one; None where a total is not above 0."""

    name: str
    losses: float
    old: float | None
    new: float | None

    @classmethod
    def of(cls, group: Group, losses: float) -> "LossRatio":
        return cls(group.name, losses, *(losses / total if total > 0 else None for total in (group.old, group.new)))


class LossRatios(NamedTuple):
    """`bands` and `segments` are in the order of the impact's own."""

    column: str
    overall: LossRatio
    bands: list[LossRatio]
    segments: dict[str, list[LossRatio]]
    blank: int  # counted as no loss
    negative: Tally  # counted
    left_out: Tally  # on policies that are not compared


class BaseMove(NamedTuple):
    """From the move in the base rates to the change in the total. The four shares of the old total add up to it."""

    moves: list[Move]
    base: float
    other: float  # every other change to the plan
    limits: float  # premium that caps and minimums keep from following the base rates
    fixed: float  # fees, and whatever else does not rest on the base rates


class Limits(NamedTuple):
    """Each plan's caps and minimums, and the policies that hit any that is on the price."""

    old: list[LimitCost]
    new: list[LimitCost]
    held_old: Tally
    held_new: Tally
    unlimited: Group  # the totals with all of those lifted
    base_move: BaseMove | None


@dataclass(frozen=True)
class Figures:
    output: str
    policies: int
    overall: Group
    bands: list[Group]
    segments: dict[str, list[Group]]
    increases: list[Mover]
    decreases: list[Mover]
    drivers: list[Driver]
    sampled: int  # the policies on which the drivers were measured
    only_old: OneSided
    only_new: OneSided
    neither: int
    invalid: int  # the policies that either plan refuses
    causes: dict[str, dict[str, int]]  # why the old plan, and the new, give policies no price
    premium: str | None  # the column that stands in for an old plan
    unusable: dict[str, Tally]  # its blank, zero and negative cells
    loss_ratios: LossRatios | None
    limits: Limits | None
    drift: Drift | None
    remarks: list[str]  # on how the book was read

    def to_dict(self) -> dict[str, Any]:
        return dict(plain(self))
