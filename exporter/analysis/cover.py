"""Which policies have the cover that a model prices: those whose premium is worked out from the model.

The answer is a condition read from the plan's formulas, so that a book needs only the columns that decide it.
"""

import ast
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import reduce

from exporter.analysis.items import WORKING
from exporter.analysis.plans import unused_prefix
from exporter.analysis.values import ValueReader
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import Formula, lists_to
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.schema import Column, Step, Table

ALWAYS, NEVER = "True", "False"


def cover_reader(analysis: Analysis, name: str) -> ValueReader | None:
    """Reads whether a model or step counts towards the price, for each policy or item; None if it always does."""
    plan, own = analysis.plan, analysis.space.definitions[name].each
    users = {each: needed for each in plan.output_names if name in (needed := analysis.parts_behind(each) - {each})}
    final = (
        ["premium"] if "premium" in users else [each for each in users if not any(each in n for n in users.values())]
    )
    conditions = _Conditions(analysis, name)
    condition = _either(
        f"any({each}.{used})" if each and not own and used != ALWAYS else used
        for used, each in ((conditions.used[output], analysis.space.definitions[output].each) for output in final)
        if used != NEVER
    )
    if condition in (ALWAYS, NEVER):  # a model that no price uses is reviewed on every row
        return None
    plan = plan.replace(steps=(*plan.steps, *conditions.steps), tables=(*plan.tables, *conditions.tables.values()))
    return ValueReader(plan, [Step(name="cover", formula=condition, each=own)])


def _either(conditions: Iterable[str]) -> str:
    kept = list(dict.fromkeys(each for each in conditions if each != NEVER))
    return ALWAYS if ALWAYS in kept else f"({' or '.join(kept)})" if len(kept) > 1 else kept[0] if kept else NEVER


def _both(first: str, second: str) -> str:
    if NEVER in (first, second):
        return NEVER
    return second if first == ALWAYS else first if second == ALWAYS else f"({first} and {second})"


def _rewritten(tree: ast.expr, spelled: Callable[[ast.AST], str | None]) -> str:
    """The expression, with new text for each node that is given one."""

    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return parse(text) if (text := spelled(node)) else self.generic_visit(node)

    return ast.unparse(Rewriter().visit(deepcopy(tree)))


def _first_layer(formula: Formula) -> Formula | None:
    """If this is the sum over a table's layers, the lookup of the first. Its parts have no text of their own."""
    if not formula.of_table or formula.op not in ("+", "*"):
        return None
    while formula.op == "+":
        formula = formula.args[0]
    return formula.args[0] if formula.args[1].op == "-" else None


class _Conditions:
    """For each model and step in the order of working: when it uses the target, and whether it can be zero.

    If the target is per item, so is every condition: it says whether that one item's result is used.
    """

    def __init__(self, analysis: Analysis, target: str) -> None:
        self.space, prefix = analysis.space, unused_prefix(analysis.plan)
        self._prefix = prefix
        self._each = self.space.definitions[target].each
        self._lists = lists_to(self._each)
        self._scope = ""  # the list of the model or step at hand
        self.tables: dict[tuple[str, str], Table] = {}  # for a column with shares, one that says which rows they are
        self.used: dict[str, str] = {}
        self.may_be_zero: set[str] = set()
        self.steps: list[Step] = []
        for name, formula in self.space.results.items():
            assert formula
            self._scope = self.space.definitions[name].each
            self.used[name] = ALWAYS if name == target else self._uses(formula)
            if self._each and self._scope not in ("", *self._lists) and self.used[name] != NEVER:
                self.used[name] = ALWAYS  # an item of another list may use any item of this one
            if self.used[name] not in (ALWAYS, NEVER):
                text = self._for_own_item(self.used[name]) if self._each else self.used[name]
                self.steps.append(
                    Step(name=prefix + name, formula=text, each=self._each or self._scope, description=WORKING)
                )
                self.used[name] = prefix + name
            if self._not_zero(formula) != ALWAYS:
                self.may_be_zero.add(name)

    def _uses(self, formula: Formula) -> str:
        """What chooses the item that a value is read from counts too."""
        choosers = formula.held[len(formula.args) :]
        return _either([*map(self._uses, choosers), self._uses_directly(_first_layer(formula) or formula)])

    def _uses_directly(self, formula: Formula) -> str:
        if formula.op == "named":
            used = self.used[formula.value]
            if isinstance(formula.syntax, ast.Attribute) and not self._each and used not in (ALWAYS, NEVER):
                return f"{ast.unparse(formula.syntax.value)}.{used}"
            return used
        used_by = [self._uses(arg) for arg in formula.args]
        match formula.op, used_by:
            case "if", [test, then, otherwise]:
                return _either([test, self._choice(formula.args[0], then, otherwise)])
            case "*" | "min", [left, _] if NEVER in used_by:
                return _both(_either(used_by), self._not_zero(formula.args[left != NEVER]))
            case "over", _ if (inner := _either(used_by)) != NEVER:
                assert formula.loop
                clause = formula.loop.item.variable
                if (items := formula.loop.item.items) in self._lists[len(lists_to(self._scope)) :]:
                    return self._without_loop(inner, clause, items)
                if not isinstance(clause, ast.comprehension):
                    return inner if inner == ALWAYS else f"any({inner})"
                return inner if inner == ALWAYS and not clause.ifs else f"any({inner}{ast.unparse(clause)})"
        return _either(used_by)

    def _without_loop(self, condition: str, clause: ast.AST | None, items: str) -> str:
        """A loop's condition for one item, whose variable gets a name that `_for_own_item` knows."""
        if not isinstance(clause, ast.comprehension):
            return condition
        tree = parse(reduce(_both, [*(f"({ast.unparse(test)})" for test in clause.ifs), condition]))
        variable, own = ast.unparse(clause.target), f"{self._prefix}{self._lists.index(items)}"
        return f"({_rewritten(tree, lambda node: own if ast.unparse(node) == variable else None)})"

    def _for_own_item(self, condition: str) -> str:
        """A condition from a step of the policy or of an outer item, as a step of the target's item would say it."""
        variables = {f"{self._prefix}{depth}": items for depth, items in enumerate(self._lists)}

        def spelled(node: ast.AST) -> str | None:
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) in variables:
                items, name = variables[ast.unparse(node.value)], node.attr
            elif isinstance(node, ast.Name):
                items, name = self._scope, node.id
            else:
                return None
            inner = self._lists[len(lists_to(items)) :]
            is_hidden = items and any(f"{each}.{name}" in self.space.inputs for each in inner)
            return f"{items.rpartition('.')[2]}.{name}" if is_hidden else name

        return _rewritten(parse(condition), spelled)

    def _choice(self, test: Formula, then: str, otherwise: str) -> str:
        if then == otherwise:
            return then
        return f"({then} if ({self._is_share(test) if test.op == 'is_share' else test.text}) else {otherwise})"

    def _is_share(self, test: Formula) -> str:
        """No formula can ask whether a cell is a share, so a table with the same keys is made to say so."""
        if test.value not in self.tables:
            table = self.space.tables[test.value[0]]
            shares = set(next(column.shares for column in table.columns if column.name == test.value[1]))
            flags = Column(name="share", numbers=tuple(float(row in shares) for row in range(table.size)), fallback="0")
            self.tables[test.value] = table.replace(name=f"{self._prefix}_{len(self.tables)}_shares", columns=(flags,))
        assert test.syntax
        lookup = test.syntax.value if isinstance(test.syntax, ast.Attribute) else test.syntax
        return f"{self.tables[test.value].name}{ast.unparse(lookup).removeprefix(test.value[0])} == 1"

    def _not_zero(self, formula: Formula) -> str:
        """When a factor is not the zero that switches a cover off: a flag, a limit of 0, or a table's 0."""
        args = formula.args
        match formula.op:
            case "literal":
                return ALWAYS if formula.value else NEVER
            case _ if formula.type not in ("number", "integer"):
                return f"({formula.text})" if formula.type == "boolean" else ALWAYS
            case _ if layer := _first_layer(formula):
                keys = zip(self.space.tables[layer.value[0]].keys, layer.args, strict=True)
                factors = (layer, *(amount for key, amount in keys if key.layered))
                possible = any(self._not_zero(factor) != ALWAYS for factor in factors)
            case "if":
                return self._choice(args[0], self._not_zero(args[1]), self._not_zero(args[2]))
            case "*":
                return _both(*map(self._not_zero, args))
            case "/" | "round":
                return self._not_zero(args[0])
            case "input":
                source = self.space.inputs[formula.value].input
                possible = 0 in map(float, source.values) if source.values else (source.min or 0) <= 0
            case "lookup":
                column = next(c for c in self.space.tables[formula.value[0]].columns if c.name == formula.value[1])
                possible = column.numbers.count(0) > sum(column.numbers[row] == 0 for row in column.blanks)
                possible |= float(column.fallback or 1) == 0
            case "named":
                possible = formula.value in self.may_be_zero
            case "-":
                possible = args[1].type in ("boolean", "integer") and args[0].op == "literal" and args[0].value == 1
            case "+" | "max":
                possible = ALWAYS not in map(self._not_zero, args)
            case "min" | "over" | "allocate":
                possible = any(self._not_zero(arg) != ALWAYS for arg in args)
            case _:
                possible = False
        return f"(({formula.text}) != 0)" if possible and formula.syntax else ALWAYS
