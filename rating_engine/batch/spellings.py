"""How people spell numbers and dates, and every way in which one cell can be read."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from functools import lru_cache

from rating_engine.plan.schema import Input
from rating_engine.plan.values import SPACES

MARKS = (".", ",")
CURRENCY_SIGNS = "$€£¥₹"
DATE_ORDERS = ("dmy", "mdy")
LARGEST_FRACTION = 2  # an input whose maximum is no more than this holds 0.6 for 60%


def says_percent(declared: Input) -> bool:
    return bool(re.search("percent|per.cent|pct|%", f"{declared.name} {declared.label}", re.I))


def _number_pattern(mark: str) -> str:
    """Python and Polars both run this, so it keeps to the syntax that they share."""
    groupers = ["," if mark == "." else r"\.", "[ \u00a0\u202f]", "['’]"]
    wholes = ["[0-9]+", *(f"[1-9][0-9]{{0,2}}(?:{grouper}[0-9]{{3}})+" for grouper in groupers)]
    if mark == ".":
        wholes.append("[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")  # lakhs and crores
    digits = f"(?:(?:{'|'.join(wholes)})(?:[{mark}][0-9]+)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    space, currency, sign = f"[{SPACES}]*", f"[{CURRENCY_SIGNS}]", "[-+−]"
    amount = f"(?:{currency}{space}{digits}|{digits}(?:{space}{currency})?)"
    return rf"^{space}(?:{sign}?{amount}|{currency}{space}{sign}{digits}|\({amount}\)){space}$"


NUMBER_PATTERNS = {mark: _number_pattern(mark) for mark in MARKS}
# Applied in order to a cell that matches its mark's pattern, these leave a plain number.
NUMBER_REWRITES = {
    ".": (("[^-+−(0-9eE.]", ""), ("[−(]", "-")),
    ",": (("[^-+−(0-9eE,]", ""), ("[−(]", "-"), (",", ".")),
}


def number_readings(text: str) -> dict[str, str]:
    """The plain spelling of a number under each decimal mark that can read it: `1,250` is 1250 or 1.250."""
    readings = {}
    for mark in MARKS:
        if re.match(NUMBER_PATTERNS[mark], text):
            readings[mark] = text
            for pattern, replacement in NUMBER_REWRITES[mark]:
                readings[mark] = re.sub(pattern, replacement, readings[mark])
    return readings


def proven(readings: Iterable[Mapping[str, object]]) -> str:
    """The decimal mark or order of dates that the cells with only one reading agree on, or else ""."""
    choices = {choice for found in readings if len(found) == 1 for choice in found}
    return choices.pop() if len(choices) == 1 else ""


_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {
    spelling: str(number) for number, name in enumerate(_MONTH_NAMES, 1) for spelling in (name, name[:3], name[:4])
}
_YEAR, _GAP, _ORDINAL = "(?P<year>[0-9]{4})", "[-/., ]{1,2}", "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_MIDNIGHT = re.compile(r"[t ](?:0?0:00(?::00(?:\.0+)?)?(?:z|\+00:?00)?|12:00(?::00)? ?am)$")
_DAY_FIRST = re.compile(f"(?P<day>[0-9]{{1,2}})[-/.] ?(?P<month>[0-9]{{1,2}})[-/.] ?{_YEAR}")
_PLAIN_DATES = [
    re.compile(f"{_YEAR}[-/.](?P<month>[0-9]{{1,2}})[-/.](?P<day>[0-9]{{1,2}})"),
    re.compile("(?P<year>(?:19|20)[0-9]{2})(?P<month>[0-9]{2})(?P<day>[0-9]{2})"),
    re.compile(f"{_ORDINAL}(?:{_GAP})?(?P<month>[a-z]+)(?:{_GAP})?{_YEAR}"),
    re.compile(f"(?P<month>[a-z]+){_GAP}{_ORDINAL}{_GAP}{_YEAR}"),
]


@lru_cache(maxsize=2**16)
def date_readings(text: str) -> dict[str, date]:
    """The date under each order of day and month that can read it. A two-digit year has no reading."""
    text = _MIDNIGHT.sub("", text.strip(SPACES).lower())
    if match := _DAY_FIRST.fullmatch(text):
        parts = {"dmy": match.group("year", "month", "day"), "mdy": match.group("year", "day", "month")}
    elif match := next(filter(None, (pattern.fullmatch(text) for pattern in _PLAIN_DATES)), None):
        parts = dict.fromkeys(DATE_ORDERS, match.group("year", "month", "day"))
    else:
        return {}
    readings = {}
    for order, (year, month, day) in parts.items():
        with suppress(ValueError):
            readings[order] = date(int(year), int(_MONTHS.get(month, month)), int(day))
    return readings
