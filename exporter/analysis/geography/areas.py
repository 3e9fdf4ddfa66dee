"""Areas, the pairs of them that are neighbours, and which area each level of a variable is."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from exporter.analysis.bases import Codes, Floats
from exporter.errors import ExportError
from exporter.tables.cells import read_code
from exporter.tables.sheets import Row, Sheet
from rating_engine.batch.errors import nearest_hint
from rating_engine.plan.schema import Input
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import READERS, fold, spell, text_length

NEAR = 0.25  # the closeness of two points twice as far apart as is usual around them
_DIGITS = re.compile(r"0*([0-9]+)(?:[.,]0+)?")
_IN_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:[.,' \u00a0][0-9]{3})+")


def area_key(code: str) -> str:
    """What `01001`, `1001`, `1,001` and `1001.0` have in common, as a spreadsheet turns the first into the others."""
    folded = fold(code)
    if _IN_THOUSANDS.fullmatch(folded):
        return "".join(filter(str.isdecimal, folded))
    return digits[1] if (digits := _DIGITS.fullmatch(folded)) else folded


class AreaCodes:
    """Numbers a file's areas, and keeps the fullest spelling of each."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.spellings: list[str] = []
        self._numbers: dict[str, int] = {}

    def number(self, code: str, row: Row) -> int:
        try:
            code = read_code(code, 0)
        except ValueError as error:
            raise ExportError(f"{self.sheet.place(row.number)}: {code!r} {error}") from None
        number = self._numbers.setdefault(area_key(code), len(self.spellings))
        if number == len(self.spellings):
            self.spellings.append(code)
        elif len(code) > len(self.spellings[number]):
            self.spellings[number] = code
        return number


@dataclass(frozen=True)
class Areas:
    name: str  # what messages call the file
    codes: list[str]
    sites: Codes  # of each area; those with the same coordinates share one
    pairs: Codes  # a row for each pair of sites that are neighbours
    closeness: Floats  # of each pair: 1, or less for two that are unusually far apart
    remarks: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # of the file, which were also warned of

    @property
    def has_leading_zeros(self) -> bool:
        return any(map(_is_padded, self.codes))

    @property
    def site_count(self) -> int:
        return int(self.sites.max()) + 1

    def sites_of(self, levels: Sequence[str]) -> Codes:
        """-1 for a level that is not among the areas."""
        return np.append(self.sites, -1)[find_areas(self.codes, levels)]

    def other_levels(self, source: Input, levels: Sequence[str]) -> list[str]:
        """The areas that are not among the levels, spelt as policies will spell them."""
        found = find_areas(self.codes, levels)
        for level, area in zip(levels, found, strict=True):
            if source.type == "text" and area >= 0 and _is_padded(code := self.codes[area]) and len(code) > len(level):
                raise ExportError(
                    f"{source.label} has {level} where {self.name} has {code}: restore its leading zeros, or make it "
                    "an integer in the plan"
                )
        widths = {len(level) for level in levels if level.isdecimal()}
        is_padded = len(widths) == 1 and (self.has_leading_zeros or any(map(_is_padded, levels)))
        width = source.length or (widths.pop() if is_padded else 0)
        allowed = {area_key(value): value for value in source.values}
        others = []
        for area in np.setdiff1d(np.arange(len(self.codes)), found):
            code = self.codes[area]
            with suppress(KeyError, ValueError):  # no policy can have a code that the input refuses
                level = spell(READERS[source.type](code.zfill(width) if code.isdecimal() else code))
                if source.length in (0, text_length(level)):
                    others.append(allowed[area_key(level)] if allowed else level)
        return sorted(others, key=READERS[source.type])


def find_areas(codes: Sequence[str], levels: Sequence[str]) -> Codes:
    """Each level's place among the codes; -1 if it has none."""
    numbers = {area_key(code): number for number, code in enumerate(codes)}
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(area_key(level), level)) != level:
            raise ExportError(f"the levels {other} and {level} look like two spellings of one area: use one of them")
    return np.array([numbers.get(key, -1) for key in seen], np.intp)


def column_called(sheet: Sheet, headers: Sequence[str], name: str) -> int:
    found = [at for at, header in enumerate(headers) if header_key(header) == header_key(name)]
    if len(found) != 1:
        problem = "more than one column" if found else "no column"
        raise ExportError(f"{sheet.name} has {problem} {name!r}{'' if found else nearest_hint(name, headers)}")
    return found[0]


def levels_held(rows: Iterable[Row], column: int, keys: Collection[str]) -> int:
    """How many of the variable's levels a column holds."""
    return sum(key in keys for key in {area_key(row.cells[column]) for row in rows if column < len(row.cells)})


def no_levels(sheet: Sheet, variable: str, levels: Sequence[str]) -> ExportError:
    return ExportError(f"no column of {sheet.name} holds the levels of {variable}, such as {', '.join(levels[:3])}")


def _is_padded(code: str) -> bool:
    return code.isdecimal() and len(code) > 1 and code.startswith("0")
