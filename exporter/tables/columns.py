"""Turns the text of a table's key and value cells into what a plan stores."""

import re
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal

from exporter.tables.bands import Band, read_band, read_end
from exporter.tables.cells import read_code, read_day, read_decimal
from exporter.tables.layout import CellLayout, KeyLayout, ValueLayout
from exporter.tables.levels import codes_in, split_list
from rating_engine.plan.damage import is_spreadsheet_error
from rating_engine.plan.values import WILDCARD, fold, read_boolean, read_integer, spell
from rating_engine.plan.wording import shown

KeyCell = str | Band
Value = float | str | None  # None refuses the policy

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
    key: KeyLayout, kind: str, decimal: str, listed: Collection[str] = ()
) -> Callable[[str], tuple[KeyCell, ...]]:
    """A cell gives several keys under `split` or `code_ranges`. `listed` holds the input's declared values, folded."""
    clean = cleaner(key)

    def read_one(text: str) -> KeyCell:
        if not text:
            raise ValueError('is blank; a key takes fill_down: true, or replace: {"": "*"} to match any value')
        if text == WILDCARD:
            return text
        if key.match == "range":
            return read_band(text, kind, decimal, key.scale, key.date_order)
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
            if key.match == "exact" and _is_band(text, decimal):
                raise ValueError("is a band, which needs match: range") from None
            raise error
        return spell(read_integer(number) if kind == "integer" and key.match == "exact" else number)

    def read(text: str) -> tuple[KeyCell, ...]:
        text = clean(text)
        parts = split_list(text, key.split, listed, key.literal) if key.split else [text]
        if key.code_ranges:
            parts = [code for part in parts for code in ([part] if fold(part) in listed else codes_in(part))]
        return tuple(map(read_one, parts))

    return read


def _is_band(text: str, decimal: str) -> bool:
    try:
        read_band(text, "number", decimal)
    except ValueError:
        return False
    return True


def end_reader(key: KeyLayout, kind: str, decimal: str) -> Callable[[str], Decimal | None]:
    """Reads a band's `low` or `high` column, where a blank cell is an open end."""
    clean = cleaner(key)

    def read(text: str) -> Decimal | None:
        text = clean(text)
        return None if text in ("", WILDCARD) else read_end(text, kind, decimal, key.scale, key.date_order)

    return read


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
        if plain_limit is not None and abs(number) > plain_limit and text == typed and "%" not in text:
            raise ValueError("has no %, unlike other cells of its column")
        return float(number) + 0.0

    return read


def _number(text: str, decimal: str) -> Decimal | None:
    try:
        return read_decimal(text, decimal)
    except ValueError:
        return None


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
