"""A plan's names, and what checking its expressions has learned about them."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from rating_engine.plan.expressions import ExpressionError
from rating_engine.plan.formula import Formula, InputAt
from rating_engine.plan.functions import decimal_places
from rating_engine.plan.limits import MAX_PLACES
from rating_engine.plan.schema import Column, Input, Model, Plan, Rule, Step, Table
from rating_engine.plan.values import read_ordinal

Definition = Model | Step | Rule


class NotYetChecked(Exception):
    """An expression reads a step or model that must be checked first."""


class AlreadyReported(Exception):
    """An expression reads a step or model whose own fault has been reported."""


class Namespace:
    def __init__(self, plan: Plan) -> None:
        self.inputs: dict[str, InputAt] = {}
        for declared in plan.inputs:
            for at in (InputAt(declared), *(InputAt(field, declared) for field in declared.fields)):
                self.inputs[at.path] = at
        self.lists: dict[str, Input] = {item.name: item for item in plan.inputs if item.type == "list"}
        self.tables: dict[str, Table] = {table.name: table for table in plan.tables}
        parts: tuple[Definition, ...] = (*plan.models, *plan.steps, *plan.rules)
        self.definitions = {part.name: part for part in parts}
        self.results: dict[str, Formula | None] = {}  # in an order that can be worked out; None after a fault
        self.checked: dict[tuple[str, str], Formula] = {}  # by expression and list
        self.matched: dict[str, dict[str, Sequence[str]]] = defaultdict(dict)  # text input -> user -> its levels
        self.prefixed: dict[str, dict[str, Sequence[str]]] = defaultdict(dict)  # text input -> key -> its prefixes
        self.paired: set[str] = set()  # lists on either side of a loop per item
        self.open_tables: list[str] = []
        self._places: dict[int, int | None] = {}

    def match(self, text: Formula, user: str, levels: Sequence[str]) -> None:
        for path in text.text_inputs:
            self.matched[path][user] = levels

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
        holders = [at.parent.name for at in self.inputs.values() if at.parent and at.input.name == name]
        if holders:
            return per_item_error(name, holders[0])
        known = [at.input.name for at in self.inputs.values() if not at.parent or at.parent.name == each]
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
