"""The values worth testing on each axis, table key and comparison, in order of importance."""

import ast
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from rating_engine.parity.boundary.sites import Site, TableUse, Threshold, switches
from rating_engine.parity.reference import Reference
from rating_engine.plan.schema import (
    Axis,
    Bins,
    BSpline,
    Check,
    Forest,
    Hinges,
    Input,
    Key,
    Levels,
    Model,
    Network,
    Polynomial,
    Term,
)
from rating_engine.plan.values import WILDCARD, Interval, read_ordinal

T = TypeVar("T")
UNSEEN = "~unseen"
CELLS_PER_CROSS_TERM = 400
PATHS_PER_FOREST = 200
FAR = 1e300  # a threshold this large only parts the missing values from all others
# For inputs of which the plan says nothing. The base policy takes the middle one.
USUAL_NUMBERS = [0.0, 0.25, 0.5, 1.0, 25.0, 730.0, 150_000.0]
USUAL_DATES = [
    read_ordinal(day, "date") for day in ("1960-02-29", "1990-06-15", "2027-01-01", "2027-07-31", "2028-02-29")
]


class Tier(IntEnum):
    ENDS = 0
    EDGES = 1
    INSIDES = 2
    CROSSES = 3


class Goal(NamedTuple):
    """A value for an expression to take: text, or else an ordinal. An edge is also tested on either side."""

    site: Site
    value: Any
    edge: bool = False


class ScenarioGroup(NamedTuple):
    """The scenarios that test one part of the plan, made lazily. A scenario is the goals to reach in one policy."""

    tier: Tier
    sites: list[Site]
    scenarios: Iterable[Sequence[Goal]]


def spread(items: Sequence[T]) -> Iterator[T]:
    """Every item, so ordered that any first few are a fair sample: the middle, the ends, then a seeded shuffle."""
    firsts = list(dict.fromkeys((len(items) // 2, 0, len(items) - 1))) if items else []
    yield from (items[index] for index in firsts)
    rest = [index for index in range(len(items)) if index not in firsts]
    random.Random(0).shuffle(rest)
    yield from (items[index] for index in rest)


def scenario_groups(reference: Reference) -> Iterator[ScenarioGroup]:
    for model in reference.plan.models:
        for term in model.terms:
            yield from _term_scenarios(reference, model, term)
        for other in model.feature_terms.values():
            yield from _feature_scenarios(reference, model, other)
        for check in model.checks:
            yield from _check_scenarios(reference, model, check)
    for switch in switches(reference.outline):
        if isinstance(switch, Threshold):
            yield ScenarioGroup(Tier.EDGES, [switch.difference], [[Goal(switch.difference, 0.0, edge=True)]])
        elif switch.keys:
            yield from _table_scenarios(switch)
    for name, declared in reference.outline.inputs.items():
        if declared.type != "list":
            levels = reference.analysis.levels.get(name.path, ())
            yield from _input_scenarios(Site(ast.Name(name.name), name.each), declared, levels)


def _level(text: str, kind: str) -> Any:
    return text if kind == "text" else read_ordinal(text, kind)


def _one_goal_each(tier: Tier, site: Site, values: Sequence[Any], *, edge: bool = False) -> ScenarioGroup:
    return ScenarioGroup(tier, [site], ([Goal(site, value, edge)] for value in spread(values)))


def _beyond(points: Sequence[float]) -> list[float]:
    """Near and far in both tails."""
    width = points[-1] - points[0] or 1.0
    return [end + sign * share * width for share in (0.125, 1.375) for end, sign in ((points[0], -1), (points[-1], 1))]


def _axis_values(axis: Axis, kind: str) -> tuple[list[Any], list[float], list[Any]]:
    """Values outside an axis, its edges, and enough values between them to pin every coefficient."""
    match axis.basis:
        case Levels(values=values):
            levels = [_level(value, kind) for value in values]
            return [UNSEEN if kind == "text" else max(levels, default=0) + 1], [], levels
        case Polynomial(degree=degree, center=center):
            return [], [], [center + step / 2 for step in range(-degree, degree + 1)]
        case Bins(edges=points) | Hinges(knots=points):
            edges, degree = list(points) or [1.0], 0
        case BSpline(knots=knots, degree=degree, domain=(low, high)):
            edges = sorted({knot for knot in knots if low <= knot <= high})
    shares = [(step + 0.5) / max(degree, 1) for step in range(max(degree, 1))]
    inside = [left + share * (right - left) for left, right in pairwise(edges) for share in shares]
    return _beyond(edges), edges, inside or edges


def _term_scenarios(reference: Reference, model: Model, term: Term) -> Iterator[ScenarioGroup]:
    sites = [Site(reference.outline.parse(axis.of), model.each, in_model=True) for axis in term.axes]
    grid = []
    for site, axis in zip(sites, term.axes, strict=True):
        outside, edges, inside = _axis_values(axis, reference.analysis.type_of(axis.of, model.each))
        yield _one_goal_each(Tier.INSIDES, site, inside)
        yield ScenarioGroup(Tier.ENDS, [site], [[Goal(site, value)] for value in (*outside, *inside[-1:])])
        yield _one_goal_each(Tier.ENDS, site, edges[:1] + edges[1:][-1:], edge=True)
        yield _one_goal_each(Tier.EDGES, site, edges[1:-1], edge=True)
        grid.append([Goal(site, value) for value in (*inside, *(outside if edges else ()))])
    if len(sites) > 1:
        yield ScenarioGroup(Tier.CROSSES, sites, _cells(grid))


def _feature_scenarios(reference: Reference, model: Model, term: Forest | Network) -> Iterator[ScenarioGroup]:
    sites = [Site(reference.outline.parse(feature.of), model.each, in_model=True) for feature in term.features]
    thresholds: list[set[float]] = [set() for _ in sites]
    for tree in term.trees if isinstance(term, Forest) else ():
        for index, threshold in zip(tree.features, tree.thresholds, strict=True):
            thresholds[index].add(threshold)
    values, listed = [], {site for site in sites if _is_listed(reference, site)}
    for site, feature, own in zip(sites, term.features, thresholds, strict=True):
        edges = sorted(edge for edge in own if abs(edge) < FAR and not feature.levels and site not in listed)
        if feature.levels:
            kind = reference.analysis.type_of(feature.of, model.each)
            outside, _, inside = _axis_values(Axis(of=feature.of, levels=Levels(values=feature.levels)), kind)
        elif edges:
            outside, inside = _beyond(edges), [(left + right) / 2 for left, right in pairwise(edges)]
        else:
            outside, inside = [], []
        yield _one_goal_each(Tier.ENDS, site, outside)
        yield _one_goal_each(Tier.EDGES, site, edges, edge=True)
        yield _one_goal_each(Tier.INSIDES, site, inside)
        values.append(inside)
    if isinstance(term, Forest):
        levels = [own if feature.levels else [] for feature, own in zip(term.features, values, strict=True)]
        paths = ([goal for goal in path if goal.site not in listed] for path in _paths(term, sites, levels))
        yield ScenarioGroup(Tier.EDGES, sites, paths)


def _is_listed(reference: Reference, site: Site) -> bool:
    """Whether it only takes the values in a table's rows, which the table's own scenarios try."""
    lookup = reference.outline.lookup(site.node, site.each, site.loop)
    return bool(lookup and not lookup.column.shares and all(key.match == "exact" for key in lookup.table.keys))


def _paths(forest: Forest, sites: list[Site], levels: list[list[Any]]) -> Iterator[list[Goal]]:
    """Random ways down the trees that end at a threshold: the base policy alone comes to few of the splits."""
    chance = random.Random(0)
    for tree in chance.choices(forest.trees, k=PATHS_PER_FOREST):
        node, goals = 0, list[Goal]()
        while node < len(tree.features):
            index, left = tree.features[node], chance.random() < 0.5
            if levels[index]:
                start = sum(tree.level_counts[:node])
                listed = set(tree.levels[start : sum(tree.level_counts[: node + 1])])
                side = [level for place, level in enumerate(levels[index]) if (place in listed) == left]
                goals += [Goal(sites[index], chance.choice(side))] if side else []
            elif abs(threshold := tree.thresholds[node]) < FAR:
                if chance.random() < 0.3:
                    goals.append(Goal(sites[index], threshold, edge=True))
                    break
                goals.append(Goal(sites[index], threshold if left else math.nextafter(threshold, math.inf)))
            node = (tree.left if left else tree.right)[node]
        yield goals


def _check_scenarios(reference: Reference, model: Model, check: Check) -> Iterator[ScenarioGroup]:
    site = Site(reference.outline.parse(check.of), model.each, in_model=True)
    kind = reference.analysis.type_of(check.of, model.each)
    outside, _, inside = _axis_values(Axis(of=check.of, levels=Levels(values=check.values)), kind)
    middle = [sum(check.ends) / 2] if len(check.ends) == 2 else check.ends
    yield _one_goal_each(Tier.INSIDES, site, inside or middle)
    yield _one_goal_each(Tier.ENDS, site, outside if inside else _beyond(check.ends))
    yield _one_goal_each(Tier.ENDS, site, check.ends, edge=True)


def _cells(grid: list[list[Goal]]) -> Iterator[list[Goal]]:
    size = min(math.prod(map(len, grid)), 2**62)
    for cell in random.Random(0).sample(range(size), min(size, CELLS_PER_CROSS_TERM)):
        scenario = []
        for goals in grid:
            cell, index = divmod(cell, len(goals))
            scenario.append(goals[index])
        yield scenario


def _cell_values(key: Key, cell: str) -> tuple[list[Any], list[float]]:
    """Values that a cell matches, and its edges."""
    if cell == WILDCARD:
        return [UNSEEN] if key.type == "text" else [], []
    if key.match == "prefix":
        return [cell, f"{cell}~", cell[:-1] or UNSEEN], []
    if key.match != "range":
        value = _level(cell, key.type)
        return [value], [value] if key.match == "interpolate" else []
    low, high = Interval.read(cell, key.type)[:2]
    edges = [end for end in (low, high) if math.isfinite(end)]
    if len(edges) == 2:
        return [(low + high) / 2], edges
    return [low + 1 if math.isfinite(low) else high - 1 if edges else 1.0], edges


def _table_scenarios(use: TableUse) -> Iterator[ScenarioGroup]:
    keys = list(zip(use.keys, use.table.keys, strict=True))

    def inside(row: int) -> list[Goal]:
        return [Goal(site, value) for site, key in keys for value in _cell_values(key, key.cells[row])[0][:1]]

    def around_edges(site: Site, key: Key) -> Iterator[list[Goal]]:
        for cell, row in spread(list({cell: row for row, cell in enumerate(key.cells)}.items())):
            values, edges = _cell_values(key, cell)
            yield from ([*inside(row), Goal(site, edge, edge=True)] for edge in edges)
            yield from ([*inside(row), Goal(site, value)] for value in values[1:])

    def off_the_cells(site: Site, key: Key, tier: Tier) -> Iterator[list[Goal]]:
        values: list[Any] = [UNSEEN]
        if key.type != "text":
            per_cell = (_cell_values(key, cell) for cell in set(key.cells))
            points = sorted({point for within, edges in per_cell for point in edges or within}) or [1.0]
            values = _beyond(points) if tier == Tier.ENDS else [(2 * a + b) / 3 for a, b in pairwise(points)]
        yield from ([*inside(use.table.size // 2), Goal(site, value)] for value in spread(values))

    yield ScenarioGroup(Tier.INSIDES, use.keys, map(inside, spread(range(use.table.size))))
    for site, key in keys:
        yield ScenarioGroup(Tier.ENDS, [site], off_the_cells(site, key, Tier.ENDS))
        if key.match != "exact":
            yield ScenarioGroup(Tier.EDGES, [site], around_edges(site, key))
        if key.fitted_ends:
            yield _one_goal_each(Tier.ENDS, site, key.fitted_ends, edge=True)
        if key.match == "interpolate":
            yield ScenarioGroup(Tier.INSIDES, [site], off_the_cells(site, key, Tier.INSIDES))


def _input_scenarios(site: Site, declared: Input, levels: Sequence[str]) -> Iterator[ScenarioGroup]:
    limits = [limit for limit in (declared.min, declared.max) if limit is not None]
    fitted = [end for end in (declared.fitted_min, declared.fitted_max) if end is not None]
    inside = [_level(level, declared.type) for level in levels or declared.values]
    outside: list[Any] = [None]
    if declared.type == "text":
        outside += [UNSEEN, *(f" {level.swapcase()} " for level in inside[:1])]
    elif declared.type == "boolean":
        outside += [0.0, 1.0]
    elif len(ends := fitted or limits) == 2 and not inside:
        inside = [ends[0] + (ends[1] - ends[0]) * step / 8 for step in range(1, 8)]
    elif not inside:
        inside = USUAL_DATES if declared.type == "date" else USUAL_NUMBERS
    yield _one_goal_each(Tier.INSIDES, site, inside)
    yield _one_goal_each(Tier.ENDS, site, [*outside, *fitted])
    yield _one_goal_each(Tier.ENDS, site, limits, edge=True)
