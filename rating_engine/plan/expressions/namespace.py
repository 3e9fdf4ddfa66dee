"""A plan's names, and what checking its expressions has learned about them."""

import difflib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from rating_engine.errors import too_large
from rating_engine.plan.expressions.formula import Formula, InputAt, inputs_at, lists_to
from rating_engine.plan.expressions.functions import decimal_places
from rating_engine.plan.expressions.syntax import ExpressionError
from rating_engine.plan.limits import MAX_OPERATIONS, MAX_PLACES
from rating_engine.plan.schema import Column, Input, Model, PlanFields, Rule, Step, Table
from rating_engine.plan.values import read_ordinal

Definition = Model | Step | Rule


class NotYetChecked(Exception):
    """An expression reads a step or model that must be checked first."""


class AlreadyReported(Exception):
    """An expression reads a step or model whose own fault has been reported."""


class Namespace:
    def __init__(self, plan: PlanFields) -> None:
        self.inputs = {at.path: at for at in inputs_at(plan.inputs)}
        self.lists: dict[str, Input] = {path: at.input for path, at in self.inputs.items() if at.input.type == "list"}
        self.tables: dict[str, Table] = {table.name: table for table in plan.tables}
        parts: tuple[Definition, ...] = (*plan.models, *plan.steps, *plan.rules)
        self.definitions = {part.name: part for part in parts}
        self.results: dict[str, Formula | None] = {}  # in an order that can be worked out; None after a fault
        self.checked: dict[tuple[str, str], Formula] = {}  # by expression and list
        self.matched: dict[str, dict[str, Sequence[str]]] = defaultdict(dict)  # text input -> user -> its levels
        self.prefixed: dict[str, dict[str, Sequence[str]]] = defaultdict(dict)  # text input -> key -> its prefixes
        self.literals: set[tuple[str, str]] = set()  # the inputs and users in `matched` that are typed-out text
        self.compared: dict[tuple[str, str], None] = {}  # text inputs that are compared with each other, both ways
        self.open_tables: list[str] = []
        self._shapes: dict[Hashable, tuple[int]] = {}
        self._places: dict[int, int | None] = {}

    def id_of(self, items: str) -> InputAt | None:
        return self.inputs.get(f"{items}.{self.lists[items].id}")

    def count(self, formula: Formula) -> None:
        """Each different formula takes at least one operation, so a vast plan can be refused before it is compiled."""
        if formula.args and formula.op != "positive":
            shape = (formula.op, formula.value, *(arg.number or arg.value for arg in formula.args))
            formula.number = self._shapes.setdefault(shape, (len(self._shapes),))
            if len(self._shapes) > MAX_OPERATIONS:
                raise too_large(f"it needs more than {MAX_OPERATIONS:,} operations")

    def match(self, text: Formula, user: str, levels: Sequence[str], literal: bool = False) -> None:
        for path in text.text_inputs:
            self.matched[path][user] = levels
            if literal:
                self.literals.add((path, user))

    def places(self, column: Column) -> int | None:
        """The most decimal places in a column."""
        if id(column) not in self._places:
            numbers = np.array(column.numbers)
            with np.errstate(all="ignore"):
                fits = (p for p in range(MAX_PLACES + 1) if (np.rint(numbers * 10.0**p) / 10.0**p == numbers).all())
                places = next(fits, None)
            if places is not None and column.fallback is not None:
                try:
                    places = max(places, decimal_places(read_ordinal(column.fallback, "number")))
                except ValueError:
                    raise AlreadyReported from None
            self._places[id(column)] = places
        return self._places[id(column)]

    def unknown(self, name: str, each: str) -> ExpressionError:
        holders = [at.holder for at in self.inputs.values() if at.parent and at.input.name == name]
        if holders:
            return per_item_error(name, holders[0])
        known = [at.input.name for at in self.inputs.values() if at.holder in ("", *lists_to(each))]
        hint = suggestion(name, [*known, *self.tables, *self.definitions])
        return ExpressionError(f"{name} is not an input, table, model or step{hint}", name)


def per_item_error(name: str, items: str) -> ExpressionError:
    return ExpressionError(
        f"{name} has a value for each of {items}; add 'each: {items}', or gather it as in sum({items}.{name})"
    )


def suggestion(name: str, known: Iterable[str]) -> str:
    by_fold = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), by_fold, n=1)
    return f"; did you mean {by_fold[close[0]]}?" if close else ""
