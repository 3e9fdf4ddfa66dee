"""Lowers formulas."""

from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from rating_engine.plan.formula import Formula
from rating_engine.plan.functions import MATHS
from rating_engine.plan.limits import MAX_AMOUNT_DIGITS
from rating_engine.scoring.compiler import dates
from rating_engine.scoring.compiler.context import Context, Read, Show
from rating_engine.scoring.compiler.exact import Value, whole
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.inputs import FIRST_DAY, LAST_DAY, Inputs
from rating_engine.scoring.compiler.tables import Tables
from rating_engine.scoring.compiler.texts import recode
from rating_engine.scoring.kernel import layout as op
from rating_engine.scoring.refusals import Site
from rating_engine.worksheet import Line

_FLOAT_OPERATIONS = {"+": op.ADD, "-": op.SUBTRACT, "*": op.MULTIPLY, "/": op.DIVIDE}
_COMPARISONS = {"<": op.LESS, ">": op.LESS, "<=": op.AT_MOST, ">=": op.AT_MOST, "==": op.EQUAL, "!=": op.EQUAL}


@dataclass
class Formulas:
    """Lowers the formulas that are worked out for the policy, or for each item of one list."""

    context: Context
    inputs: Inputs
    tables: Tables
    each: str = ""
    in_model: bool = False  # where arithmetic is float64, as in the library that fitted it
    paired_item: Node | None = None  # in a loop per item: the row of the loop's own item
    _lowered: dict[tuple[Formula, bool, Node | None], Value] = field(default_factory=dict)

    def lower(self, formula: Formula) -> Value:
        key = (formula, self.in_model, self.paired_item)
        if key not in self._lowered:
            self._lowered[key] = self._dispatch(formula)
        return self._lowered[key]

    def undefined(self, formula: Formula) -> Site:
        message = f"{formula.text} has no finite value, in {self.context.subject}"
        return self.context.plain_site(formula, "undefined", message, shared=True)

    def too_large(self, formula: Formula) -> Site:
        message = f"{formula.text} has more than {MAX_AMOUNT_DIGITS} digits, in {self.context.subject}"
        return self.context.plain_site(formula, "undefined", message, shared=True)

    def _dispatch(self, formula: Formula) -> Value:
        graph, exact, name = self.context.graph, self.context.exact, formula.op
        if name == "literal":
            text = formula.type == "text"
            return Value(graph.constant(0), texts=(formula.value,)) if text else exact.constant(formula.value)
        if name in ("input", "named"):
            known = self.inputs.values if name == "input" else self.context.results
            return self._of_loop_item(formula, known[formula.value])
        if name == "missing":
            return self._of_loop_item(formula.args[0], whole(self.inputs.absent[formula.args[0].value]))
        if name == "same_text":
            ids = (self._of_loop_item(arg, whole(self.inputs.identity(arg.value))).node for arg in formula.args)
            return whole(graph.add(op.EQUAL, *ids))
        if name in ("lookup", "found"):
            return self._lookup(formula)
        if name == "over":
            return self._over(formula)
        args = [self.lower(arg) for arg in formula.args]
        if name in _COMPARISONS:
            return self._compare(formula, *args)
        if name in ("if", "and", "or", "not", "in"):
            return self._logic(formula, args)
        if name in dates.FUNCTIONS:
            return whole(dates.lower(graph, name, [arg.node for arg in args]))
        if name == "round":
            return self._round(formula, args[0])
        if name in MATHS:
            return Value(graph.library(name, exact.as_double(args[0]), site=self.undefined(formula)))
        if name in ("min", "max"):
            return reduce(lambda a, b: exact.extreme(op.MINIMUM if name == "min" else op.MAXIMUM, a, b), args)
        return self._unary(formula, *args) if len(args) == 1 else self._arithmetic(formula, *args)

    def _of_loop_item(self, formula: Formula, value: Value) -> Value:
        return self.context.exact.take(value, self.paired_item) if formula.in_loop and self.paired_item else value

    def _unary(self, formula: Formula, x: Value) -> Value:
        exact = self.context.exact
        if formula.op == "floor":
            return exact.floor(x, self.too_large(formula))
        if formula.op == "ceil":
            return exact.negative(exact.floor(exact.negative(x), self.too_large(formula)))
        return exact.absolute(x) if formula.op == "abs" else exact.negative(x) if formula.op == "negative" else x

    def _arithmetic(self, formula: Formula, a: Value, b: Value) -> Value:
        graph, exact, name, site = self.context.graph, self.context.exact, formula.op, self.undefined(formula)
        if formula.args[0].type == "date":
            days = graph.add(_FLOAT_OPERATIONS[name], a.node, exact.floor(b, site).node if b.node.derived else b.node)
            return whole(graph.check(days, site, FIRST_DAY, LAST_DAY) if formula.type == "date" else days)
        if self.in_model:
            x, y = exact.as_double(a), exact.as_double(b)
            if name == "**" and y is graph.constant(2):  # as NumPy does it
                name, y = "*", x
            if name in _FLOAT_OPERATIONS:
                return exact.written(graph.add(_FLOAT_OPERATIONS[name], x, y, site=site))
            return exact.written(graph.library(name, x, y, site))
        if name in ("+", "-"):
            return exact.add(_FLOAT_OPERATIONS[name], a, b, site)
        if name in ("*", "/", "**"):
            return {"*": exact.multiply, "/": exact.divide, "**": exact.power}[name](a, b, site)
        quotient = exact.floor(exact.divide(a, b, site), self.too_large(formula))
        return quotient if name == "//" else exact.add(op.SUBTRACT, a, exact.multiply(b, quotient, site), site)

    def _round(self, formula: Formula, x: Value) -> Value:
        places, mode = formula.value
        result = self.context.exact.round(x, places, mode, self.too_large(formula))
        subject = self.context.subject

        def write(read: Read, show: Show) -> Line:
            before = {formula.args[0].text: show(formula.args[0], x)}
            matched = f"{mode.replace('_', ' ')}, {places} places"
            return Line(
                "rounding", subject, formula=formula.text, inputs=before, matched=matched, value=show(formula, result)
            )

        self.context.record("round", result.node, (x.node,), write)
        return result

    def _compare(self, formula: Formula, a: Value, b: Value) -> Value:
        graph = self.context.graph
        if formula.args[0].type == "text":
            # At most one side can be text that the plan does not know, so the other's list serves for both.
            a, b = (b, a) if formula.args[1].text_inputs else (a, b)
            test = graph.add(op.EQUAL, recode(graph, a, b.texts), b.node)
        else:
            a, b = (b, a) if formula.op in (">", ">=") else (a, b)
            test = self.context.exact.compare(_COMPARISONS[formula.op], a, b, self.undefined(formula))
        return whole(graph.add(op.EQUAL, test, graph.constant(0)) if formula.op == "!=" else test)

    def _logic(self, formula: Formula, args: list[Value]) -> Value:
        graph, exact, first = self.context.graph, self.context.exact, args[0].node
        no, yes = graph.constant(0), graph.constant(1)
        if formula.op == "not":
            return whole(graph.add(op.EQUAL, first, no))
        if formula.op == "and":
            return whole(reduce(lambda a, b: graph.select(a, b, no), (arg.node for arg in args)))
        if formula.op == "or":
            return whole(reduce(lambda a, b: graph.select(a, yes, b), (arg.node for arg in args)))
        if formula.op == "in" and formula.args[0].type == "text":
            choices = set(formula.value)
            return whole(graph.pick(first, [*(text in choices for text in args[0].texts), False]))
        if formula.op == "in":
            numbers = np.unique(formula.value)
            found = graph.find(exact.snap_to(args[0], numbers), numbers)
            return whole(graph.add(op.LESS, found, graph.constant(len(numbers))))
        if formula.type != "text":
            return exact.select(first, args[1], args[2])
        texts = tuple(dict.fromkeys((*args[1].texts, *args[2].texts)))
        return Value(graph.select(first, recode(graph, args[1], texts), recode(graph, args[2], texts)), texts=texts)

    def _lookup(self, formula: Formula) -> Value:
        table = self.context.analysis.space.tables[formula.value[0]]
        keys = replace(self, in_model=False)
        values = [keys.lower(arg) for arg in formula.args]
        prefixes = {
            key.name: self._of_loop_item(arg, whole(self.inputs.prefix(arg.value, self.tables.prefixes(table, key))))
            for key, arg in zip(table.keys, formula.args, strict=True)
            if key.match == "prefix"
        }
        return self.tables.lookup(formula, table, values, prefixes)

    def _over(self, formula: Formula) -> Value:
        graph, exact = self.context.graph, self.context.exact
        function, items = formula.value
        scope, item = self.inputs.pairs(self.each, items) if formula.per_item else (self.inputs.scopes[items], None)
        inner = replace(self, paired_item=item)
        passes, body = inner.lower(formula.args[1]).node, inner.lower(formula.args[0])
        count = graph.gather(op.SUM, graph.constant(1), passes, scope)
        if function == "count":
            return whole(count)
        if function in ("any", "all"):
            hits = graph.gather(op.SUM, body.node, passes, scope)
            return whole(
                graph.add(op.LESS, graph.constant(0), hits) if function == "any" else graph.add(op.EQUAL, hits, count)
            )
        result = exact.gather({"min": op.LEAST, "max": op.MOST}.get(function, op.SUM), body, passes, scope)
        if function in ("sum", "mean"):
            result = replace(result, node=graph.check(result.node, self.undefined(formula)))
        if function == "sum":
            return result
        message = f"{formula.text} has no item to take the {function} of, in {self.context.subject}"
        some = graph.check(count, self.context.plain_site(formula, "undefined", message), low=1)
        if function == "mean":
            return exact.divide(result, whole(some), None)
        return replace(result, node=graph.add(op.AFTER, some, result.node, derived=result.node.derived))
