"""The largest parts of each policy's breakdown against the reference values, as columns."""

from decimal import Decimal
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa

from rating_engine.batch.errors import BookError
from rating_engine.breakdown import Breakdown
from rating_engine.errors import RatingError

if TYPE_CHECKING:
    from rating_engine.scoring.engine import Engine

_NOTE = "top_reasons_note"


class TopReasons:
    def __init__(self, engine: "Engine", count: int) -> None:
        from rating_engine.scoring.breakdowns.splitting import chosen_output

        engine.references.apply({})  # refuses a plan without reference values before any row is read
        output = chosen_output(engine.outputs, None)
        self._engine, self._count = engine, count
        self._number = Decimal if output.type == "amount" else float
        amount = pl.Decimal(38, output.places) if output.type == "amount" else pl.Float64()
        kinds = {"": pl.String(), "_change": pl.String(), "_amount": amount}
        self._schema = {f"top_reason_{rank}{end}": kind for rank in range(1, count + 1) for end, kind in kinds.items()}
        self._schema[_NOTE] = pl.String()

    def after(self, columns: list[str]) -> list[str]:
        """The names of all the result columns, given the engine's own."""
        if clash := next((name for name in columns if name.casefold() in self._schema), None):
            raise BookError(f"the plan's result {clash!r} clashes with a column of the top reasons")
        return [*columns, *self._schema]

    def of(self, policies: pa.Table, statuses: pl.Series) -> pl.DataFrame:
        from rating_engine.scoring.books.columns import python_values

        labels = [one.label for one in self._engine.plan.inputs if one.label in policies.column_names]
        columns = {one: [value for chunk in policies[one].chunks for value in python_values(chunk)] for one in labels}
        priced = [row for row, status in enumerate(statuses) if status in ("priced", "referred")]
        found = self._engine.breakdowns({label: values[row] for label, values in columns.items()} for row in priced)
        cells = dict(zip(priced, map(self._cells, found), strict=True))
        rows = [cells.get(row, {}) for row in range(len(statuses))]
        return pl.DataFrame({name: [row.get(name) for row in rows] for name in self._schema}, self._schema)

    def _cells(self, found: Breakdown | RatingError) -> dict[str, Any]:
        if isinstance(found, RatingError):
            return {_NOTE: f"no breakdown: {found}"}
        largest = [(path, amount) for path, amount in found.parts.items() if amount][: self._count]
        cells = (cell for path, amount in largest for cell in (path, found.changes[path], self._number(amount)))
        note = f"estimates, each within about {found.error:f}" if found.error else None
        return {**dict(zip(self._schema, cells, strict=False)), _NOTE: note}
