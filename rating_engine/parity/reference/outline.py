"""What a plan's names stand for, what each depends on, and an order in which to work them out."""

import ast
from collections.abc import Iterator, Mapping
from functools import cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from rating_engine.plan.expressions.functions import PARAMETERS
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Model, Rule, Step, Table

Definition = Model | Step | Rule


class Name(NamedTuple):
    """An input, model or step, of the policy or of each item of a list."""

    each: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.each}.{self.name}" if self.each else self.name


class Lookup(NamedTuple):
    """A use of a table. `given` holds the keys passed at the call."""

    table: Table
    column: str
    given: dict[str, ast.expr]


class Outline:
    def __init__(self, plan: Plan) -> None:
        self.parse = cache(parse)
        self.tables = {table.name: table for table in plan.tables}
        self.inputs: dict[Name, Input] = {Name("", one.name): one for one in plan.inputs}
        self.inputs |= {Name(one.name, field.name): field for one in plan.inputs for field in one.fields}
        parts: list[Definition] = [*plan.models, *plan.steps, *plan.rules]
        self.definitions = {part.name: part for part in parts}
        self.prefixes: dict[str, tuple[str, ...]] = {}  # the cells that each text input is matched against by prefix
        self._prefix_keys: set[tuple[Name, str, str]] = set()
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
        """A bare name, as read from a step for each item of `each`."""
        if Name(each, name) in self.inputs:
            return Name(each, name)
        return Name(self.definitions[name].each if name in self.definitions else "", name)

    def label(self, name: Name, index: int | None = None) -> str:
        """An input as the caller spells it: `age`, `drivers.age` or `drivers[1].age`."""
        label = self.inputs[name].label
        if not name.each:
            return label
        return f"{self.inputs[Name('', name.each)].label}{'' if index is None else f'[{index}]'}.{label}"

    def lookup(self, node: ast.AST, each: str, loop: Mapping[str, object]) -> Lookup | None:
        """Recognises `table`, `table(keys)`, and either with `.column`."""
        column = ""
        if isinstance(node, ast.Attribute):
            column, node = node.attr, node.value
        call = node if isinstance(node, ast.Call) else None
        named = call.func if call else node
        if not isinstance(named, ast.Name) or named.id not in self.tables:
            return None
        if not call and (named.id in loop or Name(each, named.id) in self.inputs):
            return None
        table, given = self.tables[named.id], {}
        if call:
            given = dict(zip((key.name for key in table.keys), call.args, strict=False))
            given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        return Lookup(table, column or table.columns[0].name, given)

    def key_expressions(self, lookup: Lookup) -> list[tuple[ast.expr, bool]]:
        """Each key's expression, and whether it may see a loop variable."""
        return [
            (lookup.given.get(key.name) or self.parse(key.of or key.name), key.name in lookup.given)
            for key in lookup.table.keys
        ]

    def reads(self, node: ast.AST, each: str, loop: Mapping[str, str]) -> Iterator[Name]:
        """The names that an expression reads, itself or through table keys, from left to right."""
        if lookup := self.lookup(node, each, loop):
            for key, (expression, sees_loop) in zip(lookup.table.keys, self.key_expressions(lookup), strict=True):
                for read in self.reads(expression, each, loop if sees_loop else {}):
                    if key.match == "prefix":
                        self._prefix_keys.add((read, lookup.table.name, key.name))
                    yield read
            return
        children: list[ast.AST] = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name(id=name):
                yield Name("", loop[name]) if name in loop else self.resolve(name, each)
            case ast.Attribute(value=ast.Name(id=owner), attr=name):
                yield Name(loop.get(owner, owner), name)
                children = []
            case ast.GeneratorExp(
                elt=element, generators=[ast.comprehension(ast.Name(variable), ast.Name(items), ifs)]
            ):
                for part in (element, *ifs):
                    yield from self.reads(part, each, {variable: items})
                yield Name("", items)
                children = []
            case ast.Call(func=ast.Name(id="days")):  # end - start
                children = list(arguments_of(node)[::-1])
            case ast.Call():
                children = list(arguments_of(node))
            case ast.IfExp(test, body, orelse):
                children = [body, orelse, test]
        for child in children:
            yield from self.reads(child, each, loop)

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


def arguments_of(call: ast.Call) -> list[ast.expr]:
    """A function's arguments in the order of its parameters, however they were passed."""
    if not call.keywords:
        return call.args
    assert isinstance(call.func, ast.Name)
    given = {"places": ast.Constant(0), **{str(keyword.arg): keyword.value for keyword in call.keywords}}
    return [*call.args, *(given[name] for name in PARAMETERS[call.func.id][len(call.args) :] if name in given)]


def expressions_of(part: Definition) -> list[str]:
    if isinstance(part, Model):
        return [
            *(axis.of for term in part.terms for axis in term.axes),
            *(feature.of for _, _, feature in part.features),
            *filter(None, [part.offset]),
            *(check.of for check in part.checks),
        ]
    return [part.formula if isinstance(part, Step) else part.when]
