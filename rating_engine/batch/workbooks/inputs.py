"""A worksheet's cell as a policy's input, where what it holds is not what it shows."""

import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from functools import cached_property

from rating_engine.batch.fields import Field
from rating_engine.batch.grids import Cell, ErrorCell, cell_text
from rating_engine.batch.workbooks.number_formats import NumberFormat, percentage
from rating_engine.batch.workbooks.rich_text import UnclearCell
from rating_engine.errors import Refusal
from rating_engine.plan.analysis import analyse
from rating_engine.plan.damage import is_spreadsheet_error
from rating_engine.plan.values import fold, spell

_SAYS_PERCENT = re.compile("percent|per.cent|pct|%", re.I)
_PERCENT_LEVEL = re.compile(r"([-+]?[0-9]*[.,]?[0-9]+) ?%")
_LARGEST_FRACTION, _LEAST_POINTS = 2, 10  # what an input's declared maximum says of its unit


class InputCells:
    """`percent` is "fraction" or "points", if the user has said how to read a percentage."""

    def __init__(self, field: Field, percent: str | None) -> None:
        self.field, self.percent = field, percent or _percent_unit(field)
        self.doubtful = {UnclearCell, ErrorCell, *((date, time, timedelta) if field.kind == "text" else ())}

    def read(self, cells: list[Cell], formats: Mapping[int, NumberFormat], faults: dict[int, Refusal]) -> list[Cell]:
        """`formats` are by position. A cell that cannot be read is left blank, and joins `faults`."""
        positions = [at for at, found in formats.items() if found.percent or found.digits]
        doubtful = tuple(self.doubtful)
        if any(issubclass(kind, doubtful) for kind in set(map(type, cells))):
            positions = sorted({*positions, *(at for at, cell in enumerate(cells) if isinstance(cell, doubtful))})
        for at in positions:
            try:
                cells[at] = self._meant(cells[at], formats.get(at, NumberFormat()))
            except ValueError as error:
                faults.setdefault(at, Refusal("wrong_type", self.field.name, str(error)))
                cells[at] = None
        return cells

    def _meant(self, cell: Cell, number_format: NumberFormat) -> Cell:
        if isinstance(cell, UnclearCell):
            raise ValueError(f"{cell!r:.60} {cell.cause}")
        if isinstance(cell, ErrorCell) and self.field.uses and is_spreadsheet_error(fold(cell)):
            return str(cell)  # for the engine to refuse, as it does the same text from any other file
        if isinstance(cell, date | time | timedelta) and self.field.kind == "text":
            if fold(text := cell_text(cell)) not in self.levels and self.field.uses:
                raise ValueError(f"{text} is a date or time, which Excel may have made of a level; save it as text")
            return text
        if isinstance(cell, bool) or not isinstance(cell, int | float):
            return cell
        if self.field.kind == "text":
            return self._level(cell, number_format)
        if not (number_format.percent and cell and self.field.is_numeric) or self.percent == "fraction":
            return cell
        if self.percent == "points":
            return percentage(cell)
        points = spell(percentage(cell))
        raise ValueError(f"{points}% could be {spell(cell)} or {points}; give --percent fraction or --percent points")

    def _level(self, number: float, number_format: NumberFormat) -> Cell:
        """As shown, unless the plan lists only the number itself."""
        if number_format.percent:
            points = percentage(number)
            shown = self.percent_levels.get(points, f"{spell(points)}%")
            if fold(shown) not in self.levels and spell(points) in self.levels and number:
                raise ValueError(f"{shown} is a percentage, and the level {spell(points)} is not; save it as text")
        else:
            shown = spell(number).zfill(number_format.digits)
        return number if fold(shown) not in self.levels and spell(number) in self.levels else shown

    @cached_property
    def levels(self) -> set[str]:
        return {fold(level) for plan, path, _ in self.field.uses for level in analyse(plan).levels.get(path, ())}

    @cached_property
    def percent_levels(self) -> dict[float, str]:
        found = filter(None, map(_PERCENT_LEVEL.fullmatch, sorted(self.levels)))
        return {float(level[1].replace(",", ".")): level[0] for level in found}


def _percent_unit(field: Field) -> str | None:
    """Whether 30% is 0.3 or 30 to this input, where its declaration leaves no doubt."""
    units: set[str | None] = set()
    for _, _, declared in field.uses:
        named = _SAYS_PERCENT.search(f"{declared.name} {declared.label}")
        if declared.type == "integer" or (named and (declared.max or 0) >= _LEAST_POINTS):
            units.add("points")
        else:
            units.add(
                "fraction" if not named and declared.max is not None and declared.max <= _LARGEST_FRACTION else None
            )
    return "fraction" if not units else units.pop() if len(units) == 1 else None
