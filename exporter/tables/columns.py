"""Turns the text of a table's key and value cells into what a plan stores."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from typing import NamedTuple

from exporter.tables.bands import Band
from exporter.tables.cells import WrongKindError, read_code, read_day, read_decimal
from exporter.tables.labels import in_column, read_band, read_end, read_heading
from exporter.tables.layers import Next, is_layer, read_layer
from exporter.tables.layout import CellLayout, KeyLayout, ValueLayout
from exporter.tables.levels import ALL_OTHERS, codes_in, is_code, split_list
from exporter.tables.sheets import NumberCell, currencies
from rating_engine.plan.damage import is_spreadsheet_error
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import WILDCARD, fold, read_boolean, read_integer, spell
from rating_engine.plan.wording import shown


class Share(NamedTuple):
    """A percentage of some amount, in a column whose other cells are amounts themselves."""

    fraction: float


KeyCell = str | Band | Next
Value = float | Share | str | None  # None refuses the policy

NOT_APPLICABLE = "N/A"  # stands among an interpolated key's points
_NOT_APPLICABLE = ("n/a", "na", "n.a.", "not applicable")
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")


def cleaner(layout: CellLayout) -> Callable[[str], str]:
    """Applies a column's word replacements, or else takes off its unit."""
    replacements = {fold(word): text for word, text in layout.replace.items()}
    units = "|".join(map(re.escape, sorted(layout.unit, key=len, reverse=True)))
    unit = re.compile(rf" ?(?<![^\W\d])(?:{units})(?![^\W\d])", re.I)

    def clean(text: str) -> str:
        if replacements and (word := fold(text)) in replacements:
            return replacements[word]
        if text.startswith("#") and is_spreadsheet_error(fold(text)):
            raise ValueError("is a spreadsheet error")
        if _INVISIBLE.search(text):
            raise ValueError("has an invisible character, which is probably there by accident")
        return unit.sub("", text).strip() if units else text

    return clean


def key_reader(
    key: KeyLayout, kind: str, decimal: str, listed: Collection[str] = (), column: Collection[str] = ()
) -> Callable[[str], tuple[KeyCell, ...]]:
    """A cell gives several keys under `split` or `code_ranges`.

    `listed` holds the input's declared values, folded, and `column` the key's cells.
    """
    clean = cleaner(key)
    band = cache(partial(read_band, kind=kind, decimal=decimal, scale=key.scale, date_order=key.date_order))

    def parts_of(text: str) -> list[str]:
        text = clean(text)
        return split_list(text, key.split, listed, key.literal) if key.split else [text]

    labels: list[str] = []
    for text in column if key.match in ("range", "layered") and kind != "text" else ():
        with suppress(ValueError):  # it is reported when the cell is read
            labels += parts_of(text)
    read_label = in_column(band, labels)

    def read_one(text: str) -> KeyCell:
        if not text:
            raise ValueError(
                "is blank; fill it in, or give the key fill_down: true if it repeats the cell above, "
                'or replace: {"": "*"} if it is for any value'
            )
        if key.match == "layered":
            return read_layer(text, partial(read_decimal, decimal=decimal, scale=key.scale), read_label)
        if text == WILDCARD:
            return text
        if key.match == "interpolate":
            return _point(text, key, decimal)
        if key.match == "range" and kind != "text":
            try:
                return read_label(text)
            except WrongKindError as error:
                raise ValueError(f"{error}{_band_advice(text, band)}") from None
        if key.match == "range" and not is_code(text) and fold(text) not in listed:
            raise ValueError("is not a code or a run of codes such as 06001-06099, which a range of text must be")
        if kind == "text":
            if key.match == "prefix":
                text = text.removesuffix(WILDCARD)
            return text if key.digits is None else read_code(text, key.digits)
        if kind == "date":
            return spell(read_day(text, key.date_order))
        if kind == "boolean":
            return spell(read_boolean(text))
        try:
            number = read_decimal(text, decimal, key.scale)
        except ValueError as error:
            if _is_band(text, decimal):
                raise ValueError("is a band, which needs match: range") from None
            raise error
        return spell(read_integer(number) if kind == "integer" else number)

    def read(text: str) -> tuple[KeyCell, ...]:
        parts = parts_of(text)
        if (kind == "text" and key.match == "range") or key.code_ranges:
            parts = [code for part in parts for code in ([part] if fold(part) in listed else codes_in(part))]
        return tuple(map(read_one, parts))

    return read


def _point(text: str, key: KeyLayout, decimal: str) -> str:
    """A point of an interpolated key. `500 and over` is the point 500, where the line is flat beyond it."""
    if fold(text) in _NOT_APPLICABLE:
        return NOT_APPLICABLE
    try:
        return spell(read_decimal(text, decimal, key.scale))
    except WrongKindError:
        if not _is_band(text, decimal):
            raise
    band = read_band(text, "number", decimal, key.scale)
    ends = [end for end in (band.low, band.high) if end is not None]
    if len(ends) != 1 or False in (band.low_closed, band.high_closed):
        raise ValueError("is a band, but an interpolated key has points")
    side, tail = ("above", key.above) if band.high is None else ("below", key.below)
    if tail != "constant":
        raise ValueError(f"is an open end, which needs {side}: constant")
    return spell(ends[0])


def _band_advice(text: str, read: Callable[[str], Band]) -> str:
    if ALL_OTHERS.fullmatch(text):
        return f'; if it is for any value that has no row, give the key replace: {{{shown(text)}: "*"}}'
    if is_layer(text):
        return "; if each rate is for its own part of the amount, give the key match: layered"
    if unit := re.search(r"\b(?:years?|yrs?|months?|days?|miles?|km|feet|ft|points?|units?|stories)\b", text, re.I):
        with suppress(ValueError):
            read(text.replace(unit[0], ""))
            return f"; if the key is measured in {unit[0]}, give it unit: {unit[0]}"
    return ""


def _is_band(text: str, decimal: str) -> bool:
    try:
        read_band(text, "number", decimal)
    except ValueError:
        return False
    return True


def end_reader(name: str, key: KeyLayout, kind: str, decimal: str, is_low: bool) -> Callable[[str], Band]:
    """Reads a band's `low` or `high` column, where a blank cell is an open end.

    A cell such as `>100` says whether its end is in the band. For any other, a header such as `Over` may.
    """
    clean, header = cleaner(key), (key.low if is_low else key.high) or ""
    side, other, sign = ("low", "high", ">") if is_low else ("high", "low", "<")
    heading, is_sure = read_heading(header, is_low, header_key(name))
    if is_sure and getattr(heading, other) is not None:
        raise ValueError(f"heads the {other} ends of bands, but the key has it as {side}")
    leaves_out = key.match == "range" and getattr(heading, f"{side}_closed") is False
    leaves_out &= is_sure or header_key(header) not in (header_key(name), header_key(key.of))

    def read(text: str) -> Band:
        if (text := clean(text)) in ("", WILDCARD):
            return Band(None, None)
        try:
            end = read_end(text, kind, decimal, key.scale, key.date_order)
        except WrongKindError:
            with suppress(ValueError):
                if getattr(band := read_band(text, kind, decimal, key.scale, key.date_order), other) is None:
                    return band
            raise
        if leaves_out and not is_sure:
            raise ValueError(f"may or may not be in its band under {shown(header)}: write {sign} or {sign}= before it")
        closed = False if leaves_out else None
        return Band(end, None, closed) if is_low else Band(None, end, None, closed)

    return read


def run_of_codes(key: KeyLayout, low: str, high: str) -> tuple[KeyCell, ...]:
    """The codes from a row's `low` cell to its `high` one."""
    ends = [cleaner(key)(end) for end in (low, high)]
    if set(ends) <= {"", WILDCARD}:
        return (WILDCARD,)
    if key.digits is not None:
        ends = [read_code(end, key.digits) for end in ends]
    if not all(map(is_code, ends)) or len(ends[0]) != len(ends[1]):
        raise ValueError("needs a first and a last code of one length; if they have lost zeros, give the key digits")
    return tuple(codes_in("-".join(ends)))


def value_reader(value: ValueLayout, decimal: str, plain_limit: Decimal | None = None) -> Callable[[str], Value]:
    """Where other cells of the column are written with %, `plain_limit` is the most that one without may be."""
    clean = cleaner(value)
    refused = {fold(word) for word in value.refuse}

    refused_numbers = {_number(word, ".") for word in refused if value.type == "number"} - {None}

    def read(typed: str) -> Value:
        if (refused and fold(typed) in refused) or (refused_numbers and _number(typed, decimal) in refused_numbers):
            return None
        if not (text := clean(typed)):
            raise ValueError('is blank; give it a value, or say refuse: [""] if such a policy has no price')
        if value.type == "text":
            return text if value.digits is None else read_code(text, value.digits)
        try:
            number = read_decimal(text, decimal, value.scale)
        except ValueError as error:
            if not any(map(str.isdigit, text)):
                raise ValueError(f"{error}; say what it means with replace or refuse, or use type: text") from None
            raise
        if value.percent_of:
            if "%" in text:
                return Share(float(number) + 0.0)
            if 0 < abs(number) < 1 and not currencies(typed):
                raise ValueError("could be an amount or a share: write it with a currency sign or as a percentage")
        elif plain_limit is not None and abs(number) > plain_limit and text == typed and "%" not in text:
            advice = (
                "; if they are percentages of an amount, name that with percent_of"
                if abs(number) > 100 or currencies(typed)
                else ""
            )
            raise ValueError(f"has no %, unlike other cells of its column{advice}")
        return float(number) + 0.0

    return read


def _number(text: str, decimal: str) -> Decimal | None:
    try:
        return read_decimal(text, decimal)
    except ValueError:
        return None


def damaged_prefixes(cells: Sequence[str], digits: int | None, has_default: bool) -> str:
    """Why a column of prefixes may have lost leading zeros, as 010 does to become 10, or may gain too many.

    `has_default` says that a code which then misses its row would still be priced.
    """
    codes = [cell for cell in cells if cell.isascii() and cell.isdecimal()]
    runs = (code for cell in set(cells) if not any(map(str.isalpha, cell)) for code in re.findall("[0-9]+", cell))
    width = max(map(len, runs), default=0)
    if digits is not None:
        is_padded = codes and digits > width + 1
        return f"has prefixes of {width} digits, but digits: {digits} would add zeros to them all" if is_padded else ""
    short = [code for code in codes if len(code) < width and code[0] != "0"]
    # A file that a spreadsheet saved shows it only by its order: 010, 027, 100 has become 10, 27, 100.
    is_resaved = codes == sorted(codes, key=int) != sorted(codes) and not any(code[0] == "0" for code in codes)
    for code in short:
        if isinstance(code, NumberCell) or (is_resaved and 2 * len(short) <= len(codes)):
            return (
                f"the prefix {shown(code)} may be {shown(code.zfill(width))} without its leading zeros; give the key "
                f"digits: {width} if every prefix has {width}, or digits: 0 if they are right as they stand"
            )
    if has_default and codes and width < 3 and all(isinstance(code, NumberCell) for code in codes):
        return (
            f"the prefixes are held as numbers, so {shown(codes[0])} may be {shown(codes[0].zfill(3))} without its "
            f"leading zeros; give the key their length, as digits: 3, or digits: 0 if they are right as they stand"
        )
    return ""


def damaged_codes(cells: Collection[str]) -> str:
    """Why a column of text looks like codes that a spreadsheet took for numbers, if it does."""
    codes = [cell for cell in cells if cell and cell != WILDCARD]
    fix = "say how many digits a code has, such as digits: 5, or digits: 0 to add no zeros"
    if codes and all(re.fullmatch(r"[0-9]+\.0", code) for code in codes):
        return f"codes such as {shown(min(codes))} were saved as numbers; {fix}"
    if all(code.isdecimal() and code[0] != "0" for code in codes) and not all(code.endswith("00") for code in codes):
        widths: Mapping[int, str] = {len(code): code for code in sorted(codes)}
        if len(widths) > 1 and max(widths) >= 5 and max(widths) - min(widths) <= 2:
            return f"codes such as {shown(widths[min(widths)])} may have lost leading zeros; {fix}"
    return ""
