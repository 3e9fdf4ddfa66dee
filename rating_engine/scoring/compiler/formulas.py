"""Lowers formulas to operations."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.limits import MAX_AMOUNT_DIGITS
from rating_engine.scoring.compiler import dates
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.context import Context, Read, Show
from rating_engine.scoring.compiler.graph import Node, Scope
from rating_engine.scoring.compiler.inputs import FIRST_DAY, LAST_DAY, Inputs
from rating_engine.scoring.compiler.tables import Tables
from rating_engine.scoring.compiler.texts import ordinals, recode
from rating_engine.scoring.refusals import Site
from rating_engine.worksheet import Line

_IN_DOUBLES = {"+": op.ADD, "-": op.SUBTRACT, "*": op.MULTIPLY, "/": op.DIVIDE}
_COMPARISONS = {"<": "<", ">": "<", "<=": "<=", ">=": "<=", "==": "==", "!=": "=="}


@dataclass
class Formulas:
    """Lowers the formulas that are worked out for the policy, or for each item of one list."""

    context: Context
    inputs: Inputs
    tables: Tables
    each: str = ""
    in_model: bool = False  # where arithmetic is float64, as in the library that fitted it
    paired_item: Node | None = None  # in a loop per item: the row of the loop's own item
    _lowered: dict[tuple[Formula, bool, Node | None], Node] = field(default_factory=dict)

    @property
    def scope(self) -> Scope:
        return (self.each,) if self.each else ()

    def lower(self, formula: Formula) -> Node:
        key = (formula, self.in_model, self.paired_item)
        if key not in self._lowered:
            self._lowered[key] = self._dispatch(formula)
        return self._lowered[key]

    def undefined(self, formula: Formula, cause: str = "has no finite value") -> Site:
        site = self.context.plain_site(formula, "undefined", f" {cause}, in {self.context.subject}", shared=True)
        site.about = formula
        return site

    def too_large(self, formula: Formula) -> Site:
        return self.undefined(formula, f"has more than {MAX_AMOUNT_DIGITS} digits")

    def _exactly(self, sign: Any, *args: Node, site: Site | None = None) -> Node:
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
        match name:
            case "literal":
                return graph.constant(0 if formula.type == "text" else formula.value)
            case "input":
                return self._of_loop_item(formula, inputs.values[formula.value])
            case "named":
                return self._of_loop_item(formula, self.context.results[formula.value])
            case "missing":
                return graph.whole(self._of_loop_item(formula.args[0], inputs.absent[formula.args[0].value]))
            case "same_text":
                ids = (self._of_loop_item(arg, inputs.identity(arg.value)) for arg in formula.args)
                return graph.whole(graph.add(op.EQUAL, *ids))
            case "lookup" | "found":
                return self._lookup(formula)
            case "over":
                return self._over(formula)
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
                return reduce(lambda a, b: self._exactly(name, a, b), args)
            case "positive":
                return args[0]
            case "abs" | "negative":
                return self._exactly(name, args[0])
            case "floor":
                return self._exactly("floor", args[0], site=self.too_large(formula))
            case "ceil":
                below = self._exactly("floor", self._exactly("negative", args[0]), site=self.too_large(formula))
                return self._exactly("negative", below)
        if name in _COMPARISONS:
            return self._compare(formula, *args)
        if name in dates.FUNCTIONS:
            return graph.whole(dates.lower(graph, name, args))
        return graph.add(op.FUNCTIONS[name], *map(self.as_double, args), site=self.undefined(formula))

    def _of_loop_item(self, formula: Formula, value: Node) -> Node:
        if not (formula.in_loop and self.paired_item and value.scope):
            return value
        return self.context.graph.add(op.TAKE, value, self.paired_item, scope=self.paired_item.scope)

    def _arithmetic(self, formula: Formula, a: Node, b: Node) -> Node:
        graph, sign, site = self.context.graph, formula.op, self.undefined(formula)
        if formula.type == "date":
            days = graph.add(_IN_DOUBLES[sign], a, self._exactly("floor", b, site=site))
            return graph.whole(graph.check(days, site, FIRST_DAY, LAST_DAY))
        if formula.args[0].type == "date":
            return graph.whole(graph.add(op.SUBTRACT, a, b))
        if self.in_model:
            sign, b = ("*", a) if sign == "**" and b.constant == 2 else (sign, b)  # as NumPy does it
            operation = _IN_DOUBLES.get(sign) or op.Library(sign)
            return graph.add(op.Written(), graph.add(operation, self.as_double(a), self.as_double(b), site=site))
        if sign not in ("//", "%"):
            return self._exactly(sign, a, b, site=site)
        quotient = self._exactly("floor", self._exactly("/", a, b, site=site), site=self.too_large(formula))
        if sign == "//":
            return quotient
        return self._exactly("-", a, self._exactly("*", b, quotient, site=site), site=site)

    def _round(self, formula: Formula, x: Node) -> Node:
        places, mode = formula.value
        result = self.context.graph.add(op.Round(places, mode), x, site=self.too_large(formula))
        line = Line("rounding", self.context.subject, matched=f"{mode.replace('_', ' ')}, {places} places")

        def write(read: Read, show: Show) -> Line:
            before = {formula.args[0].text: show(formula.args[0], x)}
            return replace(line, formula=formula.text, inputs=before, value=show(formula, result))

        self.context.record("round", result, (x,), write)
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
            key.name: self._of_loop_item(arg, self.inputs.prefix(arg.value, self.tables.codes(table, key).texts))
            for key, arg in zip(table.keys, formula.args, strict=True)
            if key.match == "prefix"
        }
        return self.tables.lookup(formula, table, values, prefixes)

    def _over(self, formula: Formula) -> Node:
        graph, (function, items) = self.context.graph, formula.value
        scope = (*self.scope, items) if formula.per_item else (items,)
        inner = replace(self, paired_item=self.inputs.paired_item(scope) if formula.per_item else None)
        passes, body = inner.lower(formula.args[1]), inner.lower(formula.args[0])
        count = graph.whole(graph.gather(op.Gather("sum"), graph.constant(1), passes, scope))
        if function == "count":
            return count
        result = graph.gather(op.Gather(function if function in ("min", "max") else "sum"), body, passes, scope)
        if function in ("any", "all"):
            test = (op.LESS, graph.constant(0), result) if function == "any" else (op.EQUAL, result, count)
            return graph.whole(graph.add(*test))
        if function in ("sum", "mean"):
            result = graph.check(result, self.undefined(formula))
        if function == "sum":
            return result
        message = f"{formula.text} has no item to take the {function} of, in {self.context.subject}"
        some = graph.check(count, self.context.plain_site(formula, "undefined", message), low=1)
        return self._exactly("/", result, some) if function == "mean" else graph.add(op.AFTER, some, result)
