"""A slot is a register that an input is loaded into. This is how any Python value becomes its number."""

import re
import struct
from array import array
from collections import Counter
from collections.abc import Mapping
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from rating_engine.plan.damage import Spellings, is_spreadsheet_error
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import InputAt
from rating_engine.plan.garbling import Garbling
from rating_engine.plan.limits import MAX_ITEMS
from rating_engine.plan.packed import WORTH_PACKING, PackedDict
from rating_engine.plan.values import (
    fold,
    is_missing,
    is_records,
    nearly_whole,
    read_number,
    read_ordinal,
    read_text,
    text_length,
)
from rating_engine.scoring.compiler.operations import View
from rating_engine.scoring.numbers import MARKS, NOT_PADDED

_MARKS: list[float] = [struct.unpack("d", struct.pack("q", mark))[0] for mark in MARKS]
MISSING, UNREADABLE, LOST_ZEROS, DAMAGED, ERROR_TEXT, WRONG_LENGTH, GARBLED, PRINTED_NULL = _MARKS
_KEYS = frozenset((str, bool, type(None), date))
_REMEMBERED = 50_000
_PADDED = re.compile("0+([1-9][0-9]*)")


class Slot(dict[Any, float]):
    """Maps values to numbers. As a dict it knows the usual ones, so that a quote need not call `read` for them."""

    def __init__(self, at: InputAt, view: View, texts: tuple[str, ...], analysis: Analysis) -> None:
        self.at, self.view, self.texts, self.most_items = at, view, texts, at.input.max_items or MAX_ITEMS
        self.numeric = at.input.type in ("number", "integer")
        self.whole = at.input.type == "integer"
        self.length = at.input.length if view == "value" else 0
        self._remembered: list[Any] = []
        self._analysis = analysis
        self.last_dictionary: tuple[Any, Any] | None = None  # a categorical column's values, and their numbers
        if view == "value":
            self.update({True: 1.0, False: 0.0} if at.input.type == "boolean" else self.exact())
        self[None] = self[""] = self._missing = 0.0 if view == "count" else MISSING

    def exact(self) -> dict[str, int]:
        """The position of each text that can be sent as it stands."""
        found = dict(zip(self.texts, range(len(self.texts)), strict=True))
        return {text: at for text, at in found.items() if text_length(text) == self.length} if self.length else found

    @cached_property
    def spellings(self) -> Spellings:
        return self._analysis.spellings(self.at.path) if self.view == "value" else Spellings(())

    @cached_property
    def garbling(self) -> Garbling:
        return Garbling(self.at.input, self.spellings)

    @cached_property
    def folded(self) -> Mapping[str, int]:
        """The folded texts that stand for exactly one of the slot's."""
        if self.view == "value" and self.at.input.verbatim:
            return {}
        folds = list(map(fold, self.texts)) if self.view == "value" else self.texts
        found = dict(zip(folds, range(len(folds)), strict=True))
        if len(found) < len(folds):
            found = {text: found[text] for text, count in Counter(folds).items() if count == 1}
        found.pop("", None)
        return found

    def pack(self) -> None:
        """Shrinks the indexes of a great many levels. A level that was not met lately then takes a few µs to find."""
        if self.view == "value" and len(self.texts) >= WORTH_PACKING and isinstance(self.folded, dict):
            self.folded = PackedDict(tuple(self.folded), array("I", self.folded.values()))
            self.garbling.pack()
            if len(self.folded) == len(self.texts):  # folding finds every one
                self.clear()
                self[None] = self[""] = self._missing

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.texts), default=0)

    @cached_property
    def _has_leading_zeros(self) -> bool:
        return self._analysis.has_leading_zeros(self.at.path)

    def read(self, value: Any) -> float:
        given = type(value)
        if self.numeric and (given is float or (given is int and -1e300 < value < 1e300)):
            return nearly_whole(value) if self.whole and given is float else float(value)
        if given in _KEYS and (known := self.get(value)) is not None:
            return known
        number = self._read(value)
        if given in _KEYS and len(str(value)) < 40:
            if len(self._remembered) >= _REMEMBERED:  # ids and amounts seldom come again, and must not fill the memory
                forgotten, self._remembered = self._remembered, []
                for old in forgotten:
                    self.pop(old, None)
            self._remembered.append(value)
            self[value] = number
        return number

    def default(self) -> float:
        """The number for a text input's default, which is the plan's own text and so is never damaged."""
        number = self.read(self.at.input.default)
        return number if number == number else len(self.texts)

    def _read(self, value: Any) -> float:
        kind = self.at.input.type
        if is_missing(value):
            return self._missing
        if kind == "list":
            return self._length(value)
        try:
            if kind == "text":
                return self._code(read_text(value), typed_as_text=isinstance(value, str))
            if self.whole:
                return nearly_whole(read_number(value))
            return read_number(value) if self.numeric else read_ordinal(value, kind)
        except ValueError:
            return UNREADABLE

    def _length(self, value: Any) -> float:
        length = len(value) if is_records(value) else UNREADABLE
        return length if self.view == "value" or length <= self.most_items else 0

    def _code(self, text: str, typed_as_text: bool) -> float:
        if self.view == "identity":
            return _identity(fold(text))
        if self.view == "unpadded":
            return _identity(padded[1]) if (padded := _PADDED.fullmatch(fold(text))) else NOT_PADDED
        if self.view == "prefix":
            start = fold(text)[: self._longest]
            starts = (start[:length] for length in range(len(start), 0, -1))
            return next((self.folded[one] for one in starts if one in self.folded), len(self.texts))
        if not typed_as_text and self._has_leading_zeros:
            return LOST_ZEROS
        if (known := self.get(text)) is not None:
            return known
        folded = fold(text)
        code = self.folded.get(folded)
        if code is None and not self.at.input.values and is_spreadsheet_error(folded):
            return ERROR_TEXT
        if self.length and text_length(text) != self.length:
            return WRONG_LENGTH
        return self._unlisted(text, folded) if code is None else code

    def _unlisted(self, text: str, folded: str) -> float:
        if self.spellings.original(folded) is not None:
            return DAMAGED
        if self.garbling.is_null(text):
            return PRINTED_NULL
        return len(self.texts) if self.garbling.original(text) is None else GARBLED


def _identity(folded: str) -> float:
    from rating_engine.scoring.kernel import text

    return text.identity(np.frombuffer(folded.encode(errors="surrogatepass") + bytes(text.PADDING), np.uint8))
