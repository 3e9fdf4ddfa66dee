"""The rate plan benchmark's calculation, written for zen-engine and DuckDB. Neither checks its input."""

import json
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl
import zen

from rating_engine.plan.plans import Plan
from rating_engine.plan.values import Interval

FEW = 6  # keys up to this many are quicker in DuckDB as conditions than as a join


class Lookup(NamedTuple):
    """A term's relativities or a table's factors, by the levels of an input or between the inner edges of its bands."""

    name: str
    of: str
    levels: Sequence[Any]
    edges: Sequence[float]
    factors: Sequence[float]

    def conditions(self, x: str, spell: Callable[[float], str], choice: str) -> str:
        """A balanced tree over bands, or a chain over levels. `choice` is the language's if-then-else."""

        def tree(first: int, stop: int) -> str:
            if stop - first == 1:
                return spell(self.factors[first])
            middle = first + 1 if self.levels else (first + stop) // 2
            test = f"{x} == {self.levels[first]!r}" if self.levels else f"{x} < {self.edges[middle - 1]!r}"
            return choice.format(test, tree(first, middle), tree(middle, stop))

        return tree(0, len(self.factors))


def lookups(plan: Plan) -> tuple[float, list[Lookup], dict[str, Lookup]]:
    """The product of the models' base rates, their terms, and the tables. No peer has to work out an exponential."""
    terms = []
    for term in (term for model in plan.models for term in model.terms):
        axis, relativities = term.axes[0], [math.exp(effect) for effect in term.coefficients]
        levels, edges = (axis.levels.values, ()) if axis.levels else ((), axis.bins.edges[1:-1])
        terms.append(Lookup(f"{axis.of}_relativity", axis.of, levels, edges, relativities))
    tables = {}
    for table in plan.tables:
        [key] = table.keys
        levels = [int(cell) if key.type == "integer" else cell for cell in key.cells if key.match == "exact"]
        edges = [] if levels else [int(Interval.read(cell, key.type).low) for cell in key.cells[1:]]
        tables[table.name] = Lookup(table.name, key.name, levels, edges, table.columns[0].numbers)
    return math.exp(sum(model.intercept for model in plan.models)), terms, tables


def _zen_formula(plan: Plan, factor: Callable[[Lookup], str]) -> str:
    """One nested expression, which is quicker than a field for each step."""
    base, terms, tables = lookups(plan)
    amount = f"round({base!r} * {' * '.join(map(factor, terms))}, 2)"
    for name in ("territory", "deductible_factor", "points_factor", "no_claims_factor"):
        amount = f"round({amount} * {factor(tables[name])}, 2)"
    amount = f"round(max([round({amount} * 1.35, 2), 150]) * cover_days / 365, 2)"
    return f"round({amount} * (1 + {factor(tables['tax_rate'])}), 2) + 25"


def _zen_inline(lookup: Lookup) -> str:
    if len(lookup.levels) > FEW:
        return f"({json.dumps(dict(zip(lookup.levels, lookup.factors, strict=True)))})[{lookup.of}]"
    return lookup.conditions(lookup.of, repr, "({} ? {} : {})")


def zen_forms(plan: Plan) -> dict[str, Callable[[dict[str, Any]], float]]:
    """Ways to price one policy. The benchmark compares with the fastest."""
    long: list[Lookup] = []

    def tabled(lookup: Lookup) -> str:
        if len(lookup.levels) <= 100:
            return _zen_inline(lookup)
        long.append(lookup)
        return lookup.name

    formula = _zen_formula(plan, tabled)
    contents = [
        ("inputNode", {}),
        *(("decisionTableNode", _zen_table(lookup)) for lookup in long),
        ("expressionNode", {"expressions": [{"id": "premium", "key": "premium", "value": formula}]}),
        ("outputNode", {}),
    ]
    nodes = [{"id": str(n), "name": str(n), "type": kind, "content": body} for n, (kind, body) in enumerate(contents)]
    edges = [{"id": one["id"], "sourceId": one["id"], "targetId": two["id"]} for one, two in pairwise(nodes)]
    decision = zen.ZenEngine().create_decision(json.dumps({"nodes": nodes, "edges": edges}))
    return {
        "zen-engine, decision graph": lambda policy: decision.evaluate(policy)["result"]["premium"],
        "zen-engine, one compiled expression": zen.compile_expression(_zen_formula(plan, _zen_inline)).evaluate,
    }


def _zen_table(lookup: Lookup) -> dict[str, Any]:
    rows = zip(lookup.levels, lookup.factors, strict=True)
    return {
        "hitPolicy": "first",
        "passThrough": True,
        "inputs": [{"id": "key", "name": "key", "field": lookup.of}],
        "outputs": [{"id": "factor", "name": "factor", "field": lookup.name}],
        "rules": [{"_id": level, "key": json.dumps(level), "factor": repr(factor)} for level, factor in rows],
    }


def duckdb_query(connection: Any, plan: Plan, keep: str = "") -> str:
    """Prices the table `book` in whole cents and thousandths, since `round` on doubles gets ties wrong."""
    base, terms, tables = lookups(plan)
    by_input: dict[str, dict[str, Sequence[Any]]] = {}  # one join serves every lookup on the same input

    def factor(lookup: Lookup) -> str:
        exact = lookup.name in tables
        convert = (lambda value: round(value * 1000)) if exact else float
        if len(lookup.levels) <= FEW:
            spell = (lambda value: str(convert(value))) if exact else "{:.17e}".format
            return lookup.conditions(f"book.{lookup.of}", spell, "CASE WHEN {} THEN {} ELSE {} END")
        by_input.setdefault(lookup.of, {"level": lookup.levels})[lookup.name] = list(map(convert, lookup.factors))
        return lookup.name

    cents = f"({base * 100:.17e} * {' * '.join(map(factor, terms))})::BIGINT"
    for name in ("territory", "deductible_factor", "points_factor", "no_claims_factor"):
        cents = f"(({cents} * {factor(tables[name])} + 500) // 1000)"
    cents = f"((greatest(({cents} * 135 + 50) // 100, 15000) * cover_days + 182) // 365)"
    cents = f"({cents} * (1000 + {factor(tables['tax_rate'])}) + 500) // 1000 + 2500"
    for name, columns in by_input.items():
        connection.register("given", pl.DataFrame(columns))
        connection.execute(f"CREATE OR REPLACE TABLE by_{name} AS FROM given")
    joins = " ".join(f"LEFT JOIN by_{name} ON by_{name}.level = book.{name}" for name in by_input)
    return f"SELECT {f'{keep}, ' if keep else ''}{cents} AS cents FROM book {joins}"
