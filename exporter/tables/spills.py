"""Finds a number whose unquoted comma pushed the rest of it into a column that is not read, as `B,1,250` does."""

import re
from collections.abc import Collection, Iterator
from itertools import takewhile

from exporter.tables.body import Body
from exporter.tables.scales import distance
from exporter.tables.sheets import Row
from rating_engine.errors import Fault
from rating_engine.plan.wording import shown

_GROUPED = re.compile(r"-?[^\w\s.]? ?([1-9][0-9]{0,2}),([0-9]{3})(?:\.[0-9]+)?")
_WITH_DECIMALS = re.compile("[0-9],[0-9]{2}|0,[0-9]+")  # `1,2` may be a factor and a footnote
_NUMBER = re.compile(r"-?[^\w\s.]? ?([0-9]*\.?[0-9]+)%?")
_NOTES = re.compile("note|comment|remark|description", re.I)


def spills(body: Body, read: Collection[int]) -> Iterator[Fault]:
    """`read` holds the columns that the table uses."""
    for spare in range(len(body.header.cells)) if body.sheet.parted_by_commas else ():
        if spare not in read and spare - 1 in read:
            yield from _into(body, spare, list(takewhile(read.__contains__, range(spare - 1, -1, -1))))


def _into(body: Body, spare: int, before: list[int]) -> Iterator[Fault]:
    """A number there is out of place if the column is for notes, or has numbers only where a comma could explain it."""
    is_notes = bool(_NOTES.search(body.header.cells[spare]))
    filled = [row for row in body.rows if _NUMBER.fullmatch(row.cells[spare])]
    whole = [row for row in body.rows if not _NUMBER.fullmatch(row.cells[spare])]
    sizes = {at: {float(one[1]) for row in whole if (one := _NUMBER.fullmatch(row.cells[at]))} for at in before}

    def split_number(row: Row) -> str:
        if is_notes and _WITH_DECIMALS.fullmatch(both := ",".join(row.cells[spare - 1 : spare + 1])):
            return both
        for at in before:
            if parts := _GROUPED.fullmatch(",".join(row.cells[at : at + 2])):
                if is_notes and (at + 1 == spare or parts[2].startswith("0")):
                    return parts[0]
                if distance(float(parts[1] + parts[2]), sizes[at]) < distance(float(parts[1]), sizes[at]):
                    return parts[0]
        return ""

    if is_notes or all(map(split_number, filled)):
        for row in filled:
            if number := split_number(row):
                cause = f"may have {shown(number)} split at its comma, which needs quotes around the cell"
                advice = f"if they are two cells, put a word beside the number under {shown(body.header.cells[spare])}"
                yield Fault(body.place(row), f"{cause}; {advice}")
