"""Bands as people label them: `18-24`, `64 and older`, `Prior to 1990`, `1 to < 2`, `Over 10 to 20`, `(0,5]`."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from exporter.tables.bands import Band
from exporter.tables.cells import WrongKindError, read_day, read_decimal, split_suffix
from rating_engine.plan.values import EPOCH

_LONGEST = 120


class _Wording(NamedTuple):
    """The words around one end of a band. `closed` is None where the column's rule decides."""

    pattern: re.Pattern[str]
    is_low: bool
    closed: bool | None
    by_age: bool  # `is_low` holds for an age, and the reverse for a year or a date


def _wording(pattern: str, end: str, closed: bool | None) -> _Wording:
    return _Wording(re.compile(pattern, re.I), end in ("low", "older"), closed, end in ("older", "newer"))


_AND = " ?(?:and|or|&) ?"
_LESS, _MORE = "(?:less|fewer|lower)", "(?:more|greater|higher)"
_WORDINGS = [
    _wording(
        rf"(?:<=|=<|≤|< or =|at most |not? (?:{_MORE}|later) than |not (?:over|above|exceeding) )(.+)", "high", True
    ),
    _wording(rf"(?:{_LESS} than or equal to |up to (?:and|&) including |on or before )(.+)", "high", True),
    _wording(rf"(?:<|under |below |{_LESS} than |before |prior to |earlier than |pre[- ])(.+)", "high", False),
    _wording(r"up to,? (?:but )?(?:not including|excluding) (.+)", "high", False),
    _wording(r"(?:up ?to|through|thru) (.+)", "high", None),
    _wording(rf"(.+?){_AND}(?:under|below|{_LESS}|earlier|prior|before)", "high", None),
    _wording(
        rf"(?:>=|=>|≥|> or =|at least |not? {_LESS} than |{_MORE} than or equal to |on or after )(.+)", "low", True
    ),
    _wording(rf"(?:>|over |above |{_MORE} than |after |later than |post[- ]|exceeding )(.+)", "low", False),
    _wording(r"(?:in )?excess of (.+)", "low", False),
    _wording(
        rf"(.+?)(?:\+| plus| onwards?|{_AND}(?:over|above|{_MORE}|up|upwards?|later|after|subsequent))", "low", None
    ),
    _wording(r"(?:from|since) (.+)", "low", None),
    _wording(rf"(.+?){_AND}older", "older", None),
    _wording(r"older than (.+)", "older", False),
    _wording(rf"(.+?){_AND}(?:newer|younger)", "newer", None),
    _wording(r"(?:newer|younger) than (.+)", "newer", False),
]
_BRACKETS = re.compile(r"([\[(\]])(.+)([\])\[])")
_EITHER_WAY = re.compile(r"(?:\+/-|±)(.+)")
_INEQUALITY = re.compile(r"(.+?) ?(<=|≤|<) ?[^\W\d][\w ]*? ?(<=|≤|<) ?(.+)")
_BETWEEN = re.compile(r"between (.+) (?:and|&) (.+)", re.I)
_EITHER = re.compile(r"([0-9]+) (?:or|and|&) ([0-9]+)", re.I)
_SHORT_YEARS = re.compile(r"((1[89]|20)[0-9]{2}) ?[-–] ?([0-9]{2})")
_DASH = re.compile(r"[-‐‑‒–—−~]|\.{2,3}|…| (?:up )?to | through | thru ", re.I)  # noqa: RUF001
_JOINT = re.compile(r",? (?:and|but|&) |, | ", re.I)
_QUALIFIER = re.compile(r"\b(?:or|and|not?)$|[&=/]$", re.I)  # `At or above` is not `above`
_STATED = re.compile(r"(?<![a-z])(in|ex)cl(?:\.|usive|uded)?\)?$", re.I)
_UNBOUNDED = (
    ("-inf", "-infinity", "-∞", "−∞"),
    ("inf", "+inf", "infinity", "∞", "+∞", "up", "over", "above", "unlimited"),
)


class BackwardsError(ValueError):
    """The label's greater end comes first."""

    def __init__(self, band: Band) -> None:
        super().__init__("ends before it starts")
        self.band = band


class OneSuffixError(ValueError):
    """`10-20K` starts at 10 or at 10,000. `band` is the second reading, and `bare` the first one's start."""

    def __init__(self, band: Band, bare: Decimal) -> None:
        super().__init__("has a K or M on only one end: write it on both, or write the numbers in full")
        self.band, self.bare = band, bare


def read_end(text: str, kind: str, decimal: str, scale: Decimal | None, date_order: str) -> Decimal:
    """One end of a band. Dates count days from 1970."""
    if kind == "date":
        return Decimal(read_day(text, date_order).toordinal() - EPOCH)
    return read_decimal(text, decimal, scale)


def read_band(
    text: str, kind: str = "number", decimal: str = ".", scale: Decimal | None = None, date_order: str = ""
) -> Band:
    """A label on its own. `in_column` settles those that only their neighbours make clear."""
    if len(text) > _LONGEST:
        raise ValueError("is too long to be a band")
    label = _Label(lambda end: read_end(end.strip(), kind, decimal, scale, date_order), kind == "date")
    band = label.band(re.sub(r" \(?incl(?:\.|usive)\)?$", "", " ".join(text.split()), flags=re.I))
    if band.low is None or band.high is None or band.low <= band.high:
        return band
    if band[2:] != (None, None):
        raise ValueError("ends before it starts")
    if band.low > 0 or kind == "date":
        raise BackwardsError(Band(band.high, band.low))
    return Band(band.high, band.low)  # credits are listed by size: `-1% to -5%`


def read_heading(header: str, is_low: bool, name: str) -> tuple[Band, bool]:
    """What a header such as `Over` or `Age less than` makes of a 1 beneath it, and whether that is beyond doubt.

    `Amount over` is not, since `Mph over` may only name what is measured. `name` is the key's, as in `Under age`.
    """
    if stated := _STATED.search(header):
        one, closed = Decimal(1), stated[1].lower() == "in"
        return Band(one, None, closed) if is_low else Band(None, one, None, closed), True
    words = re.findall(r"[^\W_]+|[<>=≤≥]+|[&/]", re.sub(r"\([^<>≤≥]*?\)", "", header))
    words = next((words[:end] for end in range(1, len(words)) if "".join(words[end:]).casefold() == name), words)
    for start in range(len(words)):
        before, wording = " ".join(words[:start]), " ".join(words[start:])
        with suppress(ValueError):
            band = read_band(f"{wording} 1")
            if (band.low is None) != (band.high is None) and not _QUALIFIER.search(before):
                return band, before.lower() in ("", "but") or not wording.isalpha()
    return Band(None, None), False


def in_column(read: Callable[[str], Band], labels: Collection[str]) -> Callable[[str], Band]:
    """Reads `850-800` where no band of the column runs upwards, and `10-20K` where another ends at about 10K."""
    clear, tops = [], set()
    for label in labels:
        try:
            clear.append(band := read(label))
            tops.add(band.high)
        except OneSuffixError as error:
            tops.add(error.band.high)
        except ValueError:
            continue
    runs_up = any(band[2:] == (None, None) and (band.high or 0) > (band.low or 0) > 0 for band in clear)
    runs_up |= any(band.low == 0 and (band.high or 0) > 0 for band in clear)

    def read_label(text: str) -> Band:
        try:
            return read(text)
        except BackwardsError as error:
            if runs_up:
                raise ValueError("ends before it starts, unlike other bands of its column") from None
            return error.band
        except OneSuffixError as error:
            if any(top is not None and error.bare < top <= (error.band.low or 0) for top in tops):
                return error.band
            raise

    return read_label


class _Label:
    def __init__(self, read: Callable[[str], Decimal], is_date: bool) -> None:
        self.read, self.is_date = read, is_date
        self.problems: list[ValueError] = []

    def band(self, text: str) -> Band:
        for form in (self._in_symbols, self._point, self._one_ended, self._two_ended):
            if len(found := set(form(text))) > 1:
                raise ValueError("can be read as more than one band: put a space after the mark between its ends")
            if found:
                return found.pop()
        if telling := next((problem for problem in self.problems if not isinstance(problem, WrongKindError)), None):
            raise ValueError(f"has an end that {telling}")
        raise WrongKindError("is not a band such as 18-24, 75+, <=5 or (0,5]")

    def _number(self, text: str) -> Decimal | None:
        try:
            return self.read(text)
        except ValueError as error:
            self.problems.append(error)
            return None

    def _in_symbols(self, text: str) -> Iterator[Band]:
        if bracketed := _BRACKETS.fullmatch(text):
            inner = bracketed[2]
            for low, high in _cuts(inner, re.compile(";|, " if ";" in inner or ", " in inner else ",")):
                yield from self._from_ends(low, high, bracketed[1] == "[", bracketed[3] == "]")
        elif sides := _INEQUALITY.fullmatch(text):
            yield from self._from_ends(sides[1], sides[4], sides[2] != "<", sides[3] != "<")
        elif (size := _EITHER_WAY.fullmatch(text)) and (number := self._number(size[1])) is not None:
            yield Band(-number, number, True, True)

    def _point(self, text: str) -> Iterator[Band]:
        if (number := self._number(text)) is not None:
            yield Band(number, number)

    def _one_ended(self, text: str) -> Iterator[Band]:
        for pattern, is_low, closed, by_age in _WORDINGS:
            if (label := pattern.fullmatch(text)) and (number := self._number(label[1])) is not None:
                if by_age and self._is_calendar(label[1].strip(), number):
                    is_low = not is_low
                yield Band(number, None, closed) if is_low else Band(None, number, None, closed)
                return

    def _is_calendar(self, text: str, number: Decimal) -> bool:
        """`64 and older` goes up from an age, but `1990 and older` goes down from a year."""
        if self.is_date or (text.isdecimal() and 1500 <= number <= 2200):
            return True
        if not 0 <= number < 1000 or re.fullmatch("0[0-9]", text):
            raise ValueError("could count from an age or from a year: write it with <= or >=")
        return False

    def _two_ended(self, text: str) -> Iterator[Band]:
        if (years := _SHORT_YEARS.fullmatch(text)) and not self.is_date:
            if years[2] + years[3] <= years[1]:
                raise ValueError("has a year of two digits: write it in full")
            yield from self._from_ends(years[1], years[2] + years[3])
        elif ends := _BETWEEN.fullmatch(text) or _neighbours(text):
            yield from self._from_ends(ends[1], ends[2])
        elif dashed := [band for cut in _cuts(text, _DASH) for band in self._from_sides(*cut, has_dash=True)]:
            yield from dashed
        else:
            yield from (band for cut in _cuts(text, _JOINT) for band in self._from_sides(*cut, has_dash=False))

    def _from_sides(self, left: str, right: str, has_dash: bool) -> Iterator[Band]:
        """Without a dash, the second side must say that it is the top: `1 but less than 2`."""
        highs = [*_worded(right, is_low=False), *[(right, None)] * has_dash]
        for low, low_closed in (*_worded(left, is_low=True), (left, None)):
            for high, high_closed in highs:
                # Bands that leave out one end hold the other: `Over 10 to 20`, `1 to < 2`.
                yield from self._from_ends(
                    low,
                    high,
                    True if low_closed is None and high_closed is False else low_closed,
                    True if high_closed is None and low_closed is False else high_closed,
                )

    def _from_ends(self, first: str, last: str, *closed: bool | None) -> Iterator[Band]:
        ends = first.strip(), last.strip()
        unbounded = [end.lower() in names for end, names in zip(ends, _UNBOUNDED, strict=True)]
        low, high = (None if skip else self._number(end) for end, skip in zip(ends, unbounded, strict=True))
        if [low is None, high is None] != unbounded:
            return
        own, other = (split_suffix(end)[1] for end in ends)
        if low and high is not None and other and not own:
            shared = self._number(ends[0] + other)
            if other == "%" and shared is not None:
                low = shared
            elif other == "%":
                return
            elif shared is not None and shared <= high:  # unlike `500-1K`
                raise OneSuffixError(Band(shared, high, *closed), low)
        elif low and high and (own == "%") != (other == "%"):
            raise ValueError("has a % on only one end: write it on both")
        elif low and high and own and not other and low > high:
            raise ValueError("has a K or M on only one end: write it on both")
        yield Band(low, high, *closed)


def _neighbours(text: str) -> re.Match[str] | None:
    """`1 or 2` is a band, but `1 or 5` is not."""
    pair = _EITHER.fullmatch(text)
    return pair if pair and int(pair[2]) == int(pair[1]) + 1 else None


def _cuts(text: str, separator: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    return ((text[: cut.start()].strip(), text[cut.end() :].strip()) for cut in separator.finditer(text))


def _worded(text: str, is_low: bool) -> Iterator[tuple[str, bool | None]]:
    """Each way to read one side of a label as words before an end."""
    for wording in _WORDINGS:
        label = wording.pattern.fullmatch(text)
        if label and wording.is_low == is_low and not wording.by_age and label.end(1) == len(text):
            yield label[1], wording.closed
