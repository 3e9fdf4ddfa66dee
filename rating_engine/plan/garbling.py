"""What copying, quoting or a wrong encoding makes of a level, and what printing makes of a missing value."""

import html
import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property

from rating_engine.plan.damage import Spellings
from rating_engine.plan.packed import PackedDict
from rating_engine.plan.schema import Input
from rating_engine.plan.values import SPACES, fold

NULL_MARKERS = ("NA", "NULL", "\\N")  # as R and databases write them
PRINTED_NULLS = (*NULL_MARKERS, "nan", "NaN", "NaT", "<NA>", "null")
WORDS_FOR_NOTHING = ("None", "N/A", "n/a")  # which may also be real answers, as to "which alarm?"

_EXCEL_ESCAPE = re.compile("_x(00[01][0-9a-f])_", re.I)
_QUOTED = re.compile(r"""[=b]?(["'])(.*)\1|'(.*)""")
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u201e\u2010\u2013\u2014\u2212\ufffd", '\'\'"""----?')
_ACCENTS = re.compile("[\u0300-\u036f]")
# `E1 1` is not `E11`, and `A-` is not `A`.
_GAPS = re.compile(r"(?<![0-9]) | (?![0-9])|(?<=[^\W\d_])[-_](?=[^\W\d_])")
_NOT_ALPHANUMERIC = re.compile("[^0-9a-z]+")


class Garbling:
    """Tells the unlisted text of one input that was garbled from that which was meant."""

    def __init__(self, declared: Input, spellings: Spellings) -> None:
        self._applies = not (declared.verbatim or declared.values)
        self._levels = spellings.levels if self._applies else ()
        self._prefixes, self._is_compared = spellings.prefixes, spellings.is_compared
        self._longest = max(map(len, self._prefixes), default=0)
        nulls = {*PRINTED_NULLS, *(() if declared.required else WORDS_FOR_NOTHING)}
        self._nulls = {null for null in nulls - {declared.default} if fold(null) not in self._prefixes}

    @cached_property
    def _outlines(self) -> Mapping[str, str]:
        lossy = ((level.encode("ascii", "replace").decode(), level) for level in self._levels if not level.isascii())
        found = {_outline(text): level for text, level in lossy} | {_outline(level): level for level in self._levels}
        found.pop("", None)
        return found

    def pack(self) -> None:
        self._outlines = PackedDict(tuple(self._outlines), tuple(self._outlines.values()))

    def is_null(self, text: str) -> bool:
        """Whether it is what a program prints for a missing value, or has nothing to be seen."""
        return self._applies and (text.strip(SPACES) in self._nulls or not _repaired(text))

    def original(self, text: str) -> str | None:
        """The level or prefix that it was, or "" for text that no other input could equal."""
        if not self._applies:
            return None
        if self._prefixes and (repaired := _repaired(text)) != (folded := fold(text)):
            prefix = self._prefix_of(repaired)
            if len(prefix) > len(self._prefix_of(folded)):
                return prefix
        level = self._outlines.get(_outline(text)) if self._outlines else None
        if level is None and self._is_compared and _seen(text) != text:
            return ""
        # Where the plan lists both `AB` and `ab`, letter case tells codes apart, and `Ab` is a third.
        return None if level is None or fold(level) == fold(text) else level

    def suspects(self, known: Collection[str]) -> list[str]:
        """Text without stray characters is garbled or null only if its letters and digits are these, or are `known`."""
        texts = (text for text in (*self._outlines, *map(fold, self._nulls)) if not (_is_plain(text) and text in known))
        return list(filter(None, {_NOT_ALPHANUMERIC.sub("", text) for text in texts}))

    def _prefix_of(self, folded: str) -> str:
        starts = (folded[:size] for size in range(min(len(folded), self._longest), 0, -1))
        return next((start for start in starts if start in self._prefixes), "")


def _is_plain(text: str) -> bool:
    return text.isalnum() and text.isascii()


def _seen(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(one for one in text if one.isspace() or unicodedata.category(one) not in ("Cc", "Cf"))


def _repaired(text: str) -> str:
    """Folded, decoded rightly, and without escapes, unseen characters or the quotation marks around it."""
    if _is_plain(text):
        return text.lower()
    if ";" in text:
        text = html.unescape(text)
    if "_" in text:
        text = _EXCEL_ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    if not text.isascii():
        for wrong in ("cp1252", "latin-1"):
            with suppress(UnicodeError):
                text = text.encode(wrong).decode()
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
    text = fold(" ".join(_seen(text).split()))
    return (quoted[2] or quoted[3] or "").strip() if (quoted := _QUOTED.fullmatch(text)) else text


def _outline(text: str) -> str:
    """Repaired, and without accents or the gaps between words."""
    text = _repaired(text)
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFD", text))
    return text if text.isalnum() else _GAPS.sub("", text)
