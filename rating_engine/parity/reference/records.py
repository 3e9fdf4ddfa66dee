"""A policy read against the plan's declared inputs."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rating_engine.errors import PolicyError, Refusal, RefusalCode
from rating_engine.parity.reference.outline import Name, Outline
from rating_engine.plan.damage import Spellings, is_spreadsheet_error
from rating_engine.plan.garbling import Garbling
from rating_engine.plan.limits import MAX_INNER_ITEMS, MAX_INTEGER, MAX_ITEMS
from rating_engine.plan.schema import Input, PlanFields
from rating_engine.plan.strays import depths, distant_strays, twin_refusals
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

    given: Mapping[str, Any]
    each: str = ""
    place: str = ""  # what stands before the name of one of its fields, as `sites[1].` does
    holder: "Record | None" = None
    index: int = 0
    id: str = ""
    values: dict[str, Any] = field(default_factory=dict)  # a list is a dict of its items, by folded id
    missing: set[str] = field(default_factory=set)

    def lineage(self) -> list["Record"]:
        """This record and those that hold it, out to the policy."""
        return [self, *self.holder.lineage()] if self.holder else [self]

    def within(self, each: str) -> "Record":
        """This record or the one that holds it, whichever is an item of that list."""
        return self.holder.within(each) if self.holder and self.each != each else self

    def items(self, each: str) -> list["Record"]:
        """All the items of a list that are within this record, at any depth."""
        if each == self.each:
            return [self]
        holders, _, name = each.rpartition(".")
        return [item for holder in self.items(holders) for item in holder.values[name].values()]

    def linked(self, link: Input) -> "Record":
        holders, _, name = link.id_of.rpartition(".")
        item: Record | None = self.within(holders).values[name].get(fold(spell(self.values[link.name])))
        if item is None:
            raise _refuse("unseen_level", self.place + link.label, f"is not the id of any of {link.id_of}")
        return item


def _refuse(code: RefusalCode, place: str, message: str) -> PolicyError:
    return PolicyError([Refusal(code, place, message)])


class _ScalarReader:
    def __init__(self, declared: Input, levels: Sequence[str], prefixes: Sequence[str], is_compared: bool) -> None:
        self.declared = declared
        self.allowed = {READERS[declared.type](value) for value in declared.values}
        self.levels = set(levels if declared.type == "text" else ())
        self.leading_zeros = any(re.fullmatch("0[0-9]+", level) for level in self.levels)
        self.leading_zeros |= any(re.fullmatch("0[0-9]*", fold(prefix)) for prefix in prefixes)
        self.folded = defaultdict(list)
        for level in () if declared.verbatim else self.levels:
            self.folded[fold(level)].append(level)
        self.spellings = Spellings(self.levels, prefixes, declared.length, is_compared)
        self.garbling = Garbling(declared, self.spellings)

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
        elif (
            declared.type == "date"
            and spell(value) in ("1899-12-30", "1899-12-31")
            and not (is_default or self.allowed)
        ):
            raise _refuse("out_of_range", place, "is a spreadsheet's zero")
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


class PolicyReader:
    """Reads each record and then, if they are sound, checks what lies between them."""

    def __init__(self, plan: PlanFields, outline: Outline, levels: Texts) -> None:
        self._outline, self._strays = outline, distant_strays(plan.inputs, plan.ignores)
        self._records = _RecordReader(plan.inputs, levels, outline, plan.ignores)
        self._levels = levels
        self._links = {name: declared for name, declared in outline.inputs.items() if declared.id_of}

    def read(self, given: Any) -> Record:
        policy = self._records.read(given)
        if refusals := list(self._too_many(policy)) or [
            *self._lost(policy),
            *self._unmatched(policy),
            *self._unpadded(policy),
        ]:
            raise PolicyError(refusals)
        return policy

    def _too_many(self, policy: Record) -> Iterator[Refusal]:
        for path, name in self._outline.lists.items():
            if len(policy.items(path)) > MAX_INNER_ITEMS:
                yield Refusal("out_of_range", self._outline.label(name), "has too many items in all")

    def _lost(self, policy: Record) -> Iterator[Refusal]:
        for stray in self._strays:
            declared = stray.at.input
            senders = [one for one in policy.items(stray.holder) if not is_missing(one.given.get(declared.label))]
            if senders and any(declared.name in one.missing for one in policy.items(stray.at.holder)):
                yield stray.refusal(senders[0].place)

    def _unpadded(self, policy: Record) -> Iterator[Refusal]:
        def sent(path: str) -> list[tuple[Record, str]]:
            each, _, name = path.rpartition(".")
            return [(one, fold(one.values[name])) for one in policy.items(each) if name not in one.missing]

        for path, other in self._outline.compared:
            each, _, name = path.rpartition(".")
            declared = self._outline.inputs[Name(each, name)]
            if declared.length or declared.values or (self._levels[path] and self._levels[other]):
                continue
            numbers = {text.lstrip("0") for _, text in sent(other) if re.fullmatch("0[0-9]+", text)}
            for record, text in sent(path):
                if text in numbers:
                    yield Refusal("wrong_type", record.place + declared.label, "may have lost leading zeros")

    def _unmatched(self, policy: Record) -> Iterator[Refusal]:
        for name, link in self._links.items():
            for record in policy.items(name.each):
                try:
                    if link.name in record.values:
                        record.linked(link)
                except PolicyError as error:
                    yield from error.refusals


class _RecordReader:
    """Reads the policy or, given `each`, the items of that list."""

    def __init__(
        self, inputs: Sequence[Input], levels: Texts, outline: Outline, ignores: Sequence[str], each: str = ""
    ) -> None:
        self.inputs, self.each, self._depths = inputs, each, depths(inputs)
        self._labels = {declared.label for declared in inputs}
        self._ignores = set(ignores)
        self._lists = {
            one.name: _RecordReader(one.fields, levels, outline, one.ignores, Name(each, one.name).path)
            for one in inputs
            if one.type == "list"
        }
        self._scalars = {
            one.name: _ScalarReader(
                one, levels.get(path, ()), outline.prefixes.get(path, ()), path in dict(outline.compared)
            )
            for one in inputs
            if one.type != "list" and (path := Name(each, one.name).path)
        }

    def read(self, given: Any, prefix: str = "", holder: Record | None = None) -> Record:
        """Raises PolicyError with every value that breaks its declaration."""
        if not isinstance(given, Mapping):
            raise _refuse("wrong_type", "policy", "is not a record")
        record = Record(given, self.each, prefix, holder)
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
        for depth in self._depths:
            refusals += [type(one)(one.code, prefix + one.field, one.message) for one in depth.refusals(given)]
        if refusals:
            raise PolicyError(refusals)
        return record

    def _read_input(self, record: Record, declared: Input, given: Any, place: str) -> None:
        if is_missing(given):
            if declared.required:
                raise _refuse("missing", place, "is missing")
            record.missing.add(declared.name)
            if declared.type == "list":
                record.values[declared.name] = {}
            if (given := declared.default) is None:
                return
        if declared.type == "list":
            record.values[declared.name] = self._lists[declared.name].read_items(declared, given, place, record)
        else:
            record.values[declared.name] = self._scalars[declared.name].read(
                given, place, declared.name in record.missing
            )

    def read_items(self, declared: Input, given: Any, place: str, holder: Record) -> dict[str, Record]:
        if not isinstance(given, list | tuple) or not all(isinstance(entry, Mapping) for entry in given):
            raise _refuse("wrong_type", place, f"is not {TYPE_NAMES['list']}")
        if not declared.min_items <= len(given) <= (declared.max_items or MAX_ITEMS):
            raise _refuse("out_of_range", place, "has too few or too many items")
        id_label = next((one.label for one in declared.fields if one.name == declared.id), "")
        items: dict[str, Record] = {}
        refusals: list[Refusal] = []
        for index, entry in enumerate(given):
            try:
                item = self.read(entry, f"{place}[{index}].", holder)
                if declared.id and declared.id not in item.values:
                    raise _refuse("missing", f"{place}[{index}].{id_label}", "is missing")
                item.index, item.id = index, spell(item.values[declared.id] if declared.id else index + 1)
                if items.setdefault(fold(item.id), item) is not item:
                    raise _refuse("wrong_type", f"{place}[{index}].{id_label}", "repeats the id of another item")
            except PolicyError as error:
                refusals += error.refusals
        if refusals:
            raise PolicyError(refusals)
        return items
