"""Keeping text from turning into a formula when a spreadsheet opens it."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# Python and Polars both run these. The escapes are the full-width signs, which East Asian Excel reads as the others.
_FORMULA = "^(?:[\t\r]|[ \t\r\n]*[-=+@\uff0d\uff1d\uff0b\uff20])"
_NUMBER = r"^ *[-+](?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)? *$"


def safe_text(text: str) -> str:
    """Puts an apostrophe before text that starts like a formula. A plain number such as `-3` stays as it is."""
    return f"'{text}" if re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text) else text


def safe_column(texts: "pl.Series") -> "pl.Series":
    """`safe_text` for a column of strings."""
    suspect = texts.str.contains(_FORMULA)
    if not suspect.any():
        return texts
    return ("'" + texts).zip_with(suspect & ~texts.str.contains(_NUMBER), texts).alias(texts.name)
