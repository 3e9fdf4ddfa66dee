"""Where a plan matches a value against levels, and which values can arrive there."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from rating_engine.plan.checks.strict.readings import Reading
from rating_engine.plan.checks.table_cells import title
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import NUMERIC, Formula
from rating_engine.plan.schema import Input, Key, Table
from rating_engine.plan.values import WILDCARD, fold, read_ordinal, spell
from rating_engine.plan.wording import shown

Levels = dict[str, None]  # a set that keeps its order, so that messages do


class Use(NamedTuple):
    """One value that is looked up. `refuses` says whether a value that is not listed then refuses the policy."""

    value: Formula
    reading: Reading
    refuses: bool


@dataclass(eq=False)
class Listing:
    """The levels of a table's key, or of a term's axis."""

    path: str
    name: str
    written: Sequence[str]  # by row, for a key
    kind: str
    table: Table | None = None
    key: Key | None = None
    uses: list[Use] = field(default_factory=list)

    @property
    def by_prefix(self) -> bool:
        return self.key is not None and self.key.match == "prefix"

    @cached_property
    def cells(self) -> Sequence[str]:
        """Spelled as they are matched."""
        if self.kind == "text":
            return list(map(fold, self.written)) if self.by_prefix else self.written
        spelled = {cell: _canonical(cell) for cell in set(self.written) - {WILDCARD}}
        return [spelled.get(cell, cell) for cell in self.written]

    @cached_property
    def levels(self) -> Levels:
        levels = dict.fromkeys(self.cells)
        if self.key:
            levels.pop(WILDCARD, None)
        return levels

    @cached_property
    def first_rows(self) -> dict[str, int]:
        return {cell: row for row, cell in reversed(list(enumerate(self.cells)))}

    def place(self, level: str) -> str:
        """A level, where its author will find it."""
        if not (self.table and self.key):
            return f"the level {shown(level)} of {self.name}"
        row = self.first_rows[level]
        return f"{title(self.table)}, {self.table.row_label(row)}: {self.key.name} {shown(self.written[row])}"


class Comparison(NamedTuple):
    """`x in ["a", "b"]` is two of these."""

    value: Formula
    other: Formula
    reading: Reading


class Values(NamedTuple):
    """What an expression can be. `bound_by` names a table or term that refuses whatever else an input could be."""

    known: Levels
    complete: bool
    bound_by: str = ""


class Matches:
    def __init__(self, analysis: Analysis, listings: Iterable[Listing], comparisons: list[Comparison]) -> None:
        self.analysis, self.listings, self.comparisons = analysis, list(listings), comparisons
        self.listed_in: dict[str, dict[Listing, None]] = defaultdict(dict)  # by text input
        self._bounds: dict[str, dict[Listing, None]] = defaultdict(dict)
        self._accepted: dict[str, Values] = {}
        for listing in self.listings:
            for value, reading, refuses in listing.uses:
                for path in value.text_inputs:
                    self.listed_in[path][listing] = None
                source = self.source(value, through_links=False)
                is_every_value = source.op == "input" and not source.item.chosen_by
                if refuses and reading.always and is_every_value and source.type == "text":
                    self._bounds[source.value][listing] = None

    def declared(self, path: str) -> Input:
        return self.analysis.space.inputs[path].input

    def source(self, formula: Formula, through_links: bool = True) -> Formula:
        """What a step stands for, where it is only another name."""
        while formula.op == "named" and (result := self.analysis.space.results[formula.value]):
            if formula.item.chosen_by and not through_links:
                break
            formula = result
        return formula

    def values(self, formula: Formula) -> Values:
        if formula.type != "text":
            source = self.source(formula)
            if source.op == "literal":
                return Values({spell(source.value): None}, True)
            return self._of_input(source.value) if source.op == "input" else Values({}, False)
        inputs = [self._of_input(path) for path in formula.text_inputs]
        if len(inputs) == 1 and not formula.text_values:
            return inputs[0]
        return Values(
            dict.fromkeys(chain(formula.text_values, *(one.known for one in inputs))),
            all(one.complete for one in inputs),
            next((one.bound_by for one in inputs if one.bound_by), ""),
        )

    def _of_input(self, path: str) -> Values:
        if path not in self._accepted:
            declared = self.declared(path)
            bounds = [listing for listing in self._bounds[path] if not listing.by_prefix]
            if declared.values or not bounds:
                listed = declared.values if declared.type == "text" else map(_canonical, declared.values)
                self._accepted[path] = Values(dict.fromkeys(listed), bool(declared.values))
            else:
                self._accepted[path] = Values(
                    dict.fromkeys(chain(*(one.levels for one in bounds))), True, bounds[0].name
                )
        return self._accepted[path]


def find_matches(analysis: Analysis, readings: Sequence[Reading]) -> Matches:
    plan = analysis.plan
    keys: dict[tuple[str, int], Listing] = {}
    for t, table in enumerate(plan.tables):
        for k, key in enumerate(table.keys):
            if key.match in ("exact", "prefix") and _has_levels(key.type):
                keys[table.name, k] = Listing(f"tables[{t}]", title(table), key.cells, key.type, table, key)
    starred = {listing for listing in keys.values() if WILDCARD in listing.written}

    wholes: dict[str, Reading] = {}
    comparisons = []
    for reading in readings:
        wholes.setdefault(reading.written.path, reading)
        formula = reading.formula
        if formula.op in ("lookup", "found"):
            name, column = formula.value
            refuses = any(one.name == column and one.fallback is None for one in analysis.space.tables[name].columns)
            for k, value in enumerate(formula.args):
                if listing := keys.get((name, k)):
                    listing.uses.append(Use(value, reading, refuses and listing not in starred))
        elif formula.op in ("==", "!=", "same_text") and all(_has_levels(arg.type) for arg in formula.args):
            left, right = sorted(formula.args, key=lambda side: (side.op == "literal", not side.text_inputs))
            comparisons.append(Comparison(left, right, reading))
        elif formula.op == "in" and _has_levels((left := formula.args[0]).type):
            for choice in formula.value:
                texts = (choice,) if isinstance(choice, str) else ()
                literal = Formula("literal", left.type, value=choice, text_values=texts)
                comparisons.append(Comparison(left, literal, reading))

    axes = []
    for m, model in enumerate(plan.models):
        for t, term in enumerate(model.terms):
            for a, axis in enumerate(term.axes):
                path = f"models[{m}].terms[{t}].axes[{a}]"
                reading = wholes[f"{path}.of"]
                if axis.levels and _has_levels(kind := reading.formula.type):
                    use = Use(reading.formula, reading, axis.levels.unseen == "error")
                    axes.append(
                        Listing(path, f"term {term.name} of {model.name}", axis.levels.values, kind, uses=[use])
                    )
        for within, name, feature in model.features:
            path = f"models[{m}].{within}"
            reading = wholes[f"{path}.of"]
            if feature.levels and _has_levels(kind := reading.formula.type):
                use = Use(reading.formula, reading, True)
                axes.append(Listing(path, f"term {name} of {model.name}", feature.levels, kind, uses=[use]))
        for c, check in enumerate(model.checks):
            path = f"models[{m}].checks[{c}]"
            reading = wholes[f"{path}.of"]
            if check.values and _has_levels(kind := reading.formula.type):
                use = Use(reading.formula, reading, True)
                axes.append(Listing(path, f"check {check.name} of {model.name}", check.values, kind, uses=[use]))
    return Matches(analysis, (listing for listing in (*keys.values(), *axes) if listing.uses), comparisons)


def _has_levels(kind: str) -> bool:
    return kind in ("text", *NUMERIC)


def _canonical(number: str) -> str:
    return spell(read_ordinal(number, "number"))
