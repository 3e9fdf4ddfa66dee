"""The variable behind an axis such as `log(annual_mileage / 1000)`, so that a table can be in its own units."""

import ast
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from exporter.analysis.bases import INVERSES, is_curve
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import NUMERIC, Formula
from rating_engine.plan.schema import Axis, Model, Step

Inverse = Callable[[Any], Any]
_ARITHMETIC = ("+", "-", "*", "/", "**", "abs", "min", "max", "exp", *filter(None, INVERSES))


class Unit(NamedTuple):
    """`inverses` lead from the axis back to the variable. There are None if the axis does not rise with it."""

    name: str
    inverses: tuple[Inverse, ...] | None = ()
    kinks: tuple[float, ...] = ()  # the variable's values at which it is clipped
    steps: tuple[Step, ...] = ()  # that lie between the two

    def at(self, places: Any) -> list[float]:
        """The variable's values at some places on the axis, without the noise of a logarithm or a division."""
        values = np.asarray(places, dtype=float)
        if not self.inverses:
            return [] if self.inverses is None else values.tolist()
        with np.errstate(all="ignore"):
            for inverse in self.inverses:
                values = inverse(values)
        return [float(f"{value:.12g}") for value in values]


def unit_of(analysis: Analysis, model: Model, axis: Axis) -> Unit:
    """A step that the manual's author named is a variable in its own right. One made for the model is seen through."""
    formula = analysis.formula(axis.of, model.each)
    if axis.levels:
        return Unit(formula.text)
    unit, inner = _peeled(analysis, model, formula)
    leaves = {leaf.text: leaf for leaf in _leaves(inner)}
    if is_curve(axis) and len(leaves) == 1 and _is_plain(leaf := leaves.popitem()[1]) and leaf is not inner:
        return Unit(leaf.text, None, (), unit.steps)
    return unit


def _peeled(analysis: Analysis, model: Model, formula: Formula) -> tuple[Unit, Formula]:
    if formula.op == "named" and formula.text.startswith(f"{model.name}_"):
        step = analysis.space.definitions[formula.value]
        if isinstance(step, Step) and step.each == model.each:
            unit, inner = _peeled(analysis, model, analysis.formula(step.formula, step.each))
            if _is_plain(inner):
                return unit._replace(steps=(step, *unit.steps)), inner
    varying = [arg for arg in formula.args if arg.op != "literal"]
    if not formula.of_table and len(varying) == 1 and varying[0].type in NUMERIC and (inverse := _inverse(formula)):
        unit, inner = _peeled(analysis, model, varying[0])
        bounds = [arg.value for arg in formula.args if arg.op == "literal" and formula.op in ("min", "max")]
        if inner.syntax:
            kinks = (*unit.kinks, *unit.at(bounds))
            return unit._replace(inverses=(inverse, *(unit.inverses or ())), kinks=kinks), inner
    return Unit(formula.text), formula


def _inverse(formula: Formula) -> Inverse | None:
    """Of a rising function of one value."""
    if formula.op in ("min", "max"):
        return INVERSES[""]
    if formula.op in INVERSES:
        return INVERSES[formula.op]
    number = next((float(arg.value) for arg in formula.args if arg.op == "literal" and arg.type in NUMERIC), math.nan)
    is_first = formula.args[0].op != "literal"
    match formula.op:
        case "+":
            return lambda y: y - number
        case "-" if is_first:
            return lambda y: y + number
        case "*" if number > 0:
            return lambda y: y / number
        case "/" if is_first and number > 0:
            return lambda y: y * number
    return None


def _leaves(formula: Formula) -> list[Formula]:
    if formula.op in _ARITHMETIC and not formula.of_table:
        return [leaf for arg in formula.args for leaf in _leaves(arg)]
    return [] if formula.op == "literal" else [formula]


def _is_plain(formula: Formula) -> bool:
    return formula.type in NUMERIC and isinstance(formula.syntax, ast.Name | ast.Attribute)
