"""Turns a parsed expression into a Formula, by resolving its names and checking its types."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from rating_engine.plan import functions
from rating_engine.plan.expressions import OPERATORS, ExpressionError, parse
from rating_engine.plan.formula import NUMERIC, Formula, type_name
from rating_engine.plan.namespace import AlreadyReported, Namespace, NotYetChecked, per_item_error, suggestion
from rating_engine.plan.schema import Key, Rule, Table
from rating_engine.plan.values import WILDCARD

MAX_TABLE_CHAIN = 16


@dataclass(frozen=True)
class Checker:
    space: Namespace
    each: str = ""
    variable: str = ""  # the loop variable, inside a loop
    items: str = ""  # and its list

    def expression(self, text: str) -> Formula:
        key = (text, self.each)
        if key not in self.space.checked:
            self.space.checked[key] = Checker(self.space, self.each).check(parse(text))
        return self.space.checked[key]

    def check(self, node: ast.expr) -> Formula:
        formula = self._dispatch(node)
        formula.syntax = node
        return formula

    def _dispatch(self, node: ast.expr) -> Formula:
        match node:
            case ast.Constant(value):
                return functions.literal(value)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
                return functions.literal(-value)
            case ast.Name(name):
                return self._name(name)
            case ast.Attribute(ast.Name(owner), name) if owner == self.variable:
                return self._of_item(name)
            case ast.Attribute(ast.Name(owner), name) if owner in self.space.lists:
                raise per_item_error(name, owner)
            case ast.Attribute(table, column):
                return self._lookup(table, column)
            case ast.Call(ast.Name(name)):
                return self._call(name, node)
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
                result = functions.one_of("if", choices, (self.check(test).expect("boolean"), *choices))
                result.inputs = tuple(dict.fromkeys((*choices[0].inputs, *choices[1].inputs, *result.inputs)))
                return result
            case ast.Tuple():
                raise ExpressionError("a comma is out of place; write numbers without one, as 1000")
        raise ExpressionError(f"{ast.unparse(node)} cannot stand here")

    def _name(self, name: str) -> Formula:
        space, field = self.space, f"{self.each}.{name}"
        if name == self.variable:
            raise ExpressionError(f"{name} is an item of {self.items}; name one of its fields, as {name}.field")
        if field in space.inputs:
            if name in space.inputs or name in space.definitions or name in space.tables:
                raise ExpressionError(f"{name} is both a field of {self.each} and a name in the plan; rename one")
            return self._input(field, per_item=True)
        if name in space.lists:
            raise ExpressionError(f"{name} is a list; use count({name}) or sum({name}.field)")
        if name in space.inputs:
            return self._input(name)
        if name in space.tables:
            return self._lookup(ast.Name(name), None)
        if name not in space.definitions:
            raise space.unknown(name, self.each)
        each = space.definitions[name].each
        if each not in ("", self.each):
            raise per_item_error(name, each)
        return self._named(name, per_item=bool(each))

    def _of_item(self, name: str) -> Formula:
        if f"{self.items}.{name}" in self.space.inputs:
            return self._input(f"{self.items}.{name}", in_loop=True)
        known = [part.name for part in self.space.definitions.values() if part.each == self.items]
        if name not in known:
            hint = suggestion(name, [*known, *(field.name for field in self.space.lists[self.items].fields)])
            raise ExpressionError(
                f"{name} is not a field of {self.items}, nor a step or model for each of them{hint}", name
            )
        return self._named(name, in_loop=True)

    def _input(self, path: str, per_item: bool = False, in_loop: bool = False) -> Formula:
        kind = self.space.inputs[path].input.type
        if kind == "list" and "." in path:
            raise AlreadyReported
        texts = (path,) if kind == "text" else ()
        return Formula("input", kind, value=path, inputs=(path,), text_inputs=texts, per_item=per_item, in_loop=in_loop)

    def _named(self, name: str, per_item: bool = False, in_loop: bool = False) -> Formula:
        if isinstance(self.space.definitions[name], Rule):
            raise ExpressionError(f"{name} is a rule; to use its condition, make that a step")
        if name not in self.space.results:
            raise NotYetChecked(name)
        if (result := self.space.results[name]) is None:
            raise AlreadyReported
        return replace(result, op="named", args=(), value=name, per_item=per_item, in_loop=in_loop)

    def _compare(self, op: ast.cmpop, left_node: ast.expr, right_node: ast.expr) -> Formula:
        left = self.check(left_node)
        if isinstance(op, ast.In | ast.NotIn):
            choices = [self.check(item) for item in getattr(right_node, "elts", ())]
            if not choices or any(choice.op != "literal" for choice in choices):
                raise ExpressionError('in takes a list of literals, as in region in ["North", "South"]')
            listed = functions.one_of("in", [left, *choices], ())
            self.space.match(left, ast.unparse(right_node), listed.text_values)
            result = Formula("in", "boolean", (left,), tuple(choice.value for choice in choices))
            return result if isinstance(op, ast.In) else Formula("not", "boolean", (result,))
        right = self.check(right_node)
        result = functions.comparison(OPERATORS[type(op)], left, right)
        if left.text_inputs and right.text_inputs:
            if not left.op == right.op == "input":
                raise ExpressionError("text that comes from two inputs can only be compared directly, as a == b")
            same = Formula("same_text", "boolean", (left, right))
            return same if result.op == "==" else Formula("not", "boolean", (same,))
        self.space.match(left, right.text, right.text_values)
        self.space.match(right, left.text, left.text_values)
        return result

    def _call(self, name: str, node: ast.Call) -> Formula:
        if name not in functions.FUNCTIONS:
            if name not in self.space.tables:
                hint = suggestion(name, [*functions.FUNCTIONS, *self.space.tables])
                raise ExpressionError(f"{name} is not a function or table{hint}", name)
            return self._lookup(node, None)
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
        return self._missing(node.args[0]) if name == "missing" else self._loop(name, node.args[0])

    def _arguments(self, name: str, node: ast.Call, parameters: Sequence[str]) -> dict[str, Formula]:
        given = dict(zip(parameters, node.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in node.keywords if keyword.arg in parameters}
        if len(given) != len(node.args) + len(node.keywords):
            raise ExpressionError(f"expected {name}({', '.join(parameters)})")
        return {parameter: self.check(value) for parameter, value in given.items()}

    def _missing(self, node: ast.expr) -> Formula:
        is_list = isinstance(node, ast.Name) and node.id in self.space.lists
        value = self._input(ast.unparse(node)) if is_list else self.check(node)
        if value.op != "input":
            raise ExpressionError("missing takes an input; for a table, use found")
        if self.space.inputs[value.value].input.required:
            raise ExpressionError(f"{value.value} can never be missing, because it is not declared optional")
        return Formula("missing", "boolean", (value,))

    def _is_loop(self, node: ast.expr) -> bool:
        owner = node.value if isinstance(node, ast.Attribute) else None
        return isinstance(node, ast.GeneratorExp) or (isinstance(owner, ast.Name) and owner.id in self.space.lists)

    def _loop(self, function: str, node: ast.expr) -> Formula:
        body: ast.expr
        filters: list[ast.expr] = []
        match node:
            case ast.GeneratorExp(body, [ast.comprehension(ast.Name(variable), ast.Name(items), filters, 0)]):
                if function == "count" and ast.unparse(body) != variable:
                    raise ExpressionError(f"count takes the items themselves: count({variable} for {variable} in ...)")
            case ast.Attribute(ast.Name(items), name) if function != "count":
                variable, body = items, ast.Attribute(ast.Name(items), name)
            case ast.Name(items) if function == "count":
                variable = items
            case _:
                example = "drivers" if function == "count" else "drivers.points"
                raise ExpressionError(f"{function} takes one list, as in {function}({example})")
        if items not in self.space.lists:
            raise ExpressionError(f"{items} is not a list input{suggestion(items, self.space.lists)}", items)
        if self.variable:
            raise ExpressionError("one loop cannot hold another; make the inner one a step")
        inner = replace(self, variable=variable, items=items)
        tests = tuple(inner.check(test).expect("boolean") for test in filters)
        condition = Formula("and", "boolean", tests) if tests else functions.literal(True)
        value = functions.literal(1) if function == "count" else inner.check(body)
        result = functions.aggregate(function, items, value, condition)
        result.inputs = tuple(dict.fromkeys((*result.inputs, items)))
        if result.per_item:
            self.space.paired |= {items, self.each}
        return result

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
        value = (table.name, column.name)
        interpolated = any(key.match == "interpolate" for key in table.keys)
        if not column.texts:
            return Formula("lookup", "number", keys, value, places=None if interpolated else self.space.places(column))
        if interpolated:
            raise ExpressionError(f"{table.name}.{column.name} is text, which cannot be interpolated")
        blanks = set(column.blanks)
        texts = [text for row, text in enumerate(column.texts) if row not in blanks]
        fallback = () if column.fallback is None else (column.fallback,)
        return Formula("lookup", "text", keys, value, text_values=tuple(dict.fromkeys((*texts, *fallback))))

    def _keys(self, node: ast.expr) -> tuple[Table, tuple[Formula, ...]]:
        name = ast.unparse(node.func if isinstance(node, ast.Call) else node)
        if name not in self.space.tables:
            raise ExpressionError(f"{name} is not a table{suggestion(name, self.space.tables)}", name)
        table = self.space.tables[name]
        given = self._arguments(name, node, [key.name for key in table.keys]) if isinstance(node, ast.Call) else {}
        return table, tuple(self._key(table, key, given.get(key.name)) for key in table.keys)

    def _key(self, table: Table, key: Key, given: Formula | None) -> Formula:
        place = f"key {key.name} of table {table.name}"
        value = given or self._own_key(table, key, place)
        if key.type == "integer" and value.type == "number" and value.places != 0:
            raise ExpressionError(f"{place} is a whole number, but {value.text} may have a fraction; floor or round it")
        if value.type != key.type and not (value.type in NUMERIC and key.type in NUMERIC):
            raise ExpressionError(f"{place} is {type_name(key.type)}, but {value.text} is {type_name(value.type)}")
        if key.match == "prefix":
            if value.op != "input":
                raise ExpressionError(f"{place} matches by prefix, so it must be a text input, not {value.text}")
            self.space.prefixed[value.value][place] = key.cells
        elif any(place not in self.space.matched[path] for path in value.text_inputs):
            self.space.match(value, place, [cell for cell in dict.fromkeys(key.cells) if cell != WILDCARD])
        return value

    def _own_key(self, table: Table, key: Key, place: str) -> Formula:
        chain = self.space.open_tables
        if table.name in chain:
            raise ExpressionError(f"table {table.name} is its own key; set 'of', or give the key at the call")
        if len(chain) >= MAX_TABLE_CHAIN:
            raise ExpressionError(f"more than {MAX_TABLE_CHAIN} tables feed one another; put a step between them")
        chain.append(table.name)
        try:
            return self.expression(key.of or key.name)
        except ExpressionError as error:
            raise ExpressionError(f"{place}: {error}", error.unknown) from None
        finally:
            chain.pop()
