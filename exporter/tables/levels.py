"""Key cells that stand for several levels: a list such as `A, B, and C`, or a run of codes such as `06001-06099`."""

import re
from collections.abc import Collection
from string import ascii_uppercase, digits

from rating_engine.batch.spellings import number_readings
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import WILDCARD, fold
from rating_engine.plan.wording import shown

_MAX_RUN = 100_000
_AS_WRITTEN = "if it is one level, give the key literal: true"
_RUN = re.compile(r"([A-Z0-9]+)\*?(?: ?[-‐‑‒–—−~] ?|\.\.+| (?i:to|through|thru) )([A-Z0-9]+)\*?")  # noqa: RUF001
_CODE = re.compile(r"[A-Z0-9]{1,10}(?:-[A-Z0-9]{1,10})?")
_AND = re.compile(" (?:and|or|&) ")
_LEADING_AND = re.compile("^(?:and/or|and|or|&) ", re.I)
_FOOTNOTED = re.compile(r".*(?:[^\W\d]{3}|[0-9]) ?[¹²³⁴⁵⁶⁷⁸⁹†‡]|.*[^\W\d]{2} ?[*†‡]+")
_PATTERN = re.compile(r"[0-9]{2,}(?:[xX]{2,}|[*?]+)")
ALL_OTHERS = re.compile(
    r"(?:all|any) (?:others?|remaining|not)\b(?! peril).*"  # All Other Perils is the name of a cover
    r"|(?:every|any)(?:thing|where) else|all else|elsewhere|otherwise"
    r"|(?:remainder|rest|balance)(?: of .+)?|not (?:otherwise |specifically )?(?:listed|classified)(?: above)?",
    re.I,
)
_CATCH_ALL = re.compile("any|all|default|else", re.I)
_OTHER = re.compile("others?", re.I)
_ALL_OF = re.compile("(?:all|any) (.+)", re.I)
# Unlike `All risks` or `Any driver`, all of one of these is not the name of a cover.
_GROUPINGS = ("territory", "state", "region", "zone", "area", "county", "class", "group", "tier", "code", "value")
_DITTO = re.compile(r"[\"“”„〃]+|''|-do-|do\.|[Dd]itto")
_SCIENTIFIC = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")
_SHAPE = str.maketrans(digits + ascii_uppercase, "9" * 10 + "A" * 26)


def split_list(text: str, mark: str, listed: Collection[str], literal: bool) -> list[str]:
    """The `and` before a list's last item is no part of it. `listed` holds the input's declared values, folded."""
    *parts, last = (part.strip() for part in text.split(mark))
    if fold(last) in listed:
        return [*parts, last]
    if parts and _LEADING_AND.match(last) and not literal:
        return [*parts, _LEADING_AND.sub("", last)]
    pair = _AND.split(last)
    if literal or len(pair) == 1:
        return [*parts, last]
    if len(set(pair)) == len(pair) and all(fold(one) in listed or _CODE.fullmatch(one) for one in pair):
        return [*parts, *pair]
    if parts:
        raise ValueError(f"ends with {shown(last)}: put {shown(mark)} between two levels, or {_AS_WRITTEN}")
    return [last]


def codes_in(text: str) -> list[str]:
    """Every code of a run such as `06001-06099` or `AB10-AB16`. Any other text is one code."""
    if not (run := _RUN.fullmatch(text)):
        return [text]
    low, high = (re.fullmatch("(.*?)([0-9]+|[A-Z])", end) for end in run.groups())
    if not low or not high or low[1] != high[1] or low[2].isdecimal() != high[2].isdecimal():
        raise ValueError("is not a run of codes whose ends differ only in their last digits or letter")
    first, last = (int(end[2]) if end[2].isdecimal() else ord(end[2]) for end in (low, high))
    if not 0 <= last - first < _MAX_RUN:
        raise ValueError("ends before it starts" if last < first else f"runs over more than {_MAX_RUN:,} codes")
    spell = (lambda number: str(number).zfill(len(low[2]))) if low[2].isdecimal() else chr
    return [low[1] + spell(number) for number in range(first, last + 1)]


def is_code(text: str) -> bool:
    return bool(re.fullmatch("[A-Z0-9]+", text))


def _plurals(noun: str) -> tuple[str, ...]:
    return f"{noun}s", f"{noun}es", f"{noun[:-1]}ies"


class Levels:
    """Judges each level of a text key against the others, since `18-24` may be a level's name or a run of codes."""

    def __init__(self, name: str, levels: Collection[str], are_codes: bool, has_default: bool, is_listed: bool) -> None:
        """`has_default` says that a value which the table does not list is priced by a fallback or a `*` row.

        `is_listed` says that the input declares its values, so a level that is in doubt is none of them.
        """
        self.name, self.are_codes, self.has_default, self.is_listed = name, are_codes, has_default, is_listed
        self.has_star = WILDCARD in levels
        self.shapes = {level.translate(_SHAPE) for level in levels if level != WILDCARD}

    def doubt(self, level: str) -> str:
        """Why a policy is unlikely ever to have this level."""
        if _PATTERN.fullmatch(level):
            return f"is the start of a code, which needs match: prefix and only the digits; {_AS_WRITTEN}"
        if _SCIENTIFIC.fullmatch(level):
            return f"is a code in scientific notation, which may have lost digits: retype it as text; {_AS_WRITTEN}"
        if self.has_default and self._is_for_others(level):
            return (
                "would match only that very text, and other values would take the fallback or the * row; if it is "
                f'for them, give the key replace: {{{shown(level)}: "*"}} instead; {_AS_WRITTEN}'
            )
        if _DITTO.fullmatch(level):
            return f"is a ditto mark: write the level out, or leave it blank under fill_down: true; {_AS_WRITTEN}"
        if self.has_default and self._is_open_count(level):
            return (
                "would match only that very text, and larger numbers would take the fallback or the * row; if it is "
                f"for them, make the input an integer and give the key match: range; {_AS_WRITTEN}"
            )
        if level.isascii() and level.isalnum():
            return ""
        if self._is_run(level):
            return f"is a run of codes, which needs code_ranges: true; {_AS_WRITTEN}"
        if self._is_list(level):
            return f"is a list, which needs split with the mark between its levels; {_AS_WRITTEN}"
        if level.lower() in ("etc.", "...", "…") or _FOOTNOTED.fullmatch(level):
            return f"has a remark or footnote mark in it: remove that, or {_AS_WRITTEN}"
        return ""

    def _is_for_others(self, level: str) -> bool:
        if all_of := _ALL_OF.fullmatch(level):
            noun = header_key(all_of[1])
            plurals = (plural for one in _GROUPINGS for plural in (one, *_plurals(one)))
            if noun in plurals or noun in _plurals(header_key(self.name)):
                return True
        # A lone word may be a level, and is taken for one where the column has a `*` for the others.
        is_word = _CATCH_ALL.fullmatch(level) or (self.is_listed and _OTHER.fullmatch(level))
        return bool(ALL_OTHERS.fullmatch(level) or (is_word and not self.has_star))

    def _is_open_count(self, level: str) -> bool:
        """`3+` after `0`, `1` and `2`. Beside names such as `1-2` it is one more name."""
        if not re.fullmatch(r"[0-9]+(?: ?\+| or more)", level):
            return False
        others = self.shapes - {level.translate(_SHAPE)}
        return bool(others) and all(map(str.isdecimal, others))

    def _is_run(self, level: str) -> bool:
        if not (run := _RUN.fullmatch(level)):
            return False
        low, high = run.groups()
        shape = low.translate(_SHAPE)
        if self.are_codes and low.isdecimal() and high.isdecimal() and len(low) <= len(high) and int(low) < int(high):
            return True
        if shape != high.translate(_SHAPE) or low >= high:
            return False
        if not low.isdecimal():
            has_stem = low[0] == high[0] and low[0].isalpha() and low[-1].isdecimal()
            return self.are_codes or has_stem or shape in self.shapes
        if len(low) < 3:
            return False
        all_codes = all(set(re.findall("9+", other)) <= {shape} and "+" not in other for other in self.shapes)
        # Years and amounts are often grouped under such names, and codes start with zeros or are of one length.
        is_years = len(low) == 4 and "1800" <= low < high <= "2100"
        return low[0] == "0" or (not is_years and all_codes and (shape in self.shapes or len(low) >= 5))

    def _is_list(self, level: str) -> bool:
        parts = re.split(r" ?[,;|] ?(?:(?:and|or|&) )?| (?:and|or|&) ", level)
        if re.fullmatch(r"[A-Z]{2,3}(?: ?/ ?[A-Z]{2,3})+", level):  # `NY/NJ` beside `CT`
            return {part.strip().translate(_SHAPE) for part in level.split("/")} <= self.shapes & {"AA"}
        if len(parts) == 1:
            return bool(re.fullmatch(r"[0-9]{4,}(?: [0-9]{4,})+", level))  # one code on each line of a cell
        if len(set(parts)) < len(parts) or (not re.search("[,;|]", level) and not level[0].isalpha()):
            return False  # `B & B` and `1 or 2` are names
        if number_readings(level):
            return self.are_codes or {part.translate(_SHAPE) for part in parts} <= self.shapes & {"999"}
        if all(map(_CODE.fullmatch, parts)):
            is_amounts = re.fullmatch(r"[0-9]{1,3}(?:,[0-9]{3})*-[0-9]{1,3}(?:,[0-9]{3})+", level)
            return not is_amounts and (len(parts) > 2 or abs(len(parts[0]) - len(parts[1])) < 2)
        return len(parts) > 2 and not _AND.search(level) and all(part.istitle() and part.isalpha() for part in parts)
