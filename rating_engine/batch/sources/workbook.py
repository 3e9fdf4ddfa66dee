"""Excel. A worksheet is read whole, which its own limit of about a million rows keeps bounded."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.grids import cell_text
from rating_engine.batch.layout import find_header, is_blank
from rating_engine.batch.locations import BookFile
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sources.mixed import cell_type, input_column, kept_column, kept_type
from rating_engine.batch.sources.source import Cells, to_arrow
from rating_engine.batch.workbooks.inputs import InputCells
from rating_engine.batch.workbooks.reading import read_worksheet
from rating_engine.errors import Refusal
from rating_engine.plan.faults import counted


class WorkbookSource:
    points_are_decimal = False

    def __init__(self, file: BookFile, options: BookOptions, names: Collection[str]) -> None:
        self.place, self.percent = file.place, options.percent
        self.sheet = sheet = read_worksheet(file.path, file.place, options.sheet, names)
        if not sheet.rows:
            raise BookError(f"{file.place}: sheet {sheet.name!r} is empty")
        header = find_header(sheet.rows, names)
        self.titles = sheet.rows[:header]
        self.headers = [cell_text(cell) for cell in sheet.rows[header]]
        below = enumerate(sheet.rows[header + 1 :], header + 1)
        self.rows = {index: row for index, row in below if not all(map(is_blank, row))}

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        columns = {}
        faults: dict[int, Refusal] = {}
        currencies: dict[str, tuple[int, str]] = {}
        numbers = [self.sheet.row_indices[index] + 1 for index in self.rows]
        for field, position in positions.items():
            cells: list[Any] = [row[position] for row in self.rows.values()]
            if field.kind == "list":
                raise BookError(f"{self.place}: {field.name} is a list, which needs Parquet, Arrow or JSON Lines")
            if field.kind == "kept":
                # Excel has only doubles, but policy 1001 should not come out as 1001.0.
                cells = [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in cells]
                columns[field] = to_arrow(kept_column(cells, kept_type(set(map(cell_type, cells)))))
                continue
            by_row = self.sheet.formats.get(position, {})
            formats = {at: by_row[index] for at, index in enumerate(self.rows if by_row else ()) if index in by_row}
            for at, found in formats.items() if field.is_numeric else ():
                if found.currency and found.currency not in currencies and type(cells[at]) in (int, float):
                    currencies[found.currency] = numbers[at], field.name
            cells = InputCells(field, self.percent).read(cells, formats, faults)
            columns[field] = to_arrow(input_column(cells, field, faults, typed=False))
        yield Cells(columns, numbers, faults, 1, currencies=currencies, remarks=self._remarks(positions))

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
