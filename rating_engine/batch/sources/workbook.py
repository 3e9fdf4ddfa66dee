"""Excel. A worksheet is read whole, which its own limit of about a million rows keeps bounded."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.grids import cell_text, read_worksheet
from rating_engine.batch.layout import find_header, is_blank
from rating_engine.batch.locations import BookFile
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sources.mixed import cell_type, input_column, kept_column, kept_type
from rating_engine.batch.sources.source import Cells, to_arrow
from rating_engine.errors import Refusal


class WorkbookSource:
    points_are_decimal = False

    def __init__(self, file: BookFile, options: BookOptions, names: Collection[str]) -> None:
        self.place = file.place
        grid = read_worksheet(file.path, file.place, options.sheet, names)
        if not grid.rows:
            raise BookError(f"{file.place}: sheet {grid.sheet!r} is empty")
        header = find_header(grid.rows, names)
        self.titles = grid.rows[:header]
        self.headers = [cell_text(cell) for cell in grid.rows[header]]
        numbered = enumerate(grid.rows[header + 1 :], header + 2)
        self.rows = {number: row for number, row in numbered if not all(map(is_blank, row))}

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        columns = {}
        faults: dict[int, Refusal] = {}
        for field, position in positions.items():
            cells: list[Any] = [row[position] for row in self.rows.values()]
            if field.kind == "list":
                raise BookError(f"{self.place}: {field.name} is a list, which needs Parquet, Arrow or JSON Lines")
            if field.kind == "kept":
                # Excel has only doubles, but policy 1001 should not come out as 1001.0.
                cells = [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in cells]
                columns[field] = to_arrow(kept_column(cells, kept_type(set(map(cell_type, cells)))))
            else:
                columns[field] = to_arrow(input_column(cells, field, faults, typed=False))
        yield Cells(columns, list(self.rows), faults, 1)
