"""Bands as people label them (`18-24`, `75+`, `<=5`, `(0,5]`), and the intervals that a column of them means."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from exporter.tables.cells import WrongKindError, read_day, read_decimal
from rating_engine.plan.values import EPOCH, Interval

BandRule = Literal["up_to_next", "from_previous", "as_written"]


class Band(NamedTuple):
    """An end is None where the band is open. Its flag is None where the label leaves that to the column's rule."""

    low: Decimal | None
    high: Decimal | None
    low_closed: bool | None = None
    high_closed: bool | None = None

    @property
    def needs_rule(self) -> bool:
        """Whether a fraction just above the band may or may not belong to it, as 24.5 is to `18-24`."""
        return self.high is not None and self.high_closed is None

    def mirrored(self) -> "Band":
        low, high = (None if end is None else end.copy_negate() for end in (self.high, self.low))
        return Band(low, high, self.high_closed, self.low_closed)


# Each label with one end: its pattern, the end that it gives and whether that end is inside.
_ONE_ENDED = [
    (re.compile(pattern, re.I), end, closed)
    for pattern, end, closed in (
        (r"(?:<=|=<|≤|at most |no more than |up to and including )(.+)", "high", True),
        (r"(?:<|under |below |less than |fewer than |before )(.+)", "high", False),
        (r"up to (.+)", "high", None),
        (r"(.+?) (?:and|or|&) (?:under|below|less|fewer|lower|younger|earlier|prior)", "high", None),
        (r"(?:>=|=>|≥|at least )(.+)", "low", True),
        (r"(?:>|over |above |more than |greater than |after )(.+)", "low", False),
        (r"(.+?)(?:\+| plus| (?:and|or|&) (?:over|above|more|up|higher|greater|later))", "low", None),
    )
]
_BRACKETS = re.compile(r"([\[(\]])(.+)([\])\[])")
_EITHER_WAY = re.compile(r"(?:\+/-|±)(.+)")
_DASH = re.compile(r"[-‐‑‒–—−~]| to | through ", re.I)  # noqa: RUF001
_UNBOUNDED = (("-inf", "-infinity", "-∞", "−∞"), ("inf", "+inf", "infinity", "∞", "+∞"))
_LONGEST = 120


def read_end(text: str, kind: str, decimal: str, scale: Decimal | None, date_order: str) -> Decimal:
    """One end of a band. Dates count days from 1970."""
    if kind == "date":
        return Decimal(read_day(text, date_order).toordinal() - EPOCH)
    return read_decimal(text, decimal, scale)


def read_band(
    text: str, kind: str = "number", decimal: str = ".", scale: Decimal | None = None, date_order: str = ""
) -> Band:
    if len(text) > _LONGEST:
        raise ValueError("is too long to be a band")
    band = _read_label(" ".join(text.split()), lambda end: read_end(end.strip(), kind, decimal, scale, date_order))
    if band.low is not None and band.high is not None and band.low > band.high:
        raise ValueError("ends before it starts")
    return band


def _read_label(text: str, read: Callable[[str], Decimal]) -> Band:
    problems: list[ValueError] = []

    def attempt(end: str) -> Decimal | None:
        try:
            return read(end)
        except ValueError as error:
            problems.append(error)
            return None

    def pairs(inner: str, separator: re.Pattern[str]) -> set[tuple[Decimal | None, Decimal | None]]:
        found = set()
        for cut in separator.finditer(inner):
            ends = inner[: cut.start()].strip(), inner[cut.end() :].strip()
            unbounded = [end.lower() in names for end, names in zip(ends, _UNBOUNDED, strict=True)]
            low, high = (None if skip else attempt(end) for end, skip in zip(ends, unbounded, strict=True))
            if [low is None, high is None] == unbounded:
                _check_suffixes(ends, low, high)
                found.add((low, high))
        if len(found) > 1:
            raise ValueError("can be read as more than one band: put a space after the mark between its ends")
        return found

    if bracketed := _BRACKETS.fullmatch(text):
        inner = bracketed[2]
        for low, high in pairs(inner, re.compile(";|, " if ";" in inner or ", " in inner else ",")):
            return Band(low, high, bracketed[1] == "[", bracketed[3] == "]")
    if (size := _EITHER_WAY.fullmatch(text)) and (number := attempt(size[1])) is not None:
        return Band(-number, number, True, True)
    if (number := attempt(text)) is not None:
        return Band(number, number)
    for pattern, end, closed in _ONE_ENDED:
        if (label := pattern.fullmatch(text)) and (number := attempt(label[1])) is not None:
            return Band(number, None, closed) if end == "low" else Band(None, number, None, closed)
    for low, high in pairs(text, _DASH):
        return Band(low, high)
    telling = next((problem for problem in problems if not isinstance(problem, WrongKindError)), None)
    raise ValueError(f"has an end that {telling}" if telling else "is not a band such as 18-24, 75+, <=5 or (0,5]")


def _check_suffixes(ends: tuple[str, str], low: Decimal | None, high: Decimal | None) -> None:
    """In `10-20K` and `5-10%` the suffix may be meant for both ends. In `500-1K` it cannot be."""
    if low and high:
        percent, thousand = ([end.lower().endswith(suffix) for end in ends] for suffix in "%k")
        if percent[0] != percent[1] or (thousand == [False, True] and low * 1000 <= high):
            raise ValueError("has a % or K on only one end: write it on both")


def to_intervals(bands: Sequence[Band], rule: BandRule = "as_written") -> list[Interval]:
    """The intervals of one run of bands.

    `up_to_next` ends `18-24` just short of 25, and `0-5` just short of a `5-10` that follows it. `from_previous` starts
    them just past 17 and 5. A band grows by at most one unit of its last digit, so a missing band stays a gap.
    """
    if rule == "up_to_next":
        bands = _stretched(bands)
    elif rule == "from_previous":
        bands = [band.mirrored() for band in _stretched([band.mirrored() for band in bands])]
    return [
        Interval(
            -math.inf if band.low is None else float(band.low) + 0.0,
            math.inf if band.high is None else float(band.high) + 0.0,
            band.low is not None and band.low_closed is not False,
            band.high is not None and band.high_closed is not False,
        )
        for band in bands
    ]


def _stretched(bands: Sequence[Band]) -> list[Band]:
    starts = sorted({(band.low, band.low_closed is False) for band in bands if band.low is not None})
    ends = [end for band in bands for end in band[:2] if end is not None]
    finest = min(map(_unit, ends), default=Decimal(1))

    def following(band: Band, high: Decimal) -> tuple[Decimal, bool] | None:
        """The start of the next band, and whether that band leaves it out."""
        index = bisect_left(starts, (high, band.low == high))
        return starts[index] if index < len(starts) and starts[index][0] <= high + _unit(high) else None

    neighbours = [following(band, band.high) if band.high is not None and band.needs_rule else None for band in bands]
    touching = any(start == (band.high, False) for band, start in zip(bands, neighbours, strict=True))
    stretched = []
    for band, start in zip(bands, neighbours, strict=True):
        if start and (start[0] == band.high or not (touching or start[1])):
            band = band._replace(high=start[0], high_closed=start[1])
        elif band.high is not None and band.needs_rule and not touching:
            band = band._replace(high=band.high + finest, high_closed=False)
        stretched.append(band)
    return stretched


def _unit(number: Decimal) -> Decimal:
    """One in the last digit typed."""
    return Decimal(1).scaleb(int(number.as_tuple().exponent))
