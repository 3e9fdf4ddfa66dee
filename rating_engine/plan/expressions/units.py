"""Finds the variable behind an axis such as `log(mileage / 1000)`, so as to speak in its units."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rating_engine.plan.expressions.formula import NUMERIC, Formula

Change = Callable[[Any], Any]

# Rising functions, each with its inverse.
RISING: dict[str, tuple[Change, Change]] = {
    "log": (np.log, np.exp),
    "log2": (np.log2, np.exp2),
    "log10": (np.log10, lambda y: np.power(10.0, y)),
    "log1p": (np.log1p, np.expm1),
    "sqrt": (np.sqrt, lambda y: np.square(np.maximum(y, 0))),
}
_WITH_A_CONSTANT = {
    "+": (np.add, np.subtract),
    "-": (np.subtract, np.add),
    "*": (np.multiply, np.divide),
    "/": (np.divide, np.multiply),
}


class Units(NamedTuple):
    """`changes` lead from the axis in to its variable, each with its inverse."""

    variable: Formula
    changes: tuple[tuple[Change, Change], ...] = ()

    def on_axis(self, value: float) -> float:
        with np.errstate(all="ignore"):
            for change, _ in reversed(self.changes):
                value = change(value)
        return float(value)

    def of_variable(self, x: float, digits: int = 10) -> float:
        with np.errstate(all="ignore"):
            for _, inverse in self.changes:
                x = inverse(x)
        return float(f"{x:.{digits}g}")

    def through(self, inner: "Units") -> "Units":
        """Carries on inwards, where `inner` is what this variable stands for."""
        return Units(inner.variable, self.changes + inner.changes)


def units_of(formula: Formula) -> Units:
    changes = []
    while not formula.of_table and formula.args:
        is_swapped = formula.op in ("+", "*") and formula.args[0].op == "literal"
        first, last = formula.args[::-1] if is_swapped else (formula.args[0], formula.args[-1])
        if first.type not in NUMERIC or not first.inputs:
            break
        if formula.op in RISING and len(formula.args) == 1:
            changes.append(RISING[formula.op])
        elif formula.op in _WITH_A_CONSTANT and last.op == "literal" and (formula.op in ("+", "-") or last.value > 0):
            change, inverse = (partial(_apply, one, float(last.value)) for one in _WITH_A_CONSTANT[formula.op])
            changes.append((change, inverse))
        else:
            break
        formula = first
    return Units(formula, tuple(changes))


def _apply(operation: np.ufunc, constant: float, x: float) -> Any:
    return operation(x, constant)
