"""Excel. A worksheet is read whole, which its own limit of about a million rows keeps bounded."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from functools import cached_property
from typing import Any

from rating_engine.batch.cells import Cell, ErrorCell, cell_text
from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.locations import BookFile
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sniffing import find_header, is_blank, numbering_fault
from rating_engine.batch.sources.mixed_cells import cell_type, input_column, kept_column, kept_type
from rating_engine.batch.sources.source import Cells, to_arrow
from rating_engine.batch.spellings import LARGEST_FRACTION, date_readings, says_percent
from rating_engine.batch.workbooks.appearance import NumberFormat, UnclearCell, percentage
from rating_engine.batch.workbooks.markup import cell_name
from rating_engine.batch.workbooks.reading import read_worksheet
from rating_engine.errors import Refusal
from rating_engine.plan.damage import is_spreadsheet_error
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.values import fold, spell
from rating_engine.plan.wording import counted

_PERCENT_LEVEL = re.compile(r"([-+]?[0-9]*[.,]?[0-9]+) ?%")
_DATE_IN_FIGURES = re.compile(r"\s*([0-9]{1,2}[-/.][0-9]{1,2}[-/.])([0-9]{4}|[0-9]{2})\b")
_LEAST_POINTS = 10  # an input that is named for a percentage and goes this high holds 60 for 60%


class WorkbookSource:
    points_are_decimal = doubts_points = False

    def __init__(self, file: BookFile, options: BookOptions, names: Collection[str]) -> None:
        self.place, self.percent = file.place, options.percent
        self.sheet = sheet = read_worksheet(file.path, file.place, options.sheet, names)
        if not sheet.rows:
            raise BookError(f"{file.place}: sheet {sheet.name!r} is empty")
        header = find_header(sheet.rows, names)
        self.titles = sheet.rows[:header]
        self.headers = [cell_text(cell) for cell in sheet.rows[header]]
        below = enumerate(sheet.rows[header + 1 :], header + 1)
        # For each row under a merged cell, the columns that it fills by itself.
        self.own_columns = {
            index: [at for at, cell in enumerate(sheet.rows[index]) if at not in merged and not is_blank(cell)]
            for index, merged in sheet.merged.items()
        }
        self.rows = {
            index: row for index, row in below if self.own_columns.get(index, True) and not all(map(is_blank, row))
        }

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        columns = {}
        faults = dict(self._second_lines(positions))
        currencies: dict[str, tuple[int, str]] = {}
        numbers = [self.sheet.row_indices[index] + 1 for index in self.rows]
        if numbers:
            faults |= numbering_fault(next(iter(self.rows.values())), numbers[0])
        for field, position in positions.items():
            cells: list[Any] = [row[position] for row in self.rows.values()]
            if field.kind == "kept":
                # Excel has only doubles, but policy 1001 should not come out as 1001.0.
                cells = [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in cells]
                columns[field] = to_arrow(kept_column(cells, kept_type(set(map(cell_type, cells)))))
                continue
            if field.kind == "date":
                _refuse_half_converted(f"{self.place}, column {field.name}", cells, numbers)
            by_row = self.sheet.formats.get(position, {})
            formats = {at: by_row[index] for at, index in enumerate(self.rows if by_row else ()) if index in by_row}
            for at, found in formats.items() if field.is_numeric else ():
                if found.currency and found.currency not in currencies and type(cells[at]) in (int, float):
                    currencies[found.currency] = numbers[at], field.name
            cells = _InputCells(field, self.percent).read(cells, formats, faults)
            columns[field] = to_arrow(input_column(cells, field, faults, typed=False))
        yield Cells(columns, numbers, faults, 1, currencies=currencies, remarks=self._remarks(positions))

    def _second_lines(self, positions: Mapping[Field, int]) -> Iterator[tuple[int, Refusal]]:
        """Under merged cells, a row with no name and no input of its own may be more notes, or one more policy."""
        read = {at for field, at in positions.items() if field.kind != "kept" and not field.is_row_label}
        first_named = next((at for at, header in enumerate(self.headers) if header.strip()), 0)
        for at, index in enumerate(self.rows if self.own_columns else ()):
            if (own := self.own_columns.get(index)) and own[0] > first_named and read.isdisjoint(own):
                row, column = self.sheet.row_indices[index], self.sheet.column_indices[own[0]]
                message = (
                    f"row {row + 1} is merged with the row above, and has no input of its own. If it is a policy, "
                    f"unmerge it and fill it in; if not, clear {cell_name(row, column)} and any cell after it"
                )
                yield at, Refusal("wrong_type", "row", message)

    def _remarks(self, positions: Mapping[Field, int]) -> list[str]:
        sheet, remarks = self.sheet, []
        if sheet.passed_over:
            remarks.append(f"read sheet {sheet.name!r}, and not {', '.join(map(repr, sheet.passed_over))}")
        if sheet.hidden_rows and (count := sum(sheet.row_indices[index] in sheet.hidden_rows for index in self.rows)):
            remarks.append(f"read {counted(count, 'hidden row')} with the others")
        inputs = (at for field, at in positions.items() if field.uses)
        hidden = [self.headers[at] for at in inputs if sheet.column_indices[at] in sheet.hidden_columns]
        remarks += [f"read the hidden column {header!r}" for header in hidden]
        return [f"{self.place}: {remark}" for remark in remarks]


def _refuse_half_converted(place: str, cells: Sequence[Cell], rows: Sequence[int]) -> None:
    """Excel reads text in its own order of day and month, and leaves as text only the dates that do not fit it."""
    dates = {row: cell for row, cell in zip(rows, cells, strict=True) if isinstance(cell, date)}
    swapped = next((row for row, cell in dates.items() if cell.day != cell.month), None)
    if swapped is None or any(cell.day > 12 for cell in dates.values()):
        return
    orders = {
        (row, cell): len(date_readings(found[1] + f"20{found[2]}"[-4:]))
        for row, cell in zip(rows, cells, strict=True)
        if isinstance(cell, str) and (found := _DATE_IN_FIGURES.match(cell))
    }
    if max(orders.values(), default=0) == 1:
        row, text = max(orders, key=orders.__getitem__)
        raise BookError(
            f"{place}: {text!r} in row {row} is text, and no true date has a day over 12, so Excel may have swapped "
            f"the day and month of {cell_text(dates[swapped])} in row {swapped} and the others. Give the file that "
            "Excel opened or, if those dates are right, retype the text ones as YYYY-MM-DD"
        )


class _InputCells:
    """Reads an input's cells where what they hold is not what they show. `percent` is the user's `--percent`."""

    def __init__(self, field: Field, percent: str | None) -> None:
        self.field, self.percent = field, percent or _percent_unit(field)
        self.doubtful = (UnclearCell, ErrorCell, *((date, time, timedelta) if field.kind == "text" else ()))

    def read(self, cells: list[Cell], formats: Mapping[int, NumberFormat], faults: dict[int, Refusal]) -> list[Cell]:
        """`formats` are by position. A cell that cannot be read is left blank, and joins `faults`."""
        positions = [at for at, found in formats.items() if found.percent or found.digits]
        if any(issubclass(kind, self.doubtful) for kind in set(map(type, cells))):
            positions = sorted({*positions, *(at for at, cell in enumerate(cells) if isinstance(cell, self.doubtful))})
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
        return {fold(level) for plan, path, _ in self.field.uses for level in Analysis(plan).levels.get(path, ())}

    @cached_property
    def percent_levels(self) -> dict[float, str]:
        found = filter(None, map(_PERCENT_LEVEL.fullmatch, sorted(self.levels)))
        return {float(level[1].replace(",", ".")): level[0] for level in found}


def _percent_unit(field: Field) -> str | None:
    """Whether 30% is 0.3 or 30 to this input, where its declaration leaves no doubt."""
    units: set[str | None] = set()
    for _, _, declared in field.uses:
        named = says_percent(declared)
        if declared.type == "integer" or (named and (declared.max or 0) >= _LEAST_POINTS):
            units.add("points")
        else:
            is_fraction = not named and declared.max is not None and declared.max <= LARGEST_FRACTION
            units.add("fraction" if is_fraction else None)
    return "fraction" if not units else units.pop() if len(units) == 1 else None
