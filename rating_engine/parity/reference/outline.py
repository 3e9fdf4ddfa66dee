"""What a plan's names stand for, what each depends on, and an order in which to work them out."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from graphlib import TopologicalSorter
from itertools import takewhile
from typing import NamedTuple

from rating_engine.parity.reference.arithmetic import AGGREGATES, CHOOSERS
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.functions import DATE_PARTS, PARAMETERS
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.schema import Column, Input, Model, Rule, Step, Table

Definition = Model | Step | Rule
Loop = Mapping[str, str]  # the path of each loop variable's list
AMONG_SIBLINGS = ("position", "rank", "allocate")


class Name(NamedTuple):
    """An input, model or step, of the policy or of each item of a list."""

    each: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.each}.{self.name}" if self.each else self.name


class Route(NamedTuple):
    """The way to a value, such as `v.driver.age`. Every name but the last is a list or a link.

    It starts at a loop's `variable`, at the item that `chooser` picks, or else at the item of the list `own` that the
    step is for or within.
    """

    names: tuple[Name, ...]
    own: str = ""
    variable: str = ""
    chooser: ast.Call | None = None
    in_loop: bool = False  # it is followed once for each item of some loop within the expression


class Lookup(NamedTuple):
    """A use of a table. `given` holds the keys passed at the call."""

    table: Table
    column: Column
    given: dict[str, ast.expr]


class Outline:
    def __init__(self, analysis: Analysis) -> None:
        plan = analysis.plan
        self.parse, self.typed = cache(parse), cache(analysis.formula)
        self.compared = analysis.open_comparisons
        self.tables = {table.name: table for table in plan.tables}
        self.inputs = dict(_named(plan.inputs))
        self.lists = {name.path: name for name, declared in self.inputs.items() if declared.type == "list"}
        parts: list[Definition] = [*plan.models, *plan.steps, *plan.rules]
        self.definitions = {part.name: part for part in parts}
        self.prefixes: dict[str, tuple[str, ...]] = {}  # the cells that each text input is matched against by prefix
        self._prefix_keys: set[tuple[Name, str, str]] = set()
        self._starts: dict[tuple[ast.AST, str], tuple[str, set[str]]] = {}
        self._reads = {
            part.name: [name for text in expressions_of(part) for name in self.reads(self.parse(text), part.each, {})]
            for part in parts
        }
        self.needs = {
            part: {name.name for name in names if name not in self.inputs} for part, names in self._reads.items()
        }
        for name, table, key in self._prefix_keys:
            cells = next(one.cells for one in self.tables[table].keys if one.name == key)
            self.prefixes[name.path] = self.prefixes.get(name.path, ()) + cells
        self.order = list(TopologicalSorter(self.needs).static_order())
        self._inputs_behind: dict[str, list[Name]] = {}
        for part in self.order:
            self._inputs_behind[part] = self.inputs_behind(self._reads[part])

    def resolve(self, name: str, each: str) -> Name:
        """A bare name, as read from a step for each item of `each`: that of the nearest record that has one."""
        part = self.definitions.get(name)
        if not each or (each, name) in self.inputs or (isinstance(part, Model | Step) and part.each == each):
            return Name(each, name)
        return self.resolve(name, self.lists[each].each)

    def id_field(self, items: str) -> Name:
        return Name(items, self.inputs[self.lists[items]].id)

    def label(self, name: Name, indexes: Mapping[str, int] = {}) -> str:
        """An input as the caller spells it: `age`, `drivers.age` or, with an index for its list, `drivers[1].age`."""
        label = self.inputs[name].label
        if not name.each:
            return label
        if name.each not in indexes:
            return f"{self.label(self.lists[name.each])}.{label}"
        return f"{self.label(self.lists[name.each], indexes)}[{indexes[name.each]}].{label}"

    def route(self, node: ast.expr, each: str, loop: Loop, *, gathers: bool = False, goes_on: bool = False) -> Route:
        """In a route that `gathers`, a list stands for all its items. In any other, for the step's own."""
        if isinstance(node, ast.Call):
            return Route((), chooser=node)
        if isinstance(node, ast.Name):
            name = self.resolve(node.id, each)
            if (gathers or goes_on) and not self._leads_on(name):  # a plain field does not hide the policy's list
                name = Name("", node.id)
            return Route((), variable=node.id) if node.id in loop else Route((name,), name.each)
        assert isinstance(node, ast.Attribute)
        before = self.route(node.value, each, loop, gathers=gathers, goes_on=True)
        name = self.resolve(node.attr, self._leads_to(before, each, loop))
        if not gathers and before.names and before.names[-1].path in self.lists:
            return Route((name,), name.each)
        return before._replace(names=(*before.names, name))

    def _leads_on(self, name: Name) -> bool:
        return name in self.inputs and bool(self.inputs[name].fields or self.inputs[name].id_of)

    def _leads_to(self, route: Route, each: str, loop: Loop) -> str:
        """The list at whose item a route ends."""
        if route.names:
            return self.inputs[route.names[-1]].id_of or route.names[-1].path
        return self.gathered(route.chooser.args[0], each, loop) if route.chooser else loop[route.variable]

    def gathered(self, node: ast.expr, each: str, loop: Loop) -> str:
        """The list whose items `sites.buildings.value`, or a loop, runs over."""
        if isinstance(node, ast.GeneratorExp):
            return self.inside(node.generators, each, loop)[variable_of(node.generators[-1])]
        names = self.route(node, each, loop, gathers=True).names
        return next(name.path for name in reversed(names) if name.path in self.lists)

    def inside(self, clauses: Sequence[ast.comprehension], each: str, loop: Loop) -> Loop:
        """The loop variables, with those of some more `for` clauses."""
        for clause in clauses:
            loop = {**loop, variable_of(clause): self.gathered(clause.iter, each, loop)}
        return loop

    def lookup(self, node: ast.AST, each: str, loop: Mapping[str, object]) -> Lookup | None:
        """Recognises `table`, `table(keys)`, and either with `.column`."""
        column = ""
        if isinstance(node, ast.Attribute):
            column, node = node.attr, node.value
        call = node if isinstance(node, ast.Call) else None
        named = call.func if call else node
        if not isinstance(named, ast.Name) or named.id not in self.tables:
            return None
        if not call and named.id in loop:
            return None
        table, given = self.tables[named.id], {}
        if call:
            given = dict(zip((key.name for key in table.keys), call.args, strict=False))
            given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        return Lookup(table, next(one for one in table.columns if column in ("", one.name)), given)

    def key_expressions(self, lookup: Lookup) -> list[tuple[ast.expr, bool]]:
        """Each key's expression, and whether it may see a loop variable."""
        return [
            (lookup.given.get(key.name) or self.parse(key.of or key.name), key.name in lookup.given)
            for key in lookup.table.keys
        ]

    def reads(self, node: ast.AST, each: str, loop: Loop) -> Iterator[Name]:
        """The names that an expression reads, from left to right. A value comes before the links that lead to it."""
        return (name for route in self.routes(node, each, loop) for name in reversed(route.names))

    def routes(self, node: ast.AST, each: str, loop: Loop, *, gathers: bool = False) -> Iterator[Route]:
        """Every route in an expression, or in the keys of its tables."""
        use = node.args[0] if isinstance(node, ast.Call) and called(node) == "found" else node
        if lookup := self.lookup(use, each, loop):
            for key, (expression, sees_loop) in zip(lookup.table.keys, self.key_expressions(lookup), strict=True):
                for route in self.routes(expression, each, loop if sees_loop else {}):
                    if key.match == "prefix" and route.names:
                        self._prefix_keys.add((route.names[-1], lookup.table.name, key.name))
                    yield route
            if lookup.column.shares and use is node:
                yield from self.routes(self.parse(lookup.column.share_of), each, {})
            return
        children: list[ast.AST] = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name() | ast.Attribute():
                yield (route := self.route(node, each, loop, gathers=gathers))
                children = [route.chooser] if route.chooser else []
            case ast.GeneratorExp(element, clauses):
                for part in (element, *(test for clause in clauses for test in clause.ifs)):
                    routes = self.routes(part, each, self.inside(clauses, each, loop))
                    yield from (route._replace(in_loop=True) for route in routes)
                for count, clause in reversed(list(enumerate(clauses))):
                    yield from self.routes(clause.iter, each, self.inside(clauses[:count], each, loop), gathers=True)
                return
            case ast.Call(ast.Name("days")):  # end - start
                children = list(arguments_of(node)[::-1])
            case ast.Call():
                children = list(arguments_of(node))
            case ast.IfExp(test, body, orelse):
                children = [body, orelse, test]
        for child in children:
            yield from self.routes(child, each, loop, gathers=is_over_a_list(node))
        if called(node) in AMONG_SIBLINGS:
            yield Route((self.lists[each],), each)

    def starts(self, node: ast.AST, each: str, loop: Loop) -> tuple[str, set[str]]:
        """The innermost of a step's own lists whose item an expression reads, and the loop variables that it reads."""
        if (node, each) not in self._starts:
            routes = list(self.routes(node, each, loop))
            self._starts[node, each] = max(one.own for one in routes), {one.variable for one in routes}
        return self._starts[node, each]

    def named_routes(self, node: ast.AST, each: str) -> Iterator[Route]:
        """The routes that an axis's missing rule looks along: not a table's own keys, nor what other items hold."""
        children: Sequence[ast.AST] = list(ast.iter_child_nodes(node))
        last = None
        if lookup := self.lookup(node, each, {}):
            children = list(lookup.given.values())
        elif isinstance(node, ast.Name | ast.Attribute):
            last = self.route(node, each, {})
        elif isinstance(node, ast.Call) and is_over_a_list(node):
            route = self.route(source_of(node), each, {}, gathers=True)
            last = route._replace(names=tuple(takewhile(lambda name: name.path not in self.lists, route.names)))
        elif isinstance(node, ast.Call):
            children = [] if called(node) in AMONG_SIBLINGS else arguments_of(node)
        if last:
            children = [last.chooser] if last.chooser else []
        for child in children:
            yield from self.named_routes(child, each)
        yield from filter(None, [last])

    def inputs_behind(self, names: list[Name]) -> list[Name]:
        """The inputs among some names, and those behind the models and steps among them."""
        found = ([name] if name in self.inputs else self._inputs_behind[name.name] for name in names)
        return list(dict.fromkeys(one for group in found for one in group))

    def upstream(self, names: list[Name]) -> list[str]:
        """The models and steps among some names and behind them, in order."""
        reached = {name.name for name in names if name not in self.inputs}
        for part in reversed(self.order):
            if part in reached:
                reached |= self.needs[part]
        return [part for part in self.order if part in reached]

    def downstream(self, name: str) -> list[str]:
        """A model or step and everything that depends on it, in order."""
        reached = {name: None}
        for part in self.order:
            if not self.needs[part].isdisjoint(reached):
                reached[part] = None
        return list(reached)


def _named(inputs: Sequence[Input], each: str = "") -> Iterator[tuple[Name, Input]]:
    yield from ((Name(each, declared.name), declared) for declared in inputs)
    for declared in inputs:
        yield from _named(declared.fields, Name(each, declared.name).path)


def called(node: ast.AST) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def is_over_a_list(node: ast.AST) -> bool:
    """`min` and `max` also take several values."""
    return isinstance(node, ast.Call) and len(node.args) == 1 and called(node) in (*AGGREGATES, *CHOOSERS)


def source_of(call: ast.Call) -> ast.expr:
    """What names the items of a function over a list."""
    return call.args[0].generators[0].iter if isinstance(call.args[0], ast.GeneratorExp) else call.args[0]


def variable_of(clause: ast.comprehension) -> str:
    assert isinstance(clause.target, ast.Name)
    return clause.target.id


def arguments_of(call: ast.Call) -> list[ast.expr]:
    """A function's arguments in the order of its parameters, however they were passed."""
    if not call.keywords:
        return call.args
    given = {"places": ast.Constant(0), **{str(keyword.arg): keyword.value for keyword in call.keywords}}
    parameters = DATE_PARTS if "day" in given else PARAMETERS[called(call)]
    return [*call.args, *(given[name] for name in parameters[len(call.args) :] if name in given)]


def expressions_of(part: Definition) -> list[str]:
    if isinstance(part, Model):
        return [
            *(axis.of for term in part.terms for axis in term.axes),
            *(feature.of for _, _, feature in part.features),
            *filter(None, [part.offset]),
            *(check.of for check in part.checks),
        ]
    return [part.formula] if isinstance(part, Step) else [part.when, *part.values]
