"""A policy read against the plan's declared inputs."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rating_engine.errors import PolicyError, Refusal, RefusalCode
from rating_engine.parity.reference.outline import Name
from rating_engine.plan.damage import Spellings, is_spreadsheet_error
from rating_engine.plan.garbling import Garbling
from rating_engine.plan.limits import MAX_INTEGER, MAX_ITEMS
from rating_engine.plan.schema import Input
from rating_engine.plan.strays import depths, twin_refusals
from rating_engine.plan.values import (
    READERS,
    TYPE_NAMES,
    fold,
    is_missing,
    read_number,
    read_ordinal,
    spell,
    text_length,
)

Texts = Mapping[str, Sequence[str]]  # by the path of an input


class InputText(str):
    """Text that a caller sent. Two of these are compared trimmed and case-folded."""

    __slots__ = ()


@dataclass(eq=False)
class Record:
    """The policy, or one item of one of its lists. A missing value without a default is not in `values`."""

    each: str = ""
    index: int = 0
    id: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    missing: set[str] = field(default_factory=set)


def _refuse(code: RefusalCode, place: str, message: str) -> PolicyError:
    return PolicyError([Refusal(code, place, message)])


class _ScalarReader:
    def __init__(self, declared: Input, levels: Sequence[str], prefixes: Sequence[str]) -> None:
        self.declared = declared
        self.allowed = {READERS[declared.type](value) for value in declared.values}
        self.levels = set(levels if declared.type == "text" else ())
        self.leading_zeros = any(re.fullmatch("0[0-9]+", level) for level in self.levels)
        self.leading_zeros |= any(re.fullmatch("0[0-9]*", fold(prefix)) for prefix in prefixes)
        self.folded = defaultdict(list)
        for level in () if declared.verbatim else self.levels:
            self.folded[fold(level)].append(level)
        self.spellings = Spellings(self.levels, prefixes, declared.length)
        self.garbling = Garbling(declared, self.levels, prefixes)

    def read(self, given: Any, place: str, is_default: bool) -> Any:
        declared = self.declared
        try:
            if declared.type in ("number", "integer") and not math.isfinite(read_number(given)):
                raise _refuse("not_finite", place, "is not a finite number")
            if declared.type == "integer" and abs(read_number(given)) > MAX_INTEGER:
                self._check_bounds(read_number(given), place)
            value = READERS[declared.type](given)
        except ValueError:
            raise _refuse("wrong_type", place, f"is not {TYPE_NAMES[declared.type]}") from None
        if declared.type == "text":
            if self.leading_zeros and not isinstance(given, str):
                raise _refuse("wrong_type", place, "is a number, which cannot keep the leading zeros of its levels")
            if declared.length and text_length(value) != declared.length:
                raise _refuse("wrong_type", place, "has the wrong length")
            alike = self.folded.get(fold(value), [])
            value = InputText(alike[0] if value not in self.levels and len(alike) == 1 else value)
            if not is_default:
                self._check_text(value, place)
        elif declared.type == "date" and value.year < 1000 and not is_default:
            raise _refuse("out_of_range", place, "is before the year 1000")
        else:
            self._check_bounds(read_ordinal(value, declared.type), place)
        if self.allowed and value not in self.allowed:
            raise _refuse("unseen_level", place, "is not among its values")
        return value

    def _check_text(self, text: str, place: str) -> None:
        if self.allowed or text in self.levels:
            return
        if is_spreadsheet_error(fold(text)) or self.spellings.original(fold(text)) is not None:
            raise _refuse("wrong_type", place, "was damaged by a spreadsheet")
        if self.garbling.is_null(text) or self.garbling.original(text) is not None:
            raise _refuse("wrong_type", place, "is a garbled level or a printed null")

    def _check_bounds(self, ordinal: float, place: str) -> None:
        if self.declared.min is not None and ordinal < self.declared.min:
            raise _refuse("out_of_range", place, "is below its minimum")
        if self.declared.max is not None and ordinal > self.declared.max:
            raise _refuse("out_of_range", place, "is above its maximum")


class RecordReader:
    """Reads the policy or, given `each`, the items of that list."""

    def __init__(
        self, inputs: Sequence[Input], levels: Texts, prefixes: Texts, ignores: Sequence[str], each: str = ""
    ) -> None:
        self.inputs, self.each, self._depths = inputs, each, depths(inputs)
        self._labels = {declared.label for declared in inputs}
        self._ignores = set(ignores)
        self._lists = {
            one.name: RecordReader(one.fields, levels, prefixes, one.ignores, one.name)
            for one in inputs
            if one.type == "list"
        }
        self._scalars = {
            one.name: _ScalarReader(one, *(texts.get(Name(each, one.name).path, ()) for texts in (levels, prefixes)))
            for one in inputs
            if one.type != "list"
        }

    def read(self, given: Any, place: str = "") -> Record:
        """Raises PolicyError with every value that breaks its declaration."""
        if not isinstance(given, Mapping):
            raise _refuse("wrong_type", "policy", "is not a record")
        record, prefix = Record(self.each), f"{place}." if place else ""
        refusals: list[Refusal] = []
        for declared in self.inputs:
            try:
                self._read_input(record, declared, given.get(declared.label), prefix + declared.label)
            except PolicyError as error:
                refusals += error.refusals
        if any(not declared.required and declared.label not in given for declared in self.inputs):
            strangers = [name for name in given if name not in self._labels and name not in self._ignores]
            refusals += [Refusal("unknown_field", f"{prefix}{name}", "may be a misspelling") for name in strangers]
        if any(name not in self._labels for name in given):
            refusals += twin_refusals(given, self._labels, prefix)
        refusals += [refusal for depth in self._depths for refusal in depth.refusals(given)]
        if refusals:
            raise PolicyError(refusals)
        return record

    def _read_input(self, record: Record, declared: Input, given: Any, place: str) -> None:
        if is_missing(given):
            if declared.required:
                raise _refuse("missing", place, "is missing")
            record.missing.add(declared.name)
            given = [] if declared.type == "list" else declared.default
            if given is None:
                return
        if declared.type == "list":
            record.values[declared.name] = self._lists[declared.name].read_items(declared, given, place)
        else:
            record.values[declared.name] = self._scalars[declared.name].read(
                given, place, declared.name in record.missing
            )

    def read_items(self, declared: Input, given: Any, place: str) -> list[Record]:
        if not isinstance(given, list | tuple) or not all(isinstance(entry, Mapping) for entry in given):
            raise _refuse("wrong_type", place, f"is not {TYPE_NAMES['list']}")
        if len(given) > MAX_ITEMS:
            raise _refuse("out_of_range", place, f"has more than {MAX_ITEMS} items")
        id_label = next((one.label for one in declared.fields if one.name == declared.id), "")
        items: dict[str, Record] = {}
        refusals: list[Refusal] = []
        for index, entry in enumerate(given):
            try:
                item = self.read(entry, f"{place}[{index}]")
                if declared.id and declared.id not in item.values:
                    raise _refuse("missing", f"{place}[{index}].{id_label}", "is missing")
                item.index, item.id = index, spell(item.values[declared.id] if declared.id else index + 1)
                if items.setdefault(fold(item.id), item) is not item:
                    raise _refuse("wrong_type", f"{place}[{index}].{id_label}", "repeats the id of another item")
            except PolicyError as error:
                refusals += error.refusals
        if refusals:
            raise PolicyError(refusals)
        return list(items.values())
