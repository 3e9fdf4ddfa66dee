"""The currency that a cell's text or format shows, and which signs can stand for the same one."""

import re
from collections.abc import Iterable
from locale import windows_locale

from rating_engine.batch.spellings import CURRENCY_SIGNS

_CODES = {"USD": "US$", "CAD": "CA$", "AUD": "AU$", "NZD": "NZ$", "EUR": "€", "GBP": "£", "JPY": "JP¥", "INR": "₹"}
_NAMES = {**_CODES, "U.S.$": "US$", "$US": "US$", "C$": "CA$", "CAN$": "CA$", "CDN$": "CA$", "$CA": "CA$", "A$": "AU$"}
_SIGN = rf"(?<![A-Z.])(?:U\.S\.|[A-Z]{{1,3}})[$¥]|\$(?:US|CA)\b|[{CURRENCY_SIGNS}]"
_TYPED = re.compile(_SIGN)
_FORMATTED = re.compile(rf"\[\$(?P<tagged>[^]-]+)(?:-(?P<locale>[^]]*))?|{_SIGN}|\b(?:{'|'.join(_CODES)}|CHF)\b")
_WITH_COUNTRY = re.compile(r"(.) \((..)\)")
_USUALLY = {"$": "US$", "¥": "JP¥"}


def typed_currencies(text: str) -> list[str]:
    return [_NAMES.get(sign, sign) for sign in _TYPED.findall(text)]


def format_currency(code: str) -> str:
    """`$ (CA)` is a plain dollar sign that the format says is Canada's, as `[$$-1009]` does."""
    # `[$-409]` names a language, and `_€` is a space as wide as that sign.
    if not (found := _FORMATTED.search(re.sub(r'\[\$-[^]]*]|[_*].|[\\"]', "", code))):
        return ""
    sign, locale = (found["tagged"] or found[0]).strip(), found["locale"] or ""
    if re.fullmatch("[0-9a-fA-F]+", locale):
        locale = windows_locale.get(int(locale, 16) & 0xFFFF, "")
    if sign in _USUALLY and (country := re.search("[-_]([A-Z]{2})$", locale)):
        return f"{sign} ({country[1]})"
    return _NAMES.get(sign, sign)


def other_currency(sign: str, earlier: Iterable[str]) -> str:
    """The first of the earlier signs that cannot stand for the same currency, or else ""."""
    return next((other for other in earlier if not _agree(sign, other)), "")


def _agree(first: str, second: str) -> bool:
    """A bare `$` goes with any that looks the same, and with `US$`. Whoever writes `C$` beside it means another."""
    for bare, other in ((first, second), (second, first)):
        if bare in _USUALLY and (other.startswith(f"{bare} (") or other == _USUALLY[bare]):
            return True
    return _WITH_COUNTRY.sub(r"\2\1", first) == _WITH_COUNTRY.sub(r"\2\1", second)
