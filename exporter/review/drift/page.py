"""Drift as charts, on a page of its own or as part of an impact's."""

from os import PathLike
from typing import Any

import numpy as np

from exporter.analysis.books import Data, book_name
from exporter.review.drift.results import Drift, Mix
from exporter.review.drift.variables import OTHER
from exporter.review.listings import plan_title, share_text
from exporter.review.pages import write_page
from exporter.review.pages.drawing import EARLIER, MODEL, Chart, drawing, in_percent, name_ticks
from rating_engine.plan.plans import Plan

FEWEST_CHARTS, MOST_CHARTS = 4, 12


def write_drift(path: str | PathLike[str], plan: Plan, drift: Drift, book: Data, later: Data) -> None:
    facts = {"Plan": plan_title(plan), "Earlier book": book_name(book), "Later book": book_name(later)}
    write_page(path, "exporter.review.drift", "drift.html", plan=plan, sources=facts, **drift_values(drift))


def drift_values(drift: Drift) -> dict[str, Any]:
    """What `pages/templates/drift_sections.html` shows."""
    count = int(np.clip(sum(each.has_moved for each in drift.mix), FEWEST_CHARTS, MOST_CHARTS))
    drawn = [each for each in drift.mix if len(each.levels) > 1][: count + count % 2]
    figures = {"Policies": f"{drift.policies.earlier:,} → {drift.policies.later:,}"}
    figures |= {name.capitalize(): f"{share_text(was)} → {share_text(now)}" for name, was, now in drift.rates()}
    return {"drift": drift, "drift_figures": figures, "mix_charts": list(map(_mix_chart, drawn))}


def _mix_chart(mix: Mix) -> Chart:
    chart = Chart(f"{mix.label}: {mix.shift}" + " shift" * (mix.has_moved or mix.shift == "small"))
    shares = mix.shares()
    if shares[-1][0] == OTHER and len(shares) > 2 and min(shares[-1][1:]) > 0.5:  # it would flatten the rest
        chart.note = "All other levels: {:.1%} earlier, {:.1%} later.".format(*shares.pop()[1:])
    names, earlier, later = zip(*shares, strict=True)
    with drawing(chart, 2.5) as axes:
        places = np.arange(len(names))
        axes.bar(places - 0.2, earlier, 0.4, color=EARLIER, label="Earlier")
        axes.bar(places + 0.2, later, 0.4, color=MODEL, label="Later")
        name_ticks(axes, names)
        in_percent(axes.yaxis)
        axes.set_ylabel(f"Share of {mix.items.rpartition('.')[2] or 'policies'}")
    return chart
