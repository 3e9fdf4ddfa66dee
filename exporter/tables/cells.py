"""Numbers and dates as they are typed into a cell. Each error completes a sentence that starts with the cell."""

import math
import re
from collections.abc import Collection
from datetime import date
from decimal import Decimal, InvalidOperation

from rating_engine.batch.spellings import CURRENCY_SIGNS, date_readings, number_readings

_PLAIN = {mark: re.compile(rf"-?[0-9]{{1,30}}(?:[{mark}][0-9]{{1,30}})?") for mark in ".,"}
_POWERS = {"%": -2, "k": 3, "thousand": 3, "m": 6, "mm": 6, "mn": 6, "mil": 6, "million": 6, "bn": 9, "billion": 9}
_SUFFIX = re.compile(rf"(.*?) ?({'|'.join(_POWERS)})(\)?)", re.S | re.I | re.A)
_LONGEST = 100
ONE_M = re.compile(r"([0-9]+)(?:[.,][0-9]+)* ?M\b")
_TWO_MS = re.compile(r"[0-9] ?MM\b")
_THOUSANDS = re.compile(
    r"[0-9] ?(?:k|thousand|mn|mil|million)\b|[0-9]{5}|[0-9]{2}[,. ][0-9]{3}", re.I
)  # or millions, in another way
_HUNDREDS = re.compile(r"(?<![0-9.,])(?:2[5-9]|[3-9][0-9])[0-9](?![0-9.,]| ?M)")  # the step before a thousand


class WrongKindError(ValueError):
    """The text is no number or date at all, rather than one that is unclear."""


def read_decimal(text: str, decimal: str = ".", scale: Decimal | None = None) -> Decimal:
    """Reads `$1,000`, `20%`, `15K`, `1M` or `(5)`, keeping the places typed. `decimal` is "" if it is not known."""
    if decimal and _PLAIN[decimal].fullmatch(text):
        number = Decimal(text.replace(",", "."))
    elif len(text) > _LONGEST:
        raise WrongKindError("is not a number")
    elif (suffixed := split_suffix(text))[1]:
        digits, suffix = suffixed
        number = _read_digits(digits, decimal)
        if suffix in ("m", "mm") and not any(sign in text for sign in CURRENCY_SIGNS):
            raise ValueError(f"is unclear: write M for millions, or give unit: {suffix} if it is a measure")
        if suffix == "M" and number >= 1000:
            raise ValueError("has an M that may mean thousands: write the number in full")
        if scale is not None:
            raise ValueError(f"has a {suffix} of its own, so the column's scale would apply twice")
        number = number.scaleb(_POWERS[suffix.lower()])
    else:
        number = _read_digits(text, decimal)
    if scale is not None:
        number *= scale.normalize()
    if not math.isfinite(number):
        raise ValueError("is too large")
    return number


def unclear_m(with_m: Collection[str], column: Collection[str]) -> str:
    """Why the M of a column's cells may be the thousand of older manuals, if it may."""
    if any(map(_TWO_MS.search, column)):
        return "has an M beside cells with MM, so it may mean thousands; write K, or the number in full"
    if any(map(_THOUSANDS.search, column)):
        return ""
    sizes = [float(size) for text in with_m for size in ONE_M.findall(text)]
    if min(sizes) < 10 and max(sizes) < 100 and not any(map(_HUNDREDS.search, column)):
        return ""  # limits such as 1M, 2M and 5M
    return "has an M that may mean thousands or millions; give the column unit: M, with scale: 1000 or scale: 1000000"


def split_suffix(text: str) -> tuple[str, str]:
    """`15K` as `15` and `K`."""
    suffixed = _SUFFIX.fullmatch(text)
    return (suffixed[1] + suffixed[3], suffixed[2]) if suffixed else (text, "")


def _read_digits(text: str, decimal: str) -> Decimal:
    try:
        readings = {mark: Decimal(reading) for mark, reading in number_readings(text).items()}
    except InvalidOperation:
        raise WrongKindError("is not a number") from None
    if not readings or not all(number.is_finite() and abs(number.adjusted()) < 400 for number in readings.values()):
        raise WrongKindError("is not a number")
    # Dollars and pounds are printed as `$10,000`, even in a file that was saved with decimal commas.
    if decimal == "," and len(readings) > 1 and re.search("[$£] ?[0-9]+,", text):
        either = " or ".join(map(str, readings.values()))
        raise ValueError(f"could be {either}: drop the comma if it parts thousands, or else the sign")
    if decimal in readings:
        return readings[decimal]
    if decimal:
        raise WrongKindError(f"is not a number where the decimal mark is '{decimal}'")
    if len(set(readings.values())) > 1:
        either = " or ".join(str(number) for number in readings.values())
        raise ValueError(f"could be {either}: say whether the decimal mark is '.' or ',' with decimal")
    return next(iter(readings.values()))


def read_day(text: str, order: str = "") -> date:
    """`order` is "dmy" or "mdy", where it is known."""
    readings = sorted({day for reading, day in date_readings(text).items() if order in ("", reading)})
    if not readings:
        raise WrongKindError("is not a date")
    if len(readings) > 1:
        raise ValueError(f"could be {readings[0]} or {readings[1]}: write it as YYYY-MM-DD, or give date_order")
    return readings[0]


def read_code(text: str, digits: int) -> str:
    """A code that a spreadsheet took for a number, such as `1001.0`, with its leading zeros put back."""
    code = re.fullmatch(r"([0-9]+)(?:[.,]0+)?", text)
    if not code:
        if re.fullmatch(r"[0-9][.,][0-9]+[eE]\+[0-9]+", text):
            raise ValueError("is a code in scientific notation, which may have lost digits: save the column as text")
        return text
    if 0 < digits < len(code[1]):
        raise ValueError(f"has more than {digits} digits")
    return code[1].zfill(digits)
