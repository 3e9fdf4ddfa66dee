"""The zones of a rounded table whose many levels were clustered, so that exhibits need not repeat every level."""

import re
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from exporter.analysis.cells import Tabulated
from exporter.analysis.variables import short_name
from exporter.review.listings import Listing
from exporter.review.manual.rate_pages import NO_RATE
from exporter.review.manual.sheets import Sheet, figures
from rating_engine.plan.plans import Plan

Zones = dict[Decimal | None, int]  # by relativity, from 1 for the lowest
LEAST_LEVELS, MOST_NAMED = 20, 3


def zones_in(table: Tabulated, plan: Plan) -> Zones:
    """Empty unless the table is by one variable that was clustered, and is much shorter by zone."""
    variable, *others = table.factor.variables
    if others or table.factor.terms or variable.missing or len(variable.levels) < LEAST_LEVELS:
        return {}
    clustered = (change.description.partition(" into ")[0] for change in plan.history if change.operation == "cluster")
    values = np.unique(table.values[~np.isnan(table.values)]).tolist()
    if 2 * len(values) > len(variable.levels) or short_name(variable) not in re.findall(r"\w+", " ".join(clustered)):
        return {}
    return {value: zone for zone, value in enumerate(figures(values), 1)}


def zone_sheets(sheet: Sheet, zones: Zones) -> Iterator[Sheet]:
    """A table's sheet as a relativity for each zone, and a zone for each level. A program still reads one table."""
    (key, column), title = sheet.listing.headings, f"{sheet.title} zones"
    rates = Listing(["Zone", column], sorted({(zones[rate], rate) for _, rate in sheet.listing.rows if rate in zones}))
    yield sheet._replace(listing=rates, note=f"{sheet.note} The zone of each {key} is in “{title}”.")
    levels = Listing([key, "Zone"], [(level, zones.get(rate, NO_RATE)) for level, rate in sheet.listing.rows])
    yield Sheet(title, f"The zone of each {key}. Its {column} is in {sheet.title}.", levels)


def by_zone(rows: Iterable[tuple[str, Hashable, str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    """Each row is a zone, what else must be alike, a level and its cells. Gives a label and the cells of each group."""
    groups: dict[tuple[str, Hashable], list[tuple[str, Any]]] = {}
    for zone, alike, level, cells in rows:
        groups.setdefault((zone, alike), []).append((level, cells))
    for (zone, _), group in sorted(groups.items(), key=lambda found: (len(found[0][0]), found[0][0])):
        levels, members = zip(*group, strict=True)
        yield f"{zone}: {f'{len(levels):,} levels' if levels[MOST_NAMED:] else ', '.join(levels)}", list(members)


def zone_label(zones: Zones, relativity: Any) -> str:
    return f"Zone {zones[relativity]}" if relativity in zones else "No zone"
