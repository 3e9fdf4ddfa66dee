"""The state of one walk through a pipeline: the inputs met, and the axes made of them."""

import ast
import copy
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from exporter.recovery.inputs import Inputs
from exporter.sources.formulas.translation import literal
from exporter.sources.sklearn.values import Basis, Cell, Column, Expansion, Formula, Lookup, Value, Weights, as_lookup
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.schema import Axis, Polynomial, Term
from rating_engine.plan.values import spell


class Trace:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._powers: dict[tuple[str, float], Basis] = {}
        self._filled: dict[str, Column] = {}  # by the expression that fills the column

    def number(self, value: Value) -> Formula | Lookup:
        """A value as one number, for a step that is not linear."""
        if isinstance(value, Lookup | Expansion):
            return as_lookup(value)
        if isinstance(value, Formula):
            return value
        name = self.inputs.number(value.column)
        formula = Formula(value.label, name, frozenset([value.column]))
        if value.fill is None:
            return formula
        formula = self.filled(formula, value.fill, value.marker)
        if value.marker is None:
            self._filled[formula.of] = value
        return formula

    def filled(self, value: Formula, fill: Any, marker: Any) -> Formula:
        if marker is None and not value.gaps:
            return value
        text = f"({literal(float(fill)).text} if {self.is_absent(value, marker)} else {value.of})"
        return Formula(value.label, text, frozenset() if marker is None else value.gaps)

    def is_absent(self, value: Formula, marker: Any) -> str:
        """The condition under which an imputer steps in."""
        if marker is not None:
            return f"{value.of} == {literal(marker).text}"
        return " or ".join(f"missing({name})" for name in self.optional(value.gaps)) or "False"

    def optional(self, columns: Iterable[Hashable]) -> list[str]:
        return sorted(self.inputs.declare(column, optional=True) for column in columns)

    def power(self, value: Formula, center: float = 0.0) -> Weights:
        """The first power of an expression, less a centre."""
        axis = Axis(of=value.of, polynomial=Polynomial(degree=1, center=center))
        return {(Cell(self._powers.setdefault((value.of, center), Basis(value.label, axis)), 1),): 1.0}

    def weights(self, value: Value) -> Weights:
        if isinstance(value, Column):
            value = self.number(value)
        if isinstance(value, Formula):
            return self.power(value) if value.expanded is None else value.expanded
        if isinstance(value, Lookup):
            return {(Cell(value.basis, place),): each for place, each in enumerate(value.values.astype(float).tolist())}
        return value.weights

    def tidied(self, terms: Sequence[Term]) -> list[Term]:
        """Where every use of a column fills it alike, the fill becomes its default, which results then report."""
        axes = [axis for term in terms for axis in term.axes]
        texts = {axis.of: axis.of for axis in axes}
        for filling, value in self._filled.items():
            name = self.inputs.declare(value.column)
            others = (axis.of.replace(filling, "0").replace(f"missing({name})", "0") for axis in axes)
            if not any(name in names(text) for text in others):
                self.inputs.declare(value.column, optional=False, default=spell(value.fill))
                texts = {old: new.replace(filling, name) for old, new in texts.items()}
        return [
            term.replace(axes=[axis.replace(of=ast.unparse(ast.parse(texts[axis.of]))) for axis in term.axes])
            for term in terms
        ]


def detached(step: Any) -> Any:
    """A copy of a fitted step that takes unnamed columns and gives arrays."""
    step = copy.deepcopy(step)
    vars(step).pop("feature_names_in_", None)
    return step.set_output(transform="default")


def transformed(step: Any, row: Sequence[Any], place: int, values: Any) -> Any:
    """A detached step's output for some values of one column, while the others stay at `row`."""
    columns = [values if index == place else np.repeat(cell, len(values)) for index, cell in enumerate(row)]
    # Left to infer a type, pandas would turn None into NaN, which is another category.
    frame = pd.DataFrame({index: pd.Series(column, dtype=column.dtype) for index, column in enumerate(columns)})
    with warnings.catch_warnings(action="ignore"):
        return step.transform(frame)
