"""Codes that have lost their zeros, where a stored plan does not give their length but the book shows it."""

import polars as pl

from rating_engine.batch.sources.source import Cells, to_polars
from rating_engine.batch.sources.text_search import holds_text
from rating_engine.errors import Refusal
from rating_engine.plan.values import SPACES

_MOST_LOST = 2  # zeros


def refuse_short_codes(cells: Cells) -> None:
    """Refuses `1001` beside `75001`, if `010` is a prefix."""
    for field, column in cells.columns.items():
        if not (field.zero_led_prefixes and holds_text(column)):
            continue
        texts = to_polars(column).cast(pl.String)
        distinct = {text: text.strip(SPACES) for text in texts.drop_nulls().unique()}
        codes = {text: code for text, code in distinct.items() if code.isdigit()}
        lengths, prefixes = set(map(len, codes.values())), tuple(field.zero_led_prefixes)
        # Codes that have kept their zeros show that their length is right, whatever is longer.
        intact = {len(code) for code in codes.values() if code[0] == "0"}
        short = {
            text: whole
            for text, code in codes.items()
            for whole in (code.zfill(length) for length in lengths if 0 < length - len(code) <= _MOST_LOST)
            if whole.startswith(prefixes) and len(code) not in intact
        }
        first_rows = {
            length: cells.rows[texts.is_in([text for text, code in codes.items() if len(code) == length]).arg_true()[0]]
            for length in set(map(len, short.values()))
        }
        for at in texts.is_in(list(short)).arg_true() if short else ():
            whole = short[texts[at]]
            cause = f"is shorter than the code in row {first_rows[len(whole)]}, and may be {whole!r} without its zeros"
            cells.faults.setdefault(at, Refusal("wrong_type", field.name, f"{texts[at]!r} {cause}"))
