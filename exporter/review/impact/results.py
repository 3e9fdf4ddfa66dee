"""What a change of plan does to a book, as data and as text."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from exporter.review.impact.drivers import Driver
from exporter.review.listings import Listing

MONEY = ",.2f"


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


@dataclass(frozen=True)
class Impact:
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

    def to_dict(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in vars(self).items()}

    def text(self, most: int = 25) -> str:
        """`most` limits the levels shown for each segment, to those with the most policies."""
        overall = self.overall
        money = MONEY if abs(overall.old) >= 10 * overall.policies else ",.4f"
        change = "" if overall.change is None else f" ({overall.change:+z.2%})"
        parts = [
            f"{self.output}: {overall.old:{money}} → {overall.new:{money}}{change} on the {overall.policies:,} of "
            f"{self.policies:,} policies that both plans price",
            f"By band of change\n{self._groups([band for band in self.bands if band.policies], money)}",
        ]
        for name, groups in self.segments.items():
            largest = set(sorted(groups, key=lambda group: -group.policies)[:most])
            note = f"and {len(groups) - most:,} smaller" if len(groups) > most else ""
            parts.append(f"By {name}\n{self._groups([group for group in groups if group in largest], money, note)}")
        if self.drivers:
            base = abs(overall.old) or float("nan")
            rows = [(d.name, d.change, d.change / base, d.moved / base) for d in self.drivers]
            formats = {"Change": f"+z{money}", "Of total": "+z.2%", "Up or down": ".2%"}
            note = f"Estimated from a sample of {self.sampled:,} policies." if self.sampled < overall.policies else ""
            parts.append(f"What drove it\n{Listing(['', *formats], rows, formats, note)}")
        for title, movers in (("Largest increases", self.increases), ("Largest decreases", self.decreases)):
            formats = {"Row": "d", "Old": money, "New": money, "Change": "+.2%"}
            if movers:
                listing = Listing(["Row", "Id", "Old", "New", "Change"], movers, formats)
                parts.append(f"{title}\n{listing.without_empty_columns()}")
        for side, other, only in (("old", "new", self.only_old), ("new", "old", self.only_new)):
            if only.policies:
                listing = Listing(["Row", "Id", "Price", "Cause"], only.examples, {"Row": "d", "Price": money})
                parts.append(
                    f"Priced only by the {side} plan: {only.policies:,} policies worth {only.total:{money}}. "
                    f"The {other} plan declines {only.declined:,} and refuses {only.policies - only.declined:,}.\n"
                    f"{listing.without_empty_columns()}"
                )
        return "\n\n".join(parts + [f"Priced by neither plan: {self.neither:,} policies"] * bool(self.neither))

    def _groups(self, groups: list[Group], money: str, note: str = "") -> Listing:
        formats = {"Policies": ",", "Share": ".1%", "Old": money, "New": money, "Change": "+z.2%"}
        rows = [(g.name, g.policies, g.policies / self.overall.policies, g.old, g.new, g.change) for g in groups]
        return Listing(["", *formats], rows, formats, note)

    def __str__(self) -> str:
        return self.text()


def _plain(value: Any) -> Any:
    if isinstance(value, Group):
        return {**value._asdict(), "change": value.change}
    if isinstance(value, Mover | Example | Driver):
        return value._asdict()
    if isinstance(value, OneSided | dict):
        return {name: _plain(item) for name, item in (value if isinstance(value, dict) else vars(value)).items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value
