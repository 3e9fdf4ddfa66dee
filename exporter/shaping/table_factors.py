"""A column of a manual's table that a price is multiplied by, as the loss ratio method reads and sets it."""

import ast
from decimal import Decimal

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.plans import unused_prefix
from exporter.errors import ExportError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Column, Step, Table
from rating_engine.plan.values import spell

FEWEST_PLACES = 4


class TableFactor:
    """`row_step` gives the row that a policy or item meets, or -1, in a plan that also has `row_table`."""

    def __init__(self, plan: Plan, table: Table, column: Column) -> None:
        self.plan, self.table, self.column = plan, table, column
        self.name = f"{table.name}.{column.name}"
        self.numbers = np.where(np.isin(np.arange(table.size), column.blanks), np.nan, column.numbers)
        self.labels = [" × ".join(cells) for cells in zip(*(key.cells for key in table.keys), strict=True)]
        self._formulas = {name: formula for name, formula in check_plan(plan).space.results.items() if formula}
        lookups = {
            (node.free, self._arguments(node))
            for formula in self._formulas.values()
            for node in formula.parts()
            if self._is_lookup(node)
        }
        if not table.keys or column.shares or any(key.layered or key.match == "interpolate" for key in table.keys):
            raise self._refusal("it has no rows of plain factors, since it has no key, or has points, layers or shares")
        if len(lookups) != 1:
            raise self._refusal(f"the plan looks it up in {len(lookups)} ways, so a row of data has no one level")
        if (self.numbers <= 0).any() or any(map(self._is_inverted, self._formulas.values())):
            raise self._refusal("it is a discount, surcharge or divisor, and not a factor above 0")
        ((items, arguments),) = lookups
        if any(item.variable for item in items):
            raise self._refusal("it is looked up inside a loop; give the lookup a step of its own, for each item")
        self.each = max((item.items for item in items), key=len, default="")
        rows = Column(name="row", numbers=tuple(map(float, range(table.size))), blanks=column.blanks)
        rows = rows if column.fallback is None else rows.replace(fallback="-1")
        self.row_table = table.replace(name=f"{unused_prefix(plan)}_rows", columns=(rows,))
        self.row_step = Step(name="row", formula=self.row_table.name + arguments, each=self.each)

    def rounded(self, numbers: Floats) -> Floats:
        """To the places that the column has, since a table's numbers are exact as they are written."""
        places = max(-int(Decimal(spell(number)).as_tuple().exponent) for number in self.column.numbers)
        return np.array([round(number, max(places, FEWEST_PLACES)) for number in numbers.tolist()])

    def with_numbers(self, numbers: Floats) -> Plan:
        new = self.column.replace(numbers=np.where(np.isnan(numbers), self.column.numbers, numbers).tolist())
        table = self.table.replace(columns=tuple(new if each is self.column else each for each in self.table.columns))
        return self.plan.replace(tables=tuple(table if each is self.table else each for each in self.plan.tables))

    def _refusal(self, cause: str) -> ExportError:
        return ExportError(f"{self.name} cannot be set by loss ratio: {cause}")

    def _is_lookup(self, node: Formula) -> bool:
        return node.op == "lookup" and tuple(node.value) == (self.table.name, self.column.name)

    def _arguments(self, lookup: Formula) -> str:
        assert lookup.syntax
        call = lookup.syntax.value if isinstance(lookup.syntax, ast.Attribute) else lookup.syntax
        return ast.unparse(call).removeprefix(self.table.name)

    def _reads(self, formula: Formula) -> bool:
        named = (self._formulas[node.value] for node in formula.parts() if node.op == "named")
        return any(map(self._is_lookup, formula.parts())) or any(map(self._reads, named))

    def _is_inverted(self, formula: Formula) -> bool:
        """Whether it is used as in `1 - discount`, `1 + surcharge` or `base / divisor`."""
        for node in formula.parts():
            if node.op in ("+", "-", "/") and len(node.args) == 2:
                left, right = map(self._reads, node.args)
                beside_one = any(arg.op == "literal" and arg.value in (1, 100) for arg in node.args)
                if (node.op == "/" and right and not left) or (node.op != "/" and beside_one and (left or right)):
                    return True
        return False
