"""A variable's whole relativity in each level, and the zones or groups of levels that share one."""

from dataclasses import replace

import numpy as np
import polars as pl

from exporter.analysis.plans import PlanOrPath
from exporter.analysis.terms import PlacedTerm, find_term, require_log_link
from exporter.errors import ExportError


def whole_term(plan: PlanOrPath, name: str, purpose: str) -> tuple[PlacedTerm, list[str]]:
    """A table of one variable, and the names of the terms that were added to it.

    Credibility against a mapping of groups leaves two terms that list the same variable, neither of them the whole.
    """
    placed = find_term(plan, name)
    require_log_link(placed.model, purpose)
    term, (axis, *others) = placed.term, placed.term.axes
    if others or not placed.is_table:
        raise ExportError(f"{purpose} needs the levels or bins of one variable, which term {placed.name!r} is not")
    parts = [each for each in placed.model.terms if each.credibility and [one.of for one in each.axes] == [axis.of]]
    lists = [one.levels for each in parts for one in each.axes if one.levels and one.size == len(one.levels.values) + 1]
    if term not in parts or not axis.levels or not 1 < len(parts) == len(lists):
        return placed, []
    levels = tuple(dict.fromkeys(level for each in lists for level in each.values))
    cells = {}
    for part, own in zip(parts, lists, strict=True):
        places = {level: at for at, level in enumerate(own.values)}
        cells[part.name] = [*(places.get(level, -1) for level in levels), -1]  # the last is for unseen levels
    whole = placed.with_coefficients(
        np.sum([np.array(part.coefficients)[cells[part.name]] for part in parts], axis=0),
        axes=(axis.replace(levels=axis.levels.replace(values=levels)),),
        credibility=np.array(term.credibility)[cells[term.name]].tolist(),
    )
    return replace(placed, term=whole), [part.name for part in parts if part.name != term.name]


def zones(plan: PlanOrPath, term: str) -> pl.DataFrame:
    """Each `level` with its `zone` and `relativity`. Levels with one relativity are one zone, and 1 is the lowest."""
    return zones_of(whole_term(plan, term, "a list of zones")[0])


def zones_of(placed: PlacedTerm) -> pl.DataFrame:
    relativity = pl.Series("relativity", np.exp(placed.effects), nan_to_null=True)
    zone = relativity.rank("dense").cast(pl.Int64)
    return pl.DataFrame({"level": placed.labels(), "zone": zone, "relativity": relativity})
