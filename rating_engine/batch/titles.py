"""Making sure that the rows above a header are titles, since they are left out of the results."""

from collections.abc import Mapping, Sequence

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.grids import Cell, cell_text
from rating_engine.batch.sniffing import is_blank
from rating_engine.batch.spellings import date_readings, number_readings


def refuse_policies_above(place: str, titles: Sequence[Sequence[Cell]], positions: Mapping[Field, int]) -> None:
    """Sorting a sheet with its header, or joining two files, leaves policies above the header."""
    for number, row in enumerate(titles, 1):
        cells = {field: row[at] if at < len(row) else None for field, at in positions.items() if field.uses}
        if _is_policy(cells):
            raise BookError(
                f"{place}: row {number} looks like a policy, but the header is below it, in row {len(titles) + 1}. "
                "Move the header above the first policy, or delete that row if it is a title"
            )


def _is_policy(cells: Mapping[Field, Cell]) -> bool:
    """It fills every required input, and has a number or a date wherever one belongs."""
    given = {field: cell_text(cell) for field, cell in cells.items() if not is_blank(cell)}
    readings = [
        number_readings(text) if field.is_numeric else date_readings(text)
        for field, text in given.items()
        if field.is_numeric or field.kind == "date"
    ]
    return bool(readings) and all(readings) and all(field in given or field.is_optional for field in cells)
