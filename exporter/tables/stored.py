"""Writes a table's rows in the form that a plan stores."""

from collections.abc import Mapping
from typing import Literal

from exporter.tables.bands import Band, between, to_intervals, undecided
from exporter.tables.columns import Share, Value, value_reader
from exporter.tables.entries import Entry
from exporter.tables.layout import KeyLayout, TableLayout, ValueLayout
from exporter.tables.scales import fallback_may_be_scaled
from exporter.tables.sheets import Sheet
from exporter.tables.thresholds import nested_runs
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.schema import Column, Key, ScalarType, Table
from rating_engine.plan.values import spell
from rating_engine.plan.wording import shown

_BAND_RULES = "bands: up_to_next, from_previous or as_written"


def stored_table(
    name: str,
    entries: list[Entry],
    layout: TableLayout,
    kinds: Mapping[str, ScalarType],
    values: Mapping[str, ValueLayout],
    sheet: Sheet,
    faults: list[Fault],
) -> Table:
    keys = [
        Key(
            name=key_name,
            type=kinds[key_name],
            match=_stored_match(key, kinds[key_name]),
            layered=key.match == "layered",
            of=key.of,
            cells=_spelled(entries, position, key_name, layout, kinds[key_name], sheet),
            below=key.below,
            above="linear" if key.additional else key.above,
        )
        for position, (key_name, key) in enumerate(layout.keys.items())
    ]
    columns = [
        _column(column_name, value, [entry.values[position] for entry in entries], faults)
        for position, (column_name, value) in enumerate(values.items())
    ]
    asks_shares = any(value.percent_of for value in values.values())
    if asks_shares and not faults and not any(column.shares for column in columns):
        faults.append(Fault("", "has percent_of, but no cell is written with %", "unused"))
    return Table(
        name=name,
        description=layout.description,
        keys=tuple(keys),
        columns=tuple(columns),
        file=sheet.name,
        file_rows=tuple(entry.row for entry in entries),
    )


def _spelled(
    entries: list[Entry], position: int, name: str, layout: TableLayout, kind: ScalarType, sheet: Sheet
) -> tuple[str, ...]:
    """A band's neighbours are the bands of the rows that share its other keys."""
    key = layout.keys[name]
    cells = [entry.keys[position] for entry in entries]
    one_ended = [at for at, one in enumerate(layout.keys.values()) if one.has_one_end and one.match == "range"]
    thresholds = position in one_ended
    runs = [
        {index: cell for index in run if isinstance(cell := cells[index], Band)}
        for run in nested_runs([entry.keys for entry in entries], position, one_ended if thresholds else ())
    ]
    needs_rule = key.bands is None and not thresholds and (kind == "number" or (key.scale or 0) > 1)
    for run in runs if needs_rule else ():
        if doubts := undecided(list(run.values())):
            index = list(run)[doubts[0]]
            high = run[index].high
            message = f"does not say where a {name} just above {spell(high)} belongs: give the key {_BAND_RULES}"
            raise PlanError([Fault(sheet.place(entries[index].row), message)])
    for run in runs:
        bands = between(list(run.values()), key.high is None) if thresholds else list(run.values())
        for index, interval in zip(run, to_intervals(bands, key.bands or "as_written"), strict=True):
            cells[index] = interval.spell(kind)
    return tuple(map(str, cells))


def _column(name: str, value: ValueLayout, cells: list[Value], faults: list[Fault]) -> Column:
    fallback = value.fallback
    shares = tuple(index for index, cell in enumerate(cells) if isinstance(cell, Share))
    if value.percent_of and "%" in (fallback or ""):
        raise PlanError([Fault("", f"the fallback of {name} must be an amount; put a percentage in a * row")])
    if fallback is not None and value.type == "number":
        try:
            fallback = spell(value_reader(ValueLayout(), ".")(fallback))
        except ValueError:
            raise PlanError([Fault("", f"the fallback of {name}, {shown(fallback)}, is not a number")]) from None
    blanks = tuple(index for index, cell in enumerate(cells) if cell is None)
    if value.type == "text":
        return Column(name=name, texts=tuple(str(cell or "") for cell in cells), blanks=blanks, fallback=fallback)
    numbers = tuple(cell.fraction if isinstance(cell, Share) else float(cell or 0) for cell in cells)
    if value.fallback and fallback_may_be_scaled(value.fallback, value.scale, numbers):
        cause = f"the fallback of {name}, {value.fallback}, may be written as the cells are, but it takes no scale"
        faults.append(Fault("", f"{cause}; write it with its own %, K or M, or put it in a * row"))
    share_of = value.percent_of if shares else ""
    return Column(name=name, numbers=numbers, blanks=blanks, fallback=fallback, shares=shares, share_of=share_of)


def _stored_match(key: KeyLayout, kind: str) -> Literal["exact", "range", "prefix", "interpolate"]:
    """A range of text is stored as its codes."""
    if key.match == "layered":
        return "range"
    return "exact" if key.match == "range" and kind == "text" else key.match
