"""Lowers formulas to operations."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from decimal import Context as DecimalContext
from decimal import Decimal
from functools import cached_property, reduce
from typing import cast

import numpy as np

from rating_engine.plan.expressions.formula import Formula, lists_to
from rating_engine.scoring.compiler import dates
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.context import Context, Read, Show
from rating_engine.scoring.compiler.graph import Node, Scope
from rating_engine.scoring.compiler.inputs import Inputs
from rating_engine.scoring.compiler.lists import Lists
from rating_engine.scoring.compiler.tables import Tables
from rating_engine.scoring.compiler.texts import ordinals, recode
from rating_engine.scoring.refusals import Site
from rating_engine.worksheet import Line

_IN_DOUBLES = {"+": op.ADD, "-": op.SUBTRACT, "*": op.MULTIPLY, "/": op.DIVIDE}
_COMPARISONS: dict[str, op.Sign] = {"<": "<", ">": "<", "<=": "<=", ">=": "<=", "==": "==", "!=": "=="}

_EVERY_DIGIT = DecimalContext(prec=400, traps=[])


def _hidden_digits(amount: str, rounded: str, places: int, mode: str) -> str:
    """Says so where an amount, as it is shown, would round the other way."""
    shown, result = _EVERY_DIGIT.create_decimal(amount), _EVERY_DIGIT.create_decimal(rounded)
    seeming = shown.quantize(Decimal(f"1e{-places}"), f"ROUND_{mode.upper()}", _EVERY_DIGIT)
    if seeming == result or seeming.is_nan() or result.is_nan():
        return ""
    return f"the amount is just {'under' if result < seeming else 'over'} {amount}"


@dataclass
class Formulas:
    """Lowers the formulas that are worked out for the policy, or for each item of one list."""

    context: Context
    inputs: Inputs
    tables: Tables
    each: str = ""
    in_model: bool = False  # where arithmetic is float64, as in the library that fitted it
    _lowered: dict[Hashable, Node] = field(default_factory=dict)

    @property
    def scope(self) -> Scope:
        return lists_to(self.each)

    @cached_property
    def lists(self) -> Lists:
        return Lists(self.context, self.inputs, self.lower)

    def lower(self, formula: Formula) -> Node:
        # A loop that both a model and a step hold may make different pairs in each.
        key = (formula, self.in_model, *(self.context.rows.get(item) for item in formula.free))
        if key not in self._lowered:
            self._lowered[key] = self._dispatch(formula)
        return self._lowered[key]

    def undefined(self, formula: Formula) -> Site:
        return self.context.undefined(formula)

    def absent(self, formula: Formula) -> Node:
        """Whether the policy left out an input."""
        return self.lists.read(self.inputs.absent[formula.value], formula.item)

    def _exactly(self, sign: op.Sign, *args: Node, site: Site | None = None) -> Node:
        return self.context.graph.add(op.Exactly(sign), *args, site=site)

    def as_double(self, x: Node) -> Node:
        return self.context.graph.add(op.AsDouble(), x)

    def position_among(self, formula: Formula, levels: tuple[str, ...]) -> Node:
        """The position of a formula's value among some canonical strings, or how many there are."""
        graph, value = self.context.graph, self.lower(formula)
        if formula.type == "text":
            return recode(graph, value, self.context.texts(formula), levels)
        numbers = ordinals(levels, formula.type)
        return graph.add(op.Find(numbers), graph.add(op.Beside(numbers), value))

    def _dispatch(self, formula: Formula) -> Node:
        graph, inputs, name = self.context.graph, self.inputs, formula.op
        if formula.of_table and self.in_model:
            return replace(self, in_model=False).lower(formula)
        match name:
            case "literal":
                return graph.constant(0 if formula.type == "text" else formula.value)
            case "input":
                return self.lists.read(inputs.values[formula.value], formula.item)
            case "named":
                return self.lists.read(self.context.results[formula.value], formula.item)
            case "missing":
                return graph.whole(self.absent(formula.args[0]))
            case "same_text":
                ids = (self.lists.read(inputs.identity(arg.value), arg.item) for arg in formula.args)
                return graph.whole(graph.add(op.EQUAL, *ids))
            case "lookup" | "found" | "is_share":
                return self._lookup(formula)
            case "over":
                return self.lists.over(formula)
            case "position" | "rank" | "allocate":
                return self.lists.of_own_item(formula)
        args = [self.lower(arg) for arg in formula.args]
        match name:
            case "+" | "-" | "*" | "/" | "**" | "//" | "%":
                return self._arithmetic(formula, *args)
            case "if":
                return self._choose(formula, *args)
            case "and" | "or" | "not" | "in":
                return graph.whole(self._logic(formula, args))
            case "round":
                return self._round(formula, args[0])
            case "min" | "max":
                return reduce(lambda a, b: self._exactly(cast(op.Sign, name), a, b), args)
            case "positive":
                return args[0]
            case "abs" | "negative":
                return self._exactly(cast(op.Sign, name), args[0])
            case "floor":
                return self._exactly("floor", args[0], site=self.context.too_large(formula))
            case "ceil":
                below = self._exactly("floor", self._exactly("negative", args[0]), site=self.context.too_large(formula))
                return self._exactly("negative", below)
        if name in _COMPARISONS:
            return self._compare(formula, *args)
        if name in ("date", "add_months"):
            wholes = [self._exactly("floor", arg, site=self.context.too_large(formula)) for arg in args]
            return graph.whole(dates.made(graph, wholes, self.context.undefined(formula, "is not a real day")))
        if name in dates.FUNCTIONS:
            return graph.whole(dates.lower(graph, name, args))
        return graph.add(op.FUNCTIONS[name], *map(self.as_double, args), site=self.undefined(formula))

    def _arithmetic(self, formula: Formula, a: Node, b: Node) -> Node:
        graph, sign, site = self.context.graph, formula.op, self.undefined(formula)
        if formula.type == "date":
            days = graph.add(_IN_DOUBLES[sign], a, self._exactly("floor", b, site=site))
            return graph.whole(graph.check(days, site, dates.FIRST_DAY, dates.LAST_DAY))
        if formula.args[0].type == "date":
            return graph.whole(graph.add(op.SUBTRACT, a, b))
        if self.in_model:
            sign, b = ("*", a) if sign == "**" and b.constant == 2 else (sign, b)  # as NumPy does it
            operation = _IN_DOUBLES.get(sign) or op.Library(sign)
            return graph.add(op.Written(), graph.add(operation, self.as_double(a), self.as_double(b), site=site))
        if sign not in ("//", "%"):
            return self._exactly(cast(op.Sign, sign), a, b, site=site)
        quotient = self._exactly("floor", self._exactly("/", a, b, site=site), site=self.context.too_large(formula))
        if sign == "//":
            return quotient
        return self._exactly("-", a, self._exactly("*", b, quotient, site=site), site=site)

    def _round(self, formula: Formula, x: Node) -> Node:
        places, mode = formula.value
        result = self.context.graph.add(op.Round(places, mode), x, site=self.context.too_large(formula))
        name, how = self.context.subject, f"{mode.replace('_', ' ')}, {places} places"
        before, after = self.context.shown(formula.args[0], x), self.context.shown(formula, result)

        def write(read: Read, show: Show) -> Line:
            amount, value = show(before), show(after)
            given = {before.formula.text: amount}
            is_near_a_tie = len(amount.partition(".")[2]) <= places + 1
            note = _hidden_digits(amount, value, places, mode) if is_near_a_tie else ""
            return Line("rounding", name, formula=formula.text, inputs=given, matched=how, value=value, note=note)

        self.context.record("round", result, before.nodes, write)
        return result

    def _compare(self, formula: Formula, *sides: Node) -> Node:
        graph, texts = self.context.graph, self.context.texts
        if formula.args[0].type == "text":
            # At most one side can be text that the plan does not know, so the other's list serves for both.
            free, known = (1, 0) if formula.args[1].text_inputs else (0, 1)
            recoded = recode(graph, sides[free], texts(formula.args[free]), texts(formula.args[known]))
            test = graph.add(op.EQUAL, recoded, sides[known])
        else:
            ordered = sides[::-1] if formula.op in (">", ">=") else sides
            test = self._exactly(_COMPARISONS[formula.op], *ordered, site=self.undefined(formula))
        return graph.whole(graph.add(op.EQUAL, test, graph.constant(0)) if formula.op == "!=" else test)

    def _choose(self, formula: Formula, test: Node, *choices: Node) -> Node:
        graph, texts = self.context.graph, self.context.texts
        if formula.type == "text":
            pairs = zip(formula.args[1:], choices, strict=True)
            choices = tuple(recode(graph, choice, texts(arg), texts(formula)) for arg, choice in pairs)
        return graph.select(test, *choices)

    def _logic(self, formula: Formula, args: list[Node]) -> Node:
        graph = self.context.graph
        no, yes = graph.constant(0), graph.constant(1)
        if formula.op == "not":
            return graph.add(op.EQUAL, args[0], no)
        if formula.op == "and":
            return reduce(lambda a, b: graph.select(a, b, no), args)
        if formula.op == "or":
            return reduce(lambda a, b: graph.select(a, yes, b), args)
        if formula.args[0].type == "text":
            choices = set(formula.value)
            return graph.pick(args[0], [*(text in choices for text in self.context.texts(formula.args[0])), False])
        numbers = np.unique(formula.value)
        found = graph.add(op.Find(numbers), graph.add(op.Beside(numbers), args[0]))
        return graph.add(op.LESS, found, graph.constant(len(numbers)))

    def _lookup(self, formula: Formula) -> Node:
        table = self.context.analysis.space.tables[formula.value[0]]
        keys = replace(self, in_model=False)
        values = [keys.lower(arg) for arg in formula.args]
        prefixes = {
            key.name: self.lists.read(self.inputs.prefix(arg.value, self.tables.codes(table, key).texts), arg.item)
            for key, arg in zip(table.keys, formula.args, strict=True)
            if key.match == "prefix"
        }
        return self.tables.lookup(formula, table, values, prefixes)
