"""What a cell's look adds to its meaning: struck-out text, footnote marks, and formats such as 5% or 01001."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from rating_engine.batch.currencies import format_currency
from rating_engine.batch.workbooks.markup import Font, Run

STRUCK_OUT = "is struck out"

_MARK = r"(?:[1-9a-z]|[*†‡§]+|[(\[](?:[0-9]+|[a-z])[)\]])"
_FOOTNOTE = re.compile(rf"{_MARK}\)?(?:[, ]+{_MARK})*", re.I)
# With these a raised mark is part of the word: 1st, m2, a trade mark.
_SPELLING = re.compile(
    r"(?:\d\^(?:st|nd|rd|th|er|re|ère|ème)|(?<![a-z])(?:[ck]?m|ft|yd|in)\^[23]|\^(?:tm|sm|®|™))$", re.I
)
# After these it could be a power, or the end of a code such as A1.
_OPEN_ENDED = re.compile(r"(?:(?:^|[x×*] ?)10|(?<![^\W\d])[^\W\d]{1,2})$")
_LITERAL = re.compile(r'"[^"]*"|\\.|[_*].|\[[^]]*]')
_BAND = re.compile(r"[0#l] ?\+|[<>≤≥]|\b(?:over|under|up to|or more|or less)\b", re.I)


class UnclearCell(str):
    """All the characters of a cell that cannot be taken at its word. `cause` completes a sentence about it."""

    cause: str

    def __new__(cls, text: str, cause: str) -> "UnclearCell":
        cell = super().__new__(cls, text)
        cell.cause = cause
        return cell


def text_as_seen(runs: Iterable[Run], cell_font: Font) -> str:
    pieces = [(text, font or cell_font) for text, font in runs if text]
    whole = "".join(text for text, _ in pieces)
    standing = [(text, font) for text, font in pieces if not font.struck]
    if whole.strip() and not any(text.strip() for text, _ in standing):
        return UnclearCell(whole, STRUCK_OUT)
    by_font = groupby(standing, lambda piece: piece[1])
    joined = [("".join(text for text, _ in run), font) for font, run in by_font]
    seen = ""
    for index, (text, font) in enumerate(joined):
        mark, after = text.strip(), "".join(text for text, _ in joined[index + 1 :])
        is_plain = not mark or not (font.raised or font.lowered) or not (seen + after).strip()
        is_spelling = seen[-1:].isalpha() if font.lowered else _SPELLING.search(f"{seen}^{mark}")  # CO2, or 1st
        if is_plain or is_spelling:
            seen += text
        elif font.raised and _is_footnote(seen, text, after):
            seen += " " if after and text != text.rstrip() else ""
        else:
            height = "raised" if font.raised else "lowered"
            return UnclearCell(whole, f"has a {height} {mark!r}, which may or may not be part of it; retype the cell")
    return seen


def _is_footnote(before: str, text: str, after: str) -> bool:
    mark = text.strip()
    if not _FOOTNOTE.fullmatch(mark) or (before and re.match(r"[\w/.,]\w|\w", (text + after)[len(text.rstrip()) :])):
        return False
    return not (mark.isalnum() and _OPEN_ENDED.search(before))


class NumberFormat(NamedTuple):
    percent: bool = False
    digits: int = 0  # the length to which zeros pad it
    currency: str = ""
    band: bool = False  # it may show 5 as `5+` or `<5`

    @classmethod
    def read(cls, code: str) -> "NumberFormat":
        bare = _LITERAL.sub("", code).partition(";")[0]
        digits = len(bare) if re.fullmatch("00+", bare) else 0
        band = bool(_BAND.search(re.sub(r'\[[^]]*]|[_*].|["\\]', "", code)))
        return cls("%" in bare, digits, format_currency(code), band)


def percentage(number: float) -> float:
    """0.07 as 7, where multiplying would give 7.000000000000001."""
    return float(Decimal(repr(number)).scaleb(2))
