"""A plan's caps and minimums: finding them in its formulas, lifting them, and costing them by repricing a book."""

import ast
import copy
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from exporter.analysis.bases import Floats
from exporter.analysis.plans import Pricer
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis, behind
from rating_engine.plan.expressions.formula import NUMERIC, Formula
from rating_engine.plan.expressions.functions import CHOOSERS, PARAMETERS
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Model, Part, Step, Table
from rating_engine.plan.values import spell

Kind = Literal["minimum", "cap"]
_KINDS: dict[str, Kind] = {"max": "minimum", "min": "cap"}
_MAY_HOLD_LIMIT = re.compile(r"\b(min|max|clip|if)\b")
_EXPRESSIONS = ("formula", "of", "offset", "share_of")  # the fields that hold one
_INNER_PARTS = ("terms", "axes", "forests", "networks", "features", "keys", "columns")
_BOUND_WORDS = {"min", "minimum", "floor", "max", "maximum", "cap", "ceiling", "limit"}
_BOUND_WORDS |= {"prior", "previous", "expiring", "last", "old"}  # a renewal is held near its earlier premium


class Limit(NamedTuple):
    """In the step, model or table `part`, `amount` is held to at least, or at most, `bound`.

    One that is not `on_price` holds a rating variable, such as an age on its way to a table.
    """

    name: str
    kind: Kind
    part: str
    amount: str
    bound: str
    each: str
    on_price: bool


@dataclass
class LimitCost:
    """The policies that hit a limit, their total, and what the limit adds to it: a cap's `cost` is usually negative.

    Those that are `unpriced` have no price without the limit, and so are not in its cost.
    """

    limit: Limit
    policies: int = 0
    total: float = 0.0
    cost: float = 0.0
    unpriced: int = 0


def find_limits(plan: Plan, output: str) -> list[Limit]:
    """Every cap and minimum that the output depends on, in the plan's order."""
    analysis, found = check_plan(plan), dict[tuple[str, Kind, str, str], Limit]()
    reader = _Reader(analysis, output)
    for part in reader.parts:
        for text in _expressions(part):
            for site in reader.sites(part, text):
                on_price = part.name in reader.on_price and site.node in reader.direct_nodes(text)
                name = f"{site.kind} of {reader.spelled(part, text, site.bound)} in {part.name}"
                limit = Limit(name, site.kind, part.name, *site.key[1:], getattr(part, "each", ""), on_price)
                if on_price or (part.name, *site.key) not in found:
                    found[part.name, *site.key] = limit
    names = Counter(limit.name for limit in found.values())
    return [
        limit._replace(name=f"{limit.name}, on {limit.amount}") if names[limit.name] > 1 else limit
        for limit in found.values()
    ]


def without_limits(plan: Plan, output: str, limits: Collection[Limit]) -> Plan:
    """The plan with some of the output's limits lifted."""
    return _rewritten(plan, output, limits, _lifted)


class LimitCosts:
    """Running totals for each of a plan's limits, over a book that comes in parts."""

    def __init__(self, plan: Plan, output: str) -> None:
        self.plan, self.output = plan, output
        self.costs = [LimitCost(limit) for limit in find_limits(plan, output)]
        self.on_price = [cost.limit for cost in self.costs if cost.limit.on_price]
        self._pricers: dict[tuple[_Change, tuple[Limit, ...]], Pricer] = {}

    def add(self, policies: pa.Table, priced: Floats, weights: Floats | None = None) -> NDArray[np.bool_]:
        """`priced` holds the plan's own prices, with NaN for a policy to leave out. Gives those that hit a limit on
        the price."""
        held = np.zeros(len(priced), bool)
        weights = np.ones(len(priced)) if weights is None else weights
        for cost in self.costs:
            hit = self.hits(policies, priced, cost.limit)
            if hit.any():
                added = ((priced - self._price(policies, _lifted, cost.limit)) * weights)[hit]
                cost.policies += len(added)
                cost.total += float(priced[hit] @ weights[hit])
                cost.cost += float(np.nansum(added))
                cost.unpriced += int(np.isnan(added).sum())
                held |= hit & cost.limit.on_price
        return held

    def hits(self, policies: pa.Table, priced: Floats, limit: Limit) -> NDArray[np.bool_]:
        return np.isnan(self._price(policies, _refusing, limit)) & ~np.isnan(priced)

    def unlimited(self, policies: pa.Table) -> Floats:
        """Prices with every limit on the price lifted at once."""
        return self._price(policies, _lifted, *self.on_price)

    def _price(self, policies: pa.Table, change: "_Change", *limits: Limit) -> Floats:
        if (change, limits) not in self._pricers:
            changed = _rewritten(self.plan, self.output, limits, change)
            if change is _refusing:  # a plan that prices nothing would pass for one in which every policy hits it
                check_plan(changed)
            self._pricers[change, limits] = Pricer(changed, self.output)
        return self._pricers[change, limits](policies)


class _Site(NamedTuple):
    """A limit's place in an expression. Lifting it takes `dropped` out of `node`."""

    node: ast.expr
    kind: Kind
    amount: ast.expr
    bound: ast.expr
    dropped: ast.expr

    @property
    def key(self) -> tuple[Kind, str, str]:
        return self.kind, ast.unparse(self.amount), ast.unparse(self.bound)


# Takes a node as it was, the same with its inner limits changed, and its own limits to change.
_Change = Callable[[ast.expr, ast.expr, list[_Site]], ast.expr]


def _lifted(node: ast.expr, changed: ast.expr, sites: list[_Site]) -> ast.expr:
    dropped = [site.dropped for site in sites]
    if isinstance(node, ast.IfExp) and isinstance(changed, ast.IfExp):
        return changed.orelse if node.body in dropped else changed.body
    function, arguments = _call(changed)
    kept = [None if was in dropped else now for was, now in zip(_call(node)[1], arguments, strict=True)]
    if function != "clip":
        rest = list(filter(None, kept))
        return ast.Call(ast.Name(function), rest, []) if len(rest) > 1 else rest[0]
    result = arguments[0]
    for name, bound in zip(("max", "min"), kept[1:], strict=True):
        result = ast.Call(ast.Name(name), [result, bound], []) if bound else result
    return result


def _refusing(node: ast.expr, changed: ast.expr, sites: list[_Site]) -> ast.expr:
    """Divides by zero where the limit is hit. The engine then refuses just the policies that hit it on some item, in a
    branch that they take."""
    (function, arguments), site = _call(node), sites[0]
    after_minimum = function == "clip" and site.kind == "cap"
    amount = ast.Call(ast.Name("max"), arguments[:2], []) if after_minimum else site.amount
    within = ast.Compare(amount, [ast.GtE() if site.kind == "minimum" else ast.LtE()], [site.bound])
    return ast.BinOp(changed, ast.Mult(), ast.BinOp(ast.Constant(1), ast.FloorDiv(), within))


def _rewritten(plan: Plan, output: str, limits: Collection[Limit], change: _Change) -> Plan:
    reader = _Reader(check_plan(plan), output)
    wanted = {(limit.part, limit.kind, limit.amount, limit.bound) for limit in limits}

    def rewrite(part: Step | Model | Table, text: str) -> str:
        sites = [site for site in reader.sites(part, text) if (part.name, *site.key) in wanted]

        def visit(node: ast.AST) -> ast.AST:
            changed = copy.copy(node)  # parsed trees are shared
            for name, value in ast.iter_fields(node):
                if isinstance(value, ast.AST):
                    setattr(changed, name, visit(value))
                elif isinstance(value, list):
                    setattr(changed, name, list(map(visit, value)))
            own = [site for site in sites if site.node is node]
            return change(own[0].node, changed, own) if own and isinstance(changed, ast.expr) else changed

        return ast.unparse(visit(reader.tree(text))) if sites else text

    def mapped(whole: Step | Model | Table, part: Part) -> Part:
        texts = {name: rewrite(whole, text) for name in _EXPRESSIONS if (text := getattr(part, name, ""))}
        inner = {
            name: [mapped(whole, one) for one in getattr(part, name)] for name in _INNER_PARTS if name in vars(part)
        }
        return part.replace(**texts, **inner)

    holders = {limit.part for limit in limits}
    sections = {
        section: [mapped(part, part) if part.name in holders else part for part in getattr(plan, section)]
        for section in ("tables", "models", "steps")
    }
    return plan.replace(**sections, cases=())


def _expressions(part: Part) -> Iterator[str]:
    yield from filter(None, (getattr(part, name, "") for name in _EXPRESSIONS))
    for name in _INNER_PARTS:
        for inner in getattr(part, name, ()):
            yield from _expressions(inner)


def _call(node: ast.AST) -> tuple[str, list[ast.expr]]:
    """The function that a node calls, if any, and its arguments in order."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        return "", []
    named = {keyword.arg: keyword.value for keyword in node.keywords}
    return node.func.id, [*node.args, *(named[name] for name in PARAMETERS.get(node.func.id, ()) if name in named)]


def _is_zero(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value == 0


class _Reader:
    """Reads the limits in the formulas behind one output."""

    def __init__(self, analysis: Analysis, output: str) -> None:
        self.analysis, self.output, plan = analysis, output, analysis.plan
        needed = analysis.parts_behind(output)
        every: list[Step | Model | Table] = [*plan.tables, *plan.models, *plan.steps]
        self.parts = [part for part in every if part.name in needed]
        self.steps = {step.name: step for step in plan.steps}
        self._trees: dict[str, ast.expr] = {}

    def tree(self, text: str) -> ast.expr:
        return self._trees.setdefault(text, parse(text))

    def direct_nodes(self, text: str, but: ast.expr | None = None) -> list[ast.AST]:
        """The nodes whose values flow into the result as amounts: not those that pick a branch, an item or a row."""
        found, pending = [], list[ast.AST]([self.tree(text)])
        while pending:
            node = pending.pop()
            function = _call(node)[0]
            picks = function in (*self.analysis.space.tables, *CHOOSERS, "rank", "found")
            if node is not but and not picks and not isinstance(node, ast.Compare | ast.comprehension):
                found.append(node)
                pending += [node.body, node.orelse] if isinstance(node, ast.IfExp) else ast.iter_child_nodes(node)
        return found

    def _steps_in(self, nodes: Collection[ast.AST]) -> set[str]:
        return {getattr(node, "id", "") or getattr(node, "attr", "") for node in nodes} & self.steps.keys()

    def _flowing(self, but: ast.expr | None = None) -> set[str]:
        reads = {name: self._steps_in(self.direct_nodes(step.formula, but)) for name, step in self.steps.items()}
        return behind({self.output} & self.steps.keys(), reads)

    @cached_property
    def on_price(self) -> set[str]:
        """The steps whose amounts flow into the output."""
        return self._flowing()

    def _formulas(self, part: Step | Model | Table, text: str) -> dict[str, Formula]:
        """The typed form of each piece of an expression, by its text. A table's are typed where it is used."""
        if isinstance(part, Table):
            wholes = list(filter(None, self.analysis.space.results.values()))
        else:
            wholes = [self.analysis.formula(text, part.each)]
        return {piece.text: piece for whole in wholes for piece in whole.parts() if piece.syntax}

    def sites(self, part: Step | Model | Table, text: str) -> list[_Site]:
        if not _MAY_HOLD_LIMIT.search(text):
            return []
        formulas = self._formulas(part, text)
        if ast.unparse(self.tree(text)) not in formulas:  # a key that every call gives for itself
            return []

        def typed(node: ast.expr) -> Formula:
            return formulas[ast.unparse(node)]

        return [
            site
            for node in ast.walk(self.tree(text))
            if isinstance(node, ast.expr)
            for site in self._sites_at(node, typed)
            if typed(site.amount).type in NUMERIC and typed(site.amount).op not in ("rank", "position")
        ]

    def _sites_at(self, node: ast.expr, typed: Callable[[ast.expr], Formula]) -> Iterator[_Site]:
        function, arguments = _call(node)
        if function == "clip":
            amount, low, high = arguments
            yield from (_Site(node, "minimum", amount, low, low), _Site(node, "cap", amount, high, high))
        elif function in _KINDS and len(arguments) > 1:
            amount = self._amount(arguments, typed)
            bounds = [each for each in arguments if each is not amount]
            if function == "max" and len(bounds) == 1 and _is_zero(bounds[0]):
                yield from self._above_zero(node, amount, bounds[0], typed)
            else:
                yield from (_Site(node, _KINDS[function], amount, bound, bound) for bound in bounds)
        elif isinstance(node, ast.IfExp):
            yield from self._conditional(node, typed)

    def _above_zero(
        self, node: ast.expr, value: ast.expr, zero: ast.expr, typed: Callable[[ast.expr], Formula]
    ) -> Iterator[_Site]:
        """`max(a - b, 0)` may be a shortfall that tops up a premium, or only count the drivers beyond the second."""
        if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Sub):
            amount = self._amount([value.left, value.right], typed)
            if typed(amount).type != "number" or typed(amount).op == "input":
                return
            steps = self._steps_in(list(ast.walk(amount)))
            if amount is value.right and steps and steps <= self._flowing(but=node):
                yield _Site(node, "minimum", amount, value.left, value)
                return
        yield _Site(node, "minimum", value, zero, zero)

    def _conditional(self, node: ast.IfExp, typed: Callable[[ast.expr], Formula]) -> Iterator[_Site]:
        """`150 if x < 150 else x` in any order, and the shortfall `150 - x if x < 150 else 0`."""
        match node.test:
            case ast.Compare(low, [ast.Lt() | ast.LtE()], [high]) | ast.Compare(high, [ast.Gt() | ast.GtE()], [low]):
                amount = self._amount([node.test.left, node.test.comparators[0]], typed)
            case _:
                return
        bound = high if amount is low else low
        texts = ast.unparse(amount), ast.unparse(bound)
        for held, free in ((node.body, node.orelse), (node.orelse, node.body)):
            is_below = (amount is low) == (held is node.body)
            if ast.unparse(held) == texts[1] and texts[0] in map(ast.unparse, self._cores(free, typed)):
                yield _Site(node, "minimum" if is_below else "cap", amount, bound, held)
            elif is_below and _is_zero(free) and ast.unparse(held) == ast.unparse(ast.BinOp(bound, ast.Sub(), amount)):
                shortfall = self._above_zero(node, held, free, typed)
                yield from (site for site in shortfall if site.dropped is held)

    def _cores(self, node: ast.expr, typed: Callable[[ast.expr], Formula]) -> Iterator[ast.expr]:
        """A value, and what it is before any rounding or further limit."""
        yield node
        function, arguments = _call(node)
        for inner in arguments[:1] if function == "round" else [site.amount for site in self._sites_at(node, typed)]:
            yield from self._cores(inner, typed)

    def _amount(self, choices: list[ast.expr], typed: Callable[[ast.expr], Formula]) -> ast.expr:
        """Which of some values is being limited by the others. Of equally likely ones, the first."""
        return max(choices, key=lambda node: self._likeness_to_amount(typed(node)))

    def _likeness_to_amount(self, formula: Formula) -> tuple[bool, bool, float, bool, bool]:
        """In turn: it varies, is not just numbers, is not named as a bound, is not one table's cell, and uses rates."""
        leaves = self._leaves(formula)
        words = [set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(x.value)).lower())) for x in leaves]
        as_bound = sum(bool(own & _BOUND_WORDS) and "factor" not in own for own in words) / max(len(leaves), 1)
        space, source = self.analysis.space, formula
        while len(inner := self._leaves(source)) == 1 and inner[0].op == "named" and inner[0].value in self.steps:
            source = space.results[inner[0].value] or source
        names = self.analysis.parts_behind(*(name for piece in formula.parts() for name in piece.names))
        uses_rates = any(name in space.tables or isinstance(space.definitions.get(name), Model) for name in names)
        is_cell = [leaf.op for leaf in inner] == ["lookup"]
        return bool(formula.inputs), bool(leaves), -as_bound * (as_bound >= 0.5), not is_cell, uses_rates

    @staticmethod
    def _leaves(formula: Formula) -> list[Formula]:
        return [piece for piece in formula.parts(stop_at=("lookup",)) if piece.op in ("input", "named", "lookup")]

    def spelled(self, part: Step | Model | Table, text: str, bound: ast.expr) -> str:
        """A bound as written, with its value if it is the name of one number."""
        written, space = ast.unparse(bound), self.analysis.space
        formula = own = self._formulas(part, text)[written]
        while formula.op == "named" and formula.value in self.steps:
            formula = space.results[formula.value] or formula
        if formula.op == "lookup" and not formula.args:
            column = next(each for each in space.tables[formula.value[0]].columns if each.name == formula.value[1])
            return f"{written} ({spell(column.numbers[0])})"
        return f"{written} ({spell(formula.value)})" if formula.op == "literal" and formula is not own else written
