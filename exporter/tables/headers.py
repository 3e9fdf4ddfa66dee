"""Finds a table's header under any title: one row, or two that name each column together."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import pairwise, zip_longest
from typing import NamedTuple

from exporter.tables.cells import read_decimal
from exporter.tables.layout import TableLayout, ValueLayout
from exporter.tables.sheets import Row, Sheet, indent
from rating_engine.batch.sniffing import MAX_TITLE_ROWS
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import fold
from rating_engine.plan.wording import shown


class Header(NamedTuple):
    """`names` has one for each column. `tiers` holds the levels of each key that runs across, from the top."""

    names: Row
    tiers: tuple[Row, ...]
    rows: list[Row]  # those beneath it


def find_header(sheet: Sheet, rows: list[Row], layout: TableLayout, names: Sequence[str]) -> Header:
    across = sum(key.across for key in layout.keys.values())
    needs_two = layout.header_rows == 2 or across == 2
    if across == 1 and layout.header_rows is None:
        rows = _under_caption(rows, layout)
    width = len(layout.keys) - max(across - 1, 0) + max(len(layout.values), 1)
    index = _header_index(rows, names, width) if names else _unnamed_header_index(rows, layout)
    if needs_two or (layout.header_rows is None and not across and not _is_whole(rows[index:], layout, names)):
        # Where no one row has a name, the pair that has them together may be anywhere under the title.
        is_found = not names or any(positions(rows[index], name) for name in names)
        for top in (index, index - 1) if is_found else range(MAX_TITLE_ROWS):
            if 0 <= top < len(rows) - 2 and (header := _two_rows(sheet, rows[top:], layout, names, needs_two)):
                return header
    require_names(sheet, rows[index], names)
    if needs_two:
        raise PlanError([Fault(sheet.place(rows[index].number), "is not part of a header of two rows")])
    return Header(rows[index], (rows[index],), rows[index + 1 :])


def positions(header: Row, name: str) -> list[int]:
    exact = [index for index, cell in enumerate(header.cells) if cell == name]
    key = header_key(name)
    return exact or [index for index, cell in enumerate(header.cells) if key and header_key(cell) == key]


def filled_width(row: Row) -> int:
    return max(index for index, cell in enumerate(row.cells) if cell) + 1


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _header_index(rows: Sequence[Row], names: Sequence[str], width: int) -> int:
    """The first row with the most names. A title may repeat one, so the row must also be wide enough for the table."""

    def merit(index: int) -> tuple[int, bool]:
        row = rows[index]
        return sum(bool(positions(row, name)) for name in names), sum(map(bool, row.cells)) + ("" in names) >= width

    return max(range(min(len(rows), MAX_TITLE_ROWS)), key=merit)


def _unnamed_header_index(rows: Sequence[Row], layout: TableLayout) -> int:
    """A table without keys is a row of names over a row of numbers. Lines of other words above those are titles."""
    words = {fold(word) for word in (*layout.replace, *layout.refuse)}

    def has_values(row: Row) -> bool:
        return any(cell and (_is_number(cell) or fold(cell) in words) for cell in row.cells)

    for index, (row, below) in enumerate(pairwise(rows[:MAX_TITLE_ROWS])):
        is_wide = filled_width(row) >= filled_width(below)
        if is_wide and has_values(below) and not has_values(row):
            return index
        if is_wide and index and has_values(row):
            break
    return 0


def _is_whole(rows: Sequence[Row], layout: TableLayout, names: Sequence[str]) -> bool:
    """Whether the first row tells every column apart by itself, and the next is a row of the table."""
    header = rows[0]
    if not _tells_apart(rows, layout, names):
        return False
    keys = [at for name in layout.key_headers() for at in positions(header, name)]
    return not (keys and rows[1:] and all(_cell(rows[1], at) in ("", header.cells[at]) for at in keys))


def _tells_apart(rows: Sequence[Row], layout: TableLayout, names: Sequence[str]) -> bool:
    header = rows[0]
    if not all(len(positions(header, name)) == 1 for name in names if name):
        return False
    used = {at for row in rows[:MAX_TITLE_ROWS] for at, cell in enumerate(row.cells) if cell}
    return bool(layout.values) or len({header_key(_cell(header, at)) for at in used} - {""}) + ("" in names) >= len(
        used
    )


def _two_rows(
    sheet: Sheet, rows: list[Row], layout: TableLayout, names: Sequence[str], is_declared: bool
) -> Header | None:
    """The first two rows as one header, if they name what is wanted. A heading spans the blank cells to its right."""
    upper, lower, body = rows[0], rows[1], rows[2:]
    keys = layout.key_headers()
    tops, bottoms = map(list, zip(*zip_longest(upper.cells, lower.cells, fillvalue=""), strict=True))
    stacked = Row(lower.number, tuple(map(_joined, tops, bottoms)))
    beside = {at for name in keys if name for row in (stacked, lower, upper) for at in positions(row, name)[:1]}
    beside |= {indent(body[0])} if "" in keys else set()
    for at in range(1, len(tops)):
        if not tops[at] and bottoms[at] and bottoms[at - 1] and not beside & {at - 1, at}:
            tops[at] = tops[at - 1]
    tiers = Row(upper.number, tuple(tops)), Row(lower.number, tuple(bottoms))
    cells = list(map(_joined, tops, bottoms))
    for name in names:
        if name and positions(Row(0, tuple(cells)), name):
            continue
        if not name:
            if bottoms[at := indent(body[0])]:
                return None
        elif len(found := positions(tiers[1], name) or positions(upper, name)) != 1:
            return None
        elif bottoms[at := found[0]] and not positions(tiers[1], name) and not _is_remark(bottoms[at]):
            return None  # the lower row is one of the table's own
        cells[at] = name
    header = Row(lower.number, tuple(cells))
    if not is_declared and not (_tells_apart([header, *body], layout, names) and _heads_columns(upper, lower, layout)):
        return None
    counts = Counter(bottoms)
    for at, (top, bottom) in enumerate(zip(tops, bottoms, strict=True)):
        if bottom and counts[bottom] > 1 and not top:
            cause = (
                f"is blank, so it is not clear which heading {shown(bottom)} is under; put each over its first column"
            )
            raise PlanError([Fault(sheet.place(upper.number, at), cause)])
    return Header(header, tiers if sum(key.across for key in layout.keys.values()) == 2 else (header,), body)


def _joined(top: str, bottom: str) -> str:
    return f"{top} {bottom}" if top and bottom and top != bottom else top or bottom


def _is_remark(text: str) -> bool:
    """Such as `(years)` under `Age`."""
    return text.startswith("(") and not any(map(str.isdigit, text))


def _heads_columns(upper: Row, lower: Row, layout: TableLayout) -> bool:
    """Whether the lower row cannot be one of the table's own whose keys are blank."""
    if any("" in key.replace for key in layout.keys.values()) and not any(
        positions(lower, name) for name in layout.key_headers()
    ):
        return False
    values = map(layout.with_defaults, layout.values.values() or [ValueLayout()])
    words = {fold(word) for value in values for word in (*value.replace, *value.refuse)}
    has_values = any(cell and (_is_number(cell) or fold(cell) in words) for cell in lower.cells)
    has_text = any(value.type == "text" for value in layout.values.values())
    spans = any(
        bottom and lower.cells[at - 1] and _cell(upper, at) in ("", _cell(upper, at - 1))
        for at, bottom in enumerate(lower.cells)
        if at
    )
    return spans or not (has_values or has_text)


def _under_caption(rows: list[Row], layout: TableLayout) -> list[Row]:
    """Joins a grid's header of two rows: its keys' names beside a caption, and under that the levels across."""
    beside = layout.key_headers()
    for index, (row, below) in enumerate(pairwise(rows[: min(MAX_TITLE_ROWS, len(rows) - 1)]) if beside else ()):
        found = [positions(row, name) if name else [indent(rows[index + 2])] for name in beside]
        if not all(found):
            continue
        keys = {at[0] for at in found}
        pairs = list(enumerate(zip_longest(row.cells, below.cells, fillvalue="")))
        captions = {upper for at, (upper, _) in pairs if upper and at not in keys}
        levels = [lower for at, (_, lower) in pairs if lower and at not in keys]
        if len(captions) <= 1 < len(levels) and all(lower in ("", upper) for at, (upper, lower) in pairs if at in keys):
            named = {at[0] for name, at in zip(beside, found, strict=True) if name}
            cells = tuple(upper if at in named else lower for at, (upper, lower) in pairs)
            return [Row(below.number, cells), *rows[index + 2 :]]
    return rows


def require_names(sheet: Sheet, header: Row, names: Sequence[str]) -> None:
    faults = []
    for name in names:
        if positions(header, name):
            continue
        if near := get_close_matches(name, header.cells, 1, 0.7):
            hint = f"did you mean {shown(near[0])}?"
        elif _is_number(header.cells[-1]):
            hint = "if the file has no header, name its columns with header: [...]"
        else:
            hint = f"its columns are {', '.join(map(shown, header.cells[:30]))}"
        faults.append(Fault(sheet.place(header.number), f"has no column {shown(name)}; {hint}"))
    if faults:
        raise PlanError(faults)


def _is_number(text: str) -> bool:
    try:
        read_decimal(text, "," if "," in text[-3:] else ".")
    except ValueError:
        return False
    return True
