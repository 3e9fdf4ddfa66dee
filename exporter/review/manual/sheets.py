"""What the workbook and the CSV files are both written from."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from exporter.review.listings import Listing
from rating_engine.plan.expressions.syntax import QUOTED

EXCEL_DIGITS = 15
_SIGNS = {" * ": " × ", " / ": " ÷ "}


class Sheet(NamedTuple):
    """A cell is text, a whole number, None, or a Decimal that is printed with just its own places."""

    title: str
    note: str
    listing: Listing
    data: Listing | None = None  # the same for a program to read, where that is laid out otherwise
    is_table: bool = False  # of rates, and so has the first claim to its name
    stressed: frozenset[int] = frozenset()  # rows to print in bold


class Percent(Decimal):
    """A change, such as 0.031, that a workbook shows as +3.1%."""


def figures(numbers: Iterable[float | None], at_least: int = 0) -> list[Decimal | None]:
    """Numbers with every digit that the engine reads, padded to the same places where Excel can show that many."""
    exact = [None if each is None or each != each else Decimal(repr(float(each))).normalize() for each in numbers]
    known = [each for each in exact if each is not None]
    places = max([at_least, *(-int(each.as_tuple().exponent) for each in known)])
    if places + max((each.adjusted() + 1 for each in known if each), default=0) > EXCEL_DIGITS:
        return exact
    return [None if each is None else each.quantize(Decimal(1).scaleb(-places)) for each in exact]


def as_printed(formula: str) -> str:
    """With the signs of multiplication and division that a reader expects, and its quoted text untouched."""
    return re.sub(rf"{QUOTED.pattern}| [*/] ", lambda found: _SIGNS.get(found[0], found[0]), formula)


def unique_names(
    sheets: Sequence[Sheet], stems: Sequence[str], longest: int, reserved: Iterable[str] = ()
) -> list[str]:
    """Names that differ in any letter case. A long one keeps its end, which is what tells it from its neighbours."""
    names, taken = [""] * len(stems), set(reserved)
    for index in sorted(range(len(stems)), key=lambda index: not sheets[index].is_table):
        stem, count = stems[index], 1
        name = stem = stem if len(stem) <= longest else f"{stem[:9]}..{stem[11 - longest :]}"
        while name.casefold() in taken:
            count += 1
            name = f"{stem[: longest - 5]} {count}"
        taken.add(name.casefold())
        names[index] = name
    return names
