"""The values that `--set` gives to every policy, which are spelled as the book's own cells are."""

from collections.abc import Mapping, Sequence

import polars as pl
import pyarrow as pa

from rating_engine.batch.errors import BookError, nearest_hint
from rating_engine.batch.fields import Field, fields_within
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sources.list_columns import Fields, holds_records, in_one_piece, with_fields
from rating_engine.batch.sources.nulls import is_marker
from rating_engine.batch.sources.source import Column, to_arrow
from rating_engine.batch.spellings import date_readings, number_readings
from rating_engine.plan.values import READERS, TYPE_NAMES, is_missing, spell


def read_constants(options: BookOptions, fields: Sequence[Field]) -> dict[Field, str | None]:
    constants: dict[Field, str | None] = {}
    known = [(".".join(names), field) for names, field in fields_within(fields)]
    for name, text in options.constants.items():
        named = [field for path, field in known if path == name]
        if not named:
            inner = [path for path, field in known if field.name == name]
            hint = f"; did you mean {inner[0]!r}?" if inner else nearest_hint(name, (path for path, _ in known))
            raise BookError(f"--set {name}={text}: there is no input {name!r}{hint}")
        for field in named:
            constants[field] = (
                None if is_missing(text) or is_marker(text, field, "--set") else _read(name, text, field, options)
            )
    return constants


def _read(name: str, text: str, field: Field, options: BookOptions) -> str:
    plain, convention = text, ""
    if field.is_numeric and options.decimal:
        plain = number_readings(text).get(options.decimal, "" if options.decimal == "," else text)
        convention = f" under --decimal {options.decimal}"
    elif field.kind == "date" and options.date_order:
        plain = spell(date_readings(text).get(options.date_order, text))
    try:
        value = spell(READERS[field.kind](plain))
    except (KeyError, ValueError):
        raise BookError(f"--set {name}={text}: {text!r} is not {TYPE_NAMES[field.kind]}{convention}") from None
    return plain if field.stays_text else value


def refuse_ambiguous_constants(options: BookOptions, fields: Sequence[Field], reason: str) -> None:
    """For a book in which a cell such as `10.000` would not be taken for ten."""
    for names, field in fields_within(fields):
        if (text := options.constants.get(name := ".".join(names))) is None:
            continue
        readings = number_readings(text) if field.is_numeric and not options.decimal else {}
        if len(set(readings.values())) > 1:
            either = " or ".join(readings.values())
            raise BookError(f"--set {name}={text} could be {either}, as {reason}. Give --decimal . or --decimal ,")


def constant_column(text: str | None, field: Field, count: int) -> Column:
    if text is None:
        return pa.nulls(count)
    return to_arrow(pl.repeat(float(text) if field.is_numeric and not field.stays_text else text, count, eager=True))


def with_constants(column: Column, field: Field, constants: Mapping[Field, str | None]) -> Column:
    """A list's column, with the constants that its items are given at any depth."""
    if not any(inner in constants for _, inner in fields_within(field.fields)) or not holds_records(column):
        return column
    declared = {inner.name: inner for inner in field.fields}
    given = {inner.name: inner for inner in field.fields if inner in constants}

    def change(fields: Fields, count: int) -> Fields:
        return [
            *(
                (name, with_constants(values, declared[name], constants) if name in declared else values)
                for name, values in fields
                if name not in given
            ),
            *((name, constant_column(constants[inner], inner, count)) for name, inner in given.items()),
        ]

    return with_fields(in_one_piece(column), change)
