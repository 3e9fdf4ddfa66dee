"""What a number's format adds to its meaning: 5% for 0.05, 01001 for 1001, or a currency."""

import re
from decimal import Decimal
from typing import NamedTuple

from rating_engine.batch.spellings import CURRENCY_SIGNS

_LITERAL = re.compile(r'"[^"]*"|\\.|[_*].|\[[^]]*]')
_CODES = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_CURRENCY = re.compile(rf"\[\$([^]-]+)|([{CURRENCY_SIGNS}]|\b(?:{'|'.join(_CODES)}|CHF|CAD|AUD)\b)")


class NumberFormat(NamedTuple):
    percent: bool = False
    digits: int = 0  # the length to which zeros pad it
    currency: str = ""

    @classmethod
    def read(cls, code: str) -> "NumberFormat":
        bare = _LITERAL.sub("", code).partition(";")[0]
        # `[$-409]` names a language, and `_€` is a space as wide as that sign.
        sign = _CURRENCY.search(re.sub(r"\[\$-[^]]*]|[_*].|\\", "", code))
        currency = (sign[1] or sign[2]).strip() if sign else ""
        return cls("%" in bare, len(bare) if re.fullmatch("00+", bare) else 0, _CODES.get(currency, currency))


def percentage(number: float) -> float:
    """0.07 as 7, where multiplying would give 7.000000000000001."""
    return float(Decimal(repr(number)).scaleb(2))
