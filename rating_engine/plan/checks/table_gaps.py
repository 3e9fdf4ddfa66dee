"""Reports values that no row of a table matches. A gap is no fault: a policy in one is refused, or takes a fallback."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rating_engine.errors import Fault
from rating_engine.plan.checks.inputs import read_cell
from rating_engine.plan.checks.table_cells import Span, described, read_cells, rows_by, slices, title
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.schema import Input, Key, PlanFields, Table
from rating_engine.plan.values import Interval, spell, spell_ordinal
from rating_engine.plan.wording import capped, shown

MAX_GAPS_PER_TABLE = 20
_EFFORT_PER_ROW = 60
_LEAST_EFFORT = 1_000_000


def table_gaps(plan: PlanFields) -> list[Fault]:
    """The holes in a checked plan's tables: between ranges, in a grid of keys, and within what the inputs accept."""
    every = [at.input for at in inputs_at(plan.inputs)]
    inputs = {declared.name: declared for declared in every}
    for declared in every:
        if inputs.get(declared.name, declared) != declared:  # two lists have such a field, and a key may read either
            del inputs[declared.name]
    inputs |= {declared.name: declared for declared in plan.inputs}
    gaps = []
    for index, table in enumerate(plan.tables):
        path = f"tables[{index}]"
        holes = _Search(table, inputs).run()
        found = (Fault(path, f"{title(table)} {gap}", "gap", table.name) for gap in holes)
        gaps += capped(found, path, MAX_GAPS_PER_TABLE)
    return gaps


def missing_rows(table: Table, inputs: dict[str, Input]) -> Iterator[str]:
    """The keys that no row matches. `inputs` has the input behind each key's expression, where there is one."""
    return _Search(table, inputs).places()


class _Search:
    def __init__(self, table: Table, inputs: dict[str, Input]) -> None:
        self.table = table
        self.effort = _LEAST_EFFORT + _EFFORT_PER_ROW * table.size
        self.keys = sorted(table.keys, key=lambda key: ("exact", "prefix", "range", "interpolate").index(key.match))
        self.cells = [read_cells(key)[0] for key in self.keys]
        self.declared = [
            declared if (declared := inputs.get(key.of or key.name)) and _same_kind(declared, key) else None
            for key in self.keys
        ]
        self.domains = [self._domain(depth) for depth in range(len(self.keys))]

    def places(self) -> Iterator[str]:
        return map(", ".join, self._visit(list(range(self.table.size)), ()))

    def run(self) -> Iterator[str]:
        table = self.table
        falls_back = all(column.fallback is not None for column in table.columns)
        for place in self.places():
            yield f"has no row for {place}" + ("; the fallback applies" if falls_back else "")
        if self.effort < 0:
            yield "has too many combinations of keys to search them all for gaps"
        for column in table.columns:
            for row in column.blanks:
                yield f"has no {column.name} in {described(table, row)}"

    def _domain(self, depth: int) -> Any:
        """What a key should cover under every combination of the keys before it: a span, or some values."""
        key, cells, declared = self.keys[depth], self.cells[depth], self.declared[depth]
        named = dict.fromkeys(cell for cell in cells if cell is not None)
        if key.match in ("range", "interpolate"):
            spans = named if key.match == "range" else [_closed(point, point, key) for point in named]
            start, stop = min((s[0] for s in spans), default=0), max((s[1] for s in spans), default=1)
            low, high = _closed(declared.min, declared.max, key) if declared else (-math.inf, math.inf)
            return (start if math.isinf(low) else low), (stop if math.isinf(high) else high)
        if key.match == "prefix" or (depth and self._is_nested(depth)):
            return None
        if declared and declared.values:
            return dict.fromkeys(read_cell(value, declared.type) for value in declared.values)
        return dict.fromkeys((0.0, 1.0)) if key.type == "boolean" else named

    def _is_nested(self, depth: int) -> bool:
        """As models are within makes: most combinations were never meant to have a row."""
        before, with_key = (len(set(zip(*self.cells[:end], strict=True))) for end in (depth, depth + 1))
        return 2 * with_key <= before * len(set(self.cells[depth]))

    def _visit(self, rows: list[int], place: tuple[tuple[Key, Any], ...]) -> Iterator[list[str]]:
        self.effort -= len(rows) + 1
        if not rows:
            yield [f"{key.name} {_label(key, value)}" for key, value in place]
        elif (depth := len(place)) < len(self.keys):
            for value, matching in self._branches(depth, rows):
                if not matching or depth + 1 < len(self.keys):
                    yield from self._visit(matching, (*place, (self.keys[depth], value)))
                self.effort -= len(matching)
                if self.effort < 0:
                    return

    def _branches(self, depth: int, rows: list[int]) -> Iterator[tuple[Any, list[int]]]:
        key, cells, domain = self.keys[depth], self.cells[depth], self.domains[depth]
        if key.match == "range":
            yield from slices(cells, rows, domain) if domain[0] < domain[1] else ()
            return
        groups = rows_by((cells[row], row) for row in rows)
        if key.match == "interpolate":
            if anything := groups.pop(None, []):
                yield None, anything
                yield from (((point, point), matching) for point, matching in groups.items())
                return
            start, stop = _closed(min(groups), max(groups), key)
            if key.below == "error" and domain[0] < start:
                yield (domain[0], start), []
            yield from (((point, point), matching) for point, matching in groups.items())
            if key.above == "error" and stop < domain[1]:
                yield (stop, domain[1]), []
            return
        anything = groups.pop(None, [])
        for value in domain or groups or [None]:
            wider = (value[:end] for end in range(min(len(value), 100))) if key.match == "prefix" and value else ()
            yield value, [*anything, *(row for cell in (value, *wider) for row in groups.get(cell, ()))]


def _same_kind(declared: Input, key: Key) -> bool:
    return declared.type == key.type or {declared.type, key.type} == {"number", "integer"}


def _closed(low: float | None, high: float | None, key: Key) -> Span:
    return Interval(-math.inf if low is None else low, math.inf if high is None else high, True, True).span(key.type)


def _label(key: Key, value: Any) -> str:
    if value is None or isinstance(value, str):
        return shown(value or "*")
    if not isinstance(value, tuple):
        return spell_ordinal(value, key.type)
    start, stop = value
    if key.type == "number":  # spell each end as it was typed, not as its neighbouring float
        low, high = (min(end, math.nextafter(end, -math.inf), key=lambda x: len(spell(x))) for end in value)
        band = Interval(low, high, low == start > -math.inf, high != stop)
    else:
        band = Interval(start, stop - 1, start > -math.inf, stop < math.inf)
    with suppress(ValueError, OverflowError):  # a bound can lie outside the calendar
        return spell_ordinal(band.low, key.type) if band.low >= band.high or start == stop else band.spell(key.type)
    return band.spell()
