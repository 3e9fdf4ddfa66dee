"""What a parity check found."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rating_engine.errors import RatingError

WORST = 10


class ParityError(RatingError):
    """A comparison cannot be made as it was asked for."""


class Difference(NamedTuple):
    """`size` ranks it: the relative difference, or infinity where one side has no number."""

    size: float
    policy: str
    output: str
    expected: Any
    actual: Any
    tolerance: float | None


@dataclass
class Comparison:
    """One source of expected answers against one engine. Only the worst differences are kept."""

    title: str
    keep: int = WORST
    policies: int = 0
    values: int = 0  # the expected outputs that were compared; a status alone is not one
    mismatched: int = 0  # policies
    worst: list[Difference] = field(default_factory=list)

    def record(self, differences: Iterable[Difference]) -> None:
        self.worst = heapq.nlargest(self.keep, [*self.worst, *differences], key=lambda one: one.size)

    def lines(self) -> list[str]:
        if not self.policies:
            return [f"{self.title}: none to compare"]
        verdict = f"{self.mismatched:,} differ" if self.mismatched else "all agree"
        policies, values = "policy" if self.policies == 1 else "policies", "value" if self.values == 1 else "values"
        lines = [f"{self.title}: {self.policies:,} {policies}, {self.values:,} {values}, {verdict}"]
        for one in self.worst:
            allowed = f" (tolerance {one.tolerance:.3g})" if one.tolerance else ""
            lines.append(f"  {one.policy}: {one.output} is {one.actual}, expected {one.expected}{allowed}")
        return lines


@dataclass(frozen=True)
class Report:
    """True if parity holds. A check that compared no output at all has shown nothing, and does not pass."""

    comparisons: tuple[Comparison, ...]
    remarks: tuple[str, ...] = ()

    @property
    def mismatched(self) -> int:
        return sum(comparison.mismatched for comparison in self.comparisons)

    def __bool__(self) -> bool:
        return not self.mismatched and any(comparison.values for comparison in self.comparisons)

    def __str__(self) -> str:
        verdict = "Parity holds." if self else "Parity FAILED."
        if not self and not self.mismatched:
            verdict = "Parity FAILED: no policy had a price to compare."
        lines = [line for comparison in self.comparisons for line in comparison.lines()]
        return "\n".join([*self.remarks, *lines, verdict])
