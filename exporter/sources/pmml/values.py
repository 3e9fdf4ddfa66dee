"""A PMML field's value as a plan expression, and the names, tables and checks that such values need."""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree.ElementTree import Element

from exporter.errors import ExportError
from exporter.expressions import Expression, among, build, choose, free_name, literal, plain_literal, tidy
from exporter.sources.pmml.document import choice, number, text
from exporter.sources.pmml.floats import Rounding, as_printed
from rating_engine.plan.checks.inputs import read_cell
from rating_engine.plan.expressions.functions import FUNCTIONS
from rating_engine.plan.limits import MAX_EXPRESSION_LENGTH
from rating_engine.plan.schema import Column, Key, ScalarType, Table
from rating_engine.plan.values import WILDCARD, Interval, spell, spell_ordinal
from rating_engine.plan.wording import shown

TYPES: dict[str, ScalarType] = {
    "double": "number",
    "float": "number",
    "integer": "integer",
    "string": "text",
    "boolean": "boolean",
}
_CLOSURES = ("openOpen", "openClosed", "closedOpen", "closedClosed")


@dataclass(frozen=True)
class Value:
    """`text` is its formula, which means nothing where any of `absent` holds."""

    text: str
    type: ScalarType
    absent: tuple[str, ...] = ()
    silent: bool = False  # whether `text` could give an answer there, rather than refuse the policy
    sources: frozenset[str] = frozenset()  # the data fields that it comes from
    levels: tuple[str, ...] = ()  # what it can be, as far as the file says
    open: bool = False  # whether the file has any other value scored as it is
    indicates: tuple[str, str] | None = None  # the field and level that it is the dummy variable of
    order: tuple[str, ...] = ()  # of an ordinal field
    rounding: Rounding | None = None  # if it is, or comes from, a float
    tidied: tuple["Value", Callable[[str], str]] | None = None  # the text that it is made from, and how
    matched: set[str] = field(default_factory=set, compare=False)  # gathers the text that the file holds it against

    def __post_init__(self) -> None:
        if len(self.text) + sum(map(len, self.absent)) > MAX_EXPRESSION_LENGTH:
            raise ExportError(f"a derived field is longer than {MAX_EXPRESSION_LENGTH:,} characters once written out")

    @property
    def is_absent(self) -> str:
        return build("or", *self.absent)

    @property
    def constant(self) -> str | None:
        return self.levels[0] if len(self.levels) == 1 and not self.sources else None

    def level(self, written: str) -> str:
        """One of its values, as callers write it."""
        level = canonical(written, self.type)
        self.matched.add(level)
        return spell(as_printed(float(level))) if self.rounding and self.rounding.is_float else level

    def literal(self, written: str) -> str:
        self.matched.add(written)
        return typed_literal(written if self.type == "text" else self.level(written), self.type)

    def as_declared(self, element: Element) -> "Value":
        """With the order and the precision that a field's element gives it."""
        value = self
        if element.get("optype") == "ordinal":
            listed = (one for one in element.findall("Value") if one.get("property", "valid") == "valid")
            order = tuple(dict.fromkeys(self.level(text(one, "value")) for one in listed))
            value = replace(value, order=order or self.order)
        elif "optype" in element.attrib:
            value = replace(value, order=())
        if element.get("dataType") == "float":
            return replace(value, rounding=(self.rounding or Rounding(self.text, float)).then(float, True))
        if self.rounding and "dataType" in element.attrib:
            widened = self.rounding._replace(is_float=False)
            return replace(value, rounding=widened if self.type == "number" else None)
        return value

    def also_absent(self, condition: str) -> "Value":
        return replace(self, absent=(*self.absent, condition), silent=True)


def derived(text: str, kind: ScalarType, *parts: Value) -> Value:
    """A value that is missing when any of its parts is."""
    absent = tuple(dict.fromkeys(condition for part in parts for condition in part.absent))
    sources = frozenset(source for part in parts for source in part.sources)
    return Value(text, kind, absent, any(part.silent for part in parts), sources)


def canonical(written: str, kind: ScalarType) -> str:
    try:
        value = read_cell(written, kind)
    except ValueError as error:
        raise ExportError(f"the value {shown(written)} {error}") from None
    return value if isinstance(value, str) else spell_ordinal(value, kind)


def typed_literal(written: str, kind: ScalarType) -> Expression:
    if kind == "text":
        return literal(written)
    level = canonical(written, kind)
    return plain_literal(level == "true" if kind == "boolean" else float(level))


def is_among(value: Value, levels: Iterable[str]) -> str:
    return among(value.text, map(value.literal, levels))


def interval(element: Element) -> Interval:
    closure = choice(element, "closure", _CLOSURES)
    low, high = number(element, "leftMargin", -math.inf), number(element, "rightMargin", math.inf)
    low_closed, high_closed = closure.startswith("closed"), closure.endswith("Closed")
    return Interval(low, high, low_closed and math.isfinite(low), high_closed and math.isfinite(high))


class Workspace:
    """What the plan needs beside its inputs and terms."""

    def __init__(self, model_name: str, spellings: Mapping[str, set[str]]) -> None:
        self.tables: list[Table] = []
        self.checks: dict[str, str] = {}  # conditions that a priced policy meets, with what each is about
        self.tested: set[str] = set()  # data fields whose absence the file has a rule for
        self.verbatim: set[str] = set()  # those for which it says what becomes of text that it does not list
        # For text that is tidied, by its formula: what the result is held against, now and on an earlier reading.
        self.matched: dict[str, set[str]] = {}
        self.spellings = spellings
        self._names = {model_name}

    def name(self, wanted: str, reserved: Container[str] = ()) -> str:
        self._names.add(name := free_name(wanted, self._names, reserved))
        return name

    def or_else(self, value: Value, cause: Value, written: str | None) -> Value:
        """A value with a constant in its place where `cause` is missing, if the file gives one."""
        if written is None:
            return value
        self.tested |= cause.sources
        if not cause.absent:
            return value
        kind = "number" if value.type == "integer" and not written.strip().lstrip("-").isdigit() else value.type
        text = choose(cause.is_absent, typed_literal(written, kind), value.text)
        present = build("not", cause.is_absent)
        absent = tuple(build("and", present, other) for other in value.absent if other not in cause.absent)
        levels = tuple(dict.fromkeys((*value.levels, canonical(written, kind)))) if value.levels else ()
        # The constant may share the value's rounding only if no arithmetic comes with that.
        if rounding := value.rounding:
            only_rounds = rounding.start == value.text
            rounding = rounding._replace(start=text) if only_rounds else Rounding(is_float=rounding.is_float)
        value = replace(value, text=text, type=kind, levels=levels, indicates=None, rounding=rounding, tidied=None)
        return replace(value, absent=absent, silent=value.silent and bool(absent))

    def used(self, value: Value, about: str) -> str:
        """The expression of a value that the answer needs, so that a policy for which it is missing is refused."""
        if value.silent:
            self.checks[build("not", value.is_absent)] = about
        return value.text

    def lookup(
        self,
        name: str,
        keys: Sequence[tuple[Value, dict[str, Any]]],
        results: Sequence[str],
        kind: ScalarType,
        fallback: str | None = None,
    ) -> Value:
        """Adds a table. Each key is a value with the fields of its `Key`."""
        if any(WILDCARD in fields["cells"] for _, fields in keys):
            raise ExportError(f"{shown(name)} matches the text '*', which a plan's table reads as anything; recode it")
        if not results:
            raise ExportError(f"{shown(name)} maps no values")
        spelled = [canonical(result, kind) for result in (*results, *([] if fallback is None else [fallback]))]
        held = spelled if kind == "text" else [read_cell(result, kind) for result in spelled]
        column = Column(
            name="value",
            fallback=None if fallback is None else spell(held[-1]),
            **{"texts" if kind == "text" else "numbers": held[: len(results)]},
        )
        table = Table(
            name=self.name(name, FUNCTIONS),
            keys=[
                Key(name=f"key{index}" if keys[1:] else "key", **{"type": value.type, "of": tidy(value.text), **fields})
                for index, (value, fields) in enumerate(keys, 1)
            ],
            columns=(column,),
        )
        self.tables.append(table)
        text = {"boolean": build("==", table.name, 1), "integer": build("floor", table.name)}.get(kind, table.name)
        value = derived(text, kind, *(value for value, _ in keys))
        unmatched = (build("not", build("found", table.name)),) if fallback is None else ()
        return replace(value, absent=(*value.absent, *unmatched), levels=tuple(dict.fromkeys(spelled)))
