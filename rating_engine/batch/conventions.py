"""A file's decimal mark and order of day and month, and the book's currency, each settled once.

Reading starts on the assumption that the file is plain. The first cell that could be read in two ways sets off a survey
of the whole file for cells that can be read in only one.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import polars as pl

from rating_engine.batch.currencies import other_currency
from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sources.nulls import without_markers
from rating_engine.batch.sources.source import Cells, Column, Source, to_arrow, to_polars
from rating_engine.batch.sources.text_search import holds_text
from rating_engine.batch.spellings import (
    CURRENCY_SIGNS,
    NUMBER_PATTERNS,
    NUMBER_REWRITES,
    date_readings,
    number_readings,
)
from rating_engine.errors import Refusal
from rating_engine.plan.garbling import NULL_MARKERS
from rating_engine.plan.values import SPACES, spell

_EITHER, _EITHER_AS_MONEY = _DOUBTS = "either", "either, with a currency sign"
_MISSING = ["", *NULL_MARKERS]
_FLOAT_BOOLEANS = {"1.0": "1", "0.0": "0"}  # as pandas writes a column of flags that has a gap
_COMMA_OR_TWO_POINTS = r",|\.[0-9]{3}\."
_SIGN = f"[{CURRENCY_SIGNS}]"
_UNUSUAL = rf"{_COMMA_OR_TWO_POINTS}|{_SIGN}.*\.[0-9]{{3}}\b|\.[0-9]{{3}}\s*{_SIGN}"  # or money to three places
_ROUND_THOUSANDS = r"(?:^|[^0-9.])[1-9][0-9]{0,2}\.[0-9]{2}0(?:$|[^0-9eE])"
_ISO_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"

Masks = dict[str, pl.Series]  # the cells that prove each choice, and those that either choice reads in its own way


class Example(NamedTuple):
    row: int
    text: str

    def __str__(self) -> str:
        return f"{self.text!r} in row {self.row}"


class Question(NamedTuple):
    option: str
    meanings: dict[str, str]
    masks: Callable[[pl.Series], Masks]
    readings: Callable[[str], Mapping[str, object]]


def _mark_masks(texts: pl.Series) -> Masks:
    marked = texts.str.contains("[.,]")
    if not marked.any():
        return {}
    point, comma = (marked & texts.str.contains(pattern) for pattern in NUMBER_PATTERNS.values())
    either = point & comma
    money = either & texts.str.contains(_SIGN) if either.any() else either
    return {".": point & ~comma, ",": comma & ~point, _EITHER: either, _EITHER_AS_MONEY: money}


def _order_masks(texts: pl.Series) -> Masks:
    groups: dict[str, list[str]] = {}
    for text in texts.drop_nulls().unique():
        readings = date_readings(text)
        if len(readings) == 1 or len(set(readings.values())) > 1:
            groups.setdefault(_EITHER if len(readings) > 1 else next(iter(readings)), []).append(text)
    return {choice: texts.is_in(group) for choice, group in groups.items()}


_MARK = Question("--decimal", {".": "a decimal point", ",": "a decimal comma"}, _mark_masks, number_readings)
_ORDER = Question("--date-order", {"dmy": "the day first", "mdy": "the month first"}, _order_masks, date_readings)


def _texts(column: Column) -> pl.Series | None:
    """A column's cells, trimmed, if it holds text."""
    return to_polars(column).cast(pl.String).str.strip_chars(SPACES) if holds_text(column) else None


class OneCurrency:
    """Refuses a second currency in any column or file of a book, since signs are dropped and nothing is converted."""

    def __init__(self) -> None:
        self.seen: dict[str, str] = {}  # where each first was

    def see(self, sign: str, place: str, row: int, column: str) -> None:
        where = f"{place}: row {row}, {column}"
        self.seen.setdefault(sign, where)
        if first_sign := other_currency(sign, self.seen):
            raise BookError(
                f"{where} is in {sign}, but {self.seen[first_sign].removeprefix(f'{place}: ')} is in {first_sign}. "
                "Convert the amounts to the plan's currency, or remove the signs if it expects several"
            )


class Conventions:
    """Reads a source, giving its numbers, dates, booleans and missing values as the engine takes them."""

    def __init__(
        self,
        place: str,
        source: Source,
        positions: Mapping[Field, int],
        options: BookOptions,
        currency: OneCurrency,
    ) -> None:
        self.currency = currency
        self.place, self.source, self.positions = place, source, positions
        self.numeric = [field for field in positions if field.is_numeric]
        self.dated = [field for field in positions if field.kind == "date"]
        self.marks = dict.fromkeys(self.numeric, options.decimal) if options.decimal else None
        self.orders = dict.fromkeys(self.dated, options.date_order) if options.date_order else None
        self.trusts_points = source.points_are_decimal
        expects_plain = options.decimal == "." or (self.trusts_points and not options.decimal)
        self.plain = {field for field in self.numeric if expects_plain and not field.stays_text}
        self.last_row = 0

    def read(self) -> Iterator[Cells]:
        for cells in self.source.read(self.positions, self.plain):
            for sign, (row, name) in cells.currencies.items():
                self.currency.see(sign, self.place, row, name)
            texts = {
                field: text
                for field, column in cells.columns.items()
                if field.kind not in ("text", "list", "kept") and (text := _texts(column)) is not None
            }
            numbers = {field: texts[field] for field in self.numeric if field in texts}
            if self.marks is None and self._doubts_marks(numbers):
                # The source has already parsed these columns with decimal points, to the end of this run.
                parsed = {field: cells.rows[-1] for field in self.numeric if field not in numbers}
                self.marks = self._survey(_MARK, self.numeric, dict.fromkeys(self.numeric, self.last_row) | parsed)
                self.plain -= {field for field, mark in self.marks.items() if mark != "."}
            for field, text in texts.items():
                if text.is_in(_MISSING).any():
                    text = text.replace(_MISSING, None)
                if field.is_numeric:
                    text = self._numbers(field, text, cells)
                elif field.kind == "date":
                    text = self._dates(field, text)
                elif text.is_in(list(_FLOAT_BOOLEANS)).any():
                    text = text.replace(_FLOAT_BOOLEANS)
                cells.columns[field] = to_arrow(text)
            for field, column in cells.columns.items():
                if field.uses and field.kind in ("text", "list"):
                    cells.columns[field] = without_markers(column, field, self.place)
            self.last_row = cells.rows[-1] if cells.rows else self.last_row
            yield cells

    @property
    def has_decimal_commas(self) -> bool:
        return "," in (self.marks or {}).values()

    def prove_points(self) -> None:
        """Stops the run if a cell such as `1.250` was taken for a plain number, and nothing in the file proves it."""
        self._survey(_MARK, self.numeric, {})

    def _doubts_marks(self, numbers: Mapping[Field, pl.Series]) -> bool:
        unusual = (
            text.filter(text.str.contains(_COMMA_OR_TWO_POINTS if _is_small(field) else _UNUSUAL))
            for field, text in numbers.items()
        )
        if any(mask.any() for text in unusual for mask in _mark_masks(text).values()):
            return True
        if self.trusts_points:
            return self.source.doubts_points and any(_looks_like_thousands(*one) for one in numbers.items())
        found = {choice for text in numbers.values() for choice, mask in _mark_masks(text).items() if mask.any()}
        self.trusts_points = "." in found
        return bool(found) and not self.trusts_points

    def _numbers(self, field: Field, texts: pl.Series, cells: Cells) -> pl.Series:
        mark = self.marks[field] if self.marks else "."
        self.plain.discard(field)
        if mark == "." and (numbers := _as_numbers(texts)) is not None and not field.stays_text:
            if (self.trusts_points or self.marks) and not _had_words(cells.columns[field], numbers):
                self.plain.add(field)
            return numbers
        if mark == "," and not field.stays_text and not texts.str.contains("[.]|,[^0-9]|,$").any():
            numbers = _as_numbers(texts.str.replace(",", ".", literal=True))
            if numbers is not None:
                return numbers
        readable = texts.str.contains(NUMBER_PATTERNS[mark])
        if mark == ",":
            stray = (
                ~readable & texts.str.contains(".", literal=True) & texts.cast(pl.Float64, strict=False).is_not_null()
            )
            for position in stray.arg_true():
                message = f"{texts[position]!r} has a decimal point, but the book has decimal commas"
                cells.faults.setdefault(position, Refusal("wrong_type", field.name, message))
        if not readable.any():
            return texts
        for position, sign in _first_signs(texts.set(~readable.fill_null(False), None)):
            self.currency.see(sign, self.place, cells.rows[position], field.name)
        plain = texts
        for pattern, replacement in NUMBER_REWRITES[mark]:
            plain = plain.str.replace_all(pattern, replacement)
        texts = plain.zip_with(readable, texts)
        numbers = None if field.stays_text else _as_numbers(texts)
        return texts if numbers is None else numbers

    def _dates(self, field: Field, texts: pl.Series) -> pl.Series:
        if not texts.str.contains(_ISO_DATE).all():
            if self.orders is None and _order_masks(texts):
                self.orders = self._survey(_ORDER, self.dated, {})
            order = self.orders[field] if self.orders else "dmy"
            dates = {text: date_readings(text).get(order) for text in texts.drop_nulls().unique()}
            if known := {text: date.isoformat() for text, date in dates.items() if date}:
                texts = texts.replace(known)
        return texts

    def _survey(self, question: Question, fields: list[Field], trusted_until: Mapping[Field, int]) -> dict[Field, str]:
        """Each field's convention: the one that its own cells prove, or else the one that the other columns do."""
        examples: dict[Field, dict[str, Example]] = {field: {} for field in fields}
        for cells in self.source.read({field: self.positions[field] for field in fields}, ()):
            for field, found in examples.items():
                texts = _texts(cells.columns[field])
                for choice, mask in ({} if texts is None else question.masks(texts)).items():
                    # A row that is refused anyway, such as one whose cells have shifted, is no evidence.
                    sound = (at for at in mask.arg_true() if at not in cells.faults)
                    if texts is not None and choice not in found and (first := next(sound, None)) is not None:
                        found[choice] = Example(cells.rows[first], texts[first])
        proven = {choice for found in examples.values() for choice in found if choice not in _DOUBTS}
        default, *_ = question.meanings
        remedy = " or ".join(f"{question.option} {choice}" for choice in question.meanings)
        settled = {}
        for field, found in examples.items():
            own = found.keys() - _DOUBTS
            if len(own) > 1:
                both = ", but ".join(f"{found[choice]} has {meaning}" for choice, meaning in question.meanings.items())
                raise BookError(f"{self.place}, column {field.name}: {both}. Correct one, or give {remedy}")
            choices = own or proven
            settled[field] = next(iter(choices)) if len(choices) == 1 else default
            doubt = found.get(_EITHER)
            too_late = doubt and settled[field] != default and doubt.row <= trusted_until.get(field, 0)
            if doubt and (len(choices) != 1 or too_late):
                readings = " or ".join(map(spell, question.readings(doubt.text).values()))
                raise BookError(f"{self.place}, column {field.name}: {doubt} could be {readings}. Give {remedy}")
            money = found.get(_EITHER_AS_MONEY)
            if money and not own and settled[field] in money.text and not _is_small(field):
                readings = " or ".join(map(spell, question.readings(money.text).values()))
                raise BookError(
                    f"{self.place}, column {field.name}: {money} could be {readings}. Other columns have "
                    f"{question.meanings[settled[field]]}, but money seldom has three decimals. Remove the marks "
                    f"between thousands or, if they are decimals, give {question.option} {settled[field]}"
                )
        return settled


def _looks_like_thousands(field: Field, texts: pl.Series) -> bool:
    """`200.000` and `12.500` may well be round amounts. `1.250` is a factor, unless its column also has `500`."""
    if not (found := texts.filter(texts.str.contains(_ROUND_THOUSANDS))).len():
        return False
    if _is_small(field):
        return False
    return field.kind == "integer" or bool(
        found.str.contains(r"[0-9]{2}\.").any() or texts.str.contains("^[0-9]{3}$").any()
    )


def _is_small(field: Field) -> bool:
    return any(declared.max is not None and declared.max < 1000 for _, _, declared in field.uses)


def _as_numbers(texts: pl.Series) -> pl.Series | None:
    """None if any cell is not a plain number: the engine then names the cell, from its text."""
    numbers = texts.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == texts.null_count() else None


def _had_words(column: Column, numbers: pl.Series) -> bool:
    """Whether a cell such as `NA` became missing here. The source cannot parse such a column as numbers."""
    return bool(numbers.null_count() > column.null_count)


def _first_signs(texts: pl.Series) -> list[tuple[int, str]]:
    """Each currency sign in a column, after the position where it first appears."""
    found = ((texts.str.contains(sign, literal=True).arg_true(), sign) for sign in CURRENCY_SIGNS)
    return sorted((positions[0], sign) for positions, sign in found if len(positions))
