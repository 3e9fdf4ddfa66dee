"""The kinds of cell that a worksheet holds."""

from datetime import date, datetime, time, timedelta

from rating_engine.plan.values import spell


class ErrorCell(str):
    """A cell that shows an error, such as `#N/A`."""


Cell = str | float | bool | date | time | timedelta | None


def cell_text(cell: Cell) -> str:
    """A cell as a person would type it, with every digit of a number."""
    if isinstance(cell, time | timedelta) or (isinstance(cell, datetime) and cell.time() != time()):
        return str(cell)
    return "" if cell is None else spell(cell)
