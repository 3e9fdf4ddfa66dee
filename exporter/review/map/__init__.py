"""A territory drawn as a map of points, in one HTML file."""

from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from exporter.analysis.geography.areas import find_areas
from exporter.analysis.geography.coordinates import Coordinates
from exporter.analysis.plans import PlanOrPath, listed
from exporter.analysis.zones import whole_term, zones_of
from exporter.errors import ExportError
from exporter.review.listings import Listing
from exporter.review.map.charts import MOST_ZONES, credibility_map, relativity_map, zone_map
from exporter.review.pages import write_page

EXTREMES = 10
OPERATIONS = (
    "credibility",
    "joint credibility",
    "iterate territory",
    "cluster",
    "loss ratio",
    "group",
    "override",
    "cap",
)


def territory_map(plan: PlanOrPath, term: str, coordinates: Coordinates | Any, path: str | PathLike[str]) -> None:
    """Draws each level of a term at its coordinates, coloured by its relativity or zone, and by its credibility."""
    placed, parts = whole_term(plan, term, "a map")
    plan, axis, variable = placed.analysis.plan, placed.term.axes[0], placed.variables[0]
    if not axis.levels:
        raise ExportError(f"a map needs a term with a level for each area, and {placed.name!r} has bins")
    levels = axis.levels.values
    source = coordinates if isinstance(coordinates, Coordinates) else Coordinates(coordinates)
    points = source.points(variable, levels)
    areas = zones_of(placed).with_columns(z=pl.Series(placed.term.credibility or [None] * axis.size, dtype=pl.Float64))
    areas = areas.head(len(levels)).with_columns(point=find_areas(points.codes, levels)).drop_nulls("relativity")
    drawn, absent = areas.filter(pl.col("point") >= 0), areas.filter(pl.col("point") < 0)
    if drawn.is_empty():
        raise ExportError(f"{points.name} has none of the levels of {placed.name}, such as {listed(list(levels), 3)}")

    at, relativities = drawn["point"].to_numpy(), drawn["relativity"].to_numpy()
    count = areas["zone"].n_unique()
    is_zoned = count <= MOST_ZONES and 2 * count <= len(areas)
    charts = [
        zone_map(points, at, drawn["zone"].to_numpy(), relativities)
        if is_zoned
        else relativity_map(points, at, relativities)
    ]
    if placed.term.credibility:
        charts.append(credibility_map(points, at, drawn["z"].to_numpy()))
    measures = {
        "Areas drawn": f"{len(drawn):,}",
        **({"Zones": str(count)} if is_zoned else {}),
        **{
            f"{name} relativity": f"{np.quantile(relativities, q):.3f}"
            for name, q in (("Lowest", 0), ("Median", 0.5), ("Highest", 1))
        },
    }
    if borrowed := (drawn["z"] == 0).sum():
        measures["Areas with a Z of 0"] = f"{borrowed:,}"
    write_page(
        path,
        __name__,
        "map.html",
        plan=plan,
        name=" with ".join([placed.name, *parts]),
        variable=variable,
        figures=measures,
        charts=charts,
        doubts=points.doubts(),
        absent=listed(absent["level"].to_list()) if len(absent) else "",
        listings=_zone_listing(areas, variable) if is_zoned else _extremes(areas, variable),
        history=[c for c in plan.history if c.operation in OPERATIONS and variable in c.description],
    )


def _zone_listing(areas: pl.DataFrame, variable: str) -> dict[str, Listing]:
    groups = areas.group_by("zone").agg(pl.first("relativity"), "level").sort("zone").iter_rows()
    rows = [(zone, relativity, len(levels), listed(levels, 10)) for zone, relativity, levels in groups]
    return {
        "Zones": Listing(
            ["Zone", "Relativity", "Areas", f"Levels of {variable}"], rows, {"Relativity": ".4f", "Areas": ","}
        )
    }


def _extremes(areas: pl.DataFrame, variable: str) -> dict[str, Listing]:
    ranked = areas.sort("relativity", maintain_order=True).select("level", "relativity", "z")
    return {
        title: Listing(
            [f"Level of {variable}", "Relativity", "Z"], rows.head(EXTREMES).rows(), {"Relativity": ".4f", "Z": ".3f"}
        ).without_empty_columns()
        for title, rows in (("Highest relativities", ranked.reverse()), ("Lowest relativities", ranked))
    }
