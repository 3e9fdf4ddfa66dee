"""Rewrites the expressions of an embedded plan in the names of the manual that calls it."""

import ast
from collections.abc import Mapping
from typing import Any, NamedTuple

from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import InputAt, lists_to
from rating_engine.plan.expressions.functions import CHOOSERS, FUNCTIONS_OF_1
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.schema import Table
from rating_engine.plan.values import fold


class Bound(NamedTuple):
    """What stands in the manual for one input of the plan."""

    name: str
    at: InputAt | None = None  # the manual's input, if `name` is that input itself
    missing: str = ""  # otherwise, a step that says whether the policy left it out
    texts: tuple[str, ...] = ()  # all that it can be, if it is text that the manual lists


class _Scope(NamedTuple):
    each: str
    variables: Mapping[str, tuple[str, str]]  # each loop variable's new name, and its list


class _Read(NamedTuple):
    """A rewritten node. The paths are the embedded plan's own."""

    node: Any
    input: str = ""  # that it names
    items: str = ""  # the list whose fields may follow it, after a dot
    looped: str = ""  # the last list that it names


class Translation:
    def __init__(
        self,
        analysis: Analysis,
        names: Mapping[str, str],
        bound: Mapping[str, Bound],
        lists: Mapping[str, str],
        inputs: Mapping[str, InputAt],
    ) -> None:
        """`names` and `lists` give the manual's name for each part and list. `inputs` are all the manual's own."""
        self.space, self.names, self.bound, self.lists, self.inputs = analysis.space, names, bound, lists, inputs
        self._taken = {one.name for one in bound.values()} | {path.rpartition(".")[2] for path in lists.values()}
        # A table's own keys are read where it is used, so one table may need several sets of them.
        self._copies: dict[str, list[dict[str, str]]] = {}

    def text(self, expression: str, each: str) -> str:
        return ast.unparse(self._read(parse(expression), _Scope(each, {})).node)

    def tables(self) -> list[Table]:
        """Those that the expressions so far have read."""
        return [
            table.replace(
                name=self._table_name(name, index),
                keys=[key.replace(of=own.get(key.of or key.name, key.of)) for key in table.keys],
                columns=[one.replace(share_of=own.get(one.share_of, one.share_of)) for one in table.columns],
            )
            for name, table in self.space.tables.items()
            for index, own in enumerate(self._copies.get(name, ()))
        ]

    def _read(self, node: Any, scope: _Scope, as_list: bool = False) -> _Read:
        match node:
            case ast.Name(name) if name in scope.variables:
                return _Read(ast.Name(scope.variables[name][0]), items=scope.variables[name][1])
            case ast.Name(name):
                return self._name(name, scope, as_list)
            case ast.Attribute(owner, name):
                return self._member(self._read(owner, scope, as_list=True), name)
            case ast.Call(ast.Name(name)):
                return self._call(name, node, scope)
            case ast.GeneratorExp():
                return self._loop(node, scope)
            case ast.Compare(left, [op], [right]):
                return _Read(self._compared(self._read(left, scope), op, self._read(right, scope)))
            case ast.AST():
                fields = {field: self._read(value, scope).node for field, value in ast.iter_fields(node)}
                return _Read(type(node)(**fields))
            case list():
                return _Read([self._read(one, scope).node for one in node])
        return _Read(node)

    def _name(self, name: str, scope: _Scope, as_list: bool) -> _Read:
        inputs = self.space.inputs
        found = [inputs[path] for items in reversed(lists_to(scope.each)) if (path := f"{items}.{name}") in inputs]
        if as_list and name in self.space.lists and not any(at.input.fields or at.input.id_of for at in found):
            found = []
        if not found and name in self.space.tables:
            return _Read(ast.Name(self._table(name, set(), scope)))
        if not found and name not in inputs:
            return _Read(ast.Name(self.names[name]))
        at = found[0] if found else inputs[name]
        bound = self.bound[at.path]
        node: ast.expr = ast.Name(bound.name)
        if bound.at and bound.at.parent and not at.input.fields:
            nearer = [items for items in lists_to(self.lists[scope.each]) if len(items) > len(bound.at.holder)]
            if any(f"{items}.{bound.name}" in self.inputs for items in nearer):  # a field that the plan never knew
                node = ast.Attribute(ast.Name(bound.at.parent.input.name), bound.name)
        return self._input(node, at, "")

    def _member(self, owner: _Read, name: str) -> _Read:
        if not owner.items:  # a table's column
            return _Read(ast.Attribute(owner.node, name))
        if at := self.space.inputs.get(f"{owner.items}.{name}"):
            return self._input(ast.Attribute(owner.node, self.bound[at.path].name), at, owner.looped)
        return _Read(ast.Attribute(owner.node, self.names[name]), looped=owner.looped)

    @staticmethod
    def _input(node: ast.expr, at: InputAt, looped: str) -> _Read:
        if at.input.type == "list":
            return _Read(node, at.path, at.path, at.path)
        return _Read(node, at.path, at.input.id_of, looped)

    def _call(self, name: str, node: ast.Call, scope: _Scope) -> _Read:
        args = [self._read(arg, scope, as_list=name in ("count", "first", "missing")) for arg in node.args]
        if name == "missing":
            return _Read(self._missing(args[0]))
        items = ""
        if name in self.space.tables and name not in FUNCTIONS_OF_1:
            in_order = self.space.tables[name].keys[: len(args)]
            name = self._table(name, {*(key.name for key in in_order), *(str(k.arg) for k in node.keywords)}, scope)
        elif name in CHOOSERS:
            items = args[0].looped
        call = ast.Call(ast.Name(name), [arg.node for arg in args], self._read(node.keywords, scope).node)
        return _Read(call, items=items)

    def _missing(self, value: _Read) -> ast.expr:
        bound = self.bound[value.input]
        if bound.at and not bound.at.input.required:
            return ast.Call(ast.Name("missing"), [value.node], [])
        if not bound.missing:
            return ast.Constant(False)
        is_member = isinstance(value.node, ast.Attribute)
        return ast.Attribute(value.node.value, bound.missing) if is_member else ast.Name(bound.missing)

    def _loop(self, node: ast.GeneratorExp, scope: _Scope) -> _Read:
        clauses, lists = [], []
        for clause in node.generators:
            over = self._read(clause.iter, scope, as_list=True)
            new = variable = ast.unparse(clause.target)
            while new in self._taken or new in (name for name, _ in scope.variables.values()):
                new += "_"
            scope = scope._replace(variables={**scope.variables, variable: (new, over.items)})
            clauses.append(ast.comprehension(ast.Name(new), over.node, self._read(clause.ifs, scope).node, 0))
            lists.append(over.items)
        return _Read(ast.GeneratorExp(self._read(node.elt, scope).node, clauses), looped=lists[0])

    def _compared(self, left: _Read, op: ast.cmpop, right: _Read) -> ast.expr:
        """Drops text that the manual's input no longer takes, since a plan may not compare an input with that."""
        for value, other in ((left, right), (right, left)):
            allowed = set(map(fold, self.bound[value.input].texts if value.input else ()))
            texts = getattr(other.node, "elts", [other.node])
            if allowed and all(isinstance(text, ast.Constant) for text in texts):
                if not (kept := [text for text in texts if fold(str(text.value)) in allowed]):
                    return ast.Constant(isinstance(op, ast.NotEq | ast.NotIn))
                if len(kept) < len(texts):
                    return ast.Compare(left.node, [op], [ast.List(kept)])
        return ast.Compare(left.node, [op], [right.node])

    def _table(self, name: str, given: set[str], scope: _Scope) -> str:
        table = self.space.tables[name]
        written = [key.of or key.name for key in table.keys if key.name not in given]
        own = {text: self.text(text, scope.each) for text in written}
        for share_of in filter(None, (column.share_of for column in table.columns)):
            is_read_here = (share_of, scope.each) in self.space.checked
            own |= {share_of: self.text(share_of, scope.each)} if is_read_here else {}
        copies = self._copies.setdefault(name, [])
        fits = (at for at, copy in enumerate(copies) if all(copy.get(old, new) == new for old, new in own.items()))
        if (index := next(fits, len(copies))) == len(copies):
            copies.append({})
        copies[index] |= own
        return self._table_name(name, index)

    def _table_name(self, name: str, index: int) -> str:
        return f"{self.names[name]}__{index + 1}" if index else self.names[name]
