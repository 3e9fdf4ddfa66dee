"""Levels clustered into a number of zones or groups, and what that costs on held-out data."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from os import PathLike

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.books import BookFile, Data
from exporter.analysis.families import Family
from exporter.analysis.geography.areas import NEAR, Areas
from exporter.analysis.geography.coordinates import Coordinates
from exporter.analysis.geography.neighbours import Neighbours
from exporter.analysis.plans import PlanOrPath
from exporter.analysis.terms import PlacedTerm, change_text
from exporter.analysis.zones import whole_term
from exporter.errors import ExportError
from exporter.shaping import partitions
from exporter.shaping.revision import revise, selected_terms, with_model, with_selections, with_term
from exporter.shaping.selections import other_terms_reader, volume_by_cell
from rating_engine.plan.plans import Plan

MOST_GROUPS = 500
TOKEN_WEIGHT = 1e-9  # of the book, shared by the levels without exposure, so that each still finds its nearest group


def cluster_levels(
    plan: PlanOrPath,
    term: str,
    groups: int | Iterable[int],
    data: Data,
    *,
    holdout: Data = None,
    actual: str | None = None,
    exposure: str | int | None = None,
    contiguous: Coordinates | Neighbours | None = None,
    ordered: bool = False,
) -> Plan:
    """Clusters a term's levels by their relativities, and gives each group the one that keeps its total on `data`.

    `holdout` is a book that the plan was not fitted to, with the column `actual`. The history gives its deviance, and
    of several numbers of `groups`, the one with the least is taken. Bins join only those next to them, and so do levels
    that are `ordered`, or `contiguous` on a map.
    """
    placed, parts = whole_term(plan, term, "clustering")
    plan, axis = placed.analysis.plan, placed.term.axes[0]
    counts = list(groups) if isinstance(groups, Iterable) else [groups]
    if not counts or not all(isinstance(count, Integral) and 1 <= count <= MOST_GROUPS for count in counts):
        raise ExportError(f"a number of groups is a whole number from 1 to {MOST_GROUPS}, and {groups!r} is not")
    counts = sorted(set(map(int, counts)))
    if (holdout is None) != (actual is None) or (holdout is None and len(counts) > 1):
        raise ExportError("to judge groups, give both a holdout and its column of actual claims or losses")
    if holdout is not None and _is_same(holdout, data):
        raise ExportError("the holdout is the data itself: give policies that the plan was not fitted to")
    if contiguous and (ordered or not axis.levels):
        raise ExportError("only levels that are not ordered can be kept together on a map")

    model = with_term(placed.model, placed.term)
    model = model.replace(terms=tuple(each for each in model.terms if each.name not in parts))
    placed = PlacedTerm(placed.analysis, model, placed.term, placed.kinds)
    volume = volume_by_cell(placed, data, exposure)
    areas = contiguous.areas(placed.variables[0], axis.levels.values) if contiguous and axis.levels else None
    candidates = _candidates(placed, volume, counts, areas, ordered or bool(axis.bins))

    if actual is None:
        effects, judgement = candidates[counts[0]], "The groups were not judged on a holdout."
    else:
        deviance, size = _holdout_deviance(placed, holdout, actual, exposure)
        scores = {count: deviance(each) for count, each in candidates.items()}
        effects = candidates[min(scores, key=scores.__getitem__)]
        level = np.log(np.average(np.exp(placed.coefficients), weights=volume))
        judgement = (
            f"Deviance on {size} held out: {', '.join(f'{score:,.2f} with {n}' for n, score in scores.items())} "
            f"groups; {deviance(placed.coefficients):,.2f} unclustered, and "
            f"{deviance(np.full(len(volume), level)):,.2f} with one relativity for all."
        )

    priced, doubts = ~placed.marked("blanks"), areas.doubts if areas else []
    moves = (effects - placed.coefficients)[priced & ~placed.marked("without_claims")]
    description = (
        f"Clustered {' with '.join([placed.name, *parts])} into {len(np.unique(effects[priced]))} "
        f"{f'zones, contiguous in {areas.name}' if areas else 'groups'}, with relativities from "
        f"{np.exp(effects[priced].min()):.4f} to {np.exp(effects[priced].max()):.4f}. The largest change is "
        f"{change_text(model, moves[np.abs(moves).argmax()])}. {' '.join([judgement, *doubts])}"
    )
    clustered = with_term(model, placed.with_coefficients(effects, without_claims=()))
    selected = {*selected_terms(plan, placed.model), placed.term.name} - set(parts)
    return revise(plan, with_model(plan, with_selections(clustered, selected)), "cluster", description)


def _is_same(holdout: Data, data: Data) -> bool:
    are_files = all(isinstance(each, str | PathLike | BookFile) for each in (holdout, data))
    return holdout is data or (are_files and holdout == data)


def _candidates(
    placed: PlacedTerm, volume: Floats, counts: Sequence[int], areas: Areas | None, ordered: bool
) -> dict[int, Floats]:
    """The term's coefficients for each number of groups."""
    axis, relativities = placed.term.axes[0], np.exp(placed.coefficients)
    priced = ~placed.marked("blanks")
    supported = priced & ~placed.marked("without_claims") & ~placed.marked("without_data") & (volume > 0)
    listed_levels = len(axis.levels.values) if axis.levels else axis.basis.size
    members = np.flatnonzero(priced[:listed_levels])
    if (distinct := len(np.unique(relativities[members[supported[members]]]))) < counts[0]:
        held = "one relativity for all its levels" if distinct == 1 else f"{distinct:,} different relativities"
        raise ExportError(f"{placed.name} has {held} with experience, too few for {counts[0]} groups")
    # A level without claims has a relativity of nearly 0, which must not earn it a group of its own.
    guides = np.where(placed.marked("without_claims"), relativities[supported].min(), relativities)
    weights = np.where(supported, volume / volume.sum(), TOKEN_WEIGHT / len(volume))
    counts = [count for count in counts if count <= distinct]
    if areas:
        pairs = _touching(areas, np.array(placed.labels(), object)[members].tolist(), guides[members], weights[members])
        found = partitions.adjoining(guides[members], weights[members], pairs, counts)
    else:
        if not ordered:
            members = members[np.argsort(guides[members], kind="stable")]
        elif placed.kinds[0] in ("integer", "number") and axis.levels:
            members = members[np.argsort([float(axis.levels.values[at]) for at in members])]
        found = partitions.in_order(guides[members], weights[members], counts)

    candidates, mass = {}, np.where(volume > 0, volume / volume.sum(), weights)
    for count, groups in found.items():
        # Unseen and missing values have no place in an order or on a map, and join the nearest in relativity.
        means = np.bincount(groups, (weights * guides)[members]) / np.bincount(groups, weights[members])
        group_of = np.abs(np.log(guides[:, None] / means)).argmin(axis=1)
        group_of[members] = groups
        totals, sizes = (np.bincount(group_of[priced], x[priced]) for x in (mass * relativities, mass))
        if (empty := np.bincount(group_of, supported) == 0).any():
            totals[empty] = (means * sizes)[empty]
        candidates[count] = np.where(priced, np.log(totals / sizes)[group_of], placed.coefficients)
    return candidates


def _touching(areas: Areas, levels: list[str], relativities: Floats, weights: Floats) -> list[tuple[int, int]]:
    """The pairs of levels that may join. An island may join the mainland's level that is nearest in relativity."""
    sites = areas.sites_of(levels)
    if weights[sites < 0].sum() > weights.sum() / 2:
        raise ExportError(f"{areas.name} has no place for most of the levels, such as {levels[sites.argmin()]}")
    placed = np.flatnonzero(sites >= 0)
    level_at = np.full(areas.site_count, -1)
    level_at[sites[placed]] = placed
    # An area that the term does not list goes with a neighbour that it does, so that it parts no zone.
    both_ways = np.concatenate([areas.pairs, areas.pairs[:, ::-1]])
    while len(edge := both_ways[(level_at[both_ways[:, 0]] < 0) & (level_at[both_ways[:, 1]] >= 0)]):
        level_at[edge[:, 0]] = level_at[edge[:, 1]]
    # Points that are far apart touch only where nothing nearer connects them.
    distances = sparse.coo_matrix((1 / areas.closeness, tuple(areas.pairs.T)), (areas.site_count, areas.site_count))
    bridges = np.column_stack(minimum_spanning_tree(distances).nonzero())
    pairs = level_at[np.concatenate([areas.pairs[areas.closeness >= NEAR], bridges])]
    pairs = np.concatenate([pairs[pairs.min(axis=1) >= 0], np.column_stack([placed, level_at[sites[placed]]])])
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(levels), len(levels)))
    part = connected_components(links, directed=False)[1]
    on_mainland = part == np.bincount(part, weights).argmax()
    mainland = np.flatnonzero(on_mainland)[np.argsort(relativities[on_mainland])]
    by_weight = np.flatnonzero(~on_mainland)[np.argsort(-weights[~on_mainland], kind="stable")]
    islands = by_weight[np.unique(part[by_weight], return_index=True)[1]]  # each one's largest level
    places = np.interp(relativities[islands], relativities[mainland], np.arange(len(mainland))).round().astype(int)
    return [
        (one, other) for one, other in np.concatenate([pairs, np.column_stack([islands, mainland[places]])]).tolist()
    ]


def _holdout_deviance(
    placed: PlacedTerm, holdout: Data, actual: str, exposure: str | int | None
) -> tuple[Callable[[Floats], float], str]:
    """The deviance for any coefficients of the term, and how many rows it is over."""
    experience, reader = other_terms_reader(placed, exposure)
    book = reader.book(holdout, [actual, experience.column])
    read = reader.read_exposed(book, experience.column)
    cells: Codes = placed.cells(read.positions)
    weights, totals = book.weights(experience.column)[read.rows], book.actuals(actual, read.rows)
    kept = ~np.append(placed.marked("blanks"), False)[cells]
    if read.refused > kept.sum() or not kept.any():
        read.complete()
        raise ExportError("the holdout has no row with exposure")
    cells, weights, totals, others = cells[kept], weights[kept], totals[kept], read.results[0][kept]

    def predicted(effects: Floats) -> Floats:
        return np.asarray(others * np.exp(np.append(effects, 0)[cells]))

    experience.expected(predicted(placed.coefficients), weights, totals)
    family = Family.of(placed.model)
    if (wrong := family.cannot_give(totals)).any():
        place = book.place(int(read.rows[kept][wrong.argmax()]))
        raise ExportError(f"the holdout's {actual!r}, {place}: the model's family cannot give {totals[wrong][0]:g}")

    def deviance(effects: Floats) -> float:
        expected = predicted(effects) * (weights if experience.per_unit else 1.0)
        return float(family.deviances(totals, expected, weights).sum())

    refused = f" (without {read.refused:,} that the plan refuses)" if read.refused else ""
    return deviance, f"{len(cells):,} rows{refused}"
