"""How the business has drifted, as data and as text."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from exporter.analysis.plans import listed
from exporter.review.listings import Listing, plain, share_text


class Count(NamedTuple):
    """Policies, or items of a list, in the earlier book and in the later."""

    name: str
    earlier: int
    later: int


class Mix(NamedTuple):
    """`stability` is the population stability index, and `shift` its size in words. `items` is any list counted."""

    name: str
    items: str
    levels: list[Count]
    stability: float | None
    shift: str

    @property
    def has_moved(self) -> bool:
        return self.shift in ("moderate", "large")

    @property
    def label(self) -> str:
        return self.name if not self.items or f"{self.items}." in self.name else f"{self.name} of {self.items}"

    def shares(self) -> list[tuple[str, float, float]]:
        earlier, later = (max(sum(counts), 1) for counts in list(zip(*self.levels, strict=True))[1:])
        return [(level.name, level.earlier / earlier, level.later / later) for level in self.levels]

    def moved_most(self) -> tuple[str, float, float]:
        """A level and its two shares. Of two that moved alike, it is the one that grew."""
        return max(self.shares(), key=lambda x: (round(abs(x[2] - x[1]), 12), x[2] > x[1]))


@dataclass(frozen=True)
class Drift:
    output: str
    policies: Count
    averages: tuple[float | None, float | None]  # of the output, over the policies that have a price
    statuses: list[Count]
    extrapolated: Count  # the policies with any extrapolation
    mix: list[Mix]  # the largest shift first
    refusals: list[Count]
    rules: list[Count]
    extrapolations: list[Count]
    fallbacks: list[Count]  # and defaults
    remarks: list[str]

    def to_dict(self) -> dict[str, Any]:
        return dict(plain(self))

    def rates(self) -> list[tuple[str, float, float]]:
        """The shares of policies that are refused, declined, referred and extrapolated."""
        counts = [*(each for each in reversed(self.statuses) if each.name != "priced"), self.extrapolated]
        return [(count.name.replace("invalid", "refused"), *self._shares(count)) for count in counts]

    def _shares(self, count: Count) -> tuple[float, float]:
        return count.earlier / self.policies.earlier, count.later / self.policies.later

    def findings(self) -> list[str]:
        (earlier, later), found = self.averages, []
        if earlier and later is not None:
            money = ",.2f" if abs(earlier) >= 10 else ",.4f"
            found.append(
                f"At the same rates, the average {self.output} goes from {earlier:{money}} to {later:{money}} "
                f"({(later - earlier) / abs(earlier):+z.1%})."
            )
        moved = [each.label for each in self.mix if each.has_moved]
        found.append(
            f"The mix has shifted in {listed(moved, 6)}." if moved else "No variable's mix has clearly shifted."
        )
        causes = {"refused": self.refusals, "extrapolated": self.extrapolations}
        for name, was, now in self.rates():
            if now or was:
                chief = f" The commonest cause is {causes[name][0].name}." if now and name in causes else ""
                found.append(
                    f"{name.capitalize()}: {share_text(was)} of policies before, {share_text(now)} later.{chief}"
                )
        return found

    def mix_listing(self) -> Listing:
        rows = [(each.label, each.stability, each.shift, *each.moved_most()) for each in self.mix]
        headings = ["Variable", "Stability index", "Shift", "Moved most", "Earlier", "Later"]
        return Listing(headings, rows, {"Stability index": ".3f", "Earlier": ".1%", "Later": ".1%"})

    def cause_listings(self) -> dict[str, Listing]:
        formats = {"Earlier": ",", "Earlier share": "", "Later": ",", "Later share": ""}
        sections = {
            "Refusals": self.refusals,
            "Declines and referrals": self.rules,
            "Extrapolations": self.extrapolations,
            "Defaults and fallbacks": self.fallbacks,
        }

        def row(count: Count) -> tuple[str, int, str, int, str]:
            earlier, later = map(share_text, self._shares(count))
            return count.name, count.earlier, earlier, count.later, later

        return {
            title: Listing(["Cause", *formats], list(map(row, own)), formats) for title, own in sections.items() if own
        }

    def text(self) -> str:
        heading = f"Drift from {self.policies.earlier:,} earlier policies to {self.policies.later:,} later ones"
        listings = ({"Mix": self.mix_listing()} if self.mix else {}) | self.cause_listings()
        return "\n\n".join(
            ["\n".join([heading, *self.findings()]), *(f"{title}\n{each}" for title, each in listings.items())]
        )

    def __str__(self) -> str:
        return self.text()
