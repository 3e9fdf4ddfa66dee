"""Which base rates moved between two plans: intercepts, and factors that were scaled as a whole."""

import ast
import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exporter.analysis.plans import main_models, parts_by_name
from exporter.review.impact.drivers import sets_level
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Column, Model, Step, Table
from rating_engine.plan.values import spell

ROUNDED = 0.01  # by how much the rounding of a filed table may move one row's ratio
LEAST_MOVE = 0.0005  # of an intercept: less is what rounding alone does
TO_NOTHING = 40  # taken off an intercept


class Move(NamedTuple):
    name: str
    change: float


class Rescaled(NamedTuple):
    """A part's moves, with the new part as it would be without them, and with those rates at nothing."""

    moves: list[Move]
    undone: Model | Step | Table
    zeroed: Model | Step | Table


def rescaled_parts(old: Plan, new: Plan, unlimited: Plan, output: str) -> list[Rescaled]:
    """`unlimited` is the new plan without its caps and minimums, which are no base rates even if they were scaled."""
    analysis, olds, lifted = check_plan(unlimited), parts_by_name(old), parts_by_name(unlimited)
    needed, main = analysis.parts_behind(output), main_models(new)
    results = [formula for name, formula in analysis.space.results.items() if formula and name in needed]
    pieces = [piece for formula in results for piece in formula.parts()]
    multiplied = [arg for piece in pieces if piece.op == "*" for arg in piece.args]
    multiplied += [analysis.space.results[arg.value] or arg for arg in multiplied if arg.op == "named"]
    multiplied += [rate for arg in multiplied for rate in _summed_rates(arg) or ()]
    named_so = (piece for piece in pieces if piece.op in ("lookup", "named") and "base" in str(piece.value).lower())
    factors = {piece.value for piece in (*multiplied, *named_so) if piece.op in ("lookup", "named")}
    found = []
    for name, part in parts_by_name(new).items():
        match olds.get(name), part, lifted[name]:
            case Model(link="log") as was, Model(link="log") as now, _ if now in main and _has_same_base(was, now):
                change = math.expm1(min(now.intercept - was.intercept, TO_NOTHING))
                moves = [Move(f"base rate of {name}", change)] if abs(change) > LEAST_MOVE else []
                intercepts = was.intercept, now.intercept - TO_NOTHING
                found.append(Rescaled(moves, *(now.replace(intercept=value) for value in intercepts)))
            case Table() as was, Table() as now, _ if was.keys == now.keys:
                found.append(_table(was, now, factors))
            case Step() as was, Step() as now, Step() as free if was.formula != now.formula:
                found.append(_step(was, now, free, name in factors))
    return [each for each in found if each.moves and each.undone.name in needed]


def _summed_rates(formula: Formula) -> list[Formula] | None:
    """The lookups in a sum of nothing else, such as the rates of the perils that are covered."""
    if formula.op == "lookup" or (formula.op == "literal" and formula.value == 0):
        return [formula]
    if formula.op not in ("+", "if"):
        return None
    parts = [_summed_rates(arg) for arg in formula.args[formula.op == "if" :]]
    return None if None in parts else [rate for part in parts for rate in part or ()]


def _has_same_base(old: Model, new: Model) -> bool:
    """Whether the two intercepts are the rates of one base risk, and so can be compared."""
    curves = [{(term.axes, term.coefficients) for term in model.terms if sets_level(term)} for model in (old, new)]
    return curves[0] == curves[1] and old.feature_terms == new.feature_terms


def _table(old: Table, new: Table, factors: set[object]) -> Rescaled:
    moves, undone, zeroed = [], list(new.columns), list(new.columns)
    for index, column in enumerate(new.columns):
        was = next((each for each in old.columns if each.name == column.name), None)
        if was and (new.name, column.name) in factors and (change := _common_change(was, column)):
            moves.append(Move(f"table {new.name}" + f".{column.name}" * (len(new.columns) > 1), change))
            undone[index] = was
            zeroed[index] = column.replace(numbers=[0.0] * column.size, fallback=column.fallback and "0")
    changes = [move.change for move in moves]
    if len(moves) == len(new.columns) > 1 and np.ptp(changes) <= ROUNDED * abs(changes[0]):
        moves = [Move(f"table {new.name}", float(np.median(changes)))]
    return Rescaled(moves, new.replace(columns=undone), new.replace(columns=zeroed))


def _common_change(old: Column, new: Column) -> float:
    """The change that every row has had, or else 0."""
    before, after = np.array(old.numbers), np.array(new.numbers)
    if before.shape != after.shape or not before.any() or ((before == 0) != (after == 0)).any():
        return 0.0
    ratios = after[before != 0] / before[before != 0]
    common = float(np.median(ratios))
    return common - 1 if common > 0 and abs(ratios / common - 1).max() <= min(ROUNDED, abs(common - 1) / 4) else 0.0


def _step(old: Step, new: Step, unlimited: Step, is_factor: bool) -> Rescaled:
    """In a formula that differs only in its numbers: those that multiply, or that are the whole of a factor."""
    was, undone, zeroed = (copy.deepcopy(parse(step.formula)) for step in (old, new, new))
    moves, free = [], {number.value for number in _factors(parse(unlimited.formula), is_factor)}
    if [type(node) for node in ast.walk(was)] == [type(node) for node in ast.walk(undone)]:
        for before, after, zero in zip(*(_factors(tree, is_factor) for tree in (was, undone, zeroed)), strict=True):
            first, second = (float(str(number.value)) for number in (before, after))
            if first and second and first != second and after.value in free:
                moves.append(Move(f"factor in {new.name} ({spell(first)} to {spell(second)})", second / first - 1))
                after.value, zero.value = before.value, 0
    return Rescaled(moves, *(new.replace(formula=ast.unparse(tree)) for tree in (undone, zeroed)))


def _factors(tree: ast.expr, is_factor: bool) -> Iterator[ast.Constant]:
    products = (node for node in ast.walk(tree) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult))
    for node in (*[tree] * is_factor, *(side for product in products for side in (product.left, product.right))):
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float) and not isinstance(node.value, bool):
            yield node
