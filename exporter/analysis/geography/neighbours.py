"""A user's list of neighbours: pairs, a row or a cell of neighbours for each area, or a square table of 0 and 1."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache

import numpy as np

from exporter.analysis.geography.areas import AreaCodes, Areas, area_key, column_called, levels_held, no_levels
from exporter.analysis.geography.sheets import BLANKS, AreaFile, cell
from exporter.errors import ExportError
from exporter.tables.sheets import Row, Sheet
from rating_engine.plan.strays import header_key

_NEIGHBOUR = re.compile("neighbo|adjacent", re.I)
_MEASURE = re.compile(r"count(?![yr])|num|^n[ob]?[_. ]|#|length|distance|weight", re.I)
_MARKS = {"1": True, "true": True, "x": True, "0": False, "false": False, "": False}


@dataclass(frozen=True)
class Neighbours(AreaFile):
    """A table or mapping of each area's neighbours. A pair need be listed from only one of its sides.

    `area` and `neighbour` name the columns, where their headers and contents do not tell.
    """

    _: KW_ONLY
    neighbour: str | None = None

    def areas(self, variable: str, levels: Sequence[str]) -> Areas:
        headers = [variable, "neighbour", "neighbours", "neighbor", "neighbors", self.area, self.neighbour]
        sheet = self._rows("the list of neighbours", list(filter(None, headers)))
        codes, listed = AreaCodes(sheet), set()
        for row, area, neighbours in self._entries(sheet, variable, levels):
            own = codes.number(area, row)
            listed |= {(own, other) for each in neighbours if (other := codes.number(each, row)) != own}
        if not listed:
            raise ExportError(f"{sheet.name} gives no area a neighbour: list each area, and its neighbours beside it")
        pairs = np.unique(np.sort(np.array(list(listed), np.intp), axis=1), axis=0)
        one_sided, remarks = 2 * len(pairs) - len(listed), []
        if 0 < one_sided < len(pairs):
            remarks.append(f"Pairs listed from one side only, which count for both: {one_sided:,}.")
        if islands := len(codes.spellings) - len(np.unique(pairs)):
            remarks.append(f"Areas without a neighbour, whose complement is the grand mean: {islands:,}.")
        return Areas(sheet.name, codes.spellings, np.arange(len(codes.spellings)), pairs, np.ones(len(pairs)), remarks)

    def _entries(self, sheet: Sheet, variable: str, levels: Sequence[str]) -> Iterator[tuple[Row, str, list[str]]]:
        keys = set(map(area_key, levels))
        headers, body = _header_and_body(sheet, variable, levels)
        width = max(len(row.cells) for row in body)
        headers += [""] * (width - len(headers))
        if self.area or header_key(variable) in map(header_key, headers):
            area = column_called(sheet, headers, self.area or variable)
        else:
            area = _area_column(sheet, headers, body, keys, variable)
        known = keys | {area_key(cell(sheet, row, area)) for row in body} - {""}
        if square := _square(sheet, body, area):
            yield from square
            return

        @cache
        def split(text: str) -> list[str]:
            if area_key(text) in known:
                return [text]
            parts = [part.strip(" '\"") for part in re.split("[;,|]", text.strip("[](){}"))]
            if len(parts) == 1 and any(area_key(word.strip("'\"")) in known for word in parts[0].split()):
                parts = [word.strip("'\"") for word in parts[0].split()]
            return [part for part in parts if part.lower() not in BLANKS or area_key(part) in known]

        def holds_areas(column: int) -> bool:
            found = [area_key(code) in known for row in body for code in split(cell(sheet, row, column))]
            return 4 * sum(found) >= len(found) > 0

        if self.neighbour:
            columns = [column_called(sheet, headers, self.neighbour)]
        else:
            columns = [at for at in range(width) if at != area and not _MEASURE.search(_unless_numbered(headers[at]))]
            holding = list(filter(holds_areas, columns))
            named = [at for at in columns if _NEIGHBOUR.search(headers[at])]
            columns = [at for at in named if at in holding] or holding or named
        kinds = {_stem(headers[at]): headers[at] for at in columns if headers[at]}
        if len(kinds) > 1:
            choices = " or ".join(map(repr, kinds.values()))
            raise ExportError(f"the neighbours could be {choices} in {sheet.name}: name their column")
        # A row of neighbours runs on under numbered headers, or under none.
        start = min(columns, default=width)
        columns = [at for at in range(start, width) if at != area and _stem(headers[at]) in ("", *kinds)]
        columns = sorted({*columns, start} - {width})
        # Where each area is named once, a blank repeats the one above.
        names = [name for row in body if (name := cell(sheet, row, area))]
        own, named_once = "", len(set(names)) == len(names)
        for row in body:
            neighbours = [code for at in columns for code in split(cell(sheet, row, at))]
            if odd := [code for code in neighbours if _is_fraction(code) and area_key(code) not in known]:
                raise ExportError(
                    f"{sheet.place(row.number)}: {odd[0]} is not an area; it may be two, read as a number"
                )
            if neighbours and not cell(sheet, row, area) and not (own and named_once):
                raise ExportError(f"{sheet.place(row.number)} has neighbours but no area")
            own = cell(sheet, row, area) or own
            if neighbours or area_key(own) in keys:  # any other row is a note, or an island that has no data
                yield row, own, neighbours


def _header_and_body(sheet: Sheet, variable: str, levels: Sequence[str]) -> tuple[list[str], list[Row]]:
    """The body starts at the first row with a level, or with a cell that is repeated further down."""
    keys = set(map(area_key, levels))
    distinct = {row.cells for row in sheet.rows}
    uses = Counter(key for cells in distinct for key in set(map(area_key, cells)) - {""})
    if not keys & uses.keys():
        raise no_levels(sheet, variable, levels)
    start = next(
        at for at, row in enumerate(sheet.rows) if any(k in keys or uses[k] > 1 for k in map(area_key, row.cells))
    )
    headers = next((row.cells for row in reversed(sheet.rows[:start]) if sum(map(bool, row.cells)) > 1), ())
    return list(headers), [row for row in sheet.rows[start:] if row.cells != headers]


def _area_column(sheet: Sheet, headers: list[str], body: list[Row], keys: set[str], variable: str) -> int:
    """The first that holds a fair share of the levels, and is not the row numbers that pandas and R write."""
    unheaded = [at for at, header in enumerate(headers) if any(headers) and not header]
    columns = [at for at in range(len(headers)) if at not in unheaded and not _NEIGHBOUR.search(headers[at])]
    held = {at: levels_held(body, at, keys) for at in columns}
    if not any(held.values()):
        raise ExportError(f"name the column of {sheet.name} that holds each area's {variable}")
    return next(at for at, count in held.items() if 4 * count >= max(held.values()))


def _square(sheet: Sheet, body: list[Row], area: int) -> list[tuple[Row, str, list[str]]]:
    """The entries of a table that has the same areas along its top as down its side."""
    top, *rows = body
    across = [code for code in top.cells[area + 1 :] if code]
    down = {area_key(cell(sheet, row, area)) for row in rows}
    if len(across) != len(rows) or set(map(area_key, across)) != down:
        return []
    texts = [[area_key(cell(sheet, row, area + 1 + at)) for at in range(len(across))] for row in rows]
    if {text for row in texts for text in row} <= _MARKS.keys():
        return [
            (row, row.cells[area], [code for code, mark in zip(across, marks, strict=True) if _MARKS[mark]])
            for row, marks in zip(rows, texts, strict=True)
        ]
    if {text for row in texts for text in row} <= {"", area_key(top.cells[area]), *down}:
        return []  # a list whose first area touches all the others
    raise ExportError(f"{sheet.name} is a square table, so its cells must be 1 for neighbours and 0 for other pairs")


def _stem(header: str) -> str:
    return re.sub(r"^unnamed:$|s$", "", re.sub("[0-9]", "", header_key(header)))


def _unless_numbered(header: str) -> str:
    """`neighbour #2` is not a count."""
    return "" if header[-1:].isdigit() else header


def _is_fraction(code: str) -> bool:
    return bool(re.fullmatch(r"[0-9]+\.[0-9]*[1-9][0-9]*", code))
