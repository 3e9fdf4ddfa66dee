"""The columns that a book must supply, and which of its headers supplies each."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal

from rating_engine.batch.errors import BookError, nearest_hint
from rating_engine.batch.spellings import date_readings, number_readings
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, ScalarType
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import READERS, fold

Kind = Literal[ScalarType, "list", "kept"]


@dataclass(frozen=True, eq=False)
class Field:
    """A column to read, or a field of a list's records."""

    name: str
    kind: Kind
    uses: tuple[tuple[Plan, str, Input], ...] = ()  # each plan that reads it, with its path and declaration there
    fields: tuple["Field", ...] = ()
    is_row_label: bool = False  # read only to tell policies from other rows

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "integer")

    @cached_property
    def is_optional(self) -> bool:
        return any(not declared.required for _, _, declared in self.uses)

    @cached_property
    def stays_text(self) -> bool:
        """Whether the plans disagree on its type, so that each must read the text for itself."""
        return len({declared.type.replace("integer", "number") for _, _, declared in self.uses}) > 1

    @cached_property
    def has_leading_zeros(self) -> bool:
        """Whether a number in its place may be a level that has lost its zeros."""
        return any(Analysis(plan).has_leading_zeros(path) for plan, path, _ in self.uses)

    @cached_property
    def zero_led_prefixes(self) -> set[str]:
        """Those of a stored plan that does not give the input's length, as a new one must."""
        keys = (
            Analysis(plan).space.prefixed.get(path, {})
            for plan, path, one in self.uses
            if one.type == "text" and not (one.length or one.values)
        )
        prefixes = {fold(cell) for own in keys for cell in chain(*own.values())}
        return {prefix for prefix in prefixes if prefix.startswith("0") and prefix.isdigit()}

    @cached_property
    def _levels(self) -> list[set[str]]:
        """The folded levels and prefixes of each plan that reads it as text."""
        listed = []
        for plan, path, declared in self.uses:
            if declared.type == "text":
                analysis = Analysis(plan)
                prefixes = chain(*analysis.space.prefixed.get(path, {}).values())
                listed.append(set(map(fold, chain(analysis.levels.get(path, ()), prefixes))))
        return listed

    @cached_property
    def levels(self) -> set[str]:
        return set(chain(*self._levels))

    @property
    def has_levels(self) -> bool:
        return any(self._levels)

    def listed_by(self, text: str) -> list[bool]:
        """Whether each plan lists this text as a level."""
        return [fold(text) in levels for levels in self._levels]

    def is_value(self, cell: object) -> bool:
        """Whether the cell is one of a text input's levels, or can be read as any other input's type."""
        if self.kind == "text":
            return isinstance(cell, str) and any(self.listed_by(cell))
        try:
            READERS[self.kind](cell)
        except ValueError:
            return False
        return True

    def is_spelled(self, text: str) -> bool:
        """As `is_value`, in any spelling that a book's file may use."""
        if self.is_numeric or self.kind == "date":
            return bool(number_readings(text) if self.is_numeric else date_readings(text))
        return self.is_value(text)

    def only_begins_level(self, text: str) -> bool:
        """Whether this text is the start of a level or prefix, and is not one itself."""
        start = fold(text)
        return bool(start) and start not in self.levels and any(level.startswith(start) for level in self.levels)


def input_fields(plans: Iterable[Plan]) -> tuple[Field, ...]:
    """One field for each column that any of the plans reads."""
    return _merge((plan, declared.name, declared) for plan in plans for declared in plan.inputs)


def fields_within(fields: Iterable[Field], holders: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Field]]:
    """Each field at any depth, after the names that lead to it."""
    for field in fields:
        yield (names := (*holders, field.name)), field
        yield from fields_within(field.fields, names)


def _merge(uses: Iterable[tuple[Plan, str, Input]]) -> tuple[Field, ...]:
    by_label: dict[str, list[tuple[Plan, str, Input]]] = {}
    for use in uses:
        by_label.setdefault(use[2].label, []).append(use)
    fields = []
    for label, shared in by_label.items():
        kinds: list[Kind] = [declared.type for _, _, declared in shared]
        inner = [(plan, f"{path}.{field.name}", field) for plan, path, declared in shared for field in declared.fields]
        kind = next((kind for kind in kinds if kind != "text"), kinds[0])
        fields.append(Field(label, kind, tuple(shared), _merge(inner)))
    return tuple(fields)


def columns_named(renames: Mapping[str, str], fields: Sequence[Field]) -> dict[str, str]:
    """The column that `--map` gives to each field. A pair may come either way round, if only one side is a field."""
    names = [field.name for field in fields]
    inputs = {field.name for field in fields if field.kind != "kept"}
    columns: dict[str, str] = {}
    for column, name in renames.items():
        if name not in inputs and column in inputs:
            column, name = name, column
        if name not in names:
            raise BookError(f"--map {column}={name}: there is no input {name!r}{nearest_hint(name, names)}")
        if columns.setdefault(name, column) != column:
            raise BookError(f"--map gives both {columns[name]!r} and {column!r} to {name!r}")
    return columns


def find_columns(
    place: str,
    headers: Sequence[str],
    wanted: Mapping[Field, str],
    *,
    mapped: Collection[str] = (),
    suggest_options: bool = True,
) -> dict[Field, int]:
    """Where each field's column is. A header in another letter case or spacing will do, if no field has it exactly.

    So `Alarm` beside `alarm` is a second column for one input, unless that input is among those `mapped` by the user.
    """
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    claimed = {column for field, column in wanted.items() if field.uses}
    for position, header in enumerate(headers):
        exact.setdefault(header, []).append(position)
        loose.setdefault(header_key(header), []).append(position)
    positions, missing = {}, []
    for field, column in wanted.items():
        found = [
            position
            for position in loose.get(header_key(column), ())
            if headers[position] == column or not (field.uses and headers[position] in claimed)
        ]
        if column in exact and (field.name in mapped or not field.uses):
            found = exact[column]
        if len(found) > 1:
            repeats = " and ".join(f"{headers[position]!r} (column {position + 1})" for position in found)
            differ = len({headers[position] for position in found}) == len(found)
            remedy = f"choose one with --map COLUMN={field.name}" if suggest_options and differ else "rename one"
            raise BookError(f"{place}: {column!r} could be {repeats}; {remedy}")
        if found:
            positions[field] = found[0]
        else:
            missing.append(field)
    if missing:
        spare = [header for position, header in enumerate(headers) if position not in positions.values()] or headers
        lines = [f"{place} has no column {wanted[field]!r}{nearest_hint(wanted[field], spare)}" for field in missing]
        if suggest_options and any(field.uses for field in missing):
            lines.append("Rename a column with --map COLUMN=INPUT, or give a constant with --set INPUT=VALUE.")
        if suggest_options and any(field.is_optional for field in missing):
            lines.append("To leave an optional input out of every policy, give --set INPUT= with no value.")
        raise BookError("\n".join(lines))
    return positions
