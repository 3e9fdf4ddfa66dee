"""Making sure that a book is in one currency, since signs are dropped and nothing is converted."""

import polars as pl

from rating_engine.batch.errors import BookError
from rating_engine.batch.spellings import CURRENCY_SIGNS


class OneCurrency:
    """Remembers the first currency of a book, through all its columns and files."""

    def __init__(self) -> None:
        self.first: tuple[str, str] | None = None

    def see(self, sign: str, place: str, row: int, column: str) -> None:
        where = f"{place}: row {row}, {column}"
        first_sign, first_where = self.first = self.first or (sign, where)
        if sign != first_sign:
            raise BookError(
                f"{where} is in {sign}, but {first_where.removeprefix(f'{place}: ')} is in {first_sign}. "
                "Convert the amounts to the plan's currency, or remove the signs if it expects several"
            )


def first_signs(texts: pl.Series) -> list[tuple[int, str]]:
    """Each currency sign in a column, after the position where it first appears."""
    found = ((texts.str.contains(sign, literal=True).arg_true(), sign) for sign in CURRENCY_SIGNS)
    return sorted((positions[0], sign) for positions, sign in found if len(positions))
