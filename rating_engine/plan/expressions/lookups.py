"""What a lookup in a table gives: a cell, a share of some amount, or the sum over layers of a rate."""

import ast
import math
from functools import reduce
from itertools import pairwise

from rating_engine.plan.expressions import functions
from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.expressions.namespace import AlreadyReported
from rating_engine.plan.expressions.syntax import ExpressionError
from rating_engine.plan.limits import MAX_LAYERS
from rating_engine.plan.schema import Column, Key, Table
from rating_engine.plan.values import Interval

Keys = tuple[Formula, ...]


def _is_interpolated(table: Table) -> bool:
    return any(key.match == "interpolate" for key in table.keys)


def text(table: Table, column: Column, keys: Keys) -> Formula:
    if _is_interpolated(table) or any(key.layered for key in table.keys):
        how = "interpolated" if _is_interpolated(table) else "layered"
        raise ExpressionError(f"{table.name}.{column.name} is text, which cannot be {how}")
    blanks = set(column.blanks)
    texts = [cell for row, cell in enumerate(column.texts) if row not in blanks]
    texts += [] if column.fallback is None else [column.fallback]
    return Formula("lookup", "text", keys, (table.name, column.name), text_values=tuple(dict.fromkeys(texts)))


def number(
    table: Table, column: Column, keys: Keys, places: int | None, whole: Formula | None, at: ast.expr
) -> Formula:
    """`whole` is what the column's shares are shares of."""

    def cell(keys: Keys) -> Formula:
        known = None if _is_interpolated(table) else places
        return Formula("lookup", "number", keys, (table.name, column.name), at, places=known)

    if whole:
        is_share = Formula("is_share", "boolean", keys, (table.name, column.name), at)
        return _at(functions.arithmetic("*", cell(keys), functions.choice(is_share, whole, functions.literal(1))), at)
    for index, key in enumerate(table.keys):
        if key.layered:
            x, parts = keys[index], list[Formula]()
            for low, high in pairwise([*layer_edges(key), math.inf]):
                top = x if high == math.inf else _at(functions.extreme("min", [x, functions.literal(high)]), x.syntax)
                # A fallback is a rate too, and must not be charged on less than nothing.
                filled = top if parts else _at(functions.extreme("max", [top, functions.literal(low)]), x.syntax)
                inside = _at(functions.arithmetic("-", filled, functions.literal(low)), at)
                part = _at(functions.arithmetic("*", cell((*keys[:index], top, *keys[index + 1 :])), inside), at)
                reached = _at(functions.comparison(">", x, functions.literal(low)), at)
                parts.append(functions.choice(reached, part, functions.literal(0)) if parts else part)
            return reduce(lambda a, b: _at(functions.arithmetic("+", a, b), at), parts)
    return cell(keys)


def layer_edges(key: Key) -> list[float]:
    try:
        edges = sorted({end for cell in set(key.cells) for end in Interval.read(cell, "number")[:2]} - {math.inf})
    except (ValueError, IndexError):
        raise AlreadyReported from None
    if not edges or len(edges) > MAX_LAYERS or edges[0] == -math.inf:
        raise AlreadyReported
    return edges


def _at(formula: Formula, syntax: ast.expr | None) -> Formula:
    formula.syntax = syntax
    return formula
