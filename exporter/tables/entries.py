"""A table's rows once their cells are read, and the keys whose meaning depends on other rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from exporter.tables.bands import Band
from exporter.tables.body import Body
from exporter.tables.cells import read_decimal
from exporter.tables.columns import NOT_APPLICABLE, KeyCell, Share, Value
from exporter.tables.layers import LayerError, Next, layers_between, stacked
from exporter.tables.layout import KeyLayout, TableLayout
from exporter.tables.scales import step_may_be_scaled
from exporter.tables.sheets import Row, Sheet
from exporter.tables.thresholds import Point, out_of_order, threshold
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.schema import ScalarType
from rating_engine.plan.values import WILDCARD, spell
from rating_engine.plan.wording import shown

ADDITIONAL = "additional"  # stands among an interpolated key's points, which are all numbers


class Entry(NamedTuple):
    """One row of the plan's table. A grid's row, or a key that lists several values, gives several."""

    row: int
    keys: tuple[KeyCell, ...]
    values: tuple[Value, ...]

    def with_key(self, position: int, cell: KeyCell) -> "Entry":
        return self._replace(keys=(*self.keys[:position], cell, *self.keys[position + 1 :]))


def settled(
    entries: list[Entry], layout: TableLayout, kinds: Mapping[str, ScalarType], body: Body, faults: list[Fault]
) -> list[Entry]:
    """Checks the order of points and thresholds, and resolves `N/A`, "each additional" and layers."""
    tiers = dict(zip((name for name, key in layout.keys.items() if key.across), body.tiers, strict=False))
    for position, key in enumerate(layout.keys.values()):
        if key.match == "interpolate":
            entries = list(_without_points(entries, position, body.sheet, faults))
    for position, (name, key) in enumerate(layout.keys.items()):
        if key.match == "interpolate" or key.has_one_end:
            faults += _order_faults(entries, position, name, kinds[name], body.sheet, tiers.get(name))
    for position, key in enumerate(layout.keys.values()):
        if key.additional:
            entries = list(_with_additional(entries, position, key, body.sheet, faults))
        if key.match == "layered":
            # A layer's place depends on those before it, so one that cannot be read leaves none.
            entries = [] if faults else _with_layers(entries, position, key, body.sheet)
    return entries


def _order_faults(
    entries: Sequence[Entry], position: int, name: str, kind: ScalarType, sheet: Sheet, tier: Row | None
) -> Iterator[Fault]:
    """`tier` is the header row that holds a key written across a grid."""
    lines: dict[tuple[KeyCell, ...], dict[Decimal, Point]] = defaultdict(dict)
    for row, keys, values in entries:
        if (cell := keys[position]) not in (ADDITIONAL, WILDCARD):
            at = threshold(cell) if isinstance(cell, Band) else Decimal(str(cell))
            lines[_without(keys, position)].setdefault(at, Point(at, row, values))
    for first, second in out_of_order(list(line.values()) for line in lines.values()):
        step = "turns back" if kind == "date" else f"goes from {spell(first.at)} to {spell(second.at)}"
        cause = f"{name} {step}, against the order of the rest; correct the one that is mistyped, or sort them"
        yield Fault(sheet.place(second.row if tier is None else tier.number), cause)


def _without_points(entries: list[Entry], position: int, sheet: Sheet, faults: list[Fault]) -> Iterator[Entry]:
    """`N/A` is any value, in a row whose other keys have no points. Beside points it could mean several things."""
    lines = {_without(entry.keys, position) for entry in entries if entry.keys[position] != NOT_APPLICABLE}
    for entry in entries:
        if entry.keys[position] != NOT_APPLICABLE:
            yield entry
        elif _without(entry.keys, position) not in lines:
            yield entry.with_key(position, WILDCARD)
        else:
            cause = 'has N/A beside points; if it is for values past them, give the key replace: {N/A: "*"}'
            advice = "if it is for a missing value, move its rate to a formula"
            faults.append(Fault(sheet.place(entry.row), f"{cause}; {advice}"))


def _with_layers(entries: list[Entry], position: int, key: KeyLayout, sheet: Sheet) -> list[Entry]:
    """Places the layers of each run of rows that share their other keys."""
    runs: dict[tuple[KeyCell, ...], list[int]] = defaultdict(list)
    for index, entry in enumerate(entries):
        runs[_without(entry.keys, position)].append(index)
    placed = list(entries)
    for run in runs.values():
        layers = [Next(None) if isinstance(cell := entries[at].keys[position], str) else cell for at in run]
        try:
            if key.has_one_end:
                layers = list(layers_between(layers, key.high is None))
            for index, layer in zip(run, stacked(layers), strict=True):
                placed[index] = entries[index].with_key(position, layer)
        except LayerError as error:
            raise PlanError([Fault(sheet.place(entries[run[error.index]].row), str(error))]) from None
    return placed


def _with_additional(
    entries: list[Entry], position: int, key: KeyLayout, sheet: Sheet, faults: list[Fault]
) -> Iterator[Entry]:
    """Turns "each additional 15,000: 0.03" into one more point, from which the line continues."""
    [(label, typed)] = key.additional.items()
    step = read_decimal(typed)
    last: dict[tuple[KeyCell, ...], tuple[Decimal, Entry]] = {}
    for entry in entries:
        if (cell := entry.keys[position]) not in (ADDITIONAL, WILDCARD):
            point, others = Decimal(str(cell)), _without(entry.keys, position)
            if others not in last or point > last[others][0]:
                last[others] = point, entry
    if last and step_may_be_scaled(typed, key.scale, max(point for point, _ in last.values())):
        cause = f"the step of {shown(label)}, {typed}, may be written as the points are, but it takes no scale"
        faults.append(Fault("", f"{cause}; write it with its own K, M or %, such as 10K"))
    extended = set()
    for entry in entries:
        if entry.keys[position] != ADDITIONAL:
            yield entry
            continue
        point, end = last.get(others := _without(entry.keys, position), (step, None))
        extended.add(others)
        if end is None or any(isinstance(value, str | Share) for value in (*entry.values, *end.values)):
            faults.append(Fault(sheet.place(entry.row), "has no last row of numbers to add to"))
            continue
        sums = tuple(
            None if one is None or two is None else float(Decimal(repr(one)) + Decimal(repr(two)))
            for one, two in zip(end.values, entry.values, strict=True)
        )
        yield entry.with_key(position, spell(point + step))._replace(values=sums)
    for others in last.keys() - extended:
        faults.append(Fault(sheet.place(last[others][1].row), f"has no row {shown(label)} after it"))


def _without(keys: tuple[KeyCell, ...], position: int) -> tuple[KeyCell, ...]:
    return keys[:position] + keys[position + 1 :]
