"""An impact as one page for a committee. It shows single policies only if they are identified."""

from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from exporter.analysis.books import Data, book_name
from exporter.analysis.plans import listed
from exporter.review.drift.page import drift_values
from exporter.review.impact import charts
from exporter.review.impact.comparison import Comparison
from exporter.review.impact.results import Impact
from exporter.review.impact.totals import Spread
from exporter.review.listings import Listing, counted, plan_title, share_text
from exporter.review.pages import write_page
from exporter.review.pages.drawing import Chart

MOST_DRIVERS, MOST_LIMITS = 10, 10
FEW = 0.001  # the share of policies under which a band's loss ratio would only stretch the chart


class Section(NamedTuple):
    title: str
    remarks: list[str]
    charts: list[Chart]
    listings: dict[str, Listing]  # by heading, which may be blank


def write_impact(path: str | PathLike[str], result: Impact, comparison: Comparison, book: Data, later: Data) -> None:
    assert comparison.spread
    old, new, overall = comparison.old, comparison.new, result.overall
    money = ",.0f" if abs(overall.old) >= 100_000 else result.money
    sources = {
        "Old": plan_title(old) if old else f"the column {result.premium}",
        "New": plan_title(new),
        "Book": f"{book_name(book)}, {counted(result.policies)}",
        "Totals": result.output + (f", weighted by {comparison.exposure}" if comparison.exposure else ""),
    }
    if result.loss_ratios:
        sources["Losses"] = f"the column {result.loss_ratios.column}, as it stands, over those totals"
    if result.drift:
        sources["Later book"] = book_name(later)
    sections = []
    if overall.policies:
        sections = [
            *_why(result, money),
            _spread(result, comparison.spread, money),
            *(_segment(result, name, money) for name in result.segments),
            _limits(result, money),
        ]
    if comparison.id and (result.increases or result.decreases):
        movers = {"Increases": result.increases, "Decreases": result.decreases}
        listings = {title: result.mover_listing(own) for title, own in movers.items() if own}
        sections.append(Section("Largest changes", [], [], listings))
    values: dict[str, Any] = drift_values(result.drift) if result.drift else {"drift": None}
    write_page(
        path,
        "exporter.review.impact",
        "impact.html",
        plan=new,
        sources=sources,
        figures=_figures(result, money),
        findings=[*_rebalancings(result, comparison), *_findings(result, comparison.spread, money)],
        sections=sections + _left_out(result, money),
        **values,
    )


def _figures(result: Impact, money: str) -> dict[str, str]:
    overall = result.overall
    figures = {
        "Change": "none" if overall.change is None else f"{overall.change:+z.2%}",
        "Old total": f"{overall.old:{money}}",
        "New total": f"{overall.new:{money}}",
        "Policies compared": f"{overall.policies:,}",
    }
    if result.loss_ratios and None not in (ratio := result.loss_ratios.overall):
        figures["Loss ratio"] = f"{ratio.old:.1%} → {ratio.new:.1%}"
    if result.limits and result.limits.held_new.policies:
        figures["At a cap or minimum"] = share_text(result.limits.held_new.policies / overall.policies)
    return figures


def _findings(result: Impact, spread: Spread, money: str) -> list[str]:
    if not (total := result.overall.policies):
        return ["No policy has both an old price and a new one, so there is nothing to compare."]
    counts, middle = [band.policies for band in result.bands], len(result.bands) // 2
    down, same, up = (share_text(n / total) for n in (sum(counts[:middle]), counts[middle], sum(counts[middle + 1 :])))
    who = f"{up} of policies go up, {down} go down and {same} do not change."
    if counts[middle] < total:
        who += f" Nine in ten move by between {spread.quantile_text(0.05)} and {spread.quantile_text(0.95)}."
        ends = [f"{b.name}: {counted(b.policies)}." for b in (result.bands[-1], result.bands[0]) if b.policies]
        who = " ".join([who, *map(str.capitalize, ends)])
    found = [*result.limit_findings(money), who, *result.loss_findings()]
    if left := result.policies - total:
        found.append(f"Not compared: {counted(left)} ({share_text(left / result.policies)}).")
        if (lost := result.only_old).policies:
            found[-1] += f" The new plan gives no price to {lost.policies:,} that had one, worth {lost.total:{money}}."
    if result.drift and (moved := [each.label for each in result.drift.mix if each.has_moved]):
        found.append(f"The later business has shifted in {listed(moved, 4)}, so the change on it may differ.")
    return found


def _why(result: Impact, money: str) -> list[Section]:
    drawn, listings = [], {}
    if steps := result.base_steps():
        drawn.append(charts.bridge_chart("From the rates to the total", steps))
        if result.limits and result.limits.base_move:
            drawn[0].note = "The first bar is what the total would gain or lose if all of it followed the base rate."
    if result.drivers and (base := abs(result.overall.old)):
        steps = [(driver.name, driver.change / base) for driver in result.drivers]
        if len(steps) > MOST_DRIVERS:
            rest = steps[MOST_DRIVERS - 1 :]
            steps[MOST_DRIVERS - 1 :] = [(f"{len(rest)} others", sum(share for _, share in rest))]
        steps.append((f"Change in {result.output}", result.overall.change or 0.0))
        drawn.append(charts.bridge_chart("What each change to the plan adds", steps))
        drawn[-1].note = "Each is measured after caps, minimums and fees, making the changes one at a time."
        listings["Each change to the plan"] = result.driver_listing(money)
    return [Section("What drove it", [], drawn, listings)] if drawn else []


def _rebalancings(result: Impact, comparison: Comparison) -> list[str]:
    """What the plan's history says of its base rate, where there is no old one to compare it with."""
    if result.limits and result.limits.base_move:
        return []
    earlier = comparison.old.history if comparison.old else ()
    changes = [each for each in comparison.new.history if each.operation == "rebalance" and each not in earlier]
    return [f"From the new plan's history: {change.description}" for change in changes[-1:]]


def _spread(result: Impact, spread: Spread, money: str) -> Section:
    drawn, ratios, remarks = [charts.band_chart(result.bands)], result.loss_ratios, []
    if result.bands[len(result.bands) // 2].policies < result.overall.policies:
        drawn.append(charts.spread_chart(spread, result.overall.change, len(result.bands)))
        if np.isfinite([spread.lowest, spread.highest]).all():
            remarks.append(
                f"The median change is {spread.quantile_text(0.5)}. The lowest is {spread.lowest:+z.1%} and the "
                f"highest {spread.highest:+z.1%}."
            )
    if ratios:
        least = FEW * result.overall.policies
        held = [ratio for ratio, band in zip(ratios.bands, result.bands, strict=True) if band.policies > least]
        note = "A change that follows risk draws the bands towards the line. A band of few policies is mostly chance."
        drawn.append(charts.ratio_chart("Loss ratio in each band of change", held, ratios.overall, note))
    return Section(
        "Spread of changes", remarks, drawn, {"": result.group_listing(result.bands, ratios and ratios.bands, money)}
    )


def _segment(result: Impact, name: str, money: str) -> Section:
    (groups, own), ratios = result.gathered(name), result.loss_ratios
    drawn = [charts.change_chart(f"Change by {name}", groups, result.overall.change)]
    if ratios and own:
        drawn.append(charts.ratio_chart(f"Loss ratio by {name}", own, ratios.overall))
    return Section(f"By {name}", [], drawn, {"": result.group_listing(groups, own, money)})


def _limits(result: Impact, money: str) -> Section:
    limits = result.limits
    assert limits
    if not (limits.old or limits.new):
        return Section("Caps and minimums", [f"No cap or minimum bears on {result.output}."], [], {})
    overall, remarks = result.overall, []
    for side, held, total, free in (
        ("new", limits.held_new, overall.new, limits.unlimited.new),
        ("old", limits.held_old, overall.old, limits.unlimited.old),
    ):
        if held.policies:
            remarks.append(
                f"Under the {side} plan, a cap or minimum on the price is hit by {counted(held.policies)} "
                f"({share_text(held.policies / overall.policies)}). With all of them lifted, the total of "
                f"{total:{money}} would be {free:{money}}."
            )
    hit = [row for row in result.limit_rows() if row[1].policies][:MOST_LIMITS]
    drawn = charts.limit_charts(hit, overall.policies) if hit else []
    return Section("Caps and minimums", remarks, drawn, {"": result.limit_listing(money)})


def _left_out(result: Impact, money: str) -> list[Section]:
    sides = zip(result.one_sided(money), (result.only_old, result.only_new), strict=True)
    remarks = [
        *(sentence for sentence, only in sides if only.policies),
        *[f"{result.in_neither()}."] * bool(result.neither),
    ]
    remarks += [*result.column_remarks(), *result.remarks]
    rows = [(cause, side, count) for side in ("new", "old") for cause, count in result.causes[side].items()]
    listings = {"": Listing(["Cause", "Plan", "Policies"], rows, {"Policies": ","})} if rows else {}
    return [Section("Notes on the data", remarks, [], listings)] if remarks else []
