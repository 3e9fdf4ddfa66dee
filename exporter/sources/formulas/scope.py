"""What the names in a formula's factor stand for."""

import ast
import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from exporter.errors import Inexact
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Floats
from rating_engine.plan.schema import BSpline, Polynomial, SplineTail


class Curve(NamedTuple):
    """A spline or polynomial transform: a basis that spans it, and the library's own columns at any points."""

    basis: BSpline | Polynomial
    columns: Callable[[Floats], Any]
    span: tuple[float, float] | None = None


class Scope(ABC):
    """One factor's code, its Python names and what its transforms learned in fitting."""

    def __init__(self, code: str, inputs: Inputs, names: Mapping[str, Any], rows: pd.DataFrame | None) -> None:
        """`rows` are all those that the code was first worked out on, if they are known."""
        self.rows = rows
        self.tree = ast.parse(code.strip(), mode="eval").body
        self.inputs = inputs
        self.names = names

    @abstractmethod
    def role(self, call: ast.Call) -> str | None:
        """Which of the formula library's `I`, `C` and `te` is called, if any."""

    @abstractmethod
    def curve(self, call: ast.Call) -> Curve | None:
        """The curve, if the call makes one of its first argument."""

    @abstractmethod
    def scaling(self, call: ast.Call) -> tuple[float, float] | None:
        """What is subtracted and what then divides, if the call centres or standardises its first argument."""

    def column(self, node: ast.expr) -> str | None:
        """The column that a bare name or `Q("name")` stands for. Columns hide Python's names."""
        match node:
            case ast.Name(name) if name in self.inputs.data.columns:
                return name
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]) if name in self.inputs.data.columns:
                return name
        return None

    def columns(self, node: ast.expr) -> set[str]:
        found = (self.column(part) for part in ast.walk(node) if isinstance(part, ast.expr))
        return {column for column in found if column is not None}

    def reads_data(self, node: ast.expr) -> bool:
        return bool(self.columns(node))

    def on_rows(self, node: ast.expr, rows: pd.DataFrame) -> Any:
        """Evaluates a part of the caller's own formula, as the library would."""
        columns: dict[str, Any] = {}
        scope = self

        class Binder(ast.NodeTransformer):
            def visit(self, part: Any) -> Any:
                if (column := scope.column(part)) is None:
                    return self.generic_visit(part)
                columns[name := f"_column_{len(columns)}"] = scope.series(rows[column])
                return ast.Name(name, ast.Load())

        code = ast.fix_missing_locations(ast.Expression(Binder().visit(copy.deepcopy(node))))
        result = eval(compile(code, "<formula>", "eval"), columns, self.names)
        return result.to_native() if hasattr(result, "to_native") else result

    def series(self, values: pd.Series) -> Any:
        """A column as the library hands it to the formula's code."""
        return values

    def value(self, node: ast.expr) -> Any:
        """Evaluates a part of the caller's own formula that reads no column, such as a list of knots or `np.log`."""
        if self.reads_data(node):
            raise Inexact(f"{ast.unparse(node)} depends on the rows that are priced together", "Write in its value")
        try:
            return eval(compile(ast.Expression(node), "<formula>", "eval"), {}, self.names)
        except NameError as error:
            raise Inexact(
                f"{error.name!r} is neither a column of the data nor a name that the fitted model kept",
                "If it is a column, add it to the data. If not, give it to glum's export in context=, "
                "or write it out in the formula and refit",
            ) from None

    def function(self, call: ast.Call) -> Any:
        """What is called, unless it is a method of a column."""
        return None if self.reads_data(call.func) else self.value(call.func)

    def arguments(self, call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
        """The values of all arguments but the first."""
        if not call.args or any(keyword.arg is None for keyword in call.keywords):
            raise Inexact("its variable is not the first argument, or it uses **", "Write the arguments out in order")
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in call.keywords}
        return [self.value(argument) for argument in call.args[1:]], keywords


def spline(knots: Any, degree: int, tail: SplineTail) -> BSpline:
    return BSpline(degree=int(degree), knots=np.asarray(knots, dtype=float).tolist(), below=tail, above=tail)


def fitpack_spline(knots: Any, degree: int) -> BSpline:
    """A basis that the library evaluates with SciPy's `splev`, raising outside its outermost knots."""
    if knots[-degree - 2] == knots[-degree - 1]:
        raise Inexact(
            f"an inner knot is tied with the top one, {knots[-1]:g}, so the curve drops to zero exactly there",
            "Give knots that lie below the largest value, or fewer degrees of freedom",
        )
    if knots[0] == knots[degree] and knots[-1] == knots[-degree - 1]:
        return spline(knots, degree, "error")
    # The end pieces carry on as far as the outer knots.
    inner = knots[degree + 1 : -degree - 1]
    return spline([*[knots[0]] * (degree + 1), *inner, *[knots[-1]] * (degree + 1)], degree, "error")
