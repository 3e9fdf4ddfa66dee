"""The variable that a term's axis reads, in its own units, with its levels or the places where it may bend."""

import ast
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np

from exporter.analysis.bases import is_curve, variable_of
from exporter.analysis.plans import constant_value
from exporter.analysis.ranges import known_range
from exporter.analysis.terms import PlacedTerm
from rating_engine.parity.cases import typical_values
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import NUMERIC, Formula
from rating_engine.plan.expressions.syntax import identifier, parse
from rating_engine.plan.expressions.units import RISING, Units, units_of
from rating_engine.plan.schema import Axis, Model, Polynomial, Step
from rating_engine.plan.values import READERS, spell

UNBOUNDED = (-math.inf, math.inf)
_ARITHMETIC = ("+", "-", "*", "/", "**", "abs", "min", "max", "exp", *RISING)
_COMPARISONS = {"==": "is", "!=": "is not", "<=": "up to", ">=": "from", "<": "under", ">": "over"}


@dataclass(frozen=True)
class Variable:
    """What a factor reads: either `levels`, or a number with `breaks` at which the factor may jump or bend."""

    name: str  # an expression, in the model's scope
    kind: Any
    levels: tuple[str, ...] = ()
    unseen: bool = False
    missing: str = ""  # the condition under which it is missing, if that has a factor
    breaks: tuple[float, ...] = ()
    curved: bool = False
    fitted: tuple[float, float] = UNBOUNDED
    limits: tuple[float, float] = UNBOUNDED
    typical: Any = None
    floored: bool = False  # a number that is rated by its whole part
    held: tuple[float, float] = UNBOUNDED  # outside this, a table holds flat a curve that went on
    pinned: bool = False  # the same for every policy, as a manual may make the year; its name is its value

    def joined(self, other: "Variable") -> "Variable":
        return replace(
            self,
            levels=tuple(dict.fromkeys((*self.levels, *other.levels))),
            unseen=self.unseen or other.unseen,
            missing=self.missing or other.missing,
            breaks=tuple(sorted({*self.breaks, *other.breaks})),
            curved=self.curved or other.curved,
            fitted=other.fitted if self.fitted == UNBOUNDED else self.fitted,
            limits=other.limits if self.limits == UNBOUNDED else self.limits,
        )


class Route(NamedTuple):
    """The way from an axis in to its variable, through changes of units, clips and a model's own steps."""

    units: Units
    clips: tuple[float, ...] = ()  # in the variable's units
    steps: tuple[Step, ...] = ()
    rises: bool = True  # otherwise no place on the axis tells the variable's value

    def at(self, places: Any) -> list[float]:
        """The variable's values at some places on the axis, without the noise of a logarithm or a division."""
        return [self.units.of_variable(x, 12 if self.units.changes else 17) for x in places] if self.rises else []

    def edge(self, place: float, side: int) -> float:
        """The variable's value at an edge, which belongs with what is above it (1) or below it (-1).

        A quantile is often a policy's own value. Where that cannot be written exactly, as 22 / 3 cannot, the edge is
        moved just past it, so that the policy stays on its side.
        """
        if not self.units.changes and self.units.variable.op == "input":
            return place
        if math.isclose(self.units.on_axis(0), place, rel_tol=1e-14):
            return 0.0
        value = self.units.of_variable(place, 17)
        if (short := float(f"{value:.9g}")) == float(f"{value:.13g}"):
            return short
        digits = Context(prec=12, rounding=ROUND_FLOOR if side > 0 else ROUND_CEILING)
        return float(digits.create_decimal(value - side * abs(value) * 1e-13))


def short_name(variable: Variable) -> str:
    if isinstance(tree := parse(variable.name), ast.Attribute):
        return tree.attr
    worded = re.sub("|".join(_COMPARISONS), lambda sign: _COMPARISONS[sign[0]], ast.unparse(tree))
    return identifier(identifier(worded)[:40].strip("_"))


def _route(analysis: Analysis, model: Model, axis: Axis) -> Route:
    formula = analysis.formula(axis.of, model.each)
    if axis.levels:
        return Route(Units(formula))
    route = _inwards(analysis, model, formula)
    leaves = list({leaf.text: leaf for leaf in _leaves(route.units.variable)}.values())
    if is_curve(axis) and len(leaves) == 1 and _is_plain(leaves[0]) and leaves[0] is not route.units.variable:
        return Route(Units(leaves[0]), (), route.steps, rises=False)
    return route


def _inwards(analysis: Analysis, model: Model, formula: Formula) -> Route:
    """A step that the manual's author named is a variable in its own right. One made for the model is seen through."""
    outer = units_of(formula)
    formula = outer.variable
    if formula.op == "named" and formula.text.startswith(f"{model.name}_"):
        step = analysis.space.definitions[formula.value]
        if isinstance(step, Step) and step.each == model.each:
            inner = _inwards(analysis, model, analysis.formula(step.formula, step.each))
            if _is_plain(inner.units.variable):
                return Route(outer.through(inner.units), inner.clips, (step, *inner.steps))
    varying = [arg for arg in formula.args if arg.op != "literal"]
    if formula.op in ("min", "max") and not formula.of_table and len(varying) == 1 and formula.type in NUMERIC:
        inner = _inwards(analysis, model, varying[0])
        if inner.units.variable.syntax:
            clips = inner.at(arg.value for arg in formula.args if arg.op == "literal")
            return Route(outer.through(inner.units), (*inner.clips, *clips), inner.steps)
    return Route(outer)


def _leaves(formula: Formula) -> list[Formula]:
    if formula.op in _ARITHMETIC and not formula.of_table:
        return [leaf for arg in formula.args for leaf in _leaves(arg)]
    return [] if formula.op == "literal" else [formula]


def _is_plain(formula: Formula) -> bool:
    return formula.type in NUMERIC and isinstance(formula.syntax, ast.Name | ast.Attribute)


def variable_read_by(placed: PlacedTerm, axis: Axis, typical: Mapping[str, Any]) -> tuple[Route, Variable]:
    analysis, each = placed.analysis, placed.model.each
    if not (formula := analysis.formula(axis.of, each)).inputs:
        value = constant_value(analysis, formula)
        name = f"date({spell(value)!r})" if formula.type == "date" else repr(value)
        return Route(Units(formula)), Variable(name, formula.type, (spell(value),), pinned=True)
    route = _route(analysis, placed.model, axis)
    formula = analysis.formula(name := route.units.variable.text, each)
    optional = analysis.optional_inputs(analysis.formula(axis.of, each)) if axis.missing == "coefficient" else ()
    missing = " or ".join(dict.fromkeys(f"missing({one.text})" for one in optional))
    declared = analysis.space.inputs[formula.value].input if formula.op == "input" else None
    usual = typical.get(name)
    if declared:
        usual = declared.reference or typical_values(analysis.plan).get(declared.label, usual)
    if axis.levels:
        allowed = {READERS[formula.type](value) for value in declared.values} if declared else set()
        levels = tuple(level for level in axis.levels.values if not allowed or READERS[formula.type](level) in allowed)
        unseen = axis.levels.unseen == "coefficient" and not (allowed and len(allowed) == len(levels))
        return route, Variable(name, formula.type, levels or axis.levels.values, unseen, missing, typical=usual)
    if formula.type == "boolean" or (declared and declared.values):
        levels = declared.values if declared and declared.values else ("false", "true")
        return route, Variable(name, formula.type, levels, False, missing, typical=usual)

    inner, line = variable_of(axis), Axis(of=f"({name})", polynomial=Polynomial(degree=1))
    fitted = known_range(placed, line, fitted=True)
    if not np.isfinite(fitted).all() and route.rises:
        low, high = route.at(inner.on_basis(known_range(placed, axis, fitted=True)))
        fitted = (low, high) if math.isfinite(low + high) else fitted
    if usual is None and inner.name in typical:
        usual = next(iter(route.at(inner.on_basis([typical[inner.name]]))), None)
    edges = [route.edge(place, side) for place, side in _edges(axis)] if route.rises else []
    # The end of a logarithm's or a root's domain is a break too, since what lies beyond is refused.
    breaks = [*edges, *route.at([*(axis.hinges.knots if axis.hinges else ()), -math.inf]), *route.clips]
    return route, Variable(
        name,
        formula.type,
        missing=missing,
        breaks=tuple(sorted(set(filter(math.isfinite, breaks)))),
        curved=is_curve(axis),
        fitted=fitted,
        limits=_column_range(analysis, formula) or known_range(placed, line, fitted=False),
        typical=usual,
    )


def _edges(axis: Axis) -> list[tuple[float, int]]:
    """Where a term may jump or end, and whether each place belongs with what is above it (1) or below it (-1)."""
    if bins := axis.bins:
        inner = 1 if bins.closed == "left" else -1
        sides = [-1 if bins.exclude_lowest else 1, *[inner] * (bins.size - 1), 1 if bins.exclude_highest else -1]
        return list(zip(bins.edges, sides, strict=True))
    if spline := axis.bspline:
        low, high = spline.domain
        repeats = Counter(knot for knot in spline.knots if low < knot < high)
        return [(low, 1), (high, -1), *((knot, 1) for knot, times in repeats.items() if times > spline.degree)]
    return []


def _column_range(analysis: Analysis, formula: Formula) -> tuple[float, float] | None:
    """All that a lookup can give, such as the densities of a table of territories."""
    if formula.op != "lookup":
        return None
    table = next(table for table in analysis.plan.tables if table.name == formula.value[0])
    column = next(column for column in table.columns if column.name == formula.value[1])
    if any("linear" in (key.below, key.above) for key in table.keys):
        return None
    numbers = [*np.delete(column.numbers, column.blanks), *([float(column.fallback)] if column.fallback else [])]
    return float(min(numbers)), float(max(numbers))
