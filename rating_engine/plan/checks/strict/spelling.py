"""Tells a misspelling of a level from a different level: `Suoth` is `South`, but `Zone 4` is not `Zone 3`."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from rating_engine.plan.values import fold

MAX_SEARCHED = 5_000  # levels among which a merely similar one is sought

_WORD = re.compile(r"(?<![^\W_])(?![ivx]+\b)[^\W\d_]{3,}(?![^\W_])")  # not a code, an initial or a Roman numeral
_NUMBER_FORMAT = re.compile(r"(?<=\d),(?=\d{3})|(?<=\d)\.0+(?!\d)|(?<![\d.,])0+(?=\d)")
# A sign that can tell two levels apart, as in `A+`, `A-` and `1-2`, is kept.
_SEPARATORS = re.compile(r"[\s_'’\u200b\ufeff]|(?<=[^\W\d])[-./,](?=\s*\w)|(?<=\d)-(?=[^\W\d])|\.$")
_DASHES = str.maketrans("\u2010\u2011\u2013\u2014\u2212", "-----")


class Spellings:
    """Some levels, among which to find the one that another text misspells."""

    def __init__(self, levels: Iterable[str]) -> None:
        self.levels = list(levels)

    def restyled(self, text: str) -> list[str]:
        """The levels that differ only by case, accents, spacing, punctuation or the zeros of a number."""
        return [level for level in self._by_outline.get(_outline(text), ()) if level != text]

    def misspelt(self, text: str) -> list[str]:
        """Those, and the levels in which one letter of a word is added, lost, changed or swapped with the next."""
        near = (level for variant in _less_one_letter(text) for level in self._by_variant.get(variant, ()))
        slips = (level for level in near if _one_slip_apart(fold(text), fold(level)))
        return list(dict.fromkeys((*self.restyled(text), *slips)))

    @cached_property
    def _by_outline(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for level in self.levels:
            index[_outline(level)].append(level)
        return index

    @cached_property
    def _by_variant(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for level in self.levels:
            for variant in _less_one_letter(level):
                index[variant].append(level)
        return index


def resembles(text: str, level: str) -> bool:
    """Looser than a misspelling: one abbreviates the other, or has most of its letters."""
    if _codes(text) != _codes(level) and _WORD.search(fold(text)) and _WORD.search(fold(level)):
        return False
    short, long = sorted((_outline(text), _outline(level)), key=len)
    if re.findall(r"[\W\d]+", short) != re.findall(r"[\W\d]+", long):
        return False
    if not _WORD.search(long):
        return sorted(short) == sorted(long)
    letters = iter(long)
    abbreviates = short[:1] == long[:1] and all(letter in letters for letter in short)
    return abbreviates or difflib.SequenceMatcher(None, short, long).ratio() >= 0.75


def could_stand_for(text: str, level: str) -> bool:
    """Looser still: a code with one letter changed (`NK` for `NJ`), or the level with more beside it (`Frame (1)`)."""
    text, level = fold(text), fold(level)
    if len(text) == len(level):
        changed = [a + b for a, b in zip(text, level, strict=True) if a != b]
        return text.isalpha() and len(text) > 1 and len(changed) == 1 and changed[0].isalpha()
    return level in (part.strip() for part in re.split(r"[,;/&|(*†]| and | or ", text))


def nearest(text: str, levels: Iterable[str]) -> str:
    """The best suggestion for a text that is known to be wrong, if there is one."""
    known = Spellings(levels)
    if misspelt := known.misspelt(text):
        return misspelt[0]
    by_fold = {fold(level): level for level in known.levels[:MAX_SEARCHED]}
    return next((by_fold[close] for close in difflib.get_close_matches(fold(text), by_fold, n=1)), "")


def _outline(text: str) -> str:
    text = fold(text)
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).translate(_DASHES)
    return _SEPARATORS.sub("", _NUMBER_FORMAT.sub("", text))


def _codes(text: str) -> str:
    """What is left without the words."""
    return _outline(_WORD.sub("", fold(text)))


def _less_one_letter(text: str) -> Iterator[str]:
    """Two texts that are one slip apart have one of these in common. Short words are too alike to judge."""
    text = fold(text)
    if len(text) <= 100 and (words := list(_WORD.finditer(text))):
        yield text
        for word in words:
            if len(word[0]) > 3:
                yield from (text[:at] + text[at + 1 :] for at in range(*word.span()))


def _one_slip_apart(one: str, other: str) -> bool:
    if len(one) != len(other):
        return abs(len(one) - len(other)) == 1
    differ = [at for at, (a, b) in enumerate(zip(one, other, strict=True)) if a != b]
    if len(differ) == 2:
        return differ[1] == differ[0] + 1 and sorted(one) == sorted(other)
    return len(differ) == 1
