"""Lowers the interpolated keys of a table: finds the rows on either side, and the line between them."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rating_engine.plan.schema import Key
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.graph import Graph, Node
from rating_engine.scoring.compiler.matching import Groups, KeyCodes, locate
from rating_engine.scoring.refusals import Site


class Between(NamedTuple):
    """A value between two points, each a row or itself between points of the next key."""

    key: str
    x: Node
    start: Node
    end: Node
    low: "Between | Node"
    high: "Between | Node"
    on_point: Node
    beyond: Node  # -1 or 1 in a tail


def bracket(graph: Graph, groups: Groups, size: int, keys: Sequence[tuple[Key, KeyCodes, Node]]) -> Between | Node:
    """A row is its index, or `size` if there is none."""
    if not keys:
        row = np.full(groups.sets + 1, size)
        row[groups.group] = groups.rows
        return graph.pick(groups.selected, row)
    key, codes, x = keys[0]
    # Each point has a code, and so has each stretch around them. The last code, which no value gets, is for `*`.
    width = 2 * len(codes.numbers) + 2
    edges = np.column_stack((codes.numbers, np.nextafter(codes.numbers, math.inf))).ravel()
    code = graph.add(op.Search(edges), graph.add(op.Beside(codes.numbers), x))
    code_of_row = np.where(codes.rank > 0, 2 * codes.first + 1, width - 1)[groups.rows]
    cells, point_of_row = np.unique(groups.group * width + code_of_row, return_inverse=True)
    is_star, none = cells % width == width - 1, len(cells)
    otherwise = np.full(groups.sets + 1, none)  # by set, its `*`
    otherwise[cells[is_star] // width] = np.flatnonzero(is_star)
    here = np.flatnonzero(~is_star)
    group = cells[here] // width
    is_first, is_last = np.diff(group, prepend=-1) > 0, np.diff(group, append=groups.sets) > 0
    below = _tail(key.below, here, np.where(is_last, here, here + 1), otherwise[group])[:, is_first]
    above = _tail(key.above, here, np.where(is_first, here, here - 1), otherwise[group])
    pointless = np.setdiff1d(np.arange(groups.sets + 1), group)
    # Stretches: before each set's first point, on each point, after each point, and the whole of a set with no
    # points, as where none was selected.
    bounds = np.concatenate((group[is_first] * width, cells[here], cells[here] + 1, pointless * width))
    ends = np.hstack((below, [here, here], np.where(is_last, above, [here, here + 1]), [otherwise[pointless]] * 2))
    beyond = np.concatenate((np.full(below.shape[1], -1), np.zeros(len(here)), is_last, np.zeros(len(pointless))))
    beyond[np.append(is_star, False)[ends[0]]] = 0
    order = np.argsort(bounds)
    cell = graph.cell([groups.selected, code], [groups.sets + 1, width])
    stretch = locate(graph, cell, (groups.sets + 1) * width, bounds[order][1:], exact=False)
    low, high = ends[:, order]
    points = np.append(np.append(codes.numbers, 0.0)[cells % width // 2], 0.0)
    places = 0 if (points % 1 == 0).all() and abs(points).max() < 1e15 else None  # whole points subtract without error
    start, end = (graph.add(op.Written(places), graph.pick(stretch, points[side])) for side in (low, high))
    sides = (Groups(graph.pick(stretch, side), none, groups.rows, point_of_row) for side in (low, high))
    lower, upper = (bracket(graph, side, size, keys[1:]) for side in sides)
    return Between(
        key.name, x, start, end, lower, upper, graph.pick(stretch, low == high), graph.pick(stretch, beyond[order])
    )


def _tail(rule: str, end: np.ndarray, neighbour: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    if rule == "error":
        return np.array([otherwise, otherwise])
    return np.sort([end, neighbour if rule == "linear" else end], axis=0)


def rows_of(place: Between | Node) -> Iterator[Node]:
    if isinstance(place, Between):
        yield from (*rows_of(place.low), *rows_of(place.high))
    else:
        yield place


def stretches_of(place: Between | Node) -> Iterator[Between]:
    if isinstance(place, Between):
        yield from (place, *stretches_of(place.low), *stretches_of(place.high))


def blend(graph: Graph, place: Between | Node, read: Callable[[Node], Node], site: Site) -> Node:
    if not isinstance(place, Between):
        return read(place)
    low, high = blend(graph, place.low, read, site), blend(graph, place.high, read, site)
    gone, span = (graph.add(op.Exactly("-"), x, place.start, site=site) for x in (place.x, place.end))
    # On a point the span is zero and unused; settling a zero would only waste time.
    span = graph.select(place.on_point, graph.constant(1), span)
    height = graph.add(op.Exactly("-"), high, low, site=site)
    rise = graph.add(op.Exactly("*"), height, graph.add(op.Exactly("/"), gone, span, site=site), site=site)
    return graph.select(place.on_point, low, graph.add(op.Exactly("+"), low, rise, site=site))
