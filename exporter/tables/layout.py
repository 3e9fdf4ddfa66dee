"""What an author declares about a table's file. docs/rate-plans.md says what each setting means."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from exporter.tables.bands import BandRule
from exporter.tables.cells import read_decimal
from rating_engine.plan.limits import MAX_EXPRESSION_LENGTH
from rating_engine.plan.schema import ScalarType, TableTail

Match = Literal["exact", "range", "prefix", "interpolate", "layered"]


class Settings(BaseModel):
    """A group of settings whose scalars all arrive as text."""

    # No defer_build: pydantic would then read its caller's locals, which can crash Python 3.13.0 in a comprehension.
    model_config = ConfigDict(frozen=True, extra="forbid")


def _number(text: Any) -> Any:
    return read_decimal(text) if isinstance(text, str) else text


def _above_zero(text: str) -> str:
    if read_decimal(text) <= 0:
        raise ValueError("must be above 0")
    return text


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def by_name(value: Any) -> Any:
    """`[a, b]` is short for names that have no settings."""
    names = _as_list(value)
    if not isinstance(names, list):
        return value
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError("must list each name once, or give `name: settings` without dashes")
    return {name: {} for name in names}


def _on_one_line(formula: str) -> str:
    # Under `>`, YAML keeps a comment and joins the next line on to it, which would silently drop that line.
    if "#" in re.sub(r"\"[^\"]*\"|'[^']*'", "", formula):
        raise ValueError("has a # inside its formula; put the comment on a line of its own, above the name")
    return re.sub(r"\s*\n\s*", " ", re.sub(r"(?<=\()\s*\n\s*|\n\s*(?=\))", "", formula.strip()))


Formula = Annotated[str, Field(max_length=MAX_EXPRESSION_LENGTH), AfterValidator(_on_one_line)]
Number = Annotated[Decimal, BeforeValidator(_number)]
Size = Annotated[Number, Field(gt=0)]
Words = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class CellLayout(Settings):
    column: str | None = None
    scale: Size | None = None
    unit: Words = ()
    replace: dict[str, str] = {}
    digits: Annotated[int, Field(ge=0, le=40)] | None = None


_ONLY_FOR = {
    "bands": ("range",),
    **dict.fromkeys(("low", "high"), ("range", "layered")),
    **dict.fromkeys(("below", "above", "additional"), ("interpolate",)),
    **dict.fromkeys(("digits", "split", "code_ranges", "literal"), ("exact", "prefix", "range")),
}


class KeyLayout(CellLayout):
    type: ScalarType | None = None
    match: Match = "exact"
    of: Formula = ""
    across: bool = False
    columns: Words = ()
    low: str | None = None
    high: str | None = None
    bands: BandRule | None = None
    below: TableTail = "error"
    above: TableTail = "error"
    additional: Annotated[dict[str, Annotated[str, AfterValidator(_above_zero)]], Field(max_length=1)] = {}
    date_order: Literal["", "dmy", "mdy"] = ""
    split: str = ""
    code_ranges: bool = False
    literal: bool = False
    fill_down: bool = False

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return {} if value is None else value
        value = "layered" if value == "layers" else value
        if value not in (*get_args(Match), "across"):
            raise ValueError(f"must be {', '.join(get_args(Match))} or across, or settings such as {{column: Age}}")
        return {"across": True} if value == "across" else {"match": value}

    @model_validator(mode="after")
    def _agree(self) -> Self:
        given = self.model_fields_set
        for setting, matches in _ONLY_FOR.items():
            if setting in given and self.match not in matches:
                raise ValueError(f"has {setting}, which needs match: {' or '.join(matches)}")
        if "column" in given and given & {"low", "high"}:
            raise ValueError("takes either a column of bands or columns for low and high, not both")
        if self.across and (others := given & {"column", "low", "high", "fill_down", "additional"}):
            raise ValueError(f"runs across the header, so it takes no {min(others)}")
        if self.columns and not self.across:
            raise ValueError("has columns, which needs across: true")
        if self.additional and "above" in given:
            raise ValueError("has an additional row, which already says what happens above the last point")
        return self

    @property
    def has_one_end(self) -> bool:
        return (self.low is None) != (self.high is None)

    def headers(self, name: str) -> list[str]:
        """Those of the columns that hold the key."""
        if self.across:
            return []
        ends = [end for end in (self.low, self.high) if end is not None]
        return ends or [name if self.column is None else self.column]


# The plan format calls it share_of.
PercentOf = Annotated[Formula, Field(validation_alias=AliasChoices("percent_of", "share_of"))]


class ValueLayout(CellLayout):
    percent_of: PercentOf = ""
    type: Literal["number", "text"] = "number"
    fallback: str | None = None
    refuse: Words = ()

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else {} if value is None else value


class TableLayout(Settings):
    description: str = ""
    file: str = ""
    rows: tuple[tuple[str, ...], ...] = ()
    sheet: str = ""
    cells: str = ""
    delimiter: str = ""
    encoding: str = ""
    decimal: Literal[".", ","] | None = None
    header: Words = ()
    header_rows: Annotated[int, Field(ge=1, le=2)] | None = None
    skip: Words = ()
    hidden: Literal["read", "skip"] | None = None
    keys: Annotated[dict[str, KeyLayout], BeforeValidator(by_name)] = {}
    values: Annotated[dict[str, ValueLayout], BeforeValidator(by_name)] = {}
    replace: dict[str, str] = {}
    refuse: Words = ()
    fallback: str | None = None
    percent_of: PercentOf = ""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.file) == bool(self.rows):
            raise ValueError("needs either a file or rows")
        if self.rows and (others := self.model_fields_set & {"sheet", "cells", "hidden", "delimiter", "encoding"}):
            raise ValueError(f"has no file, so it takes no {min(others)}")
        across = sum(key.across for key in self.keys.values())
        if across > (1 if self.header or self.header_rows == 1 else 2):
            raise ValueError("can have one key across for each row of its header, and two at most")
        if self.header and self.header_rows:
            raise ValueError("takes header for a file that has none, or header_rows, but not both")
        if across == 2 and any(key.columns for key in self.keys.values()):
            raise ValueError("has two keys across, so it takes no columns; use cells to leave some out")
        if across and (len(self.values) > 1 or any(value.column is not None for value in self.values.values())):
            raise ValueError("is a grid, so it has one value, with no column of its own")
        if sum(bool(key.additional) for key in self.keys.values()) > 1:
            raise ValueError("can have only one key with an additional row")
        return self

    def key_headers(self) -> list[str]:
        return [header for name, key in self.keys.items() for header in key.headers(name)]

    def with_defaults(self, value: ValueLayout) -> ValueLayout:
        """A value's settings, with those that the table gives to all its values."""
        words = {"replace": self.replace | value.replace, "refuse": self.refuse + value.refuse}
        fallback = self.fallback if value.fallback is None else value.fallback
        return value.model_copy(
            update={**words, "fallback": fallback, "percent_of": value.percent_of or self.percent_of}
        )
