"""A made-up homeowners manual the size of a filed one, its policies, and its calculation for zen-engine and DuckDB."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine.plan.plans import Plan

PERILS = ("fire", "wind", "hail", "water", "theft", "liability", "quake", "other")
BASE_RATES = (310, 180, 95, 240, 60, 35, 48, 70)
CLAIM_KINDS = ("fire", "weather", "water", "theft")
CLAIMS = "sum(0.15 if c.kind != 'weather' else 0.05 for c in claims if c.years_ago < 3 and c.amount > 500)"


class Factor(NamedTuple):
    """One input's table: a row for each key, and a column for each peril."""

    of: str
    kind: str  # boolean, code, band or curve
    keys: Sequence[Any]  # a band's key is its lower edge
    rows: list[list[float]]


def factors() -> list[Factor]:
    chance = np.random.default_rng(8)
    shapes = [("boolean", [False, True])] * 12
    shapes += [("code", [f"{code:04}" for code in range(count)]) for count in (900, 60, 40, *range(3, 14))]
    shapes += [("band", list(range(0, 5 * count, 5))) for count in (4, 4, 5, 6, 6, 8, 10, 12, 16, 20)]
    shapes += [("curve", list(range(0, 50_000 * count, 50_000))) for count in (6, 10, 16, 30)]
    return [
        Factor(f"{kind}_{number}", kind, keys, chance.uniform(0.85, 1.16, (len(keys), len(PERILS))).round(3).tolist())
        for number, (kind, keys) in enumerate(shapes)
    ]


def plan() -> Plan:
    inputs, tables = [], []
    for one in factors():
        kind = {"boolean": "boolean", "code": "text"}.get(one.kind, "integer")
        inputs.append({"name": one.of, "type": kind, **({"default": "false"} if one.of == "boolean_0" else {})})
        cells, match = [str(key).lower() for key in one.keys], {"band": "range", "curve": "interpolate"}.get(one.kind)
        if one.kind == "band":
            cells = [f"[{low},{high})" for low, high in pairwise([*one.keys, "inf"])]
        columns = [{"name": peril, "numbers": [row[at] for row in one.rows]} for at, peril in enumerate(PERILS)]
        key = {"name": one.of, "type": kind, "match": match or "exact", "cells": cells}
        tables.append({"name": f"by_{one.of}", "keys": [key], "columns": columns})
    fields = {"kind": "text", "amount": "number", "years_ago": "integer"}
    inputs.append({"name": "claims", "type": "list", "fields": [{"name": n, "type": t} for n, t in fields.items()]})
    steps = {"surcharge": f"1 + {CLAIMS}"}
    for peril, base in zip(PERILS, BASE_RATES, strict=True):
        steps[peril] = f"round({base} * surcharge * {' * '.join(f'by_{one.of}.{peril}' for one in factors())}, 2)"
    steps["premium"] = f"max({' + '.join(PERILS)}, 250) + 25"
    parts = [{"name": name, "formula": formula} for name, formula in steps.items()]
    return Plan(format_version=1, name="homeowners", inputs=inputs, tables=tables, steps=parts, outputs=["premium"])


def policies(rows: int) -> pl.DataFrame:
    chance, columns = np.random.default_rng(9), {}
    for one in factors():
        if one.kind in ("boolean", "code"):
            columns[one.of] = pl.Series(one.keys).gather(chance.integers(len(one.keys), size=rows))
        else:
            columns[one.of] = pl.Series(chance.integers(one.keys[-1] + 5 * (one.kind == "band"), size=rows))
    columns["boolean_0"] = columns["boolean_0"].scatter(np.flatnonzero(chance.random(rows) < 2 / 3), None)  # a note
    starts = np.append(0, chance.poisson(0.6, rows).cumsum())
    claims = {
        "kind": pl.Series(CLAIM_KINDS).gather(chance.integers(len(CLAIM_KINDS), size=starts[-1])),
        "amount": chance.lognormal(7.5, 1.2, starts[-1]).round(2),
        "years_ago": chance.integers(6, size=starts[-1]),
    }
    return pl.DataFrame(columns).with_columns(
        claims=pl.Series(pa.LargeListArray.from_arrays(starts, pl.DataFrame(claims).to_struct().to_arrow()))
    )


def _search(x: str, edges: Sequence[Any], leaves: Sequence[str], choice: str) -> str:
    if len(leaves) == 1:
        return leaves[0]
    half = len(leaves) // 2
    sides = _search(x, edges[:half], leaves[:half], choice), _search(x, edges[half:], leaves[half:], choice)
    return choice.format(f"{x} < {int(edges[half])}", *sides)


def zen_quoter() -> Callable[[dict[str, Any]], float]:
    """One compiled expression, which finds each table's row once, by halving."""
    import zen

    rows = []
    for one in factors():
        leaves = list(map(str, one.rows))
        if one.kind == "curve":
            leaves = [
                f"[{', '.join(f'{a} + ({b} - {a}) * ({one.of} - {low}) / 50000' for a, b in zip(*ends, strict=True))}]"
                for low, ends in zip(one.keys, pairwise(one.rows), strict=False)
            ]
        x = f"number({one.of})" if one.kind == "code" else one.of
        boolean = f"({x} == true ? {leaves[-1]} : {leaves[0]})"
        rows.append(boolean if one.kind == "boolean" else _search(x, one.keys, leaves, "({} ? {} : {})"))
    recent = "filter(claims, #.years_ago < 3 and #.amount > 500)"
    surcharge = f"1 + sum(map({recent}, #.kind != 'weather' ? 0.15 : 0.05))"
    perils = (
        f"round({base} * #[0] * {' * '.join(f'#[{row + 1}][{at}]' for row in range(len(rows)))}, 2)"
        for at, base in enumerate(BASE_RATES)
    )
    formula = f"map([[{surcharge}, {', '.join(rows)}]], max([{' + '.join(perils)}, 250]) + 25)[0]"
    return zen.compile_expression(formula).evaluate


def duckdb_query(connection: Any) -> str:
    """Prices the table `book` in cents, in doubles: a product of 40 factors is never a tie."""
    joins, products = [], [[f"{base * 100}::DOUBLE"] for base in BASE_RATES]
    for one in factors():
        table, x = pl.DataFrame(one.rows, PERILS, orient="row"), f"book.{one.of}"
        table = table.with_columns(pl.all().diff().shift(-1).name.suffix("_rise"), key=pl.Series(one.keys))
        key = {"band": f"least({x} // 5, {len(one.keys) - 1})", "curve": f"{x} // 50000"}.get(one.kind, x)
        if one.kind != "boolean":
            connection.register("given", table if one.kind == "code" else table.drop("key").with_row_index("key"))
            connection.execute(f"CREATE TABLE by_{one.of} AS FROM given")
            joins.append(f"LEFT JOIN by_{one.of} ON by_{one.of}.key = {key}")
        for at, peril in enumerate(PERILS):
            factor = f"by_{one.of}.{peril}"
            if one.kind == "boolean":
                factor = f"CASE WHEN {x} THEN {one.rows[1][at]:e} ELSE {one.rows[0][at]:e} END"
            products[at].append(f"({factor} + {factor}_rise * ({x} % 50000) / 5e4)" if one.kind == "curve" else factor)
    recent = (
        "CASE WHEN c.kind != 'weather' THEN 15e-2 ELSE 5e-2 END FOR c IN claims IF c.years_ago < 3 AND c.amount > 500"
    )
    total = " + ".join(f"(surcharge * {' * '.join(product)})::BIGINT" for product in products)
    book = f"(SELECT *, 1 + coalesce(list_sum([{recent}]), 0) AS surcharge FROM book) AS book"
    return f"SELECT greatest({total}, 25000) + 2500 AS cents FROM {book} {' '.join(joins)}"
