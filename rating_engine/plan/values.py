"""The one set of rules by which a value is read as its declared type."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

from rating_engine.plan.limits import MAX_INTEGER

SPACES = " \t\r\n\f\v\u00a0\u202f"
WILDCARD = "*"
EPOCH = date(1970, 1, 1).toordinal()
EARLIEST_DAY = date(1000, 1, 1).toordinal() - EPOCH  # an earlier date in a policy is a year that lacks digits
# A spreadsheet's day 0, which is one of these two depending on the program that converts it.
ZERO_DAYS = (date(1899, 12, 30).toordinal() - EPOCH, date(1899, 12, 31).toordinal() - EPOCH)
TYPE_NAMES = {
    "number": "a number",
    "integer": "a whole number",
    "text": "text",
    "boolean": "true or false",
    "date": "a date written as YYYY-MM-DD",
    "list": "a list of records",
}

_NUMBER = re.compile(r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity|nan)", re.I | re.A)
_WHOLE = "-?[0-9]{1,15}"
PLAIN_DECIMAL = rf"{_WHOLE}(?:\.[0-9]+)?"
_PLAIN_NUMBERS = {"integer": re.compile(_WHOLE), "number": re.compile(PLAIN_DECIMAL)}
_NOT_NUMBERS = ("bool", "timedelta64")  # though both are Integral
_NARROW = {"float32": 2**24, "float16": 2**11}  # each holds every whole number below this
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_BOOLEANS = {"true": True, "yes": True, "y": True, "1": True, "false": False, "no": False, "n": False, "0": False}


def fold(text: str) -> str:
    """Sets aside outer spaces, letter case, and how accents and spaces are coded."""
    text = text.strip(SPACES).casefold()
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\u00a0", " ").replace("\u202f", " ")


def text_length(text: str) -> int:
    """In characters, without outer spaces and however accents are coded."""
    return len(unicodedata.normalize("NFC", text.strip(SPACES)))


def is_missing(value: Any) -> bool:
    """None, blank text and pandas' own nulls. NaN is not missing: it is a number that is not finite."""
    if isinstance(value, str):
        return not value.strip(SPACES)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_records(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple) or (type(value).__name__ == "ndarray" and value.ndim == 1)
    return is_sequence and all(isinstance(item, dict) for item in value)


def read_number(value: Any) -> float:
    """May give NaN or an infinity, which callers refuse in their own words."""
    if isinstance(value, str):
        value = value.strip(SPACES)
        if _NUMBER.fullmatch(value):
            return float(value)
    elif type(value).__name__ in _NARROW:
        return _as_printed(value)
    elif isinstance(value, Real | Decimal) and type(value).__name__ not in _NOT_NUMBERS:
        try:
            return float(value)
        except OverflowError:
            return math.inf
    raise ValueError(f"is not {TYPE_NAMES['number']}")


def _as_printed(value: Any) -> float:
    """A float32 of 0.1 stands for 0.1, not for the 0.10000000149 that it holds."""
    import numpy as np

    return float(np.format_float_scientific(value))  # `str` follows NumPy's print options


def nearly_whole(number: float) -> float:
    """The whole number that this is to 15 digits, as 0.58 * 100 is; or else the number itself."""
    if number.is_integer() or not abs(number) < 1e15:
        return number
    return shown if (shown := float(f"{number:.15g}")).is_integer() else number


def read_integer(value: Any) -> int:
    number = nearly_whole(read_number(value))
    if not number.is_integer() or abs(number) > MAX_INTEGER:
        raise ValueError(f"is not {TYPE_NAMES['integer']} below 2^53")
    return int(number)


def has_lost_digits(value: Any) -> bool:
    """Whether it is a narrow float so large that it may not be the whole number that was meant."""
    exact = _NARROW.get(type(value).__name__)
    return exact is not None and abs(float(value)) >= exact


def read_text(value: Any) -> str:
    """Text as it stands, or the digits of a whole number."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Integral) and type(value).__name__ not in _NOT_NUMBERS and abs(int(value)) < 10**40:
        return str(int(value))
    if type(value).__name__ == "Interval":  # a band from `pd.cut` is a level, named as pandas prints it
        return str(value)
    if has_lost_digits(value):
        raise ValueError("is a float too narrow to have kept its digits")
    return str(read_integer(value))


def read_boolean(value: Any) -> bool:
    if isinstance(value, str):
        if (truth := _BOOLEANS.get(fold(value))) is not None:
            return truth
    elif type(value).__name__ == "bool" or (isinstance(value, Real | Decimal) and read_number(value) in (0, 1)):
        return bool(value)
    raise ValueError(f"is not {TYPE_NAMES['boolean']}")


def read_date(value: Any) -> date:
    """A time of day is refused rather than dropped, since its date depends on the time zone."""
    if isinstance(value, str) and _DATE.fullmatch(text := value.strip(SPACES)):
        return date.fromisoformat(text)
    if type(value).__name__ == "datetime64":
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime):
        if value.time() == time():
            return value.date()
    elif isinstance(value, date):
        return value
    raise ValueError(f"is not {TYPE_NAMES['date']}")


READERS: dict[str, Callable[[Any], Any]] = {
    "number": read_number,
    "integer": read_integer,
    "text": read_text,
    "boolean": read_boolean,
    "date": read_date,
}


def read_ordinal(value: Any, kind: str) -> float:
    """Any type but text as a finite float; a date counts days from 1970."""
    read = READERS[kind](value)
    if kind == "date":
        return float(read.toordinal() - EPOCH)
    if not math.isfinite(read):
        raise ValueError("is not a finite number")
    return float(read) + 0.0


def plain_numbers(texts: Sequence[str], kind: str) -> list[float] | None:
    """Many numbers or integers at once, if all are written in plain digits."""
    if kind not in _PLAIN_NUMBERS:
        return None
    digits = "".join(texts)
    unsigned = digits.isascii() and digits.isdigit() and all(texts) and max(map(len, texts)) < 16
    return list(map(float, texts)) if unsigned or all(map(_PLAIN_NUMBERS[kind].fullmatch, texts)) else None


def spell(value: Any) -> str:
    """The canonical string of a level, default or key cell: `2`, `0.5`, `true`, `2027-01-01`, or the text itself."""
    if type(value) is not float:  # the commonest, and the last test is slow
        if isinstance(value, str):
            return str.__str__(value)
        if type(value).__name__ == "bool":
            return "true" if value else "false"
        if isinstance(value, date):
            return read_date(value).isoformat()
        if isinstance(value, Integral):
            return str(int(value))
    return repr(float(value) + 0.0).removesuffix(".0")


def spell_ordinal(value: float, kind: str) -> str:
    """The inverse of `read_ordinal`."""
    if kind == "date" and math.isfinite(value):
        return date.fromordinal(int(value) + EPOCH).isoformat()
    return spell(bool(value) if kind == "boolean" else value)


class Interval(NamedTuple):
    """A range key's cell, with dates as days from 1970."""

    low: float
    high: float
    low_closed: bool
    high_closed: bool

    @classmethod
    def read(cls, cell: str, kind: str) -> "Interval":
        """Reads `[18,25)`, `(-inf,5]` or `[2027-01-01,inf)`."""
        ends = [end.strip() for end in cell[1:-1].split(",")]
        if len(ends) != 2 or cell[0] not in "[(" or cell[-1] not in ")]":
            raise ValueError("is not a range such as [18,25) or (-inf,5]")
        kind = "date" if kind == "date" else "number"
        low = -math.inf if ends[0] == "-inf" else read_ordinal(ends[0], kind)
        high = math.inf if ends[1] == "inf" else read_ordinal(ends[1], kind)
        return cls(low, high, cell[0] == "[", cell[-1] == "]")

    def spell(self, kind: str = "number") -> str:
        low, high = spell_ordinal(self.low, kind), spell_ordinal(self.high, kind)
        return f"{'[' if self.low_closed else '('}{low},{high}{']' if self.high_closed else ')'}"

    def span(self, kind: str) -> tuple[float, float]:
        """The first value of this type inside the range, and the first past it."""
        start = self.low if self.low_closed or math.isinf(self.low) else math.nextafter(self.low, math.inf)
        stop = math.nextafter(self.high, math.inf) if self.high_closed else self.high
        if kind == "number":
            return start, stop
        return (start if math.isinf(start) else math.ceil(start)), (stop if math.isinf(stop) else math.ceil(stop))
