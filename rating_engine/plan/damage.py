"""What a spreadsheet or a data frame makes of a listed level, when it takes it for a number or a date."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property

from rating_engine.plan.values import WILDCARD, fold

LONGEST = 60  # longer text is no number and no date
SERIAL_DIGITS = 5  # a spreadsheet's count of days, for the years 1927 to 2173
_SERIAL_ZERO = date(1899, 12, 30)
_KEPT_DIGITS = 15  # a spreadsheet makes zeros of the rest

_ERROR = re.compile(r"#(?:n/[abdt]|nv|nd|н/д|i/t|getting_data|#{2,}|[¡¿]?[^\W\d][\w/.]*[!?])")
_WRAPPING = "'\"=$€£ "
_DIGITS = r"[+-]?(?=[{point}]?[0-9])(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{groups}' ][0-9]{{3}})+)(?:[{point}][0-9]*)?"
_NUMBERS = [
    (re.compile(_DIGITS.format(point=point, groups=groups) + r"(?:e[+-]?[0-9]{1,3})?"), str.maketrans(point, ".", drop))
    for point, groups, drop in ((".", ",", ",' "), (",", ".", ".' "))
]
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?e\+[0-9]+")
_POINT_ZERO = re.compile(r"[0-9]+\.0+")
_LETTER_E = re.compile(r"[0-9]+e[0-9]+")

_MONTH_NAMES = (
    "jan january janv ene gen",
    "feb february févr fev",
    "mar march mär mrz mars mrt",
    "apr april avr abr",
    "may mai mag mei",
    "jun june juin giu",
    "jul july juil lug",
    "aug august août ago",
    "sep sept september set",
    "oct october okt ott out",
    "nov november",
    "dec december dez déc dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_PART = rf"([0-9]{{4}}|[0-9]{{1,2}}|{'|'.join(_MONTHS)})"
_GAP = r"(?:[-/., ]{1,2}|(?<![0-9])|(?![0-9]))"
_DATE = re.compile(rf"{_PART}{_GAP}{_PART}(?:{_GAP}{_PART})?\.?(?:[ t]0?0:00[0-9:.+z]*| 12:00(?::00)? am)?")
_PRINTED_DATE = re.compile(r".*[^\W\d].*|.*[0-9]{4}.*|[0-9]+/[0-9]+/[0-9]{2}.*|[0-9]{2}[-.][0-9]{2}[-.][0-9]{2}.*")

Day = tuple[int | None, int, int | None]  # the last two digits of the year, the month, and the day


def is_spreadsheet_error(folded: str) -> bool:
    """`#N/A`, `#REF!` and their like, in Excel's languages, and the `####` of a narrow column."""
    return folded[:1] == "#" and len(folded) <= LONGEST and _ERROR.fullmatch(folded) is not None


class Spellings:
    """What a text input's levels and prefixes become when they are damaged."""

    def __init__(
        self, levels: Iterable[str], prefixes: Iterable[str] = (), length: int = 0, is_compared: bool = False
    ) -> None:
        """`is_compared` says that the input is compared with another, whose text the plan does not know either."""
        self.levels, self._length, self.is_compared = levels, length, is_compared
        self.prefixes = {fold(prefix) for prefix in prefixes} - {WILDCARD}
        codes = sorted(filter(_is_digits, self.prefixes))
        self.has_digit_prefixes = bool(codes)
        self._zero_led = {} if length else {_number(code): code for code in codes if code[0] == "0"}

    @cached_property
    def _numbers(self) -> dict[str, str]:
        found = {number: level for level in self.levels if (number := _number(fold(level)))}
        cut = {
            number[:_KEPT_DIGITS].ljust(len(number), "0"): level
            for number, level in found.items()
            if len(number) > _KEPT_DIGITS and _is_digits(number)
        }
        return cut | found

    @cached_property
    def _days(self) -> dict[Day, str]:
        return {day: level for level in self.levels if not level.isdigit() for day in _days(fold(level))}

    @cached_property
    def _roundings(self) -> dict[int, dict[Decimal, str]]:
        return {}

    @property
    def has_numbers(self) -> bool:
        return self.is_compared or self.has_digit_prefixes or bool(self._numbers)

    @property
    def has_dates(self) -> bool:
        return bool(self._days)

    @cached_property
    def has_serials(self) -> bool:
        """Whether five digits are more likely a count of days than one more code."""
        return self.has_dates and not any(len(level) == SERIAL_DIGITS and level.isdigit() for level in self.levels)

    def whole_numbers(self) -> list[str]:
        """Unlisted digits can be damaged only if they are one of these, leading zeros aside, or a count of days."""
        return list(filter(_is_digits, {**self._numbers, **self._zero_led}))

    def original(self, folded: str) -> str | None:
        """The level or prefix that this unlisted text may have been: "" if it is not clear which, None if none."""
        if len(folded) > LONGEST or folded in self.prefixes:
            return None
        if self.has_numbers and (number := _number(folded)):
            found = self._numbers.get(number) or self._rounded_from(folded, number)
            if found is None and self.has_digit_prefixes:
                found = self._prefix_of(folded, number)
            if found is not None:
                return found
        if self.is_compared and _POINT_ZERO.fullmatch(folded):
            return ""
        if not self._days:
            return None
        return next((self._days[day] for day in self._printed_days(folded) if day in self._days), None)

    def _rounded_from(self, folded: str, number: str) -> str | None:
        """A spreadsheet shows a long code as `1.23457E+11`, and saves it so."""
        if not _ROUNDED.fullmatch(folded):
            return None
        places = min(max(folded.index("e") - 2, 0), _KEPT_DIGITS - 1)
        if places not in self._roundings:
            # The added digit makes a tie round up, as a spreadsheet's does.
            wholes = ((Decimal(f"{one}.1"), level) for one, level in self._numbers.items() if _is_digits(one))
            self._roundings[places] = {Decimal(f"{one:.{places}e}"): level for one, level in wholes}
        return self._roundings[places].get(
            Decimal(f"{Decimal(f'{number}.1' if number.isdigit() else number):.{places}e}")
        )

    def _prefix_of(self, folded: str, number: str) -> str | None:
        if _is_digits(folded):
            prefix = self._zero_led.get(number, "")
            return prefix if len(prefix) > len(folded) else None
        starts = (folded[:size] for size in range(1, len(folded)))
        is_listed = any(start in self.prefixes and not _is_digits(start) for start in starts)
        if is_listed or not _is_digits(number) or _LETTER_E.fullmatch(folded):
            return None
        # `750.0` starts as `750` does, unless zeros have gone from its front too.
        return None if _POINT_ZERO.fullmatch(folded) and not (self._zero_led or self._length) else ""

    def _printed_days(self, folded: str) -> Iterator[Day]:
        days: Iterable[Day] = _days(folded) if _PRINTED_DATE.fullmatch(folded) else ()
        digits = folded.removesuffix(".0")
        if self.has_serials and len(digits) == SERIAL_DIGITS and _is_digits(digits) and digits[0] != "0":
            counted = _SERIAL_ZERO + timedelta(int(digits))
            days = [(counted.year % 100, counted.month, counted.day)]
        for year, month, day in days:
            # A level without a year was given that year's, and one without a day was given the first.
            yield from ((year, month, day), (None, month, day), (year, month, None if day == 1 else day))


def _is_digits(text: str) -> bool:
    return text.isdigit() and text.isascii()


def _number(folded: str) -> str:
    """The number that a spreadsheet takes the text for, in one spelling; or else ""."""
    if _is_digits(folded):
        return folded.lstrip("0") or "0"
    text = folded.removesuffix("%").strip(_WRAPPING)
    for pattern, plain in _NUMBERS if len(text) <= LONGEST else ():
        if pattern.fullmatch(text):
            number = Decimal(text.translate(plain))
            return f"{number.scaleb(-2 if folded.endswith('%') else 0).normalize() + 0:f}"
    return ""


def _days(folded: str) -> Iterator[Day]:
    """Each day that the text could name, in any country's order."""
    if len(folded) > LONGEST or not (match := _DATE.fullmatch(folded)):
        return
    a, b, c = match.groups()
    orders = [(a, b, c), (c, b, a), (c, a, b)] if c else [(None, a, b), (None, b, a), (a, b, None), (b, a, None)]
    for year, month, day in orders:
        number = _MONTHS.get(month) or int(month)
        is_year = year is None or (year.isdigit() and (len(year) == 2 or (len(year) == 4 and year >= "1900")))
        is_day = day is None or (day.isdigit() and len(day) <= 2 and 1 <= int(day) <= 31)
        if is_year and is_day and 1 <= number <= 12 and (month in _MONTHS or len(month) <= 2):
            yield None if year is None else int(year) % 100, number, None if day is None else int(day)
