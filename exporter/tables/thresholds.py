"""What the order of a table's rows shows about a column of thresholds or points."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import groupby, pairwise
from typing import NamedTuple

from exporter.tables.bands import Band
from exporter.tables.columns import KeyCell, Value

_FEWEST = 3  # any two numbers are in order, upwards or downwards


class Point(NamedTuple):
    at: Decimal
    row: int
    values: Sequence[Value]


def threshold(band: Band) -> Decimal:
    """The one end that was typed."""
    return band.low or band.high or Decimal(0)


def out_of_order(lines: Iterable[Sequence[Point]]) -> Iterator[tuple[Point, Point]]:
    """Where a single point breaks a line's order, as one does that has lost a zero.

    A row that was only added in the wrong place shows it by its values, which run more smoothly once it is sorted.
    """
    alike: dict[tuple[Decimal, ...], list[Sequence[Point]]] = defaultdict(list)
    for line in lines:
        alike[tuple(point.at for point in line)].append(line)
    for points, same in alike.items():
        if index := _lone_break(points) or _lone_break([-point for point in points]):
            as_typed = [step for line in same for step in _steps(line)]
            as_sorted = [step for line in same for step in _steps(sorted(line, key=lambda point: point.at))]
            if not as_typed or 0 < sum(as_typed) <= sum(as_sorted):
                yield same[0][index - 1], same[0][index]


def _lone_break(points: Sequence[Decimal]) -> int:
    """The position at which they fall, if they would rise without one of them. Otherwise 0."""
    falls = [index for index in range(1, len(points)) if points[index] < points[index - 1]]
    if len(points) < _FEWEST or len(falls) != 1:
        return 0
    rests = ([*points[:index], *points[index + 1 :]] for index in (falls[0] - 1, falls[0]))
    return falls[0] if any(rest == sorted(rest) for rest in rests) else 0


def _steps(line: Sequence[Point]) -> Iterator[Decimal]:
    for column in zip(*(point.values for point in line), strict=True):
        numbers = [Decimal(repr(value)) for value in column if isinstance(value, float)]
        yield from (abs(second - first) for first, second in pairwise(numbers))


def nested_runs(rows: Sequence[tuple[KeyCell, ...]], position: int, others: Sequence[int]) -> list[list[int]]:
    """The rows whose bands at `position` are neighbours: those that share their other keys.

    `others` are further keys of thresholds. Those that start afresh under each of this key's need not be shared.
    """

    def blocks(indices: Iterable[int], at: int) -> list[list[int]]:
        return [list(block) for _, block in groupby(indices, lambda index: rows[index][at])]

    def sharing(indices: Iterable[int], ignored: Sequence[int]) -> list[list[int]]:
        runs = defaultdict(list)
        for index in indices:
            runs[tuple(cell for at, cell in enumerate(rows[index]) if at not in ignored)].append(index)
        return list(runs.values())

    banded = [index for index, row in enumerate(rows) if isinstance(row[position], Band)]
    inner = [at for at in others if len(blocks(banded, at)) > len(blocks(banded, position))]
    if not inner:
        return sharing(banded, [position])
    runs = []
    for run in sharing(banded, [position, *inner]):
        own = blocks(run, position)
        starts = {tuple(_outermost([rows[index][at] for index in block]) for at in inner) for block in own}
        is_nested = len(starts) == 1 and len(own) == len({rows[index][position] for index in run})
        runs += [run] if is_nested else sharing(run, [position])
    return runs


def _outermost(cells: Sequence[KeyCell]) -> Decimal | None:
    """The least of some low ends or the greatest of some high ones. None if one is open."""
    bands = [cell for cell in cells if isinstance(cell, Band)]
    if len(bands) < len(cells):
        return None
    return (min if bands[0].high is None else max)(map(threshold, bands))
