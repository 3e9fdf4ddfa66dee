"""Lays a worksheet out as text: its summary, and the table of its working."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rating_engine.results import Quote

if TYPE_CHECKING:
    from rating_engine.worksheet import Line

_MOST_ROWS = 12  # of each part of the summary
_MOST_COLUMNS = 8
_HEADINGS = ("", "Name", "Working", "Matched", "Base", "Effect", "Relativity", "Value")
_NAME = re.compile(r"""(?<![\w."'])\w+""")
_LONG_FLOAT = re.compile(r"\d+\.\d{10,}(e[-+]?\d+)?")


def summary(quote: Quote, lines: Sequence["Line"]) -> str:
    """Outputs that belong to the same items share a table."""
    items = defaultdict[str, list[str]](list)
    labels = {}
    for line in lines:
        if line.kind in ("step", "model"):
            items[line.name].append(line.item)
            labels[line.name] = line.label
    by_items = defaultdict[tuple[str, ...], dict[str, list[str]]](dict)
    totals = []
    for name, value in quote.items():
        if not isinstance(value, dict):
            totals.append(_printable(_labelled(f"{name} = {_figure(value)}", labels.get(name, ""))))
        elif figures := list(_figures(value)):
            by_items[tuple(items[name])][name] = figures
    if len(quote) == len(totals) == 1:
        made_of = _parts_of(next(iter(quote)), lines)
        totals[:0] = _cut(
            [_printable(_labelled(f"  {one.name} = {_shortened(one.value)}", one.label)) for one in made_of]
        )
    remarks = _cut([f"Reason: {reason}" for reason in quote.reasons]) + _cut([f"Note: {note}" for note in quote.notes])
    parts = ["\n".join(map(_printable, [f"Status: {quote.status}", *remarks]))]
    parts += [_item_table(names, outputs) for names, outputs in by_items.items()]
    return "\n\n".join([*parts, "\n".join(totals)] if totals else parts)


def _parts_of(name: str, lines: Sequence["Line"]) -> list["Line"]:
    """The steps that a figure is made of, such as its coverages, past any that only rounds or limits another."""
    steps = {line.name: line for line in lines if line.kind == "step" and not line.item}
    while step := steps.pop(name, None):
        read = [steps[one] for one in dict.fromkeys(_NAME.findall(step.formula)) if one in steps]
        if len(read) != 1:
            return read
        name = read[0].name
    return []


def _item_table(items: Sequence[str], outputs: dict[str, list[str]]) -> str:
    rows = [("", *outputs), *zip(items[:_MOST_ROWS], *outputs.values(), strict=False)]
    shown = len(rows) - 1
    if len(outputs) > _MOST_COLUMNS:  # many coverages go down the page instead
        shown = min(shown, _MOST_COLUMNS)
        rows = list(zip(*rows[: shown + 1], strict=True))
    table = _table(rows[0], rows[1:], 1)
    return f"{table}\nand {len(items) - shown:,} more" if len(items) > shown else table


def _cut(texts: list[str]) -> list[str]:
    return texts if len(texts) <= _MOST_ROWS else [*texts[:_MOST_ROWS], f"and {len(texts) - _MOST_ROWS:,} more"]


def _figures(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for item in value.values():
            yield from _figures(item)
    else:
        yield _figure(value)


def _figure(value: Any) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def working(lines: Sequence["Line"]) -> str:
    """A table for each item.

    A term is shown against its base, and an intercept with every term at its base, so the parts still combine.
    """
    at_base = defaultdict[tuple[str, str], float](float)
    for line in lines:
        at_base[line.model, line.item] += line.base_effect or 0.0
    by_item = defaultdict[str, list[Sequence[str]]](list)
    for line in _rounded_once(lines):
        name = f"{line.model}.{line.name}" if line.model else line.name
        effect, base = line.effect, line.base
        if line.kind == "input":
            by_item[line.item] += (
                ("input", _labelled(key, line.labels.get(key, "")), "", "", "", "", "", value)
                for key, value in line.inputs.items()
            )
            continue
        if effect is not None and line.kind == "intercept":
            effect, base = effect + at_base[line.model, line.item], "with every term at its base"
        elif effect is not None and line.kind == "term":
            effect, base = effect - (line.base_effect or 0.0), base or "no effect"
        read = ", ".join(f"{name} = {value}" for name, value in line.inputs.items())
        by_item[line.item].append(
            (
                line.kind,
                _labelled(name, line.label),
                (_shortened(read) if line.kind == "term" else read) or line.formula,
                "; ".join(filter(None, (line.matched, line.note))),
                _shortened(base),
                "" if effect is None else f"{effect:+.6f}",
                "" if effect is None or line.relativity is None else _relativity(effect),
                line.value,
            )
        )
    # The policy's own working ends in the premium, so it comes last.
    items = sorted(by_item, key=lambda item: not item)
    tables = [(item or "The whole policy", _working_table(by_item[item])) for item in items if by_item[item]]
    return tables[0][1] if items == [""] else "\n\n".join(f"{_printable(item)}\n{table}" for item, table in tables)


def _labelled(name: str, label: str) -> str:
    return f"{name} ({label})" if label else name


def _working_table(rows: Sequence[Sequence[str]]) -> str:
    """Without the columns that are empty, as most are for a manual with no models."""
    used = [index for index in range(len(_HEADINGS)) if any(row[index] for row in rows)]
    first_figure = sum(index < _HEADINGS.index("Effect") for index in used)
    return _table([_HEADINGS[at] for at in used], ([row[at] for at in used] for row in rows), first_figure)


def _relativity(effect: float) -> str:
    factor = math.exp(effect) if effect < 709 else math.inf
    return f"{factor:.4f}" if 0.1 <= factor < 1e9 else f"{factor:.4g}"


def _shortened(text: str) -> str:
    return _LONG_FLOAT.sub(lambda digits: f"{float(digits[0]):.10g}", text)


def _rounded_once(lines: Sequence["Line"]) -> list["Line"]:
    """A step that ends in a rounding takes that rounding into its own line."""
    kept = dict(enumerate(lines))
    latest: dict[str, int] = {}  # by item
    for index, line in enumerate(lines):
        last = lines[latest.get(line.item, index)]
        if (last.kind, line.kind) == ("rounding", "step") and (last.name, last.value) == (line.name, line.value):
            [before] = kept.pop(latest[line.item]).inputs.values()
            kept[index] = replace(line, matched=f"{before}, {last.matched}", note=last.note)
        latest[line.item] = index
    return list(kept.values())


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], first_figure: int) -> str:
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(
            Text(_printable(heading)), overflow="fold", justify="left" if index < first_figure else "right"
        )
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    console = Console(color_system=None)
    if not console.is_terminal:
        console.width = 200
    with console.capture() as capture:
        console.print(table)
    return "\n".join(row.rstrip() for row in capture.get().splitlines())


def _printable(text: str) -> str:
    """Keeps a policy's text from steering the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
