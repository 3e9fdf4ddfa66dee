"""Turns a parsed expression into a Formula, by resolving its names and checking its types."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from rating_engine.plan.expressions import functions, lookups
from rating_engine.plan.expressions.formula import NUMERIC, Formula, Item, Loop, lists_to, type_name
from rating_engine.plan.expressions.namespace import (
    AlreadyReported,
    Namespace,
    NotYetChecked,
    per_item_error,
    suggestion,
)
from rating_engine.plan.expressions.syntax import OPERATORS, ExpressionError, parse
from rating_engine.plan.packed import distinct
from rating_engine.plan.schema import Key, Rule, Table
from rating_engine.plan.values import WILDCARD

MAX_TABLE_CHAIN = 16


class Items(NamedTuple):
    """Those items of a list that are within `holder`, or with `name` a field, step or model of each."""

    holder: Item
    path: str
    name: str = ""


@dataclass(frozen=True)
class Checker:
    space: Namespace
    each: str = ""
    variables: Mapping[str, Item] = field(default_factory=dict)

    def expression(self, text: str) -> Formula:
        key = (text, self.each)
        if key not in self.space.checked:
            self.space.checked[key] = Checker(self.space, self.each).check(parse(text))
        return self.space.checked[key]

    def check(self, node: ast.expr) -> Formula:
        formula = self._dispatch(node)
        formula.syntax = node
        self.space.count(formula)
        return formula

    def _dispatch(self, node: ast.expr) -> Formula:
        match node:
            case ast.Constant(value):
                return functions.literal(value)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
                return functions.literal(-value)
            case ast.Name() | ast.Attribute() | ast.Call():
                return self._value(node)
            case ast.UnaryOp(ast.Not(), operand):
                return Formula("not", "boolean", (self.check(operand).expect("boolean"),))
            case ast.UnaryOp(sign, operand):
                return functions.signed("negative" if isinstance(sign, ast.USub) else "positive", self.check(operand))
            case ast.BinOp(left, op, right):
                return functions.arithmetic(OPERATORS[type(op)], self.check(left), self.check(right))
            case ast.BoolOp(op, values):
                parts = tuple(self.check(value).expect("boolean") for value in values)
                return Formula("and" if isinstance(op, ast.And) else "or", "boolean", parts)
            case ast.Compare(first, ops, rest):
                sides = pairwise((first, *rest))
                parts = tuple(self._compare(op, *pair) for op, pair in zip(ops, sides, strict=True))
                return parts[0] if len(parts) == 1 else Formula("and", "boolean", parts)
            case ast.IfExp(test, body, otherwise):
                choices = (self.check(body), self.check(otherwise))
                return functions.choice(self.check(test).expect("boolean"), *choices)
            case ast.Tuple():
                raise ExpressionError("a comma is out of place; write numbers without one, as 1000")
        raise ExpressionError(f"{ast.unparse(node)} cannot stand here")

    def _value(self, node: ast.expr) -> Formula:
        found = self._resolve(node)
        if isinstance(found, Formula):
            return found
        text = ast.unparse(node)
        if isinstance(found, Item):
            raise ExpressionError(f"{text} is an item of {found.items}; name one of its fields, as {text}.field")
        if not found.name:
            raise ExpressionError(f"{text} is a list; use count({text}) or sum({text}.field)")
        if found.holder == Item(found.path.rpartition(".")[0]) and found.path in lists_to(self.each)[:-1]:
            return self._value_of(Item(found.path), found.name)  # `sites.value`, from one of the site's buildings
        raise per_item_error(found.name, found.path)

    def _resolve(self, node: ast.expr) -> Formula | Item | Items:
        """What a name, a call or a chain of names with dots stands for."""
        match node:
            case ast.Name(name):
                return self._name(name)
            case ast.Call(ast.Name(name)):
                return self._call(name, node)
            case ast.Attribute(owner, name) if self._is_table(owner):
                return self._lookup(owner, name)
            case ast.Attribute(ast.Name() | ast.Attribute() | ast.Call() as owner, name):
                found = self._holder(owner)
                if isinstance(found, Items) and not found.name:
                    deeper = f"{found.path}.{name}"
                    return found._replace(path=deeper) if deeper in self.space.lists else found._replace(name=name)
                if isinstance(found, Items):  # `vehicles.driver.age`
                    return found._replace(name=f"{found.name}.{name}")
                return self._member(found if isinstance(found, Item) else self._linked(found, owner), name)
        raise ExpressionError(f"{ast.unparse(node)} cannot stand here")

    def _holder(self, node: ast.expr) -> Formula | Item | Items:
        """Where a list is wanted, a plain field of the same name does not hide the policy's list."""
        is_list = isinstance(node, ast.Name) and node.id in self.space.lists and node.id not in self.variables
        if is_list and not self._leads_to_items(name := ast.unparse(node)):
            return Items(Item(), name)
        return self._resolve(node)

    def _leads_to_items(self, name: str) -> bool:
        """Whether the step's item, or one that holds it, has a list or a link of this name."""
        fields = filter(None, (self.space.inputs.get(f"{items}.{name}") for items in lists_to(self.each)))
        return any(at.input.fields or at.input.id_of for at in fields)

    def _is_table(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(ast.Name(name)):
                return name in self.space.tables
            case ast.Name(name):
                return name in self.space.tables and name not in self.variables and not self._leads_to_items(name)
        return False

    def _name(self, name: str) -> Formula | Item | Items:
        space = self.space
        if name in self.variables:
            return self.variables[name]
        for items in reversed(lists_to(self.each)):
            if f"{items}.{name}" in space.inputs:
                if name in space.inputs or name in space.definitions or name in space.tables:
                    raise ExpressionError(f"{name} is both a field of {items} and a name in the plan; rename one")
                return self._member(Item(items), name)
        if name in space.inputs:
            return self._member(Item(), name)
        if name in space.tables:
            return self._lookup(ast.Name(name), None)
        if name not in space.definitions:
            raise space.unknown(name, self.each)
        if (each := space.definitions[name].each) not in ("", *lists_to(self.each)):
            raise per_item_error(name, each)
        return self._named(name, Item(each))

    def _member(self, item: Item, name: str) -> Formula | Items:
        space, path = self.space, f"{item.items}.{name}".removeprefix(".")
        if path in space.lists:
            return Items(item, path)
        if path in space.inputs:
            return self._input(path, item)
        known = [part.name for part in space.definitions.values() if part.each == item.items]
        if name not in known:
            hint = suggestion(name, [*known, *(one.name for one in space.lists[item.items].fields)])
            cause = f"{name} is not a field of {item.items}, nor a step or model for each of them"
            raise ExpressionError(cause + hint, name)
        return self._named(name, item)

    def _value_of(self, item: Item, name: str) -> Formula:
        """A field, step or model of an item. With dots in it, the name goes on through links."""
        node: ast.expr = ast.Name("item")
        for step in name.split("."):
            node = ast.Attribute(node, step)
        return replace(self, variables={"item": item})._value(node)

    def _linked(self, value: Formula, node: ast.expr) -> Item:
        declared = self.space.inputs[value.value].input if value.op == "input" else None
        if not (declared and declared.id_of):
            text = ast.unparse(node)
            hint = "; to read another list's item through it, give it id_of" if declared else ""
            raise ExpressionError(f"{text} is not a table or a link{suggestion(text, self.space.tables) or hint}", text)
        if declared.id_of not in self.space.lists:
            raise AlreadyReported
        value.syntax = node
        return Item(declared.id_of, chosen_by=value)

    def _input(self, path: str, item: Item) -> Formula:
        kind = self.space.inputs[path].input.type
        texts = (path,) if kind == "text" else ()
        return Formula("input", kind, value=path, item=item, inputs=(path,), text_inputs=texts)

    def _named(self, name: str, item: Item) -> Formula:
        if isinstance(self.space.definitions[name], Rule):
            raise ExpressionError(f"{name} is a rule; to use its condition, make that a step")
        if name not in self.space.results:
            raise NotYetChecked(name)
        if (result := self.space.results[name]) is None:
            raise AlreadyReported
        return replace(result, op="named", args=(), value=name, item=item, loop=None, number=None)

    def _compare(self, op: ast.cmpop, left_node: ast.expr, right_node: ast.expr) -> Formula:
        left = self.check(left_node)
        if isinstance(op, ast.In | ast.NotIn):
            choices = [self.check(item) for item in getattr(right_node, "elts", ())]
            if not choices or any(choice.op != "literal" for choice in choices):
                raise ExpressionError('in takes a list of literals, as in region in ["North", "South"]')
            listed = functions.one_of("in", [left, *choices], ())
            self.space.match(left, ast.unparse(right_node), listed.text_values, literal=True)
            result = Formula("in", "boolean", (left,), tuple(choice.value for choice in choices))
            return result if isinstance(op, ast.In) else Formula("not", "boolean", (result,))
        right = self.check(right_node)
        result = functions.comparison(OPERATORS[type(op)], left, right)
        if left.text_inputs and right.text_inputs:
            if not left.op == right.op == "input":
                raise ExpressionError("text that comes from two inputs can only be compared directly, as a == b")
            self.space.compared |= dict.fromkeys([(left.value, right.value), (right.value, left.value)])
            same = Formula("same_text", "boolean", (left, right))
            return same if result.op == "==" else Formula("not", "boolean", (same,))
        for text, other in ((left, right), (right, left)):
            if text.text_inputs:
                self.space.match(text, other.text, other.text_values, other.op == "literal")
        return result

    def _call(self, name: str, node: ast.Call) -> Formula | Item:
        if name in self.space.tables and name not in functions.FUNCTIONS_OF_1:
            return self._lookup(node, None)
        if name not in functions.FUNCTIONS:
            hint = suggestion(name, [*functions.FUNCTIONS, *self.space.tables])
            raise ExpressionError(f"{name} is not a function or table{hint}", name)
        if name == "date" and len(node.args) + len(node.keywords) > 1:
            return functions.date_of(self._arguments(name, node, functions.DATE_PARTS))
        if name in functions.OF_OWN_ITEM:
            return self._of_own_item(name, self._arguments(name, node, functions.PARAMETERS[name]))
        if name in functions.PARAMETERS:
            return functions.call(name, self._arguments(name, node, functions.PARAMETERS[name]))
        if node.keywords or not node.args:
            raise ExpressionError(f"{name} takes values in order, without names")
        if name in ("min", "max") and (len(node.args) > 1 or not self._is_loop(node.args[0])):
            return functions.extreme(name, [self.check(arg) for arg in node.args])
        if len(node.args) > 1:
            raise ExpressionError(f"{name} takes one argument")
        if name == "found":
            table, keys = self._keys(node.args[0])
            return Formula("found", "boolean", keys, (table.name, ""))
        if name == "missing":
            return self._missing(node.args[0])
        result = self._loop(name, node.args[0])
        result.syntax = node
        return Item(result.value[1], chosen_by=result) if name in functions.CHOOSERS else result

    def _arguments(self, name: str, node: ast.Call, parameters: Sequence[str]) -> dict[str, Formula]:
        given = dict(zip(parameters, node.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in node.keywords if keyword.arg in parameters}
        if len(given) != len(node.args) + len(node.keywords):
            raise ExpressionError(f"expected {name}({', '.join(parameters)})")
        return {parameter: self.check(value) for parameter, value in given.items()}

    def _missing(self, node: ast.expr) -> Formula:
        value = self._holder(node) if isinstance(node, ast.Name | ast.Attribute) else self.check(node)
        if isinstance(value, Items) and not value.name and value.holder.items == value.path.rpartition(".")[0]:
            value = self._input(value.path, value.holder)
        elif not isinstance(value, Formula):
            value = self.check(node)
        if value.op != "input":
            raise ExpressionError("missing takes an input; for a table, use found")
        if self.space.inputs[value.value].input.required:
            raise ExpressionError(f"{value.value} can never be missing, because it is not declared optional")
        value.syntax = node
        return Formula("missing", "boolean", (value,))

    def _of_own_item(self, name: str, given: dict[str, Formula]) -> Formula:
        if not self.each:
            raise ExpressionError(f"{name} is worked out for each item of a list; put its step under each")
        if self.variables:
            raise ExpressionError(f"{name} cannot stand in a loop; make it a step for each item, and read that")
        return functions.of_own_item(name, given, Item(self.each), self.space.results)

    def _is_loop(self, node: ast.expr) -> bool:
        return isinstance(node, ast.GeneratorExp) or (
            isinstance(node, ast.Attribute) and isinstance(self._resolve(node), Items)
        )

    def _items(self, node: ast.expr) -> Items:
        if isinstance(node, ast.Name) and node.id not in {path.rpartition(".")[2] for path in self.space.lists}:
            raise ExpressionError(f"{node.id} is not a list input{suggestion(node.id, self.space.lists)}", node.id)
        if not isinstance(found := self._holder(node), Items):
            raise ExpressionError(f"{ast.unparse(node)} is not a list input")
        return found

    def _loop(self, function: str, node: ast.expr) -> Formula:
        of_items = function in ("count", "first")
        if isinstance(node, ast.GeneratorExp):
            return self._generator(function, node.elt, node.generators)
        found = (
            self._items(node) if isinstance(node, ast.Attribute if not of_items else ast.Name | ast.Attribute) else None
        )
        if not found or bool(found.name) == of_items:
            example = "drivers" if of_items else "drivers.points"
            raise ExpressionError(f"{function} takes one list, as in {function}({example})")
        item = Item(found.path, node)
        body = functions.literal(1) if of_items else self._value_of(item, found.name)
        body.syntax = node
        return functions.aggregate(function, Loop(item, found.holder), body, functions.literal(True))

    def _generator(self, function: str, body: ast.expr, clauses: Sequence[ast.comprehension]) -> Formula:
        clause, of_items = clauses[0], function in ("count", "first")
        if not isinstance(clause.target, ast.Name) or clause.is_async or (found := self._items(clause.iter)).name:
            raise ExpressionError(f"{function} takes one list, as in {function}(d.points for d in drivers)")
        name, item = clause.target.id, Item(found.path, clause)
        inner = replace(self, variables={**self.variables, name: item})
        tests = tuple(inner.check(test).expect("boolean") for test in clause.ifs)
        if len(clauses) > 1:
            if function not in ("sum", "count", "product", "any", "all"):
                raise ExpressionError(f"{function} takes one for; go to the inner list at once, as in sites.buildings")
            value, function = inner._generator(function, body, clauses[1:]), function.replace("count", "sum")
            value.syntax = body
        elif of_items and ast.unparse(body) != name:
            raise ExpressionError(f"{function} takes the items themselves: {function}({name} for {name} in ...)")
        else:
            value = functions.literal(1) if of_items else inner.check(body)
        condition = Formula("and", "boolean", tests) if tests else functions.literal(True)
        return functions.aggregate(function, Loop(item, found.holder), value, condition)

    def _lookup(self, node: ast.expr, name: str | None) -> Formula:
        table, keys = self._keys(node)
        columns = {column.name: column for column in table.columns}
        if not columns:
            raise AlreadyReported
        if name is None and len(columns) > 1:
            raise ExpressionError(f"table {table.name} has several columns; name one of {', '.join(columns)}")
        if name is not None and name not in columns:
            raise ExpressionError(f"table {table.name} has no column {name}; it has {', '.join(columns)}")
        column = columns[name] if name else table.columns[0]
        if column.texts:
            return lookups.text(table, column, keys)
        whole = self._own(table, column.share_of, f"{table.name}.{column.name}").numeric() if column.share_of else None
        at = ast.Attribute(node, name) if name else node
        result = lookups.number(table, column, keys, self.space.places(column), whole, at)
        result.of_table = True
        return result

    def _keys(self, node: ast.expr) -> tuple[Table, tuple[Formula, ...]]:
        name = ast.unparse(node.func if isinstance(node, ast.Call) else node)
        if name not in self.space.tables:
            raise ExpressionError(f"{name} is not a table{suggestion(name, self.space.tables)}", name)
        table = self.space.tables[name]
        given = self._arguments(name, node, [key.name for key in table.keys]) if isinstance(node, ast.Call) else {}
        return table, tuple(self._key(table, key, given.get(key.name)) for key in table.keys)

    def _key(self, table: Table, key: Key, given: Formula | None) -> Formula:
        place = f"key {key.name} of table {table.name}"
        value = given or self._own(table, key.of or key.name, place)
        if key.type == "integer" and value.type == "number" and value.places != 0:
            raise ExpressionError(f"{place} is a whole number, but {value.text} may have a fraction; floor or round it")
        if value.type != key.type and not (value.type in NUMERIC and key.type in NUMERIC):
            raise ExpressionError(f"{place} is {type_name(key.type)}, but {value.text} is {type_name(value.type)}")
        if key.match == "prefix":
            if value.op != "input":
                raise ExpressionError(f"{place} matches by prefix, so it must be a text input, not {value.text}")
            self.space.prefixed[value.value][place] = key.cells
        elif any(place not in self.space.matched[path] for path in value.text_inputs):
            self.space.match(value, place, distinct(key.cells, without=WILDCARD))
        return value

    def _own(self, table: Table, expression: str, place: str) -> Formula:
        """An expression of the table's own, which is read where the table is used."""
        chain = self.space.open_tables
        if table.name in chain:
            raise ExpressionError(f"table {table.name} is its own key; set 'of', or give the key at the call")
        if len(chain) >= MAX_TABLE_CHAIN:
            raise ExpressionError(f"more than {MAX_TABLE_CHAIN} tables feed one another; put a step between them")
        chain.append(table.name)
        try:
            return self.expression(expression)
        except ExpressionError as error:
            raise ExpressionError(f"{place}: {error}", error.unknown) from None
        finally:
            chain.pop()
