"""An impact's figures as tables and sentences, for the terminal and the page."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from exporter.analysis.limits import LimitCost
from exporter.review.impact.records import BaseMove, Figures, Group, LossRatio, Mover
from exporter.review.listings import Listing, capitalized, counted, share_text
from exporter.review.ranges import into_ranges
from exporter.review.segments import rest_pooled

MOST_LEVELS = 25
NOTABLE = 0.0005  # a share of the old total that still shows as a tenth of a point
MUCH = 0.2  # a share of the total that is worth a warning if limits hold it
OTHER, HELD, FIXED = "Other changes to the plan", "Held by caps and minimums", "Fees and other fixed amounts"
REASONS = {
    OTHER: "the other changes to the plan",
    HELD: "caps and minimums, which keep prices from following",
    FIXED: "fees and other amounts that do not rest on it",
}


class Impact(Figures):
    @property
    def money(self) -> str:
        """The format of an amount. A frequency needs more places."""
        return ",.2f" if abs(self.overall.old) >= 10 * self.overall.policies else ",.4f"

    def text(self, most: int = MOST_LEVELS) -> str:
        """A segment of over `most` levels is shown in ranges, or with its smallest levels together."""
        overall, money, ratios = self.overall, self.money, self.loss_ratios
        change = "" if overall.change is None else f" ({overall.change:+z.2%})"
        which = "both the book and the plan price" if self.premium else "both plans price"
        heading = (
            f"{self.output}: {overall.old:{money}} → {overall.new:{money}}{change} on the {overall.policies:,} of "
            f"{self.policies:,} policies that {which}"
        )
        parts = [
            "\n".join([heading, *self.loss_findings(), *self.limit_findings(money), *self.column_remarks()]),
            f"By band of change\n{self.group_listing(self.bands, ratios and ratios.bands, money)}",
        ]
        parts += [f"By {name}\n{self.group_listing(*self.gathered(name, most), money)}" for name in self.segments]
        if self.drivers:
            parts.append(f"What drove it\n{self.driver_listing(money)}")
        if steps := self.base_steps():
            listing = Listing(["", "Of total"], steps, {"Of total": "+z.2%"})
            parts.append(f"From the rates to the total\n{listing}")
        if self.limits and (self.limits.old or self.limits.new):
            parts.append(f"Caps and minimums\n{self.limit_listing(money)}")
        for title, movers in (("Largest increases", self.increases), ("Largest decreases", self.decreases)):
            if movers:
                parts.append(f"{title}\n{self.mover_listing(movers)}")
        for sentence, only in zip(self.one_sided(money), (self.only_old, self.only_new), strict=True):
            if only.policies:
                listing = Listing(["Row", "Id", "Price", "Cause"], only.examples, {"Row": "d", "Price": money})
                parts.append(f"{sentence}\n{listing.without_empty_columns()}")
        return "\n\n".join(filter(None, (*parts, self.in_neither(), self.drift.text() if self.drift else "")))

    def __str__(self) -> str:
        return self.text()

    def gathered(self, segment: str, most: int = MOST_LEVELS) -> tuple[list[Group], list[LossRatio] | None]:
        """A segment's groups and their loss ratios, in few enough rows to read."""
        groups, ratios = self.segments[segment], self.loss_ratios
        losses = [ratio.losses for ratio in ratios.segments[segment]] if ratios else [0.0] * len(groups)
        groups, losses = _gathered(groups, losses, most)
        return groups, list(map(LossRatio.of, groups, losses)) if ratios else None

    def group_listing(self, groups: Sequence[Group], ratios: Sequence[LossRatio] | None, money: str) -> Listing:
        formats = {"Policies": ",", "Share": ".1%", "Old": money, "New": money, "Change": "+z.2%"}
        formats |= {"Old loss ratio": ".1%", "New loss ratio": ".1%"} if ratios else {}
        own_ratios = [(ratio.old, ratio.new) for ratio in ratios] if ratios else [()] * len(groups)
        rows = [
            (g.name, g.policies, g.policies / self.overall.policies, g.old, g.new, g.change, *ratio)
            for g, ratio in zip(groups, own_ratios, strict=True)
            if g.policies
        ]
        return Listing(["", *formats], rows, formats)

    def driver_listing(self, money: str) -> Listing:
        base = abs(self.overall.old) or float("nan")
        rows = [(d.name, d.change, d.change / base, d.moved / base) for d in self.drivers]
        formats = {"Change": f"+z{money}", "Of total": "+z.2%", "Up or down": ".2%"}
        note = '"Up or down" counts a decrease as an increase, so it shows how much premium changes hands.'
        note += f" Estimated from a sample of {self.sampled:,} policies." * (self.sampled < self.overall.policies)
        return Listing(["", *formats], rows, formats, note)

    def mover_listing(self, movers: list[Mover]) -> Listing:
        formats = {"Row": "d", "Old": self.money, "New": self.money, "Change": "+.2%"}
        return Listing(["Row", "Id", "Old", "New", "Change"], movers, formats).without_empty_columns()

    def limit_rows(self) -> list[tuple[str, LimitCost, float]]:
        """Each limit after its plan, and with that plan's total. The costliest come first, the old beside the new."""
        assert self.limits
        rows = [("old", cost, self.overall.old) for cost in self.limits.old]
        rows += [("new", cost, self.overall.new) for cost in self.limits.new]
        sizes = Counter[tuple[str, str]]()
        for _, cost, _ in rows:
            sizes[cost.limit.part, cost.limit.kind] += round(abs(cost.cost))
        return sorted(rows, key=lambda row: (-sizes[(key := (row[1].limit.part, row[1].limit.kind))], key))

    def limit_listing(self, money: str) -> Listing:
        rows = [
            (
                cost.limit.name + (f", for each of {cost.limit.each}" if cost.limit.each else ""),
                side,
                cost.policies,
                share_text(cost.policies / max(self.overall.policies, 1)),
                *_known_cost(cost, total),
                cost.unpriced or None,
            )
            for side, cost, total in self.limit_rows()
        ]
        formats = {"Policies": ",", "Share": "", "Adds": f"+z{money}", "Of total": "+z.2%", "Not costed": ","}
        hit = {row[0] for row in rows if row[2]}
        notes = ["Each is costed by repricing without it alone."] * bool(hit)
        notes += ["A policy that has no price without it is not costed."] * any(row[-1] for row in rows)
        if idle := dict.fromkeys(row[0] for row in rows if row[0] not in hit):
            notes.append(f"No policy hits: {'; '.join(idle)}.")
        rows = [row for row in rows if row[0] in hit]
        return Listing(["", "Plan", *formats], rows, formats, " ".join(notes)).without_empty_columns()

    def base_steps(self) -> list[tuple[str, float]]:
        """From the move in the rates to the change in the total, where the two differ."""
        if not self.limits or (change := self.overall.change) is None:
            return []
        if move := self.limits.base_move:
            first = "Base rates, together" if len(move.moves) > 1 else capitalized(move.moves[0].name), move.base
            gaps = {OTHER: move.other, HELD: move.limits, FIXED: move.fixed}
        else:
            first = "Before caps and minimums", self.limits.unlimited.change or 0.0
            gaps = {HELD: change - first[1]}
        steps = [step for step in gaps.items() if abs(step[1]) >= NOTABLE]
        return [first, *steps, (f"Change in {self.output}", change)] if steps else []

    def limit_findings(self, money: str) -> list[str]:
        if not (limits := self.limits) or not self.overall.policies:
            return []
        found, overall = [], self.overall
        if steps := self.base_steps():
            found.append(_why_it_differs(steps, limits.base_move, bool(self.premium)))
        hit = sorted((c for c in limits.new if c.policies and c.limit.on_price), key=lambda cost: -abs(cost.cost))
        for cost in hit[:3]:
            share = f", with {share_text(cost.total / overall.new)} of the total" if overall.new > 0 else ""
            effect = f" It {'adds' if cost.cost > 0 else 'gives up'} {abs(cost.cost):{money}}." if cost.cost else ""
            found.append(
                f"Under the new plan, the {cost.limit.name} is hit by {counted(cost.policies)} "
                f"({share_text(cost.policies / overall.policies)}){share}.{effect}"
            )
        if not limits.base_move and limits.held_new.total > MUCH * overall.new > 0:
            found.append("What a cap or minimum holds does not follow the base rate, so the rest must move by more.")
        return found

    def loss_findings(self) -> list[str]:
        if not self.loss_ratios or None in (overall := self.loss_ratios.overall):
            return []
        return [f"The loss ratio goes from {overall.old:.1%} to {overall.new:.1%}."]

    def column_remarks(self) -> list[str]:
        """What became of the cells of premiums and losses that are not plain amounts."""
        found, money = [], self.money
        for name, tally in self.unusable.items():
            total = f", adding up to {tally.total:{money}}" if tally.total else ""
            found.append(f"Not compared: {counted(tally.policies)} whose premium ({self.premium}) is {name}{total}.")
        if losses := self.loss_ratios:
            if losses.blank:
                found.append(f"Counted as no loss: {counted(losses.blank)} whose loss ({losses.column}) is blank.")
            if (own := losses.negative).policies:
                which = f"{counted(own.policies)} whose loss ({losses.column}) is negative"
                found.append(f"Counted: {which}, adding up to {own.total:{money}}.")
            if (own := losses.left_out).policies:
                which = f"{counted(own.policies)} not compared"
                found.append(f"Not in the loss ratios: {own.total:{money}} of losses, on {which}.")
        return found

    def one_sided(self, money: str) -> list[str]:
        """A sentence on the policies with only an old price, and one on those with only a new price."""
        found = []
        for side, other, only in (("old", "new", self.only_old), ("new", "old", self.only_new)):
            by = "in the book" if self.premium and side == "old" else f"by the {side} plan"
            why = f"The {other} plan declines {only.declined:,} and refuses {only.policies - only.declined:,}."
            why = "Their premium in the book is blank, zero or negative." if self.premium and side == "new" else why
            found.append(f"Priced only {by}: {counted(only.policies)} worth {only.total:{money}}. {why}")
        return found

    def in_neither(self) -> str:
        title = "Priced neither in the book nor by the plan" if self.premium else "Priced by neither plan"
        return f"{title}: {counted(self.neither)}" if self.neither else ""


def _gathered(groups: list[Group], losses: list[float], most: int) -> tuple[list[Group], list[float]]:
    """Many numbers go into ranges, and the smallest of many other levels into one."""
    if len(groups) <= most:
        return groups, losses
    figures = np.array([(*group[1:], loss) for group, loss in zip(groups, losses, strict=True)])
    texts = pl.Series([group.name for group in groups])
    numbers = texts.cast(pl.Float64, strict=False).to_numpy()
    is_number = np.isfinite(numbers)
    if (~is_number).sum() <= 1 and not texts.str.contains("^0[0-9]").any():  # a leading zero marks a code
        names, index = into_ranges(numbers[is_number], figures[is_number, 0], 12)
        places = np.full(len(groups), len(names))
        places[is_number] = index
        names += texts.filter(pl.Series(~is_number)).to_list()
    else:
        largest, places = rest_pooled(figures[:, 0], most - 1)
        names = [*texts.gather(largest), f"({len(groups) - len(largest):,} smaller)"]
    sums = np.array([np.bincount(places, column, len(names)) for column in figures.T]).T.tolist()
    kept = [(name, row) for name, row in zip(names, sums, strict=True) if row[0]]
    return [Group(name, int(row[0]), row[1], row[2]) for name, row in kept], [row[3] for _, row in kept]


def _why_it_differs(steps: list[tuple[str, float]], move: BaseMove | None, one_plan: bool) -> str:
    (_, first), *gaps, (_, last) = steps
    if not move:
        whose = "the new plan's" if one_plan else "either plan's"
        return f"The total moves by {last:+z.1%}. Without {whose} caps and minimums it would move by {first:+z.1%}."
    subject = f"The {move.moves[0].name} moves"
    if len(move.moves) > 1:
        subject = f"Together, the base rates ({', '.join(f'{m.name} {m.change:+.1%}' for m in move.moves)}) move"
    if round(first, 3) == round(last, 3):
        return f"{subject} by {first:+.1%}, and so does the total."
    chief, *rest = (f"{REASONS[name]} ({x * 100:+.1f} points)" for name, x in sorted(gaps, key=lambda x: -abs(x[1])))
    lesser = f" The rest is from {', and '.join(rest)}." if rest else ""
    return f"{subject} by {first:+.1%}, but the total by {last:+z.1%}. The main reason is {chief}.{lesser}"


def _known_cost(cost: LimitCost, total: float) -> tuple[float | None, float | None]:
    if cost.policies and cost.unpriced == cost.policies:
        return None, None
    return cost.cost, cost.cost / abs(total) if total else None
